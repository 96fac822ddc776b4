"""Converts between text and bytes, formats values as text, and reads URLs."""

from __future__ import annotations

from contextlib import suppress

from ... import errors
from ... import types as t
from ...expressions import build as b
from ...expressions.build import BINARY, BOOLEAN, DOUBLE, INT, LONG, STRING, Env
from ...expressions.casts import cast
from ...expressions.typed import Expr, Literal
from ...kernels.text import encodings, java_format, urls
from ..registry import builtin, call, constant, implicit
from .strings import TEXT_OR_BYTES, text


def _is_utf8(charset: Expr) -> bool:
    return isinstance(charset, Literal) and str(charset.value).upper() == "UTF-8"


@builtin("encode", takes=[STRING])
def _encode(env: Env, value: Expr, charset: Expr) -> Expr:
    if _is_utf8(charset):
        return b.op("encode({0})", BINARY, value, nullable=True)
    return b.kernel(encodings.encode, BINARY, value, charset, nullable=True)


def _utf8_or_null(value: Expr) -> Expr:
    # An error in the argument itself must not be hidden.
    template = "list_transform([{0}], lambda v: try(decode(v)))[1]"
    return b.op(template if value.may_fail else "try(decode({0}))", STRING, value, nullable=True)


@builtin("decode")
def _decode(env: Env, value: Expr, second: Expr, *more: Expr) -> Expr:
    """With more than two arguments this is Oracle's function, a CASE in which nulls are equal."""
    if more:
        branches = [second, *more]
        for at in range(0, len(branches) - 1, 2):
            branches[at] = call(env, "<=>", value, branches[at])
        return call(env, "when", *branches, *[b.literal(None, STRING)] * (len(branches) % 2 == 0))
    value, charset = implicit(env, value, BINARY), implicit(env, second, STRING)
    slow = b.kernel(encodings.decode, STRING, value, charset, nullable=True)
    return b.first_present(_utf8_or_null(value), slow) if _is_utf8(charset) else slow


@builtin("is_valid_utf8", takes=[TEXT_OR_BYTES])
def _is_valid_utf8(env: Env, value: Expr) -> Expr:
    is_valid = b.unless_null(value, b.is_not_null(_try_validate_utf8(env, value)))
    return b.retyped(is_valid, BOOLEAN, True)


@builtin("try_validate_utf8", takes=[TEXT_OR_BYTES])
def _try_validate_utf8(env: Env, value: Expr) -> Expr:
    """Only bytes can be invalid, since a string here is always UTF-8."""
    return b.retyped(value, STRING, True) if value.type == STRING else _utf8_or_null(value)


@builtin("validate_utf8", takes=[TEXT_OR_BYTES])
def _validate_utf8(env: Env, value: Expr) -> Expr:
    failure = env.fail(
        STRING, errors.IllegalArgumentException, "INVALID_UTF8_STRING",
        "The bytes ", _hex(env, value), " are not UTF-8",
    )  # fmt: skip
    valid = b.first_present(_try_validate_utf8(env, value), b.unless_null(value, failure))
    return b.retyped(valid, STRING, True)


@builtin("make_valid_utf8", takes=[STRING])
def _make_valid_utf8(env: Env, value: Expr) -> Expr:
    return b.retyped(value, STRING, True)


@builtin("base64", takes=[BINARY])
def _base64(env: Env, value: Expr) -> Expr:
    """Spark breaks the text into lines of 76 characters, as in mail."""
    lines = r"regexp_replace(to_base64({0}), '.{{76}}', '\0' || chr(13) || chr(10), 'g')"
    broken = b.op(f"rtrim({lines}, chr(13) || chr(10))", STRING, value)
    is_long = b.test("(octet_length({0}) > 57)", value)
    return b.when(is_long, broken, b.op("to_base64({0})", STRING, value))


@builtin("unbase64", takes=[STRING])
def _unbase64(env: Env, value: Expr) -> Expr:
    digit = "[A-Za-z0-9+/]"
    padded = text(f"({digit}{{4}})*({digit}{{2}}==|{digit}{{3}}=)?")
    is_plain = b.test("regexp_full_match({0}, {1})", value, padded)
    slow = b.kernel(encodings.from_base64, BINARY, value)
    return b.when(is_plain, b.op("from_base64({0})", BINARY, value, can_raise=True), slow)


