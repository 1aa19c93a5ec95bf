"""What parts of a block's syntax cost."""

from segcodec.codec.encoder.workspace import Search
from segcodec.codec.state import Block, is_skipped
from segcodec.codec.syntax.block import code_coded_planes, code_prediction
from segcodec.codec.syntax.residual import code_residual
from segcodec.kernels.native.functions import unit


@unit
def prediction_bits(search: Search, block: Block) -> float:
    """For an estimate, before it is known whether there will be a residual."""
    search.coder.bits = 0.0
    code_prediction(search.coder, search.frame, block, False)
    return search.coder.bits


@unit
def header_bits(search: Search, block: Block) -> float:
    """All but the QP and the residuals themselves."""
    search.coder.bits = 0.0
    if not code_prediction(search.coder, search.frame, block, is_skipped(block)):
        code_coded_planes(search.coder, search.frame, block)
    return search.coder.bits


@unit
def block_bits(search: Search, block: Block) -> float:
    """All but the QP."""
    header_bits(search, block)
    for plane in range(3):
        if block.residual[plane].count:
            code_residual(search.coder, search.frame, block, plane)
    return search.coder.bits
