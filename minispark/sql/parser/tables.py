"""Builds the plan of a FROM clause: tables, joins, VALUES, table functions and pivots."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

from sqlglot import exp

from ..analysis import joins, relations, reshaping, set_operations
from ..analysis.resolver import Resolver
from ..builtins import registry
from ..column import Column
from ..expressions import build as b
from ..expressions import syntax as s
from ..expressions.typed import Attribute, Expr, Generator
from ..logical import nodes
from ..logical.nodes import Plan
from .values import Converter, check_parts, unsupported

_FILE_FORMATS = ("parquet", "csv", "json", "text", "orc", "avro", "delta", "binaryfile")
# A longer VALUES is cut into several arrays, since DuckDB is slow to plan one very long one.
_ROWS_IN_AN_ARRAY = 500


class Analysis(Protocol):
    """The part of `queries.Analyser` that a FROM clause needs."""

    @property
    def session(self) -> Any: ...
    @property
    def named_queries(self) -> Any: ...
    @property
    def broadcast(self) -> frozenset[str]: ...
    @property
    def env(self) -> b.Env: ...
    @property
    def converter(self) -> Converter: ...
    def resolver(self, *plans: Plan) -> Resolver: ...
    def query(self, node: exp.Expr) -> Plan: ...
    def constant(self, node: exp.Expr) -> Any: ...


def one_row() -> Plan:
    column = Attribute(b.LONG, False, "id")
    return nodes.Project((nodes.Range((), (column,), range(1), 1),), ())


def from_clause(own: Analysis, select: exp.Select) -> Plan:
    source = select.args.get("from_")
    plan = _joined(own, relation(own, source.this) if source else one_row(), select)
    for view in select.args.get("laterals") or ():
        plan = _with_generator(own, plan, view)
    return plan


def relation(own: Analysis, node: exp.Expr, handled: Sequence[str] = ()) -> Plan:
    """`handled` names the clauses of the node that the caller applies."""
    known = ("this", "alias", "joins", "pivots", "sample", "laterals", *handled)
    qualifier: Sequence[str] = ()
    match node:
        case exp.Table(this=exp.Anonymous() as call) if call.name.lower() != "identifier":
            check_parts(node, *known)
            plan = _table_function(own, call)
        case exp.Table():
            check_parts(node, *known, "db", "catalog")
            plan, qualifier = _table(own, node)
        case exp.Subquery():
            check_parts(node, *known)
            is_table = isinstance(node.this, exp.Table)
            plan = relation(own, node.this) if is_table else own.query(node.this)
        case exp.Values():
            check_parts(node, *known, "expressions")
            plan = _values(own, node.expressions)
        case _:
            unsupported(node)
    if sample := node.args.get("sample"):
        plan = _sampled(own, plan, sample)
    plan = _aliased(own, plan, node, qualifier)
    for pivot in node.args.get("pivots") or ():
        plan = _aliased(own, (_unpivot if pivot.unpivot else _pivot)(own, plan, pivot), pivot, ())
    for view in node.args.get("laterals") or ():
        plan = _with_generator(own, plan, view)
    return _joined(own, plan, node)


def _aliased(own: Analysis, plan: Plan, node: exp.Expr, qualifier: Sequence[str]) -> Plan:
    if names := node.alias_column_names:
        plan = relations.renamed(own.env, plan, names)
    qualifier = [node.alias] if node.alias else qualifier
    if qualifier and qualifier[-1].lower() in own.broadcast:
        plan = nodes.Broadcast((plan,))
    return relations.aliased(plan, qualifier) if qualifier else plan


def table_name(own: Analysis, table: exp.Expr) -> tuple[str, ...]:
    if isinstance(table.this, exp.Anonymous):  # IDENTIFIER('name')
        return s.name_parts(str(own.constant(table.this.expressions[0])))
    return tuple(part.name for part in table.parts)  # type: ignore[attr-defined]


def _table(own: Analysis, node: exp.Table) -> tuple[Plan, Sequence[str]]:
    if isinstance(node.this, exp.Placeholder):
        given = own.converter.parameter(node.this)
        if not isinstance(given, Plan):
            own.env.reject("a parameter is a value; for a table's name, write IDENTIFIER(:name)")
        return given, ()
    parts = table_name(own, node)
    if len(parts) == 1 and (plan := own.named_queries.get(own.env.options.fold(parts[0]))):
        return plan, parts
    catalog = own.session.catalog
    if (
        len(parts) == 2
        and parts[0].lower() in _FILE_FORMATS
        and not catalog.databaseExists(parts[0])
    ):
        return own.session.read.format(parts[0]).load(parts[1])._plan, ()
    found: tuple[Plan, Sequence[str]] = catalog._resolve(parts)
    return found


def _table_function(own: Analysis, call: exp.Anonymous) -> Plan:
    if call.name.lower() == "range":
        plan: Plan = own.session.range(*map(own.constant, call.expressions))._plan
        return plan
    written = own.converter.convert(call)
    if not isinstance(own.resolver().value(written), Generator):
        own.env.reject(f"{call.name} does not make a table", "UNRESOLVABLE_TABLE_VALUED_FUNCTION")
    return relations.project(own.env, one_row(), own.resolver().items([written]))


def _values(own: Analysis, rows: Sequence[exp.Expr]) -> Plan:
    table = [own.resolver().values(own.converter.each(row.expressions)) for row in rows]
    if len(set(map(len, table))) > 1:
        own.env.reject(
            "the rows of VALUES differ in length", "INVALID_INLINE_TABLE.NUM_COLUMNS_MISMATCH"
        )
    columns: list[list[Expr]] = []
    for written in zip(*table, strict=True):
        nullable = any(value.nullable for value in written)
        columns.append(
            [
                b.retyped(v, v.type, nullable)
                for v in registry.unified(own.env, written, strings=False)
            ]
        )
    names = [f"col{at}" for at in range(1, len(columns) + 1)]
    structs = [b.struct_of(names, row) for row in zip(*columns, strict=True)]
    parts = []
    for start in range(0, len(structs), _ROWS_IN_AN_ARRAY):
        array = b.array_of(structs[0].type, structs[start : start + _ROWS_IN_AN_ARRAY])
        row = registry.call(own.env, "inline", array)
        fields = [b.field_of(row, at) for at in range(len(names))]
        items = [
            (Attribute.of(name, value), value) for name, value in zip(names, fields, strict=True)
        ]
        parts.append(relations.project(own.env, one_row(), items))
    return parts[0] if len(parts) == 1 else set_operations.union(own.env, parts)


def _with_generator(own: Analysis, plan: Plan, lateral: exp.Expr) -> Plan:
    written = (
        own.converter.convert(lateral.this) if isinstance(lateral.this, exp.Anonymous) else None
    )
    if not isinstance(written, s.Call):
        unsupported(lateral, "write the lateral subquery as a join")
    if lateral.args.get("outer") and not written.name.endswith("_outer"):
        written = replace(written, name=f"{written.name}_outer")
    names = tuple(lateral.alias_column_names)
    items = own.resolver(plan).items([s.Alias(written, names) if names else written])
    qualified = [(replace(column, qualifier=(lateral.alias,)), value) for column, value in items]
    return relations.project(own.env, plan, [*nodes.passed_on(plan.output), *qualified])


def _joined(own: Analysis, plan: Plan, holder: exp.Expr) -> Plan:
    env = own.env
    for join in holder.args.get("joins") or ():
        check_parts(join, "this", "on", "side", "kind", "using", "method", "pivots")
        condition = join.args.get("on")
        if isinstance(join.this, exp.Lateral):
            if join.side or (condition and condition != exp.true()):
                unsupported(join.this, "use LATERAL VIEW OUTER, and filter with WHERE")
            plan = _with_generator(own, plan, join.this)
            continue
        kind = joins.kind_of(join.kind if join.kind in ("SEMI", "ANTI") else join.side or "inner")
        right = relation(own, join.this)
        names = [column.name for column in join.args.get("using") or ()]
        if join.method == "NATURAL":
            theirs = {env.options.fold(column.name) for column in right.output}
            names = [
                column.name for column in plan.output if env.options.fold(column.name) in theirs
            ]
        if names:
            plan = joins.join_using(env, plan, right, kind, names)
        else:
            right = joins.apart(plan, right)
            resolver = own.resolver(plan, right)
            test = (
                resolver.condition(own.converter.convert(condition), "JOIN_CONDITION_IS")
                if condition
                else b.TRUE
            )
            plan = joins.join(env, plan, right, kind, test)
        for pivot in join.args.get("pivots") or ():
            plan = _aliased(
                own, (_unpivot if pivot.unpivot else _pivot)(own, plan, pivot), pivot, ()
            )
    return plan


def _sampled(own: Analysis, plan: Plan, sample: exp.Expr) -> Plan:
    check_parts(sample, "percent", "size", "seed")
    if sample.args.get("size"):
        return relations.limit(own.env, plan, own.constant(sample.args["size"]))
    seed = own.constant(sample.args["seed"]) if sample.args.get("seed") else None
    share = float(own.constant(sample.args["percent"])) / 100
    sampled: Plan = own.session.range(1)._with(plan).sample(share, seed)._plan
    return sampled


def _pivot(own: Analysis, plan: Plan, pivot: exp.Expr) -> Plan:
    [listed], resolver, convert = pivot.args["fields"], own.resolver(plan), own.converter.convert
    column = resolver.value(convert(listed.this))
    aggregates = resolver.items(own.converter.each(pivot.expressions))
    values = []
    for node in listed.expressions:
        written = convert(node.this if isinstance(node, exp.PivotAlias | exp.Alias) else node)
        text = own.session.range(1).select(Column(written).cast("string")).collect()[0][0]
        values.append((node.alias or text or "null", resolver.value(written)))
    used = column.references.union(*(value.references for _, value in aggregates))
    keys = [each for each in plan.output if each.id not in used]
    items = [*nodes.passed_on(keys), *reshaping.pivoted(own.env, column, values, aggregates)]
    return relations.aggregate(own.env, plan, keys, items)


def _unpivot(own: Analysis, plan: Plan, pivot: exp.Expr) -> Plan:
    [listed], [result] = pivot.args["fields"], pivot.expressions
    if isinstance(result, exp.Tuple):
        unsupported(pivot, "unpivot one column of values at a time")
    written = (
        s.Alias(own.converter.convert(node.this), (node.alias,))
        if node.alias
        else own.converter.convert(node)
        for node in listed.expressions
    )
    moved = own.resolver(plan).items(written)
    kept = nodes.passed_on(c for c in plan.output if all(c != value for _, value in moved))
    plan = reshaping.unpivot(own.env, plan, kept, moved, listed.this.name, result.name)
    is_present = b.TRUE if pivot.args.get("include_nulls") else b.is_not_null(plan.output[-1])
    return relations.where(own.env, plan, is_present)
