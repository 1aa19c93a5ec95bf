"""Encoding groups without loss."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from segcodec.codec.container import Group, Header
from segcodec.codec.container.wire import varints
from segcodec.codec.encoder.frame import FrameStats
from segcodec.codec.encoder.lookahead.grouping import Run
from segcodec.codec.encoder.lookahead.sources import Source
from segcodec.codec.lossless.bands import MAX_VECTOR
from segcodec.codec.lossless.frames import LosslessChunk
from segcodec.codec.scheduler import Batch, Scheduler, Task
from segcodec.codec.syntax.coder import finish_writing, new_writer
from segcodec.codec.video.format import Frame

_BYTES_PER_PIXEL = 12  # more than noise in three planes takes
_Result = tuple[Group, list[Frame]]


class _ChunkEncoder:
    def __init__(self, header: Header, scheduler: Scheduler, on_frame: Callable[[FrameStats], None]) -> None:
        self.video, self.scheduler, self.on_frame = header.format, scheduler, on_frame
        self.chunk = LosslessChunk(header, scheduler)
        self._earlier: list[Source] = []  # the last two, the nearest first
        self._opened: list[Task] = []  # the one that codes the last frame's vectors

    def submit(self, run: Run) -> Batch[_Result]:
        count = len(run.sources)
        result = Group(run.is_key, [b""] * count), list[Frame]([()] * count)
        return Batch(
            result, [self._submit(source, result, place) for place, source in enumerate(run.sources)]
        )

    def _submit(self, source: Source, result: _Result, place: int) -> Task:
        (group, shown), earlier, index = result, self._earlier, source.index
        capacity = 4096 + _BYTES_PER_PIXEL * self.video.width * self.video.height
        coders = [new_writer(capacity) for _ in range(self.chunk.codewords)]
        frame = self.chunk.add_frame(coders)

        def prepare() -> None:
            shown[place] = source.frame
            frame.picture.fill(shown[place])
            if earlier:
                fields = [source.motion(other).vectors for other in (earlier[0], earlier[-1])]
                frame.vectors[:] = np.clip(np.stack(fields, axis=2) >> 2, -MAX_VECTOR, MAX_VECTOR)

        def finish() -> None:
            codewords = list(map(finish_writing, coders))
            group.payloads[place] = varints(*map(len, codewords[:-1])) + b"".join(codewords)
            self.on_frame(FrameStats(index, "I" if frame.is_key else "P", 0, 0, len(group.payloads[place])))

        after = [self.scheduler.submit(prepare), *self._opened]
        self._opened = [self.scheduler.submit(partial(self.chunk.code_vectors, frame), after)]
        self._earlier = [source, *earlier[:1]]
        return self.chunk.submit(frame, lambda plane, band: self._opened, finish)


def lossless_batches(
    runs: Iterable[Run], header: Header, scheduler: Scheduler, on_frame: Callable[[FrameStats], None]
) -> Iterator[Batch[_Result]]:
    """Submits each group, for `scheduler.finished`. Any thread may call `on_frame`."""
    for run in runs:
        if run.is_key:
            encoder = _ChunkEncoder(header, scheduler, on_frame)
        yield encoder.submit(run)
