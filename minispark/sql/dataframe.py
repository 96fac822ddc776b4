"""`DataFrame`: a table of named, typed columns. Nothing runs until an action.

This file is the public API. A transformation resolves its arguments and adds nodes to the logical
plan (`analysis`), and an action hands the plan to `execution`.
"""

from __future__ import annotations

import dataclasses
import inspect
import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, reduce
from operator import index
from typing import TYPE_CHECKING, Any, NoReturn, Self

from .. import unsupported
from ..errors import MinisparkError
from ..row import Row
from ..serialization import call_site
from ..storagelevel import StorageLevel
from . import errors
from . import types as t
from .analysis import joins, relations, reshaping, set_operations
from .analysis.grouping import cube, rollup
from .analysis.resolver import Resolver
from .analysis.scope import Scope
from .column import Column, as_type, column_node, flattened
from .execution import CacheEntry, Execution
from .expressions import build as b
from .expressions import syntax as s
from .expressions.typed import Attribute, Expr
from .group import GroupedData
from .logical import nodes
from .logical.nodes import Plan
from .logical.python_function import Calling, PythonFunction
from .options import flag
from .presentation import as_arrow, as_pandas, shown_cells
from .values.from_arrow import arrow_to_rows

if TYPE_CHECKING:
    from ..rdd import RDD
    from .na import DataFrameNaFunctions
    from .session import SparkSession
    from .sources.writer import DataFrameWriter
    from .stat import DataFrameStatFunctions

ColumnOrName = Column | str
Columns = ColumnOrName | Sequence[ColumnOrName]

# Plans and expressions are walked by recursion, and a loop of `withColumn` makes them deep.
sys.setrecursionlimit(max(sys.getrecursionlimit(), 10_000))

_STREAMS = "it runs batch jobs only. Run the job again as files arrive"


def _passed_to(part: str, method: str) -> Callable[..., Any]:
    """Make a method that `df.na` or `df.stat` has too."""
    return lambda self, *args, **keywords: getattr(getattr(self, part), method)(*args, **keywords)


