"""A stream's summary: counted as it is written or read, and stored at the end of a long one."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import accumulate

from segcodec.codec.container.groups import Group
from segcodec.codec.container.values import pack_value, unpack_value
from segcodec.codec.errors import StreamError
from segcodec.codec.video.extras import Extras, Packet

INDEXED_SIZE = 1 << 17  # bytes. A shorter stream is read through in a few milliseconds


@dataclass(frozen=True)
class TrackTotals:
    packets: int = 0
    size: int = 0  # bytes
    # In whole seconds, from the first frame of the group that a packet is stored before:
    early: int = 0  # to the latest end of any packet
    late: int = 0  # back to the earliest start


@dataclass(frozen=True)
class Index:
    chunks: tuple[tuple[int, int], ...]  # each one's frames and bytes. The first starts at byte 0
    times: tuple[Fraction, ...] = ()  # of each chunk's first frame and of the last frame, if the rate varies
    final_duration: Fraction = Fraction(0)  # 0 is one period of the frame rate
    tracks: tuple[TrackTotals, ...] = ()  # in the order of their descriptions
    other_size: int = 0  # bytes in the records of extras and packets

    @cached_property
    def key_frames(self) -> tuple[int, ...]:
        return tuple(accumulate((frames for frames, _ in self.chunks), initial=0))[:-1]

    @cached_property
    def offsets(self) -> tuple[int, ...]:
        """Of each chunk, and of the end of the last."""
        return tuple(accumulate((size for _, size in self.chunks), initial=0))

    @cached_property
    def frames(self) -> int:
        return sum(frames for frames, _ in self.chunks)

    def last_time(self, fps: Fraction) -> Fraction:
        return self.times[-1] if self.times else (self.frames - 1) / fps

    def duration(self, fps: Fraction) -> Fraction:
        return self.last_time(fps) + (self.final_duration or 1 / fps)

    def chunk_of(self, frame: int) -> int:
        return bisect_right(self.key_frames, frame) - 1

    def start_of(self, chunk: int, fps: Fraction) -> Fraction:
        return self.times[chunk] if self.times else self.key_frames[chunk] / fps

    def chunk_at(self, time: Fraction, fps: Fraction) -> int:
        """The last that starts by then, or else the first."""
        chunks = range(len(self.chunks))
        return max(bisect_right(chunks, time, key=lambda chunk: self.start_of(chunk, fps)) - 1, 0)


def pack_index(index: Index) -> bytes:
    """It ends with its length, so that it can be found from the end of a file."""
    data = pack_value(Index, index)
    return data + (len(data) + 4).to_bytes(4, "little")


def unpack_index(body: bytes) -> Index:
    index: Index = unpack_value(Index, body[:-4])
    if (
        not index.chunks
        or any(not 0 < frames < size for frames, size in index.chunks)
        or len(index.times) not in (0, len(index.chunks) + 1)
        or min((index.final_duration, *index.times)) < 0
    ):
        raise StreamError("damaged: the index is not of any stream")
    return index


class Tally:
    """Builds the index from all of a stream's parts, in their order."""

    def __init__(self, fps: Fraction, extras: Extras) -> None:
        self._fps, self._extras = fps, extras
        self._chunks: list[tuple[int, int]] = []
        self._starts: list[Fraction] = []
        self._variable = False
        self._last: Group | None = None
        self._end = 0  # of the last group, in bytes
        self._tracks = dict.fromkeys(extras.by_id, TrackTotals())
        self._unplaced: dict[int, tuple[Fraction, Fraction]] = {}  # the times of packets since the last group
        self._showing: dict[int, Fraction] = {}  # the place of a subtitle that stays up until the next
        self.other_size = 0

    def add_packets(self, packets: list[Packet]) -> None:
        for number in {packet.track for packet in packets}:
            run = [packet for packet in packets if packet.track == number]
            track, totals = self._extras.by_id[number], self._tracks[number]
            size = totals.size + sum(len(packet.data) for packet in run)
            self._tracks[number] = replace(totals, packets=totals.packets + len(run), size=size)
            first = track.time_of(min(run, key=lambda packet: packet.pts))
            last = track.end_of(max(run, key=lambda packet: packet.pts + packet.duration))
            if number in self._showing:
                self._reach(number, self._showing.pop(number), [first])
            earlier = self._unplaced.get(number, (first, last))
            self._unplaced[number] = min(first, earlier[0]), max(last, earlier[1])
            if track.kind == "subtitle" and not run[-1].duration:
                self._showing[number] = self._last_start

    def add_group(self, group: Group, end: int) -> None:
        self._last = replace(group, payloads=[b""] * len(group.payloads))
        if group.key:
            self._starts.append(self._last_start)
        frames, size = (0, 0) if group.key else self._chunks.pop()
        self._chunks.append((frames + len(group.payloads), size + end - self._end))
        self._variable, self._end = self._variable or bool(group.times), end
        self._place_packets()

    def index(self) -> Index:
        if not self._last:
            return Index(())
        self._place_packets()
        last = self._last.time_of(self._last.indices[-1], self._fps)
        for number, place in self._showing.items():
            self._reach(number, place, [last])
        return Index(
            tuple(self._chunks),
            (*self._starts, last) if self._variable else (),
            self._last.duration or Fraction(0),
            tuple(self._tracks.values()),
            self.other_size,
        )

    @property
    def _last_start(self) -> Fraction:
        return self._last.time_of(self._last.first_frame, self._fps) if self._last else Fraction(0)

    def _place_packets(self) -> None:
        while self._unplaced:
            number, times = self._unplaced.popitem()
            self._reach(number, self._last_start, times)

    def _reach(self, number: int, place: Fraction, times: Iterable[Fraction]) -> None:
        totals, offsets = self._tracks[number], [time - place for time in times]
        early, late = math.ceil(max(offsets)), math.ceil(-min(offsets))
        self._tracks[number] = replace(totals, early=max(early, totals.early), late=max(late, totals.late))
