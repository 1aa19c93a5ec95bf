"""Measures of the texture around each 2x2 cell of a block, from which the Wiener filter is chosen.

A block lies in a window. It is at most 64x64, and its width a multiple of 32. Each measure is summed
over a square centred on the cell, and lands in an array of [row][MEASURES][MEASURE_STRIDE].
"""

import numpy as np

from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, I32
from segcodec.kernels.plane import STRIDE
from segcodec.kernels.vector import Vector, clip, load, madd, pair, splat, store

MEASURES = 4
MEASURE_STRIDE = 48
MEASURE_ROW = MEASURES * MEASURE_STRIDE
MEASURE_AREA = 37 * MEASURE_ROW
NEAR = 2  # window sides, in cells
FAR = 6
MAX_SLOPE = 255  # keeps the sums of products within 25 bits


@inline
def _sum_run(first: I32, step: int, side: int) -> None:
    sums = load(first, 16) + load(first + step, 16)
    if side == FAR:
        sums += load(first + 2 * step, 16) + load(first + 3 * step, 16)
        sums += load(first + 4 * step, 16) + load(first + 5 * step, 16)
    store(first, sums)


@inline
def _sum_windows(measures: I32, width: int, height: int, side: int) -> None:
    """Turns sums over 2x2 samples into sums over windows, in place."""
    for x in range(0, width // 2, 16):
        for line in range((height // 2 + side - 1) * MEASURES):
            _sum_run(measures + line * MEASURE_STRIDE + x, 1, side)
        for line in range(height // 2 * MEASURES):
            _sum_run(measures + line * MEASURE_STRIDE + x, MEASURE_ROW, side)


@inline
def _change(at: I16, offset: int, curved: bool) -> Vector:
    ahead, behind = load(at + offset, 32), load(at + -offset, 32)
    return ahead + behind - 2 * load(at, 32) if curved else ahead - behind


@inline
def _cell_change(at: I16, offset: int, curved: bool) -> Vector:
    return madd(abs(_change(at, offset, curved)) + abs(_change(at + STRIDE, offset, curved)), pair(1, 1))


@inline
def _measure_directions(measures: I32, block: I16, width: int, height: int, side: int, curved: bool) -> None:
    corner = block + (1 - side) * (STRIDE + 1)
    for row in range(height // 2 + side - 1):
        for x in range(0, width + 1, 32):
            at, target = corner + 2 * row * STRIDE + x, measures + row * MEASURE_ROW + x // 2
            across, down = _cell_change(at, 1, curved), _cell_change(at, STRIDE, curved)
            falling = _cell_change(at, STRIDE + 1, curved)
            rising = _cell_change(at, STRIDE - 1, curved)
            store(target, across)
            store(target + MEASURE_STRIDE, down)
            store(target + 2 * MEASURE_STRIDE, falling)
            store(target + 3 * MEASURE_STRIDE, rising)
    _sum_windows(measures, width, height, side)


@unit
def measure_curvature(measures: I32, block: I16, width: int, height: int) -> None:
    """Absolute second differences in a NEAR window: across, down, and along both diagonals."""
    _measure_directions(measures, block, width, height, NEAR, True)


@unit
def measure_slopes(measures: I32, block: I16, width: int, height: int) -> None:
    """Absolute central differences in a FAR window, in the same four directions."""
    _measure_directions(measures, block, width, height, FAR, False)


@unit
def measure_likeness(measures: I32, block: I16, guide: I16, width: int, height: int, depth: int) -> None:
    """Products of 10-bit gradients in a FAR window: block by guide, guide by guide, and block by block."""
    for row in range(height // 2 + FAR - 1):
        for x in range(0, width + 1, 32):
            mixed = guided = own = splat(np.int32, 16, 0)
            for part in range(4):
                at, offset = (
                    (2 * row + 1 - FAR + (part & 1)) * STRIDE + x + 1 - FAR,
                    1 if part & 2 else STRIDE,
                )
                slope = clip(_change(block + at, offset, False) >> (depth - 10), -MAX_SLOPE, MAX_SLOPE)
                lead = clip(_change(guide + at, offset, False) >> (depth - 10), -MAX_SLOPE, MAX_SLOPE)
                mixed, guided, own = (
                    mixed + madd(slope, lead),
                    guided + madd(lead, lead),
                    own + madd(slope, slope),
                )
            target = measures + row * MEASURE_ROW + x // 2
            store(target, mixed)
            store(target + MEASURE_STRIDE, guided)
            store(target + 2 * MEASURE_STRIDE, own)
    _sum_windows(measures, width, height, FAR)
