"""A clipped linear filter whose coefficients change with every 2x2 cell of samples.

A feature is the sum of two opposite neighbours' differences from the centre, each clipped. Features
come in groups, and each group has its own window and limit. Work goes by tiles: a row of 16 cells.
"""

import numpy as np

from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I8, I16, I32, Record, embed
from segcodec.kernels.plane import STRIDE
from segcodec.kernels.riffle import riffle, riffle_twice
from segcodec.kernels.vector import (
    Vector,
    clip,
    load,
    load_rows,
    madd,
    reinterpret,
    repeat,
    round_shift,
    scratch,
    splat,
    store,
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
_OUTER_TAPS, _INNER_TAPS = 12, 6
NESTED_TAPS = (_OUTER_TAPS, _OUTER_TAPS, _INNER_TAPS)  # by group; the last has the first few of the others'


class Taps(Record):
    """Each group reads a window. The first is that of the plane being filtered."""

    spacing: int  # from one group's window to the next. If it is 0, the groups have NESTED_TAPS
    ends: I8 = embed(GROUPS)  # one past each group's last feature; all are even
    narrowing: I8 = embed(GROUPS)  # a group's limit is four times the cell's scale, shifted right by this
    offsets: I32 = embed(SLOTS)  # from the centre to one of each feature's neighbours


@inline
def _differences(centre: I16, offset: int) -> tuple[Vector, Vector]:
    middle = load(centre, TILE_WIDTH)
    return load(centre + offset, TILE_WIDTH) - middle, load(centre + -offset, TILE_WIDTH) - middle


@inline
def _feature(ahead: Vector, behind: Vector, limit: Vector) -> Vector:
    return min(max(ahead, -limit), limit) + min(max(behind, -limit), limit)


@inline
def _limits(taps: Taps, group: int, scales: I16) -> Vector:
    return repeat(load(scales, TILE_CELLS), 2) << 2 >> taps.narrowing[group]


@inline
def _weighed(one: Vector, other: Vector, coefficients: I16) -> tuple[Vector, Vector]:
    """What two features add to the cells' left and right columns."""
    factors = load(coefficients, TILE_WIDTH)
    return madd(zip_even(one, other), factors), madd(zip_odd(one, other), factors)


@inline
def _sum_apart(centre: I16, taps: Taps, scales: I16, by_pair: I16) -> tuple[Vector, Vector]:
    left = right = splat(np.int32, TILE_CELLS, 0)
    for group in range(GROUPS):
        at, limit = centre + group * taps.spacing, _limits(taps, group, scales)
        for slot in range(taps.ends[group - 1] if group else 0, taps.ends[group], 2):
            (a, b), (c, d) = _differences(at, taps.offsets[slot]), _differences(at, taps.offsets[slot + 1])
            sums = _weighed(_feature(a, b, limit), _feature(c, d, limit), by_pair + slot * TILE_CELLS)
            left, right = left + sums[0], right + sums[1]
    return left, right


@inline
def _sum_nested(centre: I16, taps: Taps, scales: I16, by_pair: I16) -> tuple[Vector, Vector]:
    """The same for groups of NESTED_TAPS, each tap of which is read once."""
    left = right = splat(np.int32, TILE_CELLS, 0)
    wide, middling, narrow = _limits(taps, 0, scales), _limits(taps, 1, scales), _limits(taps, 2, scales)
    for tap in range(0, _OUTER_TAPS, 2):
        (a, b), (c, d) = _differences(centre, taps.offsets[tap]), _differences(centre, taps.offsets[tap + 1])
        at = by_pair + tap * TILE_CELLS
        one = _weighed(_feature(a, b, wide), _feature(c, d, wide), at)
        two = _weighed(_feature(a, b, middling), _feature(c, d, middling), at + _OUTER_TAPS * TILE_CELLS)
        left, right = left + (one[0] + two[0]), right + (one[1] + two[1])
        if tap < _INNER_TAPS:
            one = _weighed(_feature(a, b, narrow), _feature(c, d, narrow), at + 2 * _OUTER_TAPS * TILE_CELLS)
            left, right = left + one[0], right + one[1]
    return left, right


@inline
def filter_tile(
    target: I16, stride: int, source: I16, taps: Taps, scales: I16, filters: I16, depth: int
) -> None:
    """Takes a scale (at most 4095) and a row of SLOTS for each cell, and overwrites the rows."""
    pairs, spare = reinterpret(filters, np.int32), reinterpret(scratch(np.int16, TILE_FILTERS), np.int32)
    riffle_twice(spare, pairs, TILE_FILTERS // 2, TILE_CELLS)
    riffle_twice(pairs, spare, TILE_FILTERS // 2, TILE_CELLS)
    for y in range(2):
        centre = source + y * STRIDE
        if taps.spacing:
            left, right = _sum_apart(centre, taps, scales, filters)
        else:
            left, right = _sum_nested(centre, taps, scales, filters)
        halves = round_shift(left, COEFFICIENT_BITS) & 0xFFFF | round_shift(right, COEFFICIENT_BITS) << 16
        filtered = load(centre, TILE_WIDTH) + reinterpret(halves, np.int16)
        store(target + y * stride, clip(filtered, 0, (1 << depth) - 1))


@unit
def tile_features(features: I16, source: I16, taps: Taps, scales: I16, wanted: I16, stride: int) -> None:
    """A row of SLOTS for each sample in raster order. The last slot has the correction that is wanted."""
    by_slot, first = scratch(np.int16, TILE_FEATURES), 0
    for group in range(GROUPS):
        limit = _limits(taps, group, scales)
        for slot in range(first, taps.ends[group]):
            for y in range(2):
                ahead, behind = _differences(source + group * taps.spacing + y * STRIDE, taps.offsets[slot])
                store(by_slot + slot * TILE_AREA + y * TILE_WIDTH, _feature(ahead, behind, limit))
        first = taps.ends[group]
    for slot in range(first, SLOTS - 1):
        store(by_slot + slot * TILE_AREA, splat(np.int16, TILE_AREA, 0))
    error = load_rows(wanted, stride, TILE_WIDTH, 2) - load_rows(source, STRIDE, TILE_WIDTH, 2)
    store(by_slot + (SLOTS - 1) * TILE_AREA, error)
    riffle_twice(features, by_slot, TILE_FEATURES, SLOTS)
    riffle_twice(by_slot, features, TILE_FEATURES, SLOTS)
    riffle(features, by_slot, TILE_FEATURES, SLOTS)
