"""Convolutions and channel gates on maps of bytes."""

import numpy as np

from segcodec.kernels.maps import RUN, UNIT, ZERO, Grid, channel, packed, row_of
from segcodec.kernels.native.fingerprint import has_feature
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I32, Record, table
from segcodec.kernels.vector import (
    Vector,
    add_dots,
    clip,
    convert,
    lane_numbers,
    load,
    reinterpret,
    round_shift,
    select,
    splat,
    store,
    total,
)

MAX_WEIGHT = 64
_GATE_BITS = 7
_GATES = table(np.round((0.5 + 1 / (1 + np.exp((ZERO - np.arange(256)) / 16))) * (1 << _GATE_BITS)))
# Positions at a time, so that the sums of four channels fill half of the registers.
_LANES = 64 if has_feature("avx512f") else 16 if has_feature("avx2") else 8


class Convolution(Record):
    """An output byte is clip((bias + the sum of weights times input bytes) >> shift, 0, 255)."""

    weights: I32  # [output group][row][column][input group][output channel]: four input channels
    bias: I32  # by output channel
    shifts: I32
    inputs: int  # in groups
    outputs: int
    radius: int
    padding: int  # the word that surrounds the input
    adds: bool  # whether the target's own bytes are added before clipping


@inline
def _pad(words: I32, grid: Grid, padding: int) -> None:
    for x in range(0, grid.stride, RUN):
        store(row_of(words, grid, 0) - RUN - x, splat(np.int32, RUN, padding))
        store(row_of(words, grid, grid.height) + x, splat(np.int32, RUN, padding))
    for y in range(-2, grid.height):
        row_of(words, grid, y)[grid.width] = padding


@inline
def _output(sums: Vector, shift: int, earlier: Vector, index: int) -> Vector:
    return clip((sums >> shift) + ((earlier >> 8 * index) & 255), 0, 255)


@inline
def _convolve_run(target: I32, source: I32, grid: Grid, layer: Convolution, group: int) -> None:
    bias, shifts, radius = layer.bias + 4 * group, layer.shifts + 4 * group, layer.radius
    weights = layer.weights + 4 * group * layer.inputs * (2 * radius + 1) * (2 * radius + 1)
    a, b = splat(np.int32, _LANES, bias[0]), splat(np.int32, _LANES, bias[1])
    c, d = splat(np.int32, _LANES, bias[2]), splat(np.int32, _LANES, bias[3])
    for y in range(-radius, radius + 1):
        for x in range(-radius, radius + 1):
            at = source + (y * grid.stride + x)
            for _ in range(layer.inputs):
                words = load(at, _LANES)
                a, b = add_dots(a, words, weights[0]), add_dots(b, words, weights[1])
                c, d = add_dots(c, words, weights[2]), add_dots(d, words, weights[3])
                at, weights = at + grid.area, weights + 4
    earlier = load(target, _LANES) if layer.adds else splat(np.int32, _LANES, 0)
    a, b = _output(a, shifts[0], earlier, 0), _output(b, shifts[1], earlier, 1)
    store(target, packed(a, b, _output(c, shifts[2], earlier, 2), _output(d, shifts[3], earlier, 3)))


@unit
def convolve(target: I32, source: I32, grid: Grid, layer: Convolution) -> None:
    """The two maps differ. The source's padding is set here, and the target's is left undefined."""
    for group in range(layer.inputs * layer.radius):
        _pad(source + group * grid.area, grid, layer.padding)
    target, source = row_of(target, grid, 0), row_of(source, grid, 0)
    for at in range(0, grid.height * grid.stride, _LANES):
        for group in range(layer.outputs):
            _convolve_run(target + (group * grid.area + at), source + at, grid, layer, group)


@inline
def _signed_bytes(words: I32) -> Vector:
    return convert(reinterpret(load(words, RUN), np.uint8), np.int16) - ZERO


@inline
def _store_signed(words: I32, values: Vector) -> None:
    store(words, reinterpret(convert(clip(values, -ZERO, ZERO - 1) + ZERO, np.uint8), np.int32))


@unit
def take_magnitudes(target: I32, source: I32, grid: Grid, groups: int) -> None:
    for group in range(groups):
        for at in range(group * grid.area, group * grid.area + grid.height * grid.stride, RUN):
            _store_signed(row_of(target, grid, 0) + at, abs(_signed_bytes(row_of(source, grid, 0) + at)))


@unit
def multiply_limited(target: I32, source: I32, grid: Grid, groups: int, bits: int) -> None:
    """Multiplies the target by the source, which has `bits` fraction bits and is limited to -1..1."""
    for group in range(groups):
        for at in range(group * grid.area, group * grid.area + grid.height * grid.stride, RUN):
            factors = clip(_signed_bytes(row_of(source, grid, 0) + at), -1 << bits, 1 << bits)
            words = row_of(target, grid, 0) + at
            _store_signed(words, round_shift(_signed_bytes(words) * factors, bits))


@unit
def pool_units(means: I32, units: Grid, words: I32, grid: Grid, groups: int) -> None:
    """Sets a map with one position for each unit to the units' means."""
    for index in range(units.width * units.height):
        column, row = index % units.width, index // units.width
        width, height = min(grid.width - column * UNIT, UNIT), min(grid.height - row * UNIT, UNIT)
        inside, count = lane_numbers(np.int32, UNIT) < width, width * height
        for group in range(groups):
            even, odd = splat(np.int32, UNIT, 0), splat(np.int32, UNIT, 0)  # two 16-bit sums in a lane
            for y in range(row * UNIT, row * UNIT + height):
                values = select(
                    inside, load(row_of(words + group * grid.area, grid, y) + column * UNIT, UNIT), 0
                )
                even, odd = even + (values & 0xFF00FF), odd + (values >> 8 & 0xFF00FF)
            word = 0
            for member in range(4):
                sums = total((odd if member & 1 else even) >> 8 * (member & 2) & 0xFFFF)
                word |= (sums + (count >> 1)) // count << 8 * member
            row_of(means + group * units.area, units, row)[column] = word


@inline
def _gated(words: Vector, scores: int, index: int) -> Vector:
    return clip(
        round_shift(channel(words, index) * _GATES[scores >> 8 * index & 255], _GATE_BITS) + ZERO, 0, 255
    )


@unit
def gate_units(words: I32, grid: Grid, scores: I32, units: Grid, groups: int) -> None:
    """Multiplies each signed channel, in place, by 1/2 + the sigmoid of its unit's score / 16."""
    for group in range(groups):
        for y in range(grid.height):
            row, own = (
                row_of(words + group * grid.area, grid, y),
                row_of(scores + group * units.area, units, y // UNIT),
            )
            for x in range(0, grid.width, RUN):
                old, score = load(row + x, RUN), own[x // UNIT]
                new = packed(
                    _gated(old, score, 0), _gated(old, score, 1), _gated(old, score, 2), _gated(old, score, 3)
                )
                store(row + x, select(lane_numbers(np.int32, RUN) < grid.width - x, new, old))
