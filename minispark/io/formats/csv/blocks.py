"""Reads CSV text as blocks of whole records, and splits each block into columns of text.

`csvFile` and `spark.read.csv` both read in this way. They differ in what they make of padding,
blank rows and malformed rows, and each says so in a subclass of `CsvBlock`.
"""

from __future__ import annotations

import codecs
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from pyarrow import csv

from ....errors import InputError
from .syntax import MAX_RECORD_BYTES, CsvRecord, CsvSyntax, count_lines, row_too_long

# Python splits a block of this size in less time than Arrow's reader takes to start.
_TINY_BLOCK_BYTES = 1024

Cells = list[bytes | None]


class _Source(Protocol):
    def at(self, line: int) -> str: ...


class BadRowError(Exception):
    """A row cannot be read. `line` counts from the start of the range that a task was given.

    A task may not know how many lines precede its range, so `explained` adds them later.
    """

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(line, problem)
        self.line = line
        self.problem = problem

    def explained(self, source: _Source) -> InputError:
        return InputError(f"{source.at(self.line)}: {self.problem}")


class OpenQuoteError(BadRowError):
    """The range ends inside quotes."""


class Records(NamedTuple):
    """The text of whole records, and the number of lines before its start and before its end."""

    data: bytes
    line: int
    end_line: int

    def after(self, offset: int) -> Records:
        return Records(
            self.data[offset:], self.line + count_lines(self.data[:offset]), self.end_line
        )


def whole_records(syntax: CsvSyntax, chunks: Iterable[bytes]) -> Iterator[Records]:
    """Yields the text in blocks that end between records, however its chunks are cut."""
    line = 0
    for data, is_whole in syntax.blocks(chunks):
        if not is_whole and len(data) > MAX_RECORD_BYTES:
            raise BadRowError(line, row_too_long())
        if not is_whole:
            raise OpenQuoteError(
                line,
                "a quote in this row is never closed; either the file is cut short, or quotes "
                f"are ordinary characters in it and it needs {syntax.no_quotes}",
            )
        yield (records := Records(data, line, line + count_lines(data)))
        line = records.end_line


class StandardText(NamedTuple):
    """Records that follow RFC 4180, and how Arrow is to read them."""

    data: bytes
    nulls: Sequence[str]
    quoted_nulls: bool
    skips_empty_lines: bool


class CsvBlock:
    """Splits whole records into columns of text: by Arrow, unless it might misread them."""

    def __init__(self, records: Records, syntax: CsvSyntax, width: int) -> None:
        self.data, self.line, self.end_line = records
        self._syntax = syntax
        self._width = width

    def split(self, wanted: Sequence[int]) -> list[pa.Array]:
        """Returns a string array for each of the `wanted` positions, of which there must be one."""
        if (columns := self._by_arrow(wanted)) is not None:
            return columns
        rows = [cells for cells in map(self._cells, self.records) if cells is not None]
        return [strings([row[at] for row in rows]) for at in wanted]

    @cached_property
    def records(self) -> list[CsvRecord]:
        return list(self._syntax.records(self.data))

    def text_of(self, record: CsvRecord) -> str:
        return self.data[record.start : record.end].decode().rstrip("\r\n")

    def _standard_text(self) -> StandardText | None:
        """Returns what Arrow can read in place of the block, if there is such a text."""
        raise NotImplementedError

    def _checked(self, text: StandardText, columns: list[pa.Array]) -> list[pa.Array] | None:
        """Completes the columns that Arrow found, or returns None if they may be wrong."""
        raise NotImplementedError

    def _cells(self, record: CsvRecord) -> Cells | None:
        """Returns a text or None for each column; or None, if the record is to be left out."""
        raise NotImplementedError

    def _by_arrow(self, wanted: Sequence[int]) -> list[pa.Array] | None:
        text, syntax = self._standard_text(), self._syntax
        # Arrow would drop a byte order mark from the first value.
        if text is None or text.data.startswith(codecs.BOM_UTF8):
            return None
        is_tiny = len(text.data) <= _TINY_BLOCK_BYTES and not syntax.has_quotes(text.data)
        columns = (_split_plain if is_tiny else _split)(text, syntax, self._width, wanted)
        return None if columns is None else self._checked(text, columns)


def _split(
    text: StandardText, syntax: CsvSyntax, width: int, wanted: Sequence[int]
) -> list[pa.Array] | None:
    """Returns None unless every row has `width` fields."""
    names = list(map(str, range(width)))
    try:
        # The streaming reader starts much faster than `read_csv`, which matters for small files.
        table = csv.open_csv(
            pa.BufferReader(text.data),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text.data) + 1),
            csv.ParseOptions(
                delimiter=syntax.sep.decode(),
                quote_char=syntax.quote.decode() or False,
                newlines_in_values=True,
                ignore_empty_lines=text.skips_empty_lines,
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[at] for at in wanted],
                null_values=text.nulls,
                strings_can_be_null=True,
                quoted_strings_can_be_null=text.quoted_nulls,
                check_utf8=False,
            ),
        ).read_all()
    except pa.ArrowInvalid:
        return None
    return [
        c.chunk(0) if c.num_chunks == 1 else pa.concat_arrays([pa.nulls(0, c.type), *c.chunks])
        for c in table.columns
    ]


def _split_plain(
    text: StandardText, syntax: CsvSyntax, width: int, wanted: Sequence[int]
) -> list[pa.Array] | None:
    """Does the work of `_split` for a text with no quotes."""
    lines = (line for line in text.data.splitlines() if line or not text.skips_empty_lines)
    rows, nulls = [line.split(syntax.sep) for line in lines], set(map(str.encode, text.nulls))
    if set(map(len, rows)) != {width}:
        return None
    return [strings([None if row[at] in nulls else row[at] for row in rows]) for at in wanted]


def strings(cells: Cells) -> pa.Array:
    """Builds a string array from its buffers, because `pyarrow.array` would import pandas."""
    texts = [cell or b"" for cell in cells]
    offsets = np.array([0, *accumulate(map(len, texts))], np.int32)
    valid = np.packbits(np.array([cell is not None for cell in cells], bool), bitorder="little")
    buffers = list(map(pa.py_buffer, (valid, offsets, b"".join(texts))))
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)
