"""VVenC and HM, from the user's executables. FFmpeg decodes their streams."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from segcodec.bench.contestants.base import (
    GROUP,
    Contestant,
    Structure,
    Task,
    digest_of,
    named_files,
    odd_chroma,
)
from segcodec.bench.contestants.libav import libav_decode_command, libav_version
from segcodec.bench.process import Command
from segcodec.codec.errors import SegcodecError
from segcodec.codec.video import VideoFormat
from segcodec.codec.video.format import check_choice

_VVENC_ADDITIONAL: dict[str, tuple[str, ...]] = {
    "random-access": (),
    "low-delay": ("GOPSize=8", "PicReordering=0", "MCTF=0"),
    "intra": ("GOPSize=1", "MCTF=0"),
}


def find_executable(name: str) -> Path:
    path = shutil.which(name)
    if not path:
        raise SegcodecError(f"{name} is not an executable file, here or on the PATH")
    return Path(path).absolute()


@dataclass(frozen=True)
class Executable(Contestant):
    executable: Path
    flags: tuple[str, ...]  # the executable's own; they override ours

    def version(self) -> str:
        digest = digest_of([self.executable, *named_files(self.flags)])
        return f"{self.executable.name} ({digest}), decoded by {libav_version()}"


@dataclass(frozen=True)
class Vvenc(Executable):
    """vvencapp."""

    preset: str

    suffix = ".266"

    def __post_init__(self) -> None:
        check_choice("preset of VVenC", self.preset, ("faster", "fast", "medium", "slow", "slower"))

    def refusal(self, format: VideoFormat) -> str:
        if format.pix_fmt not in ("yuv420p", "yuv420p10le"):
            return f"it has no {format.pix_fmt}"
        return odd_chroma(format)

    def encode_command(self, task: Task) -> Command:
        # A period of 0 would mean one second, so one key frame is a period longer than the clip.
        period = task.structure.period or GROUP * (task.frames // GROUP + 1)
        delay = ["--refreshtype", "0"] if task.structure.gop == "low-delay" else []
        theirs, flags = self._split_flags()
        additional = [*_VVENC_ADDITIONAL[task.structure.gop], *theirs]
        return [
            *(self.executable, "--input", task.source, "--output", task.stream, "--size", task.size),
            *("--format", "yuv420" if task.format.depth == 8 else "yuv420_10", "--fps", task.fps),
            *("--preset", self.preset, "--qp", task.setting, "--qpa", 0, "--threads", 0),
            *("--intraperiod", period, *delay, *flags),
            *(("--additional", ":".join(additional)) if additional else ()),
        ]

    def _split_flags(self) -> tuple[list[str], list[str]]:
        """The values of --additional, of which vvencapp would keep only the last, and the other flags."""
        values, others, words = [], [], iter(self.flags)
        for word in words:
            name, sign, value = word.partition("=")
            if name.lower() == "--additional":
                values.append(value if sign else next(words, ""))
            else:
                others.append(word)
        return values, others

    def decode_command(self, task: Task) -> Command:
        return libav_decode_command("vvc", task)


@dataclass(frozen=True)
class Hm(Executable):
    """TAppEncoder. The first flag is its configuration file, which sets the GOP and the tools."""

    suffix = ".265"

    def check_structure(self, structure: Structure) -> None:
        config = Path(self.flags[0])
        if not config.is_file():
            raise SegcodecError(f"HM's configuration file {config} does not exist")
        entries = re.findall(rb"(?m)^\s*Frame\d+\s*:\s*[IPB]\s+(\d+)", config.read_bytes())
        order = [int(position) for position in entries]
        gop = "intra" if not order else "low-delay" if order == sorted(order) else "random-access"
        if gop != structure.gop:
            raise SegcodecError(f"{config} is for {gop}, but the benchmark's --gop is {structure.gop}")
        if order and (keyint := GROUP if structure.seconds else structure.keyint) % len(order):
            raise SegcodecError(
                f"HM needs --keyint to be a multiple of {len(order)}, the GOP size in {config}; "
                f"{keyint} is not"
            )

    def refusal(self, format: VideoFormat) -> str:
        return odd_chroma(format)

    def encode_command(self, task: Task) -> Command:
        format = task.format
        options = {
            "InputFile": task.source,
            "BitstreamFile": task.stream,
            "ReconFile": os.devnull,
            "SourceWidth": format.width,
            "SourceHeight": format.height,
            "InputBitDepth": format.depth,
            "InputChromaFormat": format.chroma,
            "FrameRate": max(1, round(format.fps)),
            "FramesToBeEncoded": task.frames,
            "ConformanceWindowMode": 1,
            "IntraPeriod": task.structure.period or -1,
            "QP": task.setting,
        }
        config, *flags = self.flags
        return [
            self.executable,
            "-c",
            config,
            *(f"--{name}={value}" for name, value in options.items()),
            *flags,
        ]

    def decode_command(self, task: Task) -> Command:
        return libav_decode_command("hevc", task)
