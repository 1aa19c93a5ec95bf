"""Sums of differences between blocks. Widths and heights are multiples of 4."""

import numpy as np

from segcodec.kernels.native.functions import Constant, inline, unit
from segcodec.kernels.native.memory import I16, I32
from segcodec.kernels.vector import (
    Vector,
    convert,
    evens,
    lane_numbers,
    least,
    load,
    load_rows,
    madd,
    odds,
    pair,
    scratch,
    select,
    splat,
    store,
    swap,
    total,
)

ONES = 0x10001  # the factors with which `madd` adds neighbouring lanes
MAX_KNEE = 4095


@inline
def _sad(a: I16, a_stride: int, b: I16, b_stride: int, width: int, height: int, lanes: Constant) -> int:
    sums = madd(load_rows(a, a_stride, lanes, 2), pair(0, 0))
    for y in range(0, height, 2):
        for x in range(0, width, lanes):
            first = load_rows(a + y * a_stride + x, a_stride, lanes, 2)
            sums += madd(abs(first - load_rows(b + y * b_stride + x, b_stride, lanes, 2)), ONES)
    return total(sums)


@inline
def _wide_sad(a: I16, a_stride: int, b: I16, b_stride: int, width: int, height: int) -> int:
    sums = splat(np.int32, 16, 0)
    for x in range(0, width, 32):
        for y in range(0, height, 2):
            first, second = a + y * a_stride + x, b + y * b_stride + x
            upper = abs(load(first, 32) - load(second, 32))
            sums += madd(upper + abs(load(first + a_stride, 32) - load(second + b_stride, 32)), ONES)
    return total(sums)


@unit
def sad(a: I16, a_stride: int, b: I16, b_stride: int, width: int, height: int) -> int:
    """The sum of absolute differences."""
    if width & 31 == 0:
        return _wide_sad(a, a_stride, b, b_stride, width, height)
    if width & 15 == 0:
        return _sad(a, a_stride, b, b_stride, width, height, 16)
    if width & 7 == 0:
        return _sad(a, a_stride, b, b_stride, width, height, 8)
    return _sad(a, a_stride, b, b_stride, width, height, 4)


@inline
def _sse(a: I16, a_stride: int, b: I16, b_stride: int, width: int, height: int, lanes: Constant) -> int:
    sums = splat(np.int64, lanes, 0)
    for y in range(0, height, 4):
        for x in range(0, width, lanes):
            top, bottom = a + y * a_stride + x, b + y * b_stride + x
            upper = load_rows(top, a_stride, lanes, 2) - load_rows(bottom, b_stride, lanes, 2)
            top, bottom = top + 2 * a_stride, bottom + 2 * b_stride
            lower = load_rows(top, a_stride, lanes, 2) - load_rows(bottom, b_stride, lanes, 2)
            sums += convert(madd(upper, upper) + madd(lower, lower), np.int64)
    return total(sums)


@unit
def sse(a: I16, a_stride: int, b: I16, b_stride: int, width: int, height: int) -> int:
    """The sum of squared differences."""
    if width & 15 == 0:
        return _sse(a, a_stride, b, b_stride, width, height, 16)
    if width & 7 == 0:
        return _sse(a, a_stride, b, b_stride, width, height, 8)
    return _sse(a, a_stride, b, b_stride, width, height, 4)


@unit
def peak_error(a: I16, b: I16, stride: int, width: int, height: int) -> int:
    """The largest absolute difference. Rows are read in whole runs of 16."""
    peaks = splat(np.int16, 16, 0)
    for x in range(0, width, 16):
        inside = lane_numbers(np.int16, 16) < width - x
        for at in range(x, height * stride, stride):
            peaks = max(peaks, select(inside, abs(load(a + at, 16) - load(b + at, 16)), 0))
    return -least(-peaks)


@unit
def repeated_samples(block: I16, stride: int, width: int, height: int) -> int:
    """How many samples equal the one to their left. Rows are read in whole runs of 16."""
    counts = splat(np.int16, 16, 0)
    for x in range(0, width, 16):
        inside = lane_numbers(np.int16, 16) < width - x
        for at in range(x, height * stride, stride):
            counts += convert(inside & (load(block + at, 16) == load(block + at - 1, 16)), np.int16)
    return total(counts)


@inline
def butterfly(values: Vector, lanes: Constant, distance: Constant) -> Vector:
    """One stage of a Hadamard transform: sums and differences of lanes `distance` apart."""
    return swap(values, distance) + select(lane_numbers(np.int16, lanes) & distance == 0, values, -values)


@inline
def _huber(coefficients: Vector, knee: int) -> Vector:
    """For coefficients at four times their orthonormal size."""
    size = abs(coefficients)
    below = min(size, knee)
    return (madd(below, size) + madd(below, size - below)) >> 4


