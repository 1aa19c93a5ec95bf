"""What the syntax tells the mixer about the situation of the bins that follow.

Hints form a stack: those of the frame, then of the area being split, of the block, of one plane's
residual and of one coefficient. They use only what the write pass and the decoder both have at that
point: the blocks left of and above, and the references.
"""

import enum

from segcodec.codec.format.intra import INTRA_HINTS
from segcodec.codec.format.sight import LIKENESSES, SUBJECTS
from segcodec.codec.format.state import (
    Block,
    FrameState,
    Mode,
    Tree,
    block_covering,
    has_residual,
    motion_cell,
)
from segcodec.codec.syntax.coder import Coder, Role
from segcodec.codec.syntax.contexts import Numbering
from segcodec.codec.syntax.model import EMBEDDINGS, Model, add_hint, note_hint, sum_hints
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.vector import bit_length, clip, log2

FRAME_HINTS = 4
SIGN_HINTS = 20
_reserve = Numbering(1)  # embedding 0 pads the training trace


class Hint(enum.IntEnum):
    """The first embedding of each hint."""

    FRAME_QP = _reserve(16)
    LAYER = _reserve(8)
    DISTANCE = _reserve(16)
    SHAPE = _reserve(3 * 25)
    DEPTH = _reserve(5 * 8)
    PLACE = _reserve(16)
    SIDE_SIZE = _reserve(4 * 25)
    SIDE_MODE = _reserve(4 * 16)
    SIDE_LEVELS = _reserve(2 * 32)
    SIDE_MOTION = _reserve(2 * 8)
    COLLOCATED = _reserve(10)
    MODE = _reserve(16)
    CANDIDATE = _reserve(10)
    INTRA_CHOICE = _reserve(INTRA_HINTS)
    PROBABLE = _reserve(9 + 7 + 18)
    DIRECTION = _reserve(36)
    CHROMA_MODE = _reserve(9)
    LISTS = _reserve(4 * 4)
    PRECISION = _reserve(4)
    DIFFERENCE = _reserve(12 * 6)
    BLOCK_QP = _reserve(16)
    QP_STEP = _reserve(2 * 9)
    PLANE = _reserve(3 * 8)
    EARLIER_LEVELS = _reserve(2 * 12)
    TRANSFORM = _reserve(9)
    CORRECTION = _reserve(9 + 3)
    LAST_X = _reserve(10)
    LAST_Y = _reserve(10)
    GROUP = _reserve(64)
    GROUP_NEIGHBOURS = _reserve(16)
    POSITION = _reserve(144)
    NEAR = _reserve(64)
    DIAGONAL = _reserve(8)
    FAR = _reserve(36)
    OUTER = _reserve(16)
    PROGRESS = _reserve(8 * 12)
    IN_GROUP = _reserve(16 * 3)
    STATE = _reserve(8)
    OTHER_PLANE = _reserve(8)
    SPLIT_DEPTH = _reserve(2 * 4)
    EARLIER_SHAPE = _reserve(2 * 50)
    EARLIER_FINEST = _reserve(2 * 25)
    MERGE_FIT = _reserve(4 * 16)
    VECTOR_FIT = _reserve(3 * 16)
    # Those from here on need a prediction, so the search does without them. Each is by `Subject`.
    SEEN_SIZE = _reserve(SUBJECTS * LIKENESSES * 12)
    SEEN_LEAN = _reserve(SUBJECTS * 3 * 2 * 9)
    SEEN_COUNT = _reserve(SUBJECTS * LIKENESSES * 12)
    SEEN_EXTENT = _reserve(SUBJECTS * 2 * 2 * 9)
    SEEN_GROUP = _reserve(SUBJECTS * 80)
    SEEN_LEVEL = _reserve(SUBJECTS * 2 * 80)
    SEEN_SIGN = _reserve(SUBJECTS * SIGN_HINTS * 15)
    SEEN_MAGNITUDE = _reserve(8)


HINTS = _reserve.end
assert HINTS <= EMBEDDINGS


@inline
def hinting(coder: Coder) -> bool:
    return coder.role >= Role.WEIGH and coder.model.mixing


@inline
def is_seeing(coder: Coder, frame: FrameState) -> bool:
    """Whether residuals are coded with their sights. The search counts their bits without."""
    return frame.sees and coder.role >= Role.WRITE


@inline
def hint(coder: Coder, first: int, value: int) -> None:
    if hinting(coder):
        add_hint(coder.model, first + value)


@inline
def magnitude_class(value: int, classes: int) -> int:
    return min(bit_length(value), classes - 1)


@unit
def hint_frame(coder: Coder, frame: FrameState) -> None:
    coder.model.hint_count = 0
    hint(coder, Hint.FRAME_QP, frame.qp >> 2)
    hint(coder, Hint.LAYER, 7 if frame.is_key else min(frame.layer, 6))
    hint(coder, Hint.SPLIT_DEPTH, 4 * frame.is_key + frame.split_depth)
    past, future = frame.picture.distances[0][0], frame.picture.distances[1][0]
    hint(coder, Hint.DISTANCE, magnitude_class(abs(past), 8) + 8 * (future < 0))


