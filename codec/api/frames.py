"""Random access to a stream's frames and packets."""

import copy
import io
import operator
import os
import weakref
from bisect import bisect_right
from collections.abc import Container, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import groupby
from typing import Any, BinaryIO, SupportsIndex

import numpy as np

from segcodec.codec.api.decoding import SpanDecoder
from segcodec.codec.api.info import StreamInfo
from segcodec.codec.api.seeking import chunk_with_packets
from segcodec.codec.container import Group, StreamReader
from segcodec.codec.errors import SegcodecError, StreamError
from segcodec.codec.video.clip import Span
from segcodec.codec.video.extras import Packet
from segcodec.codec.video.files import naming, open_input
from segcodec.codec.video.format import Frame, TimedFrame, check_choice
from segcodec.codec.video.paths import StrPath, is_special

_IN_A_ROW = 4  # frames asked for in order, after which the decoder is left running
_WORTH_PASSING = 32  # frames that a running decoder goes through, rather than start again


@dataclass
class _Run:
    """Frames that are being asked for one by one, in order."""

    next: int
    length: int = 0
    frames: Generator[Frame, None, None] | None = None


def _stop(runs: dict[int, _Run]) -> None:
    if (run := runs.pop(os.getpid(), None)) and run.frames:
        run.frames.close()


