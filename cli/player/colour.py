"""Frames as a screen's pixels. FFmpeg does this several times faster than the exact `to_rgb`."""

import logging
from fractions import Fraction

import av.filter
import numpy as np

from segcodec.codec.video import Frame, VideoFormat
from segcodec.codec.video.colour import BT709, assumed_matrix, assumed_range
from segcodec.codec.video.pixels import to_picture

log = logging.getLogger(__name__)

# Codes of ITU-T H.273.
_BT2020 = 9
_MATRICES = (BT709, 4, 5, 6, 7, _BT2020)  # those that are plain weights of red, green and blue
_HDR_TRANSFERS = (16, 18)  # PQ and HLG
_WIDE_PRIMARIES = (_BT2020, 11, 12)  # and P3, for cinemas and for screens


class ScreenColours:
    def __init__(self, format: VideoFormat, size: tuple[int, int]) -> None:
        # FFmpeg has no 11 bits, and takes all grey for full range.
        self._shift = int(format.depth == 11)
        chroma = "420" if format.chroma == "400" else format.chroma
        self._format = VideoFormat(format.width, format.height, chroma, format.depth + self._shift)
        lacking = self._format.plane_shapes[len(format.plane_shapes) :]
        self._no_colour = [np.full(shape, 1 << self._format.depth - 1, format.dtype) for shape in lacking]
        options = {"w": size[0], "h": size[1], "flags": "bilinear", **_colour_options(format)}
        self._graph = graph = av.filter.Graph()
        graph.link_nodes(
            graph.add_buffer(
                width=format.width,
                height=format.height,
                format=av.VideoFormat(self._format.pix_fmt),
                time_base=Fraction(1),
            ),
            graph.add("scale", ":".join(f"{name}={value}" for name, value in options.items())),
            graph.add("format", "bgra"),
            graph.add("buffersink"),
        ).configure()

    def convert(self, frame: Frame) -> av.video.plane.VideoPlane:
        """Blue, green, red and alpha bytes."""
        frame = tuple(plane << self._shift for plane in frame) if self._shift else frame
        self._graph.vpush(to_picture((*frame, *self._no_colour), self._format))
        return self._graph.vpull().planes[0]


def _colour_options(format: VideoFormat) -> dict[str, object]:
    matrix = assumed_matrix(format)
    if matrix not in _MATRICES and format.chroma != "400":
        log.warning(f"the colours will be wrong: colour matrix {matrix} is shown as BT.709")
    options: dict[str, object] = {
        "in_color_matrix": matrix if matrix in _MATRICES else BT709,
        "in_range": assumed_range(format),
        "in_chroma_loc": format.chroma_siting or "left",
    }
    if format.transfer in _HDR_TRANSFERS:
        primaries = format.primaries if format.primaries in (BT709, *_WIDE_PRIMARIES) else _BT2020
        options |= {"in_transfer": format.transfer, "out_transfer": BT709, "intent": "perceptual"}
        options |= {"in_primaries": primaries, "out_primaries": BT709}
    elif format.primaries in _WIDE_PRIMARIES:
        options |= {"in_primaries": format.primaries, "out_primaries": BT709}
    return options
