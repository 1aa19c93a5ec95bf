"""Reads numbered images as the frames of one video."""

import logging
from fractions import Fraction
from itertools import chain
from pathlib import Path

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.clip import DEFAULT_FPS, Span, Video
from segcodec.codec.video.demux import read_first_picture
from segcodec.codec.video.describe import Converter, Shot
from segcodec.codec.video.files import open_input

log = logging.getLogger(__name__)


def read_images(paths: dict[int, Path], pix_fmt: str | None, fps: Fraction | None, span: Span) -> Video:
    """The video from the span's first image, which sets the format."""
    if not paths:
        raise SegcodecError("no file matches the pattern")
    if span.seek >= len(paths):
        raise span.no_frames()
    if missing := max(paths) - min(paths) + 1 - len(paths):
        log.warning(f"{missing} of the images from {min(paths)} to {max(paths)} are missing")
    if fps is None:
        log.info(f"reading {len(paths)} images at {DEFAULT_FPS} fps (assumed)")
    shots = map(_load, list(paths.values())[span.seek :])
    first = next(shots)
    convert = Converter(first, pix_fmt, fps or DEFAULT_FPS, span.seek)
    frames = (convert(shot, index) for index, shot in enumerate(chain([first], shots), span.seek))
    return Video(convert.format, frames, len(paths), convert.exact)


def _load(path: Path) -> Shot:
    try:
        with open_input(path) as file:
            return read_first_picture(file)
    except SegcodecError as error:
        raise SegcodecError(f"{path.name}: {error}") from None
