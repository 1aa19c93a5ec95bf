"""Motion that varies across a block: affine models, and their candidates."""

import numpy as np

from segcodec.codec.format.modes import SUBBLOCK_CANDIDATES
from segcodec.codec.format.state import Block, FrameState, Motion, Tree, block_covering, motion_cell
from segcodec.codec.recon.inter.candidates import (
    ADJACENT,
    NEIGHBOURS,
    clear_motion,
    is_moving,
    neighbour_position,
    set_vector,
)
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, Record, embed
from segcodec.kernels.vector import (
    bitmask,
    clear_items,
    clip,
    load,
    local,
    same,
    scratch,
    store,
    symmetric_shift,
)

MAX_WARP = 2047  # in 1/4096: half a sample for each sample
OUTLIER = 96  # in 1/16 sample. A neighbour that differs more, beyond its distance, is another object


class Candidate(Record):
    """An affine model at a block's centre. Those that only pad a list are not `warped`."""

    motion: Motion = embed()
    warp: I16 = embed(2, 4)
    warped: bool


@inline
def warped_motion(out: Motion, block: Block, x: int, y: int) -> None:
    """A warped block's motion at a position, which may lie outside it."""
    x, y = x - block.x - block.width // 2, y - block.y - block.height // 2
    out[0] = block.motion
    for side in range(2):
        warp, centre = block.warp[side], block.motion.vector[side]
        moved_x = symmetric_shift(warp[0] * x + warp[1] * y, 8)
        set_vector(
            out.vector[side], centre[0] + moved_x, centre[1] + symmetric_shift(warp[2] * x + warp[3] * y, 8)
        )


@unit
def _fit_side(fitted: Candidate, frame: FrameState, block: Block, base: Motion, side: int) -> bool:
    """Least squares over the two rows and columns of cells around the block that move like `base`."""
    count = sum_x = sum_y = xx = yy = xy = 0
    sums = scratch(np.int64, 6)  # by axis: of the vector, and of it times x and y
    clear_items(sums, 6)
    for y in range(-12, block.height + 8, 8):
        for x in range(-12, block.width + 8 if y < 0 else 0, 8):
            if not is_moving(frame, block.x + x, block.y + y):
                continue
            cell = motion_cell(frame, frame.picture, block.x + x, block.y + y)
            gap_x, gap_y = (
                cell.vector[side][0] - base.vector[side][0],
                cell.vector[side][1] - base.vector[side][1],
            )
            if (
                cell.reference[side] != base.reference[side]
                or abs(gap_x) + abs(gap_y) > OUTLIER + block.width + block.height
            ):
                continue
            dx, dy = (x - block.width // 2) >> 2, (y - block.height // 2) >> 2
            count, sum_x, sum_y = count + 1, sum_x + dx, sum_y + dy
            xx, yy, xy = xx + dx * dx, yy + dy * dy, xy + dx * dy
            sums[0], sums[1], sums[2] = sums[0] + gap_x, sums[1] + gap_x * dx, sums[2] + gap_x * dy
            sums[3], sums[4], sums[5] = sums[3] + gap_y, sums[4] + gap_y * dx, sums[5] + gap_y * dy
    if count < 4:
        return False
    xx, yy = count * (xx + 8) - sum_x * sum_x, count * (yy + 8) - sum_y * sum_y
    xy = count * xy - sum_x * sum_y
    determinant = xx * yy - xy * xy
    for axis in range(2):
        own = sums + 3 * axis
        along_x, along_y = count * own[1] - own[0] * sum_x, count * own[2] - own[0] * sum_y
        slope_x = clip((128 * (yy * along_x - xy * along_y) // determinant + 1) >> 1, -MAX_WARP, MAX_WARP)
        slope_y = clip((128 * (xx * along_y - xy * along_x) // determinant + 1) >> 1, -MAX_WARP, MAX_WARP)
        fitted.warp[side][2 * axis], fitted.warp[side][2 * axis + 1] = slope_x, slope_y
        own[0] = symmetric_shift((64 * own[0] - slope_x * sum_x - slope_y * sum_y) // count, 6)
    set_vector(fitted.motion.vector[side], base.vector[side][0] + sums[0], base.vector[side][1] + sums[3])
    return True


@inline
def _offer(candidates: Candidate, count: int, made: Candidate) -> int:
    for index in range(count):
        if same(candidates[index], made):
            return count
    if count == SUBBLOCK_CANDIDATES or bitmask(load(made.warp[0], 8) != 0) == 0:
        return count
    candidates[count] = made
    return count + 1


@inline
def _offer_inherited(
    candidates: Candidate, count: int, frame: FrameState, block: Block, first: int, end: int
) -> int:
    made = local(Candidate)
    made.warped = True
    for number in range(first, end):
        x, y = neighbour_position(block, number)
        other = block_covering(frame, Tree.JOINT, x, y)
        if other.warped:
            warped_motion(made.motion, other, block.x + block.width // 2, block.y + block.height // 2)
            store(made.warp[0], load(other.warp[0], 8))
            count = _offer(candidates, count, made)
    return count


@unit
def subblock_candidates(candidates: Candidate, frame: FrameState, block: Block) -> int:
    """Fills SUBBLOCK_CANDIDATES entries, and returns how many of them differ."""
    clear_items(candidates, SUBBLOCK_CANDIDATES)
    count = _offer_inherited(candidates, 0, frame, block, 0, 2)
    made = local(Candidate)
    for number in range(2):
        x, y = neighbour_position(block, number)
        if is_moving(frame, x, y):
            base = motion_cell(frame, frame.picture, x, y)
            clear_items(made, 1)
            clear_motion(made.motion)
            made.warped = True
            for side in range(2):
                if base.reference[side] >= 0 and _fit_side(made, frame, block, base, side):
                    made.motion.reference[side] = base.reference[side]
            count = _offer(candidates, count, made)
    count = _offer_inherited(candidates, count, frame, block, 2, ADJACENT)
    return _offer_inherited(candidates, count, frame, block, ADJACENT, NEIGHBOURS)
