"""Inter prediction of a block, with the refinements that the decoder works out for itself."""

import numpy as np

from segcodec.codec.format.state import Block, FrameState, Mode, Motion, uses
from segcodec.codec.format.tools import Tool
from segcodec.codec.recon.inter.compensate import Area, combine, compensate, fetch, is_bi, set_area
from segcodec.codec.recon.inter.motion import cell_motion
from segcodec.codec.recon.inter.wedges import blend_wedge
from segcodec.kernels.flow import FLOW_TILE, average_along_flow, follow_offsets, tiles_agree, warp_offsets
from segcodec.kernels.interpolate import average_blocks
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16
from segcodec.kernels.plane import BLOCK_AREA, STRIDE
from segcodec.kernels.vector import local, same, scratch


@inline
def part_of(out: I16, frame: FrameState, plane: int, x: int, y: int) -> I16:
    """Where a luma offset within a block lies in three scratch blocks."""
    return out + plane * BLOCK_AREA + (y >> frame.shift_y[plane]) * STRIDE + (x >> frame.shift_x[plane])


@inline
def follows_flow(frame: FrameState, motion: Motion) -> bool:
    """Optical flow refines the mean of two references that lie equally far on either side."""
    distances, reference = frame.picture.distances, motion.reference
    return (
        uses(frame, Tool.BDOF) and is_bi(motion) and distances[0][reference[0]] == -distances[1][reference[1]]
    )


@inline
def _average_along_flow(out: I16, first: I16, second: I16, block: Block, frame: FrameState) -> None:
    width, height = min(block.width, FLOW_TILE), min(block.height, FLOW_TILE)
    for y in range(0, block.height, height):
        for at in range(y * STRIDE, y * STRIDE + block.width, width):
            if frame.flow_gap and tiles_agree(first + at, second + at, width, height, frame.flow_gap):
                average_blocks(out + at, first + at, second + at, width, height, frame.depth)
            else:
                average_along_flow(out + at, first + at, second + at, width, height, frame.depth)


@unit
def fetch_warped(out: I16, frame: FrameState, block: Block, side: int) -> None:
    """One list's interpolated luma of a warped block."""
    offsets, cell, motion = scratch(np.int16, 128), local(Area), local(Motion)
    warp_offsets(offsets, block.warp[side])
    for y in range(0, block.height, 8):
        for x in range(0, block.width, 8):
            cell_motion(motion, block, x, y)
            fetch(
                out + y * STRIDE + x,
                frame,
                motion,
                side,
                0,
                set_area(cell, block.x + x, block.y + y, 8, 8),
                False,
            )
            follow_offsets(out + y * STRIDE + x, offsets)


@unit
def _predict_warped_chroma(out: I16, frame: FrameState, block: Block) -> None:
    """Predicts 8x8 cells, or runs of them that move alike."""
    run, motion, following = local(Area), local(Motion), local(Motion)
    for y in range(0, block.height, 8):
        start = 0
        cell_motion(motion, block, 0, y)
        for x in range(8, block.width + 8, 8):
            if x < block.width:
                cell_motion(following, block, x, y)
            if x == block.width or not same(following, motion):
                set_area(run, block.x + start, block.y + y, x - start, 8)
                for plane in range(1, 3):
                    compensate(part_of(out, frame, plane, start, y), frame, motion, plane, run, False)
                start, motion[0] = x, following


@unit
def predict_inter(out: I16, frame: FrameState, block: Block, planes: int) -> None:
    """Predicts the first so many planes into scratch blocks, before any overlap."""
    area = set_area(local(Area), block.x, block.y, block.width, block.height)
    first, second = scratch(np.int16, BLOCK_AREA), scratch(np.int16, BLOCK_AREA)
    if block.warped:
        for side in range(2):
            if block.motion.reference[side] >= 0:
                fetch_warped(second if side else first, frame, block, side)
        combine(out, frame, block.motion, first, second, block.width, block.height)
        if planes > 1:
            _predict_warped_chroma(out, frame, block)
        return
    flows = block.mode != Mode.WEDGE and follows_flow(frame, block.motion)
    if flows:
        fetch(first, frame, block.motion, 0, 0, area, False)
        fetch(second, frame, block.motion, 1, 0, area, False)
        _average_along_flow(out, first, second, block, frame)
    for plane in range(int(flows), planes):
        compensate(out + plane * BLOCK_AREA, frame, block.motion, plane, area, False)
        if block.mode == Mode.WEDGE:
            compensate(second, frame, block.second, plane, area, False)
            blend_wedge(out + plane * BLOCK_AREA, second, block, frame.shift_x[plane], frame.shift_y[plane])
