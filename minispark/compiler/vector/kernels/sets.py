"""Holds sets as the lists of their members, and has the kernels that need no order.

The order of a set depends on hashes and on how the set was built. So a column also remembers the
operation that made it, and Python repeats that whenever the sets, or an unusual order, are needed.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from itertools import chain
from typing import Any, Self

import numpy as np

from ....columnar.column import (
    Column,
    Concatenate,
    ConstantColumn,
    ListColumn,
    NumberColumn,
    TupleColumn,
)
from ....columnar.convert import from_rows
from ....columnar.equality import is_key
from ....columnar.guards import Fallback, fall_back_if
from ....columnar.indexes import Index, Mask, offsets_of
from ....columnar.native import set_order
from ....columnar.strings import StringColumn
from ....columnar.union import expanded
from ....util.stored_pickles import tagged
from ... import primitives
from ...primitives import Method
from .dispatch import apply, constant, kernel, truth
from .searching import distinct, search
from .sequences import as_lists, count_in_each, lists_of

# A loop that goes on combining sets would otherwise repeat all its earlier operations each time.
_MAX_DEPTH = 4


class SetColumn(Column):
    def __init__(
        self, members: ListColumn, cls: Any, make: Callable[..., Any], operands: Sequence[Column]
    ) -> None:
        """`members` has no item twice in a row, and `make` gives a set from a row of `operands`."""
        self.members = members.as_class(tuple)
        self.cls = cls
        self._make = make
        self.operands = operands

    @classmethod
    def of(cls, members: ListColumn, row_class: Any) -> SetColumn:
        """Returns the sets that adding these distinct members one by one would give."""
        return cls(members, row_class, row_class, [])

    def __len__(self) -> int:
        return len(self.members)

    @property
    def kind(self) -> Any:
        return SetColumn, self.cls, self._make

    @property
    def children(self) -> Sequence[Column]:
        return (self.members,)

    @property
    def makes_mutable_rows(self) -> bool:
        return self.cls is set

    @cached_property
    def in_order(self) -> ListColumn:
        """The members in the order of iteration."""
        sets, copies = self, np.arange(len(self))
        if not self.operands:
            members, copies = self.members.without_repeats()
            sets = SetColumn.of(members, self.cls)
            if _knows_order() and _has_plain_hashes(members.flat()):
                return _arranged(members).take(copies)
        items = from_rows(list(chain.from_iterable(sets.rows())))
        return ListColumn.of(items, sets.members.lengths()).take(copies)

    def rows(self) -> list[Any]:
        operands = self.operands or [self.members.as_class(list)]
        return list(map(self._make, *(operand.rows() for operand in operands)))

    def take(self, rows: Index | slice) -> SetColumn:
        operands = [operand.take(rows) for operand in self.operands]
        return SetColumn(self.members.take(rows), self.cls, self._make, operands)

    def packed(self) -> SetColumn:
        operands = [operand.packed() for operand in self.operands]
        return SetColumn(self.members.packed(), self.cls, self._make, operands)

    @classmethod
    def join(cls, parts: Sequence[Self], concatenate: Concatenate) -> SetColumn:
        members = ListColumn.join([part.members for part in parts], concatenate)
        operands = list(map(concatenate, zip(*(part.operands for part in parts), strict=True)))
        return SetColumn(members, parts[0].cls, parts[0]._make, operands)

    def __reduce__(self) -> tuple[Any, ...]:
        # Unpickling a set adds its members in their order of iteration.
        return tagged("sets", self.in_order, self.cls)


def _has_plain_hashes(items: Column) -> bool:
    return len(items) > 0 and _exact_kind(items) is not None


def _arranged(members: ListColumn) -> ListColumn:
    """Returns the members in the order of sets to which they have been added one by one."""
    items, lengths = members.flat(), members.lengths()
    hashes = expanded(apply(hash, [items]))
    assert isinstance(hashes, NumberColumn)
    table, order = np.full(8 * int(lengths.max()) + 8, -1), np.empty(len(items) + 1, np.intp)
    set_order.arrange(hashes.data, offsets_of(lengths), table, order)
    return ListColumn.of(items.take(order[:-1]), lengths)


@cache
def _knows_order() -> bool:
    """Tells whether this Python still lays out its sets as every release since 3.7 has."""
    lengths = np.array([4, 5, 18, 19, 77, 400])
    items = NumberColumn(np.arange(lengths.sum()) ** 3 * -1_000_008)
    members = ListColumn.of(items, lengths)
    return _arranged(members).rows() == [list(set(row)) for row in members.rows()]


def _distinct_items(lists: ListColumn) -> ListColumn:
    lists, copies = lists.without_repeats()
    found = distinct(lists)
    return ListColumn.of(lists.flat().take(found.firsts), found.lengths).take(copies)


def _made_of(cls: type, items: Column, /) -> Column:
    # A set that is made from a set or a dict is laid out differently.
    fall_back_if(isinstance(items, ConstantColumn) and type(items.value) not in (list, tuple, str))
    return SetColumn.of(_distinct_items(as_lists(items)), cls)


for _cls in (set, frozenset):
    kernel(_cls, first=ListColumn | TupleColumn | StringColumn | ConstantColumn)(
        partial(_made_of, _cls)
    )


@kernel(primitives.make_set)
def _display(*items: Column) -> Column:
    return _made_of(set, lists_of(items))


@kernel(list, first=SetColumn)
def _list(sets: SetColumn, /) -> Column:
    return sets.in_order


def _on_members(function: Any, sets: SetColumn, /, **named: Column) -> Column | None:
    # Other members may round differently, or fail to compare, in another order.
    needs_order = function in (min, max, sorted, sum) and not _exact_kind(sets.members.flat())
    members = sets.in_order if needs_order else sets.members
    return apply(function, [members, *named.values()], tuple(named))


_function: Any
for _function in (len, bool, all, any, min, max, sorted, sum):
    kernel(_function, first=SetColumn)(partial(_on_members, _function))


@kernel(tuple, first=SetColumn)
def _tuple(sets: SetColumn, /) -> Column:
    return apply(tuple, [sets.in_order])


@kernel(operator.contains, first=SetColumn)
def _contains(sets: SetColumn, wanted: Column, /) -> Column:
    return NumberColumn(search(sets.members, wanted, np.arange(len(sets)))[1] > 0)


def _exact_kind(items: Column) -> Any:
    """Returns a type or a tuple of them, or None if items may be equal and yet differ."""
    if isinstance(items, TupleColumn) and items.cls is tuple:
        kinds = tuple(map(_exact_kind, items.fields))
        return None if None in kinds else kinds
    if isinstance(items, NumberColumn):
        return int if items.data.dtype.kind == "i" else None
    return str if isinstance(items, StringColumn) else None


def _members_of(column: Column, function: Any) -> ListColumn:
    """A method takes any iterable, whereas an operator takes only sets."""
    if isinstance(column, SetColumn):
        return column.members
    if not isinstance(function, Method) or not isinstance(column, ListColumn):
        raise Fallback
    fall_back_if(len(column.flat()) and not is_key(column.flat()))
    return column


def _is_in(members: ListColumn, other: Column, function: Any) -> Mask:
    """Tells for each of `members.flat()` whether the other operand's row has it."""
    items = members.flat()
    if not isinstance(other, ConstantColumn):
        return search(_members_of(other, function), items, members.owners())[1] > 0
    known = ConstantColumn(constant(other, set, frozenset), len(items))
    return truth(apply(operator.contains, [known, items])) if len(items) else np.zeros(0, bool)


