"""`df.na`: drops, fills and replaces missing values. In a column of floats, NaN is missing too."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import types as t
from .analysis import relations
from .builtins import registry
from .column import column_node, flattened
from .errors import PySparkTypeError, PySparkValueError
from .expressions import build as b
from .expressions.casts import cast
from .expressions.literals import of_value
from .expressions.typed import Attribute, Expr

if TYPE_CHECKING:
    from .dataframe import DataFrame

Subset = str | Sequence[str] | None

_UNSET: Any = object()


class DataFrameNaFunctions:
    __module__ = "pyspark.sql.dataframe"  # Programs know it, and print it, by that name.

    def __init__(self, df: DataFrame) -> None:
        self.df = df
        self._env = df._env()

    def drop(self, how: str = "any", thresh: int | None = None, subset: Subset = None) -> DataFrame:
        """Drop rows that lack "any" or "all" values, or have fewer than `thresh`."""
        if how not in ("any", "all"):
            raise PySparkValueError(
                f"how must be 'any' or 'all', not {how!r}.", "VALUE_NOT_ANY_OR_ALL"
            )
        present = [b.is_not_null(_nan_as_null(column)) for column in self._columns(subset)]
        least = thresh if thresh is not None else len(present) if how == "any" else 1
        condition = b.all_of(present)
        if least != len(present):
            counts = [b.native_cast(each, b.INT) for each in present]
            condition = b.test(f"({b.slots(len(counts), ' + ') or 0} >= {int(least):d})", *counts)
        return self.df._with(relations.where(self._env, self.df._plan, condition))

    def fill(self, value: Any, subset: Subset = None) -> DataFrame:
        """Fill the columns whose type suits the value. A dict gives a value for each column."""
        if isinstance(value, Mapping):
            values = {
                column: each for name, each in value.items() for column in self._columns(name)
            }
        else:
            values = {c: value for c in self._columns(subset) if isinstance(c.type, _family(value))}
        for each in value.values() if isinstance(value, Mapping) else [value]:
            _family(each)
        return self._changed(
            values, lambda c, v: b.first_present(_nan_as_null(c), self._like(v, c))
        )

    def replace(self, to_replace: Any, value: Any = _UNSET, subset: Subset = None) -> DataFrame:
        """Replace values by others, in the columns whose type suits them."""
        if isinstance(to_replace, Mapping):
            pairs = list(to_replace.items())
        elif value is _UNSET:
            raise PySparkTypeError("replace needs a value, or a dict.", "ARGUMENT_REQUIRED")
        else:
            olds = flattened([to_replace])
            news = value if isinstance(value, list | tuple) else [value] * len(olds)
            if len(olds) != len(news):
                raise PySparkValueError(
                    "The two lists differ in length.", "LENGTH_SHOULD_BE_THE_SAME"
                )
            pairs = list(zip(olds, news, strict=True))
        families = {_family(each) for pair in pairs for each in pair if each is not None}
        if len(families) > 1:
            raise PySparkValueError("The values must be all of one type.", "MIXED_TYPE_REPLACEMENT")

        def replaced(column: Expr, _: object) -> Expr:
            branches: list[Expr] = []
            for old, new in pairs:
                is_old = registry.call(self._env, "=", column, of_value(old, None, self._env.zone))
                branches += [is_old, self._like(new, column)]
            return b.when(*branches, column)

        suited = [
            column for column in self._columns(subset) if isinstance(column.type, (*families,))
        ]
        return self._changed(dict.fromkeys(suited), replaced)

    def _columns(self, subset: Subset) -> Sequence[Expr]:
        if subset is None:
            return self.df._plan.output
        return self.df._resolver().values(map(column_node, flattened([subset])))

    def _like(self, value: Any, column: Expr) -> Expr:
        constant = cast(self._env, of_value(value, None, self._env.zone), column.type)
        is_exact = isinstance(column.type, t.FloatType | t.DoubleType) and not isinstance(
            value, str
        )
        return b.retyped(constant, column.type, value is None) if is_exact else constant

    def _changed(
        self, values: Mapping[Expr, Any], change: Callable[[Expr, Any], Expr]
    ) -> DataFrame:
        items = []
        for column in self.df._plan.output:
            new = change(column, values[column]) if column in values else column
            items.append((column if new is column else Attribute.of(column.name, new), new))
        return self.df._with(relations.project(self._env, self.df._plan, items))


def _nan_as_null(value: Expr) -> Expr:
    if not isinstance(value.type, t.FloatType | t.DoubleType):
        return value
    return b.op("(CASE WHEN NOT isnan({0}) THEN {0} END)", value.type, value, nullable=True)


def _family(value: Any) -> type[t.DataType]:
    for kind, family in ((bool, t.BooleanType), (int | float, t.NumericType), (str, t.StringType)):
        if isinstance(value, kind):
            return family
    raise PySparkTypeError(
        f"The value should be a bool, float, int or str, got {type(value).__name__}.",
        "NOT_BOOL_OR_DICT_OR_FLOAT_OR_INT_OR_STR",
    )
