"""The packet of one frame in live coding. docs/live.md gives the layout."""

import zlib
from dataclasses import dataclass

from segcodec.codec.container.checksums import picture_crc
from segcodec.codec.container.header import Header, pack_header, read_header
from segcodec.codec.container.wire import Cursor, varints
from segcodec.codec.errors import StreamError
from segcodec.codec.video.format import Frame

FRAMING = 9  # bytes, roughly, beside the payload and a key frame's header


@dataclass(frozen=True)
class LivePacket:
    number: int
    start: int | Header  # the number of the frame that it goes on from or, in a key frame, the header
    payload: bytes
    picture_check: bytes


def picture_check(frame: Frame) -> bytes:
    return (picture_crc([frame]) & 0xFFFF).to_bytes(2, "little")


def _checksum(data: bytes) -> bytes:
    """It starts from 1, or a run of zeros would pass."""
    return zlib.crc32(data, 1).to_bytes(4, "little")


def pack_live(packet: LivePacket) -> bytes:
    start = packet.start
    head = varints(0) + pack_header(start) if isinstance(start, Header) else varints(packet.number - start)
    data = varints(packet.number) + head + packet.picture_check + packet.payload
    return data + _checksum(data)


def unpack_live(data: bytes) -> LivePacket | None:
    """None if it is damaged. One that is intact and still cannot be read raises StreamError."""
    if len(data) <= 4 or _checksum(data[:-4]) != data[-4:]:
        return None
    cursor = Cursor.over(data[:-4])
    number, back = cursor.varint(), cursor.varint()
    if back > number:
        raise StreamError(f"frame {number} cannot go on from {back} frames earlier")
    cursor.begin_record()
    start, check = number - back if back else read_header(cursor)[0], cursor.take(2)
    return LivePacket(number, start, data[cursor.position : -4], check)
