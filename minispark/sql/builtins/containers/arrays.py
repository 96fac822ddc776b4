"""Makes arrays and structs, takes them apart, and sorts arrays."""

from __future__ import annotations

from ... import errors
from ... import types as t
from ...expressions import build as b
from ...expressions.build import BOOLEAN, INT, LONG, STRING, Env
from ...expressions.casts import cast
from ...expressions.coercion import common_type
from ...expressions.typed import Attribute, Expr, Literal
from ..items import value_at
from ..registry import builtin, constant, implicit, orderable, unified
from .lambdas import array_type, element_at, kept, length, mapped, once, zipped

ARRAY, CONTAINER = t.ArrayType, (t.ArrayType, t.MapType)


def with_element(env: Env, array: Expr, value: Expr) -> tuple[Expr, Expr]:
    """Cast an array and a value so that the value could be one of the elements."""
    own = array_type(array)
    kind = common_type(env, (own.elementType, value.type), strings=False)
    if kind is None:
        env.reject(
            f'an "{b.type_name(own)}" cannot hold a "{b.type_name(value.type)}"',
            "DATATYPE_MISMATCH.ARRAY_FUNCTION_DIFF_TYPES",
        )
    return cast(env, array, t.ArrayType(kind, own.containsNull)), cast(env, value, kind)


@builtin("array")
def _array(env: Env, *values: Expr) -> Expr:
    elements = unified(env, values)
    return b.array_of(elements[0].type if elements else b.NULL, elements)


@builtin("named_struct")
def _named_struct(env: Env, *parts: Expr) -> Expr:
    if len(parts) % 2:
        env.reject(
            "it takes a name and a value for each field", "WRONG_NUM_ARGS.WITHOUT_SUGGESTION"
        )
    if not parts:
        env.refuse("a struct with no fields", "give it a field")
    if any(name.type != STRING or name.references for name in parts[::2]):
        env.reject(
            "a field's name must be a constant string",
            "DATATYPE_MISMATCH.CREATE_NAMED_STRUCT_WITHOUT_FOLDABLE_STRING",
        )
    names = [constant(env, name, "a field's name") for name in parts[::2]]
    if None in names:
        env.reject("a field's name cannot be null", "DATATYPE_MISMATCH.UNEXPECTED_NULL")
    return b.struct_of(names, parts[1::2])


@builtin("array_repeat", takes=[None, INT])
def _repeat(env: Env, value: Expr, count: Expr) -> Expr:
    one = b.array_of(value.type, [value])
    return b.op("repeat({0}, {1})", one.type, one, count)


@builtin("array_size", takes=[ARRAY])
def _count(env: Env, values: Expr) -> Expr:
    function = "cardinality" if isinstance(values.type, t.MapType) else "len"
    return b.op(f"CAST({function}({{0}}) AS INTEGER)", INT, values)


@builtin("size", "cardinality", takes=[CONTAINER])
def _size(env: Env, values: Expr) -> Expr:
    count = _count(env, values)
    return count if env.ansi else b.first_present(count, b.literal(-1, INT))


@builtin("get", takes=[ARRAY, INT])
def _get(env: Env, array: Expr, index: Expr) -> Expr:
    return element_at(array, b.op("(CASE WHEN {0} >= 0 THEN {0} + 1::BIGINT END)", LONG, index))


@builtin("element_at", "try_element_at", takes=[CONTAINER, None])
def _element_at(env: Env, values: Expr, key: Expr) -> Expr:
    if isinstance(values.type, t.MapType):
        return value_at(env, *with_key(env, values, key))
    if key.type == LONG:
        env.reject(f'the position "{key.text}" is a "BIGINT", where INT is needed')
    kind = array_type(values).elementType

    def take(array: Expr, position: Expr) -> Expr:
        is_zero = b.test("({1} = 0 AND {0} IS NOT NULL)", array, position)
        branches = [is_zero, _no_position_zero(env, kind)]
        if env.ansi and env.function == "element_at":
            outside = env.fail(
                kind, errors.ArrayIndexOutOfBoundsException, "INVALID_ARRAY_INDEX_IN_ELEMENT_AT",
                "The index ", b.native_cast(position, STRING), " is out of bounds. The array has ",
                b.native_cast(length(array), STRING),
                " elements. Use try_element_at to have NULL instead",
            )  # fmt: skip
            branches += [b.test("(abs({1}) > len({0}))", array, position), outside]
        return b.when(*branches, element_at(array, position))

    position = b.native_cast(implicit(env, key, INT), LONG)
    return b.let(values, lambda array: b.let(position, lambda at: take(array, at)))