@inline
def _hadamard_8x8(difference: Vector) -> Vector:
    rows = butterfly(butterfly(butterfly(difference, 64, 1), 64, 2), 64, 4)
    return butterfly(butterfly(butterfly(rows, 64, 8), 64, 16) >> 1, 64, 32)  # halved to stay within 16 bits


@inline
def _across(row: Vector, lanes: Constant) -> Vector:
    return butterfly(butterfly(butterfly(row, lanes, 1), lanes, 2), lanes, 4) >> 1


@inline
def _half_tiles(
    a: I16, a_stride: int, b: I16, b_stride: int, excess: int, lanes: Constant
) -> tuple[Vector, Vector, Vector, Vector]:
    """Four rows of tiles side by side, through all of `_hadamard_8x8` but its last stage."""
    r0 = (load(a, lanes) >> excess) - (load(b, lanes) >> excess)
    r1 = (load(a + a_stride, lanes) >> excess) - (load(b + b_stride, lanes) >> excess)
    r2 = (load(a + 2 * a_stride, lanes) >> excess) - (load(b + 2 * b_stride, lanes) >> excess)
    r3 = (load(a + 3 * a_stride, lanes) >> excess) - (load(b + 3 * b_stride, lanes) >> excess)
    s0, d0, s1, d1 = r0 + r1, r0 - r1, r2 + r3, r2 - r3
    return _across(s0 + s1, lanes), _across(d0 + d1, lanes), _across(s0 - s1, lanes), _across(d0 - d1, lanes)


@inline
def _tile_run(
    errors: I32, a: I16, a_stride: int, b: I16, b_stride: int, excess: int, knee: int, lanes: Constant
) -> None:
    upper = _half_tiles(a, a_stride, b, b_stride, excess, lanes)
    lower = _half_tiles(a + 4 * a_stride, a_stride, b + 4 * b_stride, b_stride, excess, lanes)
    sums = _huber(upper[0] + lower[0], knee) + _huber(upper[0] - lower[0], knee)
    sums += _huber(upper[1] + lower[1], knee) + _huber(upper[1] - lower[1], knee)
    sums += _huber(upper[2] + lower[2], knee) + _huber(upper[2] - lower[2], knee)
    sums += _huber(upper[3] + lower[3], knee) + _huber(upper[3] - lower[3], knee)
    halves = evens(sums) + odds(sums)
    store(errors, evens(halves) + odds(halves) << 2 * excess)


@unit
def hadamard_tiles(
    errors: I32, a: I16, a_stride: int, b: I16, b_stride: int, width: int, depth: int, knee: int
) -> None:
    """`hadamard_error` of each 8x8 tile in a row of 1, 2, 4 or 8."""
    excess = depth - 10  # 16-bit lanes hold the transform of 10-bit differences
    if width == 8:
        tile = (load_rows(a, a_stride, 8, 8) >> excess) - (load_rows(b, b_stride, 8, 8) >> excess)
        errors[0] = total(_huber(_hadamard_8x8(tile), knee)) << 2 * excess
    elif width == 16:
        _tile_run(errors, a, a_stride, b, b_stride, excess, knee, 16)
    else:
        for x in range(0, width, 32):
            _tile_run(errors + (x >> 3), a + x, a_stride, b + x, b_stride, excess, knee, 32)


@inline
def _hadamard_4x4(difference: Vector) -> Vector:
    return butterfly(butterfly(butterfly(butterfly(difference, 16, 1), 16, 2), 16, 4), 16, 8)


@unit
def hadamard_error(
    a: I16, a_stride: int, b: I16, b_stride: int, width: int, height: int, depth: int, knee: int
) -> int:
    """A squared error that grows only linearly for Hadamard coefficients beyond the knee.

    Small coefficients will be dropped and large ones coded, so this follows a residual's true cost more
    closely than the usual sum of magnitudes. Tiles are 8x8 where they fit. The knee is in quarters of a
    10-bit sample, up to MAX_KNEE.
    """
    excess, error, tiles = depth - 10, 0, scratch(np.int32, 8)
    if (width | height) & 7 == 0:
        for y in range(0, height, 8):
            hadamard_tiles(tiles, a + y * a_stride, a_stride, b + y * b_stride, b_stride, width, depth, knee)
            for number in range(width >> 3):
                error += tiles[number]
        return error
    for y in range(0, height, 4):
        small = splat(np.int32, 8, 0)
        for x in range(0, width, 4):
            cell = load_rows(a + y * a_stride + x, a_stride, 4, 4) >> excess
            cell -= load_rows(b + y * b_stride + x, b_stride, 4, 4) >> excess
            small += _huber(_hadamard_4x4(cell), knee)
        error += total(small)
    return error << 2 * excess
