"""Decoding a stream, or a span of it, into frames and packets."""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Callable, Container, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from fractions import Fraction
from itertools import count, islice
from typing import Any, BinaryIO, NoReturn, cast

from segcodec.codec import video as files
from segcodec.codec.api.seeking import needed_parts
from segcodec.codec.container import Group, Header, StreamReader, picture_crc
from segcodec.codec.container.reading import Damage, Part
from segcodec.codec.decoder.memory import MemoryBudget
from segcodec.codec.errors import StreamError
from segcodec.codec.settings import DEVICES, thread_count
from segcodec.codec.video.clip import Item, NumberedItem, Span, Video
from segcodec.codec.video.extras import Packet
from segcodec.codec.video.files import naming, open_input
from segcodec.codec.video.format import Frame, VideoFormat, check_choice
from segcodec.codec.video.paths import StrPath

OnDamage = Callable[[StreamError], None]


@contextmanager
def decode(
    source: StrPath | BinaryIO,
    *,
    threads: int | None = None,
    seek: int = 0,
    frames: int | None = None,
    on_damage: OnDamage | None = None,
    model: StrPath | None = None,
    device: str = "cpu",
    max_memory: float | None = None,
) -> Iterator[Video]:
    """Open a stream as a video. Every frame that it gives has passed its checksum.

    Damage raises StreamError, after the frames before it. With `on_damage`, the error goes there
    instead, and decoding resumes at the next intact key frame. `model` is needed only if the stream
    was encoded with one. A stream that needs more memory than the machine has, or than `max_memory`
    megabytes, is refused.
    """
    span = Span(seek, frames)
    with open_input(source) as file:
        with naming(source):
            reader = StreamReader(file)
            format, total = reader.header.format, reader.ends.frames
            decoder = SpanDecoder(reader.header, total, threads, model, device, max_memory)
            if reader.extras_error:
                (on_damage or fail)(reader.extras_error)
        with closing(decoder.items(reader, span, on_damage or fail)) as numbered:
            with naming(source):
                extras, items = span.cut(format, numbered, reader.extras)

            def named() -> Iterator[Item]:
                with naming(source):
                    yield from items

            count = span.length(reader.index.frames if reader.index else None)
            yield Video.interleaved(format, named(), extras=extras, frame_count=count)


def open_video(
    path: StrPath,
    *,
    size: tuple[int, int] | None = None,
    pix_fmt: str | None = None,
    fps: Fraction | float | None = None,
    seek: int = 0,
    frames: int | None = None,
    threads: int | None = None,
    model: StrPath | None = None,
) -> AbstractContextManager[Video]:
    """Read raw video, Y4M, numbered images (frame%04d.png), a stream, or whatever FFmpeg reads.

    `-` is standard input. `size` (width, height) and `pix_fmt` describe raw video; other kinds are converted
    to `pix_fmt`. `fps` replaces the file's rate and timestamps. `threads` and `model` are for a stream.
    """
    return files.open_video(
        path,
        size=size,
        pix_fmt=pix_fmt,
        fps=fps,
        seek=seek,
        frames=frames,
        open_stream=lambda file, span: decode(
            file, seek=span.seek, frames=span.count, threads=threads, model=model
        ),
    )


def fail(error: StreamError) -> NoReturn:
    raise error


def timed_frames(
    group: Group, frames: Iterable[Frame | None], format: VideoFormat
) -> Iterator[tuple[int, Frame]]:
    """Those of a group's frames that were decoded, with their indices in the stream."""
    for index, frame in zip(group.indices, frames, strict=True):
        if frame is not None:
            time, duration = group.time_of(index, format.fps), group.duration_of(index, format.fps)
            yield index, format.shown_at(frame, index, time, duration)


