"""Measures, joins, cuts and changes strings. Most of these functions also take bytes."""

from __future__ import annotations

from collections.abc import Callable

from ... import errors
from ... import types as t
from ...expressions import build as b
from ...expressions.build import BINARY, INT, LONG, STRING, Env
from ...expressions.typed import Expr, Literal
from ...kernels.text import strings
from ..registry import builtin, constant, implicit, unified

TEXT_OR_BYTES = (STRING, BINARY)
_MOST = 2**31 - 1


def text(value: str) -> Expr:
    return b.literal(value, STRING)


def known(value: Expr) -> bool:
    """Tell whether the value is a literal other than null."""
    return isinstance(value, Literal) and value.value is not None


def alike(env: Env, *values: Expr) -> list[Expr]:
    """Leave the values as they are if all are bytes, and else make strings of them."""
    if all(value.type == BINARY for value in values):
        return list(values)
    return [implicit(env, value, STRING) for value in values]


def _native_if_ascii(value: Expr, template: str, function: Callable[[str], str]) -> Expr:
    def choose(string: Expr) -> Expr:
        is_wide = b.test("(strlen({0}) > length({0}))", string)
        return b.when(is_wide, b.kernel(function, STRING, string), b.op(template, STRING, string))

    if isinstance(value, Literal):
        return text(function(value.value)) if known(value) else value
    return b.let(value, choose)


# DuckDB changes one character at a time, so it does not make SS of a sharp s.
@builtin("upper", "ucase", takes=[STRING])
def _upper(env: Env, value: Expr) -> Expr:
    return _native_if_ascii(value, "upper({0})", strings.upper)


@builtin("lower", "lcase", takes=[STRING])
def lower(env: Env, value: Expr) -> Expr:
    return _native_if_ascii(value, "lower({0})", strings.lower)


@builtin("initcap", takes=[STRING])
def _initcap(env: Env, value: Expr) -> Expr:
    return b.kernel(strings.initcap, STRING, value)


@builtin("length", "len", "char_length", "character_length", takes=[TEXT_OR_BYTES])
def _length(env: Env, value: Expr) -> Expr:
    if value.type == BINARY:
        return _octet_length(env, value)
    return b.op("CAST(length({0}) AS INTEGER)", INT, value)


@builtin("octet_length", takes=[TEXT_OR_BYTES])
def _octet_length(env: Env, value: Expr) -> Expr:
    function = "octet_length" if value.type == BINARY else "strlen"
    return b.op(f"CAST({function}({{0}}) AS INTEGER)", INT, value)


@builtin("bit_length", takes=[TEXT_OR_BYTES])
def _bit_length(env: Env, value: Expr) -> Expr:
    return b.op("(8 * {0})", INT, _octet_length(env, value))


@builtin("ascii", takes=[STRING])
def _ascii(env: Env, value: Expr) -> Expr:
    return b.op("ascii({0})", INT, value)


@builtin("chr", "char", takes=[LONG])
def _chr(env: Env, code: Expr) -> Expr:
    template = "(CASE WHEN {0} < 0 THEN '' ELSE chr(CAST({0} & 255 AS INTEGER)) END)"
    return b.op(template, STRING, code)


@builtin("concat")
def concat(env: Env, *values: Expr) -> Expr:
    if not values:
        return text("")
    if any(isinstance(value.type, t.ArrayType) for value in values):
        parts = unified(env, values)
    else:
        parts = alike(env, *values)
    # Unlike DuckDB's concat, this operator gives a null if any operand is null.
    return b.op(f"({b.slots(len(parts), ' || ')})", parts[0].type, *parts)


@builtin("concat_ws", takes=[STRING, (t.ArrayType(STRING), STRING)])
def _concat_ws(env: Env, separator: Expr, *values: Expr) -> Expr:
    def flat(between: Expr, value: Expr) -> Expr:
        if value.type == STRING:
            return value
        return b.op("list_aggregate({0}, 'string_agg', {1})", STRING, value, between)

    if known(separator) or all(value.type == STRING for value in values):
        parts = [flat(separator, value) for value in values] or [text("")]
        template = f"concat_ws({b.slots(len(parts) + 1)})"
        return b.op(template, STRING, separator, *parts, nullable=separator.nullable)
    arrays = [b.array_of(STRING, [value]) if value.type == STRING else value for value in values]
    every = b.op(f"flatten([{b.slots(len(arrays))}])", t.ArrayType(STRING), *arrays, nullable=False)
    return b.kernel(strings.join, STRING, separator, every)


