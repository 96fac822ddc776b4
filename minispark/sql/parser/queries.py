"""Builds the logical plan of a query, clause by clause."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain, product
from typing import TYPE_CHECKING, Any

from sqlglot import exp

from ...serialization import call_site
from ..analysis import relations, set_operations
from ..analysis.grouping import GroupingSets, cube, grouped, rollup
from ..analysis.resolver import Resolver
from ..analysis.scope import Scope
from ..column import Column
from ..expressions import build as b
from ..expressions import syntax as s
from ..expressions.typed import AggregateCall, Attribute, Expr, Literal, Op
from ..logical import nodes
from ..logical.nodes import Item, Plan
from . import tables
from .grammar import parse_value
from .values import Converter, check_parts, unsupported

if TYPE_CHECKING:
    from ..session import SparkSession

_LAST_CLAUSES = ("with_", "order", "sort", "cluster", "distribute", "limit", "offset")
_OWN_CLAUSES = (
    "expressions", "from_", "joins", "laterals", "where", "group", "having", "qualify", "windows",
    "distinct", "hint", "kind",
)  # fmt: skip

_parsed = lru_cache(maxsize=1024)(parse_value)


def parse_expression(text: str) -> s.Syntax:
    def subquery(query: exp.Expr, outer: Resolver) -> Plan:
        return Analyser(outer.session).subquery(query, outer)

    return Converter(subquery).convert(_parsed(text))


@dataclass(frozen=True)
class Analyser:
    session: SparkSession
    parameters: Mapping[str | int, Any] = field(default_factory=dict)
    named_queries: Mapping[str, Plan] = field(default_factory=dict)
    """The common table expressions in force, by their folded names."""
    outer: Scope | None = None
    windows: Mapping[str, exp.Window] = field(default_factory=dict)
    broadcast: frozenset[str] = frozenset()
    """The tables that a hint names, in lower case."""

    @property
    def env(self) -> b.Env:
        return b.Env(self.session._options, call_site())

    @property
    def converter(self) -> Converter:
        return Converter(self.subquery, self.parameters, self.windows, self.session._options.zone)

    def resolver(self, *plans: Plan, **scope: Any) -> Resolver:
        whole = Scope(self.session._options, plans, outer=self.outer, **scope)
        return Resolver(whole, self.session.udf._functions, self.session)

    def subquery(self, query: exp.Expr, outer: Resolver) -> Plan:
        return replace(self, outer=outer.scope).query(query)

    def query(self, node: exp.Expr) -> Plan:
        own = self._with_named_queries(node.args.get("with_"))
        if isinstance(node, exp.Select):
            check_parts(node, *_OWN_CLAUSES, *_LAST_CLAUSES)
            return own._limited(node, own._select(node))
        if isinstance(node, exp.SetOperation):
            check_parts(node, "this", "expression", "distinct", *_LAST_CLAUSES)
            plan = own._combined(node)
        else:
            plan = tables.relation(own, node, _LAST_CLAUSES)
        items = nodes.passed_on(plan.output)
        orders = own._orders(node, own.resolver(plan), items)
        return own._limited(node, own._ordered(node, plan, orders))

    def _with_named_queries(self, clause: exp.With | None) -> Analyser:
        if clause is not None and clause.args.get("recursive"):
            unsupported(clause, "in place of WITH RECURSIVE, loop over DataFrames")
        own = self
        for named in clause.expressions if clause else ():
            plan = own.query(named.this)
            if names := named.alias_column_names:
                plan = relations.renamed(self.env, plan, names)
            name = self.session._options.fold(named.alias)
            own = replace(own, named_queries={**own.named_queries, name: plan})
        return own

    def _combined(self, node: exp.SetOperation) -> Plan:
        left, right, env = self.query(node.this), self.query(node.expression), self.env
        keeps_duplicates = not node.args["distinct"]
        if not isinstance(node, exp.Union):
            return set_operations.matched(
                env, left, right, isinstance(node, exp.Intersect), keeps_duplicates
            )
        plan = set_operations.union(env, [left, right])
        return plan if keeps_duplicates else set_operations.distinct(env, plan)

    def _select(self, node: exp.Select) -> Plan:
        windows = {window.name.lower(): window for window in node.args.get("windows") or ()}
        hints = node.args["hint"].expressions if node.args.get("hint") else ()
        named = (
            table for hint in hints if isinstance(hint, exp.JoinHint) for table in hint.expressions
        )
        own = replace(self, windows=windows, broadcast=frozenset(t.name.lower() for t in named))
        plan = tables.from_clause(own, node)
        if where := node.args.get("where"):
            condition = own.resolver(plan).condition(own.converter.convert(where.this))
            if condition.has(AggregateCall):
                self.env.reject(
                    "an aggregate belongs in HAVING, not in WHERE", "INVALID_WHERE_CONDITION"
                )
            plan = relations.where(self.env, plan, condition)
        return _repartitioned(own, own._selected(node, plan), hints)

    def _selected(self, node: exp.Select, plan: Plan) -> Plan:
        env, fold = self.env, self.session._options.fold
        if not node.expressions:
            env.reject("SELECT needs at least one column", "PARSE_SYNTAX_ERROR")
        windows = self._time_windows(node.args.get("group"), plan)
        items = self.resolver(plan, preferred=windows).items(self.converter.each(node.expressions))
        aliases = windows | {fold(column.name): value for column, value in reversed(items)}
        keys, sets = self._keys(node.args.get("group"), self.resolver(plan, aliases=aliases), items)
        # In HAVING a key comes before an alias of the same name. In ORDER BY the alias comes first.
        key_names = {fold(key.name) for key in keys if isinstance(key, Attribute)}
        after_keys = {name: value for name, value in aliases.items() if name not in key_names}
        having, qualify = (
            self.resolver(plan, preferred=after_keys).condition(self.converter.convert(clause.this))
            if (clause := node.args.get(name))
            else b.TRUE
            for name in ("having", "qualify")
        )
        orders = self._orders(node, self.resolver(plan, preferred=aliases), items)
        values = [*(value for _, value in items), *(order.args[0] for order in orders), qualify]
        plan = relations.with_hidden(env, plan, [*keys, *values, having])
        if any(node.args.get(name) for name in ("group", "having")) or any(
            v.has(AggregateCall) for v in values
        ):
            plan, [*values, having] = grouped(env, plan, keys, [*values, having], sets)
            plan = relations.where(env, plan, having)
        shown = [(column, value) for (column, _), value in zip(items, values, strict=False)]
        return self._finished(node, plan, shown, values[len(items) :], orders)

    def _time_windows(self, group: exp.Group | None, plan: Plan) -> dict[str, Expr]:
        """After `GROUP BY window(...)`, the name `window` means that key."""
        for key in group.expressions if group else ():
            if isinstance(key, exp.Anonymous) and key.name.lower() == "window":
                return {"window": self.resolver(plan).value(self.converter.convert(key))}
        return {}

    def _finished(
        self,
        node: exp.Select,
        plan: Plan,
        shown: Sequence[Item],
        hidden: Sequence[Expr],
        orders: Sequence[Expr],
    ) -> Plan:
        """`hidden` has the sort keys, and then the condition of QUALIFY."""
        env, distinct = self.env, node.args.get("distinct")
        by_value: dict[Expr, Expr] = {value: column for column, value in shown}
        *keys, qualify = (value.rewritten(by_value.get) for value in hidden)
        ids = {column.id for column, _ in shown}
        more = [
            (Attribute.of(value.text, value), value)
            for value, key in zip(hidden, [*keys, qualify], strict=True)
            if not (key.references <= ids and key.classes <= _PLAIN)
        ]
        plan = relations.project(env, plan, [*shown, *more])
        by_value |= {value: column for column, value in more}
        *keys, qualify = (value.rewritten(by_value.get) for value in hidden)
        plan, output = (
            relations.where(env, plan, qualify),
            nodes.passed_on(plan.output[: len(shown)]),
        )
        if distinct:
            check_parts(distinct)
            if any(not key.references <= ids for key in keys):
                env.reject(
                    "with DISTINCT, ORDER BY can use only the selected columns", "UNRESOLVED_COLUMN"
                )
            plan = set_operations.distinct(env, nodes.Project((plan,), output))
        plan = self._ordered(
            node, plan, [o.with_args([key]) for o, key in zip(orders, keys, strict=True)]
        )
        # A query's result has no table's name, and shows no column that it has dropped.
        return nodes.Project((plan,), tuple((replace(c, qualifier=()), c) for c, _ in output))

    def _keys(
        self, group: exp.Group | None, resolver: Resolver, items: Sequence[Item]
    ) -> tuple[list[Expr], GroupingSets | None]:
        if group is None:
            return [], None
        if group.args.get("all"):
            return [value for _, value in items if not value.has(AggregateCall)], None
        keys: list[Expr] = []

        def positions(node: exp.Expr) -> list[int]:
            parts = node.expressions if isinstance(node, exp.Tuple) else [node]
            values = [
                self._by_position(self.converter.convert(part), resolver, items) for part in parts
            ]
            keys.extend(value for value in dict.fromkeys(values) if value not in keys)
            return list(map(keys.index, values))

        def sets_of(node: exp.Expr, parts: Sequence[exp.Expr]) -> list[list[int]]:
            if isinstance(node, exp.GroupingSets):
                return [each for part in parts for each in sets_of(part, part.expressions)]
            if not isinstance(node, exp.Rollup | exp.Cube):
                return [positions(node)]
            units = list(map(positions, parts))
            chosen = (rollup if isinstance(node, exp.Rollup) else cube)(len(units))
            return [[at for unit in some for at in units[unit]] for some in chosen]

        later = [
            part
            for name in ("rollup", "cube", "grouping_sets")
            for part in group.args.get(name) or ()
        ]
        if later:  # As in GROUP BY a, b WITH CUBE.
            for part in group.expressions:
                positions(part)
            return keys, sets_of(later[0], later[0].expressions or group.expressions)
        factors = [sets_of(part, part.expressions) for part in group.expressions]
        has_sets = any(
            isinstance(p, exp.GroupingSets | exp.Rollup | exp.Cube) for p in group.expressions
        )
        return keys, [list(chain(*parts)) for parts in product(*factors)] if has_sets else None

    def _by_position(self, node: s.Syntax, resolver: Resolver, items: Sequence[Item]) -> Expr:
        if not isinstance(node, s.Value) or type(node.value) is not int or node.type:
            return resolver.value(node)
        if not 1 <= node.value <= len(items):
            self.env.reject(
                f"there is no column {node.value}: the query selects {len(items)}",
                "ORDER_BY_POS_OUT_OF_RANGE",
            )
        return items[node.value - 1][1]

    def _orders(self, node: exp.Expr, resolver: Resolver, items: Sequence[Item]) -> list[Expr]:
        """Return the keys of the sort, followed by those of DISTRIBUTE BY."""
        found: list[Expr] = []
        for name in ("order", "sort", "cluster", "distribute"):
            for part in node.args[name].expressions if node.args.get(name) else ():
                written = self.converter.convert(part)
                order = written if isinstance(written, s.Order) else s.Order(written)
                if isinstance(part.this, exp.Var) and part.this.name == "ALL":
                    found += (resolver.sort_key(value, order) for _, value in items)
                else:
                    found.append(
                        resolver.sort_key(self._by_position(order.child, resolver, items), order)
                    )
        return found

    def _ordered(self, node: exp.Expr, plan: Plan, orders: Sequence[Expr]) -> Plan:
        if spreading := node.args.get("distribute") or node.args.get("cluster"):
            cut = len(orders) - len(spreading.expressions)
            plan = relations.repartition(
                self.env, plan, None, [order.args[0] for order in orders[cut:]]
            )
            orders = orders if node.args.get("cluster") else orders[:cut]
        return (
            relations.sort(self.env, plan, orders, bool(node.args.get("order"))) if orders else plan
        )

    def _limited(self, node: exp.Expr, plan: Plan) -> Plan:
        count, offset = (self._count(node.args.get(name)) for name in ("limit", "offset"))
        return (
            plan
            if count is None and not offset
            else relations.limit(self.env, plan, count, offset or 0)
        )

    def _count(self, clause: exp.Expr | None) -> int | None:
        if clause is None:
            return None
        check_parts(clause, "expression")
        if clause.expression.name.upper() == "ALL":
            return None
        number = self.constant(clause.expression)
        if type(number) is not int:
            self.env.reject(
                "LIMIT and OFFSET take a whole number", "INVALID_LIMIT_LIKE_EXPRESSION.DATA_TYPE"
            )
        return number

    def constant(self, node: exp.Expr) -> Any:
        written = self.converter.convert(node)
        if isinstance(value := self.resolver().value(written), Literal):
            return value.value
        return self.session.range(1).select(Column(written)).collect()[0][0]


_PLAIN = frozenset({Attribute, Literal, Op})


def _repartitioned(analyser: Analyser, plan: Plan, hints: Sequence[exp.Expr]) -> Plan:
    for hint in hints:
        name = hint.name.lower() if isinstance(hint, exp.Anonymous) else ""
        if name in ("coalesce", "repartition") and hint.expressions:
            written = analyser.converter.each(hint.expressions)
            count = written[0].value if isinstance(written[0], s.Value) else None
            keys = analyser.resolver(plan).values(written[count is not None :])
            if name == "coalesce" and count:
                plan = nodes.Coalesce((plan,), count)
            else:
                plan = relations.repartition(analyser.env, plan, count, keys)
    return plan