class DataFrame:
    """Make one with a `SparkSession`."""

    isStreaming = False

    def __init__(self, plan: Plan, session: SparkSession) -> None:
        self._plan = plan
        self._session = session

    # Properties

    @property
    def sparkSession(self) -> SparkSession:
        return self._session

    sql_ctx = sparkSession

    @cached_property
    def schema(self) -> t.StructType:
        return t.StructType([column.as_field() for column in self._plan.output])

    @property
    def columns(self) -> list[str]:
        return [column.name for column in self._plan.output]

    @property
    def dtypes(self) -> list[tuple[str, str]]:
        return [(column.name, column.type.simpleString()) for column in self._plan.output]

    @cached_property
    def rdd(self) -> RDD[Row]:
        """The rows as an RDD. Any shuffles before them are run now."""
        return self._execution().rows()

    @property
    def write(self) -> DataFrameWriter:
        from .sources.writer import DataFrameWriter

        return DataFrameWriter(self)

    @property
    def na(self) -> DataFrameNaFunctions:
        from .na import DataFrameNaFunctions

        return DataFrameNaFunctions(self)

    @property
    def stat(self) -> DataFrameStatFunctions:
        from .stat import DataFrameStatFunctions

        return DataFrameStatFunctions(self)

    def inputFiles(self) -> list[str]:
        scans = (node for node in self._plan.walk() if isinstance(node, nodes.Scan))
        return list(dict.fromkeys(file for scan in scans for file in scan.table.input_files()))

    def isLocal(self) -> bool:
        return isinstance(self._plan, nodes.LocalRows)

    # Columns

    def __getitem__(self, item: int | str | Column | Sequence[ColumnOrName]) -> Any:
        """A name or a position gives a column, a condition filters, and a list selects."""
        if isinstance(item, Column):
            return self.filter(item)
        if isinstance(item, list | tuple):
            return self.select(*item)
        if isinstance(item, int):
            return Column(s.Bound(self._plan.output[item], self._plan))
        node = column_node(item, "item")  # type: ignore[arg-type]
        if node.__class__ is s.Star and item == "*":
            return Column(s.Columns(tuple(s.Bound(c, self._plan) for c in self._plan.output)))
        if not isinstance(node, s.Name):
            return Column(node)
        resolver = self._resolver()
        resolver.value(node)
        column, fields = resolver.scope.find(node) or (None, ())
        if not isinstance(column, Attribute):
            raise resolver.scope.unresolved(node)
        node = s.Bound(dataclasses.replace(column, name=column.text), self._plan)
        for field in fields:
            node = s.Item(node, s.Value(field))
        return Column(s.Alias(node, (fields[-1],)) if fields else node)

    def __getattr__(self, name: str) -> Column:
        plan: Plan | None = vars(self).get("_plan")
        if hasattr(type(self), name):  # A property has raised AttributeError, so let that show.
            return inspect.getattr_static(type(self), name).__get__(self, type(self))  # type: ignore[no-any-return]
        if plan is None or name not in self.columns:
            from difflib import get_close_matches

            nearest = get_close_matches(name, [*self.columns, *dir(DataFrame)]) if plan else []
            advice = f" Did you mean {' or '.join(nearest)}?" if nearest else ""
            raise errors.PySparkAttributeError(
                f"Attribute `{name}` is not supported: the DataFrame has no such column.{advice}",
                "ATTRIBUTE_NOT_SUPPORTED",
            )
        column: Column = self[f"`{name.replace('`', '``')}`"]
        return column

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *filter(str.isidentifier, self.columns)})

    def _ipython_key_completions_(self) -> list[str]:
        return self.columns

    def colRegex(self, colName: str) -> Column:
        """Select the columns whose names match a pattern, which is written in backticks."""
        if not (colName.startswith("`") and colName.endswith("`")):
            return self[colName]  # type: ignore[no-any-return]
        flags = re.NOFLAG if self._session._options.case_sensitive else re.IGNORECASE
        found = (c for c in self._plan.output if re.fullmatch(colName[1:-1], c.name, flags))
        return Column(s.Columns(tuple(s.Bound(column, self._plan) for column in found)))

    # Projections and filters

    def select(self, *cols: Columns) -> DataFrame:
        items = self._resolver().items(map(column_node, flattened(cols)))
        return self._with(relations.project(self._env(), self._plan, items))

    def selectExpr(self, *expr: str | Sequence[str]) -> DataFrame:
        return self.select(*map(_parsed, flattened(expr)))

    def withColumn(self, colName: str, col: Column) -> DataFrame:
        """Add a column, or replace the one of that name."""
        return self.withColumns({colName: col})

    def withColumns(self, colsMap: Mapping[str, Column]) -> DataFrame:
        for column in colsMap.values():
            if not isinstance(column, Column):
                raise errors.PySparkTypeError(
                    f"Argument `col` should be a Column, got {type(column).__name__}. For a "
                    "constant, use lit.",
                    "NOT_COLUMN",
                )
        fold = self._session._options.fold
        named = (s.Alias(column._node, (name,)) for name, column in colsMap.items())
        new = {fold(item[0].name): item for item in self._resolver().items(named)}
        old = {fold(column.name) for column in self._plan.output}
        items = [new.get(fold(column.name), (column, column)) for column in self._plan.output]
        items += (item for name, item in new.items() if name not in old)
        return self._with(relations.project(self._env(), self._plan, items))

    def withColumnRenamed(self, existing: str, new: str) -> DataFrame:
        """A name that the DataFrame does not have changes nothing."""
        fold = self._session._options.fold
        items = tuple(
            (Attribute.of(new, c, c.metadata) if fold(c.name) == fold(existing) else c, c)
            for c in self._plan.output
        )
        return self._with(nodes.Project((self._plan,), items))

    def withColumnsRenamed(self, colsMap: Mapping[str, str]) -> DataFrame:
        return reduce(lambda df, pair: df.withColumnRenamed(*pair), colsMap.items(), self)

    def withMetadata(self, columnName: str, metadata: Mapping[str, Any]) -> DataFrame:
        named = self[columnName].alias(columnName, metadata=metadata)
        return self.select(
            [named if name == columnName else self[at] for at, name in enumerate(self.columns)]
        )

    def toDF(self, *cols: str) -> DataFrame:
        """Give the columns these names."""
        return self._with(relations.renamed(self._env(), self._plan, cols)) if cols else self

    def to(self, schema: t.StructType) -> DataFrame:
        """Pick the schema's columns by name, and cast them to its types."""
        return self._with(reshaping.with_schema(self._env(), self._plan, schema))

    def drop(self, *cols: ColumnOrName) -> DataFrame:
        """A column that the DataFrame does not have is ignored."""
        scope, dropped = self._resolver().scope, list[object]()
        for column in cols:
            node = s.Name((column,)) if isinstance(column, str) else column_node(column)
            if isinstance(node, s.Bound):
                dropped.append(scope.find_bound(node))
            elif isinstance(node, s.Name) and not isinstance(column, str):
                dropped += [found[0]] if (found := scope.find(node)) and not found[1] else []
            elif isinstance(column, str):
                fold = scope.options.fold
                dropped += (c for c in self._plan.output if fold(c.name) == fold(column))
        kept = nodes.passed_on(column for column in self._plan.output if column not in dropped)
        return self._with(nodes.Project((self._plan,), kept))

    def filter(self, condition: ColumnOrName) -> DataFrame:
        """Keep the rows for which a condition is true. A string is SQL."""
        node = column_node(
            _parsed(condition) if isinstance(condition, str) else condition, "condition"
        )
        test = self._resolver(reaches_down=True).condition(node)
        return self._with(relations.where(self._env(), self._plan, test))

    where = filter

    def alias(self, alias: str) -> DataFrame:
        return self._with(relations.aliased(self._plan, [alias]))

    def transform(self, func: Callable[..., DataFrame], *args: Any, **kwargs: Any) -> DataFrame:
        return func(self, *args, **kwargs)

    def limit(self, num: int) -> DataFrame:
        return self._with(relations.limit(self._env(), self._plan, index(num)))

    def offset(self, num: int) -> DataFrame:
        return self._with(relations.limit(self._env(), self._plan, None, index(num)))

    def distinct(self) -> DataFrame:
        return self._with(set_operations.distinct(self._env(), self._plan))

    def dropDuplicates(self, subset: Sequence[str] | None = None) -> DataFrame:
        """Keep the first row for each value of the columns in `subset`."""
        if isinstance(subset, str):
            raise errors.PySparkTypeError(
                "Argument `subset` should be a list.", "NOT_LIST_OR_TUPLE"
            )
        keys = [column for name in subset or () for column in self._named(name)] or None
        return self._with(set_operations.distinct(self._env(), self._plan, keys))

    drop_duplicates = dropDuplicates

    def unpivot(
        self, ids: Columns, values: Columns | None, variableColumnName: str, valueColumnName: str
    ) -> DataFrame:
        """Make a row of each of the `values` columns. None means all those that are not `ids`."""
        kept, moved = (
            None if each is None else self._resolver().items(map(column_node, flattened([each])))
            for each in (ids, values)
        )
        names = variableColumnName, valueColumnName
        return self._with(reshaping.unpivot(self._env(), self._plan, kept or [], moved, *names))

    melt = unpivot

    # Order and partitions

    def sort(self, *cols: Columns | int, ascending: bool | Sequence[bool] = True) -> DataFrame:
        return self._with(relations.sort(self._env(), self._plan, self._orders(cols, ascending)))

    orderBy = sort

    def sortWithinPartitions(
        self, *cols: Columns | int, ascending: bool | Sequence[bool] = True
    ) -> DataFrame:
        orders = self._orders(cols, ascending)
        return self._with(relations.sort(self._env(), self._plan, orders, is_global=False))

    def repartition(self, numPartitions: int | Columns, *cols: Columns) -> DataFrame:
        """Spread the rows evenly, or by the hash of some columns. The number may be left out."""
        count, columns = _count_and_columns(numPartitions, cols)
        keys = self._resolver(reaches_down=True).values(map(column_node, columns))
        return self._with(relations.repartition(self._env(), self._plan, count, keys))

    def repartitionByRange(self, numPartitions: int | Columns, *cols: Columns) -> DataFrame:
        count, columns = _count_and_columns(numPartitions, cols)
        orders = self._orders(columns, True)
        return self._with(relations.repartition(self._env(), self._plan, count, orders))

    def coalesce(self, numPartitions: int) -> DataFrame:
        """Merge neighbouring partitions into at most this many."""
        count, _ = _count_and_columns(index(numPartitions), ())
        return self._with(nodes.Coalesce((self._plan,), count or 1))

    def hint(self, name: str, *parameters: Any) -> DataFrame:
        """Hints that concern only Spark's own ways of joining change nothing."""
        if name.lower() in ("broadcast", "broadcastjoin", "mapjoin"):
            return self._with(nodes.Broadcast((self._plan,)))
        method = {"coalesce": self.coalesce, "repartition": self.repartition}.get(name.lower())
        return method(*parameters) if method and parameters else self

    def sample(self, *args: Any, **keywords: Any) -> DataFrame:
        """Takes `withReplacement`, `fraction` and `seed`. The first may be left out."""
        has_first = "withReplacement" in keywords or not args or isinstance(args[0], bool | None)
        return self.stat._sample(*(() if has_first else (False,)), *args, **keywords)

    # Several DataFrames

    def join(
        self, other: DataFrame, on: Columns | None = None, how: str | None = None
    ) -> DataFrame:
        """Join on columns that both have, given by name, or on conditions."""
        env, kind, right = self._env(), joins.kind_of(how or "inner"), self._other(other)
        terms = [] if on is None else flattened([on])
        if terms and isinstance(terms[0], str):
            return self._with(joins.join_using(env, self._plan, right, kind, terms))
        right = joins.apart(self._plan, right)
        resolver = self._resolver(plans=[self._plan, right])
        tests = (resolver.condition(column_node(term), "JOIN_CONDITION_IS") for term in terms)
        return self._with(joins.join(env, self._plan, right, kind, b.all_of(tests)))

    def crossJoin(self, other: DataFrame) -> DataFrame:
        return self.join(other)

    def union(self, other: DataFrame) -> DataFrame:
        """Add the other's rows, matching columns by position. Duplicates stay."""
        return self._with(set_operations.union(self._env(), [self._plan, self._other(other)]))

    unionAll = union

    def unionByName(self, other: DataFrame, allowMissingColumns: bool = False) -> DataFrame:
        plans = self._plan, self._other(other)
        return self._with(set_operations.union_by_name(self._env(), *plans, allowMissingColumns))

    def intersect(self, other: DataFrame) -> DataFrame:
        return self._matched(other, keeps_matches=True, keeps_duplicates=False)

    def intersectAll(self, other: DataFrame) -> DataFrame:
        return self._matched(other, keeps_matches=True, keeps_duplicates=True)

    def subtract(self, other: DataFrame) -> DataFrame:
        return self._matched(other, keeps_matches=False, keeps_duplicates=False)

    def exceptAll(self, other: DataFrame) -> DataFrame:
        return self._matched(other, keeps_matches=False, keeps_duplicates=True)

    # Grouping

    def groupBy(self, *cols: Columns | int) -> GroupedData:
        return GroupedData(self, self._keys(cols))

    groupby = groupBy

    def rollup(self, *cols: Columns | int) -> GroupedData:
        return GroupedData(self, keys := self._keys(cols), rollup(len(keys)))

    def cube(self, *cols: Columns | int) -> GroupedData:
        return GroupedData(self, keys := self._keys(cols), cube(len(keys)))

    def groupingSets(
        self, groupingSets: Sequence[Sequence[ColumnOrName]], *cols: Columns
    ) -> GroupedData:
        keys = self._keys(cols)
        values = [value for _, value in keys]
        sets = [[values.index(value) for _, value in self._keys(each)] for each in groupingSets]
        return GroupedData(self, keys, sets)

    def agg(self, *exprs: Column | Mapping[str, str]) -> DataFrame:
        return self.groupBy().agg(*exprs)

    # The program's functions of tables

    def mapInPandas(
        self, func: Callable[..., Any], schema: t.StructType | str, barrier: bool = False
    ) -> DataFrame:
        """Give `func` an iterator over each partition's pandas frames. It yields frames."""
        return self._mapped(func, schema, barrier, uses_arrow=False)

    def mapInArrow(
        self, func: Callable[..., Any], schema: t.StructType | str, barrier: bool = False
    ) -> DataFrame:
        """Like `mapInPandas`, with Arrow record batches."""
        return self._mapped(func, schema, barrier, uses_arrow=True)

    # Missing values and statistics

    dropna, fillna, replace = (_passed_to("na", name) for name in ("drop", "fill", "replace"))
    describe, summary, randomSplit, sampleBy, approxQuantile, corr, cov, crosstab, freqItems = (
        _passed_to("stat", name)
        for name in (
            "_describe", "_summary", "_random_split", "sampleBy", "approxQuantile", "corr", "cov",
            "crosstab", "freqItems",
        )
    )  # fmt: skip

    # Subqueries and views

    def scalar(self) -> Column:
        """Use the one value of this DataFrame in an expression."""
        return Column(self._as_subquery("scalar"))

    def exists(self) -> Column:
        return Column(self._as_subquery("exists"))

    def createTempView(self, name: str) -> None:
        self._session.catalog._create_view(name, self._plan, replaces=False)

    def createOrReplaceTempView(self, name: str) -> None:
        self._session.catalog._create_view(name, self._plan, replaces=True)

    registerTempTable = createOrReplaceTempView

    def createGlobalTempView(self, name: str) -> None:
        self._session.catalog._create_view(name, self._plan, replaces=False, is_global=True)

    def createOrReplaceGlobalTempView(self, name: str) -> None:
        self._session.catalog._create_view(name, self._plan, replaces=True, is_global=True)

    # Caching

    @property
    def is_cached(self) -> bool:
        return self._plan in self._session._caches

    @property
    def storageLevel(self) -> StorageLevel:
        return self._session._caches[self._plan].level if self.is_cached else StorageLevel.NONE

    def cache(self) -> Self:
        return self.persist()

    def persist(self, storageLevel: StorageLevel = StorageLevel.MEMORY_AND_DISK_DESER) -> Self:
        """Keep the rows once they are computed, for every DataFrame that is made from them."""
        entry = CacheEntry(self._session, self._plan, storageLevel)
        self._session._caches.setdefault(self._plan, entry)
        return self

    def unpersist(self, blocking: bool = False) -> Self:
        if entry := self._session._caches.pop(self._plan, None):
            entry.release()
        return self

    def localCheckpoint(
        self, eager: bool = True, storageLevel: StorageLevel | None = None
    ) -> DataFrame:
        """Return the same rows, stored, as a DataFrame whose plan begins with them."""
        return self._with(self._execution().stored(eager))

    def checkpoint(self, eager: bool = True) -> DataFrame:
        """Like `localCheckpoint`. The lineage is kept, so a lost partition is computed again."""
        if self._session.sparkContext.getCheckpointDir() is None:
            raise MinisparkError("call setCheckpointDir on the context before checkpoint")
        return self.localCheckpoint(eager)

    # Actions

    def collect(self) -> list[Row]:
        return self._rows(self._execution().collect())

    def toLocalIterator(self, prefetchPartitions: bool = False) -> Iterator[Row]:
        """Iterate over the rows, fetching one partition at a time."""
        return (row for batches in self._execution().partitions() for row in self._rows(batches))

    def take(self, num: int) -> list[Row]:
        return self.limit(num).collect()

    def head(self, n: int | None = None) -> Any:
        """Return the first `n` rows. Without `n`, return the first row, or None."""
        return next(iter(self.take(1)), None) if n is None else self.take(n)

    def first(self) -> Row | None:
        return next(iter(self.take(1)), None)

    def tail(self, num: int) -> list[Row]:
        return list(deque(self.toLocalIterator(), num))

    def count(self) -> int:
        total: int = self.groupBy().count().collect()[0][0]
        return total

    def isEmpty(self) -> bool:
        return not self.select().take(1)

    def foreach(self, f: Callable[[Row], None]) -> None:
        self.rdd.foreach(f)

    def foreachPartition(self, f: Callable[[Iterator[Row]], None]) -> None:
        self.rdd.foreachPartition(f)

    def toArrow(self) -> Any:
        return as_arrow(self._execution().collect(), self.schema)

    def toPandas(self) -> Any:
        return as_pandas(self._execution().collect(), self.schema, self._session._options.zone)

    def toJSON(self, use_unicode: bool = True) -> RDD[Any]:
        """Return an RDD with each row as a JSON object."""
        texts = self.select(Column(s.Call("to_json", (s.Call("struct", (s.Star(),)),)))).rdd
        return texts.map(lambda row: row[0] if use_unicode else row[0].encode())

    def show(self, n: int = 20, truncate: bool | int = True, vertical: bool = False) -> None:
        """Print the first rows. `truncate` is the width of a cell: True means 20."""
        print(self._show_string(n, truncate, vertical))

    def printSchema(self, level: int | None = None) -> None:
        print(self.schema.treeString(level) if level else self.schema.treeString())

    def explain(self, extended: bool | str | None = None, mode: str | None = None) -> None:
        """Print the plan that will run. With `extended`, first print it as it was written."""
        from .logical.printing import plan_text

        if extended is True or "extended" in (extended, mode):
            print(f"== Analyzed Logical Plan ==\n{plan_text(self._plan)}\n")
        print(f"== Physical Plan ==\n{plan_text(self._execution().plan)}\n")

    def __repr__(self) -> str:
        if self._is_shown_eagerly():
            return self._show_string(*self._eager_sizes(), vertical=False)
        return f"DataFrame[{', '.join(f'{name}: {kind}' for name, kind in self.dtypes)}]"

    def _repr_html_(self) -> str | None:
        """As in PySpark, a notebook runs the query only if `spark.sql.repl.eagerEval` says so."""
        from .display import table_html

        if not self._is_shown_eagerly():
            return None
        count, width = self._eager_sizes()
        cells = shown_cells(self._session, self._plan, count + 1)
        return table_html(self.columns, cells[:count], width, len(cells) > count, count)

    def __reduce__(self) -> NoReturn:
        raise MinisparkError(
            "A DataFrame cannot be used inside a task. Join with it, or collect and broadcast it."
        )

    # Parts of PySpark that are left out

    writeStream = unsupported.Absent(_STREAMS)
    plot = unsupported.Absent("use toPandas().plot")
    withWatermark = unsupported.Refusal(_STREAMS)
    dropDuplicatesWithinWatermark = unsupported.Refusal(_STREAMS)
    writeTo = unsupported.Refusal("use write.saveAsTable")
    mergeInto = unsupported.Refusal("join the two, and overwrite the table")
    observe = unsupported.Refusal("use agg")
    pandas_api = unsupported.Refusal("use toPandas or mapInPandas")
    lateralJoin = unsupported.Refusal("use join or explode")
    transpose = unsupported.Refusal("use unpivot and pivot")
    sameSemantics = unsupported.Refusal("compare the rows")
    semanticHash = unsupported.Refusal("compare the rows")
    asTable = unsupported.Refusal("use mapInPandas")
    metadataColumn = unsupported.Refusal("use input_file_name")
    repartitionById = unsupported.Refusal("use repartition")
    zip = unsupported.Refusal("select all the columns at once")
    zipWithIndex = unsupported.Refusal("use df.rdd.zipWithIndex, or row_number over a window")
    nearestByJoin = unsupported.Refusal("use crossJoin, and row_number over a window")
    _joinAsOf = unsupported.Refusal("use join, and row_number over a window")
    _jdf = unsupported.JavaHandle()

    # Private

    def _with(self, plan: Plan) -> DataFrame:
        return DataFrame(plan, self._session)

    def _env(self) -> b.Env:
        return b.Env(self._session._options, call_site())

    def _resolver(self, plans: Sequence[Plan] = (), reaches_down: bool = False) -> Resolver:
        scope = Scope(self._session._options, plans or [self._plan], reaches_down)
        return Resolver(scope, self._session.udf._functions, self._session)

    def _execution(self) -> Execution:
        return Execution(self._session, self._plan)

    def _batches(self) -> RDD[Any]:
        return self._execution().batches()

    _input_files = inputFiles

    def _rows(self, batches: Iterable[Any]) -> list[Row]:
        return [row for b in batches for row in arrow_to_rows(b.columns, self.schema, len(b))]

    def _other(self, other: DataFrame) -> Plan:
        if not isinstance(other, DataFrame):
            raise errors.PySparkTypeError(
                f"Argument `other` should be a DataFrame, got {type(other).__name__}.",
                "NOT_DATAFRAME",
            )
        return other._plan

    def _named(self, name: str) -> list[Attribute]:
        scope = self._resolver().scope
        found = [
            c for c in self._plan.output if scope.options.fold(c.name) == scope.options.fold(name)
        ]
        if not found:
            raise scope.unresolved(s.Name((name,)))
        return found

    def _by_position(self, column: ColumnOrName | int) -> s.Syntax:
        if not isinstance(column, int):
            return column_node(column)
        if not 1 <= abs(column) <= len(self._plan.output):
            raise errors.PySparkIndexError(
                f"There is no column {column}; they count from 1.", "ZERO_INDEX"
            )
        node = s.Bound(self._plan.output[abs(column) - 1])
        return node if column > 0 else s.Order(node, False, False)

    def _keys(self, cols: Iterable[Any]) -> list[nodes.Item]:
        return self._resolver().items(map(self._by_position, flattened(cols)))

    def _orders(self, cols: Iterable[Any], ascending: bool | Sequence[bool]) -> list[Expr]:
        keys = list(map(self._by_position, flattened(cols)))
        if not keys:
            raise errors.PySparkValueError("A sort needs at least one column.", "CANNOT_BE_EMPTY")
        flags = ascending if isinstance(ascending, Sequence) else [ascending] * len(keys)
        orders = [
            key
            if is_ascending
            else s.Order(key.child if isinstance(key, s.Order) else key, False, False)
            for key, is_ascending in zip(keys, flags, strict=False)
        ]
        return self._resolver(reaches_down=True).orders(orders)

    def _matched(self, other: DataFrame, **how: bool) -> DataFrame:
        return self._with(
            set_operations.matched(self._env(), self._plan, self._other(other), **how)
        )

    def _mapped(
        self, func: Any, schema: t.StructType | str, barrier: bool, uses_arrow: bool
    ) -> DataFrame:
        if barrier:
            self._env().refuse("barrier=True", "use df.rdd.barrier()")
        function = PythonFunction.of_tables(func, as_type(schema), Calling.TABLES, uses_arrow)
        return self._with(reshaping.map_tables(function, self._plan))

    def _as_subquery(self, kind: str, values: tuple[s.Syntax, ...] = ()) -> s.Syntax:
        return s.Subquery(kind, lambda resolver: self._plan, values)

    def _show_string(self, n: int, truncate: bool | int, vertical: bool) -> str:
        from .display import table_text

        width = 20 if truncate is True else int(truncate)
        count = max(index(n), 0)
        cells = shown_cells(self._session, self._plan, count + 1)
        return table_text(self.columns, cells[:count], width, vertical, len(cells) > count, count)

    def _is_shown_eagerly(self) -> bool:
        return flag(self._session.conf._values, "spark.sql.repl.eagerEval.enabled", False)

    def _eager_sizes(self) -> tuple[int, int]:
        number = self._session.conf._number
        return number("spark.sql.repl.eagerEval.maxNumRows"), number(
            "spark.sql.repl.eagerEval.truncate"
        )


def _parsed(text: str) -> Column:
    from .parser import parse_expression

    return Column(parse_expression(text))


def _count_and_columns(first: Any, others: Iterable[Any]) -> tuple[int | None, list[Any]]:
    if not isinstance(first, int):
        return None, [*flattened([first]), *flattened(others)]
    if first < 1:
        raise errors.IllegalArgumentException(f"Number of partitions ({first}) must be positive.")
    return first, flattened(others)
