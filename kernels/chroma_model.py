"""Chroma from luma: a least-squares fit on the samples around a block, in integers."""

import numpy as np

from segcodec.kernels.distortion import ONES
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, I64, Record, embed
from segcodec.kernels.plane import LANES, STRIDE
from segcodec.kernels.vector import (
    Vector,
    bit_length,
    clip,
    convert,
    load,
    load_rows,
    madd,
    round_shift,
    scratch,
    splat,
    store,
    store_rows,
    total,
)

TEMPLATE = 4  # lines of neighbours
FEATURES = 5  # luma, its two gradients, its Laplacian and its square
MAX_TEMPLATE = 2 * 64 * TEMPLATE
WEIGHT_BITS = 12
SERIES = FEATURES + 2  # and both chroma planes
_ALL_SERIES = SERIES * MAX_TEMPLATE
_SYSTEM = FEATURES * SERIES
GUIDE_ORIGIN = (TEMPLATE + 1) * STRIDE + TEMPLATE + 1


class Guide(Record):
    """Luma at chroma resolution, for a block and its template."""

    samples: I16 = embed((64 + TEMPLATE + 3) * STRIDE)
    width: int
    height: int
    depth: int


@unit
def build_guide(
    guide: Guide, luma: I16, stride: int, shift_x: int, shift_y: int, left: int, top: int
) -> None:
    """`left` and `top` are TEMPLATE where the block has such neighbours, and otherwise 0."""
    origin, width, height = guide.samples + GUIDE_ORIGIN, guide.width, guide.height
    for y in range(-top, height):
        upper, row = luma + (y << shift_y) * stride, origin + y * STRIDE
        for x in range(-left, width, LANES):
            if shift_x:
                both = load(upper + 2 * x, 32) + load(upper + shift_y * stride + 2 * x, 32)
                store(row + x, round_shift(madd(both, ONES), 2))
            else:
                store(row + x, load(upper + x, LANES))
        row[-left - 1], row[width] = row[-left], row[width - 1]
    for x in range(-left, width, LANES):
        store(origin - (top + 1) * STRIDE + x, load(origin - top * STRIDE + x, LANES))
        store(origin + height * STRIDE + x, load(origin + (height - 1) * STRIDE + x, LANES))


@inline
def _features(tile: I16, pivot: int, depth: int) -> tuple[Vector, Vector, Vector, Vector, Vector]:
    centre = load_rows(tile, STRIDE, 4, 4)
    west, east = load_rows(tile - 1, STRIDE, 4, 4), load_rows(tile + 1, STRIDE, 4, 4)
    north, south = load_rows(tile - STRIDE, STRIDE, 4, 4), load_rows(tile + STRIDE, STRIDE, 4, 4)
    level = convert(centre - pivot, np.int32)
    square = convert((level * level) >> (depth - 1), np.int16)
    return centre - pivot, east - west, south - north, (west + east + north + south - 4 * centre) >> 1, square


@inline
def _dot(a: I16, b: I16, count: int) -> int:
    sums = splat(np.int64, 8, 0)
    for i in range(0, count, 16):
        sums += convert(madd(load(a + i, 16), load(b + i, 16)), np.int64)
    return total(sums)


@unit
def _fit(weights: I64, series: I16, count: int, features: int, depth: int) -> None:
    """For each chroma plane, FEATURES weights and an offset, all with WEIGHT_BITS fraction bits."""
    sums, system = scratch(np.int64, SERIES), scratch(np.int64, _SYSTEM)
    for i in range(SERIES):
        sums[i] = 0
        for at in range(i * MAX_TEMPLATE, i * MAX_TEMPLATE + count, 16):
            sums[i] += total(madd(load(series + at, 16), ONES))
    largest = 0
    for i in range(features):
        for j in range(i, SERIES):
            needed = j < features or j >= FEATURES
            product = _dot(series + i * MAX_TEMPLATE, series + j * MAX_TEMPLATE, count) if needed else 0
            system[i * SERIES + j] = product - sums[i] * sums[j] // count if needed else 0
        # A ridge, weak on luma itself, keeps small and flat templates from fitting noise.
        system[i * SERIES + i] += (1024 if i else 128) << 2 * (depth - 10)
        largest = max(largest, system[i * SERIES + i])
    excess = max(bit_length(largest) - 26, 0)
    for i in range(features):
        for j in range(i, SERIES):
            system[i * SERIES + j] >>= excess
    for i in range(features):
        system[i * SERIES + i] = max(system[i * SERIES + i], 1)
        for row in range(i + 1, features):
            factor = (system[i * SERIES + row] << 16) // system[i * SERIES + i]
            for j in range(row, SERIES):
                system[row * SERIES + j] -= (factor * system[i * SERIES + j]) >> 16
    for plane in range(2):
        fitted, offset = weights + plane * (FEATURES + 1), sums[FEATURES + plane] << WEIGHT_BITS
        for i in range(features - 1, -1, -1):
            rest = system[i * SERIES + FEATURES + plane] << WEIGHT_BITS
            for j in range(i + 1, features):
                rest -= system[i * SERIES + j] * fitted[j]
            fitted[i] = clip(rest // system[i * SERIES + i], -4 << WEIGHT_BITS, 4 << WEIGHT_BITS)
            offset -= fitted[i] * sums[i]
        fitted[FEATURES] = offset // count


@unit
def predict_from_guide(
    out_u: I16, out_v: I16, guide: Guide, u: I16, v: I16, stride: int, left: bool, top: bool, features: int
) -> None:
    """Fits the first `features` on the chosen sides, at least one, of the block at `u` and `v`."""
    origin, depth = guide.samples + GUIDE_ORIGIN, guide.depth
    pivot = origin[(guide.height >> 1) * STRIDE + (guide.width >> 1)]
    series, count = scratch(np.int16, _ALL_SERIES), 0
    for along in range(-guide.height if left else 0, guide.width if top else 0, 4):
        x, y = (along, -TEMPLATE) if along >= 0 else (-TEMPLATE, guide.height + along)
        values = _features(origin + y * STRIDE + x, pivot, depth)
        for i in range(FEATURES):
            store(series + i * MAX_TEMPLATE + count, values[i])
        store(series + FEATURES * MAX_TEMPLATE + count, load_rows(u + y * stride + x, stride, 4, 4))
        store(series + (FEATURES + 1) * MAX_TEMPLATE + count, load_rows(v + y * stride + x, stride, 4, 4))
        count += 16
    weights = scratch(np.int64, 12)
    store(weights, splat(np.int64, 12, 0))
    _fit(weights, series, count, features, depth)
    for y in range(0, guide.height, 4):
        for x in range(0, guide.width, 4):
            values = _features(origin + y * STRIDE + x, pivot, depth)
            for plane in range(2):
                fitted = weights + plane * (FEATURES + 1)
                value = splat(np.int32, 16, fitted[FEATURES])
                for i in range(FEATURES):
                    value += convert(values[i], np.int32) * fitted[i]
                result = clip(round_shift(value, WEIGHT_BITS), 0, (1 << depth) - 1)
                store_rows((out_v if plane else out_u) + y * STRIDE + x, STRIDE, 4, result)