def with_key(env: Env, mapping: Expr, key: Expr) -> tuple[Expr, Expr]:
    """Cast a map and a value so that the value could be one of the keys."""
    own = mapping.type
    assert isinstance(own, t.MapType)
    kind = common_type(env, (own.keyType, key.type), strings=False)
    if kind is None:
        env.reject(
            f'a "{b.type_name(own)}" cannot have a "{b.type_name(key.type)}" as a key',
            "DATATYPE_MISMATCH.MAP_FUNCTION_DIFF_TYPES",
        )
    wider = t.MapType(kind, own.valueType, own.valueContainsNull)
    return cast(env, mapping, wider), cast(env, key, kind)


def _no_position_zero(env: Env, kind: t.DataType) -> Expr:
    message = "The index 0 is invalid. The first element is 1, and the last is -1"
    return env.fail(kind, errors.SparkRuntimeException, "INVALID_INDEX_OF_ZERO", message)


@builtin("slice", takes=[ARRAY, INT])
def _slice(env: Env, array: Expr, start: Expr, count: Expr) -> Expr:
    def failure(what: str, rule: str) -> Expr:
        condition = f"INVALID_PARAMETER_VALUE.{what.upper()}"
        message = f"The {what} of a slice {rule}"
        return env.fail(array.type, errors.SparkRuntimeException, condition, message)

    first = "(CASE WHEN {1} < 0 THEN len({0}) + {1} + 1 ELSE CAST({1} AS BIGINT) END)"
    template = (
        "(CASE WHEN {0} IS NULL OR {1} IS NULL OR {2} IS NULL THEN NULL WHEN {1} = 0 THEN {3} "
        f"WHEN {{2}} < 0 THEN {{4}} WHEN {first} < 1 OR {{2}} = 0 THEN [] "
        f"ELSE list_slice({{0}}, {first}, {first} + {{2}} - 1) END)"
    )
    failures = failure("start", "counts from 1"), failure("length", "cannot be negative")
    return b.op(template, array.type, array, start, count, *failures)


@builtin("array_append", "array_prepend", takes=[ARRAY, None])
def _append(env: Env, array: Expr, value: Expr) -> Expr:
    array, value = with_element(env, array, value)
    template = "({0} || [{1}])" if env.function == "array_append" else "([{1}] || {0})"
    return b.op(template, t.ArrayType(value.type), array, value, nullable=array.nullable)


@builtin("array_insert", takes=[ARRAY, INT, None])
def _insert(env: Env, array: Expr, position: Expr, value: Expr) -> Expr:
    """A position beyond either end is reached by filling with nulls."""
    array, value = with_element(env, array, value)
    kind = t.ArrayType(value.type)
    nulls = f"CAST([NULL] AS {b.sql_type(kind)})"
    before = "(CASE WHEN {1} > 0 THEN {1} - 1 ELSE len({0}) + {1} + 1 END)"
    cut = f"greatest({before}, 0)"
    template = (
        "(CASE WHEN {0} IS NULL OR {1} IS NULL THEN NULL WHEN {1} = 0 THEN {3} ELSE "
        f"list_concat(list_slice({{0}}, 1, {cut}), repeat({nulls}, {before} - len({{0}})), "
        f"[{{2}}], repeat({nulls}, -{before}), list_slice({{0}}, {cut} + 1, len({{0}}))) END)"
    )
    args = array, position, value, _no_position_zero(env, kind)
    return b.op(template, kind, *args, nullable=array.nullable or position.nullable)


