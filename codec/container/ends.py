"""What can be learnt of a stream from the end of its file, without reading it through."""

import os
import re
from contextlib import suppress
from functools import cached_property
from typing import BinaryIO

from segcodec.codec.container.index import Index, unpack_index
from segcodec.codec.container.records import END, Kind, checksum
from segcodec.codec.container.wire import MAX_VARINT_BYTES, Cursor, varints
from segcodec.codec.errors import StreamError


class Ends:
    """The stream starts where the file stands, and nothing here moves it. Of a pipe, all is None."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.start = file.tell() if getattr(file, "seekable", bool)() else None

    @cached_property
    def size(self) -> int | None:
        if self.start is None:
            return None
        here = self._file.tell()
        self._file.seek(0, os.SEEK_END)
        size = self._file.tell() - self.start
        self._file.seek(here)
        return size

    @cached_property
    def frames(self) -> int | None:
        """What the end marker says. Nothing has checked it."""
        found = re.search(rb"\0([\x80-\xff]*[\0-\x7f])\Z", self._last_bytes(len(END) + MAX_VARINT_BYTES))
        return Cursor.over(found[1]).varint() if found else None

    def index(self) -> Index | None:
        if not self.frames or not self.size:
            return None
        after = 4 + len(END + varints(self.frames))  # its checksum, and the end marker
        length = int.from_bytes(self._last_bytes(after + 4, 4), "little")
        head = bytes([Kind.INDEX]) + varints(length)
        whole = len(head) + length + after
        if whole > self.size or self._last_bytes(whole, len(head)) != head:
            return None
        data = self._last_bytes(whole)
        if checksum(data[:-after], self.frames) == data[-after:][:4]:
            with suppress(StreamError):
                index = unpack_index(data[len(head) : -after])
                if index.frames == self.frames and index.offsets[-1] <= self.size - whole:
                    return index
        return None

    def _last_bytes(self, distance: int, count: int | None = None) -> bytes:
        if self.start is None or self.size is None:
            return b""
        here = self._file.tell()
        self._file.seek(self.start + max(self.size - distance, 0))
        data = Cursor(self._file).peek(count or distance)
        self._file.seek(here)
        return data
