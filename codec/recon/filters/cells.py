"""What the loop filters know about a unit: where it lies, and the block that covers each 2x2 cell."""

import enum

import numpy as np

from segcodec.codec.format.state import (
    CTU,
    MAX_QP,
    Block,
    FrameState,
    Mode,
    Tree,
    first_block,
    is_skipped,
    plane_size,
    units_across,
)
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, Record, embed, table
from segcodec.kernels.vector import clear_items, clip, lane_numbers, load, log2, select, splat, store
from segcodec.kernels.window import Place

MAX_STEP = 4095
_STEPS = table(np.round(16 * 2 ** ((np.arange(MAX_QP + 1) - 4) / 6)))  # at 12 bits
UNIT_CELLS = CTU // 2  # the most along a unit's side


class Kind(enum.IntEnum):
    """How a cell's samples came about. Those before INTRA have a residual in this plane."""

    CODED_INTRA = 0
    CODED_INTER = 1
    INTRA = 2
    ONE_REFERENCE = 3
    TWO_REFERENCES = 4


class Trait(enum.IntEnum):
    """Where each field starts in a cell's traits."""

    EDGES = 0  # 1 at the block's left or right side, plus 2 at its top or bottom
    SIZE = 2  # 0 to 3
    BAND = 4  # of the QP, 0 to 2
    SKIPPED = 6
    KIND = 7


KINDS, SIZES, BANDS = len(Kind), 4, 3


class Cells(Record):
    traits: I16 = embed(UNIT_CELLS, UNIT_CELLS)
    steps: I16 = embed(UNIT_CELLS, UNIT_CELLS)


@inline
def set_place(place: Place, frame: FrameState, plane: int, index: int) -> Place:
    """To that of a unit in one plane."""
    across, shift_x, shift_y = units_across(frame), frame.shift_x[plane], frame.shift_y[plane]
    x, y = index % across * CTU, index // across * CTU
    place.x, place.y, place.pitch = x >> shift_x, y >> shift_y, CTU >> shift_x
    place.width, place.height = min(CTU, frame.width - x) >> shift_x, min(CTU, frame.height - y) >> shift_y
    return place


@inline
def quantiser_step(frame: FrameState, block: Block) -> int:
    """At the coded depth."""
    return min(_STEPS[clip(block.qp, 0, MAX_QP)] >> (12 - frame.depth), MAX_STEP)


@inline
def _traits(frame: FrameState, block: Block, plane: int) -> int:
    coded = block.residual[0].count if plane == 0 else block.residual[1].count | block.residual[2].count
    if block.mode <= Mode.INTRA:
        kind = Kind.CODED_INTRA if coded else Kind.INTRA
    elif coded:
        kind = Kind.CODED_INTER
    else:
        kind = Kind.ONE_REFERENCE + (min(block.motion.reference[0], block.motion.reference[1]) >= 0)
    width, height = plane_size(frame, block, plane)
    size = clip((log2(width * height) - 5) >> 1, 0, SIZES - 1)
    band = int(block.qp >= 26) + int(block.qp >= 35)
    return kind << Trait.KIND | is_skipped(block) << Trait.SKIPPED | band << Trait.BAND | size << Trait.SIZE


@inline
def _describe_block(cells: Cells, frame: FrameState, block: Block, plane: int) -> None:
    width, height = plane_size(frame, block, plane)
    left, top = block.x % CTU >> frame.shift_x[plane] + 1, block.y % CTU >> frame.shift_y[plane] + 1
    columns, last = lane_numbers(np.int16, UNIT_CELLS) - left, width // 2 - 1
    inside, inner = (
        (columns >= 0) & (columns <= last),
        splat(np.int16, UNIT_CELLS, _traits(frame, block, plane)),
    )
    traits, step = select((columns == 0) | (columns == last), inner | 1, inner), quantiser_step(frame, block)
    for row in range(top, top + height // 2):
        edge = 2 * (row == top or row == top + height // 2 - 1)
        store(cells.traits[row], select(inside, traits | edge, load(cells.traits[row], UNIT_CELLS)))
        store(cells.steps[row], select(inside, step, load(cells.steps[row], UNIT_CELLS)))


@unit
def describe_cells(cells: Cells, frame: FrameState, plane: int, index: int) -> None:
    """The two chroma planes have the same cells. Those outside the frame are zero."""
    clear_items(cells, 1)
    for number in range(frame.block_counts[index]):
        block = frame.blocks[first_block(frame, index) + number]
        if block.tree != (Tree.LUMA if plane else Tree.CHROMA):
            _describe_block(cells, frame, block, plane)
