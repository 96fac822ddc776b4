"""Holds dicts and `Counter`s whose keys differ from row to row, as lists of keys and of values."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from ....columnar.column import (
    Column,
    Concatenate,
    ConstantColumn,
    ListColumn,
    NumberColumn,
    RecordColumn,
    TupleColumn,
)
from ....columnar.fixed_lists import FixedListColumn
from ....columnar.guards import Fallback, Mutation, fall_back_if
from ....columnar.indexes import Index, spans
from ....columnar.strings import StringColumn
from ....columnar.union import expanded, interleave
from ....util.stored_pickles import tagged
from ... import primitives
from ...primitives import Listed, Method
from .dispatch import apply, build, constant, kernel, truth
from .lists import add_in_order
from .searching import distinct, search
from .sequences import as_lists, lists_of

_MAX_FIELDS = 62


class MappingColumn(Column):
    def __init__(self, keys: ListColumn, values: ListColumn, cls: Any, factory: Any = None) -> None:
        """No row of `keys` has an item twice. Only a `defaultdict` has a `factory`."""
        self.keys = keys.as_class(tuple)
        self.values = values.as_class(tuple)
        self.cls = cls
        self.factory = factory

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def kind(self) -> Any:
        return MappingColumn, self.cls, self.factory

    @property
    def children(self) -> Sequence[Column]:
        return self.keys, self.values

    @property
    def makes_mutable_rows(self) -> bool:
        return True

    @property
    def recipe(self) -> tuple[object, Sequence[Column]] | None:
        return None if self.factory else (self.cls.__name__, self.children)

    def rows(self) -> list[Any]:
        keys, values = (lists.as_class(list).rows() for lists in (self.keys, self.values))
        dicts = map(dict, map(zip, keys, values))
        make = partial(self.cls, self.factory) if self.factory else self.cls
        return list(dicts if self.cls is dict else map(make, dicts))

    def take(self, rows: Index | slice) -> MappingColumn:
        return MappingColumn(self.keys.take(rows), self.values.take(rows), self.cls, self.factory)

    def packed(self) -> MappingColumn:
        return MappingColumn(self.keys.packed(), self.values.packed(), self.cls, self.factory)

    @classmethod
    def join(cls, parts: Sequence[Self], concatenate: Concatenate) -> MappingColumn:
        keys = ListColumn.join([part.keys for part in parts], concatenate)
        values = ListColumn.join([part.values for part in parts], concatenate)
        return MappingColumn(keys, values, parts[0].cls, parts[0].factory)

    def __reduce__(self) -> tuple[Any, ...]:
        return tagged("mappings", self.keys, self.values, self.cls, self.factory)


@kernel(Counter, first=ListColumn | TupleColumn | StringColumn)
def _counter(items: Column, /) -> Column:
    lists, copies = as_lists(items).without_repeats()
    found = distinct(lists)
    keys = ListColumn.of(lists.flat().take(found.firsts), found.lengths)
    values = ListColumn.of(NumberColumn(found.counts), found.lengths)
    return MappingColumn(keys, values, Counter).take(copies)


@kernel(primitives.tallied, first=ListColumn)
def _tallied(
    keys: ListColumn, terms: Column, cls: Column, factory: Column, zero: Column, /
) -> Column:
    found, added, start = distinct(keys), as_lists(terms).flat(), constant(zero, type)
    totals: Column
    if start is list:
        totals = ListColumn(added.take(found.order), found.starts, found.starts + found.counts)
    elif not len(added):
        totals = NumberColumn(found.counts.astype(start))
    else:
        added = expanded(added)
        if not isinstance(added, NumberColumn) or added.data.dtype.kind == "b":
            raise Fallback
        fall_back_if((np.isnan(added.data) | (np.signbit(added.data) & (added.data == 0))).any())
        entries = np.repeat(np.arange(len(found.counts)), found.counts)
        in_order = added.take(found.order[spans(found.starts, found.counts)])
        totals = add_in_order(ConstantColumn(start(), len(found.counts)), entries, in_order)
    return MappingColumn(
        ListColumn.of(keys.flat().take(found.firsts), found.lengths),
        ListColumn.of(totals, found.lengths),
        constant(cls, type),
        constant(factory, type, type(None)),
    )


@kernel(dict, first=ListColumn)
def _of_pairs(lists: ListColumn, /) -> Column | None:
    if (records := _as_records(lists)) is not None:
        return records
    lists, copies = lists.without_repeats()
    pairs = lists.flat()
    if not len(pairs):
        return MappingColumn(lists, lists, dict).take(copies)
    if not isinstance(pairs, TupleColumn) or len(pairs.fields) != 2:
        return None
    found = distinct(ListColumn.of(pairs.fields[0], lists.lengths()))
    keys = ListColumn.of(pairs.fields[0].take(found.firsts), found.lengths)
    values = ListColumn.of(pairs.fields[1].take(found.lasts), found.lengths)
    return MappingColumn(keys, values, dict).take(copies)


@kernel(primitives.make_dict)
def _display(*keys_and_values: Column) -> Column | None:
    pairs = zip(keys_and_values[::2], keys_and_values[1::2], strict=True)
    return _of_pairs(lists_of(list(map(TupleColumn, pairs))))


def _as_records(lists: ListColumn) -> Column | None:
    """Makes records if every row has the same keys, as when a header is zipped with fields."""
    lengths = lists.lengths()
    if not 0 < lengths[0] <= _MAX_FIELDS or (lengths != lengths[0]).any():
        return None
    operands: list[Column] = []
    for pairs in map(lists.item, range(lengths[0])):
        if not isinstance(pairs, TupleColumn) or len(pairs.fields) != 2:
            return None
        keys = pairs.fields[0]
        first = ConstantColumn(keys.row(0), len(keys))
        is_alike = isinstance(keys, StringColumn) and truth(apply(operator.eq, [keys, first])).all()
        operands += first if is_alike else keys, pairs.fields[1]
        if not isinstance(operands[-2], ConstantColumn):
            return None
    return build(primitives.make_dict, operands)


@kernel(primitives.STORE_EACH, first=MappingColumn)
def _store_each(mappings: MappingColumn, keys: Column, values: Column, /) -> Column:
    keys = as_lists(keys)
    positions, counts = search(mappings.keys, keys.flat(), keys.owners())
    fall_back_if(not counts.all())
    indexes = ListColumn.of(NumberColumn(positions), keys.lengths())
    stored = apply(primitives.STORE_EACH, [mappings.values.as_class(list), indexes, values])
    return MappingColumn(mappings.keys, as_lists(stored), mappings.cls, mappings.factory)


@kernel(dict, first=MappingColumn)
def _as_dicts(mappings: MappingColumn, /) -> Column:
    return MappingColumn(mappings.keys, mappings.values, dict)


@kernel("copy", first=MappingColumn)
def _copy(mappings: MappingColumn, /) -> Column:
    return mappings


@kernel(list, Listed(Method("keys")), first=MappingColumn)
def _keys(mappings: MappingColumn, /) -> Column:
    return mappings.keys.as_class(list)


@kernel(Listed(Method("values")), first=MappingColumn)
def _values(mappings: MappingColumn, /) -> Column:
    return mappings.values.as_class(list)


@kernel(Listed(Method("items")), first=MappingColumn)
def _items(mappings: MappingColumn, /) -> Column:
    return apply(Listed(zip), [mappings.keys, mappings.values])


def _on_keys(function: Any, mappings: MappingColumn, /, **named: Column) -> Column:
    return apply(function, [mappings.keys, *named.values()], tuple(named))


_function: Any
for _function in (len, bool, min, max, sorted, sum, tuple):
    kernel(_function, first=MappingColumn)(partial(_on_keys, _function))


@kernel("most_common", first=MappingColumn)
def _most_common(counters: MappingColumn, n: Column | None = None, /) -> Column:
    count, rows = constant(n, int, type(None)), len(counters)
    fall_back_if(counters.cls is not Counter or (count or 0) < 0)
    operands = [_items(counters), counters.values, ConstantColumn(True, rows)]
    ordered = apply(primitives.sort_by, operands)
    return apply(operator.getitem, [ordered, ConstantColumn(slice(count), rows)])


@kernel(operator.contains, first=MappingColumn)
def _contains(mappings: MappingColumn, key: Column, /) -> Column:
    return NumberColumn(search(mappings.keys, key, np.arange(len(key)))[1] > 0)


@kernel(operator.getitem, first=MappingColumn)
def _getitem(mappings: MappingColumn, key: Column, /) -> Column:
    try:
        positions, counts = search(mappings.keys, key, np.arange(len(key)))
        fall_back_if((counts == 0) & (mappings.cls is not Counter))
    except Fallback:
        if mappings.factory:  # The look-up may add the key.
            raise Mutation from None
        raise
    return _items_or(mappings.values, positions, counts, ConstantColumn(0, len(key)))


@kernel("get", first=MappingColumn)
def _get(mappings: MappingColumn, key: Column, default: Column | None = None, /) -> Column:
    positions, counts = search(mappings.keys, key, np.arange(len(key)))
    default = ConstantColumn(None, len(key)) if default is None else default
    return _items_or(mappings.values, positions, counts, default)


def _items_or(values: ListColumn, positions: Index, counts: Index, default: Column) -> Column:
    found, missing = np.flatnonzero(counts), np.flatnonzero(counts == 0)
    items = values.take(found).item(positions[found])
    return interleave([(found, items), (missing, default.take(missing))])


def _by_varying_key(function: Any, records: RecordColumn, key: Column, /, *rest: Column) -> Any:
    if records.cls is not dict or isinstance(key, ConstantColumn):
        return None
    names = FixedListColumn([ConstantColumn(name, 1) for name in records.names])
    keys = names.as_class(tuple).take(np.zeros(len(key), np.intp))
    mappings = MappingColumn(keys, FixedListColumn(records.values.fields), dict)
    return apply(function, [mappings, key, *rest])


for _function in (operator.getitem, operator.contains, Method("get")):
    kernel(_function, first=RecordColumn)(partial(_by_varying_key, _function))
