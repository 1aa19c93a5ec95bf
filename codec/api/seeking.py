"""Finding the parts of a stream that a span of its frames needs."""

import logging
from collections.abc import Iterable, Iterator
from fractions import Fraction

from segcodec.codec.container import Group, StreamReader
from segcodec.codec.container.index import Index, TrackTotals
from segcodec.codec.container.reading import Damage, Part
from segcodec.codec.video.clip import Span
from segcodec.codec.video.extras import PRE_ROLL, Packet

log = logging.getLogger(__name__)

USUAL_LATENESS = 10  # seconds for which a stream with no index is searched for packets, past their picture


def chunk_with_packets(index: Index, fps: Fraction, time: Fraction, tracks: Iterable[TrackTotals]) -> int:
    """The first that may hold a packet which playing from `time` needs."""
    early = max((track.early for track in tracks), default=0)
    return index.chunk_at(min(time, index.last_time(fps)) - PRE_ROLL - early, fps)


def needed_parts(reader: StreamReader, span: Span, with_packets: bool) -> Iterator[Part | Damage]:
    """From the last key group at or before the span's start, to the last group that its end needs.

    Also the packets around those, and the damage that costs the span anything.
    """
    fps = reader.header.format.fps
    if span.seek and (index := reader.index):
        chunk = index.chunk_of(span.seek)
        if with_packets:
            chunk = chunk_with_packets(index, fps, index.start_of(chunk, fps), index.tracks)
        reader.jump(index, chunk)
    parts = (part for part in reader.parts_or_damage() if with_packets or not isinstance(part, list))
    for part in _from_key_before(span.seek, parts, reader) if span.seek else parts:
        yield part
        if span.stop is None or not isinstance(part, Group) or part.is_open:
            continue
        if part.indices.stop >= span.stop:
            if with_packets:
                last = max(span.stop - 1, part.first_frame)
                yield from _late_packets(parts, part.time_of(last, fps) + part.duration_of(last, fps), reader)
            return


def _from_key_before(
    seek: int, parts: Iterator[Part | Damage], reader: StreamReader
) -> Iterator[Part | Damage]:
    held: list[Part | Damage] = []
    for part in parts:
        if isinstance(part, Group) and part.key and part.first_frame <= seek:
            held = _left_for(part, held, reader)
        held.append(part)
        if isinstance(part, Group) and part.indices.stop > seek:
            yield from held
            yield from parts
            return
    yield from (part for part in held if isinstance(part, Damage))


def _left_for(key: Group, earlier: list[Part | Damage], reader: StreamReader) -> list[Part | Damage]:
    """What still matters of the parts before a key group."""
    own: list[Part | Damage] = []
    for damage in (part for part in earlier if isinstance(part, Damage)):
        if reader.extras.tracks and damage.frame == key.first_frame:
            own.append(damage)
        elif reader.extras.tracks:
            _warn_of(damage)
    packets = (packet for part in earlier if isinstance(part, list) for packet in part)
    return [*own, reader.extras.needed_from(key.time_of(key.first_frame, reader.header.format.fps), packets)]


def _late_packets(
    parts: Iterator[Part | Damage], end: Fraction, reader: StreamReader
) -> Iterator[list[Packet]]:
    late = max(track.late for track in reader.index.tracks) if reader.index else USUAL_LATENESS
    for part in parts:
        if isinstance(part, Damage):
            _warn_of(part)
        elif isinstance(part, list):
            yield [packet for packet in part if reader.extras.time_of(packet) < end]
        elif part.time_of(part.first_frame, reader.header.format.fps) - late >= end:
            return


def _warn_of(damage: Damage) -> None:
    log.warning(f"{damage.error}; no wanted frame is there, but some sound or subtitles may have been")
