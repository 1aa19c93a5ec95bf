"""Motion that a block can take from its surroundings: merge lists and vector predictors."""

import numpy as np

from segcodec.codec.format.modes import MERGE_CANDIDATES
from segcodec.codec.format.state import (
    HISTORY,
    MAX_VECTOR,
    Block,
    Cursor,
    FrameState,
    Mode,
    Motion,
    Tree,
    block_covering,
    motion_cell,
    uses,
)
from segcodec.codec.format.tools import Tool
from segcodec.codec.recon.inter.compensate import has_motion
from segcodec.codec.recon.inter.template import order_by_template
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, table
from segcodec.kernels.vector import clear_items, clip, local, same, scratch, symmetric_shift

ADJACENT = 5
NEIGHBOURS = 13
# Each coordinate is the block's own, plus so many halves of its size, plus so many samples.
# The adjacent ones are left, above, above right, below left and above left.
_NEIGHBOURS = table(
    [
        *[(0, -1, 2, -1), (2, -1, 0, -1), (2, 0, 0, -1), (0, -1, 2, 0), (0, -1, 0, -1)],
        *[(0, -1, 1, -1), (1, -1, 0, -1), (-2, -1, 2, -1), (2, -1, -2, -1), (-2, -1, -2, -1)],
        *[(-4, -1, 1, 0), (1, 0, -4, -1), (2, 0, -2, -1)],
    ]
)


@inline
def neighbour_position(block: Block, number: int) -> tuple[int, int]:
    rule = _NEIGHBOURS[number]
    return block.x + (rule[0] * block.width >> 1) + rule[1], block.y + (rule[2] * block.height >> 1) + rule[3]


@inline
def is_moving(frame: FrameState, x: int, y: int) -> bool:
    """Whether a position is coded, and predicted by motion."""
    return block_covering(frame, Tree.JOINT, x, y).mode > Mode.INTRA


@inline
def clear_motion(motion: Motion) -> None:
    clear_items(motion, 1)
    motion.reference[0] = motion.reference[1] = -1


@inline
def set_vector(vector: I16, x: int, y: int) -> None:
    vector[0], vector[1] = clip(x, -MAX_VECTOR, MAX_VECTOR), clip(y, -MAX_VECTOR, MAX_VECTOR)


