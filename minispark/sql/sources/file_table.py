"""The table of a set of files in one format, with the columns of their partition folders."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from urllib.parse import quote

import pyarrow as pa

from ...batch import Chunk
from ...io.formats.partition_columns import PartitionValues
from ...io.paths import is_remote
from ...io.splits import FileRange, FileSplit, FixedSource
from ...io.streams import OpenFile, open_file
from ...io.types.arrow_batch import TableBlock
from ...ports import ReadReport, Source
from .. import types as t
from ..table import FILE_NAME, Condition, ParquetRanges, Table
from ..values import buffers
from ..values.arrow_types import to_arrow_type
from ..values.raw import from_raw
from . import partitions
from .format import FileFormat, Selection, check_distinct
from .inputs import Inputs

# For a smaller piece, opening its file a second time costs more than it saves.
_LEAST_LOCATED_BYTES = 4 << 20
_FILE_NAME_FIELD = t.StructField("input_file_name()", t.StringType())


@dataclass(eq=False)
class FileTable(Table):
    inputs: Inputs
    schema: t.StructType
    stored: t.StructType
    """The columns in the files. They come first in `schema`, where a folder may overrule one."""
    values: Mapping[str, tuple[Any, ...]]
    """The raw values of the partition columns for each file."""
    partition_columns: Sequence[int] = ()

    def __str__(self) -> str:
        return f"{self.inputs.format.name}({self.inputs.name})"

    @property
    def size(self) -> int:
        return self._measures[0]

    @property
    def rows(self) -> int | None:
        return self._measures[1]

    def may_skip_by(self, column: int) -> bool:
        return self.inputs.format.may_skip_by(self.schema[column].name)

    def input_files(self) -> Sequence[str]:
        return [_uri(file.location) for file in self.inputs.files]

    def take_files_of(self, other: FileTable) -> None:
        """Read the files of a later listing of the same table from now on."""
        self.__dict__ = dict(vars(other))

    def partition_values(self) -> Sequence[Any]:
        return [
            from_raw([values[at] for values in self._folders], self._type(column))
            for at, column in enumerate(self.partition_columns)
        ]

    def pruned(self, folders: Sequence[int]) -> Table:
        kept = {self._folders[at] for at in folders}
        files = [file for file in self.inputs.files if self.values[file.location] in kept]
        return replace(self, inputs=replace(self.inputs, files=files))

    def scan(
        self, columns: Sequence[int], conditions: Sequence[Condition], for_query: bool = False
    ) -> Source:
        own = set(range(len(self.stored))) - set(self.partition_columns)
        selection = Selection(
            self.stored,
            sorted(own.intersection(columns)),
            [condition for condition in conditions if condition.column in own],
        )
        fields = [(at, _FILE_NAME_FIELD if at == FILE_NAME else self.schema[at]) for at in columns]
        inputs, splits = self.inputs, []
        for pieces in inputs.shares or [[]]:
            constants = {p.file.location: self._constants(p.file.location, columns) for p in pieces}
            size = sum(piece.size_estimate for piece in pieces) * inputs.format.weight
            constants = {location: values for location, values in constants.items() if values}
            kind = _QuerySplit if for_query and not constants else TableSplit
            splits.append(
                kind(pieces, inputs.errors, inputs.format, selection, fields, constants, size)
            )
        return FixedSource(str(self), splits)

    @cached_property
    def _measures(self) -> tuple[int, int | None]:
        return self.inputs.format.measure(self.inputs)

    @cached_property
    def _folders(self) -> list[tuple[Any, ...]]:
        return list(dict.fromkeys(self.values[file.location] for file in self.inputs.files))

    def _type(self, column: int) -> pa.DataType:
        return to_arrow_type(self.schema[column].dataType)

    def _constants(self, location: str, columns: Sequence[int]) -> dict[int, Any]:
        values = dict(zip(self.partition_columns, self.values[location], strict=True))
        if FILE_NAME in columns:
            values[FILE_NAME] = _uri(location)
        return {at: value for at, value in values.items() if at in columns}


def file_table(
    inputs: Inputs,
    given: t.StructType | None,
    folders: PartitionValues,
    *,
    infers_types: bool,
    zone: str,
    fold: Callable[[str], str],
) -> FileTable:
    """`folders` holds the text of each file's partition values."""
    names = list(next(iter(folders.values()), ()))
    declared = {fold(field.name): field for field in given or ()}
    if given is None:
        stored = inputs.format.infer_schema(inputs)
    else:
        check_distinct(given.names, fold)
        stored = t.StructType([f for f in given if fold(f.name) not in map(fold, names)])
        inputs = replace(inputs, format=inputs.format.with_schema(stored))
    stored = stored.toNullable()
    check_distinct(stored.names, fold)
    fields = {fold(field.name): field for field in stored}
    columns = []
    for name in names:
        texts = [values[name] for values in folders.values()]
        kind: t.DataType = t.StringType()
        if fold(name) in declared:
            kind = declared[fold(name)].dataType
        elif infers_types:
            kind = partitions.infer_type(set(texts) - {None})
        field = fields[fold(name)] = t.StructField(name, kind)
        columns.append(partitions.raw_values(texts, field, zone))
    values = dict.fromkeys((file.location for file in inputs.files), ()) | dict(
        zip(folders, zip(*columns, strict=True), strict=True)
    )
    positions = [list(fields).index(fold(name)) for name in names]
    return FileTable(inputs, t.StructType(list(fields.values())), stored, values, positions)


