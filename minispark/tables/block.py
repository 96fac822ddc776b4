"""Rows that are still Arrow columns."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from ..batch import Batch
from ..row import Row, row_maker, row_type


class TableBlock(Batch):
    """A record batch from one file, whose rows are `Row`s.

    Numbers are int64 or float64 and text is `string` wherever that keeps the Python values.
    """

    __slots__ = ("location", "row_type", "table")

    def __init__(self, table: pa.RecordBatch, location: str | None = None) -> None:
        self.table = table
        self.location = location
        self.row_type = row_type(tuple(table.schema.names))

    def __len__(self) -> int:
        return int(self.table.num_rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return TableBlock, (self.table, self.location)

    def rows(self) -> list[Row]:
        columns = map(python_values, self.table.columns)
        return list(map(self.row_type.__maker__, zip(*columns, strict=True)))

    def origin(self, row: int) -> str | None:
        return self.location


def python_values(column: pa.Array) -> list[Any]:
    """A column as Python objects: structs are `Row`s and maps are dicts, as in PySpark."""
    kind = column.type
    if pa.types.is_struct(kind) and kind.num_fields:
        make = row_maker(tuple(field.name for field in kind))
        fields = zip(*map(python_values, column.flatten()), strict=True)
        return _with_nulls(column, list(map(make, fields)))
    values: list[Any] = column.to_pylist()
    return values


def _with_nulls(column: pa.Array, values: list[Any]) -> list[Any]:
    if not column.null_count:
        return values
    valid = column.is_valid().to_pylist()
    return [value if is_valid else None for value, is_valid in zip(values, valid, strict=True)]
