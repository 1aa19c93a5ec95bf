"""Reads containers and images through PyAV."""

import logging
import math
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import av
import av.filter
import av.logging

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.clip import DEFAULT_FPS, Video
from segcodec.codec.video.files import open_input
from segcodec.codec.video.format import (
    CHROMA_SITINGS,
    COLOR_RANGES,
    MASTERING_UNITS,
    ContentLight,
    Frame,
    MasteringDisplay,
    VideoFormat,
    snap_to_ntsc,
)
from segcodec.codec.video.pixels import Unpacker, coded_format, keeps_samples

log = logging.getLogger(__name__)

_FIELD_ORDERS = {2: "top-first", 3: "bottom-first", 4: "top-first", 5: "bottom-first"}  # AVFieldOrder
_DYNAMIC_HDR = {"DYNAMIC_HDR_PLUS", "DOVI_RPU_BUFFER", "DOVI_METADATA", "DYNAMIC_HDR_VIVID"}


@contextmanager
def read_container(file: BinaryIO, pix_fmt: str | None, fps: Fraction | None) -> Iterator[Video]:
    with _open(file) as (container, stream):
        for kind in ("audio", "subtitles"):
            if getattr(container.streams, kind):
                log.warning(f"the input has {kind}, which segcodec does not store")
        pictures = _pictures(container, stream)
        first = next(pictures)
        rate = _rate(stream)
        format = _format(stream, first, pix_fmt, fps or rate)
        total = stream.frames
        if not total and container.duration and len(container.streams) == 1:
            total = round(
                Fraction(container.duration - max(container.start_time or 0, 0), av.time_base) * rate
            )
        yield Video(
            format,
            _frames(chain([first], pictures), format, timed=fps is None),
            total or None,
            keeps_samples(first.format, format),
        )


def read_images(paths: dict[int, Path], pix_fmt: str | None, fps: Fraction | None) -> Video:
    def load(path: Path) -> Iterator[tuple[Any, av.VideoFrame]]:
        try:
            with open_input(path) as file, _open(file) as (container, stream):
                yield stream, next(_pictures(container, stream))
        except SegcodecError as error:
            raise SegcodecError(f"{path.name}: {error}") from None

    if not paths:
        raise SegcodecError("no file matches the pattern")
    if missing := max(paths) - min(paths) + 1 - len(paths):
        log.warning(f"{missing} of the images from {min(paths)} to {max(paths)} are missing")
    if fps is None:
        log.info(f"reading {len(paths)} images at {DEFAULT_FPS} fps (assumed)")
    ((format, kind),) = (
        (_format(*image, pix_fmt, fps or DEFAULT_FPS), image[1].format) for image in load(paths[min(paths)])
    )
    pictures = (picture for path in paths.values() for _, picture in load(path))
    return Video(format, _frames(pictures, format, timed=False), len(paths), keeps_samples(kind, format))


@contextmanager
def _open(file: BinaryIO) -> Iterator[tuple[Any, Any]]:
    try:
        # A file object keeps the name from being read as a URL, and the list keeps playlists off the network.
        container = av.open(file, "r", options={"protocol_whitelist": "file"})
    except (av.FFmpegError, OSError):
        raise SegcodecError(
            "it is damaged, or is not a kind of video that FFmpeg knows; raw video needs --size WxH"
        ) from None
    with container:
        stream = container.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise SegcodecError("it has no video stream that FFmpeg can decode")
        yield container, stream


def _pictures(container: Any, stream: Any) -> Iterator[av.VideoFrame]:
    """At least one picture."""
    decoded, end = 0, 0.0
    try:
        for picture in container.decode(stream):
            if picture.is_corrupt:
                log.warning(f"frame {decoded} of the input is damaged")
            decoded += 1
            end = (picture.time or 0) + float((picture.duration or 0) * stream.time_base)
            yield picture
    except av.FFmpegError as error:
        hint = "" if decoded or container.size else "; an MP4 may need a path, not a pipe"
        raise SegcodecError(f"cannot decode frame {decoded}: {error.strerror}{hint}") from None
    if not decoded:
        raise SegcodecError("it has no frames")
    # FFmpeg takes a cut in most containers for the end of the file.
    if end and (declared := _duration(container, stream)) > end + 2 / _rate(stream):
        log.warning(f"the input seems cut short: it declares {declared:.2f} s, but ends at {end:.2f} s")


def _duration(container: Any, stream: Any) -> float:
    if stream.duration:
        return float(stream.duration * stream.time_base)
    if match := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):  # Matroska
        return int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3])
    return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0


