"""Numba's view of pointers, records and vectors. Only the compiler process imports this."""

import hashlib
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import lower_constant, lower_getattr_generic, lower_setattr_generic
from numba.core.registry import cpu_target
from numba.core.typing import signature
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import lower_builtin, models, register_model

from segcodec.kernels.native.memory import Kind

BYTE = ir.IntType(8)
WORD = ir.IntType(64)
ADDRESS = BYTE.as_pointer()
INT64 = np.dtype(np.int64)
FLOAT64 = np.dtype(np.float64)
BOOL = np.dtype(np.bool_)


def machine_type(dtype: np.dtype) -> ir.Type:
    if dtype.kind == "f":
        return ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    return ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)


class PointerType(types.Type):
    """Points to numbers or records. With a `row` shape, indexing gives another pointer."""

    def __init__(self, item: Any, row: tuple[int, ...] = ()) -> None:
        self.item, self.row = item, row
        self.of_records = isinstance(item, type)
        self.step = (item.dtype if self.of_records else item).itemsize * math.prod(row)
        name = f"{item.__module__}.{item.__name__}" if self.of_records else item.name
        super().__init__(f"{name}{list(row) or ''}*")


class VectorType(types.Type):
    def __init__(self, item: np.dtype, lanes: int) -> None:
        self.item, self.lanes = np.dtype(item), lanes
        self.machine = ir.VectorType(machine_type(self.item), lanes)
        super().__init__(f"{self.item.name}x{lanes}")


class MarkerType(types.Dummy):
    """A record class or an order of lanes, passed to a primitive."""

    def __init__(self, value: Any) -> None:
        self.value = value
        super().__init__(repr(value))


register_model(PointerType)(lambda manager, t: models.PrimitiveModel(manager, t, ADDRESS))
register_model(VectorType)(lambda manager, t: models.PrimitiveModel(manager, t, t.machine))
register_model(MarkerType)(models.OpaqueModel)


def numba_type(kind: Kind) -> types.Type:
    if kind.is_pointer:
        return PointerType(kind.item, (kind.shape or ())[1:])
    return {"f": types.float64, "b": types.boolean}.get(kind.item.kind, types.int64)


def scalar_dtype(scalar: types.Type) -> np.dtype:
    return np.dtype(types.unliteral(scalar).name)


def convert(builder: ir.IRBuilder, value: ir.Value, source: np.dtype, target: np.dtype) -> ir.Value:
    """Changes a number's or a vector's item type, as a C cast would."""
    result = machine_type(target)
    if isinstance(value.type, ir.VectorType):
        result = ir.VectorType(result, value.type.count)
    if value.type == result:
        return value
    if target == BOOL:
        return builder.icmp_signed("!=", value, value.type(None))
    wider = target.itemsize > source.itemsize or source == BOOL
    signed = source.kind == "i"
    if source.kind == "f":
        cast = builder.fptosi if target.kind != "f" else builder.fpext if wider else builder.fptrunc
    elif target.kind == "f":
        cast = builder.sitofp if signed else builder.uitofp
    else:
        cast = builder.trunc if not wider else builder.sext if signed else builder.zext
    return cast(value, result)


def advance(builder: ir.IRBuilder, pointer: ir.Value, items: ir.Value, step: int) -> ir.Value:
    if items.type != WORD:
        items = builder.zext(items, WORD)
    return builder.gep(pointer, [builder.mul(items, WORD(step), flags=["nsw"])], inbounds=True)


def typed(builder: ir.IRBuilder, pointer: ir.Value, pointee: ir.Type) -> ir.Value:
    return builder.bitcast(pointer, pointee.as_pointer())


def read(builder: ir.IRBuilder, pointer: ir.Value, kind: Kind) -> ir.Value:
    """The value of the field or item at `pointer`."""
    if kind.shape is not None:
        return pointer
    if kind.is_pointer:
        return builder.load(typed(builder, pointer, ADDRESS))
    stored = np.dtype(np.uint8) if kind.item == BOOL else kind.item
    value = builder.load(typed(builder, pointer, machine_type(stored)), align=1)
    return convert(builder, value, stored, scalar_dtype(numba_type(kind)))


def write(builder: ir.IRBuilder, pointer: ir.Value, kind: Kind, value: ir.Value, source: types.Type) -> None:
    if kind.shape is not None:
        size = WORD(kind.storage.itemsize)
        cgutils.raw_memmove(builder, pointer, value, size, 1)
        return
    if not kind.is_pointer:
        value = convert(builder, value, scalar_dtype(source), kind.item)
        value = builder.zext(value, BYTE) if kind.item == BOOL else value
    builder.store(value, typed(builder, pointer, value.type), align=1)


Emitter = Callable[..., Any]  # (builder, *values) -> value
Rule = Callable[..., tuple[types.Type, Emitter] | None]  # (*argument types) -> result type and emitter


