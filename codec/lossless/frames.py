"""The syntax of a lossless frame, and what it leaves to the next."""

import numpy as np

from segcodec.codec.format.pictures import plane_shifts
from segcodec.codec.lossless.errors import Odds
from segcodec.codec.lossless.samples import BLOCK, FILTERS, TAPS, PlaneJob, code_plane
from segcodec.codec.syntax.coder import Coder, Role, code_bin, code_signed
from segcodec.codec.syntax.model import ONE, Probabilities
from segcodec.codec.video.format import Frame, VideoFormat
from segcodec.kernels.motion_field import TILE_AREA, displaced_tile
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16
from segcodec.kernels.plane import STRIDE, Plane, extend_borders, new_plane, sample_at
from segcodec.kernels.vector import clip, load, scratch, store

MAX_VECTOR = 4095  # in quarters of a luma sample
_COPIED = 0  # by plane, by whether the plane before was, and by the neighbours
_VECTOR = _COPIED + 18  # 6 for each reference


@unit
def _code_vectors(coder: Coder, vectors: I16, rows: int, across: int) -> None:
    for block in range(rows * across):
        own = vectors + 4 * block
        before = own - (4 if block % across else 4 * across)
        for item in range(4):
            expected = before[item] if block else 0
            change = code_signed(coder, _VECTOR + 6 * (item >> 1), 6, 0, own[item] - expected)
            own[item] = clip(expected + change, -MAX_VECTOR, MAX_VECTOR)


@unit
def _displace(out: Plane, plane: Plane, vectors: I16, job: PlaneJob) -> None:
    """`vectors` points to the first block's for this reference."""
    tile, width, height = scratch(np.int16, TILE_AREA), BLOCK >> job.shift_x, BLOCK >> job.shift_y
    for top in range(0, out.height, height):
        for left in range(0, out.width, width):
            x, y = 32 * left + (8 * vectors[0] >> job.shift_x), 32 * top + (8 * vectors[1] >> job.shift_y)
            displaced_tile(tile, plane, x, y, width, height, max(job.depth, 10), False)
            for row in range(height):
                store(
                    sample_at(out, left, top + row),
                    min(load(tile + row * STRIDE, BLOCK), (1 << job.depth) - 1),
                )
            vectors += 4
    extend_borders(out)


@inline
def _is_copy(job: PlaneJob, block: int) -> bool:
    width, height = BLOCK >> job.shift_x, BLOCK >> job.shift_y
    left, top = block % job.across * width, block // job.across * height
    for y in range(top, min(top + height, job.source.height)):
        for x in range(left, min(left + width, job.source.width)):
            if sample_at(job.source, x, y)[0] != sample_at(job.references[0], x, y)[0]:
                return False
    return True


@unit
def _code_copies(coder: Coder, job: PlaneJob, rows: int, plane: int) -> None:
    """Replaces the flags of the plane before."""
    copied, across = job.copied, job.across
    for block in range(rows * across):
        neighbours = (copied[block - 1] if block % across else 0) + (
            copied[block - across] if block >= across else 0
        )
        context = _COPIED + 6 * plane + 3 * copied[block] + neighbours
        copied[block] = code_bin(coder, context, coder.role == Role.WRITE and _is_copy(job, block))


def _plane_of(samples: np.ndarray) -> Plane:
    plane = new_plane(samples.shape[1], samples.shape[0])
    plane.origin[:] = samples
    extend_borders(plane)
    return plane


def _zero_plane(height: int, width: int) -> Plane:
    return _plane_of(np.zeros((height, width), np.int16))


def _subsampled(plane: Plane, like: Plane) -> Plane:
    """Means of pairs along each axis on which `like` is smaller."""
    samples = plane.origin
    for axis, length in enumerate((like.height, like.width)):
        if length < samples.shape[axis]:
            pairs = np.minimum(np.arange(2 * length), samples.shape[axis] - 1).reshape(-1, 2)
            samples = samples.take(pairs[:, 0], axis) + samples.take(pairs[:, 1], axis) >> 1
    return _plane_of(samples)


class LosslessChunk:
    """Codes a key frame and those that follow it, in order."""

    def __init__(self, video: VideoFormat) -> None:
        self.video, self.count = video, 0
        self.grid = -(-video.height // BLOCK), -(-video.width // BLOCK)
        self._probabilities = Probabilities(counters=ONE // 2)
        self._weights = np.zeros((3, FILTERS, TAPS), np.int32)
        self._odds = Odds(3)
        grey = [_plane_of(np.full(shape, 1 << video.depth - 1, np.int16)) for shape in video.plane_shapes]
        self._references = [grey, grey]

    def code(self, coder: Coder, frame: Frame | None, vectors: np.ndarray | None) -> Frame:
        """Writes a frame with these vectors, [row][column][reference][axis], or reads one."""
        vectors = np.zeros((*self.grid, 2, 2), np.int16) if vectors is None else vectors
        coder.model.state = self._probabilities
        if self.count:
            _code_vectors(coder, vectors, *self.grid)
        copied, jobs = np.zeros(self.grid, np.uint8), list[PlaneJob]()
        for index in range(len(self.video.plane_shapes)):
            job = self._job(index, None if frame is None else frame[index], vectors, jobs)
            job.copied = copied
            _code_copies(coder, job, self.grid[0], index)
            code_plane(coder, job)
            extend_borders(job.target)
            jobs.append(job)
        planes = [Plane() for _ in jobs]  # copies, which keep nothing else of the jobs alive
        for plane, job in zip(planes, jobs, strict=True):
            plane[0] = job.target
        self._references = [planes, self._references[0] if self.count else planes]
        self._probabilities[0], self.count = coder.model.state, self.count + 1
        return tuple(plane.origin.astype(self.video.dtype) for plane in planes)

    def _job(
        self, index: int, source: np.ndarray | None, vectors: np.ndarray, earlier: list[PlaneJob]
    ) -> PlaneJob:
        height, width = self.video.plane_shapes[index]
        job = PlaneJob(
            target=_zero_plane(height, width), errors=_zero_plane(height, width), across=self.grid[1]
        )
        job.source = job.target if source is None else _plane_of(source)
        job.shift_x, job.shift_y = plane_shifts(self.video)[index]
        job.depth, job.is_chroma, job.weights = self.video.depth, index > 0, self._weights[index]
        job.odds = self._odds[index]
        job.misses = np.zeros((2, width + 4, 4), np.int16)
        for number, planes in enumerate(self._references):
            job.references[number] = new_plane(width, height)
            _displace(job.references[number], planes[index], vectors[:, :, number], job)
        for number, plane in enumerate((earlier[-1].target, earlier[-1].errors) if earlier else ()):
            job.guides[number] = _subsampled(plane, job.target)
        return job