@builtin("elt", takes=[INT, None])
def _elt(env: Env, number: Expr, first: Expr, *others: Expr) -> Expr:
    values = alike(env, first, *others)

    def choose(at: Expr) -> Expr:
        outside = env.fail_if_ansi(
            values[0].type, errors.ArrayIndexOutOfBoundsException, "INVALID_ARRAY_INDEX",
            "The index ", b.native_cast(at, STRING), f" is out of bounds for {len(values)} values",
        )  # fmt: skip
        branches = [(b.test(f"({{0}} = {n})", at), value) for n, value in enumerate(values, 1)]
        return b.when(*(part for pair in branches for part in pair), b.unless_null(at, outside))

    return b.retyped(b.let(number, choose), values[0].type, True)


def _trimming(name: str, side: str) -> None:
    def shown(first: str, second: str | None = None) -> str:
        return f"{name}({first})" if second is None else f"TRIM({side} {first} FROM {second})"

    @builtin(name, takes=[STRING], shown=shown)
    def trim(env: Env, first: Expr, second: Expr | None = None) -> Expr:
        """The characters to remove, if they are given, come before the string."""
        value, characters = (first, text(" ")) if second is None else (second, first)
        return b.op(f"{name}({{0}}, {{1}})", STRING, value, characters)


_trimming("trim", "BOTH")
_trimming("ltrim", "LEADING")
_trimming("rtrim", "TRAILING")


@builtin("btrim", takes=[STRING])
def _btrim(env: Env, value: Expr, characters: Expr | None = None) -> Expr:
    return b.op("trim({0}, {1})", STRING, value, characters or text(" "))


@builtin("lpad", "rpad", takes=[None, INT, None], defaults=[" "])
def _pad(env: Env, value: Expr, length: Expr, filler: Expr | None = None) -> Expr:
    usual = b.literal(b"\0", BINARY) if value.type == BINARY else text(" ")
    value, filler = alike(env, value, filler or usual)
    if value.type == BINARY:
        is_left = env.function == "lpad"
        return b.kernel(strings.pad_bytes, BINARY, value, length, filler, constants=[is_left])
    # With nothing to fill with, DuckDB raises an error where Spark only cuts.
    width = (
        "CASE WHEN {2} = '' AND {1} > length({0}) THEN CAST(length({0}) AS INTEGER) ELSE {1} END"
    )
    width = "{1}" if isinstance(filler, Literal) and filler.value else width
    return b.op(f"{env.function}({{0}}, {width}, {{2}})", STRING, value, length, filler)


@builtin("repeat", takes=[STRING, INT])
def _repeat(env: Env, value: Expr, count: Expr) -> Expr:
    return b.op("repeat({0}, {1})", STRING, value, count)


@builtin("space", takes=[INT])
def _space(env: Env, count: Expr) -> Expr:
    return _repeat(env, text(" "), count)


@builtin("reverse", takes=[(STRING, BINARY, t.ArrayType)])
def _reverse(env: Env, value: Expr) -> Expr:
    if value.type == BINARY:
        return b.kernel(strings.reverse_bytes, BINARY, value)
    if value.type != STRING:
        return b.op("list_reverse({0})", value.type, value)
    # DuckDB's reverse keeps an accent with its letter, and Spark's does not.
    template = "array_to_string(list_reverse(string_split({0}, '')), '')"
    return b.op(
        f"(CASE WHEN strlen({{0}}) = length({{0}}) THEN reverse({{0}}) ELSE {template} END)",
        STRING,
        value,
    )


@builtin("substring", "substr", takes=[TEXT_OR_BYTES, INT], defaults=[str(_MOST)])
def _substring(env: Env, value: Expr, position: Expr, length: Expr | None = None) -> Expr:
    length = length or b.literal(_MOST, INT)
    if value.type == BINARY:
        return b.kernel(strings.substring, BINARY, value, position, length)
    is_forward = isinstance(position, Literal) and known(position) and position.value > 0
    if is_forward and isinstance(length, Literal) and known(length) and length.value >= 0:
        return b.op("substring({0}, {1}, {2})", STRING, value, position, length)
    # A position before the start uses up some of the length.
    start = "(CASE WHEN {1} < 0 THEN length({0}) + {1} WHEN {1} = 0 THEN 0 ELSE {1} - 1 END)"
    count = f"greatest({{2}} + least({start}, 0), 0) + 0 * {{1}} + 0 * {{2}}"
    template = f"substring({{0}}, greatest({start}, 0) + 1, {count})"
    return b.op(template, STRING, value, position, length)


