"""Takes parts from JSON that has no schema."""

from __future__ import annotations

import re

from ... import types as t
from ...expressions import build as b
from ...expressions.build import INT, LONG, STRING, Env
from ...expressions.typed import Expr, Generator, Literal
from ...kernels import json_paths
from ..containers.lambdas import element_at, once
from ..registry import builtin

# DuckDB allows a comma at the end, and NaN and the infinities, which Spark finds malformed.
_IS_STRICT = r"(json_valid({0}) AND NOT regexp_matches({0}, '(?i),\s*[\]}}]|[:,\[]\s*-?(nan|inf)'))"
# Spark writes other numbers, and arrays and objects, in its own way.
_SIMPLE_VALUE = (
    "(CASE WHEN starts_with({0}, '\"') THEN json_extract_string({0}, '$') "
    "WHEN regexp_full_match({0}, '0|-?[1-9][0-9]{{0,17}}|true|false') THEN {0} END)"
)
_NO_TEXT = b.literal(None, STRING)


def _native_path(path: Expr) -> str | None:
    steps = json_paths.steps_of(path.value or "") if isinstance(path, Literal) else None
    if not steps or not all(re.fullmatch(r"[\w -]+", str(s)) and s is not None for s in steps):
        return None
    return "$" + "".join(f'."{step}"' if isinstance(step, str) else f"[{step}]" for step in steps)


def _may_match(text: Expr, native_path: str) -> Expr:
    """A member is often missing, and that is sure if its name is nowhere, even in escapes."""
    name = b.literal(["", *re.findall(r'"(.*?)"', native_path)][-1], STRING)
    return b.test(r"(contains({0}, {1}) OR contains({0}, '\u'))", text, name)


@builtin("get_json_object", takes=[STRING])
def _at_path(env: Env, text: Expr, path: Expr) -> Expr:
    def slow(text: Expr) -> Expr:
        found = b.kernel(json_paths.at_path, STRING, text, path, nullable=True)
        return b.unless_null(text, found)

    if (native := _native_path(path)) is None:
        return b.let(text, slow)

    def quick(text: Expr) -> Expr:
        template = f"CAST(json_extract(CASE WHEN {_IS_STRICT} THEN {{0}} END, {{1}}) AS VARCHAR)"
        part = b.op(template, STRING, text, b.literal(native, STRING), nullable=True)
        simple = once(part, lambda part: b.op(_SIMPLE_VALUE, STRING, part))
        return b.first_present(simple, b.when(_may_match(text, native), slow(text), _NO_TEXT))

    return b.let(text, quick)


@builtin("json_tuple")
def _tuple(env: Env, text: Expr, first: Expr, *others: Expr) -> Expr:
    if any(arg.type != STRING for arg in (text, first, *others)):
        env.reject("every argument must be a string", "DATATYPE_MISMATCH.NON_STRING_TYPE")
    names = tuple(f"c{at}" for at in range(len(others) + 1))

    def row(values: Expr) -> Expr:
        fields = [element_at(values, b.literal(at + 1, LONG)) for at in range(len(names))]
        return b.struct_of(names, fields)

    wanted = b.array_of(STRING, [first, *others])
    found = once(b.kernel(json_paths.members_named, t.ArrayType(STRING), text, wanted), row)
    return Generator(found.type, False, names, True, args=(b.array_of(found.type, [found]),))


@builtin("json_array_length", takes=[STRING])
def _length(env: Env, text: Expr) -> Expr:
    return b.kernel(json_paths.array_length, INT, text, nullable=True)


@builtin("json_object_keys", takes=[STRING])
def _keys(env: Env, text: Expr) -> Expr:
    return b.kernel(json_paths.object_keys, t.ArrayType(STRING), text, nullable=True)
