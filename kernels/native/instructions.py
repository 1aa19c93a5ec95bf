"""The vector operations whose best instructions depend on the CPU.

Each has a portable form, and every other form gives the same bits. Instructions are named outright where the
optimiser rewrites the portable form in ways that a back end no longer recognises.
"""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from llvmlite import ir
from numba.core import cgutils

from segcodec.kernels.native.fingerprint import has_feature

Builder: TypeAlias = ir.IRBuilder
BYTE, HALF, LANE = ir.IntType(8), ir.IntType(16), ir.IntType(32)
_NEON_BYTES = 16  # in a register
_NEON_SUMS = ir.VectorType(LANE, 4)
_TABLE_REGISTERS = 4  # the most that one lookup reads


class Instruction(NamedTuple):
    """An intrinsic whose result is as wide as its operands."""

    feature: str
    name: str
    bits: int


# For each operation, the best first.
_MADD = (
    Instruction("avx512bw", "x86.avx512.pmaddw.d.512", 512),
    Instruction("avx2", "x86.avx2.pmadd.wd", 256),
    Instruction("sse2", "x86.sse2.pmadd.wd", 128),
)
_MIXED_DOTS = (  # unsigned bytes by signed ones
    Instruction("avx512vnni", "x86.avx512.vpdpbusd.512", 512),
    Instruction("avxvnni", "x86.avx512.vpdpbusd.256", 256),
    Instruction("avx512vnni", "x86.avx512.vpdpbusd.256", 256),
    Instruction("i8mm", "aarch64.neon.usdot.v4i32.v16i8", 128),
)
_SIGNED_DOTS = (Instruction("dotprod", "aarch64.neon.sdot.v4i32.v16i8", 128),)
_BYTE_MADD = (
    Instruction("avx512bw", "x86.avx512.pmaddubs.w.512", 512),
    Instruction("avx2", "x86.avx2.pmadd.ub.sw", 256),
    Instruction("ssse3", "x86.ssse3.pmadd.ub.sw.128", 128),
)
_PAIR_SUMS = (Instruction("neon", "aarch64.neon.saddlp.v4i32.v8i16", 128),)
_PACK_WORDS = (
    Instruction("avx512bw", "x86.avx512.packssdw.512", 512),
    Instruction("avx2", "x86.avx2.packssdw", 256),
    Instruction("sse2", "x86.sse2.packssdw.128", 128),
)
_PACK_HALVES = (
    Instruction("avx512bw", "x86.avx512.packuswb.512", 512),
    Instruction("avx2", "x86.avx2.packuswb", 256),
    Instruction("sse2", "x86.sse2.packuswb.128", 128),
)
_MULTIPLY_HIGH = (
    Instruction("avx512bw", "x86.avx512.pmul.hr.sw.512", 512),
    Instruction("avx2", "x86.avx2.pmul.hr.sw", 256),
    Instruction("ssse3", "x86.ssse3.pmul.hr.sw.128", 128),
)
_SATURATED_MULTIPLY_HIGH = (
    Instruction("neon", "aarch64.neon.sqrdmulh.v8i16", 128),
    Instruction("neon", "aarch64.neon.sqrdmulh.v4i16", 64),
)


