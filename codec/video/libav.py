"""Opens containers with PyAV, and translates between its objects and our plain ones."""

import logging
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Any, BinaryIO, NamedTuple

import av
from av.packet import PacketSideData, packet_sidedata_type_from_literal

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.extras import Packet, Track

log = logging.getLogger(__name__)

_SKIP_SAMPLES = struct.Struct("<II2x")  # from the start, and from the end
# Side data that a decoder needs, and whose layout FFmpeg defines byte by byte.
_SIDE_DATA = {"new_extradata", "param_change", "jp_dual_mono", "webvtt_identifier", "webvtt_settings"}


class Recoding(NamedTuple):
    """A track as it will be written, and what makes its packets from the old ones. None ends them."""

    track: Track
    convert: Callable[[Packet | None], list[Packet]] = lambda packet: [packet] if packet else []


@contextmanager
def open_container(file: BinaryIO) -> Iterator[Any]:
    unknown = SegcodecError(
        "it is damaged or cut short, or is not a kind of video that FFmpeg knows; raw video needs --size WxH"
    )
    try:
        # A file object keeps the name from being read as a URL. With no protocol, nothing else can be opened.
        container = av.open(file, "r", container_options={"protocol_whitelist": "none"})
    except (av.FFmpegError, OSError):
        raise unknown from None
    with container:
        if container.format.name == "tty":  # which would draw any text
            raise unknown
        yield container


def fraction(ratio: Any) -> Fraction | None:
    """PyAV's ratio, which is zero where it is unknown."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else None


def plain_packet(packet: Any, track: int, pts: int) -> Packet:
    side_data = {each.data_type: bytes(each) for each in packet.iter_sidedata()}
    skip = side_data.get("skip_samples")
    return Packet(
        track,
        pts,
        max(packet.duration or 0, 0),
        bytes(packet),
        packet.is_keyframe,
        _SKIP_SAMPLES.unpack(skip)[1] if skip else 0,
        tuple(pair for pair in side_data.items() if pair[0] in _SIDE_DATA),
    )


def av_packet(packet: Packet, time_base: Fraction) -> Any:
    if max(abs(packet.pts), abs(packet.duration)) >= 2**62 or packet.padding not in range(2**31):
        raise SegcodecError(f"a packet of track {packet.track} has an impossible time, duration or padding")
    made = av.Packet(packet.data)
    made.pts = made.dts = packet.pts
    made.duration, made.time_base, made.is_keyframe = packet.duration, time_base, packet.key
    side_data: list[Any] = [pair for pair in packet.side_data if pair[0] in _SIDE_DATA and pair[1]]
    if packet.padding:
        side_data.append(("skip_samples", _SKIP_SAMPLES.pack(0, packet.padding)))
    for name, data in side_data:
        each = PacketSideData(packet_sidedata_type_from_literal(name), len(data))  # type: ignore[call-arg]
        each.update(data)
        made.set_sidedata(each)
    return made


def open_decoder(track: Track) -> Any:
    with failing_as(f"FFmpeg cannot decode {track.kind} in {track.codec}"):
        codec: Any = av.CodecContext.create(track.codec, "r")
        if codec.type != track.kind:
            raise ValueError(f"{track.codec} is not for {track.kind}")
        codec.extradata, codec.pkt_timebase = track.extradata or None, track.time_base
        if track.kind == "audio":
            codec.sample_rate, codec.layout, codec.bit_rate = track.sample_rate, track.layout, track.bit_rate
            codec.options = {"block_align": track.block_align, "bits_per_coded_sample": _coded_bits(track)}
        codec.open()
    return codec


def _coded_bits(track: Track) -> int:
    """PyAV does not tell this, and two old codecs need it."""
    if track.codec.startswith("adpcm_g726"):
        return round(track.bit_rate / track.sample_rate)
    return 4 if track.codec == "adpcm_ima_wav" else 0


def recodings(name: str, tracks: Iterable[Track], recode: Callable[[Track], Recoding]) -> dict[int, Recoding]:
    """By track id. Says which tracks the file `name` has to convert, and which it cannot hold at all."""
    plans = {}
    for track in tracks:
        try:
            plans[track.id] = plan = recode(track)
        except SegcodecError as error:
            log.warning(f"{name} cannot hold {track}: {error}")
            continue
        if plan.track.codec != track.codec:
            log.info(f"converting {track} to {plan.track.codec} for {name}")
    return plans


@contextmanager
def failing_as(action: str) -> Iterator[None]:
    """Turn FFmpeg's or PyAV's refusal into a message."""
    try:
        yield
    except (av.FFmpegError, ValueError, OverflowError) as error:
        raise SegcodecError(f"{action}: {getattr(error, 'strerror', None) or error}") from None
