"""Transposing in memory. Interleaving an array's two halves n times transposes a matrix of 2**n rows."""

from segcodec.kernels.native.functions import Constant, inline
from segcodec.kernels.native.memory import Pointer
from segcodec.kernels.vector import high, interleave, load, low, store


@inline
def riffle(target: Pointer, source: Pointer, count: int, lanes: Constant) -> None:
    for at in range(0, count // 2, lanes):
        store(target + 2 * at, interleave(load(source + at, lanes), load(source + count // 2 + at, lanes)))


@inline
def riffle_twice(target: Pointer, source: Pointer, count: int, lanes: Constant) -> None:
    quarter = count // 4
    for at in range(0, quarter, lanes):
        first = interleave(load(source + at, lanes), load(source + 2 * quarter + at, lanes))
        second = interleave(load(source + quarter + at, lanes), load(source + 3 * quarter + at, lanes))
        store(target + 4 * at, interleave(low(first), low(second)))
        store(target + 4 * at + 2 * lanes, interleave(high(first), high(second)))
