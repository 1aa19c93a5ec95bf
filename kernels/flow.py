"""Optical flow on interpolated blocks: corrections too fine for a block's vector."""

import numpy as np

from segcodec.kernels.interpolate import PRECISE_BITS
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, I32
from segcodec.kernels.plane import STRIDE
from segcodec.kernels.vector import (
    Vector,
    clip,
    convert,
    evens,
    high,
    join,
    lane_numbers,
    load,
    load_rows,
    long_division,
    low,
    madd,
    odds,
    pair,
    permute,
    reinterpret,
    repeat,
    round_shift,
    scratch,
    select,
    splat,
    store,
    store_rows,
    total,
    zip_even,
    zip_odd,
)

FLOW_TILE = 16
MAX_FLOW = 31  # in 1/32 sample
FLOW_DAMPING = 256  # added to a window's gradient energy, so that flat areas stay still
_PAIR = 2 * FLOW_TILE  # the samples of two rows
_CELLS = 16
_BANDS = 5
_MOMENT = 8 * _BANDS
_MOMENTS = 5 * _MOMENT
_BOTH_ROWS = 2 * (FLOW_TILE + 4) * FLOW_TILE


@inline
def tile_gradients(tile: Vector) -> tuple[Vector, Vector]:
    """Twice the gradients across and down an 8x8 tile, one-sided at its borders."""
    lane = lane_numbers(np.int16, 64)
    across = permute(tile, min(lane + 1, lane | 7)) - permute(tile, max(lane - 1, lane & ~7))
    down = permute(tile, min(lane + 8, lane | 56)) - permute(tile, max(lane - 8, lane & 7))
    return select((lane + 1) & 6 == 0, across << 1, across), select((lane + 8) & 48 == 0, down << 1, down)


@unit
def warp_offsets(offsets: I16, warp: I16) -> None:
    """How far each sample of an 8x8 tile moves beyond its centre, in 1/64 sample: 64 x, then 64 y."""
    lane = lane_numbers(np.int32, 64)
    x, y = 2 * (lane & 7) - 7, 2 * (lane >> 3) - 7
    store(offsets, clip(round_shift(x * warp[0] + y * warp[1], 7), -63, 63))
    store(offsets + 64, clip(round_shift(x * warp[2] + y * warp[3], 7), -63, 63))


@unit
def follow_offsets(precise: I16, offsets: I16) -> None:
    """Moves each sample of an interpolated 8x8 tile by its offset, to first order."""
    tile = load_rows(precise, STRIDE, 8, 8)
    across, down = tile_gradients(tile >> 2)
    change = convert(across, np.int32) * convert(load(offsets, 64), np.int32)
    change += convert(down, np.int32) * convert(load(offsets + 64, 64), np.int32)
    store_rows(precise, STRIDE, 8, clip(convert(tile, np.int32) + round_shift(change, 5), -32000, 32000))


@inline
def _coarse_rows(rows: I16, block: I16, height: int) -> None:
    """A tile in 1/16 of its units, row after row, with the first and the last repeated."""
    for y in range(-1, height + 1):
        store(rows + y * FLOW_TILE, load(block + clip(y, 0, height - 1) * STRIDE, FLOW_TILE) >> 4)


@inline
def _gradients(rows: I16, y: int, width: int, height: int) -> tuple[Vector, Vector]:
    """Across and down two rows, one-sided at the tile's borders."""
    lane, at = lane_numbers(np.int16, _PAIR), rows + y * FLOW_TILE
    own, first, last = load(at, _PAIR), lane & FLOW_TILE - 1 == 0, lane & FLOW_TILE - 1 == width - 1
    across = select(last, own, permute(own, min(lane + 1, _PAIR - 1))) - select(
        first, own, permute(own, max(lane - 1, 0))
    )
    down, row = load(at + FLOW_TILE, _PAIR) - load(at - FLOW_TILE, _PAIR), (lane >> 4) + y
    return select(first | last, across, across >> 1), select(
        (row == 0) | (row == height - 1), down, down >> 1
    )


@inline
def _window_sums(bands: I32) -> Vector:
    """For each 4x4 cell, one moment summed over the 8x8 window around it, from `_measure`'s bands."""
    sums, column = load(bands, 32) + load(bands + 8, 32), lane_numbers(np.int32, _CELLS)
    left, right = evens(sums), odds(sums)
    before = select(column & 3 == 0, 0, permute(right, max(column - 1, 0)))
    after = select(column & 3 == 3, 0, permute(left, min(column + 1, _CELLS - 1)))
    return convert(before + left + right + after, np.int64)


@inline
def _quotient(dividend: Vector, divisor: Vector) -> Vector:
    """Rounded down, and limited to six bits and a sign."""
    sign = dividend >> 63
    return convert(long_division(dividend ^ sign, divisor, 6) ^ sign, np.int32)


