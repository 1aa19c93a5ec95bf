"""CDEF in the loop: strengths follow each block's quantiser, and skipped blocks are left alone."""

import numpy as np

from segcodec.codec.format.filters import CDEF_OPTIONS
from segcodec.codec.format.state import CTU, FrameState, Tree, block_covering, is_skipped
from segcodec.codec.recon.filters.cells import quantiser_step, set_place
from segcodec.kernels.cdef import (
    BATCH,
    BATCH_AREA,
    BATCH_WIDTH,
    CELL,
    SQUEEZED,
    Strength,
    filter_cell,
    find_batch_directions,
    scale_by_variance,
)
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, I32, U8, Record, embed, table
from segcodec.kernels.plane import STRIDE, Plane
from segcodec.kernels.vector import clear_items, load_rows, local, round_shift, scratch, store_rows
from segcodec.kernels.window import WINDOW_AREA, WINDOW_CORNER, Place, load_window

# The options: primary and secondary strengths, in 1/256 of the quantiser step.
STRENGTHS = table([(0, 0), (8, 4), (16, 4), (8, 16), (20, 10), (32, 16), (48, 6), (16, 32), (63, 32)])
assert len(STRENGTHS) == 1 + CDEF_OPTIONS
TAP_REACH = 2
_UNIT_CELLS = (CTU // CELL) ** 2


class Ringing(Record):
    """One unit, as the filter sees it, with a list of those 8x8 luma cells that are not skipped."""

    windows: I16 = embed(3, WINDOW_AREA)
    places: Place = embed(3)
    count: int
    corners: U8 = embed(_UNIT_CELLS, 2)  # x and y within the unit
    angles: U8 = embed(_UNIT_CELLS)
    variances: I32 = embed(_UNIT_CELLS)


@unit
def list_cells(seen: Ringing, frame: FrameState, index: int, every: bool) -> int:
    place, count = set_place(seen.places, frame, 0, index), 0
    for y in range(0, place.height, CELL):
        for x in range(0, place.width, CELL):
            seen.corners[count][0], seen.corners[count][1] = x, y
            count += every or not is_skipped(block_covering(frame, Tree.LUMA, place.x + x, place.y + y))
    seen.count = count
    return count


@inline
def load_plane(seen: Ringing, frame: FrameState, above: Plane, plane: int, index: int, follows: bool) -> None:
    place, window = set_place(seen.places[plane], frame, plane, index), seen.windows[plane] + WINDOW_CORNER
    load_window(window, frame.picture.planes[plane], above[plane], place, TAP_REACH, follows)


@unit
def find_angles(seen: Ringing, depth: int) -> None:
    """Of the listed cells, from luma's window."""
    strip, luma = scratch(np.int16, BATCH_AREA), seen.windows[0] + WINDOW_CORNER
    clear_items(strip, BATCH_AREA)
    for first in range(0, seen.count, BATCH):
        count = min(BATCH, seen.count - first)
        for number in range(count):
            corner = seen.corners[first + number]
            cell = load_rows(luma + corner[1] * STRIDE + corner[0], STRIDE, CELL, CELL)
            store_rows(strip + CELL * number, BATCH_WIDTH, CELL, cell)
        find_batch_directions(strip, BATCH_WIDTH, count, depth, seen.angles + first, seen.variances + first)


@inline
def dering_cell(
    target: I16, stride: int, seen: Ringing, frame: FrameState, plane: int, number: int, strength: Strength
) -> None:
    """Filters the part of any plane that lies under a listed cell. `target` is the unit's corner."""
    shift_x, shift_y, scaled = frame.shift_x[plane], frame.shift_y[plane], local(Strength)
    scaled[0] = strength
    if plane == 0:
        scaled.primary = scale_by_variance(strength.primary, seen.variances[number])
    angle = SQUEEZED[seen.angles[number]] if shift_x > shift_y else seen.angles[number]
    x, y = seen.corners[number][0] >> shift_x, seen.corners[number][1] >> shift_y
    source = seen.windows[plane] + WINDOW_CORNER + y * STRIDE + x
    filter_cell(target + y * stride + x, stride, source, CELL >> shift_x, CELL >> shift_y, angle, scaled)


@unit
def dering_unit(target: I16, stride: int, seen: Ringing, frame: FrameState, plane: int, option: int) -> None:
    """Writes only the listed cells."""
    strength, place, tree = local(Strength), seen.places, Tree.CHROMA if plane else Tree.LUMA
    for number in range(seen.count):
        corner = seen.corners[number]
        step = quantiser_step(frame, block_covering(frame, tree, place.x + corner[0], place.y + corner[1]))
        strength.primary = round_shift(STRENGTHS[option][0] * step, 8)
        strength.secondary = round_shift(STRENGTHS[option][1] * step, 8)
        strength.reach = step | 1
        dering_cell(target, stride, seen, frame, plane, number, strength)
