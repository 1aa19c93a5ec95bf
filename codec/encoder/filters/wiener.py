"""The statistics of a plane's Wiener features, and quantised filters that fit them.

A covariance is a SLOTS x SLOTS matrix, in bits, over the features, the fixed filter's output (in slot
GAIN) and the wanted correction (in slot WANTED). Features are scaled to match integer coefficients.
"""

import numpy as np

from segcodec.codec.encoder.filters.options import Goal, weight_at
from segcodec.codec.format.adjustments import COARSE_CLASSES, GAIN, GAIN_BITS, MAX_LEVEL
from segcodec.codec.format.state import FrameState
from segcodec.codec.recon.filters.alf import View, Wiener, classify_view, load_view, summed_filter, window_of
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import F32, F64, I8, I16, U8, Record, embed, table
from segcodec.kernels.plane import STRIDE, Plane, sample_at
from segcodec.kernels.vector import (
    Vector,
    clear_items,
    convert,
    lane_numbers,
    load,
    log2,
    scratch,
    select,
    sqrt,
    store,
    total,
)
from segcodec.kernels.wiener import (
    COEFFICIENT_BITS,
    SLOTS,
    TILE_FEATURES,
    TILE_WIDTH,
    tile_features,
)

WANTED = SLOTS - 1
COVARIANCE = SLOTS * SLOTS
_SCALES = table([2.0**-COEFFICIENT_BITS] * WANTED + [1], np.float32)
_CELL_FEATURES = 4 * SLOTS
_RIDGE = 0.25  # bits for a squared level, which stands in for the rate while levels are still real numbers
_ZERO_BITS = 0.6


class Stage(Record):
    """A plane before the filter, and what it should become."""

    frame: FrameState
    planes: Plane  # the picture's, or copies of them
    wiener: Wiener
    goal: Goal
    units: int


class Equations(Record):
    """Room for one filter's normal equations, in levels."""

    matrix: F64 = embed(COVARIANCE)
    pull: F64 = embed(SLOTS)
    upper: F64 = embed(COVARIANCE)  # the Cholesky factor


@inline
def load_cell(features: I16, x: int, sample: int) -> Vector:
    """The scaled features of one of the four samples of the cell at `x` in a tile."""
    at = features + ((sample >> 1) * TILE_WIDTH + x + (sample & 1)) * SLOTS
    return convert(load(at, SLOTS), np.float32) * load(_SCALES, SLOTS)


@inline
def _add_cell(covariance: F32, features: I16, x: int, fixed: Vector, weight: float) -> None:
    plain, weighted = scratch(np.float32, _CELL_FEATURES), scratch(np.float32, _CELL_FEATURES)
    for sample in range(4):
        values = load_cell(features, x, sample)
        output = total(values * fixed) / (1 << GAIN_BITS)
        values = select(lane_numbers(np.int32, SLOTS) == GAIN, output, values)
        store(plain + sample * SLOTS, values)
        store(weighted + sample * SLOTS, values * weight)
    for slot in range(SLOTS):
        sums = load(weighted, SLOTS) * plain[slot]
        for sample in range(1, 4):
            sums += load(weighted + sample * SLOTS, SLOTS) * plain[sample * SLOTS + slot]
        store(covariance + slot * SLOTS, load(covariance + slot * SLOTS, SLOTS) + sums)


@inline
def enter_unit(view: View, stage: Stage, index: int) -> None:
    load_view(view, stage.frame, stage.planes, stage.planes, stage.wiener.plane, index, False)
    classify_view(view, stage.wiener, stage.frame.depth)


