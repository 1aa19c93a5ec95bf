"""Deformable attention over a plane: moving its samples, mixing its scales, and weighting a window."""

import numpy as np

from segcodec.kernels.maps import (
    GAIN_BITS,
    MAX_SIDE,
    RUN,
    SPAN,
    UNIT,
    ZERO,
    Map,
    byte_at,
    channel,
    detail_at,
    packed_rows,
    pairs_at,
    row_of,
    samples_at,
)
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I32, Record, embed, table
from segcodec.kernels.plane import Plane, extend_edges, sample_at
from segcodec.kernels.vector import (
    Vector,
    clip,
    load,
    load_rows,
    madd,
    pair,
    permute,
    repeat,
    round_shift,
    scratch,
    splat,
    store,
    store_rows,
)

OFFSET_BITS = 5
SHARPNESS_BITS = 10
HEADS = 4  # two dilations for each of two references
VALUE_HEADS = 3  # a reference sharpened, as it is, and smoothed
SCALE_SCORES = HEADS * VALUE_HEADS
_MAX_UNITS = (MAX_SIDE // UNIT) ** 2
SLOTS = 10  # a 3x3 window, and the query's own sample
_ONE = 256  # the weight of the highest score
_WEIGHT_BITS = 12
_RECIPROCALS = table((1 << 22) // np.maximum(np.arange(SLOTS * _ONE + 1), 1), np.int32)
_DECAY = table(np.round(4096 * np.exp(-np.arange(256) / 16)))
_SCORES = SLOTS * RUN
# From a 4x4 patch, the horizontal pairs that make up a 2x2 one: in its own rows, and one row down.
_UPPER, _LOWER = (table(np.array([0, 1, 1, 2, 4, 5, 5, 6]) + start) for start in (0, 4))


class Sight(Record):
    """The luma that a network may attend to."""

    pictures: Plane  # the tile's own, and then its two references
    gain: int  # from sample differences to features
    moved: Plane = embed()  # room for a reference
    values: Plane = embed()


@unit
def _displace(out: Plane, plane: Plane, offsets: Map, first: int) -> None:
    """Samples each position bilinearly, at the offset in channels `first` (x) and `first + 1` (y)."""
    whole = 1 << OFFSET_BITS
    for y in range(offsets.height):
        row = row_of(offsets, y, 0)
        for x in range(offsets.width):
            across, down = (row[x] >> 8 * first & 255) - ZERO, (row[x] >> 8 * first + 8 & 255) - ZERO
            corner = sample_at(plane, 2 * x + (across >> OFFSET_BITS), 2 * y + (down >> OFFSET_BITS))
            patch, across, down = load_rows(corner, plane.stride, 4, 4), across & whole - 1, down & whole - 1
            factors = pair(whole - across, across)
            upper = madd(permute(patch, load(_UPPER, 8)), factors * (whole - down))
            lower = madd(permute(patch, load(_LOWER, 8)), factors * down)
            store_rows(
                sample_at(out, 2 * x, 2 * y), out.stride, 2, round_shift(upper + lower, 2 * OFFSET_BITS)
            )


@inline
def _sharpness(scores: Map, x: int, y: int, first: int) -> int:
    sharp, plain = byte_at(scores, x, y, first), byte_at(scores, x, y, first + 1)
    smooth = byte_at(scores, x, y, first + 2)
    highest = max(sharp, plain, smooth)
    sharp, plain, smooth = _DECAY[highest - sharp], _DECAY[highest - plain], _DECAY[highest - smooth]
    return (sharp - smooth << SHARPNESS_BITS - 3) // (sharp + plain + smooth)


@unit
def _mix_scales(out: Plane, plane: Plane, scores: Map, first: int) -> None:
    """Mixes the plane plus an eighth of its detail, the plane, and the plane less that eighth.

    The weights are the softmax of three channels of each unit's `scores`, from `first`. Two samples of the
    margin are set too.
    """
    shares = scratch(np.int32, _MAX_UNITS)
    for index in range(scores.width * scores.height):
        shares[index] = _sharpness(scores, index % scores.width, index // scores.width, first)
    for y in range(-2, plane.height + 2):
        row = shares + clip(y, 0, plane.height - 1) // (2 * UNIT) * scores.width
        for x in range(-RUN, plane.width + 2, RUN):
            share = row[clip(x, 0, plane.width - 1) // (2 * UNIT)]
            mixed = samples_at(plane, x, y) + round_shift(detail_at(plane, x, y) * share, SHARPNESS_BITS)
            store(sample_at(out, x, y), mixed)


@inline
def _power(below: Vector) -> Vector:
    """_ONE * 2 ** (-below / 8), by a parabola within each octave."""
    eighths = below & 7
    return (_ONE - ((eighths * (86 - 3 * eighths) + 2) >> 2)) >> min(below >> 3, 9)


@inline
def _softmax(weights: I32, scores: I32, first: int) -> None:
    highest, sums = splat(np.int32, RUN, -ZERO), splat(np.int32, RUN, 0)
    for slot in range(SLOTS):
        score = channel(load(scores + ((first + slot) >> 2) * SPAN, RUN), first + slot & 3)
        store(weights + slot * RUN, score)
        highest = max(highest, score)
    for slot in range(SLOTS):
        power = _power(highest - load(weights + slot * RUN, RUN))
        store(weights + slot * RUN, power)
        sums += power
    scales = scratch(np.int32, RUN)
    store(scales, sums)
    for lane in range(RUN):
        scales[lane] = _RECIPROCALS[scales[lane]]
    for slot in range(SLOTS - 1):
        store(
            weights + slot * RUN,
            round_shift(load(weights + slot * RUN, RUN) * load(scales, RUN), 22 - _WEIGHT_BITS),
        )


@inline
def _scaled(sums: Vector, gain: int) -> Vector:
    """As signed bytes, in halves of a quantum."""
    return clip(round_shift(round_shift(sums, _WEIGHT_BITS - 2) * gain, GAIN_BITS + 1) + ZERO, 0, 255)


@unit
def _attend(out: Map, head: int, queries: Map, values: Plane, own: Plane, dilation: int, gain: int) -> None:
    """One head: the weighted mean of a window of `values`, less `own`, as a group of features.

    The weights are the softmax of the head's SLOTS channels of the queries.
    """
    weights = scratch(np.int32, _SCORES)
    for y in range(out.height):
        for x in range(0, out.width, RUN):
            _softmax(weights, row_of(queries, y, 1) + x, SLOTS * head)
            top, bottom = pairs_at(own, 2 * x, 2 * y), pairs_at(own, 2 * x, 2 * y + 1)
            upper = lower = top - top
            for slot in range(SLOTS - 1):
                left, above = 2 * x + dilation * (slot % 3 - 1), 2 * y + dilation * (slot // 3 - 1)
                weight = repeat(load(weights + slot * RUN, RUN), 2)
                upper += weight * (pairs_at(values, left, above) - top)
                lower += weight * (pairs_at(values, left, above + 1) - bottom)
            store(row_of(out, y, head) + x, packed_rows(_scaled(upper, gain), _scaled(lower, gain)))


@unit
def attend_references(out: Map, queries: Map, scores: Map, sight: Sight) -> None:
    """Makes a group for each head, by dilation and then by reference.

    The queries are each reference's offset, and each head's scores. The last SCALE_SCORES channels of
    `scores`, which is by unit, mix each head's scales.
    """
    own, moved, values = sight.pictures[0], sight.moved, sight.values
    moved.width, moved.height = own.width, own.height
    for side in range(2):
        extend_edges(sight.pictures[1 + side])
        _displace(moved, sight.pictures[1 + side], queries, 2 * side)
        extend_edges(moved)
        for dilation in range(1, 3):
            head = 2 * (dilation - 1) + side
            _mix_scales(values, moved, scores, 4 * scores.groups - SCALE_SCORES + VALUE_HEADS * head)
            _attend(out, head, queries, values, own, dilation, sight.gain)
