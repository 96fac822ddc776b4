"""Gives Spark's types to the columns that come from folders such as `year=2024`."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from ...errors import InputError
from ...io.formats.partition_columns import typed_values
from .. import types as t
from ..values.from_text import TextForms, text_parser

_TYPES = {float: t.DoubleType(), date: t.DateType(), str: t.StringType()}


def infer_type(texts: Collection[str]) -> t.DataType:
    values = list(typed_values(texts).values())
    if not values:
        return t.NullType()
    if isinstance(values[0], int):
        return t.IntegerType() if min(values) >= -(2**31) and max(values) < 2**31 else t.LongType()
    if isinstance(values[0], Decimal):
        return t.DecimalType(max(20, *(value.adjusted() + 1 for value in values)), 0)
    if isinstance(values[0], datetime):
        # Spark's pattern for folders has at most one digit after the point.
        is_finer = any(re.search(r"\.\d\d", text) for text in texts)
        return t.StringType() if is_finer else t.TimestampType()
    return _TYPES[type(values[0])]


def raw_values(texts: Sequence[str | None], field: t.StructField, zone: str) -> list[Any]:
    parse = text_parser(field.dataType, TextForms(zone))
    values = [None if text is None else parse(text) for text in texts]
    for text, value in zip(texts, values, strict=True):
        if value is None and text is not None:
            raise InputError(
                f"the folder {field.name}={text} does not hold a value of the type "
                f"{field.dataType.simpleString()}; give the column another type in the schema",
                "INVALID_PARTITION_VALUE",
            )
    return values
