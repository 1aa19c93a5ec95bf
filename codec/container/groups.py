"""Groups of coded frames, and their times. docs/container.md gives the layout."""

import math
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import accumulate, pairwise

from segcodec.codec.container.header import Header
from segcodec.codec.container.wire import Cursor, varints
from segcodec.codec.errors import StreamError

MAX_GROUP = 64
_TIMED = 0x80  # added to the number of frames; alone, it starts a duration
_OPEN = bytes([_TIMED + MAX_GROUP + 1])  # no tag
_NANOSECONDS = 10**9


@dataclass
class Group:
    """Coded frames, in coding order, that decode to as many displayed frames."""

    key: bool  # starts a chunk
    payloads: list[bytes]
    picture_crc: int = 0  # picture_crc() of the decoded frames
    times: list[Fraction] | None = None  # seconds, in display order; None at a constant rate
    # Where the reader found it: the display index of its first frame, and its first byte.
    first_frame: int = field(default=0, compare=False)
    offset: int = field(default=0, compare=False)
    duration: Fraction | None = None  # of its last frame, if that is not one period of the frame rate
    is_open: bool = False  # refers to the key frame that follows, which is a group by itself

    @property
    def indices(self) -> range:
        return range(self.first_frame, self.first_frame + len(self.payloads))

    @property
    def place(self) -> str:
        return f"frames {self.first_frame} to {self.indices[-1]}, at byte {self.offset}"

    def time_of(self, index: int, fps: Fraction) -> Fraction:
        """When the stream's frame of that index is shown."""
        return self.times[index - self.first_frame] if self.times else index / fps

    def duration_of(self, index: int, fps: Fraction) -> Fraction:
        if index == self.indices[-1]:
            return self.duration or 1 / fps
        return self.time_of(index + 1, fps) - self.time_of(index, fps)


def storable(times: list[Fraction]) -> list[Fraction]:
    """Times with no common clock, as those from floats, are rounded to nanoseconds. They still rise."""
    if math.lcm(*(time.denominator for time in times)) < 2**32:
        return times
    ticks = accumulate((round(time * _NANOSECONDS) for time in times), lambda last, own: max(last + 1, own))
    return [Fraction(each, _NANOSECONDS) for each in ticks]


def pack_group(group: Group) -> bytes:
    """Its times must be `storable`."""
    data = _OPEN * group.is_open
    data += bytes([_TIMED]) + _pack_times([group.duration]) if group.duration else b""
    data += bytes([len(group.payloads) | (_TIMED if group.times else 0)])
    data += _pack_times(group.times) if group.times else b""
    data += varints(*map(len, group.payloads)) + b"".join(group.payloads)
    return data + group.picture_crc.to_bytes(4, "little")


def read_group(cursor: Cursor, header: Header) -> Group:
    """All but its place in the stream."""
    if is_open := header.version > 1 and cursor.peek(1) == _OPEN:
        cursor.take(1)
    (tag,), duration = cursor.take(1), None
    if tag == _TIMED and header.version > 1:
        (duration,), (tag,) = _read_times(cursor, 1), cursor.take(1)
    count = tag & ~_TIMED
    if not 1 <= count <= MAX_GROUP:
        raise StreamError(f"damaged: a group cannot have {count} frames")
    times = _read_times(cursor, count) if tag & _TIMED else None
    sizes = [cursor.varint() for _ in range(count)]
    # Far above what noise costs at QP 0, with room for the padding of a thin picture.
    if max(sizes) > 16 * (header.format.width + 128) * (header.format.height + 128):
        raise StreamError(f"damaged: a frame cannot take {max(sizes)} bytes")
    payloads = [cursor.take(size) for size in sizes]
    crc = int.from_bytes(cursor.take(4), "little")
    return Group(False, payloads, crc, times, duration=duration, is_open=is_open)


def _pack_times(times: list[Fraction]) -> bytes:
    rate = math.lcm(*(time.denominator for time in times))
    return varints(rate, *(int((after - before) * rate) for before, after in pairwise([Fraction(0), *times])))


def _read_times(cursor: Cursor, count: int) -> list[Fraction]:
    rate = cursor.varint()
    steps = [cursor.varint() for _ in range(count)]
    if not rate:
        raise StreamError("damaged: its clock has no rate")
    return [Fraction(ticks, rate) for ticks in accumulate(steps)]
