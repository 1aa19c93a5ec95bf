"""A whole block: its prediction, which planes have a residual, its QP, and those residuals."""

from segcodec.codec.format.state import (
    MAX_QP,
    Block,
    Cursor,
    FrameState,
    Mode,
    above_of,
    has_residual,
    is_skipped,
    left_of,
    plane_range,
    qp_region,
)
from segcodec.codec.syntax.coder import Coder, code_bin, code_unary
from segcodec.codec.syntax.contexts import Context
from segcodec.codec.syntax.hints import Hint, hint, hinting
from segcodec.codec.syntax.inter import code_correction, code_merge, code_vectors, may_correct
from segcodec.codec.syntax.intra import code_intra
from segcodec.codec.syntax.sight import hint_merge_fits
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.vector import clip

QP_STEP = 2  # between the QPs of a frame's blocks


@unit
def code_prediction(coder: Coder, frame: FrameState, block: Block, skipped: bool) -> bool:
    """All that comes before the residual, but for deferred signs. A skipped block is merged and has none."""
    if frame.is_key:
        code_intra(coder, frame, block)
        return False
    left, above = left_of(frame, block), above_of(frame, block)
    if frame.sees and hinting(coder):
        hint_merge_fits(coder, frame, block)
    skipped = code_bin(coder, Context.SKIP + is_skipped(left) + is_skipped(above), skipped) != 0
    intra_nearby = left.mode == Mode.INTRA or above.mode == Mode.INTRA
    if not skipped and code_bin(coder, Context.INTRA + intra_nearby, block.mode == Mode.INTRA):
        hint(coder, Hint.MODE, 0)
        code_intra(coder, frame, block)
    elif skipped or code_bin(coder, Context.MERGE, block.mode >= Mode.MERGE):
        hint(coder, Hint.MODE, 1 + skipped)
        code_merge(coder, frame, block, skipped)
    else:
        hint(coder, Hint.MODE, 3)
        code_vectors(coder, frame, block)
    hint(coder, Hint.MODE, 8 + block.mode)
    if block.mode != Mode.INTRA and may_correct(frame, block):
        code_correction(coder, frame, block, skipped)
    return skipped


@inline
def coded_context(block: Block, plane: int) -> int:
    """Of the flag that says whether a plane has a residual. It depends on the planes before."""
    luma, blue = block.residual[0].count > 0, block.residual[1].count > 0
    own = 0 if plane == 0 else 1 + luma if plane == 1 else 3 + 2 * luma + blue
    return Context.CODED + 8 * (block.mode != Mode.INTRA) + own


@unit
def code_coded_planes(coder: Coder, frame: FrameState, block: Block) -> None:
    """For a block that is not skipped. Reading sets the count of each coded plane to 1, for now."""
    inter = block.mode != Mode.INTRA
    if inter and block.mode < Mode.MERGE and not code_bin(coder, Context.ANY_RESIDUAL, has_residual(block)):
        return
    first, end = plane_range(frame, block.tree)
    some = 0
    for plane in range(first, end):
        residual = block.residual[plane]
        implied = inter and plane == end - 1 and not some
        coded = 1 if implied else code_bin(coder, coded_context(block, plane), residual.count > 0)
        residual.count = max(residual.count, coded)
        some |= coded


@inline
def code_qp(coder: Coder, cursor: Cursor, block: Block) -> None:
    """Each region's QP comes with its first residual. Other blocks get one too, for deblocking."""
    frame, region = cursor.frame, qp_region(block)
    if frame.varying_qp and cursor.region_qp[region] < 0 and has_residual(block):
        hints, steps = coder.model.hint_count, (block.qp - cursor.last_qp) // QP_STEP
        above = above_of(frame, block).qp if block.y else cursor.last_qp
        hint(coder, Hint.QP_STEP, clip((above - cursor.last_qp) // QP_STEP + 4, 0, 8))
        hint(coder, Hint.QP_STEP + 9, clip((frame.qp - cursor.last_qp) // QP_STEP + 4, 0, 8))
        size = code_unary(coder, Context.QP, 4, MAX_QP, abs(steps))
        lean = 5 + (cursor.last_qp > frame.qp) - (cursor.last_qp < frame.qp)
        steps = -size if size and code_bin(coder, Context.QP + lean, steps < 0) else size
        cursor.last_qp = cursor.region_qp[region] = clip(cursor.last_qp + QP_STEP * steps, 0, MAX_QP)
        coder.model.hint_count = hints
    block.qp = cursor.region_qp[region] if cursor.region_qp[region] >= 0 else cursor.last_qp


@inline
def hint_qp(coder: Coder, block: Block) -> None:
    hint(coder, Hint.BLOCK_QP, block.qp >> 2)
