"""Writes lossless FFV1, and the other tracks, in Matroska (RFC 9559).

The elements are written here because PyAV's muxer cannot be given HDR metadata, and rounds times to
milliseconds.
"""

import heapq
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from itertools import count
from typing import BinaryIO

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.ebml import UNKNOWN_SIZE, elements, opening
from segcodec.codec.video.extras import Extras, Packet, Track
from segcodec.codec.video.format import Frame, VideoFormat
from segcodec.codec.video.libav import Recoding, recodings
from segcodec.codec.video.matroska_head import (
    NANOSECONDS,
    PICTURE_TRACK,
    SITINGS,
    TICKS,
    holds_track,
    segment_contents,
    segment_info,
)
from segcodec.codec.video.pixels import intra_codec, to_picture
from segcodec.codec.video.sound import as_pcm
from segcodec.codec.video.subtitles import as_ass

_ROUNDING = Fraction(1, 1000)  # seconds by which a file's clock may miss the exact priming
_KEY = 0x80  # a simple block's flag
_MAX_TRACKS = 2**14 - 2  # what a number of two bytes holds


def matroska_holds(format: VideoFormat) -> set[str]:
    unsited = set() if format.chroma_siting in SITINGS else {"chroma_siting"}
    return {"times", "tracks", *format.metadata} - unsited


@contextmanager
def matroska_writer(file: BinaryIO, name: str, format: VideoFormat, extras: Extras) -> Iterator["_Writer"]:
    def recode(track: Track) -> Recoding:
        if track.kind == "data":
            raise SegcodecError("Matroska has no data tracks")
        if holds_track(track):
            return Recoding(track)
        return as_pcm(track, extras.start) if track.kind == "audio" else as_ass(track)

    if len(extras.tracks) >= _MAX_TRACKS:
        raise SegcodecError(f"{name} cannot hold {len(extras.tracks)} tracks")
    writer = _Writer(file, format, extras, recodings(name, extras.tracks, recode))
    yield writer
    writer.finish()


class _Writer:
    """Each block has a cluster of its own, as a block's time can be only 32,767 ticks from its cluster's."""

    def __init__(
        self, file: BinaryIO, format: VideoFormat, extras: Extras, plans: dict[int, Recoding]
    ) -> None:
        self._file, self._format, self._plans = file, format, plans
        self._extras = replace(extras, tracks=tuple(plan.track for plan in plans.values()))
        self._numbers = dict(zip(plans, count(PICTURE_TRACK + 1)))
        self._codec = intra_codec("ffv1", "w", format, format.pix_fmt)
        self._codec.options = {
            "level": "1",
            "coder": "range_tab",
        }  # level 3 cannot slice the smallest pictures
        # The head waits until playing begins, to say how much sound comes before that.
        self._early: list[Packet] | None = []
        self._delays = {
            track.id: Fraction(track.priming, track.sample_rate or 1) for track in self._extras.tracks
        }
        # Blocks of delayed sound wait here, so that clusters rise in time: (ticks, order, block).
        self._blocks: list[tuple[int, int, bytes]] = []
        self._order = count()
        self._cues = bytearray()
        self._start = self._position = 0  # of the segment in the file, and of the next byte in the segment
        self._picture_end = self._end = self._next_cue = 0  # ticks

    def __call__(self, frame: Frame, time: Fraction) -> None:
        self._begin()
        ticks, duration = self._ticks(time), self._format.duration_of(frame)
        self._flush(ticks)
        if ticks >= self._next_cue:
            place = elements(CueTrack=PICTURE_TRACK, CueClusterPosition=self._position)
            self._cues.extend(elements(CuePoint=elements(CueTime=ticks, CueTrackPositions=place)))
            self._next_cue = ticks + TICKS
        (packet,) = self._codec.encode(to_picture(frame, self._format))
        self._picture_end = self._ticks(time + duration)
        stated = None if duration * self._format.fps == 1 else self._picture_end - ticks
        self._write_cluster(ticks, _block(PICTURE_TRACK, bytes(packet), True, BlockDuration=stated))

    def write_packet(self, packet: Packet) -> None:
        if plan := self._plans.get(packet.track):
            for each in plan.convert(packet):
                self._add(each)

    def finish(self) -> None:
        for plan in self._plans.values():
            for each in plan.convert(None):
                self._add(each)
        self._begin()
        self._flush(None)
        if self._file.seekable() and self._cues:
            size = self._position + self._file.write(elements(Cues=bytes(self._cues)))
            info = segment_info(self._extras, float(max(self._picture_end, self._end)), self._position)
            self._file.seek(self._start)
            self._file.write(opening("Segment", size) + info)

    def _ticks(self, time: Fraction) -> int:
        return max(0, round((time - self._extras.start) * TICKS))

    def _begin(self) -> None:
        if self._early is None:
            return
        early, self._early = self._early, None
        file, extras = self._file, self._extras
        for packet in early:
            if extras.by_id[packet.track].kind == "audio":
                before = extras.start - extras.time_of(packet)
                if before > self._delays[packet.track] + _ROUNDING:
                    self._delays[packet.track] = before
        file.write(elements(EBML=elements(DocType="matroska", DocTypeVersion=4, DocTypeReadVersion=2)))
        # A pipe cannot be revisited, so it goes without a size, a duration and an index.
        self._start = file.tell() if file.seekable() else 0
        file.write(opening("Segment", UNKNOWN_SIZE))
        info = segment_info(extras, 0.0, 0) if file.seekable() else segment_info(extras, None, None)
        self._position = file.write(info + segment_contents(self._format, extras, self._delays))
        for packet in early:
            self._queue(packet)

    def _add(self, packet: Packet) -> None:
        time = self._extras.time_of(packet)
        # A second's grace, as converted tracks come a little late.
        if self._early is not None and time < self._extras.start + 1:
            self._early.append(packet)
            return
        self._begin()
        self._queue(packet)
        self._flush(self._ticks(time))

    def _queue(self, packet: Packet) -> None:
        track, data = self._extras.by_id[packet.track], packet.data
        ticks, end = (
            self._ticks(track.time_of(packet) + self._delays[track.id]),
            self._ticks(track.end_of(packet)),
        )
        if track.codec == "webvtt":
            side_data = dict(packet.side_data)
            data = b"\n".join(
                [side_data.get("webvtt_identifier", b""), side_data.get("webvtt_settings", b""), data]
            )
        block = _block(
            self._numbers[track.id],
            data,
            packet.key,
            BlockDuration=max(end - ticks, 0) if track.kind == "subtitle" and packet.duration else None,
            DiscardPadding=round(packet.padding * NANOSECONDS / (track.sample_rate or 1)) or None,
        )
        heapq.heappush(self._blocks, (ticks, next(self._order), block))
        self._end = max(self._end, end)

    def _flush(self, until: int | None) -> None:
        while self._blocks and (until is None or self._blocks[0][0] <= until):
            ticks, _, block = heapq.heappop(self._blocks)
            self._write_cluster(ticks, block)

    def _write_cluster(self, ticks: int, block: bytes) -> None:
        self._position += self._file.write(elements(Cluster=elements(Timestamp=ticks) + block))


def _block(track: int, data: bytes, key: bool, **details: int | None) -> bytes:
    """At its cluster's time."""
    number = (0x80 | track).to_bytes(1) if track < 0x7F else (0x4000 | track).to_bytes(2)
    if stated := elements(**details):
        return elements(BlockGroup=elements(Block=number + bytes(3) + data) + stated)
    return elements(SimpleBlock=number + bytes([0, 0, _KEY * key]) + data)
