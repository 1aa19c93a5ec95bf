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
from segcodec.codec.video.colour import BT601, BT709, assumed_range, from_rgb, rescaled_luma
from segcodec.codec.video.extras import Packet
from segcodec.codec.video.format import (
    CHROMA_SITINGS,
    COLOR_RANGES,
    UNSPECIFIED,
    Frame,
    TimedFrame,
    VideoFormat,
    planar_layout,
)

log = logging.getLogger(__name__)

ACCURATE = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.BITEXACT
ALPHA_LOST = "the alpha channel is not stored"


def is_rgb(source: av.VideoFormat) -> bool:
    return source.is_rgb or source.has_palette


def natural_layout(source: av.VideoFormat) -> tuple[str, int]:
    """The least (chroma, depth) that holds pixels of this kind, as far as any does."""
    if is_rgb(source):
        chroma = "444"
    elif len(source.components) < 3:
        chroma = "400"
    elif source.chroma_width(4) == 4:
        chroma = "444"
    else:
        chroma = "422" if source.chroma_height(4) == 4 else "420"
    return chroma, min(_bits(source), 12)


def _bits(source: av.VideoFormat) -> int:
    """The depth of the colour samples, from 8 to 16."""
    bits = source.bits_per_pixel if source.is_bayer else max(part.bits for part in source.components)
    return min(max(bits, 8), 16)


def coded_format(format: VideoFormat, source: av.VideoFormat, pix_fmt: str | None = None) -> VideoFormat:
    """`format` with the layout in which to code pixels of the kind `source`. Says what that loses."""
    rgb, natural = is_rgb(source), natural_layout(source)
    layout = planar_layout(pix_fmt) if pix_fmt else natural
    if layout is None or layout[1] == 11:
        raise SegcodecError(
            f"cannot convert to {pix_fmt}; give a planar format such as yuv420p or yuv444p10le"
        )
    format = replace(format, chroma=layout[0], depth=layout[1])
    if rgb:
        format = replace(format, color_range="full", matrix=BT709)
    elif source.name.startswith("yuvj"):
        format = replace(format, color_range="full")
    elif natural[0] == "400" != format.chroma:
        # Grey images claim matrix 0, which is RGB itself.
        format = replace(format, color_range=format.color_range or "full", matrix=format.matrix or BT709)
    if format.chroma == "400":
        format = replace(format, matrix=UNSPECIFIED)
        if natural[0] != "400":
            format = replace(format, color_range="full")  # FFmpeg converts to full-range grey
    if format.chroma in ("400", "444") or natural[0] == "400":
        format = replace(format, chroma_siting=None)
    elif natural[0] == "444":
        format = replace(format, chroma_siting="left")
    message = f"converting {source.name} to {format.pix_fmt}" + (", full-range BT.709" if rgb else "")
    if _bits(source) > 12 and not pix_fmt:
        log.warning(f"{message}, as at most 12 bits are stored")
    elif not keeps_samples(source, format):
        log.info(message)
    if any(part.is_alpha for part in source.components) and not source.has_palette:
        log.warning(ALPHA_LOST)
    return format


def keeps_samples(source: av.VideoFormat, format: VideoFormat) -> bool:
    """Whether pixels of this kind are only rearranged on their way into `format`."""
    kept = av.VideoFormat(format.pix_fmt)
    layouts = [
        ([part.bits for part in each.components], each.chroma_width(4), each.chroma_height(4))
        for each in (source, kept)
    ]
    return not is_rgb(source) and layouts[0] == layouts[1]


def colour_changes(picture: av.VideoFrame, format: VideoFormat) -> list[str]:
    """Which of the range and the matrix a YUV picture states, and states otherwise than `format`."""
    matrices = {
        BT601 if code == 5 else code for code in (picture.colorspace, format.matrix)
    }  # 5 is 6 for PAL
    differs = {
        "range": COLOR_RANGES[picture.color_range] not in (None, assumed_range(format)),
        "matrix": len(matrices - {UNSPECIFIED}) > 1,
    }
    return [name for name in differs if differs[name]]


