"""Rate-distortion optimised quantisation, as a Viterbi search over the quantiser's eight states.

Each vector lane is the cheapest path into one state. Costs are in bits, relative to coding nothing.
Without trellis-coded quantisation all states quantise alike, and this is plain RDOQ.
"""

import numpy as np

from segcodec.codec.encoder.search.rates import PRICED_LEVELS, Rates
from segcodec.codec.format.scan import (
    AFTER_EMPTY_GROUP,
    IN_GROUP,
    LAST_GROUP_X,
    MAX_LEVEL,
    NEXT_STATE,
    Beyond,
    group_bit,
    group_positions,
    in_scan_order,
    position_xy,
)
from segcodec.codec.format.state import Residual
from segcodec.codec.syntax.contexts import Context
from segcodec.codec.syntax.residual import MAP_AREA, MAP_STRIDE, level_region, neighbour_class
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import F32, I16, I32, Record, embed, table
from segcodec.kernels.transform import COEFFICIENT_AREA, MAX_FREQUENCIES
from segcodec.kernels.vector import (
    Vector,
    bit_length,
    bitmask,
    clear_items,
    convert,
    lane_numbers,
    least,
    load,
    load_rows,
    log2,
    permute,
    scratch,
    select,
    splat,
    store,
)

NEVER = 1e30
STARTS = 1 << 16  # marks the level at which a path begins, which is the block's last
LAST_THRESHOLD = 1.15  # in half steps: smaller coefficients are never the last
GROUP_THRESHOLD = 1.0  # a group of smaller ones is left empty

