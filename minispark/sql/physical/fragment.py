"""A query under construction, and its becoming a node of the engine's plan."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ...batch import Stream
from ...plan import operators as op
from ...plan.nodes import Node
from ...plan.purity import PURE, Effects
from ...serialization import call_site, pack
from ..expressions.typed import Attribute, Expr
from ..logical.nodes import Item
from ..optimizer.estimates import width
from ..runtime.query import Query
from ..values.arrow_types import to_arrow_type
from .sql_text import SqlWriter

if TYPE_CHECKING:
    from ...context import Context
    from ...rdd import RDD

# DuckDB limits how deeply queries may nest, and is slow to plan deep ones.
_MOST_STEPS = 100


@dataclass(frozen=True)
class Input:
    name: str
    columns: tuple[Attribute, ...]
    rows: RDD[Any] | Iterable[pa.RecordBatch]
    """An RDD of `TableBlock`s, or the batches themselves in a query that the driver runs."""
    is_broadcast: bool = False
    for_query: RDD[Any] | None = None
    """The same rows, in a form that only a query can read."""


@dataclass(frozen=True)
class Fragment:
    """A SELECT that each task runs on its own partition of the inputs."""

    sql: str
    columns: tuple[Attribute, ...]
    inputs: tuple[Input, ...]
    partitions: int
    size: int
    """The bytes of its result if its filters kept every row."""
    steps: tuple[str, ...] = ()
    """What the SQL does, in words. With none, it gives its one input as it is."""
    clustered_by: frozenset[Expr] | None = None
    """Rows that agree in these columns are in the same partition."""

    def keeps_together(self, keys: Iterable[Expr]) -> bool:
        is_clustered = self.clustered_by is not None and self.clustered_by <= set(keys)
        return self.partitions <= 1 or is_clustered

    def broadcast(self) -> Fragment:
        """Have every task read all the rows, which must be in one partition."""
        return replace(self, inputs=tuple(replace(i, is_broadcast=True) for i in self.inputs))


class Builder:
    """Builds the fragments of one query."""

    def __init__(self, context: Context, in_driver: bool) -> None:
        self.context = context
        self.in_driver = in_driver
        self.writer = SqlWriter()
        self._numbers = itertools.count()
        self._site = call_site()

    def read(
        self,
        rows: RDD[Any] | Iterable[pa.RecordBatch],
        columns: Sequence[Attribute],
        size: int,
        for_query: RDD[Any] | None = None,
    ) -> Fragment:
        source = Input(f"t{next(self._numbers)}", tuple(columns), rows, for_query=for_query)
        partitions = 1 if self.in_driver else rows.getNumPartitions()  # type: ignore[union-attr]
        return Fragment(f"SELECT * FROM {source.name}", source.columns, (source,), partitions, size)

    def wrap(
        self, child: Fragment, step: str, select: str, columns: Iterable[Attribute], rest: str = ""
    ) -> Fragment:
        """Make a fragment that selects from another."""
        child, columns = self.shallow(child), tuple(columns)
        return replace(
            child,
            sql=f"SELECT {select} FROM ({child.sql}){rest}",
            columns=columns,
            size=child.size * width(columns) // width(child.columns),
            steps=(*child.steps, step),
        )

    def project(self, child: Fragment, items: Iterable[Item], step: str = "project") -> Fragment:
        unique = dict(items)
        if list(unique) == list(unique.values()) == list(child.columns):
            return child
        result = self.wrap(child, step, self.writer.items(unique.items()), unique)
        if child.clustered_by is None:
            return result
        new: dict[Expr, Expr] = {value: column for column, value in unique.items()}
        is_kept = child.clustered_by <= new.keys()
        clustered_by = frozenset(new[key] for key in child.clustered_by) if is_kept else None
        return replace(result, clustered_by=clustered_by)

    def shallow(self, fragment: Fragment) -> Fragment:
        """Begin a new query on a fragment's result, if it has no room for another step."""
        if len(fragment.steps) < _MOST_STEPS:
            return fragment
        rows = self.batches(fragment) if self.in_driver else self.rdd(fragment)
        again = self.read(rows, fragment.columns, fragment.size)
        return replace(again, clustered_by=fragment.clustered_by)

    def rdd(self, fragment: Fragment, columns: Sequence[Attribute] | None = None) -> RDD[Any]:
        """Return the RDD of a fragment's batches, with these columns in this order."""
        columns = fragment.columns if columns is None else tuple(columns)
        parents: list[Any] = [source.rows for source in fragment.inputs]
        if not fragment.steps and columns == fragment.columns:
            only: RDD[Any] = parents[0]
            return only
        parents = [source.for_query or source.rows for source in fragment.inputs]
        name = ", ".join(step for step, _ in itertools.groupby(fragment.steps)) or "project"
        whole = frozenset(at for at, source in enumerate(fragment.inputs) if source.is_broadcast)
        query = self._query(fragment, columns)
        return applied(query, name, parents, fragment.partitions, whole, PURE, query.sees_partition)

    def batches(
        self, fragment: Fragment, columns: Sequence[Attribute] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Run a fragment in the driver."""
        columns = fragment.columns if columns is None else tuple(columns)
        inputs: list[Any] = [iter(source.rows) for source in fragment.inputs]  # type: ignore[arg-type]
        if not fragment.steps and columns == fragment.columns:
            only: Iterator[pa.RecordBatch] = inputs[0]
            return only
        folder, memory = self.context._scratch, self.context._settings.executor_memory
        return self._query(fragment, columns).run(folder, memory, inputs)

    def _query(self, fragment: Fragment, columns: Sequence[Attribute]) -> Query:
        writer = self.writer
        names = ", ".join(f"{writer.name(column)} AS o{at}" for at, column in enumerate(columns))
        sql = f"SELECT {names or writer.names([])} FROM ({fragment.sql})"
        return Query(
            sql,
            tuple((source.name, self._schema(source.columns)) for source in fragment.inputs),
            pa.schema((str(at), to_arrow_type(column.type)) for at, column in enumerate(columns)),
            tuple(use for name, use in writer.kernels.items() if name in sql),
            writer.sees_partition,
            (self._site, *writer.sites),
        )

    def _schema(self, columns: Iterable[Attribute]) -> pa.Schema:
        return pa.schema((self.writer.name(each), to_arrow_type(each.type)) for each in columns)


def applied(
    function: Callable[..., Stream],
    name: str,
    parents: Sequence[RDD[Any]],
    partitions: int | None = None,
    broadcast: frozenset[int] = frozenset(),
    effects: Effects = PURE,
    is_indexed: bool = False,
) -> RDD[Any]:
    """Return the RDD of a `Relational` operator."""
    operator = op.Relational(pack(function), name, broadcast, effects, is_indexed)
    is_plain = len(parents) == 1 and not broadcast
    node = Node(operator, [rdd._frozen() for rdd in parents], None if is_plain else partitions)
    return parents[0]._derive(node, *parents[1:])
