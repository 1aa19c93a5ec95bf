"""Reads containers through PyAV."""

import logging
import re
import struct
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import av
from av.codec.context import Flags
from av.stream import Disposition

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.clip import DEFAULT_FPS, OUT_OF_STEP, Item, Span, Video
from segcodec.codec.video.describe import Converter, Shot
from segcodec.codec.video.extras import Extras, Packet
from segcodec.codec.video.format import snap_to_ntsc
from segcodec.codec.video.libav import fraction, open_container
from segcodec.codec.video.pixels import ALPHA_LOST
from segcodec.codec.video.tiles import read_tiled
from segcodec.codec.video.timeline import Timeline
from segcodec.codec.video.tracks import OtherTracks

log = logging.getLogger(__name__)

_FIELD_ORDERS = {2: "top-first", 3: "bottom-first", 4: "top-first", 5: "bottom-first"}  # AVFieldOrder
# How far the file is read ahead of the decoder, so that the other tracks' packets come in time.
_READ_AHEAD = 2  # seconds
_MAX_HELD = 64 << 20  # bytes, of the picture's packets and again of the others
_DRIFT = Fraction(1, 10)  # seconds by which sound may be out of step before people notice


class _Timed(NamedTuple):
    shot: Shot
    number: int
    time: Fraction
    duration: Fraction


@contextmanager
def read_container(file: BinaryIO, pix_fmt: str | None, fps: Fraction | None, span: Span) -> Iterator[Video]:
    """The video from the span's first frame, which sets the format. Times count from the file's first."""
    with open_container(file) as container:
        if shot := read_tiled(container, file):
            if span.seek:
                raise span.no_frames()
            convert = Converter(shot, pix_fmt, fps or DEFAULT_FPS, 0)
            yield Video(convert.format, iter([convert(shot, 0)]), 1, convert.exact)
            return
        reading = _Reading(container, fps, span)
        events = iter(reading)
        packets, first = reading.skip(events)
        convert = Converter(first.shot, pix_fmt, fps or reading.rate, span.seek)
        format = convert.format

        def items() -> Iterator[Item]:
            for event in chain[Packet | _Timed](packets, [first], events):
                if isinstance(event, Packet):
                    yield event
                    continue
                if event.shot.picture.is_corrupt:
                    log.warning(f"frame {event.number} of the input is damaged")
                yield format.shown_at(convert(event.shot, event.number), *event[1:])

        yield Video.interleaved(
            format,
            items(),
            frame_count=reading.declared_frames(),
            exact=convert.exact,
            extras=reading.extras,
            left_out=tuple(reading.others.left_out),
            skip_packets=reading.others.stop,
        )


def read_first_picture(file: BinaryIO) -> Shot:
    with open_container(file) as container:
        if shot := read_tiled(container, file):
            return shot
        reading = _Reading(container, None, Span(0, 1))
        return reading.skip(iter(reading))[1].shot


