"""Encoding, decoding and describing streams. The core is imported on first use, as that loads Numba."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from segcodec.codec.container import Group, Header, StreamReader, StreamWriter, picture_crc
from segcodec.codec.errors import SegcodecError, StreamError
from segcodec.codec.settings import DEVICES, EncoderSettings, thread_count
from segcodec.codec.video.clip import Span, Video
from segcodec.codec.video.files import naming, open_input, open_output
from segcodec.codec.video.format import Frame, VideoFormat, check_choice
from segcodec.codec.video.paths import StrPath

if TYPE_CHECKING:
    from segcodec.codec.decoder.sequence import Decoder
    from segcodec.codec.encoder.sequence import FrameStats


@dataclass(frozen=True)
class StreamInfo:
    header: Header
    frames: int
    key_frames: tuple[int, ...]
    size: int  # bytes
    duration: Fraction  # seconds
    variable_rate: bool

    @property
    def format(self) -> VideoFormat:
        return self.header.format

    @property
    def kbps(self) -> float:
        return float(self.size * 8 / self.duration / 1000) if self.frames else 0.0


def encode(
    frames: Iterable[Frame],
    format: VideoFormat,
    output: StrPath | BinaryIO,
    settings: EncoderSettings | None = None,
    *,
    overwrite: bool = False,
    on_recon: Callable[[Frame], None] | None = None,
    on_frame: Callable[[FrameStats], None] | None = None,
) -> StreamInfo:
    """Write a stream. A path gets its file only once the stream is complete.

    `on_recon` receives what a decoder will show, in display order; `on_frame`, each frame's statistics
    as it is coded.
    """
    settings = settings or EncoderSettings()
    times: deque[Fraction] = deque()
    with open_output(output, overwrite=overwrite) as file:
        source = _checked(frames, format, times)
        first = next(source, None)  # so that bad input is refused before anything compiles
        if first is None:
            raise SegcodecError("there are no frames to encode")
        from segcodec.codec.encoder.sequence import encode_groups, stream_header

        header = stream_header(format, settings)
        writer = StreamWriter(file, header)
        tally = _Tally(header)
        with _stopping(encode_groups(chain([first], source), format, settings, on_frame)) as groups:
            for group, recon in groups:
                shown = [times.popleft() for _ in recon]
                steady = all(time == index / format.fps for index, time in enumerate(shown, writer.frames))
                group = replace(
                    group,
                    picture_crc=picture_crc(recon),
                    times=None if steady else shown,
                    first_frame=writer.frames,
                )
                writer.write(group)
                tally.add(group)
                if on_recon:
                    for _, frame in _numbered(group, recon, format):
                        on_recon(frame)
        writer.finish()
    return tally.info(writer.size)


@contextmanager
def decode(
    source: StrPath | BinaryIO,
    *,
    threads: int | None = None,
    seek: int = 0,
    frames: int | None = None,
    on_damage: Callable[[StreamError], None] | None = None,
    model: StrPath | None = None,
    device: str = "cpu",
) -> Iterator[Video]:
    """Open a stream as a video. Every frame that it gives has passed its checksum.

    Damage raises StreamError, after the frames before it. With `on_damage`, the error goes there
    instead, and decoding resumes at the next intact key frame. `model` is needed only if the stream
    was encoded with one.
    """
    from segcodec.codec.decoder.sequence import Decoder
    from segcodec.codec.seda.model import read_model

    check_choice("device", device, DEVICES)
    given = None if model is None else read_model(model)
    span = Span(seek, frames)
    threads = thread_count(threads)
    with open_input(source) as file:
        with naming(source):
            reader = StreamReader(file)
            decoder = Decoder(reader.header, threads, given, device)

        def selected() -> Iterator[Frame]:
            with naming(source), _stopping(_decoded(reader, span, decoder, on_damage)) as numbered:
                yield from span.select(reader.header.format, numbered)

        with _stopping(selected()) as decoded:
            yield Video(reader.header.format, decoded)


def read_info(source: StrPath | BinaryIO) -> StreamInfo:
    """Describe a stream, checking every byte's checksum but decoding nothing."""
    with open_input(source) as file, naming(source):
        reader = StreamReader(file)
        tally = _Tally(reader.header)
        for group in reader:
            tally.add(group)
        return tally.info(reader.position)


