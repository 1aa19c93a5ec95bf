"""Which edges are deblocked, and how strongly."""

import numpy as np

from segcodec.codec.format.state import (
    MAX_QP,
    Block,
    FrameState,
    Mode,
    Motion,
    Transform,
    block_covering,
    first_block,
    is_bi,
    motion_cell,
    plane_range,
    units_across,
)
from segcodec.codec.recon.inter.motion import varies_by_cell
from segcodec.kernels.deblock import Segments, add_segment, deblock_segments
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import table
from segcodec.kernels.vector import clip, log2, same, scratch

_qps = np.arange(MAX_QP + 3)
# At 10 bits, by QP: the curvature below which an edge counts as flat, and the largest step removed.
_FLATNESS = table(3 * np.maximum(np.maximum(_qps - 10, 2 * _qps - 38), 0))
_STRENGTHS = table(np.round(0.6 * 2 ** ((_qps - 4) / 6)))
# By whether it is chroma, and log2 of a block's size across the edge: the samples that may change.
_REACH = table([[0, 0, 1, 2, 2, 3, 5], [0, 0, 1, 2, 2, 3, 3]])
MOTION_GAP = 8  # in 1/16 sample


@inline
def _motion_differs(frame: FrameState, a: Motion, b: Motion) -> bool:
    if same(a, b):
        return False
    if is_bi(a) != is_bi(b):
        return True
    distances = frame.picture.distances
    for side in range(2):
        one, other = (
            side if a.reference[side] >= 0 else 1 - side,
            side if b.reference[side] >= 0 else 1 - side,
        )
        gap = max(abs(a.vector[one][0] - b.vector[other][0]), abs(a.vector[one][1] - b.vector[other][1]))
        if gap >= MOTION_GAP or distances[one][a.reference[one]] != distances[other][b.reference[other]]:
            return True
    return False


@inline
def _grade(block: Block, other: Block, plane: int, moves_apart: bool) -> int:
    """2 beside an intra block, 1 beside a residual or a change of motion, and otherwise 0."""
    own, theirs = block.residual[plane], other.residual[plane]
    if own.count and theirs.count and own.transform == Transform.SKIP and theirs.transform == Transform.SKIP:
        return 0
    if block.mode == Mode.INTRA or other.mode == Mode.INTRA:
        return 2
    return int(own.count | theirs.count != 0 or moves_apart)


@inline
def _add_stretch(
    batches: Segments, frame: FrameState, block: Block, other: Block, x: int, y: int, length: int
) -> None:
    """A stretch of the edge between two blocks, along which neither's motion changes."""
    vertical, (first, end) = int(batches.vertical), plane_range(frame, block.tree)
    moves_apart = block.mode != Mode.INTRA and other.mode != Mode.INTRA
    if moves_apart:
        before = motion_cell(frame, frame.picture, x - vertical, y - 1 + vertical)
        moves_apart = _motion_differs(frame, motion_cell(frame, frame.picture, x, y), before)
    for plane in range(first, end):
        grade, batch = _grade(block, other, plane, moves_apart), batches[plane]
        if grade == 0:
            continue
        shift_x, shift_y, reaches = frame.shift_x[plane], frame.shift_y[plane], _REACH[plane > 0]
        back = reaches[log2(other.width >> shift_x if vertical else other.height >> shift_y)]
        ahead = reaches[log2(block.width >> shift_x if vertical else block.height >> shift_y)]
        qp, scale = (
            clip(((block.qp + other.qp + 1) >> 1) + frame.qp_offset[plane], 0, MAX_QP),
            frame.depth - 10,
        )
        flatness = _FLATNESS[qp] << scale
        strength = _STRENGTHS[qp + 2 * grade - 2] * frame.deblock_strength >> 4 << scale
        start = (y >> shift_y) * batch.stride + (x >> shift_x)
        for _ in range(length >> 2 + (shift_y if vertical else shift_x)):
            add_segment(batch, start, back, ahead, flatness, strength)
            start += 4 * batch.stride if vertical else 4


@inline
def _add_edge(batches: Segments, frame: FrameState, block: Block) -> None:
    """A block's left edge, or its top."""
    vertical = int(batches.vertical)
    along, end = (block.y, block.y + block.height) if vertical else (block.x, block.x + block.width)
    while along < end:
        x, y = (block.x, along) if vertical else (along, block.y)
        other = block_covering(frame, block.tree, x - vertical, y - 1 + vertical)
        stop = min(end, other.y + other.height if vertical else other.x + other.width)
        length = 8 if varies_by_cell(block) or varies_by_cell(other) else stop - along
        _add_stretch(batches, frame, block, other, x, y, length)
        along += length


@unit
def deblock_row(frame: FrameState, row: int) -> None:
    """A row of units: its vertical edges, and then its horizontal ones, which reach into the row above.

    A filter reaches at most a quarter of the way across a block, so edges of one direction are independent.
    """
    across, batches = units_across(frame), scratch(Segments, 3)
    for vertical in range(1, -1, -1):
        for plane in range(frame.plane_count):
            batch, samples = batches[plane], frame.picture.planes[plane]
            batch.origin, batch.stride, batch.depth = samples.origin, samples.stride, frame.depth
            batch.vertical, batch.count = vertical != 0, 0
        for index in range(row * across, (row + 1) * across):
            for number in range(frame.block_counts[index]):
                block = frame.blocks[first_block(frame, index) + number]
                if block.x if vertical else block.y:
                    _add_edge(batches, frame, block)
        for plane in range(frame.plane_count):
            deblock_segments(batches[plane])
