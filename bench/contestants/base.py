"""What the runner needs from an encoder."""

import hashlib
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Self

from segcodec.bench.clips import Clip
from segcodec.bench.process import Command
from segcodec.codec.errors import SegcodecError
from segcodec.codec.settings import EncoderSettings
from segcodec.codec.video import VideoFormat
from segcodec.codec.video.format import planar_layout

QPS = ("22", "27", "32", "37")
GROUP = 32  # frames in a group of VTM and VVenC; those of the other encoders divide it


@dataclass(frozen=True)
class Structure:
    """The delay and the key-frame interval, which every encoder in a benchmark shares."""

    gop: str = "random-access"
    keyint: int = 0  # 0 is one key frame
    seconds: Fraction | None = None  # in place of `keyint`, which then depends on the clip

    def __post_init__(self) -> None:
        EncoderSettings(gop=self.gop, keyint=self.keyint)

    @classmethod
    def parse(cls, gop: str, keyint: str) -> Self:
        """`keyint` is frames, as in 64, or seconds, as in 1s."""
        if re.fullmatch(r"\d{1,10}", keyint):
            return cls(gop, int(keyint))
        if re.fullmatch(r"\d{1,4}(\.\d{1,4})?s", keyint) and (seconds := Fraction(keyint[:-1])):
            return cls(gop, seconds=seconds)
        raise SegcodecError(f"--keyint takes frames, as in 64, or seconds, as in 1s, not {keyint!r}")

    def at(self, fps: Fraction) -> "Structure":
        """With seconds turned into the nearest number of whole groups, as JVET's test conditions do."""
        if self.seconds is None:
            return self
        return Structure(self.gop, GROUP * max(1, int(self.seconds * fps / GROUP + Fraction(1, 2))))

    @property
    def period(self) -> int:
        """Frames from one key frame to the next, or 0 for never."""
        return 1 if self.gop == "intra" else self.keyint

    def __str__(self) -> str:
        keyint = f"{float(self.seconds):g}s" if self.seconds else self.keyint
        return self.gop if self.gop == "intra" else f"{self.gop} keyint {keyint}"


@dataclass(frozen=True)
class Task:
    """One encode and its decode. The videos are raw YUV."""

    format: VideoFormat
    frames: int
    structure: Structure
    setting: str
    source: Path = Path("source.yuv")
    stream: Path = Path("stream")
    recon: Path = Path("recon.yuv")  # if the encoder writes this, the decoded video must equal it
    decoded: Path = Path("decoded.yuv")

    @classmethod
    def of(cls, clip: Clip, structure: Structure, setting: str) -> Self:
        return cls(clip.format, clip.frames, structure.at(clip.format.fps), setting)

    @property
    def size(self) -> str:
        return f"{self.format.width}x{self.format.height}"

    @property
    def fps(self) -> str:
        return f"{self.format.fps.numerator}/{self.format.fps.denominator}"


@dataclass(frozen=True)
class Contestant(ABC):
    label: str
    settings: tuple[str, ...]  # one for each rate

    suffix = ".bin"  # of its streams
    compiles = False  # on its first run, which must then not be timed

    @abstractmethod
    def version(self) -> str:
        """Changes whenever the same commands could give another result."""

    @abstractmethod
    def encode_command(self, task: Task) -> Command: ...

    @abstractmethod
    def decode_command(self, task: Task) -> Command: ...

    def refusal(self, format: VideoFormat) -> str:
        """Why it cannot code such a clip, or nothing."""
        return ""


def odd_chroma(format: VideoFormat) -> str:
    """The refusal of an encoder that cannot round chroma sizes up."""
    x, y = format.chroma_shift
    return "subsampled chroma needs even sizes" if format.width & x or format.height & y else ""


def digest_of(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        try:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise SegcodecError(f"cannot read {path}: {error.strerror}") from None
    return digest.hexdigest()[:16]


def named_files(words: Iterable[str]) -> list[Path]:
    """The files that flags refer to, as `--flag FILE` or `--flag=FILE`."""
    return [Path(name) for word in words if os.path.isfile(name := word.rpartition("=")[2])]


def parse_format(size: str, pix_fmt: str, fps: str = "30") -> VideoFormat:
    """A task's format, from its arguments to a worker process."""
    width, height = map(int, size.split("x"))
    layout = planar_layout(pix_fmt)
    assert layout
    return VideoFormat(width, height, *layout, Fraction(fps))
