"""What parts of a block's syntax cost."""

from segcodec.codec.encoder.search.workspace import Search
from segcodec.codec.format.state import Block, is_skipped
from segcodec.codec.syntax.block import code_coded_planes, code_prediction, hint_qp
from segcodec.codec.syntax.coder import Role
from segcodec.codec.syntax.partition import Node, code_split
from segcodec.codec.syntax.residual import code_residual
from segcodec.kernels.native.functions import inline, unit


@unit
def prediction_bits(search: Search, block: Block) -> float:
    """For an estimate, before it is known whether there will be a residual."""
    search.coder.bits = 0.0
    code_prediction(search.coder, search.frame, block, False)
    return search.coder.bits


@inline
def _weigh(search: Search, block: Block, planes: int) -> float:
    coder = search.coder
    coder.role, coder.bits, hints = Role.WEIGH, 0.0, coder.model.hint_count
    if not code_prediction(coder, search.frame, block, is_skipped(block)):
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
