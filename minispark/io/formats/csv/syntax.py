"""Finds where the records and the fields of CSV text end.

Arrow parses the rows. This module does what Arrow cannot: it cuts text between records, tells
whether Arrow would read the text correctly, and splits the records that need a closer look.

A quote opens a field only at its start, after any spaces; elsewhere it is an ordinary character.
The patterns use atomic groups because possessive groups are faulty before Python 3.11.5.
"""

from __future__ import annotations

import re
import reprlib
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

MAX_RECORD_BYTES = 64 << 20
BROKEN_QUOTE = (
    "text follows a closing quote; if a backslash escapes quotes in this file, pass escape='\\\\', "
    "and if quotes are ordinary characters, quote=None"
)
_QUICK_TRIES = 16
_LINE_END = rb"(?:\r\n|\n|\r)"

brief = reprlib.Repr()
brief.maxstring = 120


class CsvRecord(NamedTuple):
    line: int
    """The number of lines between the start of the parsing and this record."""
    start: int
    end: int
    cells: list[bytes]
    """The fields, without their quotes but with their spaces."""
    quoted: Collection[int] = ()
    """The positions of the fields that were in quotes."""
    is_broken: bool = False
    """Text follows a closing quote."""
    is_open: bool = False
    """The line ends inside quotes."""


