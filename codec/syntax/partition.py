"""The partition tree: a quadtree whose leaves may split further in two or in three."""

import enum

from segcodec.codec.format.state import (
    CTU,
    QP_REGIONS,
    Block,
    Cursor,
    FrameState,
    Tree,
    block_covering,
    first_block,
    unit_index,
)
from segcodec.codec.syntax.coder import Coder, code_bin
from segcodec.codec.syntax.contexts import Context
from segcodec.codec.syntax.hints import Hint, hint, hint_area, hinting
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import Record, table
from segcodec.kernels.vector import clear_items, clip, log2


class Split(enum.IntEnum):
    """A horizontal split cuts along horizontal lines."""

    NONE = 0
    QUAD = 1
    BINARY_HORIZONTAL = 2
    BINARY_VERTICAL = 3
    TERNARY_HORIZONTAL = 4
    TERNARY_VERTICAL = 5


_PATH_BITS = 3  # for each split in a block's path
VERTICAL_SPLITS = 1 << Split.BINARY_VERTICAL | 1 << Split.TERNARY_VERTICAL
PART_COUNTS = table([0, 4, 2, 2, 3, 3])
_none = (0, 0, 0, 0)
# By split and part: x, y, width and height, in quarters of the parent.
PARTS = table(
    [
        [_none] * 4,
        [(0, 0, 2, 2), (2, 0, 2, 2), (0, 2, 2, 2), (2, 2, 2, 2)],
        [(0, 0, 4, 2), (0, 2, 4, 2), _none, _none],
        [(0, 0, 2, 4), (2, 0, 2, 4), _none, _none],
        [(0, 0, 4, 1), (0, 1, 4, 2), (0, 3, 4, 1), _none],
        [(0, 0, 1, 4), (1, 0, 2, 4), (3, 0, 1, 4), _none],
    ]
)


class Node(Record):
    x: int
    y: int
    width: int
    height: int
    tree: int
    level: int  # the splits above this node
    depth: int  # those of them that count towards the frame's `split_depth`
    path: int  # as in Block
    parent_split: int
    part: int


@inline
def tree_range(frame: FrameState) -> tuple[int, int]:
    """The first tree of each unit, and one past its last."""
    if frame.is_key:
        return Tree.LUMA, Tree.CHROMA + (frame.plane_count > 1)
    return Tree.JOINT, Tree.JOINT + 1


@inline
def set_root(node: Node, tree: int, x: int, y: int) -> None:
    clear_items(node, 1)
    node.x, node.y, node.width, node.height, node.tree = x, y, CTU, CTU, tree
    node.parent_split = Split.QUAD


@inline
def split_on_path(path: int, level: int) -> int:
    return path >> _PATH_BITS * level & (1 << _PATH_BITS) - 1


@inline
def _overhangs(frame: FrameState, node: Node) -> tuple[bool, bool]:
    return node.x + node.width > frame.width, node.y + node.height > frame.height


@unit
def set_part(part: Node, frame: FrameState, node: Node, split: int, number: int) -> bool:
    """Makes `part` one of a split's parts, and says whether any of it lies in the frame."""
    quarters = PARTS[split][number]
    part.x, part.y = node.x + (node.width * quarters[0] >> 2), node.y + (node.height * quarters[1] >> 2)
    part.width, part.height = node.width * quarters[2] >> 2, node.height * quarters[3] >> 2
    right, bottom = _overhangs(frame, node)
    part.depth = node.depth + (split != Split.QUAD and not right and not bottom)
    part.tree, part.level, part.path = node.tree, node.level + 1, node.path | split << _PATH_BITS * node.level
    part.parent_split, part.part = split, number
    return part.x < frame.width and part.y < frame.height


@unit
def allowed_splits(frame: FrameState, node: Node) -> int:
    """A set of splits, as bits. A node that overhangs the frame must split."""
    smallest = 4 if node.tree == Tree.LUMA else 8
    quad = (node.parent_split == Split.QUAD and node.width > smallest) << Split.QUAD
    right, bottom = _overhangs(frame, node)
    if right or bottom:
        return (
            quad
            if right and bottom
            else quad | 1 << (Split.BINARY_VERTICAL if right else Split.BINARY_HORIZONTAL)
        )
    splits = 1 << Split.NONE | quad
    if node.depth < frame.split_depth:
        splits |= (node.height > smallest) << Split.BINARY_HORIZONTAL | (
            node.width > smallest
        ) << Split.BINARY_VERTICAL
        splits |= (node.height > 2 * smallest) << Split.TERNARY_HORIZONTAL
        splits |= (node.width > 2 * smallest) << Split.TERNARY_VERTICAL
    if node.parent_split >= Split.TERNARY_HORIZONTAL and node.part == 1:
        splits &= ~(1 << (node.parent_split - 2))  # two binary splits give the same blocks
    return splits


@inline
def _choose(coder: Coder, context: int, splits: int, subset: int, split: int) -> int:
    """Narrows a set of splits to `subset` or to the rest, with a bin if both are possible."""
    if splits & subset and splits & ~subset:
        return splits & (subset if code_bin(coder, context, subset >> split & 1) else ~subset)
    return splits


@unit
def code_split(coder: Coder, frame: FrameState, node: Node, split: int) -> int:
    if hinting(coder):
        hint_area(coder, frame, node.tree, node.x, node.y, node.width, node.height)
        hint(coder, Hint.DEPTH, 8 * node.depth + node.parent_split)
        hint(coder, Hint.PLACE, 4 * node.part + min(node.parent_split, 4) - 1)
    splits = allowed_splits(frame, node)
    left = block_covering(frame, node.tree, node.x - 1, node.y)
    above = block_covering(frame, node.tree, node.x, node.y - 1)
    finer_left, finer_above = 0 < left.height < node.height, 0 < above.width < node.width
    finer, area_bits = int(finer_left) + int(finer_above), log2(node.width * node.height)
    size = clip((area_bits - 6) // 2, 0, 2)
    splits = _choose(coder, Context.SPLIT + 9 * node.tree + 3 * size + finer, splits, ~1, split)
    splits = _choose(
        coder, Context.QUAD + 6 * node.tree + 3 * (area_bits > 8) + finer, splits, 1 << Split.QUAD, split
    )
    lean = (
        1 + int(finer_above) - int(finer_left)
        if node.width == node.height
        else 3 + (node.width > node.height)
    )
    splits = _choose(coder, Context.VERTICAL + 5 * node.tree + lean, splits, VERTICAL_SPLITS, split)
    context = Context.BINARY + 4 * node.tree + 2 * (splits & VERTICAL_SPLITS != 0) + (node.depth > 0)
    binary = 1 << Split.BINARY_HORIZONTAL | 1 << Split.BINARY_VERTICAL
    return log2(_choose(coder, context, splits, binary, split))


@inline
def start_block(block: Block, node: Node) -> None:
    """Makes an empty block of a leaf."""
    clear_items(block, 1)
    block.x, block.y, block.width, block.height = node.x, node.y, node.width, node.height
    block.tree, block.path = node.tree, node.path
    block.motion.reference[0] = block.motion.reference[1] = -1


@inline
def start_unit(cursor: Cursor, x: int, y: int) -> None:
    if x == 0:
        cursor.history_count, cursor.last_qp = 0, cursor.frame.qp
    cursor.next_block = first_block(cursor.frame, unit_index(cursor.frame, x, y))
    for region in range(QP_REGIONS):
        cursor.region_qp[region] = -1
