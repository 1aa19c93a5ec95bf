"""The video track of an MP4: 4:2:0 with even sides, which is all that hardware decodes."""

import logging
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from av.codec.context import Flags

from segcodec.codec.video.colour import BT709, assumed_matrix, assumed_range
from segcodec.codec.video.format import CHROMA_SITINGS, COLOR_RANGES, Frame, VideoFormat
from segcodec.codec.video.pixels import Unpacker, tagged_picture, to_picture
from segcodec.codec.video.rgb import note_assumed_matrix

log = logging.getLogger(__name__)

_HDR_TRANSFERS = (16, 18)  # PQ and HLG
_QUALITY = {"crf": 16, "preset": "fast"}
_MIN_HEVC_SIDE = 16
_MIN_TICKS = 30_000  # a second
_MASTER_DISPLAY = (
    "G({green_x},{green_y})B({blue_x},{blue_y})R({red_x},{red_y})WP({white_x},{white_y})"
    "L({max_luminance},{min_luminance})"
)


def is_hdr(format: VideoFormat) -> bool:
    return format.transfer in _HDR_TRANSFERS


class PictureTrack:
    """Encodes frames to 8-bit H.264 or, for HDR, 10-bit HEVC."""

    def __init__(self, container: Any, format: VideoFormat) -> None:
        note_assumed_matrix(format)
        self._source = format
        self._padded, self._target = _padded(format), _playable(format)
        self._unpack = Unpacker(self._target)
        # A whole number of ticks to a frame, unless the rate's terms are too large for that.
        ticks = format.fps.numerator * -(-_MIN_TICKS // format.fps.numerator)
        self._tick = Fraction(1, ticks if ticks < 10 * _MIN_TICKS else 3 * _MIN_TICKS)
        self._pts = -1
        self.stream = _add_stream(container, self._target, self._tick)

    def encode(self, frame: Frame, time: Fraction) -> list[Any]:
        duration = self._source.duration_of(frame)
        if self._padded != self._source:
            frame = tuple(
                np.pad(plane, [(0, new - old) for new, old in zip(shape, plane.shape, strict=True)], "edge")
                << self._padded.depth - self._source.depth
                for plane, shape in zip(frame, self._padded.plane_shapes, strict=True)
            )
        if self._padded.pix_fmt != self._target.pix_fmt:
            frame = self._unpack(tagged_picture(frame, replace(self._padded, matrix=self._target.matrix)))
        picture = to_picture(frame, self._target)
        picture.pts = self._pts = max(round(time / self._tick), self._pts + 1)
        picture.time_base, picture.duration = self._tick, max(round(duration / self._tick), 1)
        return self.stream.encode(picture)

    def finish(self) -> list[Any]:
        return self.stream.encode(None)


def _padded(format: VideoFormat) -> VideoFormat:
    """With sides that the encoder takes, and a depth that FFmpeg has."""
    least = _MIN_HEVC_SIDE if is_hdr(format) else 2
    width, height = (max(side + side % 2, least) for side in (format.width, format.height))
    return replace(format, width=width, height=height, depth=12 if format.depth == 11 else format.depth)


def _playable(format: VideoFormat) -> VideoFormat:
    new = replace(
        _padded(format),
        chroma="420",
        depth=10 if is_hdr(format) else 8,
        chroma_siting=format.chroma_siting or "left",
        color_range=assumed_range(format),
        matrix=assumed_matrix(format) or BT709,  # 0, which is RGB, cannot be subsampled
    )
    if (new.width, new.height, new.pix_fmt) != (format.width, format.height, format.pix_fmt):
        log.info(f"converting to {new.width}x{new.height} {new.pix_fmt}, which phones and browsers play")
    return new


def _add_stream(container: Any, format: VideoFormat, tick: Fraction) -> Any:
    if is_hdr(format):
        stream = container.add_stream("libx265", format.fps, _QUALITY | _x265_options(format), time_base=tick)
        stream.cctx.codec_tag = "hvc1"  # the only one that Apple's players take
    else:
        stream = container.add_stream("libx264", format.fps, _QUALITY, time_base=tick)
    codec = stream.cctx
    codec.width, codec.height, codec.pix_fmt = format.width, format.height, format.pix_fmt
    codec.color_range = COLOR_RANGES.index(format.color_range)
    codec.colorspace, codec.color_primaries, codec.color_trc = (
        format.matrix,
        format.primaries,
        format.transfer,
    )
    codec.chroma_sample_location = CHROMA_SITINGS.index(format.chroma_siting)
    codec.thread_type = "AUTO"
    codec.flags |= Flags.frame_duration
    if format.aspect:
        codec.sample_aspect_ratio = format.aspect
    if format.rotation or format.mirrored:
        stream.set_display_rotation(format.rotation, hflip=format.mirrored)
    return stream


def _x265_options(format: VideoFormat) -> dict[str, Any]:
    settings = ["log-level=none"]
    if min(format.width, format.height) < 64:
        settings.append(f"ctu={_MIN_HEVC_SIDE}")  # a picture must hold one
    if display := format.mastering_display:
        settings.append("master-display=" + _MASTER_DISPLAY.format(**display._asdict()))
    if light := format.content_light:
        settings.append(f"max-cll={light.max_cll},{light.max_fall}")
    return {"x265-params": ":".join(settings)}
