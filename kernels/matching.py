"""Searches for the displacement at which two blocks agree best."""

import numpy as np

from segcodec.kernels.distortion import ONES
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, I32
from segcodec.kernels.plane import STRIDE
from segcodec.kernels.vector import clip, lane_numbers, load, madd, scratch, select, splat, total

BILATERAL_RANGE = 2  # samples each way
BILATERAL_SPAN = 2 * BILATERAL_RANGE + 1


@inline
def mirrored_gap(first: I16, second: I16, width: int, height: int, x: int, y: int) -> int:
    """The SAD at 10 bits, over every other row, when two interpolated blocks move apart by (x, y) each."""
    first += (BILATERAL_RANGE + y) * STRIDE + BILATERAL_RANGE + x
    second += (BILATERAL_RANGE - y) * STRIDE + BILATERAL_RANGE - x
    sums = splat(np.int16, 16, 0)
    for at in range(0, height * STRIDE, 2 * STRIDE):
        sums += abs((load(first + at, 16) >> 4) - (load(second + at, 16) >> 4))
    return total(madd(select(lane_numbers(np.int16, 16) < width, sums, 0), ONES))


@inline
def parabola_minimum(before: int, centre: int, after: int) -> int:
    """Where the parabola through three costs is lowest, in 1/16 of their spacing."""
    curve = before + after - 2 * centre
    return clip((16 * (before - after) + curve) // (2 * curve), -8, 8) if curve > 0 else 0


@unit
def match_bilaterally(shift: I32, first: I16, second: I16, width: int, height: int) -> int:
    """Sets `shift` to the move of the first block, in 1/16 sample, that the second mirrors best.

    The blocks are at most 16 a side, plus BILATERAL_RANGE all round. Returns their remaining gap.
    """
    shift[0] = shift[1] = 0
    still = mirrored_gap(first, second, width, height, 0, 0)
    if still < width * height:
        return still
    gaps = scratch(np.int32, 25) + 12
    best, best_x, best_y = still - (still >> 2), 0, 0
    gaps[0] = best
    for y in range(-BILATERAL_RANGE, BILATERAL_RANGE + 1):
        for x in range(-BILATERAL_RANGE, BILATERAL_RANGE + 1):
            if x or y:
                gap = gaps[y * BILATERAL_SPAN + x] = mirrored_gap(first, second, width, height, x, y)
                if gap < best:
                    best, best_x, best_y = gap, x, y
    shift[0], shift[1] = 16 * best_x, 16 * best_y
    if abs(best_x) < BILATERAL_RANGE and abs(best_y) < BILATERAL_RANGE:
        around = gaps + best_y * BILATERAL_SPAN + best_x
        shift[0] += parabola_minimum(around[-1], best, around[1])
        shift[1] += parabola_minimum(around[-BILATERAL_SPAN], best, around[BILATERAL_SPAN])
    return best
