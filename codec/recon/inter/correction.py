"""Corrections of an inter prediction, derived from the line of samples above and left of the block."""

import numpy as np

from segcodec.codec.format.state import Block, Correction, FrameState, Motion, plane_size
from segcodec.codec.recon.inter.compensate import Area, Taps, compensate, set_area
from segcodec.codec.recon.inter.motion import cell_motion, varies_by_cell
from segcodec.codec.recon.intra import block_samples
from segcodec.kernels.illumination import relight, spread_errors
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, Record, embed
from segcodec.kernels.plane import BLOCK_AREA, LANES, STRIDE
from segcodec.kernels.vector import clear_items, load, local, scratch, store


class Surround(Record):
    """One plane's line above a block and then its line to the left, each where the frame has it."""

    predicted: I16 = embed(128 + LANES)  # by the block's own motion
    actual: I16 = embed(128 + LANES)
    above: int  # samples
    left: int


@inline
def _predict_line(out: I16, frame: FrameState, block: Block, plane: int, left: bool) -> None:
    strip, area, motion = scratch(np.int16, BLOCK_AREA), local(Area), local(Motion)
    shift_x, shift_y, length = (
        frame.shift_x[plane],
        frame.shift_y[plane],
        block.height if left else block.width,
    )
    step = 8 if varies_by_cell(block) else length
    for along in range(0, length, step):
        cell_motion(motion, block, 0 if left else along, along if left else 0)
        if left:
            set_area(area, block.x - (1 << shift_x), block.y + along, 1 << shift_x, step)
        else:
            set_area(area, block.x + along, block.y - (1 << shift_y), step, 1 << shift_y)
        compensate(strip, frame, motion, plane, area, Taps.FULL)
        shift = shift_y if left else shift_x
        for i in range(step >> shift):
            out[(along >> shift) + i] = strip[i * STRIDE if left else i]


@unit
def gather_surround(surround: Surround, frame: FrameState, block: Block, plane: int) -> None:
    (width, height), stride = plane_size(frame, block, plane), frame.picture.planes[plane].stride
    origin = block_samples(frame.picture.planes, frame, block, plane)
    surround.above, surround.left = width * (block.y > 0), height * (block.x > 0)
    if surround.above:
        _predict_line(surround.predicted, frame, block, plane, False)
        for x in range(0, width, LANES):
            store(surround.actual + x, load(origin - stride + x, LANES))
    if surround.left:
        _predict_line(surround.predicted + surround.above, frame, block, plane, True)
        for y in range(height):
            surround.actual[surround.above + y] = origin[y * stride - 1]


@inline
def _smoothed_errors(out: I16, surround: Surround, first: int, count: int) -> None:
    predicted, actual = surround.predicted + first, surround.actual + first
    clear_items(out, 64)
    for i in range(count):
        before, after = max(i - 1, 0), min(i + 1, count - 1)
        error = actual[before] - predicted[before] + actual[after] - predicted[after]
        out[i] = (error + 2 * (actual[i] - predicted[i]) + 2) >> 2


@unit
def correct_plane(samples: I16, frame: FrameState, block: Block, plane: int, surround: Surround) -> None:
    width, height = plane_size(frame, block, plane)
    if block.correction == Correction.RELIGHT:
        count = surround.above + surround.left
        relight(samples, width, height, surround.predicted, surround.actual, count, frame.depth)
    else:
        above, left = scratch(np.int16, 64), scratch(np.int16, 64)
        _smoothed_errors(above, surround, 0, surround.above)
        _smoothed_errors(left, surround, surround.above, surround.left)
        spread_errors(samples, width, height, above, left, frame.depth)


@unit
def apply_correction(out: I16, frame: FrameState, block: Block, planes: int) -> None:
    surround = scratch(Surround, 1)
    for plane in range(planes if block.correction else 0):
        gather_surround(surround, frame, block, plane)
        correct_plane(out + plane * BLOCK_AREA, frame, block, plane, surround)
