"""What the loop filters know about the block that covers each 2x2 cell of a plane."""

import enum

import numpy as np

from segcodec.codec.format.pictures import unit_grid
from segcodec.codec.format.state import (
    CTU,
    MAX_QP,
    Block,
    FrameState,
    Mode,
    Tree,
    block_covering,
    is_skipped,
    plane_size,
)
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, Record, table
from segcodec.kernels.native.recycling import recycled
from segcodec.kernels.vector import clip, lane_numbers, load, log2, select, splat, store

MAX_STEP = 4095
_STEPS = table(np.round(16 * 2 ** ((np.arange(MAX_QP + 1) - 4) / 6)))  # at 12 bits
_SPAN = CTU // 2  # the most cells across a block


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
    traits: I16
    steps: I16  # the quantiser's, at the coded depth
    stride: int
    unit_width: int  # in this plane's samples
    unit_height: int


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
    first = (block.y >> frame.shift_y[plane] + 1) * cells.stride + (block.x >> frame.shift_x[plane] + 1)
    columns = lane_numbers(np.int16, _SPAN)
    inside, inner = columns < width // 2, splat(np.int16, _SPAN, _traits(frame, block, plane))
    traits = select((columns == 0) | (columns == width // 2 - 1), inner | 1, inner)
    step = min(_STEPS[clip(block.qp, 0, MAX_QP)] >> (12 - frame.depth), MAX_STEP)
    for row in range(height // 2):
        at, edge = first + row * cells.stride, 2 * (row == 0 or row == height // 2 - 1)
        store(cells.traits + at, select(inside, traits | edge, load(cells.traits + at, _SPAN)))
        store(cells.steps + at, select(inside, step, load(cells.steps + at, _SPAN)))


@unit
def _describe(cells: Cells, frame: FrameState, plane: int) -> None:
    for y in range(0, frame.height, 4):
        x = 0
        while x < frame.width:
            block = block_covering(frame, Tree.CHROMA if plane else Tree.LUMA, x, y)
            if block.y == y and block.mode != Mode.ABSENT:
                _describe_block(cells, frame, block, plane)
            x += max(block.width, 4)


def describe_cells(frame: FrameState, plane: int) -> Cells:
    """The two chroma planes have the same cells."""
    rows, across = unit_grid(frame.width, frame.height)
    width, height = CTU >> int(frame.shift_x[plane]), CTU >> int(frame.shift_y[plane])
    traits, steps = both = recycled((2, rows * height // 2, across * width // 2 + _SPAN), np.int16)
    both.fill(0)
    cells = Cells(traits=traits, steps=steps, stride=traits.shape[1], unit_width=width, unit_height=height)
    _describe(cells, frame, plane)
    return cells
