"""Planar, DC and directional prediction from the samples above and left of a block."""

import numpy as np

from segcodec.kernels.interpolate import PHASES, SHORT_FILTER, TAP_BITS, filter_across, tap_pairs, whole_taps
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, Record, embed, table
from segcodec.kernels.plane import BLOCK_AREA, LANES, STRIDE, transpose_block
from segcodec.kernels.vector import (
    Vector,
    clip,
    convert,
    lane_numbers,
    load,
    log2,
    round_shift,
    scratch,
    store,
    total,
)

PLANAR = 0
DC = 1
HORIZONTAL = 18
DIAGONAL = 34
VERTICAL = 50
DIRECTIONS = 67  # 2 points to the bottom left, and 66 to the top right
EDGE_LENGTH = 256

# The slope, in 1/32 sample a row, of the direction so many steps from the vertical or horizontal.
_WIDE_SLOPES = (35, 39, 45, 51, 57, 64, 73, 86, 102, 128, 171, 256, 341, 512)
SLOPES = table([0, 1, 2, 3, 4, 6, 8, 10, 12, 14, 16, 18, 20, 23, 26, 29, 32, *_WIDE_SLOPES])
_INVERSE_SLOPES = table([0] + [round(16384 / slope) for slope in SLOPES[1:].tolist()])
# By log2 of a block's aspect ratio: how many directions trade its short side for its long one.
_WIDENED = table([0, 6, 10, 12, 14])
# By the mean log2 of a block's sides: directions farther than this from the axes are smoothed.
_SMOOTH_BEYOND = table([0, 0, 24, 14, 2, 0, 0])
_phase = np.arange(PHASES)[:, None] / PHASES
SMOOTH_TAPS = whole_taps(np.array([1, 2, 1, 0]) + _phase * np.array([-1, -1, 1, 1]))
_SMOOTH_FILTER = tap_pairs(SMOOTH_TAPS)


class Edges(Record):
    """The line of samples that a block is predicted from. Both sides start at their common corner."""

    above: I16 = embed(EDGE_LENGTH)
    left: I16 = embed(EDGE_LENGTH)


@inline
def _wide(source: I16) -> Vector:
    return convert(load(source, LANES), np.int32)


@inline
def _smooth(out: I16, edge: I16, length: int) -> None:
    for i in range(1, length + 2, LANES):
        store(
            out + i,
            (load(edge + i - 1, LANES) + 2 * load(edge + i, LANES) + load(edge + i + 1, LANES) + 2) >> 2,
        )


@inline
def _edge_sum(edge: I16, length: int) -> int:
    result = 0
    for i in range(1, length, 4):
        result += total(load(edge + i, 4))
    return result


@unit
def _predict_flat(out: I16, above: I16, left: I16, width: int, height: int, planar: bool) -> None:
    """Planar or DC, drawn towards the edges near them."""
    count = (width if width >= height else 0) + (height if height >= width else 0)
    mean = _edge_sum(above, width if width >= height else 0) + _edge_sum(
        left, height if height >= width else 0
    )
    mean = round_shift(mean, log2(count))
    area_bits = log2(width * height)
    reach = (area_bits - 2) >> 2
    for start in range(0, width, LANES):
        x, top = lane_numbers(np.int32, LANES) + start, _wide(above + 1 + start)
        left_pull = 32 >> min((2 * x) >> reach, 6)
        for y in range(height):
            value = x * 0 + mean
            if planar:
                down = (height - 1 - y) * top + (y + 1) * left[1 + height]
                across = (width - 1 - x) * left[1 + y] + (x + 1) * above[1 + width]
                value = round_shift((down << log2(width)) + (across << log2(height)), area_bits + 1)
            pull = left_pull * (left[1 + y] - value) + (32 >> min((2 * y) >> reach, 6)) * (top - value)
            store(out + y * STRIDE + start, value + round_shift(pull, 6))


@inline
def _pull_to_side(out: I16, side: I16, width: int, height: int, steps: int, depth: int) -> None:
    """Draws the first columns towards the side samples that the direction, reversed, runs into."""
    if steps == 0:
        reach = (log2(width * height) - 2) >> 2
        pull = 32 >> min((2 * lane_numbers(np.int32, LANES)) >> reach, 6)
        for y in range(height):
            value = _wide(out + y * STRIDE) + round_shift(pull * (side[1 + y] - side[0]), 6)
            store(out + y * STRIDE, clip(value, 0, (1 << depth) - 1))
        return
    inverse = _INVERSE_SLOPES[steps]
    reach = min(2, log2(height) - log2(3 * inverse - 2) + 8)
    for x in range(min(width, 3 << reach) if reach >= 0 else 0):
        opposite, share = side + 1 + round_shift((x + 1) * inverse, 9), 32 >> ((2 * x) >> reach)
        for y in range(height):
            out[y * STRIDE + x] += round_shift(share * (opposite[y] - out[y * STRIDE + x]), 6)


@unit
def _predict_downwards(
    out: I16, main: I16, side: I16, width: int, height: int, steps: int, smooth: bool, depth: int
) -> None:
    """The direction `steps` from the vertical, positive towards the top right."""
    slope = SLOPES[abs(steps)] if steps >= 0 else -SLOPES[-steps]
    if steps < 0:  # project the side onto the main line, left of the corner
        extended = scratch(np.int16, 192) + 80
        store(extended, load(main, 96))
        for i in range(1, 2 - (height * slope >> 5)):
            extended[-i] = side[min(round_shift(i * _INVERSE_SLOPES[-steps], 9), height)]
        main = extended
    filters = _SMOOTH_FILTER if smooth else SHORT_FILTER
    for y in range(height):
        position = (y + 1) * slope
        start, factors = main + (position >> 5), filters[position & 31]
        for x in range(0, width, LANES):
            store(
                out + y * STRIDE + x,
                clip(filter_across(start + x, factors, TAP_BITS, 2, LANES), 0, (1 << depth) - 1),
            )
    if steps >= 0:
        _pull_to_side(out, side, width, height, steps, depth)


@inline
def widened_direction(direction: int, width: int, height: int) -> int:
    """Directions that would leave an oblong's short side continue, past 2 or 66, along its long one."""
    replaced = _WIDENED[abs(log2(width) - log2(height))]
    if width > height and direction < 2 + replaced:
        return direction + 65
    if height > width and direction > 66 - replaced:
        return direction - 65
    return direction


@unit
def predict_intra(
    out: I16, edges: Edges, width: int, height: int, direction: int, luma: bool, depth: int
) -> None:
    """Fills a scratch block."""
    above, left = edges.above, edges.left
    if direction <= DC:
        if direction == PLANAR and luma and width * height > 32:
            above, left = scratch(np.int16, 96), scratch(np.int16, 96)
            _smooth(above, edges.above, width)
            _smooth(left, edges.left, height)
        _predict_flat(out, above, left, width, height, direction == PLANAR)
        return
    direction = widened_direction(direction, width, height)
    steps = direction - VERTICAL if direction >= DIAGONAL else HORIZONTAL - direction
    smooth = luma and abs(steps) > _SMOOTH_BEYOND[log2(width * height) >> 1]
    if direction >= DIAGONAL:
        _predict_downwards(out, above, left, width, height, steps, smooth, depth)
    else:
        turned = scratch(np.int16, BLOCK_AREA)
        _predict_downwards(turned, left, above, height, width, steps, smooth, depth)
        transpose_block(out, turned, height, width)
