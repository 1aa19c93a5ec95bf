"""The stream header. docs/container.md gives the layout."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from segcodec.codec.container.wire import Cursor, varints
from segcodec.codec.errors import SegcodecError, StreamError
from segcodec.codec.format.tools import Tool
from segcodec.codec.video.format import (
    CHROMA_SHIFTS,
    CHROMA_SITINGS,
    COLOR_RANGES,
    FIELD_ORDERS,
    ROTATIONS,
    ContentLight,
    MasteringDisplay,
    VideoFormat,
)

MAGIC = b"SGC"
VERSION = 2  # of new streams; every earlier one is still read
_MAX_BODY = 1024
_LAYOUTS = [(chroma, depth) for depth in range(8, 13) for chroma in CHROMA_SHIFTS]

# Optional fields in the order of their presence bits, the common ones in the mask's first byte. Each is
# stored as an index into its choices, as a ratio, or as the members of its record.
_OPTIONAL: dict[str, Any] = {
    "networks": tuple,
    "aspect": Fraction,
    "color_range": COLOR_RANGES,
    "chroma_siting": CHROMA_SITINGS,
    "primaries": range(256),
    "transfer": range(256),
    "matrix": range(256),
    "field_order": FIELD_ORDERS,
    "rotation": ROTATIONS,
    "mirrored": (False, True),
    "mastering_display": MasteringDisplay,
    "content_light": ContentLight,
}
_HAS_EXTRAS = 1 << 12  # in the same mask, from version 2 on


@dataclass(frozen=True)
class Header:
    format: VideoFormat
    tools: Tool
    tables: int  # the id of the trained table set
    networks: tuple[int, ...] = ()  # the id of each network that decoding needs
    version: int = VERSION


def pack_header(header: Header, has_extras: bool = False) -> bytes:
    format = header.format
    present = format.metadata | ({"networks": header.networks} if header.networks else {})
    body = varints(
        format.width,
        format.height,
        _LAYOUTS.index((format.chroma, format.depth)),
        *format.fps.as_integer_ratio(),
        int(header.tools),
        header.tables,
        sum(1 << bit for bit, name in enumerate(_OPTIONAL) if name in present) | _HAS_EXTRAS * has_extras,
    )
    body += b"".join(_pack_field(kind, present[name]) for name, kind in _OPTIONAL.items() if name in present)
    data = MAGIC + varints(header.version, len(body)) + body
    return data + zlib.crc32(data).to_bytes(4, "little")


def read_header(cursor: Cursor) -> tuple[Header, bool]:
    """The header, and whether a record of extras follows it."""
    start = cursor.peek(len(MAGIC))
    if not MAGIC.startswith(start):
        raise StreamError("not a segcodec stream: bytes 0 to 2 are not SGC")
    try:
        cursor.take(len(MAGIC))
        version, length = cursor.varint(), cursor.varint()
        if length > _MAX_BODY:
            raise StreamError("its length is damaged")
        body = cursor.take(length)
        if zlib.crc32(cursor.since(cursor.start)).to_bytes(4, "little") != cursor.take(4):
            raise StreamError(f"damaged: the checksum at byte {cursor.position - 4} does not match")
        if not 1 <= version <= VERSION:
            raise unknown(f"format version {version}")
        return _parse_body(Cursor.over(body), version)
    except SegcodecError as error:
        raise StreamError(f"header at byte 0: {error}") from None


def _parse_body(body: Cursor, version: int) -> tuple[Header, bool]:
    width, height = body.varint(), body.varint()
    chroma, depth = _read_field(body, _LAYOUTS)
    fps = _read_field(body, Fraction)
    tools, tables, mask = body.varint(), body.varint(), body.varint()
    if flags := tools & ~sum(Tool):
        raise unknown(f"tool flags {flags:#x}")
    has_extras = version > 1 and bool(mask & _HAS_EXTRAS)
    if (mask - _HAS_EXTRAS * has_extras) >> len(_OPTIONAL):
        raise unknown("header fields")
    optional = {
        name: _read_field(body, kind) for bit, (name, kind) in enumerate(_OPTIONAL.items()) if mask >> bit & 1
    }
    body.finish()
    networks = optional.pop("networks", ())
    format = VideoFormat(width, height, chroma, depth, fps, **optional)
    return Header(format, Tool(tools), tables, networks, version), has_extras


def _pack_field(kind: Any, value: Any) -> bytes:
    if isinstance(kind, Sequence):
        return varints(kind.index(value))
    if kind is Fraction:
        return varints(*value.as_integer_ratio())
    return varints(len(value), *value) if kind is tuple else varints(*value)


def _read_field(body: Cursor, kind: Any) -> Any:
    if isinstance(kind, Sequence):
        index = body.varint()
        if index >= len(kind):
            raise unknown(f"a field value of {index}")
        return kind[index]
    if kind is Fraction:
        numerator, denominator = body.varint(), body.varint()
        if not denominator:
            raise StreamError("a ratio divides by zero")
        return Fraction(numerator, denominator)
    if kind is tuple:
        return tuple(body.varint() for _ in range(body.varint()))
    return kind(*(body.varint() for _ in kind._fields))


def unknown(what: str) -> StreamError:
    return StreamError(f"the stream uses {what}, which this release cannot read; upgrade segcodec")
