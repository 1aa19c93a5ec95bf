"""Inter prediction of a block, with the refinements that the decoder works out for itself."""

import numpy as np

from segcodec.codec.recon.candidates import set_vector
from segcodec.codec.recon.compensate import Area, combine, compensate, fetch, is_bi, set_area
from segcodec.codec.recon.motion import cell_motion
from segcodec.codec.recon.wedges import blend_wedge
from segcodec.codec.state import Block, FrameState, Mode, Motion, uses
from segcodec.codec.tools import Tool
from segcodec.kernels.flow import FLOW_TILE, average_along_flow, follow_offsets, warp_offsets
from segcodec.kernels.matching import BILATERAL_RANGE, match_bilaterally
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16
from segcodec.kernels.plane import BLOCK_AREA, STRIDE
from segcodec.kernels.vector import local, same, scratch


@inline
def part_of(out: I16, frame: FrameState, plane: int, x: int, y: int) -> I16:
    """Where a luma offset within a block lies in three scratch blocks."""
    return out + plane * BLOCK_AREA + (y >> frame.shift_y[plane]) * STRIDE + (x >> frame.shift_x[plane])


@inline
def is_mirrored(frame: FrameState, motion: Motion) -> bool:
    """Whether a motion averages two references that lie equally far on either side."""
    if not is_bi(motion) or motion.weight:
        return False
    return frame.picture.distances[0][motion.reference[0]] == -frame.picture.distances[1][motion.reference[1]]


@inline
def _refine(refined: Motion, frame: FrameState, tile: Area, first: I16, second: I16) -> int:
    """Moves a tile's vectors, oppositely, to where their predictions agree. Returns the gap left."""
    margin, shift = BILATERAL_RANGE, scratch(np.int32, 2)
    wider = set_area(
        local(Area), tile.x - margin, tile.y - margin, tile.width + 2 * margin, tile.height + 2 * margin
    )
    fetch(first, frame, refined, 0, 0, wider, True)
    fetch(second, frame, refined, 1, 0, wider, True)
    gap = match_bilaterally(shift, first, second, tile.width, tile.height)
    set_vector(refined.vector[0], refined.vector[0][0] + shift[0], refined.vector[0][1] + shift[1])
    set_vector(refined.vector[1], refined.vector[1][0] - shift[0], refined.vector[1][1] - shift[1])
    return gap


@unit
def _predict_refined(out: I16, frame: FrameState, block: Block, planes: int) -> None:
    first, second = scratch(np.int16, BLOCK_AREA), scratch(np.int16, BLOCK_AREA)
    width, height = min(block.width, FLOW_TILE), min(block.height, FLOW_TILE)
    tile, refined = local(Area), local(Motion)
    for y in range(0, block.height, height):
        for x in range(0, block.width, width):
            set_area(tile, block.x + x, block.y + y, width, height)
            refined[0] = block.motion
            flows = uses(frame, Tool.BDOF)
            if block.mode == Mode.MERGE and uses(frame, Tool.DMVR):
                flows &= _refine(refined, frame, tile, first, second) >= width * height
            if flows:
                fetch(first, frame, refined, 0, 0, tile, False)
                fetch(second, frame, refined, 1, 0, tile, False)
                average_along_flow(part_of(out, frame, 0, x, y), first, second, width, height, frame.depth)
            for plane in range(int(flows), planes):
                compensate(part_of(out, frame, plane, x, y), frame, refined, plane, tile, False)


@unit
def fetch_warped(out: I16, frame: FrameState, block: Block, side: int) -> None:
    """One list's interpolated luma of a warped block."""
    offsets, cell, motion = scratch(np.int16, 128), local(Area), local(Motion)
    warp_offsets(offsets, block.warp[side])
    for y in range(0, block.height, 8):
        for x in range(0, block.width, 8):
            cell_motion(motion, frame, block, x, y)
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
def _predict_cells(out: I16, frame: FrameState, block: Block, first_plane: int, planes: int) -> None:
    """Predicts 8x8 cells, or runs of them that move alike."""
    run, motion, following = local(Area), local(Motion), local(Motion)
    for y in range(0, block.height, 8):
        start = 0
        cell_motion(motion, frame, block, 0, y)
        for x in range(8, block.width + 8, 8):
            if x < block.width:
                cell_motion(following, frame, block, x, y)
            if x == block.width or not same(following, motion):
                set_area(run, block.x + start, block.y + y, x - start, 8)
                for plane in range(first_plane, planes):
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
            _predict_cells(out, frame, block, 1, planes)
    elif block.mode == Mode.SUBBLOCK:
        _predict_cells(out, frame, block, 0, planes)
    elif block.mode != Mode.WEDGE and is_mirrored(frame, block.motion) and uses(frame, Tool.DMVR | Tool.BDOF):
        _predict_refined(out, frame, block, planes)
    else:
        for plane in range(planes):
            compensate(out + plane * BLOCK_AREA, frame, block.motion, plane, area, False)
            if block.mode == Mode.WEDGE:
                compensate(second, frame, block.second, plane, area, False)
                blend_wedge(
                    out + plane * BLOCK_AREA, second, block, frame.shift_x[plane], frame.shift_y[plane]
                )
