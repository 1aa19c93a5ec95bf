"""The LLVM instructions behind kernels/vector.py and the vector operators.

Each rule takes its arguments' types, and returns the result's type and a function that emits it.
"""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from segcodec.kernels.native import instructions, numba_types
from segcodec.kernels.native.instructions import LANE, Builder, overloaded, pick
from segcodec.kernels.native.numba_types import (
    ADDRESS,
    BOOL,
    FLOAT64,
    INT64,
    SCALAR,
    WORD,
    Emitter,
    MarkerType,
    PointerType,
    Rule,
    VectorType,
    advance,
    operator_rule,
    scalar_dtype,
    typed,
)

Emitted = tuple[types.Type, Emitter]
RULES: dict[str, Rule] = {}


def rule(function: Rule) -> Rule:
    RULES[function.__name__.rstrip("_")] = function
    return function


def _named_item(marker: Any) -> Any:
    return marker.value if isinstance(marker, MarkerType) else scalar_dtype(marker.instance_type)


def _broadcast(b: Builder, value: ir.Value, source: Any, target: Any) -> ir.Value:
    """An operand as the type in which the operation is done."""
    if isinstance(source, VectorType):
        return value
    if not isinstance(target, VectorType):
        return numba_types.convert(b, value, scalar_dtype(source), scalar_dtype(target))
    item = numba_types.convert(b, value, scalar_dtype(source), target.item)
    return instructions.splat(b, item, target.lanes)


def _common(*operands: Any) -> Any:
    vectors = {operand for operand in operands if isinstance(operand, VectorType)}
    if len(vectors) > 1:
        raise TypeError(f"operands differ: {vectors}")
    has_float = any(isinstance(operand, types.Float) for operand in operands)
    return vectors.pop() if vectors else types.float64 if has_float else types.int64


def _item(operand: Any) -> np.dtype:
    return operand.item if isinstance(operand, VectorType) else scalar_dtype(operand)


def _compare(b: Builder, relation: str, item: np.dtype, x: ir.Value, y: ir.Value) -> ir.Value:
    return {"f": b.fcmp_ordered, "i": b.icmp_signed}.get(item.kind, b.icmp_unsigned)(relation, x, y)


def _widened(b: Builder, value: ir.Value, item: np.dtype) -> ir.Value:
    return numba_types.convert(b, value, item, FLOAT64 if item.kind == "f" else INT64)


def _scalar_of(vector: VectorType) -> types.Type:
    return types.float64 if vector.item.kind == "f" else types.int64


def _define_binary(name: str, methods: dict[str, str] | str) -> None:
    """`methods` is a comparison, or names the builder's method for each kind of item."""

    def typer(left: Any, right: Any) -> Emitted:
        common = _common(left, right)

        def emit(b: Builder, x: ir.Value, y: ir.Value) -> ir.Value:
            x, y = _broadcast(b, x, left, common), _broadcast(b, y, right, common)
            if isinstance(methods, str):
                return _compare(b, methods, common.item, x, y)
            return getattr(b, methods.get(common.item.kind) or methods["i"])(x, y)

        return VectorType(BOOL, common.lanes) if isinstance(methods, str) else common, emit

    patterns = [(VectorType, VectorType), *[p for s in SCALAR for p in ((VectorType, s), (s, VectorType))]]
    for variant in (name, f"i{name}"):
        if operation := getattr(operator, f"__{variant}__", None):
            operator_rule(operation, *patterns)(typer)


_BINARY: dict[str, dict[str, str] | str] = {
    "add": {"i": "add", "f": "fadd"},
    "sub": {"i": "sub", "f": "fsub"},
    "mul": {"i": "mul", "f": "fmul"},
    "truediv": {"f": "fdiv"},
    "and": {"i": "and_"},
    "or": {"i": "or_"},
    "xor": {"i": "xor"},
    "lshift": {"i": "shl"},
    "rshift": {"i": "ashr", "u": "lshr"},
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}
for _name, _methods in _BINARY.items():
    _define_binary(_name, _methods)


