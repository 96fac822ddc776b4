"""Holds the ways in which Spark's CSV grammar departs from that of `csvFile`.

The two agree on standard text, which Arrow splits. They differ where quotes are irregular:

- A quote after a space opens a field only if leading white space is ignored.
- Two quotes stand for one only if the quote is its own escape.
- If text follows a closing quote, the field keeps its quotes and ends at the next separator.
- Unless records may span lines, the end of a line closes a quote.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from .syntax import CsvRecord, CsvSyntax

SPACES = bytes(range(33))


class SparkCsvSyntax(CsvSyntax):
    """The methods take lines that end with LF. Cells come without the white space to ignore."""

    no_quotes = "quote=''"

    def __init__(
        self,
        sep: str,
        quote: str | None,
        escape: str | None,
        comment: str | None,
        multi_line: bool,
        trims: tuple[bool, bool],
    ) -> None:
        doubles = escape == quote
        super().__init__(sep, quote, None if doubles else escape, comment)
        self.multi_line, self.trims = multi_line, trims
        if not quote:
            return
        self._may_touch_quote[self.quote[0]] = doubles
        s, q, e = map(re.escape, (self.sep, self.quote, self._escape))
        stop = b"" if multi_line else rb"\n"
        space = rb"(?>(?:(?!%b)[\0-\t\v- ])*)" % s
        rest = rb"(?>(?:(?!%b)[^\n])*)" % s
        escaped = q + q if doubles else rb"%b[%b%b]?" % (e, q, e) if e else b"(?!)"
        body = b"(?>(?:[^%b%b%b]++|%b)*)" % (q, e, stop, escaped)
        closing = b"(?:(%b%b)(%b)" % (q, b"" if doubles else b"++", space)
        closing += b")" if multi_line else rb"|(?=\n))"
        # The groups are the text inside the quotes, the closing quotes, the white space after
        # them, the bare text, and the separator.
        opening = space * trims[0] + q
        self._field = re.compile(
            rb"(?:%b(%b)%b|(?!%b))(%b)(?:(%b)|\n)" % (opening, body, closing, opening, rest, s)
        )
        self._escapes = re.compile(b"%b([%b%b])" % (e or q, q, e)) if e or doubles else None

    def whole_records(self, data: bytes) -> int:
        if not self.multi_line or not self.has_quotes(data) or self.is_standard(data):
            return len(data)
        return max((record.end for record in self._lines(data, 0)), default=0)

    def is_standard(self, data: bytes) -> bool:
        if self.has_quotes(data):
            return super().is_standard(data)
        return len(self.sep) == 1 and not self._has_comments(data)

    def standardised(self, data: bytes) -> bytes | None:
        """Returns the same records as standard CSV, or None if it takes parsing to find them."""
        if self.is_standard(data):
            return data
        if not self._escape or not self.has_quotes(data) or b"\0" in data:
            return None
        # Each escaped character is hidden behind a NUL, so that the quotes that remain are real.
        escape, quote = self._escape, self.quote
        hidden = data.replace(escape * 2, b"\0e").replace(escape + quote, b"\0q")
        if not self.is_standard(hidden.replace(escape, b"e")):
            return None
        view = np.frombuffer(hidden, np.uint8)
        quotes, escaped = np.flatnonzero(view == quote[0]), np.flatnonzero(view == 0)
        if not (np.searchsorted(quotes, escaped) % 2).all():  # Outside quotes, nothing is escaped.
            return None
        return hidden.replace(b"\0e", escape).replace(b"\0q", quote * 2)

    def records(self, data: bytes, start: int = 0) -> Iterator[CsvRecord]:
        """Yields each record that is neither a comment nor a blank line."""
        return (record for record in self._lines(data, start) if record.cells)

    def _lines(self, data: bytes, start: int) -> Iterator[CsvRecord]:
        """Yields comments and blank lines too, with no cells."""
        line, trims, quote = 0, any(self.trims), self.quote
        while end := data.find(b"\n", start) + 1:
            text = data[start : end - 1]
            is_blank = not (text if self.multi_line else text.strip(SPACES))
            if is_blank or (self._comment and text.startswith(self._comment)):
                yield CsvRecord(line, start, end, [])
            elif not quote or quote not in text:
                cells = text.split(self.sep)
                yield CsvRecord(line, start, end, list(map(self._trim, cells)) if trims else cells)
            elif record := self._with_quotes(data, start, line):
                yield record
                line, end = line + data.count(b"\n", end, record.end), record.end
            else:
                return
            line, start = line + 1, end

    def _with_quotes(self, data: bytes, start: int, line: int) -> CsvRecord | None:
        cells: list[bytes] = []
        quoted, is_broken, is_open, more, end = set(), False, False, self.sep, start
        while more:
            if (match := self._field.match(data, end)) is None:
                return None
            (inside, closing, spaces, bare, more), end = match.groups(), match.end()
            if inside is None:
                cells.append(self._trim(bare))
                continue
            quoted.add(len(cells))
            if self._escapes:
                inside = self._escapes.sub(rb"\1", inside)
            if bare:
                is_broken = True
                cells.append(self._trim(self.quote + inside + closing + spaces + bare))
            else:
                is_open = closing is None
                cells.append((inside or self.quote) if is_open else inside + closing[1:])
        return CsvRecord(line, start, end, cells, quoted, is_broken, is_open)

    def _trim(self, text: bytes) -> bytes:
        text = text.lstrip(SPACES) if self.trims[0] else text
        return text.rstrip(SPACES) if self.trims[1] else text


spark_syntax_of = lru_cache(maxsize=64)(SparkCsvSyntax)
