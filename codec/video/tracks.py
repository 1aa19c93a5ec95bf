"""Reads all but the pictures from a container: its extras, and its other tracks' packets."""

import re
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import av
from av.bitstream import BitStreamFilterContext
from av.stream import Discard, Disposition

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.extras import Attachment, Chapter, Extras, Packet, Tags, Track
from segcodec.codec.video.libav import fraction, open_decoder, plain_packet

# These describe the old file's making, and would be false of any other.
_STALE_TAGS = re.compile(
    r"(major_brand|minor_version|compatible_brands|encoder|software|vendor_id|alpha_mode|handler_name|"
    r"duration|bps|number_of_frames|number_of_bytes|_statistics_\w+|variant_bitrate|itunsmpb)(-\w+)?",
    re.IGNORECASE,
)
_COVER_KINDS = {"mjpeg": "jpeg"}
_BREAK = Fraction(1, 4)  # seconds by which a track's time must fall to be taken for a new start
_NEAR = 2  # seconds within which a track's break and the picture's are the same one
_PACKET_COST = 200  # bytes that holding a packet takes, beside its data


@dataclass
class _Lane:
    """One track, and its packets that have been read but not handed on."""

    track: Track
    start: Fraction | None  # the timestamp at which it begins to play
    packets: deque[Packet] = field(default_factory=deque)
    read_to: int | None = None  # the end of the last packet read
    playing: bool = False  # whether a packet has been read that the file's edits do not hide
    last: Packet | None = None  # the last handed on
    shift: int = 0  # what mends the breaks so far
    unwrap: Any = None  # takes the ADTS header from AAC, as other containers want

    def is_at_break(self) -> bool:
        fall = self.last.pts - self.packets[0].pts - self.shift if self.last else 0
        return fall * self.track.time_base > _BREAK

    def next_stamp(self) -> Fraction:
        """When the first packet is due. At a break, that is once the picture has surely passed its own."""
        if self.last and self.is_at_break():
            return self.last.pts * self.track.time_base + _NEAR
        return (self.packets[0].pts + self.shift) * self.track.time_base


