"""Holds the rules by which `spark.read.csv` treats padding, nulls and irregular rows."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pyarrow as pa

from ....columnar.arrow_compute import call, kernels
from .blocks import Cells, CsvBlock, Records, StandardText, strings
from .spark_syntax import SPACES, SparkCsvSyntax
from .syntax import CsvRecord

_BLANK_LINE = re.compile(rb"^[\0-\t\v- ]+$", re.M)


class SparkBlock(CsvBlock):
    """Keeps every record, and lists the irregular ones for the reader's mode to deal with."""

    _syntax: SparkCsvSyntax

    def __init__(
        self, records: Records, syntax: SparkCsvSyntax, width: int, null: str, empty: str
    ) -> None:
        super().__init__(records, syntax, width)
        self._null, self._empty = null, empty
        self._rows = 0
        self.irregular: dict[int, CsvRecord] = {}
        """The rows that have another number of fields, or irregular quotes."""

    def _standard_text(self) -> StandardText | None:
        syntax = self._syntax
        if (data := syntax.standardised(self.data)) is None:
            return None
        if syntax.has_quotes(data) and (
            self._empty
            or (any(syntax.trims) and (b"\t" in data or syntax.has_unquoted_padding(data)))
        ):
            return None
        if (self._width == 1 or syntax.sep in SPACES) and _BLANK_LINE.search(data):
            return None
        return StandardText(data, ["", self._null], not self._null, skips_empty_lines=True)

    def _checked(self, text: StandardText, columns: list[pa.Array]) -> list[pa.Array] | None:
        syntax, null = self._syntax, self._null
        if syntax.has_quotes(text.data):
            if not syntax.multi_line and len(columns[0]) < self.end_line - self.line:
                return None  # A quote may enclose a line break.
            return [_without(column, [null]) for column in columns] if null else columns
        if any(syntax.trims):
            return [_without(trimmed(column, syntax.trims), ["", null]) for column in columns]
        return columns

    def _cells(self, record: CsvRecord) -> Cells:
        null, cells = self._null.encode(), [cell or None for cell in record.cells]
        for at in record.quoted:
            cells[at] = cells[at] or self._empty.encode()
        if len(cells) != self._width or record.is_broken or record.is_open:
            self.irregular[self._rows] = record
            cells += [None] * (self._width - len(cells))
        self._rows += 1
        return [None if cell == null else cell for cell in cells] if null in cells else cells


def trimmed(texts: pa.Array, sides: tuple[bool, bool]) -> pa.Array:
    for name, applies in zip(("ascii_ltrim", "ascii_rtrim"), sides, strict=True):
        if applies:
            texts = call(name, texts, options=kernels().TrimOptions(SPACES.decode()))
    return texts


def _without(texts: pa.Array, nulls: Sequence[str]) -> pa.Array:
    options = kernels().SetLookupOptions(strings([null.encode() for null in nulls]))
    return call("if_else", call("is_in", texts, options=options), pa.nulls(1, texts.type)[0], texts)