@dataclass(eq=False)
class TableSplit(FileSplit):
    format: FileFormat
    selection: Selection
    fields: Sequence[tuple[int, t.StructField]]
    """The columns to yield, each with its position in the table."""
    constants: Mapping[str, Mapping[int, Any]]
    """For each file, the raw values of the columns that come from its name."""
    _size: int

    @property
    def size(self) -> int:
        return self._size

    def recipe(self) -> object:
        format = self.format.recipe(self.pieces)
        return self.errors, format, self.selection, self.fields, self.constants

    def _read_piece(
        self, file: OpenFile, piece: FileRange, report: ReadReport
    ) -> Iterator[TableBlock]:
        constants = self.constants.get(file.location, {})
        scalars = {
            at: from_raw([constants[at]], to_arrow_type(field.dataType))[0]
            for at, field in self.fields
            if at in constants
        }
        names = [field.name for _, field in self.fields]
        for count, arrays in self.format.read(file, piece, self.selection, report):
            if count:
                found = dict(zip(self.selection.columns, arrays, strict=True))
                found |= {at: pa.repeat(scalar, count) for at, scalar in scalars.items()}
                columns = [found[at] for at, _ in self.fields]
                yield TableBlock(record_batch(count, columns, names), file.location)


class _QuerySplit(TableSplit):
    """Leaves the reading to the query, if the format can say where all the rows are."""

    def read(self, report: ReadReport) -> Iterator[Chunk]:
        skips = self.errors.skips_corrupt or self.errors.skips_missing
        if (
            self.format.can_locate
            and not skips
            and self.size > _LEAST_LOCATED_BYTES * len(self.pieces)
        ):
            # The files stay open until the query is done, and are then checked for changes.
            with ExitStack() as stack:
                ranges = []
                for piece in self.pieces:
                    file = stack.enter_context(open_file(piece.file))
                    if (found := self.format.locate(file, piece, self.selection, report)) is None:
                        break
                    by_position = dict(zip(self.selection.columns, found.columns, strict=True))
                    ranges.append(
                        replace(found, columns=tuple(by_position[at] for at, _ in self.fields))
                    )
                else:
                    yield ParquetRanges(ranges)
                    return
        yield from super().read(report)


def record_batch(count: int, arrays: Sequence[pa.Array], names: Sequence[str]) -> pa.RecordBatch:
    """Unlike `from_arrays`, this keeps the number of rows when there are no columns."""
    if arrays:
        return pa.RecordBatch.from_arrays(list(arrays), list(names))
    return pa.RecordBatch.from_struct_array(buffers.structs(pa.struct([]), [], count, None))


def _uri(location: str) -> str:
    escaped = quote(location, safe="/:=@!$&'()*+,;", errors="surrogateescape")
    return escaped if is_remote(location) else f"file://{escaped}"