class OtherTracks:
    """Collects packets as they are read, and hands them on in order of time."""

    def __init__(self, container: Any, picture: Any) -> None:
        self.held = 0  # bytes
        self.left_out: list[str] = []
        self._container, self._picture = container, picture
        self._lanes: dict[int, _Lane] = {}
        self._attachments: list[Attachment] = []
        self._covers: dict[int, Any] = {}
        for stream in container.streams:
            if stream.index != picture.index:
                self._adopt(stream)

    def __bool__(self) -> bool:
        return bool(self._lanes)

    @property
    def started(self) -> bool:
        """Whether every description is complete. That of AAC may need its first packet."""
        lanes = (lane for lane in self._lanes.values() if lane.track.codec == "aac")
        return all(lane.track.extradata or lane.read_to is not None for lane in lanes)

    @property
    def end(self) -> Fraction:
        """The timestamp that reading has reached."""
        return max((lane.read_to or 0) * lane.track.time_base for lane in self._lanes.values())

    def _adopt(self, stream: Any) -> None:
        if stream.type == "attachment":
            self._attach(stream, stream.data, "attachment", "application/octet-stream")
        elif stream.disposition & Disposition.attached_pic:
            if not stream.disposition & Disposition.timed_thumbnails:
                self._covers[stream.index] = stream
                return
            self.left_out.append("the chapters' pictures")
        elif stream.type == "data" and (stream.discard == Discard.all or "timecode" in stream.metadata):
            pass  # FFmpeg has made chapters, or a tag of the picture, from it
        elif track := _track(stream):
            start = None if stream.start_time is None else stream.start_time * track.time_base
            self._lanes[stream.index] = _Lane(track, start)
            return
        else:
            name = stream.name or stream.metadata.get("handler_name", "of an unknown kind")
            name = "".join(filter(str.isprintable, name)).strip()
            self.left_out.append(f"{stream.type} track {stream.index} ({name})")
        stream.discard = Discard.all

    def _attach(self, stream: Any, data: bytes, name: str, media_type: str) -> None:
        tags = dict(_tags(stream.metadata))
        name, media_type = tags.pop("filename", name), tags.pop("mimetype", media_type)
        self._attachments.append(Attachment(name, media_type, data, tuple(tags.items())))

    def stop(self) -> None:
        """Spare the demuxer from reading them."""
        for index in self._lanes:
            self._container.streams[index].discard = Discard.all
        self._lanes, self.held = {}, 0

    def add(self, packet: Any) -> None:
        if cover := self._covers.pop(packet.stream_index, None):
            codec = cover.cctx.codec.canonical_name if cover.cctx else "unknown"
            kind = _COVER_KINDS.get(codec, codec)
            self._attach(cover, bytes(packet), f"cover.{kind.replace('jpeg', 'jpg')}", f"image/{kind}")
        lane = self._lanes.get(packet.stream_index)
        if lane is None or not packet.size or (packet.is_discard and lane.playing):
            return
        lane.playing |= not packet.is_discard
        if lane.read_to is None and lane.track.codec == "aac" and not lane.track.extradata:
            lane.unwrap = BitStreamFilterContext("aac_adtstoasc", packet.stream)
        if lane.unwrap:
            with suppress(av.FFmpegError):  # a damaged packet stays as it is
                [packet] = lane.unwrap.filter(packet)
        pts = next(each for each in (packet.pts, packet.dts, lane.read_to, 0) if each is not None)
        plain = plain_packet(packet, lane.track.id, pts)
        if lane.read_to is None and (extradata := dict(plain.side_data).get("new_extradata")):
            lane.track, plain = replace(lane.track, extradata=extradata), plain._replace(side_data=())
        lane.read_to = pts + plain.duration
        lane.packets.append(plain)
        self.held += len(plain.data) + _PACKET_COST

    def take(self, until: Fraction | None, shifts: Collection[Fraction]) -> Iterator[Packet]:
        """The packets up to a timestamp, or all. `shifts` moved the picture's stamps at its breaks."""
        while lanes := [lane for lane in self._lanes.values() if lane.packets]:
            lane = min(lanes, key=_Lane.next_stamp)
            if until is not None and lane.next_stamp() > until:
                return
            if lane.last and lane.is_at_break():
                tick, end = lane.track.time_base, lane.last.pts + lane.last.duration
                gapless = end - lane.packets[0].pts
                shift = min((round(each / tick) for each in shifts), key=lambda each: abs(each - gapless))
                in_step = abs(shift - gapless) * tick < _NEAR or (
                    lane.track.kind != "audio" and shift > gapless
                )
                lane.shift = shift if in_step else gapless
            packet = lane.packets.popleft()
            self.held -= len(packet.data) + _PACKET_COST
            lane.last = packet._replace(pts=packet.pts + lane.shift)
            yield lane.last

    def extras(self, origin: Fraction) -> Extras:
        """With times that count from the timestamp `origin`."""
        chapters = tuple(
            Chapter(
                each["start"] * each["time_base"] - origin,
                max(each["start"], each["end"]) * each["time_base"] - origin,
                _tags(each["metadata"]),
            )
            for each in self._container.chapters()
        )
        starts = [lane.start - origin for lane in self._lanes.values() if lane.start is not None]
        return Extras(
            tuple(replace(lane.track, offset=-origin) for lane in self._lanes.values()),
            chapters,
            tuple(self._attachments),
            _tags(self._container.metadata),
            _tags(self._picture.metadata),
            min([Fraction(0), *starts, *(chapter.start for chapter in chapters)]),
        )


def _track(stream: Any) -> Track | None:
    """None if FFmpeg does not tell enough to put it in another file."""
    codec, tick = stream.cctx, fraction(stream.time_base)
    tags = dict(_tags(stream.metadata))
    language = tags.pop("language", "")
    flags = tuple(str(flag.name) for flag in stream.disposition)
    if tick and stream.type == "data" and stream.name:
        tags |= {name: value for name, value in stream.metadata.items() if name == "handler_name"}
        return Track(stream.index, "data", stream.name, tick, language=language, tags=tuple(tags.items()))
    if not tick or codec is None or stream.type not in ("audio", "subtitle"):
        return None
    sound: dict[str, Any] = {}
    if stream.type == "audio":
        if not codec.sample_rate or not codec.channels:
            return None
        sound = {
            "sample_rate": codec.sample_rate,
            "layout": codec.layout.name,
            "priming": max(codec.initial_padding, 0),
            "sample_bits": codec.bits_per_raw_sample,
            "block_align": codec.block_align,
            "bit_rate": min(codec.bit_rate or 0, 2**31 - 1),
        }
    name, extradata = codec.codec.canonical_name, codec.extradata or b""
    track = Track(
        stream.index,
        stream.type,
        name,
        tick,
        Fraction(0),
        extradata,
        language,
        flags,
        tuple(tags.items()),
        **sound,
    )
    return track if _is_complete(track, codec) else None


def _is_complete(track: Track, codec: Any) -> bool:
    """Whether the description serves a decoder as well as the file does. Later, the file may be gone."""
    try:
        open_decoder(track)
    except SegcodecError:
        with suppress(av.FFmpegError):
            codec.open()
            return False
    return True


def _tags(metadata: Mapping[str, str]) -> Tags:
    return tuple(
        (name, value)
        for name, value in metadata.items()
        if not _STALE_TAGS.fullmatch(name) and (name, value) != ("language", "und")
    )
