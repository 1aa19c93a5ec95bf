"""Names each unit's machine code by everything that it depends on.

That is its own bytecode, the constants, tables, records and inline functions that it uses, the
signatures of the units that it calls, the compiler and the CPU. It is not the bodies of those units,
so an edit rebuilds only what it changes.
"""

import ctypes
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

# Linux's bits for Arm: the entry of the auxiliary vector (AT_HWCAP or AT_HWCAP2), and the bit in it.
_ARM_CAPABILITIES = {"dotprod": (16, 20), "i8mm": (26, 13)}


def target_triple() -> str:
    return binding.get_process_triple()


def _is_arm() -> bool:
    return target_triple().startswith(("aarch64", "arm64"))


def _host_features() -> list[str]:
    """LLVM's own probe does not report Arm's dot products."""
    features = binding.get_host_cpu_features()
    if _is_arm() and sys.platform == "linux":
        getauxval = ctypes.CDLL(None).getauxval
        features.update({name: getauxval(key) >> bit & 1 for name, (key, bit) in _ARM_CAPABILITIES.items()})
    elif _is_arm() and sys.platform == "darwin":
        features["dotprod"] = True  # every Mac with an Arm has it
    return ["-+"[bool(present)] + name for name, present in sorted(features.items())]


@cache
def target_cpu() -> tuple[str, str]:
    """The CPU's name and features, which Numba's own environment variables override."""
    name, given = os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES")
    features = given.split(",") if given else [] if name else _host_features()
    features += ["+neon"] * (_is_arm() and "+neon" not in features)  # part of the architecture
    return name or binding.get_host_cpu_name(), ",".join(features)


def has_feature(feature: str) -> bool:
    return f"+{feature}" in target_cpu()[1].split(",")


@cache
def target_machine() -> binding.TargetMachine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    cpu, features = target_cpu()
    target = binding.Target.from_triple(target_triple())
    return target.create_target_machine(cpu, features, opt=2, codemodel="jitdefault", jit=True)


def object_name(unit: Unit) -> str:
    return f"{unit.function.__name__}-{_digest(_toolchain(), _body(unit))}.o"


def _digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


@cache
def _toolchain() -> str:
    names = ("compiler.py", "instructions.py", "numba_types.py", "primitives.py")
    sources = [Path(__file__).with_name(name).read_bytes() for name in names]
    return _digest(sources, llvmlite.__version__, sys.version_info[:2], target_triple(), target_cpu())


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
    layout = (
        [(name, item.offset_of(name), _kind(field)) for name, field in item.fields.items()]
        if kind.of_records
        else item.str
    )
    return _digest(layout, kind.item_dtype.itemsize, kind.is_pointer, kind.shape)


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
