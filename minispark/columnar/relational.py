"""Groups, joins and sorts columns of pairs. Rows come out in the Python lane's order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ..batch import Batch, Chunk
from ..resultiterable import ResultIterable
from .column import Column, ConstantColumn, ListColumn, ObjectColumn, TupleColumn
from .convert import SharingRows, to_column
from .dictionary import encoder_for
from .equality import first_rows, group
from .guards import Fallback
from .identity import holds_copies, holds_nan, holds_objects
from .indexes import Array, Index, batches, offsets_of, spans
from .sort import order_by_code, ranks, stable_order
from .strings import StringColumn
from .union import concatenate, interleave


def _row_size(column: Column) -> int:
    """Estimates the size of one row, as a number of small values."""
    return 1 + column.nbytes // (256 * max(1, len(column)))


def _has_identities(column: Column) -> bool:
    return holds_copies(column) or holds_nan(column)


def _field(sides: Sequence[Sequence[TupleColumn]], index: int) -> Column:
    return concatenate(
        [ConstantColumn(None, 0), *(pairs.fields[index] for side in sides for pairs in side)]
    )


def grouped(sides: Sequence[Sequence[TupleColumn]], cogroup: bool) -> Iterator[Column]:
    """Groups rows by key. Raises Fallback at once if the keys cannot be compared in bulk."""
    keys = _field(sides, 0)
    codes, firsts = group(keys)
    groups, start = [], 0
    for side in sides:
        values = _field([side], 1)
        own, start = codes[start : start + len(values)], start + len(values)
        groups.append(in_groups(values, own, len(firsts)).as_class(ResultIterable))
    result = TupleColumn([keys.take(firsts), TupleColumn(groups) if cogroup else groups[0]])
    return map(result.take, batches(np.add.reduce([each.lengths() for each in groups])))


def in_groups(values: Column, codes: Index, count: int) -> ListColumn:
    """Returns for each code the list of its values, in their order."""
    order, lengths = order_by_code(codes, count)
    return ListColumn.of(values.take(order), lengths)


def ungrouped(groups: Column) -> TupleColumn:
    """Turns (key, values) rows into a (key, value) row for each value."""
    assert isinstance(groups, TupleColumn)
    keys, lists = groups.fields
    assert isinstance(lists, ListColumn)
    return TupleColumn([keys.take(lists.owners()), lists.flat()])


def swapped(joined: Batch) -> Batch:
    """Swaps the two values of each row that `JoinTable.joined` has made."""
    column = joined.column if isinstance(joined, SharingRows) else joined
    assert isinstance(column, TupleColumn) and isinstance(column.fields[1], TupleColumn)
    result = TupleColumn([column.fields[0], TupleColumn(column.fields[1].fields[::-1])])
    if column is joined:
        return result
    return SharingRows(result, lambda: [(key, pair[::-1]) for key, pair in joined.rows()])


class JoinTable:
    """The build side of a hash join. It raises Fallback if keys cannot be compared in bulk."""

    def __init__(self, held: Sequence[TupleColumn], may_change: bool = True) -> None:
        """`may_change` says that a function may change the values that it is given."""
        self._may_change = may_change
        keys = _field([held], 0)
        self._encoder = encoder_for(keys)
        if self._encoder and isinstance(keys, StringColumn):
            codes = self._encoder.numbers(keys) - 1
            firsts = first_rows(codes)
        else:
            codes, firsts = group(keys)
        # One more group, which is empty, stands for every key that is not here.
        order, self._counts = order_by_code(codes, len(firsts) + 1)
        self.keys = keys.take(firsts).packed()
        self._values = _field([held], 1).take(order)
        self._row_size = _row_size(self._values)
        self._starts = offsets_of(self._counts)
        self._has_identities = _has_identities(self._values)
        self._objects: Column | None = None
        """The table's values as objects, once any function has been given one of them."""

    def matches(self, streamed: Sequence[TupleColumn]) -> Index:
        """Returns the number of each row's key, or `len(keys)` if it is not in the table."""
        keys = [pairs.fields[0] for pairs in streamed]
        strings = [column for column in keys if isinstance(column, StringColumn)]
        if self._encoder and keys and len(strings) == len(keys):
            numbers = np.concatenate([self._encoder.numbers(s, adding=False) for s in strings])
            return np.where(numbers, numbers - 1, len(self.keys))
        codes, _ = group(concatenate([self.keys, *keys]))
        return np.minimum(codes[len(self.keys) :], len(self.keys))

    def joined(self, pairs: TupleColumn, matches: Index, keeps_unmatched: bool) -> Iterator[Chunk]:
        """Yields (key, (streamed value, held value)) rows."""
        for batch in batches(self._counts[matches] * max(self._row_size, _row_size(pairs))):
            streamed, codes = pairs.take(batch), matches[batch]
            pair_up = partial(self._paired, codes=codes, keeps_unmatched=keeps_unmatched)
            if not len(codes) or not (keeps_unmatched or self._counts[codes].any()):
                continue
            if self._objects is not None and self._may_change:
                yield self._as_objects(streamed, pair_up)
            elif self._has_identities or (
                self._counts[codes].max(initial=0) > 1 and _has_identities(streamed)
            ):
                make = partial(self._as_objects, streamed, pair_up)
                yield SharingRows(pair_up(streamed, self._values), make)
            else:
                yield pair_up(streamed, self._values)

    def _as_objects(
        self, streamed: TupleColumn, pair_up: Callable[[TupleColumn, Column], TupleColumn]
    ) -> list[Any]:
        """Builds joined rows in which a repeated value is one object, as in the Python lane."""
        if self._has_identities and self._objects is None:
            self._objects = ObjectColumn.of(self._values.rows())
        objects = TupleColumn([ObjectColumn.of(field.rows()) for field in streamed.fields])
        return pair_up(objects, self._values if self._objects is None else self._objects).rows()

    def _paired(
        self, streamed: TupleColumn, held: Column, codes: Index, keeps_unmatched: bool
    ) -> TupleColumn:
        counts = self._counts[codes]
        others = held.take(spans(self._starts[codes], counts))
        if keeps_unmatched and not counts.all():
            is_matched = np.repeat(counts > 0, np.maximum(counts, 1))
            alone, counts = np.flatnonzero(~is_matched), np.maximum(counts, 1)
            nones = ConstantColumn(None, len(alone))
            others = interleave([(np.flatnonzero(is_matched), others), (alone, nones)])
        if not (counts == 1).all():
            streamed = streamed.take(np.repeat(np.arange(len(counts)), counts))
        return TupleColumn([streamed.fields[0], TupleColumn([streamed.fields[1], others])])

    def rest(self, wanted: Index) -> Iterator[Chunk]:
        """Yields (key, (None, held value)) rows for the keys with these numbers."""
        return self.joined(
            TupleColumn([self.keys.take(wanted), ConstantColumn(None, len(wanted))]), wanted, False
        )


