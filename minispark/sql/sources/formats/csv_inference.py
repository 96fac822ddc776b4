"""Infers the types of CSV columns by Spark's rules."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import reduce

import pyarrow as pa

from ....columnar.arrow_compute import call
from ... import types as t
from ...values import datetime_patterns
from ...values.from_text import NUMBER, TextForms, all_match, cast_by_arrow, text_parser

_INT, _LONG, _DOUBLE, _STRING = t.IntegerType(), t.LongType(), t.DoubleType(), t.StringType()
_DATE, _TIMESTAMP = t.DateType(), t.TimestampType()
_MOST_DIGITS = 38
# A number that fits this is an int, a long or a double, and never a decimal.
_NO_DECIMAL = r"-?(\d{1,18}|\d*\.\d+([eE][+-]?\d+)?)"


def column_names(header: Sequence[str], null: str, fold: Callable[[str], str]) -> list[str]:
    """A name that is missing becomes `_c3`, and one that repeats gains its position."""
    counts = Counter(map(fold, header))
    return [
        f"_c{at}" if name in ("", null) else f"{name}{at}" if counts[fold(name)] > 1 else name
        for at, name in enumerate(header)
    ]


def wider(first: t.DataType, second: t.DataType) -> t.DataType:
    if first == second or isinstance(second, t.NullType):
        return first
    if isinstance(first, t.NullType):
        return second
    if {first, second} == {_DATE, _TIMESTAMP}:
        return _TIMESTAMP
    if not (isinstance(first, t.NumericType) and isinstance(second, t.NumericType)):
        return _STRING
    if {first, second} == {_INT, _LONG}:
        return _LONG
    if _DOUBLE in (first, second):
        return _DOUBLE
    digits: dict[t.DataType, int] = {_INT: 10, _LONG: 20}
    return t.DecimalType(max(getattr(k, "precision", 0) or digits[k] for k in (first, second)), 0)


class TypeFinder:
    def __init__(self, forms: TextForms, prefers_dates: bool) -> None:
        self._forms = forms
        kinds: Sequence[t.DataType] = _INT, _LONG, _DOUBLE, _DATE, _TIMESTAMP, t.BooleanType()
        self._parsers = {kind: text_parser(kind, forms) for kind in kinds}
        self._parsers[_DATE] = datetime_patterns.parser(forms.date or "yyyy-MM-dd", None)
        if not prefers_dates:
            del self._parsers[_DATE]

    def widened(self, known: t.DataType, texts: pa.Array) -> t.DataType:
        """Return the narrowest type that holds the values of type `known` and these texts."""
        if known == _STRING or texts.null_count == len(texts):
            return known
        texts = call("drop_null", texts)
        known = self._with(known, texts[0].as_py())
        if known == _STRING:
            return known
        if isinstance(known, t.IntegralType):
            if all_match(texts, r"-?\d{1,18}"):
                fits = known == _INT and cast_by_arrow(texts, _INT, self._forms) is not None
                return _INT if fits else _LONG
            if all_match(texts, _NO_DECIMAL):
                return _DOUBLE
        elif known in (_DOUBLE, _DATE, _TIMESTAMP) and cast_by_arrow(texts, known, self._forms):
            return known
        for text in call("unique", texts).to_pylist():
            if (known := self._with(known, text)) == _STRING:
                break
        return known

    def _with(self, known: t.DataType, text: str) -> t.DataType:
        if known in self._parsers and self._parsers[known](text) is not None:
            return known
        kind = next((k for k, parse in self._parsers.items() if parse(text) is not None), _STRING)
        if kind == _DOUBLE and NUMBER.fullmatch(text) and "e" not in text.lower():
            _, digits, exponent = Decimal(text).as_tuple()
            if exponent == 0 and len(digits) <= _MOST_DIGITS:
                kind = t.DecimalType(len(digits), 0)
        return self.wider(known, kind)

    def wider(self, *kinds: t.DataType) -> t.DataType:
        """Dates in a pattern of their own cannot be read as timestamps."""
        is_mixed = _DATE in kinds and _TIMESTAMP in kinds
        if is_mixed and (self._forms.date not in (None, "yyyy-MM-dd") or self._forms.timestamp):
            return _STRING
        return reduce(wider, (t.NullType(), *kinds))
