"""Averaging a picture with its motion-compensated neighbours."""

import numpy as np

from segcodec.kernels.distortion import sse
from segcodec.kernels.motion_field import TILE_AREA, Field, displaced_tile
from segcodec.kernels.native.functions import unit
from segcodec.kernels.native.memory import F32, Record
from segcodec.kernels.plane import LANES, STRIDE, Plane, sample_at
from segcodec.kernels.vector import convert, load, scratch, splat, store


class Neighbour(Record):
    plane: Plane
    field: Field  # in luma samples
    strength: float  # its weight, beside the picture's own 1, where it matches perfectly


class Blend(Record):
    """A neighbour's weight falls as (1 + error / tolerance)**-2, where error is a mix of two squares."""

    shift_x: int
    shift_y: int
    depth: int
    tolerance: float
    block_share: float  # of the block's mean square error, beside the sample's own
    emphasis: F32  # for each 16x16 luma cell, what divides the tolerance


@unit
def filter_temporally(out: Plane, plane: Plane, neighbours: Neighbour, count: int, blend: Blend) -> None:
    """Writes up to LANES samples into the margin of `out`."""
    grid = neighbours.field
    width, height = grid.size >> blend.shift_x, grid.size >> blend.shift_y
    tile, sums, weights = scratch(np.int16, TILE_AREA), scratch(np.float32, 256), scratch(np.float32, 256)
    for block in range(grid.rows * grid.across):
        left, top = block % grid.across * width, block // grid.across * height
        own = sample_at(plane, left, top)
        row, column = block // grid.across * grid.size >> 4, block % grid.across * grid.size >> 4
        tolerance = blend.tolerance / blend.emphasis[row * (grid.across * grid.size + 15 >> 4) + column]
        for y in range(height):
            store(sums + LANES * y, splat(np.float32, LANES, 0))
            store(weights + LANES * y, splat(np.float32, LANES, 1))
        for number in range(count):
            neighbour = neighbours[number]
            vector = neighbour.field.vectors + 2 * block
            x, y = 32 * left + (2 * vector[0] >> blend.shift_x), 32 * top + (2 * vector[1] >> blend.shift_y)
            displaced_tile(tile, neighbour.plane, x, y, width, height, blend.depth, False)
            mean_error = sse(own, plane.stride, tile, STRIDE, width, height) / (width * height)
            floor, slope = (
                1 + blend.block_share * mean_error / tolerance,
                (1 - blend.block_share) / tolerance,
            )
            for y in range(height):
                gap = convert(
                    load(tile + y * STRIDE, LANES) - load(own + y * plane.stride, LANES), np.float32
                )
                doubt = gap * gap * slope + floor
                weight = neighbour.strength / (doubt * doubt)
                store(sums + LANES * y, load(sums + LANES * y, LANES) + weight * gap)
                store(weights + LANES * y, load(weights + LANES * y, LANES) + weight)
        for y in range(height):
            change = load(sums + LANES * y, LANES) / load(weights + LANES * y, LANES)
            store(
                sample_at(out, left, top + y),
                convert(load(own + y * plane.stride, LANES), np.float32) + change + 0.5,
            )
