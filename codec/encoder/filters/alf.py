"""Choosing a plane's adjustments to the Wiener filter: presets, inherited ones, and a coded one."""

from functools import partial, reduce

import numpy as np

from segcodec.codec.encoder.filters.options import Goal, choose_units, in_shares, unit_error
from segcodec.codec.encoder.filters.wiener import (
    Equations,
    Stage,
    add_covariances,
    design_levels,
    enter_unit,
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
from segcodec.codec.format.pictures import unit_grid
from segcodec.codec.format.state import FrameState
from segcodec.codec.format.tables import Tables
from segcodec.codec.recon.filters.alf import View, filter_view, trained_wiener, window_of
from segcodec.codec.recon.filters.classes import TABLES
from segcodec.kernels.native.functions import unit
from segcodec.kernels.native.memory import F64, I16
from segcodec.kernels.plane import BLOCK_AREA, STRIDE
from segcodec.kernels.vector import scratch
from segcodec.kernels.wiener import SLOTS

_NAME_BITS = 4.5  # of a preset or an inherited adjustment
_CODED_BITS = 6.0  # of a coded adjustment's flag, partition and step
_TRIALS = (2, 4)  # by effort: how many known adjustments are tried on the picture
_PARTITIONS = [partition.astype(np.uint8) for partition in PARTITIONS]


def new_stage(frame: FrameState, tables: Tables, plane: int, goal: Goal) -> Stage:
    rows, across = unit_grid(frame.width, frame.height)
    wiener = trained_wiener(tables)[plane]
    return Stage(frame=frame, planes=frame.picture.planes, wiener=wiener, goal=goal, units=rows * across)


def coarse_covariances(stage: Stage, sparsity: int) -> np.ndarray:
    def measure(first: int, end: int) -> np.ndarray:
        covariances = np.zeros((COARSE_CLASSES, SLOTS, SLOTS), np.float32)
        add_covariances(covariances, stage, TABLES, sparsity, first, end)
        return covariances

    return reduce(np.add, in_shares(measure, stage.units))


@unit
def _measure(errors: F64, stage: Stage, adjustments: I16, count: int, first: int, end: int) -> None:
    view, trial = scratch(View, 1), scratch(np.int16, BLOCK_AREA)
    for index in range(first, end):
        enter_unit(view, stage, index)
        errors[index] = unit_error(window_of(view, stage.wiener.plane), stage.goal, view.place)
        for number in range(count):
            rows = adjustments + number * COARSE_CLASSES * SLOTS
            filter_view(trial, STRIDE, view, stage.wiener, rows, stage.frame.depth)
            errors[(1 + number) * stage.units + index] = unit_error(trial, stage.goal, view.place)


def unit_errors(stage: Stage, options: list[Adjustment]) -> np.ndarray:
    """[no filter, and then each option][unit]."""
    errors, adjustments = np.zeros((1 + len(options), stage.units)), np.array([each.rows for each in options])
    in_shares(partial(_measure, errors, stage, adjustments, len(options)), stage.units)
    return errors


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
    stage: Stage, tables: Tables, heritage: list[Adjustment], effort: int, price: float
) -> Choice[Adjustment]:
    """`price` is what filtering all of luma must gain, in bits."""
    frame, source, component = stage.frame, stage.goal.source, component_of(stage.wiener.plane)
    known = [Adjustment(tables, component, preset) for preset in range(PRESETS)] + heritage
    # Fewer samples than this would let coded filters fit their noise.
    sparsity = 3 if source.width * source.height > (200_000 if effort else 30_000) else 1
    candidates = _candidates(coarse_covariances(stage, sparsity), known, _TRIALS[effort])
    options = list(dict.fromkeys([known[0], *candidates]))
    errors = unit_errors(stage, options)
    errors[1:] += price * source.width * source.height / (frame.width * frame.height * stage.units)
    bits = [_bits(option, heritage) for option in options]
    return choose_units(options, bits, errors, unit_grid(frame.width, frame.height))
