"""Deformable attention over a plane: moving its samples, mixing its scales, and weighting a window."""

import numpy as np

from segcodec.kernels.maps import (
    GAIN_BITS,
    MAX_SIDE,
    RUN,
    SPAN,
    UNIT,
    WIDE_RUN,
    ZERO,
    Map,
    byte_at,
    channel,
    detail_at,
    row_of,
    samples_at,
)
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, I32, Record, embed, table
from segcodec.kernels.plane import Plane, extend_edges, sample_at
from segcodec.kernels.vector import (
    Vector,
    clip,
    clipped_bytes,
    evens,
    interleave,
    least,
    load,
    madd,
    multiply_high,
    reinterpret,
    round_shift,
    scratch,
    select,
    splat,
    store,
    zip_even,
    zip_odd,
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
_RECIPROCAL_BITS = 22
_SCORE_LANES = 2 * WIDE_RUN
_RECIPROCALS = table((1 << _RECIPROCAL_BITS) // np.maximum(np.arange(SLOTS * _ONE + 1), 1), np.int32)
_DECAY = table(np.round(4096 * np.exp(-np.arange(256) / 16)))
_ROW_WEIGHTS = SLOTS * MAX_SIDE


class Sight(Record):
    """The luma that a network may attend to."""

    pictures: Plane  # the tile's own, and then its two references
    gain: int  # from sample differences to features
    moved: Plane = embed()  # room for a reference
    values: Plane = embed()


@inline
def _selected(wanted: Vector, source: I16, earlier: tuple) -> tuple[Vector, Vector]:
    """For each position, the two samples that its left corner mixes, and those of its right corner."""
    left, right = load(reinterpret(source, np.int32), RUN), load(reinterpret(source + 1, np.int32), RUN)
    return select(wanted, left, earlier[0]), select(wanted, right, earlier[1])


@inline
def _bilinear(upper: tuple, lower: tuple, above: Vector, below: Vector) -> Vector:
    left = madd(reinterpret(upper[0], np.int16), above) + madd(reinterpret(lower[0], np.int16), below)
    right = madd(reinterpret(upper[1], np.int16), above) + madd(reinterpret(lower[1], np.int16), below)
    left, right = round_shift(left, 2 * OFFSET_BITS), round_shift(right, 2 * OFFSET_BITS)
    return reinterpret(left | right << 16, np.int16)


@unit
def _displace(out: Plane, plane: Plane, offsets: Map, first: int) -> None:
    """Samples each position bilinearly, at the offset in channels `first` (x) and `first + 1` (y)."""
    whole, stride = 1 << OFFSET_BITS, plane.stride
    for y in range(offsets.height):
        for x in range(0, offsets.width, RUN):
            words, origin = load(row_of(offsets, y, 0) + x, RUN), sample_at(plane, 2 * x, 2 * y)
            across, down = channel(words, first), channel(words, first + 1)
            columns, rows = across >> OFFSET_BITS, down >> OFFSET_BITS
            distances, left, right = rows * stride + columns, least(columns), -least(-columns)
            upper = middle = lower = words, words
            # A run has few whole offsets, so trying each is quicker than fetching each position alone.
            for row in range(least(rows), 1 - least(-rows)):
                for distance in range(row * stride + left, row * stride + right + 1):
                    wanted, source = distances == distance, origin + distance
                    upper = _selected(wanted, source, upper)
                    middle = _selected(wanted, source + stride, middle)
                    lower = _selected(wanted, source + 2 * stride, lower)
            across, down = across & whole - 1, down & whole - 1
            factors = whole - across | across << 16
            above, below = (
                reinterpret(factors * (whole - down), np.int16),
                reinterpret(factors * down, np.int16),
            )
            store(sample_at(out, 2 * x, 2 * y), _bilinear(upper, middle, above, below))
            store(sample_at(out, 2 * x, 2 * y + 1), _bilinear(middle, lower, above, below))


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
        for x in range(-WIDE_RUN, plane.width + 2, WIDE_RUN):
            share = row[clip(x, 0, plane.width - 1) // (2 * UNIT)] << 15 - SHARPNESS_BITS
            store(
                sample_at(out, x, y), samples_at(plane, x, y) + multiply_high(detail_at(plane, x, y), share)
            )


@inline
def _power(below: Vector) -> Vector:
    """_ONE * 2 ** (-below / 8), by a parabola within each octave."""
    eighths = below & 7
    return (_ONE - ((eighths * (86 - 3 * eighths) + 2) >> 2)) >> min(below >> 3, 9)


@inline
def _score(scores: I32, index: int) -> Vector:
    """One channel of WIDE_RUN positions, plus 128."""
    first = reinterpret(scores + (index >> 2) * SPAN, np.uint8) + (index & 3)
    return evens(load(reinterpret(first, np.int16), _SCORE_LANES)) & 255


@inline
def _softmax(weights: I16, scores: I32, first: int, width: int) -> None:
    """A row's weights by slot and position. The last slot's is minus the sum of the others."""
    scales = scratch(np.int16, MAX_SIDE)
    for x in range(0, width, WIDE_RUN):
        highest = sums = splat(np.int16, WIDE_RUN, 0)
        for slot in range(SLOTS):
            score = _score(scores + x, first + slot)
            store(weights + slot * MAX_SIDE + x, score)
            highest = max(highest, score)
        for slot in range(SLOTS):
            power = _power(highest - load(weights + slot * MAX_SIDE + x, WIDE_RUN))
            store(weights + slot * MAX_SIDE + x, power << 15 + _WEIGHT_BITS - _RECIPROCAL_BITS)
            sums += power
        store(scales + x, sums)
    for x in range(0, width, 4):
        for lane in range(4):
            scales[x + lane] = _RECIPROCALS[scales[x + lane]]
    for x in range(0, width, WIDE_RUN):
        scale, sums = load(scales + x, WIDE_RUN), splat(np.int16, WIDE_RUN, 0)
        for slot in range(SLOTS - 1):
            weight = multiply_high(load(weights + slot * MAX_SIDE + x, WIDE_RUN), scale)
            store(weights + slot * MAX_SIDE + x, weight)
            sums -= weight
        store(weights + (SLOTS - 1) * MAX_SIDE + x, sums)


@inline
def _scaled(sums: Vector, gain: int) -> Vector:
    """In halves of a quantum, plus 128."""
    return round_shift(round_shift(sums, _WEIGHT_BITS - 2) * gain, GAIN_BITS + 1) + ZERO


@inline
def _add_taps(sums: tuple, first: I16, second: I16, weights: Vector) -> tuple[Vector, Vector]:
    """To a row's left and right corners."""
    a, b = load(first, WIDE_RUN), load(second, WIDE_RUN)
    return sums[0] + madd(zip_even(a, b), weights), sums[1] + madd(zip_odd(a, b), weights)


@inline
def _tap(slot: int, centre: I16, own: I16, stride: int, dilation: int) -> I16:
    return own if slot == SLOTS - 1 else centre + dilation * ((slot // 3 - 1) * stride + slot % 3 - 1)


@unit
def _attend(out: Map, head: int, queries: Map, values: Plane, own: Plane, dilation: int, gain: int) -> None:
    """One head: the weighted mean of a window of `values`, less `own`, which has the same stride.

    The weights are the softmax of the head's SLOTS channels of the queries.
    """
    weights, stride, nothing = scratch(np.int16, _ROW_WEIGHTS), values.stride, splat(np.int32, RUN, 0)
    for y in range(out.height):
        _softmax(weights, row_of(queries, y, 1), SLOTS * head, out.width)
        for x in range(0, out.width, RUN):
            upper = lower = nothing, nothing
            centre, itself = sample_at(values, 2 * x, 2 * y), sample_at(own, 2 * x, 2 * y)
            for slot in range(0, SLOTS, 2):
                first = _tap(slot, centre, itself, stride, dilation)
                second = _tap(slot + 1, centre, itself, stride, dilation)
                at = weights + slot * MAX_SIDE + x
                both = interleave(load(at, RUN), load(at + MAX_SIDE, RUN))
                upper = _add_taps(upper, first, second, both)
                lower = _add_taps(lower, first + stride, second + stride, both)
            a, b = _scaled(upper[0], gain), _scaled(upper[1], gain)
            store(
                row_of(out, y, head) + x,
                clipped_bytes(a, b, _scaled(lower[0], gain), _scaled(lower[1], gain)),
            )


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
