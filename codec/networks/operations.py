"""A network as a list of operations, each of which makes one map. docs/seda.md defines them.

Channels are described by letters that say what mirroring the picture does to them, which training exploits:
p is four channels, one for each corner of a position; w is nine, one for each tap of a window; e is one that
stays as it is; and x and y are one that changes sign with its axis.
"""

import enum
import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from segcodec.kernels.attention import HEADS, SCALE_SCORES
from segcodec.kernels.convolution import MAX_GROUPS

FRACTION_BITS = 4  # of the bytes in every map
MAX_OPERATIONS = 256
MAX_BUFFER_CHANNELS = 2048  # in all, which is 38 MB for each thread
WIDTHS = {"p": 4, "w": 9, "e": 1, "x": 1, "y": 1}
QUERIES = "xyxy" + "we" * HEADS  # each reference's offset, then each head's scores


class Kind(enum.IntEnum):
    CONVOLVE = 0  # of its first source, plus the second if there is one
    MAGNITUDE = 1
    MULTIPLY = 2  # the first source by the second, which is limited to -1..1
    POOL = 3  # each unit's mean
    GATE = 4  # the first source, by each unit's first scores in the second
    ATTEND = 5  # to the references, from queries and each unit's last scores


class NetworkError(ValueError):
    """What is wrong with a network that a file describes."""


def channel_count(letters: str) -> int:
    return sum(WIDTHS[letter] for letter in letters)


@dataclass(frozen=True)
class Form:
    """What a map holds."""

    channels: str
    signed: bool = True
    by_unit: bool = False  # whether it has a position for each unit, in place of each 2x2 samples

    @property
    def count(self) -> int:
        return channel_count(self.channels)


@dataclass(frozen=True)
class Operation:
    name: str  # of its map, and of its weights
    kind: Kind
    sources: tuple[str, ...]
    # Of a convolution:
    channels: str = ""
    radius: int = 0
    rectified: bool = False  # its map is unsigned


@dataclass(frozen=True)
class Shape:
    """Of a convolution."""

    source: Form
    target: Form
    radius: int = 0
    adds: bool = False

    @property
    def weights(self) -> tuple[int, int, int, int]:
        return self.target.count, self.source.count, 2 * self.radius + 1, 2 * self.radius + 1


def _form_of(operation: Operation, sources: list[Form]) -> Form | None:
    """None if the sources do not suit the operation."""
    if operation.kind == Kind.CONVOLVE and sources:
        result = Form(operation.channels, not operation.rectified, sources[0].by_unit)
        fits = result.count in range(4, 4 * MAX_GROUPS + 1, 4) and operation.radius in (0, 1)
        return result if fits and sources[1:] in ([], [replace(result, signed=True)]) else None
    if operation.channels or operation.radius or operation.rectified:
        return None
    match operation.kind, sources:
        case Kind.MAGNITUDE, [Form(signed=True) as only]:
            return only
        case Kind.MULTIPLY, [Form(signed=True) as first, second] if first == second:
            return first
        case Kind.POOL, [Form(by_unit=False) as only]:
            return replace(only, by_unit=True)
        case Kind.GATE, [
            Form(signed=True, by_unit=False) as first,
            Form(signed=True, by_unit=True) as scores,
        ]:
            return first if scores.count >= first.count else None
        case Kind.ATTEND, [queries, Form(signed=True, by_unit=True) as scores] if queries == Form(QUERIES):
            return Form("p" * HEADS) if scores.count >= SCALE_SCORES else None
    return None


