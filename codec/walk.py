"""The one walk over a frame's units and their trees, which passes each block through the syntax."""

from segcodec.codec.format.state import CTU, Cursor, unit_index
from segcodec.codec.recon.block import derive_block, reconstruct_block, register_block
from segcodec.codec.syntax.block import code_block
from segcodec.codec.syntax.coder import Coder, Role, bits_read
from segcodec.codec.syntax.hints import hint_frame
from segcodec.codec.syntax.partition import (
    PART_COUNTS,
    Node,
    Split,
    code_split,
    set_part,
    set_root,
    split_on_path,
    start_block,
    start_unit,
    tree_range,
)
from segcodec.kernels.native.functions import unit
from segcodec.kernels.vector import local


@unit
def _code_node(coder: Coder, cursor: Cursor, node: Node) -> None:
    frame, part, reading = cursor.frame, local(Node), coder.role == Role.READ
    block = frame.blocks[cursor.next_block]
    split = code_split(coder, frame, node, Split.NONE if reading else split_on_path(block.path, node.level))
    for number in range(PART_COUNTS[split]):
        if set_part(part, frame, node, split, number):
            _code_node(coder, cursor, part)
    if split != Split.NONE:
        return
    if reading:
        start_block(block, node)
    code_block(coder, cursor, block)
    if reading:
        block.bits, coder.bits = bits_read(coder) - int(coder.bits), bits_read(coder)
        derive_block(cursor, block)
        if frame.reads_samples:
            reconstruct_block(frame, block)
        register_block(cursor)
    else:
        cursor.next_block += 1


@unit
def code_unit(coder: Coder, cursor: Cursor, x: int, y: int) -> None:
    """Reads the blocks of a unit that has been started, or writes those that the search chose."""
    frame, root, first_block = cursor.frame, local(Node), cursor.next_block
    first_tree, end_tree = tree_range(frame)
    for tree in range(first_tree, end_tree):
        set_root(root, tree, x, y)
        _code_node(coder, cursor, root)
    frame.block_counts[unit_index(frame, x, y)] = cursor.next_block - first_block


@unit
def code_units(coder: Coder, cursors: Cursor, top: int, bottom: int, left: int, right: int) -> None:
    """A rectangle of units, all of one codeword. It leaves the frame's hints."""
    coder.bits = bits_read(coder)
    hint_frame(coder, cursors.frame)
    for row in range(top, bottom):
        for column in range(left, right):
            start_unit(cursors[row], column * CTU, row * CTU)
            code_unit(coder, cursors[row], column * CTU, row * CTU)
    hint_frame(coder, cursors.frame)
