"""Correcting a prediction by how the same motion errs on the samples around the block."""

import numpy as np

from segcodec.kernels.native.functions import unit
from segcodec.kernels.native.memory import I16
from segcodec.kernels.plane import LANES, STRIDE
from segcodec.kernels.vector import clip, convert, lane_numbers, load, round_shift, store

GAIN_BITS = 8


@unit
def relight(
    samples: I16, width: int, height: int, predicted: I16, actual: I16, count: int, depth: int
) -> None:
    """Applies the gain and offset that best turn `predicted` into `actual`, with the gain drawn towards 1."""
    sum_p = sum_a = pp = pa = 0
    for i in range(count):
        sum_p, sum_a = sum_p + predicted[i], sum_a + actual[i]
        pp, pa = pp + predicted[i] * predicted[i], pa + predicted[i] * actual[i]
    pp, pa = count * pp - sum_p * sum_p, count * pa - sum_p * sum_a
    caution = (pp >> 1) + (count * count << 2 * depth - 11)
    gain = clip(((pa + caution) << GAIN_BITS) // (pp + caution), 0, 2 << GAIN_BITS)
    offset = ((sum_a << GAIN_BITS) - gain * sum_p) // count
    for y in range(height):
        for at in range(y * STRIDE, y * STRIDE + width, LANES):
            value = round_shift(convert(load(samples + at, LANES), np.int32) * gain + offset, GAIN_BITS)
            store(samples + at, clip(value, 0, (1 << depth) - 1))


@unit
def spread_errors(samples: I16, width: int, height: int, above: I16, left: I16, depth: int) -> None:
    """Carries the errors along the top and left into the block, fading over its size."""
    for start in range(0, width, LANES):
        x, top = lane_numbers(np.int32, LANES) + start, convert(load(above + start, LANES), np.int32)
        nearness = max(width - x, 0) * (64 // width)
        left_share = (nearness * nearness * 5) >> 9
        for y in range(height):
            closeness = (height - y) * (64 // height)
            top_share, at = (closeness * closeness * 5) >> 9, y * STRIDE + start
            change = top * top_share * (128 - left_share) + left[y] * left_share * (128 - top_share)
            value = convert(load(samples + at, LANES), np.int32) + round_shift(change, 13)
            store(samples + at, clip(value, 0, (1 << depth) - 1))
