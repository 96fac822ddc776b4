"""Holds rows that are still Arrow columns, and converts them to Python objects on demand."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from ...batch import Batch, Chunk, FileRows, Where
from ...columnar.arrow_compute import to_numpy
from ...row import Row, row_maker, row_type
from ...util.stored_pickles import tagged

# This metadata marks the fields of a struct that was saved from dicts or from plain tuples, so that
# it is read back as such and not as a Row.
AS_DICT = {b"minispark.python": b"dict"}
AS_TUPLE = {b"minispark.python": b"tuple"}


class TableBlock(Batch):
    """A record batch from one file, whose rows are `Row`s.

    Numbers are int64 or float64 and text is `string` wherever that keeps the Python values.
    """

    __slots__ = ("location", "row_type", "table", "where")

    def __init__(
        self, table: pa.RecordBatch, location: str | None = None, where: Where | None = None
    ) -> None:
        self.where = where
        self.table = table
        self.location = location
        self.row_type = row_type(tuple(table.schema.names))

    def __len__(self) -> int:
        return int(self.table.num_rows)

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.table.num_columns:  # Arrow's own pickle would lose the number of rows.
            return tagged("rows without columns", len(self))
        return tagged("table block", self.table, self.location)

    def rows(self) -> list[Row]:
        columns = map(python_values, self.table.columns)
        return list(map(self.row_type.__maker__, zip(*columns, strict=True)))

    def origin(self, row: int) -> str | None:
        return self.where(row) if self.where else self.location


def _without_columns(count: int) -> TableBlock:
    return TableBlock(pa.RecordBatch.from_arrays([pa.nulls(count)], [""]).select([]))


def table_chunk(names: Sequence[str], columns: Sequence[Any], location: str, where: Where) -> Chunk:
    """Returns a `TableBlock`, or a list of Rows if some column is a list and not an Arrow array."""
    if not any(isinstance(column, list) for column in columns):
        return TableBlock(pa.RecordBatch.from_arrays(columns, names), location, where)
    lists = [column if isinstance(column, list) else python_values(column) for column in columns]
    return FileRows(map(row_maker(tuple(names)), zip(*lists, strict=True)), where)


def python_values(column: pa.Array) -> list[Any]:
    """Converts a column to Python objects: structs are `Row`s and maps are dicts, as in PySpark."""
    kind = column.type
    if pa.types.is_struct(kind) and kind.num_fields:
        return _with_nulls(column, _records(column))
    if pa.types.is_map(kind):
        pairs = list(zip(*map(python_values, column.values.flatten()), strict=True))
        return _with_nulls(column, [dict(pairs[a:b]) for a, b in _bounds(column)])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        items = python_values(column.values)
        return _with_nulls(column, [items[a:b] for a, b in _bounds(column)])
    dtype = np.int64 if pa.types.is_int64(kind) else pa.types.is_float64(kind) and np.float64
    values: list[Any] = (
        to_numpy(column, dtype).tolist() if dtype and not column.null_count else column.to_pylist()
    )
    return values


def _records(column: pa.Array) -> list[Any]:
    names = tuple(field.name for field in column.type)
    tuples = zip(*map(python_values, column.flatten()), strict=True)
    marker = column.type.field(0).metadata
    if marker and marker.items() >= AS_DICT.items():
        return [dict(zip(names, values, strict=True)) for values in tuples]
    if marker and marker.items() >= AS_TUPLE.items():
        return list(tuples)
    return list(map(row_maker(names), tuples))


def _bounds(column: pa.Array) -> Iterator[tuple[int, int]]:
    return pairwise(column.offsets.to_pylist())


def _with_nulls(column: pa.Array, values: list[Any]) -> list[Any]:
    if not column.null_count:
        return values
    valid = column.is_valid().to_pylist()
    return [value if is_valid else None for value, is_valid in zip(values, valid, strict=True)]
