"""What parts of a block's syntax cost."""

from segcodec.codec.encoder.search.workspace import Search
from segcodec.codec.format.state import Block, is_skipped
from segcodec.codec.syntax.block import code_coded_planes, code_prediction, hint_qp
from segcodec.codec.syntax.coder import Role
from segcodec.codec.syntax.inter import code_vector_signs, defers_signs
from segcodec.codec.syntax.partition import Node, code_split
from segcodec.codec.syntax.residual import code_residual
from segcodec.kernels.native.functions import inline, unit


@inline
def _code_prediction(search: Search, block: Block, skipped: bool) -> None:
    code_prediction(search.coder, search.frame, block, skipped)
    if defers_signs(search.frame, block):
        code_vector_signs(search.coder, block)


@unit
def prediction_bits(search: Search, block: Block) -> float:
    """For an estimate, before it is known whether there will be a residual."""
    search.coder.bits = 0.0
    _code_prediction(search, block, False)
    return search.coder.bits


@inline
def _weigh(search: Search, block: Block, planes: int) -> float:
    coder = search.coder
    coder.role, coder.bits, hints = Role.WEIGH, 0.0, coder.model.hint_count
    _code_prediction(search, block, is_skipped(block))
    if not is_skipped(block):
        code_coded_planes(coder, search.frame, block)
    hint_qp(coder, block)
    for plane in range(planes):
        if block.residual[plane].count:
            code_residual(coder, search.frame, block, plane)
    coder.role, coder.model.hint_count = Role.COUNT, hints
    return coder.bits


@unit
def header_bits(search: Search, block: Block) -> float:
    """All but the QP and the residuals themselves. The hints are still those of `split_bits`."""
    return _weigh(search, block, 0)


@unit
def block_bits(search: Search, block: Block) -> float:
    """All but the QP."""
    return _weigh(search, block, 3)


@unit
def split_bits(search: Search, node: Node, split: int) -> float:
    search.coder.role, search.coder.bits = Role.WEIGH, 0.0
    code_split(search.coder, search.frame, node, split)
    search.coder.role = Role.COUNT
    return search.coder.bits
