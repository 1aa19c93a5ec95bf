"""Motion compensation of a rectangle that moves as one."""

import numpy as np

from segcodec.codec.format.state import FrameState, Motion
from segcodec.kernels.interpolate import average_blocks, interpolate, interpolate_roughly, round_block
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, Record
from segcodec.kernels.plane import BLOCK_AREA, block_at
from segcodec.kernels.vector import scratch


class Area(Record):
    """A rectangle, in luma samples."""

    x: int
    y: int
    width: int
    height: int


@inline
def set_area(area: Area, x: int, y: int, width: int, height: int) -> Area:
    area.x, area.y, area.width, area.height = x, y, width, height
    return area


@inline
def is_bi(motion: Motion) -> bool:
    return motion.reference[0] >= 0 and motion.reference[1] >= 0


@inline
def has_motion(motion: Motion) -> bool:
    return motion.reference[0] >= 0 or motion.reference[1] >= 0


@unit
def fetch(
    out: I16, frame: FrameState, motion: Motion, side: int, plane: int, area: Area, rough: bool
) -> None:
    """One list's interpolated block."""
    source = frame.references[side][motion.reference[side]].planes[plane]
    shift_x, shift_y = frame.shift_x[plane], frame.shift_y[plane]
    x = (32 * area.x + 2 * motion.vector[side][0]) >> shift_x
    y = (32 * area.y + 2 * motion.vector[side][1]) >> shift_y
    start, width, height = block_at(source, x >> 5, y >> 5), area.width >> shift_x, area.height >> shift_y
    if rough:
        interpolate_roughly(out, start, source.stride, width, height, x & 31, y & 31, frame.depth)
    else:
        interpolate(out, start, source.stride, width, height, x & 31, y & 31, frame.depth)


@inline
def combine(
    out: I16, frame: FrameState, motion: Motion, first: I16, second: I16, width: int, height: int
) -> None:
    """The prediction from the interpolated blocks of those lists that the motion uses."""
    if is_bi(motion):
        average_blocks(out, first, second, width, height, frame.depth)
    else:
        round_block(out, first if motion.reference[0] >= 0 else second, width, height, frame.depth)


@unit
def compensate(out: I16, frame: FrameState, motion: Motion, plane: int, area: Area, rough: bool) -> None:
    """The plain prediction of one plane of an area, as a scratch block."""
    first, second = scratch(np.int16, BLOCK_AREA), scratch(np.int16, BLOCK_AREA)
    for side in range(2):
        if motion.reference[side] >= 0:
            fetch(second if side else first, frame, motion, side, plane, area, rough)
    combine(
        out,
        frame,
        motion,
        first,
        second,
        area.width >> frame.shift_x[plane],
        area.height >> frame.shift_y[plane],
    )
