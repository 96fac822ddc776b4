"""Runs a statement: a query, or a command on the catalog or the settings."""

from __future__ import annotations

import re
import string
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sqlglot import exp

from ...unsupported import OutOfScope, refusal
from .. import types as t
from ..analysis import relations
from ..analysis.scope import quoted
from ..column import Column, value_node
from ..dataframe import DataFrame
from ..ddl import parse_type
from ..errors import PySparkValueError
from ..expressions import syntax as s
from ..logical.nodes import Plan
from ..logical.printing import plan_text
from ..parser.grammar import parse_statement, split_statements, syntax_error
from ..parser.queries import Analyser
from ..parser.tables import table_name
from ..parser.values import check_parts, unsupported
from .store import Definition

if TYPE_CHECKING:
    from ..session import SparkSession

_DATABASES = ("DATABASE", "SCHEMA", "NAMESPACE")
_NAME = r"(?:`(?:[^`]|``)+`|\w+)(?:\.(?:`(?:[^`]|``)+`|\w+))*"
_FLAGS = re.IGNORECASE | re.DOTALL
_DESCRIBED = "col_name string, data_type string, comment string"


class _Markers(string.Formatter):
    """Replaces each `{name}` by a parameter's marker, so that its value never becomes SQL."""

    def __init__(self) -> None:
        self.parameters: dict[str | int, Any] = {}

    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, list | tuple):
            return f"({', '.join(self.format_field(each, '') for each in value)})"
        name = f"formatted_{len(self.parameters)}"
        self.parameters[name] = value._plan if isinstance(value, DataFrame) else value_node(value)
        return f":{name}"


def run_statement(
    session: SparkSession,
    text: str,
    args: Mapping[str, Any] | Sequence[Any] | None,
    named: Mapping[str, Any],
) -> DataFrame:
    if not isinstance(args, Mapping | list | None):
        raise PySparkValueError("args must be a dict or a list.", "INVALID_TYPE")
    markers = _Markers()
    text = markers.vformat(text, (), named) if named else text
    pairs = args.items() if isinstance(args, Mapping) else enumerate(args or ())
    analyser = Analyser(
        session, markers.parameters | {key: value_node(value) for key, value in pairs}
    )
    whole = split_statements(text)
    if len(whole) == 1 and (answer := _command(analyser, whole[0].strip())) is not None:
        return answer
    tree = parse_statement(text)
    if isinstance(tree, exp.Query | exp.Values):
        return DataFrame(analyser.query(tree), session)
    _change(analyser, tree, text)
    return session.createDataFrame([], t.StructType())


def query_of_view(session: SparkSession, statement: str) -> Plan:
    return Analyser(session).query(parse_statement(statement).expression)


