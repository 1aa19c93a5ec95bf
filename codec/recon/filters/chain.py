"""The loop filters that follow deblocking: CDEF, the adaptive Wiener filter, and SEDA."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import numpy as np

from segcodec.codec.format.adjustments import Adjustment, component_of
from segcodec.codec.format.filters import (
    Choice,
    LoopFilters,
)
from segcodec.codec.format.state import FrameState
from segcodec.codec.format.tables import Tables
from segcodec.codec.recon.filters.alf import Stage, filter_plane, luma_guide, new_stage
from segcodec.codec.recon.filters.cdef import Directions, analyse_directions, dering_plane
from segcodec.codec.recon.filters.cells import Cells, describe_cells
from segcodec.codec.recon.filters.classes import Classes
from segcodec.codec.scheduler import spread
from segcodec.kernels.plane import Plane, copy_block, extend_borders, new_plane

UNITS_IN_SHARE = 64  # of the work that threads may split
Result = TypeVar("Result")


def extended_copy(plane: Plane) -> Plane:
    copy = new_plane(plane.width, plane.height)
    copy_block(copy.origin, copy.stride, plane.origin, plane.stride, plane.width, plane.height)
    extend_borders(copy)
    return copy


def in_shares(work: Callable[[Stage, np.ndarray], Result], stage: Stage, units: np.ndarray) -> list[Result]:
    """Spreads work on a stage over threads. Each call gets `units` with all but its own set to 0."""

    def do_share(first: int) -> Result:
        own, chosen = Stage(), np.zeros_like(units)
        own[0], chosen[first : first + UNITS_IN_SHARE] = stage, units[first : first + UNITS_IN_SHARE]
        own.classes = Classes()
        return work(own, chosen)

    return spread(do_share, range(0, len(units), UNITS_IN_SHARE))


def filter_in_shares(target: Plane, stage: Stage, adjustments: np.ndarray, units: np.ndarray) -> None:
    in_shares(lambda own, chosen: filter_plane(target, own, adjustments, chosen), stage, units)


class FrameCells:
    """A frame's cells by plane, described when a filter first needs them."""

    def __init__(self, frame: FrameState) -> None:
        self._frame, self._cells = frame, dict[bool, Cells]()

    def __getitem__(self, plane: int) -> Cells:
        if (plane > 0) not in self._cells:
            self._cells[plane > 0] = describe_cells(self._frame, plane)
        return self._cells[plane > 0]


class FilterInput:
    """The picture as it enters a filter. Whatever a plane's filter reads is copied before it is changed."""

    def __init__(self, frame: FrameState, cells: FrameCells, tables: Tables) -> None:
        self.targets = [frame.picture.planes[plane] for plane in range(frame.plane_count)]
        self.cells, self.depth, self.tables = cells, frame.depth, tables
        self._copies: dict[int, Plane] = {}

    def plane(self, index: int) -> Plane:
        if index not in self._copies:
            self._copies[index] = extended_copy(self.targets[index])
        return self._copies[index]

    @cached_property
    def directions(self) -> Directions:
        return analyse_directions(self.targets[0], self.depth)

    @cached_property
    def guide(self) -> Plane:
        """Luma at chroma's size. Luma is filtered first, so this has its final samples."""
        return luma_guide(self.targets[0], self.targets[1])

    def stage(self, plane: int) -> Stage:
        own = self.plane(plane)
        planes = [own, self.guide, self.plane(3 - plane)] if plane else [own] * 3
        return new_stage(self.tables, planes, component_of(plane), self.cells[plane], self.depth)

    def dering(self, target: Plane, plane: int, choice: Choice[int]) -> None:
        if choice.options:
            dering_plane(
                target, self.plane(plane), self.cells[plane], self.directions, plane == 0, choice.by_unit
            )

    def restore(self, target: Plane, plane: int, choice: Choice[Adjustment]) -> None:
        if choice.options:
            adjustments = np.array([option.rows for option in choice.options])
            filter_in_shares(target, self.stage(plane), adjustments, choice.unit_array)


def apply_filters(frame: FrameState, filters: LoopFilters, tables: Tables) -> None:
    """Runs CDEF and the Wiener filter in place. Its margins are neither read nor left valid."""
    if not filters.any_on:
        return
    cells = FrameCells(frame)
    deblocked = FilterInput(frame, cells, tables)
    for plane, target in enumerate(deblocked.targets):
        deblocked.dering(target, plane, filters.cdef[plane > 0])
    del deblocked  # so that its copies' memory is used again while it is in the cache
    deringed = FilterInput(frame, cells, tables)
    for plane, target in enumerate(deringed.targets):
        deringed.restore(target, plane, filters.alf[plane])
