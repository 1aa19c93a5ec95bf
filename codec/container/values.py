"""Storing a value by its type annotation, so that a dataclass is its own layout. See docs/container.md."""

from dataclasses import MISSING, fields, is_dataclass
from fractions import Fraction
from functools import cache
from typing import Any, get_args, get_type_hints

from segcodec.codec.container.header import unknown
from segcodec.codec.container.wire import Cursor, signed, varints
from segcodec.codec.errors import SegcodecError, StreamError

_LIMIT = 2**63  # of a number, and of a ratio's terms


@cache
def _members(kind: Any) -> list[tuple[str, Any, Any]]:
    """Each field's name, type and default, if this is a dataclass."""
    if not is_dataclass(kind):
        return []
    hints = get_type_hints(kind)
    return [(each.name, hints[each.name], each.default) for each in fields(kind)]


def pack_value(kind: Any, value: Any) -> bytes:
    if kind in (int, bool):
        if not -_LIMIT <= value < _LIMIT:
            raise SegcodecError(f"a stream cannot hold the number {value}")
        return signed(int(value))
    if kind is Fraction:
        ratio = Fraction(value)
        if max(abs(ratio.numerator), ratio.denominator) >= _LIMIT:
            ratio = ratio.limit_denominator(10**9)
        return pack_value(int, ratio.numerator) + varints(ratio.denominator)
    if kind in (bytes, str):
        data = value.encode("utf-8", "surrogateescape") if kind is str else bytes(value)
        return varints(len(data)) + data
    if _members(kind):
        mask, data = 0, b""
        optional = (1 << bit for bit in range(64))
        for name, member, default in _members(kind):
            bit = 0 if default is MISSING else next(optional)
            if getattr(value, name) != default:
                mask, data = mask | bit, data + pack_value(member, getattr(value, name))
        return varints(mask) + data
    members = get_args(kind)
    if members[-1] is Ellipsis:
        return varints(len(value)) + b"".join(pack_value(members[0], each) for each in value)
    return b"".join(pack_value(*pair) for pair in zip(members, value, strict=True))


def read_value(kind: Any, cursor: Cursor) -> Any:
    if kind in (int, bool):
        if not -_LIMIT <= (number := cursor.signed()) < _LIMIT:
            raise StreamError("a number is too long")
        return kind(number)
    if kind is Fraction:
        numerator, denominator = read_value(int, cursor), cursor.varint()
        if not denominator:
            raise StreamError("a ratio divides by zero")
        return Fraction(numerator, denominator)
    if kind in (bytes, str):
        data = cursor.take(cursor.varint())
        return data.decode("utf-8", "surrogateescape") if kind is str else data
    if _members(kind):
        mask, values = cursor.varint(), {}
        for name, member, default in _members(kind):
            mask, present = (mask, 1) if default is MISSING else divmod(mask, 2)
            if present:
                values[name] = read_value(member, cursor)
        if mask:
            raise unknown("fields in a record")
        return kind(**values)
    members = get_args(kind)
    if members[-1] is Ellipsis:
        return tuple(read_value(members[0], cursor) for _ in range(cursor.varint()))
    return tuple(read_value(member, cursor) for member in members)


def unpack_value(kind: Any, data: bytes) -> Any:
    cursor = Cursor.over(data)
    value = read_value(kind, cursor)
    cursor.finish()
    return value
