"""Applies one operation to columns: with a kernel where one fits, and otherwise row by row."""

from __future__ import annotations

import inspect
import operator
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import islice
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

from ....columnar import value_types
from ....columnar.column import (
    ArrayColumn,
    Column,
    ConstantColumn,
    NumberColumn,
    ObjectColumn,
    RecordColumn,
    TupleColumn,
)
from ....columnar.convert import from_rows
from ....columnar.equality import group
from ....columnar.guards import Fallback, Mutation, fall_back_if, limit_bytes
from ....columnar.identity import holds_objects, holds_plain_instances, rows_with_nan
from ....columnar.indexes import Index, Mask
from ....columnar.strings import StringColumn
from ....columnar.times import TimeColumn
from ....columnar.union import UnionColumn, interleave
from ....util.sizeof import size_of_items
from ... import primitives
from ...frontend import pure_functions
from ...primitives import Attribute, Method

Function = Callable[..., Any]
Kernel = TypeVar("Kernel", bound=Function)

_kernels: defaultdict[Any, list[tuple[Any, Function]]] = defaultdict(list)
_WORTH_GROUPING_ROWS = 256
_WORTH_GROUPING_BYTES = 96
_SAMPLE_ROWS = 64
_MEASURED_ROWS = 1024
_TRIAL_ROWS = 8
_SET_ATTRIBUTE, _PARTITION = primitives.Changed("__setattr__"), Method("partition")


def kernel(*functions: Any, first: Any = Column) -> Callable[[Kernel], Kernel]:
    """Registers a kernel for these functions. A string stands for the method of that name.

    A pair of strings stands for a module's function, which saves importing the module.
    The kernel gets the calls that fit its signature and whose first operand is a `first`.
    """

    def register(implementation: Kernel) -> Kernel:
        for function in functions:
            key = Method(function) if isinstance(function, str) else function
            _kernels[key].append((first, implementation))
        return implementation

    return register


