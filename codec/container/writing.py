"""Writing a stream, from front to back. docs/container.md gives the layout."""

from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction
from typing import BinaryIO

from segcodec.codec.container.groups import MAX_GROUP, Group, pack_group, storable
from segcodec.codec.container.header import Header, pack_header
from segcodec.codec.container.index import INDEXED_SIZE, Index, Tally, pack_index
from segcodec.codec.container.records import CHUNK_MARKER, END, Kind, checksum, pack_record
from segcodec.codec.container.tracks import batches, check_extras, pack_packets
from segcodec.codec.container.values import pack_value
from segcodec.codec.container.wire import varints
from segcodec.codec.video.extras import NO_EXTRAS, Extras, Packet


class StreamWriter:
    """Writes the header at once, then each group. The stream is complete only after `finish`."""

    def __init__(self, file: BinaryIO, header: Header, extras: Extras = NO_EXTRAS) -> None:
        self._file, self._header, self._extras = file, header, extras
        self.frames = 0
        self.size = 0
        self._records = 0  # of packets, since the last group
        self._tally = Tally(header.format.fps, extras)
        check_extras(extras)
        self._emit(pack_header(header, bool(extras)))
        if extras:
            self._tally.other_size += self.write_record(Kind.EXTRAS, pack_value(Extras, extras))

    def write(self, group: Group, packets: Iterable[Packet] = ()) -> Group:
        """Writes the packets and then the group, which it returns as a reader will give it."""
        if not 1 <= len(group.payloads) <= MAX_GROUP or not (group.key or self.frames):
            raise ValueError(f"a group has 1 to {MAX_GROUP} frames, and a stream starts with a key group")
        group = replace(
            group,
            first_frame=self.frames,
            times=storable(group.times) if group.times else None,
            duration=max(*storable([group.duration]), Fraction(1, 10**9)) if group.duration else None,
        )
        marker = CHUNK_MARKER + varints(self.frames) if group.key and self.frames else b""
        if self._write_packets(packets, marker):
            marker = b""
        self._seal(marker + pack_group(group), self._records)
        self._tally.add_group(group, self.size)
        self.frames, self._records = group.indices.stop, 0
        return group

    def write_record(self, kind: int, body: bytes) -> int:
        """Returns its size."""
        if self._header.version == 1:
            raise ValueError("version 1 has no records")
        return self._seal(pack_record(kind, body), self._records)

    def finish(self, packets: Iterable[Packet] = (), origin: bytes = b"") -> Index:
        """`packets` are those that follow the last frame."""
        self._write_packets(packets, b"")
        if origin:
            self.write_record(Kind.ORIGIN, origin)
        index = self._tally.index()
        # The index also counts the packets, and so shows whether a last record of them is missing.
        if (self.size > INDEXED_SIZE or index.tracks) and self.frames and self._header.version > 1:
            self._seal(pack_record(Kind.INDEX, pack_index(index)), 0)
        self._emit(END + varints(self.frames))
        return index

    def _write_packets(self, packets: Iterable[Packet], marker: bytes) -> bool:
        """Whether there were any, and so the marker has been written."""
        for batch in batches(packets):
            record = pack_record(Kind.PACKETS, pack_packets(batch, self._extras))
            self._tally.other_size += self._seal(marker * (not self._records) + record, self._records)
            self._tally.add_packets(batch)
            self._records += 1
        return self._records > 0

    def _seal(self, data: bytes, records: int) -> int:
        return self._emit(data + checksum(data, self.frames, records))

    def _emit(self, data: bytes) -> int:
        self._file.write(data)
        self._file.flush()  # a decoder may be waiting at the other end of a pipe
        self.size += len(data)
        return len(data)