@unit
def scale_vector(out: I16, vector: I16, wanted: int, given: int) -> None:
    """A vector that spans `given` frames, stretched to span `wanted`."""
    ratio = 256 if wanted == given else clip((512 * wanted // given + 1) >> 1, -4096, 4096)
    set_vector(out, symmetric_shift(vector[0] * ratio, 8), symmetric_shift(vector[1] * ratio, 8))


@unit
def temporal_vector(out: I16, frame: FrameState, x: int, y: int, side: int, reference: int) -> bool:
    """Scales the collocated picture's motion at a position, if it has any."""
    collocated = frame.collocated
    cell = motion_cell(frame, collocated, clip(x, 0, frame.width - 1), clip(y, 0, frame.height - 1))
    if not has_motion(cell):
        return False
    # Of two vectors, prefer the one that passes through this frame.
    chosen = int(collocated.order < frame.picture.order) if frame.picture.distances[1][0] < 0 else side
    chosen = chosen if cell.reference[chosen] >= 0 else 1 - chosen
    given = collocated.distances[chosen][cell.reference[chosen]]
    scale_vector(out, cell.vector[chosen], frame.picture.distances[side][reference], given)
    return True


@unit
def temporal_motion(out: Motion, frame: FrameState, x: int, y: int) -> bool:
    clear_items(out, 1)
    return temporal_vector(out.vector[0], frame, x, y, 0, 0) and temporal_vector(
        out.vector[1], frame, x, y, 1, 0
    )


@inline
def _offer(candidates: Motion, count: int, room: int, motion: Motion) -> int:
    """Appends a motion that is new, while there is room, and returns the list's length."""
    if count >= room:
        return count
    for index in range(count):
        if same(candidates[index], motion):
            return count
    candidates[count] = motion
    return count + 1


@inline
def _set_mean(out: Motion, a: Motion, b: Motion) -> None:
    """Averages the vectors of a list that both use with one reference; otherwise takes either's."""
    clear_motion(out)
    for side in range(2):
        one = a if a.reference[side] >= 0 else b
        other = b if b.reference[side] == one.reference[side] else one
        out.reference[side] = one.reference[side]
        for axis in range(2):
            out.vector[side][axis] = symmetric_shift(one.vector[side][axis] + other.vector[side][axis], 1)


@unit
def merge_candidates(candidates: Motion, cursor: Cursor, block: Block, wanted: int) -> int:
    """Fills at least the first `wanted` entries, and returns how many of those filled differ."""
    frame, made, count = cursor.frame, local(Motion), 0
    room, reorders = frame.merge_candidates, uses(frame, Tool.REORDER)
    for number in range(NEIGHBOURS):
        if count >= wanted and not reorders:
            return count
        if number == ADJACENT:
            corner = temporal_motion(made, frame, block.x + block.width, block.y + block.height)
            count = _offer(candidates, count, room, made) if corner else count
            if temporal_motion(made, frame, block.x + block.width // 2, block.y + block.height // 2):
                count = _offer(candidates, count, room, made)
            if count >= 2:
                _set_mean(made, candidates[0], candidates[1])
                count = _offer(candidates, count, room, made)
        x, y = neighbour_position(block, number)
        if count < room - 1 and is_moving(frame, x, y):
            count = _offer(candidates, count, room, motion_cell(frame, frame.picture, x, y))
    for age in range(cursor.history_count):
        count = _offer(candidates, count, room, cursor.history[age])
    clear_items(made, 1)
    count = _offer(candidates, count, room, made)
    if reorders and (count > 1 or frame.sees):
        order_by_template(candidates, count, wanted, frame, block)
    for index in range(count, MERGE_CANDIDATES):
        candidates[index] = made
    return count


@inline
def _offer_vector(predictors: I16, count: int, vector: I16) -> int:
    if count == 2 or (count == 1 and predictors[0] == vector[0] and predictors[1] == vector[1]):
        return count
    predictors[2 * count], predictors[2 * count + 1] = vector[0], vector[1]
    return count + 1


@unit
def _offer_motion(
    predictors: I16, count: int, frame: FrameState, motion: Motion, side: int, wanted: int, scaled: bool
) -> int:
    """Offers a motion's vector to the picture `wanted` frames back; if `scaled`, any that it has."""
    vector = scratch(np.int16, 2)
    for turn in range(2):
        reference = motion.reference[side ^ turn]
        if reference >= 0 and (scaled or frame.picture.distances[side ^ turn][reference] == wanted):
            scale_vector(
                vector, motion.vector[side ^ turn], wanted, frame.picture.distances[side ^ turn][reference]
            )
            return _offer_vector(predictors, count, vector)
    return count


@unit
def vector_predictors(predictors: I16, cursor: Cursor, block: Block, side: int, reference: int) -> None:
    """Two vectors, (x, y) after (x, y), for one reference."""
    frame, vector, count = cursor.frame, scratch(np.int16, 2), 0
    wanted = frame.picture.distances[side][reference]
    clear_items(predictors, 4)
    for scaled in range(2):
        for number in range(ADJACENT):
            x, y = neighbour_position(block, number)
            if count < 2 and is_moving(frame, x, y):
                cell = motion_cell(frame, frame.picture, x, y)
                count = _offer_motion(predictors, count, frame, cell, side, wanted, scaled != 0)
        x, y = block.x + block.width // 2, block.y + block.height // 2
        if count < 2 and not scaled and temporal_vector(vector, frame, x, y, side, reference):
            count = _offer_vector(predictors, count, vector)
    for age in range(cursor.history_count):
        count = _offer_motion(predictors, count, frame, cursor.history[age], side, wanted, False)


@unit
def remember_motion(cursor: Cursor, motion: Motion) -> None:
    """Moves or adds a motion to the front of the history."""
    age = 0
    while age < cursor.history_count and not same(cursor.history[age], motion):
        age += 1
    cursor.history_count = min(max(cursor.history_count, age + 1), HISTORY)
    for place in range(min(age, HISTORY - 1), 0, -1):
        cursor.history[place] = cursor.history[place - 1]
    cursor.history[0] = motion
