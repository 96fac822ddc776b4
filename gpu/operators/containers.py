"""Moves a row's values between lists, tuples and dicts, which reads nothing on the device.

On a device every row's list has the same length, so it is a list of columns. The real function
can then be called once, on a real list whose items stand for the columns. An item refuses to be
compared, hashed or tested, so a call that would depend on the rows' values falls back.
"""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from ...columnar.column import ArrayColumn, Column, ConstantColumn, RecordColumn, TupleColumn
from ...columnar.guards import Fallback, fall_back_if
from ...compiler import primitives
from ...compiler.primitives import Changed, Listed, Method, Returned

MAX_ITEMS = 256
_CHANGES = "__delitem__ __setitem__ append clear extend insert pop reverse setdefault sort update"
FUNCTIONS = frozenset(
    {
        *(list, tuple, copy.copy, primitives.unpack_with_star, primitives.extension),
        *(primitives.merge_dicts, primitives.STORE_EACH, Returned("pop"), Returned("setdefault")),
        *map(Changed, _CHANGES.split()),
        *map(Method, ("copy", "get")),
    }
)

ItemsOf = Callable[[Column], list[Column]]


class _Item:
    def __init__(self, column: Column, items_of: ItemsOf) -> None:
        self.column = column
        self._items_of = items_of

    def __iter__(self) -> Iterator[_Item]:
        fall_back_if(not isinstance(self.column, ArrayColumn))
        return (_Item(item, self._items_of) for item in self._items_of(self.column))

    def _refuse(self, *others: object) -> NoReturn:
        raise Fallback

    __bool__ = __eq__ = __hash__ = __copy__ = _refuse


def takes(function: Any, operands: Sequence[Column]) -> bool:
    if function in (operator.add, operator.mul):  # They join and repeat sequences.
        return any(isinstance(operand, TupleColumn) for operand in operands) and all(
            isinstance(o, TupleColumn) or type(getattr(o, "value", None)) in (int, list, tuple)
            for o in operands
        )
    if isinstance(function, Method) or function is copy.copy:
        return function in FUNCTIONS and isinstance(operands[0], TupleColumn | RecordColumn)
    return function in FUNCTIONS or isinstance(function, Listed)


def apply(
    function: Any, operands: Sequence[Column], keywords: tuple[str, ...], items_of: ItemsOf
) -> Column:
    """`items_of` takes an array apart. Raises Fallback."""
    values = [_as_value(operand, items_of) for operand in operands]
    if function is operator.mul:
        fall_back_if(any(type(value) is int and value > MAX_ITEMS for value in values))
    if function is primitives.extension:
        fall_back_if(isinstance(operands[0], ArrayColumn))
    try:
        result = primitives.call(function, keywords, *values)
    except Exception:
        raise Fallback from None
    return _as_column(result, len(operands[0]))


def _as_value(column: Column, items_of: ItemsOf) -> Any:
    if isinstance(column, ConstantColumn):
        return column.value
    if isinstance(column, TupleColumn) and column.cls in (list, tuple):
        return column.cls(_as_value(field, items_of) for field in column.fields)
    if isinstance(column, RecordColumn) and column.cls is dict:
        fields = (_as_value(field, items_of) for field in column.children)
        return dict(zip(column.names, fields, strict=True))
    return _Item(column, items_of)


def _as_column(value: Any, rows: int) -> Column:
    if isinstance(value, _Item):
        return value.column
    if type(value) not in (list, tuple, dict) or not value:
        return ConstantColumn(value, rows)
    fall_back_if(len(value) > MAX_ITEMS)
    if type(value) is not dict:
        return TupleColumn([_as_column(item, rows) for item in value], type(value))
    fall_back_if(set(map(type, value)) != {str})
    fields = TupleColumn([_as_column(item, rows) for item in value.values()])
    return RecordColumn(tuple(value), fields, dict)
