"""Encoding, decoding and describing streams. The core is imported on first use, as that loads Numba."""

from __future__ import annotations

import logging
import os
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import islice
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from segcodec.codec.container import Group, Header, StreamReader, StreamWriter, picture_crc
from segcodec.codec.encoder.jobs.resuming import Journal, open_resumable
from segcodec.codec.errors import SegcodecError, StreamError
from segcodec.codec.settings import DEVICES, EncoderSettings, thread_count
from segcodec.codec.video.clip import Span, Video
from segcodec.codec.video.files import naming, open_input, open_output
from segcodec.codec.video.format import Frame, VideoFormat, check_choice
from segcodec.codec.video.paths import StrPath, is_pipe, is_special

if TYPE_CHECKING:
    from segcodec.codec.decoder.sequence import Decoder
    from segcodec.codec.encoder.frame import FrameStats
    from segcodec.codec.encoder.rate.control import GroupCost

OnFrame = Callable[["FrameStats"], None]
FirstPass = tuple["GroupCost", ...]
log = logging.getLogger(__name__)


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


def first_pass(
    frames: Iterable[Frame],
    format: VideoFormat,
    settings: EncoderSettings,
    *,
    on_frame: OnFrame | None = None,
) -> FirstPass:
    """What each group takes in a quick encode. With it, `encode` meets `settings.bitrate` more closely."""
    if not settings.bitrate:
        raise SegcodecError("two passes need a bit rate")
    source = _Input(frames, format)
    from segcodec.codec.encoder.sequence import encode_groups, new_rate_control

    rate, quick = new_rate_control(format, settings), replace(settings, preset="fast", model=None)
    assert rate
    for group, _ in encode_groups(source, format, quick, on_frame or _ignore, rate):
        source.take(group)
    return tuple(rate.costs)


def encode(
    frames: Iterable[Frame],
    format: VideoFormat,
    output: StrPath | BinaryIO,
    settings: EncoderSettings | None = None,
    *,
    overwrite: bool = False,
    resume: bool = False,
    scheduler: str | None = None,
    first_pass: FirstPass = (),
    on_recon: Callable[[Frame], None] | None = None,
    on_frame: OnFrame | None = None,
    on_finish: Callable[[], None] = lambda: None,
) -> StreamInfo:
    """Write a stream. A path gets its file only once the stream is complete, and `on_finish` has returned.

    `on_recon` receives what a decoder will show, in display order; `on_frame`, each frame's statistics
    as it is coded. With `resume`, neither hears of the frames that an earlier run finished.
    """
    settings = settings or EncoderSettings()
    is_file = isinstance(output, str | os.PathLike) and not is_pipe(output) and not is_special(output)
    if resume and not is_file:
        raise SegcodecError("only an encode into a file can be resumed")
    source = _Input(frames, format)  # so that bad input is refused before anything compiles
    from segcodec.codec.encoder import sequence
    from segcodec.codec.encoder.jobs import cluster, identity

    if scheduler:
        cluster.check_cluster_settings(settings)
    header, rate = (
        sequence.stream_header(format, settings),
        sequence.new_rate_control(format, settings, first_pass),
    )
    with ExitStack() as stack:
        if is_file:
            decisive = replace(settings, threads=1, device="cpu", model=None, disable=frozenset())
            job = identity.release(), header, decisive, sorted(settings.disable), first_pass
            journal = stack.enter_context(open_resumable(cast(StrPath, output), job, overwrite, resume))
        else:
            journal = Journal(stack.enter_context(open_output(output)))
        report, done = on_frame or _ignore, stack.enter_context(_stopping(journal.earlier.groups()))
        if scheduler:
            groups = cluster.encode_on_cluster(
                source, format, settings, report, done, scheduler, bool(on_recon)
            )
        else:
            groups = sequence.encode_groups(source, format, settings, report, rate, done)
        info = _write(stack.enter_context(_stopping(groups)), header, source, journal, on_recon)
        on_finish()
    if rate and (miss := rate.explain_miss(info.kbps)):
        log.warning(miss)
    return info


def _ignore(stats: FrameStats) -> None:
    pass


def _write(
    groups: Iterable[tuple[Group, list[Frame]]],
    header: Header,
    source: _Input,
    journal: Journal,
    on_recon: Callable[[Frame], None] | None,
) -> StreamInfo:
    writer, tally = StreamWriter(journal.file, header), _Tally(header)
    for group, recon in groups:
        if group.key:
            journal.start_chunk(writer.frames, source.checksum)
        elif writer.frames == journal.earlier.frames:
            raise journal.mismatch()
        if len(group.payloads) > len(source.waiting):
            raise journal.mismatch()
        shown = source.take(group)
        steady = all(time == index / header.format.fps for index, time in enumerate(shown, writer.frames))
        group = replace(group, times=None if steady else shown, first_frame=writer.frames)
        writer.write(group)
        tally.add(group)
        for _, frame in _numbered(group, recon, header.format) if on_recon else ():
            cast(Callable[[Frame], None], on_recon)(frame)
    if writer.frames <= journal.earlier.frames:
        raise journal.mismatch()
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
    from segcodec.codec.networks.model import read_model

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


class _Input:
    """Valid frames for the core, while their times and checksums wait here."""

    def __init__(self, frames: Iterable[Frame], format: VideoFormat) -> None:
        self.waiting: deque[tuple[Fraction, int]] = deque()
        self.checksum = 0  # of the frames taken
        self._frames = self._checked(frames, format)
        self._first = list(islice(self._frames, 1))
        if not self._first:
            raise SegcodecError("there are no frames to encode")

    def __iter__(self) -> Iterator[Frame]:
        yield self._first.pop()
        yield from self._frames

    def take(self, group: Group) -> list[Fraction]:
        """The times of a group's frames."""
        times, checksums = zip(*(self.waiting.popleft() for _ in group.payloads), strict=True)
        self.checksum = zlib.crc32(repr(checksums).encode(), self.checksum)
        return list(times)

    def _checked(self, frames: Iterable[Frame], format: VideoFormat) -> Iterator[Frame]:
        time = None
        for index, frame in enumerate(frames):
            format.check_frame(frame, index)
            time = format.time_after(time, frame, index)
            # The core looks ahead, and the caller may fill the same arrays again.
            own = tuple(plane.copy() for plane in frame)
            self.waiting.append((time, picture_crc([own])))
            yield format.shown_at(own, index, time)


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
