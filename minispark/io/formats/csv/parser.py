"""Reads a range of a file for `csvFile`, and drops, repairs or refuses its irregular rows."""

from __future__ import annotations

import codecs
import operator
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, islice, tee

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....ports import ReadReport
from ...decoding import to_utf8
from ...filesystems.base import InputFile
from ...streams import OpenFile
from .blocks import BadRowError, Cells, CsvBlock, Records, StandardText, whole_records
from .dialect import CsvLayout
from .numbers import characters, is_number, stripped
from .options import CsvOptions
from .syntax import BROKEN_QUOTE, CsvRecord, brief, count_lines


@dataclass(frozen=True)
class ByteRange:
    """The records in the stored bytes `span`, or all of the file's if that is None."""

    file: InputFile
    layout: CsvLayout
    span: tuple[int, int] | None
    first_line: int

    def at(self, line: int) -> str:
        return f"{self.file.location}, line {self.first_line + line}"


def read_blocks(
    file: OpenFile, byte_range: ByteRange, options: CsvOptions, report: ReadReport
) -> Iterator[LayoutBlock]:
    layout, text = byte_range.layout, _text(file, byte_range, options, report)
    for records in whole_records(options.syntax(layout.sep), text):
        yield LayoutBlock(records, layout, options)


def _text(
    file: OpenFile, byte_range: ByteRange, options: CsvOptions, report: ReadReport
) -> Iterator[bytes]:
    """Yields the UTF-8 of the range, without the title and the header."""
    chunks, start, skip = None, 0, byte_range.layout.bytes_before_rows
    if byte_range.span:  # A span begins below the header.
        chunks, start, skip = file.stored_chunks(report, *byte_range.span), byte_range.span[0], 0
    for chunk in to_utf8(file, options.encoding, options.errors.permissive, report, chunks, start):
        yield chunk[skip:]
        skip = max(0, skip - len(chunk))