class _Tally:
    def __init__(self, header: Header) -> None:
        self._header = header
        self._frames = 0
        self._keys: list[int] = []
        self._duration = Fraction(0)
        self._variable = False

    def add(self, group: Group) -> None:
        fps = self._header.format.fps
        if group.key:
            self._keys.append(self._frames)
        self._frames += len(group.payloads)
        self._duration = group.times[-1] + 1 / fps if group.times else self._frames / fps
        self._variable |= bool(group.times)

    def info(self, size: int) -> StreamInfo:
        return StreamInfo(self._header, self._frames, tuple(self._keys), size, self._duration, self._variable)


def _stopping(generator: Iterator[Any]) -> closing[Any]:
    """Ends a generator, and so its threads, as soon as its consumer is done or fails."""
    return closing(cast(Any, generator))


def _checked(frames: Iterable[Frame], format: VideoFormat, times: deque[Fraction]) -> Iterator[Frame]:
    """Valid frames for the core, while their times wait in `times`."""
    time = None
    for index, frame in enumerate(frames):
        format.check_frame(frame, index)
        time = format.time_after(time, frame, index)
        times.append(time)
        # The core looks ahead, and the caller may fill the same arrays again.
        yield tuple(plane.copy() for plane in frame)


def _numbered(group: Group, frames: list[Frame], format: VideoFormat) -> Iterator[tuple[int, Frame]]:
    for index, frame in enumerate(frames, group.first_frame):
        yield (
            index,
            format.shown_at(frame, index, group.times[index - group.first_frame]) if group.times else frame,
        )


def _decoded(
    reader: StreamReader, span: Span, decoder: Decoder, on_damage: Callable[[StreamError], None] | None
) -> Iterator[tuple[int, Frame]]:
    """Frames with their indices, from the key frame before the span. Damage ends a run of the decoder."""
    items = _from_key_before(span, _groups_or_errors(reader))
    unread: deque[Group | StreamError] = deque()  # read ahead by a run that then failed
    pending: deque[Group | StreamError] = deque()  # handed to this run, and not yet decoded

    def feed() -> Iterator[Group]:
        started = False
        while item := unread.popleft() if unread else next(items, None):
            if isinstance(item, StreamError):
                pending.append(item)
                return
            if started := started or item.key:
                pending.append(item)
                yield item

    while True:
        try:
            with _stopping(decoder.groups(feed())) as groups:
                for group, frames in groups:
                    if picture_crc(frames) != group.picture_crc:
                        raise StreamError("the decoded pictures do not match their checksum")
                    pending.popleft()
                    yield from _numbered(group, frames, reader.header.format)
        except StreamError as cause:
            failed = pending.popleft()
            assert isinstance(failed, Group)
            pending.appendleft(StreamError(f"{failed.place}: {cause}"))
        if not pending:
            return
        error = pending.popleft()
        assert isinstance(error, StreamError)
        if on_damage is None:
            raise error
        on_damage(error)
        unread.extendleft(reversed(pending))
        pending.clear()


def _groups_or_errors(reader: StreamReader) -> Iterator[Group | StreamError]:
    while True:
        try:
            yield from reader
            return
        except StreamError as error:
            yield error
            reader.resync()


def _from_key_before(span: Span, items: Iterator[Group | StreamError]) -> Iterator[Group | StreamError]:
    """What the span needs: from the last key group at or before its start, to the group with its end."""
    held: list[Group] = []
    for item in items:
        if isinstance(item, StreamError):
            held.clear()
            yield item
            continue
        if item.key:
            held.clear()
        held.append(item)
        end = item.first_frame + len(item.payloads)
        if end > span.seek:
            yield from held
            held.clear()
        if span.stop is not None and end >= span.stop:
            return
