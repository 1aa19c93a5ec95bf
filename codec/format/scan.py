"""The order of coefficients, and the quantiser's states along it.

Coefficients go in groups of 4x4. Both the groups and the coefficients in each run along diagonals from
the DC coefficient, and are coded from the last backwards.
"""

import enum

import numpy as np

from segcodec.codec.format.state import FrameState, uses
from segcodec.codec.format.tools import Tool
from segcodec.kernels.native.functions import inline
from segcodec.kernels.native.memory import I16, table
from segcodec.kernels.transform import COEFFICIENT_STRIDE, MAX_FREQUENCIES
from segcodec.kernels.vector import Vector, load, log2, permute

MAX_LEVEL = 32767


def _diagonals(width: int, height: int, spacing: int) -> list[int]:
    cells = sorted((x + y, x, y) for x in range(width) for y in range(height))
    return [spacing * (y * COEFFICIENT_STRIDE + x) for _, x, y in cells]


IN_GROUP = table(_diagonals(4, 4, 1))
_GROUP_RASTER = table(IN_GROUP // COEFFICIENT_STRIDE * 4 + IN_GROUP % COEFFICIENT_STRIDE)
_GROUPS = table([[np.resize(_diagonals(1 << w, 1 << h, 4), 64) for h in range(4)] for w in range(4)])


class Beyond(enum.IntEnum):
    """The bits of a group's neighbours, in a set of groups that is shifted down by its own `group_bit`."""

    RIGHT = 1 << 1
    BELOW = 1 << 8
    DIAGONAL = 1 << 9
    SECOND = 1 << 2 | 1 << 16  # two to the right, and two below


LAST_GROUP_X = MAX_FREQUENCIES - 4  # the bit after a group here is not its neighbour's

# Trellis-coded quantisation. A level's parity picks the next of eight states. In states 2, 3, 6 and 7,
# level k stands for 2k - 1 half steps; in the others for 2k.
NEXT_STATE = table([[0, 4], [4, 0], [1, 5], [5, 1], [6, 2], [2, 6], [7, 3], [3, 7]], np.int32)
_after = np.arange(8)
for _ in range(16):
    _after = NEXT_STATE[_after, 0]
AFTER_EMPTY_GROUP = table(_after, np.int32)


@inline
def group_positions(width: int, height: int) -> I16:
    """Where each group of a transform block starts."""
    return _GROUPS[log2(min(width, MAX_FREQUENCIES)) - 2][log2(min(height, MAX_FREQUENCIES)) - 2]


@inline
def coefficient_count(width: int, height: int) -> int:
    return min(width, MAX_FREQUENCIES) * min(height, MAX_FREQUENCIES)


@inline
def scan_position(groups: I16, index: int) -> int:
    return groups[index >> 4] + IN_GROUP[index & 15]


@inline
def in_scan_order(group: Vector) -> Vector:
    """From four rows of four."""
    return permute(group, load(_GROUP_RASTER, 16))


@inline
def position_xy(position: int) -> tuple[int, int]:
    return position & (COEFFICIENT_STRIDE - 1), position >> 5


@inline
def group_bit(x: int, y: int) -> int:
    """Of the group that holds a coefficient, in a set of groups, which has rows of 8 bits."""
    return 8 * (y >> 2) + (x >> 2)


@inline
def scan_index(groups: I16, x: int, y: int) -> int:
    group = place = 0
    while groups[group] != (y & ~3) * COEFFICIENT_STRIDE + (x & ~3):
        group += 1
    while IN_GROUP[place] != (y & 3) * COEFFICIENT_STRIDE + (x & 3):
        place += 1
    return 16 * group + place


@inline
def odd_quantiser_mask(frame: FrameState) -> int:
    """`state >> 1 & mask` is 1 in the states that use odd half steps."""
    return int(uses(frame, Tool.TCQ))
