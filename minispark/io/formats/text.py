"""Reads the lines of text files for `textFile`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...batch import Chunk, TextBlock
from ...ports import ReadReport
from .. import lines
from ..config import STRICT
from ..decoding import can_cut_at_line_ends, read_mark, resolve_encoding, to_utf8
from ..filesystems.base import InputFile, MissingFileError
from ..hadoop_splits import HadoopSource
from ..splits import FileRange, FileSplit
from ..streams import OpenFile, changed, open_file, skipping
from .delimited import DelimitedSplit, can_cut_at_delimiters

_LONGEST_MARK = 4


@dataclass(eq=False, kw_only=True)
class DecodedSource(HadoopSource):
    """The base of sources that decode text, and so take `encoding=`."""

    encoding: str | None = None
    use_unicode: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._encoding = resolve_encoding(self.encoding, self.use_unicode)


class TextSource(DecodedSource):
    method = "textFile"

    def _split(self, pieces: Sequence[FileRange]) -> FileSplit:
        if delimiter := self._paths.config.delimiter:
            return DelimitedSplit(pieces, self._errors, self._encoding, delimiter)
        return TextSplit(pieces, self._errors, self._encoding)

    def _can_cut(self, listed: InputFile) -> bool:
        can_cut = can_cut_at_delimiters if self._paths.config.delimiter else is_seekable_text
        try:
            with open_file(listed) as file:
                return can_cut(file, self._encoding)
        except MissingFileError:
            return False  # The task that reads the file reports it or skips it.


@dataclass(eq=False)
class TextSplit(FileSplit):
    """Yields `TextBlock`s, or lists of bytes if `encoding` is None."""

    encoding: str | None

    def recipe(self) -> object:
        """The default policy is left out, so that a new setting keeps the stored keys valid."""
        return {"encoding": self.encoding} | (
            {} if self.errors == STRICT else {"errors": self.errors}
        )

    def read(self, report: ReadReport) -> Iterator[Chunk]:
        """Joins the lines of small files into one block, since each block has a fixed cost."""
        runs: list[bytes] = []
        ends: dict[int, tuple[str, int]] = {}
        size = 0
        for index, piece in enumerate(self.pieces):
            for run in self._runs(piece, report):
                runs.append(run)
                size += len(run)
                ends[index] = (piece.file.location, size)
                # The threshold is well below a full run, so a full run is never joined or copied.
                if size >= lines.RUN_BYTES * 3 // 4:
                    yield self._chunk(runs, list(ends.values()))
                    runs, ends, size = [], {}, 0
        if runs:
            yield self._chunk(runs, list(ends.values()))

    def reads(self) -> list[tuple[FileRange, object]]:
        return [(exact, None) for piece in self.pieces for exact in _bytes_of(piece)]

    def _chunk(self, runs: list[bytes], files: list[tuple[str, int]]) -> Chunk:
        data = b"".join(runs)
        return data.splitlines() if self.encoding is None else TextBlock(data, files)

    def _runs(self, piece: FileRange, report: ReadReport) -> Iterator[bytes]:
        with skipping(self.errors, report), open_file(piece.file) as file:
            yield from line_runs(file, piece, self.encoding, self.errors.permissive, report)


def line_runs(
    file: OpenFile, piece: FileRange, encoding: str | None, permissive: bool, report: ReadReport
) -> Iterator[bytes]:
    """Yields the lines of a piece as runs of UTF-8."""
    if is_seekable_text(file, encoding):
        chunks = lines.line_ranges(file, piece.start, piece.end, report)
    elif piece.is_whole:
        chunks = file.chunks(report)
    else:
        raise changed(file.location, "has been rewritten in another format")
    text = to_utf8(file, encoding, permissive, report, chunks, piece.start)
    return lines.runs_of(text, file.location)


def byte_order_mark(file: InputFile) -> FileRange:
    """Returns the bytes that may hold a byte order mark, on which every piece's rows depend."""
    return FileRange(file, 0, min(_LONGEST_MARK, file.size))


def _bytes_of(piece: FileRange) -> Iterator[FileRange]:
    """Yields the exact byte ranges that decide the lines of a piece."""
    if piece.is_whole:
        yield piece
        return
    with open_file(piece.file) as file:
        start, end = (
            (lines.next_line_start(file, offset, file.size) or file.size) if offset else 0
            for offset in (piece.start, piece.end)
        )
    if start:
        yield byte_order_mark(piece.file)
    yield FileRange(piece.file, start, end)


def is_seekable_text(file: OpenFile, encoding: str | None) -> bool:
    """Tells whether a task can start reading the file at the start of any line."""
    return file.is_plain and can_cut_at_line_ends(read_mark(file.head, encoding)[0])
