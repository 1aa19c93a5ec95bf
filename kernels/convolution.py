"""Convolutions on maps of bytes.

Trained layers share their weights among the four mirror images of the input. In the basis of sums and
differences over those images, three quarters of their products vanish, though the rest need 16-bit factors.
The result is exactly the same. Whatever lacks the symmetry is multiplied as plain bytes.

A *parity* is two bits: whether the left-right image is subtracted, and whether the upside-down one is.
"""

import numpy as np

from segcodec.kernels.maps import RUN, SPAN, Map, row_of
from segcodec.kernels.native.fingerprint import has_feature
from segcodec.kernels.native.functions import Constant, inline, unit
from segcodec.kernels.native.memory import I16, I32, Record
from segcodec.kernels.vector import (
    Vector,
    add_dots,
    clipped_bytes,
    load,
    madd,
    reinterpret,
    scratch,
    splat,
    store,
    zip_even,
    zip_odd,
)

MAX_WEIGHT = 64
MAX_GROUPS = 32  # of inputs
# Positions at a time, so that the sums of one group fill half of the registers.
_LANES = 64 if has_feature("avx512f") else 16 if has_feature("avx2") or has_feature("neon") else 8
_STRIP = _LANES // 2  # likewise in the mirror basis, which works on two groups
_TERM = 2 * _STRIP  # 16-bit lanes: for each position, a value of each of a pair of input groups
_TERMS = 4 * _TERM  # of one tap of one pair
_RING = 9 * MAX_GROUPS // 2 * _TERMS
_SIGNS = np.kron([[1, 1], [1, -1]], [[1, 1], [1, -1]])  # by parity and corner
_MIRROR_BITS = 2  # going to that basis and back multiplies by 4
Four = tuple[Vector, Vector, Vector, Vector]  # by corner or by parity


class Convolution(Record):
    """An output byte is clip((bias + the sum of weights times input bytes) >> shift, 0, 255)."""

    pairs: int  # of input groups, from the first, that take the mirror basis
    mirrored: I32  # [pair of output groups][row][pair][column][output group][parity]: two 16-bit weights
    weights: I32  # [output group][row][column][other input group][output channel]: four bytes
    bias: I32  # by output group and channel; by parity in place of channel if there are pairs
    shifts: I32  # by output channel
    radius: int
    padding: int  # the word that surrounds the input
    adds: bool  # whether the addend's bytes are added before clipping


def _mirrored_pairs(weights: np.ndarray, shifts: np.ndarray) -> int:
    """Of weights [output group, corner, input group, corner, row, column]."""
    if len(weights) % 2 or np.ptp(shifts.reshape(-1, 4), axis=1).any():
        return 0
    sides = weights.reshape(len(weights), 2, 2, -1, 2, 2, *weights.shape[4:])
    alike = (sides == np.flip(sides, (1, 4, 6))) & (sides == np.flip(sides, (2, 5, 7)))
    return int(np.cumprod(alike.all(axis=(0, 1, 2, 4, 5, 6, 7))).sum()) // 2


