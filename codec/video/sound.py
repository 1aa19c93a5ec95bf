"""Decodes a track's packets to samples, and recodes sound that a file cannot hold as it is."""

import logging
from dataclasses import replace
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.codec.context import Flags

from segcodec.codec.video.extras import Packet, Track
from segcodec.codec.video.libav import Recoding, av_packet, failing_as, open_decoder, plain_packet

log = logging.getLogger(__name__)

Samples = tuple[Fraction, np.ndarray]
"""The time of the first, and an array of (samples, channels)."""

_GAP = Fraction(1, 50)  # seconds by which a timestamp must differ from the count of samples to be believed
_PCM = {"s16": "pcm_s16le", "s32": "pcm_s32le", "flt": "pcm_f32le", "dbl": "pcm_f64le"}
_AAC_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
_AAC_BITS = {"mono": 128_000, "stereo": 256_000, "5.1": 512_000}  # a second, at 48 kHz


class SoundDecoder:
    """Decodes one run of packets. After a seek, make another. Samples before `since` are dropped."""

    def __init__(
        self,
        track: Track,
        sample_rate: int = 48000,
        layout: str = "stereo",
        sample_format: str = "s16",
        since: Fraction | None = None,
    ) -> None:
        self._track, self._since = track, since
        self._rate, self._output = sample_rate, (sample_format, layout, sample_rate)
        self._codec = open_decoder(track)
        self._resampler: Any = None
        self._input: tuple[object, ...] = ()
        self._taken = self._given = Fraction(0)  # the times up to which the resampler has
        self._damaged = False

    def decode(self, packet: Packet | None) -> list[Samples]:
        """None gives what is left. A damaged packet leaves a gap."""
        track, runs = self._track, []
        try:
            frames = self._codec.decode(av_packet(packet, track.time_base) if packet else None)
        except av.FFmpegError:
            if not self._damaged:
                log.warning(f"{track} has damaged packets, which are left silent")
            frames, self._damaged = [], True
        for frame in frames:
            time = self._taken if frame.pts is None else track.offset + frame.pts * track.time_base
            kind = frame.format.name, frame.layout.name, frame.sample_rate
            if kind != self._input or abs(time - self._taken) > _GAP:
                runs += self._resample(None)
                self._resampler, self._input = av.AudioResampler(*self._output), kind
                self._taken = self._given = time
            self._taken += Fraction(frame.samples, frame.sample_rate)
            frame.pts = None
            runs += self._resample(frame)
        return runs if packet else runs + self._resample(None)

    def _resample(self, frame: Any) -> list[Samples]:
        runs = []
        with failing_as(f"cannot convert {self._track}"):
            frames = self._resampler.resample(frame) if self._resampler else []
        for each in frames:
            time, samples = self._given, each.to_ndarray().reshape(each.samples, -1)
            self._given += Fraction(len(samples), self._rate)
            early = 0 if self._since is None else max(0, round((self._since - time) * self._rate))
            if early < len(samples):
                runs.append((time + Fraction(early, self._rate), samples[early:]))
        return runs


def as_pcm(track: Track, since: Fraction) -> Recoding:
    """The very samples that the track decodes to."""
    decoded = open_decoder(track).format
    name = decoded.packed.name if decoded and decoded.packed.name in _PCM else "s16"
    decoder = SoundDecoder(track, track.sample_rate, track.layout, name, since)

    def convert(packet: Packet | None) -> list[Packet]:
        return [
            Packet(track.id, round(time * track.sample_rate), len(samples), samples.tobytes())
            for time, samples in decoder.decode(packet)
        ]

    return Recoding(_recoded(track, _PCM[name], track.sample_rate, track.layout), convert)


def as_aac(track: Track, since: Fraction) -> Recoding:
    channels = channel_count(track)
    layout = "mono" if channels == 1 else "stereo" if channels < 6 else "5.1"
    rate = track.sample_rate if track.sample_rate in _AAC_RATES else 48000
    decoder = SoundDecoder(track, rate, layout, "flt", since)
    codec = av.CodecContext.create("aac", "w")
    codec.sample_rate, codec.layout, codec.format, codec.time_base = rate, layout, "fltp", Fraction(1, rate)
    codec.bit_rate = _AAC_BITS[layout] * rate // 48000
    codec.flags |= Flags.global_header
    codec.open()

    def convert(packet: Packet | None) -> list[Packet]:
        made = []
        for time, samples in decoder.decode(packet):
            frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "flt", layout)
            frame.sample_rate, frame.time_base, frame.pts = rate, codec.time_base, round(time * rate)
            made += codec.encode(frame)
        made += [] if packet else codec.encode(None)
        return [plain_packet(each, track.id, each.pts or 0) for each in made]

    new = _recoded(track, "aac", rate, layout)
    return Recoding(replace(new, extradata=codec.extradata or b"", priming=codec.initial_padding), convert)


def channel_count(track: Track) -> int:
    with failing_as(f"cannot use {track}"):
        return av.AudioLayout(track.layout).nb_channels


def _recoded(track: Track, codec: str, rate: int, layout: str) -> Track:
    return Track(
        track.id, "audio", codec, Fraction(1, rate),
        language=track.language, flags=track.flags, tags=track.tags, sample_rate=rate, layout=layout,
    )  # fmt: skip
