"""Chroma from luma without a model: each sample follows the neighbours that are near, and alike in luma."""

import numpy as np

from segcodec.kernels.chroma_model import GUIDE_ORIGIN, Guide
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, Record
from segcodec.kernels.plane import STRIDE
from segcodec.kernels.vector import (
    Vector,
    convert,
    lane_numbers,
    load,
    load_rows,
    long_division,
    scratch,
    splat,
    store,
    store_rows,
)

_SIDE_KEYS = 8
_KEYS = 2 * _SIDE_KEYS
_SCORES = 16 * _KEYS
_SCORE_BITS = 4  # a score is in halvings of a weight
LUMA_HALVINGS = 9  # for a difference as large as the spread of the neighbours' luma
DISTANCE_HALVINGS = 7  # for a distance of half the block's width plus half its height


class _Key(Record):
    x: int
    y: int
    luma: int
    u: int
    v: int


@inline
def _set_key(key: _Key, guide: I16, u: I16, v: I16, stride: int, x: int, y: int) -> None:
    key.x, key.y, key.luma = x, y, guide[y * STRIDE + x]
    key.u, key.v = u[y * stride + x], v[y * stride + x]


@unit
def attend_to_neighbours(
    out_u: I16, out_v: I16, guide: Guide, u: I16, v: I16, stride: int, left: bool, top: bool
) -> None:
    """Uses the chosen sides, at least one, of the block at `u` and `v`."""
    origin, width, height = guide.samples + GUIDE_ORIGIN, guide.width, guide.height
    keys, count = scratch(_Key, _KEYS), 0
    for number in range(_SIDE_KEYS if top else 0):
        _set_key(
            keys[count],
            origin,
            u,
            v,
            stride,
            (2 * number + 1) * width >> 4,
            -1 - (width == 4 and number & 1 != 0),
        )
        count += 1
    for number in range(_SIDE_KEYS if left else 0):
        _set_key(
            keys[count],
            origin,
            u,
            v,
            stride,
            -1 - (height == 4 and number & 1 != 0),
            (2 * number + 1) * height >> 4,
        )
        count += 1
    darkest = brightest = keys.luma
    for number in range(count):
        darkest, brightest = min(darkest, keys[number].luma), max(brightest, keys[number].luma)
    by_luma = (LUMA_HALVINGS << _SCORE_BITS + 10) // (brightest - darkest + (32 << guide.depth - 10))
    by_distance = (DISTANCE_HALVINGS << _SCORE_BITS + 11) // (width + height)
    scores, lanes = scratch(np.int32, _SCORES), lane_numbers(np.int32, 16)
    for y in range(0, height, 4):
        for x in range(0, width, 4):
            luma = convert(load_rows(origin + y * STRIDE + x, STRIDE, 4, 4), np.int32)
            best = splat(np.int32, 16, 1 << 30)
            for number in range(count):
                key = keys[number]
                distance = abs((lanes & 3) + (x - key.x)) + abs((lanes >> 2) + (y - key.y))
                score = (abs(luma - key.luma) * by_luma + distance * by_distance) >> 10
                store(scores + 16 * number, score)
                best = min(best, score)
            weights = blues = reds = splat(np.int32, 16, 0)
            for number in range(count):
                score = load(scores + 16 * number, 16) - best
                weight = (32 - (score & 15) << 7) >> min(score >> _SCORE_BITS, 15)
                weights += weight
                blues += weight * keys[number].u
                reds += weight * keys[number].v
            store_rows(out_u + y * STRIDE + x, STRIDE, 4, _quotient(blues, weights))
            store_rows(out_v + y * STRIDE + x, STRIDE, 4, _quotient(reds, weights))


@inline
def _quotient(sums: Vector, weights: Vector) -> Vector:
    """Rounded, in 12 bits."""
    return long_division(sums + (weights >> 1), weights, 12)
