"""`GroupedData`: a DataFrame with the keys by which it is about to be aggregated."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from . import types as t
from .analysis import relations, reshaping
from .analysis.grouping import GroupingSets
from .column import Column, as_type, column_node, flattened, value_node
from .errors import PySparkTypeError, UnsupportedOperationException
from .expressions import build as b
from .expressions import syntax as s
from .expressions.typed import Expr
from .logical.nodes import Item
from .logical.python_function import Calling, PythonFunction

if TYPE_CHECKING:
    from .dataframe import DataFrame

Schema = t.StructType | str

_SYNONYMS = {"mean": "avg", "average": "avg", "std": "stddev", "size": "count"}


@dataclass(frozen=True, eq=False, repr=False)
class GroupedData:
    _df: DataFrame
    _keys: Sequence[Item]
    _sets: GroupingSets | None = None
    _pivot: tuple[Expr, Sequence[tuple[str, Expr]]] | None = None

    def agg(self, *exprs: Column | Mapping[str, str]) -> DataFrame:
        """Takes aggregate columns, or one dict from a column's name to a function's."""
        if len(exprs) == 1 and isinstance(exprs[0], Mapping):
            names = {column: name.lower() for column, name in exprs[0].items()}
            calls = (s.Call(_SYNONYMS.get(n, n), (column_node(c),)) for c, n in names.items())
            return self._aggregated(list(calls))
        columns = [column for column in exprs if isinstance(column, Column)]
        if not exprs or len(columns) < len(exprs):
            raise PySparkTypeError("agg takes Columns, or one dict.", "NOT_COLUMN")
        return self._aggregated([column._node for column in columns])

    def count(self) -> DataFrame:
        return self._aggregated([s.Alias(s.Call("count", (s.Star(),)), ("count",))])

    def sum(self, *cols: str) -> DataFrame:
        """With no names, this and the like take every numeric column."""
        return self._of_numbers("sum", cols)

    def avg(self, *cols: str) -> DataFrame:
        return self._of_numbers("avg", cols)

    mean = avg

    def min(self, *cols: str) -> DataFrame:
        return self._of_numbers("min", cols)

    def max(self, *cols: str) -> DataFrame:
        return self._of_numbers("max", cols)

    def pivot(self, pivot_col: Column | str, values: Sequence[Any] | None = None) -> GroupedData:
        """Give each value of a column its own aggregates. Without `values`, a job finds them."""
        df = self._df
        if self._pivot or self._sets is not None:
            raise UnsupportedOperationException("pivot can follow only groupBy, and only once")
        column = Column(column_node(pivot_col))
        if values is None:
            most = df.sparkSession.conf._number("spark.sql.pivotMaxValues")
            found = df.select(column.alias("value")).distinct().sort("value").take(most + 1)
            if len(found) > most:
                df._env().reject(
                    f"the pivot column has more than {most} values. Name the ones that you want, "
                    "or raise spark.sql.pivotMaxValues",
                    "PIVOT_TOO_MANY_VALUES",
                )
            values = [row[0] for row in found]
        key = df._resolver().value(column._node)
        written = [value_node(value) for value in values]
        texts = [s.Cast(s.Cast(node, key.type), b.STRING) for node in written]
        names = df.sparkSession.range(1).select(*map(Column, texts)).collect()[0]
        named = [
            (
                node.names[0] if isinstance(node, s.Alias) else "null" if name is None else name,
                df._resolver().value(node),
            )
            for node, name in zip(written, names, strict=True)
        ]
        return replace(self, _pivot=(key, named))

    def applyInPandas(self, func: Callable[..., Any], schema: Schema) -> DataFrame:
        """Call `func` with each group as a pandas frame, after its key if it takes that too."""
        return _applied([self], func, schema, uses_arrow=False)

    def applyInArrow(self, func: Callable[..., Any], schema: Schema) -> DataFrame:
        """Like `applyInPandas`, with Arrow tables."""
        return _applied([self], func, schema, uses_arrow=True)

    def apply(self, udf: Any) -> DataFrame:
        """Like `applyInPandas`, for a `pandas_udf` of the kind GROUPED_MAP."""
        return self.applyInPandas(udf.func, udf.returnType)

    def cogroup(self, other: GroupedData) -> CogroupedData:
        return CogroupedData(self, other)

    def __repr__(self) -> str:
        keys = ", ".join(column.name for column, _ in self._keys)
        columns = ", ".join(f"{name}: {kind}" for name, kind in self._df.dtypes)
        kind = "Pivot" if self._pivot else "GroupBy" if self._sets is None else "GroupingSets"
        return f"GroupedData[grouping expressions: [{keys}], value: [{columns}], type: {kind}]"

    def _aggregated(self, written: Sequence[s.Syntax]) -> DataFrame:
        df, env = self._df, self._df._env()
        items = df._resolver().items(written)
        if self._pivot:
            items = reshaping.pivoted(env, *self._pivot, items)
        keys = [value for _, value in self._keys]
        return df._with(relations.aggregate(env, df._plan, keys, [*self._keys, *items], self._sets))

    def _of_numbers(self, function: str, names: Sequence[str]) -> DataFrame:
        df = self._df
        numbers = [c for c in df._plan.output if isinstance(c.type, t.NumericType)]
        columns = [df[name]._node for name in flattened(names)] or [*map(s.Bound, numbers)]
        for value in df._resolver().values(columns):
            if not isinstance(value.type, t.NumericType):
                df._env().reject(
                    f'"{value.text}" is not a numeric column; use agg with F.{function}'
                )
        return self._aggregated([s.Call(function, (column,)) for column in columns])


class CogroupedData:
    def __init__(self, left: GroupedData, right: GroupedData) -> None:
        self._sides = left, right

    def applyInPandas(self, func: Callable[..., Any], schema: Schema) -> DataFrame:
        """Call `func` with a pandas frame from each side, for each key that either has."""
        return _applied(self._sides, func, schema, uses_arrow=False)

    def applyInArrow(self, func: Callable[..., Any], schema: Schema) -> DataFrame:
        return _applied(self._sides, func, schema, uses_arrow=True)


def _applied(
    sides: Sequence[GroupedData], func: Any, schema: Schema, uses_arrow: bool
) -> DataFrame:
    function = PythonFunction.of_tables(func, as_type(schema), Calling.GROUP, uses_arrow)
    inputs = [(side._df._plan, [value for _, value in side._keys]) for side in sides]
    return sides[0]._df._with(reshaping.map_groups(sides[0]._df._env(), function, inputs))