_BEFORE = table(np.argsort(NEXT_STATE, axis=0).T, np.int32)  # by parity and state: the state before
_BEFORE_EMPTY_GROUP = table(np.argsort(AFTER_EMPTY_GROUP), np.int32)
_cells = [(position % 32, position // 32) for position in IN_GROUP.tolist()]
# For each place in a group, a nibble set to 1 for each place that has it as a neighbour.
_INFLUENCE = table(
    [
        sum(1 << 4 * i for i, (u, v) in enumerate(_cells) if u <= x and v <= y and 0 < x - u + y - v <= 2)
        for x, y in _cells
    ],
    np.int64,
)


class Quantiser(Record):
    """What the trellis needs to know about a transform block."""

    rates: Rates
    group_costs: F32  # of an empty and a coded group, for both contexts
    width: int
    height: int
    chroma: int
    odd_mask: int
    half_steps: float  # in one unit of a coefficient
    bits_per_error: float  # for an error of one half step, squared


class _Paths(Record):
    cost: F32 = embed(8)
    levels: I32 = embed(COEFFICIENT_AREA, 8)  # the level by which each state was reached
    emptied: I32 = embed(64)  # by group, a bit for each state that was reached by leaving it empty


@inline
def group_costs(costs: F32, chroma: int) -> F32:
    return costs + 2 * (Context.GROUP + 2 * chroma)


@inline
def _level_costs(prices: F32, classes: Vector, odd_states: Vector, plain: int, odd: int) -> Vector:
    """The bits of level `plain` in the states of the even quantiser, and of `odd` in the others."""
    first = permute(load(prices + 8 * min(plain, PRICED_LEVELS - 1), 8), classes)
    return select(
        odd_states,
        permute(load(prices + 8 * (PRICED_LEVELS + min(odd, PRICED_LEVELS - 1)), 8), classes),
        first,
    )


@inline
def _gain(level: int, odd_quantiser: int, size: float, weight: float) -> float:
    """The change in distortion from quantising a coefficient to this level, not to zero."""
    value = max(2 * level - odd_quantiser, 0)
    return weight * value * (value - 2 * size)


@inline
def _advance(paths: _Paths, quantiser: Quantiser, scanned: I16, origin: int, top: int, outside: I16) -> None:
    """Extends the paths through one group, from index `top` down."""
    rates, weight, odd_mask, chroma = (
        quantiser.rates,
        quantiser.bits_per_error,
        quantiser.odd_mask,
        quantiser.chroma,
    )
    last_x = rates.last[chroma][0][log2(quantiser.width) - 2]
    last_y = rates.last[chroma][1][log2(quantiser.height) - 2]
    lane = lane_numbers(np.int32, 8)
    odd_states = (lane >> 1) & odd_mask != 0
    before_even, before_odd = load(_BEFORE[0], 8), load(_BEFORE[1], 8)
    cost, inside = load(paths.cost, 8), splat(np.int64, 8, 0)
    for index in range(top, (top & ~15) - 1, -1):
        place, size = index & 15, min(abs(scanned[index]) * quantiser.half_steps, 2.0 * MAX_LEVEL - 4)
        x, y = position_xy(origin + IN_GROUP[place])
        region = level_region(chroma, x, y)
        prices = rates.levels[region][0][0]
        classes = neighbour_class((convert(inside >> 4 * place, np.int32) & 15) + outside[place])
        low, other_low = int(size) >> 1, (int(size) + odd_mask) >> 1
        even, odd, other_even, other_odd = (low + 1) & ~1, low | 1, (other_low + 1) & ~1, other_low | 1
        even_gain, odd_gain = _gain(even, 0, size, weight), _gain(odd, 0, size, weight)
        by_even = cost + _level_costs(prices, classes, odd_states, 0, 0)
        even_level = lane * 0
        if other_even:
            gains = select(
                odd_states, _gain(other_even, odd_mask, size, weight), splat(np.float32, 8, even_gain)
            )
            by_larger = cost + gains + _level_costs(prices, classes, odd_states, even, other_even)
            even_level = select(by_larger < by_even, select(odd_states, other_even, even_level + even), 0)
            by_even = min(by_larger, by_even)
        gains = select(odd_states, _gain(other_odd, odd_mask, size, weight), splat(np.float32, 8, odd_gain))
        by_odd = permute(cost + gains + _level_costs(prices, classes, odd_states, odd, other_odd), before_odd)
        by_even = permute(by_even, before_even)
        odd_level = permute(select(odd_states, other_odd, lane * 0 + odd), before_odd)
        level = select(by_odd < by_even, odd_level, permute(even_level, before_even))
        inside = select(by_odd < by_even, permute(inside, before_odd), permute(inside, before_even))
        cost = min(by_odd, by_even)
        if size >= LAST_THRESHOLD:
            opening = last_x[x] + last_y[y] - rates.implied[region]
            start_even = opening + even_gain + prices[8 * min(even, PRICED_LEVELS - 1)] if even else NEVER
            start_odd = opening + odd_gain + prices[8 * min(odd, PRICED_LEVELS - 1)]
            start = select(lane == NEXT_STATE[0][1], start_odd, splat(np.float32, 8, NEVER))
            start = select(lane == NEXT_STATE[0][0], start_even, start)
            level = select(
                start < cost, select(lane == NEXT_STATE[0][1], odd, lane * 0 + even) + STARTS, level
            )
            inside = select(start < cost, 0, inside)
            cost = min(start, cost)
        store(paths.levels[index], level)
        inside += convert(min(level & (STARTS - 1), 3), np.int64) * _INFLUENCE[place]
    store(paths.cost, cost)


@inline
def _cheapest_state(paths: _Paths) -> int:
    cost = load(paths.cost, 8)
    return log2(bitmask(cost == least(cost)))


@inline
def _note_levels(capped: I16, paths: _Paths, group: int) -> bool:
    """Writes the cheapest path's levels in one group, up to 3, to the map. Says whether it has any."""
    state, some = _cheapest_state(paths), 0
    if paths.emptied[group] >> state & 1:
        return False
    for place in range(16):
        level = paths.levels[16 * group + place][state]
        x, y = position_xy(IN_GROUP[place])
        capped[y * MAP_STRIDE + x] = min(level & (STARTS - 1), 3)
        some |= level
        if level >= STARTS:
            break
        state = _BEFORE[level & 1][state]
    return some != 0


@inline
def _trace_back(residual: Residual, paths: _Paths, scanned: I16) -> None:
    state, index, level = _cheapest_state(paths), 0, 0
    while level < STARTS:
        if index & 15 == 0 and paths.emptied[index >> 4] >> state & 1:
            store(residual.levels + index, splat(np.int16, 16, 0))
            state, index = _BEFORE_EMPTY_GROUP[state], index + 16
            continue
        level = paths.levels[index][state]
        residual.levels[index] = (level & (STARTS - 1)) * (-1 if scanned[index] < 0 else 1)
        state, index = _BEFORE[level & 1][state], index + 1
    residual.count = index


@inline
def _exceeding(group: I16, threshold: float, quantiser: Quantiser) -> int:
    return bitmask(abs(load(group, 16)) > min(int(threshold / quantiser.half_steps), 32767))


@unit
def quantise(residual: Residual, scanned: I16, quantiser: Quantiser) -> float:
    """Chooses levels for coefficients in scan order. Returns their cost, or NEVER if there are none."""
    groups, top_group, top = (
        group_positions(quantiser.width, quantiser.height),
        quantiser.width * quantiser.height >> 4,
        0,
    )
    while top == 0 and top_group:
        top_group -= 1
        top = bit_length(_exceeding(scanned + 16 * top_group, LAST_THRESHOLD, quantiser))
    residual.count = 0
    if top == 0:
        return NEVER
    paths, capped, outside = scratch(_Paths, 1), scratch(np.int16, MAP_AREA), scratch(np.int16, 16)
    clear_items(capped, (min(quantiser.height, MAX_FREQUENCIES) + 4) * MAP_STRIDE)
    store(paths.cost, splat(np.float32, 8, NEVER))
    coded = 0
    for group in range(top_group, -1, -1):
        x, y = position_xy(groups[group])
        corner, bit, flagged = capped + y * MAP_STRIDE + x, group_bit(x, y), 0 < group < top_group
        adjacent = Beyond.BELOW | Beyond.RIGHT * (x < LAST_GROUP_X)
        flag_costs = quantiser.group_costs + 2 * (coded >> bit & adjacent != 0)
        if_empty = permute(load(paths.cost, 8), load(_BEFORE_EMPTY_GROUP, 8)) + flag_costs[0]
        if flagged and not _exceeding(scanned + 16 * group, GROUP_THRESHOLD, quantiser):
            store(paths.cost, if_empty)
            paths.emptied[group] = 255
            continue
        store(paths.cost, load(paths.cost, 8) + (flag_costs[1] if flagged else 0.0))
        near = load_rows(corner + 1, MAP_STRIDE, 4, 4) + load_rows(corner + 2, MAP_STRIDE, 4, 4)
        near += load_rows(corner + MAP_STRIDE, MAP_STRIDE, 4, 4) + load_rows(
            corner + MAP_STRIDE + 1, MAP_STRIDE, 4, 4
        )
        store(
            outside,
            in_scan_order(near + load_rows(corner + 2 * MAP_STRIDE, MAP_STRIDE, 4, 4)),
        )
        _advance(
            paths,
            quantiser,
            scanned,
            groups[group],
            16 * group + (top - 1 if group == top_group else 15),
            outside,
        )
        paths.emptied[group] = bitmask(if_empty < load(paths.cost, 8)) if flagged else 0
        if flagged:
            store(paths.cost, min(if_empty, load(paths.cost, 8)))
        if group and _note_levels(corner, paths, group):
            coded |= 1 << bit
    _trace_back(residual, paths, scanned)
    return least(load(paths.cost, 8))
