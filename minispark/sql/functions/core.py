"""Columns, constants, conditions, sort orders, generators and the place of a row."""

from __future__ import annotations

import os
from typing import Any, TypeVar

from ..column import Column, column_node, flattened, value_node
from ..errors import PySparkTypeError, PySparkValueError
from ..expressions import syntax as s
from ._calls import ColumnOrName, binary, call, columns, constant, nullary, unary

_Frame = TypeVar("_Frame")


def col(col: str) -> Column:
    """Refer to a column by its name."""
    if not isinstance(col, str):
        raise PySparkTypeError(
            f"A column's name should be a str, got {type(col).__name__}.", "NOT_STR"
        )
    return Column(column_node(col))


column = col
current_catalog = nullary("current_catalog")
current_database, current_schema = nullary("current_database"), nullary("current_schema")


def lit(col: Any) -> Column:
    """Make a column of one constant. A list becomes an array."""
    if isinstance(col, list) and any(isinstance(each, Column) for each in col):
        raise PySparkValueError("lit cannot take a list of columns: use array.", "COLUMN_IN_LIST")
    return col if isinstance(col, Column) else Column(value_node(col))


def expr(str: str) -> Column:
    """Parse an expression of Spark SQL."""
    from ..parser import parse_expression

    return Column(parse_expression(str))


def call_function(funcName: str, *cols: ColumnOrName) -> Column:
    """Call a built-in or a registered function by its name in SQL."""
    return columns(funcName, *cols)


def call_udf(udfName: str, *cols: ColumnOrName) -> Column:
    return columns(udfName, *cols)


def broadcast(df: _Frame) -> _Frame:
    """Ask that a join send this side whole to every task."""
    if not hasattr(type(df), "hint"):
        raise PySparkTypeError(
            f"broadcast takes a DataFrame, got {type(df).__name__}.", "NOT_DATAFRAME"
        )
    hinted: _Frame = df.hint("broadcast")  # type: ignore[attr-defined]
    return hinted


def when(condition: Column, value: Any) -> Column:
    """Begin a choice, which `Column.when` continues and `Column.otherwise` ends."""
    if not isinstance(condition, Column):
        raise PySparkTypeError(
            f"The condition should be a Column, got {type(condition).__name__}.", "NOT_COLUMN"
        )
    return columns("when", condition, Column(value_node(value)))


def coalesce(*cols: ColumnOrName) -> Column:
    """Take the first value that is not null."""
    return columns("coalesce", *cols)


def nvl2(col1: ColumnOrName, col2: ColumnOrName, col3: ColumnOrName) -> Column:
    """Take `col2` where `col1` has a value, and else `col3`."""
    return columns("nvl2", col1, col2, col3)


def greatest(*cols: ColumnOrName) -> Column:
    return _of_several("greatest", cols)


def least(*cols: ColumnOrName) -> Column:
    return _of_several("least", cols)


def _of_several(name: str, cols: tuple[ColumnOrName, ...]) -> Column:
    if len(cols) < 2:
        raise PySparkValueError(f"{name} needs at least two columns.", "WRONG_NUM_COLUMNS")
    return columns(name, *cols)


ifnull, nvl, nullif, nanvl = map(binary, ("ifnull", "nvl", "nullif", "nanvl"))
equal_null = binary("equal_null")
nullifzero, zeroifnull = map(unary, ("nullifzero", "zeroifnull"))
isnull, isnotnull, isnan, typeof = map(unary, ("isnull", "isnotnull", "isnan", "typeof"))


def assert_true(col: ColumnOrName, errMsg: Column | str | None = None) -> Column:
    """Fail the query at a row where the condition does not hold."""
    return call("assert_true", col, None if errMsg is None else _message(errMsg))


def raise_error(errMsg: Column | str) -> Column:
    return call("raise_error", _message(errMsg))


def _message(message: Column | str) -> Column | None:
    column_node(message if not isinstance(message, str) else "", "errMsg")
    return constant(message)


def asc(col: ColumnOrName) -> Column:
    return Column(s.Order(column_node(col), True, True))


def desc(col: ColumnOrName) -> Column:
    return Column(s.Order(column_node(col), False, False))


def asc_nulls_last(col: ColumnOrName) -> Column:
    return Column(s.Order(column_node(col), True, False))


def desc_nulls_first(col: ColumnOrName) -> Column:
    return Column(s.Order(column_node(col), False, True))


asc_nulls_first, desc_nulls_last = asc, desc


def struct(*cols: ColumnOrName | list[ColumnOrName] | tuple[ColumnOrName, ...]) -> Column:
    return columns("struct", *flattened(cols))


explode, explode_outer = map(unary, ("explode", "explode_outer"))
posexplode, posexplode_outer = map(unary, ("posexplode", "posexplode_outer"))
inline, inline_outer = map(unary, ("inline", "inline_outer"))


def stack(*cols: ColumnOrName) -> Column:
    """Lay the other values out in as many rows as the first one says."""
    return columns("stack", *cols)


monotonically_increasing_id = nullary("monotonically_increasing_id")
spark_partition_id, input_file_name = map(nullary, ("spark_partition_id", "input_file_name"))


def rand(seed: int | None = None) -> Column:
    """Draw a number from 0 up to 1 for each row."""
    return call("rand", _seed(seed))


def randn(seed: int | None = None) -> Column:
    """Draw from the standard normal distribution for each row."""
    return call("randn", _seed(seed))


random = rand


def uuid(seed: Column | int | None = None) -> Column:
    return call("uuid", _seed(seed))


def _seed(seed: Column | int | None) -> Column | int:
    """Draw a missing seed now, so that the column has the same numbers each time it is computed."""
    return int.from_bytes(os.urandom(8), signed=True) if seed is None else seed
