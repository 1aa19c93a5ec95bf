"""Writes frames in the kind of file that the name asks for, and says what that kind cannot hold."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.clip import Item
from segcodec.codec.video.extras import NO_EXTRAS, Extras, Packet
from segcodec.codec.video.files import open_output
from segcodec.codec.video.format import METADATA_LABELS, Frame, VideoFormat
from segcodec.codec.video.paths import StrPath, is_pipe, is_special
from segcodec.codec.video.raw import raw_writer
from segcodec.codec.video.y4m import y4m_holds, y4m_writer

log = logging.getLogger(__name__)


class VideoWriter:
    def __init__(
        self, name: str, format: VideoFormat, write: Callable[[Frame, Fraction], None], holds: set[str]
    ) -> None:
        self.format = format
        self.frame_count = 0
        self._name = name
        self._write = write
        self._warn_of_times = "times" not in holds
        self._previous: Fraction | None = None
        # Square pixels are what a file that says nothing is taken to have.
        lost = [
            key
            for key, value in format.metadata.items()
            if key not in holds and (key, value) != ("aspect", 1)
        ]
        if lost:
            log.warning(f"{name} cannot hold the {', '.join(METADATA_LABELS[key] for key in lost)}")

    def write(self, frame: Item) -> None:
        if isinstance(frame, Packet):
            return
        format, index = self.format, self.frame_count
        format.check_frame(frame, index)
        time = self._previous = format.time_after(self._previous, frame, index)
        if self._warn_of_times and time != index / format.fps:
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
    """Write .y4m, .yuv, .mkv (lossless FFV1) or .png (frame%04d.png). Pipes and devices default to Y4M.

    The file appears only when the block ends without an exception.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in (".y4m", ".yuv", ".mkv", ".png") and not is_special(path):
        raise SegcodecError(f"cannot write {path}: the extension must be .y4m, .yuv, .mkv or .png")
    if suffix == ".mkv" and format.depth == 11:
        raise SegcodecError(f"cannot write {path}: FFV1 has no 11-bit video; use .y4m or .yuv")
    with ExitStack() as stack:
        if suffix == ".png":
            from segcodec.codec.video.png import PNG_HOLDS, png_writer

            writer, holds = png_writer(path, format, overwrite), PNG_HOLDS
        else:
            file = stack.enter_context(open_output(path, overwrite=overwrite))
            if suffix == ".mkv":
                from segcodec.codec.video.matroska import matroska_holds, matroska_writer

                writer, holds = matroska_writer(file, format), matroska_holds(format)
            elif suffix == ".yuv":
                writer, holds = raw_writer(file, format), set()
            else:
                writer, holds = y4m_writer(file, format), y4m_holds(format)
        name = "Y4M on standard output" if is_pipe(path) else str(path)
        if extras:
            log.warning(f"{name} cannot hold the other tracks, chapters and tags")
        yield VideoWriter(name, format, stack.enter_context(writer), holds)
