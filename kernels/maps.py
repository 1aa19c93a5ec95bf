"""Maps of bytes, with a position for each 2x2 luma samples, and their conversion from and to planes.

A map is stored in groups of four channels. A group is a plane of 32-bit words, each holding the four bytes
of a position, so a vector covers many positions. A signed channel is stored plus 128.
"""

import numpy as np

from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I32, Record
from segcodec.kernels.plane import Plane, sample_at
from segcodec.kernels.vector import (
    Vector,
    clip,
    convert,
    evens,
    interleave,
    load,
    odds,
    repeat,
    round_shift,
    select,
    store,
)

RUN = 16  # positions in a vector; a row's last run spills into the next row
_PAIRS = 2 * RUN
UNIT = 32  # positions a side of the squares that share their gates
SLACK = 128  # words around each group, for such spills
ZERO = 128
ZEROS = -0x7F7F7F80  # a word of four signed zeros
GAIN_BITS = 13
MAX_CHANGE = 4095


class Grid(Record):
    """The layout of maps. Their rows are one word longer than `width`, and that word is padding."""

    width: int
    height: int
    stride: int
    area: int  # from one group to the next


@inline
def row_of(words: I32, grid: Grid, y: int) -> I32:
    return words + (SLACK + (y + 1) * grid.stride)


@inline
def byte_at(words: I32, grid: Grid, x: int, y: int, index: int) -> int:
    return row_of(words + (index >> 2) * grid.area, grid, y)[x] >> 8 * (index & 3) & 255


@inline
def channel(words: Vector, index: int) -> Vector:
    """One of the four signed channels."""
    return ((words >> 8 * index) & 255) - ZERO


@inline
def packed(a: Vector, b: Vector, c: Vector, d: Vector) -> Vector:
    """Four channels of bytes as words."""
    return a | b << 8 | c << 16 | d << 24


@inline
def feature(values: Vector, gain: int, shift: int) -> Vector:
    """Sample differences times gain / 2**(GAIN_BITS - shift), as signed bytes, roughly logarithmic."""
    size = round_shift(abs(values) * gain, GAIN_BITS - shift)
    size = min(size, 12 + (size >> 1), 28 + (size >> 2), 46 + (size >> 3), 66 + (size >> 4), 127)
    return select(values < 0, ZERO - size, ZERO + size)


@inline
def samples_at(plane: Plane, x: int, y: int) -> Vector:
    return convert(load(sample_at(plane, x, y), RUN), np.int32)


@inline
def pairs_at(plane: Plane, x: int, y: int) -> Vector:
    return convert(load(sample_at(plane, x, y), _PAIRS), np.int32)


@inline
def packed_rows(top: Vector, bottom: Vector) -> Vector:
    """Two rows of bytes at luma's size as the four channels of their positions."""
    return packed(evens(top), odds(top), evens(bottom), odds(bottom))


@unit
def pack_luma_detail(out: I32, grid: Grid, plane: Plane, gain: int) -> None:
    """Each sample less the mean of the 4x4 around its position."""
    for y in range(grid.height):
        for x in range(0, grid.width, RUN):
            column = pairs_at(plane, 2 * x - 1, 2 * y - 1) + pairs_at(plane, 2 * x + 1, 2 * y - 1)
            for row in range(2 * y, 2 * y + 3):
                column += pairs_at(plane, 2 * x - 1, row) + pairs_at(plane, 2 * x + 1, row)
            mean = repeat(round_shift(evens(column) + odds(column), 4), 2)
            upper, lower = pairs_at(plane, 2 * x, 2 * y) - mean, pairs_at(plane, 2 * x, 2 * y + 1) - mean
            store(row_of(out, grid, y) + x, packed_rows(feature(upper, gain, 2), feature(lower, gain, 2)))


@unit
def pack_luma_difference(out: I32, grid: Grid, plane: Plane, base: Plane, gain: int) -> None:
    for y in range(grid.height):
        for x in range(0, grid.width, RUN):
            upper = pairs_at(plane, 2 * x, 2 * y) - pairs_at(base, 2 * x, 2 * y)
            lower = pairs_at(plane, 2 * x, 2 * y + 1) - pairs_at(base, 2 * x, 2 * y + 1)
            store(row_of(out, grid, y) + x, packed_rows(feature(upper, gain, 2), feature(lower, gain, 2)))


@inline
def detail_at(plane: Plane, x: int, y: int) -> Vector:
    """Four times each sample, less its four neighbours."""
    around = samples_at(plane, x - 1, y) + samples_at(plane, x + 1, y)
    return 4 * samples_at(plane, x, y) - around - samples_at(plane, x, y - 1) - samples_at(plane, x, y + 1)


@unit
def halve_plane(plane: Plane, across: bool, down: bool) -> None:
    """Averages pairs of columns, of rows or of both, in place."""
    plane.width, plane.height = plane.width >> across, plane.height >> down
    for y in range(plane.height):
        for x in range(0, plane.width, RUN):
            rows = pairs_at(plane, x << across, y << down) + pairs_at(plane, x << across, (y << down) + down)
            if across:
                store(sample_at(plane, x, y), round_shift(evens(rows) + odds(rows), 2))
            else:
                both = samples_at(plane, x, y << down) + samples_at(plane, x, (y << down) + down)
                store(sample_at(plane, x, y), round_shift(both, 1))


@unit
def unpack_luma(plane: Plane, words: I32, grid: Grid, step: int, shift: int) -> None:
    """Sets the samples to their signed channels times step / 2**shift."""
    for y in range(grid.height):
        for x in range(0, grid.width, RUN):
            values = load(row_of(words, grid, y) + x, RUN)
            for row in range(2):
                both = interleave(channel(values, 2 * row), channel(values, 2 * row + 1))
                store(
                    sample_at(plane, 2 * x, 2 * y + row),
                    clip(round_shift(both * step, shift), -MAX_CHANGE, MAX_CHANGE),
                )


@unit
def unpack_chroma(plane: Plane, words: I32, grid: Grid, step: int, shift: int, index: int) -> None:
    """Likewise from one channel, repeated where the plane has more samples than the map."""
    for y in range(plane.height):
        for x in range(0, grid.width, RUN):
            values = channel(load(row_of(words, grid, y >> (plane.height > grid.height)) + x, RUN), index)
            values = clip(round_shift(values * step, shift), -MAX_CHANGE, MAX_CHANGE)
            if plane.width > grid.width:
                store(sample_at(plane, 2 * x, y), repeat(values, 2))
            else:
                store(sample_at(plane, x, y), values)


def words_of(words: np.ndarray, grid: Grid) -> np.ndarray:
    """A view of a map as [group, row, column]."""
    start = SLACK + grid.stride
    rows = words[:, start : start + grid.height * grid.stride]
    return rows.reshape(len(words), grid.height, grid.stride)[:, :, : grid.width]


def channels_of(words: np.ndarray, grid: Grid) -> np.ndarray:
    """A map's bytes as [row, column, channel]."""
    return np.ascontiguousarray(words_of(words, grid).transpose(1, 2, 0)).view(np.uint8).astype(np.int16)
