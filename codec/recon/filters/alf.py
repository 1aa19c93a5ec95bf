"""The adaptive Wiener loop filter (ALF): trained filters by class, and a frame's adjustments to them."""

from functools import cache

import numpy as np

from segcodec.codec.format.adjustments import (
    COARSE_CLASSES,
    GAIN,
    GAIN_BITS,
    TAP_GROUPS,
)
from segcodec.codec.format.tables import Tables
from segcodec.codec.recon.filters.cells import Cells
from segcodec.codec.recon.filters.classes import MIRRORINGS, TABLES, Classes, classify_unit
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, U8, Pointer, Record, embed
from segcodec.kernels.plane import Plane, extend_borders, new_plane
from segcodec.kernels.vector import Vector, load, round_shift, scratch, store
from segcodec.kernels.wiener import SLOTS, TILE_CELLS, TILE_FILTERS, TILE_WIDTH, Taps, downsample, filter_tile


def mirrored_slots(component: str) -> np.ndarray:
    """For each mirroring and slot, the slot of the canonical filter that has its coefficient."""
    slots = [(group, *tap) for group, (taps, _) in enumerate(TAP_GROUPS[component]) for tap in taps]
    orders = np.tile(np.arange(SLOTS), (MIRRORINGS, 1))
    for mirroring, order in enumerate(orders):
        for slot, (group, y, x) in enumerate(slots):
            x = -x if mirroring & 2 else x
            y, x = (x, y) if mirroring & 1 else (y, x)
            order[slot] = slots.index((group, *max((y, x), (-y, -x))))
    return orders


def mirror_filters(filters: np.ndarray, component: str) -> np.ndarray:
    """From one row for each class to MIRRORINGS rows."""
    return np.ascontiguousarray(filters[:, mirrored_slots(component)]).reshape(-1, SLOTS)


@cache
def fixed_filters(tables: Tables, component: str) -> np.ndarray:
    return mirror_filters(tables["alf"][f"{component}.filters"], component)


class Stage(Record):
    """All that the filtering of one plane reads."""

    taps: Taps = embed()
    cells: Cells = embed()
    fixed: I16  # rows of SLOTS, by class and mirroring
    depth: int
    is_luma: bool
    classes: Classes  # of the unit in hand


def luma_guide(luma: Plane, chroma: Plane) -> Plane:
    guide = new_plane(chroma.width, chroma.height)
    downsample(guide, luma)
    extend_borders(guide)
    return guide


def new_stage(tables: Tables, planes: list[Plane], component: str, cells: Cells, depth: int) -> Stage:
    """`planes` has the plane that each group of taps reads."""
    stage = Stage(
        cells=cells, fixed=fixed_filters(tables, component), depth=depth, is_luma=component == "luma"
    )
    stage.classes = Classes()
    taps, offsets = stage.taps, list[int]()
    for group, (plane, (positions, narrowing)) in enumerate(zip(planes, TAP_GROUPS[component], strict=True)):
        stride = plane.stride
        offsets += [y * stride + x for y, x in positions]
        taps.planes[group], taps.ends[group], taps.narrowing[group] = plane, len(offsets), narrowing
    taps.offsets = np.pad(offsets, (0, SLOTS - len(offsets)))
    return stage


@inline
def unit_count(plane: Plane, cells: Cells) -> int:
    return -(-plane.width // cells.unit_width) * -(-plane.height // cells.unit_height)


@inline
def unit_bounds(plane: Plane, cells: Cells, index: int) -> tuple[int, int, int, int]:
    """A unit's x, y, width and height."""
    across = -(-plane.width // cells.unit_width)
    x, y = index % across * cells.unit_width, index // across * cells.unit_height
    return x, y, min(cells.unit_width, plane.width - x), min(cells.unit_height, plane.height - y)


@inline
def enter_unit(stage: Stage, index: int) -> tuple[int, int, int, int]:
    """Classifies a unit, and returns its bounds."""
    x, y, width, height = unit_bounds(stage.taps.planes[0], stage.cells, index)
    classify_unit(stage.classes, stage.taps, stage.cells, x, y, height, stage.depth, stage.is_luma)
    return x, y, width, height


@inline
def tile_steps(cells: Cells, x: int, y: int) -> I16:
    return cells.steps + (y // 2 * cells.stride + x // 2)


@inline
def summed_filter(filters: Pointer, classes: Classes, row: int, column: int) -> Vector:
    near, far, block = (
        classes.rows[0][row][column],
        classes.rows[1][row][column],
        classes.rows[2][row][column],
    )
    return (
        load(filters + near * SLOTS, SLOTS)
        + load(filters + far * SLOTS, SLOTS)
        + load(filters + block * SLOTS, SLOTS)
    )


@unit
def filter_plane(target: Plane, stage: Stage, adjustments: I16, options: U8) -> None:
    """A unit's option is 0 to leave it unwritten, or else counts from 1 into the adjustments' rows."""
    classes, filters = stage.classes, scratch(np.int16, TILE_FILTERS)
    for index in range(unit_count(target, stage.cells)):
        if options[index] == 0:
            continue
        rows = adjustments + (options[index] - 1) * COARSE_CLASSES * SLOTS
        left, top, width, height = enter_unit(stage, index)
        for y in range(0, height, 2):
            for x in range(0, width, TILE_WIDTH):
                for cell in range(TILE_CELLS):
                    added = rows + classes.rows[TABLES][y // 2][x // 2 + cell] * SLOTS
                    fixed = summed_filter(stage.fixed, classes, y // 2, x // 2 + cell)
                    store(
                        filters + cell * SLOTS,
                        round_shift(fixed * added[GAIN], GAIN_BITS) + load(added, SLOTS),
                    )
                steps = tile_steps(stage.cells, left + x, top + y)
                filter_tile(target, stage.taps, left + x, top + y, steps, filters, stage.depth)
