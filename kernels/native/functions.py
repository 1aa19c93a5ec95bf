"""The decorators that mark compiled functions."""

import ctypes
import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast

from segcodec.kernels.native.memory import Kind, address_of, kind_of

F = TypeVar("F", bound=Callable[..., Any])

# An `inline` function is compiled anew for each constant given to a parameter with this annotation.
Constant = Annotated[int, "constant"]


class Compiled:
    """A function written for the compiler."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self.name = f"{function.__module__}:{function.__name__}"
        self.annotations = dict(function.__annotations__)
        self.result = self.annotations.pop("return")
        functools.update_wrapper(self, function)

    def globals_used(self) -> dict[str, Any]:
        scope = self.function.__globals__
        return {name: scope[name] for name in self.function.__code__.co_names if name in scope}

    def __call__(self, *args: Any, **named: Any) -> Any:
        raise TypeError(f"{self.name} can be called from compiled code only")


class Inline(Compiled):
    """Compiled into each of its callers."""


class Primitive(Compiled):
    """Has no Python body: native/primitives.py emits its instructions."""


class Unit(Compiled):
    """Compiled and cached on its own, and callable from Python, where it releases the GIL."""

    defined: list["Unit"] = []  # noqa: RUF012

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self.kinds = [cast(Kind, kind_of(annotation)) for annotation in self.annotations.values()]
        self.entry: Callable[..., Any] | None = None
        Unit.defined.append(self)

    def bind(self, address: int) -> None:
        result = kind_of(self.result)
        prototype = ctypes.CFUNCTYPE(_c_type(result) if result else None, *map(_c_type, self.kinds))
        self.entry = prototype(address)

    def __call__(self, *args: Any, **named: Any) -> Any:
        if self.entry is None:
            from segcodec.kernels.native.loader import link

            link([self])
        assert self.entry is not None
        if named:
            args = inspect.signature(self.function).bind(*args, **named).args
        pairs = zip(args, self.kinds, strict=True)
        result = self.entry(*[address_of(arg, kind) if kind.is_pointer else arg for arg, kind in pairs])
        return bool(result) if self.result is bool else result


def _c_type(kind: Kind) -> Any:
    """Booleans cross the boundary as 64-bit integers, like every other whole number."""
    if kind.is_pointer:
        return ctypes.c_void_p
    return ctypes.c_double if kind.item.kind == "f" else ctypes.c_int64


def unit(function: F) -> F:
    return cast(F, Unit(function))


def inline(function: F) -> F:
    return cast(F, Inline(function))


def primitive(function: F) -> F:
    return cast(F, Primitive(function))
