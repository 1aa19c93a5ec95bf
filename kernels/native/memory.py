"""Typed pointers, records and constant tables: the data that compiled code works on."""

import ctypes
import typing
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, TypeAlias

import numpy as np
import numpy.typing as npt

if TYPE_CHECKING:
    Pointer: TypeAlias = Any  # an address in compiled code, and an array in Python
else:

    class Pointer:
        """An unchecked address of numbers. Python passes a NumPy array; `p + n` moves by n items."""


LINE = 64  # bytes of a cache line. A vector that straddles two takes twice as long to load or store

U8 = Annotated[Pointer, np.uint8]
I8 = Annotated[Pointer, np.int8]
I16 = Annotated[Pointer, np.int16]
I32 = Annotated[Pointer, np.int32]
I64 = Annotated[Pointer, np.int64]
F32 = Annotated[Pointer, np.float32]
F64 = Annotated[Pointer, np.float64]

# Narrow storage for record fields. Every integer is 64 bits wide once it is loaded.
Int8 = Annotated[int, np.int8]
Int16 = Annotated[int, np.int16]
Int32 = Annotated[int, np.int32]


@dataclass(frozen=True)
class Kind:
    """What an annotation means to the compiler."""

    item: Any  # a NumPy dtype or a Record class
    is_pointer: bool
    shape: tuple[int, ...] | None = None  # set when the items lie inside the record that names them

    @cached_property
    def of_records(self) -> bool:
        return isinstance(self.item, type)

    @property
    def item_dtype(self) -> np.dtype:
        return self.item.dtype if self.of_records else self.item

    @property
    def storage(self) -> np.dtype:
        if self.shape is not None:
            return np.dtype((self.item_dtype, self.shape))
        return np.dtype(np.int64) if self.is_pointer else self.item


@cache
def kind_of(annotation: Any) -> Kind | None:
    """The kind of a number, pointer or record annotation; None for any other."""
    if annotation in (int, float, bool):
        return Kind(np.dtype({int: np.int64, float: np.float64, bool: np.bool_}[annotation]), False)
    if typing.get_origin(annotation) is Annotated:
        base, item = typing.get_args(annotation)
        return Kind(np.dtype(item), base is Pointer) if isinstance(item, type) else None
    if isinstance(annotation, type) and issubclass(annotation, Record):
        return Kind(annotation, True)
    return None


def embed(*shape: int) -> Any:
    """Marks a record field whose items lie inside the record, instead of behind a pointer."""
    return tuple(map(int, shape))


def address_of(value: Any, kind: Kind) -> int:
    """Where an array or record lies, after checking that it holds what `kind` expects."""
    if type(value) is kind.item:
        return value._address
    if isinstance(value, np.ndarray) and value.dtype == kind.item:
        return value.ctypes.data
    raise TypeError(f"expected a pointer to {kind.item}, got {getattr(value, 'dtype', type(value))}")


def aligned(allocate: Callable[..., np.ndarray], count: int, dtype: npt.DTypeLike) -> np.ndarray:
    """A flat array that starts on a cache line, from np.zeros or np.empty."""
    room = allocate(count * np.dtype(dtype).itemsize + LINE, np.uint8)
    return np.ndarray((count,), dtype, room, -room.ctypes.data % LINE)


def _layout(fields: dict[str, Kind]) -> tuple[np.dtype, int]:
    """As in C, but an array of two or more whole cache lines starts on one. Also returns the alignment."""
    offsets, end, alignments = [], 0, [1]
    for kind in fields.values():
        size = kind.storage.itemsize
        if kind.of_records and kind.shape is not None:
            alignments.append(kind.item.alignment)
        else:
            alignments.append(LINE if size > LINE and size % LINE == 0 else kind.storage.base.itemsize)
        offsets.append(end + -end % alignments[-1])
        end = offsets[-1] + size
    formats, size = [kind.storage for kind in fields.values()], end + -end % max(alignments)
    return np.dtype({"names": [*fields], "formats": formats, "offsets": offsets, "itemsize": size}), max(
        alignments
    )


