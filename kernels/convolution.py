"""Convolutions on maps of bytes.

Trained layers share their weights among the four mirror images of the input, so in the basis of sums and
differences over those images three quarters of their products vanish. That basis needs 16-bit factors, and
gives exactly the same sums. Whatever lacks the symmetry is multiplied as plain bytes.
"""

import numpy as np

from segcodec.kernels.maps import RUN, SPAN, Map, packed, row_of
from segcodec.kernels.native.fingerprint import has_feature
from segcodec.kernels.native.functions import Constant, inline, unit
from segcodec.kernels.native.memory import I16, I32, Record
from segcodec.kernels.vector import (
    Vector,
    add_dots,
    clip,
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
# Positions at a time, so that the sums of four channels fill half of the registers.
_LANES = 64 if has_feature("avx512f") else 16 if has_feature("avx2") or has_feature("neon") else 8
# The mirror basis takes twice the channels and half the positions.
_BLOCK = 8  # output groups
_STRIP = _LANES // 2
_TERMS = 2 * _STRIP  # 16-bit lanes: each position of two input groups
_BLOCK_SUMS = _BLOCK * _STRIP
_ALL_SUMS = 4 * _BLOCK_SUMS
_ROW_TERMS = MAX_GROUPS // 2 * 12 * _TERMS
_RING = 3 * _ROW_TERMS
# A parity is two bits: whether the left-right mirror image is subtracted, and whether the upside-down one is.
_SIGNS = np.kron([[1, 1], [1, -1]], [[1, 1], [1, -1]])  # by parity and corner


class Convolution(Record):
    """An output byte is clip((bias + the sum of weights times input bytes) >> shift, 0, 255)."""

    weights: I32  # [output group][row][column][plain input group][output channel]: four input channels
    mirrored: I32  # [output block][parity][row][pair of input groups][column][output group]: that pair
    bias: I32  # by output channel, or if there are mirrored pairs, by output group and parity
    shifts: I32
    pairs: int  # of input groups, from the first, that take the mirror basis
    radius: int
    padding: int  # the word that surrounds the input
    adds: bool  # whether the addend's bytes are added before clipping


def _mirror_images(weights: np.ndarray) -> list[np.ndarray]:
    """Of weights [output group, corner, input group, corner, row, column]."""
    corners = np.arange(4)
    return [
        weights[:, corners ^ image][:, :, :, corners ^ image, :: 1 - (image & 2), :: 1 - 2 * (image & 1)]
        for image in range(4)
    ]


def new_convolution(
    weights: np.ndarray, bias: np.ndarray, shifts: np.ndarray, padding: int, adds: bool
) -> Convolution:
    """`weights` is int8 [output, input, row, column]."""
    outputs, inputs, side, _ = weights.shape
    grouped = weights.reshape(outputs // 4, 4, inputs // 4, 4, side, side)
    images = np.array(_mirror_images(grouped))
    symmetric = np.cumprod((images == grouped).all(axis=(0, 1, 2, 4, 5, 6))).sum()
    pairs = int(symmetric) // 2 if side > 1 and outputs % (4 * _BLOCK) == 0 else 0
    plain = grouped[:, :, 2 * pairs :].transpose(0, 4, 5, 2, 1, 3).copy().view(np.int32)
    layer = Convolution(
        weights=plain, bias=bias, shifts=shifts, pairs=pairs, radius=side // 2, padding=padding, adds=adds
    )
    if pairs:
        terms = np.tensordot(_SIGNS, grouped[:, :, : 2 * pairs, 0], (1, 1)).astype(np.int16)
        terms = terms.reshape(4, -1, _BLOCK, pairs, 2, side, side).transpose(1, 0, 5, 3, 6, 2, 4)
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
def _add_plain(
    sums: tuple, source: I32, stride: int, groups: int, radius: int, weights: I32, lanes: Constant
) -> tuple:
    a, b, c, d = sums
    for y in range(-radius, radius + 1):
        for x in range(-radius, radius + 1):
            at = source + (y * stride + x)
            for _ in range(groups):
                words = load(at, lanes)
                a, b = add_dots(a, words, weights[0]), add_dots(b, words, weights[1])
                c, d = add_dots(c, words, weights[2]), add_dots(d, words, weights[3])
                at, weights = at + SPAN, weights + 4
    return a, b, c, d


@inline
def _finish(
    target: I32, addend: I32, adds: bool, sums: tuple, shifts: I32, more: int, lanes: Constant
) -> None:
    a, b = sums[0] >> shifts[0] + more, sums[1] >> shifts[1] + more
    c, d = sums[2] >> shifts[2] + more, sums[3] >> shifts[3] + more
    if adds:
        words = load(addend, lanes)
        a, b, c, d = (
            a + (words & 255),
            b + (words >> 8 & 255),
            c + (words >> 16 & 255),
            d + (words >> 24 & 255),
        )
    store(target, packed(clip(a, 0, 255), clip(b, 0, 255), clip(c, 0, 255), clip(d, 0, 255)))


@inline
def _plain_run(
    out: I32, more: I32, words: I32, target: Map, source: Map, layer: Convolution, radius: Constant
) -> None:
    weights, bias, shifts, adds = layer.weights, layer.bias, layer.shifts, layer.adds
    stride, groups = source.stride, source.groups
    for _ in range(target.groups):
        a, b = splat(np.int32, _LANES, bias[0]), splat(np.int32, _LANES, bias[1])
        c, d = splat(np.int32, _LANES, bias[2]), splat(np.int32, _LANES, bias[3])
        sums = _add_plain((a, b, c, d), words, stride, groups, radius, weights, _LANES)
        _finish(out, more, adds, sums, shifts, 0, _LANES)
        out, more, bias, shifts = out + SPAN, more + SPAN, bias + 4, shifts + 4
        weights += 4 * groups * (2 * radius + 1) * (2 * radius + 1)


@unit
def _convolve_plainly(
    target: Map, source: Map, addend: Map, layer: Convolution, top: int, bottom: int
) -> None:
    for y in range(top, bottom):
        for x in range(0, target.width, _LANES):
            out, more, words = row_of(target, y, 0) + x, row_of(addend, y, 0) + x, row_of(source, y, 0) + x
            if layer.radius:
                _plain_run(out, more, words, target, source, layer, 1)
            else:
                _plain_run(out, more, words, target, source, layer, 0)


@inline
def _corners(words: I32, lower: int) -> tuple[Vector, Vector]:
    """The left and the right one of the upper or lower corners, of this group and the next in turn."""
    first, second = (
        reinterpret(load(words, _STRIP), np.uint16),
        reinterpret(load(words + SPAN, _STRIP), np.uint16),
    )
    both = zip_odd(first, second) if lower else zip_even(first, second)
    return reinterpret(both & 255, np.int16), reinterpret(both >> 8, np.int16)


@inline
def _mirror_across(terms: I16, words: I32, pairs: int) -> None:
    """Sets [parity across][upper or lower corners][pair][column]: left corners, and right ones opposite."""
    half = 3 * pairs * _TERMS
    for _ in range(pairs):
        for lower in range(2):
            for column in range(3):
                left, right = (
                    _corners(words + (column - 1), lower)[0],
                    _corners(words + (1 - column), lower)[1],
                )
                store(terms + (lower * half + column * _TERMS), left + right)
                store(terms + ((2 + lower) * half + column * _TERMS), left - right)
        terms, words = terms + 3 * _TERMS, words + 2 * SPAN


@inline
def _sum_parity(
    out: I32, ring: I16, rows: I32, weights: I32, bias: I32, count: int, subtracts: Constant
) -> None:
    """One block's sums. Upper corners meet the lower ones of the opposite row here."""
    sums = scratch(np.int32, _BLOCK_SUMS)
    for group in range(_BLOCK):
        store(sums + group * _STRIP, splat(np.int32, _STRIP, bias[4 * group]))
    for row in range(3):
        upper, lower = ring + rows[row], ring + (rows[2 - row] + count * _TERMS)
        for at in range(0, count * _TERMS, _TERMS):
            first, second = load(upper + at, _TERMS), load(lower + at, _TERMS)
            terms = first - second if subtracts else first + second
            for group in range(_BLOCK):
                store(
                    sums + group * _STRIP, load(sums + group * _STRIP, _STRIP) + madd(terms, weights[group])
                )
            weights += _BLOCK
    for group in range(_BLOCK):
        store(out + group * _STRIP, load(sums + group * _STRIP, _STRIP))


@inline
def _unmirrored(sums: I32) -> tuple:
    """From a group's four parities to four times its corners."""
    even, across = load(sums, _STRIP), load(sums + _BLOCK_SUMS, _STRIP)
    down, both = load(sums + 2 * _BLOCK_SUMS, _STRIP), load(sums + 3 * _BLOCK_SUMS, _STRIP)
    left, right, left_down, right_down = even + across, even - across, down + both, down - both
    return left + left_down, right + right_down, left - left_down, right - right_down


@unit
def _convolve_mirrored(
    target: Map, source: Map, addend: Map, layer: Convolution, top: int, bottom: int
) -> None:
    ring, rows, parities = scratch(np.int16, _RING), scratch(np.int32, 3), scratch(np.int32, _ALL_SUMS)
    pairs, adds, shifts, stride = layer.pairs, layer.adds, layer.shifts, source.stride
    count, others = 3 * pairs, source.groups - 2 * pairs
    for row in range(3):
        rows[row] = row * 4 * count * _TERMS
    for x in range(0, target.width, _STRIP):
        for y in range(top - 2, bottom):
            rows[0], rows[1], rows[2] = rows[1], rows[2], rows[0]
            _mirror_across(ring + rows[2], row_of(source, y + 1, 0) + x, pairs)
            out, more, words = (
                row_of(target, y, 0) + x,
                row_of(addend, y, 0) + x,
                row_of(source, y, 2 * pairs) + x,
            )
            for block in range(0, target.groups if y >= top else 0, _BLOCK):
                for parity in range(4):
                    own, terms = parities + parity * _BLOCK_SUMS, ring + (parity & 1) * 2 * count * _TERMS
                    weights, bias = (
                        layer.mirrored + (4 * block + parity * _BLOCK) * 3 * count,
                        layer.bias + (4 * block + parity),
                    )
                    if parity & 2:
                        _sum_parity(own, terms, rows, weights, bias, count, 1)
                    else:
                        _sum_parity(own, terms, rows, weights, bias, count, 0)
                for group in range(block, block + _BLOCK):
                    sums = _unmirrored(parities + (group - block) * _STRIP)
                    if others:
                        sums = sums[0] >> 2, sums[1] >> 2, sums[2] >> 2, sums[3] >> 2
                        sums = _add_plain(
                            sums, words, stride, others, 1, layer.weights + 36 * others * group, _STRIP
                        )
                    at = group * SPAN
                    _finish(out + at, more + at, adds, sums, shifts + 4 * group, 0 if others else 2, _STRIP)


@unit
def convolve(target: Map, source: Map, addend: Map, layer: Convolution, top: int, bottom: int) -> None:
    """Sets these rows. The target may be the addend, but not the source, whose padding is set here."""
    if layer.radius:
        _pad(source, layer.padding, top, bottom)
    if layer.pairs:
        _convolve_mirrored(target, source, addend, layer, top, bottom)
    else:
        _convolve_plainly(target, source, addend, layer, top, bottom)
