"""The means by which the public functions make their `Column`s."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from ..column import Column, column_node, value_node
from ..errors import PySparkValueError
from ..expressions import syntax as s

ColumnOrName = Column | str
F = TypeVar("F", bound=Callable[..., Column])

_lambdas = itertools.count()


def call(name: str, *args: Any) -> Column:
    """Call a built-in function. A string is a column's name, so pass constants through `lit`.

    Arguments that are None at the end were left out. Any other value is a constant.
    """
    given = list(args)
    while given and given[-1] is None:
        given.pop()
    nodes = (column_node(arg) if isinstance(arg, str) else value_node(arg) for arg in given)
    return Column(s.Call(name, tuple(nodes)))


def constant(value: Any) -> Column | None:
    """Mark an optional argument in which a string is a constant."""
    return None if value is None else Column(value_node(value))


def as_lambda(function: Callable[..., Column]) -> Column:
    """Turn a Python function of columns into the lambda of a higher-order function."""
    number = next(_lambdas)
    names = tuple(f"{name}_{number}" for name in inspect.signature(function).parameters)
    if not 1 <= len(names) <= 3:
        raise PySparkValueError(
            f"The function should take 1 to 3 columns, and takes {len(names)}.",
            "WRONG_NUM_ARGS_FOR_HIGHER_ORDER_FUNCTION",
        )
    body = function(*(Column(s.Name((name,))) for name in names))
    if not isinstance(body, Column):
        raise PySparkValueError(
            f"The function should return a Column, got {type(body).__name__}.",
            "HIGHER_ORDER_FUNCTION_SHOULD_RETURN_COLUMN",
        )
    return Column(s.Lambda(names, body._node))


class Unary(Protocol):
    def __call__(self, col: ColumnOrName) -> Column: ...


class OfText(Protocol):
    def __call__(self, str: ColumnOrName) -> Column: ...


class Binary(Protocol):
    def __call__(self, col1: ColumnOrName | float, col2: ColumnOrName | float) -> Column: ...


class OfOperands(Protocol):
    def __call__(self, left: ColumnOrName, right: ColumnOrName) -> Column: ...


def called(name: str, function: F) -> F:
    """Give a function that was made by another the name under which it is exported."""
    function.__name__ = function.__qualname__ = name
    return function


def nullary(name: str) -> Callable[[], Column]:
    return called(name, lambda: call(name))


def unary(name: str) -> Unary:
    return called(name, lambda col: columns(name, col))


def of_text(name: str) -> OfText:
    return called(name, lambda str: columns(name, str))


def binary(name: str) -> Binary:
    return called(name, lambda col1, col2: call(name, col1, col2))


def of_operands(name: str) -> OfOperands:
    return called(name, lambda left, right: columns(name, left, right))


def columns(name: str, *cols: ColumnOrName, distinct: bool = False) -> Column:
    """Call a built-in function whose arguments must all be columns or their names."""
    return Column(s.Call(name, tuple(map(column_node, cols)), distinct))