@builtin("left", takes=[TEXT_OR_BYTES, INT])
def _left(env: Env, value: Expr, length: Expr) -> Expr:
    return _substring(env, value, b.literal(1, INT), length)


@builtin("right", takes=[STRING, INT])
def _right(env: Env, value: Expr, length: Expr) -> Expr:
    template = "right({0}, CASE WHEN {1} < 0 THEN 0 ELSE {1} END)"
    return b.op(template, STRING, value, length, nullable=True)


@builtin("overlay", takes=[TEXT_OR_BYTES, TEXT_OR_BYTES, INT], defaults=["-1"])
def _overlay(env: Env, value: Expr, new: Expr, position: Expr, length: Expr | None = None) -> Expr:
    if value.type != new.type:
        env.reject("a string and bytes cannot be mixed", "DATATYPE_MISMATCH.DATA_DIFF_TYPES")
    length = length or b.literal(-1, INT)
    return b.kernel(strings.overlay, value.type, value, new, position, length)


@builtin("substring_index", takes=[STRING, STRING, INT])
def _substring_index(env: Env, value: Expr, delimiter: Expr, count: Expr) -> Expr:
    # Spark also counts occurrences that overlap, as those of one character never do.
    if isinstance(delimiter, Literal) and len(delimiter.value or "") == 1:
        bounds = "CASE WHEN {2} < 0 THEN {2} ELSE 1 END, CASE WHEN {2} < 0 THEN -1 ELSE {2} END"
        template = f"array_to_string(list_slice(string_split({{0}}, {{1}}), {bounds}), {{1}})"
        return b.op(template, STRING, value, delimiter, count)
    return b.kernel(strings.substring_index, STRING, value, delimiter, count)


@builtin("split_part", takes=[STRING, STRING, INT])
def _split_part(env: Env, value: Expr, delimiter: Expr, number: Expr) -> Expr:
    template = (
        "(CASE WHEN {1} <> '' THEN split_part({0}, {1}, {2}) "
        "WHEN {1} = '' THEN repeat({0}, CAST({2} IN (1, -1) AS INTEGER)) END)"
    )
    part = b.op(template, STRING, value, delimiter, number)
    if isinstance(number, Literal) and number.value:
        return part
    zero = env.fail(
        STRING, errors.SparkRuntimeException, "INVALID_INDEX_OF_ZERO",
        "The parts are counted from 1, or backwards from -1, so there is no part 0",
    )  # fmt: skip
    is_zero = b.test("({0} = 0 AND {1} IS NOT NULL AND {2} IS NOT NULL)", number, value, delimiter)
    return b.when(is_zero, zero, part)


@builtin("replace", takes=[STRING], defaults=[""])
def _replace(env: Env, value: Expr, old: Expr, new: Expr | None = None) -> Expr:
    return b.op("replace({0}, {1}, {2})", STRING, value, old, new or text(""))


@builtin("translate", takes=[STRING])
def _translate(env: Env, value: Expr, old: Expr, new: Expr) -> Expr:
    return b.op("translate({0}, {1}, {2})", STRING, value, old, new)


@builtin("mask", takes=[STRING], defaults=["X", "x", "n", "NULL"])
def _mask(
    env: Env,
    value: Expr,
    upper: Expr | None = None,
    lower: Expr | None = None,
    digit: Expr | None = None,
    other: Expr | None = None,
) -> Expr:
    given = zip((upper, lower, digit, other), ("X", "x", "n", None), strict=True)
    masks = [constant(env, each, "a character") if each else usual for each, usual in given]
    if any(each is not None and len(each) != 1 for each in masks):
        env.reject("each mask must be one character", "DATATYPE_MISMATCH.INPUT_SIZE_NOT_ONE")
    return b.kernel(strings.mask, STRING, value, constants=masks, nullable=True)


@builtin("quote", takes=[STRING])
def _quote(env: Env, value: Expr) -> Expr:
    return b.op(r"('''' || replace({0}, '''', '\''') || '''')", STRING, value, nullable=True)


@builtin("soundex", takes=[STRING])
def _soundex(env: Env, value: Expr) -> Expr:
    return b.kernel(strings.soundex, STRING, value)


@builtin("luhn_check", takes=[STRING])
def _luhn_check(env: Env, value: Expr) -> Expr:
    return b.kernel(strings.passes_luhn_check, b.BOOLEAN, value, nullable=True)