class LayoutBlock(CsvBlock):
    """Reads records by the layout that was found for their file."""

    def __init__(self, records: Records, layout: CsvLayout, options: CsvOptions) -> None:
        super().__init__(records, options.syntax(layout.sep), len(layout.names))
        self.repairs = Counter[str]()
        """Counts the rows that were dropped or changed, keyed by the text of the warning."""
        self.misfits: set[int] = set()
        """The rows of the columns that the reader leaves out for a value of the wrong type."""
        self._layout = layout
        self._options = options
        self._nulls = {b"", *map(str.encode, options.nulls)}
        self._header = [name.encode() for name in layout.header or ()]
        self._skips_blanks = options.skip_blank_rows is not False
        self._minds_headers = options.skip_repeated_header is not False
        self._named = [at for at, name in enumerate(layout.names) if name is not None]
        self._unnamed = [at for at, name in enumerate(layout.names) if name is None]
        self._parsed = self._syntax.records(self.data)

    def columns(self) -> list[pa.Array]:
        """Returns a string array for each of the layout's columns. Empty cells are null."""
        columns = self.split(range(self._width))
        if not self._options.multi_line and len(columns[0]) < self.end_line - self.line:
            self._refuse_stray_quotes(columns)
        return [columns[at] for at in self._named]

    def line_of(self, column: int, value: str) -> int:
        """Returns the line of the first record that has this value in that column."""
        at, wanted = self._named[column], value.encode().strip()
        # Every column asks, so `tee` keeps the records that have been parsed.
        self._parsed, records = tee(self._parsed)
        found = (r.line for r in records if at < len(r.cells) and r.cells[at].strip() == wanted)
        return self.line + next(found, 0)

    def line_of_row(self, row: int) -> int:
        """Returns the line of a row, which counts among those that are not left out."""
        rows = (record for record in self.records if self._cells(record) is not None)
        kept = (record for at, record in enumerate(rows) if at not in self.misfits)
        return self.line + next(islice(kept, row, None)).line

    def last_row(self) -> tuple[int, list[bytes]]:
        """Returns the line and the cells of the last row, assuming that it is on one line."""
        data = self.data.rstrip(b"\r\n " + self._syntax.sep)
        start = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        record = next(self._syntax.records(self.data, start), None)
        return self.end_line - count_lines(self.data[start:]), record.cells if record else []

    def _refuse_stray_quotes(self, columns: list[pa.Array]) -> None:
        """In a file that quotes nothing, two stray quotes would merge all the rows between."""
        sep, width = self._layout.sep, len(columns)
        if width < 2 or self._layout.quotes_everything:
            return
        for column in columns:
            text = characters(column)
            if sep.encode() not in text or not (b"\n" in text or b"\r" in text):
                continue
            # Such a value holds a whole row's separators for each of its line breaks.
            seps = pc.count_substring(column, sep)
            likely = pc.greater_equal(seps, width - 1)
            breaks = pc.count_substring_regex(column.filter(likely), "[\r\n]+")
            fits = pc.equal(seps.filter(likely), pc.multiply(breaks, width - 1))
            for row in pc.indices_nonzero(likely).filter(fits).to_pylist():
                value = column[row].as_py()
                if _are_rows(sep.join(c[row].as_py() or "" for c in columns), sep, width):
                    records = self._syntax.records(self.data)
                    found = (r for r in records if value.encode() in r.cells)
                    raise BadRowError(
                        self.line + next(found).line,
                        "a quote here encloses lines that each look like a row; if quotes are "
                        "ordinary characters in this file, pass quote=None, and if this is one "
                        "value, multiLine=True",
                    )

    def _standard_text(self) -> StandardText | None:
        data, layout, syntax = self.data, self._layout, self._syntax
        if layout.trims and not syntax.has_quotes(data) and len(syntax.sep) == 1:
            data = data.replace(syntax.sep + b" ", syntax.sep)
        if (layout.trims and syntax.has_unquoted_padding(data)) or not syntax.is_standard(data):
            return None
        nulls = ["", *self._options.nulls]
        return StandardText(data, nulls, layout.quotes_everything, self._skips_blanks)

    def _checked(self, text: StandardText, columns: list[pa.Array]) -> list[pa.Array] | None:
        has_strays = any(characters(columns[at]) for at in self._unnamed)
        return None if has_strays or self._may_have_rows_to_drop(columns) else columns

    def _may_have_rows_to_drop(self, columns: list[pa.Array]) -> bool:
        """Tells whether a row may be blank or repeat the header. A false alarm only costs time."""
        if not len(columns[0]):
            return False
        first = columns[0]
        if self._skips_blanks and (first.null_count or stripped(first) is not first):
            suspects = accumulate(map(_may_be_blank, columns), operator.and_)
            if all(rows.any() for rows in suspects):
                return True
        header = self._layout.header or ()
        if len(header) < 2 or not self._minds_headers:
            return False
        pairs = list(zip(header, columns, strict=False))
        if not all(name.encode() in characters(column) for name, column in pairs):
            return False
        matches = (pc.match_substring(column, name) for name, column in pairs if name)
        return bool(pc.any(reduce(pc.and_, matches)).as_py())

    def _cells(self, record: CsvRecord) -> Cells | None:
        layout, options, cells = self._layout, self._options, record.cells
        if self._skips_blanks and self._is_blank(record):
            return None
        if self._minds_headers and len(self._header) > 1 and _repeats(cells, self._header):
            if not (options.skip_repeated_header or layout.heads_numbers):
                raise BadRowError(
                    self.line + record.line,
                    "this row equals the header; pass skipRepeatedHeader=True to leave such "
                    "rows out, or skipRepeatedHeader=False to read them as records",
                )
            if not options.skip_repeated_header:
                self.repairs["repeats its header. Repeated headers left out"] += 1
            return None
        if problem := self._problem(record):
            if options.mode == "failfast":
                shown = f"\n  the row was: {brief.repr(self.text_of(record))}"
                raise BadRowError(self.line + record.line, problem + shown)
            if options.mode == "dropmalformed":
                self.repairs["has malformed rows. Rows left out"] += 1
                return None
            self.repairs["has malformed rows. Rows filled with None or cut short"] += 1
            cells = [] if record.is_broken else cells[: self._width]
        texts: Cells = [None] * self._width
        for at, text in enumerate(cells):
            is_bare = at not in record.quoted
            text = text.strip(b" ") if is_bare and layout.trims else text
            if text not in self._nulls or not (is_bare or layout.quotes_everything):
                texts[at] = text
        return texts

    def _is_blank(self, record: CsvRecord) -> bool:
        if self._layout.quotes_everything:
            return not any(record.cells)
        return not record.quoted and not b"".join(record.cells).strip(b" \t")

    def _problem(self, record: CsvRecord) -> str | None:
        count, width, fewest = len(record.cells), len(self._layout.names), self._named[-1] + 1
        if record.is_broken:
            return BROKEN_QUOTE
        if count > width or count < fewest:
            model = "header" if self._layout.header else "first row"
            way_out = "mode='dropmalformed' leaves such rows out"
            if count < width:
                way_out += ", and mode='permissive' fills them with None"
            return (
                f"this row has {count} {'field' if count == 1 else 'fields'}, but the {model} has "
                f"{fewest}; check sep={self._layout.sep!r} and the quotes, or pass over "
                f"lines above the table with skip=; {way_out}"
            )
        if any(at < count and record.cells[at].strip() for at in self._unnamed):
            return "this row has a value in a column that has no name; name it in the header"
        return None


def _are_rows(text: str, sep: str, width: int) -> bool:
    """Tells whether the lines of one record, if quotes are ignored, each look like a row."""
    rows = [line.split(sep) for line in re.split("[\r\n]+", text)]
    # A quote inside the value was doubled in the file, which shows a writer that quotes properly.
    if '"' in text or any(len(row) != width for row in rows):
        return False
    if sep not in ",;":
        return True
    # Prose has commas and semicolons, so those need more evidence than their number.
    numbers = {tuple(is_number(cell.strip()) for cell in row) for row in rows}
    return (len(numbers) == 1 and any(*numbers)) or (len(rows) > 2 and f"{sep} " not in text)


def _repeats(cells: list[bytes], header: list[bytes]) -> bool:
    return len(cells) >= len(header) and all(
        cell.removeprefix(codecs.BOM_UTF8).strip() == name
        for cell, name in zip(cells, header, strict=False)
    )


def _may_be_blank(column: pa.Array) -> np.ndarray:
    """Marks the cells that are empty, or that both begin and end with white space."""
    offsets = np.frombuffer(column.buffers()[1], np.int32, len(column) + 1)
    text = np.frombuffer(characters(column) + b" ", np.uint8)
    is_spaced = (text[offsets[:-1]] <= ord(" ")) & (text[offsets[1:] - 1] <= ord(" "))
    return np.asarray((offsets[:-1] == offsets[1:]) | is_spaced)
