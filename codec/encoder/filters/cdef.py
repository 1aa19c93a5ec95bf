"""Choosing CDEF's strengths."""

from functools import partial

import numpy as np

from segcodec.codec.encoder.filters.options import Goal, choose_units, in_shares, unit_error
from segcodec.codec.format.filters import CDEF_OPTIONS, Choice
from segcodec.codec.format.pictures import unit_grid
from segcodec.codec.format.state import FrameState, units_across, units_down
from segcodec.codec.format.tools import Tool
from segcodec.codec.recon.filters.cdef import Ringing, dering_unit, find_angles, list_cells, load_plane
from segcodec.kernels.cdef import CELL
from segcodec.kernels.native.functions import unit
from segcodec.kernels.native.memory import F64, I64
from segcodec.kernels.plane import BLOCK_AREA, STRIDE, copy_block
from segcodec.kernels.vector import scratch
from segcodec.kernels.window import WINDOW_CORNER

_OPTION_BITS = 3.0
_TIME = 0.6  # that luma or chroma takes, against luma's Wiener filter
# The options to try, at the lowest effort and above it. Strong ones win on their own, but take away
# detail that the Wiener filter would have kept.
_BEFORE_WIENER = ([1, 2, 4], [1, 2, 3, 4])
_ALONE = ([2, 5, 8], list(range(1, CDEF_OPTIONS + 1)))


def cdef_options(tools: int, effort: int) -> list[int]:
    return (_BEFORE_WIENER if tools & Tool.ALF else _ALONE)[effort > 0]


@unit
def _measure(
    errors: F64, cells: I64, frame: FrameState, goals: Goal, options: I64, tried: int, first: int, end: int
) -> None:
    """Adds to `errors`, [luma or chroma][no filter, and then each option][unit], and counts the `cells`."""
    seen, trial, units = (
        scratch(Ringing, 1),
        scratch(np.int16, BLOCK_AREA),
        units_across(frame) * units_down(frame),
    )
    for index in range(first, end):
        cells[index] = list_cells(seen, frame, index, False)
        for plane in range(frame.plane_count):
            load_plane(seen, frame, frame.picture.planes, plane, index, False)
            if plane == 0:
                find_angles(seen, frame.depth)
            place, own = seen.places[plane], errors + (plane > 0) * (1 + tried) * units + index
            copy_block(trial, STRIDE, seen.windows[plane] + WINDOW_CORNER, STRIDE, place.width, place.height)
            error = 0.0
            for row in range(1 + tried):
                if row and seen.count:
                    dering_unit(trial, STRIDE, seen, frame, plane, options[row - 1])
                if row == 0 or seen.count:
                    error = unit_error(trial, goals[plane], place)
                own[row * units] += error


def choose_cdef(frame: FrameState, goals: Goal, options: list[int], price: float) -> list[Choice[int]]:
    """For luma, and for both chroma planes if there are any. `price` is that of luma's Wiener filter."""
    grid = unit_grid(frame.width, frame.height)
    errors, cells = np.zeros((2, 1 + len(options), grid[0] * grid[1])), np.zeros(grid[0] * grid[1], np.int64)
    in_shares(
        partial(_measure, errors, cells, frame, goals, np.array(options, np.int64), len(options)), len(cells)
    )
    errors[:, 1:] += cells * (_TIME * price * CELL * CELL / (frame.width * frame.height))
    return [
        choose_units(options, [_OPTION_BITS] * len(options), each, grid)
        for each in errors[: frame.plane_count]
    ]
