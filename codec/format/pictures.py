"""Allocating the codec's pictures and frame states, and converting to and from the user's frames."""

import numpy as np

from segcodec.codec.format.profile import Profile
from segcodec.codec.format.state import (
    BLOCKS_PER_CTU,
    CTU,
    LEVELS_PER_CTU,
    Block,
    FrameState,
    Motion,
    Picture,
)
from segcodec.codec.video.format import Frame, VideoFormat
from segcodec.kernels.native.memory import columns
from segcodec.kernels.native.recycling import recycled
from segcodec.kernels.plane import export_samples, extend_borders, new_plane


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
    picture = Picture()
    for index, (shift_x, shift_y) in enumerate(plane_shifts(video)):
        picture.planes[index] = new_plane(width >> shift_x, height >> shift_y)
    return picture


def import_frame(frame: Frame, video: VideoFormat) -> Picture:
    """A user's frame at the coded size and depth, with its margins filled."""
    picture = new_picture(video)
    for index, samples in enumerate(frame):
        plane, (height, width) = picture.planes[index].origin, samples.shape
        np.left_shift(samples, coded_depth(video) - video.depth, out=plane[:height, :width], dtype=np.int16)
        plane[:height, width:] = plane[:height, width - 1 : width]
        plane[height:] = plane[height - 1]
        extend_borders(picture.planes[index])
    return picture


def export_frame(picture: Picture, video: VideoFormat) -> Frame:
    """A picture cropped and rounded to the user's format."""
    shift = coded_depth(video) - video.depth
    planes = []
    for index, (height, width) in enumerate(video.plane_shapes):
        samples = np.empty(height * width + 32, video.dtype)
        export_samples(samples.view(np.uint8), picture.planes[index], width, height, shift, video.depth)
        planes.append(samples[:-32].reshape(height, width))
    return tuple(planes)


def new_frame_state(video: VideoFormat, profile: Profile, is_key: bool) -> FrameState:
    """A state with room for a frame's samples, motion and blocks, but no references yet."""
    width, height = coded_size(video)
    rows, across = unit_grid(width, height)
    frame = FrameState(width=width, height=height, depth=coded_depth(video), is_key=is_key)
    frame.tools, frame.merge_candidates = profile.tools, profile.merge_candidates
    frame.plane_count = len(video.plane_shapes)
    frame.shift_x[1:], frame.shift_y[1:] = video.chroma_shift
    frame.picture = new_picture(video)
    frame.picture.motion = Motion(width * height // 64)
    columns(frame.picture.motion)["reference"] = -1
    frame.blocks = Block.over(recycled((1 + rows * across * BLOCKS_PER_CTU,), Block.dtype))
    frame.blocks[0] = Block()
    frame.block_counts = np.zeros(rows * across, np.int32)
    frame.levels = recycled((rows, across * LEVELS_PER_CTU), np.int16)
    frame.luma_cells = np.zeros((height // 4, width // 4), np.int32)
    frame.chroma_cells = np.zeros_like(frame.luma_cells) if is_key else frame.luma_cells
    return frame