@builtin("array_compact", takes=[ARRAY])
def _compact(env: Env, array: Expr) -> Expr:
    present = kept(array, lambda element, _: b.is_not_null(element))
    return b.retyped(present, t.ArrayType(array_type(array).elementType, False))


@builtin("flatten", takes=[ARRAY])
def _flatten(env: Env, arrays: Expr) -> Expr:
    kind = array_type(arrays)
    if not isinstance(kind.elementType, t.ArrayType):
        env.reject(f'"{arrays.text}" is not an array of arrays')
    template = "(CASE WHEN list_position({0}, NULL) IS NULL THEN flatten({0}) END)"
    return b.op(template, kind.elementType, arrays, nullable=arrays.nullable or kind.containsNull)


@builtin("array_join", takes=[t.ArrayType(STRING), STRING])
def _join(env: Env, array: Expr, separator: Expr, stand_in: Expr | None = None) -> Expr:
    if stand_in is not None:
        filled = b.each(array, lambda text: b.first_present(text, stand_in))
        return b.unless_null(stand_in, _join(env, filled, separator))
    texts = _compact(env, array)
    template = "array_to_string({0}, {1})"
    if not isinstance(separator, Literal):  # DuckDB's own function needs a constant.
        pieces = mapped(texts, lambda text, at: b.op(_SEPARATED, STRING, text, at, separator))
        return b.unless_null(separator, b.op(template, STRING, pieces, b.literal("", STRING)))
    if separator.value is None:
        return separator
    return b.op(template, STRING, texts, separator)


_SEPARATED = "(CASE WHEN {1} = 1 THEN {0} ELSE {2} || {0} END)"


@builtin("arrays_zip", takes=[ARRAY])
def _zip(env: Env, *arrays: Expr) -> Expr:
    if not arrays:
        env.refuse("a struct with no fields", "zip at least one array")
    fields = [
        t.StructField(_field_name(array) or str(at), array_type(array).elementType)
        for at, array in enumerate(arrays)
    ]
    return b.retyped(zipped(*arrays), t.ArrayType(t.StructType(fields), False))


def _field_name(array: Expr) -> str | None:
    """Return the name of an alias, a column or a field, which only the spelling still shows."""
    _, is_alias, alias = array.text.rpartition(" AS ")
    if is_alias and alias.count(")") <= alias.count("("):
        return alias
    if isinstance(array, Attribute):
        return array.text
    _, is_field, field = array.text.rpartition(".")
    return field if is_field and not field.endswith((")", "]", " END")) else None


def in_order(env: Env, array: Expr, direction: str, nulls: str) -> Expr:
    """Sort an array. `direction` is ASC or DESC, and `nulls` is FIRST or LAST."""
    how = f"'{direction}', 'NULLS {nulls}'"
    kind = array_type(array).elementType
    orderable(env, array)
    if not isinstance(kind, t.ArrayType | t.StructType):
        return array if kind == b.NULL else b.op(f"list_sort({{0}}, {how})", array.type, array)

    def by_keys(values: Expr) -> Expr:
        keys = b.each(values, b.sortable)
        return b.op(f"list_select({{0}}, list_grade_up({{1}}, {how}))", array.type, values, keys)

    return once(array, by_keys)


@builtin("sort_array", takes=[ARRAY, None], defaults=["true"])
def _sort_array(env: Env, array: Expr, ascending: Expr = b.TRUE) -> Expr:
    if ascending.type != BOOLEAN or ascending.references:
        env.reject("the direction must be a constant BOOLEAN")
    if (is_ascending := constant(env, ascending, "a direction")) is None:
        return b.literal(None, array.type)
    return in_order(env, array, *(("ASC", "FIRST") if is_ascending else ("DESC", "LAST")))


@builtin("array_max", "array_min", takes=[ARRAY])
def _extreme(env: Env, array: Expr) -> Expr:
    kind, is_max = array_type(array).elementType, env.function == "array_max"
    if isinstance(kind, t.AtomicType):
        return b.op(f"list_{'max' if is_max else 'min'}({{0}})", kind, array, nullable=True)
    ordered = in_order(env, array, "DESC" if is_max else "ASC", "LAST")
    return element_at(ordered, b.literal(1, LONG))
