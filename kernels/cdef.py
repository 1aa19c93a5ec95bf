"""The constrained directional enhancement filter (CDEF), on cells of 8x8 luma samples.

Direction 0 rises to the right at 45 degrees, and each next one turns 22.5 degrees clockwise: 2 is
horizontal, 4 falls to the right, and 6 is vertical.
"""

import numpy as np

from segcodec.kernels.native.functions import Constant, inline, unit
from segcodec.kernels.native.memory import I16, I32, U8, Record, table
from segcodec.kernels.plane import STRIDE, Plane, sample_at
from segcodec.kernels.vector import (
    Vector,
    convert,
    evens,
    load,
    load_rows,
    log2,
    odds,
    scratch,
    select,
    splat,
    store,
    store_rows,
)

CELL = 8
DIRECTIONS = 8
_LINE_COUNT = 15  # the most lines that cross a cell
_LINE_LCM = 840  # every line's length divides this
BATCH = 16  # cells analysed at once, one in each lane
BATCH_WIDTH = CELL * BATCH
BATCH_AREA = CELL * BATCH_WIDTH
_BATCH_ENERGIES = DIRECTIONS * BATCH

_y, _x = np.divmod(np.arange(CELL * CELL), CELL)
# For each direction, the line on which each of a cell's samples lies.
LINE_OF = np.array(
    [_y + _x, _y + _x // 2, _y, 3 + _y - _x // 2, 7 + _y - _x, 3 + _x - _y // 2, _x, _x + _y // 2]
)


def _line_table() -> np.ndarray:
    """For each direction and line: its weight, its length, and where its samples are in a batch."""
    lines = np.zeros((DIRECTIONS, _LINE_COUNT, 2 + CELL), int)
    for direction, line in np.ndindex(DIRECTIONS, _LINE_COUNT):
        if members := np.flatnonzero(LINE_OF[direction] == line).tolist():
            row = [_LINE_LCM // len(members), len(members), *(each * BATCH for each in members)]
            lines[direction, line, : len(row)] = row
    return lines


_LINES = table(_line_table())

# For each direction, (y, x) of the nearer tap and then of the farther one.
TAPS = table(
    [
        [(-1, 1), (-2, 2)],
        [(0, 1), (-1, 2)],
        [(0, 1), (0, 2)],
        [(0, 1), (1, 2)],
        [(1, 1), (2, 2)],
        [(1, 0), (2, 1)],
        [(1, 0), (2, 0)],
        [(1, 0), (2, -1)],
    ]
)
# What each direction becomes in a plane of half the width and the full height.
SQUEEZED = table([7, 0, 2, 4, 5, 6, 6, 6])


@inline
def _store_by_column(target: I16, line: Vector) -> None:
    """Stores every cell's first sample, then every cell's second, and so on."""
    for _ in range(3):
        store(target, evens(line))
        store(target + BATCH_WIDTH // 2, odds(line))
        line = load(target, BATCH_WIDTH)


@inline
def _line_energy(samples: I16, direction: int) -> Vector:
    """What the means of a direction's lines explain of each cell's energy, times _LINE_LCM."""
    energy = splat(np.int32, BATCH, 0)
    for number in range(_LINE_COUNT):
        line, sums = _LINES[direction][number], splat(np.int16, BATCH, 0)
        for index in range(line[1]):
            sums += load(samples + line[2 + index], BATCH)
        wide = convert(sums, np.int32)
        energy += wide * wide * line[0]
    return energy


@unit
def find_batch_directions(
    strip: I16, stride: int, count: int, depth: int, directions: U8, variances: I32
) -> None:
    """For up to BATCH cells side by side, the direction along which each is flattest, and by how much.

    The variance is the squared error, in 8-bit units, that line means across the direction leave in the
    cell beyond those along it, times 840/1024.
    """
    samples, energies = scratch(np.int16, BATCH_AREA), scratch(np.int32, _BATCH_ENERGIES)
    for y in range(CELL):
        _store_by_column(
            samples + y * BATCH_WIDTH, (load(strip + y * stride, BATCH_WIDTH) >> depth - 8) - 128
        )
    best, most = splat(np.int32, BATCH, 0), splat(np.int32, BATCH, -1)
    for direction in range(DIRECTIONS):
        energy = _line_energy(samples, direction)
        store(energies + direction * BATCH, energy)
        best, most = select(energy > most, direction, best), max(energy, most)
    for lane in range(count):
        directions[lane] = best[lane]
        variances[lane] = (most[lane] - energies[(best[lane] ^ 4) * BATCH + lane]) >> 10


@unit
def _find_directions(plane: Plane, depth: int, directions: U8, variances: I32) -> None:
    """For each cell in raster order. The plane's margin need not be filled."""
    across = plane.width // CELL
    for row in range(plane.height // CELL):
        for first in range(0, across, BATCH):
            strip, cell = sample_at(plane, first * CELL, row * CELL), row * across + first
            count = min(BATCH, across - first)
            find_batch_directions(strip, plane.stride, count, depth, directions + cell, variances + cell)


def analyse_directions(luma: Plane, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's direction and variance."""
    shape = luma.height // CELL, luma.width // CELL
    directions, variances = np.empty(shape, np.uint8), np.empty(shape, np.int32)
    _find_directions(luma, depth, directions, variances)
    return directions, variances


class Strength(Record):
    """In sample units. A tap pulls by at most its strength, and not at all from about `reach` away."""

    primary: int  # of the taps along the direction
    secondary: int  # of the taps 45 degrees off it
    reach: int


@inline
def scale_by_variance(strength: int, variance: int) -> int:
    """A cell with no clear direction gets as little as a quarter of the primary strength."""
    return (strength * (4 + min(log2(variance >> 6 | 1), 12)) + 8) >> 4 if variance else 0


@inline
def _constrain(difference: Vector, strength: int, damping: int) -> Vector:
    limit = max(strength - (abs(difference) >> damping), 0)
    return min(max(difference, -limit), limit)


@inline
def _filter_tile(
    target: I16, stride: int, source: I16, direction: int, strength: Strength, width: Constant
) -> None:
    centre = load_rows(source, STRIDE, width, 4)
    low, high, pull = centre, centre, centre & 0
    for turn in range(-2, 3, 2):
        amount = strength.secondary if turn else strength.primary
        if amount == 0:
            continue
        damping = max(log2(strength.reach) - log2(amount), 0)
        for far in range(2):
            tap = TAPS[(direction + turn) % DIRECTIONS][far]
            ahead = load_rows(source + (tap[0] * STRIDE + tap[1]), STRIDE, width, 4)
            behind = load_rows(source + -(tap[0] * STRIDE + tap[1]), STRIDE, width, 4)
            both = _constrain(ahead - centre, amount, damping) + _constrain(behind - centre, amount, damping)
            pull += both << (int(turn == 0) + 1 - far)
            low, high = min(low, ahead, behind), max(high, ahead, behind)
    filtered = centre + ((pull + 8 + (pull >> 15)) >> 4)  # halves round away from zero
    store_rows(target, stride, width, min(max(filtered, low), high))


@unit
def filter_cell(
    target: I16, stride: int, source: I16, width: int, height: int, direction: int, strength: Strength
) -> None:
    """Filters 4 or 8 rows of 4 or 8 samples of a window. Strengths are up to 1023, and `reach` from 1."""
    for y in range(0, height, 4):
        if width == CELL:
            _filter_tile(target + y * stride, stride, source + y * STRIDE, direction, strength, 8)
        else:
            _filter_tile(target + y * stride, stride, source + y * STRIDE, direction, strength, 4)
