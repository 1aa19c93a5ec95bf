"""Writes MP4 that phones and browsers play: H.264, or HEVC for HDR, with AAC sound."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any, BinaryIO

import av
import numpy as np
from av.codec.context import Flags
from av.stream import Disposition

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.colour import BT709, assumed_matrix, assumed_range
from segcodec.codec.video.extras import Attachment, Extras, Packet, Track
from segcodec.codec.video.format import CHROMA_SITINGS, COLOR_RANGES, Frame, VideoFormat
from segcodec.codec.video.libav import Recoding, av_packet, failing_as, open_decoder, recodings
from segcodec.codec.video.pixels import Unpacker, tagged_picture, to_picture
from segcodec.codec.video.rgb import note_assumed_matrix
from segcodec.codec.video.sound import as_aac
from segcodec.codec.video.subtitles import as_mov_text

log = logging.getLogger(__name__)

_HDR_TRANSFERS = (16, 18)  # PQ and HLG
_CRF = 16
_MIN_HEVC_SIDE = 16
_MIN_TICKS = 30_000  # a second, for the picture's clock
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
    hdr_only = set() if _is_hdr(format) else {"mastering_display", "content_light"}
    return {"times", "tracks", *format.metadata} - {"field_order", *hdr_only}


def _is_hdr(format: VideoFormat) -> bool:
    return format.transfer in _HDR_TRANSFERS


@contextmanager
def mp4_writer(file: BinaryIO, name: str, format: VideoFormat, extras: Extras) -> Iterator["_Writer"]:
    def recode(track: Track) -> Recoding:
        if track.kind == "audio":
            copied = (
                track.extradata
                if track.codec == "aac"
                else track.codec == "mp3" and track.sample_rate >= _MIN_MP3_RATE
            )
            return Recoding(track) if copied else as_aac(track, extras.start)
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
        self._picture = _Picture(container, format)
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


class _Picture:
    """The video track: 4:2:0 with even sides, which is all that hardware decodes."""

    def __init__(self, container: Any, format: VideoFormat) -> None:
        self._source, hdr = format, _is_hdr(format)
        note_assumed_matrix(format)
        least = _MIN_HEVC_SIDE if hdr else 2
        width, height = (max(side + side % 2, least) for side in (format.width, format.height))
        self._padded = replace(
            format, width=width, height=height, depth=12 if format.depth == 11 else format.depth
        )
        target = replace(
            self._padded, chroma="420", depth=10 if hdr else 8, chroma_siting=format.chroma_siting or "left"
        )
        self._target = target = replace(
            target, color_range=assumed_range(format), matrix=format.matrix or BT709
        )
        if (width, height, target.pix_fmt) != (format.width, format.height, format.pix_fmt):
            log.info(
                f"converting the picture to {width}x{height} {target.pix_fmt}, which phones and browsers play"
            )
        self._unpack = Unpacker(target)
        # A whole number of ticks to a frame, unless the rate's terms are too large for that.
        ticks = format.fps.numerator * -(-_MIN_TICKS // format.fps.numerator)
        self._tick = Fraction(1, ticks if ticks < 10 * _MIN_TICKS else 3 * _MIN_TICKS)
        self._pts = -1
        self.stream = container.add_stream(
            "libx265" if hdr else "libx264",
            format.fps,
            _x265_options(target) if hdr else {"crf": _CRF, "preset": "fast"},
            width=width,
            height=height,
            pix_fmt=target.pix_fmt,
            time_base=self._tick,
            color_range=COLOR_RANGES.index(target.color_range),
            colorspace=assumed_matrix(target),
            color_primaries=format.primaries,
            color_trc=format.transfer,
            chroma_sample_location=CHROMA_SITINGS.index(target.chroma_siting),
            thread_type="AUTO",
            **({"codec_tag": "hvc1"} if hdr else {}),  # the only tag that Apple's players take
            **({"sample_aspect_ratio": format.aspect} if format.aspect else {}),
        )
        self.stream.cctx.flags |= Flags.frame_duration
        if format.rotation or format.mirrored:
            self.stream.set_display_rotation(format.rotation, hflip=format.mirrored)

    def encode(self, frame: Frame, time: Fraction) -> list[Any]:
        duration = self._source.duration_of(frame)
        if self._padded != self._source:
            frame = tuple(
                np.pad(plane, [(0, new - old) for new, old in zip(shape, plane.shape, strict=True)], "edge")
                << self._padded.depth - self._source.depth
                for plane, shape in zip(frame, self._padded.plane_shapes, strict=True)
            )
        if self._padded.pix_fmt != self._target.pix_fmt:
            frame = self._unpack(tagged_picture(frame, replace(self._padded, matrix=self._target.matrix)))
        picture = to_picture(frame, self._target)
        picture.pts = self._pts = max(round(time / self._tick), self._pts + 1)
        picture.time_base, picture.duration = self._tick, max(round(duration / self._tick), 1)
        return self.stream.encode(picture)

    def finish(self) -> list[Any]:
        return self.stream.encode(None)


def _x265_options(format: VideoFormat) -> dict[str, Any]:
    settings = ["log-level=none"]
    if min(format.width, format.height) < 64:
        settings.append(f"ctu={_MIN_HEVC_SIDE}")  # a picture must hold one
    if display := format.mastering_display:
        text = "G({green_x},{green_y})B({blue_x},{blue_y})R({red_x},{red_y})WP({white_x},{white_y})"
        settings.append(
            f"master-display={text}L({{max_luminance}},{{min_luminance}})".format(**display._asdict())
        )
    if light := format.content_light:
        settings.append(f"max-cll={light.max_cll},{light.max_fall}")
    return {"crf": _CRF, "preset": "fast", "x265-params": ":".join(settings)}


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
