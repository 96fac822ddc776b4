"""Runs a statement: a query, or a change to the catalog."""

from __future__ import annotations

import re
import string
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sqlglot import exp

from ...unsupported import OutOfScope, refusal
from .. import types as t
from ..analysis.scope import quoted
from ..column import Column, value_node
from ..dataframe import DataFrame
from ..errors import PySparkValueError
from ..options import flag
from ..parser.grammar import parse_statement, syntax_error
from ..parser.queries import Analyser
from ..parser.tables import table_name
from ..parser.values import check_parts, unsupported
from . import definitions
from .commands import run_command
from .inserts import check_fields

if TYPE_CHECKING:
    from ..session import SparkSession

_VARIABLE = re.compile(r"\$\{(?:(?:spark|sparkconf|hivevar|hiveconf):)?([^\s:}]+)\}")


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
    text = _with_variables(session, text)
    pairs = args.items() if isinstance(args, Mapping) else enumerate(args or ())
    parameters = markers.parameters | {key: value_node(value) for key, value in pairs}
    analyser = Analyser(session, parameters)
    if (answer := run_command(analyser, text)) is not None:
        return answer
    tree = parse_statement(text)
    if isinstance(tree, exp.Query | exp.Values):
        return DataFrame(analyser.query(tree), session)
    _change(analyser, tree, text)
    return session.createDataFrame([], t.StructType())


def _with_variables(session: SparkSession, text: str) -> str:
    """Spark puts a setting's text in place of `${key}`, even inside quotes, before it parses."""

    def value(found: re.Match[str]) -> str:
        return str(session.conf.get(found[1], ""))

    is_on = flag(session.conf.getAll, "spark.sql.variable.substitute", True)
    return _VARIABLE.sub(value, text) if is_on else text


def _change(own: Analyser, tree: exp.Expr, text: str) -> None:
    catalog = own.session.catalog
    match tree:
        case exp.Create():
            definitions.create(own, tree, text)
        case exp.Drop():
            definitions.drop(own, tree)
        case exp.Insert():
            _insert(own, tree)
        case exp.TruncateTable():
            check_parts(tree, "expressions")
            for table in tree.expressions:
                check_parts(table, "this", "db", "catalog")
                definitions.truncate(own, table_name(own, table))
        case exp.Use():
            catalog.setCurrentDatabase(".".join(table_name(own, tree.this)))
        case exp.Cache():
            name = quoted(table_name(own, tree.this))
            if tree.expression:
                catalog._create_view(name, own.query(tree.expression), replaces=False)
            catalog.cacheTable(name)
            if not tree.args.get("lazy"):
                own.session.table(name).count()
        case exp.Uncache():
            name = quoted(table_name(own, tree.this))
            if not tree.args.get("exists") or catalog.tableExists(name):
                catalog.uncacheTable(name)
        case exp.Command() | exp.Describe() | exp.Set():
            what = f"this {tree.name if isinstance(tree, exp.Command) else tree.key} statement"
            raise OutOfScope(refusal(what, "use the methods of spark.catalog"))
        case exp.Condition() | exp.Alias():
            raise syntax_error("this is not a statement", text)
        case exp.Analyze():
            # Each query reads the sizes from the files, so there is nothing to keep.
            for table in tree.args.get("tables") or ():
                own.session.table(quoted(table_name(own, table)))
        case exp.Update() | exp.Delete() | exp.Merge() | exp.Alter():
            unsupported(tree, "compute the new rows with a query, and write the table anew")
        case _:
            unsupported(tree)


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
    catalog, name = own.session.catalog, quoted(table_name(own, target))
    if tree.args.get("by_name"):
        names = rows.columns
        check_fields(rows, catalog._lookup.definition(table_name(own, target)))
    catalog._insert(rows, name, bool(tree.args.get("overwrite")), names, fixed)
