"""Python's functions of several numbers, such as `sum` and `sorted`, as steps on two at a time.

Each takes its steps in Python's order, through the guarded operations of `arrays`.
"""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from ...columnar.column import ArrayColumn, Column, ConstantColumn, NumberColumn, TupleColumn
from ...columnar.guards import Fallback, fall_back_if
from ...compiler import primitives
from .arrays import ArrayKernels

# Sorting compares every pair.
_MAX_SORTED = 8


def _sum(on: ArrayKernels, sequence: Column, /, start: Column | None = None) -> Column:
    total, terms = ConstantColumn(0, len(sequence)) if start is None else start, on.items(sequence)
    for at, term in enumerate(terms):
        if sys.version_info >= (3, 12) and _class(total) is not int:
            classes = set(map(_class, [total, *terms[at:]]))
            if classes == {float}:
                return _compensated_sum(on, total, terms[at:])
            # Python's versions differ in which mixed terms they compensate.
            fall_back_if(_class(total) is not ArrayColumn and _class(term) is not ArrayColumn)
        total = on.of(operator.add, total, term)
    return total


def _compensated_sum(on: ArrayKernels, total: Column, terms: list[Column]) -> Column:
    """Neumaier's sum, which Python uses for floats from 3.12 on."""
    lost: Column = ConstantColumn(0.0, len(total))
    for term in terms:
        rounded = on.of(operator.add, total, term)
        is_larger = on.of(operator.ge, on.of(abs, total), on.of(abs, term))
        larger, smaller = on.either(is_larger, total, term), on.either(is_larger, term, total)
        error = on.of(operator.add, on.of(operator.sub, larger, rounded), smaller)
        total, lost = rounded, on.of(operator.add, lost, error)
    return on.either(on.of(bool, lost), on.of(operator.add, total, lost), total)


def _class(column: Column) -> type:
    """Returns the type of Python's numbers, or else the class of the column."""
    if isinstance(column, ConstantColumn):
        return ArrayColumn if hasattr(column.value, "dtype") else type(column.value)
    if type(column) is NumberColumn:
        return float if column.data.dtype.kind == "f" else int
    return type(column)


def _product(on: ArrayKernels, sequence: Column, /) -> Column:
    one: Column = ConstantColumn(1, len(sequence))
    return reduce(partial(on.of, operator.mul), on.items(sequence), one)


def _extreme(beats: Any, on: ArrayKernels, first: Column, /, *others: Column) -> Column:
    """As in Python, a later one wins only if it is strictly better."""
    items = [first, *others] if others else on.items(first)
    return reduce(lambda best, new: on.either(on.of(beats, new, best), new, best), items)


def _position_of_best(on: ArrayKernels, keys: Column, largest: Column, /) -> Column:
    beats, (best, *others) = operator.gt if _flag(largest) else operator.lt, on.items(keys)
    position: Column = ConstantColumn(0, len(keys))
    for at, key in enumerate(others, 1):
        wins = on.of(beats, key, best)
        best = on.either(wins, key, best)
        position = on.either(wins, ConstantColumn(at, len(keys)), position)
    return position


def _quantified(joins: Any, on: ArrayKernels, sequence: Column, /) -> Column:
    return reduce(partial(on.of, joins), [on.of(bool, item) for item in on.items(sequence)])


def _contains(on: ArrayKernels, sequence: Column, wanted: Column, /) -> Column:
    if isinstance(sequence, ConstantColumn) and type(sequence.value) in (set, frozenset):
        sequence = ConstantColumn(list(sequence.value), len(sequence))
    fall_back_if(isinstance(sequence, ArrayColumn))
    on.reject_nan(wanted)  # A NaN is found by its identity.
    equal = [on.of(operator.eq, item, wanted) for item in on.items(sequence)]
    return _quantified(operator.or_, on, TupleColumn(equal))


def _sorted(on: ArrayKernels, sequence: Column, /, *, reverse: Column | None = None) -> Column:
    return _sort_by(
        on, sequence, sequence, ConstantColumn(False, 1) if reverse is None else reverse
    )


def _sort_by(on: ArrayKernels, sequence: Column, keys: Column, reverse: Column, /) -> Column:
    """Exchanges neighbours that are strictly out of order, which keeps the sort stable."""
    _check_total_order(on, keys)
    precedes = operator.gt if _flag(reverse) else operator.lt
    items, ranks = on.items(sequence), on.items(keys)
    for end in range(1, len(items)):
        for at in range(end, 0, -1):
            swaps = on.of(precedes, ranks[at], ranks[at - 1])
            for each in (items, ranks):
                first, second = each[at - 1 : at + 1]
                each[at - 1 : at + 1] = (
                    on.either(swaps, second, first),
                    on.either(swaps, first, second),
                )
    return TupleColumn(items, list)


def _check_total_order(on: ArrayKernels, keys: Column, /) -> Column:
    fall_back_if(len(items := on.items(keys)) > _MAX_SORTED)
    for item in items:
        on.reject_nan(item)
    return ConstantColumn(None, len(keys))


def _divmod(on: ArrayKernels, left: Column, right: Column, /) -> Column:
    return TupleColumn([on.of(operator.floordiv, left, right), on.of(operator.mod, left, right)])


def _flag(column: Column) -> bool:
    if not isinstance(column, ConstantColumn) or type(column.value) is not bool:
        raise Fallback
    return column.value


KERNELS: dict[Any, Callable[..., Column]] = {
    sum: _sum,
    math.prod: _product,
    min: partial(_extreme, operator.lt),
    max: partial(_extreme, operator.gt),
    any: partial(_quantified, operator.or_),
    all: partial(_quantified, operator.and_),
    operator.contains: _contains,
    sorted: _sorted,
    divmod: _divmod,
    primitives.sort_by: _sort_by,
    primitives.position_of_best: _position_of_best,
    primitives.check_total_order: _check_total_order,
}
