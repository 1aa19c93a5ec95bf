"""The loop filters in their order, run in place down the rows of units, each a row behind the one before."""

import enum

import numpy as np

from segcodec.codec.format.adjustments import COARSE_CLASSES
from segcodec.codec.format.filters import MAX_OPTIONS, LoopFilters
from segcodec.codec.format.pictures import unit_grid
from segcodec.codec.format.state import CTU, FrameState, units_across, units_down, uses
from segcodec.codec.format.tables import Tables
from segcodec.codec.format.tools import Tool
from segcodec.codec.recon.filters.alf import (
    View,
    Wiener,
    classify_view,
    filter_view,
    load_view,
    trained_wiener,
)
from segcodec.codec.recon.filters.cdef import Ringing, dering_unit, find_angles, list_cells, load_plane
from segcodec.codec.recon.filters.deblock import deblock_row
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, I32, U8, Record, embed
from segcodec.kernels.native.recycling import recycled
from segcodec.kernels.plane import MARGIN, Plane, sample_at
from segcodec.kernels.vector import copy_items, scratch
from segcodec.kernels.wiener import SLOTS
from segcodec.kernels.window import HALO


class Step(enum.IntEnum):
    DEBLOCK = 0
    CDEF = 1
    LUMA_WIENER = 2
    CHROMA_WIENER = 3  # reads the filtered luma
    SEDA = 4  # runs apart from the chain, as its tiles are independent


STEP_TOOLS = dict(zip(Step, (Tool.DEBLOCK, Tool.CDEF, Tool.ALF, Tool.ALF, Tool.SEDA), strict=True))
_STEPS = int(Step.SEDA)  # of the chain
LAG = _STEPS + 1  # rows of units from the last that is reconstructed to the last that is ready for SEDA
_SEAMS = 2 * 3 * 2  # for CDEF and the Wiener filter, each plane, and odd and even rows


class Chain(Record):
    frame: FrameState
    wiener: Wiener  # by plane
    done: I32 = embed(_STEPS)  # by step, in rows of units
    cdef: U8  # [luma or chroma][unit]: the option, or 0
    alf: U8  # [plane][unit]: 0, or the adjustment counted from 1
    adjustments: I16 = embed(3, MAX_OPTIONS, COARSE_CLASSES * SLOTS)
    seams: I16  # each has the last HALO lines of a row of units, from before a step changed them


def new_chain(frame: FrameState, tables: Tables) -> Chain:
    rows, across = unit_grid(frame.width, frame.height)
    chain = Chain(frame=frame, wiener=trained_wiener(tables))
    chain.cdef, chain.alf = np.split(np.zeros((5, rows * across), np.uint8), [2])
    chain.seams = recycled((_SEAMS * HALO * frame.picture.planes.stride + 2 * MARGIN,), np.int16)
    return chain


def set_choices(chain: Chain, filters: LoopFilters) -> None:
    for index, strengths in enumerate(filters.cdef):
        if strengths.options:
            chain.cdef[index] = strengths.by_unit
    for plane, choice in enumerate(filters.alf):
        for number, option in enumerate(choice.options):
            chain.alf[plane], chain.adjustments[plane, number] = choice.unit_array, option.rows.ravel()


@inline
def _any(options: U8, count: int) -> bool:
    some = 0
    for index in range(count):
        some |= options[index]
    return some != 0


@inline
def _seam(chain: Chain, step: int, plane: int, row: int) -> I16:
    number = 6 * (step > Step.CDEF) + 2 * plane + row % 2
    return chain.seams + MARGIN + number * HALO * chain.frame.picture.planes.stride


