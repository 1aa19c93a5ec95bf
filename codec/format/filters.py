"""A frame's choices for its loop filters."""

from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from segcodec.codec.format.adjustments import Adjustment

MAX_OPTIONS = 4  # of one choice
MAX_INHERITED = 4  # for each plane
CDEF_OPTIONS = 8
SEDA_STRENGTHS = (4, 3, 2, 5, 1)  # in quarters, the likeliest first
Option = TypeVar("Option")


@dataclass(frozen=True)
class Choice(Generic[Option]):
    """A frame's options for one filter. With none, the filter is off."""

    options: tuple[Option, ...] = ()
    units: bytes = b""  # for each unit, 0 for off, or an option counted from 1

    @property
    def unit_array(self) -> np.ndarray:
        return np.frombuffer(self.units, np.uint8)

    @property
    def by_unit(self) -> np.ndarray:
        """For options that are small numbers: each unit's, or 0."""
        return np.array([0, *self.options], np.uint8)[self.unit_array]


@dataclass
class LoopFilters:
    cdef: list[Choice[int]] = field(default_factory=lambda: [Choice()] * 2)  # for luma and for chroma
    alf: list[Choice[Adjustment]] = field(default_factory=lambda: [Choice()] * 3)  # by plane
    seda: list[Choice[int]] = field(default_factory=lambda: [Choice()] * 3)  # by plane: strengths
    # By plane, the coded adjustments of earlier frames that this one may name, and hands on.
    heritage: list[list[Adjustment]] = field(default_factory=lambda: [[], [], []])

    @property
    def any_on(self) -> bool:
        return any(choice.options for choice in [*self.cdef, *self.seda]) or any(
            choice.options for choice in self.alf
        )


def inherit_filters(references: list[LoopFilters]) -> LoopFilters:
    """Filters that are all off, with the heritage of these references."""
    filters = LoopFilters()
    for plane in range(3):
        used = [option for each in references for option in each.alf[plane].options if option.levels]
        older = [option for each in references for option in each.heritage[plane]]
        filters.heritage[plane] = list(dict.fromkeys(used + older))[:MAX_INHERITED]
    return filters