class CsvSyntax:
    """The grammar of a file. The methods take bytes that begin with a record and end a line."""

    no_quotes = "quote=None"
    """The option that makes quotes ordinary characters."""

    def __init__(
        self, sep: str, quote: str | None, escape: str | None, comment: str | None
    ) -> None:
        self.sep = sep.encode()
        self.quote = (quote or "").encode()
        self._escape = (escape or "").encode()
        self._comment = (comment or "").encode()
        s, q, e = map(re.escape, (self.sep, self.quote, self._escape))
        pad = b"" if self.sep.startswith(b" ") else b" *+"
        bare = rb"[^%b\r\n]*+" % s if len(self.sep) == 1 else rb"(?>(?:(?!%b)[^\r\n])*)" % s
        opening = pad + q if q else b"(?!)"
        escaped = b"%b%b|%b." % (q, q, e) if e else q + q
        plain = b"[^%b%b]*+" % (q, e) if q else b""
        body = b"%b(?>(?:(?:%b)%b)*)" % (plain, escaped, plain) if q else b""
        field = b"(?>%b%b%b|(?!%b))%b" % (opening, body, q, opening, bare)
        comment_line = re.escape(self._comment) + rb"[^\r\n]*+" if comment else b"(?!)"
        record = b"(?>%b|%b(?>(?:%b%b)*))%b" % (comment_line, field, s, field, _LINE_END)
        self._records = re.compile(b"(?>(?:%b)*)" % record, re.S)
        self._simple_line = re.compile(rb"(?:%b|([^%b\r\n]*+))%b" % (comment_line, q, _LINE_END))
        self._field = re.compile(
            b"(?:%b(%b)%b|(?!%b))(%b)(?:(%b)|%b)" % (opening, body, q, opening, bare, s, _LINE_END),
            re.S,
        )
        self._escapes = re.compile(b"%b(%b)|%b([%b%b])" % (q, q, e, q, e)) if q and e else None
        self._may_touch_quote = np.zeros(256, bool)
        self._may_touch_quote[list(self.sep + self.quote + b"\r\n")] = True

    def blocks(self, chunks: Iterable[bytes]) -> Iterator[tuple[bytes, bool]]:
        """Regroups chunks into blocks, and tells of each whether it ends between records.

        Only the last may not: its quote is never closed, or it exceeds `MAX_RECORD_BYTES`.
        """
        pending: list[bytes] = []
        size = retry_at = 0
        for chunk in chunks:
            pending.append(chunk)
            if (size := size + len(chunk)) < retry_at:
                continue
            data = b"".join(pending)
            if cut := self.whole_records(data[: whole_lines(data)]):
                yield data[:cut], True
            pending, size = [data[cut:]], size - cut
            if size > MAX_RECORD_BYTES:
                yield pending[0], False
                return
            # Doubling keeps the search for the end of a very long record linear.
            retry_at = 0 if cut else min(2 * size, MAX_RECORD_BYTES + 1)
        data = with_line_end(b"".join(pending))
        if cut := self.whole_records(data):
            yield data[:cut], True
        if cut < len(data):
            yield data[cut:], False

    def whole_records(self, data: bytes) -> int:
        """Returns the number of bytes before the record, if any, whose quote is left open."""
        if not self.has_quotes(data) or self.is_standard(data):
            return len(data)
        # Usually only the last record is unfinished. Counting quotes backwards finds its start,
        # which spares the slow pattern all the records before it.
        end, quotes = len(data), 0
        for _ in range(_QUICK_TRIES):
            start = whole_lines(data, data.rfind(self.quote, 0, end) + 1)
            quotes, end = quotes + data.count(self.quote, start, end), start
            if not end or quotes % 2:
                break
        match = self._records.match(data, end if end and self.is_standard(data[:end]) else 0)
        assert match is not None
        return match.end()

    def is_standard(self, data: bytes) -> bool:
        """Tells whether the text follows RFC 4180, so that Arrow finds the same fields."""
        if len(self.sep) > 1 or (self._escape and self._escape in data) or self._has_comments(data):
            return False
        if not self.has_quotes(data):
            return True
        view = np.frombuffer(data, np.uint8)
        quotes = np.flatnonzero(view == self.quote[0])
        # Position -1 is the last line break, which stands in for the one before the data.
        return len(quotes) % 2 == 0 and bool(
            self._may_touch_quote[view[quotes[::2] - 1]].all()
            and self._may_touch_quote[view[quotes[1::2] + 1]].all()
        )

    def records(self, data: bytes, start: int = 0) -> Iterator[CsvRecord]:
        """Yields each record that is not a comment, and stops at a quote that is never closed."""
        line, end, next_field = 0, start, self._field.match
        while (start := end) < len(data):
            if simple := self._simple_line.match(data, start):  # A comment, or has no quotes.
                end = simple.end()
                if simple[1] is not None:
                    yield CsvRecord(line, start, end, simple[1].split(self.sep))
                line += 1
                continue
            cells: list[bytes] = []
            quoted, is_broken, more = set(), False, self.sep
            while more:
                if (match := next_field(data, end)) is None:
                    return
                (inside, bare, more), end = match.groups(), match.end()
                if inside is not None:
                    quoted.add(len(cells))
                    is_broken |= bool(bare.strip())
                cells.append(bare if inside is None else self._unescape(inside))
            yield CsvRecord(line, start, end, cells, quoted, is_broken)
            line += len(data[start:end].splitlines())

    def without_quoted(self, data: bytes) -> bytes:
        """Returns the data with a single quote in place of each quoted value."""
        return self.quote.join(data.split(self.quote)[::2]) if self.quote else data

    def has_unquoted_padding(self, data: bytes) -> bool:
        """Tells whether an unquoted field begins or ends with a space."""
        if b" " not in data:
            return False
        data = self.without_quoted(data)
        pairs = (self.sep + b" ", b" " + self.sep, b" \n", b"\n ", b" \r", b"\r ")
        return data.startswith(b" ") or any(pair in data for pair in pairs)

    def has_quotes(self, data: bytes) -> bool:
        return bool(self.quote) and self.quote in data

    def _unescape(self, text: bytes) -> bytes:
        if self._escapes:
            return self._escapes.sub(rb"\1\2", text)
        return text.replace(self.quote * 2, self.quote)

    def _has_comments(self, data: bytes) -> bool:
        comment = self._comment
        return bool(comment) and (
            data.startswith(comment) or b"\n" + comment in data or b"\r" + comment in data
        )


syntax_of = lru_cache(maxsize=64)(CsvSyntax)


def row_too_long() -> str:
    return (
        f"this row is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB; "
        "if that is because a quote is never closed, close it or pass quote=None"
    )


def count_lines(data: bytes) -> int:
    if len(data) < 4096:  # NumPy counts faster, but takes longer to start.
        lines = data.count(b"\n")
    else:
        lines = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
    return lines + data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else lines


def whole_lines(data: bytes, end: int | None = None) -> int:
    """Returns the number of bytes in whole lines. A final CR does not count: LF may follow it."""
    end = len(data) if end is None else end
    feed = data.rfind(b"\n", 0, end)
    return max(feed, data.rfind(b"\r", feed + 1, max(end - 1, 0))) + 1


def with_line_end(data: bytes) -> bytes:
    return data if not data or data.endswith((b"\n", b"\r")) else data + b"\n"