def _filtered(members: ListColumn, mask: Mask) -> ListColumn:
    return ListColumn.of(members.flat().where(mask), count_in_each(members, mask))


def _derived(members: ListColumn, cls: Any, function: Any, operands: list[Column]) -> Column:
    fall_back_if(max(map(_depth, operands)) >= _MAX_DEPTH)
    return SetColumn(members, cls, function, operands)


def _depth(column: Column) -> int:
    if isinstance(column, SetColumn):
        return 1 + max(map(_depth, column.operands), default=0)
    return max(map(_depth, column.children), default=0)


def _difference(function: Any, left: SetColumn, right: Column, /) -> Column:
    members = _filtered(left.members, ~_is_in(left.members, right, function))
    return _derived(members, left.cls, function, [left, right])


def _intersection(function: Any, left: Column, right: Column, /) -> Column | None:
    own, other = (left, right) if isinstance(left, SetColumn) else (right, left)
    if not isinstance(own, SetColumn) or not isinstance(left, SetColumn | ConstantColumn):
        return None
    cls = left.cls if isinstance(left, SetColumn) else type(constant(left, set, frozenset))
    members = _filtered(own.members, _is_in(own.members, other, function))
    # Of two equal members, such as 1 and 1.0, the result may have either.
    if len(items := members.flat()):
        if isinstance(other, ConstantColumn):
            fall_back_if(set(map(type, other.value)) != {_exact_kind(items)})
        else:
            others = other.members if isinstance(other, SetColumn) else as_lists(other)
            fall_back_if(not _exact_kind(items) or _exact_kind(items) != _exact_kind(others.flat()))
    return _derived(members, cls, function, [left, right])


def _union(function: Any, left: SetColumn, right: Column, /) -> Column | None:
    both = apply(operator.add, [left.members, _members_of(right, function).as_class(tuple)])
    assert isinstance(both, ListColumn)
    return _derived(_distinct_items(both), left.cls, function, [left, right])


def _has_all(function: Any, wanted: bool, left: Column, right: Column, /) -> Column | None:
    """Tells whether every member of the left is in the right, or whether none is."""
    if isinstance(left, SetColumn):
        members = left.members
    elif type(getattr(left, "value", None)) in (set, frozenset):
        members = as_lists(left)
    else:
        return None
    return NumberColumn(count_in_each(members, _is_in(members, right, function) != wanted) == 0)


for _function in (operator.sub, Method("difference")):
    kernel(_function, first=SetColumn)(partial(_difference, _function))
for _function in (operator.and_, Method("intersection")):
    kernel(_function, first=SetColumn | ConstantColumn)(partial(_intersection, _function))
for _function in (operator.or_, Method("union")):
    kernel(_function, first=SetColumn)(partial(_union, _function))
for _function in (operator.le, Method("issubset"), Method("isdisjoint")):
    _wanted = _function != Method("isdisjoint")
    kernel(_function, first=SetColumn | ConstantColumn)(partial(_has_all, _function, _wanted))
