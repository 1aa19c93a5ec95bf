"""Maps of bytes, with a position for each 2x2 luma samples, and their conversion from and to planes.

A row is stored in groups of four channels. A group is a run of 32-bit words, each holding the four bytes
of a position, so a vector covers many positions. A signed channel is stored plus 128.
"""

import numpy as np

from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I32, Record
from segcodec.kernels.plane import Plane, sample_at
from segcodec.kernels.vector import (
    Vector,
    bit_length,
    clip,
    convert,
    evens,
    interleave,
    load,
    multiply_high,
    odds,
    reinterpret,
    repeat,
    round_shift,
    select,
    splat,
    store,
    swap,
)

RUN = 16  # positions in a vector
WIDE_RUN = 2 * RUN  # 16-bit lanes in one
UNIT_BITS = 5
UNIT = 1 << UNIT_BITS  # positions a side of the squares that share their gates
MAX_SIDE = 128  # positions
SPAN = MAX_SIDE + RUN  # words from one group of a row to the next: an odd number of cache lines
ZERO = 128
ZEROS = -0x7F7F7F80  # a word of four signed zeros
GAIN_BITS = 13
MAX_CHANGE = 4095


class Map(Record):
    """Kernels may write whole rows of MAX_SIDE. One more position all round is room for padding."""

    words: I32  # [row][group][position]
    stride: int  # words from one row to the next
    groups: int
    width: int
    height: int


def new_map(groups: int, width: int = MAX_SIDE, height: int = MAX_SIDE) -> Map:
    stride = groups * SPAN
    room = np.zeros((height + 2) * stride + 2 * RUN, np.int32)
    start = stride + RUN + -room.ctypes.data // 4 % RUN  # on a cache line
    words = room[start : start + height * stride].reshape(height, groups, SPAN)
    return Map(words=words, stride=stride, groups=groups, width=width, height=height)


def channels_of(map: Map) -> np.ndarray:
    """A copy of its bytes as [row, column, channel]."""
    return map.words[: map.height, :, : map.width].transpose(0, 2, 1).copy().view(np.uint8).astype(np.int16)


def set_channels(map: Map, channels: np.ndarray) -> None:
    words = np.ascontiguousarray(channels, np.uint8).view(np.int32)
    map.words[: map.height, :, : map.width] = words.transpose(0, 2, 1)


@inline
def row_of(map: Map, y: int, group: int) -> I32:
    return map.words + (y * map.stride + group * SPAN)


@inline
def byte_at(map: Map, x: int, y: int, index: int) -> int:
    return row_of(map, y, index >> 2)[x] >> 8 * (index & 3) & 255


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
    """Sample differences times gain / 2**(GAIN_BITS - shift), as signed bytes, roughly logarithmic.

    The gain is at most 2**15. Both factors are scaled up to suit `multiply_high`.
    """
    bits = 15 - GAIN_BITS + shift
    gain_bits = min(bits, 15 - bit_length(gain))
    size = min(abs(values), 0x7FFF >> bits - gain_bits) << bits - gain_bits
    size = multiply_high(size, gain << gain_bits + 1 >> 1)
    size = min(size, 12 + (size >> 1), 28 + (size >> 2), 46 + (size >> 3), 66 + (size >> 4), 127)
    return select(values < 0, ZERO - size, ZERO + size)


@inline
def samples_at(plane: Plane, x: int, y: int) -> Vector:
    return load(sample_at(plane, x, y), WIDE_RUN)


@inline
def _corner_features(upper: Vector, lower: Vector, gain: int) -> Vector:
    """Two rows of differences at luma's size as the four channels of their positions."""
    upper_bytes, lower_bytes = (
        convert(feature(upper, gain, 2), np.uint8),
        convert(feature(lower, gain, 2), np.uint8),
    )
    return reinterpret(
        interleave(reinterpret(upper_bytes, np.int16), reinterpret(lower_bytes, np.int16)), np.int32
    )


@unit
def pack_luma_detail(out: Map, group: int, plane: Plane, gain: int) -> None:
    """Each sample less the mean of the 4x4 around its position."""
    for y in range(out.height):
        for x in range(0, out.width, RUN):
            sums = splat(np.int16, WIDE_RUN, 0)
            for row in range(4):
                sums += samples_at(plane, 2 * x - 1, 2 * y - 1 + row) + samples_at(
                    plane, 2 * x + 1, 2 * y - 1 + row
                )
            mean = reinterpret(round_shift(reinterpret(sums + swap(sums, 1), np.uint16), 4), np.int16)
            upper, lower = samples_at(plane, 2 * x, 2 * y) - mean, samples_at(plane, 2 * x, 2 * y + 1) - mean
            store(row_of(out, y, group) + x, _corner_features(upper, lower, gain))


@unit
def pack_luma_difference(out: Map, group: int, plane: Plane, base: Plane, gain: int) -> None:
    for y in range(out.height):
        for x in range(0, out.width, RUN):
            upper = samples_at(plane, 2 * x, 2 * y) - samples_at(base, 2 * x, 2 * y)
            lower = samples_at(plane, 2 * x, 2 * y + 1) - samples_at(base, 2 * x, 2 * y + 1)
            store(row_of(out, y, group) + x, _corner_features(upper, lower, gain))


@inline
def store_features(words: I32, a: Vector, b: Vector, c: Vector, d: Vector) -> None:
    """Four channels of WIDE_RUN positions."""
    store(words, reinterpret(interleave(a | b << 8, c | d << 8), np.int32))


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
        for x in range(0, plane.width << across, WIDE_RUN):
            rows = samples_at(plane, x, y << down) + samples_at(plane, x, (y << down) + down)
            if across:
                store(sample_at(plane, x >> 1, y), round_shift(evens(rows) + odds(rows), 2))
            else:
                store(sample_at(plane, x, y), round_shift(rows, 1))


@unit
def unpack_luma(plane: Plane, map: Map, step: int, shift: int) -> None:
    """Sets the samples to their signed channels times step / 2**shift."""
    for y in range(map.height):
        for x in range(0, map.width, RUN):
            values = load(row_of(map, y, 0) + x, RUN)
            for row in range(2):
                both = interleave(channel(values, 2 * row), channel(values, 2 * row + 1))
                store(
                    sample_at(plane, 2 * x, 2 * y + row),
                    clip(round_shift(both * step, shift), -MAX_CHANGE, MAX_CHANGE),
                )


@unit
def unpack_chroma(plane: Plane, map: Map, step: int, shift: int, index: int) -> None:
    """Likewise from one channel, repeated where the plane has more samples than the map."""
    for y in range(plane.height):
        for x in range(0, map.width, RUN):
            values = channel(load(row_of(map, y >> (plane.height > map.height), 1) + x, RUN), index)
            values = clip(round_shift(values * step, shift), -MAX_CHANGE, MAX_CHANGE)
            if plane.width > map.width:
                store(sample_at(plane, 2 * x, y), repeat(values, 2))
            else:
                store(sample_at(plane, x, y), values)