def _rate(stream: Any) -> Fraction:
    """The nominal rate, unless the timestamps vary so much that only their average makes sense."""
    nominal = _fraction(stream.guessed_rate)
    # The average is made up where there are no timestamps.
    average = None if stream.start_time is None else _fraction(stream.average_rate)
    rate = average if nominal and average and nominal > 1.5 * average else nominal or average or DEFAULT_FPS
    return snap_to_ntsc(rate, 0.0001)  # FFmpeg reads Matroska's 60000/1001 as 19001/317


def _fraction(ratio: Any) -> Fraction | None:
    """PyAV's ratio, which is zero where it is unknown."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else None


def _frames(pictures: Iterable[av.VideoFrame], format: VideoFormat, timed: bool) -> Iterator[Frame]:
    unpack = Unpacker(format)
    origin = None
    previous = -1 / format.fps
    for index, picture in enumerate(pictures):
        if (picture.width, picture.height) != (format.width, format.height):
            raise SegcodecError(
                f"the size changes from {format.width}x{format.height} to {picture.width}x{picture.height} "
                f"at frame {index}; encode each part by itself"
            )
        time = previous + 1 / format.fps
        if timed and picture.pts is not None and picture.time_base:
            stamp = picture.pts * picture.time_base
            if origin is None or stamp - origin <= previous:  # the start, or a break in the timestamps
                origin = stamp - time
            time = stamp - origin
            # Containers round a constant rate to their clock, often to milliseconds.
            steady = index / format.fps
            if abs(time - steady) < max(1 * picture.time_base, Fraction(1, 1000)) and steady > previous:
                time = steady
        previous = time
        try:
            frame = unpack(picture)
        except av.FFmpegError as error:
            raise SegcodecError(f"cannot convert {picture.format.name}: {error.strerror}") from None
        yield format.shown_at(frame, index, time)


def _format(stream: Any, picture: av.VideoFrame, pix_fmt: str | None, fps: Fraction) -> VideoFormat:
    side_data = {data.type.name: bytes(data) for data in picture.side_data.values()}
    if _DYNAMIC_HDR & side_data.keys():
        log.warning("dynamic HDR metadata, such as Dolby Vision's, is not stored")
    if "ICC_PROFILE" in side_data:
        log.warning("the ICC profile is not stored")
    rotation, mirrored = _orientation(side_data.get("DISPLAYMATRIX"))
    light = side_data.get("CONTENT_LIGHT_LEVEL")
    format = VideoFormat(
        picture.width,
        picture.height,
        fps=fps,
        aspect=_fraction(stream.sample_aspect_ratio),
        color_range=COLOR_RANGES[picture.color_range],
        chroma_siting=_siting(picture),
        field_order=_FIELD_ORDERS.get(stream.codec_context.field_order, "progressive"),
        primaries=picture.color_primaries,
        transfer=picture.color_trc,
        matrix=picture.colorspace,
        rotation=rotation,
        mirrored=mirrored,
        mastering_display=_mastering_display(side_data.get("MASTERING_DISPLAY_METADATA")),
        content_light=ContentLight(*struct.unpack_from("2I", light)) if light else None,
    )
    return coded_format(format, picture.format, pix_fmt)


def _orientation(matrix: bytes | None) -> tuple[int, bool]:
    if matrix is None:
        return 0, False
    a, b, _, c, d = struct.unpack_from("5i", matrix)
    mirrored = a * d < b * c
    angle = -math.degrees(math.atan2(b, -a if mirrored else a))
    rotation = 90 * round(angle / 90)
    if abs(angle - rotation) > 1:
        log.warning(f"a rotation of {angle:.0f} degrees is stored as {rotation}")
    return rotation % 360, mirrored


def _mastering_display(data: bytes | None) -> MasteringDisplay | None:
    if data is None:
        return None
    terms = struct.unpack_from("20i", data)  # AVMasteringDisplayMetadata starts with ten ratios
    ratios = zip(terms[::2], terms[1::2], MASTERING_UNITS, strict=True)
    return MasteringDisplay(*(round(top * unit / bottom) if bottom else 0 for top, bottom, unit in ratios))


def _siting(picture: av.VideoFrame) -> str | None:
    """PyAV has no attribute for chroma siting, but FFmpeg's showinfo filter logs it."""
    graph = av.filter.Graph()
    source = graph.add_buffer(
        width=picture.width, height=picture.height, format=picture.format, time_base=Fraction(1)
    )
    graph.link_nodes(source, graph.add("showinfo", "checksum=0"), graph.add("buffersink")).configure()
    level = av.logging.get_level()
    av.logging.set_level(av.logging.INFO)
    try:
        with av.logging.Capture() as lines:
            graph.vpush(picture)
            graph.vpull()
    finally:
        av.logging.set_level(level)
    match = re.search(r" cl:(\w+)", "".join(text for _, _, text in lines))
    return match[1] if match and match[1] in CHROMA_SITINGS else None
