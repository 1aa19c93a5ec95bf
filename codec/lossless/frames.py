"""The order in which lossless frames are coded, on both sides. Each band of each plane is a task.

A band follows the one above it, the next of the plane before, and itself in the last frame. So several frames
are coded at once, each a little behind the last.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from segcodec.codec.container import Header
from segcodec.codec.format.pictures import plane_shifts
from segcodec.codec.format.profile import profile_of
from segcodec.codec.lossless.bands import (
    COPY_CONTEXTS,
    VECTOR_CONTEXTS,
    Surroundings,
    code_band,
    code_copies,
    code_vectors,
)
from segcodec.codec.lossless.samples import BLOCK, Learnt, PlaneJob
from segcodec.codec.scheduler import Scheduler, Task
from segcodec.codec.syntax.coder import Coder
from segcodec.codec.syntax.model import ONE
from segcodec.codec.video.format import VideoFormat
from segcodec.kernels.plane import Plane, extend_borders, new_plane

BAND_ROWS = 4  # the fewest rows of blocks in a band, unless it is the only one


@dataclass
class LosslessPicture:
    """A frame at its own size and depth, as later frames see it."""

    planes: list[Plane]
    tasks: list[list[Task]] = field(default_factory=list)  # by plane and band

    @classmethod
    def empty(cls, video: VideoFormat) -> "LosslessPicture":
        return cls([new_plane(width, height) for height, width in video.plane_shapes])

    def fill(self, samples: Iterable[np.ndarray | int]) -> None:
        for plane, values in zip(self.planes, samples, strict=True):
            plane.origin[:] = values
            extend_borders(plane)


@dataclass
class LosslessFrame:
    """A frame while it is coded."""

    picture: LosslessPicture
    references: list[LosslessPicture]  # the last frame, and the one before
    is_key: bool
    vectors: np.ndarray  # [block row][block column][reference][axis]
    coders: list[Coder]  # by plane
    jobs: list[tuple[PlaneJob, Surroundings]] = field(default_factory=list)  # of the planes that have begun


def _bands(rows: int) -> list[range]:
    """Rows of blocks, in nearly equal shares. Two bands would not let the next frame start early."""
    count = rows // BAND_ROWS if rows >= 3 * BAND_ROWS else 1
    return [range(rows * band // count, rows * (band + 1) // count) for band in range(count)]


@contextmanager
def _lending(counters: np.ndarray, coder: Coder) -> Iterator[None]:
    own = coder.model.state.counters[: len(counters)]
    own[:] = counters
    yield
    counters[:] = own


class LosslessChunk:
    """A key frame and those that follow it."""

    def __init__(self, header: Header, scheduler: Scheduler) -> None:
        self.video, self.scheduler = header.format, scheduler
        self.grid = -(-self.video.height // BLOCK), -(-self.video.width // BLOCK)
        planes, is_split = len(self.video.plane_shapes), profile_of(header).lossless_bands
        self.codewords = planes if is_split else 1  # in a frame
        self.bands = _bands(self.grid[0]) if is_split else [range(self.grid[0])]
        self._learnt = [Learnt(len(self.bands)) for _ in range(planes)]
        self._vector_counters = np.full((VECTOR_CONTEXTS, 2), ONE // 2, np.int16)
        self._copy_counters = np.full((planes, COPY_CONTEXTS, 2), ONE // 2, np.int16)
        self._earlier: list[LosslessPicture] = []

    def add_frame(self, coders: Sequence[Coder]) -> LosslessFrame:
        """The next one, with a coder for each codeword."""
        picture, earlier = LosslessPicture.empty(self.video), self._earlier
        self._earlier = [picture, *earlier[:1]]
        if is_key := not earlier:
            earlier = [LosslessPicture.empty(self.video)]
            earlier[0].fill([1 << self.video.depth - 1] * len(picture.planes))
        by_plane = [coders[plane % self.codewords] for plane in range(len(picture.planes))]
        vectors = np.zeros((*self.grid, 2, 2), np.int16)
        return LosslessFrame(picture, [earlier[0], earlier[-1]], is_key, vectors, by_plane)

    def code_vectors(self, frame: LosslessFrame) -> None:
        """They open a frame's first codeword. They may run ahead of the bands, frame after frame."""
        if not frame.is_key:
            with _lending(self._vector_counters, frame.coders[0]):
                code_vectors(frame.coders[0], frame.vectors, *self.grid)

    def submit(
        self, frame: LosslessFrame, needs: Callable[[int, int], list[Task]], then: Callable[[], None]
    ) -> Task:
        """Codes the samples, and returns the task of `then`. A band also waits for `needs(plane, band)`."""
        tasks = frame.picture.tasks
        for plane in range(len(frame.picture.planes)):
            tasks.append([])
            for band in range(len(self.bands)):
                after = [*needs(plane, band), *tasks[plane][-1:]]
                after += [tasks[plane - 1][min(band + 1, len(self.bands) - 1)]] if plane else []
                after += [] if frame.is_key else [frame.references[0].tasks[plane][band]]
                tasks[plane].append(
                    self.scheduler.submit(partial(self._code_band, frame, plane, band), after)
                )
        return self.scheduler.submit(then, tasks[-1][-1:])

    def _code_band(self, frame: LosslessFrame, plane: int, band: int) -> None:
        coder, rows = frame.coders[plane], self.bands[band]
        if band == 0:
            frame.jobs.append(self._new_job(frame, plane))
            with _lending(self._copy_counters[plane], coder):
                code_copies(coder, *frame.jobs[plane], self.grid[0])
        code_band(coder, *frame.jobs[plane], self._learnt[plane][band], frame.is_key, rows.start, rows.stop)

    def _new_job(self, frame: LosslessFrame, plane: int) -> tuple[PlaneJob, Surroundings]:
        height, width = self.video.plane_shapes[plane]
        job = PlaneJob(picture=frame.picture.planes[plane], across=self.grid[1], depth=self.video.depth)
        job.target, job.errors = new_plane(width, height), new_plane(width, height)
        job.shift_x, job.shift_y = plane_shifts(self.video)[plane]
        job.copied, job.misses = np.zeros(self.grid, np.uint8), np.zeros((2, width + 4, 4), np.int16)
        around = Surroundings(vectors=frame.vectors)
        for number, reference in enumerate(frame.references):
            job.references[number], around.earlier[number] = new_plane(width, height), reference.planes[plane]
        if plane:
            around.before, job.is_chroma = frame.jobs[plane - 1][0], True
            job.copied[:] = around.before.copied
            job.guides[0], job.guides[1] = new_plane(width, height), new_plane(width, height)
        return job, around
