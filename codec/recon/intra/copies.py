"""The part of its own picture that a block may be copied from.

It is what is sure to be reconstructed, and not yet filtered: in the block's row of units and the one above.
"""

from segcodec.codec.format.state import CTU, Block, FrameState, plane_size
from segcodec.codec.recon.intra.neighbours import block_samples
from segcodec.kernels.matching import Matches, scan
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, Record
from segcodec.kernels.plane import STRIDE, copy_block

_BANDS = 4


class Area(Record):
    """Of displacements, with both ends included."""

    left: int
    right: int
    top: int
    bottom: int


@inline
def _band(frame: FrameState, block: Block, number: int) -> tuple[int, int]:
    """The coded area is a staircase. Each step's largest displacements, from the highest step down."""
    unit_x, unit_y = block.x - block.x % CTU, block.y - block.y % CTU
    if number == 0:
        right, bottom = min(unit_x + 2 * CTU, frame.width), unit_y
    elif number == 1:
        right, bottom = block.x + block.width + block.above_run, block.y
    elif number == 2:
        right, bottom = block.x, block.y + block.height + block.left_run
    else:
        right, bottom = unit_x, min(unit_y + CTU, frame.height)
    return right - block.width - block.x, bottom - block.height - block.y


@inline
def highest_displacement(block: Block) -> int:
    return -min(block.y % CTU + CTU, block.y)


@unit
def may_copy(frame: FrameState, block: Block, x: int, y: int) -> bool:
    if x < -block.x or y < highest_displacement(block):
        return False
    for number in range(_BANDS):
        right, bottom = _band(frame, block, number)
        if x <= right and y <= bottom:
            return True
    return False


@unit
def scan_coded(matches: Matches, frame: FrameState, block: Block, samples: I16, area: Area) -> None:
    """Tries the displacements that may be copied, of an area whose left and top keep within the limits."""
    top = area.top
    for number in range(_BANDS):
        right, bottom = _band(frame, block, number)
        right, bottom = min(right, area.right), min(bottom, area.bottom)
        scan(matches, samples, frame.picture.planes.stride, area.left, right, top, bottom)
        top = max(top, bottom + 1)


@unit
def copy_displaced(out: I16, frame: FrameState, block: Block, plane: int, x: int, y: int) -> bool:
    """Fills a scratch block, if the displacement is allowed when rounded down to the plane's samples."""
    shift_x, shift_y, planes = frame.shift_x[plane], frame.shift_y[plane], frame.picture.planes
    x, y, stride = x >> shift_x, y >> shift_y, planes[plane].stride
    if not may_copy(frame, block, x << shift_x, y << shift_y):
        return False
    width, height = plane_size(frame, block, plane)
    copy_block(
        out, STRIDE, block_samples(planes, frame, block, plane) + y * stride + x, stride, width, height
    )
    return True