def call(b: Builder, name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
    prototype = ir.FunctionType(result, [operand.type for operand in operands])
    return b.call(cgutils.get_or_insert_function(b.module, prototype, f"llvm.{name}"), operands)


def overloaded(b: Builder, name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
    """Calls an intrinsic whose name ends in the type of its first operand."""
    first = operands[0].type
    vector = isinstance(first, ir.VectorType)
    suffix = f"v{first.count}{first.element.intrinsic_name}" if vector else first.intrinsic_name
    return call(b, f"{name}.{suffix}", result, *operands)


def pick(b: Builder, first: ir.Value, second: ir.Value, order: Iterable[int]) -> ir.Value:
    order = list(order)
    return b.shuffle_vector(first, second, ir.VectorType(LANE, len(order))(order))


def join(b: Builder, parts: list[ir.Value]) -> ir.Value:
    """Vectors of one length, end to end."""
    lanes = sum(part.type.count for part in parts)
    while len(parts) > 1:
        pairs = zip(parts[::2], [*parts[1::2], parts[-1]], strict=False)
        parts = [pick(b, x, y, range(2 * x.type.count)) for x, y in pairs]
    return pick(b, parts[0], parts[0], range(lanes))


def splat(b: Builder, item: ir.Value, lanes: int) -> ir.Value:
    first = b.insert_element(ir.VectorType(item.type, lanes)(ir.Undefined), item, LANE(0))
    return pick(b, first, first, [0] * lanes)


def _split(b: Builder, vector: ir.Value, lanes: int) -> list[ir.Value]:
    """If the last piece is short, lanes from the start fill it."""
    count = vector.type.count
    return [
        pick(b, vector, vector, (lane % count for lane in range(first, first + lanes)))
        for first in range(0, count, lanes)
    ]


def _bits(vector: ir.Value) -> int:
    return vector.type.count * vector.type.element.width


def _as(b: Builder, vector: ir.Value, item: ir.IntType) -> ir.Value:
    return b.bitcast(vector, ir.VectorType(item, _bits(vector) // item.width))


def _run(
    b: Builder, choices: Iterable[Instruction], item: ir.IntType, *operands: ir.Value
) -> ir.Value | None:
    """The result of the first instruction that this CPU has and that fits, as lanes of `item`."""
    for feature, name, bits in choices:
        if has_feature(feature) and _bits(operands[0]) % bits == 0:
            pieces = [_split(b, operand, bits // operand.type.element.width) for operand in operands]
            result = ir.VectorType(item, bits // item.width)
            return join(b, [call(b, name, result, *piece) for piece in zip(*pieces, strict=True)])
    return None


def _widened(b: Builder, vector: ir.Value) -> ir.Value:
    return b.sext(vector, ir.VectorType(LANE, vector.type.count))


def _alternate(b: Builder, vector: ir.Value, first: int) -> ir.Value:
    return pick(b, vector, vector, range(first, vector.type.count, 2))


def _neon_products(b: Builder, x: ir.Value, y: ir.Value) -> ir.Value:
    pieces = zip(_split(b, x, 4), _split(b, y, 4), strict=True)
    return join(b, [call(b, "aarch64.neon.smull.v4i32", _NEON_SUMS, *piece) for piece in pieces])


def madd(b: Builder, x: ir.Value, y: ir.Value) -> ir.Value:
    if result := _run(b, _MADD, LANE, x, y):
        return result
    if has_feature("neon") and x.type.count % 8 == 0:
        parts = _split(b, _neon_products(b, x, y), 4)
        pairs = zip(parts[::2], parts[1::2], strict=True)
        return join(b, [call(b, "aarch64.neon.addp.v4i32", _NEON_SUMS, *pair) for pair in pairs])
    products = b.mul(_widened(b, x), _widened(b, y))
    return b.add(_alternate(b, products, 0), _alternate(b, products, 1))


def madd_by_pair(b: Builder, x: ir.Value, pair: ir.Value) -> ir.Value:
    """`pair` is one word with both factors."""
    lanes = x.type.count // 2
    if has_feature("neon") and lanes % 4 == 0:
        # Taking the lanes apart is free in a load, or undoes an `interleave`, and NEON adds as it multiplies.
        factors = (splat(b, b.trunc(b.lshr(pair, LANE(shift)), HALF), lanes) for shift in (0, 16))
        return b.add(*(_neon_products(b, _alternate(b, x, k), each) for k, each in enumerate(factors)))
    return madd(b, x, _as(b, splat(b, pair, lanes), HALF))


def add_dots(b: Builder, sums: ir.Value, words: ir.Value, factors: ir.Value) -> ir.Value:
    x, y = _as(b, words, BYTE), _as(b, factors, BYTE)
    if result := _run(b, _MIXED_DOTS, LANE, sums, x, y):
        return result
    # A byte with its top bit flipped is signed, and 128 less. What that loses depends on the factors alone.
    top = x.type(-128)
    if lost := _run(b, _SIGNED_DOTS, LANE, sums.type(0), top, y):
        return b.sub(_run(b, _SIGNED_DOTS, LANE, sums, b.xor(x, top), y), lost)
    if not (pairs := _run(b, _BYTE_MADD, HALF, x, y)):
        x, y = _as(b, x, HALF), _as(b, y, HALF)
        eight = x.type(8)
        low = b.mul(b.and_(x, x.type(255)), b.ashr(b.shl(y, eight), eight))
        pairs = b.add(low, b.mul(b.lshr(x, eight), b.ashr(y, eight)))
    return b.add(sums, _run(b, _PAIR_SUMS, LANE, pairs) or madd(b, pairs, pairs.type(1)))


def multiply_high(b: Builder, x: ir.Value, y: ir.Value) -> ir.Value:
    if result := _run(b, _MULTIPLY_HIGH, HALF, x, y):
        return result
    if result := _run(b, _SATURATED_MULTIPLY_HIGH, HALF, x, y):
        # Only the square of -32768 saturates. With any other constant factor, this test folds away.
        both = b.and_(*(b.icmp_signed("==", each, x.type(-32768)) for each in (x, y)))
        return b.xor(result, b.sext(both, x.type))
    products = b.mul(_widened(b, x), _widened(b, y))
    return b.trunc(b.ashr(b.add(products, products.type(1 << 14)), products.type(15)), x.type)


def clipped_bytes(b: Builder, *parts: ir.Value) -> ir.Value:
    words = parts[0].type
    if first := _run(b, _PACK_WORDS, HALF, *parts[:2]):
        # Each 16 bytes now hold four lanes of each part in turn.
        packed = _run(b, _PACK_HALVES, BYTE, first, _run(b, _PACK_WORDS, HALF, *parts[2:]))
        order = (at // 16 * 16 + at % 4 * 4 + at // 4 % 4 for at in range(4 * words.count))
        return b.bitcast(pick(b, packed, packed, order), words)
    result = words(0)
    for index, part in enumerate(parts):
        clipped = overloaded(b, "smin", words, overloaded(b, "smax", words, part, words(0)), words(255))
        result = b.or_(result, b.shl(clipped, words(8 * index)))
    return result


def permute(b: Builder, items: ir.Value, order: ir.Value) -> ir.Value:
    """Both are vectors of integers."""
    by_lane = ir.VectorType(items.type.element, order.type.count)(ir.Undefined)
    for lane in map(LANE, range(order.type.count)):
        by_lane = b.insert_element(by_lane, b.extract_element(items, b.extract_element(order, lane)), lane)
    if has_feature("avx2") and items.type == order.type == ir.VectorType(LANE, 8):
        return call(b, "x86.avx2.permd", items.type, items, order)
    if has_feature("neon") and _bits(items) <= 8 * _NEON_BYTES * _TABLE_REGISTERS:
        # Constant indices become a plain shuffle, for which there are often cheaper instructions.
        is_constant = overloaded(b, "is.constant", cgutils.bool_t, order)
        return b.select(is_constant, by_lane, _look_up(b, items, order))
    return by_lane


def _look_up(b: Builder, items: ir.Value, order: ir.Value) -> ir.Value:
    """NEON's lookup takes the index of each byte."""
    item = items.type.element
    result, size = ir.VectorType(item, order.type.count), item.width // 8
    order = (b.trunc if order.type.element.width > item.width else b.zext)(order, result)
    firsts = b.mul(order, result(int.from_bytes([size] * size)))
    indices = _as(b, b.add(firsts, result(int.from_bytes(range(size), "little"))), BYTE)
    table = _split(b, _as(b, items, BYTE), _NEON_BYTES)
    name = f"aarch64.neon.tbl{len(table)}.v16i8"
    found = join(b, [call(b, name, each.type, *table, each) for each in _split(b, indices, _NEON_BYTES)])
    return b.bitcast(pick(b, found, found, range(indices.type.count)), result)
