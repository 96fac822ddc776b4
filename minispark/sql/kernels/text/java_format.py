"""Fills in the formats of Java's `String.format`, and groups digits as `format_number` does."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from decimal import ROUND_HALF_EVEN, Context, Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from ....unsupported import OutOfScope, refusal
from ...errors import IllegalArgumentException
from ..formatting import double_text

_FIELD = re.compile(r"%(?:(\d+)\$)?([-#+ 0,(<]*)(\d*)(?:\.(\d+))?(.?)", re.ASCII | re.DOTALL)
_BITS = {"tinyint": 8, "smallint": 16, "int": 32, "bigint": 64}
_FLAGS = {
    "s": "-", "b": "-", "c": "-", "%": "-", "n": "", "d": "-+ 0,(", "x": "-#0", "o": "-#0",
    "f": "-#+ 0,(", "e": "-#+ 0(", "g": "-+ 0,(",
}  # fmt: skip
_HALF_UP = Context(prec=1000, rounding="ROUND_HALF_UP")


class Field(NamedTuple):
    argument: int
    flags: str
    width: int
    precision: int | None
    conversion: str


@lru_cache(256)
def parse(format: str) -> tuple[str | Field, ...]:
    parts: list[str | Field] = []
    start, following, argument = 0, 0, -1
    for found in _FIELD.finditer(format):
        number, flags, width, precision, conversion = found.groups()
        kind = conversion.lower() if conversion in tuple("SBCXEGHAT") else conversion
        if kind in ("h", "a", "t"):
            raise OutOfScope(refusal(f"%{conversion} in a format", "use date_format or a udf"))
        if (
            kind not in _FLAGS
            or not set(flags) <= {"<", *_FLAGS[kind]}
            or (not width and {"-", "0"} & {*flags})
            or any({*pair} <= {*flags} for pair in ("-0", "+ "))
            or (precision and kind not in "sbfeg")
            or number == "0"
        ):
            raise IllegalArgumentException(f"{found[0]} in the format {format!r} is malformed")
        if kind not in "%n" and "<" not in flags:
            argument, following = (
                (int(number) - 1, following) if number else (following, following + 1)
            )
        digits = int(precision) if precision else None
        parts += (
            format[start : found.start()],
            Field(argument, flags, int(width or 0), digits, conversion),
        )
        start = found.end()
    return (*parts, format[start:])


def format_string(types: Sequence[str], format: str | None, *values: Any) -> str | None:
    """`types` has the name of each value's type."""

    def fill(field: Field) -> str:
        if field.conversion in "%n":
            text = "%" if field.conversion == "%" else "\n"
        elif not 0 <= field.argument < len(values):
            raise IllegalArgumentException(f"The format {format!r} needs more values")
        else:
            text = _text(field, types[field.argument], values[field.argument])
        text = text.upper() if field.conversion.isupper() else text
        width = field.width - sum(character > "\uffff" for character in text)
        return text.ljust(width) if "-" in field.flags else text.rjust(width)

    if format is None:
        return None
    return "".join(part if isinstance(part, str) else fill(part) for part in parse(format))


def _text(field: Field, type_name: str, value: Any) -> str:
    kind = field.conversion.lower()
    if kind == "b":
        return ("false" if value is None or value is False else "true")[: field.precision]
    if value is None:
        return "null"[: field.precision]
    if kind == "s":
        if isinstance(value, float):
            value = double_text(value, type_name == "float")
        return (
            str(value).lower()[: field.precision]
            if isinstance(value, bool)
            else str(value)[: field.precision]
        )
    if kind == "c" and _BITS.get(type_name, 64) < 64 and 0 <= value <= 0x10FFFF:
        return chr(value)
    if kind == "d" and type_name in _BITS:
        return _signed(field, value < 0, format(abs(value), "," * ("," in field.flags)))
    if kind in "xo" and type_name in _BITS:
        prefix = ("0x" if kind == "x" else "0") * ("#" in field.flags)
        digits = format(value % 2 ** _BITS[type_name], kind)
        return prefix + digits.zfill((field.width - len(prefix)) * ("0" in field.flags))
    if kind in "feg" and isinstance(value, float | Decimal):
        return _fraction(field, value)
    raise IllegalArgumentException(f"%{field.conversion} cannot format a value of type {type_name}")


def _signed(field: Field, is_negative: bool, digits: str) -> str:
    before = "+" if "+" in field.flags else " " * (" " in field.flags)
    after = ""
    if is_negative:
        before, after = ("(", ")") if "(" in field.flags else ("-", "")
    if "0" in field.flags and digits != "Infinity":
        digits = digits.zfill(field.width - len(before) - len(after))
    return before + digits + after


def _fraction(field: Field, value: float | Decimal) -> str:
    """Java rounds the digits that the number prints with, and a half goes up."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else _signed(field, value < 0, "Infinity")
    number, kind = Decimal(str(value)).copy_abs(), field.conversion.lower()
    places = 6 if field.precision is None else field.precision
    if kind != "f":
        places = max(places, 1) - 1 if kind == "g" else places
        number = Context(prec=places + 1, rounding="ROUND_HALF_UP").plus(number)
    exponent = number.adjusted() if number else 0
    if kind == "g" and -4 <= exponent <= places:
        kind, places = "f", places - exponent
    if kind != "f":
        number = number.scaleb(-exponent, _HALF_UP)
    rounded = number.quantize(Decimal(1).scaleb(-places), context=_HALF_UP)
    digits = format(rounded, ",f" if "," in field.flags else "f")
    digits += "." * ("#" in field.flags and not places)
    digits += "" if kind == "f" else f"e{exponent:+03d}"
    return _signed(field, math.copysign(1, value) < 0, digits)


def format_number(value: float | Decimal, places: int) -> str | None:
    """A half goes to the even digit. Whether it is a half is told from the exact binary value."""
    if places < 0:
        return None
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "∞" if value > 0 else "-∞"
    places = min(places, 340)
    number = Decimal(str(value))
    unit = Decimal(1).scaleb(-places)
    if number.quantize(unit, context=_HALF_UP) != number:
        number = Decimal(value)
    return f"{number.quantize(unit, ROUND_HALF_EVEN, _HALF_UP):,f}"
