"""What networks do to each channel of a map alone. A target may be one of its sources."""

import numpy as np

from segcodec.kernels.maps import RUN, UNIT, ZERO, Map, byte_at, row_of
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I32, table
from segcodec.kernels.vector import (
    Vector,
    clip,
    lane_numbers,
    load,
    multiply_high,
    reinterpret,
    select,
    splat,
    store,
    total,
)

_GATE_BITS = 7  # with a raised byte's 8, the 15 that `multiply_high` drops
_GATES = table(np.round((0.5 + 1 / (1 + np.exp((ZERO - np.arange(256)) / 16))) * (1 << _GATE_BITS)))


@inline
def _signed_bytes(words: I32) -> Vector:
    return reinterpret(load(words, RUN), np.int8) ^ -ZERO


@inline
def _raised(values: Vector) -> tuple[Vector, Vector]:
    """The even and the odd bytes, times 256."""
    pairs = reinterpret(values, np.int16)
    return pairs << 8, pairs & -256


@inline
def _store_signed(words: I32, even: Vector, odd: Vector) -> None:
    store(words, reinterpret(reinterpret(even & 255 | odd << 8, np.int8) ^ -ZERO, np.int32))


@unit
def take_magnitudes(target: Map, source: Map, top: int, bottom: int) -> None:
    for y in range(top, bottom):
        for group in range(target.groups):
            out, words = row_of(target, y, group), row_of(source, y, group)
            for x in range(0, target.width, RUN):
                sizes = min(reinterpret(abs(_signed_bytes(words + x)), np.uint8), ZERO - 1)
                store(out + x, reinterpret(sizes + ZERO, np.int32))


@unit
def multiply_limited(target: Map, source: Map, factors: Map, bits: int, top: int, bottom: int) -> None:
    """The factors have `bits` fraction bits, at most 6, and are limited to -1..1."""
    for y in range(top, bottom):
        for group in range(target.groups):
            out, words, others = row_of(target, y, group), row_of(source, y, group), row_of(factors, y, group)
            for x in range(0, target.width, RUN):
                even, odd = _raised(_signed_bytes(words + x))
                by_even, by_odd = _raised(clip(_signed_bytes(others + x), -1 << bits, 1 << bits))
                even, odd = multiply_high(even, by_even >> bits + 1), multiply_high(odd, by_odd >> bits + 1)
                _store_signed(out + x, min(even, ZERO - 1), min(odd, ZERO - 1))


@unit
def pool_units(means: Map, source: Map) -> None:
    """Sets a map with one position for each unit to the units' means."""
    for index in range(means.width * means.height):
        column, row = index % means.width, index // means.width
        width, height = min(source.width - column * UNIT, UNIT), min(source.height - row * UNIT, UNIT)
        inside, count = lane_numbers(np.int32, UNIT) < width, width * height
        for group in range(source.groups):
            even, odd = splat(np.int32, UNIT, 0), splat(np.int32, UNIT, 0)  # two 16-bit sums in a lane
            for y in range(row * UNIT, row * UNIT + height):
                values = select(inside, load(row_of(source, y, group) + column * UNIT, UNIT), 0)
                even, odd = even + (values & 0xFF00FF), odd + (values >> 8 & 0xFF00FF)
            word = 0
            for member in range(4):
                sums = total((odd if member & 1 else even) >> 8 * (member & 2) & 0xFFFF)
                word |= (sums + (count >> 1)) // count << 8 * member
            row_of(means, row, group)[column] = word


@inline
def _gates(scores: Map, x: int, y: int, first: int) -> Vector:
    """Of this channel and the next but one, in turn."""
    low, high = _GATES[byte_at(scores, x, y, first)], _GATES[byte_at(scores, x, y, first + 2)]
    return reinterpret(splat(np.int32, RUN, low | high << 16), np.int16)


@unit
def gate_units(target: Map, source: Map, scores: Map, top: int, bottom: int) -> None:
    """Multiplies each signed channel by 1/2 + the sigmoid of its unit's score / 16."""
    for y in range(top, bottom):
        for group in range(target.groups):
            out, words = row_of(target, y, group), row_of(source, y, group)
            for column in range(scores.width):
                by_even = _gates(scores, column, y // UNIT, 4 * group)
                by_odd = _gates(scores, column, y // UNIT, 4 * group + 1)
                for x in range(column * UNIT, (column + 1) * UNIT, RUN):
                    even, odd = _raised(_signed_bytes(words + x))
                    even, odd = multiply_high(even, by_even), multiply_high(odd, by_odd)
                    _store_signed(out + x, clip(even, -ZERO, ZERO - 1), clip(odd, -ZERO, ZERO - 1))
