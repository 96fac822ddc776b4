"""Divides a text file into records, and names the place of a record for errors."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...ports import ReadReport
from .. import lines
from ..decoding import can_cut_at_line_ends, read_mark, to_utf8
from ..splits import FileRange
from ..streams import LookAheadReport, OpenFile, changed, open_file
from .delimited import can_cut_at_delimiters, delimited_records


class Place(NamedTuple):
    """Where some records come from."""

    name: str
    unit: str
    start: object
    """This tells the pieces of one input apart."""
    lines_before: Callable[[], int] = int
    """Only an error needs this, since the earlier bytes must be read to find it."""

    def at(self, line: int) -> str:
        return f"{self.name}, {self.unit} {self.lines_before() + line + 1}"


@dataclass(frozen=True)
class Framing:
    """How a file's bytes become records of UTF-8."""

    encoding: str | None
    permissive: bool
    separator: str | None = None
    """What ends a record, if line breaks do not."""
    is_whole: bool = False
    """A file cannot be cut, because a record may span lines."""

    def can_cut(self, file: OpenFile) -> bool:
        can_cut = can_cut_at_delimiters if self.separator else is_seekable_text
        return not self.is_whole and can_cut(file, self.encoding)

    def runs(self, file: OpenFile, piece: FileRange, report: ReadReport) -> Iterator[bytes]:
        """Yields the lines of a piece as runs of UTF-8."""
        if is_seekable_text(file, self.encoding):
            chunks = lines.line_ranges(file, piece.start, piece.end, report)
        elif piece.is_whole:
            chunks = file.chunks(report)
        else:
            raise changed(file.location, "has been rewritten in another format")
        text = to_utf8(file, self.encoding, self.permissive, report, chunks, piece.start)
        return lines.runs_of(text, file.location)

    def records(
        self, file: OpenFile, piece: FileRange, report: ReadReport
    ) -> Iterator[list[bytes]]:
        if self.is_whole:
            return iter([[b"".join(to_utf8(file, self.encoding, self.permissive, report))]])
        if self.separator is None:
            return (run.split(b"\n")[:-1] for run in self.runs(file, piece, report))
        separator = self.separator.encode()
        return delimited_records(file, piece, separator, self.encoding, self.permissive, report)

    def texts(self, file: OpenFile, piece: FileRange, report: ReadReport) -> Iterator[list[str]]:
        if self.is_whole or self.separator:
            return (list(map(bytes.decode, some)) for some in self.records(file, piece, report))
        return (run.decode().split("\n")[:-1] for run in self.runs(file, piece, report))

    def place(self, piece: FileRange) -> Place:
        def lines_before() -> int:
            before = FileRange(piece.file, 0, piece.start)
            with open_file(piece.file) as file:
                return sum(map(len, self.records(file, before, LookAheadReport())))

        unit = "record" if self.separator else "line"
        return Place(piece.file.location, unit, piece.start, lines_before if piece.start else int)


def numbered(location: str, unit: str, first: int, row: int) -> str:
    """Names a row of a file that has no lines to count."""
    return f"{location}, {unit} {first + row}"


def is_seekable_text(file: OpenFile, encoding: str | None) -> bool:
    """Tells whether a task can start reading the file at the start of any line."""
    return file.is_plain and can_cut_at_line_ends(read_mark(file.head, encoding)[0])
