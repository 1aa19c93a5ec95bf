"""YUV4MPEG2: a line of tags, then each frame's planes after a FRAME line."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import count
from typing import BinaryIO

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.clip import DEFAULT_FPS, Video
from segcodec.codec.video.files import bytes_left
from segcodec.codec.video.format import Frame, VideoFormat, planar_name
from segcodec.codec.video.raw import raw_layout, write_planes

log = logging.getLogger(__name__)

MAGIC = b"YUV4MPEG2"
_FRAME = b"FRAME\n"
_MAX_LINE = 1 << 20
_SITINGS = {"jpeg": "center", "mpeg2": "left", "paldv": "topleft"}
_OTHER_LAYOUTS = {"411": "yuv411p", "444alpha": "yuva444p"}
_FIELDS = {"p": "progressive", "t": "top-first", "b": "bottom-first"}
_RANGES = {"FULL": "full", "LIMITED": "limited"}


def read_y4m(file: BinaryIO, fps: Fraction | None) -> Video:
    line = file.readline(_MAX_LINE)
    if not line.endswith(b"\n"):
        raise SegcodecError("its Y4M header has no end")
    format, frame_bytes, unpack, exact = raw_layout(*_parse_header(line.decode("latin-1").split()[1:], fps))
    total, extra = divmod(bytes_left(file) or 0, len(_FRAME) + frame_bytes)
    frames = map(unpack, _frames(file, frame_bytes))
    return Video(format, frames, total if total and not extra else None, exact)


def _frames(file: BinaryIO, frame_bytes: int) -> Iterator[bytes]:
    for index in count():
        line = file.readline(_MAX_LINE)
        if not line:
            return
        if not (line.startswith((b"FRAME ", b"FRAME\r")) or _FRAME.startswith(line)):
            raise SegcodecError(
                f"frame {index} does not start with FRAME: it is damaged, or the header is wrong"
            )
        data = file.read(frame_bytes)
        if len(data) < frame_bytes:
            advice = "; use --frames to stop before it" if index else ""
            raise SegcodecError(
                f"it is cut short: frame {index} has {len(data)} of {frame_bytes} bytes{advice}"
            )
        yield data


def _parse_header(words: list[str], fps: Fraction | None) -> tuple[VideoFormat, str]:
    """All of the format but its layout, and FFmpeg's name for that."""
    tags = {word[0]: word[1:] for word in words}
    extensions = dict(word[1:].partition("=")[::2] for word in words if word[0] == "X")
    for tag in "WH":
        if not re.fullmatch(r"[0-9]{1,12}", tags.get(tag, "")):
            raise SegcodecError(f"its Y4M header has no valid {tag} tag")
    layout = tags.get("C", extensions.get("YSCSS", "420")).lower()
    match = re.fullmatch(r"(420|422|444|mono)(?:p?(8|9|10|11|12|14|16)|(jpeg|mpeg2|paldv))?", layout)
    if match:
        pix_fmt = planar_name(match[1].replace("mono", "400"), int(match[2] or 8))
    elif not (pix_fmt := _OTHER_LAYOUTS.get(layout, "")):
        raise SegcodecError(f"its Y4M colour space {layout!r} is not supported")
    fps = fps or _ratio(tags, "F")
    if fps is None:
        log.warning(f"the Y4M header gives no frame rate; assuming {DEFAULT_FPS} fps")
    if tags.get("I") == "m":
        log.warning("the Y4M field order changes from frame to frame, and is not stored")
    format = VideoFormat(
        int(tags["W"]),
        int(tags["H"]),
        fps=fps or DEFAULT_FPS,
        aspect=_ratio(tags, "A"),
        color_range=_RANGES.get(extensions.get("COLORRANGE", "").upper()),
        chroma_siting=_SITINGS.get(match[3]) if match else None,
        field_order=_FIELDS.get(tags.get("I", "p"), "progressive"),
    )
    return format, pix_fmt


def _ratio(tags: dict[str, str], tag: str) -> Fraction | None:
    """None where the tag is missing or zero, which both mean unknown."""
    match = re.fullmatch(r"([0-9]{1,12})(?::([0-9]{1,12}))?", tags.get(tag, "0"))
    if not match:
        raise SegcodecError(f"its Y4M header has a bad {tag} tag, {tags[tag][:20]!r}")
    numerator, denominator = int(match[1]), int(match[2] or 1)
    return Fraction(numerator, denominator) if numerator and denominator else None


def y4m_holds(format: VideoFormat) -> set[str]:
    """The metadata that a Y4M header can give for this format."""
    return {"aspect", "color_range", "field_order", *(["chroma_siting"] if _siting_tag(format) else [])}


def _siting_tag(format: VideoFormat) -> str:
    return _key(_SITINGS, format.chroma_siting) if format.pix_fmt == "yuv420p" else ""


def _key(table: dict[str, str], value: str | None) -> str:
    return next((key for key in table if table[key] == value), "")


@contextmanager
def y4m_writer(file: BinaryIO, format: VideoFormat) -> Iterator[Callable[[Frame, Fraction], None]]:
    layout = format.pix_fmt.removeprefix("yuv").removesuffix("le").removesuffix("p").replace("gray", "mono")
    tags = [
        f"W{format.width} H{format.height} F{format.fps.numerator}:{format.fps.denominator}",
        f"I{_key(_FIELDS, format.field_order)}",
        f"A{format.aspect.numerator}:{format.aspect.denominator}" if format.aspect else "A0:0",
        f"C{layout}{_siting_tag(format)}",
    ]
    if format.color_range:
        tags.append(f"XCOLORRANGE={_key(_RANGES, format.color_range)}")
    file.write(MAGIC + f" {' '.join(tags)}\n".encode())

    def write(frame: Frame, time: Fraction) -> None:
        file.write(_FRAME)
        write_planes(file, frame)
        file.flush()  # a player may be waiting at the other end of a pipe

    yield write
