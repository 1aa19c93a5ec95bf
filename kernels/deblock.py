"""Smoothing the step across block edges. An edge is filtered in segments of four lines, a batch at a time."""

import numpy as np

from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, I32, Record, embed, table
from segcodec.kernels.riffle import riffle, riffle_twice
from segcodec.kernels.vector import (
    Vector,
    bitmask,
    clip,
    convert,
    lane_numbers,
    load,
    load_rows,
    log2,
    multiply_high,
    permute,
    reinterpret,
    repeat,
    scratch,
    select,
    splat,
    store,
    store_rows,
    swap,
)

MAX_REACH = 5
BATCH = 8
_LINES = 4 * BATCH  # one in each lane
_SPAN = 16  # samples of a line, with the edge in their middle
_SEGMENT = 4 * _SPAN
_TILE = _SPAN * _LINES
_EDGE = _TILE // 2
_SHARES = table([round(256 / (span + 1)) for span in range(2 * MAX_REACH + 1)])


class Segments(Record):
    """Of one plane and one direction. No two may change, or read and change, the same sample."""

    origin: I16
    stride: int
    vertical: bool
    depth: int
    count: int
    starts: I32 = embed(BATCH)  # from the origin to the first sample after the edge
    limits_before: I16 = embed(BATCH)  # of each side's reach, from 1 to MAX_REACH
    limits_after: I16 = embed(BATCH)
    flatness: I16 = embed(BATCH)  # up to 2,000
    strength: I16 = embed(BATCH)  # up to 4,095


@inline
def _sample(side: I16, step: int, distance: int) -> Vector:
    return load(side + distance * step, _LINES)


@inline
def _outer_lines(values: Vector) -> Vector:
    """The sum over each segment's first and last line, in all of its lanes."""
    return permute(values + swap(values, 3), lane_numbers(np.int16, _LINES) & ~3)


@inline
def _bend(side: I16, step: int, reach: int) -> Vector:
    """How far each line curves within 2 * reach samples of the edge."""
    return abs(_sample(side, step, 0) - 2 * _sample(side, step, reach) + _sample(side, step, 2 * reach))


@inline
def _rise(side: I16, step: int, reach: int) -> Vector:
    return abs(_sample(side, step, reach) - _sample(side, step, 0))


@inline
def _smooth_reach(side: I16, step: int, bend: Vector, limit: Vector, flatness: Vector) -> Vector:
    """How many samples on one side are smooth enough to take a share of the step."""
    quarter, one = (flatness + 3) >> 2, splat(np.int16, _LINES, 1)
    two = (limit >= 2) & (16 * bend < 3 * flatness)
    three = two & (limit >= 3) & (8 * bend < flatness) & (_outer_lines(_rise(side, step, 3)) < quarter)
    far = _outer_lines(_bend(side, step, 2) + _rise(side, step, MAX_REACH))
    most = three & (limit >= MAX_REACH) & (far < quarter)
    return select(most, MAX_REACH, select(three, 3, select(two, 2, one)))


