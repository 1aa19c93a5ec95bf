"""Motion compensation of a rectangle that moves as one."""

import enum

import numpy as np

from segcodec.codec.format.state import FrameState, Motion, is_bi, uses
from segcodec.codec.format.tools import Tool
from segcodec.kernels.interpolate import (
    average_blocks,
    average_samples,
    interpolate,
    interpolate_finely,
    interpolate_roughly,
    rounded_mean,
)
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, Record
from segcodec.kernels.plane import BLOCK_AREA, STRIDE, block_at
from segcodec.kernels.vector import Vector, lane_numbers, load, round_shift, scratch, select, store


class Taps(enum.IntEnum):
    """The interpolation filter."""

    FULL = 0  # that of the stream's predictions
    LONG = 1  # eight taps, whatever the stream's are
    SHORT = 2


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
def straddles(frame: FrameState, motion: Motion) -> bool:
    """Whether it averages an earlier and a later reference."""
    distances, reference = frame.picture.distances, motion.reference
    return is_bi(motion) and distances[0][reference[0]] > 0 > distances[1][reference[1]]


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
def fetch(out: I16, frame: FrameState, motion: Motion, side: int, plane: int, area: Area, taps: int) -> None:
    """One list's interpolated block."""
    (start, x, y), stride = (
        locate(frame, motion, side, plane, area),
        frame.references[0].planes[plane].stride,
    )
    width, height = area.width >> frame.shift_x[plane], area.height >> frame.shift_y[plane]
    if taps == Taps.SHORT:
        interpolate_roughly(out, start, stride, width, height, x, y, frame.depth)
    elif taps == Taps.FULL and plane == 0 and uses(frame, Tool.TAPS):
        interpolate_finely(out, start, stride, width, height, x, y, frame.depth)
    else:
        interpolate(out, start, stride, width, height, x, y, frame.depth)


@inline
def combine(
    out: I16, frame: FrameState, motion: Motion, first: I16, second: I16, width: int, height: int
) -> None:
    """The prediction from the interpolated blocks of those lists that the motion uses."""
    one, other = first if motion.reference[0] >= 0 else second, second if motion.reference[1] >= 0 else first
    average_blocks(out, one, other, width, height, frame.depth)


@inline
def _inner_bounds(frame: FrameState, motion: Motion, side: int, area: Area) -> tuple[int, int, int, int]:
    """The left, right, top and bottom of a list's reference, in luma samples from the area's corner."""
    x, y = area.x + round_shift(motion.vector[side][0], 4), area.y + round_shift(motion.vector[side][1], 4)
    return -x, frame.width - x, -y, frame.height - y


@inline
def _reaches_outside(frame: FrameState, motion: Motion, area: Area) -> bool:
    if not (uses(frame, Tool.BORDERS) and is_bi(motion)):
        return False
    a, b = _inner_bounds(frame, motion, 0, area), _inner_bounds(frame, motion, 1, area)
    return max(a[0], b[0], a[2], b[2]) > 0 or min(a[1], b[1]) < area.width or min(a[3], b[3]) < area.height


@inline
def _is_inside(bounds: tuple[int, int, int, int], x: Vector, y: int) -> Vector:
    return (x >= bounds[0]) & (x < (bounds[1] if bounds[2] <= y < bounds[3] else bounds[0]))


@unit
def leave_out_outside(
    out: I16, frame: FrameState, motion: Motion, first: I16, second: I16, plane: int, area: Area
) -> None:
    """Where only one of two interpolated blocks lies in its reference, makes that the prediction."""
    if not _reaches_outside(frame, motion, area):
        return
    a, b = _inner_bounds(frame, motion, 0, area), _inner_bounds(frame, motion, 1, area)
    shift_x, shift_y = frame.shift_x[plane], frame.shift_y[plane]
    for y in range(area.height >> shift_y):
        for x in range(0, area.width >> shift_x, 4):
            columns, at = lane_numbers(np.int32, 4) + x << shift_x, y * STRIDE + x
            has_first, has_second = _is_inside(a, columns, y << shift_y), _is_inside(b, columns, y << shift_y)
            only = select(has_first, load(first + at, 4), load(second + at, 4))
            store(
                out + at,
                select(has_first ^ has_second, rounded_mean(only, only, frame.depth), load(out + at, 4)),
            )


@unit
def compensate(out: I16, frame: FrameState, motion: Motion, plane: int, area: Area, taps: int) -> None:
    """The plain prediction of one plane of an area, as a scratch block."""
    width, height = area.width >> frame.shift_x[plane], area.height >> frame.shift_y[plane]
    one = locate(frame, motion, int(motion.reference[0] < 0), plane, area)
    other = locate(frame, motion, int(motion.reference[1] >= 0), plane, area)
    if one[1] | one[2] | other[1] | other[2] == 0 and not _reaches_outside(frame, motion, area):
        average_samples(out, one[0], other[0], frame.references[0].planes[plane].stride, width, height)
        return
    first, second = scratch(np.int16, BLOCK_AREA), scratch(np.int16, BLOCK_AREA)
    for side in range(2):
        if motion.reference[side] >= 0:
            fetch(second if side else first, frame, motion, side, plane, area, taps)
    combine(out, frame, motion, first, second, width, height)
    if taps != Taps.SHORT:
        leave_out_outside(out, frame, motion, first, second, plane, area)
