"""The records that hold sound, subtitles and other tracks. docs/container.md gives the layout."""

import heapq
from collections.abc import Iterable, Iterator

from segcodec.codec.container.values import pack_value, read_value
from segcodec.codec.container.wire import Cursor, varints
from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.extras import Extras, Packet

_BATCH = 1 << 20  # bytes of packets, after which another record starts
_MAX_TIME = 2**32  # seconds, as for frames
_Details = tuple[bool, int, tuple[tuple[str, bytes], ...]]  # a packet's key, padding and side_data
_PLAIN = True, 0, ()

# The low bits of a packet's size say which fields follow it.
_GAP = 1  # it does not start where the one before ends
_DURATION = 2  # it does not last as long as the one before
_DETAILS = 4
_FLAG_BITS = 3


def check_extras(extras: Extras) -> None:
    if len(extras.by_id) < len(extras.tracks):
        raise SegcodecError("two tracks have the same id")
    times = [extras.start, *(time for chapter in extras.chapters for time in (chapter.start, chapter.end))]
    if any(abs(time) >= _MAX_TIME for time in [*times, *(track.offset for track in extras.tracks)]):
        raise SegcodecError("the time of a chapter or a track is out of range")


def _check_run(extras: Extras, number: int, run: list[Packet]) -> None:
    if number not in extras.by_id:
        raise SegcodecError(f"there are packets of track {number}, which is not described")
    most = min(int(_MAX_TIME / extras.by_id[number].time_base), 2**61)
    for packet in run:
        if not (abs(packet.pts) < most and 0 <= packet.duration < most and 0 <= packet.padding < 2**31):
            raise SegcodecError(f"a packet of {extras.by_id[number]} has a time or a duration out of range")


def batches(packets: Iterable[Packet]) -> Iterator[list[Packet]]:
    batch, size = list[Packet](), 0
    for packet in packets:
        if batch and size + len(packet.data) > _BATCH:
            yield batch
            batch, size = [], 0
        batch.append(packet)
        size += len(packet.data) + 1
    yield from [batch] * bool(batch)


def pack_packets(packets: list[Packet], extras: Extras) -> bytes:
    runs: dict[int, list[Packet]] = {}
    for packet in packets:
        runs.setdefault(packet.track, []).append(packet)
    parts = []
    for number, run in runs.items():
        _check_run(extras, number, run)
        parts.append(varints(number, len(run)))
        end = duration = 0
        for packet in run:
            details = packet.key, packet.padding, packet.side_data
            fields = {
                _GAP: pack_value(int, packet.pts - end) if packet.pts != end else b"",
                _DURATION: varints(packet.duration) if packet.duration != duration else b"",
                _DETAILS: pack_value(_Details, details) if details != _PLAIN else b"",
            }
            flags = sum(flag for flag, data in fields.items() if data)
            parts += [varints(len(packet.data) << _FLAG_BITS | flags), *fields.values(), packet.data]
            end, duration = packet.pts + packet.duration, packet.duration
    return b"".join(parts)


def unpack_packets(body: bytes, extras: Extras) -> list[Packet]:
    """Each track's in their own order, and the tracks merged by time."""
    cursor, runs = Cursor.over(body), dict[int, list[Packet]]()
    while cursor.peek(1):
        number, run = cursor.varint(), []
        end = duration = 0
        for _ in range(cursor.varint()):
            flags = cursor.varint()
            pts = end + (cursor.signed() if flags & _GAP else 0)
            duration = cursor.varint() if flags & _DURATION else duration
            details = read_value(_Details, cursor) if flags & _DETAILS else _PLAIN
            run.append(Packet(number, pts, duration, cursor.take(flags >> _FLAG_BITS), *details))
            end = pts + duration
        _check_run(extras, number, run)
        runs.setdefault(number, []).extend(run)
    return list(heapq.merge(*runs.values(), key=extras.time_of))
