"""How well a block's possible motions fit the samples around it, for the mixer to see."""

import numpy as np

from segcodec.codec.format.modes import MERGE_CANDIDATES
from segcodec.codec.format.state import Block, Cursor, Motion, is_bi
from segcodec.codec.recon.inter.bilateral import mismatch
from segcodec.codec.recon.inter.candidates import clear_motion, merge_candidates, vector_predictors
from segcodec.codec.recon.inter.compensate import Area, set_area
from segcodec.codec.recon.inter.motion import add_differences, predict_parameters
from segcodec.codec.recon.inter.template import LEFT_AREA, fit_of, gather_left, template_fit
from segcodec.codec.recon.inter.warps import Candidate
from segcodec.kernels.native.functions import unit
from segcodec.kernels.vector import local, scratch


@unit
def list_merges(merges: Motion, cursor: Cursor, block: Block) -> int:
    """The whole merge list, and how many of it differ. If the frame sees, the block gets its fits."""
    frame, count = cursor.frame, merge_candidates(merges, cursor, block, MERGE_CANDIDATES)
    if frame.sees and is_bi(merges):
        area = set_area(local(Area), block.x, block.y, block.width, block.height)
        block.fits.mismatch[0] = fit_of(
            mismatch(frame, merges, area, 0, 0), block.width * block.height, frame.depth
        )
    return count


@unit
def fit_vectors(cursor: Cursor, block: Block) -> None:
    """For coded vectors of which only the sizes of the differences need be known."""
    frame, left, tried = cursor.frame, scratch(np.int16, LEFT_AREA), local(Block)
    predictors, predicted, no_warps = scratch(np.int16, 4), scratch(np.int16, 6), scratch(Candidate, 1)
    gather_left(left, frame, block)
    tried[0] = block
    for side in range(2):
        reference, size_x, size_y = (
            block.motion.reference[side],
            abs(block.difference[side][0]),
            abs(block.difference[side][1]),
        )
        if reference < 0:
            continue
        vector_predictors(predictors, cursor, block, side, reference)
        clear_motion(tried.motion)
        tried.motion.reference[side] = reference
        for index in range(2):
            tried.candidate[side] = index
            predict_parameters(predicted, tried, side, predictors, no_warps)
            for negated_x in range(1 + (size_x > 0)):
                for negated_y in range(1 + (size_y > 0)):
                    tried.difference[side][0] = -size_x if negated_x else size_x
                    tried.difference[side][1] = -size_y if negated_y else size_y
                    add_differences(tried, side, predicted)
                    block.fits.vectors[side][index][negated_x][negated_y] = template_fit(
                        frame, block, tried.motion, left
                    )
