"""`df.stat`, with `describe`, `summary` and sampling."""

from __future__ import annotations

import math
import random
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

from . import types as t
from .column import Column, column_node, flattened, value_node
from .errors import IllegalArgumentException, PySparkTypeError, PySparkValueError
from .expressions import syntax as s
from .expressions.coercion import holds

if TYPE_CHECKING:
    from .dataframe import DataFrame

_DESCRIBED = ("count", "mean", "stddev", "min", "max")
_SUMMARISED = ("count", "mean", "stddev", "min", "25%", "50%", "75%", "max")


def _call(name: str, *args: Any, distinct: bool = False) -> Column:
    return Column(s.Call(name, tuple(map(value_node, args)), distinct))


def _uniform(seed: int | None) -> Column:
    return _call("rand", random.SystemRandom().getrandbits(62) if seed is None else int(seed))


class DataFrameStatFunctions:
    __module__ = "pyspark.sql.dataframe"  # Programs know it, and print it, by that name.

    def __init__(self, df: DataFrame) -> None:
        self.df = df

    def approxQuantile(
        self, col: str | Sequence[str], probabilities: Sequence[float], relativeError: float
    ) -> list[Any]:
        """The quantiles are exact. Nulls and NaN are left out."""
        fractions = list(map(float, probabilities))
        if not all(0 <= fraction <= 1 for fraction in fractions) or relativeError < 0:
            raise PySparkValueError("Probabilities lie from 0 to 1, and an error is not negative.")
        numbers = [_call("nanvl", self._number(name), None) for name in flattened([col])]
        row = self.df.agg(
            *(_call("percentile_approx", each, fractions) for each in numbers)
        ).collect()[0]
        found = [quantiles or [] for quantiles in row]
        return found[0] if isinstance(col, str) else found

    def corr(self, col1: str, col2: str, method: str | None = None) -> float:
        """Pearson's correlation. A null counts as 0, as in Spark."""
        if method not in (None, "pearson"):
            raise PySparkValueError("Only the method 'pearson' exists.", "VALUE_NOT_PEARSON")
        found = self._of_pair("corr", col1, col2)
        return math.nan if found is None else found

    def cov(self, col1: str, col2: str) -> float:
        """The sample covariance. A null counts as 0, as in Spark."""
        return self._of_pair("covar_samp", col1, col2) or 0.0

    def crosstab(self, col1: str, col2: str) -> DataFrame:
        """Count the rows for each pair of values."""
        down, across = (_call("nvl", self.df[name].cast("string"), "null") for name in (col1, col2))
        across = _call("replace", across, "`", "")
        return self.df.groupBy(down.alias(f"{col1}_{col2}")).pivot(across).count().na.fill(0)

    def freqItems(self, cols: Sequence[str], support: float | None = None) -> DataFrame:
        """For each column, list exactly the values that at least this share of the rows have."""
        least, result = (support or 0.01) * self.df.count(), self.df.sparkSession.range(1).select()
        for name in cols:
            counts = self.df.groupBy(
                _call("struct", self.df[name].alias("item")).alias("key")
            ).count()
            listed = counts.where(counts["count"] >= least).agg(
                _call("collect_list", counts["key"])
            )
            result = result.crossJoin(listed.select(listed[0]["item"].alias(f"{name}_freqItems")))
        return result

    def sampleBy(
        self, col: Column | str, fractions: Mapping[Any, float], seed: int | None = None
    ) -> DataFrame:
        """Keep each row with the chance that `fractions` gives its value of `col`, if any."""
        key, branches = Column(column_node(col)), list[Any]()
        for value, fraction in fractions.items():
            branches += [key.eqNullSafe(value), _checked(fraction, 1)]
        return self.df.where(_uniform(seed) < (_call("when", *branches, 0.0) if branches else 0.0))

    def _sample(
        self,
        withReplacement: bool | None = None,
        fraction: float | None = None,
        seed: int | None = None,
    ) -> DataFrame:
        if not isinstance(fraction, int | float):
            raise PySparkTypeError("sample needs a fraction.", "NOT_BOOL_OR_FLOAT_OR_INT")
        if not withReplacement:
            return self.df.where(_uniform(seed) < _checked(fraction, 1))
        drawn = self.df.select("*", _uniform(seed))
        branches = [
            part
            for copies, edge in _poisson(_checked(fraction, math.inf))
            for part in (drawn[-1] < edge, copies)
        ]
        copies = _call(
            "explode",
            _call(
                "array_repeat",
                0,
                _call("when", *branches[:-2], branches[-1]) if len(branches) > 2 else branches[-1],
            ),
        )
        own = [drawn[at] for at in range(len(self.df.columns))]
        return drawn.select(*own, copies).select(*own)

    def _random_split(self, weights: Sequence[float], seed: int | None = None) -> list[DataFrame]:
        if min(weights, default=0) < 0 or not sum(weights) > 0:
            raise PySparkValueError("The weights must be positive.", "VALUE_NOT_POSITIVE")
        edges = [0.0, *(total / sum(weights) for total in accumulate(weights))]
        number = _uniform(seed)
        # Spark sorts each partition first, so that the parts are disjoint in any order of arrival.
        keys = [
            self.df[at] for at, f in enumerate(self.df.schema) if not holds(f.dataType, t.MapType)
        ]
        rows = self.df.sortWithinPartitions(keys) if keys else self.df
        return [rows.where((number >= low) & (number < high)) for low, high in pairwise(edges)]

    def _describe(self, *cols: str | Sequence[str]) -> DataFrame:
        return (self.df.select(flattened(cols)) if cols else self.df).stat._summary(*_DESCRIBED)

    def _summary(self, *statistics: str | Sequence[str]) -> DataFrame:
        df, names = self.df, flattened(statistics) or _SUMMARISED
        kinds = t.NumericType | t.StringType
        chosen = [at for at, field in enumerate(df.schema) if isinstance(field.dataType, kinds)]
        cells = [
            cell
            for name in names
            for cell in (name, *(self._statistic(name, at).cast("string") for at in chosen))
        ]
        rows = df.agg(_call("count", 1), _call("stack", len(names), *cells))
        table = rows.select([rows[at + 1] for at in range(len(chosen) + 1)])
        return table.toDF("summary", *(df.columns[at] for at in chosen))

    def _statistic(self, name: str, position: int) -> Column:
        column: Column = self.df[position]
        is_text = isinstance(self.df.schema[position].dataType, t.StringType)
        number = column.try_cast("double") if is_text else column
        if name in ("count", "min", "max", "approx_count_distinct", "count_distinct"):
            is_distinct = name == "count_distinct"
            return _call("count" if is_distinct else name, column, distinct=is_distinct)
        if name in ("mean", "stddev"):
            return _call(name, number)
        if not name.endswith("%") or not name[:-1].replace(".", "", 1).isdecimal():
            raise IllegalArgumentException(f"{name} is not a recognised statistic.")
        return _call("percentile_approx", number, float(name[:-1]) / 100)

    def _number(self, name: str) -> Column:
        [field] = self.df.select(name).schema
        if not isinstance(field.dataType, t.NumericType):
            raise IllegalArgumentException(f"The column {name} is not numeric.")
        number: Column = self.df[name].cast("double")
        return number

    def _of_pair(self, function: str, *names: str) -> float | None:
        numbers = (_call("nvl", self._number(name), 0.0) for name in names)
        found: float | None = self.df.agg(_call(function, *numbers)).collect()[0][0]
        return found


def _checked(fraction: float, most: float) -> float:
    if not 0 <= fraction <= most:
        raise IllegalArgumentException(f"A fraction must lie from 0 to {most}, not {fraction}.")
    return float(fraction)


def _poisson(mean: float) -> list[tuple[int, float]]:
    """List the likely numbers of copies, each with the chance of at most that many."""
    if not mean:
        return [(0, 1.0)]
    spread = 8 * math.sqrt(mean) + 12
    counts = range(max(int(mean - spread), 0), int(mean + spread))
    chances = (math.exp(n * math.log(mean) - mean - math.lgamma(n + 1)) for n in counts)
    return list(zip(counts, accumulate(chances), strict=True))
