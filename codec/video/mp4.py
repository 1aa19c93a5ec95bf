"""Writes MP4 that phones and browsers play: H.264, or HEVC for HDR, with AAC sound."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any, BinaryIO

import av
from av.stream import Disposition

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.extras import Attachment, Extras, Packet, Track
from segcodec.codec.video.format import Frame, VideoFormat
from segcodec.codec.video.libav import Recoding, av_packet, failing_as, open_decoder, recodings
from segcodec.codec.video.mp4_picture import PictureTrack, is_hdr
from segcodec.codec.video.sound import as_aac
from segcodec.codec.video.subtitles import as_mov_text

log = logging.getLogger(__name__)

_ENCODERS = {"aac": "aac", "mp3": "libmp3lame", "mov_text": "mov_text"}  # of the codecs that are copied
_MIN_MP3_RATE = 16000  # that MP4 allows
_NO_TEXT = bytes(2)  # in mov_text
_COVERS = {"image/jpeg": "mjpeg", "image/png": "png"}
# What FFmpeg has a usual place for. With any other, it stores all as QuickTime's free-form keys.
_USUAL_TAGS = {
    "album", "album_artist", "artist", "comment", "compilation", "composer", "copyright", "creation_time",
    "date", "description", "disc", "episode_id", "genre", "grouping", "keywords", "location", "lyrics",
    "network", "show", "synopsis", "timecode", "title", "track",
}  # fmt: skip


def mp4_holds(format: VideoFormat) -> set[str]:
    hdr_only = set() if is_hdr(format) else {"mastering_display", "content_light"}
    return {"times", "tracks", *format.metadata} - {"field_order", *hdr_only}


def _plays_as_it_is(track: Track) -> bool:
    if track.codec == "aac":
        return bool(track.extradata)
    return track.codec == "mp3" and track.sample_rate >= _MIN_MP3_RATE


@contextmanager
def mp4_writer(file: BinaryIO, name: str, format: VideoFormat, extras: Extras) -> Iterator["_Writer"]:
    def recode(track: Track) -> Recoding:
        if track.kind == "audio":
            return Recoding(track) if _plays_as_it_is(track) else as_aac(track, extras.start)
        if track.kind == "subtitle":
            return Recoding(track) if track.codec == "mov_text" else as_mov_text(track)
        if track.codec != "bin_data" or "GoPro MET" not in dict(track.tags).get("handler_name", ""):
            raise SegcodecError("FFmpeg writes no data tracks but GoPro's")
        return Recoding(track)

    def read_back(url: str, flags: int, options: dict[str, str]) -> BinaryIO:
        file.flush()
        return open(file.name, "rb")

    plans = recodings(name, extras.tracks, recode)
    # The index goes first, so that playing can start before the file has arrived.
    flags = "faststart" if file.seekable() else "frag_keyframe+empty_moov+delay_moov+default_base_moof"
    usual = all(key.lower().removesuffix("-eng") in _USUAL_TAGS for key, _ in extras.tags)
    options = {"movflags": f"{flags}+write_colr" + ("" if usual else "+use_metadata_tags")}
    covers = [each for each in extras.attachments if each.media_type in _COVERS and usual and file.seekable()]
    if lost := [each.name for each in extras.attachments if each not in covers]:
        log.warning(f"{name} cannot hold the attachments {', '.join(map(ascii, lost))}, as .mkv can")
    container = av.open(file, "w", "mp4", container_options=options, io_open=read_back)
    try:
        with failing_as(f"cannot write {name}"):
            writer = _Writer(container, name, format, replace(extras, attachments=tuple(covers)), plans)
        yield writer
        with failing_as(f"cannot write {name}"):
            writer.finish()
            container.close()
    finally:
        with suppress(av.FFmpegError, OSError, SegcodecError):  # after a failure, which has been raised
            container.close()


class _Writer:
    def __init__(
        self, container: Any, name: str, format: VideoFormat, extras: Extras, plans: dict[int, Recoding]
    ) -> None:
        self._container, self._name, self._start = container, name, extras.start
        self._picture = PictureTrack(container, format)
        self._picture.stream.metadata.update(extras.video_tags)
        self._tracks = {id: _Copier(container, plan, extras.start) for id, plan in plans.items()}
        covers = [_cover(container, each) for each in extras.attachments]
        container.metadata.update(extras.tags)
        if "timecode" in self._picture.stream.metadata:  # or each cover would get one too
            container.metadata.pop("timecode", None)
        tick = Fraction(1, 1000)
        container.set_chapters(
            [
                {
                    "id": number,
                    "start": round((chapter.start - extras.start) / tick),
                    "end": round((chapter.end - extras.start) / tick),
                    "time_base": tick,
                    "metadata": dict(chapter.tags),
                }
                for number, chapter in enumerate(extras.chapters)
            ]
        )
        container.start_encoding()
        container.mux(covers)

    def __call__(self, frame: Frame, time: Fraction) -> None:
        with failing_as(f"cannot write {self._name}"):
            self._container.mux(self._picture.encode(frame, time - self._start))

    def write_packet(self, packet: Packet) -> None:
        if track := self._tracks.get(packet.track):
            with failing_as(f"cannot write {self._name}"):
                self._container.mux(track.packets(packet))

    def finish(self) -> None:
        self._container.mux(self._picture.finish())
        for track in self._tracks.values():
            self._container.mux(track.packets(None))


class _Copier:
    """Another track, whose packets are put on the file's clock."""

    def __init__(self, container: Any, plan: Recoding, start: Fraction) -> None:
        self._plan, self._start = plan, start
        track = plan.track
        self._tick = Fraction(1, track.sample_rate or 1000)
        self._stream = stream = _add_track(container, track)
        stream.time_base = self._tick
        stream.disposition = sum(Disposition.__members__.get(flag, 0) for flag in track.flags)
        stream.metadata.update(track.tags, **({"language": track.language} if track.language else {}))
        self._last: Packet | None = None
        self._samples = 0  # in each packet, once it is needed

    def packets(self, packet: Packet | None) -> list[Any]:
        if packet and self._plan.track.codec == "mov_text" and packet.data == _NO_TEXT:
            return []  # the muxer fills the gaps itself
        made = [av_packet(self._retimed(each), self._tick) for each in self._plan.convert(packet)]
        for each in made:
            each.stream = self._stream
        return made

    def _retimed(self, packet: Packet) -> Packet:
        track, last = self._plan.track, self._last
        pts, end = (
            round((time - self._start) / self._tick) for time in (track.time_of(packet), track.end_of(packet))
        )
        if track.kind != "audio":
            pts = max(pts, 0)
        elif track.time_base != self._tick or packet.padding:
            # Rounded times, as Matroska has, would make the sound stutter.
            self._samples = self._samples or _sample_count(track, packet)
            expected, ticks = (last.pts + self._samples, 2) if last else (-track.priming, Fraction(1, 2))
            if abs(pts - expected) <= 1 + ticks * track.time_base / self._tick:
                pts = expected
            end = pts + self._samples - packet.padding
        pts = max(pts, last.pts + 1) if last else pts
        self._last = packet._replace(pts=pts, duration=max(end - pts, 0))
        return self._last


def _sample_count(track: Track, packet: Packet) -> int:
    """0 if the packet is damaged."""
    with suppress(av.FFmpegError):
        return sum(frame.samples for frame in open_decoder(track).decode(av.Packet(packet.data)))
    return 0


def _add_track(container: Any, track: Track) -> Any:
    if track.kind == "data":
        return container.add_data_stream(track.codec)
    sound = {"sample_rate": track.sample_rate, "layout": track.layout, "bit_rate": track.bit_rate}
    fields = sound if track.kind == "audio" else {}
    return _add_copied(container, _ENCODERS[track.codec], extradata=track.extradata or None, **fields)


def _add_copied(container: Any, encoder: str, **fields: Any) -> Any:
    """PyAV opens an encoder for any stream that has no template, and that would replace the fields."""
    with av.open(io.BytesIO(), "w", "mp4") as scratch:
        return container.add_stream_from_template(scratch.add_stream(encoder), True, **fields)


def _cover(container: Any, cover: Attachment) -> Any:
    """Adds its stream, and gives its one packet."""
    packet: Any = av.Packet(cover.data)
    packet.stream = _add_copied(container, _COVERS[cover.media_type], disposition=Disposition.attached_pic)
    packet.pts = packet.dts = 0
    return packet
