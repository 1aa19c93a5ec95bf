"""Motion compensation of a rectangle that moves as one."""

import numpy as np

from segcodec.codec.format.state import FrameState, Motion
from segcodec.kernels.interpolate import average_blocks, average_samples, interpolate, interpolate_roughly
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


@inline
def locate(frame: FrameState, motion: Motion, side: int, plane: int, area: Area) -> tuple[I16, int, int]:
    """Where one list's block starts in its reference, and its phases across and down."""
    reference = motion.reference[side]
    down = min(motion.vector[side][1], 16 * frame.reach[side][reference])
    x = (32 * area.x + 2 * motion.vector[side][0]) >> frame.shift_x[plane]
    y = (32 * area.y + 2 * down) >> frame.shift_y[plane]
    return block_at(frame.references[side][reference].planes[plane], x >> 5, y >> 5), x & 31, y & 31


@unit
def fetch(
    out: I16, frame: FrameState, motion: Motion, side: int, plane: int, area: Area, rough: bool
) -> None:
    """One list's interpolated block."""
    (start, x, y), stride = (
        locate(frame, motion, side, plane, area),
        frame.references[0].planes[plane].stride,
    )
    width, height = area.width >> frame.shift_x[plane], area.height >> frame.shift_y[plane]
    if rough:
        interpolate_roughly(out, start, stride, width, height, x, y, frame.depth)
    else:
        interpolate(out, start, stride, width, height, x, y, frame.depth)


@inline
def combine(
    out: I16, frame: FrameState, motion: Motion, first: I16, second: I16, width: int, height: int
) -> None:
    """The prediction from the interpolated blocks of those lists that the motion uses."""
    one, other = first if motion.reference[0] >= 0 else second, second if motion.reference[1] >= 0 else first
    average_blocks(out, one, other, width, height, frame.depth)


@unit
def compensate(out: I16, frame: FrameState, motion: Motion, plane: int, area: Area, rough: bool) -> None:
    """The plain prediction of one plane of an area, as a scratch block."""
    width, height = area.width >> frame.shift_x[plane], area.height >> frame.shift_y[plane]
    one = locate(frame, motion, int(motion.reference[0] < 0), plane, area)
    other = locate(frame, motion, int(motion.reference[1] >= 0), plane, area)
    if one[1] | one[2] | other[1] | other[2] == 0:
        average_samples(out, one[0], other[0], frame.references[0].planes[plane].stride, width, height)
        return
    first, second = scratch(np.int16, BLOCK_AREA), scratch(np.int16, BLOCK_AREA)
    for side in range(2):
        if motion.reference[side] >= 0:
            fetch(second if side else first, frame, motion, side, plane, area, rough)
    combine(out, frame, motion, first, second, width, height)
