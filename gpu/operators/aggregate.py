"""Aggregates a batch on the device, so that few rows have to come back.

Where a combining function is associative, a key's values can be replaced by their total with no
change in the answer. The totals therefore go on as ordinary rows, to the usual operator.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...columnar.column import ArrayColumn, Column, ConstantColumn, NumberColumn, TupleColumn
from ...columnar.guards import Fallback, fall_back_if
from ...compiler import primitives
from ...compiler.ir import NotCompiled
from ...compiler.passes import expressions, reducers
from ...executor.task import Reader
from ...plan import actions
from ...plan.operators import Aggregate
from ...plan.steps import Combiner
from ...serialization import Payload, describe

_BITWISE: dict[Any, tuple[str, int]] = {
    operator.or_: ("bitwise_or", 0),
    operator.xor: ("bitwise_xor", 0),
    operator.and_: ("bitwise_and", -1),
}
"""For each operator, its name in CuPy and the value that it leaves alone."""


@dataclass(frozen=True)
class PartialAggregate:
    name: str
    rule: reducers.Rule | None
    """How values combine, or None to count the rows."""
    is_keyed: bool = False
    add: Callable[[Any, Any], Any] | None = None

    def totals(self, xp: Any, rows: Column) -> Column:
        """Returns a row for each key, in order of first appearance. Raises Fallback."""
        if self.rule is None or not len(rows):
            return ConstantColumn(None, len(rows))
        if not self.is_keyed:
            return _follow(xp, self.rule, rows, _Groups(xp, ConstantColumn(None, len(rows))))
        if not isinstance(rows, TupleColumn) or len(rows.fields) != 2:
            raise Fallback
        keys, values = rows.fields
        groups = _Groups(xp, keys)
        return TupleColumn([keys.take(groups.firsts), _follow(xp, self.rule, values, groups)])

    def checked(self, totals: Column) -> Column:
        """Raises Fallback if the combining function would raise for values of this shape."""
        if self.add and len(totals):
            [row] = totals.take(slice(1)).rows()
            value = row[1] if self.is_keyed else row
            try:
                self.add(value, value)
            except Exception:
                raise Fallback from None
        return totals


def partial_aggregate_for(reader: Reader) -> PartialAggregate | None:
    """Returns the aggregation that a GPU can do ahead for the reader of the rows, if any."""
    match reader.load() if isinstance(reader, Payload) else reader:
        case Aggregate(combiner, of_totals=False):
            return _of_combiner("combine by key with", combiner.load(), is_keyed=True)
        case actions.Fold(combiner):
            return _of_combiner("fold with", combiner, is_keyed=False)
        case actions.Sum():
            return PartialAggregate("sum", reducers.Add(expressions.VALUE))
        case actions.Count():
            return PartialAggregate("count", None)
    return None


def _of_combiner(verb: str, combiner: Combiner, is_keyed: bool) -> PartialAggregate | None:
    try:
        reducer = reducers.derive(combiner.add)
    except NotCompiled:
        return None
    if combiner.create or not _is_associative(reducer):
        return None
    return PartialAggregate(
        f"{verb} {describe(combiner.add)}", reducer.rule, is_keyed, combiner.add
    )


def _is_associative(reducer: reducers.Reducer) -> bool:
    # Any other check would have to see every value.
    if not all(_path(check) is not None for check in reducer.checks):
        return False
    match reducer.rule:
        case reducers.Elementwise(cls, expressions.VALUE, inner):
            return cls is tuple and _is_associative(inner)
        case reducers.Accumulate(function, (expressions.VALUE,), None):
            return function in _BITWISE
    return reducers.is_associative(reducer.rule)


def _path(expression: expressions.Expression) -> list[int] | None:
    """Returns the indexes that lead to this part of a variable, or None if it is not one."""
    match expression:
        case expressions.Variable():
            return []
        case expressions.Apply(primitives.unpack, (whole, _)):
            return _path(whole)
        case expressions.Apply(operator.getitem, (whole, expressions.Constant(int(index)))):
            return None if (path := _path(whole)) is None else [*path, index]
    return None


class _Groups:
    """The rows' keys, numbered in order of first appearance."""

    def __init__(self, xp: Any, keys: Column) -> None:
        rows, parts = len(keys), [_comparable(xp, part) for part in _varying(keys)]
        if not parts:
            self.codes, self.firsts = xp.zeros(rows, np.int64), xp.zeros(1, np.int64)
            return
        order = _order(xp, parts)
        is_new = xp.zeros(rows, bool)
        is_new[:1] = True
        for part in parts:
            ordered = part.take(order)
            is_new[1:] |= ordered[1:] != ordered[:-1]
        firsts = order.take(xp.flatnonzero(is_new))
        by_first = xp.argsort(firsts)
        self.codes = xp.empty(rows, np.int64)
        self.codes[order] = xp.argsort(by_first).take(xp.cumsum(is_new) - 1)
        self.firsts = firsts.take(by_first)


