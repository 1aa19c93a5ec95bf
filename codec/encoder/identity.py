"""Telling whether two processes would encode alike."""

import zlib
from functools import cache
from pathlib import Path

import segcodec.codec
import segcodec.kernels


@cache
def release() -> str:
    """A checksum of the codec's source and weights."""
    checksum = 0
    for package in (segcodec.codec, segcodec.kernels):
        for path in sorted(Path(package.__path__[0]).rglob("*")):
            if path.suffix in (".py", ".safetensors"):
                checksum = zlib.crc32(path.read_bytes(), checksum)
    return f"{checksum:08x}"
