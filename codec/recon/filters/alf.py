"""The adaptive Wiener loop filter (ALF): trained filters by class, and a frame's adjustments to them."""

from functools import cache

import numpy as np

from segcodec.codec.format.adjustments import (
    GAIN,
    GAIN_BITS,
    TAP_GROUPS,
    component_of,
)
from segcodec.codec.format.state import FrameState
from segcodec.codec.format.tables import Tables
from segcodec.codec.recon.filters.cells import Cells, describe_cells, set_place
from segcodec.codec.recon.filters.classes import MIRRORINGS, TABLES, Classes, classify_unit
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, Pointer, Record, aligned, embed
from segcodec.kernels.plane import STRIDE, Plane
from segcodec.kernels.texture import FAR
from segcodec.kernels.vector import Vector, load, round_shift, scratch, store
from segcodec.kernels.wiener import (
    NESTED_TAPS,
    SLOTS,
    TILE_CELLS,
    TILE_FILTERS,
    TILE_WIDTH,
    Taps,
    filter_tile,
)
from segcodec.kernels.window import WINDOW_AREA, WINDOW_CORNER, Place, load_shrunk_window, load_window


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
    filters = mirror_filters(tables["alf"][f"{component}.filters"], component)
    rows = aligned(np.empty, filters.size, np.int16)
    rows[:] = filters.ravel()
    return rows


class Wiener(Record):
    """The filter of one plane."""

    plane: int
    taps: Taps = embed()
    fixed: I16  # rows of SLOTS, by class and mirroring


class View(Record):
    """One unit, as the filter sees it."""

    windows: I16 = embed(3, WINDOW_AREA)  # luma's alone; or U's, luma's at chroma's size, and V's
    cells: Cells = embed()
    classes: Classes = embed()
    place: Place = embed()


@cache
def trained_wiener(tables: Tables) -> Wiener:
    """By plane."""
    filters = Wiener(3)
    for plane in range(3):
        own, groups = filters[plane], TAP_GROUPS[component_of(plane)]
        own.plane, own.fixed = plane, fixed_filters(tables, component_of(plane))
        offsets = [y * STRIDE + x for positions, _ in groups for y, x in positions]
        own.taps.offsets, own.taps.spacing = (
            np.pad(offsets, (0, SLOTS - len(offsets))),
            (0, 1, -1)[plane] * WINDOW_AREA,
        )
        own.taps.ends = np.cumsum([len(positions) for positions, _ in groups])
        own.taps.narrowing = [narrowing for _, narrowing in groups]
        assert plane or tuple(len(positions) for positions, _ in groups) == NESTED_TAPS
    return filters


@inline
def window_of(view: View, plane: int) -> I16:
    return view.windows[2 * (plane == 2)] + WINDOW_CORNER


@unit
def load_view(
    view: View, frame: FrameState, planes: Plane, above: Plane, plane: int, index: int, follows: bool
) -> None:
    """Of luma, or of both chroma planes. Chroma sees luma as the filter has left it. See `load_window`."""
    place = set_place(view.place, frame, plane, index)
    describe_cells(view.cells, frame, plane, index)
    for each in range(1 if plane else 0, 3 if plane else 1):
        load_window(window_of(view, each), planes[each], above[each], place, FAR, follows)
    if plane:
        load_shrunk_window(view.windows[1] + WINDOW_CORNER, planes[0], planes[1], place, FAR)


@inline
def classify_view(view: View, wiener: Wiener, depth: int) -> None:
    classify_unit(
        view.classes, window_of(view, wiener.plane), wiener.taps.spacing, view.cells, view.place, depth
    )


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
def filter_view(target: I16, stride: int, view: View, wiener: Wiener, adjustment: I16, depth: int) -> None:
    """Writes whole tiles. The view must be classified for this plane. `adjustment` is one's `rows`."""
    classes, filters, window = view.classes, scratch(np.int16, TILE_FILTERS), window_of(view, wiener.plane)
    trained = wiener.fixed
    for y in range(0, view.place.height, 2):
        for x in range(0, view.place.width, TILE_WIDTH):
            for cell in range(TILE_CELLS):
                added = adjustment + classes.rows[TABLES][y >> 1][(x >> 1) + cell] * SLOTS
                fixed = summed_filter(trained, classes, y >> 1, (x >> 1) + cell)
                store(
                    filters + cell * SLOTS, round_shift(fixed * added[GAIN], GAIN_BITS) + load(added, SLOTS)
                )
            steps, source = view.cells.steps[y // 2] + x // 2, window + y * STRIDE + x
            filter_tile(target + y * stride + x, stride, source, wiener.taps, steps, filters, depth)
