"""Makes maps and takes them apart."""

from __future__ import annotations

from dataclasses import replace

from ... import errors
from ... import types as t
from ...expressions import build as b
from ...expressions.build import STRING, Env
from ...expressions.coercion import holds
from ...expressions.typed import Expr, Literal
from ..registry import builtin, call, unified
from .arrays import ARRAY, with_key
from .lambdas import array_type, element_at, map_type, once
from .sets import distinct

MAP = t.MapType


def map_of(env: Env, keys: Expr, values: Expr) -> Expr:
    """Make a map of two arrays of one length."""
    key, value = array_type(keys).elementType, array_type(values)
    if holds(key, t.MapType):
        env.reject("a key cannot be a map or hold one", "DATATYPE_MISMATCH.INVALID_MAP_KEY_TYPE")
    kind = t.MapType(key, value.elementType, value.containsNull)

    def made(keys: Expr, values: Expr) -> Expr:
        template = f"CAST(map({{0}}, {{1}}) AS {b.sql_type(kind)})"
        return b.op(template, kind, keys, values, can_raise=True)

    def of_last(keys: Expr, values: Expr) -> Expr:
        last = "list_extract({0}, -list_position(list_reverse({1}), {2}))"
        unique = distinct(keys)
        chosen = b.each(unique, lambda key: b.op(last, kind.valueType, values, keys, key))
        return b.unless_null(values, made(unique, chosen))

    if env.options.last_key_wins:
        return once(keys, lambda keys: once(values, lambda values: of_last(keys, values)))
    return made(keys, values)


def _of_entries(env: Env, entries: Expr) -> Expr:
    def of_fields(pairs: Expr) -> Expr:
        keys = b.each(pairs, lambda pair: b.field_of(pair, 0))
        return map_of(env, keys, b.each(pairs, lambda pair: b.field_of(pair, 1)))

    return once(entries, of_fields)


@builtin("map")
def _map(env: Env, *parts: Expr) -> Expr:
    if len(parts) % 2:
        env.reject("it takes a value for each key", "WRONG_NUM_ARGS.WITHOUT_SUGGESTION")
    keys = parts[::2]
    if all(isinstance(key, Literal) and key.type == STRING for key in keys):
        # Distinct constants need no search for repeats, and can be read as a function's options.
        needs_search = env.options.last_key_wins and len(set(keys)) < len(keys)
        env = replace(env, options=replace(env.options, last_key_wins=needs_search))
    return map_of(env, call(env, "array", *keys), call(env, "array", *parts[1::2]))


@builtin("map_from_arrays", takes=[ARRAY])
def _from_arrays(env: Env, keys: Expr, values: Expr) -> Expr:
    message = "The arrays of keys and of values must have the same length"
    failure = env.fail(keys.type, errors.SparkRuntimeException, "_LEGACY_ERROR_TEMP_2128", message)

    def checked(keys: Expr, values: Expr) -> Expr:
        return map_of(
            env, b.when(b.test("(len({0}) <> len({1}))", keys, values), failure, keys), values
        )

    return b.let(keys, lambda keys: b.let(values, lambda values: checked(keys, values)))


@builtin("map_from_entries", takes=[ARRAY])
def _from_entries(env: Env, entries: Expr) -> Expr:
    kind = array_type(entries)
    if not isinstance(kind.elementType, t.StructType) or len(kind.elementType) != 2:
        env.reject(f'"{entries.text}" is not an array of structs of two fields')
    if kind.containsNull:
        template = "(CASE WHEN list_position({0}, NULL) IS NULL THEN {0} END)"
        entries = b.op(template, t.ArrayType(kind.elementType, False), entries, nullable=True)
    return _of_entries(env, entries)


@builtin("map_keys", takes=[MAP])
def keys_of(env: Env, mapping: Expr) -> Expr:
    return b.op("map_keys({0})", t.ArrayType(map_type(mapping).keyType), mapping)


@builtin("map_values", takes=[MAP])
def values_of(env: Env, mapping: Expr) -> Expr:
    return b.op("map_values({0})", t.ArrayType(map_type(mapping).valueType), mapping)


@builtin("map_entries", takes=[MAP])
def _entries(env: Env, mapping: Expr) -> Expr:
    return b.entries_of(mapping)


@builtin("map_contains_key", takes=[MAP, None])
def _contains_key(env: Env, mapping: Expr, key: Expr) -> Expr:
    if key.type == b.NULL:
        env.reject("a key cannot be NULL", "DATATYPE_MISMATCH.NULL_TYPE")
    template = "list_contains(map_keys({0}), {1})"
    return b.op(template, b.BOOLEAN, *with_key(env, mapping, key), nullable=True)


@builtin("map_concat", takes=[MAP])
def _concat(env: Env, *maps: Expr) -> Expr:
    if not maps:
        return map_of(env, b.array_of(STRING, []), b.array_of(STRING, []))
    entries = [b.entries_of(mapping) for mapping in unified(env, maps)]
    return _of_entries(env, b.op(f"({b.slots(len(maps), ' || ')})", entries[0].type, *entries))


@builtin("str_to_map", takes=[STRING], defaults=[",", ":"])
def _from_text(
    env: Env, text: Expr, between: Expr | None = None, within: Expr | None = None
) -> Expr:
    colon = within or b.literal(":", STRING)

    def entry(pair: Expr) -> Expr:
        def of_parts(parts: Expr) -> Expr:
            fields = [element_at(parts, b.literal(at, b.LONG)) for at in (1, 2)]
            return b.struct_of(["key", "value"], fields)

        return once(call(env, "split", pair, colon, b.literal(2, b.INT)), of_parts)

    pairs = call(env, "split", text, between or b.literal(",", STRING))
    return b.unless_null(colon, _of_entries(env, b.each(pairs, entry)))