@inline
def _measure(moments: I32, spread: I16, first: I16, second: I16, width: int, height: int) -> None:
    """Five moments, each by band of four rows and pair of columns. Bands start two rows above the tile."""
    inside, zero = lane_numbers(np.int16, _PAIR) & FLOW_TILE - 1 < width, splat(np.int32, FLOW_TILE, 0)
    for band in range(_BANDS):
        xx = yy = xy = xd = yd = zero
        for y in range(max(4 * band - 2, 0), min(4 * band + 2, height), 2):
            (x0, y0), (x1, y1) = _gradients(first, y, width, height), _gradients(second, y, width, height)
            store(spread + y * _PAIR, x0 - x1)
            store(spread + y * _PAIR + _PAIR, y0 - y1)
            gx, gy = select(inside, (x0 + x1) >> 1, 0), select(inside, (y0 + y1) >> 1, 0)
            gap = (load(second + y * FLOW_TILE, _PAIR) >> 1) - (load(first + y * FLOW_TILE, _PAIR) >> 1)
            xx, yy, xy = xx + madd(gx, gx), yy + madd(gy, gy), xy + madd(gx, gy)
            xd, yd = xd + madd(gx, gap), yd + madd(gy, gap)
        sums = (xx, yy, xy, xd, yd)
        for moment in range(5):
            store(moments + moment * _MOMENT + 8 * band, low(sums[moment]) + high(sums[moment]))


@inline
def _solve(moments: I32) -> Vector:
    """Each cell's flow, as a pair of factors for `madd`."""
    a, c = _window_sums(moments) + FLOW_DAMPING, _window_sums(moments + _MOMENT) + FLOW_DAMPING
    b = _window_sums(moments + 2 * _MOMENT)
    b -= b >> 3  # keeps the system well conditioned along straight edges
    d, e = _window_sums(moments + 3 * _MOMENT), _window_sums(moments + 4 * _MOMENT)
    determinant: Vector = max((a * c - b * b) >> 6, 1)
    x = (clip(_quotient(c * d - b * e, determinant), -2 * MAX_FLOW, 2 * MAX_FLOW) + 1) >> 1
    y = (clip(_quotient(a * e - b * d, determinant), -2 * MAX_FLOW, 2 * MAX_FLOW) + 1) >> 1
    return x & 0xFFFF | y << 16


@inline
def _moved_mean(samples: Vector, gradients: Vector, factors: Vector, depth: int) -> Vector:
    """Half of the first-order step: the mean blurs by as much as the whole step would sharpen."""
    both = madd(samples, pair(1, 1)) + (madd(gradients, factors) >> 2)
    return clip(round_shift(both, PRECISE_BITS + 1 - depth), 0, (1 << depth) - 1)


@unit
def tiles_agree(first: I16, second: I16, width: int, height: int, gap: int) -> bool:
    """Whether two interpolated tiles differ by less than `gap` on average, in every second row."""
    inside, sums = lane_numbers(np.int16, _PAIR) & FLOW_TILE - 1 < width, splat(np.int32, FLOW_TILE, 0)
    for at in range(0, height * STRIDE, 4 * STRIDE):
        a, b = (
            load_rows(first + at, 2 * STRIDE, FLOW_TILE, 2),
            load_rows(second + at, 2 * STRIDE, FLOW_TILE, 2),
        )
        sums += madd(select(inside, abs((a >> 1) - (b >> 1)), 0), pair(1, 1))
    return 4 * total(sums) < gap * width * height


@unit
def average_along_flow(out: I16, first: I16, second: I16, width: int, height: int, depth: int) -> None:
    """Averages two interpolated tiles, 8 or 16 a side, after moving each 4x4 cell so that they meet."""
    rows, spread = scratch(np.int16, _BOTH_ROWS) + _PAIR, scratch(np.int16, _BOTH_ROWS)
    moments, flow = scratch(np.int32, _MOMENTS), scratch(np.int32, _CELLS)
    _coarse_rows(rows, first, height)
    _coarse_rows(rows + _BOTH_ROWS // 2, second, height)
    _measure(moments, spread, rows, rows + _BOTH_ROWS // 2, width, height)
    store(flow, _solve(moments))
    for y in range(0, height, 2):
        own = reinterpret(repeat(load(flow + (y & ~3), 4), 2), np.int16)
        factors, across, down = (
            join(own, own),
            load(spread + y * _PAIR, _PAIR),
            load(spread + y * _PAIR + _PAIR, _PAIR),
        )
        a, b = (
            load_rows(first + y * STRIDE, STRIDE, FLOW_TILE, 2),
            load_rows(second + y * STRIDE, STRIDE, FLOW_TILE, 2),
        )
        even = _moved_mean(zip_even(a, b), zip_even(across, down), factors, depth)
        odd = _moved_mean(zip_odd(a, b), zip_odd(across, down), factors, depth)
        store_rows(out + y * STRIDE, STRIDE, FLOW_TILE, reinterpret(even | odd << 16, np.int16))
