"""Coding a band, which is some rows of one plane, and making the rows that it reads and leaves."""

import numpy as np

from segcodec.codec.lossless.samples import BLOCK, FILTERS, TAPS, WEIGHT_LIMIT, Learnt, PlaneJob, code_rows
from segcodec.codec.syntax.coder import Coder, Role, code_bin, code_signed
from segcodec.kernels.motion_field import TILE_AREA, displaced_tile
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, Record, embed
from segcodec.kernels.plane import EDGE, MARGIN, STRIDE, Plane, extend_rows, sample_at
from segcodec.kernels.vector import clip, copy_items, load, scratch, store

MAX_VECTOR = 4095  # in quarters of a luma sample
VECTOR_CONTEXTS = 12  # 6 for each reference
COPY_CONTEXTS = 6  # by whether the block was a copy in the plane before, and by its neighbours


class Surroundings(Record):
    """What a plane's references and guides are made from."""

    earlier: Plane = embed(2)  # this plane of the last frame, and of the one before
    vectors: I16  # [block row][block column][reference][axis]
    before: PlaneJob  # in chroma: the plane before


@unit
def code_vectors(coder: Coder, vectors: I16, rows: int, across: int) -> None:
    for block in range(rows * across):
        own = vectors + 4 * block
        before = own - (4 if block % across else 4 * across)
        for item in range(4):
            expected = before[item] if block else 0
            change = code_signed(coder, 6 * (item >> 1), 6, 0, own[item] - expected)
            own[item] = clip(expected + change, -MAX_VECTOR, MAX_VECTOR)


@unit
def _displace(job: PlaneJob, around: Surroundings, number: int, row: int) -> None:
    """Makes one row of blocks of a reference."""
    tile, width, height = scratch(np.int16, TILE_AREA), BLOCK >> job.shift_x, BLOCK >> job.shift_y
    out, top, vectors = (
        job.references[number],
        row * height,
        around.vectors + 4 * row * job.across + 2 * number,
    )
    for left in range(0, out.width, width):
        x, y = 32 * left + (8 * vectors[0] >> job.shift_x), 32 * top + (8 * vectors[1] >> job.shift_y)
        displaced_tile(tile, around.earlier[number], x, y, width, height, max(job.depth, 10), False)
        for line in range(height):
            samples = min(load(tile + line * STRIDE, BLOCK), (1 << job.depth) - 1)
            store(sample_at(out, left, top + line), samples)
        vectors += 4
    extend_rows(out, top, min(top + height, out.height), EDGE)


@unit
def _subsample(out: Plane, plane: Plane, top: int, bottom: int) -> None:
    """Means of pairs, first down and then across, along each axis on which `out` is smaller."""
    shift_x, shift_y = int(out.width < plane.width), int(out.height < plane.height)
    for y in range(top, bottom):
        row, upper = sample_at(out, 0, y), sample_at(plane, 0, y << shift_y)
        lower = sample_at(plane, 0, min((y << shift_y) + shift_y, plane.height - 1))
        for x in range(out.width):
            left, right = x << shift_x, min((x << shift_x) + shift_x, plane.width - 1)
            row[x] = (upper[left] + lower[left] >> 1) + (upper[right] + lower[right] >> 1) >> 1
    extend_rows(out, top, bottom, EDGE)


@inline
def _is_copy(job: PlaneJob, block: int) -> bool:
    width, height = BLOCK >> job.shift_x, BLOCK >> job.shift_y
    left, top = block % job.across * width, block // job.across * height
    for y in range(top, min(top + height, job.picture.height)):
        for x in range(left, min(left + width, job.picture.width)):
            if sample_at(job.picture, x, y)[0] != sample_at(job.references[0], x, y)[0]:
                return False
    return True


@unit
def code_copies(coder: Coder, job: PlaneJob, around: Surroundings, rows: int) -> None:
    """Replaces the flags of the plane before. A writer needs the whole first reference for that."""
    copied, across = job.copied, job.across
    for block in range(rows * across):
        if coder.role == Role.WRITE and block % across == 0:
            _displace(job, around, 0, block // across)
        neighbours = (copied[block - 1] if block % across else 0) + (
            copied[block - across] if block >= across else 0
        )
        is_copy = coder.role == Role.WRITE and _is_copy(job, block)
        copied[block] = code_bin(coder, 3 * copied[block] + neighbours, is_copy)


@inline
def _resume(job: PlaneJob, kept: Learnt) -> None:
    """Weights learn slowly, so a band also takes most of the step that the band above has just made."""
    job.learnt = kept
    for at in range(0, FILTERS * TAPS, TAPS):
        weights = load(kept.weights + at, TAPS) + (3 * load(job.drift + at, TAPS) >> 2)
        store(job.learnt.weights + at, clip(weights, -WEIGHT_LIMIT, WEIGHT_LIMIT))


@inline
def _keep(job: PlaneJob, kept: Learnt) -> None:
    for at in range(0, FILTERS * TAPS, TAPS):
        store(job.drift + at, load(job.learnt.weights + at, TAPS) - load(kept.weights + at, TAPS))
    kept[0] = job.learnt


@unit
def code_band(
    coder: Coder, job: PlaneJob, around: Surroundings, kept: Learnt, is_key: bool, first: int, end: int
) -> None:
    """Codes these rows of blocks. The references and guides are made one row ahead, as samples read below.

    `kept` is what was learnt by the end of this band in the last frame, and then in this one.
    """
    height, rows = BLOCK >> job.shift_y, job.target.height
    for row in range(first + (first > 0), min(end + 1, -(-rows // height))):
        for number in range(int(coder.role == Role.WRITE), 2):
            _displace(job, around, number, row)
        if job.is_chroma:
            top, bottom = row * height, min(row * height + height, rows)
            _subsample(job.guides[0], around.before.target, top, bottom)
            _subsample(job.guides[1], around.before.errors, top, bottom)
    if not is_key:
        _resume(job, kept)
    top, bottom = first * height, min(end * height, rows)
    code_rows(coder, job, top, bottom)
    _keep(job, kept)
    if coder.role == Role.READ:
        for y in range(top, bottom):
            copy_items(sample_at(job.picture, 0, y), sample_at(job.target, 0, y), job.target.width)
        extend_rows(job.picture, top, bottom, MARGIN)
