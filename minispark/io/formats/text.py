"""Reads the lines of text files for `textFile`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, islice, pairwise

from ...batch import Chunk, FileRows, TextBlock
from ...ports import ReadReport
from .. import lines
from ..config import STRICT
from ..decoding import resolve_encoding
from ..filesystems.base import InputFile, MissingFileError
from ..hadoop_splits import HadoopSource
from ..splits import FileRange, FileSplit
from ..streams import LookAheadReport, open_file, skipping
from .delimited import DelimitedSplit, can_cut_at_delimiters
from .framing import Framing, is_seekable_text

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
        framing, block = Framing(self.encoding, self.errors.permissive), _Runs()
        for piece in self.pieces:
            with skipping(self.errors, report), open_file(piece.file) as file:
                for number, run in enumerate(framing.runs(file, piece, report)):
                    block.add(run, piece, number)
                    # This is well below a full run, so a full run is never joined or copied.
                    if block.size >= lines.RUN_BYTES * 3 // 4:
                        yield block.chunk(framing)
                        block = _Runs()
        if block.size:
            yield block.chunk(framing)

    def reads(self) -> list[tuple[FileRange, object]]:
        return [(exact, None) for piece in self.pieces for exact in _bytes_of(piece)]


class _Runs:
    """The runs of one block, and where each came from."""

    def __init__(self) -> None:
        self.size = 0
        self._runs: list[bytes] = []
        self._sources: list[tuple[FileRange, int]] = []

    def add(self, run: bytes, piece: FileRange, number: int) -> None:
        self._runs.append(run)
        self._sources.append((piece, number))
        self.size += len(run)

    def chunk(self, framing: Framing) -> Chunk:
        data, ends = b"".join(self._runs), list(accumulate(map(len, self._runs)))
        where = partial(_line_at, framing, data, ends, self._sources)
        if framing.encoding is None:
            return FileRows(data.splitlines(), where)
        names = (piece.file.location for piece, _ in self._sources)
        return TextBlock(data, list(zip(names, ends, strict=True)), where)


def _line_at(
    framing: Framing, data: bytes, ends: list[int], sources: list[tuple[FileRange, int]], row: int
) -> str:
    """Counting lines costs time, so it is left until an error asks, and reads the file again."""
    for (start, end), (piece, number) in zip(pairwise([0, *ends]), sources, strict=True):
        if row < (count := data.count(b"\n", start, end)):
            with open_file(piece.file) as file:
                earlier = islice(framing.runs(file, piece, LookAheadReport()), number)
                return framing.place(piece).at(row + sum(run.count(b"\n") for run in earlier))
        row -= count
    raise IndexError(row)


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
