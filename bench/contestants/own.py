"""segcodec, through its command line."""

import os
from dataclasses import dataclass
from importlib.metadata import version
from itertools import pairwise

from segcodec.bench.contestants.base import Contestant, Task, digest_of, named_files
from segcodec.bench.process import Command, python_module
from segcodec.codec.encoder.jobs.identity import code_and_weights
from segcodec.codec.errors import SegcodecError

_RESERVED = ("--qp", "-o", "--output", "--recon", "--frames", "--seek", "--size", "--pix-fmt", "--fps")


@dataclass(frozen=True)
class Segcodec(Contestant):
    flags: tuple[str, ...] = ()  # for `segcodec encode`

    suffix = ".sgc"
    compiles = True

    def __post_init__(self) -> None:
        for flag in self.flags:
            if (name := flag.partition("=")[0]) in _RESERVED:
                raise SegcodecError(
                    f"the benchmark sets {name} itself; choose QPs as in segcodec@22,27,32,37"
                )

    def version(self) -> str:
        libraries = ", ".join(f"{name} {version(name)}" for name in ("numba", "numpy"))
        variables = sorted(
            f", {name}={value}"
            for name, value in os.environ.items()
            if name.startswith(("NUMBA_", "SEGCODEC_")) and "CACHE" not in name
        )
        code = digest_of([*code_and_weights(), *named_files(self.flags)])
        return f"segcodec {version('segcodec')} (code {code}), {libraries}{''.join(variables)}"

    def encode_command(self, task: Task) -> Command:
        return [
            *python_module("segcodec.cli"),
            *("encode", task.source, "-o", task.stream, "--recon", task.recon),
            *("--size", task.size, "--pix-fmt", task.format.pix_fmt, "--fps", task.fps),
            *("--qp", task.setting, "--gop", task.structure.gop, "--keyint", task.structure.keyint),
            *("--threads", 1, *self.flags),
        ]

    def decode_command(self, task: Task) -> Command:
        words = [word for flag in self.flags for word in flag.split("=", 1)]
        shared = [word for pair in pairwise(words) if pair[0] in ("--model", "--device") for word in pair]
        return [
            *python_module("segcodec.cli"),
            "decode",
            task.stream,
            "-o",
            task.decoded,
            "--threads",
            1,
            *shared,
        ]
