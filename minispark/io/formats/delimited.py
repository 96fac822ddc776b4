"""Reads text whose records end with `textinputformat.record.delimiter`, not with line breaks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ...batch import Chunk
from ...errors import InputError
from ...ports import ReadReport
from .. import lines
from ..decoding import UTF8, read_mark, to_utf8
from ..splits import FileRange, FileSplit
from ..streams import OpenFile

_PROBE_BYTES = 64 << 10


@dataclass(eq=False)
class DelimitedSplit(FileSplit):
    """Yields lists of str, or of bytes if `encoding` is None."""

    encoding: str | None
    delimiter: str

    def _read_piece(self, file: OpenFile, piece: FileRange, report: ReadReport) -> Iterator[Chunk]:
        permissive, delimiter = self.errors.permissive, self.delimiter.encode()
        for records in delimited_records(file, piece, delimiter, self.encoding, permissive, report):
            yield records if self.encoding is None else list(map(bytes.decode, records))


def delimited_records(
    file: OpenFile,
    piece: FileRange,
    delimiter: bytes,
    encoding: str | None,
    permissive: bool,
    report: ReadReport,
) -> Iterator[list[bytes]]:
    chunks, start = None, 0
    if not piece.is_whole:
        start, end = (_record_start(file, at, delimiter) for at in (piece.start, piece.end))
        chunks = file.stored_chunks(report, start, end)
    return _records(to_utf8(file, encoding, permissive, report, chunks, start), delimiter, file)


def can_cut_at_delimiters(file: OpenFile, encoding: str | None) -> bool:
    return file.is_plain and read_mark(file.head, encoding)[0] in (None, UTF8)


def _record_start(file: OpenFile, offset: int, delimiter: bytes) -> int:
    """Returns the first place from `offset` on at which a record is certain to start.

    A delimiter such as two line feeds can overlap itself, and then only a reader who began at the
    start of the file knows which match counts. A match that no earlier match overlaps always does.
    """
    if offset == 0:
        return 0
    width = len(delimiter)
    for first in range(max(offset - width, 0), file.size, _PROBE_BYTES):
        base = max(first - width + 1, 0)
        window = file.read_at(base, first - base + _PROBE_BYTES + width - 1)
        at = first - base - 1
        while (at := window.find(delimiter, at + 1)) >= 0:
            if window.find(delimiter, max(at - width + 1, 0)) == at:
                return base + at + width
    return file.size


def _records(chunks: Iterable[bytes], delimiter: bytes, file: OpenFile) -> Iterator[list[bytes]]:
    pending = bytearray()
    for chunk in chunks:
        unsearched = max(len(pending) - len(delimiter) + 1, 0)
        pending += chunk
        if pending.find(delimiter, unsearched) >= 0:
            *records, rest = bytes(pending).split(delimiter)
            pending = bytearray(rest)
            yield records
        elif len(pending) > lines.MAX_LINE_BYTES:
            raise InputError(
                f"{file.location} has a record longer than the limit of "
                f"{lines.MAX_LINE_BYTES >> 20} MiB; check textinputformat.record.delimiter"
            )
    if pending:
        yield [bytes(pending)]
