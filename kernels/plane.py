"""Planes of 16-bit samples, and moving rectangles between them."""

import numpy as np

from segcodec.kernels.native.functions import Constant, inline, unit
from segcodec.kernels.native.memory import I16, U8, Record, table
from segcodec.kernels.native.recycling import recycled
from segcodec.kernels.vector import (
    clip,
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
def _extend(plane: Plane, reach: Constant, length: int) -> None:
    """Repeats the outer samples `reach` times. Each new row gets `length` samples."""
    for y in range(plane.height):
        row = sample_at(plane, 0, y)
        store(row - reach, splat(np.int16, reach, row[0]))
        store(row + plane.width, splat(np.int16, reach, row[plane.width - 1]))
    top, bottom = sample_at(plane, -reach, 0), sample_at(plane, -reach, plane.height - 1)
    for y in range(1, reach + 1):
        copy_items(top - y * plane.stride, top, length)
        copy_items(bottom + y * plane.stride, bottom, length)


@unit
def extend_borders(plane: Plane) -> None:
    """Fills the margin with the nearest samples."""
    _extend(plane, MARGIN, plane.stride)


@unit
def extend_edges(plane: Plane) -> None:
    """Fills only the nearest EDGE samples of the margin."""
    _extend(plane, EDGE, plane.width + 2 * EDGE)


@unit
def export_samples(out: U8, plane: Plane, width: int, height: int, shift: int, depth: int) -> None:
    """Rounds a plane's corner down to `depth`, as bytes or as 16-bit samples. `out` has room for 32 more."""
    for y in range(height):
        for x in range(0, width, 32):
            samples = min(round_shift(load(sample_at(plane, x, y), 32), shift), (1 << depth) - 1)
            if depth == 8:
                store(out + y * width + x, samples)
            else:
                store(reinterpret(out, np.int16) + y * width + x, samples)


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
