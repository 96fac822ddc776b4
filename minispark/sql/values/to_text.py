"""Spells the values of an Arrow array as Spark does in CSV and JSON."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from ...columnar.arrow_compute import call, cast, kernels
from .. import types as t
from . import buffers, datetime_patterns
from .datetime_text import DAY_MICROS
from .from_text import LAST_ARROW_MICROS, TextForms
from .raw import from_raw, to_raw

_NTZ_PATTERN = "yyyy-MM-dd'T'HH:mm:ss.SSS"


def to_texts(array: pa.Array, kind: t.DataType, forms: TextForms) -> pa.Array:
    """Return an array of strings, with nulls where there were nulls. The type is not nested."""
    if isinstance(kind, t.FloatType | t.DoubleType):
        return _floats(array)
    if isinstance(kind, t.BinaryType):
        return map_distinct(array, lambda data: f"[{data.hex(' ').upper()}]")
    if not isinstance(kind, t.DatetimeType):
        return cast(array, pa.string())
    pattern, zone = forms.pattern(kind), forms.zone_of(kind)
    if isinstance(kind, t.DateType):
        if pattern in (None, "yyyy-MM-dd"):
            return cast(array, pa.string())
        write = datetime_patterns.formatter(pattern, None)
        return map_distinct(array, lambda days: write(days * DAY_MICROS))
    if pattern is None and (texts := _iso_timestamps(array, zone)) is not None:
        return texts
    pattern = pattern or _NTZ_PATTERN + "XXXXX" * bool(zone)
    return map_distinct(array, datetime_patterns.formatter(pattern, zone))


def java_double(shortest: str) -> str:
    """Respell the shortest digits of a number, such as `1e+20`, as Java writes them."""
    value = float(shortest)
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if value == 0 or 1e-3 <= abs(value) < 1e7:
        return repr(value)
    number = Decimal(shortest)
    digits = "".join(map(str, number.as_tuple().digits)).rstrip("0")
    return f"{'-' * (value < 0)}{digits[0]}.{digits[1:] or 0}E{number.adjusted()}"


def map_distinct(array: pa.Array, spell: Callable[[Any], str]) -> pa.Array:
    """Call `spell` once for each distinct raw value."""
    coded = call("dictionary_encode", array)
    texts = from_raw(list(map(spell, to_raw(coded.dictionary))), pa.string())
    return call("take", texts, coded.indices)


def respelled(texts: pa.Array, pattern: str, spell: Callable[[str], str]) -> pa.Array:
    """Call `spell` on only the texts in which a regular expression is found."""
    found = call("coalesce", matches(texts, pattern), _false())
    if not found.true_count:
        return texts
    return call(
        "replace_with_mask", texts, found, map_distinct(call("filter", texts, found), spell)
    )


def matches(texts: pa.Array, pattern: str) -> pa.Array:
    return call("match_substring_regex", texts, options=kernels().MatchSubstringOptions(pattern))


def joined(*parts: pa.Array | str, sep: str = "", nulls: str = "emit_null") -> pa.Array:
    """Join the texts of each row. `nulls` may also be "replace", which passes over a null."""
    arguments = (constant(part) if isinstance(part, str) else part for part in (*parts, sep))
    return call("binary_join_element_wise", *arguments, options=kernels().JoinOptions(nulls))


def replaced(texts: pa.Array, old: str, new: str) -> pa.Array:
    return call("replace_substring", texts, options=kernels().ReplaceSubstringOptions(old, new))


def constant(text: str | None) -> pa.Scalar:
    return from_raw([text], pa.string())[0]


@cache
def _false() -> pa.Scalar:
    return from_raw([False], pa.bool_())[0]


def _floats(array: pa.Array) -> pa.Array:
    texts = respelled(cast(array, pa.string()), r"[a-z]|^-?(0\.000|\d{8})", java_double)
    return call("if_else", matches(texts, r"^-?\d+$"), joined(texts, ".0"), texts)


def _iso_timestamps(array: pa.Array, zone: str | None) -> pa.Array | None:
    """Return None unless Arrow is sure of the zone's offsets."""
    if not len(array):
        return pa.nulls(0, pa.string())
    micros, valid = buffers.read_values(array, np.int64), buffers.read_valid(array)
    micros = micros if valid is None else micros[valid]
    local, offsets = micros, "Z" if zone else ""
    if zone not in (None, "UTC") and len(micros):
        if micros.max() >= LAST_ARROW_MICROS:
            return None
        with suppress(pa.ArrowInvalid):
            instants = buffers.fixed_width(pa.timestamp("us", zone), micros, None)
            local = buffers.read_values(call("local_timestamp", instants), np.int64)
        if local is micros:
            return None
        seconds = buffers.fixed_width(pa.int64(), (local - micros) // 10**6, valid)
        offsets = map_distinct(seconds, _offset)
    texts = cast(buffers.fixed_width(pa.timestamp("ms"), local // 1000, valid), pa.string())
    return joined(replaced(texts, " ", "T"), offsets)


def _offset(seconds: int) -> str:
    text = f"{abs(seconds) // 3600:02}:{abs(seconds) // 60 % 60:02}:{abs(seconds) % 60:02}"
    return "-+"[seconds > 0] + text.removesuffix(":00") if seconds else "Z"
