"""Writes frames as PNG images, in RGB or grey, at 8 or 16 bits."""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
from av.video.reformatter import Interpolation

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.files import check_free, partial_name, publish, reporting, write_partial
from segcodec.codec.video.format import COLOR_RANGES, Frame, VideoFormat
from segcodec.codec.video.paths import Numbered, StrPath
from segcodec.codec.video.pixels import ACCURATE, intra_codec, to_picture

log = logging.getLogger(__name__)


def png_holds(format: VideoFormat) -> set[str]:
    """Conversion to RGB uses up the range and the matrix, and leaves no chroma to site."""
    holds = {"aspect", "primaries", "transfer", "matrix", "chroma_siting", "color_range"}
    return holds - ({"color_range"} if (format.chroma, format.color_range) == ("400", "limited") else set())


@contextmanager
def png_writer(
    path: StrPath, format: VideoFormat, overwrite: bool
) -> Iterator[Callable[[Frame, Fraction], None]]:
    """The images wait in a folder of their own until the last is written."""
    numbered = Numbered.parse(path)
    existing = list(numbered.existing().values()) if numbered else [Path(path)]
    for old in existing:
        check_free(old, overwrite)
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
    shallow, deep = ("gray", "gray16be") if format.chroma == "400" else ("rgb24", "rgb48be")
    pix_fmt = shallow if format.depth == 8 else deep
    picture = to_picture(frame, format)
    picture.colorspace, picture.color_range = format.matrix, COLOR_RANGES.index(format.color_range)
    try:
        picture = picture.reformat(
            format=pix_fmt,
            dst_color_range="JPEG",
            interpolation=ACCURATE | Interpolation.FULL_CHR_H_INT,
            threads=1,
        )
    except av.FFmpegError:
        raise SegcodecError(
            f"cannot convert colour matrix {format.matrix} to RGB; write .mkv or .y4m"
        ) from None
    picture.color_primaries, picture.color_trc = format.primaries, format.transfer
    codec = intra_codec("png", "w", format, pix_fmt)
    if format.aspect:
        codec.sample_aspect_ratio = format.aspect
    return bytes(codec.encode(picture)[0])