@inline
def _enter_row(
    above: Plane, chain: Chain, step: int, plane: int, row: int, changed: bool, changes: bool
) -> None:
    """Points to the lines over a row as they were before this step, and keeps this row's for the next."""
    frame, samples = chain.frame, chain.frame.picture.planes[plane]
    above[plane], height = samples, CTU >> frame.shift_y[plane]
    if changed:
        above[plane].origin = _seam(chain, step, plane, row - 1) + (HALO - row * height) * samples.stride
    if changes and row + 1 < units_down(frame):
        last_lines = sample_at(samples, 0, (row + 1) * height - HALO)
        copy_items(_seam(chain, step, plane, row), last_lines, HALO * samples.stride)


@unit
def _dering_row(chain: Chain, row: int) -> None:
    frame, across, seen, above = (
        chain.frame,
        units_across(chain.frame),
        scratch(Ringing, 1),
        scratch(Plane, 3),
    )
    luma = chain.cdef + row * across
    chroma = luma + across * units_down(frame)
    for plane in range(frame.plane_count):
        own = chroma if plane else luma
        _enter_row(
            above, chain, Step.CDEF, plane, row, row > 0 and _any(own - across, across), _any(own, across)
        )
    loaded = 0  # the planes whose windows hold the unit to the left
    for column in range(across):
        index, held, loaded = row * across + column, loaded, 0
        if luma[column] | chroma[column] == 0 or list_cells(seen, frame, index, False) == 0:
            continue
        loaded = frame.plane_count if chroma[column] else 1
        for plane in range(loaded):
            load_plane(seen, frame, above, plane, index, plane < held)
        find_angles(seen, frame.depth)
        for plane in range(int(luma[column] == 0), loaded):
            samples, place = frame.picture.planes[plane], seen.places[plane]
            option = chroma[column] if plane else luma[column]
            dering_unit(sample_at(samples, place.x, place.y), samples.stride, seen, frame, plane, option)


@unit
def _restore_row(chain: Chain, row: int, first: int, end: int) -> None:
    """Runs the Wiener filter on luma, or on both chroma planes."""
    frame, across, view, above = chain.frame, units_across(chain.frame), scratch(View, 1), scratch(Plane, 3)
    count, follows = across * units_down(frame), False
    for plane in range(first, end):
        own = chain.alf + plane * count + row * across
        changed = row > 0 and _any(own - across, across)
        _enter_row(above, chain, Step.LUMA_WIENER, plane, row, changed, _any(own, across))
    for index in range(row * across, (row + 1) * across):
        wanted = chain.alf[first * count + index] | chain.alf[(end - 1) * count + index] != 0
        if wanted:
            load_view(view, frame, frame.picture.planes, above, first, index, follows)
        for plane in range(first, end):
            option, samples, wiener = (
                chain.alf[plane * count + index],
                frame.picture.planes[plane],
                chain.wiener[plane],
            )
            if option:
                classify_view(view, wiener, frame.depth)
                target, adjustment = (
                    sample_at(samples, view.place.x, view.place.y),
                    chain.adjustments[plane][option - 1],
                )
                filter_view(target, samples.stride, view, wiener, adjustment, frame.depth)
        follows = wanted


@inline
def _run_step(chain: Chain, step: int, row: int) -> None:
    if step == Step.DEBLOCK and uses(chain.frame, Tool.DEBLOCK):
        deblock_row(chain.frame, row)
    elif step == Step.CDEF:
        _dering_row(chain, row)
    elif step == Step.LUMA_WIENER:
        _restore_row(chain, row, 0, 1)
    elif step == Step.CHROMA_WIENER and chain.frame.plane_count > 1:
        _restore_row(chain, row, 1, 3)


@unit
def advance_chain(chain: Chain, reconstructed: int, last_step: int) -> None:
    """Takes the steps up to `last_step` as far as so many rows allow.

    Deblocking stays a row behind, as prediction reads the row above unfiltered. Margins are not left valid.
    """
    rows = units_down(chain.frame)
    for front in range(1, reconstructed + 1 if reconstructed < rows else rows + LAG):
        for step in range(min(last_step + 1, _STEPS)):
            if chain.done[step] < min(front - 1 - step, rows):
                _run_step(chain, step, chain.done[step])
                chain.done[step] += 1
