"""A clipped linear filter whose coefficients change with every 2x2 cell of samples.

A feature is the sum of two opposite neighbours' differences from the centre, each clipped. Features
come in groups, and each group has its own plane and limit. Work goes by tiles: a row of 16 cells.
"""

import numpy as np

from segcodec.kernels.native.functions import Constant, inline, unit
from segcodec.kernels.native.memory import I8, I16, I32, Pointer, Record, embed
from segcodec.kernels.plane import Plane, sample_at
from segcodec.kernels.vector import (
    Vector,
    clip,
    convert,
    interleave,
    load,
    load_rows,
    madd,
    pair,
    reinterpret,
    repeat,
    round_shift,
    scratch,
    splat,
    store,
    store_rows,
    zip_even,
    zip_odd,
)

TILE_CELLS = 16
TILE_WIDTH = 32
TILE_AREA = 64
SLOTS = 32  # a filter's row: its coefficients, and then unused room
TILE_FILTERS = TILE_CELLS * SLOTS
TILE_FEATURES = TILE_AREA * SLOTS
COEFFICIENT_BITS = 10
GROUPS = 3


class Taps(Record):
    planes: Plane = embed(GROUPS)  # of one size, with margins filled. The first is the one being filtered
    ends: I8 = embed(GROUPS)  # one past each group's last feature; all are even
    narrowing: I8 = embed(GROUPS)  # a group's limit is four times the cell's scale, shifted right by this
    offsets: I32 = embed(SLOTS)  # from the centre to one of each feature's neighbours


@inline
def _tile(at: I16, stride: int) -> Vector:
    return load_rows(at, stride, TILE_WIDTH, 2)


@inline
def _feature(at: I16, stride: int, offset: int, centre: Vector, limit: Vector) -> Vector:
    low, high = centre - limit, centre + limit
    ahead, behind = _tile(at + offset, stride), _tile(at + -offset, stride)
    return min(max(ahead, low), high) + min(max(behind, low), high) - (centre + centre)


@inline
def _group_limits(taps: Taps, group: int, scales: I16) -> Vector:
    return repeat(load_rows(scales, 0, TILE_CELLS, 2), 2) << 2 >> taps.narrowing[group]


@inline
def _riffle(target: Pointer, source: Pointer, count: int, lanes: Constant) -> None:
    """Interleaves the two halves. Doing so n times transposes a matrix of 2**n rows."""
    for at in range(0, count // 2, lanes):
        store(target + 2 * at, interleave(load(source + at, lanes), load(source + count // 2 + at, lanes)))


@unit
def filter_tile(target: Plane, taps: Taps, x: int, y: int, scales: I16, filters: I16, depth: int) -> None:
    """Takes a scale (at most 4095) and a row of SLOTS for each cell, and overwrites the rows."""
    pairs, spare = reinterpret(filters, np.int32), reinterpret(scratch(np.int16, TILE_FILTERS), np.int32)
    for _ in range(2):
        _riffle(spare, pairs, TILE_FILTERS // 2, TILE_CELLS)
        _riffle(pairs, spare, TILE_FILTERS // 2, TILE_CELLS)
    stride, first = target.stride, 0
    left = right = splat(np.int32, TILE_WIDTH, 0)  # the cells' two columns
    for group in range(GROUPS):
        at = sample_at(taps.planes[group], x, y)
        centre, limit = _tile(at, stride), _group_limits(taps, group, scales)
        for slot in range(first, taps.ends[group], 2):
            one = _feature(at, stride, taps.offsets[slot], centre, limit)
            other = _feature(at, stride, taps.offsets[slot + 1], centre, limit)
            coefficients = _tile(filters + slot * TILE_CELLS, 0)
            left += madd(zip_even(one, other), coefficients)
            right += madd(zip_odd(one, other), coefficients)
        first = taps.ends[group]
    halves = round_shift(left, COEFFICIENT_BITS) & 0xFFFF | round_shift(right, COEFFICIENT_BITS) << 16
    filtered = _tile(sample_at(taps.planes[0], x, y), stride) + reinterpret(halves, np.int16)
    store_rows(sample_at(target, x, y), stride, TILE_WIDTH, clip(filtered, 0, (1 << depth) - 1))


@unit
def tile_features(features: I16, taps: Taps, x: int, y: int, scales: I16, wanted: Plane) -> None:
    """A row of SLOTS for each sample in raster order. The last slot has the correction that is wanted."""
    by_slot, stride, first = scratch(np.int16, TILE_FEATURES), wanted.stride, 0
    for group in range(GROUPS):
        at = sample_at(taps.planes[group], x, y)
        centre, limit = _tile(at, stride), _group_limits(taps, group, scales)
        for slot in range(first, taps.ends[group]):
            store(by_slot + slot * TILE_AREA, _feature(at, stride, taps.offsets[slot], centre, limit))
        first = taps.ends[group]
    for slot in range(first, SLOTS - 1):
        store(by_slot + slot * TILE_AREA, splat(np.int16, TILE_AREA, 0))
    error = _tile(sample_at(wanted, x, y), stride) - _tile(sample_at(taps.planes[0], x, y), stride)
    store(by_slot + (SLOTS - 1) * TILE_AREA, error)
    _riffle(features, by_slot, TILE_FEATURES, SLOTS)
    for _ in range(2):
        _riffle(by_slot, features, TILE_FEATURES, SLOTS)
        _riffle(features, by_slot, TILE_FEATURES, SLOTS)


@unit
def downsample(target: Plane, source: Plane) -> None:
    """Averages a plane down to one of half or all its width, and half or all its height."""
    tall = int(source.height > target.height)
    for y in range(target.height):
        upper, lower = sample_at(source, 0, y << tall), sample_at(source, 0, (y << tall) + tall)
        row = sample_at(target, 0, y)
        for x in range(0, target.width, 16):
            if source.width > target.width:
                sums = madd(load(upper + 2 * x, 32) + load(lower + 2 * x, 32), pair(1, 1))
                store(row + x, convert(round_shift(sums, 2), np.int16))
            else:
                store(row + x, round_shift(load(upper + x, 16) + load(lower + x, 16), 1))
