"""Reads the rows of Parquet files for `parquetFile`, and divides files between row groups."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import pyarrow as pa

from ....batch import Chunk
from ....errors import InputError, SettingError
from ....ports import ReadReport
from ...filesystems.base import InputFile
from ...overlap import overlapped
from ...splits import FileRange, FileSource, FileSplit, divide
from ...streams import DriverReport, LookAheadReport, open_file, skipping
from ...types.arrow_batch import python_values, table_chunk
from ...types.schema import repeated
from ..common_columns import common_columns
from ..framing import numbered
from ..partition_columns import partition_values
from . import timestamps as times
from .batches import batches
from .opening import Opener, opened

_BATCH_BYTES = 2 << 20


class _Footer(NamedTuple):
    names: list[str]
    starts: list[int]
    """The offset of each row group, scaled so that the groups fill the whole file."""
    sizes: list[int]


class _RowGroups(NamedTuple):
    """The row groups of one file that a split reads, and the file's partition values."""

    file: InputFile
    row_groups: range
    constants: Mapping[str, Any]


@dataclass(eq=False, kw_only=True)
class ParquetSource(FileSource):
    method = "parquetFile"

    columns: Sequence[str] | None
    merge: bool
    drops_nanoseconds: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        columns = self.columns
        if columns is not None and (isinstance(columns, str) or not columns or repeated(columns)):
            raise SettingError(f"columns={columns!r} must be a list of distinct names")

    def splits(self) -> list[ParquetSplit]:
        files = self._paths.files()
        values = partition_values(self._paths, files)
        constants = {file: values.get(file.location, {}) for file in files}
        footers = dict.fromkeys(files, _Footer([], [], []))
        for file, footer in zip(files, overlapped(_footer, files), strict=True):
            with skipping(self._errors, DriverReport()):
                footers[file] = footer()
        names = self._names(
            {
                file.location: list(dict.fromkeys([*footer.names, *constants[file]]))
                for file, footer in footers.items()
                if footer.sizes
            }
        )

        def row_groups(piece: FileRange) -> range:
            starts = footers[piece.file].starts
            return range(bisect_left(starts, piece.start), bisect_left(starts, piece.end))

        splits = []
        for pieces in divide(
            files,
            min_partitions=self.min_partitions,
            parallelism=self.parallelism,
            can_cut=lambda file: len(footers[file].sizes) > 1,
            smallest_cell=64,
        ):
            if parts := [
                _RowGroups(p.file, g, constants[p.file]) for p in pieces if (g := row_groups(p))
            ]:
                size = sum(footers[p.file].sizes[at] for p in parts for at in p.row_groups)
                splits.append(
                    ParquetSplit(pieces, self._errors, parts, names, size, self.drops_nanoseconds)
                )
        return splits

    def _names(self, by_file: Mapping[str, list[str]]) -> list[str]:
        if self.columns is None or not by_file:
            return common_columns(by_file, merge=self.merge)
        chosen = {at: [n for n in names if n in self.columns] for at, names in by_file.items()}
        found = common_columns(chosen, merge=self.merge)
        if missing := [name for name in self.columns if name not in found]:
            known = common_columns(by_file, merge=True)
            raise InputError(f"{self._paths} has no column {missing[0]!r}; it has {known}")
        return list(self.columns)


@dataclass(eq=False)
class ParquetSplit(FileSplit):
    parts: Sequence[_RowGroups]
    names: Sequence[str]
    _size: int
    drops_nanoseconds: bool
    _zone: object = field(default_factory=times.local_zone)

    @property
    def size(self) -> int:
        return self._size

    def recipe(self) -> object:
        constants = {part.file.location: part.constants for part in self.parts if part.constants}
        return self.names, constants, self.errors, self.drops_nanoseconds, self._zone

    def read(self, report: ReadReport) -> Iterator[Chunk]:
        for part in self.parts:
            with (
                skipping(self.errors, report),
                open_file(part.file) as file,
                opened(file, report) as open_parquet,
            ):
                yield from self._chunks(part, open_parquet)

    def _chunks(self, part: _RowGroups, open_parquet: Opener) -> Iterator[Chunk]:
        # Nanoseconds, Arrow's usual unit for INT96, overflow outside the years 1677 to 2262.
        file, in_nanos = open_parquet("us"), open_parquet("ns")
        schema, nanos_schema = file.schema_arrow, in_nanos.schema_arrow
        own = set(schema.names) - part.constants.keys()
        stored = [name for name in self.names if name in own]
        int96 = [
            name for name in stored if schema.field(name).type != nanos_schema.field(name).type
        ]
        metadata = file.metadata.metadata or {}
        # Spark writes whole microseconds, so its files need no second reading to check that.
        to_check = [] if self.drops_nanoseconds or times.is_from_spark(metadata) else int96
        # Where Arrow wrote the file, its own schema says whether the times have a zone.
        instants = int96 if times.local_zone() and b"ARROW:schema" not in metadata else []
        location = part.file.location
        groups = map(file.metadata.row_group, range(part.row_groups.start))
        first = 1 + sum(group.num_rows for group in groups)
        for at in part.row_groups:
            exact = in_nanos.read_row_group(at, to_check, use_threads=False) if to_check else None
            done = 0
            for batch in batches(open_parquet, [at], stored, _BATCH_BYTES):
                columns: list[Any] = []
                for name in self.names:
                    if name not in own:
                        columns.append(pa.repeat(part.constants.get(name), len(batch)))
                        continue
                    column, what = batch.column(name), f"{location}: column {name!r}"
                    if exact is not None and name in to_check:
                        nanos = pa.concat_arrays(exact[name].slice(done, len(batch)).chunks)
                        if times.int96_has_nanoseconds(column, nanos):
                            raise times.nanoseconds_refusal(what)
                    if times.has_julian_dates(metadata):
                        times.refuse_julian_dates(column, what)
                    column = _widened(column, what, self.drops_nanoseconds)
                    is_instant = name in instants
                    columns.append(
                        times.in_local_time(python_values(column)) if is_instant else column
                    )
                done += len(batch)
                yield table_chunk(
                    self.names, columns, location, partial(numbered, location, "row", first)
                )
                first += len(batch)


def _footer(listed: InputFile) -> _Footer:
    with open_file(listed) as stored, opened(stored, LookAheadReport()) as open_parquet:
        file = open_parquet("us")
        names, metadata = file.schema_arrow.names, file.metadata
    if twice := repeated(names):
        raise InputError(f"{listed.location} has two columns named {twice[0]!r}; rename one")
    groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    # Some writers leave the file's own count of rows at 0, so the row groups are asked.
    if not any(group.num_rows for group in groups):
        return _Footer(names, [], [])
    sizes = [group.total_byte_size + 1 for group in groups]
    *starts, total = accumulate(sizes, initial=0)
    return _Footer(names, [start * listed.size // total for start in starts], sizes)


def _widened(column: pa.Array, what: str, drops_nanoseconds: bool) -> pa.Array:
    """Casts a column to the types of a `TableBlock`: int64, float64, string and microseconds."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _widened(column.dictionary_decode(), what, drops_nanoseconds)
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
        if not drops_nanoseconds:
            raise times.nanoseconds_refusal(what) from None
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
