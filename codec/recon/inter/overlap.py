"""Overlapped motion compensation: near its top and left, a block also follows its neighbours' motion."""

import numpy as np

from segcodec.codec.format.state import Block, FrameState, Motion, motion_cell, uses
from segcodec.codec.format.tools import Tool
from segcodec.codec.recon.inter.compensate import Area, Taps, compensate, has_motion, set_area
from segcodec.codec.recon.inter.motion import cell_motion, varies_by_cell
from segcodec.codec.recon.inter.prediction import part_of
from segcodec.codec.recon.residual import HALF_STEPS, STEP_BITS
from segcodec.kernels.interpolate import blend_edge
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, Record, embed, table
from segcodec.kernels.plane import LANES, STRIDE
from segcodec.kernels.vector import local, log2, same

_FULL = table([64] * LANES, np.int32)
# By log2 of the overlap's depth: the neighbour's share of each line, in 1/64.
_FADES = table(
    [np.round(16 * np.maximum(1 - (np.arange(LANES) + 0.5) / (2**bits + 0.5), 0) ** 2) for bits in range(4)],
    np.int32,
)
_STRIP = 8 * STRIDE


class Overlap(Record):
    """The neighbours' predictions for one block. They are made once, however many modes are tried on it."""

    ready: int  # a bit for each plane of each cell, above and then left
    strips: I16 = embed(16, 3, _STRIP)


@inline
def _differs(a: Motion, b: Motion) -> bool:
    if same(a, b):
        return False
    gap = 0
    for side in range(2):
        gap = max(gap, abs(a.vector[side][0] - b.vector[side][0]), abs(a.vector[side][1] - b.vector[side][1]))
    return gap > 2 or a.reference[0] != b.reference[0] or a.reference[1] != b.reference[1]


@unit
def apply_overlap(out: I16, overlap: Overlap, frame: FrameState, block: Block, planes: int) -> None:
    if not uses(frame, Tool.OBMC):
        return
    own, area, varying = local(Motion), local(Area), varies_by_cell(block)
    own[0], limit = block.motion, 1 << frame.depth
    if frame.overlap_limit:
        limit = min(frame.overlap_limit * HALF_STEPS[frame.qp] >> STEP_BITS + 11 - frame.depth, limit)
    for left in range(int(block.y == 0), 1 + (block.x > 0)):
        depth = min((block.width if left else block.height) >> 1, 8)
        for along in range(0, block.height if left else block.width, 8):
            x, y = (0, along) if left else (along, 0)
            theirs = motion_cell(frame, frame.picture, block.x + x - left, block.y + y - 1 + left)
            if varying:
                cell_motion(own, block, x, y)
            if not _differs(own, theirs) or not has_motion(theirs):
                continue
            cell = 8 * left + (along >> 3)
            set_area(area, block.x + x, block.y + y, depth if left else 8, 8 if left else depth)
            for plane in range(planes):
                strip = overlap.strips[cell][plane]
                if not overlap.ready >> (3 * cell + plane) & 1:
                    compensate(strip, frame, theirs, plane, area, Taps.SHORT if plane else Taps.LONG)
                    overlap.ready |= 1 << (3 * cell + plane)
                width, height = area.width >> frame.shift_x[plane], area.height >> frame.shift_y[plane]
                across, down = (_FADES[log2(width)], _FULL) if left else (_FULL, _FADES[log2(height)])
                blend_edge(part_of(out, frame, plane, x, y), strip, width, height, across, down, limit)