class SpanDecoder:
    """The core's decoder, held to a memory budget, and with its pictures checked."""

    def __init__(
        self,
        header: Header,
        total: int | None,
        threads: int | None,
        model: StrPath | None,
        device: str,
        max_memory: float | None,
    ) -> None:
        from segcodec.codec.decoder.sequence import Decoder
        from segcodec.codec.networks.model import read_model

        check_choice("device", device, DEVICES)
        self._budget = MemoryBudget(header, max_memory, total)
        self._threads = self._budget.threads(thread_count(None)) if threads is None else thread_count(threads)
        self._decoder = Decoder(header, self._threads, None if model is None else read_model(model), device)

    def items(
        self, reader: StreamReader, span: Span, on_damage: OnDamage = fail, only: Container[int] | None = None
    ) -> Generator[NumberedItem, None, None]:
        """The span's frames, and the packets around them, in order of time.

        With `only`, just those frames and no packets. A group's pictures are checked if all are decoded.
        """
        format, extras = reader.header.format, reader.extras
        parts = needed_parts(reader, span, only is None and bool(extras.tracks))
        # Whole groups by default, as a checksum covers no less.
        wanted = _Groups(span.seek) if only is None else only
        indices, packets = range(span.seek, span.stop or 2**63), list[Packet]()

        def time_of(item: Any) -> Fraction:
            return extras.time_of(item) if isinstance(item, Packet) else format.time_of(item[1], item[0])

        with closing(
            self._decoded(parts, wanted, on_damage is not fail, reader.ends.start is None)
        ) as results:
            for result in results:
                if isinstance(result, list):
                    packets += result
                elif isinstance(result, StreamError):
                    if result is not reader.extras_error:  # which is the opener's to report
                        on_damage(result)
                else:
                    numbered = (pair for pair in timed_frames(*result, format) if pair[0] in indices)
                    yield from heapq.merge(cast(list[NumberedItem], packets), numbered, key=time_of)
                    packets = []
        yield from packets

    def _decoded(
        self, parts: Iterator[Part | Damage], wanted: Container[int], goes_on: bool, is_pipe: bool
    ) -> Generator[tuple[Group, list[Frame | None]] | list[Packet] | StreamError, None, None]:
        """Each part in its turn, though the decoder reads ahead. A group that fails ends a run of it."""
        unread: deque[Part | Damage] = deque()  # read ahead to a key frame, or by a run that then failed
        pending: deque[Part | Damage] = deque()  # read by this run, and not yet given

        def has_lost_its_key(group: Group) -> bool:
            """Of an open group. The damage is reported in its turn."""
            is_damaged = False
            for place in count():
                unread.extend(islice(parts, place == len(unread)))
                part = unread[place] if place < len(unread) else None
                if isinstance(part, Group):
                    return is_damaged and part.first_frame != group.indices.stop
                is_damaged |= isinstance(part, Damage)
                if part is None or (is_damaged and not goes_on):
                    break
            return is_damaged

        def feed() -> Iterator[Group]:
            following = None
            while (part := unread.popleft() if unread else next(parts, None)) is not None:
                if not isinstance(part, Group):
                    pending.append(part)
                    if isinstance(part, Damage) and not goes_on:
                        return
                elif part.is_open and has_lost_its_key(part):
                    following = None
                elif part.key or part.first_frame == following:
                    self._budget.check(self._threads, part.first_frame, len(part.payloads))
                    if isinstance(wanted, _Groups):
                        wanted.note(part)
                    following = part.indices.stop
                    pending.append(part)
                    yield part

        def up_to_a_group() -> Iterator[list[Packet] | StreamError]:
            while pending and not isinstance(part := pending[0], Group):
                pending.popleft()
                yield part.error if isinstance(part, Damage) else part

        while True:
            try:
                with closing(cast(Any, self._decoder.groups(feed(), wanted, is_pipe))) as groups:
                    for group, frames in groups:
                        whole = all(frame is not None for frame in frames)
                        if whole and picture_crc(frames) != group.picture_crc:
                            raise StreamError("the decoded pictures do not match their checksum")
                        yield from up_to_a_group()
                        pending.popleft()
                        yield group, frames
            except StreamError as cause:
                yield from up_to_a_group()
                yield StreamError(f"{cast(Group, pending.popleft()).place}: {cause}")
                unread.extendleft(reversed(pending))
                pending.clear()
            else:
                yield from up_to_a_group()
                return


class _Groups:
    """The frames from the start of the group that has a given one, which is known once that group is read."""

    def __init__(self, first: int) -> None:
        self._first = first

    def note(self, group: Group) -> None:
        if self._first in group.indices:
            self._first = group.first_frame

    def __contains__(self, index: Any) -> bool:
        return index >= self._first
