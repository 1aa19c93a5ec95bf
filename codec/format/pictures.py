"""Allocating the codec's pictures and frame states, and converting to and from the user's frames."""

from collections.abc import Iterable

import numpy as np

from segcodec.codec.format.intra import intra_tables
from segcodec.codec.format.profile import Profile
from segcodec.codec.format.state import (
    BLOCKS_PER_CTU,
    CTU,
    UNLIMITED_REACH,
    Block,
    Cursor,
    FrameState,
    Motion,
    Picture,
    units_across,
    units_down,
)
from segcodec.codec.video.format import Frame, VideoFormat
from segcodec.kernels.native.functions import unit
from segcodec.kernels.native.memory import I64, U8, Record, columns, embed
from segcodec.kernels.native.recycling import recycled
from segcodec.kernels.plane import (
    MARGIN,
    Plane,
    copy_plane,
    export_rows,
    extend_rows,
    import_samples,
    new_plane,
)

_NO_MOTION = columns(Motion(reference=-1)).tobytes()


def coded_size(video: VideoFormat) -> tuple[int, int]:
    return -(-video.width // 8) * 8, -(-video.height // 8) * 8


def coded_depth(video: VideoFormat) -> int:
    return max(video.depth, 10)


def plane_shifts(video: VideoFormat) -> list[tuple[int, int]]:
    return [(0, 0), video.chroma_shift, video.chroma_shift][: len(video.plane_shapes)]


def unit_grid(width: int, height: int) -> tuple[int, int]:
    """The rows and columns of coding tree units."""
    return -(-height // CTU), -(-width // CTU)


def new_picture(video: VideoFormat) -> Picture:
    width, height = coded_size(video)
    return picture_of(new_plane(width >> x, height >> y) for x, y in plane_shifts(video))


def import_plane(samples: np.ndarray, video: VideoFormat, index: int) -> Plane:
    """One of a user's planes at the coded size and depth, with its margins filled."""
    (coded_width, coded_height), (shift_x, shift_y) = coded_size(video), plane_shifts(video)[index]
    plane, (height, width) = new_plane(coded_width >> shift_x, coded_height >> shift_y), samples.shape
    own = np.ascontiguousarray(samples, video.dtype).view(np.uint8)
    import_samples(plane, own, width, height, coded_depth(video) - video.depth, video.depth)
    return plane


def picture_of(planes: Iterable[Plane]) -> Picture:
    picture = Picture()
    for index, plane in enumerate(planes):
        picture.planes[index] = plane
    return picture


def import_frame(frame: Frame, video: VideoFormat) -> Picture:
    return picture_of(import_plane(samples, video, index) for index, samples in enumerate(frame))


class Output(Record):
    """Where a picture goes, cropped and rounded to the user's format."""

    samples: U8  # its planes, one after another
    starts: I64 = embed(3)  # in bytes
    widths: I64 = embed(3)
    heights: I64 = embed(3)
    depth: int
    shift: int  # from the coded depth


def new_output(video: VideoFormat) -> tuple[Output, Frame]:
    """The record, and the frame that it fills."""
    output = Output(depth=video.depth, shift=coded_depth(video) - video.depth)
    output.samples, planes, start = recycled((video.frame_bytes,), np.uint8), [], 0
    for index, (height, width) in enumerate(video.plane_shapes):
        output.starts[index], output.widths[index], output.heights[index] = start, width, height
        planes.append(np.ndarray((height, width), video.dtype, output.samples, start))
        start += planes[-1].nbytes
    return output, tuple(planes)


@unit
def finish_rows(output: Output, picture: Picture, top: int, bottom: int, extend: bool) -> None:
    """Exports the part of a picture between two luma rows, and fills its margins if asked to."""
    for index in range(3 if output.widths[1] else 1):
        plane, out = picture.planes[index], output.samples + output.starts[index]
        shift = int(plane.height < picture.planes[0].height)
        first, end = top >> shift, min(bottom >> shift, plane.height)
        export_rows(
            out,
            plane,
            output.widths[index],
            first,
            min(end, output.heights[index]),
            output.shift,
            output.depth,
        )
        if extend:
            extend_rows(plane, first, end, MARGIN)


def export_frame(picture: Picture, video: VideoFormat) -> Frame:
    output, frame = new_output(video)
    finish_rows(output, picture, 0, coded_size(video)[1], False)
    return frame


def bare_frame_state(video: VideoFormat) -> FrameState:
    """A state that knows only its size and format."""
    width, height = coded_size(video)
    frame = FrameState(
        width=width, height=height, depth=coded_depth(video), plane_count=len(video.plane_shapes)
    )
    frame.shift_x[1:], frame.shift_y[1:] = video.chroma_shift
    return frame


def new_frame_state(video: VideoFormat, profile: Profile, is_key: bool) -> FrameState:
    """A state with room for a frame's samples, motion and blocks, but no references yet."""
    frame, (width, height) = bare_frame_state(video), coded_size(video)
    rows, across = unit_grid(width, height)
    frame.tools, frame.merge_candidates, frame.is_key = profile.tools, profile.merge_candidates, is_key
    frame.flow_gap, frame.intra_tables = profile.flow_gap, intra_tables(profile.tables)
    frame.overlap_limit, frame.level_lift = profile.overlap_limit, profile.level_lift
    frame.deblock_strength = profile.deblock_strength
    frame.reach, frame.reads_samples = UNLIMITED_REACH, profile.reads_samples(is_key)
    frame.picture, frame.sees = new_picture(video), profile.sees
    frame.picture.shapes = np.zeros(width * height // 64, np.uint8)
    frame.picture.motion = Motion.over(
        np.frombuffer(bytearray(_NO_MOTION * (width * height // 64)), Motion.dtype)
    )
    frame.unit_blocks = BLOCKS_PER_CTU if is_key else (CTU // 8) ** 2
    frame.unit_levels = sum(CTU * CTU >> x + y for x, y in plane_shifts(video))
    frame.blocks = Block.over(recycled((1 + rows * across * frame.unit_blocks,), Block.dtype))
    frame.blocks[0] = Block()
    frame.block_counts = np.zeros(rows * across, np.int32)
    frame.levels = recycled((rows, across * frame.unit_levels), np.int16)
    frame.luma_cells = _new_cells(width, height)
    frame.chroma_cells = _new_cells(width, height) if is_key else frame.luma_cells
    return frame


def with_own_samples(frame: FrameState) -> FrameState:
    """The same frame with a copy of its samples. It must not outlive the first."""
    copy = FrameState()
    copy[0] = frame
    for index in range(frame.plane_count):
        copy.picture.planes[index] = copy_plane(frame.picture.planes[index])
    return copy


def _new_cells(width: int, height: int) -> np.ndarray:
    cells = recycled((height // 4, width // 4), np.int32)
    cells.fill(0)
    return cells


def new_cursors(frame: FrameState) -> Cursor:
    """One for each row of units."""
    cursors = Cursor(len(frame.levels), frame=frame)
    _start_cursors(cursors, frame)
    return cursors


@unit
def _start_cursors(cursors: Cursor, frame: FrameState) -> None:
    for row in range(units_down(frame)):
        cursors[row].frame, cursors[row].next_levels = (
            frame,
            frame.levels + row * units_across(frame) * frame.unit_levels,
        )
