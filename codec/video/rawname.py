"""What the name of a raw file says, as in Name_416x240_50.yuv or Name_1920x1080_120fps_420_8bit_YUV.yuv."""

import re
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from segcodec.codec.video.format import planar_layout, planar_name, snap_to_ntsc

_SIZES = {"sqcif": (128, 96), "qcif": (176, 144), "cif": (352, 288), "4cif": (704, 576)}
_PACKED = {
    **{name: name for name in ("nv12", "nv21", "nv16", "nv24", "rgb24", "bgr24", "rgba", "bgra")},
    **dict.fromkeys(("yuyv", "yuy2", "yuyv422"), "yuyv422"),
    **dict.fromkeys(("uyvy", "uyvy422"), "uyvy422"),
    **dict.fromkeys(("p010", "p010le"), "p010le"),
    "rgb": "rgb24",
}
# FFmpeg's other names that cannot be anything else. Without an ending, deep samples are little-endian.
_FULL_NAME = (
    r"(yuv4\d\dp|gray)(1[46](le)?|\d+be)|(yuva4\d\dp|gbra?p|yuv(410|411|440)p)(\d+([lb]e)?)?|yuvj4\d\dp|"
    r"(p[024]1[026]|rgb48|bgr48|rgba64|bgra64)([lb]e)?|argb|abgr|yvyu422"
)
RAW_SUFFIXES = {".yuv", ".raw", ".gray", *(f".{name}" for name in _PACKED)}


class NameHints(NamedTuple):
    size: tuple[int, int] | None
    pix_fmt: str | None
    fps: Fraction | None


def parse_name(name: str) -> NameHints:
    path = Path(name.lower())
    size = fps = packed = chroma = depth = None
    after_size = False
    for word in [*re.split(r"[_\-\s]+|\.(?!\d)|(?<!\d)\.", path.stem), path.suffix[1:]]:
        follows_size, after_size = after_size, False
        if match := re.search(r"(\d+)x(\d+)(?:[p@](\d+(?:\.\d+)?))?", word):
            size, after_size = (int(match[1]), int(match[2])), True
            fps = _rate(match[3]) if match[3] else fps
        elif word in _SIZES and not size:
            size, after_size = _SIZES[word], True
        elif word in _PACKED:
            packed = _PACKED[word]
        elif re.fullmatch(_FULL_NAME, word):
            packed = word + "le" * bool(re.search(r"(p|y)\d+$|48$|64$", word))
        elif layout := planar_layout(word):
            chroma, depth = layout[0], layout[1] if layout[1] > 8 else depth
        elif (match := re.fullmatch(r"(yuv|p|i)?(400|420|422|444)p?", word)) and (size or match[1]):
            chroma = match[2]
        elif match := re.fullmatch(r"(8|9|1[0-6])b(?:its?)?", word):
            depth = int(match[1])
        elif match := re.fullmatch(r"(\d+(?:\.\d+)?)(fps|hz|p)?", word):
            # A bare number is a rate only straight after the size, where 1080p would be a height.
            if match[2] in ("fps", "hz") or (follows_size and float(match[1]) <= 300):
                fps = _rate(match[1])
    planar = planar_name(chroma or "420", depth or 8)
    return NameHints(size, planar if chroma else packed or (planar if depth else None), fps)


def parse_rate(text: str) -> Fraction:
    """25, 30000/1001 or 30000:1001. 29.97, 23.976 and the like stand for their exact NTSC rates."""
    rate = Fraction(text.replace(":", "/"))
    return snap_to_ntsc(rate, 0.005) if "." in text else rate


def _rate(text: str) -> Fraction | None:
    return parse_rate(text) or None
