"""Which edges are deblocked, and how strongly."""

import numpy as np

from segcodec.codec.format.state import (
    BLOCKS_PER_CTU,
    CTU,
    MAX_QP,
    Block,
    FrameState,
    Mode,
    Motion,
    Transform,
    block_covering,
    motion_cell,
    plane_range,
    plane_size,
    units_across,
)
from segcodec.codec.recon.inter.compensate import is_bi
from segcodec.kernels.deblock import deblock_segment
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import table
from segcodec.kernels.plane import sample_at
from segcodec.kernels.vector import clip, log2

_qps = np.arange(MAX_QP + 3)
# At 10 bits, by QP: the curvature below which an edge counts as flat, and the largest step removed.
_FLATNESS = table(3 * np.maximum(np.maximum(_qps - 10, 2 * _qps - 38), 0))
_STRENGTHS = table(np.round(0.6 * 2 ** ((_qps - 4) / 6)))
# By whether it is chroma, and log2 of a block's size across the edge: the samples that may change.
_REACH = table([[0, 0, 1, 2, 2, 3, 5], [0, 0, 1, 2, 2, 3, 3]])
MOTION_GAP = 8  # in 1/16 sample


@inline
def _motion_differs(frame: FrameState, a: Motion, b: Motion) -> bool:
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
def _grade(frame: FrameState, block: Block, other: Block, plane: int, x: int, y: int, vertical: int) -> int:
    """2 beside an intra block, 1 beside a residual or a change of motion, and otherwise 0."""
    own, theirs = block.residual[plane], other.residual[plane]
    if own.count and theirs.count and own.transform == Transform.SKIP and theirs.transform == Transform.SKIP:
        return 0
    if block.mode == Mode.INTRA or other.mode == Mode.INTRA:
        return 2
    if own.count or theirs.count:
        return 1
    before = motion_cell(frame, frame.picture, x - vertical, y - 1 + vertical)
    return int(_motion_differs(frame, motion_cell(frame, frame.picture, x, y), before))


@unit
def _deblock_edge(frame: FrameState, block: Block, plane: int, vertical: int) -> None:
    """A block's left edge if `vertical`, and otherwise its top."""
    samples, shift_x, shift_y = frame.picture.planes[plane], frame.shift_x[plane], frame.shift_y[plane]
    step, along = (1, samples.stride) if vertical else (samples.stride, 1)
    reaches, scale = _REACH[plane > 0], frame.depth - 10
    own_reach = reaches[log2(plane_size(frame, block, plane)[1 - vertical])]
    for offset in range(
        0, block.height if vertical else block.width, 4 << (shift_y if vertical else shift_x)
    ):
        x, y = (block.x, block.y + offset) if vertical else (block.x + offset, block.y)
        other = block_covering(frame, block.tree, x - vertical, y - 1 + vertical)
        grade = _grade(frame, block, other, plane, x, y, vertical)
        if grade:
            qp = clip(((block.qp + other.qp + 1) >> 1) + frame.qp_offset[plane], 0, MAX_QP)
            reach = reaches[log2(plane_size(frame, other, plane)[1 - vertical])]
            flatness, strength = _FLATNESS[qp] << scale, _STRENGTHS[qp + 2 * grade - 2] << scale
            after = sample_at(samples, x >> shift_x, y >> shift_y)
            deblock_segment(after, step, along, reach, own_reach, flatness, strength, frame.depth)


@unit
def deblock_frame(frame: FrameState) -> None:
    """A row of units at a time: its vertical edges, then its horizontal ones, in coding order."""
    across = units_across(frame)
    for row in range((frame.height + CTU - 1) // CTU):
        for vertical in range(1, -1, -1):
            for index in range(row * across, (row + 1) * across):
                for number in range(frame.block_counts[index]):
                    block = frame.blocks[1 + index * BLOCKS_PER_CTU + number]
                    first, end = plane_range(frame, block.tree)
                    for plane in range(first, end if (block.x if vertical else block.y) else 0):
                        _deblock_edge(frame, block, plane, vertical)