@inline
def _spread(side: I16, step: int, jump: Vector, share: Vector, reach: Vector, sign: int, depth: int) -> None:
    """Replaces one side's samples with their changes. `share` has 15 fraction bits."""
    for distance in range(MAX_REACH):
        samples, change = _sample(side, step, distance), multiply_high(jump, share * max(reach - distance, 0))
        moved = clip(samples + change * sign, 0, (1 << depth) - 1)
        store(side + distance * step, select(reach > distance, moved - samples, 0))
    for distance in range(MAX_REACH, _SPAN // 2):
        store(side + distance * step, splat(np.int16, _LINES, 0))


@inline
def _find_changes(tile: I16, segments: Segments) -> int:
    """Spreads each line's step, up to the strength, as a ramp over the smooth samples around it.

    Returns a bit for each segment that changes.
    """
    before, after = tile + _EDGE - _LINES, tile + _EDGE
    flatness, strength = repeat(load(segments.flatness, BATCH), 4), repeat(load(segments.strength, BATCH), 4)
    bend_before, bend_after = _outer_lines(_bend(before, -_LINES, 1)), _outer_lines(_bend(after, _LINES, 1))
    back = _smooth_reach(
        before, -_LINES, bend_before, repeat(load(segments.limits_before, BATCH), 4), flatness
    )
    ahead = _smooth_reach(after, _LINES, bend_after, repeat(load(segments.limits_after, BATCH), 4), flatness)
    back, ahead = min(back, 2 * ahead + 1), min(ahead, 2 * back + 1)
    share = splat(np.int16, _LINES, 0)
    for span in range(2, 2 * MAX_REACH + 1):
        share = select(back + ahead == span, _SHARES[span] << 7, share)
    limit = convert(convert(strength, np.int32) * convert(back + ahead + 4, np.int32) >> 3, np.int16)
    near, far = (
        load(after, _LINES) - load(before, _LINES),
        _sample(after, _LINES, 1) - _sample(before, -_LINES, 1),
    )
    jump = (3 * near - far) >> 1
    jump = select(
        (bend_before + bend_after < flatness) & (abs(jump) < 8 * strength), min(max(jump, -limit), limit), 0
    )
    _spread(before, -_LINES, jump, share, back, 1, segments.depth)
    _spread(after, _LINES, jump, share, ahead, -1, segments.depth)
    return bitmask(reinterpret(jump, np.int64) != 0) & (1 << segments.count) - 1


@inline
def _filter_horizontal(segments: Segments) -> None:
    tile, stride = scratch(np.int16, _TILE), segments.stride
    for number in range(BATCH):
        after = segments.origin + segments.starts[min(number, segments.count - 1)]
        for y in range(-MAX_REACH - 1, MAX_REACH + 1):
            store(tile + _EDGE + y * _LINES + 4 * number, load(after + y * stride, 4))
    changing = _find_changes(tile, segments)
    while changing:
        number = log2(changing)
        changing ^= 1 << number
        after = segments.origin + segments.starts[number]
        for y in range(-MAX_REACH, MAX_REACH):
            store(
                after + y * stride,
                load(after + y * stride, 4) + load(tile + _EDGE + y * _LINES + 4 * number, 4),
            )


@inline
def _filter_vertical(segments: Segments) -> None:
    lines, tile, stride = scratch(np.int16, _TILE), scratch(np.int16, _TILE), segments.stride
    for number in range(BATCH):
        start = segments.origin + segments.starts[min(number, segments.count - 1)] - _SPAN // 2
        store(lines + _SEGMENT * number, load_rows(start, stride, _SPAN, 4))
    riffle_twice(tile, lines, _TILE, _LINES)
    riffle_twice(lines, tile, _TILE, _LINES)
    riffle(tile, lines, _TILE, _LINES)
    changing = _find_changes(tile, segments)
    riffle_twice(lines, tile, _TILE, _LINES)
    riffle_twice(tile, lines, _TILE, _LINES)
    while changing:
        number = log2(changing)
        changing ^= 1 << number
        start = segments.origin + segments.starts[number] - _SPAN // 2
        changed = load_rows(start, stride, _SPAN, 4) + load(tile + _SEGMENT * number, _SEGMENT)
        store_rows(start, stride, _SPAN, changed)


@unit
def deblock_segments(segments: Segments) -> None:
    """Filters and empties a batch. Changes are added, as one segment's lines may lie over another's."""
    if segments.count and segments.vertical:
        _filter_vertical(segments)
    elif segments.count:
        _filter_horizontal(segments)
    segments.count = 0


@inline
def add_segment(
    segments: Segments, start: int, before: int, after: int, flatness: int, strength: int
) -> None:
    number = segments.count
    segments.starts[number], segments.limits_before[number], segments.limits_after[number] = (
        start,
        before,
        after,
    )
    segments.flatness[number], segments.strength[number], segments.count = flatness, strength, number + 1
    if segments.count == BATCH:
        deblock_segments(segments)