def new_convolution(
    weights: np.ndarray, bias: np.ndarray, shifts: np.ndarray, padding: int, adds: bool
) -> Convolution:
    """`weights` is int8 [output, input, row, column]."""
    outputs, inputs, side, _ = weights.shape
    weights = weights.reshape(outputs // 4, 4, inputs // 4, 4, side, side)
    pairs = _mirrored_pairs(weights, shifts)
    layer = Convolution(pairs=pairs, bias=bias, shifts=shifts, radius=side // 2, padding=padding, adds=adds)
    layer.weights = weights[:, :, 2 * pairs :].transpose(0, 4, 5, 2, 1, 3).copy().view(np.int32)
    if pairs:
        terms = np.tensordot(_SIGNS, weights[:, :, : 2 * pairs, 0], (1, 1)).astype(np.int16)
        terms = terms.reshape(4, outputs // 8, 2, pairs, 2, side, side).transpose(1, 5, 3, 6, 2, 0, 4)
        layer.mirrored = terms.copy().view(np.int32)
        layer.bias = (bias.reshape(-1, 4) @ _SIGNS).astype(np.int32)
    return layer


@inline
def _pad(source: Map, padding: int, top: int, bottom: int) -> None:
    for y in range(top - 1, bottom + 1):
        for group in range(source.groups):
            row = row_of(source, y, group)
            row[-1] = row[source.width] = padding
            for x in range(0, 0 if 0 <= y < source.height else source.width, RUN):
                store(row + x, splat(np.int32, RUN, padding))


@inline
def _start(bias: I32, lanes: Constant) -> Four:
    a, b = splat(np.int32, lanes, bias[0]), splat(np.int32, lanes, bias[1])
    return a, b, splat(np.int32, lanes, bias[2]), splat(np.int32, lanes, bias[3])


@inline
def _add_plain(
    sums: Four, words: I32, stride: int, groups: int, weights: I32, radius: Constant, lanes: Constant
) -> Four:
    a, b, c, d = sums
    for y in range(-radius, radius + 1):
        for x in range(-radius, radius + 1):
            at = words + (y * stride + x)
            for _ in range(groups):
                inputs = load(at, lanes)
                a, b = add_dots(a, inputs, weights[0]), add_dots(b, inputs, weights[1])
                c, d = add_dots(c, inputs, weights[2]), add_dots(d, inputs, weights[3])
                at, weights = at + SPAN, weights + 4
    return a, b, c, d


@inline
def _finish(out: I32, values: Four, addend: I32, adds: bool, lanes: Constant) -> None:
    a, b, c, d = values
    if adds:
        words = load(addend, lanes)
        a, b = a + (words & 255), b + (words >> 8 & 255)
        c, d = c + (words >> 16 & 255), d + (words >> 24 & 255)
    store(out, clipped_bytes(a, b, c, d))


@inline
def _plain_rows(
    target: Map, source: Map, addend: Map, layer: Convolution, top: int, bottom: int, radius: Constant
) -> None:
    stride, groups, adds, taps = source.stride, source.groups, layer.adds, (2 * radius + 1) * (2 * radius + 1)
    for y in range(top, bottom):
        for x in range(0, target.width, _LANES):
            out, words, more = row_of(target, y, 0) + x, row_of(source, y, 0) + x, row_of(addend, y, 0) + x
            weights, bias, shifts = layer.weights, layer.bias, layer.shifts
            for _ in range(target.groups):
                a, b, c, d = _add_plain(_start(bias, _LANES), words, stride, groups, weights, radius, _LANES)
                _finish(
                    out, (a >> shifts[0], b >> shifts[1], c >> shifts[2], d >> shifts[3]), more, adds, _LANES
                )
                out, more = out + SPAN, more + SPAN
                weights, bias, shifts = weights + 4 * groups * taps, bias + 4, shifts + 4


@inline
def _corners(words: I32) -> Four:
    """Of this group and the next in turn."""
    first = reinterpret(load(words, _STRIP), np.uint16)
    second = reinterpret(load(words + SPAN, _STRIP), np.uint16)
    upper, lower = zip_even(first, second), zip_odd(first, second)
    return upper & 255, upper >> 8, lower & 255, lower >> 8


@inline
def _mirror_across(own: Four, opposite: Four) -> Four:
    return own[0] + opposite[1], own[0] - opposite[1], own[2] + opposite[3], own[2] - opposite[3]


@inline
def _mirror_down(values: Four) -> Four:
    return values[0] + values[2], values[1] + values[3], values[0] - values[2], values[1] - values[3]


@inline
def _set_terms(terms: I16, words: I32, pairs: int, radius: Constant) -> None:
    """A row of the strip, by pair and column. A window's rows are mirrored down only as they are used."""
    for _ in range(pairs):
        for column in range(-radius, radius + 1):
            values = _mirror_across(_corners(words + column), _corners(words - column))
            a, b, c, d = values if radius else _mirror_down(values)
            store(terms, a)
            store(terms + _TERM, b)
            store(terms + 2 * _TERM, c)
            store(terms + 3 * _TERM, d)
            terms += _TERMS
        words += 2 * SPAN


@inline
def _add_terms(sums: Four, terms: Four, weights: I32) -> Four:
    a, b = sums[0] + madd(terms[0], weights[0]), sums[1] + madd(terms[1], weights[1])
    return a, b, sums[2] + madd(terms[2], weights[2]), sums[3] + madd(terms[3], weights[3])


@inline
def _mirrored_sums(ring: I16, rows: I32, length: int, weights: I32, bias: I32, radius: Constant) -> tuple:
    """Of two output groups, by corner, with _MIRROR_BITS more bits. Each row has `length` lanes of terms."""
    first, second = _start(bias, _STRIP), _start(bias + 4, _STRIP)
    for row in range(2 * radius + 1):
        upper, lower = ring + rows[row] * radius, ring + rows[2 - row] * radius + 2 * _TERM
        for at in range(0, length, _TERMS):
            a, b = load(upper + at, _TERM), load(upper + at + _TERM, _TERM)
            c, d = load(lower + at, _TERM), load(lower + at + _TERM, _TERM)
            terms = _mirror_down((a, b, c, d)) if radius else (a, b, c, d)
            first, second = _add_terms(first, terms, weights), _add_terms(second, terms, weights + 4)
            weights += 8
    return _mirror_down(_mirror_across(first, first)), _mirror_down(_mirror_across(second, second))


@inline
def _shifted(values: Four, shift: int) -> Four:
    return values[0] >> shift, values[1] >> shift, values[2] >> shift, values[3] >> shift


@inline
def _mirrored_rows(
    target: Map, source: Map, addend: Map, layer: Convolution, top: int, bottom: int, radius: Constant
) -> None:
    """Goes down each strip of columns, with the terms of the window's rows in a ring."""
    ring, rows, side, pairs = scratch(np.int16, _RING), scratch(np.int32, 3), 2 * radius + 1, layer.pairs
    length, others, adds, stride = side * pairs * _TERMS, source.groups - 2 * pairs, layer.adds, source.stride
    rows[0], rows[1], rows[2] = 0, length, 2 * length
    for x in range(0, target.width, _STRIP):
        for y in range(top - 2 * radius, bottom):
            rows[0], rows[1], rows[2] = rows[1], rows[2], rows[0]
            _set_terms(ring + rows[2] * radius, row_of(source, y + radius, 0) + x, pairs, radius)
            out, more = row_of(target, y, 0) + x, row_of(addend, y, 0) + x
            words, weights, bias, shifts = (
                row_of(source, y, 2 * pairs) + x,
                layer.mirrored,
                layer.bias,
                layer.shifts,
            )
            for first in range(0, target.groups if y >= top else 0, 2):
                both = _mirrored_sums(
                    ring, rows, length, weights + 4 * first * side * side * pairs, bias + 4 * first, radius
                )
                for member in range(2):
                    sums, group, shift = (
                        both[1] if member else both[0],
                        first + member,
                        shifts[4 * (first + member)],
                    )
                    if others:
                        plain = layer.weights + 4 * group * side * side * others
                        sums = _add_plain(
                            _shifted(sums, _MIRROR_BITS), words, stride, others, plain, radius, _STRIP
                        )
                    sums = _shifted(sums, shift if others else shift + _MIRROR_BITS)
                    _finish(out + group * SPAN, sums, more + group * SPAN, adds, _STRIP)


@unit
def _convolve_points(
    target: Map, source: Map, addend: Map, layer: Convolution, top: int, bottom: int
) -> None:
    if layer.pairs:
        _mirrored_rows(target, source, addend, layer, top, bottom, 0)
    else:
        _plain_rows(target, source, addend, layer, top, bottom, 0)


@unit
def _convolve_windows(
    target: Map, source: Map, addend: Map, layer: Convolution, top: int, bottom: int
) -> None:
    _pad(source, layer.padding, top, bottom)
    if layer.pairs:
        _mirrored_rows(target, source, addend, layer, top, bottom, 1)
    else:
        _plain_rows(target, source, addend, layer, top, bottom, 1)


@unit
def convolve(target: Map, source: Map, addend: Map, layer: Convolution, top: int, bottom: int) -> None:
    """Sets these rows. The target may be the addend, but not the source, whose padding is set here."""
    if layer.radius:
        _convolve_windows(target, source, addend, layer, top, bottom)
    else:
        _convolve_points(target, source, addend, layer, top, bottom)
