"""What a video file holds beside its pictures: sound, subtitles, chapters, attachments and tags.

Times are in seconds on the frames' clock. Names of codecs, layouts, flags and side data are FFmpeg's, which
do not change between its versions as their numbers do.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple, Self

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.format import MAX_RATIO_TERM, check_choice

TRACK_KINDS = ("audio", "subtitle", "data")  # streams store the position, so new kinds go last
PRE_ROLL = Fraction(1, 5)  # seconds of sound that a decoder needs to settle: Opus 0.08, MP3 up to about 0.2

Tags = tuple[tuple[str, str], ...]
"""Names and values. Bytes that are not UTF-8 are held as Python's "surrogateescape" holds them."""


class Packet(NamedTuple):
    """A piece of a track, as its codec made it."""

    track: int  # the track's id
    pts: int  # in the track's time base; may be negative
    duration: int  # likewise; 0 if unknown
    data: bytes
    key: bool = True  # whether decoding can start here
    padding: int = 0  # samples at its end that are not played
    side_data: tuple[tuple[str, bytes], ...] = ()


@dataclass(frozen=True)
class Track:
    """How to decode and present a run of packets."""

    id: int
    kind: str
    codec: str
    time_base: Fraction
    offset: Fraction = Fraction(0)  # the time of a packet whose pts is 0
    extradata: bytes = b""
    language: str = ""  # ISO 639-2, such as eng
    flags: tuple[str, ...] = ()  # such as default, forced and hearing_impaired
    tags: Tags = ()
    # For sound:
    sample_rate: int = 0
    layout: str = ""  # such as stereo, 5.1(side) or "3 channels"
    priming: int = 0  # samples at its start that are not played
    sample_bits: int = 0
    block_align: int = 0
    bit_rate: int = 0

    def __post_init__(self) -> None:
        check_choice("kind of track", self.kind, TRACK_KINDS)
        for name in ("id", "sample_rate", "priming", "sample_bits", "block_align", "bit_rate"):
            check_choice(f"track's {name.replace('_', ' ')}", getattr(self, name), range(2**31))
        if self.time_base <= 0 or max(self.time_base.as_integer_ratio()) > MAX_RATIO_TERM:
            raise SegcodecError(f"a time base must be a ratio of positive 31-bit numbers: {self.time_base}")
        if self.kind == "audio" and not self.sample_rate:
            raise SegcodecError("an audio track needs a sample rate")

    def __str__(self) -> str:
        return f"{self.kind} track {self.id} ({', '.join(filter(None, [self.codec, self.language]))})"

    def time_of(self, packet: Packet) -> Fraction:
        return self.offset + packet.pts * self.time_base

    def end_of(self, packet: Packet) -> Fraction:
        return self.offset + (packet.pts + packet.duration) * self.time_base


@dataclass(frozen=True)
class Chapter:
    start: Fraction
    end: Fraction
    tags: Tags = ()  # its name is under "title"


@dataclass(frozen=True)
class Attachment:
    """A font, a cover or any other file."""

    name: str
    media_type: str
    data: bytes
    tags: Tags = ()


@dataclass(frozen=True)
class Extras:
    """All that is known before the first packet. It is false if there is nothing in it."""

    tracks: tuple[Track, ...] = ()
    chapters: tuple[Chapter, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    tags: Tags = ()
    video_tags: Tags = ()  # those of the picture's own track
    # When playing begins: below 0 if the picture starts late. Earlier sound only primes its decoder.
    start: Fraction = Fraction(0)

    def __bool__(self) -> bool:
        return self != NO_EXTRAS

    @cached_property
    def by_id(self) -> dict[int, Track]:
        return {track.id: track for track in self.tracks}

    def time_of(self, packet: Packet) -> Fraction:
        return self.by_id[packet.track].time_of(packet)

    def without(self, *, audio: bool = False, tags: bool = False) -> Self:
        """With no sound, or with no tags and no data tracks, which may hold the same dates and places."""
        unwanted = {"audio": audio, "data": tags}
        tracks = tuple(track for track in self.tracks if not unwanted.get(track.kind))
        kept = replace(self, tracks=tracks, start=self.start if tracks or self.chapters else Fraction(0))
        if tags:
            return replace(kept, tracks=tuple(replace(t, tags=()) for t in tracks), tags=(), video_tags=())
        return kept

    def starting_at(self, origin: Fraction) -> Self:
        """For the part from `origin` on, where time starts again. Its packets need no change."""

        def kept(tags: Tags) -> Tags:
            return tuple(pair for pair in tags if pair[0].lower() != "timecode")  # of the old first frame

        return replace(
            self,
            tracks=tuple(replace(track, offset=track.offset - origin) for track in self.tracks),
            chapters=tuple(
                replace(chapter, start=max(chapter.start - origin, Fraction(0)), end=chapter.end - origin)
                for chapter in self.chapters
                if chapter.end > origin or chapter.start >= origin
            ),
            tags=kept(self.tags),
            video_tags=kept(self.video_tags),
            start=Fraction(0),
        )

    def ending_at(self, end: Fraction) -> Self:
        chapters = (replace(each, end=min(each.end, end)) for each in self.chapters if each.start < end)
        return replace(self, chapters=tuple(chapters))

    def needed_from(self, time: Fraction, packets: Iterable[Packet]) -> list[Packet]:
        """Those packets that playing from `time` needs: sound with its pre-roll, and subtitles still up."""
        packets = list(packets)
        # A subtitle without a duration stays until the next.
        latest = {packet.track: packet for packet in packets if self.time_of(packet) <= time}

        def needed(packet: Packet) -> bool:
            track = self.by_id[packet.track]
            if track.kind == "subtitle" and not packet.duration and packet is latest.get(track.id):
                return True
            since = time - PRE_ROLL if track.kind == "audio" else time
            return track.end_of(packet) > since or track.time_of(packet) >= since

        return list(filter(needed, packets))


NO_EXTRAS = Extras()
