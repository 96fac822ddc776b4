"""The aggregates, and the functions that work over a window."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from ..column import Column, value_node
from ._calls import ColumnOrName, binary, call, called, columns, constant, nullary, unary

_Fractions = Column | float | Sequence[float]

count, count_if, sum, try_sum = map(unary, ("count", "count_if", "sum", "try_sum"))
avg, try_avg, product, median = map(unary, ("avg", "try_avg", "product", "median"))
mean = avg
min, max, grouping = map(unary, ("min", "max", "grouping"))
collect_list, collect_set, array_agg = map(unary, ("collect_list", "collect_set", "array_agg"))
bool_and, bool_or, every, some = map(unary, ("bool_and", "bool_or", "every", "some"))
bit_and, bit_or, bit_xor = map(unary, ("bit_and", "bit_or", "bit_xor"))
std, stddev, stddev_samp, stddev_pop = map(unary, ("std", "stddev", "stddev_samp", "stddev_pop"))
variance, var_samp, var_pop = map(unary, ("variance", "var_samp", "var_pop"))
skewness, kurtosis = map(unary, ("skewness", "kurtosis"))
corr, covar_pop, covar_samp = map(binary, ("corr", "covar_pop", "covar_samp"))


def count_distinct(col: ColumnOrName, *cols: ColumnOrName) -> Column:
    """Count the different combinations in which no value is null."""
    return columns("count", col, *cols, distinct=True)


def sum_distinct(col: ColumnOrName) -> Column:
    return columns("sum", col, distinct=True)


def approx_count_distinct(col: ColumnOrName, rsd: float | None = None) -> Column:
    """Count the different values. The count is exact, whatever error `rsd` allows."""
    return call("approx_count_distinct", col, rsd)


countDistinct, sumDistinct = count_distinct, sum_distinct
approxCountDistinct = approx_count_distinct


def first(col: ColumnOrName, ignorenulls: bool = False) -> Column:
    return call("first", col, ignorenulls)


def last(col: ColumnOrName, ignorenulls: bool = False) -> Column:
    return call("last", col, ignorenulls)


def first_value(col: ColumnOrName, ignoreNulls: bool | Column | None = None) -> Column:
    return call("first_value", col, ignoreNulls)


def last_value(col: ColumnOrName, ignoreNulls: bool | Column | None = None) -> Column:
    return call("last_value", col, ignoreNulls)


def any_value(col: ColumnOrName, ignoreNulls: bool | Column | None = None) -> Column:
    return call("any_value", col, ignoreNulls)


def max_by(col: ColumnOrName, ord: ColumnOrName, k: int | None = None) -> Column:
    """Take `col` from the row with the greatest `ord`, or an array from the `k` greatest."""
    return call("max_by", col, ord, k)


def min_by(col: ColumnOrName, ord: ColumnOrName, k: int | None = None) -> Column:
    """Take `col` from the row with the least `ord`, or an array from the `k` least."""
    return call("min_by", col, ord, k)


def mode(col: ColumnOrName, deterministic: bool = False) -> Column:
    """Take the most common value, and the least of those if there are several."""
    return call("mode", col, deterministic)


def percentile(col: ColumnOrName, percentage: _Fractions, frequency: Column | int = 1) -> Column:
    """Interpolate between the two values that are nearest to each fraction."""
    return call("percentile", col, _fractions(percentage), frequency)


def percentile_approx(
    col: ColumnOrName, percentage: _Fractions, accuracy: Column | int = 10000
) -> Column:
    """Take the value at each fraction of the sorted values. It is exact, whatever `accuracy` is."""
    return call("percentile_approx", col, _fractions(percentage), accuracy)


def approx_percentile(
    col: ColumnOrName, percentage: _Fractions, accuracy: Column | int = 10000
) -> Column:
    return call("approx_percentile", col, _fractions(percentage), accuracy)


def _fractions(percentage: _Fractions) -> Column:
    return Column(value_node(list(percentage) if isinstance(percentage, tuple) else percentage))


class _Joining(Protocol):
    def __call__(
        self, col: ColumnOrName, delimiter: Column | str | bytes | None = None
    ) -> Column: ...


def _joining(name: str) -> _Joining:
    def join(col: ColumnOrName, delimiter: Column | str | bytes | None = None) -> Column:
        """Put the values that are not null end to end, with `delimiter` between them."""
        more = [] if delimiter is None else [Column(value_node(delimiter))]
        return columns(name.removesuffix("_distinct"), col, *more, distinct="distinct" in name)

    return called(name, join)


listagg, listagg_distinct = map(_joining, ("listagg", "listagg_distinct"))
string_agg, string_agg_distinct = map(_joining, ("string_agg", "string_agg_distinct"))


def _regression(name: str) -> Callable[[ColumnOrName, ColumnOrName], Column]:
    return called(name, lambda y, x: columns(name, y, x))


regr_avgx, regr_avgy, regr_count = map(_regression, ("regr_avgx", "regr_avgy", "regr_count"))
regr_slope, regr_intercept, regr_r2 = map(_regression, ("regr_slope", "regr_intercept", "regr_r2"))
regr_sxx, regr_sxy, regr_syy = map(_regression, ("regr_sxx", "regr_sxy", "regr_syy"))


def grouping_id(*cols: ColumnOrName) -> Column:
    """Give a bit for each key, which is 1 where a rollup or a cube has left that key out."""
    return columns("grouping_id", *cols)


row_number, rank, dense_rank = map(nullary, ("row_number", "rank", "dense_rank"))
percent_rank, cume_dist = map(nullary, ("percent_rank", "cume_dist"))


def ntile(n: int) -> Column:
    """Divide the window into `n` even parts, and give the number of the row's part, from 1."""
    return call("ntile", int(n))


def lag(col: ColumnOrName, offset: int = 1, default: Any = None) -> Column:
    """Take the value `offset` rows before this one."""
    return call("lag", col, offset, constant(default))


def lead(col: ColumnOrName, offset: int = 1, default: Any = None) -> Column:
    """Take the value `offset` rows after this one."""
    return call("lead", col, offset, constant(default))


def nth_value(col: ColumnOrName, offset: int, ignoreNulls: bool | None = False) -> Column:
    """Take the value from the frame's row number `offset`, counting from 1."""
    return call("nth_value", col, offset, ignoreNulls)
