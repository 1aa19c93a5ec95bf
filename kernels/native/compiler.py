"""The compiler process: reads unit names on stdin and writes their object files to a folder.

Numba types and lowers each function. Its libraries and wrappers are left out: the IR of a unit and of
its inline functions is linked, optimised once, and given a plain C entry point.
"""

import builtins
import enum
import gc
import importlib
import inspect
import os
import signal
import sys
import types as python_types
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, codegen, compiler, typed_passes, types, untyped_passes
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target

from segcodec.kernels.native.fingerprint import object_name, target_machine
from segcodec.kernels.native.functions import Compiled, Constant, Inline, Primitive, Unit
from segcodec.kernels.native.memory import Order, Record, kind_of
from segcodec.kernels.native.numba_types import (
    WORD,
    Emitter,
    Global,
    MarkerType,
    PointerType,
    function_from,
    numba_type,
)
from segcodec.kernels.native.objects import write_object
from segcodec.kernels.native.primitives import RULES

CONTEXT = cpu_target.target_context
# Only loops of a constant length are unrolled. The others are short, and already work on vectors.
for _option in ("-unroll-runtime=false", "-unroll-allow-partial=false"):
    binding.set_option("segcodec", _option)


class _Collector(codegen.CodeLibrary):
    """Gathers IR, where Numba's own library would optimise and load it."""

    def __init__(self, name: str) -> None:
        super().__init__(CONTEXT.codegen(), name)
        self.modules: list[binding.ModuleRef] = []
        self.needs: dict[Any, None] = {}

    def add_ir_module(self, module: ir.Module) -> None:
        self.modules.append(binding.parse_assembly(cgutils.normalize_ir_text(str(module))))

    def add_linking_library(self, library: Any) -> None:
        self.needs[library] = None

    def finalize(self) -> None: ...

    get_function = get_llvm_str = get_asm_str = finalize


class _Pipeline(compiler.CompilerBase):
    """Only the passes that the dialect needs. Without SSA, a variable keeps one type."""

    def define_pipelines(self) -> list[PassManager]:
        manager = PassManager("native")
        for step in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            typed_passes.NopythonTypeInference,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            manager.add_pass(step)
        manager.finalize()
        return [manager]


@dataclass
class _Lowered:
    library: _Collector
    symbol: str
    signature: Any = field(repr=False)

    def call(self, builder: ir.IRBuilder, args: list[ir.Value]) -> ir.Value:
        result, arguments = self.signature.return_type, self.signature.args
        prototype = CONTEXT.call_conv.get_function_type(result, arguments)
        callee = cgutils.get_or_insert_function(builder.module, prototype, self.symbol)
        return CONTEXT.call_conv.call_function(builder, callee, result, arguments, args)[1]


def _declared(annotation: Any) -> types.Type | None:
    kind = kind_of(annotation)
    return types.none if annotation is None else kind and numba_type(kind)


@cache
def _lower(compiled: Compiled, arguments: tuple[types.Type, ...]) -> _Lowered:
    scope = {name: _stand_in(value) for name, value in compiled.globals_used().items()}
    scope |= {name: _builtin(name) for name in ("min", "max", "abs", "int", "float")}
    function = python_types.FunctionType(compiled.function.__code__, scope | {"__builtins__": builtins})
    function.__module__ = compiled.function.__module__
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
    flags.nrt, flags.error_model = False, "numpy"
    library = _Collector(compiled.name)
    result = _declared(compiled.result)
    done = compiler.compile_extra(
        cpu_target.typing_context, CONTEXT, function, arguments, result, flags, {}, library, _Pipeline
    )
    return _Lowered(library, done.fndesc.llvm_func_name, done.signature)


def _parameter_types(compiled: Compiled, given: tuple[types.Type, ...]) -> tuple[types.Type, ...]:
    wanted = []
    for (name, annotation), actual in zip(compiled.annotations.items(), given, strict=True):
        declared = actual if annotation is Constant else _declared(annotation) or types.unliteral(actual)
        loses_fraction = isinstance(actual, types.Float) and declared != types.float64
        if loses_fraction or cpu_target.typing_context.can_convert(actual, declared) is None:
            raise TypeError(f"{compiled.name} takes {name}: {declared}, not {actual}")
        wanted.append(declared)
    return tuple(wanted)


def _c_prototype(unit: Unit) -> ir.FunctionType:
    def c_type(annotation: Any) -> ir.Type:
        if annotation is None:
            return ir.VoidType()
        return WORD if annotation is bool else CONTEXT.get_value_type(_declared(annotation))

    return ir.FunctionType(c_type(unit.result), [c_type(a) for a in unit.annotations.values()])


def _resize(builder: ir.IRBuilder, value: ir.Value, wanted: ir.Type) -> ir.Value:
    """Carries a boolean to or from the word that holds it in the C calling convention."""
    if value.type == wanted:
        return value
    return builder.zext(value, WORD) if wanted == WORD else builder.icmp_unsigned("!=", value, WORD(0))


