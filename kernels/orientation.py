"""The intra direction along which some samples change least, from their structure tensor."""

import numpy as np

from segcodec.kernels.intra import DIAGONAL, HORIZONTAL, SLOPES, VERTICAL
from segcodec.kernels.native.functions import Constant, inline, unit
from segcodec.kernels.native.memory import I16, I64, Record, table
from segcodec.kernels.plane import STRIDE
from segcodec.kernels.vector import (
    bit_length,
    clip,
    lane_numbers,
    least,
    load,
    load_rows,
    local,
    madd,
    select,
    total,
)

CERTAIN = 256  # the coherence of samples that are constant along a direction
_FORM_BITS = 15


def _form(direction: int) -> list[int]:
    """The factors of xx, xy and yy in the squared change along a direction."""
    steps = direction - VERTICAL if direction >= DIAGONAL else HORIZONTAL - direction
    slope = int(SLOPES[abs(steps)]) * (1 if steps >= 0 else -1)
    x, y = (slope, -32) if direction >= DIAGONAL else (-32, slope)
    return [(term << _FORM_BITS) // (x * x + y * y) for term in (x * x, 2 * x * y, y * y)]


FORMS = table(np.array([_form(direction) for direction in range(2, 66)]).T.copy(), np.int32)


class Tensor(Record):
    """Sums of products of Sobel gradients, each divided by 4."""

    xx: int
    xy: int
    yy: int


@inline
def add_gradients(tensor: Tensor, tile: I16, stride: int, width: Constant, height: Constant) -> None:
    """Of up to 16 samples of up to 12 bits. It reads one more on every side."""
    above, below = tile - stride, tile + stride
    falling = load_rows(below + 1, stride, width, height) - load_rows(above - 1, stride, width, height)
    rising = load_rows(above + 1, stride, width, height) - load_rows(below - 1, stride, width, height)
    across = load_rows(tile + 1, stride, width, height) - load_rows(tile - 1, stride, width, height)
    down = load_rows(below, stride, width, height) - load_rows(above, stride, width, height)
    x, y = (2 * across + falling + rising + 2) >> 2, (2 * down + falling - rising + 2) >> 2
    tensor.xx += total(madd(x, x))
    tensor.xy += total(madd(x, y))
    tensor.yy += total(madd(y, y))


@inline
def orientation(tensor: Tensor) -> tuple[int, int]:
    """A direction from 2 to 65, and how well the gradients agree on it, from 0 to CERTAIN."""
    excess = max(bit_length(tensor.xx + tensor.yy) - 15, 0)
    xx, xy, yy = tensor.xx >> excess, tensor.xy >> excess, tensor.yy >> excess
    changes = load(FORMS[0], 64) * xx + load(FORMS[1], 64) * xy + load(FORMS[2], 64) * yy
    best = least(changes)
    direction = 2 + least(select(changes == best, lane_numbers(np.int32, 64), 63))
    along = (2 * CERTAIN * best >> _FORM_BITS) // max(xx + yy, 1)
    return direction, clip(CERTAIN - along, 0, CERTAIN) if xx + yy else 0


@unit
def block_orientation(found: I64, samples: I16, width: int, height: int) -> None:
    """Gives both results of `orientation` for a scratch block, of which a tall one counts half its rows."""
    tensor = local(Tensor)
    for y in range(1, height - 1, 2 if height < 16 else 4):
        for x in range(1, width - 1, 4):
            if width == 4:
                add_gradients(tensor, samples + y * STRIDE + x, STRIDE, 2, 2)
            else:
                add_gradients(tensor, samples + y * STRIDE + min(x, width - 5), STRIDE, 4, 2)
    found[0], found[1] = orientation(tensor)