class Product:
    """Pairs each of some rows with each of the others, as columns wherever that is exact."""

    def __init__(self, rows: list[Any], others: list[Any]) -> None:
        self._rows = rows
        self._others = others
        self._is_exposed = False
        """Whether a function has been given the objects, and so may have changed them."""

    def chunks(self) -> Iterator[Chunk]:
        left, right, start = to_column(self._rows), to_column(self._others), 0
        if left and right and not holds_objects(both := TupleColumn([left, right])):
            width = len(right)
            for batch in batches(np.full(len(left), width * max(map(_row_size, both.fields)))):
                if self._is_exposed and holds_copies(both):
                    break
                own, count = np.arange(len(left))[batch], batch.stop - batch.start
                sides = (
                    left.take(np.repeat(own, width)),
                    right.take(np.tile(np.arange(width), count)),
                )
                yield SharingRows(TupleColumn(sides), partial(self._objects, batch))
                start = batch.stop
        yield product(self._rows[start:], self._others)

    def _objects(self, batch: slice) -> list[Any]:
        self._is_exposed = True
        return list(product(self._rows[batch], self._others))


def sorted_by_first(
    columns: Sequence[Column], ascending: bool, order: Callable[[Array, bool], Index] | None = None
) -> TupleColumn:
    """Sorts tuples by their first field. Raises Fallback unless that has a total order."""
    rows = concatenate(columns)
    if not isinstance(rows, TupleColumn):
        raise Fallback
    return rows.take((order or stable_order)(ranks(rows.fields[0]), ascending))
