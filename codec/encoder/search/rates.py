"""Tables of what levels and vectors cost, in bits, for the inner loops of the search."""

from segcodec.codec.syntax.coder import Coder, code_golomb, refresh_costs
from segcodec.codec.syntax.contexts import LEVEL_BINS, LEVEL_CLASSES, LEVEL_REGIONS, Context
from segcodec.codec.syntax.inter import code_difference_size
from segcodec.codec.syntax.residual import code_last_coordinate, level_context
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import F32, Record, embed
from segcodec.kernels.vector import log2

PRICED_LEVELS = 24  # larger ones count as the last of these


class Rates(Record):
    levels: F32 = embed(2 * LEVEL_REGIONS, 2, PRICED_LEVELS, LEVEL_CLASSES)  # by region and quantiser
    implied: F32 = embed(2 * LEVEL_REGIONS)  # what the last level saves, being known not to be zero
    last: F32 = embed(2, 2, 4, 32)  # by chroma, axis and log2(size) - 2
    differences: F32 = embed(17)  # by log2(magnitude + 1)


@inline
def _price_levels(rates: Rates, coder: Coder, region: int, odd_quantiser: int, neighbours: int) -> None:
    context, bits = level_context(region, odd_quantiser, neighbours), 0.0
    for level in range(LEVEL_BINS):
        rates.levels[region][odd_quantiser][level][neighbours] = bits + coder.costs[context + level][0]
        bits += coder.costs[context + level][1] + (level == 0)
    rates.levels[region][odd_quantiser][LEVEL_BINS][neighbours] = bits


@unit
def refresh_rates(rates: Rates, coder: Coder) -> None:
    """Takes the prices from a counting coder's current counters."""
    refresh_costs(coder)
    for region in range(2 * LEVEL_REGIONS):
        rates.implied[region] = coder.costs[level_context(region, 0, 0)][1]
        for each in range(2 * LEVEL_CLASSES):
            _price_levels(rates, coder, region, each & 1, each >> 1)
    for level in range(PRICED_LEVELS - 1, LEVEL_BINS - 1, -1):
        for order in range(2):
            coder.bits = 0.0
            code_golomb(coder, Context.ESCAPE + 8 * order, 8, order, level - LEVEL_BINS)
            for each in range(4 * LEVEL_REGIONS):
                prices = rates.levels[each >> 1][each & 1]
                for neighbours in range(order * (LEVEL_CLASSES - 1), LEVEL_CLASSES - 1 + order):
                    prices[level][neighbours] = prices[LEVEL_BINS][neighbours] + coder.bits
    for each in range(16):
        chroma, axis, size = each >> 3, each >> 2 & 1, 4 << (each & 3)
        for value in range(size):
            coder.bits = 0.0
            code_last_coordinate(coder, chroma, axis, size, value)
            rates.last[chroma][axis][each & 3][value] = coder.bits
    for kind in range(17):
        coder.bits = 0.0
        code_difference_size(coder, 0, False, (1 << kind) - 1)
        rates.differences[kind] = coder.bits + (kind > 0)


@inline
def difference_bits(rates: Rates, difference: int) -> float:
    return rates.differences[log2(abs(difference) + 1)]