def _negate(b: Builder, value: ir.Value, item: np.dtype) -> ir.Value:
    return b.fneg(value) if item.kind == "f" else b.sub(value.type(None), value)


@operator_rule(operator.neg, (VectorType,))
def _negative(vector: VectorType) -> Emitted:
    return vector, lambda b, v: _negate(b, v, vector.item)


@operator_rule(operator.getitem, (VectorType, types.Integer))
def _lane(vector: VectorType, _: Any) -> Emitted:
    return _scalar_of(vector), lambda b, v, i: _widened(b, b.extract_element(v, i), vector.item)


def _extreme(relation: str, operands: tuple) -> Emitted:
    common = _common(*operands)

    def emit(b: Builder, *values: ir.Value) -> ir.Value:
        best, *others = (_broadcast(b, v, t, common) for v, t in zip(values, operands, strict=True))
        for other in others:
            best = b.select(_compare(b, relation, _item(common), other, best), other, best)
        return best

    return common, emit


@rule
def min_(*operands: Any) -> Emitted:
    return _extreme("<", operands)


@rule
def max_(*operands: Any) -> Emitted:
    return _extreme(">", operands)


@rule
def abs_(operand: Any) -> Emitted:
    if _item(operand).kind == "f":
        return operand, lambda b, v: overloaded(b, "fabs", v.type, v)
    return _common(operand), lambda b, v: overloaded(b, "abs", v.type, v, cgutils.false_bit)


@rule
def int_(operand: Any) -> Emitted:
    return types.int64, lambda b, v: _broadcast(b, v, operand, types.int64)


@rule
def float_(operand: Any) -> Emitted:
    return types.float64, lambda b, v: _broadcast(b, v, operand, types.float64)


@rule
def load(pointer: PointerType, lanes: Any) -> Emitted:
    vector = VectorType(pointer.item, lanes.literal_value)
    return vector, lambda b, p, _: b.load(typed(b, p, vector.machine), align=1)


@rule
def store(pointer: PointerType, vector: VectorType) -> Emitted:
    def emit(b: Builder, p: ir.Value, v: ir.Value) -> None:
        v = numba_types.convert(b, v, vector.item, pointer.item)
        b.store(v, typed(b, p, v.type), align=1)

    return types.none, emit


def _row_address(b: Builder, pointer: PointerType, p: ir.Value, stride: ir.Value, row: int) -> ir.Value:
    return advance(b, p, stride, row * pointer.step)


@rule
def load_rows(pointer: PointerType, _: Any, width: Any, height: Any) -> Emitted:
    def emit(b: Builder, p: ir.Value, stride: ir.Value, *_: ir.Value) -> ir.Value:
        load_row = load(pointer, width)[1]  # type: ignore[index]
        rows = [_row_address(b, pointer, p, stride, y) for y in range(height.literal_value)]
        return instructions.join(b, [load_row(b, row, None) for row in rows])

    return VectorType(pointer.item, width.literal_value * height.literal_value), emit