@builtin("hex", takes=[(LONG, BINARY, STRING)])
def _hex(env: Env, value: Expr) -> Expr:
    return b.op("hex({0})", STRING, value)


@builtin("unhex", takes=[STRING])
def _unhex(env: Env, value: Expr) -> Expr:
    template = "unhex(CASE WHEN regexp_full_match({0}, '[0-9a-fA-F]*') THEN {0} END)"
    return b.op(template, BINARY, value, nullable=True)


@builtin("to_binary", "try_to_binary", takes=[STRING])
def _to_binary(env: Env, value: Expr, format: Expr | None = None) -> Expr:
    name = "hex" if format is None else constant(env, format, "a format")
    if name is None:
        return b.literal(None, BINARY)
    is_try = env.function == "try_to_binary"
    match name.lower():
        case "utf-8" | "utf8":
            return _encode(env, value, text("UTF-8"))
        case "hex":
            attempt = _unhex(env, value)
        case "base64":
            attempt = b.kernel(encodings.from_strict_base64, BINARY, value, nullable=True)
        case _ if is_try:
            return b.literal(None, BINARY)
        case _:
            why = "the format must be hex, base64 or utf-8"
            env.reject(why, "DATATYPE_MISMATCH.INVALID_ARG_VALUE")
    failure = env.fail(
        BINARY, errors.IllegalArgumentException, "CONVERSION_INVALID_INPUT",
        "The value '", value, f"' is not {name.lower()}. Use try_to_binary to get NULL",
    )  # fmt: skip
    checked = attempt if is_try else b.first_present(attempt, b.unless_null(value, failure))
    return b.retyped(checked, BINARY, True)


@builtin("url_encode", takes=[STRING])
def _url_encode(env: Env, value: Expr) -> Expr:
    return b.kernel(encodings.url_encode, STRING, value, nullable=True)


@builtin("url_decode", "try_url_decode", takes=[STRING])
def _url_decode(env: Env, value: Expr) -> Expr:
    is_try = env.function.startswith("try_")
    return b.kernel(encodings.url_decode, STRING, value, constants=[is_try], nullable=True)


@builtin("parse_url", "try_parse_url", takes=[STRING])
def _parse_url(env: Env, url: Expr, part: Expr, key: Expr | None = None) -> Expr:
    is_strict, args = env.ansi and env.function == "parse_url", filter(None, (url, part, key))
    return b.kernel(urls.part_of, STRING, *args, constants=[is_strict], nullable=True)


@builtin("format_string", "printf", takes=[STRING, None])
def _format_string(env: Env, format: Expr, *values: Expr) -> Expr:
    if isinstance(format, Literal) and format.value:
        with suppress(errors.IllegalArgumentException):  # It fails only when a row meets it.
            java_format.parse(format.value)
    args = [_as_java_sees_it(env, value) for value in values]
    types = tuple(arg.type.simpleString() for arg in args)
    return b.kernel(
        java_format.format_string, STRING, format, *args,
        constants=[types], nullable=format.nullable, takes_nulls=True,
    )  # fmt: skip


def _as_java_sees_it(env: Env, value: Expr) -> Expr:
    """Spark formats a value in its inner form, in which a date is a number of days."""
    match value.type:
        case t.DateType():
            return b.op("CAST({0} - DATE '1970-01-01' AS INTEGER)", INT, value)
        case t.TimestampType() | t.TimestampNTZType():
            return b.op("epoch_us({0})", LONG, value)
        case t.NullType():
            return cast(env, value, STRING)
        case t.NumericType() | t.StringType() | t.BooleanType():
            return value
    env.refuse(f"{env.function} of a {b.type_name(value.type)}", "cast the value to a string")


@builtin("format_number", takes=[t.NumericType, (INT, STRING)])
def _format_number(env: Env, value: Expr, places: Expr) -> Expr:
    if places.type == STRING:
        env.refuse("format_number with a pattern", "pass the number of decimal places")
    value = cast(env, value, DOUBLE) if value.type == b.FLOAT else value
    return b.kernel(java_format.format_number, STRING, value, places, nullable=True)
