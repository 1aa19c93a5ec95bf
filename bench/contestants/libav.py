"""x264, x265 and SVT-AV1, from the FFmpeg in PyAV's wheel, tuned for PSNR and on one thread."""

import json
from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import av

from segcodec.bench.contestants import libav_worker
from segcodec.bench.contestants.base import Contestant, Structure, Task, digest_of, odd_chroma
from segcodec.bench.process import Command, python_module
from segcodec.codec.errors import SegcodecError
from segcodec.codec.video import VideoFormat
from segcodec.codec.video.format import check_choice

_X26X_PRESETS = tuple("ultrafast superfast veryfast faster fast medium slow slower veryslow placebo".split())


def libav_version() -> str:
    worker = digest_of([Path(libav_worker.__file__)])
    return f"PyAV {av.__version__}, FFmpeg {av.ffmpeg_version_info} (wrapper {worker})"


def libav_decode_command(demuxer: str, task: Task) -> Command:
    worker = python_module(libav_worker.__name__)
    return [*worker, "decode", demuxer, task.stream, task.decoded, task.size, task.format.pix_fmt]


@dataclass(frozen=True)
class Libav(Contestant):
    preset: str = "medium"
    parameters: tuple[str, ...] = ()  # the encoder's own, as key=value; they override ours

    library: ClassVar[str]
    demuxer: ClassVar[str]
    presets: ClassVar[tuple[str, ...]] = _X26X_PRESETS
    default_preset: ClassVar[str] = "medium"
    default_settings: ClassVar[tuple[str, ...]] = ("19", "24", "29", "34")
    min_side: ClassVar[int] = 1

    def __post_init__(self) -> None:
        check_choice(f"preset of {self.library}", self.preset, self.presets)
        for parameter in self.parameters:
            if "=" not in parameter or parameter.startswith("-"):
                raise SegcodecError(f"{self.library} takes parameters as key=value, not {parameter!r}")

    @abstractmethod
    def options(self, structure: Structure) -> dict[str, str]:
        """FFmpeg's options, other than the preset and the CRF."""

    def version(self) -> str:
        return f"{self.library} in {libav_version()}"

    def refusal(self, format: VideoFormat) -> str:
        if format.pix_fmt not in {known.name for known in av.Codec(self.library, "w").video_formats or ()}:
            return f"it has no {format.pix_fmt}"
        if min(format.width, format.height) < self.min_side:
            return f"it needs {self.min_side} samples a side"
        return odd_chroma(format)

    def encode_command(self, task: Task) -> Command:
        options = {"preset": self.preset, "crf": task.setting} | self.options(task.structure)
        return [
            *python_module(libav_worker.__name__),
            *("encode", self.library, json.dumps(options), task.source, task.stream),
            *(task.size, task.format.pix_fmt, task.fps),
        ]

    def decode_command(self, task: Task) -> Command:
        return libav_decode_command(self.demuxer, task)

    def _joined(self, parameters: list[str]) -> str:
        return ":".join([*parameters, *self.parameters])


class X264(Libav):
    library, demuxer, suffix = "libx264", "h264", ".264"

    def options(self, structure: Structure) -> dict[str, str]:
        parameters = [f"keyint={structure.period or 'infinite'}", "scenecut=0", "threads=1"]
        if structure.gop == "low-delay":
            parameters += ["bframes=0", "rc-lookahead=0", "sync-lookahead=0", "mbtree=0", "force-cfr=1"]
        return {"tune": "psnr", "x264-params": self._joined(parameters)}


class X265(Libav):
    library, demuxer, suffix = "libx265", "hevc", ".265"
    min_side = 16

    def options(self, structure: Structure) -> dict[str, str]:
        parameters = [f"keyint={structure.period or -1}", "scenecut=0", "info=0"]
        parameters += ["pools=none", "frame-threads=1", "log-level=error"]
        if structure.gop == "low-delay":
            parameters += ["bframes=0", "b-adapt=0", "rc-lookahead=0", "cutree=0"]
        return {"tune": "psnr", "x265-params": self._joined(parameters)}


class SvtAv1(Libav):
    library, demuxer, suffix = "libsvtav1", "obu", ".obu"
    presets = tuple(map(str, range(12)))  # it takes 12 and 13, but runs 11 for them
    default_preset = "6"
    default_settings = ("22", "34", "46", "58")
    min_side = 4

    def options(self, structure: Structure) -> dict[str, str]:
        parameters = ["tune=1", f"keyint={structure.period or -1}", "lp=1"]
        if structure.gop == "low-delay":
            parameters += ["pred-struct=1", "lookahead=0", "hierarchical-levels=2"]  # its best depth here
        return {"svtav1-params": self._joined(parameters)}
