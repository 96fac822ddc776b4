"""Reads values from the text that CSV files, JSON strings and the names of folders hold."""

from __future__ import annotations

import decimal
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ...columnar.arrow_compute import call, cast, kernels
from .. import types as t
from . import buffers, datetime_patterns
from .arrow_types import to_arrow_type
from .datetime_text import DAY_MICROS, SPACES, parse_date, parse_timestamp
from .raw import from_raw, text_bytes

INTEGER = re.compile(r"[+-]?\d{1,100}")
_UNSIGNED = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
NUMBER = re.compile(rf"[+-]?{_UNSIGNED}", re.A)
_DOUBLE = re.compile(rf"([+-]?{_UNSIGNED})[dDfF]?|([+-]?(?:NaN|Infinity))", re.A)
_BOOLEANS = {"true": True, "false": False}
_DAY, _CLOCK = r"\d{4}-\d\d-\d\d", r"\d\d:\d\d:\d\d"
_ISO_PATTERNS = {
    "yyyy-MM-dd": _DAY,
    "yyyy-MM-dd HH:mm": rf"{_DAY} \d\d:\d\d",
    "yyyy-MM-dd HH:mm:ss": f"{_DAY} {_CLOCK}",
    "yyyy-MM-dd'T'HH:mm:ss": f"{_DAY}T{_CLOCK}",
    "yyyy-MM-dd HH:mm:ss.SSS": rf"{_DAY} {_CLOCK}\.\d{{3}}",
}
# Arrow knows no changes to summer time from 2038 on.
LAST_ARROW_MICROS = 2**31 * 10**6


@dataclass(frozen=True)
class TextForms:
    """How dates, timestamps and the special floats are spelled. None stands for the usual way."""

    zone: str = "UTC"
    date: str | None = None
    timestamp: str | None = None
    timestamp_ntz: str | None = None
    nan: str = "NaN"
    infinity: str = "Inf"
    minus_infinity: str = "-Inf"

    def pattern(self, kind: t.DataType) -> str | None:
        if isinstance(kind, t.DateType):
            return self.date
        return self.timestamp if isinstance(kind, t.TimestampType) else self.timestamp_ntz

    def zone_of(self, kind: t.DataType) -> str | None:
        return self.zone if isinstance(kind, t.TimestampType) else None


def text_parser(kind: t.DataType, forms: TextForms) -> Callable[[str], Any]:
    """Return a function that gives the raw value of a text, or None if it has none of this type."""
    if isinstance(kind, t.IntegralType):
        return partial(_integer, 1 << to_arrow_type(kind).bit_width - 1)
    if isinstance(kind, t.DecimalType):
        return partial(parse_decimal, kind)
    if isinstance(kind, t.FractionalType):
        special = {forms.nan: np.nan, forms.infinity: np.inf, forms.minus_infinity: -np.inf}
        return partial(_double, special)
    if isinstance(kind, t.BooleanType):
        return lambda text: _BOOLEANS.get(text.lower())
    if not isinstance(kind, t.DatetimeType):
        return str
    zone, is_date = forms.zone_of(kind), isinstance(kind, t.DateType)
    if (pattern := forms.pattern(kind)) is None:
        return parse_date if is_date else partial(parse_timestamp, zone=zone)
    parse = datetime_patterns.parser(pattern, zone)
    if is_date:
        return lambda text: None if (micros := parse(text)) is None else micros // DAY_MICROS
    return parse


def from_texts(texts: pa.Array, kind: t.DataType, forms: TextForms) -> pa.Array:
    """Convert an array of strings. A text that is no value of this type becomes null."""
    if (values := cast_by_arrow(texts, kind, forms)) is not None:
        return values
    coded, parse = call("dictionary_encode", texts), text_parser(kind, forms)
    distinct = from_raw(list(map(parse, coded.dictionary.to_pylist())), to_arrow_type(kind))
    return call("take", distinct, coded.indices)


def cast_by_arrow(texts: pa.Array, kind: t.DataType, forms: TextForms) -> pa.Array | None:
    """Convert all the texts at once, or return None if Spark might read one in another way."""
    wanted = to_arrow_type(kind)
    if wanted == texts.type:
        return texts
    if texts.null_count == len(texts):
        return pa.nulls(len(texts), wanted)
    with suppress(pa.ArrowInvalid):
        if isinstance(kind, t.IntegralType):
            characters = text_bytes(texts)  # Arrow also reads hexadecimal numbers.
            return None if b"x" in characters or b"X" in characters else cast(texts, wanted)
        if isinstance(kind, t.DecimalType):
            return cast(texts, wanted) if all_match(texts, r"-?\d{1,18}(\.\d{1,18})?") else None
        if isinstance(kind, t.FractionalType):
            values = cast(texts, wanted)  # Arrow has more spellings of NaN and infinity.
            names = forms.nan, forms.infinity, forms.minus_infinity
            is_plain = call("all", call("is_finite", values)).as_py()
            return values if is_plain and not any(map(NUMBER.fullmatch, names)) else None
        if isinstance(kind, t.BinaryType):
            return cast(texts, wanted)
        if isinstance(kind, t.DatetimeType):
            return _iso_times(texts, kind, forms)
    return None


def all_match(texts: pa.Array, pattern: str) -> bool:
    options = kernels().MatchSubstringOptions(f"^(?:{pattern})$")
    return call("all", call("match_substring_regex", texts, options=options)).as_py() is not False


def parse_decimal(kind: t.DecimalType, text: str) -> int | None:
    """Commas are passed over, and further digits are rounded half up."""
    if not NUMBER.fullmatch(text := text.replace(",", "")):
        return None
    context = decimal.Context(kind.precision, decimal.ROUND_HALF_UP)
    try:
        rounded = context.quantize(decimal.Decimal(text), decimal.Decimal((0, (1,), -kind.scale)))
    except decimal.DecimalException:
        return None
    return int(context.scaleb(rounded, kind.scale))


def _integer(limit: int, text: str) -> int | None:
    return value if INTEGER.fullmatch(text) and -limit <= (value := int(text)) < limit else None


def _double(special: dict[str, float], text: str) -> float | None:
    if text in special:
        return special[text]
    match = _DOUBLE.fullmatch(text.strip(SPACES))
    return float(match[1] or match[2]) if match else None


def _iso_times(texts: pa.Array, kind: t.DatetimeType, forms: TextForms) -> pa.Array | None:
    pattern, zone = forms.pattern(kind), forms.zone_of(kind)
    if pattern and not (pattern in _ISO_PATTERNS and all_match(texts, _ISO_PATTERNS[pattern])):
        return None
    if zone is None:
        return cast(texts, to_arrow_type(kind))
    if all_match(texts, rf"{_DAY}[T ]{_CLOCK}(\.\d+)?(Z|[+-](0\d|1[0-7]):\d\d)"):
        return cast(texts, to_arrow_type(kind))
    local = cast(texts, pa.timestamp("us"))
    if zone != "UTC":
        if buffers.read_values(local, np.int64).max() >= LAST_ARROW_MICROS:
            return None
        options = kernels().AssumeTimezoneOptions(zone, ambiguous="earliest")
        local = call("assume_timezone", local, options=options)
    return local.view(to_arrow_type(kind))
