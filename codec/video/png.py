"""Writes frames as PNG images, in RGB or grey, at 8 or 16 bits."""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.files import check_free, partial_name, publish, reporting, write_partial
from segcodec.codec.video.format import Frame, VideoFormat
from segcodec.codec.video.paths import Numbered, StrPath
from segcodec.codec.video.pixels import intra_codec
from segcodec.codec.video.rgb import note_assumed_matrix, to_rgb

log = logging.getLogger(__name__)


# Conversion to RGB uses up the range and the matrix, and leaves no chroma to site.
PNG_HOLDS = {"aspect", "primaries", "transfer", "matrix", "chroma_siting", "color_range"}


@contextmanager
def png_writer(
    path: StrPath, format: VideoFormat, overwrite: bool
) -> Iterator[Callable[[Frame, Fraction], None]]:
    """The images wait in a folder of their own until the last is written."""
    numbered = Numbered.parse(path)
    existing = list(numbered.existing().values()) if numbered else [Path(path)]
    for old in existing:
        check_free(old, overwrite)
    note_assumed_matrix(format)
    folder = partial_name(path)
    targets: list[Path] = []

    def write(frame: Frame, time: Fraction) -> None:
        if targets and not numbered:
            raise SegcodecError(f"{path} can hold one frame; use --frames 1, or a name such as frame%04d.png")
        target = numbered.path(len(targets)) if numbered else Path(path)
        with write_partial(folder / f"{len(targets)}.part", target) as file:
            file.write(_encode(frame, format))
        targets.append(target)

    with reporting("write", path):
        folder.mkdir()
    try:
        yield write
        # Backwards, so that the sequence has no first image until it is whole.
        for index, target in reversed(list(enumerate(targets))):
            publish(folder / f"{index}.part", target, overwrite)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    if stale := set(existing) - set(targets):
        log.warning(f"{len(stale)} older images also match {path}, and are left as they were")


def _encode(frame: Frame, format: VideoFormat) -> bytes:
    bits = 8 if format.depth == 8 else 16
    if format.chroma == "400":
        image, pix_fmt = to_rgb(frame, format, bits)[..., 0].copy(), "gray" if bits == 8 else "gray16be"
    else:
        image, pix_fmt = to_rgb(frame, format, bits), "rgb24" if bits == 8 else "rgb48be"
    picture = av.VideoFrame.from_ndarray(image, pix_fmt)
    picture.color_primaries, picture.color_trc = format.primaries, format.transfer
    codec = intra_codec("png", "w", format, pix_fmt)
    if format.aspect:
        codec.sample_aspect_ratio = format.aspect
    return bytes(codec.encode(picture)[0])