def _call_rule(compiled: Compiled, *given: types.Type) -> tuple[types.Type, Emitter]:
    wanted = _parameter_types(compiled, given)
    inlined = _lower(compiled, wanted) if isinstance(compiled, Inline) else None
    result = inlined.signature.return_type if inlined else _declared(compiled.result)

    def emit(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
        args = [CONTEXT.cast(builder, *each) for each in zip(values, given, wanted, strict=True)]
        if inlined:
            CONTEXT.active_code_library.add_linking_library(inlined.library)
            return inlined.call(builder, args)
        assert isinstance(compiled, Unit)
        prototype = _c_prototype(compiled)
        callee = cgutils.get_or_insert_function(builder.module, prototype, compiled.name)
        value = builder.call(
            callee, [_resize(builder, *each) for each in zip(args, prototype.args, strict=True)]
        )
        return _resize(builder, value, ir.IntType(1)) if compiled.result is bool else value

    return result, emit


@cache
def _builtin(name: str) -> Global:
    return function_from(RULES[name], None)


@cache
def _callable(compiled: Compiled) -> Global:
    parameters = inspect.signature(compiled.function)
    if isinstance(compiled, Primitive):
        return function_from(RULES[compiled.function.__name__], parameters)
    return function_from(lambda *given: _call_rule(compiled, *given), parameters)


def _stand_in(value: Any) -> Any:
    """What Numba should see in place of a global."""
    if isinstance(value, Compiled):
        return _callable(value)
    if isinstance(value, np.ndarray):
        return Global(PointerType(value.dtype, value.shape[1:]), value)
    if isinstance(value, enum.EnumType):
        return _as_module(value)
    if isinstance(value, Order) or (isinstance(value, type) and issubclass(value, Record)):
        return Global(MarkerType(value))
    return int(value) if isinstance(value, enum.IntEnum | enum.IntFlag) else value


@cache
def _as_module(members: Any) -> python_types.ModuleType:
    """Numba takes a module's attributes for constants, which makes enum members plain integers."""
    module = python_types.ModuleType(f"{members.__module__}.{members.__name__}")
    vars(module).update({name: int(member) for name, member in members.__members__.items()})
    return module


def _entry_point(unit: Unit, lowered: _Lowered) -> binding.ModuleRef:
    module = CONTEXT.create_module(unit.name)
    function = ir.Function(module, _c_prototype(unit), unit.name)
    function.attributes.add("nounwind")
    builder = ir.IRBuilder(function.append_basic_block())
    wanted = map(CONTEXT.get_value_type, lowered.signature.args)
    value = lowered.call(
        builder, [_resize(builder, *each) for each in zip(function.args, wanted, strict=True)]
    )
    if unit.result is None:
        builder.ret_void()
    else:
        builder.ret(_resize(builder, value, function.ftype.return_type))
    return binding.parse_assembly(str(module))


def _link_into(module: binding.ModuleRef, library: Any, seen: set[Any]) -> None:
    if library in seen:
        return
    seen.add(library)
    ours = isinstance(library, _Collector)
    for part in library.modules if ours else [library._get_module_for_linking()]:
        module.link_in(part, preserve=True)
    for needed in library.needs if ours else ():
        _link_into(module, needed, seen)


def optimised_module(unit: Unit) -> binding.ModuleRef:
    lowered = _lower(unit, tuple(map(numba_type, unit.kinds)))
    module = _entry_point(unit, lowered)
    _link_into(module, lowered.library, set())
    module.triple, module.data_layout = target_machine().triple, str(target_machine().target_data)
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != unit.name:
            symbol.linkage = "internal"
    tuning = binding.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_interleaving = False
    passes = binding.create_pass_builder(target_machine(), tuning)
    passes.getModulePassManager().run(module, passes)
    return module


def _remember_resolutions() -> None:
    """Numba tries every overload of an operator at each use. The answers never change here."""
    context = cpu_target.typing_context
    context.refresh()
    CONTEXT.refresh()
    context.refresh = lambda: None
    resolve, known = context.resolve_function_type, {}

    def remembered(function: Any, args: Any, named: Any) -> Any:
        key = function, tuple(args), tuple(dict(named).items())
        if key not in known:
            known[key] = resolve(function, args, named)
        return known[key]

    context.resolve_function_type = remembered


def main(folder: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the parent reports an interruption
    gc.set_threshold(1_000_000)
    _remember_resolutions()
    for line in sys.stdin:
        module, name = line.strip().split(":")
        unit = getattr(importlib.import_module(module), name)
        write_object(folder / object_name(unit), target_machine().emit_object(optimised_module(unit)))
        print(flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    os._exit(0)  # tearing down Numba's heap takes a second