def _template(key: Any, rule: Rule, parameters: Any = None) -> type:
    def generic(self: Any, args: tuple, named: dict) -> Any:
        args = parameters.bind(*args, **named).args if named else args
        found = rule(*args)
        return found and signature(found[0], *args).replace(pysig=parameters)

    return type(
        "Rule", (AbstractTemplate,), {"key": staticmethod(key), "generic": generic, "prefer_literal": True}
    )


def _lowering(rule: Rule) -> Callable[..., Any]:
    def lower(context: Any, builder: ir.IRBuilder, sig: Any, args: list[ir.Value]) -> ir.Value:
        found = rule(*sig.args)
        assert found is not None
        result = found[1](builder, *args)
        return context.get_dummy_value() if sig.return_type == types.none else result

    return lower


class Global:
    """Stands in for a global that compiled code uses, and tells Numba its type."""

    def __init__(self, numba_type: types.Type, array: np.ndarray | None = None) -> None:
        self._numba_type_, self.array = numba_type, array


def function_from(rule: Rule, parameters: Any) -> Global:
    """A function that compiled code can call, typed and emitted by `rule`."""

    def key() -> None: ...

    cpu_target.target_context.insert_func_defn([(_lowering(rule), key, (types.VarArg(types.Any),))])
    return Global(types.Function(_template(key, rule, parameters)))


def operator_rule(operation: Any, *patterns: tuple) -> Callable[[Rule], Rule]:
    """Extends an operator to the argument types that match one of `patterns`."""

    def register(rule: Rule) -> Rule:
        def guarded(*args: types.Type) -> Any:
            matches = any(all(map(isinstance, args, pattern)) for pattern in patterns)
            return rule(*args) if matches else None

        infer_global(operation)(_template(operation, guarded))
        for pattern in patterns:
            lower_builtin(operation, *pattern)(_lowering(rule))
        return rule

    return register


@lower_constant(PointerType)
def _table_address(context: Any, builder: ir.IRBuilder, _: PointerType, value: Global) -> ir.Value:
    assert value.array is not None
    data = value.array.tobytes()
    name = f"table.{hashlib.sha256(data).hexdigest()}"
    variable = context.insert_unique_const(builder.module, name, cgutils.make_bytearray(data))
    variable.align, variable.unnamed_addr = 64, True
    return builder.bitcast(variable, ADDRESS)


@lower_constant(MarkerType)
def _marker(context: Any, *_: Any) -> ir.Value:
    return context.get_dummy_value()


@infer_getattr
class _Fields(AttributeTemplate):
    key = PointerType

    def generic_resolve(self, pointer: PointerType, name: str) -> types.Type | None:
        known = pointer.of_records and not pointer.row and name in pointer.item.fields
        return numba_type(pointer.item.fields[name]) if known else None


def _field_address(builder: ir.IRBuilder, record: PointerType, value: ir.Value, name: str) -> ir.Value:
    return builder.gep(value, [WORD(record.item.offset_of(name))], inbounds=True)


@lower_getattr_generic(PointerType)
def _get_field(_: Any, builder: ir.IRBuilder, record: PointerType, value: ir.Value, name: str) -> ir.Value:
    return read(builder, _field_address(builder, record, value, name), record.item.fields[name])


@lower_setattr_generic(PointerType)
def _set_field(context: Any, builder: ir.IRBuilder, sig: Any, args: list[ir.Value], name: str) -> None:
    record, source = sig.args
    kind = record.item.fields[name]
    value = context.cast(builder, args[1], source, numba_type(kind))
    write(builder, _field_address(builder, record, args[0], name), kind, value, numba_type(kind))


def _item_kind(pointer: PointerType) -> Kind:
    nested = bool(pointer.row) or pointer.of_records
    return Kind(pointer.item, nested, pointer.row if nested else None)


WHOLE = (types.Integer, types.Boolean)
SCALAR = (*WHOLE, types.Float)


@operator_rule(operator.getitem, *[(PointerType, index) for index in WHOLE])
def _get_item(pointer: PointerType, _: types.Type) -> tuple[types.Type, Emitter]:
    kind = _item_kind(pointer)
    return numba_type(kind), lambda b, p, i: read(b, advance(b, p, i, pointer.step), kind)


@operator_rule(operator.setitem, *[(PointerType, i, v) for i in WHOLE for v in (*SCALAR, PointerType)])
def _set_item(pointer: PointerType, _: types.Type, source: types.Type) -> tuple[types.Type, Emitter] | None:
    kind = _item_kind(pointer)
    if (kind.is_pointer or isinstance(source, PointerType)) and source != numba_type(kind):
        return None
    return types.none, lambda b, p, i, v: write(b, advance(b, p, i, pointer.step), kind, v, source)


def _define_pointer_arithmetic(operation: Any, sign: int) -> None:
    @operator_rule(operation, (PointerType, types.Integer))
    def _(pointer: PointerType, _: types.Type) -> tuple[types.Type, Emitter]:
        return pointer, lambda b, p, i: advance(b, p, i, sign * pointer.step)


for _operation, _sign in ((operator.add, 1), (operator.iadd, 1), (operator.sub, -1), (operator.isub, -1)):
    _define_pointer_arithmetic(_operation, _sign)