@inline
def view_features(features: I16, view: View, stage: Stage, x: int, y: int) -> None:
    """Of the tile at a position in the unit."""
    source, wiener = stage.goal.source, stage.wiener
    wanted, own = sample_at(source, view.place.x + x, view.place.y + y), window_of(view, wiener.plane)
    steps = view.cells.steps[y // 2] + x // 2
    tile_features(features, own + y * STRIDE + x, wiener.taps, steps, wanted, source.stride)


@unit
def add_covariances(covariances: F32, stage: Stage, which: int, sparsity: int, first: int, end: int) -> None:
    """Over a range of units, by the rows of table `which`, from one in `sparsity` tiles."""
    view, features = scratch(View, 1), scratch(np.int16, TILE_FEATURES)
    classes, place = view.classes, view.place
    for index in range(first, end):
        enter_unit(view, stage, index)
        for x in range(0, place.width, TILE_WIDTH):
            for y in range((index + x // TILE_WIDTH) % sparsity * 2, place.height, 2 * sparsity):
                view_features(features, view, stage, x, y)
                for column in range(x, min(x + TILE_WIDTH, place.width), 2):
                    fixed = summed_filter(stage.wiener.fixed, classes, y // 2, column // 2)
                    covariance = covariances + classes.rows[which][y // 2][column // 2] * COVARIANCE
                    weight = weight_at(stage.goal, place.x + column, place.y + y) * sparsity
                    _add_cell(covariance, features, column - x, convert(fixed, np.float32), weight)


@inline
def _gradient(covariance: F32, row: I16) -> Vector:
    """Half the error's derivative by each coefficient."""
    sums = -convert(load(covariance + WANTED * SLOTS, SLOTS), np.float64)
    for slot in range(WANTED):
        sums += convert(load(covariance + slot * SLOTS, SLOTS), np.float64) * row[slot]
    return sums


@unit
def error_change(covariances: F32, rows: I16) -> float:
    """What filtering each class with its row adds to the error."""
    change = 0.0
    for index in range(COARSE_CLASSES):
        covariance, row = covariances + index * COVARIANCE, rows + index * SLOTS
        slope = _gradient(covariance, row) - convert(load(covariance + WANTED * SLOTS, SLOTS), np.float64)
        change += total(slope * convert(load(row, SLOTS), np.float64))
    return change


@inline
def _level_bits(level: int) -> float:
    return 1.5 + 2.0 * log2(abs(level) + 1) if level else _ZERO_BITS


@inline
def _best_level(curvature: float, ideal: float) -> int:
    """The level that is cheapest where a miss costs `curvature` times its square."""
    near = int(min(abs(ideal), MAX_LEVEL - 1.0))
    best, least = 0, curvature * ideal * ideal + _ZERO_BITS
    for size in range(max(near, 1), near + 2):
        cost = curvature * (abs(ideal) - size) * (abs(ideal) - size) + _level_bits(size)
        if cost < least:
            best, least = size, cost
    return -best if ideal < 0 else best


@inline
def _round_in_turn(levels: I8, matrix: F64, pull: F64, upper: F64) -> None:
    """Solves by Cholesky elimination, rounding each unknown so that the later ones make up for it."""
    right = scratch(np.float64, SLOTS)
    for slot in range(WANTED):
        row, side = load(matrix + slot * SLOTS, SLOTS), pull[slot]
        for earlier in range(slot):
            factor = upper[earlier * SLOTS + slot]
            row -= load(upper + earlier * SLOTS, SLOTS) * factor
            side -= right[earlier] * factor
        root = sqrt(max(row[slot], 0.0) + _RIDGE)
        store(upper + slot * SLOTS, row * (1 / root))
        upper[slot * SLOTS + slot], right[slot] = root, side / root
    for slot in range(WANTED - 1, -1, -1):
        side, root = right[slot], upper[slot * SLOTS + slot]
        for later in range(slot + 1, WANTED):
            side -= upper[slot * SLOTS + later] * levels[later]
        levels[slot] = _best_level(root * root, side / root)


@inline
def _descend(levels: I8, matrix: F64, pull: F64) -> float:
    """Improves one level at a time, and returns the change in error plus the bits."""
    left = load(pull, SLOTS)
    for slot in range(WANTED):
        left -= load(matrix + slot * SLOTS, SLOTS) * levels[slot]
    for _ in range(4):
        for slot in range(WANTED):
            curvature = matrix[slot * SLOTS + slot] + 1e-9
            level = _best_level(curvature, levels[slot] + left[slot] / curvature)
            left -= load(matrix + slot * SLOTS, SLOTS) * (level - levels[slot])
            levels[slot] = level
    return levels_bits(levels) - total((load(pull, SLOTS) + left) * convert(load(levels, SLOTS), np.float64))


@unit
def levels_bits(levels: I8) -> float:
    """An estimate, for one filter."""
    bits, present = 1.0, False
    for slot in range(WANTED):
        bits += _level_bits(levels[slot])
        present |= levels[slot] != 0
    return bits if present else 1.0


@unit
def design_levels(
    levels: I8, covariances: F32, rows: I16, partition: U8, steps: I16, room: Equations
) -> float:
    """Fills zeroed levels with what each filter should add to its classes' rows; returns error plus bits."""
    matrix, pull, cost = room.matrix, room.pull, 0.0
    scales = convert(load(steps, SLOTS), np.float64)
    for part in range(partition[COARSE_CLASSES - 1] + 1):
        clear_items(matrix, COVARIANCE)
        clear_items(pull, SLOTS)
        for index in range(COARSE_CLASSES):
            if partition[index] == part:
                covariance = covariances + index * COVARIANCE
                store(pull, load(pull, SLOTS) - _gradient(covariance, rows + index * SLOTS) * scales)
                for slot in range(WANTED):
                    scaled = (
                        convert(load(covariance + slot * SLOTS, SLOTS), np.float64) * scales * steps[slot]
                    )
                    store(matrix + slot * SLOTS, load(matrix + slot * SLOTS, SLOTS) + scaled)
        _round_in_turn(levels + part * SLOTS, matrix, pull, room.upper)
        change = _descend(levels + part * SLOTS, matrix, pull)
        if change >= 1.0:
            clear_items(levels + part * SLOTS, SLOTS)
        cost += min(change, 1.0)
    return cost
