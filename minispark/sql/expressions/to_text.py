"""Turns values of any type into text, as a cast does or as `show` does."""

from __future__ import annotations

from .. import types as t
from ..kernels import formatting
from . import build as b
from .build import STRING, Env
from .typed import Expr
from .zones import to_clock

# Between these bounds Java and DuckDB both print the shortest digits, with no exponent.
_PRINTS_ALIKE = "(abs({0}) >= 0.001 AND abs({0}) < 10000000)"
_SPACED_HEX = r"('[' || rtrim(regexp_replace(hex({0}), '(..)', '\1 ', 'g')) || ']')"


def to_text(env: Env, value: Expr, is_shown: bool = False) -> Expr:
    """A null stays a null. `show` spells bytes in hexadecimal, and a null inside a value NULL."""
    kind = value.type
    match kind:
        case t.StringType():
            return value
        case t.DoubleType() | t.FloatType():
            return b.let(value, _number)
        case t.DecimalType() if kind.scale > 6 and not env.ansi and not is_shown:
            return b.let(value, lambda number: _with_exponent_if_tiny(env, number))
        case t.DecimalType() if kind.precision == kind.scale:  # DuckDB would leave out the 0.
            template = r"regexp_replace(CAST({0} AS VARCHAR), '^(-?)\.', '\10.')"
            return b.op(template, STRING, value)
        case t.BinaryType() if is_shown:
            return b.op(_SPACED_HEX, STRING, value)
        case t.BinaryType():
            return b.let(value, _decoded)
        case t.TimestampType():
            return b.native_cast(to_clock(value, env.zone), STRING)
        case t.AnsiIntervalType():
            names = (kind.simpleString(),)
            return b.kernel(formatting.interval_text, STRING, value, constants=names)
        case t.CalendarIntervalType():
            return b.let(value, _calendar_interval)
        case t.ArrayType() | t.MapType() | t.StructType():
            return _container(env, value, is_shown)
    return b.native_cast(value, STRING)


def _number(value: Expr) -> Expr:
    if value.type == b.FLOAT:
        return b.kernel(formatting.float_text, STRING, value)
    in_python = b.kernel(formatting.double_text, STRING, value)
    alike = b.either(b.test(_PRINTS_ALIKE, value), b.test("coalesce({0} = 0, TRUE)", value))
    return b.when(alike, b.native_cast(value, STRING), in_python)


def _with_exponent_if_tiny(env: Env, value: Expr) -> Expr:
    tiny = b.kernel(formatting.decimal_text, STRING, value)
    return b.when(b.test("(abs({0}) < 0.000001)", value), tiny, to_text(env.with_ansi(True), value))


def _decoded(value: Expr) -> Expr:
    valid = b.op("try(decode({0}))", STRING, value)
    return b.first_present(valid, b.kernel(formatting.binary_text, STRING, value))


def _calendar_interval(value: Expr) -> Expr:
    templates = (
        "(12 * year({0}) + month({0}))",
        "day({0})",
        "((60 * hour({0}) + minute({0})) * 60000000 + microsecond({0}))",
    )
    parts = (b.op(template, b.LONG, value) for template in templates)
    return b.kernel(formatting.calendar_interval_text, STRING, *parts)


def _container(env: Env, value: Expr, is_shown: bool) -> Expr:
    null = b.literal("NULL" if is_shown else "null", STRING)

    def part(inner: Expr) -> Expr:
        return b.first_present(to_text(env, inner, is_shown), null)

    def entry(pair: Expr) -> Expr:
        return b.op("({0} || ' -> ' || {1})", STRING, *(part(b.field_of(pair, n)) for n in (0, 1)))

    def joined(texts: Expr, opening: str, closing: str) -> Expr:
        template = f"('{opening}' || array_to_string({{0}}, ', ') || '{closing}')"
        return b.op(template, STRING, texts)

    def fields(struct: Expr) -> Expr:
        assert isinstance(struct.type, t.StructType)
        texts = [part(b.field_of(struct, at)) for at in range(len(struct.type.fields))]
        return b.unless_null(struct, joined(b.array_of(STRING, texts), "{{", "}}"))

    if isinstance(value.type, t.ArrayType):
        return joined(b.each(value, part), "[", "]")
    if isinstance(value.type, t.MapType):
        return joined(b.each(b.entries_of(value), entry), "{{", "}}")
    return b.let(value, fields)
