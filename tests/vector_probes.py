"""Compiled functions that show Python what the primitives do. Each result goes in a row of `out`."""

import numpy as np

from segcodec.kernels.native.functions import Constant, inline, unit
from segcodec.kernels.native.memory import F32, F64, I8, I16, I32, I64, U8, Int8, Order, Record, embed, table
from segcodec.kernels.vector import (
    add_dots,
    average,
    bit_length,
    bitmask,
    clear_items,
    clip,
    clipped_bytes,
    convert,
    copy_items,
    evens,
    high,
    interleave,
    join,
    lane_numbers,
    least,
    load,
    load_rows,
    local,
    log2,
    low,
    madd,
    multiply_high,
    odds,
    pair,
    permute,
    prefetch,
    reinterpret,
    repeat,
    round_shift,
    same,
    scratch,
    select,
    shuffle,
    splat,
    sqrt,
    store,
    store_rows,
    swap,
    symmetric_shift,
    total,
    zip_even,
    zip_odd,
)

ROW = 32
ZIGZAG = Order([0, 16, 1, 17, 31, 30, 8, 8])
SQUARES = table(np.arange(12).reshape(3, 4) ** 2)


class Point(Record):
    tag: Int8
    xy: I16 = embed(2)


class Shape(Record):
    corners: Point = embed(2)
    other: Point
    scale: float
    closed: bool


@unit
def operators(out: I64, first: I16, second: I16) -> None:
    a, b = load(first, 16), load(second, 16)
    results = (a + b, a - b, a * b, a & b, a | b, a ^ b, a << 3, a >> (b & 15), -a, 7 - a, abs(a))
    for row in range(11):
        store(out + row * ROW, results[row])
    results_too = (min(a, b), max(a, b, 5), clip(a, -9, 300), select(a < b, a, 1), round_shift(a >> 1, 3))
    for row in range(5):
        store(out + (11 + row) * ROW, results_too[row])


@unit
def comparisons(out: I64, first: I16, second: I16) -> None:
    a, b = load(first, 16), load(second, 16)
    out[0], out[1], out[2] = bitmask(a < b), bitmask(a <= b), bitmask(a > b)
    out[3], out[4], out[5] = bitmask(a >= b), bitmask(a == b), bitmask(a != b)
    out[6], out[7], out[8] = total(a), least(a), a[5]
    out[9] = bitmask((a < 0) | (b < 0))


@unit
def shuffles(out: I64, first: I16, second: I16) -> None:
    a, b = load(first, 16), load(second, 16)
    store(out, zip_even(a, b))
    store(out + ROW, zip_odd(a, b))
    store(out + 2 * ROW, interleave(a, b))
    store(out + 3 * ROW, evens(a))
    store(out + 4 * ROW, odds(a))
    store(out + 5 * ROW, repeat(a, 2))
    store(out + 6 * ROW, swap(a, 4))
    store(out + 7 * ROW, permute(a, b & 15))
    store(out + 8 * ROW, permute(convert(evens(a), np.int32), convert(evens(b), np.int32) & 7))
    store(out + 9 * ROW, permute(a, 15 - lane_numbers(np.int16, 16)))
    store(out + 10 * ROW, splat(np.int16, 5, first[0]))
    store(out + 11 * ROW, join(b, a))
    store(out + 12 * ROW, low(a))
    store(out + 13 * ROW, high(a))
    store(out + 14 * ROW, shuffle(join(a, b), ZIGZAG))


@unit
def lookups(out: I64, items: I16, order: U8) -> None:
    """Tables of half a register to more than four, of every size of item."""
    prefetch(items - (1 << 40))
    indices = load(order, 32)
    store(out, permute(load(reinterpret(items, np.int8), 8), indices & 7))
    store(out + ROW, permute(load(reinterpret(items, np.int8), 64), convert(low(indices), np.int32)))
    store(out + 2 * ROW, permute(load(items, 24), min(load(order, 5), 23)))
    store(out + 3 * ROW, permute(load(items, 64), indices))
    store(out + 4 * ROW, permute(convert(load(items, 8), np.float32), convert(load(order, 8), np.int32) & 7))
    store(out + 5 * ROW, permute(convert(load(items, 4), np.int64), load(order, 4) & 3))