@rule
def store_rows(pointer: PointerType, _: Any, width: Any, vector: VectorType) -> Emitted:
    def emit(b: Builder, p: ir.Value, stride: ir.Value, _: ir.Value, v: ir.Value) -> None:
        v, count = numba_types.convert(b, v, vector.item, pointer.item), width.literal_value
        for y in range(vector.lanes // count):
            row = pick(b, v, v, range(y * count, (y + 1) * count))
            b.store(row, typed(b, _row_address(b, pointer, p, stride, y), row.type), align=1)

    return types.none, emit


@rule
def splat(item: Any, lanes: Any, value: Any) -> Emitted:
    vector = VectorType(_named_item(item), lanes.literal_value)
    return vector, lambda b, _, __, v: _broadcast(b, v, value, vector)


@rule
def lane_numbers(item: Any, lanes: Any) -> Emitted:
    vector = VectorType(_named_item(item), lanes.literal_value)
    return vector, lambda *_: vector.machine(list(range(vector.lanes)))


@rule
def convert(vector: VectorType, item: Any) -> Emitted:
    result = VectorType(_named_item(item), vector.lanes)
    return result, lambda b, v, _: numba_types.convert(b, v, vector.item, result.item)


@rule
def reinterpret(value: Any, item: Any) -> Emitted:
    dtype = _named_item(item)
    if isinstance(value, PointerType):
        return PointerType(dtype), lambda b, p, _: p
    result = VectorType(dtype, value.lanes * value.item.itemsize // dtype.itemsize)
    return result, lambda b, v, _: b.bitcast(v, result.machine)


@rule
def select(_: VectorType, first: Any, second: Any) -> Emitted:
    common = _common(first, second)
    return common, lambda b, m, x, y: b.select(
        m, _broadcast(b, x, first, common), _broadcast(b, y, second, common)
    )


def _of_halves(name: str, left: VectorType, right: Any) -> None:
    if left.item != np.int16 or _common(left, right) != left:
        raise TypeError(f"{name} takes 16-bit lanes")


@rule
def madd(left: VectorType, right: Any) -> Emitted:
    _of_halves("madd", left, right)
    result = VectorType(np.dtype(np.int32), left.lanes // 2)
    if isinstance(right, VectorType):
        return result, instructions.madd
    return result, lambda b, x, y: instructions.madd_by_pair(
        b, x, numba_types.convert(b, y, scalar_dtype(right), result.item)
    )


@rule
def add_dots(sums: VectorType, words: VectorType, factors: Any) -> Emitted:
    common = _common(sums, words)
    return sums, lambda b, s, x, y: instructions.add_dots(b, s, x, _broadcast(b, y, factors, common))


@rule
def multiply_high(left: VectorType, right: Any) -> Emitted:
    _of_halves("multiply_high", left, right)
    return left, lambda b, x, y: instructions.multiply_high(b, x, _broadcast(b, y, right, left))


@rule
def clipped_bytes(*parts: VectorType) -> Emitted:
    if _common(*parts).item != np.int32:
        raise TypeError("clipped_bytes takes 32-bit lanes")
    return parts[0], instructions.clipped_bytes


@rule
def average(left: VectorType, right: Any) -> Emitted:
    common = _common(left, right)

    def emit(b: Builder, x: ir.Value, y: ir.Value) -> ir.Value:
        y = _broadcast(b, y, right, common)
        return b.sub(b.or_(x, y), b.lshr(b.xor(x, y), x.type(1)))  # the back ends know this form

    return common, emit


def _reduction(vector: VectorType, name: str, combine: Emitter) -> Emitted:
    def emit(b: Builder, v: ir.Value) -> ir.Value:
        if vector.item.kind != "f":
            return _widened(b, overloaded(b, f"vector.reduce.{name}", v.type.element, v), vector.item)
        while (half := v.type.count // 2) > 0:  # a fixed order keeps float results the same everywhere
            v = combine(b, pick(b, v, v, range(half)), pick(b, v, v, range(half, 2 * half)))
        return _widened(b, b.extract_element(v, LANE(0)), vector.item)

    return _scalar_of(vector), emit


@rule
def total(vector: VectorType) -> Emitted:
    return _reduction(vector, "add", Builder.fadd)


@rule
def least(vector: VectorType) -> Emitted:
    return _reduction(vector, "smin", lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))


@rule
def bitmask(mask: VectorType) -> Emitted:
    return types.int64, lambda b, m: b.zext(b.bitcast(m, ir.IntType(mask.lanes)), WORD)


def _rearranged(vector: VectorType, order: Iterable[int], *others: Any) -> Emitted:
    """Picks lanes from one vector, or from two laid end to end."""
    order = list(order)
    _common(vector, *others)
    return VectorType(vector.item, len(order)), lambda b, *v: pick(b, v[0], v[len(others)], order)


@rule
def zip_even(a: VectorType, b: VectorType) -> Emitted:
    return _rearranged(a, ((i & ~1) + i % 2 * a.lanes for i in range(a.lanes)), b)


@rule
def zip_odd(a: VectorType, b: VectorType) -> Emitted:
    return _rearranged(a, ((i | 1) + i % 2 * a.lanes for i in range(a.lanes)), b)


@rule
def interleave(a: VectorType, b: VectorType) -> Emitted:
    return _rearranged(a, (i // 2 + i % 2 * a.lanes for i in range(2 * a.lanes)), b)


@rule
def evens(vector: VectorType) -> Emitted:
    return _rearranged(vector, range(0, vector.lanes, 2))


@rule
def odds(vector: VectorType) -> Emitted:
    return _rearranged(vector, range(1, vector.lanes, 2))


@rule
def repeat(vector: VectorType, times: Any) -> Emitted:
    return _rearranged(vector, (i for i in range(vector.lanes) for _ in range(times.literal_value)))


@rule
def swap(vector: VectorType, distance: Any) -> Emitted:
    return _rearranged(vector, (i ^ distance.literal_value for i in range(vector.lanes)))


@rule
def join(first: VectorType, second: VectorType) -> Emitted:
    return _rearranged(first, range(2 * first.lanes), second)


@rule
def low(vector: VectorType) -> Emitted:
    return _rearranged(vector, range(vector.lanes // 2))


@rule
def high(vector: VectorType) -> Emitted:
    return _rearranged(vector, range(vector.lanes // 2, vector.lanes))


@rule
def shuffle(vector: VectorType, order: MarkerType) -> Emitted:
    if not 0 <= min(order.value) <= max(order.value) < vector.lanes:
        raise TypeError(f"{vector} has no such lanes: {order.value}")
    return _rearranged(vector, order.value)


@rule
def permute(vector: VectorType, indices: VectorType) -> Emitted:
    result = VectorType(vector.item, indices.lanes)
    whole = ir.VectorType(ir.IntType(8 * vector.item.itemsize), vector.lanes)
    return result, lambda b, v, order: b.bitcast(
        instructions.permute(b, b.bitcast(v, whole), order), result.machine
    )


@rule
def prefetch(_: PointerType) -> Emitted:
    options = LANE(0), LANE(3), LANE(1)  # to read, into the nearest cache, of data
    return types.none, lambda b, p: instructions.call(b, "prefetch.p0", ir.VoidType(), p, *options)


def _allocate(b: Builder, size: int) -> ir.Value:
    with b.goto_entry_block():  # Numba's own helper would zero the memory
        slot = b.alloca(ir.ArrayType(numba_types.BYTE, size))
    slot.align = 64 if size >= 256 else 8
    return b.bitcast(slot, ADDRESS)


@rule
def scratch(item: Any, count: Any) -> Emitted:
    pointer = PointerType(_named_item(item))
    return pointer, lambda b, *_: _allocate(b, pointer.step * count.literal_value)


@rule
def local(record: MarkerType) -> Emitted:
    pointer = PointerType(record.value)

    def emit(b: Builder, _: ir.Value) -> ir.Value:
        address = _allocate(b, pointer.step)
        cgutils.memset(b, address, WORD(pointer.step), 0)
        return address

    return pointer, emit


@rule
def copy_items(target: PointerType, source: PointerType, _: Any) -> Emitted:
    if target != source:
        raise TypeError(f"cannot copy {source} to {target}")
    return types.none, lambda b, t, s, n: cgutils.raw_memcpy(b, t, s, n, target.step)


@rule
def clear_items(target: PointerType, _: Any) -> Emitted:
    return types.none, lambda b, t, n: cgutils.memset(b, t, b.mul(n, WORD(target.step)), 0)


@rule
def same(record: PointerType, _: PointerType) -> Emitted:
    bits = ir.IntType(8 * record.step)
    return types.boolean, lambda b, *ps: b.icmp_unsigned(
        "==", *[b.load(typed(b, p, bits), align=1) for p in ps]
    )


@rule
def bit_length(_: Any) -> Emitted:
    return types.int64, lambda b, v: b.sub(WORD(64), b.ctlz(v, cgutils.false_bit))


@rule
def sqrt(operand: Any) -> Emitted:
    return operand, lambda b, v: overloaded(b, "sqrt", v.type, v)
