"""Opens any input as frames: chooses the reader, and checks what it gives."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import BinaryIO

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video import y4m
from segcodec.codec.video.clip import OUT_OF_STEP, Item, Span, Video
from segcodec.codec.video.extras import Packet
from segcodec.codec.video.files import naming, open_input, sniff
from segcodec.codec.video.format import frame_rate, planar_layout
from segcodec.codec.video.paths import Numbered, StrPath, is_pipe
from segcodec.codec.video.raw import read_raw
from segcodec.codec.video.rawname import RAW_SUFFIXES

log = logging.getLogger(__name__)

# Long enough that samples are most unlikely to match by chance.
_SIGNATURES = {
    "an MP4 or MOV file": rb"\0...ftyp",
    "a Matroska or WebM file": rb"\x1a\x45\xdf\xa3",
    "an AVI file": rb"RIFF....AVI ",
    "an IVF file": rb"DKIF\0\0",
    "an MPEG transport stream": rb"\x47\x40[\0\x11][\x10-\x1f]\0[\0\x42][\xb0\xf0]",
    "an H.264 or HEVC stream": rb"\0\0\0\x01(\x67[\x42\x4d\x64\x6e\x7a\xf4]|\x09.\0\0|\x40\x01\x0c.\xff\xff)",
    "a PNG image": rb"\x89PNG\r\n",
}
_STREAM_MAGIC = rb"SGC[\x01-\x08]"  # then the version
_PLAYLIST = rb"#EXTM3U|ffconcat "
_CONTAINER_SUFFIXES = {".mp4", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mpg", ".flv", ".mxf", ".gif", ".jpg"}


OpenStream = Callable[[BinaryIO, Span], AbstractContextManager[Video]]


@contextmanager
def open_video(
    path: StrPath,
    *,
    size: tuple[int, int] | None = None,
    pix_fmt: str | None = None,
    fps: Fraction | float | None = None,
    seek: int = 0,
    frames: int | None = None,
    open_stream: OpenStream | None = None,
) -> Iterator[Video]:
    """Read raw video, Y4M, numbered images (frame%04d.png) or whatever FFmpeg reads; `-` is standard input.

    `size` (width, height) and `pix_fmt` describe raw video. Containers and images are converted to
    `pix_fmt`. `fps` replaces the file's rate and timestamps. `open_stream` decodes a span of an .sgc.
    """
    span = Span(seek, frames)
    rate = None if fps is None else frame_rate(fps)
    with ExitStack() as stack:
        images = None if os.path.exists(path) else Numbered.parse(path)
        source = images or stack.enter_context(open_input(path))
        with naming(path):
            video, first = _start(stack, path, source, size, pix_fmt, rate, span, open_stream)
            format = video.format
            if size and tuple(size) != (format.width, format.height):
                raise SegcodecError(f"it is {format.width}x{format.height}; --size does not scale")
            extras, items, total = video.extras, video.items or video.frames, video.frame_count
            if first is not None:
                indices = count(first)
                numbered = (item if isinstance(item, Packet) else (next(indices), item) for item in items)
                (extras, items), total = span.cut(format, numbered, extras), span.length(total)

        def checked() -> Iterator[Item]:
            indices = count(span.seek)
            with naming(path):
                for item in items:
                    if not isinstance(item, Packet):
                        format.check_frame(item, next(indices))
                    yield item

        yield video.giving(checked(), frame_count=total, extras=extras)


def _start(
    stack: ExitStack,
    path: StrPath,
    source: Numbered | BinaryIO,
    size: tuple[int, int] | None,
    pix_fmt: str | None,
    fps: Fraction | None,
    span: Span,
    open_stream: OpenStream | None,
) -> tuple[Video, int | None]:
    """The right reader's video, and the index of the frame that it starts at, or None if it is the span."""
    if isinstance(source, Numbered):
        from segcodec.codec.video.images import read_images

        return read_images(source.existing(), pix_fmt, fps, span), span.seek
    head, file = sniff(source, 16)
    if re.match(_STREAM_MAGIC, head):
        if open_stream is None:
            raise SegcodecError("it is a segcodec stream; decode it first")
        return _changed(stack.enter_context(open_stream(file, span)), pix_fmt, fps), None
    if head.startswith(y4m.MAGIC):
        video = y4m.read_y4m(file, fps)
        if pix_fmt and planar_layout(pix_fmt) != (video.format.chroma, video.format.depth):
            raise SegcodecError(f"its Y4M header says {video.format.pix_fmt}, not {pix_fmt}")
        if Path(path).suffix.lower() in RAW_SUFFIXES:
            log.warning(f"{path} is Y4M, not raw video; going by its header")
        return video, 0
    if _is_raw(path, head, size):
        return read_raw(
            file, "standard input" if is_pipe(path) else Path(path).name, size, pix_fmt, fps, span
        )
    from segcodec.codec.video.demux import read_container

    return stack.enter_context(read_container(file, pix_fmt, fps, span)), span.seek


def _changed(video: Video, pix_fmt: str | None, fps: Fraction | None) -> Video:
    """A decoded stream in another layout, or at another rate."""
    if fps:
        if video.extras.tracks and fps != video.format.fps:
            log.warning(OUT_OF_STEP)
        plain = (item if isinstance(item, Packet) else tuple(item) for item in video.items or video.frames)
        video = video.giving(plain, format=replace(video.format, fps=fps))
    if pix_fmt and planar_layout(pix_fmt) != (video.format.chroma, video.format.depth):
        from segcodec.codec.video.pixels import converted

        video = converted(video, pix_fmt)
    return video


def _is_raw(path: StrPath, head: bytes, size: tuple[int, int] | None) -> bool:
    if not head:
        raise SegcodecError("it is empty")
    if re.match(_PLAYLIST, head):
        raise SegcodecError("it is a playlist, and only the file named is read; give the video's own file")
    suffix = Path(path).suffix.lower()
    kind = next((kind for kind, magic in _SIGNATURES.items() if re.match(magic, head, re.DOTALL)), None)
    if suffix in RAW_SUFFIXES and kind:
        raise SegcodecError(f"it is {kind}, not raw video; give it the right extension")
    if suffix == ".y4m" and not kind and not size:
        raise SegcodecError("it does not start with YUV4MPEG2; if it is raw video, give --size WxH")
    return suffix in RAW_SUFFIXES or (size is not None and not kind and suffix not in _CONTAINER_SUFFIXES)
