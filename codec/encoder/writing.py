"""Passing the blocks that the search chose through the syntax."""

from segcodec.codec.format.state import CTU, Cursor, FrameState
from segcodec.codec.syntax.block import code_block
from segcodec.codec.syntax.coder import Coder
from segcodec.codec.syntax.hints import hint_frame
from segcodec.codec.syntax.partition import (
    PART_COUNTS,
    Node,
    Split,
    code_split,
    set_part,
    set_root,
    start_unit,
    tree_range,
)
from segcodec.kernels.native.functions import unit
from segcodec.kernels.vector import local


@unit
def _code_node(coder: Coder, cursor: Cursor, node: Node) -> None:
    frame, part = cursor.frame, local(Node)
    block = frame.blocks[cursor.next_block]
    split = code_split(coder, frame, node, block.path >> 3 * node.level & 7)
    for number in range(PART_COUNTS[split]):
        if set_part(part, frame, node, split, number):
            _code_node(coder, cursor, part)
    if split == Split.NONE:
        code_block(coder, cursor, block)
        cursor.next_block += 1


@unit
def code_unit(coder: Coder, cursor: Cursor, x: int, y: int) -> None:
    root, (first_tree, end_tree) = local(Node), tree_range(cursor.frame)
    for tree in range(first_tree, end_tree):
        set_root(root, tree, x, y)
        _code_node(coder, cursor, root)


@unit
def write_units(coder: Coder, frame: FrameState) -> None:
    cursor = local(Cursor)
    cursor.frame = frame
    hint_frame(coder, frame)
    for y in range(0, frame.height, CTU):
        for x in range(0, frame.width, CTU):
            start_unit(cursor, x, y)
            code_unit(coder, cursor, x, y)
    hint_frame(coder, frame)
