"""The syntax of a frame's loop filters."""

from collections.abc import Callable
from functools import partial

import numpy as np

from segcodec.codec.format.adjustments import (
    GAIN,
    MAX_LEVEL,
    PARTITIONS,
    PRESETS,
    STEP_SHIFTS,
    Adjustment,
    component_of,
    tap_count,
)
from segcodec.codec.format.filters import (
    CDEF_OPTIONS,
    MAX_OPTIONS,
    SEDA_STRENGTHS,
    Choice,
    LoopFilters,
    Option,
    inherit_filters,
)
from segcodec.codec.format.pictures import unit_grid
from segcodec.codec.format.state import FrameState
from segcodec.codec.format.tables import Tables
from segcodec.codec.format.tools import Tool
from segcodec.codec.syntax.coder import Coder, code_bin, code_signed, code_tree, code_unary, code_uniform
from segcodec.codec.syntax.contexts import Context
from segcodec.kernels.native.functions import unit
from segcodec.kernels.native.memory import I8, U8
from segcodec.kernels.vector import clip
from segcodec.kernels.wiener import SLOTS

# The filters' contexts start alike.
_COUNT = 0  # 2 for each of luma and chroma
_UNIFORM = 4  # by luma and chroma
_UNIT_ON = 6  # by how many neighbours are on
_UNIT_OPTION = 9  # 3
_STRENGTH = Context.CDEF + 12  # 7
_ANY = Context.CDEF + 19  # 5, by layer
_INHERITED = Context.ALF + 12
_CODED = Context.ALF + 13  # by luma and chroma
_FILTER = Context.ALF + 15
_LEVEL = Context.ALF + 16  # 4 for each size of the two levels before
_PRESET = Context.ALF + 32  # 15
_SEDA_STRENGTH = Context.SEDA + 12  # 4 for each of luma and chroma


@unit
def _code_units(coder: Coder, context: int, units: U8, rows: int, across: int, options: int) -> None:
    for index in range(rows * across):
        left, above = (
            units[index - 1] if index % across else 0,
            units[index - across] if index >= across else 0,
        )
        value = code_bin(coder, context + _UNIT_ON + int(left > 0) + int(above > 0), units[index] > 0)
        if value:
            likely = max(left if left else above, 1) - 1
            rank = (units[index] - 1 - likely) % options
            value += (likely + code_unary(coder, context + _UNIT_OPTION, 3, options - 1, rank)) % options
        units[index] = value


@unit
def _code_levels(coder: Coder, levels: I8, filters: int, taps: int) -> None:
    for index in range(filters):
        row, present = levels + index * SLOTS, False
        for slot in range(GAIN + 1):
            present |= row[slot] != 0
        if filters > 1 and not code_bin(coder, _FILTER, present):
            continue
        last, before = 1, 1
        for position in range(taps + 1):
            slot = position if position < taps else GAIN
            level = code_signed(coder, _LEVEL + 4 * min((last + before + 1) >> 1, 3), 4, 0, row[slot])
            row[slot] = clip(level, -MAX_LEVEL, MAX_LEVEL)
            last, before = abs(row[slot]), last


def _code_flag(coder: Coder, context: int, value: bool) -> bool:
    return bool(code_unary(coder, context, 1, 1, value))


def _code_strength(coder: Coder, option: int | None) -> int:
    return 1 + code_tree(coder, _STRENGTH, CDEF_OPTIONS.bit_length() - 1, (option or 1) - 1)


def _code_seda_strength(coder: Coder, is_chroma: bool, option: int | None) -> int:
    rank = SEDA_STRENGTHS.index(option) if option else 0
    return SEDA_STRENGTHS[code_unary(coder, _SEDA_STRENGTH + 4 * is_chroma, 4, len(SEDA_STRENGTHS) - 1, rank)]


def _code_adjustment(
    coder: Coder, tables: Tables, plane: int, heritage: list[Adjustment], option: Adjustment | None
) -> Adjustment:
    given = option or Adjustment(tables, component_of(plane), 0)
    if heritage and _code_flag(coder, _INHERITED, given in heritage):
        return heritage[code_uniform(coder, len(heritage), heritage.index(given) if option else 0)]
    preset = code_tree(coder, _PRESET, PRESETS.bit_length() - 1, given.preset)
    if not _code_flag(coder, _CODED + (plane > 0), bool(given.levels)):
        return Adjustment(tables, given.component, preset)
    partition = code_uniform(coder, len(PARTITIONS), given.partition)
    step = code_uniform(coder, len(STEP_SHIFTS), given.step)
    filters = int(PARTITIONS[partition].max()) + 1
    levels = np.frombuffer(given.levels.ljust(filters * SLOTS, b"\0"), np.int8).copy()
    _code_levels(coder, levels, filters, tap_count(given.component))
    return Adjustment(tables, given.component, preset, partition, step, levels.tobytes())


def _code_choice(
    coder: Coder,
    frame: FrameState,
    context: int,
    is_chroma: bool,
    choice: Choice[Option],
    code_option: Callable[[Option | None], Option],
) -> Choice[Option]:
    count = code_unary(coder, context + _COUNT + 2 * is_chroma, 2, MAX_OPTIONS, len(choice.options))
    if count == 0:
        return Choice()
    options = tuple(code_option(choice.options[index] if choice.options else None) for index in range(count))
    rows, across = unit_grid(frame.width, frame.height)
    if count == 1 and _code_flag(coder, context + _UNIFORM + is_chroma, 0 not in choice.units):
        return Choice(options, b"\1" * (rows * across))
    units = np.frombuffer(choice.units.ljust(rows * across, b"\0"), np.uint8).copy()
    _code_units(coder, context, units, rows, across, count)
    return Choice(options, units.tobytes())


def code_filters(
    coder: Coder, frame: FrameState, tables: Tables, filters: LoopFilters | None, inherited: list[LoopFilters]
) -> LoopFilters:
    """Writes `filters`, or reads them when it is None. `inherited` has the references', nearest first."""
    given, coded = filters or LoopFilters(), inherit_filters(inherited)
    layer = 0 if frame.is_key else min(max(frame.layer, 1), 4)
    if not frame.tools & (Tool.CDEF | Tool.ALF | Tool.SEDA) or not _code_flag(
        coder, _ANY + layer, given.any_on
    ):
        return coded
    if frame.tools & Tool.CDEF:
        for plane in range(min(frame.plane_count, 2)):
            strength = partial(_code_strength, coder)
            coded.cdef[plane] = _code_choice(
                coder, frame, Context.CDEF, plane > 0, given.cdef[plane], strength
            )
    if frame.tools & Tool.ALF:
        for plane in range(frame.plane_count):
            adjustment = partial(_code_adjustment, coder, tables, plane, coded.heritage[plane])
            coded.alf[plane] = _code_choice(
                coder, frame, Context.ALF, plane > 0, given.alf[plane], adjustment
            )
    if frame.tools & Tool.SEDA:
        for plane in range(frame.plane_count):
            strength = partial(_code_seda_strength, coder, plane > 0)
            coded.seda[plane] = _code_choice(
                coder, frame, Context.SEDA, plane > 0, given.seda[plane], strength
            )
    return coded
