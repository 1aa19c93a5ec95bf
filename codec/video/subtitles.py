"""Recodes text subtitles that a file cannot hold as they are. FFmpeg decodes every kind to styled ASS."""

import logging
from dataclasses import replace
from fractions import Fraction

import av
from av.subtitles.subtitle import SubtitleSet

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.extras import Packet, Track
from segcodec.codec.video.libav import Recoding, av_packet, open_decoder

log = logging.getLogger(__name__)

_TICK = Fraction(1, 1000)
_ASS_FIELDS = 8  # before an event's text


def as_ass(track: Track) -> Recoding:
    decoder = open_decoder(track)
    if not decoder.codec.text_sub:
        raise SegcodecError("it is pictures, not text")

    def convert(packet: Packet | None) -> list[Packet]:
        if packet is None:
            return []
        try:
            cue = decoder.decode2(av_packet(packet, track.time_base))
        except av.FFmpegError:
            log.warning(f"the subtitle of {track} at {float(track.time_of(packet)):.1f} s cannot be read")
            return []
        if not cue:
            return []
        start = round(Fraction(cue.pts, av.time_base) / _TICK) + cue.start_display_time
        duration = max(cue.end_display_time - cue.start_display_time, 0)
        return [Packet(track.id, start, duration, line.ass) for line in cue]

    header = decoder.subtitle_header or b""
    return Recoding(replace(track, codec="ass", time_base=_TICK, extradata=header), convert)


def as_mov_text(track: Track) -> Recoding:
    """It shows one text at a time, so those that overlap become lines of one."""
    ass = as_ass(track)
    codec = av.CodecContext.create("mov_text", "w")
    codec.subtitle_header, codec.time_base = ass.track.extradata, _TICK
    codec.open()
    showing: list[Packet] = []
    now = 0

    def advance(until: int | None) -> list[Packet]:
        nonlocal now, showing
        made = []
        while showing and (until is None or now < until):
            end = min(each.pts + each.duration for each in showing)
            end = end if until is None else min(end, until)
            if end > now:
                others = (each.data.split(b",", _ASS_FIELDS)[-1] for each in showing[1:])
                cue = SubtitleSet.create(rb"\N{\r}".join([showing[0].data, *others]), 0, end - now)
                made.append(Packet(track.id, now, end - now, bytes(codec.encode_subtitle(cue))))
                now = end
            showing = [each for each in showing if each.pts + each.duration > now]
        return made

    def convert(packet: Packet | None) -> list[Packet]:
        nonlocal now
        made = []
        for event in ass.convert(packet):
            made += advance(event.pts)
            now = max(now, event.pts)
            showing.append(event)
        return made if packet else advance(None)

    return Recoding(replace(ass.track, codec="mov_text", extradata=codec.extradata or b""), convert)
