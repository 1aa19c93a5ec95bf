"""A stream: the header, groups of coded frames, and an end marker. docs/container.md gives the layout."""

import math
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import BinaryIO

import numpy as np

from segcodec.codec.container.header import Header, pack_header, read_header
from segcodec.codec.container.wire import Cursor, varints
from segcodec.codec.errors import StreamError
from segcodec.codec.video.format import Frame

MAX_GROUP = 64
CHUNK_MARKER = b"\x7f\xc3\x5a"  # its first byte is no group's tag
_END = b"\0"
_TIMED = 0x80


@dataclass
class Group:
    """Coded frames, in coding order, that decode to as many displayed frames."""

    key: bool  # starts a closed chunk
    payloads: list[bytes]
    picture_crc: int = 0  # picture_crc() of the decoded frames
    times: list[Fraction] | None = None  # seconds, in display order; None at a constant rate
    # Where the reader found it: the display index of its first frame, and its first byte.
    first_frame: int = field(default=0, compare=False)
    offset: int = field(default=0, compare=False)

    @property
    def place(self) -> str:
        last = self.first_frame + len(self.payloads) - 1
        return f"frames {self.first_frame} to {last}, at byte {self.offset}"


def picture_crc(frames: Iterable[Frame]) -> int:
    """CRC-32 of frames as a raw planar little-endian file would hold them."""
    crc = 0
    for frame in frames:
        for plane in frame:
            crc = zlib.crc32(np.ascontiguousarray(plane, plane.dtype.newbyteorder("<")).data, crc)
    return crc


def _record_crc(record: bytes, first_frame: int) -> bytes:
    # Starting from the frame index also catches a group that is missing, repeated or out of order.
    return zlib.crc32(record, first_frame & 0xFFFFFFFF).to_bytes(4, "little")


class StreamWriter:
    """Writes the header at once, then each group. The stream is complete only after `finish`."""

    def __init__(self, file: BinaryIO, header: Header) -> None:
        self._file = file
        self.frames = 0
        self.size = 0
        self._emit(pack_header(header))

    def write(self, group: Group) -> None:
        count = len(group.payloads)
        if not 1 <= count <= MAX_GROUP or not (group.key or self.frames):
            raise ValueError(f"a group has 1 to {MAX_GROUP} frames, and a stream starts with a key group")
        record = CHUNK_MARKER + varints(self.frames) if group.key and self.frames else b""
        record += bytes([count | (_TIMED if group.times else 0)])
        if group.times:
            rate = math.lcm(*(time.denominator for time in group.times))
            rate = rate if rate < 2**32 else 10**9  # times from floats are rounded to nanoseconds
            ticks = [0, *(round(time * rate) for time in group.times)]
            record += varints(rate, *(after - before for before, after in pairwise(ticks)))
        record += varints(*map(len, group.payloads)) + b"".join(group.payloads)
        record += group.picture_crc.to_bytes(4, "little")
        self._emit(record + _record_crc(record, self.frames))
        self.frames += count

    def finish(self) -> None:
        self._emit(_END + varints(self.frames))

    def _emit(self, data: bytes) -> None:
        self._file.write(data)
        self._file.flush()  # a decoder may be waiting at the other end of a pipe
        self.size += len(data)


class StreamReader:
    """Reads the header at once. Iterating gives each group once its checksum has passed."""

    def __init__(self, file: BinaryIO) -> None:
        self._cursor = Cursor(file)
        self.header = read_header(self._cursor)
        self.frames = 0  # the index of the next frame
        self._ended = False
        self._found: list[Group] = []
        # Far above what noise costs at QP 0, with room for the padding of a thin picture.
        format = self.header.format
        self._max_payload = 16 * (format.width + 128) * (format.height + 128)

    @property
    def position(self) -> int:
        return self._cursor.position

    def __iter__(self) -> Iterator[Group]:
        while not self._ended:
            group = self._found.pop() if self._found else self._read_record()
            if group:
                yield group

    def resync(self) -> None:
        """After a StreamError: move to the next intact key group, or to the end if there is none."""
        skip = 0  # the record that failed may itself be an intact chunk, with groups missing before it
        while self._cursor.find(CHUNK_MARKER, skip):
            try:
                self._found = [self._read_group(after_damage=True)]
                return
            except StreamError:
                skip = 1
        self._ended = True

    def _read_record(self) -> Group | None:
        cursor = self._cursor
        cursor.begin_record()
        try:
            if cursor.peek(1) != _END:
                return self._read_group()
            cursor.take(1)
            if cursor.varint() != self.frames:
                raise StreamError("damaged: an end marker does not match the number of frames")
            if cursor.peek(1):
                raise StreamError(f"there is data after the end marker, from byte {cursor.position}")
        except StreamError as error:
            raise StreamError(f"frame {self.frames}, at byte {cursor.start}: {error}") from None
        self._ended = True
        return None

    def _read_group(self, after_damage: bool = False) -> Group:
        cursor = self._cursor
        first = self.frames
        marked = cursor.peek(1) == CHUNK_MARKER[:1]
        if marked:
            if cursor.take(len(CHUNK_MARKER)) != CHUNK_MARKER:
                raise StreamError("damaged: bad chunk marker")
            first = cursor.varint()
            if first < self.frames or (first > self.frames and not after_damage):
                raise StreamError(f"damaged: the chunk here says that it starts at frame {first}")
        (tag,) = cursor.take(1)
        count = tag & ~_TIMED
        if not 1 <= count <= MAX_GROUP:
            raise StreamError(f"damaged: a group cannot have {count} frames")
        times = self._read_times(count) if tag & _TIMED else None
        sizes = [cursor.varint() for _ in range(count)]
        if max(sizes) > self._max_payload:
            raise StreamError(f"damaged: a frame cannot take {max(sizes)} bytes")
        payloads = [cursor.take(size) for size in sizes]
        pictures = int.from_bytes(cursor.take(4), "little")
        if _record_crc(cursor.record, first) != cursor.take(4):
            raise StreamError(f"damaged: the checksum of the bytes up to {cursor.position} does not match")
        self.frames = first + count
        return Group(marked or first == 0, payloads, pictures, times, first, cursor.start)

    def _read_times(self, count: int) -> list[Fraction]:
        rate = self._cursor.varint()
        steps = [self._cursor.varint() for _ in range(count)]
        if not rate:
            raise StreamError("damaged: its clock has no rate")
        return [Fraction(ticks, rate) for ticks in accumulate(steps)]