def _varying(column: Column) -> list[Column]:
    if isinstance(column, TupleColumn):
        return [part for field in column.fields for part in _varying(field)]
    fall_back_if(isinstance(column, ConstantColumn) and column.value != column.value)
    return [] if isinstance(column, ConstantColumn) else [column]


def _comparable(xp: Any, column: Column) -> Any:
    if not isinstance(column, NumberColumn | ArrayColumn) or column.data.ndim > 1:
        raise Fallback
    if column.data.dtype.kind != "f":
        return column.data.astype(np.int64, copy=False)
    fall_back_if(bool(xp.isnan(column.data).any()))
    return column.data + 0.0  # A radix sort would tell -0.0 from 0.0.


def _order(xp: Any, parts: list[Any]) -> Any:
    """Returns the stable order of rows that compare by these parts in turn."""
    order = xp.argsort(parts[-1], kind="stable")
    for part in reversed(parts[:-1]):
        order = order.take(xp.argsort(part.take(order), kind="stable"))
    return order


def _follow(xp: Any, rule: reducers.Rule, values: Column, groups: _Groups) -> Column:
    match rule:
        case reducers.Keep():
            return values.take(groups.firsts)
        case reducers.Add():
            return _sums(xp, values, groups)
        case reducers.Fields(cls, rules):
            if not isinstance(values, TupleColumn) or values.kind != (cls, len(rules)):
                raise Fallback
            pairs = zip(rules, values.fields, strict=True)
            return TupleColumn([_follow(xp, part, field, groups) for part, field in pairs], cls)
        case reducers.Elementwise(_, _, inner):
            if not isinstance(values, TupleColumn) or values.cls is not tuple:
                raise Fallback
            return TupleColumn([_follow(xp, inner.rule, field, groups) for field in values.fields])
        case reducers.Accumulate(function):
            return _bits(xp, function, values, groups)
    assert isinstance(rule, reducers.Choose)
    return values.take(_winners(xp, rule, values, groups))


def _sums(xp: Any, values: Column, groups: _Groups) -> Column:
    if isinstance(values, ConstantColumn) and type(values.value) in (int, float):
        fall_back_if(type(values.value) is int and abs(values.value) >= 2**63)
        values = NumberColumn(xp.full(len(values), values.value, type(values.value)))
    if not isinstance(values, NumberColumn | ArrayColumn) or values.data.dtype.kind == "b":
        raise Fallback
    terms, is_float = values.data, values.data.dtype.kind == "f"
    # Whether a sum overflows on the way would depend on its order.
    largest = max(float(terms.max()), -float(terms.min()))
    fall_back_if(not largest * len(terms) < (1e300 if is_float else 2**62))
    shape = len(groups.firsts), *terms.shape[1:]
    if shape[0] == 1:
        sums = terms.sum(axis=0, keepdims=True)
        if not is_float or not bool((sums == 0).any()):  # A zero sum could have the wrong sign.
            return type(values)(sums)
    if is_float:
        sums = xp.full(shape, -0.0, np.float64)
        xp.add.at(sums, groups.codes, terms)
        return type(values)(sums)
    sums = xp.zeros(shape, np.uint64)  # CUDA adds only unsigned ones, which have the same bits.
    xp.add.at(sums, groups.codes, xp.ascontiguousarray(terms).view(np.uint64))
    return type(values)(sums.view(np.int64))


def _bits(xp: Any, function: Any, values: Column, groups: _Groups) -> Column:
    if not isinstance(values, NumberColumn | ArrayColumn) or values.data.dtype.kind == "f":
        raise Fallback
    (name, identity), terms = _BITWISE[function], values.data
    totals = xp.full((len(groups.firsts), *terms.shape[1:]), identity, np.int64)
    bits = terms.astype(np.int64, order="C", copy=False).view(np.uint64)
    getattr(xp, name).at(totals.view(np.uint64), groups.codes, bits)
    return type(values)(totals.astype(terms.dtype, copy=False))


def _winners(xp: Any, rule: reducers.Choose, values: Column, groups: _Groups) -> Any:
    """Sorts each key's rows so that the one that the function keeps is the first or the last."""
    path = [] if rule.key is None else _path(rule.key)
    if path is None:
        raise Fallback
    for index in path:
        if not isinstance(values, TupleColumn) or not -len(values.fields) <= index < len(
            values.fields
        ):
            raise Fallback
        values = values.fields[index]
    parts = [_comparable(xp, part) for part in _varying(values)] if rule.key else []
    if rule.largest != rule.last_of_equals:
        parts = [-part if part.dtype.kind == "f" else ~part for part in parts]
    order = _order(xp, [groups.codes, *parts])
    numbers = xp.arange(len(groups.firsts))
    side = "right" if rule.last_of_equals else "left"
    return order.take(xp.searchsorted(groups.codes.take(order), numbers, side) - (side == "right"))
