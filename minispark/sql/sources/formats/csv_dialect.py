"""Holds the options that reading and writing CSV share, and splits text into columns by them."""

from __future__ import annotations

import codecs
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from ....columnar.arrow_compute import call, kernels
from ....io.formats.csv.arrow_split import split_columns
from ....io.formats.csv.spark_syntax import SparkCsvSyntax, spark_syntax_of
from ....io.formats.csv.syntax import CsvRecord, count_lines
from ...values.datetime_text import SPACES
from ...values.raw import from_raw
from ..options import Options

_ESCAPED = {"t": "\t", "b": "\b", "f": "\f", "u0000": "\0", '"': '"', "'": "'", "\\": "\\"}
_BLANK_LINE = re.compile(rb"^[\0-\t\v- ]+$", re.M)


@dataclass(frozen=True)
class CsvDialect:
    sep: str
    quote: str | None
    escape: str | None
    comment: str | None
    multi_line: bool
    trims: tuple[bool, bool]
    """Whether white space is ignored before a value, and after it."""
    null: str
    empty: str

    @classmethod
    def of(cls, options: Options, *, is_writing: bool) -> CsvDialect:
        sep = options.text("sep", "delimiter", default=",")
        parts = re.findall(r"\\(u0000|.?)|(.)", sep, re.S)
        if not sep or any(not plain and name not in _ESCAPED for name, plain in parts):
            raise options.invalid("sep", r"some text, in which \t is a tab and \\ a backslash", sep)
        sep = "".join(plain or _ESCAPED[name] for name, plain in parts)
        quote, escape = options.character("quote", '"'), options.character("escape", "\\")
        if {*sep} & {"\r", "\n", quote}:
            raise options.invalid("sep", "free of quotes and line breaks", sep)
        options.only("charToEscapeQuoteEscaping", *([escape] if escape and escape != quote else []))
        leading = options.flag("ignoreLeadingWhiteSpace", is_writing)
        return cls(
            sep,
            quote,
            escape,
            options.character("comment", None),
            not is_writing and options.flag("multiLine"),
            (leading, options.flag("ignoreTrailingWhiteSpace", is_writing)),
            options.text("nullValue", default=""),
            options.text("emptyValue", default='""' * is_writing),
        )

    @property
    def syntax(self) -> SparkCsvSyntax:
        return spark_syntax_of(
            self.sep, self.quote, self.escape, self.comment, self.multi_line, self.trims
        )

    def trimmed(self, texts: pa.Array) -> pa.Array:
        for name, applies in zip(("ascii_ltrim", "ascii_rtrim"), self.trims, strict=True):
            texts = call(name, texts, options=kernels().TrimOptions(SPACES)) if applies else texts
        return texts


class CsvColumns:
    """Splits whole records into columns of text: by Arrow, unless it might misread them."""

    def __init__(self, data: bytes, dialect: CsvDialect, width: int, wanted: Sequence[int]) -> None:
        self._data, self._dialect = data, dialect
        self.irregular: dict[int, CsvRecord] = {}
        """The rows that have another number of fields, or irregular quotes."""
        # With no columns named, Arrow would convert them all.
        texts = self._by_arrow(width, wanted or [0])
        self.count = len(self.records) if texts is None else len(texts[0])
        self.texts = self._by_python(width, wanted) if texts is None else texts[: len(wanted)]

    @cached_property
    def records(self) -> list[CsvRecord]:
        return list(self._dialect.syntax.records(self._data))

    def text_of(self, record: CsvRecord) -> str:
        return self._data[record.start : record.end - 1].decode()

    def _by_arrow(self, width: int, wanted: Sequence[int]) -> list[pa.Array] | None:
        dialect, syntax = self._dialect, self._dialect.syntax
        if (data := syntax.standardised(self._data)) is None:
            return None
        has_quotes, trims = syntax.has_quotes(data), any(dialect.trims)
        if (
            data.startswith(codecs.BOM_UTF8)
            or (has_quotes and dialect.empty)
            or (has_quotes and trims and (b"\t" in data or syntax.has_unquoted_padding(data)))
            or ((width == 1 or dialect.sep in SPACES) and _BLANK_LINE.search(data))
        ):
            return None
        with suppress(pa.ArrowInvalid):
            columns = split_columns(
                data,
                width,
                wanted,
                sep=dialect.sep,
                quote=dialect.quote,
                nulls=["", dialect.null],
                quoted_nulls=not dialect.null,
                skips_empty_lines=True,
            )
            if has_quotes and not dialect.multi_line and len(columns[0]) < count_lines(data):
                return None  # A quote may enclose a line break.
            if has_quotes:
                return [_without(c, [dialect.null]) for c in columns] if dialect.null else columns
            if trims:
                return [_without(dialect.trimmed(c), ["", dialect.null]) for c in columns]
            return columns
        return None

    def _by_python(self, width: int, wanted: Sequence[int]) -> list[pa.Array]:
        null, empty = self._dialect.null.encode(), self._dialect.empty.encode()
        rows = []
        for row, record in enumerate(self.records):
            cells: list[bytes | None] = [cell or None for cell in record.cells]
            for at in record.quoted:
                cells[at] = cells[at] or empty
            if len(cells) != width or record.is_broken or record.is_open:
                self.irregular[row] = record
                cells += [None] * (width - len(cells))
            rows.append(cells)
        columns = ([None if row[at] == null else row[at] for row in rows] for at in wanted)
        return [from_raw(column, pa.string()) for column in columns]


def _without(texts: pa.Array, nulls: Sequence[str]) -> pa.Array:
    options = kernels().SetLookupOptions(from_raw(nulls, pa.string()))
    return call("if_else", call("is_in", texts, options=options), pa.nulls(1, texts.type)[0], texts)
