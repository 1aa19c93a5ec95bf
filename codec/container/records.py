"""What frames groups and records alike: markers, tags and checksums. docs/container.md gives the layout."""

import zlib
from enum import IntEnum

from segcodec.codec.container.wire import Cursor, varints
from segcodec.codec.errors import SegcodecError, StreamError

CHUNK_MARKER = b"\x7f\xc3\x5a"  # its first byte is no tag
END = b"\0"
RECORD_TAGS = range(65, 127)
MAX_RECORD = 1 << 28  # bytes


class Kind(IntEnum):
    """A record's tag. A reader skips those that it does not know."""

    EXTRAS = 65
    PACKETS = 66
    INDEX = 67
    ORIGIN = 68


def checksum(data: bytes, frames: int, records: int = 0) -> bytes:
    """Of what follows so many frames, and so many records of packets since the last group.

    Starting from those counts also catches a group or record that is missing, repeated or out of order.
    """
    return zlib.crc32(data, (frames + (records << 24)) & 0xFFFFFFFF).to_bytes(4, "little")


def pack_record(kind: int, body: bytes) -> bytes:
    if len(body) > MAX_RECORD:
        raise SegcodecError(f"a stream cannot hold a packet, or attachments, of over {MAX_RECORD:,} bytes")
    return bytes([kind]) + varints(len(body)) + body


def read_record(cursor: Cursor) -> tuple[int, bytes]:
    (kind,), length = cursor.take(1), cursor.varint()
    if length > MAX_RECORD:
        raise StreamError(f"damaged: a record cannot take {length} bytes")
    return kind, cursor.take(length)
