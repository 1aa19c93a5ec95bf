"""Raw video: frames of samples, with no header."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from itertools import count
from typing import BinaryIO

import numpy as np

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.clip import DEFAULT_FPS, Span, Video
from segcodec.codec.video.files import bytes_left
from segcodec.codec.video.format import Frame, VideoFormat, planar_layout
from segcodec.codec.video.rawname import parse_name

log = logging.getLogger(__name__)


def unpack_planes(data: bytes, format: VideoFormat) -> Frame:
    samples = np.frombuffer(data, format.dtype.newbyteorder("<")).astype(format.dtype)
    ends = np.cumsum([height * width for height, width in format.plane_shapes])
    parts = np.split(samples, ends[:-1])
    return tuple(part.reshape(shape) for part, shape in zip(parts, format.plane_shapes, strict=True))


def write_planes(file: BinaryIO, frame: Frame) -> None:
    for plane in frame:
        file.write(np.ascontiguousarray(plane, plane.dtype.newbyteorder("<")).data)


@contextmanager
def raw_writer(file: BinaryIO, format: VideoFormat) -> Iterator[Callable[[Frame, Fraction], None]]:
    def write(frame: Frame, time: Fraction) -> None:
        write_planes(file, frame)
        file.flush()  # a player may be waiting at the other end of a pipe

    yield write


def read_raw(
    file: BinaryIO,
    name: str,
    size: tuple[int, int] | None,
    pix_fmt: str | None,
    fps: Fraction | None,
    span: Span,
) -> tuple[Video, int]:
    """The video, and the index of the frame that it starts at. The arguments win over the name."""
    hints = parse_name(name)
    origins = [
        "" if given else " (from the name)" if hint else " (assumed)"
        for given, hint in zip((size, pix_fmt, fps), hints, strict=True)
    ]
    size = size or hints.size
    pix_fmt = pix_fmt or hints.pix_fmt or "yuv420p"
    if size is None:
        raise SegcodecError("raw video needs --size WxH, or a name such as clip_416x240_50.yuv")
    format, frame_bytes, unpack, exact = raw_layout(
        VideoFormat(*size, fps=fps or hints.fps or DEFAULT_FPS), pix_fmt
    )
    layout = f"{format.width}x{format.height}{origins[0]}, {pix_fmt}{origins[1]}"

    def left_over(whole: int, extra: int) -> SegcodecError:
        return SegcodecError(
            f"its length is not a whole number of frames: {whole} of {frame_bytes} bytes at {layout}, and "
            f"{extra} bytes over; check --size and --pix-fmt, or use --frames if it is cut short"
        )

    total, first = None, 0
    if (length := bytes_left(file)) is not None:
        total, extra = divmod(length, frame_bytes)
        if extra and (span.stop is None or span.stop > total):
            raise left_over(total, extra)
        first = min(span.seek, total)
        file.seek(first * frame_bytes, os.SEEK_CUR)
    if any(origins):
        log.info(f"reading {name} as {layout}, {format.fps} fps{origins[2]}")

    def frames() -> Iterator[Frame]:
        for index in count(first):
            data = file.read(frame_bytes)
            if not data:
                return
            if len(data) < frame_bytes:
                raise left_over(index, len(data))
            if index == first and format.depth == 8 and _looks_deep(data):
                log.warning(f"{name} looks like 10-bit video, but is read as 8-bit; see --pix-fmt")
            yield unpack(data)

    return Video(format, frames(), total, exact), first


def raw_layout(base: VideoFormat, pix_fmt: str) -> tuple[VideoFormat, int, Callable[[bytes], Frame], bool]:
    """The frames' format, the bytes that one takes in the file, how to unpack them, and whether exactly."""
    if layout := planar_layout(pix_fmt):
        color_range = "full" if pix_fmt.startswith("yuvj") else base.color_range
        format = replace(base, chroma=layout[0], depth=layout[1], color_range=color_range)
        return format, format.frame_bytes, lambda data: unpack_planes(data, format), True
    from segcodec.codec.video.pixels import packed_layout

    return packed_layout(base, pix_fmt)


def _looks_deep(data: bytes) -> bool:
    """Whether every second byte is as small as the high byte of a 10-bit sample."""
    samples = np.frombuffer(data, np.uint8)
    return len(data) >= 256 and bool(samples[1::2].max() < 4 <= samples[::2].max())
