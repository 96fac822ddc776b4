"""Gives parsed JSON the raw values of a Spark type, by Spark's rules."""

from __future__ import annotations

import binascii
import json
import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from .. import types as t
from .arrow_types import to_arrow_type
from .from_text import TextForms, parse_decimal, text_parser
from .json_syntax import Number, SourcedDict, SourcedList
from .to_text import java_double

_NON_FINITE = {
    "NaN": math.nan, "Infinity": math.inf, "+Infinity": math.inf, "+INF": math.inf,
    "-Infinity": -math.inf, "-INF": -math.inf,
}  # fmt: skip
_ESCAPE = re.compile(r"(\\u)(....)|\\.")
_BEYOND_16_BITS = re.compile("[\U00010000-\U0010ffff]")
_LAST_SECOND = 2**63 // 10**6

Convert = Callable[[Any], Any]


class Misfit(Exception):
    """A value is not of its type. The arguments are the value, the type and the field's path."""

    def __str__(self) -> str:
        value, kind, path = self.args
        text = json_text(value)
        shown = text if len(text) < 60 else f"{text[:57]}..."
        return f"{shown}{f' in the field {path!r}' * bool(path)} is no {kind.simpleString()}"


class NeedsSources(Exception):
    """An object or an array is wanted as a string, so the text must be parsed with its sources."""


class JsonConverter:
    """A field that does not fit becomes null and is noted in `misfits`. Other misfits raise."""

    def __init__(self, kind: t.DataType, forms: TextForms, keeps_text: bool) -> None:
        """With `keeps_text`, a value that is read as a string is spelled as in the input."""
        self._forms, self._keeps_text = forms, keeps_text
        self.misfits: list[Misfit] = []
        self.convert = self._converter(kind, "")

    def _converter(self, kind: t.DataType, path: str) -> Convert:
        by_class = self._by_class(kind, path)

        def convert(value: Any) -> Any:
            if value is None:
                return None
            rule = by_class.get(type(value))
            if rule is None or (result := rule(value)) is None:
                raise Misfit(value, kind, path)
            return result

        return convert

    def _by_class(self, kind: t.DataType, path: str) -> dict[type, Convert]:
        """Return the rule for each class of value that may fit. A rule gives None if not."""
        if isinstance(kind, t.StructType):
            return dict.fromkeys((dict, SourcedDict), self._struct(kind, path))
        if isinstance(kind, t.ArrayType):
            item = self._converter(kind.elementType, path)
            return dict.fromkeys((list, SourcedList), lambda items: list(map(item, items)))
        if isinstance(kind, t.MapType):
            entry = self._converter(kind.valueType, path)
            return dict.fromkeys(
                (dict, SourcedDict), lambda found: [(k, entry(v)) for k, v in found.items()]
            )
        if isinstance(kind, t.StringType | t.CharType | t.VarcharType):
            nested = _source if self._keeps_text else json_text
            rules: dict[type, Convert] = dict.fromkeys(
                (dict, list, SourcedDict, SourcedList), nested
            )
            number: Convert = str if self._keeps_text else json_text
            return rules | {str: str, int: str, bool: json_text, Number: number}
        if isinstance(kind, t.IntegralType):
            limit = 1 << to_arrow_type(kind).bit_width - 1
            return {int: lambda value: value if -limit <= value < limit else None}
        if isinstance(kind, t.DecimalType):
            return dict.fromkeys((int, Number, str), lambda value: parse_decimal(kind, str(value)))
        if isinstance(kind, t.FractionalType):
            return {Number: float, int: lambda value: float(str(value)), str: _NON_FINITE.get}
        if isinstance(kind, t.BooleanType):
            return {bool: bool}
        if isinstance(kind, t.BinaryType):
            return {str: _from_base64}
        if not isinstance(kind, t.DatetimeType):
            return {}
        rules = {str: lru_cache(4096)(text_parser(kind, self._forms))}
        if isinstance(kind, t.TimestampType):
            rules[int] = lambda seconds: seconds * 10**6 if abs(seconds) < _LAST_SECOND else None
        return rules

    def _struct(self, kind: t.StructType, path: str) -> Convert:
        prefix = f"{path}." * bool(path)
        fields = [(f.name, self._converter(f.dataType, prefix + f.name)) for f in kind]

        def convert(record: dict[str, Any]) -> list[Any]:
            values = []
            for name, field in fields:
                try:
                    values.append(field(record.get(name)))
                except Misfit as misfit:
                    self.misfits.append(misfit)
                    values.append(None)
            return values

        return convert


def json_text(value: Any) -> str:
    """Write a parsed value again, with no spaces."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{json_text(k)}:{json_text(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(json_text, value)) + "]"
    if isinstance(value, Number):
        text = java_double(repr(float(value)))
        return text if math.isfinite(float(value)) else f'"{text}"'
    if isinstance(value, str):
        return _BEYOND_16_BITS.sub(_surrogate_pair, json_string(value))
    return json.dumps(value)


def _surrogate_pair(character: re.Match[str]) -> str:
    """Where Spark copies JSON as bytes, it escapes these characters."""
    return json.dumps(character[0])[1:-1].upper().replace("U", "u")


def json_string(text: str) -> str:
    """Spark's escapes have capital letters where Python's have small ones."""
    quoted = json.dumps(text, ensure_ascii=False)
    return _ESCAPE.sub(lambda m: m[1] + m[2].upper() if m[1] else m[0], quoted)


def _source(value: Any) -> str:
    if type(value) in (dict, list):
        raise NeedsSources
    return str(value.source)


def _from_base64(text: str) -> bytes | None:
    try:
        return binascii.a2b_base64("".join(text.split()), strict_mode=True)
    except ValueError:
        return None
