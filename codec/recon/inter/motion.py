"""From a block's syntax to its motion."""

import numpy as np

from segcodec.codec.format.modes import PRECISION_SHIFTS, SUBBLOCK_CANDIDATES
from segcodec.codec.format.state import Block, Cursor, FrameState, Mode, Motion, is_bi
from segcodec.codec.recon.inter.candidates import merge_candidates, set_vector, vector_predictors
from segcodec.codec.recon.inter.warps import MAX_WARP, Candidate, subblock_candidates, warped_motion
from segcodec.codec.recon.inter.wedges import wedge_side
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16
from segcodec.kernels.vector import clear_items, clip, load, scratch, store, symmetric_shift


@inline
def _apply_offset(frame: FrameState, block: Block) -> None:
    """The offset is for the farther reference; the nearer gets its share by distance."""
    motion, size = block.motion, (-4 if block.variant & 1 else 4) << (block.variant >> 2)
    first = frame.picture.distances[0][max(motion.reference[0], 0)]
    second = frame.picture.distances[1][max(motion.reference[1], 0)]
    farther = first if abs(first) >= abs(second) else second
    for side in range(2):
        if motion.reference[side] >= 0:
            move = size * (second if side else first) // farther if is_bi(motion) else size
            x, y = (0, move) if block.variant & 2 else (move, 0)
            set_vector(motion.vector[side], motion.vector[side][0] + x, motion.vector[side][1] + y)


@unit
def take_merged(frame: FrameState, block: Block, candidates: Motion) -> None:
    block.motion = candidates[block.candidate[0]]
    if block.mode == Mode.WEDGE:
        block.second = candidates[block.candidate[1]]
    elif block.mode == Mode.OFFSET:
        _apply_offset(frame, block)


@inline
def take_subblocks(block: Block, candidates: Candidate) -> None:
    chosen = candidates[block.candidate[0]]
    block.motion, block.warped = chosen.motion, chosen.warped
    store(block.warp[0], load(chosen.warp[0], 8))


@unit
def predict_parameters(out: I16, block: Block, side: int, predictors: I16, warps: Candidate) -> None:
    """The vector and the four warp terms that one list's differences are added to."""
    index = block.candidate[side]
    clear_items(out, 6)
    if block.mode == Mode.AFFINE:
        for number in range(SUBBLOCK_CANDIDATES):
            model = warps[number]
            if model.warped and model.motion.reference[side] == block.motion.reference[side]:
                if index == 0:
                    store(out, load(model.motion.vector[side], 2))
                    store(out + 2, load(model.warp[side], 4))
                    return
                index = 0
                break
    shift = PRECISION_SHIFTS[block.mode == Mode.AFFINE][block.precision]
    for axis in range(2):
        out[axis] = symmetric_shift(predictors[2 * index + axis], shift) << shift


@inline
def warp_step(block: Block) -> int:
    """The warp that changes the vector by one coded unit across the block's longer side."""
    return (256 << PRECISION_SHIFTS[1][block.precision]) // max(block.width, block.height)


@unit
def add_differences(block: Block, side: int, predicted: I16) -> None:
    difference, shift = block.difference[side], PRECISION_SHIFTS[block.mode == Mode.AFFINE][block.precision]
    x, y = predicted[0] + (difference[0] << shift), predicted[1] + (difference[1] << shift)
    set_vector(block.motion.vector[side], x, y)
    block.warped = block.mode == Mode.AFFINE
    if block.warped:
        zoom, turn, stretch, shear = difference[2], difference[3], difference[4], difference[5]
        changes = (zoom + stretch, shear - turn, shear + turn, zoom - stretch)
        for term in range(4):
            block.warp[side][term] = clip(
                predicted[2 + term] + changes[term] * warp_step(block), -MAX_WARP, MAX_WARP
            )


@unit
def derive_motion(cursor: Cursor, block: Block, merges: Motion) -> None:
    """`merges` is room for the merge list. If the frame sees, it already holds it."""
    frame, warps = cursor.frame, scratch(Candidate, SUBBLOCK_CANDIDATES)
    if block.mode == Mode.SUBBLOCK or block.mode == Mode.AFFINE:
        subblock_candidates(warps, frame, block)
    if block.mode == Mode.SUBBLOCK:
        take_subblocks(block, warps)
    elif block.mode >= Mode.MERGE:
        if not frame.sees:
            merge_candidates(merges, cursor, block, max(block.candidate[0], block.candidate[1]) + 1)
        take_merged(frame, block, merges)
    else:
        predictors, predicted = scratch(np.int16, 4), scratch(np.int16, 6)
        for side in range(2):
            if block.motion.reference[side] >= 0:
                vector_predictors(predictors, cursor, block, side, block.motion.reference[side])
                predict_parameters(predicted, block, side, predictors, warps)
                add_differences(block, side, predicted)


@inline
def varies_by_cell(block: Block) -> bool:
    return block.warped or block.mode == Mode.WEDGE


@unit
def cell_motion(out: Motion, block: Block, x: int, y: int) -> None:
    """The motion of the 8x8 cell at (x, y) within a block."""
    if block.warped:
        warped_motion(out, block, block.x + x + 4, block.y + y + 4)
    elif block.mode == Mode.WEDGE and wedge_side(block, 2 * x + 8, 2 * y + 8) > 0:
        out[0] = block.second
    else:
        out[0] = block.motion
