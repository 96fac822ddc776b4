"""Keeps each repeated string of a column only once, in files that the reuse store may keep."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..columnar.column import Column, ConstantColumn, ListColumn, RecordColumn, TupleColumn
from ..columnar.dictionary import DictionaryEncoder
from ..columnar.indexes import Index, offsets_of
from ..columnar.strings import StringColumn, Utf8Buffer
from ..columnar.union import UnionColumn, concatenate
from ..util.stored_pickles import tagged

_SAMPLE_ROWS = 512
_MOST_DISTINCT_IN_SAMPLE = 0.75


def compact(column: Column) -> Column:
    """Returns a column that is only fit for pickling, and comes back with the same rows."""
    if len(column) < _SAMPLE_ROWS:
        return column
    kind: Any = type(column)
    if kind is StringColumn:
        return _DictionaryStrings(column)
    if isinstance(column, TupleColumn) and kind is TupleColumn:
        return _of_fields(column)
    if isinstance(column, RecordColumn) and kind is RecordColumn and column.names:
        return RecordColumn(column.names, _of_fields(column.values), column.cls)
    if isinstance(column, UnionColumn):
        return UnionColumn(column.tags, list(map(compact, column.parts)))
    if isinstance(column, ListColumn) and kind is ListColumn:
        return ListColumn.of(compact(column.flat()), column.lengths(), column.cls)
    return column


def end_to_end(columns: Sequence[Column]) -> Column:
    """Concatenates columns that were read from such files, and still does not repeat strings."""
    columns = [column for column in columns if len(column)]
    if len({column.kind for column in columns}) == 1:
        parts: Sequence[Any] = columns
        if all(type(column) is StringColumn for column in columns):
            sizes = np.array([len(part.text.bytes) for part in parts])
            shifts = np.repeat(offsets_of(sizes)[:-1], list(map(len, parts)))
            starts = np.concatenate([part.starts for part in parts]) + shifts
            ends = np.concatenate([part.ends for part in parts]) + shifts
            return StringColumn(Utf8Buffer(*(part.text.bytes for part in parts)), starts, ends)
        if all(type(column) in (TupleColumn, RecordColumn) for column in columns):
            return columns[0].join(columns, end_to_end)
    return concatenate([ConstantColumn(None, 0), *columns])


def _of_fields(column: TupleColumn) -> TupleColumn:
    return TupleColumn(list(map(compact, column.fields)), column.cls)


class _DictionaryStrings(StringColumn):
    __slots__ = ()

    def __init__(self, strings: Any) -> None:
        super().__init__(strings.text, strings.starts, strings.ends)
        self._offsets = strings._offsets

    def take(self, rows: Index | slice) -> StringColumn:
        return _DictionaryStrings(super().take(rows))

    def __reduce__(self) -> tuple[Any, ...]:
        encoder = DictionaryEncoder()
        encoder.numbers(self.take(slice(_SAMPLE_ROWS)))
        if encoder.count > _MOST_DISTINCT_IN_SAMPLE * _SAMPLE_ROWS:
            return super().__reduce__()
        numbers = encoder.numbers(self) - 1
        distinct = encoder.strings(np.arange(1, encoder.count + 1))
        narrow = numbers.astype(np.min_scalar_type(encoder.count))
        return tagged("dictionary strings 1", distinct, narrow)


def _unpickle(distinct: StringColumn, numbers: Index) -> StringColumn:
    return distinct.take(numbers.astype(np.intp))
