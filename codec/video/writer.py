"""Writes frames in the kind of file that the name asks for, and says what that kind cannot hold."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.clip import Item
from segcodec.codec.video.extras import NO_EXTRAS, Extras, Packet
from segcodec.codec.video.files import open_output
from segcodec.codec.video.format import METADATA_LABELS, VideoFormat
from segcodec.codec.video.paths import StrPath, is_pipe, is_special
from segcodec.codec.video.raw import raw_writer
from segcodec.codec.video.y4m import y4m_holds, y4m_writer

log = logging.getLogger(__name__)

_SUFFIXES = (".mp4", ".mkv", ".y4m", ".yuv", ".png")


class VideoWriter:
    def __init__(self, name: str, format: VideoFormat, extras: Extras, write: Any, holds: set[str]) -> None:
        """`write` takes a frame and its time. If the file holds tracks, it also has `write_packet`."""
        self.format = format
        self.frame_count = 0
        self._name = name
        self._write = write
        self._holds_tracks = "tracks" in holds
        self._warn_of_times = "times" not in holds
        self._previous: Fraction | None = None
        # Square pixels are what a file that says nothing is taken to have.
        lost = [
            METADATA_LABELS[key]
            for key, value in format.metadata.items()
            if key not in holds and (key, value) != ("aspect", 1)
        ]
        if not self._holds_tracks:
            parts = {"chapters": extras.chapters, "attachments": extras.attachments, "tags": extras.tags}
            lost += [*map(str, extras.tracks), *(part for part in parts if parts[part])]
        if lost:
            log.warning(f"{name} cannot hold the {', '.join(lost)}")

    def write(self, frame: Item) -> None:
        """Add a frame or a packet, in the order of `Video.with_packets`. Unknown tracks are dropped."""
        if isinstance(frame, Packet):
            if self._holds_tracks:
                self._write.write_packet(frame)
            return
        format, index = self.format, self.frame_count
        format.check_frame(frame, index)
        time = self._previous = format.time_after(self._previous, frame, index)
        if self._warn_of_times and (
            time != index / format.fps or format.duration_of(frame) * format.fps != 1
        ):
            log.warning(
                f"{self._name} cannot hold variable timestamps, as .mkv can; each frame is written once"
            )
            self._warn_of_times = False
        self._write(frame, time)
        self.frame_count += 1


@contextmanager
def create_video(
    path: StrPath, format: VideoFormat, extras: Extras = NO_EXTRAS, *, overwrite: bool = False
) -> Iterator[VideoWriter]:
    """Write .mp4, .mkv (lossless FFV1), .y4m, .yuv or .png (frame%04d.png). Pipes and devices default to Y4M.

    The file appears only when the block ends without an exception.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in _SUFFIXES and not is_special(path):
        raise SegcodecError(f"cannot write {path}: the extension must be one of {', '.join(_SUFFIXES)}")
    if suffix == ".mkv" and format.depth == 11:
        raise SegcodecError(f"cannot write {path}: FFV1 has no 11-bit video; use .y4m or .yuv")
    name = "Y4M on standard output" if is_pipe(path) else str(path)
    with ExitStack() as stack:
        if suffix == ".png":
            from segcodec.codec.video.png import PNG_HOLDS, png_writer

            writer, holds = png_writer(path, format, overwrite), PNG_HOLDS
        else:
            file = stack.enter_context(open_output(path, overwrite=overwrite))
            writer, holds = _file_writer(file, name, suffix, format, extras)
        yield VideoWriter(name, format, extras, stack.enter_context(writer), holds)


def _file_writer(
    file: BinaryIO, name: str, suffix: str, format: VideoFormat, extras: Extras
) -> tuple[Any, set[str]]:
    """The writer, and the names of what it holds beside the samples."""
    if suffix == ".mp4":
        from segcodec.codec.video.mp4 import mp4_holds, mp4_writer

        return mp4_writer(file, name, format, extras), mp4_holds(format)
    if suffix == ".mkv":
        from segcodec.codec.video.matroska import matroska_holds, matroska_writer

        return matroska_writer(file, name, format, extras), matroska_holds(format)
    if suffix == ".yuv":
        return raw_writer(file, format), set()
    return y4m_writer(file, format), y4m_holds(format)
