"""Merge modes and coded vectors."""

from segcodec.codec.format.modes import (
    OFFSET_DISTANCES,
    PRECISIONS,
    SUBBLOCK_CANDIDATES,
    WEDGE_ANGLES,
    WEDGE_CANDIDATES,
    WEDGE_SHIFTS,
)
from segcodec.codec.format.state import Block, Correction, FrameState, Mode, above_of, left_of, uses
from segcodec.codec.format.tools import Tool
from segcodec.codec.syntax.coder import (
    Coder,
    code_bin,
    code_bits,
    code_golomb,
    code_tree,
    code_unary,
)
from segcodec.codec.syntax.contexts import Context
from segcodec.codec.syntax.hints import Hint, hint, magnitude_class
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import U8
from segcodec.kernels.vector import clip, log2

MAX_DIFFERENCE = 32767


@inline
def may_warp(frame: FrameState, block: Block) -> bool:
    return uses(frame, Tool.AFFINE) and min(block.width, block.height) >= 16


@inline
def may_use_subblocks(frame: FrameState, block: Block) -> bool:
    return uses(frame, Tool.AFFINE) and block.width * block.height > 64


@inline
def may_use_wedge(frame: FrameState, block: Block) -> bool:
    return uses(frame, Tool.WEDGE) and max(block.width, block.height) < 8 * min(block.width, block.height)