def _command(own: Analyser, text: str) -> DataFrame | None:
    """Run one of the statements that sqlglot leaves as text."""
    session, catalog = own.session, own.session.catalog
    if found := re.fullmatch(
        r"set\s+([^=\s]+)\s*(?:=(.*))?|set\s+time\s+zone\s+'(.*)'", text, _FLAGS
    ):
        key = found[1].strip("`") if found[1] else "spark.sql.session.timeZone"
        if (value := found[3] or found[2]) is not None:
            session.conf.set(key, value.strip())
        return session.createDataFrame(
            [(key, session.conf.get(key, "<undefined>"))], "key string, value string"
        )
    if found := re.fullmatch(r"explain\s+(?:extended\s|formatted\s)?(.*)", text, _FLAGS):
        plan = DataFrame(own.query(parse_statement(found[1])), session)._execution().plan
        return session.createDataFrame(
            [(f"== Physical Plan ==\n{plan_text(plan)}\n",)], "plan string"
        )
    if found := re.fullmatch(rf"table\s+({_NAME})", text, _FLAGS):
        return session.table(found[1])
    if re.fullmatch(r"show\s+(databases|schemas|namespaces)", text, _FLAGS):
        return session.createDataFrame(
            [(d.name,) for d in catalog.listDatabases()], "namespace string"
        )
    listing = rf"show\s+tables(?:\s+(?:in|from)\s+({_NAME}))?(?:\s+(?:like\s+)?'(.*)')?"
    if found := re.fullmatch(listing, text, _FLAGS):
        tables = catalog.listTables(found[1] and s.name_parts(found[1])[-1], found[2])
        rows = [(each.database or "", each.name, each.isTemporary) for each in tables]
        return session.createDataFrame(
            rows, "namespace string, tableName string, isTemporary boolean"
        )
    if found := re.fullmatch(rf"show\s+columns\s+(?:in|from)\s+({_NAME})", text, _FLAGS):
        return session.createDataFrame(session.table(found[1]).columns, "string").toDF("col_name")
    if found := re.fullmatch(rf"desc(?:ribe)?\s+(?:table\s+)?({_NAME})", text, _FLAGS):
        columns = catalog.listColumns(found[1])
        described = [(each.name, each.dataType, each.description) for each in columns]
        if partitions := [
            row for row, each in zip(described, columns, strict=True) if each.isPartition
        ]:
            described += [
                ("# Partition Information", "", ""),
                ("# col_name", "data_type", "comment"),
                *partitions,
            ]
        return session.createDataFrame(described, _DESCRIBED)
    if re.fullmatch(r"clear\s+cache", text, _FLAGS):
        catalog.clearCache()
    elif found := re.fullmatch(
        rf"(?:refresh|(?:msck\s+)?repair)\s+table\s+({_NAME})", text, _FLAGS
    ):
        catalog.refreshTable(found[1])
    else:
        return None
    return session.createDataFrame([], t.StructType())


def _change(own: Analyser, tree: exp.Expr, text: str) -> None:
    catalog, kind = own.session.catalog, str(tree.args.get("kind") or "").upper()
    match tree:
        case exp.Create() if kind in _DATABASES:
            check_parts(tree, "this", "kind", "exists")
            catalog._create_database(table_name(own, tree.this)[-1], tree.args["exists"])
        case exp.Create() if kind in ("TABLE", "VIEW"):
            _create(own, tree, kind, text)
        case exp.Drop() if kind in ("TABLE", "VIEW", *_DATABASES):
            for table in tree.args["tables"]:
                name, may_be_missing = table_name(own, table), bool(tree.args.get("exists"))
                if kind in _DATABASES:
                    catalog._drop_database(name[-1], may_be_missing, bool(tree.args.get("cascade")))
                else:
                    catalog._drop(name, may_be_missing, is_view=kind == "VIEW")
        case exp.Insert():
            _insert(own, tree)
        case exp.TruncateTable():
            check_parts(tree, "expressions")
            for table in tree.expressions:
                check_parts(table, "this", "db", "catalog")
                catalog._truncate(table_name(own, table))
        case exp.Use():
            catalog.setCurrentDatabase(table_name(own, tree.this)[-1])
        case exp.Cache():
            name = quoted(table_name(own, tree.this))
            if tree.expression:
                catalog._create_view(name, own.query(tree.expression), replaces=False)
            catalog.cacheTable(name)
        case exp.Uncache():
            name = quoted(table_name(own, tree.this))
            if not tree.args.get("exists") or catalog.tableExists(name):
                catalog.uncacheTable(name)
        case exp.Command():
            raise OutOfScope(
                refusal(f"this {tree.name} statement", "use the methods of spark.catalog")
            )
        case exp.Condition() | exp.Alias():
            raise syntax_error("this is not a statement", text)
        case _:
            unsupported(tree, "compute the new rows with a query, and use INSERT OVERWRITE")


