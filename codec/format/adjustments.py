"""The Wiener filter's taps, and the adjustments that a frame can make to its trained coefficients."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from segcodec.codec.format.tables import Tables
from segcodec.kernels.wiener import SLOTS

# The classes that an adjustment tells apart: [has no residual][flat, rough across or rough down][activity]
COARSE_SHAPE = (2, 3, 4)
COARSE_CLASSES = 24
GAIN = SLOTS - 2  # the slot of an adjustment that scales the fixed filter
GAIN_BITS = 4
PRESETS = 16
STEP_SHIFTS = (2, 3, 4, 5)  # the quantiser steps of coded coefficients
MAX_LEVEL = 63
COMPONENTS = ("luma", "chroma")


def _diamond(radius: int) -> list[tuple[int, int]]:
    """(y, x) of one tap from each opposite pair, nearest first."""
    span = range(-radius, radius + 1)
    taps = [(y, x) for y in span for x in span if (y, x) > (0, 0) and abs(y) + abs(x) <= radius]
    return sorted(taps, key=lambda tap: tap[0] ** 2 + tap[1] ** 2)


# Each group's taps, and by how many bits its limit is below four quantiser steps. Luma's groups all read
# luma; chroma's read the plane itself, luma, and the other chroma plane.
TAP_GROUPS = {
    "luma": ((_diamond(3), 0), (_diamond(3), 3), (_diamond(2), 5)),
    "chroma": ((_diamond(3), 2), (_diamond(2), 0), (_diamond(1), 3)),
}

_coarse = np.indices(COARSE_SHAPE).reshape(3, -1)
# The ways in which coarse classes can share coded filters: each class's filter.
PARTITIONS = (0 * _coarse[0], _coarse[0], _coarse[2], _coarse[1] * COARSE_SHAPE[2] + _coarse[2])


def component_of(plane: int) -> str:
    return COMPONENTS[plane > 0]


def tap_count(component: str) -> int:
    return sum(len(taps) for taps, _ in TAP_GROUPS[component])


@dataclass(frozen=True)
class Adjustment:
    """A gain on the fixed filter and coefficients added to it: a trained preset, plus any coded levels."""

    tables: Tables
    component: str
    preset: int
    partition: int = 0
    step: int = 0  # an index into STEP_SHIFTS
    levels: bytes = b""  # int8 [filter of the partition][SLOTS]

    @cached_property
    def rows(self) -> np.ndarray:
        """int16 [COARSE_CLASSES][SLOTS]."""
        rows = self.tables["alf"][f"{self.component}.presets"][self.preset]
        if not self.levels:
            return rows
        levels = np.frombuffer(self.levels, np.int8).reshape(-1, SLOTS)
        return rows + levels[PARTITIONS[self.partition]] * level_steps(self.step)


def level_steps(step: int) -> np.ndarray:
    """What one level is worth in each slot."""
    steps = np.full(SLOTS, 1 << STEP_SHIFTS[step], np.int16)
    steps[GAIN] = 2
    return steps
