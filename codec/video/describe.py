"""Works out a video's format from its decoded pictures."""

import logging
import math
import struct
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import av
import av.filter
import numpy as np

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.format import (
    CHROMA_SHIFTS,
    CHROMA_SITINGS,
    COLOR_RANGES,
    MASTERING_UNITS,
    UNSPECIFIED,
    ContentLight,
    Frame,
    MasteringDisplay,
    VideoFormat,
)
from segcodec.codec.video.libav import failing_as
from segcodec.codec.video.pixels import (
    ALPHA_LOST,
    Unpacker,
    coded_format,
    colour_changes,
    is_rgb,
    keeps_samples,
    natural_layout,
)

log = logging.getLogger(__name__)

_UNSTORED = {
    **dict.fromkeys(
        ("DYNAMIC_HDR_PLUS", "DOVI_RPU_BUFFER", "DOVI_METADATA", "DYNAMIC_HDR_VIVID"),
        "dynamic HDR metadata, such as Dolby Vision's, is not stored",
    ),
    "ICC_PROFILE": "the ICC profile is not stored",
    "A53_CC": "the closed captions inside the video track are not stored",
    "SPHERICAL": "the 360-degree projection is not stored",
    "STEREO3D": "the stereoscopic layout is not stored",
}


@dataclass(frozen=True)
class Shot:
    """A decoded picture, with what its container and decoder said of it at the time."""

    picture: av.VideoFrame
    aspect: Fraction | None = None
    field_order: str = "progressive"
    orientation: tuple[int, bool] | None = None  # (rotation, mirrored), in place of the picture's own


class Converter:
    """Takes its format from one picture, and refuses a later one that would lose by being fitted to it."""

    def __init__(self, first: Shot, pix_fmt: str | None, fps: Fraction, seek: int) -> None:
        self.format = coded_format(_format(first, fps), first.picture.format, pix_fmt)
        self.exact = keeps_samples(first.picture.format, self.format)
        self._first, self._chosen, self._seek = first.picture.format.name, bool(pix_fmt), seek
        self._unpack = Unpacker(self.format)
        self._warned: set[str] = set()
        for data in first.picture.side_data.values():
            self._warn(_UNSTORED.get(data.type.name))

    def __call__(self, shot: Shot, index: int) -> Frame:
        picture, format = shot.picture, self.format
        if (picture.width, picture.height) != (format.width, format.height):
            raise SegcodecError(
                f"the size changes from {format.width}x{format.height} to {picture.width}x{picture.height} "
                f"at frame {index}; encode each part by itself, with --frames {index - self._seek} and "
                f"then --seek {index}"
            )
        if not self._chosen:
            self._check_layout(picture, index)
        changes = {
            "pixel aspect ratio": shot.aspect and format.aspect and shot.aspect != format.aspect,
            "transfer function": len({picture.color_trc, format.transfer, UNSPECIFIED}) > 2,
            "colour primaries": len({picture.color_primaries, format.primaries, UNSPECIFIED}) > 2,
        }
        for name in filter(changes.get, changes):
            self._warn(f"only the first frame's {name} can be stored", f"; frame {index} differs")
        if picture.format.has_palette and _is_transparent(picture):
            self._warn(ALPHA_LOST)
        with failing_as(f"cannot convert {picture.format.name}"):
            return self._unpack(picture)

    def _check_layout(self, picture: av.VideoFrame, index: int) -> None:
        format, source = self.format, picture.format
        chroma, depth = natural_layout(source)
        wide = replace(
            format,
            chroma=max(chroma, format.chroma, key=list(CHROMA_SHIFTS).index),
            depth=max(depth, format.depth),
        )
        unchanged = keeps_samples(source, format) or (chroma, depth) == ("400", format.depth)
        if source.name != self._first and (wide != format or (self.exact and not unchanged)):
            change = f"pixel format changes from {self._first} to {source.name}"
        elif not is_rgb(source) and (names := colour_changes(picture, format)) and self.exact:
            change = f"colour {names[0]} changes"
        else:
            return
        raise SegcodecError(f"the {change} at frame {index}; --pix-fmt {wide.pix_fmt} converts every frame")

    def _warn(self, message: str | None, detail: str = "") -> None:
        if message and message not in self._warned:
            self._warned.add(message)
            log.warning(message + detail)


def _is_transparent(picture: av.VideoFrame) -> bool:
    indices, palette = picture.to_ndarray(format="pal8")
    return bool(np.any(palette[:, 0][indices] < 255))


def _format(shot: Shot, fps: Fraction) -> VideoFormat:
    picture = shot.picture
    side_data = {data.type.name: bytes(data) for data in picture.side_data.values()}
    rotation, mirrored = shot.orientation or _orientation(side_data.get("DISPLAYMATRIX"))
    light = side_data.get("CONTENT_LIGHT_LEVEL")
    return VideoFormat(
        picture.width,
        picture.height,
        fps=fps,
        aspect=shot.aspect,
        color_range=COLOR_RANGES[picture.color_range],
        chroma_siting=CHROMA_SITINGS[picture.chroma_location],
        field_order=_field_order(picture) if picture.interlaced_frame else shot.field_order,
        primaries=picture.color_primaries,
        transfer=picture.color_trc,
        matrix=picture.colorspace,
        rotation=rotation,
        mirrored=mirrored,
        mastering_display=_mastering_display(side_data.get("MASTERING_DISPLAY_METADATA")),
        content_light=ContentLight(*struct.unpack_from("2I", light)) if light else None,
    )


def filtered(pictures: list[av.VideoFrame], *filters: tuple[str, str]) -> Any:
    """The first picture that a chain of FFmpeg's filters gives, or None."""
    graph = av.filter.Graph()
    first = pictures[0]
    source = graph.add_buffer(
        width=first.width, height=first.height, format=first.format, time_base=Fraction(1)
    )
    graph.link_nodes(source, *(graph.add(*each) for each in filters), graph.add("buffersink")).configure()
    for picture in (*pictures, None):
        graph.vpush(picture)
    try:
        return graph.vpull()
    except EOFError:
        return None


def _field_order(picture: av.VideoFrame) -> str:
    """PyAV has no attribute for it, but FFmpeg can select pictures by it."""
    return "top-first" if filtered([picture], ("select", "eq(interlace_type,TOPFIRST)")) else "bottom-first"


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
