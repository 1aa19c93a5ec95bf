"""Coding a sample's prediction error, with chances that are learnt from nothing and settle slowly."""

from segcodec.codec.syntax.coder import Coder, code_bits, code_golomb, code_interval
from segcodec.codec.syntax.model import ONE, PRECISION
from segcodec.kernels.native.functions import inline
from segcodec.kernels.native.memory import I32, Record, embed, table
from segcodec.kernels.vector import clip

LEVELS = 22  # of the expected error
KINDS = 7  # of prediction
_RUN = 18  # the longest run of bins for a size
_FINE_BITS = 22
_SETTLED = 500  # bins
_RATES = table([round(ONE / (count + 1.6)) for count in range(_SETTLED + 1)], "int32")


class Odds(Record):
    """A plane's, by level, kind and bin: how far the chance of a one is above a half, and the bins seen."""

    bins: I32 = embed(LEVELS, KINDS, _RUN + 1, 2)


@inline
def _code_bin(coder: Coder, state: I32, value: int) -> int:
    value = code_interval(coder, clip((ONE >> 1) + (state[0] >> _FINE_BITS - PRECISION), 8, ONE - 8), value)
    state[0] += ((2 * value - 1 << _FINE_BITS - 1) - state[0]) * _RATES[state[1]] >> PRECISION
    state[1] = min(state[1] + 1, _SETTLED)
    return value


@inline
def code_error(coder: Coder, odds: Odds, level: int, kind: int, error: int) -> int:
    """Kinds 0 to 2 differ only in rounding, which large errors do not feel."""
    bins, shift = odds.bins[level][0 if level > 9 and kind < 3 else kind], max(level - 10 >> 1, 0)
    size = 0
    while size < _RUN and _code_bin(coder, bins[size], abs(error) >> shift > size):
        size += 1
    if size == _RUN:
        size += code_golomb(coder, 0, 0, 3, (abs(error) >> shift) - size)
    size = size << shift | code_bits(coder, shift, abs(error)) if shift else size
    return -size if size and _code_bin(coder, bins[_RUN], error < 0) else size
