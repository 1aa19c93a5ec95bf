"""Recodes text subtitles that a file cannot hold as they are. FFmpeg decodes every kind to styled ASS."""

import logging
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any

import av

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.extras import Packet, Track
from segcodec.codec.video.libav import Recoding, av_packet, open_decoder

log = logging.getLogger(__name__)


def as_ass(track: Track) -> Recoding:
    decoder = _text_decoder(track)
    return _recoding(track, decoder, "ass", decoder.subtitle_header, lambda cue: [line.ass for line in cue])


def as_mov_text(track: Track) -> Recoding:
    decoder = _text_decoder(track)
    codec = av.CodecContext.create("mov_text", "w")
    codec.subtitle_header, codec.time_base = decoder.subtitle_header, Fraction(1, 1000)
    codec.open()
    return _recoding(
        track, decoder, "mov_text", codec.extradata, lambda cue: [bytes(codec.encode_subtitle(cue))]
    )


def _text_decoder(track: Track) -> Any:
    decoder = open_decoder(track)
    if not decoder.codec.text_sub:
        raise SegcodecError("it is pictures, not text")
    return decoder


def _recoding(
    track: Track, decoder: Any, codec: str, extradata: bytes | None, encode: Callable[[Any], list[bytes]]
) -> Recoding:
    def convert(packet: Packet | None) -> list[Packet]:
        if packet is None:
            return []
        try:
            cue = decoder.decode2(av_packet(packet, track.time_base))
            texts = encode(cue) if cue else []
        except av.FFmpegError:
            log.warning(f"the subtitle of {track} at {float(track.time_of(packet)):.1f} s cannot be read")
            return []
        return [
            Packet(track.id, cue.pts + 1000 * cue.start_display_time, _duration(cue), text) for text in texts
        ]

    new = replace(track, codec=codec, time_base=Fraction(1, av.time_base), extradata=extradata or b"")
    return Recoding(new, convert)


def _duration(cue: Any) -> int:
    """In microseconds."""
    return 1000 * max(cue.end_display_time - cue.start_display_time, 0)
