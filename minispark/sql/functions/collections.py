"""Functions of arrays, maps and structs. Positions count from 1, except in `get`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ..column import Column, flattened, value_node
from ._calls import ColumnOrName, as_lambda, binary, call, columns, constant, unary

_Columns = ColumnOrName | Iterable[ColumnOrName]
_Lambda = Callable[..., Column]

size, cardinality, array_size = map(unary, ("size", "cardinality", "array_size"))
array_min, array_max, flatten = map(unary, ("array_min", "array_max", "flatten"))
array_distinct, array_compact = map(unary, ("array_distinct", "array_compact"))
array_union, array_intersect = map(binary, ("array_union", "array_intersect"))
array_except, map_from_arrays = map(binary, ("array_except", "map_from_arrays"))
map_keys, map_values = map(unary, ("map_keys", "map_values"))
map_entries, map_from_entries = map(unary, ("map_entries", "map_from_entries"))


def _value(value: Any) -> Column:
    """Here a string is a constant, and None is a null."""
    return Column(value_node(value))


def _optional(function: _Lambda | None) -> Column | None:
    return None if function is None else as_lambda(function)


def array(*cols: _Columns) -> Column:
    return columns("array", *flattened(cols))


def create_map(*cols: _Columns) -> Column:
    """Make a map of a key, its value, the next key, and so on."""
    return columns("map", *flattened(cols))


def named_struct(*cols: ColumnOrName) -> Column:
    """Make a struct of a constant name, its value, the next name, and so on."""
    return columns("named_struct", *cols)


def array_repeat(col: ColumnOrName, count: ColumnOrName | int) -> Column:
    return call("array_repeat", col, count)


def sequence(start: ColumnOrName, stop: ColumnOrName, step: ColumnOrName | None = None) -> Column:
    """List the numbers, dates or timestamps from `start` up to and including `stop`."""
    return call("sequence", start, stop, step)


def get(col: ColumnOrName, index: ColumnOrName | int) -> Column:
    """Take the element at `index`, from 0, or give a null."""
    return call("get", col, index)


def element_at(col: ColumnOrName, extraction: Any) -> Column:
    """Take a map's value or an array's element. A negative position counts from the end."""
    return call("element_at", col, _value(extraction))


def try_element_at(col: ColumnOrName, extraction: ColumnOrName) -> Column:
    return call("try_element_at", col, extraction)


def slice(x: ColumnOrName, start: ColumnOrName | int, length: ColumnOrName | int) -> Column:
    return call("slice", x, start, length)


def array_contains(col: ColumnOrName, value: Any) -> Column:
    return call("array_contains", col, _value(value))


def array_position(col: ColumnOrName, value: Any) -> Column:
    """Find the first position of `value`, or give 0."""
    return call("array_position", col, _value(value))


def arrays_overlap(a1: ColumnOrName, a2: ColumnOrName) -> Column:
    return columns("arrays_overlap", a1, a2)


def array_remove(col: ColumnOrName, element: Any) -> Column:
    return call("array_remove", col, _value(element))


def array_append(col: ColumnOrName, value: Any) -> Column:
    return call("array_append", col, _value(value))


def array_prepend(col: ColumnOrName, value: Any) -> Column:
    return call("array_prepend", col, _value(value))


def array_insert(arr: ColumnOrName, pos: ColumnOrName | int, value: Any) -> Column:
    """Put `value` at `pos`. The position -1 is after the last element."""
    return call("array_insert", arr, pos, _value(value))


def array_join(col: ColumnOrName, delimiter: str, null_replacement: str | None = None) -> Column:
    """Join the elements as text. Nulls are left out unless they have a replacement."""
    return call("array_join", col, _value(delimiter), constant(null_replacement))


def arrays_zip(*cols: ColumnOrName) -> Column:
    """Make an array of structs. Nulls make up for the shorter arrays."""
    return columns("arrays_zip", *cols)


def sort_array(col: ColumnOrName, asc: bool = True) -> Column:
    """Sort with nulls as the least values."""
    return call("sort_array", col, asc)


def array_sort(col: ColumnOrName, comparator: _Lambda | None = None) -> Column:
    """Sort with nulls last, or by a function of two elements that is negative for "before"."""
    return call("array_sort", col, _optional(comparator))


def map_concat(*cols: _Columns) -> Column:
    return columns("map_concat", *flattened(cols))


def map_contains_key(col: ColumnOrName, value: Any) -> Column:
    return call("map_contains_key", col, _value(value))


def str_to_map(
    text: ColumnOrName,
    pairDelim: ColumnOrName | None = None,
    keyValueDelim: ColumnOrName | None = None,
) -> Column:
    """Read text such as `a:1,b:2`. The delimiters are regular expressions."""
    between = constant(",") if pairDelim is None else pairDelim
    return call("str_to_map", text, between, keyValueDelim)


def transform(col: ColumnOrName, f: _Lambda) -> Column:
    """Apply `f` to each element, and to its index from 0 if it has a second parameter."""
    return call("transform", col, as_lambda(f))


def filter(col: ColumnOrName, f: _Lambda) -> Column:
    """Keep the elements that pass `f`, which may also take the index."""
    return call("filter", col, as_lambda(f))


def exists(col: ColumnOrName, f: _Lambda) -> Column:
    return call("exists", col, as_lambda(f))


def forall(col: ColumnOrName, f: _Lambda) -> Column:
    return call("forall", col, as_lambda(f))


def aggregate(
    col: ColumnOrName, initialValue: ColumnOrName, merge: _Lambda, finish: _Lambda | None = None
) -> Column:
    """Fold the elements into `initialValue` from the left, and apply `finish` to the result."""
    return call("aggregate", col, initialValue, as_lambda(merge), _optional(finish))


def reduce(
    col: ColumnOrName, initialValue: ColumnOrName, merge: _Lambda, finish: _Lambda | None = None
) -> Column:
    """Do as `aggregate` does."""
    return call("reduce", col, initialValue, as_lambda(merge), _optional(finish))


def zip_with(left: ColumnOrName, right: ColumnOrName, f: _Lambda) -> Column:
    """Apply `f` to the two elements at each position. Nulls make up for the shorter array."""
    return call("zip_with", left, right, as_lambda(f))


def transform_keys(col: ColumnOrName, f: _Lambda) -> Column:
    """Replace each key by `f(key, value)`."""
    return call("transform_keys", col, as_lambda(f))


def transform_values(col: ColumnOrName, f: _Lambda) -> Column:
    """Replace each value by `f(key, value)`."""
    return call("transform_values", col, as_lambda(f))


def map_filter(col: ColumnOrName, f: _Lambda) -> Column:
    return call("map_filter", col, as_lambda(f))


def map_zip_with(col1: ColumnOrName, col2: ColumnOrName, f: _Lambda) -> Column:
    """Give each key of either map the value `f(key, first value, second value)`."""
    return call("map_zip_with", col1, col2, as_lambda(f))
