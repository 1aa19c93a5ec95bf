"""Names each unit's machine code by everything that it depends on.

That is its own bytecode, the constants, tables, records and inline functions that it uses, the
signatures of the units that it calls, the compiler and the CPU. It is not the bodies of those units,
so an edit rebuilds only what it changes.
"""

import enum
import hashlib
import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np
from llvmlite import binding

from segcodec.kernels.native.functions import Compiled, Inline, Unit
from segcodec.kernels.native.memory import Kind, Record, kind_of


@cache
def target_cpu() -> tuple[str, str]:
    """The CPU's name and features, which Numba's own environment variables override."""
    name = os.environ.get("NUMBA_CPU_NAME")
    features = "" if name else binding.get_host_cpu_features().flatten()
    return name or binding.get_host_cpu_name(), os.environ.get("NUMBA_CPU_FEATURES", features)


def has_feature(feature: str) -> bool:
    return f"+{feature}" in target_cpu()[1].split(",")


@cache
def target_machine() -> binding.TargetMachine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    cpu, features = target_cpu()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(cpu, features, opt=2, codemodel="jitdefault", jit=True)


def object_name(unit: Unit) -> str:
    return f"{unit.function.__name__}-{_digest(_toolchain(), _body(unit))}.o"


def _digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


@cache
def _toolchain() -> str:
    names = ("compiler.py", "numba_types.py", "primitives.py")
    sources = [Path(__file__).with_name(name).read_bytes() for name in names]
    return _digest(sources, llvmlite.__version__, sys.version_info[:2], sys.platform, target_cpu())


@cache
def _body(compiled: Compiled) -> str:
    code = compiled.function.__code__
    constants = [c if c != compiled.function.__doc__ else None for c in code.co_consts]
    used = [(name, _value(value)) for name, value in compiled.globals_used().items()]
    return _digest(_signature(compiled), code.co_code, constants, code.co_names, code.co_varnames, used)


@cache
def _signature(compiled: Compiled) -> str:
    annotations = (*compiled.annotations.values(), compiled.result)
    kinds = [_kind(kind) if (kind := kind_of(a)) else repr(a) for a in annotations]
    return _digest(compiled.name, list(compiled.annotations), kinds)


@cache
def _kind(kind: Kind) -> str:
    item = kind.item
    layout = [(name, _kind(field)) for name, field in item.fields.items()] if kind.of_records else item.str
    return _digest(layout, kind.is_pointer, kind.shape)


def _value(value: Any) -> Any:
    if isinstance(value, Compiled):
        return _body(value) if isinstance(value, Inline) else _signature(value)
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, enum.EnumType):
        return {name: int(member) for name, member in vars(value)["_member_map_"].items()}
    if isinstance(value, type) and issubclass(value, Record):
        return _kind(Kind(value, True))
    return getattr(value, "__name__", value)
