"""Intra prediction by a network, which weighs a few guesses at a block and adds a picture of its own.

A network works on a square grid of 8 or 16 cells a side. A shorter side of a block fills part of it, and a
longer one is averaged down. Samples enter it less their mean, and divided by their spread.
"""

import numpy as np

from segcodec.kernels.distortion import ONES
from segcodec.kernels.native.functions import Constant, inline, unit
from segcodec.kernels.native.memory import I8, I16, I32, Record, embed
from segcodec.kernels.plane import BLOCK_AREA, LANES, STRIDE
from segcodec.kernels.vector import (
    Vector,
    clear_items,
    clip,
    convert,
    evens,
    lane_numbers,
    load,
    load_rows,
    log2,
    madd,
    odds,
    permute,
    reinterpret,
    round_shift,
    scratch,
    select,
    splat,
    store,
    total,
)

VALUE_BITS = 8  # fraction bits of inputs, activations and outputs
ONE = 1 << VALUE_BITS
LARGEST_INPUT = 8 * ONE - 1
LINES = 4  # of neighbours
GUESSES = 3
GUESS_SIDE = 8  # the cells in which the network sees a guess
CLUES = 8  # numbers about the guesses
FACTS = 16  # and with those about the block
HIDDEN_LAYERS = 3
MAX_HIDDEN = 256
GROUP = 64  # outputs that are summed at once
GATES = 16  # outputs, of which the first GUESSES count
GUESSES_AREA = GUESSES * BLOCK_AREA


def input_count(side: int) -> int:
    return LINES * (LINES + 4 * side) + GUESSES * GUESS_SIDE**2 + FACTS


MAX_INPUTS = input_count(16)
_GRID = 16 * LANES  # the most cells, which is also room to read a smaller grid in whole runs


class Layer(Record):
    weights: I8  # [group of outputs][pair of inputs][output][input of the pair]
    bias: I32  # in the units of the sums
    shifts: I32  # by output, the fraction bits of its weights
    inputs: int
    outputs: int


class Network(Record):
    side: int
    hidden: Layer = embed(HIDDEN_LAYERS)
    cells: Layer = embed()
    gates: Layer = embed()


class Scene(Record):
    """A block as a network sees it."""

    width: int
    height: int
    above: int  # samples that are coded along the top, from the block's left edge; 0 at the picture's edge
    left: int
    depth: int
    noise: int  # about the error that quantisation leaves, in samples; at least 1
    clues: I16 = embed(CLUES)  # about the guesses, from 0 to ONE
    error: int  # the mean error of the best match's probes, in samples
    guesses: I16 = embed(GUESSES_AREA)  # scratch blocks
    # What `describe` adds.
    mean: int
    spread: int
    inputs: I16 = embed(MAX_INPUTS)


