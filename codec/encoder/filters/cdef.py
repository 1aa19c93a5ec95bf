"""Choosing CDEF's strengths."""

import numpy as np

from segcodec.codec.encoder.filters.options import Goal, add_unit_errors, choose_units
from segcodec.codec.format.filters import CDEF_OPTIONS, Choice
from segcodec.codec.format.tools import Tool
from segcodec.codec.recon.filters.chain import FilterInput, extended_copy

_OPTION_BITS = 3.0
# The options to try, at the lowest effort and above it. Strong ones win on their own, but take away
# detail that the Wiener filter would have kept.
_BEFORE_WIENER = ([1, 2, 4], [1, 2, 3, 4])
_ALONE = ([2, 5, 8], list(range(1, CDEF_OPTIONS + 1)))


def cdef_options(tools: int, effort: int) -> list[int]:
    return (_BEFORE_WIENER if tools & Tool.ALF else _ALONE)[effort > 0]


def choose_cdef(
    deblocked: FilterInput, planes: range, goals: list[Goal], grid: tuple[int, int], options: list[int]
) -> Choice[int]:
    """One choice for all these planes."""
    count = grid[0] * grid[1]
    errors = np.zeros((1 + len(options), count))
    for plane in planes:
        trial, cells = extended_copy(deblocked.plane(plane)), deblocked.cells[plane]
        add_unit_errors(errors[0], trial, goals[plane], cells)
        for row, option in zip(errors[1:], options, strict=True):
            deblocked.dering(trial, plane, Choice((option,), b"\1" * count))
            add_unit_errors(row, trial, goals[plane], cells)
    return choose_units(options, [_OPTION_BITS] * len(options), errors, grid)
