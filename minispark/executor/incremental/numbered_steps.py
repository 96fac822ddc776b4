"""Rewrites steps so that each row they make says which input row it came from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...batch import Batch, Chunk, Stream, rows_of
from ...columnar.column import Column, NumberColumn, TupleColumn
from ...columnar.convert import SharingRows
from ...columnar.indexes import Index
from ...plan.steps import Kind, RewrittenStep, Step


def on_numbered_rows(step: Step) -> Step:
    """Returns a step that takes and gives (number, row) pairs."""
    kind, function = _on_values(step.kind, step.function)
    return RewrittenStep(kind, function, step.site, step)


def _on_values(kind: Kind, function: Callable[[Any], Any]) -> tuple[Kind, Callable[[Any], Any]]:
    match kind:
        case Kind.MAP:
            return Kind.MAP_VALUES, function
        case Kind.FLAT_MAP:
            return Kind.FLAT_MAP_VALUES, function
        case Kind.FILTER:
            return Kind.FILTER, lambda pair: function(pair[1])
        case Kind.KEY_BY:
            return Kind.MAP_VALUES, lambda row: (function(row), row)
        case Kind.MAP_VALUES:
            return Kind.MAP_VALUES, lambda row: (row[0], function(row[1]))
        case Kind.FLAT_MAP_VALUES:
            return Kind.FLAT_MAP_VALUES, lambda row: ((row[0], v) for v in function(row[1]))
    raise AssertionError(f"{kind} does not take a row at a time")


def numbered(batch: Sequence[Batch | list[Any]]) -> Stream:
    """Yields (number, row) pairs, numbered from 0."""
    first = 0
    for piece in batch:
        yield _numbered(piece, first)
        first += len(piece)


def _numbered(piece: Batch | list[Any], first: int) -> Batch | list[Any]:
    def objects() -> list[Any]:
        return list(enumerate(rows_of(piece), first))

    numbers = NumberColumn(np.arange(first, first + len(piece)))
    if isinstance(piece, SharingRows):
        return SharingRows(TupleColumn([numbers, piece.column]), objects)
    return TupleColumn([numbers, piece]) if isinstance(piece, Column) else objects()


def split_numbers(pairs: Column | None) -> tuple[Index, Column | None]:
    """Returns the numbers and the rows, or no rows if the pairs have no column for each."""
    match pairs:
        case TupleColumn(fields=[NumberColumn(data=numbers), rows]):
            return numbers, rows
    return np.zeros(0, np.intp), None


def without_numbers(pairs: Chunk) -> Chunk:
    return pairs.fields[1] if isinstance(pairs, TupleColumn) else [r for _, r in rows_of(pairs)]