class Record:
    """A C-like structure, declared by annotating a subclass's fields.

    An instance is a pointer to one or more zeroed structures: `r[i]` is the i-th. Assigning to `r[i]`
    or to an embedded record copies it. A pointer field keeps its target alive.
    """

    dtype: ClassVar[np.dtype]
    alignment: ClassVar[int]
    fields: ClassVar[dict[str, Kind]]
    _array: np.ndarray
    _address: int
    _targets: dict[int, Any]  # by the address of the pointer field, shared by all views of one allocation

    def __init_subclass__(cls) -> None:
        cls.fields = {}
        for name, annotation in cls.__annotations__.items():
            kind = kind_of(annotation)
            assert kind is not None, f"{cls.__name__}.{name} has no native type"
            cls.fields[name] = Kind(kind.item, kind.is_pointer, cls.__dict__.get(name))
        cls.dtype, cls.alignment = _layout(cls.fields)
        for name, kind in cls.fields.items():
            setattr(cls, name, _Field(name, kind, cls.offset_of(name)))

    def __init__(self, count: int = 1, /, **values: Any) -> None:
        self._array = (
            aligned(np.zeros, count, self.dtype) if self.alignment == LINE else np.zeros(count, self.dtype)
        )
        self._address, self._targets = self._array.ctypes.data, {}
        for name, value in values.items():
            getattr(type(self), name).__set__(self, value)

    @classmethod
    def over(cls, array: np.ndarray) -> Self:
        """The structures that an array of this record's dtype holds, as they are."""
        return cls._view(array, array.ctypes.data, {})

    @classmethod
    def offset_of(cls, name: str) -> int:
        assert cls.dtype.fields is not None
        return cls.dtype.fields[name][1]

    @classmethod
    def _view(cls, array: np.ndarray, address: int, targets: dict[int, Any]) -> Self:
        view = cls.__new__(cls)
        view._array, view._address, view._targets = array, address, targets
        return view

    def __getitem__(self, index: int) -> Self:
        array = self._array[index] if self._array.ndim > 1 else self._array[index:]
        return self._view(array, self._address + index * self._array.strides[0], self._targets)

    def __setitem__(self, index: int, source: Self) -> None:
        target = self[index]
        if type(source) is not type(self) or not 0 <= index < len(self._array):
            raise IndexError(f"cannot put {type(source).__name__} at {type(self).__name__}[{index}]")
        ctypes.memmove(target._address, source._address, self.dtype.itemsize)
        start, moved = source._address, target._address - source._address
        for address, kept in list(source._targets.items()):
            if start <= address < start + self.dtype.itemsize:
                self._targets[address + moved] = kept


def columns(records: Record) -> np.ndarray:
    """All the structures of an allocation, as a structured NumPy array."""
    return records._array


@dataclass(frozen=True)
class _Field:
    name: str
    kind: Kind
    offset: int

    def __get__(self, record: Record | None, owner: type) -> Any:
        if record is None:
            return self
        column = record._array[self.name]
        if self.kind.shape is None:
            return record._targets[record._address + self.offset] if self.kind.is_pointer else column.item(0)
        if self.kind.of_records:
            items = column[0] if self.kind.shape else column[:1]
            return self.kind.item._view(items, record._address + self.offset, record._targets)
        return column[0]

    def __set__(self, record: Record, value: Any) -> None:
        if self.kind.is_pointer and self.kind.shape is None:
            record._array[self.name][0] = address_of(value, self.kind)
            record._targets[record._address + self.offset] = value
        elif self.kind.of_records:
            self.__get__(record, type(record))[0] = value
        else:
            record._array[self.name][0] = value


class Order(tuple[int, ...]):
    """For each lane of a `shuffle`'s result, the lane that it takes. It must be a module's global."""

    def __new__(cls, lanes: npt.ArrayLike) -> Self:
        return super().__new__(cls, np.ravel(lanes).tolist())


def table(values: npt.ArrayLike, dtype: npt.DTypeLike = np.int16) -> Any:
    """A read-only array. As a module's global it is a constant pointer in compiled code."""
    array = np.array(values).astype(dtype, order="C")
    array.setflags(write=False)
    return array
