"""The checksum of a group's pictures, of which each frame's part can be worked out on its own thread."""

from collections.abc import Iterable
from functools import cache
from typing import Self

import numpy as np
from zlib_ng import zlib_ng  # ten times as fast as zlib, which took a thirtieth of decoding

from segcodec.codec.video.format import Frame

# CRC-32 works on polynomials over GF(2), with x**0 in the highest bit.
_MODULUS = 0xEDB88320
_ONE = 1 << 31


class SummedFrame(tuple[np.ndarray, ...]):
    """A frame with its own CRC-32, so its samples must not change."""

    crc: int

    def __new__(cls, planes: Frame) -> Self:
        frame = super().__new__(cls, planes)
        frame.crc = 0
        for plane in frame:
            frame.crc = zlib_ng.crc32(
                np.ascontiguousarray(plane, plane.dtype.newbyteorder("<")).data, frame.crc
            )
        return frame


def _product(a: int, b: int) -> int:
    product = 0
    for power in range(32):
        product ^= b * (a >> 31 - power & 1)
        b = b >> 1 ^ _MODULUS * (b & 1)
    return product


@cache
def _delay(bits: int) -> int:
    """x**bits: the factor by which a CRC counts when so many bits follow what it covers."""
    if bits < 2:
        return _ONE >> bits
    return _product(_delay(bits // 2), _delay(bits - bits // 2))


def picture_crc(frames: Iterable[Frame]) -> int:
    """CRC-32 of frames as a raw planar little-endian file would hold them."""
    crc = 0
    for frame in frames:
        own = frame if isinstance(frame, SummedFrame) else SummedFrame(frame)
        crc = _product(crc, _delay(8 * sum(plane.nbytes for plane in frame))) ^ own.crc
    return crc
