"""The videos that are measured: where they are, and what they hold."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

from segcodec.codec import SegcodecError, Video, VideoFormat, create_video, open_video
from segcodec.codec.video.format import Frame
from segcodec.codec.video.rawname import RAW_SUFFIXES

_SELF_DESCRIBING = frozenset(".y4m .mkv .mp4 .m4v .mov .avi .webm .ts .mpg .mxf .nut .ivf".split())
VIDEO_SUFFIXES = _SELF_DESCRIBING | RAW_SUFFIXES


@dataclass(frozen=True)
class Source:
    """A video file and how to read it. The size and pixel format are for raw files only."""

    path: Path
    size: tuple[int, int] | None = None
    pix_fmt: str | None = None
    fps: Fraction | None = None
    frames: int | None = None
    model: str | None = None  # for a stream that needs one

    @classmethod
    def raw(cls, path: Path, format: VideoFormat) -> "Source":
        return cls(path, (format.width, format.height), format.pix_fmt, format.fps)

    def video(self) -> AbstractContextManager[Video]:
        raw = self.path.suffix.lower() not in {*_SELF_DESCRIBING, ".sgc"}
        size, pix_fmt = (self.size, self.pix_fmt) if raw else (None, None)
        return open_video(
            self.path, size=size, pix_fmt=pix_fmt, fps=self.fps, frames=self.frames, model=self.model
        )

    @contextmanager
    def open(self) -> Iterator[tuple[VideoFormat, Iterator[Frame]]]:
        """The layout without metadata, and the frames without times: all that a benchmark codes."""
        with self.video() as video:
            found = video.format
            format = VideoFormat(found.width, found.height, found.chroma, found.depth, found.fps)
            yield format, (tuple(frame) for frame in video)


@dataclass(frozen=True)
class Clip:
    name: str
    group: str  # the class that it is averaged in; empty for none
    source: Source
    format: VideoFormat
    frames: int
    digest: str  # of the format and every sample

    @classmethod
    def read(cls, source: Source, name: str, group: str = "") -> "Clip":
        with source.open() as (format, frames):
            digest = hashlib.sha256(f"{format.width} {format.height} {format.pix_fmt} {format.fps}".encode())
            count = 0
            for frame in frames:
                count += 1
                for plane in frame:
                    digest.update(plane.tobytes())
        if not count:
            raise SegcodecError(f"{source.path} has no frames")
        return cls(printable(name), printable(group), source, format, count, digest.hexdigest())

    def kbps(self, size: int) -> float:
        return float(size * 8 * self.format.fps / self.frames / 1000)

    def bpp(self, size: int) -> float:
        return size * 8 / (self.frames * self.format.width * self.format.height)


def write_video(path: Path, format: VideoFormat, frames: Iterable[Frame]) -> None:
    with create_video(path, format, overwrite=True) as video:
        for frame in frames:
            video.write(frame)


def videos_under(folder: Path) -> list[Path]:
    """The video files in a folder and below it, hidden ones aside."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in VIDEO_SUFFIXES
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def find_clips(paths: Iterable[Path], source: Callable[[Path], Source] = Source) -> list[Clip]:
    """The named files, and the videos in the named folders. A video's folder is then its class."""
    groups: dict[Path, str] = {}
    for path in paths:
        if not path.is_dir():
            groups.setdefault(path.absolute(), "")
        elif videos := videos_under(path):
            groups |= {video.absolute(): video.parent.resolve().name for video in videos}
        else:
            raise SegcodecError(f"there is no video in {path}")
    return [Clip.read(source(path), path.stem, group) for path, group in groups.items()]


def with_distinct_names(clips: list[Clip]) -> list[Clip]:
    """Clips that share a name are called by their paths instead."""
    uses = Counter(clip.name.casefold() for clip in clips)
    renamed = [
        replace(clip, name=printable(str(clip.source.path))) if uses[clip.name.casefold()] > 1 else clip
        for clip in clips
    ]
    for name, count in Counter(clip.name for clip in renamed).items():
        if count > 1:
            raise SegcodecError(f"{name} is given twice")
    return renamed


def printable(text: str) -> str:
    """Text with control characters and undecodable bytes spelled out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
