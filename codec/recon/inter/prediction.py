"""Inter prediction of a block, with the refinements that the decoder works out for itself."""

import numpy as np

from segcodec.codec.format.state import TILE, Block, FrameState, Mode, Motion, is_bi, uses
from segcodec.codec.format.tools import Tool
from segcodec.codec.recon.inter.bilateral import refined_motion
from segcodec.codec.recon.inter.compensate import (
    Area,
    Taps,
    combine,
    compensate,
    fetch,
    leave_out_outside,
    set_area,
)
from segcodec.codec.recon.inter.motion import cell_motion
from segcodec.codec.recon.inter.wedges import blend_wedge
from segcodec.kernels.flow import FLOW_TILE, average_along_flow, follow_offsets, tiles_agree, warp_offsets
from segcodec.kernels.interpolate import average_blocks
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16
from segcodec.kernels.plane import BLOCK_AREA, STRIDE
from segcodec.kernels.vector import local, reinterpret, same, scratch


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
def _average_along_flow(out: I16, first: I16, second: I16, area: Area, frame: FrameState) -> None:
    width, height = min(area.width, FLOW_TILE), min(area.height, FLOW_TILE)
    for y in range(0, area.height, height):
        for at in range(y * STRIDE, y * STRIDE + area.width, width):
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
                Taps.FULL,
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
                    compensate(part_of(out, frame, plane, start, y), frame, motion, plane, run, Taps.FULL)
                start, motion[0] = x, following


@unit
def _predict_area(out: I16, frame: FrameState, block: Block, motion: Motion, area: Area, planes: int) -> None:
    """A part of a block that moves as one."""
    x, y, flows = area.x - block.x, area.y - block.y, follows_flow(frame, motion)
    if flows:
        first, second = scratch(np.int16, BLOCK_AREA), scratch(np.int16, BLOCK_AREA)
        fetch(first, frame, motion, 0, 0, area, Taps.FULL)
        fetch(second, frame, motion, 1, 0, area, Taps.FULL)
        _average_along_flow(part_of(out, frame, 0, x, y), first, second, area, frame)
        leave_out_outside(part_of(out, frame, 0, x, y), frame, motion, first, second, 0, area)
    for plane in range(int(flows), planes):
        compensate(part_of(out, frame, plane, x, y), frame, motion, plane, area, Taps.FULL)


@inline
def _predict_refined(out: I16, frame: FrameState, block: Block, planes: int) -> None:
    """Predicts runs of tiles that move alike."""
    run, motion = local(Area), local(Motion)
    for y in range(0, block.height, TILE):
        partings, start = reinterpret(block.partings[y // TILE][0], np.int16), 0
        for x in range(TILE, block.width + TILE, TILE):
            if x >= block.width or partings[x // TILE] != partings[start // TILE]:
                refined_motion(motion, frame, block, start, y)
                set_area(
                    run, block.x + start, block.y + y, min(x, block.width) - start, min(block.height, TILE)
                )
                _predict_area(out, frame, block, motion, run, planes)
                start = x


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
    elif block.mode == Mode.WEDGE:
        for plane in range(planes):
            compensate(out + plane * BLOCK_AREA, frame, block.motion, plane, area, Taps.FULL)
            compensate(second, frame, block.second, plane, area, Taps.FULL)
            blend_wedge(out + plane * BLOCK_AREA, second, block, frame.shift_x[plane], frame.shift_y[plane])
    elif block.refined:
        _predict_refined(out, frame, block, planes)
    else:
        _predict_area(out, frame, block, block.motion, area, planes)
