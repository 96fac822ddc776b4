"""Lowers each node of a logical plan to a fragment."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from .. import types as t
from ..builtins import registry
from ..expressions import build as b
from ..expressions.typed import Attribute, Expr, PythonCall, SortKey, WindowCall
from ..logical import nodes
from ..logical.nodes import Plan
from ..optimizer.estimates import Estimates, width
from ..runtime.sources import DriverRows, range_batches
from .aggregates import aggregate
from .exchanges import Exchanges
from .fragment import Builder, Fragment, applied
from .joins import JoinPlanner
from .key_filters import KeyFilters
from .sql_text import ARRIVAL, counts_rows

if TYPE_CHECKING:
    from ..session import SparkSession

_ELEMENTS_IN_AN_ARRAY = 8
# Up to this many rows, each task finds its first ones and one task merges them.
_MOST_ROWS_WITHOUT_A_FULL_SORT = 100_000


class Planner:
    def __init__(
        self, session: SparkSession, narrow_scans: Callable[[Plan], Plan], in_driver: bool
    ) -> None:
        excluded, estimates = session.conf._excluded_rules, Estimates()
        self.builder = builder = Builder(session.sparkContext, in_driver)
        self._options = session._options
        self._batch_rows = session.conf._batch_rows
        self._writer = builder.writer
        self._exchanges = Exchanges(builder, "broadcast_small_sides" not in excluded)
        filters = KeyFilters(builder, self._exchanges, estimates, narrow_scans)
        passing = None if "pass_join_keys" in excluded else filters
        self._joins = JoinPlanner(builder, self._exchanges, estimates, passing, self.lower)

    def lower(self, plan: Plan) -> Fragment:
        match plan:
            case nodes.Leaf():
                return self._leaf(plan)
            case nodes.Join():
                return self._joins.join(plan)
            case nodes.Union():
                return self._union(plan)
            case nodes.Limit():
                return self._limit(plan)
        return self._on_one_input(plan, self.lower(plan.child))

    def _on_one_input(self, plan: Plan, child: Fragment) -> Fragment:
        builder = self.builder
        match plan:
            case nodes.Project():
                return builder.project(child, plan.items)
            case nodes.Filter():
                condition = self._writer.condition(b.split(plan.condition))
                return builder.wrap(child, "filter", "*", child.columns, f" WHERE {condition}")
            case nodes.Aggregate():
                return aggregate(builder, self._exchanges, plan, child)
            case nodes.Sort():
                ranged = self._exchanges.ranged(child, plan.orders) if plan.is_global else child
                return self._sorted(ranged, plan.orders)
            case nodes.Window():
                return self._window(plan, child)
            case nodes.Generate() | nodes.Number():
                step = type(plan).__name__.lower()
                result = builder.project(
                    child, (*nodes.passed_on(child.columns), *plan.items), step
                )
                growth = _ELEMENTS_IN_AN_ARRAY if isinstance(plan, nodes.Generate) else 1
                return replace(result, size=result.size * growth)
            case nodes.CallPython():
                return self._call(plan, child)
            case nodes.MapTables():
                return self._map_tables(plan, child)
            case nodes.Repartition() if not builder.in_driver:
                return self._repartition(plan, child)
            case nodes.Coalesce() if child.partitions > plan.count:
                return builder.read(
                    builder.rdd(child).coalesce(plan.count), child.columns, child.size
                )
        return child

    def _leaf(self, plan: nodes.Leaf) -> Fragment:
        builder, context = self.builder, self.builder.context
        size = Estimates().size(plan)
        match plan:
            case nodes.Scan():
                rows, located = (
                    context._scan(plan.table.scan(plan.positions, plan.conditions, for_query))
                    for for_query in (False, True)
                )
                return builder.read(rows, plan.columns, size, located)
            case nodes.Batches():
                rows = plan.rdd()
            case nodes.Range() if builder.in_driver:
                return builder.read(range_batches(plan.numbers), plan.columns, size)
            case nodes.LocalRows() if builder.in_driver:
                return builder.read([plan.batch], plan.columns, size)
            case nodes.Range():
                rows = context._scan(DriverRows(plan.numbers, plan.partitions))
            case nodes.LocalRows():
                rows = context._scan(DriverRows(plan.batch, plan.partitions))
        # A cached DataFrame may have one column twice, and SQL needs a name for each.
        columns = [
            c if c not in plan.columns[:at] else c.renewed() for at, c in enumerate(plan.columns)
        ]
        return builder.read(rows, columns, size)

    def _union(self, plan: nodes.Union) -> Fragment:
        builder, sides = self.builder, [self.lower(child) for child in plan.children]
        size = sum(side.size for side in sides)
        pairs = list(zip(sides, plan.children, strict=True))
        if builder.in_driver:
            batches = (
                batch for side, child in pairs for batch in builder.batches(side, child.output)
            )
            return builder.read(batches, plan.columns, size)
        rdds = [builder.rdd(side, child.output) for side, child in pairs]
        return builder.read(builder.context.union(rdds), plan.columns, size)

    def _limit(self, plan: nodes.Limit) -> Fragment:
        end = None if plan.count is None else plan.count + plan.offset
        source, orders = plan.child, tuple[Expr, ...]()
        is_few = end is not None and end <= _MOST_ROWS_WITHOUT_A_FULL_SORT
        if isinstance(source, nodes.Sort) and source.is_global and is_few:
            orders, source = source.orders, source.child
        child = self.lower(source)
        if child.partitions != 1:
            child = self._exchanges.gathered(self.first_rows(child, end, orders))
        return self.first_rows(child, plan.count, orders, plan.offset)

    def first_rows(
        self, child: Fragment, count: int | None, orders: Sequence[Expr] = (), offset: int = 0
    ) -> Fragment:
        """Limit each partition."""
        rest = ("" if count is None else f" LIMIT {count:d}") + (
            f" OFFSET {offset:d}" * bool(offset)
        )
        if orders:
            result = self._sorted(child, orders, rest)
        else:
            result = self.builder.wrap(child, "limit", "*", child.columns, rest)
        most = result.size if count is None else count * child.partitions * width(child.columns)
        return replace(result, size=min(result.size, most))

    def _numbered(self, child: Fragment) -> Fragment:
        select = f"*, row_number() OVER () AS {ARRIVAL}"
        return replace(child, sql=f"SELECT {select} FROM ({child.sql})")

    def _order_by(self, orders: Sequence[Expr]) -> str:
        keys = [self._writer.text(order) for order in orders if order.references]
        return f" ORDER BY {', '.join([*keys, ARRIVAL])}"

    def _sorted(self, child: Fragment, orders: Sequence[Expr], rest: str = "") -> Fragment:
        """Rows whose keys are equal keep their order, as they do in Spark on small inputs."""
        clause = self._order_by(orders) + rest
        names = self._writer.names(child.columns)
        return self.builder.wrap(
            self._numbered(self.builder.shallow(child)), "sort", names, child.columns, clause
        )

    def _window(self, plan: nodes.Window, child: Fragment) -> Fragment:
        child, calls = self._with_window_inputs(plan, child)
        child = self.builder.shallow(self._exchanges.clustered(child, calls[0].keys))
        results = [(column, call) for (column, _), call in zip(plan.items, calls, strict=True)]
        items = dict([*nodes.passed_on(plan.child.output), *results]).items()
        rest = ""
        # Spark leaves the rows in the window's order. That is worth a sort only where it is cheap,
        # or where the rows have a single order that a program may count on.
        is_ordered = (
            self.builder.in_driver or self._exchanges.is_little(child.size) or not calls[0].keys
        )
        if is_ordered:
            keys = [*map(_ascending, calls[-1].keys), *calls[-1].orders]
            rest = self._order_by(keys)
        if is_ordered or any(map(counts_rows, calls)):
            child = self._numbered(child)
        return self.builder.wrap(child, "window", self._writer.items(items), dict(items), rest)

    def _with_window_inputs(
        self, plan: nodes.Window, child: Fragment
    ) -> tuple[Fragment, list[WindowCall]]:
        """Compute first whatever could raise an error, which DuckDB forbids inside a window."""
        columns: dict[Expr, Attribute] = {}

        def plain(value: Expr) -> Expr:
            if isinstance(value, SortKey):
                return value.with_args(map(plain, value.args))
            return columns.setdefault(value, Attribute.of("", value)) if value.may_fail else value

        calls = [
            call.with_args(map(plain, call.args))
            for _, call in plan.items
            if isinstance(call, WindowCall)
        ]
        added = ((column, value) for value, column in columns.items())
        return self.builder.project(child, [*nodes.passed_on(child.columns), *added]), calls

    def _repartition(self, plan: nodes.Repartition, child: Fragment) -> Fragment:
        if plan.keys and isinstance(plan.keys[0], SortKey):
            return self._exchanges.ranged(child, plan.keys, plan.count)
        if plan.count is None:
            return self._exchanges.clustered(child, plan.keys)
        if not plan.keys:
            return self._exchanges.spread(child, plan.count)
        # With Spark's own hash, each key goes to the partition that it has there.
        hashed = registry.call(b.Env(self._options), "hash", *plan.keys)
        place = b.op(
            f"((CAST({{0}} AS BIGINT) % {plan.count:d} + {plan.count:d}) % {plan.count:d})",
            b.INT,
            hashed,
        )
        placed = self._exchanges.placed(child, place, plan.count)
        return replace(placed, clustered_by=frozenset(plan.keys))

    def _call(self, plan: nodes.CallPython, child: Fragment) -> Fragment:
        from ..runtime.udfs import CallOnColumns

        [(column, call)] = plan.items
        assert isinstance(call, PythonCall)
        kept = [each for each in child.columns if each.id in plan.ids]
        arguments = [
            (arg if isinstance(arg, Attribute) else Attribute.of("", arg), arg) for arg in call.args
        ]
        given = self.builder.project(child, [*nodes.passed_on(kept), *arguments])
        source = self.builder.rdd(given, [*kept, *(argument for argument, _ in arguments)])
        kinds = tuple(arg.type for arg in call.args)
        operator = CallOnColumns(
            call.function, kinds, call.keywords, self._options.zone, self._batch_rows
        )
        rdd = applied(
            operator, f"udf {call.function.name}", [source], effects=call.function.effects
        )
        result = self.builder.read(
            rdd, [*kept, column], child.size * width(plan.output) // width(child.columns)
        )
        return replace(result, clustered_by=child.clustered_by)

    def _map_tables(self, plan: nodes.MapTables, child: Fragment) -> Fragment:
        from ..runtime.udfs import CallOnTables

        columns = [column for table in plan.inputs for column in table]
        if plan.keys is not None:
            child = self._exchanges.clustered(child, plan.keys)
            side, group = plan.side or Attribute(b.INT, False), Attribute(b.LONG, False)
            order = f"ORDER BY {self._writer.texts(map(_ascending, plan.keys))}" * bool(plan.keys)
            rank = b.op(f"dense_rank() OVER ({order})", b.LONG)
            added = [(side, plan.side or b.literal(0, b.INT)), (group, rank)]
            items = dict([*nodes.passed_on(child.columns), *added])
            rest = f" ORDER BY {self._writer.names([group, side])}, {ARRIVAL}"
            numbered = self._numbered(self.builder.shallow(child))
            child = self.builder.wrap(
                numbered, "sort", self._writer.items(items.items()), items, rest
            )
            columns += [*plan.keys, side, group]
        schemas = tuple(t.StructType([c.as_field() for c in table]) for table in plan.inputs)
        kinds = tuple(key.type for key in plan.keys or ())
        operator = CallOnTables(plan.function, schemas, kinds, self._options.zone, self._batch_rows)
        source = self.builder.rdd(child, columns)
        rdd = applied(operator, plan.function.name, [source], effects=plan.function.effects)
        return self.builder.read(rdd, plan.columns, child.size)


def _ascending(value: Expr) -> Expr:
    return SortKey(value.type, True, args=(value,))