@inline
def _code_wedge(coder: Coder, block: Block) -> None:
    angle = code_tree(coder, Context.WEDGE_ANGLE, 4, block.variant % WEDGE_ANGLES)
    shift = code_unary(coder, Context.WEDGE_SHIFT, 4, WEDGE_SHIFTS - 1, block.variant // WEDGE_ANGLES)
    first = code_unary(coder, Context.WEDGE_INDEX, 5, WEDGE_CANDIDATES - 1, block.candidate[0])
    hint(coder, Hint.CANDIDATE, first)
    other = block.candidate[1] - (block.candidate[1] > first)
    other = code_unary(coder, Context.WEDGE_INDEX + 5, 5, WEDGE_CANDIDATES - 2, other)
    block.variant = shift * WEDGE_ANGLES + angle
    block.candidate[0], block.candidate[1] = first, other + (other >= first)


@unit
def code_merge(coder: Coder, frame: FrameState, block: Block, skipped: bool) -> None:
    mode, index = block.mode, block.candidate[0]
    warped = left_of(frame, block).warped + above_of(frame, block).warped
    if may_use_subblocks(frame, block) and code_bin(coder, Context.SUBBLOCK + warped, mode == Mode.SUBBLOCK):
        block.mode = Mode.SUBBLOCK
        block.candidate[0] = code_unary(coder, Context.SUBBLOCK_INDEX, 3, SUBBLOCK_CANDIDATES - 1, index)
    elif may_use_wedge(frame, block) and code_bin(coder, Context.WEDGE + skipped, mode == Mode.WEDGE):
        block.mode = Mode.WEDGE
        _code_wedge(coder, block)
    elif uses(frame, Tool.MMVD) and code_bin(coder, Context.OFFSET + skipped, mode == Mode.OFFSET):
        block.mode = Mode.OFFSET
        block.candidate[0] = code_bin(coder, Context.OFFSET_BASE, index)
        distance = code_unary(coder, Context.OFFSET_DISTANCE, 5, OFFSET_DISTANCES - 1, block.variant >> 2)
        block.variant = 4 * distance + code_tree(coder, Context.OFFSET_DIRECTION, 2, block.variant & 3)
    else:
        block.mode = Mode.MERGE
        block.candidate[0] = code_unary(
            coder, Context.MERGE_INDEX + 9 * skipped, 9, frame.merge_candidates - 1, index
        )
        hint(coder, Hint.CANDIDATE, block.candidate[0])


@inline
def may_correct(frame: FrameState, block: Block) -> bool:
    return uses(frame, Tool.LIC) and block.mode != Mode.WEDGE and (block.x > 0 or block.y > 0)


@unit
def code_correction(coder: Coder, frame: FrameState, block: Block, skipped: bool) -> None:
    left, above = left_of(frame, block).correction, above_of(frame, block).correction
    hint(coder, Hint.CORRECTION, 3 * left + above)
    context = Context.CORRECTED + 3 * skipped + (left > 0) + (above > 0)
    if code_bin(coder, context, block.correction != Correction.NONE):
        block.correction = 1 + code_bin(coder, Context.CORRECTION, block.correction == Correction.SPREAD)
        hint(coder, Hint.CORRECTION + 9, block.correction)


@inline
def difference_count(block: Block) -> int:
    """The numbers coded for each list: a vector, a zoom and a turn, and two for shear."""
    return 4 + 2 * block.variant if block.mode == Mode.AFFINE else 2


@inline
def code_difference_size(coder: Coder, number: int, affine: bool, size: int) -> int:
    context = Context.DIFFERENCE + 10 * (3 if number >= 2 else 2 if affine else number)
    return min(code_golomb(coder, context, 10, 0, size), MAX_DIFFERENCE)


@inline
def defers_signs(frame: FrameState, block: Block) -> bool:
    """Whether its predictors and the signs of its differences wait for `code_vector_signs`."""
    return frame.sees and block.mode == Mode.VECTOR


@inline
def _best_fit(fits: U8, count: int) -> int:
    best = 255
    for index in range(count):
        best = min(best, fits[index]) if fits[index] else best
    return best


@inline
def _code_half(coder: Coder, context: int, stage: int, fits: U8, half: int, value: int) -> int:
    """Which of two runs of `half` hypotheses holds the true one, against the run with the best fit."""
    hints, gap = coder.model.hint_count, _best_fit(fits, half) - _best_fit(fits + half, half)
    hint(
        coder,
        Hint.VECTOR_FIT + 16 * stage,
        clip(gap + 7 + (gap > 0), 0, 15) if stage == 0 else min(abs(gap), 15),
    )
    likelier = int(gap > 0 and stage > 0)
    value = code_bin(coder, context, value ^ likelier) ^ likelier
    coder.model.hint_count = hints
    return value


@unit
def code_vector_signs(coder: Coder, block: Block) -> None:
    for side in range(2):
        if block.motion.reference[side] < 0:
            continue
        fits, difference = block.fits.vectors[side][0][0], block.difference[side]
        block.candidate[side] = _code_half(coder, Context.PREDICTOR, 0, fits, 4, block.candidate[side])
        fits += 4 * block.candidate[side]
        for axis in range(2):
            half, size = 2 >> axis, abs(difference[axis])
            if size:
                negative = _code_half(
                    coder, Context.VECTOR_SIGN + axis, 1 + axis, fits, half, int(difference[axis] < 0)
                )
                difference[axis], fits = -size if negative else size, fits + half * negative


@inline
def _code_references(coder: Coder, frame: FrameState, block: Block) -> None:
    reference = block.motion.reference
    size = min((log2(block.width * block.height) - 6) >> 1, 3)
    both = code_bin(coder, Context.BI + size, reference[0] >= 0 and reference[1] >= 0)
    only = -1 if both else code_bin(coder, Context.LIST, reference[0] < 0)
    for side in range(2):
        if both or side == only:
            limit = frame.reference_count[side] - 1
            reference[side] = code_unary(coder, Context.REFERENCE + 3 * side, 3, limit, reference[side])
    hint(coder, Hint.LISTS, 4 * min(reference[0] + 1, 3) + min(reference[1] + 1, 3))


@unit
def code_vectors(coder: Coder, frame: FrameState, block: Block) -> None:
    warped = left_of(frame, block).warped + above_of(frame, block).warped
    affine = (
        may_warp(frame, block) and code_bin(coder, Context.AFFINE + warped, block.mode == Mode.AFFINE) != 0
    )
    block.mode = Mode.AFFINE if affine else Mode.VECTOR
    if affine:
        block.variant = code_bin(coder, Context.SHEAR, block.variant)
    _code_references(coder, frame, block)
    if uses(frame, Tool.AMVR):
        block.precision = code_unary(
            coder, Context.PRECISION + 3 * affine, 3, PRECISIONS - 1, block.precision
        )
        hint(coder, Hint.PRECISION, block.precision)
    for side in range(2):
        if block.motion.reference[side] >= 0:
            if not defers_signs(frame, block):
                block.candidate[side] = code_bin(coder, Context.PREDICTOR, block.candidate[side])
            for number in range(difference_count(block)):
                value = block.difference[side][number]
                size = code_difference_size(coder, number, affine, abs(value))
                negative = (
                    value < 0
                    if defers_signs(frame, block) or size == 0
                    else code_bits(coder, 1, value < 0) != 0
                )
                block.difference[side][number] = value = -size if negative else size
                hint(coder, Hint.DIFFERENCE + 6 * (6 * side + number), magnitude_class(abs(value), 6))
