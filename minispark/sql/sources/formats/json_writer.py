"""Writes each row of a DataFrame as a JSON object on a line."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ... import types as t
from ...values.from_text import TextForms
from ...values.json import to_json
from ..format import check_types
from ..options import Options
from .text_writer import LineStyle, TextWriter


def writing(
    options: Options, schema: t.StructType, zone: str, conf: Callable[[str, str], Any]
) -> JsonWriter:
    check_types(
        "JSON",
        schema,
        lambda kind: (
            not isinstance(
                getattr(kind, "keyType", None),
                t.StructType | t.ArrayType | t.MapType | t.BinaryType,
            )
        ),
    )
    options.only("pretty", "false")
    usual = conf("spark.sql.jsonGenerator.ignoreNullFields", "true")
    keeps_nulls = not options.flag("ignoreNullFields", usual)
    return JsonWriter(LineStyle.of(options), schema, options.forms(zone), keeps_nulls)


@dataclass(frozen=True)
class JsonWriter(TextWriter):
    suffix = ".json"

    schema: t.StructType
    forms: TextForms
    keeps_nulls: bool

    def lines(self, batch: pa.RecordBatch) -> pa.Array:
        return to_json(batch.to_struct_array(), self.schema, self.forms, self.keeps_nulls)
