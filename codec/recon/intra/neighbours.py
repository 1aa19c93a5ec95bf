"""What is coded around a block, and the samples there."""

import numpy as np

from segcodec.codec.format.intra import IntraKind
from segcodec.codec.format.modes import ChromaMode
from segcodec.codec.format.state import Block, FrameState, Mode, Tree, block_covering, plane_size
from segcodec.kernels.chroma_model import TEMPLATE, Guide, build_guide
from segcodec.kernels.intra import DC, HORIZONTAL, PLANAR, VERTICAL, Edges
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, table
from segcodec.kernels.plane import Plane, sample_at
from segcodec.kernels.vector import load, splat, store

_CHROMA_DIRECTIONS = table([PLANAR] * ChromaMode.DC + [DC, HORIZONTAL, VERTICAL])


@inline
def block_samples(planes: Plane, frame: FrameState, block: Block, plane: int) -> I16:
    """Where a block lies in one of a picture's planes."""
    return sample_at(planes[plane], block.x >> frame.shift_x[plane], block.y >> frame.shift_y[plane])


@inline
def luma_of(frame: FrameState, block: Block) -> Block:
    """The block itself or, in a chroma tree, the luma block at its centre."""
    if block.tree != Tree.CHROMA:
        return block
    return block_covering(frame, Tree.LUMA, block.x + block.width // 2, block.y + block.height // 2)


@inline
def luma_direction(frame: FrameState, block: Block) -> int:
    luma = luma_of(frame, block)
    return luma.direction if luma.intra.kind == IntraKind.DIRECTION else luma.intra.direction


@inline
def plane_direction(frame: FrameState, block: Block, plane: int) -> int:
    if plane == 0 or block.chroma_mode == ChromaMode.AS_LUMA:
        return luma_direction(frame, block)
    return _CHROMA_DIRECTIONS[block.chroma_mode]


@inline
def _coded_run(frame: FrameState, tree: int, x: int, y: int, across: bool, limit: int) -> int:
    """How many luma samples, up to `limit`, are already coded along a row or a column from here."""
    run = 0
    while run < limit:
        other = block_covering(frame, tree, x + run if across else x, y if across else y + run)
        if other.mode == Mode.ABSENT:
            break
        run = other.x + other.width - x if across else other.y + other.height - y
    return min(run, limit)


@unit
def survey_edges(frame: FrameState, block: Block) -> None:
    """Notes what is coded around a block, as later blocks may be read before it is predicted."""
    block.above_run = _coded_run(frame, block.tree, block.x + block.width, block.y - 1, True, block.width)
    block.left_run = _coded_run(frame, block.tree, block.x - 1, block.y + block.height, False, block.height)


@inline
def _extend(edge: I16, filled: int, length: int) -> None:
    """Repeats the last real sample as far as the steepest direction can read."""
    last = splat(np.int16, 32, edge[filled - 1])
    for index in range(filled, length + 32, 32):
        store(edge + index, last)


@unit
def gather_edges(edges: Edges, frame: FrameState, block: Block, plane: int) -> None:
    """Samples that are not coded yet repeat the nearest that is."""
    width, height = plane_size(frame, block, plane)
    stride, origin = (
        frame.picture.planes[plane].stride,
        block_samples(frame.picture.planes, frame, block, plane),
    )
    corner = origin - stride - 1
    above = left = 0
    if block.y:
        above = width + (block.above_run >> frame.shift_x[plane])
        for index in range(0, 1 + above, 32):
            store(edges.above + index, load(corner + index, 32))
    if block.x:
        left = height + (block.left_run >> frame.shift_y[plane])
        for index in range(0 if block.y else 1, 1 + left):
            edges.left[index] = corner[index * stride]
    if above == 0 or left == 0:
        fill = edges.above[1] if above else edges.left[1] if left else 1 << (frame.depth - 1)
        edges.above[0] = edges.left[0] = fill
    _extend(edges.above, 1 + above, 2 * width)
    _extend(edges.left, 1 + left, 2 * height)


@unit
def prepare_guide(guide: Guide, frame: FrameState, block: Block) -> None:
    """Needs the block's luma in the picture."""
    guide.width, guide.height = plane_size(frame, block, 1)
    guide.depth = frame.depth
    planes, left, top = frame.picture.planes, TEMPLATE * (block.x > 0), TEMPLATE * (block.y > 0)
    luma = block_samples(planes, frame, block, 0)
    build_guide(guide, luma, planes[0].stride, frame.shift_x[1], frame.shift_y[1], left, top)