def new_layer(weights: np.ndarray, bias: np.ndarray, shifts: np.ndarray) -> Layer:
    """From [output, input]."""
    outputs, inputs = weights.shape
    paired = weights.reshape(-1, min(outputs, GROUP), inputs // 2, 2).transpose(0, 2, 1, 3)
    return Layer(weights=paired.copy(), bias=bias, shifts=shifts, inputs=inputs, outputs=outputs)


@inline
def _apply_group(
    out: I16, values: I16, layer: Layer, first: int, floor: int, lanes: Constant, double: Constant
) -> None:
    weights, pairs = layer.weights + first * layer.inputs, reinterpret(values, np.int32)
    sums, more = load(layer.bias + first, lanes), splat(np.int32, lanes, 0)
    for index in range(0, layer.inputs >> 1, 2):
        sums += madd(convert(load(weights, double), np.int16), pairs[index])
        more += madd(convert(load(weights + double, double), np.int16), pairs[index + 1])
        weights += 2 * double
    store(out + first, clip((sums + more) >> load(layer.shifts + first, lanes), floor, 32767))


@unit
def apply_layer(out: I16, values: I16, layer: Layer, count: int, floor: int) -> None:
    """At least the first `count` outputs. A floor of 0 is a ReLU."""
    if layer.outputs == GATES:
        _apply_group(out, values, layer, 0, floor, GATES, 32)
        return
    for first in range(0, count, GROUP):
        _apply_group(out, values, layer, first, floor, GROUP, 128)


@inline
def cell_shift(length: int, side: int) -> int:
    """log2 of the samples in a cell, along a side of a block."""
    return max(log2(length) - log2(side), 0)


@inline
def _cell_sums(row: I16, shift: int) -> Vector:
    """Of eight cells in a row."""
    if shift == 0:
        return convert(load(row, 8), np.int32)
    if shift == 1:
        return madd(load(row, 16), ONES)
    if shift == 2:
        pairs = madd(load(row, 32), ONES)
        return evens(pairs) + odds(pairs)
    many = madd(load(row, 64), ONES)
    fours = evens(many) + odds(many)
    return evens(fours) + odds(fours)


@inline
def cell_means(row: I16, stride: int, shift_x: int, shift_y: int) -> Vector:
    sums = _cell_sums(row, shift_x)
    for y in range(1, 1 << shift_y):
        sums += _cell_sums(row + y * stride, shift_x)
    return convert(round_shift(sums, shift_x + shift_y), np.int16)


@inline
def _border_mean(scene: Scene, origin: I16, stride: int) -> int:
    width, height, result = scene.width * (scene.above > 0), scene.height * (scene.left > 0), 0
    for x in range(0, width, 4):
        result += total(load(origin - stride + x, 4))
    for y in range(height):
        result += origin[y * stride - 1]
    return (result + (width + height >> 1)) // (width + height) if width + height else 1 << scene.depth - 1


@inline
def _gather_lines(out: I16, scene: Scene, origin: I16, stride: int, side: int) -> int:
    """The corner, the lines above and the lines to the left. Returns how many cells are known."""
    shift_x, shift_y = cell_shift(scene.width, side), cell_shift(scene.height, side)
    across, down = min(scene.above >> shift_x, 2 * side), min(scene.left >> shift_y, 2 * side)
    if across and down:
        store(out, load_rows(origin - LINES * stride - LINES, stride, LINES, LINES) - scene.mean)
    out += LINES * LINES
    for x in range(0, across, 8):
        known = lane_numbers(np.int16, 8) < across - x
        for line in range(LINES):
            cells = cell_means(origin + (line - LINES) * stride + (x << shift_x), 0, shift_x, 0)
            store(out + 2 * side * line + x, select(known, cells - scene.mean, 0))
    out += 2 * side * LINES
    for y in range(down):
        sums = splat(np.int32, LINES, 0)
        for row in range(y << shift_y, y + 1 << shift_y):
            sums += convert(load(origin + row * stride - LINES, LINES), np.int32)
        store(out + LINES * y, round_shift(sums, shift_y) - scene.mean)
    return LINES * (across + down)


@inline
def _gather_guesses(out: I16, scene: Scene, side: int) -> int:
    coarser = log2(side // GUESS_SIDE)
    shift_x, shift_y = cell_shift(scene.width, side) + coarser, cell_shift(scene.height, side) + coarser
    across, down = scene.width >> shift_x, scene.height >> shift_y
    known = lane_numbers(np.int16, GUESS_SIDE) < across
    for guess in range(GUESSES):
        for y in range(down):
            cells = cell_means(
                scene.guesses + guess * BLOCK_AREA + (y << shift_y) * STRIDE, STRIDE, shift_x, shift_y
            )
            store(out + (guess * GUESS_SIDE + y) * GUESS_SIDE, select(known, cells - scene.mean, 0))
    return GUESSES * across * down


@unit
def describe(scene: Scene, origin: I16, stride: int, side: int) -> None:
    """Makes a network's inputs from the guesses, and from the plane around the block at `origin`."""
    inputs, lines = scene.inputs, LINES * (LINES + 4 * side)
    end = lines + GUESSES * GUESS_SIDE * GUESS_SIDE
    clear_items(inputs, end)
    scene.mean = _border_mean(scene, origin, stride)
    known = _gather_lines(inputs, scene, origin, stride, side) + _gather_guesses(inputs + lines, scene, side)
    sizes = splat(np.int32, 8, 0)
    for at in range(0, end, 16):
        sizes += madd(abs(load(inputs + at, 16)), ONES)
    scene.spread = total(sizes) // known + scene.noise
    inverse = (ONE << 8) // scene.spread
    for at in range(0, end, 16):
        scaled = round_shift(convert(load(inputs + at, 16), np.int32) * inverse, 8)
        store(inputs + at, clip(scaled, -LARGEST_INPUT, LARGEST_INPUT))
    facts = inputs + end
    store(facts, 4 * load(scene.clues, CLUES))
    facts[CLUES] = 4 * ONE * scene.noise // scene.spread
    facts[CLUES + 1] = min(2 * ONE * scene.error // scene.spread, LARGEST_INPUT)
    facts[CLUES + 2], facts[CLUES + 3] = ONE * (log2(scene.width) - 3), ONE * (log2(scene.height) - 3)
    facts[CLUES + 4] = 2 * ONE * scene.above // scene.width - 2 * ONE
    facts[CLUES + 5] = 2 * ONE * scene.left // scene.height - 2 * ONE
    facts[CLUES + 6] = ONE * (log2(scene.spread) - scene.depth + 5)
    facts[CLUES + 7] = min(4 * ONE * scene.error // (scene.error + scene.noise), LARGEST_INPUT)


@inline
def _between(place: Vector, shift: int, last: int) -> tuple[Vector, Vector, Vector]:
    """The cells on either side of a sample, and the second's share out of 2 << shift."""
    position = clip(2 * place + 1 - (1 << shift), 0, last << shift + 1)
    return position >> shift + 1, min((position >> shift + 1) + 1, last), position & (2 << shift) - 1


@inline
def _cell_row(cells: I16, before: Vector, after: Vector, share: Vector, shift: int) -> Vector:
    row = convert(load(cells, LANES), np.int32)
    return permute(row, before) * ((2 << shift) - share) + permute(row, after) * share if shift else 2 * row


@unit
def blend(out: I16, scene: Scene, cells: I16, gates: I16, side: int) -> None:
    """The cells, stretched over the block by linear interpolation, plus each guess times its gate."""
    shift_x, shift_y = cell_shift(scene.width, side), cell_shift(scene.height, side)
    last_x, last_y = (scene.width >> shift_x) - 1, (scene.height >> shift_y) - 1
    rows = scratch(np.int32, _GRID)
    for x in range(0, scene.width, LANES):
        before, after, share = _between(lane_numbers(np.int32, LANES) + x, shift_x, last_x)
        for y in range(last_y + 1):
            store(rows + y * LANES, _cell_row(cells + y * side, before, after, share, shift_x))
        for y in range(scene.height):
            upper, lower, part = _between(y, shift_y, last_y)
            own = (
                load(rows + upper * LANES, LANES) * ((2 << shift_y) - part)
                + load(rows + lower * LANES, LANES) * part
            )
            value = (own >> shift_x + shift_y + 2) * scene.spread
            for guess in range(GUESSES):
                samples = load(scene.guesses + guess * BLOCK_AREA + y * STRIDE + x, LANES)
                value += convert(samples - scene.mean, np.int32) * gates[guess]
            store(
                out + y * STRIDE + x,
                clip(round_shift(value, VALUE_BITS) + scene.mean, 0, (1 << scene.depth) - 1),
            )


@unit
def predict_scene(out: I16, scene: Scene, network: Network) -> None:
    """Fills a scratch block, from a scene that has been described."""
    values, spare = scratch(np.int16, MAX_HIDDEN), scratch(np.int16, MAX_HIDDEN)
    cells, gates = scratch(np.int16, _GRID), scratch(np.int16, GATES)
    apply_layer(values, scene.inputs, network.hidden[0], network.hidden[0].outputs, 0)
    for number in range(1, HIDDEN_LAYERS):
        apply_layer(spare, values, network.hidden[number], network.hidden[number].outputs, 0)
        values, spare = spare, values
    apply_layer(cells, values, network.cells, network.side * min(scene.height, network.side), -32767)
    apply_layer(gates, values, network.gates, GATES, -32767)
    blend(out, scene, cells, gates, network.side)
