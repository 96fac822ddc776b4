"""Takes a field from a struct, an element from an array, or a value from a map."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

from .. import errors
from .. import types as t
from ..expressions import build as b
from ..expressions.build import Env
from ..expressions.syntax import name_parts
from ..expressions.typed import Expr, Literal
from .registry import builtin, constant, implicit


def item(env: Env, container: Expr, key: Expr) -> Expr:
    kind = container.type
    if isinstance(key, Literal) and key.type == b.STRING and not isinstance(kind, t.MapType):
        element = kind.elementType if isinstance(kind, t.ArrayType) else kind
        if isinstance(element, t.StructType):
            return field_named(env, container, key.value)
    if isinstance(kind, t.MapType):
        result = value_at(env, container, key)
    elif isinstance(kind, t.ArrayType):
        index = b.native_cast(implicit(env, key, t.IntegralType), b.LONG)
        result = b.let(container, lambda array: b.let(index, lambda at: _element(env, array, at)))
    else:
        _reject(env, container)
    return result.named(f"{container.text}[{key.text}]")


def value_at(env: Env, mapping: Expr, key: Expr) -> Expr:
    assert isinstance(mapping.type, t.MapType)
    key = implicit(env, key, mapping.type.keyType)
    template = "map_extract_value({0}, {1})"
    return b.op(template, mapping.type.valueType, mapping, key, nullable=True)


def _element(env: Env, array: Expr, index: Expr) -> Expr:
    assert isinstance(array.type, t.ArrayType)
    kind = array.type.elementType
    outside = env.fail_if_ansi(
        kind, errors.ArrayIndexOutOfBoundsException, "INVALID_ARRAY_INDEX",
        "The index ", b.native_cast(index, b.STRING), " is out of bounds. The array has ",
        b.op("CAST(len({0}) AS VARCHAR)", b.STRING, array),
        " elements. Use the function get to have NULL instead",
    )  # fmt: skip
    is_outside = b.test("(({1} < 0 OR {1} >= len({0})) AND {0} IS NOT NULL)", array, index)
    found = b.op("list_extract({0}, {1} + 1)", kind, array, index, nullable=True)
    return b.when(is_outside, outside, found)


def field_named(env: Env, container: Expr, name: str) -> Expr:
    kind = container.type
    if isinstance(kind, t.MapType):
        return item(env, container, b.literal(name, b.STRING).named(name))
    if isinstance(kind, t.ArrayType) and isinstance(kind.elementType, t.StructType):
        at = _position(env, kind.elementType, name)
        result = b.each(container, lambda element: b.field_of(element, at))
    elif isinstance(kind, t.StructType):
        result = b.field_of(container, _position(env, kind, name))
    else:
        _reject(env, container)
    return result.named(f"{container.text}.{name}")


def _positions(env: Env, struct: t.StructType, name: str) -> list[int]:
    fold = env.options.fold
    return [at for at, field in enumerate(struct.fields) if fold(field.name) == fold(name)]


def _position(env: Env, struct: t.StructType, name: str) -> int:
    found = _positions(env, struct, name)
    if not found:
        names = ", ".join(f"`{each}`" for each in struct.fieldNames())
        env.reject(f"No such struct field `{name}` in {names}", "FIELD_NOT_FOUND")
    if len(found) > 1:
        env.reject(
            f"the struct has several fields called `{name}`", "AMBIGUOUS_REFERENCE_TO_FIELDS"
        )
    return found[0]


def _reject(env: Env, container: Expr) -> NoReturn:
    env.reject(
        f'Can\'t extract a value from "{container.text}": it is a "{b.type_name(container.type)}", '
        "not a struct, an array or a map",
        "INVALID_EXTRACT_BASE_FIELD_TYPE",
    )


@builtin("with field", takes=[t.StructType, None], shown="update_fields({0}, WithField({2}))")
def _with_field(env: Env, struct: Expr, path: Expr, value: Expr) -> Expr:
    return _updated(env, struct, _path(env, path), value)


@builtin("drop field", takes=[t.StructType, None], shown="update_fields({0}, dropfield())")
def _drop_field(env: Env, struct: Expr, path: Expr) -> Expr:
    return _updated(env, struct, _path(env, path), None)


def _path(env: Env, path: Expr) -> Sequence[str]:
    return name_parts(constant(env, path, "a field's name"))


def _updated(env: Env, struct: Expr, path: Sequence[str], value: Expr | None) -> Expr:
    def rebuild(whole: Expr) -> Expr:
        kind, new = whole.type, value
        if not isinstance(kind, t.StructType):
            env.reject(f'"{struct.text}" is not a struct')
        if len(path) > 1:
            new = _updated(env, field_named(env, whole, path[0]), path[1:], value)
        changed = _positions(env, kind, path[0])
        fields = [
            (path[0], new) if at in changed else (field.name, b.field_of(whole, at))
            for at, field in enumerate(kind.fields)
        ]
        fields += [] if changed else [(path[0], new)]
        kept = [(name, part) for name, part in fields if part is not None]
        if not kept:
            env.reject(
                "a struct cannot lose all its fields", "DATATYPE_MISMATCH.CANNOT_DROP_ALL_FIELDS"
            )
        names, parts = zip(*kept, strict=True)
        return b.unless_null(whole, b.struct_of(names, parts))

    return b.let(struct, rebuild)
