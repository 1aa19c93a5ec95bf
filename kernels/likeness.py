"""Pictures made from a scratch block, whose sides are powers of two from 4."""

import numpy as np

from segcodec.kernels.distortion import ONES
from segcodec.kernels.native.functions import unit
from segcodec.kernels.native.memory import I16, I64
from segcodec.kernels.plane import LANES, STRIDE
from segcodec.kernels.vector import lane_numbers, load, log2, madd, select, splat, store, total


@unit
def remove_mean(out: I16, block: I16, width: int, height: int) -> None:
    sums, inside = splat(np.int32, 8, 0), lane_numbers(np.int16, LANES) < width
    for y in range(height):
        for at in range(y * STRIDE, y * STRIDE + width, LANES):
            sums += madd(select(inside, load(block + at, LANES), 0), ONES)
    mean = total(sums) >> log2(width * height)
    for y in range(height):
        for at in range(y * STRIDE, y * STRIDE + width, LANES):
            store(out + at, load(block + at, LANES) - mean)


@unit
def take_gradients(across: I16, down: I16, block: I16, width: int, height: int) -> None:
    """Each sample's next neighbour less the one before, where those at the border stand for their own."""
    for y in range(height):
        row, above, below = (
            block + y * STRIDE,
            block + max(y - 1, 0) * STRIDE,
            block + min(y + 1, height - 1) * STRIDE,
        )
        for x in range(0, width, LANES):
            store(across + y * STRIDE + x + 1, load(row + x + 2, LANES) - load(row + x, LANES))
            store(down + y * STRIDE + x, load(below + x, LANES) - load(above + x, LANES))
        across[y * STRIDE], across[y * STRIDE + width - 1] = row[1] - row[0], row[width - 1] - row[width - 2]


@unit
def shrink(out: I16, source: I16, stride: int, width: int, height: int, shift_x: int, shift_y: int) -> None:
    """Means of two or four samples, or a copy. The size is that of the result."""
    for y in range(height):
        upper = source + (y << shift_y) * stride
        lower = upper + shift_y * stride
        for x in range(0, width, LANES):
            if shift_x:
                store(
                    out + y * STRIDE + x, madd(load(upper + 2 * x, 32) + load(lower + 2 * x, 32), ONES) >> 2
                )
            else:
                store(out + y * STRIDE + x, load(upper + x, LANES) + load(lower + x, LANES) >> 1)


@unit
def add_magnitudes(sums: I64, block: I16, width: int, height: int) -> None:
    """Adds to three sums the magnitudes of all the block, of its left half and of its top half."""
    lane = lane_numbers(np.int16, LANES)
    for top in range(0, height, height >> 1):
        whole = left = splat(np.int32, 8, 0)
        for x in range(0, width, LANES):
            for at in range(top * STRIDE + x, (top + (height >> 1)) * STRIDE, STRIDE):
                sizes = abs(load(block + at, LANES))
                whole += madd(select(lane < width, sizes, 0), ONES)
                left += madd(select(lane < (width >> 1) - x, sizes, 0), ONES)
        sums[0], sums[1], sums[2] = (
            sums[0] + total(whole),
            sums[1] + total(left),
            sums[2] + total(whole) * (top == 0),
        )
