"""Smoothing the step across a block edge, four lines at a time."""

from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, table
from segcodec.kernels.vector import clip, round_shift

MAX_REACH = 5
_SHARES = table([round(256 / (span + 1)) for span in range(2 * MAX_REACH + 1)])


@inline
def _bend(side: I16, step: int, along: int, reach: int) -> int:
    """How far the first and last line curve within 2 * reach samples of the edge."""
    far = side + 3 * along
    first = side[0] - 2 * side[reach * step] + side[2 * reach * step]
    return abs(first) + abs(far[0] - 2 * far[reach * step] + far[2 * reach * step])


@inline
def _rise(side: I16, step: int, along: int, reach: int) -> int:
    return abs(side[reach * step] - side[0]) + abs(side[3 * along + reach * step] - side[3 * along])


@inline
def _smooth_reach(side: I16, step: int, along: int, bend: int, limit: int, flatness: int) -> int:
    """How many samples on one side are smooth enough to take a share of the step."""
    if limit < 2 or 16 * bend >= 3 * flatness:
        return 1
    if limit < 3 or 8 * bend >= flatness or 8 * _rise(side, step, along, 3) >= 2 * flatness:
        return 2
    if limit < 5 or 8 * (_bend(side, step, along, 2) + _rise(side, step, along, 5)) >= 2 * flatness:
        return 3
    return MAX_REACH


@unit
def deblock_segment(
    after: I16,
    step: int,
    along: int,
    limit_before: int,
    limit_after: int,
    flatness: int,
    strength: int,
    depth: int,
) -> None:
    """Spreads the step before `after`, up to `strength`, as a ramp over the smooth samples around it.

    `step` leads across the edge and `along` to the next line. The limits bound each side's reach.
    """
    before = after - step
    bend_before, bend_after = _bend(before, -step, along, 1), _bend(after, step, along, 1)
    if bend_before + bend_after >= flatness:
        return
    back = _smooth_reach(before, -step, along, bend_before, limit_before, flatness)
    ahead = _smooth_reach(after, step, along, bend_after, limit_after, flatness)
    back, ahead = min(back, 2 * ahead + 1), min(ahead, 2 * back + 1)
    limit = strength * (back + ahead + 4) >> 3
    brightest = (1 << depth) - 1
    for _ in range(4):
        jump = (3 * (after[0] - before[0]) - (after[step] - before[-step])) >> 1
        if abs(jump) < 8 * strength:
            share = clip(jump, -limit, limit) * _SHARES[back + ahead]
            for i in range(back):
                before[-i * step] = clip(before[-i * step] + round_shift(share * (back - i), 8), 0, brightest)
            for i in range(ahead):
                after[i * step] = clip(after[i * step] - round_shift(share * (ahead - i), 8), 0, brightest)
        before += along
        after += along