class Unpacker:
    """Turns PyAV's frames into planes of one format."""

    def __init__(self, format: VideoFormat) -> None:
        self._format = format
        self._reformatter = VideoReformatter()

    def __call__(self, picture: av.VideoFrame) -> Frame:
        format, source = self._format, picture.format
        # FFmpeg's arithmetic is biased from RGB, and takes all grey for full range.
        if is_rgb(source):
            return self._from_rgb(picture)
        if natural_layout(source)[0] == "400":
            return self._from_grey(picture)
        changes = colour_changes(picture, format)
        if natural_layout(source)[0] == "444":  # the converted picture inherits this
            picture.chroma_location = CHROMA_SITINGS.index(format.chroma_siting)
        if changes or planar_layout(source.name) != (format.chroma, format.depth):
            picture = self._reformatter.reformat(
                picture,
                format=format.pix_fmt,
                dst_colorspace=(5 if format.matrix == BT601 else format.matrix)
                if "matrix" in changes
                else None,
                dst_color_range=COLOR_RANGES.index(assumed_range(format))
                if changes or format.color_range
                else 0,
                interpolation=ACCURATE,
                threads=1,
            )
        return tuple(samples_of(plane, format.depth).astype(format.dtype) for plane in picture.planes)

    def _from_rgb(self, picture: av.VideoFrame) -> Frame:
        format, bits = self._format, _bits(picture.format)
        if bits == 8:
            planes = list(picture.to_ndarray(format="rgb24", threads=1).transpose(2, 0, 1))
        else:
            green, blue, red = picture.reformat(format=f"gbrp{bits}le", threads=1).planes
            planes = [samples_of(plane, bits) for plane in (red, green, blue)]
        frame = from_rgb(planes, bits, format)
        if format.chroma in ("400", "444"):
            return frame[: len(format.plane_shapes)]
        return self(tagged_picture(frame, replace(format, chroma="444")))

    def _from_grey(self, picture: av.VideoFrame) -> Frame:
        format, bits = self._format, _bits(picture.format)
        old = COLOR_RANGES[picture.color_range] or format.color_range or "full", bits
        new = assumed_range(format), format.depth
        name = "gray" if bits == 8 else f"gray{bits}le"
        if picture.format.name != name:
            picture = picture.reformat(format=name, threads=1)
        luma = samples_of(picture.planes[0], bits)
        luma = luma.astype(format.dtype) if old == new else rescaled_luma(luma, old, new)
        neutral = 1 << format.depth - 1
        return luma, *(np.full(shape, neutral, format.dtype) for shape in format.plane_shapes[1:])


def converted(video: Video, pix_fmt: str) -> Video:
    """A video in another planar layout."""
    old = video.format
    if old.depth == 11:
        raise SegcodecError(f"cannot convert 11-bit video to {pix_fmt}")
    format = coded_format(old, av.VideoFormat(old.pix_fmt), pix_fmt)
    unpack = Unpacker(format)

    def convert(frame: Frame) -> Frame:
        planes = unpack(tagged_picture(frame, old))
        return TimedFrame(planes, frame.time, frame.duration) if isinstance(frame, TimedFrame) else planes

    items = (item if isinstance(item, Packet) else convert(item) for item in video.items or video.frames)
    return video.giving(items, format=format, exact=False)


def to_picture(frame: Frame, format: VideoFormat) -> av.VideoFrame:
    picture = av.VideoFrame(format.width, format.height, format.pix_fmt)
    for plane, samples in zip(picture.planes, frame, strict=True):
        samples_of(plane, format.depth)[:] = samples
    return picture


def tagged_picture(frame: Frame, format: VideoFormat) -> av.VideoFrame:
    """A picture that says how to convert it."""
    picture = to_picture(frame, format)
    picture.colorspace, picture.color_range = format.matrix, COLOR_RANGES.index(format.color_range)
    picture.chroma_location = CHROMA_SITINGS.index(format.chroma_siting)
    return picture


def samples_of(plane: Any, depth: int) -> np.ndarray:
    rows = np.frombuffer(plane, "u1" if depth == 8 else "<u2").reshape(plane.height, -1)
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
    unpacker = Unpacker(format)

    def unpack(data: bytes) -> Frame:
        [picture] = decoder.decode(av.Packet(data))
        if base.color_range:
            picture.color_range = COLOR_RANGES.index(base.color_range)
        return unpacker(picture)

    return format, frame_bytes, unpack, keeps_samples(source, format)


def intra_codec(name: str, mode: Any, format: VideoFormat, pix_fmt: str) -> Any:
    """A codec that gives one packet for each picture, at once."""
    codec: Any = av.CodecContext.create(name, mode)
    codec.width, codec.height, codec.pix_fmt = format.width, format.height, pix_fmt
    codec.thread_count = 1
    if mode == "w":
        codec.time_base = 1 / format.fps
        codec.gop_size = 1
    return codec
