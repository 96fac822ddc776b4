"""Writes the rows of a DataFrame as CSV, with Spark's quotes and escapes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ....columnar.arrow_compute import call
from ....io.formats.csv.spark_block import trimmed
from ... import types as t
from ...values.from_text import TextForms
from ...values.raw import from_raw, text_bytes
from ...values.to_text import constant, joined, matches, replaced, to_texts
from ..format import check_types
from ..options import Options
from .csv_dialect import CsvDialect
from .text_writer import LineStyle, TextWriter


def writing(
    options: Options, schema: t.StructType, zone: str, conf: Callable[[str, str], Any]
) -> CsvWriter:
    check_types("CSV", schema, lambda kind: isinstance(kind, t.AtomicType))
    return CsvWriter(
        LineStyle.of(options),
        schema,
        CsvDialect.of(options, is_writing=True),
        options.forms(zone),
        has_header=options.flag("header"),
        quotes_all=options.flag("quoteAll"),
        quotes_quotes=options.flag("escapeQuotes", True),
    )


@dataclass(frozen=True)
class CsvWriter(TextWriter):
    suffix = ".csv"

    schema: t.StructType
    dialect: CsvDialect
    forms: TextForms
    has_header: bool
    quotes_all: bool
    quotes_quotes: bool
    """A value with a quote in it is put in quotes."""

    def heading(self) -> list[pa.Array]:
        names = [from_raw([name], pa.string()) for name in self.schema.names]
        return [self.rows(names)] * self.has_header

    def lines(self, batch: pa.RecordBatch) -> pa.Array:
        pairs = zip(batch.columns, self.schema, strict=True)
        lines = self.rows([to_texts(column, f.dataType, self.forms) for column, f in pairs])
        # Spark writes nothing for a row that would be an empty line.
        return call("filter", lines, matches(lines, "(?s).")) if len(self.schema) == 1 else lines

    def rows(self, columns: Sequence[pa.Array]) -> pa.Array:
        cells = [self._cells(texts, is_first=not at) for at, texts in enumerate(columns)]
        return joined(*cells, sep=self.dialect.sep)

    def _cells(self, texts: pa.Array, is_first: bool) -> pa.Array:
        dialect, quote = self.dialect, self.dialect.quote or "\0"
        texts = trimmed(texts, dialect.trims)
        marks = [dialect.sep, "\n", "\r", self.style.ending[0], *[quote] * self.quotes_quotes]
        starts = [dialect.comment or "#"] * is_first
        characters = text_bytes(texts)
        cells = texts
        if self.quotes_all:
            cells = self._quoted(texts)
        elif any(mark.encode() in characters for mark in (*marks, *starts)):
            pattern = "|".join([*map(_literal, marks), *(f"^{_literal(s)}" for s in starts)])
            cells = call("if_else", matches(texts, pattern), self._quoted(texts), texts)
        is_empty = call("equal", texts, constant(""))
        if is_empty.true_count:
            cells = call("if_else", is_empty, constant(self._stand_in(dialect.empty)), cells)
        return call("coalesce", cells, constant(self._stand_in(dialect.null)))

    def _stand_in(self, text: str) -> str:
        """Return the text of a null or of an empty string. Two quotes are written as they are."""
        needs_quotes = text != '""' and (self.quotes_all or self.dialect.sep in text)
        return self._quoted(from_raw([text], pa.string()))[0].as_py() if needs_quotes else text

    def _quoted(self, texts: pa.Array) -> pa.Array:
        quote, escape = self.dialect.quote or "\0", self.dialect.escape or "\0"
        if escape != quote:
            texts = replaced(texts, escape, escape * 2)
        return joined(quote, replaced(texts, quote, escape + quote), quote)


def _literal(text: str) -> str:
    return "".join(f"\\x{{{ord(character):x}}}" for character in text)
