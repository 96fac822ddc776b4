"""Combines columns of different kinds, as the two arms of a conditional require."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..util.stored_pickles import tagged
from . import times
from .column import Column, Concatenate, ConstantColumn, NumberColumn, ObjectColumn, TupleColumn
from .indexes import Array, Index, Mask
from .strings import StringColumn

_MAX_KINDS = 100


class UnionColumn(Column):
    """A column with one part for each kind of row. Row i is the next row of `parts[tags[i]]`."""

    __slots__ = ("_within", "parts", "tags")

    def __init__(self, tags: Array, parts: Sequence[Column]) -> None:
        self.tags = tags
        self.parts = parts
        self._within: Index | None = None

    def __len__(self) -> int:
        return len(self.tags)

    @property
    def kind(self) -> Any:
        return UnionColumn

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts) + len(self)

    @property
    def children(self) -> Sequence[Column]:
        return self.parts

    def pieces(self) -> Iterator[tuple[Index, Column]]:
        """Yields the positions of each part's rows, together with the part."""
        return ((np.flatnonzero(self.tags == tag), part) for tag, part in enumerate(self.parts))

    def rows(self) -> list[Any]:
        sources = [iter(part.rows()) for part in self.parts]
        return list(map(next, map(sources.__getitem__, self.tags.tolist())))

    def take(self, rows: Index | slice) -> Column:
        if self._within is None:
            self._within = np.empty(len(self), np.intp)
            for held, part in self.pieces():
                self._within[held] = np.arange(len(part))
        tags, within = self.tags[rows], self._within[rows]
        chosen = [within.compress(tags == tag) for tag in range(len(self.parts))]
        present = [tag for tag, own in enumerate(chosen) if len(own)] or [0]
        parts = [self.parts[tag].take(chosen[tag]) for tag in present]
        if len(parts) == 1:
            return parts[0]
        if len(parts) < len(self.parts):
            tags = np.searchsorted(present, tags).astype(np.uint8)
        return UnionColumn(tags, parts)

    def packed(self) -> UnionColumn:
        return UnionColumn(self.tags, [part.packed() for part in self.parts])

    @classmethod
    def join(cls, parts: Sequence[Column], concatenate: Concatenate) -> Column:
        return concatenate(parts)

    def __reduce__(self) -> tuple[Any, ...]:
        return tagged("union", self.tags, self.parts)


def expanded(column: Column) -> Column:
    """Turns a constant other than None into an ordinary column, and leaves other columns alone."""
    if not isinstance(column, ConstantColumn) or column.value is None:
        return column
    value, length = column.value, len(column)
    if type(value) in (bool, float) or (type(value) is int and abs(value) < 2**63):
        return NumberColumn(np.full(length, value))
    if type(value) is tuple and value:
        return TupleColumn([ConstantColumn(item, length) for item in value])
    if type(value) is str and not any("\ud800" <= character <= "\udfff" for character in value):
        return StringColumn.of([value]).take(np.zeros(length, np.intp))
    if type(value) in times.CLASSES and (single := times.TimeColumn.of([value])) is not None:
        return single.take(np.zeros(length, np.intp))
    return ObjectColumn.of([value]).take(np.zeros(length, np.intp))


def concatenate(columns: Sequence[Column]) -> Column:
    columns = [column for column in columns if len(column)] or columns[:1]
    if len(columns) == 1:
        return columns[0]
    kinds = {column.kind for column in columns}
    if len(kinds) == 1 and UnionColumn not in kinds:
        return columns[0].join(columns, concatenate)
    by_kind: dict[Any, list[Column]] = {}
    tags = []
    for column in columns:
        parts = column.parts if isinstance(column, UnionColumn) else [expanded(column)]
        for part in parts:
            by_kind.setdefault(part.kind, []).append(part)
        if len(by_kind) > _MAX_KINDS:
            return ObjectColumn.of([row for column in columns for row in column.rows()])
        own = np.array([list(by_kind).index(part.kind) for part in parts], np.uint8)
        tags.append(
            own[column.tags] if isinstance(column, UnionColumn) else np.repeat(own, len(column))
        )
    joined = [
        same[0] if len(same) == 1 else same[0].join(same, concatenate) for same in by_kind.values()
    ]
    return joined[0] if len(joined) == 1 else UnionColumn(np.concatenate(tags), joined)


def interleave(pieces: Sequence[tuple[Index, Column]]) -> Column:
    """Puts each piece's rows at its positions. Together they must cover every row from 0 up."""
    together = concatenate([column for _, column in pieces])
    if len(pieces) == 1:
        return together
    is_apart = isinstance(together, UnionColumn) and len(together.parts) == len(pieces)
    if is_apart and all(_is_one_part(*piece) for piece in pieces):
        tags = np.empty(len(together), np.uint8)
        for tag, (rows, _) in enumerate(pieces):
            tags[rows] = tag
        return UnionColumn(tags, together.children)
    order = np.empty(len(together), np.intp)
    order[np.concatenate([rows for rows, _ in pieces])] = np.arange(len(together))
    return together.take(order)


def _is_one_part(rows: Index, column: Column) -> bool:
    is_rising = len(rows) > 0 and bool((rows[1:] > rows[:-1]).all())
    return is_rising and not isinstance(column, UnionColumn)


def or_else(column: Column, is_present: Mask, default: Column | None = None) -> Column:
    """Gives each absent row its default, or None. `column` has only the rows that are present."""
    if is_present.all():
        return column
    present, absent = np.flatnonzero(is_present), np.flatnonzero(~is_present)
    others = ConstantColumn(None, len(absent)) if default is None else default.take(absent)
    return interleave([(present, column), (absent, others)]) if len(present) else others


def choose(mask: Any, if_true: Column, if_false: Column) -> Column:
    if_true, if_false = expanded(if_true), expanded(if_false)
    if isinstance(if_true, NumberColumn) and isinstance(if_false, NumberColumn):  # noqa: SIM102
        if if_true.kind == if_false.kind:
            return NumberColumn(np.where(mask, if_true.data, if_false.data))
    chosen, others = np.flatnonzero(mask), np.flatnonzero(~mask)
    return interleave([(chosen, if_true.take(chosen)), (others, if_false.take(others))])