@unit
def conversions(out: I64, first: I16) -> None:
    a = load(first, 16)
    store(out, convert(a, np.int8))
    store(out + ROW, convert(a, np.uint8) >> 1)
    store(out + 2 * ROW, convert(a, np.int32) << 8)
    store(out + 3 * ROW, reinterpret(a, np.int32))
    store(out + 4 * ROW, load(reinterpret(first, np.uint8), 32))
    store(out + 5 * ROW, convert(convert(a, np.float32) / 4, np.int32))


@inline
def _products(out: I32, a: I16, b: I16, lanes: Constant) -> None:
    store(out, madd(load(a, lanes), load(b, lanes)))
    store(out + ROW, madd(load(a, lanes), pair(b[0], b[1])))


@unit
def products(out: I32, a: I16, b: I16) -> None:
    _products(out, a, b, 4)
    _products(out + 2 * ROW, a, b, 8)
    _products(out + 4 * ROW, a, b, 16)
    _products(out + 6 * ROW, a, b, 32)
    _products(out + 8 * ROW, a, b, 48)
    _products(out + 10 * ROW, a, b, 64)


@inline
def _rounded(out: I32, first: I16, second: I16, lanes: Constant) -> None:
    a, b = load(first, lanes), load(second, lanes)
    store(out, multiply_high(a, b))
    store(out + ROW, multiply_high(a, second[0]))
    store(out + 2 * ROW, multiply_high(a, -32768))
    store(out + 3 * ROW, average(a & 32767, b & 32767))
    store(out + 4 * ROW, average(convert(a, np.uint8), convert(b, np.uint8)))


@unit
def rounded(out: I32, a: I16, b: I16) -> None:
    _rounded(out, a, b, 3)
    _rounded(out + 5 * ROW, a, b, 4)
    _rounded(out + 10 * ROW, a, b, 8)
    _rounded(out + 15 * ROW, a, b, 16)
    _rounded(out + 20 * ROW, a, b, 32)


@unit
def dots(out: I32, sums: I32, words: I32, factors: int) -> None:
    store(out, add_dots(load(sums, 2), load(words, 2), factors))
    store(out + ROW, add_dots(load(sums, 4), load(words, 4), factors))
    store(out + 2 * ROW, add_dots(load(sums, 8), load(words, 8), factors))
    store(out + 3 * ROW, add_dots(load(sums, 32), load(words, 32), factors))


@inline
def _bytes(out: I32, parts: I32, lanes: Constant) -> None:
    a, b = load(parts, lanes), load(parts + ROW, lanes)
    store(out, clipped_bytes(a, b, load(parts + 2 * ROW, lanes), load(parts + 3 * ROW, lanes)))


@unit
def packed_bytes(out: I32, parts: I32) -> None:
    _bytes(out, parts, 2)
    _bytes(out + ROW, parts, 4)
    _bytes(out + 2 * ROW, parts, 8)
    _bytes(out + 3 * ROW, parts, 32)


@unit
def floats(out: F32, numbers: F64, first: F32, second: F32) -> None:
    a, b = load(first, 8), load(second, 8)
    results = (a * b + a, a / b - 0.5, sqrt(abs(a)), min(a, -b), select(a > b, a, 2.0))
    for row in range(5):
        store(out + row * 8, results[row])
    numbers[0], numbers[1], numbers[2], numbers[3] = total(a), least(a), sqrt(abs(first[0])), int(first[1])


@unit
def move_rectangle(target: I8, flat: I16, source: I16, stride: int) -> None:
    rectangle = load_rows(source, stride, 4, 3)
    store(flat, rectangle)
    store_rows(target, stride, 4, rectangle)


@unit
def scalars(out: I64, value: int, shift: int) -> None:
    out[0], out[1] = round_shift(value, shift), symmetric_shift(value, shift)
    out[2], out[3] = bit_length(abs(value)), log2(abs(value) + 1)
    out[4], out[5], out[6] = value // (shift + 1), value % (shift + 1), SQUARES[shift % 3][value & 3]


@unit
def copy_and_clear(target: U8, source: U8, count: int) -> None:
    held = scratch(np.uint8, 64)
    copy_items(held, source, count)
    clear_items(target, count + 2)
    copy_items(target + 1, held, count)


@unit
def swap_corners(shape: Shape) -> bool:
    """Also scales the other point. Returns whether the first corner was all zero."""
    held = local(Point)
    was_zero = same(held, shape.corners[0])
    held[0] = shape.corners[0]
    shape.corners[0] = shape.corners[1]
    shape.corners[1] = held
    shape.other.xy[1] = int(shape.other.xy[1] * shape.scale)
    shape.closed = not shape.closed
    return was_zero
