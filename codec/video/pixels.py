"""Converts between PyAV's frames, in any pixel format, and our planes."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.clip import Video
from segcodec.codec.video.extras import Packet
from segcodec.codec.video.format import (
    COLOR_RANGES,
    UNSPECIFIED,
    Frame,
    TimedFrame,
    VideoFormat,
    planar_layout,
)

log = logging.getLogger(__name__)

ACCURATE = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.BITEXACT
_BT709 = 1


def coded_format(format: VideoFormat, source: av.VideoFormat, pix_fmt: str | None = None) -> VideoFormat:
    """`format` with the layout in which to code pixels of the kind `source`. Says what that loses."""
    colors = [component for component in source.components if not component.is_alpha]
    rgb = source.is_rgb or source.has_palette
    if rgb:
        chroma = "444"
    elif len(colors) < 3:
        chroma = "400"
    else:
        chroma = "444" if source.chroma_width(4) == 4 else "422" if source.chroma_height(4) == 4 else "420"
    bits = max((component.bits for component in colors), default=8)
    natural = (chroma, min(max(bits, 8), 12))
    layout = planar_layout(pix_fmt) if pix_fmt else natural
    if layout is None or layout[1] == 11:
        raise SegcodecError(
            f"cannot convert to {pix_fmt}; give a planar format such as yuv420p or yuv444p10le"
        )
    format = replace(format, chroma=layout[0], depth=layout[1])
    if rgb:
        format = replace(format, color_range="full", matrix=_BT709)
    elif source.name.startswith("yuvj"):
        format = replace(format, color_range="full")
    if format.chroma == "400":
        format = replace(format, matrix=UNSPECIFIED)
        if chroma != "400":
            format = replace(format, color_range="full")  # FFmpeg converts to full-range grey
    if rgb or layout != natural or format.chroma in ("400", "444"):
        format = replace(format, chroma_siting=None)
    if rgb or bits > 12 or layout != natural or source.chroma_width(4) == 1:
        log.info(f"converting {source.name} to {format.pix_fmt}" + (", full-range BT.709" if rgb else ""))
    if len(colors) < len(source.components) and not source.has_palette:
        log.warning("the alpha channel is not stored")
    return format


def keeps_samples(source: av.VideoFormat, format: VideoFormat) -> bool:
    """Whether pixels of this kind are only rearranged on their way into `format`."""
    kept = av.VideoFormat(format.pix_fmt)
    layouts = [
        ([part.bits for part in each.components], each.chroma_width(4), each.chroma_height(4))
        for each in (source, kept)
    ]
    return not source.is_rgb and not source.has_palette and layouts[0] == layouts[1]


class Unpacker:
    """Turns PyAV's frames into planes of one format."""

    def __init__(self, format: VideoFormat) -> None:
        self._format = format
        self._reformatter = VideoReformatter()

    def __call__(self, picture: av.VideoFrame) -> Frame:
        format = self._format
        if planar_layout(picture.format.name) != (format.chroma, format.depth):
            picture = self._reformatter.reformat(
                picture,
                format=format.pix_fmt,
                dst_colorspace=_BT709 if format.matrix == _BT709 else None,
                dst_color_range=COLOR_RANGES.index(format.color_range),
                interpolation=ACCURATE,
                threads=1,
            )
        return tuple(_samples(plane, format).astype(format.dtype) for plane in picture.planes)


def converted(video: Video, pix_fmt: str) -> Video:
    """A video in another planar layout."""
    old = video.format
    if old.depth == 11:
        raise SegcodecError(f"cannot convert 11-bit video to {pix_fmt}")
    format = coded_format(old, av.VideoFormat(old.pix_fmt), pix_fmt)
    unpack = Unpacker(format)

    def convert(frame: Frame) -> Frame:
        picture = to_picture(frame, old)
        picture.colorspace, picture.color_range = old.matrix, COLOR_RANGES.index(old.color_range)
        planes = unpack(picture)
        return TimedFrame(planes, frame.time, frame.duration) if isinstance(frame, TimedFrame) else planes

    items = (item if isinstance(item, Packet) else convert(item) for item in video.items or video.frames)
    return video.giving(items, format=format, exact=False)


def to_picture(frame: Frame, format: VideoFormat) -> av.VideoFrame:
    picture = av.VideoFrame(format.width, format.height, format.pix_fmt)
    for plane, samples in zip(picture.planes, frame, strict=True):
        _samples(plane, format)[:] = samples
    return picture


def _samples(plane: Any, format: VideoFormat) -> np.ndarray:
    dtype = format.dtype.newbyteorder("<")
    rows = np.frombuffer(plane, dtype).reshape(plane.height, -1)
    return rows[:: 1 if plane.line_size > 0 else -1, : plane.width]


def packed_layout(base: VideoFormat, pix_fmt: str) -> tuple[VideoFormat, int, Callable[[bytes], Frame], bool]:
    """For NV12, RGB and so on: the coded format, a frame's bytes, its unpacker, and whether it is exact."""
    try:
        source = av.VideoFormat(pix_fmt)
        encoder, decoder = (intra_codec("rawvideo", mode, base, pix_fmt) for mode in "wr")
        frame_bytes = encoder.encode(av.VideoFrame(base.width, base.height, pix_fmt))[0].size
    except (ValueError, av.FFmpegError):
        raise SegcodecError(
            f"unknown pixel format {pix_fmt!r}; use FFmpeg's names, such as yuv420p, yuv422p10le or nv12"
        ) from None
    format = coded_format(base, source)
    unpack = Unpacker(format)
    return (
        format,
        frame_bytes,
        lambda data: unpack(decoder.decode(av.Packet(data))[0]),
        keeps_samples(source, format),
    )


def intra_codec(name: str, mode: Any, format: VideoFormat, pix_fmt: str) -> Any:
    """A codec that gives one packet for each picture, at once."""
    codec: Any = av.CodecContext.create(name, mode)
    codec.width, codec.height, codec.pix_fmt = format.width, format.height, pix_fmt
    codec.thread_count = 1
    if mode == "w":
        codec.time_base = 1 / format.fps
        codec.gop_size = 1
    return codec
