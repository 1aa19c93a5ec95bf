"""Sampling between pixels, and combining the results into predictions.

Interpolated blocks are scratch blocks with PRECISE_BITS bits a sample, whatever the depth.
"""

import numpy as np

from segcodec.kernels.native.functions import Constant, inline, unit
from segcodec.kernels.native.memory import I16, I32, Order, table
from segcodec.kernels.plane import LANES, MAX_BLOCK, STRIDE
from segcodec.kernels.vector import (
    Vector,
    average,
    clip,
    convert,
    interleave,
    lane_numbers,
    load,
    load_rows,
    madd,
    prefetch,
    reinterpret,
    round_shift,
    scratch,
    select,
    shuffle,
    store,
    zip_even,
    zip_odd,
)

PRECISE_BITS = 14
PHASES = 32
TAP_BITS = 7
_AHEAD = 96  # samples: the next unit is likely to read this far to the right


def whole_taps(exact: np.ndarray) -> np.ndarray:
    """Rounds each row of filter taps so that it sums to 2**TAP_BITS."""
    sums = np.round(np.cumsum(exact, axis=1) / exact.sum(axis=1, keepdims=True) * (1 << TAP_BITS) + 1e-6)
    return np.diff(sums, prepend=0).astype(np.int16)


def windowed_sinc(taps: int, reach: float) -> np.ndarray:
    """Phases by taps. The window ends `reach` samples from the centre."""
    distance = np.arange(taps) - (taps // 2 - 1) - np.arange(PHASES)[:, None] / PHASES
    return whole_taps(np.sinc(distance) * np.sinc(distance / reach))


def tap_pairs(taps: np.ndarray) -> np.ndarray:
    return table(taps.astype("<i2").view("<i4"), np.int32)


FINE_TAPS = windowed_sinc(12, 6.3)
LONG_TAPS = windowed_sinc(8, 4.3)
SHORT_TAPS = windowed_sinc(4, 2.1)
FINE_FILTER = tap_pairs(FINE_TAPS)
LONG_FILTER = tap_pairs(LONG_TAPS)
SHORT_FILTER = tap_pairs(SHORT_TAPS)
_COLUMN_AREA = 4 * (MAX_BLOCK + 4)
# From four rows of eight samples, those under the first two taps of each row's outputs, and the last two.
_pairs = np.add.outer(np.add.outer(8 * np.arange(4), np.arange(4)), np.arange(2)).ravel()
_FIRST_PAIRS, _LAST_PAIRS = Order(_pairs), Order(_pairs + 2)


@inline
def _merged(even: Vector, odd: Vector) -> Vector:
    return zip_even(reinterpret(even, np.int16), reinterpret(odd, np.int16))


@inline
def filter_across(source: I16, factors: I32, shift: int, pairs: Constant, lanes: Constant) -> Vector:
    """Output i is the filter over source[i:], so `source` points to the first tap."""
    even, odd = madd(load(source, lanes), factors[0]), madd(load(source + 1, lanes), factors[0])
    for k in range(1, pairs):
        even += madd(load(source + 2 * k, lanes), factors[k])
        odd += madd(load(source + 2 * k + 1, lanes), factors[k])
    return _merged(round_shift(even, shift), round_shift(odd, shift))


@inline
def _first_pass(
    source: I16, factors: I32, fractional: bool, depth: int, pairs: Constant, lanes: Constant
) -> Vector:
    if fractional:
        return filter_across(source - (pairs - 1), factors, TAP_BITS + depth - PRECISE_BITS, pairs, lanes)
    return load(source, lanes) << (PRECISE_BITS - depth)


@inline
def _interpolate(
    out: I16,
    source: I16,
    stride: int,
    width: int,
    height: int,
    phase_x: int,
    phase_y: int,
    depth: int,
    filters: I32,
    pairs: Constant,
    lanes: Constant,
) -> None:
    across, down = scratch(np.int32, 8), scratch(np.int32, 8)  # copies, which the stores cannot alias
    for k in range(pairs):
        across[k], down[k] = filters[phase_x * pairs + k], filters[phase_y * pairs + k]
    rows = scratch(np.int16, 76 * 64)  # each row zipped with the next: its even columns, then its odd
    for x in range(0, width, lanes):
        if phase_y == 0:
            for y in range(height):
                prefetch(source + y * stride + x + _AHEAD)
                line = _first_pass(source + y * stride + x, across, phase_x != 0, depth, pairs, lanes)
                store(out + y * STRIDE + x, line)
            continue
        top = source - (pairs - 1) * stride + x
        upper = _first_pass(top, across, phase_x != 0, depth, pairs, lanes)
        for y in range(height + 2 * pairs - 2):
            prefetch(top + y * stride + _AHEAD)
            lower = _first_pass(top + (y + 1) * stride, across, phase_x != 0, depth, pairs, lanes)
            store(rows + 2 * y * lanes, zip_even(upper, lower))
            store(rows + (2 * y + 1) * lanes, zip_odd(upper, lower))
            upper = lower
        for y in range(height):
            zipped = rows + 2 * y * lanes
            even, odd = madd(load(zipped, lanes), down[0]), madd(load(zipped + lanes, lanes), down[0])
            for k in range(1, pairs):
                even += madd(load(zipped + 4 * k * lanes, lanes), down[k])
                odd += madd(load(zipped + (4 * k + 1) * lanes, lanes), down[k])
            even, odd = min(round_shift(even, TAP_BITS), 32000), min(round_shift(odd, TAP_BITS), 32000)
            store(out + y * STRIDE + x, _merged(even, odd))


@unit
def interpolate(
    out: I16, source: I16, stride: int, width: int, height: int, phase_x: int, phase_y: int, depth: int
) -> None:
    """The block that lies phase/PHASES of a sample right of and below `source`, by 8-tap filters."""
    if width > 16:
        _interpolate(out, source, stride, width, height, phase_x, phase_y, depth, LONG_FILTER[0], 4, 32)
    else:
        _interpolate(out, source, stride, width, height, phase_x, phase_y, depth, LONG_FILTER[0], 4, 16)


@unit
def interpolate_finely(
    out: I16, source: I16, stride: int, width: int, height: int, phase_x: int, phase_y: int, depth: int
) -> None:
    """Like `interpolate`, by 12-tap filters, which blur less."""
    if width > 16:
        _interpolate(out, source, stride, width, height, phase_x, phase_y, depth, FINE_FILTER[0], 6, 32)
    else:
        _interpolate(out, source, stride, width, height, phase_x, phase_y, depth, FINE_FILTER[0], 6, 16)


@unit
def interpolate_column(
    out: I16, source: I16, stride: int, height: int, phase_x: int, phase_y: int, depth: int
) -> None:
    """Like `interpolate_roughly` for a width of 4, with the rows end to end. `height` is a multiple of 4."""
    across, down, rows = SHORT_FILTER[phase_x], SHORT_FILTER[phase_y], scratch(np.int16, _COLUMN_AREA)
    for y in range(-1, height + 2, 4):
        samples = load_rows(source + (y * stride - 1), stride, 8, 4)
        sums = madd(shuffle(samples, _FIRST_PAIRS), across[0]) + madd(
            shuffle(samples, _LAST_PAIRS), across[1]
        )
        store(rows + 4 * (y + 1), round_shift(sums, TAP_BITS + depth - PRECISE_BITS))
    for at in range(0, 4 * height, 16):
        sums = madd(interleave(load(rows + at, 16), load(rows + at + 4, 16)), down[0])
        sums += madd(interleave(load(rows + at + 8, 16), load(rows + at + 12, 16)), down[1])
        store(out + at, min(round_shift(sums, TAP_BITS), 32000))


@unit
def interpolate_roughly(
    out: I16, source: I16, stride: int, width: int, height: int, phase_x: int, phase_y: int, depth: int
) -> None:
    """Like `interpolate`, by 4-tap filters. Overlap and reordering make it part of the format."""
    if width > 16:
        _interpolate(out, source, stride, width, height, phase_x, phase_y, depth, SHORT_FILTER[0], 2, 32)
    else:
        _interpolate(out, source, stride, width, height, phase_x, phase_y, depth, SHORT_FILTER[0], 2, 16)


@inline
def rounded_mean(a: Vector, b: Vector, depth: int) -> Vector:
    """Of interpolated samples, as samples."""
    mean = (a & b) + ((a ^ b) >> 1)  # rounded down, without overflow
    return clip(round_shift(mean, PRECISE_BITS - depth), 0, (1 << depth) - 1)


@inline
def _round_mean(
    out: I16, first: I16, second: I16, width: int, height: int, depth: int, lanes: Constant
) -> None:
    for y in range(height):
        for at in range(y * STRIDE, y * STRIDE + width, lanes):
            store(out + at, rounded_mean(load(first + at, lanes), load(second + at, lanes), depth))


@unit
def average_blocks(out: I16, first: I16, second: I16, width: int, height: int, depth: int) -> None:
    """The mean of two interpolated blocks, which may be the same one, as samples."""
    if width & 31:
        _round_mean(out, first, second, width, height, depth, LANES)
    else:
        _round_mean(out, first, second, width, height, depth, 32)


@inline
def _mean_samples(
    out: I16, first: I16, second: I16, stride: int, width: int, height: int, lanes: Constant
) -> None:
    for y in range(height):
        for x in range(0, width, lanes):
            a, b = first + y * stride + x, second + y * stride + x
            prefetch(a + _AHEAD)
            prefetch(b + _AHEAD)
            store(out + y * STRIDE + x, average(load(a, lanes), load(b, lanes)))


@unit
def average_samples(out: I16, first: I16, second: I16, stride: int, width: int, height: int) -> None:
    """What interpolating and averaging gives for blocks that lie on whole samples."""
    if width & 31:
        _mean_samples(out, first, second, stride, width, height, LANES)
    else:
        _mean_samples(out, first, second, stride, width, height, 32)


@inline
def _mixed(samples: Vector, others: Vector, share: Vector) -> Vector:
    """Moves samples towards others by share/64."""
    return samples + convert(round_shift(convert(others - samples, np.int32) * share, 6), np.int16)


@unit
def blend_ramp(
    samples: I16, others: I16, width: int, height: int, start: int, step_x: int, step_y: int
) -> None:
    """Mixes in others, whose share is (start + x * step_x + y * step_y) / 16384, kept between 0 and 1."""
    for x in range(0, width, LANES):
        ramp = (lane_numbers(np.int32, LANES) + x) * step_x + start
        for at in range(x, x + height * STRIDE, STRIDE):
            share = clip(ramp >> 8, 0, 64)
            store(samples + at, _mixed(load(samples + at, LANES), load(others + at, LANES), share))
            ramp += step_y


@unit
def blend_edge(
    samples: I16, others: I16, width: int, height: int, across: I32, down: I32, limit: int
) -> None:
    """Mixes in others by across[x] * down[y] / 4096, for at most LANES columns. The rest stay as they are.

    Others count as no further than `limit` from the samples.
    """
    shares = select(lane_numbers(np.int32, LANES) < width, load(across, LANES), 0)
    for y in range(height):
        at = y * STRIDE
        own = load(samples + at, LANES)
        near = own + clip(load(others + at, LANES) - own, -limit, limit)
        store(samples + at, _mixed(own, near, (shares * down[y]) >> 6))
