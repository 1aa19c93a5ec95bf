"""Telling whether two processes would encode alike."""

import zlib
from functools import cache
from importlib.resources import files
from pathlib import Path


def code_and_weights() -> list[Path]:
    return [
        path
        for package in ("segcodec.kernels", "segcodec.codec", "segcodec.cli")
        for path in sorted(Path(str(files(package))).rglob("*"))
        if path.suffix in (".py", ".safetensors")
    ]


@cache
def release() -> str:
    return f"{zlib.crc32(b''.join(path.read_bytes() for path in code_and_weights())):08x}"
