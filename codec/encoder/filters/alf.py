"""Choosing a plane's adjustments to the Wiener filter: presets, inherited ones, and a coded one."""

from functools import reduce

import numpy as np

from segcodec.codec.encoder.filters.options import Goal, add_unit_errors, choose_units
from segcodec.codec.encoder.filters.wiener import (
    Equations,
    add_covariances,
    design_levels,
    error_change,
    levels_bits,
)
from segcodec.codec.format.adjustments import (
    COARSE_CLASSES,
    PARTITIONS,
    PRESETS,
    STEP_SHIFTS,
    Adjustment,
    component_of,
    level_steps,
)
from segcodec.codec.format.filters import Choice
from segcodec.codec.recon.filters.alf import Stage
from segcodec.codec.recon.filters.chain import FilterInput, extended_copy, filter_in_shares, in_shares
from segcodec.codec.recon.filters.classes import TABLES
from segcodec.kernels.wiener import SLOTS

_NAME_BITS = 4.5  # of a preset or an inherited adjustment
_CODED_BITS = 6.0  # of a coded adjustment's flag, partition and step
_TRIALS = (2, 4)  # by effort: how many known adjustments are tried on the picture
_PARTITIONS = [partition.astype(np.uint8) for partition in PARTITIONS]


def coarse_covariances(stage: Stage, goal: Goal, units: np.ndarray, sparsity: int) -> np.ndarray:
    def measure(own: Stage, chosen: np.ndarray) -> np.ndarray:
        covariances = np.zeros((COARSE_CLASSES, SLOTS, SLOTS), np.float32)
        add_covariances(covariances, own, goal, chosen, TABLES, sparsity)
        return covariances

    return reduce(np.add, in_shares(measure, stage, units))


def _design(covariances: np.ndarray, base: Adjustment) -> Adjustment | None:
    """The coded adjustment on top of a preset that saves the most, if any pays for itself."""
    best, least, room = None, -_CODED_BITS, Equations()
    for index, partition in enumerate(_PARTITIONS):
        for step in range(len(STEP_SHIFTS)):
            levels = np.zeros((partition[-1] + 1, SLOTS), np.int8)
            cost = design_levels(levels, covariances, base.rows, partition, level_steps(step), room)
            if cost < least:
                best, least = (
                    Adjustment(base.tables, base.component, base.preset, index, step, levels.tobytes()),
                    cost,
                )
        if best is None and index > 0:
            break
    return best


def _bits(option: Adjustment, heritage: list[Adjustment]) -> float:
    bits = _NAME_BITS
    if option.levels and option not in heritage:
        bits += _CODED_BITS
        for levels in np.frombuffer(option.levels, np.int8).reshape(-1, SLOTS):
            bits += levels_bits(levels)
    return bits


def _candidates(covariances: np.ndarray, known: list[Adjustment], count: int) -> list[Adjustment]:
    """The known adjustments that fit best, and a new one."""
    ranked = sorted(known, key=lambda option: error_change(covariances, option.rows))
    coded = _design(covariances, next(option for option in ranked if not option.levels))
    return ranked[:count] + ([coded] if coded else [])


def choose_alf(
    deringed: FilterInput,
    plane: int,
    goal: Goal,
    heritage: list[Adjustment],
    grid: tuple[int, int],
    effort: int,
) -> Choice[Adjustment]:
    stage, trial = deringed.stage(plane), extended_copy(deringed.plane(plane))
    everywhere = np.ones(grid[0] * grid[1], np.uint8)
    known = [Adjustment(deringed.tables, component_of(plane), preset) for preset in range(PRESETS)] + heritage
    # Fewer samples than this would let coded filters fit their noise.
    sparsity = 3 if trial.width * trial.height > (200_000 if effort else 30_000) else 1

    def unit_errors() -> np.ndarray:
        errors = np.zeros(len(everywhere))
        add_unit_errors(errors, trial, goal, stage.cells)
        return errors

    errors = [unit_errors()]
    covariances = coarse_covariances(stage, goal, everywhere, sparsity)
    options = list(dict.fromkeys([known[0], *_candidates(covariances, known, _TRIALS[effort])]))
    for option in options:
        filter_in_shares(trial, stage, option.rows, everywhere)
        errors.append(unit_errors())
    return choose_units(options, [_bits(option, heritage) for option in options], np.array(errors), grid)
