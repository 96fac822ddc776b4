"""Turns a column of CSV text into values of its type."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ...types.schema import ARROW_TYPES
from .numbers import NOT_FINITE, NumberNotation, characters, patterns, stripped

_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1"), True)
_BOOLEANS |= dict.fromkeys(("false", "f", "no", "n", "0"), False)
_PARSERS: dict[type, Callable[[str], Any]] = {
    bool: lambda text: _BOOLEANS[text.lower()],
    bytes: str.encode,
    date: date.fromisoformat,
    datetime: datetime.fromisoformat,
    time: time.fromisoformat,
}


class BadValueError(Exception):
    """A cell is not of its column's type. The argument is the cell's text."""


def convert_or_none(
    column: pa.Array, kind: type, notation: NumberNotation
) -> tuple[list[Any], list[int]]:
    """Returns the values, with None for each text of another type, and the places of those."""
    values, misfits = list[Any](), []
    for text in stripped(column).to_pylist():
        try:
            values.append(_value(text, kind, notation) if text else None)
        except BadValueError:
            misfits.append(len(values))
            values.append(None)
    return values, misfits


def convert(column: pa.Array, kind: type, notation: NumberNotation) -> pa.Array | list[Any]:
    """Returns an array, or Python values if Arrow has no exact type, as for very large integers."""
    if kind is str:
        return column
    column = stripped(column)
    with suppress(pa.ArrowInvalid):
        if kind is bool:
            return column.cast(pa.bool_())
        if kind in (int, float) and (numbers := _numbers(column, kind, notation)) is not None:
            return numbers
    values = [_value(text, kind, notation) if text else None for text in column.to_pylist()]
    if kind in (bool, int, float):
        with suppress(OverflowError):
            return pa.array(values, ARROW_TYPES[kind])
    return values


def _numbers(column: pa.Array, kind: type, notation: NumberNotation) -> pa.Array | None:
    """Has Arrow convert the column, or returns None if a text is not a number in the notation."""
    text = characters(column)
    # Arrow alone would also accept hexadecimal, and a decimal point in any notation.
    if text.translate(None, b"0123456789-." if notation.decimal == "." else b"0123456789-"):
        for pattern in filter(None, pc.unique(patterns(column)).to_pylist()):
            if not (notation.type_of(pattern) or NOT_FINITE.fullmatch(pattern)):
                return None
        for old, new in notation.replacements():
            if old.encode() in text:
                column = pc.replace_substring(column, old, new)
    return column.cast(ARROW_TYPES[kind])


def _value(text: str, kind: type, notation: NumberNotation) -> Any:
    # fromisoformat would silently drop the digits after the microseconds.
    if kind in (datetime, time) and re.search(r"[.,]\d{6}0*[1-9]", text):
        raise BadValueError(text)
    with suppress(ValueError, KeyError, ArithmeticError):
        if kind in _PARSERS:
            return _PARSERS[kind](text)
        if kind is not int and NOT_FINITE.fullmatch(text):
            return kind(text)
        if written_as := notation.type_of(text):
            standard = notation.standard(text)
            if kind is not int or written_as is int:
                return kind(standard)
            if (number := Decimal(standard)) == int(number):
                return int(number)
    raise BadValueError(text)