@inline
def _note_side(model: Model, count: int, slot: int, other: Block, width: int, height: int) -> int:
    if other.mode != Mode.ABSENT:
        size = _shape_class(log2(other.width) - log2(width), log2(other.height) - log2(height))
        count = note_hint(model, count, Hint.SIDE_SIZE + 25 * slot + size)
    return note_hint(model, count, Hint.SIDE_MODE + 16 * slot + 2 * other.mode + has_residual(other))


@inline
def _levels_class(other: Block) -> int:
    """The density of a block's luma levels, and which chroma planes it codes."""
    density = 256 * other.residual[0].count >> log2(max(other.width * other.height, 1))
    luma = 1 + magnitude_class(density >> 1, 7) if other.residual[0].count else 0
    return 4 * luma + 2 * (other.residual[1].count > 0) + (other.residual[2].count > 0)


@inline
def _motion_gap(frame: FrameState, collocated: bool, x0: int, y0: int, x1: int, y1: int) -> int:
    """From 0 to 7: how much two cells' motion differs."""
    picture = frame.collocated if collocated else frame.picture
    a, b = motion_cell(frame, picture, x0, y0), motion_cell(frame, picture, x1, y1)
    if a.reference[0] != b.reference[0] or a.reference[1] != b.reference[1]:
        return 7
    side = int(a.reference[0] < 0)
    gap = abs(a.vector[side][0] - b.vector[side][0]) + abs(a.vector[side][1] - b.vector[side][1])
    return magnitude_class((gap + 3) >> 2, 7)


@inline
def _shape_class(wider: int, taller: int) -> int:
    return 5 * clip(wider + 2, 0, 4) + clip(taller + 2, 0, 4)


@inline
def _note_earlier_shapes(
    model: Model, count: int, frame: FrameState, side: int, x: int, y: int, right: int, bottom: int
) -> int:
    """Of one list's first reference: the block at an area's middle, and the least sides at its corners."""
    shapes, across = frame.references[side].shapes, frame.width >> 3
    width, height = log2(right - x + 1), log2(bottom - y + 1)
    middle, narrowest, lowest = shapes[(y + bottom >> 4) * across + (x + right >> 4)], 7, 7
    for corner in range(4):
        shape = shapes[((bottom if corner >> 1 else y) >> 3) * across + ((right if corner & 1 else x) >> 3)]
        narrowest, lowest = min(narrowest, shape >> 4), min(lowest, shape >> 1 & 7)
    kind = 2 * _shape_class((middle >> 4) - width, (middle >> 1 & 7) - height) + (middle & 1)
    count = note_hint(model, count, Hint.EARLIER_SHAPE + 50 * side + kind)
    return note_hint(
        model,
        count,
        Hint.EARLIER_FINEST + 25 * side + _shape_class(narrowest - width + 1, lowest - height + 1),
    )


@unit
def hint_area(coder: Coder, frame: FrameState, tree: int, x: int, y: int, width: int, height: int) -> None:
    """Replaces all hints but the frame's with those of an area that is about to be split or coded.

    The coder must be `hinting`.
    """
    model, right, bottom = coder.model, min(x + width, frame.width) - 1, min(y + height, frame.height) - 1
    count = note_hint(model, FRAME_HINTS, Hint.SHAPE + 25 * tree + 5 * (log2(width) - 2) + log2(height) - 2)
    left, above = block_covering(frame, tree, x - 1, bottom), block_covering(frame, tree, right, y - 1)
    if tree == Tree.CHROMA:
        third, fourth = (
            block_covering(frame, Tree.LUMA, x, y),
            block_covering(frame, Tree.LUMA, right, bottom),
        )
    else:
        third, fourth = block_covering(frame, tree, x - 1, y), block_covering(frame, tree, x, y - 1)
    count = _note_side(model, count, 0, left, width, height)
    count = _note_side(model, count, 1, above, width, height)
    count = _note_side(model, count, 2, third, width, height)
    count = _note_side(model, count, 3, fourth, width, height)
    count = note_hint(model, count, Hint.SIDE_LEVELS + _levels_class(left))
    count = note_hint(model, count, Hint.SIDE_LEVELS + 32 + _levels_class(above))
    if x and not frame.is_key:
        count = note_hint(model, count, Hint.SIDE_MOTION + _motion_gap(frame, False, x - 1, y, x - 1, bottom))
    if y and not frame.is_key:
        count = note_hint(
            model, count, Hint.SIDE_MOTION + 8 + _motion_gap(frame, False, x, y - 1, right, y - 1)
        )
    if not frame.is_key:
        gap = max(
            _motion_gap(frame, True, x, y, right, bottom), _motion_gap(frame, True, right, y, x, bottom)
        )
        count = note_hint(model, count, Hint.COLLOCATED + gap)
        for side in range(2):
            count = _note_earlier_shapes(model, count, frame, side, x, y, right, bottom)
    sum_hints(model, FRAME_HINTS, count)
