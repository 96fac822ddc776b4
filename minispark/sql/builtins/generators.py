"""The functions that make any number of rows of one row, such as `explode`."""

from __future__ import annotations

from .. import types as t
from ..expressions import build as b
from ..expressions.build import INT, Env
from ..expressions.typed import Expr, Generator
from .registry import builtin, constant, unified


def _generator(env: Env, array: Expr, is_struct: bool) -> Expr:
    assert isinstance(array.type, t.ArrayType)
    element, nullable = array.type.elementType, array.type.containsNull
    if env.function.endswith("_outer"):
        template = "(CASE WHEN len({0}) > 0 THEN {0} ELSE [NULL] END)"
        array, nullable = b.op(template, t.ArrayType(element), array), True
    names = tuple(element.fieldNames()) if isinstance(element, t.StructType) else ()
    return Generator(element, nullable, names if is_struct else ("col",), is_struct, args=(array,))


@builtin("explode", "explode_outer", takes=[(t.ArrayType, t.MapType)])
def _explode(env: Env, values: Expr) -> Expr:
    is_map = isinstance(values.type, t.MapType)
    return _generator(env, b.entries_of(values) if is_map else values, is_map)


@builtin("posexplode", "posexplode_outer", takes=[(t.ArrayType, t.MapType)])
def _explode_with_positions(env: Env, values: Expr) -> Expr:
    is_map = isinstance(values.type, t.MapType)
    array = b.entries_of(values) if is_map else values
    assert isinstance(array.type, t.ArrayType)
    element = b.variable(array.type.elementType, array.type.containsNull, array, "element")
    number = b.variable(b.LONG, False, array, "number")
    position = b.op("CAST({0} - 1 AS INTEGER)", INT, number)
    if is_map:
        fields = [position, b.field_of(element, 0), b.field_of(element, 1)]
        row = b.struct_of(["pos", "key", "value"], fields)
    else:
        row = b.struct_of(["pos", "col"], [position, element])
    template = "list_transform({0}, lambda {1}, {2}: {3})"
    rows = b.op(template, t.ArrayType(row.type, False), array, element, number, row)
    return _generator(env, rows, True)


@builtin("inline", "inline_outer", takes=[t.ArrayType])
def _inline(env: Env, rows: Expr) -> Expr:
    assert isinstance(rows.type, t.ArrayType)
    if not isinstance(rows.type.elementType, t.StructType):
        env.reject(f'"{rows.text}" is not an array of structs')
    return _generator(env, rows, True)


@builtin("stack", takes=[INT, None])
def _stack(env: Env, count: Expr, first: Expr, *others: Expr) -> Expr:
    height, values = constant(env, count, "a number of rows"), [first, *others]
    if not height or height < 0:
        env.reject("the number of rows must be positive", "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE")
    width = -(-len(values) // height)
    values += [b.literal(None, b.NULL)] * (width * height - len(values))
    columns = [unified(env, values[at::width], strings=False) for at in range(width)]
    names = [f"col{at}" for at in range(width)]
    rows = [
        b.struct_of(names, [b.retyped(value, value.type, True) for value in row])
        for row in zip(*columns, strict=True)
    ]
    return _generator(env, b.array_of(rows[0].type, rows), True)
