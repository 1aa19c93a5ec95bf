"""Reading a stream: in order, from a chunk on, and past damage. docs/container.md gives the layout."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import BinaryIO

from segcodec.codec.container.ends import Ends
from segcodec.codec.container.groups import Group, read_group
from segcodec.codec.container.header import read_header
from segcodec.codec.container.index import Index, Tally, pack_index
from segcodec.codec.container.records import CHUNK_MARKER, END, RECORD_TAGS, Kind, checksum, read_record
from segcodec.codec.container.tracks import check_extras, unpack_packets
from segcodec.codec.container.values import unpack_value
from segcodec.codec.container.wire import Cursor
from segcodec.codec.errors import SegcodecError, StreamError
from segcodec.codec.video.extras import NO_EXTRAS, Extras, Packet

log = logging.getLogger(__name__)

Part = Group | list[Packet]


@dataclass
class Damage:
    error: StreamError
    frame: int  # the first that follows the last intact part


class StreamReader:
    """Reads the header and the extras at once. Iterating gives each group once its checksum has passed."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.ends = Ends(file)
        self._cursor = Cursor(file)
        self.header, has_extras = read_header(self._cursor)
        self.frames = 0  # the index of the next frame
        self.origin = b""  # the body of that record, once it has been passed
        self._records = 0  # of packets, since the last group
        self._key_next = True
        self._ended = False
        self._found: list[Part] = []
        self._past_damage: tuple[int, int] | None = None  # frames and records, if the damaged part read whole
        self._skipped: set[int] = set()
        self.extras = NO_EXTRAS
        self.extras_error: StreamError | None = None  # the pictures can be read all the same
        start = self.position
        if has_extras:
            self._read_extras()
        self._first_chunk = self.position
        self._tally: Tally | None = None  # for as long as every part has been read
        if not self.extras_error:
            self._tally = Tally(self.header.format.fps, self.extras)
            self._tally.other_size = self.position - start

    @property
    def position(self) -> int:
        return self._cursor.position

    def __iter__(self) -> Iterator[Group]:
        return (part for part in self.parts() if isinstance(part, Group))

    def parts(self) -> Iterator[Part]:
        """Groups, and the packets between them."""
        if self.extras_error and self.position == self._first_chunk and not self._ended:
            self._past_damage = 0, 0
            raise self.extras_error
        while self._found or not self._ended:
            if part := self._found.pop() if self._found else self._next():
                yield part

    def parts_or_damage(self) -> Iterator[Part | Damage]:
        while True:
            try:
                yield from self.parts()
                return
            except StreamError as error:
                yield Damage(error, self.frames)
                self.resync()

    def scan(self) -> Index:
        """Read and check the whole stream."""
        for _ in self.parts():
            pass
        assert self._tally
        return self._tally.index()

    def resync(self) -> None:
        """After a StreamError: move to the next intact part that is of use, or to the end if there is none.

        That is a key group, unless there are other tracks, which go on through frames that cannot be decoded.
        """
        cursor, frames, self._tally = self._cursor, self.frames, None
        if self._past_damage and (self.extras.tracks or self.extras_error):
            self.frames, self._records = self._past_damage
            with suppress(StreamError):
                return self._keep(self._read_part())
        skip = 0  # the part that failed may itself be an intact chunk, with groups missing before it
        while cursor.find(CHUNK_MARKER, skip):
            self.frames, skip = frames, 1
            with suppress(StreamError):
                return self._keep(self._read_part(after_damage=True))
        self.frames, self._ended = frames, True

    @cached_property
    def index(self) -> Index | None:
        """That which a file stores, if it does, and if it is intact."""
        index = self.ends.index() if self.header.version > 1 else None
        return (
            index if index and (self.extras_error or len(index.tracks) == len(self.extras.tracks)) else None
        )

    def jump(self, index: Index, chunk: int) -> None:
        """Go on from the start of a chunk of a file."""
        assert self.ends.start is not None
        offset = index.offsets[chunk] if chunk else self._first_chunk
        if offset != self.position:
            self._file.seek(self.ends.start + offset)
            self._cursor, self._tally, self._found = Cursor(self._file, offset), None, []
            self.frames, self._records = index.key_frames[chunk], 0
            self._key_next, self._ended = not chunk, False

    def _keep(self, part: Part) -> None:
        self._found = [part]

    def _read_extras(self) -> None:
        cursor = self._cursor
        cursor.begin_record()
        try:
            kind, body = read_record(cursor)
            self._check_sum(cursor.start, 0, 0)
            if kind != Kind.EXTRAS:
                raise StreamError("damaged: they are missing")
            extras = unpack_value(Extras, body)
            check_extras(extras)
            self.extras = extras
        except SegcodecError as error:
            self.extras_error = StreamError(f"tracks and tags, at byte {cursor.start}: {error}")

    def _next(self) -> Part:
        self._cursor.begin_record()
        try:
            return self._read_part()
        except StreamError as error:
            raise StreamError(f"frame {self.frames}, at byte {self._cursor.start}: {error}") from None

    def _read_part(self, after_damage: bool = False) -> Part:
        """No packets, for what is neither a group nor packets."""
        cursor, start, self._past_damage = self._cursor, self.position, None
        if cursor.peek(1) == END:
            self._read_end()
            return []
        first, records = self.frames, self._records
        if cursor.peek(1) == CHUNK_MARKER[:1]:
            if cursor.take(len(CHUNK_MARKER)) != CHUNK_MARKER:
                raise StreamError("damaged: bad chunk marker")
            first, records = cursor.varint(), 0
            if first < self.frames or (first > self.frames and not after_damage):
                raise StreamError(f"damaged: the chunk here says that it starts at frame {first}")
            self._key_next = True
        if self.header.version > 1 and int.from_bytes(cursor.peek(1)) in RECORD_TAGS:
            return self._read_record(start, first, records)
        group = replace(read_group(cursor, self.header), key=self._key_next, first_frame=first, offset=start)
        self._key_next, self._past_damage = False, (group.indices.stop, 0)
        self._check_sum(start, first, records)
        self.frames, self._records = self._past_damage
        if self._tally:
            self._tally.add_group(group, self.position)
        return group

    def _read_record(self, start: int, first: int, records: int) -> list[Packet]:
        kind, body = read_record(self._cursor)
        self._past_damage = first, records + (kind == Kind.PACKETS)
        self._check_sum(start, first, 0 if kind == Kind.INDEX else records)
        self.frames, self._records = self._past_damage
        if kind == Kind.PACKETS:
            return [] if self.extras_error else self._packets(body, self.position - start)
        if kind == Kind.INDEX:
            if self._tally and body != pack_index(self._tally.index()):
                raise StreamError("damaged: the index does not match the stream")
        elif kind == Kind.ORIGIN:
            self.origin = body
        elif kind not in self._skipped:
            self._skipped.add(kind)
            log.warning(f"skipping records of kind {kind}, which this release does not know")
        return []

    def _packets(self, body: bytes, size: int) -> list[Packet]:
        try:
            packets = unpack_packets(body, self.extras)
        except SegcodecError as error:
            raise StreamError(f"damaged: in a record of packets, {error}") from None
        if self._tally:
            self._tally.add_packets(packets)
            self._tally.other_size += size
        return packets

    def _read_end(self) -> None:
        cursor = self._cursor
        cursor.take(1)
        if cursor.varint() != self.frames:
            raise StreamError("damaged: an end marker does not match the number of frames")
        if cursor.peek(1):
            raise StreamError(f"there is data after the end marker, from byte {cursor.position}")
        self._ended = True

    def _check_sum(self, start: int, frames: int, records: int) -> None:
        if checksum(self._cursor.since(start), frames, records) != self._cursor.take(4):
            raise StreamError(f"damaged: the checksum of the bytes up to {self.position} does not match")
