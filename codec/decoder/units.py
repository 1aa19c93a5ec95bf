"""Reading and reconstructing a frame's blocks."""

from segcodec.codec.format.state import CTU, Cursor, FrameState, unit_index
from segcodec.codec.recon.block import reconstruct_block, register_block
from segcodec.codec.syntax.block import code_block
from segcodec.codec.syntax.coder import Coder, bits_read
from segcodec.codec.syntax.hints import hint_frame
from segcodec.codec.syntax.partition import (
    PART_COUNTS,
    Node,
    Split,
    code_split,
    set_part,
    set_root,
    start_block,
    start_unit,
    tree_range,
)
from segcodec.kernels.native.functions import unit
from segcodec.kernels.vector import local


@unit
def _decode_node(coder: Coder, cursor: Cursor, node: Node) -> None:
    frame, part = cursor.frame, local(Node)
    split = code_split(coder, frame, node, Split.NONE)
    for number in range(PART_COUNTS[split]):
        if set_part(part, frame, node, split, number):
            _decode_node(coder, cursor, part)
    if split == Split.NONE:
        block = frame.blocks[cursor.next_block]
        start_block(block, node)
        code_block(coder, cursor, block)
        block.bits, coder.bits = bits_read(coder) - int(coder.bits), bits_read(coder)
        reconstruct_block(cursor, block)
        register_block(cursor)


@unit
def decode_units(coder: Coder, frame: FrameState) -> None:
    cursor, root = local(Cursor), local(Node)
    cursor.frame, cursor.next_levels = frame, frame.levels
    first_tree, end_tree = tree_range(frame)
    coder.bits = bits_read(coder)
    hint_frame(coder, frame)
    for y in range(0, frame.height, CTU):
        for x in range(0, frame.width, CTU):
            start_unit(cursor, x, y)
            first_block = cursor.next_block
            for tree in range(first_tree, end_tree):
                set_root(root, tree, x, y)
                _decode_node(coder, cursor, root)
            frame.block_counts[unit_index(frame, x, y)] = cursor.next_block - first_block
    hint_frame(coder, frame)
