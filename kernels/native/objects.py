"""The files of the cache: an object file, and then a CRC-32 of its name and its bytes.

The linker trusts what it is given, so a file cut short by a crash or a full disk must never reach it.
"""

import os
import zlib
from pathlib import Path

_CHECKSUM_BYTES = 4


def _checksum(path: Path, code: bytes) -> bytes:
    return zlib.crc32(code, zlib.crc32(path.name.encode())).to_bytes(_CHECKSUM_BYTES, "little")


def write_object(path: Path, code: bytes) -> None:
    partial = path.with_name(f"{os.getpid()}.partial")
    partial.write_bytes(code + _checksum(path, code))
    partial.replace(path)


def read_object(path: Path) -> bytes | None:
    """None if the file is missing or damaged."""
    try:
        data = path.read_bytes()
    except OSError:
        return None
    code = data[:-_CHECKSUM_BYTES]
    return code if data[-_CHECKSUM_BYTES:] == _checksum(path, code) else None