def _create(own: Analyser, tree: exp.Create, kind: str, text: str) -> None:
    check_parts(tree, "this", "kind", "replace", "exists", "expression", "properties")
    session, target = own.session, tree.this
    columns = target.expressions if isinstance(target, exp.Schema) else []
    name = table_name(own, target.this if isinstance(target, exp.Schema) else target)
    properties = (
        {type(each): each for each in tree.args["properties"].expressions}
        if tree.args.get("properties")
        else {}
    )
    is_temporary, is_global = (
        properties.pop(each, None) for each in (exp.TemporaryProperty, exp.GlobalProperty)
    )
    definition = _definition(
        own, properties, columns if kind == "TABLE" or not tree.expression else []
    )
    plan = own.query(tree.expression) if tree.expression else None
    if plan and columns and kind == "VIEW":
        plan = relations.renamed(own.env, plan, [column.name for column in columns])
    mode = (
        "overwrite"
        if tree.args.get("replace")
        else "ignore"
        if tree.args.get("exists")
        else "error"
    )
    if is_temporary:
        plan = plan or session.catalog._read(definition, definition.location)._plan
        session.catalog._create_view(quoted(name), plan, mode == "overwrite", is_global is not None)
    elif kind == "VIEW" and plan:
        schema = DataFrame(plan, session).schema
        session.catalog._create_lasting_view(name, Definition(schema, statement=text), mode)
    else:
        session.catalog._create(name, definition, plan and DataFrame(plan, session), mode)


def _definition(
    own: Analyser, properties: dict[Any, exp.Expr], columns: Sequence[exp.Expr]
) -> Definition:
    def taken(kind: type) -> Any:
        return properties.pop(kind, None)

    stored, place, listed = map(
        taken, (exp.FileFormatProperty, exp.LocationProperty, exp.OptionsProperty)
    )
    options = {
        each.name: str(own.constant(each.args["value"]))
        for each in (listed.expressions if listed else ())
    }
    keys = (
        partitioning.this.expressions if (partitioning := taken(exp.PartitionedByProperty)) else []
    )
    comment = taken(exp.SchemaCommentProperty)
    for other in properties.values():
        unsupported(other, "leave that clause out")
    fields = [_field(column) for column in (*columns, *keys) if isinstance(column, exp.ColumnDef)]
    return Definition(
        t.StructType(fields) if fields else None,
        stored.name if stored else None,
        options,
        tuple(key.name for key in keys),
        place.name if place else options.pop("path", None),
        comment.name if comment else None,
    )


def _field(column: exp.ColumnDef) -> t.StructField:
    metadata = {}
    for constraint in column.constraints:
        if isinstance(constraint.kind, exp.CommentColumnConstraint):
            metadata["comment"] = constraint.kind.name
        elif not isinstance(constraint.kind, exp.NotNullColumnConstraint):  # Files ignore that one.
            unsupported(constraint.kind, "leave that constraint out")
    assert column.kind is not None
    return t.StructField(column.name, parse_type(column.kind.sql("spark")), True, metadata)


def _insert(own: Analyser, tree: exp.Insert) -> None:
    check_parts(tree, "this", "expression", "overwrite", "with_", "by_name")
    target = tree.this.this if isinstance(tree.this, exp.Schema) else tree.this
    if not isinstance(target, exp.Table):
        unsupported(target, "use df.write")
    rows = DataFrame(
        own._with_named_queries(tree.args.get("with_")).query(tree.expression), own.session
    )
    names = (
        [column.name for column in tree.this.expressions]
        if isinstance(tree.this, exp.Schema)
        else None
    )
    partition = target.args.get("partition") or tree.this.args.get("partition")
    fixed = {
        each.this.name: Column(own.converter.convert(each.expression))
        for each in (partition.expressions if partition else ())
        if isinstance(each, exp.EQ)
    }
    names = rows.columns if tree.args.get("by_name") else names
    name = quoted(table_name(own, target))
    own.session.catalog._insert(rows, name, bool(tree.args.get("overwrite")), names, fixed)
