"""Frames as RGB pictures."""

import logging
import threading
from dataclasses import replace

import numpy as np
from av.video.reformatter import VideoReformatter

from segcodec.codec.video.colour import (
    BT709,
    assumed_matrix,
    assumed_range,
    rescaled_luma,
    rgb_pixels,
)
from segcodec.codec.video.format import UNSPECIFIED, Frame, VideoFormat, check_choice
from segcodec.codec.video.pixels import ACCURATE, samples_of, tagged_picture

log = logging.getLogger(__name__)


class _Scaler(threading.local):
    """One for each thread, as it keeps its filters from frame to frame."""

    def __init__(self) -> None:
        self.reformat = VideoReformatter().reformat


_scaler = _Scaler()


def to_rgb(frame: Frame, format: VideoFormat, bits: int = 8) -> np.ndarray:
    """An array of (height, width, 3), at 8 or 16 bits, by the format's matrix, range and chroma siting.

    Transfer and primaries stay as they are, and rotation and aspect are not applied.
    """
    check_choice("number of bits", bits, (8, 16))
    if format.chroma == "400":
        grey = rescaled_luma(frame[0], (assumed_range(format), format.depth), ("full", bits))
        return np.stack([grey] * 3, -1)
    if format.chroma == "444":
        return rgb_pixels(frame, 1, format, bits)
    # FFmpeg only interpolates the chroma: its own RGB wraps round in bright blues, and is off at 16 bits.
    # Untagged samples are deepened by a plain shift.
    plain = VideoFormat(format.width, format.height, format.chroma, format.depth)
    if format.depth == 11:  # which FFmpeg lacks
        frame, plain = tuple(plane << 1 for plane in frame), replace(plain, depth=12)
    picture = tagged_picture(frame, replace(plain, chroma_siting=format.chroma_siting or "left"))
    picture = _scaler.reformat(picture, format="yuv444p16le", interpolation=ACCURATE, threads=1)
    planes = [samples_of(plane, 16) for plane in picture.planes]
    return rgb_pixels(planes, 1 << 16 - format.depth, format, bits)


def note_assumed_matrix(format: VideoFormat) -> None:
    if format.chroma != "400" and format.matrix == UNSPECIFIED and assumed_matrix(format) == BT709:
        log.info("the video names no colour matrix; taking BT.709, as it is HD")