class Graph:
    """Operations that are known to fit together. The last one's map is the result."""

    def __init__(self, inputs: Mapping[str, Form], operations: Sequence[Operation]) -> None:
        if not 0 < len(operations) <= MAX_OPERATIONS:
            raise NetworkError(f"it must have 1 to {MAX_OPERATIONS} operations")
        self.inputs, self.operations = inputs, tuple(operations)
        self.forms, self.shapes = dict(inputs), dict[str, Shape]()
        for each in operations:
            if each.name in self.forms or not set(each.sources) <= self.forms.keys():
                raise NetworkError(f"{each.name} must have a new name, and earlier maps as its sources")
            sources = [self.forms[name] for name in each.sources]
            if not (form := _form_of(each, sources)):
                raise NetworkError(f"the sources and settings of {each.name} do not suit its kind")
            self.forms[each.name] = form
            if each.kind == Kind.CONVOLVE:
                self.shapes[each.name] = Shape(sources[0], form, each.radius, len(sources) > 1)
        self.buffers = list[tuple[int, bool]]()  # the channels of each, and whether it is by unit
        self.places = dict[str, int]()  # each map's buffer
        self._share_buffers()
        if sum(count for count, _ in self.buffers) > MAX_BUFFER_CHANNELS:
            raise NetworkError(f"its maps need more than {MAX_BUFFER_CHANNELS} channels at once")

    def _share_buffers(self) -> None:
        """A map takes the buffer of the latest one that is no longer needed, which is likely to be cached."""
        last_uses = {name: each for each in self.operations for name in each.sources}
        spare = list[int]()
        for each in self.operations:
            ending = [self.places[name] for name in self.places if last_uses.get(name) is each]
            read_around = (
                self.places.get(each.sources[0]) if each.kind in (Kind.CONVOLVE, Kind.ATTEND) else None
            )
            spare += ending
            size = self.forms[each.name].count, self.forms[each.name].by_unit
            fitting = [index for index in spare if self.buffers[index] == size and index != read_around]
            if fitting:
                spare.remove(fitting[-1])
            else:
                self.buffers.append(size)
            self.places[each.name] = fitting[-1] if fitting else len(self.buffers) - 1

    @property
    def result(self) -> Form:
        return self.forms[self.operations[-1].name]

    @property
    def products(self) -> int:
        """For each position, in its convolutions."""
        return sum(math.prod(shape.weights) for shape in self.shapes.values() if not shape.target.by_unit)

    def count(self, kind: Kind) -> int:
        return sum(each.kind == kind for each in self.operations)


def operations_text(operations: Sequence[Operation]) -> bytes:
    """JSON, without the settings that are at their defaults."""
    entries = [
        {field.name: value for field in fields(each) if (value := getattr(each, field.name)) != field.default}
        | {"kind": each.kind.name.lower()}
        for each in operations
    ]
    return json.dumps(entries, separators=(",", ":")).encode()


def _parse_operation(entry: Any) -> Operation:
    types = {field.name: field.type for field in fields(Operation)} | {"kind": str, "sources": list}
    if not isinstance(entry, dict) or not {"name", "kind", "sources"} <= entry.keys():
        raise NetworkError("an operation is malformed")
    if not re.fullmatch(r"\w{1,32}", str(entry["name"]), re.ASCII):
        raise NetworkError("a name must be 1 to 32 letters, digits and underscores")
    if str(entry["kind"]).upper() not in Kind.__members__ or not entry.keys() <= types.keys():
        raise NetworkError(f"{entry['name']} has a kind or a setting that needs a later release")
    if not (
        all(type(value) is types[key] for key, value in entry.items())
        and all(type(source) is str for source in entry["sources"])
        and set(entry.get("channels", "")) <= WIDTHS.keys()
    ):
        raise NetworkError(f"{entry['name']} is malformed")
    entry.update(kind=Kind[entry["kind"].upper()], sources=tuple(entry["sources"]))
    return Operation(**entry)


def parse_operations(text: bytes) -> list[Operation]:
    try:
        entries = json.loads(text)
    except (ValueError, RecursionError):
        entries = None
    if not isinstance(entries, list):
        raise NetworkError("its operations are not a JSON list")
    return list(map(_parse_operation, entries))
