"""Choosing a loop filter's options for a frame, and one of them for each unit."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from segcodec.codec.format.filters import MAX_OPTIONS, Choice, Option
from segcodec.codec.scheduler import spread
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import F32, F64, I16, I64, U8, Record, embed
from segcodec.kernels.plane import STRIDE, Plane, sample_at
from segcodec.kernels.vector import convert, load_rows, madd, splat, total
from segcodec.kernels.window import Place

# Estimates, in bits.
_CHOICE_BITS = 2.0
_SAME_BITS = 0.35  # for each neighbour that made the same choice
_OTHER_BITS = 1.1
_SHARE = 32  # units
Result = TypeVar("Result")


class Goal(Record):
    """What a plane should be, and how many bits a unit of squared error costs in each 8x8 luma cell."""

    source: Plane = embed()
    weights: F32
    across: int  # cells in a row of weights
    shift_x: int  # from samples to cells
    shift_y: int


def new_goal(source: Plane, weights: np.ndarray) -> Goal:
    rows, across = weights.shape
    return Goal(
        source=source,
        weights=np.ascontiguousarray(weights),
        across=across,
        shift_x=(source.width // across).bit_length() - 1,
        shift_y=(source.height // rows).bit_length() - 1,
    )


@inline
def weight_at(goal: Goal, x: int, y: int) -> float:
    return goal.weights[(y >> goal.shift_y) * goal.across + (x >> goal.shift_x)]


@unit
def unit_error(block: I16, goal: Goal, place: Place) -> float:
    """The weighted squared error of a unit's samples, in a window or a scratch block."""
    sums, source = splat(np.float32, 8, 0), goal.source
    for y in range(0, place.height, 4):
        for x in range(0, place.width, 4):
            error = load_rows(block + y * STRIDE + x, STRIDE, 4, 4)
            error -= load_rows(sample_at(source, place.x + x, place.y + y), source.stride, 4, 4)
            sums += convert(madd(error, error), np.float32) * weight_at(goal, place.x + x, place.y + y)
    return total(sums)


def in_shares(work: Callable[[int, int], Result], units: int) -> list[Result]:
    """Spreads work over threads. Each call gets its first unit, and one past its last."""
    return spread(lambda first: work(first, min(first + _SHARE, units)), range(0, units, _SHARE))


@inline
def _neighbour_bits(units: U8, index: int, exists: bool, option: int) -> float:
    return (_SAME_BITS if units[index] == option else _OTHER_BITS) if exists else 0.0


@unit
def _assign(units: U8, errors: F64, chosen: I64, options: int, rows: int, across: int) -> float:
    """Gives each unit one of the `chosen` rows of `errors`, and returns the error plus the bits."""
    count, cost = rows * across, 0.0
    for sweep in range(3):  # later sweeps also see the choices to the right and below
        cost = 0.0
        for index in range(count):
            column, least, own = index % across, np.inf, 0.0
            for option in range(options):
                before = errors[chosen[option] * count + index] + 0.15 * (options - 2)
                before += _neighbour_bits(units, index - 1, column > 0, option)
                before += _neighbour_bits(units, index - across, index >= across, option)
                after = _neighbour_bits(units, index + 1, sweep > 0 and column + 1 < across, option)
                after += _neighbour_bits(units, index + across, sweep > 0 and index + across < count, option)
                if before + after < least:
                    least, own, units[index] = before + after, before, option
            cost += own
    return cost


@unit
def _sum(values: F64, count: int) -> float:
    """In order, unlike NumPy's, whose result may depend on the CPU."""
    result = 0.0
    for index in range(count):
        result += values[index]
    return result


def choose_units(
    options: list[Option], bits: list[float], errors: np.ndarray, grid: tuple[int, int]
) -> Choice[Option]:
    """`errors` has a row for no filter, then one an option."""
    count = errors.shape[1]
    best, least = Choice[Option](), _sum(errors[0], count)
    for index, option in enumerate(options):
        cost = _CHOICE_BITS + bits[index] + _sum(errors[index + 1], count)
        if cost < least:
            best, least = Choice((option,), b"\1" * count), cost
    chosen: list[int] = []
    units, previous = np.zeros(count, np.uint8), np.inf
    for _ in range(min(MAX_OPTIONS, len(options))):
        trials = []
        for index in sorted(set(range(len(options))) - set(chosen)):
            trial = [*chosen, index]
            cost = _assign(units, errors, np.array([-1, *trial], np.int64) + 1, len(trial) + 1, *grid)
            for each in trial:
                cost += _CHOICE_BITS + bits[each]
            trials.append((cost, trial, units.tobytes()))
        cost, chosen, assigned = min(trials)
        if cost >= previous:
            break
        previous = cost
        if cost < least:
            best, least = Choice(tuple(options[each] for each in chosen), assigned), cost
    return best