class _Reading:
    """One pass over a container: timed pictures and the other tracks' packets, in order of time."""

    def __init__(self, container: Any, fps: Fraction | None, span: Span) -> None:
        self._container, self._fps, self._span = container, fps, span
        self._stream = stream = _main_stream(container)
        stream.cctx.flags |= Flags.unaligned  # or it rounds a crop on the left down
        if any(name.lower() == "alpha_mode" and value == "1" for name, value in stream.metadata.items()):
            log.warning(ALPHA_LOST)  # WebM has it beside the picture
        self.rate = _rate(stream)
        self.others = OtherTracks(container, stream)
        self.extras = Extras()  # known from the first picture on
        self._tick = fraction(stream.time_base) or 1 / self.rate
        self._timeline = Timeline[Shot](self.rate, self._tick)
        self._first_aspect = stream.cctx.sample_aspect_ratio
        self._crop = stream.cctx.coded_side_data.get("frame_cropping")
        self._count = 0  # pictures given
        self._origin = Fraction(0)  # the first picture's timestamp
        self._start = self._end = Fraction(0)  # the times of the span's first picture, and after the latest
        self._drifted = False
        self._fault: str | None = None  # why reading stopped early

    def __iter__(self) -> Iterator[Packet | _Timed]:
        for step in self._pictures():
            if step is None:  # too many packets are waiting for the picture
                yield next(self._packets(None))
                continue
            timed = self._place(*step)
            yield from self._packets(timed.time)
            yield timed
            if self._count == self._span.stop:
                yield from self._packets(timed.time + timed.duration)
                return
        self._check_end()
        yield from self._packets(None)

    def skip(self, events: Iterator[Packet | _Timed]) -> tuple[list[Packet], _Timed]:
        """The span's first picture, and the packets before it that it needs."""
        packets = []
        for event in events:
            if isinstance(event, Packet):
                packets.append(event)
            elif event.number == self._span.seek:
                return packets, event
            else:
                packets = self.extras.needed_from(event.time, packets)
        raise self._span.no_frames()

    def declared_frames(self) -> int | None:
        container = self._container
        if self._stream.frames or not container.duration or len(container.streams) > 1:
            return self._stream.frames or None
        return round(
            Fraction(container.duration - max(container.start_time or 0, 0), av.time_base) * self.rate
        )

    def _packets(self, time: Fraction | None) -> Iterator[Packet]:
        if not self.others.held:
            return iter(())
        shifts = [shift + self._origin for shift in self._timeline.shifts]
        return self.others.take(None if time is None else time + self._origin, shifts or [Fraction(0)])

    def _place(self, shot: Shot, time: Fraction, duration: Fraction) -> _Timed:
        number, self._end = self._count, time + duration
        self._count += 1
        if number == 0:
            self._origin = -next(iter(self._timeline.shifts), Fraction(0))
            self.extras = self.others.extras(self._origin)
        if number == self._span.seek:
            self._start = time
        if not self._fps or number < self._span.seek:
            return _Timed(shot, number, time, duration)
        steady = self._start + (number - self._span.seek) / self._fps
        if self.others and not self._drifted and abs(steady - time) > _DRIFT:
            log.warning(OUT_OF_STEP)
            self._drifted = True
        return _Timed(shot, number, steady, 1 / self._fps)

    def _pictures(self) -> Iterator[tuple[Shot, Fraction, Fraction] | None]:
        """All that can be decoded. A fault is left for later, as it may lie past the frames wanted."""
        try:
            for packet in self._read_ahead():
                if packet is None:
                    yield None
                else:
                    yield from self._decode(packet)
        except av.FFmpegError as error:
            self._fault = error.strerror
        if self._fault is None or self._is_cut():
            with suppress(av.FFmpegError):
                yield from self._decode(None)
        yield from self._timeline.finish()

    def _read_ahead(self) -> Iterator[Any]:
        """The picture's packets, each once the others have been read well past it. None asks for room."""
        waiting: deque[Any] = deque()
        size, others = 0, self.others

        def is_far_enough() -> bool:
            first, last = (each.pts if each.dts is None else each.dts for each in (waiting[0], waiting[-1]))
            if first is None or last is None:
                return len(waiting) > _READ_AHEAD * self.rate
            return abs(last - first) * self._tick > _READ_AHEAD and others.started

        try:
            for packet in self._container.demux():
                if packet.is_corrupt and self._is_cut():
                    continue
                if packet.stream_index != self._stream.index:
                    others.add(packet)
                elif packet.size:
                    waiting.append(packet)
                    size += packet.size
                while waiting and (not others or max(size, others.held) > _MAX_HELD or is_far_enough()):
                    size -= waiting[0].size
                    yield waiting.popleft()
                while others.held > _MAX_HELD:
                    yield None
        except av.FFmpegError:
            yield from waiting
            raise
        yield from waiting

    def _decode(self, packet: Any) -> Iterator[tuple[Shot, Fraction, Fraction]]:
        stream, codec = self._stream, self._stream.cctx
        if packet is not None and packet.pts is not None:
            self._timeline.expect(packet.pts * self._tick)
        field_order = _FIELD_ORDERS.get(codec.field_order, "progressive")
        for picture in codec.decode(packet):
            if self._crop:
                sides = struct.unpack("<4I", self._crop)
                picture.crop_top, picture.crop_bottom, picture.crop_left, picture.crop_right = sides
                picture.apply_cropping(unaligned=True)
            # The container's word stands until the coded stream changes its own.
            source = stream if codec.sample_aspect_ratio == self._first_aspect else codec
            shot = Shot(picture, fraction(source.sample_aspect_ratio), field_order)
            stamp = picture.best_effort_timestamp if picture.pts is None else picture.pts
            # An interlaced picture may be given the duration of one field.
            duration = max(picture.duration * self._tick, picture.interlaced_frame / self.rate)
            yield from self._timeline.add(shot, None if stamp is None else stamp * self._tick, duration)

    def _is_cut(self) -> bool:
        """Whether the file's index lists packets past its end."""
        size = self._container.size
        lasts = (each.index_entries[-1] for each in self._container.streams if len(each.index_entries))
        return bool(size) and any(last.size and last.pos + last.size > size for last in lasts)

    def _check_end(self) -> None:
        count, seek = self._count, self._span.seek
        advice = f"; --frames {count - seek} takes the frames before that" if count > seek else ""
        if self._is_cut():
            raise SegcodecError(f"it is cut short at frame {count}{advice}")
        if not count and not self._container.size and "mp4" in self._container.format.name:
            advice = "; an MP4 may need a path, not a pipe"
        if self._fault:
            raise SegcodecError(f"cannot decode frame {count}: {self._fault}{advice}")
        if not count:
            raise SegcodecError(f"it has no frames{advice}")
        # FFmpeg takes a cut in most containers for the end of the file.
        declared, end = _duration(self._container, self._stream), float(self._origin + self._end)
        if not declared and self.others and not self.others.left_out:  # check all tracks together
            declared, end = _whole_duration(self._container), max(end, float(self.others.end))
        if self._timeline.shifts and declared > end + 2 / self.rate:
            log.warning(f"the input seems cut short: it declares {declared:.2f} s, but ends at {end:.2f} s")


def _main_stream(container: Any) -> Any:
    stream = container.streams.best("video")
    if stream is not None and stream.disposition & Disposition.attached_pic:  # only a cover
        moving = (each for each in container.streams.video if not each.disposition & Disposition.attached_pic)
        stream = next(moving, stream)
    if stream is None or stream.cctx is None:
        raise SegcodecError("it has no video stream that FFmpeg can decode")
    return stream


def _duration(container: Any, stream: Any) -> float:
    if stream.duration:
        return float(stream.duration * stream.time_base)
    if match := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):  # Matroska
        return int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3])
    return _whole_duration(container) if len(container.streams) == 1 else 0


def _whole_duration(container: Any) -> float:
    guessed = container.duration_estimation_method == "bitrate"
    return 0 if guessed else (container.duration or 0) / av.time_base


def _rate(stream: Any) -> Fraction:
    """The nominal rate, unless the timestamps vary so much that only their average makes sense."""
    nominal = fraction(stream.guessed_rate)
    # The average is made up where there are no timestamps.
    average = None if stream.start_time is None else fraction(stream.average_rate)
    rate = average if nominal and average and nominal > 1.5 * average else nominal or average or DEFAULT_FPS
    return snap_to_ntsc(rate, 0.0001)  # FFmpeg reads Matroska's 60000/1001 as 19001/317
