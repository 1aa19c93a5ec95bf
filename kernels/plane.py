"""Planes of 16-bit samples, and moving rectangles between them."""

import numpy as np

from segcodec.kernels.native.functions import Constant, inline, unit
from segcodec.kernels.native.memory import I16, U8, Record, table
from segcodec.kernels.native.recycling import recycled
from segcodec.kernels.vector import (
    clip,
    convert,
    copy_items,
    load,
    load_rows,
    permute,
    reinterpret,
    round_shift,
    splat,
    store,
    store_rows,
)

MAX_BLOCK = 64
MARGIN = 96  # samples around a plane: a block, its filter taps and a vector's overrun fit in it
# Scratch blocks have this stride, and kernels work on whole runs of LANES samples in them: they may
# write past the end of a row, so parts of a block are filled from left to right.
STRIDE = 96
LANES = 16
EDGE = 8
BLOCK_AREA = STRIDE * MAX_BLOCK

_TRANSPOSE_4X4 = table(np.arange(16).reshape(4, 4).T.ravel())


class Plane(Record):
    origin: I16  # the top-left sample; in Python, a 2-D view without the margin
    stride: int
    width: int
    height: int


def new_plane(width: int, height: int) -> Plane:
    """An uninitialised plane with MARGIN samples on every side."""
    stride = (width + 2 * MARGIN + 31) // 32 * 32 | 32  # an odd number of cache lines, to spread the rows
    padded = recycled((height + 2 * MARGIN, stride), np.int16)
    origin = padded[MARGIN : MARGIN + height, MARGIN : MARGIN + width]
    return Plane(origin=origin, stride=stride, width=width, height=height)


def copy_plane(plane: Plane) -> Plane:
    """Its margin is uninitialised."""
    copy = new_plane(plane.width, plane.height)
    copy.origin[:] = plane.origin
    return copy


@inline
def sample_at(plane: Plane, x: int, y: int) -> I16:
    return plane.origin + (y * plane.stride + x)


@inline
def block_at(plane: Plane, x: int, y: int) -> I16:
    """The block at any position of the plane extended for ever by its border samples."""
    return sample_at(
        plane, clip(x, -MAX_BLOCK - 16, plane.width + 8), clip(y, -MAX_BLOCK - 16, plane.height + 8)
    )


@inline
def extend_rows(plane: Plane, top: int, bottom: int, reach: Constant) -> None:
    """Repeats the outer samples of these rows, and the plane's first and last rows if they are among them."""
    for y in range(top, bottom):
        row = sample_at(plane, 0, y)
        store(row - reach, splat(np.int16, reach, row[0]))
        store(row + plane.width, splat(np.int16, reach, row[plane.width - 1]))
    for y in range(top - reach * (top == 0), bottom + reach * (bottom == plane.height)):
        if y < top or y >= bottom:
            nearest = sample_at(plane, -reach, clip(y, top, bottom - 1))
            copy_items(sample_at(plane, -reach, y), nearest, plane.width + 2 * reach)


@unit
def extend_borders(plane: Plane) -> None:
    """Fills the margin with the nearest samples."""
    extend_rows(plane, 0, plane.height, MARGIN)


@unit
def extend_edges(plane: Plane) -> None:
    """Fills only the nearest EDGE samples of the margin."""
    extend_rows(plane, 0, plane.height, EDGE)


@inline
def _import_run(target: I16, samples: U8, at: int, shift: int, depth: int, lanes: Constant) -> None:
    if depth == 8:
        store(target, convert(load(samples + at, lanes), np.int16) << shift)
    else:
        store(target, load(reinterpret(samples, np.int16) + at, lanes) << shift)


@unit
def import_samples(plane: Plane, samples: U8, width: int, height: int, shift: int, depth: int) -> None:
    """From bytes or 16-bit samples. The last of them also fill what the plane has beyond that size."""
    for y in range(plane.height):
        row, start = sample_at(plane, 0, y), min(y, height - 1) * width
        for x in range(0, width - 31, 32):
            _import_run(row + x, samples, start + x, shift, depth, 32)
        for x in range(width & ~31, plane.width):
            _import_run(row + x, samples, start + min(x, width - 1), shift, depth, 1)
    extend_rows(plane, 0, plane.height, MARGIN)


@inline
def _export_run(out: U8, at: int, source: I16, shift: int, depth: int, lanes: Constant) -> None:
    samples = min(round_shift(load(source, lanes), shift), (1 << depth) - 1)
    if depth == 8:
        store(out + at, samples)
    else:
        store(reinterpret(out, np.int16) + at, samples)


@unit
def export_rows(out: U8, plane: Plane, width: int, top: int, bottom: int, shift: int, depth: int) -> None:
    """Rounds rows down to `depth`, into their places in a plane of bytes or of 16-bit samples."""
    for y in range(top, bottom):
        row = sample_at(plane, 0, y)
        if width < 32:
            for x in range(width):
                _export_run(out, y * width + x, row + x, shift, depth, 1)
            continue
        for x in range(0, width - 32, 32):
            _export_run(out, y * width + x, row + x, shift, depth, 32)
        _export_run(out, (y + 1) * width - 32, row + width - 32, shift, depth, 32)


@inline
def _copy(
    target: I16, target_stride: int, source: I16, stride: int, width: int, height: int, lanes: Constant
) -> None:
    for y in range(height):
        for x in range(0, width, lanes):
            store(target + y * target_stride + x, load(source + y * stride + x, lanes))


@unit
def copy_block(target: I16, target_stride: int, source: I16, stride: int, width: int, height: int) -> None:
    """Copies exactly this rectangle, whose width is a multiple of 4."""
    if width & 31 == 0:
        _copy(target, target_stride, source, stride, width, height, 32)
    elif width & 7 == 0:
        _copy(target, target_stride, source, stride, width, height, 8)
    else:
        _copy(target, target_stride, source, stride, width, height, 4)


@unit
def transpose_block(target: I16, source: I16, width: int, height: int) -> None:
    """Transposes one scratch block, of this size, into another."""
    for y in range(0, height, 4):
        for x in range(0, width, 4):
            tile = load_rows(source + y * STRIDE + x, STRIDE, 4, 4)
            store_rows(target + x * STRIDE + y, STRIDE, 4, permute(tile, load(_TRANSPOSE_4X4, 16)))
