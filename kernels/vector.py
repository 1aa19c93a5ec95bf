"""The primitives of compiled code: explicit vectors, and memory on the stack.

A vector has a fixed item type and number of lanes; `lanes` arguments must be constants. The usual
operators, and `min`, `max` and `abs`, work lane by lane and wrap around like C's. A plain number
beside a vector is repeated in every lane. Comparisons give masks for `select`. LLVM maps any width
onto the registers that the CPU has, so results are the same everywhere.
"""

# mypy: disable-error-code="empty-body"

from typing import Any, TypeVar

import numpy as np

from segcodec.kernels.native.functions import inline, primitive
from segcodec.kernels.native.memory import Order, Pointer, Record

Vector = Any
R = TypeVar("R", bound=Record)


@primitive
def load(source: Pointer, lanes: int) -> Vector:
    """Consecutive items, at any alignment."""


@primitive
def store(target: Pointer, value: Vector) -> None:
    """Writes every lane, converted to the pointer's item type."""


@primitive
def load_rows(source: Pointer, stride: int, width: int, height: int) -> Vector:
    """A small rectangle, row after row, as one vector."""


@primitive
def store_rows(target: Pointer, stride: int, width: int, value: Vector) -> None:
    """The inverse of `load_rows`."""


@primitive
def prefetch(source: Pointer) -> None:
    """Starts to fetch the cache line at an address, which need not be valid."""


@primitive
def splat(item: type, lanes: int, value: float) -> Vector:
    """One number in every lane."""


@primitive
def lane_numbers(item: type, lanes: int) -> Vector:
    """0, 1, 2 and so on."""


@primitive
def convert(value: Vector, item: type) -> Vector:
    """Each lane as another type. Narrowing drops the high bits."""


@primitive
def reinterpret(value: Any, item: type) -> Any:
    """The same bits, or the same address, as items of another type."""


@primitive
def select(mask: Vector, if_set: Vector, if_clear: Vector) -> Vector:
    """Chooses lane by lane."""


@primitive
def madd(a: Vector, b: Vector | int) -> Vector:
    """Multiplies 16-bit lanes and adds neighbouring products, giving half as many 32-bit lanes.

    A plain number for `b` holds one pair of 16-bit factors, the first in its low half.
    """


@primitive
def add_dots(sums: Vector, words: Vector, factors: int) -> Vector:
    """Adds to each 32-bit lane the dot product of a word's four unsigned bytes and four signed ones.

    The factors lie from -64 to 64, so that two products never overflow 16 bits.
    """


@primitive
def multiply_high(a: Vector, b: Vector | int) -> Vector:
    """(a * b + 0x4000) >> 15 of 16-bit lanes, wrapped to 16 bits."""


@primitive
def average(a: Vector, b: Vector | int) -> Vector:
    """(a + b + 1) >> 1 without overflow, of lanes that are unsigned or not negative."""


@primitive
def clipped_bytes(a: Vector, b: Vector, c: Vector, d: Vector) -> Vector:
    """Words whose bytes, from the lowest, are the 32-bit lanes of these four clipped to 0..255."""


@primitive
def total(value: Vector) -> Any:
    """The sum of the lanes, computed in their own type."""


@primitive
def least(value: Vector) -> Any:
    """The smallest lane."""


@primitive
def bitmask(mask: Vector) -> int:
    """Bit i is set where lane i is."""


@primitive
def zip_even(a: Vector, b: Vector) -> Vector:
    """a0 b0 a2 b2 ..."""


@primitive
def zip_odd(a: Vector, b: Vector) -> Vector:
    """a1 b1 a3 b3 ..."""


@primitive
def interleave(a: Vector, b: Vector) -> Vector:
    """a0 b0 a1 b1 ..., twice as long."""


@primitive
def evens(value: Vector) -> Vector:
    """Lanes 0, 2, 4 ..., half as long."""


@primitive
def odds(value: Vector) -> Vector:
    """Lanes 1, 3, 5 ..., half as long."""


@primitive
def repeat(value: Vector, times: int) -> Vector:
    """Each lane several times in a row."""


@primitive
def swap(value: Vector, distance: int) -> Vector:
    """Lane i takes lane i ^ distance."""


@primitive
def join(a: Vector, b: Vector) -> Vector:
    """Two vectors of one length, end to end."""


@primitive
def low(value: Vector) -> Vector:
    """The first half of the lanes."""


@primitive
def high(value: Vector) -> Vector:
    """The second half of the lanes."""


@primitive
def shuffle(value: Vector, order: Order) -> Vector:
    """Lane i takes lane order[i]. With `join`, it mixes two vectors."""


@primitive
def permute(value: Vector, indices: Vector) -> Vector:
    """Lane i takes lane indices[i], which must exist.

    Indices made from `lane_numbers`, or loaded from a table of up to 32 bytes, cost a plain shuffle.
    """


@primitive
def scratch(item: type, count: int) -> Any:
    """Uninitialised items or records that last until the function returns. `count` is a constant."""


@primitive
def local(record: type[R]) -> R:
    """One zeroed record that lasts until the function returns."""


@primitive
def copy_items(target: Any, source: Any, count: int) -> None:
    """Copies items or records between places that do not overlap."""


@primitive
def clear_items(target: Any, count: int) -> None:
    """Zeroes items or records."""


@primitive
def same(a: R, b: R) -> bool:
    """Whether two small records hold the same bytes."""


@primitive
def bit_length(value: int) -> int:
    """Like int.bit_length, for a value that is not negative."""


@primitive
def sqrt(value: Any) -> Any:
    """The correctly rounded square root of a float or a float vector."""


@inline
def clip(value: Any, low: int, high: int) -> Any:
    return min(max(value, low), high)


@inline
def round_shift(value: Any, shift: int) -> Any:
    """Divides by 2**shift, rounding halves up."""
    return (value + ((1 << shift) >> 1)) >> shift


@inline
def symmetric_shift(value: int, shift: int) -> int:
    """Divides by 2**shift, rounding halves towards zero."""
    return (value + ((1 << shift) >> 1) - (value >= 0 and shift > 0)) >> shift


@inline
def log2(value: int) -> int:
    """Rounded down."""
    return bit_length(value) - 1


@inline
def eighth_octaves(value: int) -> int:
    """Eight times log2 of a positive number, on straight lines between the powers of two."""
    return 8 * log2(value) + (value >> log2(value) - 3 if value >= 8 else value << 3 - log2(value)) - 8


@inline
def long_division(dividend: Vector, divisor: Vector, bits: int) -> Vector:
    """Of lanes that are not negative, all at once: rounded down, and limited to so many bits."""
    rest, quotient = dividend, dividend & 0
    for bit in range(bits - 1, -1, -1):
        fits = rest >> bit >= divisor
        rest = select(fits, rest - (divisor << bit), rest)
        quotient = select(fits, quotient | 1 << bit, quotient)
    return quotient


@inline
def pair(first: int, second: int) -> int:
    """Two 16-bit factors, as `madd` takes them."""
    return (first & 0xFFFF) | (second << 16)


@inline
def rough_log(value: Vector) -> Vector:
    """The natural logarithm of 32-bit floats, within 0.06: their bits are a broken line through it."""
    return convert(reinterpret(value, np.int32) - (127 << 23), np.float32) * (0.693147 / (1 << 23))
