"""CDEF in the loop: strengths follow each block's quantiser, and skipped blocks are left alone."""

import numpy as np

from segcodec.codec.format.filters import CDEF_OPTIONS
from segcodec.codec.recon.filters.cells import Cells, Trait
from segcodec.kernels.cdef import CELL, SQUEEZED, Strength, filter_cell, find_directions, scale_by_variance
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I32, U8, Record, table
from segcodec.kernels.plane import Plane, sample_at
from segcodec.kernels.vector import bitmask, load_rows, local, round_shift

# The options: primary and secondary strengths, in 1/256 of the quantiser step.
STRENGTHS = table([(0, 0), (8, 4), (16, 4), (8, 16), (20, 10), (32, 16), (48, 6), (16, 32), (63, 32)])
assert len(STRENGTHS) == 1 + CDEF_OPTIONS
_UNIT_CELLS = 8


class Directions(Record):
    """The analysis of a luma plane, by 8x8 cell."""

    angles: U8
    variances: I32
    rows: int
    across: int


def analyse_directions(luma: Plane, depth: int) -> Directions:
    rows, across = luma.height // CELL, luma.width // CELL
    angles, variances = np.empty((rows, across), np.uint8), np.empty((rows, across), np.int32)
    find_directions(luma, depth, angles, variances)
    return Directions(angles=angles, variances=variances, rows=rows, across=across)


@inline
def dering_cell(
    target: Plane,
    source: Plane,
    directions: Directions,
    row: int,
    column: int,
    is_luma: bool,
    strength: Strength,
) -> None:
    """Filters the part of any plane that lies under one 8x8 luma cell."""
    width = CELL >> (source.width < directions.across * CELL)
    height = CELL >> (source.height < directions.rows * CELL)
    cell, scaled = row * directions.across + column, local(Strength)
    scaled[0] = strength
    if is_luma:
        scaled.primary = scale_by_variance(strength.primary, directions.variances[cell])
    angle = SQUEEZED[directions.angles[cell]] if width < height else directions.angles[cell]
    x, y = column * width, row * height
    filter_cell(sample_at(target, x, y), sample_at(source, x, y), source.stride, width, height, angle, scaled)


@unit
def dering_plane(
    target: Plane, source: Plane, cells: Cells, directions: Directions, is_luma: bool, options: U8
) -> None:
    """`options` has each unit's index into STRENGTHS. Cells that are not filtered are not written."""
    width, height = cells.unit_width // _UNIT_CELLS, cells.unit_height // _UNIT_CELLS
    units_across = (directions.across + _UNIT_CELLS - 1) // _UNIT_CELLS
    strength = local(Strength)
    for row in range(directions.rows):
        for column in range(directions.across):
            option = options[row // _UNIT_CELLS * units_across + column // _UNIT_CELLS]
            at = row * height // 2 * cells.stride + column * width // 2
            corners = load_rows(cells.traits + at + (width // 4 - 1), height // 4 * cells.stride, 2, 2)
            if option == 0 or bitmask(corners & 1 << Trait.SKIPPED == 0) == 0:
                continue
            step = cells.steps[at]
            strength.primary = round_shift(STRENGTHS[option][0] * step, 8)
            strength.secondary = round_shift(STRENGTHS[option][1] * step, 8)
            strength.reach = step | 1
            dering_cell(target, source, directions, row, column, is_luma, strength)