class FrameReader:
    """A stream as a sequence of frames. It can be pickled, forked and shared between threads.

    `source` is a path, or a stream's bytes. Frames are planes or, with `rgb`, arrays of height x width x 3
    with `bits` of 8 or 16. The other options are those of `decode`.
    """

    def __init__(
        self,
        source: StrPath | bytes,
        *,
        rgb: bool = False,
        bits: int = 8,
        threads: int | None = None,
        model: StrPath | None = None,
        device: str = "cpu",
        max_memory: float | None = None,
    ) -> None:
        if not isinstance(source, bytes | str | os.PathLike) or (
            not isinstance(source, bytes) and is_special(source)
        ):
            raise SegcodecError(
                "random access needs the path of a file, or its bytes; `decode` reads the rest"
            )
        check_choice("number of bits", bits, (8, 16))
        self._source = source if isinstance(source, bytes) else os.path.abspath(source)
        self._rgb, self._bits, self._options = rgb, bits, (threads, model, device, max_memory)
        with self._opened() as reader:
            if reader.extras_error:
                raise reader.extras_error
            self._index = reader.index or reader.scan()
            self.info = StreamInfo.of(reader.header, reader.extras, self._index, reader.ends.size or 0)
        self.format, self.extras, self.duration = self.info.format, self.info.extras, self.info.duration
        self._start_afresh()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict.fromkeys(["_decoder", "_runs", "_times"])

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_afresh()

    def __len__(self) -> int:
        return self._index.frames

    def __iter__(self) -> Iterator[Any]:
        return map(self._converted, self.frames())

    def __getitem__(self, key: SupportsIndex | slice | Iterable[SupportsIndex]) -> Any:
        """A frame; or for a slice or a list of indices, a list of frames, or one RGB array of them all."""
        if isinstance(key, slice):
            return self._several(range(len(self))[key])
        if np.ndim(key):  # type: ignore[arg-type]
            return self._several([self._place(each) for each in key])  # type: ignore[union-attr]
        return self._converted(self._one(self._place(key)))  # type: ignore[arg-type]

    def frames(self, start: int = 0) -> Generator[Frame, None, None]:
        """The planes of each frame from that one on. Closing the generator ends its threads."""
        return self._decode(start, None, range(start, len(self)))

    def time_of(self, frame: int) -> Fraction:
        """When it is shown, in seconds."""
        frame = self._place(frame)
        if not self._index.times:
            return frame / self.format.fps
        chunk = self._index.chunk_of(frame)
        return self._times_in(chunk)[frame - self._index.key_frames[chunk]]

    def index_at(self, time: Fraction | float) -> int:
        """The frame that is showing at a time, or else the nearest."""
        # So that the float nearest to a frame's time finds that frame.
        time = Fraction(time) + (Fraction(1, 10**9) if isinstance(time, float) else 0)
        if not self._index.times:
            return max(min(int(time * self.format.fps), len(self) - 1), 0)
        chunk = self._index.chunk_at(time, self.format.fps)
        return self._index.key_frames[chunk] + max(bisect_right(self._times_in(chunk), time) - 1, 0)

    def packets(self, start: Fraction | float | None = None, track: int | None = None) -> Iterator[Packet]:
        """Those of one track, or of all, that playing from a time needs. No picture is decoded."""
        extras, fps = self.extras, self.format.fps
        if track is not None and track not in extras.by_id:
            raise SegcodecError(f"the stream has no track {track}")
        pairs = zip(extras.tracks, self._index.tracks, strict=True)
        totals = [total for each, total in pairs if track in (None, each.id)]
        if not totals:
            return
        with self._opened() as reader:
            parts, held = reader.parts(), list[Packet]()
            if start is not None:
                start, late = Fraction(start), max(total.late for total in totals)
                reader.jump(self._index, chunk_with_packets(self._index, fps, start, totals))
                for part in parts:
                    if not isinstance(part, Group):
                        held = extras.needed_from(
                            start, [*held, *(p for p in part if track in (None, p.track))]
                        )
                    elif part.time_of(part.first_frame, fps) - late > start:
                        break
            yield from held
            for part in parts:
                if not isinstance(part, Group):
                    yield from (packet for packet in part if track in (None, packet.track))

    def _start_afresh(self) -> None:
        self._decoder: SpanDecoder | None = None
        self._times: tuple[int, list[Fraction]] = -1, []  # those of the chunk last asked about
        # By process, as a forked child must leave its parent's alone: their threads were not copied.
        self._runs: dict[int, _Run] = {}
        weakref.finalize(self, _stop, self._runs)

    @contextmanager
    def _opened(self) -> Iterator[StreamReader]:
        """Each use opens the file anew, so that no two share a position."""
        source: StrPath | BinaryIO = (
            io.BytesIO(self._source) if isinstance(self._source, bytes) else self._source
        )
        with open_input(source) as file, naming(source):
            reader = StreamReader(file)
            if hasattr(self, "info") and (reader.header, reader.ends.size) != (
                self.info.header,
                self.info.size,
            ):
                raise StreamError("it has changed since it was opened")
            yield reader

    def _place(self, key: SupportsIndex) -> int:
        if not -len(self) <= (index := operator.index(key)) < len(self):
            raise IndexError(f"there is no frame {index}: the stream has {len(self)}")
        return index % len(self)

    def _times_in(self, chunk: int) -> list[Fraction]:
        known, times = self._times
        if known != chunk:
            times = []
            with self._opened() as reader:
                reader.jump(self._index, chunk)
                for group in reader:
                    times += [group.time_of(index, self.format.fps) for index in group.indices]
                    if len(times) >= self._index.chunks[chunk][0]:
                        break
            if len(times) != self._index.chunks[chunk][0]:
                raise StreamError("damaged: the index does not match the stream")
            self._times = chunk, times
        return times

    def _decode(self, first: int, count: int | None, only: Container[int]) -> Generator[Frame, None, None]:
        if first >= len(self):
            return
        timed = self._index.times or self._index.final_duration
        with self._opened() as reader:
            self._decoder = self._decoder or SpanDecoder(reader.header, len(self), *self._options)
            reader.index = self._index
            with closing(self._decoder.items(reader, Span(first, count), only=only)) as items:
                for item in items:
                    assert not isinstance(item, Packet)
                    index, frame = item
                    if index in only:
                        time, duration = self.format.time_of(frame, index), self.format.duration_of(frame)
                        yield TimedFrame(frame, time, duration) if timed else frame
            if reader.frames < (len(self) if count is None else first + count):
                raise StreamError("damaged: the index does not match the stream")

    def _one(self, index: int) -> Frame:
        run = self._runs.pop(os.getpid(), None) or _Run(index)  # popped, so that no other thread has it
        if not 0 <= index - run.next <= (_WORTH_PASSING if run.frames else 0):
            _stop({os.getpid(): run})
            run = _Run(index)
        if not run.frames and run.length >= _IN_A_ROW:
            # Through a copy, as the run would otherwise keep this reader, and its own threads, alive.
            run.frames = copy.copy(self).frames(index)
        if run.frames:
            for _ in range(run.next, index + 1):
                frame = next(run.frames)
        else:
            (frame,) = self._decode(index, 1, {index})
        run.next, run.length = index + 1, run.length + 1
        self._runs[os.getpid()] = run
        return frame

    def _several(self, indices: range | list[int]) -> Any:
        found: dict[int, Any] = {}
        for _, some in groupby(sorted(set(indices)), self._index.chunk_of):
            wanted = list(some)
            frames = self._decode(wanted[0], wanted[-1] + 1 - wanted[0], set(wanted))
            found.update(zip(wanted, map(self._converted, frames), strict=True))
        ordered = [found[index] for index in indices]
        if not self._rgb:
            return ordered
        shape = len(ordered), self.format.height, self.format.width, 3
        return np.array(ordered, f"uint{self._bits}").reshape(shape)

    def _converted(self, frame: Frame) -> Any:
        if not self._rgb:
            return frame
        from segcodec.codec.video.rgb import to_rgb

        return to_rgb(frame, self.format, self._bits)