@cache
def _takes(implementation: Function, positional: int, keywords: tuple[str, ...]) -> bool:
    try:
        inspect.signature(implementation).bind(*range(positional), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


def constant(column: Column | None, *types: type) -> Any:
    """Returns a constant's value if it has one of these types, and otherwise raises Fallback."""
    value = column.value if isinstance(column, ConstantColumn) else column
    if type(value) not in types:
        raise Fallback
    return value


def truth(column: Column) -> Mask:
    result = apply(bool, [column])
    if isinstance(result, ConstantColumn):
        return np.full(len(result), result.value)
    assert isinstance(result, NumberColumn)
    return result.data


def apply(function: Function, operands: Sequence[Column], keywords: tuple[str, ...] = ()) -> Column:
    """Applies the function. Raises Fallback for the rows that need the user's whole function."""
    if function is dict and len(keywords) == len(operands):
        return RecordColumn(keywords, TupleColumn(operands), dict)
    if (built := build(function, operands)) is not None:
        return built
    is_opaque = isinstance(function, primitives.Opaque)
    if _mutates(function, operands[0]) or (
        is_opaque and any(map(_may_hold_a_defaultdict, operands))
    ):
        raise Mutation
    function = primitives.out_of_place(function)
    is_constant = all(isinstance(operand, ConstantColumn) for operand in operands)
    if is_constant and function is not primitives.make_set and function is not set:
        return _once(function, operands, keywords)
    again = partial(apply, function, keywords=keywords)
    for operand in operands:
        if isinstance(operand, UnionColumn):
            return _in_parts(operands, [(rows, again) for rows, _ in operand.pieces()])
    by_row = partial(_row_by_row, function, keywords=keywords)
    try:
        result = vectorised(function, operands, keywords)
    except Fallback as fallback:
        if fallback.rows is None or fallback.rows.all():
            return by_row(operands)
        odd, usual = np.flatnonzero(fallback.rows), np.flatnonzero(~fallback.rows)
        # If Python raises, the caller retries without those rows, so the rest can wait until then.
        results = _in_part(operands, odd, by_row)
        return interleave([(odd, results), (usual, _in_part(operands, usual, again))])
    return by_row(operands) if result is None else result


def _mutates(function: Function, column: Column) -> bool:
    if function is primitives.check_class or function == _SET_ATTRIBUTE:
        return not isinstance(column, RecordColumn | UnionColumn)
    if function is operator.getitem and isinstance(column, ObjectColumn):
        return defaultdict in set(map(type, column.data))
    if function is operator.getitem:
        return isinstance(column, ConstantColumn) and type(column.value) is defaultdict
    # An array's `partition`, unlike a string's, works in place.
    may_mutate = isinstance(function, primitives.InPlace) or function == _PARTITION
    return may_mutate and _is_mutable(column)


def _may_hold_a_defaultdict(column: Column) -> bool:
    if isinstance(column, ObjectColumn):
        return holds_objects(column, mutable_only=True)
    is_own = getattr(column, "cls", None) is defaultdict
    return is_own or any(map(_may_hold_a_defaultdict, column.children))


def _is_mutable(column: Column) -> bool:
    match column:
        case NumberColumn() | StringColumn():
            return False
        case UnionColumn():
            return any(map(_is_mutable, column.parts))
        case ObjectColumn():
            return not value_types.are_immutable(column.rows())
    first = column.take(slice(1)).rows()
    return not all(isinstance(row, tuple) or value_types.is_immutable(row) for row in first)


def build(function: Function, operands: Sequence[Column]) -> Column | None:
    """Applies an operation that only puts columns together, or returns None for any other."""
    if function is primitives.make_tuple:
        return TupleColumn(operands)
    if (
        function is slice
        and len(operands) > 1
        and not all(type(o) is ConstantColumn for o in operands)
    ):
        parts = [*operands, ConstantColumn(None, len(operands[0]))][:3]
        return RecordColumn(("start", "stop", "step"), TupleColumn(parts), slice)
    if isinstance(function, primitives.New):  # The operand only gives the number of rows.
        return RecordColumn((), TupleColumn(operands), function.cls)
    if isinstance(function, primitives.Construct):
        if issubclass(function.cls, tuple):
            return TupleColumn(operands, function.cls)
        return RecordColumn(
            value_types.record_fields(function.cls) or (), TupleColumn(operands), function.cls
        )
    if function is primitives.make_dict:
        keys = [key.value for key in operands[::2] if isinstance(key, ConstantColumn)]
        if set(map(type, keys)) == {str} and 2 * len(set(keys)) == len(operands):
            return RecordColumn(tuple(keys), TupleColumn(operands[1::2]), dict)
    return None


def vectorised(
    function: Function, operands: Sequence[Column], keywords: tuple[str, ...]
) -> Column | None:
    """Returns the result of the first kernel that handles these operands, or None."""
    key: Any = function
    if isinstance(function, Attribute):
        key, operands = Attribute, [*operands, ConstantColumn(function.name, len(operands[0]))]
    elif type(function) is type(str.split) and isinstance(operands[0], StringColumn):
        key = Method(function.__name__)
    elif type(function) is FunctionType and function not in _kernels:
        key = function.__module__, function.__name__
    positional, named = primitives.split_keywords(operands, keywords)
    for first, implementation in _kernels.get(key, ()):
        if isinstance(operands[0], first) and _takes(implementation, len(positional), keywords):
            result: Column | None = implementation(*positional, **named)
            if result is not None:
                return result
    return None


def _in_part(
    operands: Sequence[Column], rows: Index, compute: Callable[[list[Column]], Column]
) -> Column:
    try:
        return compute([operand.take(rows) for operand in operands])
    except Fallback as fallback:
        fallbacks = np.zeros(len(operands[0]), bool)
        fallbacks[rows] = True if fallback.rows is None else fallback.rows
        raise Fallback(fallbacks) from None


def _in_parts(
    operands: Sequence[Column], parts: Sequence[tuple[Index, Callable[[list[Column]], Column]]]
) -> Column:
    fallbacks, pieces = np.zeros(len(operands[0]), bool), []
    for rows, compute in parts:
        try:
            pieces.append((rows, compute([operand.take(rows) for operand in operands])))
        except Fallback as fallback:
            fallbacks[rows] = True if fallback.rows is None else fallback.rows
    fall_back_if(fallbacks)
    return interleave(pieces)


def _once(function: Function, operands: Sequence[Column], keywords: tuple[str, ...]) -> Column:
    """Applies a function to constants, with a single call if the rows can share its result."""
    length = len(operands[0])
    try:
        (value,) = _row_results(
            function, [operand.take(slice(1)) for operand in operands], keywords
        )
    except Exception:
        raise Fallback from None
    is_shared = pure_functions.may_be_shared(value, function, _first_row(operands))
    if is_shared and value_types.is_data_type(type(value)):
        return ConstantColumn(value, length)
    single = from_rows([value])
    if holds_objects(single):  # Each row needs an object of its own.
        return _each_row(function, operands, keywords)
    limit_bytes(single.nbytes * length)
    return single.take(np.zeros(length, np.intp))


def _row_by_row(
    function: Function, operands: Sequence[Column], keywords: tuple[str, ...]
) -> Column:
    """Calls the real function, only once for each distinct value where values repeat."""
    reaches_in = isinstance(function, Method | Attribute)
    reaches_in |= function in (hasattr, primitives.check_method)
    for operand in operands:
        is_record = isinstance(operand, RecordColumn) and operand.cls not in (dict, slice)
        if (
            is_record
            or holds_plain_instances(operand)
            or (reaches_in and isinstance(operand, TupleColumn) and operand.cls is not tuple)
        ):
            raise Fallback  # The operation may run code of the user's own.
    if _may_compare_items(function, operands):
        # Python compares the items of containers by identity first, which columns do not keep.
        fall_back_if(np.logical_or.reduce([rows_with_nan(operand) for operand in operands]))
    varying = [operand for operand in operands if not isinstance(operand, ConstantColumn)]
    if len(varying) == 1 and _may_repeat(varying[0]):
        codes, firsts = group(_identities(varying[0]))
        if 4 * len(firsts) <= 3 * len(codes):
            try:
                results = _each_row(function, [o.take(firsts) for o in operands], keywords)
            except Fallback as fallback:
                raise Fallback(None if fallback.rows is None else fallback.rows[codes]) from None
            is_look_up = pure_functions.is_look_up(function, _first_row(operands))
            if is_look_up or not holds_objects(results, True):
                return results.take(codes)
    return _each_row(function, operands, keywords)


def _may_compare_items(function: Function, operands: Sequence[Column]) -> bool:
    if isinstance(function, primitives.Opaque) or function in (
        set,
        frozenset,
        dict,
        Counter,
        OrderedDict,
        primitives.make_set,
        primitives.make_dict,
    ):
        return True
    if len(operands) == 1:
        return function in (min, max, sorted, hash)
    first = operands[0]
    if isinstance(first, StringColumn) or (
        isinstance(first, ConstantColumn) and type(first.value) is str
    ):
        return False
    return not all(
        isinstance(operand, NumberColumn | ArrayColumn)
        or (isinstance(operand, ConstantColumn) and isinstance(operand.value, int | float | str))
        for operand in operands
    )


def _first_row(operands: Sequence[Column]) -> list[Any]:
    return [operand.take(slice(1)).rows()[0] for operand in operands]


def _may_repeat(column: Column) -> bool:
    if len(column) < _WORTH_GROUPING_ROWS:
        return False
    if isinstance(column, ObjectColumn):  # An earlier operation may have repeated its results.
        return 2 * len(set(map(id, column.data[:_SAMPLE_ROWS]))) < _SAMPLE_ROWS
    if isinstance(column, StringColumn):
        return column.nbytes < _WORTH_GROUPING_BYTES * len(column)
    return isinstance(column, NumberColumn | TimeColumn) and column.data.dtype.kind != "f"


def _identities(column: Column) -> Column:
    if isinstance(column, ObjectColumn):
        return NumberColumn(np.fromiter(map(id, column.rows()), np.int64, len(column)))
    return column


def _each_row(function: Function, operands: Sequence[Column], keywords: tuple[str, ...]) -> Column:
    results, values, failed = _row_results(function, operands, keywords), list[Any](), []
    grows, size = not pure_functions.is_among(function, pure_functions.LOOK_UPS), 0.0
    while len(values) < len(operands[0]):
        before = len(values)
        try:
            # After an error, `map` goes on with the next row.
            values.extend(
                islice(results, min(_TRIAL_ROWS + before, _MEASURED_ROWS) if grows else None)
            )
        except Exception:
            failed.append(len(values))
            values.append(None)
        # Later results may be far larger than the first, so the estimate is renewed all along.
        if grows and len(values) > before:
            each = size_of_items(values[before:], 2) / (len(values) - before)
            size += each * (len(values) - before)
            limit_bytes(size + each * (len(operands[0]) - len(values)) * (before < _TRIAL_ROWS))
    if failed:
        mask = np.zeros(len(values), bool)
        mask[failed] = True
        raise Fallback(mask)
    # A part of a document is likelier to be searched further than to be worked on in bulk.
    is_part = isinstance(operands[0], ObjectColumn) and not grows
    return from_rows(values, 0) if is_part else from_rows(values)


def _row_results(
    function: Function, operands: Sequence[Column], keywords: tuple[str, ...]
) -> Iterator[Any]:
    """Iterates over each row's result. The usual calls run with no Python code in between."""
    first, *rest = operands
    if isinstance(function, Attribute):
        return map(operator.attrgetter(function.name), first.rows())
    if isinstance(function, Method) and all(isinstance(o, ConstantColumn) for o in rest):
        fixed, named = primitives.split_keywords(_first_row(rest), keywords)
        return map(operator.methodcaller(function.name, *fixed, **named), first.rows())
    if isinstance(function, Method) and isinstance(first, ConstantColumn):
        if not hasattr(first.value, function.name):
            raise Fallback
        function, operands = getattr(first.value, function.name), rest
    if keywords:
        function = partial(primitives.call, function, keywords)
    return map(function, *(operand.rows() for operand in operands))
