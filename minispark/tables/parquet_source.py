"""The rows of Parquet files: `parquetFile`."""

from __future__ import annotations

import io
import re
import shutil
import tempfile
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import accumulate, takewhile
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from ..batch import Chunk
from ..errors import InputError, SettingError
from ..files.grid import FileSource, Piece, PieceSplit
from ..files.opening import OpenFile, Unreported, open_file
from ..files.paths import Paths
from ..files.stores import InputFile
from ..ports import ReadReport
from .block import TableBlock
from .columns import common_columns
from .schema import repeated

_BATCH_BYTES = 2 << 20
_MOST_BATCH_ROWS = 64 << 10
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class _Footer(NamedTuple):
    names: list[str]
    starts: list[int]
    """Where each row group falls, as if the file held nothing else."""
    sizes: list[int]


class _Part(NamedTuple):
    file: InputFile
    row_groups: range
    constants: Mapping[str, Any]


class ParquetSource(FileSource):
    def __init__(
        self,
        path: Paths,
        *,
        min_partitions: int | None,
        parallelism: int,
        columns: Sequence[str] | None,
        merge: bool,
    ) -> None:
        if columns is not None and (isinstance(columns, str) or not columns or repeated(columns)):
            raise SettingError(f"columns={columns!r} must be a list of distinct names")
        super().__init__(path, min_partitions=min_partitions, parallelism=parallelism)
        self._columns = columns
        self._merge = merge

    def __str__(self) -> str:
        return f"parquetFile({self._paths})"

    def splits(self) -> list[ParquetSplit]:
        files = self._paths.files()
        footers = {file: _footer(file) for file in files}
        constants = _folder_columns(files, str(self._paths))
        names = self._names(
            {
                file.location: list(dict.fromkeys([*footer.names, *constants[file]]))
                for file, footer in footers.items()
                if footer.sizes
            }
        )

        def row_groups(piece: Piece) -> range:
            starts = footers[piece.file].starts
            return range(bisect_left(starts, piece.start), bisect_left(starts, piece.end))

        splits = []
        for pieces in self._divide(files, lambda f: len(footers[f].sizes) > 1, smallest_cell=64):
            if parts := [
                _Part(p.file, g, constants[p.file]) for p in pieces if (g := row_groups(p))
            ]:
                size = sum(footers[p.file].sizes[at] for p in parts for at in p.row_groups)
                splits.append(ParquetSplit(pieces, parts, names, size))
        return splits

    def _names(self, by_file: Mapping[str, list[str]]) -> list[str]:
        if self._columns is None or not by_file:
            return common_columns(by_file, merge=self._merge)
        chosen = {at: [n for n in names if n in self._columns] for at, names in by_file.items()}
        found = common_columns(chosen, merge=self._merge)
        if missing := [name for name in self._columns if name not in found]:
            known = common_columns(by_file, merge=True)
            raise InputError(f"{self._paths} has no column {missing[0]!r}; it has {known}")
        return list(self._columns)


class ParquetSplit(PieceSplit):
    def __init__(
        self, pieces: Sequence[Piece], parts: Sequence[_Part], names: Sequence[str], size: int
    ) -> None:
        super().__init__(pieces)
        self.parts = parts
        self.names = names
        self._size = size

    @property
    def size(self) -> int:
        return self._size

    def recipe(self) -> object:
        return self.names, [part.constants for part in self.parts]

    def read(self, report: ReadReport) -> Iterator[Chunk]:
        for part in self.parts:
            location = part.file.location
            with _opened(part.file, report) as file:
                stored = [name for name in self.names if name in file.schema_arrow.names]
                for at in part.row_groups:
                    group = file.metadata.row_group(at)
                    rows = group.num_rows * _BATCH_BYTES // max(group.total_byte_size, 1)
                    rows = max(1, min(rows, _MOST_BATCH_ROWS))
                    for batch in file.iter_batches(rows, [at], stored, use_threads=False):
                        columns = [
                            _widened(batch.column(name), f"{location}: column {name!r}", report)
                            if name in stored
                            else pa.repeat(part.constants.get(name), len(batch))
                            for name in self.names
                        ]
                        yield TableBlock(pa.RecordBatch.from_arrays(columns, self.names), location)


