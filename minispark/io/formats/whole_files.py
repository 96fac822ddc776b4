"""Reads whole files and fixed-length records: `wholeTextFiles`, `binaryFiles`, `binaryRecords`."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

from ...batch import Chunk
from ...errors import InputError, SettingError
from ...ports import ReadReport
from ..decoding import to_utf8
from ..filesystems.base import InputFile
from ..hadoop_splits import BLOCK_BYTES, HadoopSource, combine, cut
from ..listing import InputPaths
from ..paths import Paths, uri_of
from ..splits import FileRange, FileSplit
from ..streams import LookAheadReport, OpenFile, open_file, skipping
from .text import DecodedSource

MAX_FILE_BYTES = 2 << 30
# Past this much, the rest of a file is measured before it is held.
_UNCHECKED_BYTES = 64 << 20
_CHUNK_BYTES = 1 << 20
# These are the defaults with which Spark groups binary files into partitions.
_OPEN_COST_BYTES = 4 << 20
_MAX_PARTITION_BYTES = 128 << 20


class WholeTextSource(DecodedSource):
    method = "wholeTextFiles"

    def _split(self, pieces: Sequence[FileRange]) -> FileSplit:
        return WholeTextSplit(pieces, self._errors, self._encoding)

    def _partitions(self) -> list[list[FileRange]]:
        return combine(self._files, -(-sum(file.size for file in self._files) // self._wanted))


class BinaryFilesSource(HadoopSource):
    method = "binaryFiles"

    def _split(self, pieces: Sequence[FileRange]) -> FileSplit:
        return BinaryFilesSplit(pieces, self._errors)

    def _partitions(self) -> list[list[FileRange]]:
        cost = sum(file.size + _OPEN_COST_BYTES for file in self._files)
        share = cost // max(self.parallelism, self._wanted)
        return combine(self._files, min(_MAX_PARTITION_BYTES, max(_OPEN_COST_BYTES, share)))


class BinaryRecordsSource(HadoopSource):
    def __init__(self, path: Paths | InputPaths, record_length: int, *, parallelism: int) -> None:
        super().__init__(path, min_partitions=0, parallelism=parallelism)
        self._record_length = self._smallest_cell = operator.index(record_length)
        if self._record_length < 1:
            raise SettingError(f"recordLength must be at least 1, not {record_length}")

    def __str__(self) -> str:
        return f"binaryRecords({self._paths}, {self._record_length})"

    def _split(self, pieces: Sequence[FileRange]) -> FileSplit:
        return BinaryRecordsSplit(pieces, self._errors, self._record_length)

    def _can_cut(self, listed: InputFile) -> bool:
        return True

    def _partitions(self) -> list[list[FileRange]]:
        length = self._record_length
        for file in self._files:
            if file.size % length:
                raise InputError(
                    f"{file.location} has {file.size} bytes, which is not a whole number of "
                    f"{length}-byte records; check recordLength and that the file is complete"
                )
        return cut(self._files, max(BLOCK_BYTES // length, 1) * length, self._can_cut)


class BinaryFilesSplit(FileSplit):
    """Yields a `(URI, content)` row for each file. Small files share a list."""

    def recipe(self) -> object:
        return super().recipe(), [piece.file.location for piece in self.pieces]

    def read(self, report: ReadReport) -> Iterator[list[tuple[str, str | bytes]]]:
        rows: list[tuple[str, str | bytes]] = []
        size = 0
        for piece in self.pieces:
            with skipping(self.errors, report), open_file(piece.file) as file:
                _check_size(file, file.size)
                content = self._content(file, report)
                rows.append((uri_of(file.location), content))
                size += len(content)
            if size >= _CHUNK_BYTES:
                yield rows
                rows, size = [], 0
        if rows:
            yield rows

    def _content(self, file: OpenFile, report: ReadReport) -> str | bytes:
        report.add_input_bytes(file.size)
        return file.read_at(0, file.size)


@dataclass(eq=False)
class WholeTextSplit(BinaryFilesSplit):
    encoding: str | None

    def _content(self, file: OpenFile, report: ReadReport) -> str | bytes:
        content = bytearray()
        read = partial(to_utf8, file, self.encoding, self.errors.permissive)
        # Decoding can at most triple a file's size, but nothing bounds what decompressing does.
        is_checked = file.codec is None and 3 * file.size <= MAX_FILE_BYTES
        for chunk in read(report):
            content += chunk
            if not is_checked and len(content) > min(_UNCHECKED_BYTES, MAX_FILE_BYTES):
                for size in accumulate(map(len, read(LookAheadReport()))):
                    _check_size(file, size)
                is_checked = True
        return bytes(content) if self.encoding is None else content.decode()


@dataclass(eq=False)
class BinaryRecordsSplit(FileSplit):
    record_length: int

    def reads(self) -> list[tuple[FileRange, object]]:
        return [(self._aligned(piece), None) for piece in self.pieces]

    def _aligned(self, piece: FileRange) -> FileRange:
        """Moves both ends of a piece forward to the start of a record."""
        start, end = (at + -at % self.record_length for at in (piece.start, piece.end))
        return FileRange(piece.file, start, end)

    def _read_piece(self, file: OpenFile, piece: FileRange, report: ReadReport) -> Iterator[Chunk]:
        if file.is_transcoded:
            raise InputError(
                f"{file.location} is stored gzip-encoded, so its records have no offsets; "
                "read it with binaryFiles, or upload it without that encoding"
            )
        length, (_, start, end) = self.record_length, self._aligned(piece)
        for data in file.stored_chunks(report, start, end, max(1, _CHUNK_BYTES // length) * length):
            yield [data[at : at + length] for at in range(0, len(data), length)]


def _check_size(file: OpenFile, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{file.location} holds more than the {MAX_FILE_BYTES >> 30} GiB that one row may; "
            "read it in parts with textFile or binaryRecords"
        )
