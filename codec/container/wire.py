"""Variable-length integers, and a cursor over a file or a pipe."""

import io
from typing import BinaryIO, Self

from segcodec.codec.errors import StreamError

MAX_VARINT_BYTES = 10
_BLOCK = 1 << 16


def varints(*values: int) -> bytes:
    """Unsigned LEB128: seven bits a byte, low bits first, with the top bit set on all but the last."""
    data = bytearray()
    for value in values:
        while value >= 0x80:
            data.append(value & 0x7F | 0x80)
            value >>= 7
        data.append(value)
    return bytes(data)


def signed(value: int) -> bytes:
    """A varint of 0, -1, 1, -2 and so on, in that order."""
    return varints(2 * value if value >= 0 else -2 * value - 1)


class Cursor:
    """Reads a stream one record at a time. It keeps the record's bytes, to check or to search them."""

    def __init__(self, file: BinaryIO, start: int = 0) -> None:
        self._file = file
        self._buffer = bytearray()
        self._used = 0
        self.start = start  # the record's offset in the stream

    @classmethod
    def over(cls, data: bytes) -> Self:
        cursor = cls(io.BytesIO())
        cursor._buffer += data
        return cursor

    @property
    def position(self) -> int:
        return self.start + self._used

    def since(self, position: int) -> bytes:
        """What has been taken from a position in this record on."""
        return bytes(self._buffer[position - self.start : self._used])

    def begin_record(self) -> None:
        del self._buffer[: self._used]
        self.start += self._used
        self._used = 0

    def peek(self, count: int) -> bytes:
        """The next bytes; fewer at the end of the stream."""
        end = self._used + count
        # Block by block, so that memory follows the bytes present and not a length that they claim.
        while len(self._buffer) < end and (block := self._file.read(min(end - len(self._buffer), _BLOCK))):
            self._buffer += block
        return bytes(self._buffer[self._used : end])

    def take(self, count: int) -> bytes:
        data = self.peek(count)
        if len(data) < count:
            raise StreamError(f"the stream is cut short at byte {self.position + len(data)}")
        self._used += count
        return data

    def varint(self) -> int:
        value = 0
        for index in range(MAX_VARINT_BYTES):
            if self._used < len(self._buffer):
                byte = self._buffer[self._used]
                self._used += 1
            else:
                (byte,) = self.take(1)
            value |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                return value
        raise StreamError("a number is too long")

    def signed(self) -> int:
        value = self.varint()
        return ~(value >> 1) if value & 1 else value >> 1

    def finish(self) -> None:
        if self.peek(1):
            raise StreamError("it is longer than its fields")

    def find(self, marker: bytes, skip: int) -> bool:
        """Begin a record at the first `marker` from byte `skip` of this record on, if there is one."""
        self._used = skip
        while True:
            self.begin_record()
            window = self.peek(_BLOCK)
            found = window.find(marker)
            if found < 0 and len(window) < _BLOCK:
                return False
            self._used = found if found >= 0 else _BLOCK - len(marker)
            if found >= 0:
                self.begin_record()
                return True