def _footer(listed: InputFile) -> _Footer:
    with _opened(listed, Unreported()) as file:
        names, metadata = file.schema_arrow.names, file.metadata
    if twice := repeated(names):
        raise InputError(f"{listed.location} has two columns named {twice[0]!r}; rename one")
    if not metadata.num_rows:
        return _Footer(names, [], [])
    sizes = [metadata.row_group(at).total_byte_size + 1 for at in range(metadata.num_row_groups)]
    *starts, total = accumulate(sizes, initial=0)
    return _Footer(names, [start * listed.size // total for start in starts], sizes)


def _folder_columns(files: Sequence[InputFile], given: str) -> dict[InputFile, dict[str, Any]]:
    """The columns that Hive's layout keeps in folder names, such as `year=2024`, below `given`."""
    named = set(re.split(r"[/,]", given))
    found: dict[InputFile, dict[str, Any]] = {}
    for file in files:
        found[file] = {}
        folders = takewhile(lambda f: "=" in f and f not in named, file.location.split("/")[-2::-1])
        for folder in reversed(list(folders)):
            name, _, value = folder.partition("=")
            found[file][unquote(name)] = None if value == _HIVE_NULL else unquote(value)
    for name in {name for values in found.values() for name in values}:
        holders = [values for values in found.values() if values.get(name) is not None]
        if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", values[name]) for values in holders):
            for values in holders:
                values[name] = int(values[name])
    return found


def _widened(column: pa.Array, what: str, report: ReadReport) -> pa.Array:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _widened(column.dictionary_decode(), what, report)
    with suppress(pa.ArrowInvalid):  # A uint64 may not fit.
        if pa.types.is_integer(kind):
            return column.cast(pa.int64())
        if pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
            return column.cast(pa.string())
    if pa.types.is_floating(kind):
        return column.cast(pa.float64())
    if (coarser := _in_microseconds(kind)) == kind:
        return column
    try:
        return column.cast(coarser)
    except pa.ArrowInvalid:
        report.warn(f"{what} has nanoseconds, which Python's times cannot hold; they are dropped")
        return column.cast(coarser, safe=False)


def _in_microseconds(kind: pa.DataType) -> pa.DataType:
    def inner(field: pa.Field) -> pa.Field:
        return field.with_type(_in_microseconds(field.type))

    if getattr(kind, "unit", None) == "ns":
        if pa.types.is_timestamp(kind):
            return pa.timestamp("us", kind.tz)
        return pa.time64("us") if pa.types.is_time(kind) else pa.duration("us")
    if pa.types.is_struct(kind):
        return pa.struct(map(inner, kind))
    if pa.types.is_map(kind):
        return pa.map_(inner(kind.key_field), inner(kind.item_field))
    if pa.types.is_large_list(kind):
        return pa.large_list(inner(kind.value_field))
    return pa.list_(inner(kind.value_field)) if pa.types.is_list(kind) else kind


@contextmanager
def _opened(listed: InputFile, report: ReadReport) -> Iterator[pq.ParquetFile]:
    with ExitStack() as stack:
        file = stack.enter_context(open_file(listed))
        source: Any = _Seekable(file, report)
        if not file.head.startswith(b"PAR") and file.codec:
            # The footer comes last, so a file that was compressed whole has to be unpacked first.
            source = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file.stream(report), source)
        try:
            yield pq.ParquetFile(
                source, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
            )
        except (InputError, MemoryError):
            raise
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                f"{listed.location} is not a Parquet file, or is damaged ({str(error).strip()}); "
                "copy it again or leave it out of the input"
            ) from None


class _Seekable(io.RawIOBase):
    def __init__(self, file: OpenFile, report: ReadReport) -> None:
        self._file = file
        self._report = report
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        data = self._file.read_at(self._position, self._file.size if size < 0 else size)
        self._position += len(data)
        self._report.add_input_bytes(len(data))
        return data
