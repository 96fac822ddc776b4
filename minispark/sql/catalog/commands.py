"""Runs the short statements that sqlglot leaves as text: SET, SHOW, DESCRIBE, EXPLAIN and so on."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import unquote

from ...conf.spark_conf import SparkConf
from .. import types as t
from ..conf import MissingSetting
from ..dataframe import DataFrame
from ..errors import AnalysisException
from ..expressions import syntax as s
from ..logical.printing import plan_text
from ..options import TIME_ZONE, local_zone
from ..parser.grammar import parse_statement
from ..parser.queries import Analyser

Command = Callable[..., DataFrame | None]
"""It takes an `Analyser` and the groups of its pattern."""

_PART = r"(?:`(?:[^`]|``)+`|\w+)"
_NAME = rf"({_PART}(?:\.{_PART})*)"
_IN = rf"(?: (?:in|from) {_NAME})?"
_LIKE = r"""(?: (?:like )?['"]([^'"]*)['"])?"""
_QUOTED_OR_COMMENT = re.compile(
    r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`)|--[^\n]*|/\*(?!\+).*?\*/""", re.DOTALL
)
_DESCRIBED = "col_name string, data_type string, comment string"
_SETTINGS = "key string, value string"
_commands: list[tuple[str, Command]] = []


def run_command(own: Analyser, text: str) -> DataFrame | None:
    """Return None if the text is another kind of statement."""
    bare = _QUOTED_OR_COMMENT.sub(lambda found: found[1] or " ", text).strip().rstrip("; \t\n")
    for pattern, command in _commands:
        # A query is not held up by the compiling of patterns that cannot match it.
        if bare[:3].lower() != pattern[:3]:
            continue
        if found := re.fullmatch(pattern.replace(" ", r"\s+"), bare, re.IGNORECASE | re.DOTALL):
            answer = command(own, *found.groups())
            return own.session.createDataFrame([], t.StructType()) if answer is None else answer
    return None


def _command(*patterns: str) -> Callable[[Command], Command]:
    """A pattern begins with a plain word, and a space in it stands for any white space."""

    def register(command: Command) -> Command:
        _commands.extend((pattern, command) for pattern in patterns)
        return command

    return register


def _result(own: Analyser, schema: str, rows: Iterable[tuple[Any, ...]]) -> DataFrame:
    return own.session.createDataFrame(list(rows), schema)


@_command("set time zone (?:local|'([^']*)')")
def _set_zone(own: Analyser, zone: str | None) -> DataFrame | None:
    return _set(own, TIME_ZONE, local_zone() if zone is None else zone)


@_command(r"set (`[^`]+`|[\w.:][\w.:-]*)\s*(?:=(`[^`]*`|[^;]*))?")
def _set(own: Analyser, key: str, value: str | None) -> DataFrame:
    conf, key = own.session.conf, key.strip("`")
    if value is not None:
        conf.set(key, value.strip().strip("`"))
    try:
        return _result(own, _SETTINGS, [(key, conf.get(key))])
    except MissingSetting:
        return _result(own, _SETTINGS, [(key, "<undefined>")])


@_command("set")
def _settings(own: Analyser) -> DataFrame:
    lines = SparkConf(False).setAll(own.session.conf.getAll.items()).toDebugString()  # No secrets.
    return _result(own, _SETTINGS, sorted(line.partition("=")[::2] for line in lines.splitlines()))


@_command(r"reset (`[^`]+`|[\w.:-]+)")
def _reset(own: Analyser, key: str) -> None:
    own.session.conf._reset(key.strip("`"))


@_command("explain (?:(extended) |formatted )?(.*)")
def _explain(own: Analyser, extended: str | None, query: str) -> DataFrame:
    rows = DataFrame(own.query(parse_statement(query)), own.session)
    text = f"== Analyzed Logical Plan ==\n{plan_text(rows._plan)}\n\n" if extended else ""
    text += f"== Physical Plan ==\n{plan_text(rows._execution().plan)}\n"
    return _result(own, "plan string", [(text,)])


@_command(f"table {_NAME}")
def _table(own: Analyser, name: str) -> DataFrame:
    return own.session.table(name)


@_command(f"show (?:databases|schemas|namespaces){_LIKE}")
def _databases(own: Analyser, pattern: str | None) -> DataFrame:
    found = own.session.catalog.listDatabases(pattern)
    return _result(own, "namespace string", ((each.name,) for each in found))


@_command(f"show (table|view)s{_IN}{_LIKE}")
def _tables(own: Analyser, kind: str, database: str | None, pattern: str | None) -> DataFrame:
    rows = (
        (each.database or "", each.name.lower(), each.isTemporary)
        for each in own.session.catalog.listTables(database, pattern)
        if kind.lower() == "table" or each.tableType in ("VIEW", "TEMPORARY")
    )
    return _result(own, f"namespace string, {kind.lower()}Name string, isTemporary boolean", rows)


@_command(f"show columns (?:in|from) {_NAME}")
def _columns(own: Analyser, name: str) -> DataFrame:
    found = own.session.catalog.listColumns(name)
    return _result(own, "col_name string", ((each.name,) for each in found))


@_command(f"show partitions {_NAME}")
def _partitions(own: Analyser, name: str) -> DataFrame:
    count = sum(each.isPartition for each in own.session.catalog.listColumns(name))
    if not count:
        raise AnalysisException(
            f"The table {name} has no partition columns",
            "INVALID_PARTITION_OPERATION.PARTITION_SCHEMA_IS_EMPTY",
        )
    uris = own.session.table(name).inputFiles()
    paths = (unquote(uri).split("/")[-count - 1 : -1] for uri in uris)
    folders = {"/".join(names) for names in paths if all("=" in each for each in names)}
    return _result(own, "partition string", ((each,) for each in sorted(folders)))


@_command(f"show (?:all )?functions{_LIKE}")
def _functions(own: Analyser, pattern: str | None) -> DataFrame:
    found = own.session.catalog.listFunctions(pattern=pattern)
    return _result(own, "function string", ((each.name,) for each in found))


@_command(r"desc(?:ribe)? (?:query )?((?:select|with|values)\b.*)")
def _describe_query(own: Analyser, query: str) -> DataFrame:
    rows = DataFrame(own.query(parse_statement(query)), own.session)
    return _result(own, _DESCRIBED, ((*column, None) for column in rows.dtypes))


@_command(f"desc(?:ribe)? (?:table )?(extended |formatted )?{_NAME}")
def _describe(own: Analyser, extended: str | None, name: str) -> DataFrame:
    catalog, parts = own.session.catalog, s.name_parts(name)
    columns = catalog.listColumns(name)
    rows = [(each.name, each.dataType, each.description) for each in columns]
    if keys := [row for row, each in zip(rows, columns, strict=True) if each.isPartition]:
        rows += [("# Partition Information", "", ""), ("# col_name", "data_type", "comment"), *keys]
    if extended and not catalog._lookup.view(parts):
        place, definition = catalog._lookup.place(parts), catalog._lookup.definition(parts)
        location = None if definition.statement else catalog._tables.location(place, definition)
        details = {
            "Database": place.database,
            "Table": place.table,
            "Type": catalog.getTable(name).tableType,
            "Provider": definition.format,
            "Comment": definition.comment,
            "Location": location and (f"file:{location}" if location[0] == "/" else location),
        }
        rows += [("", "", ""), ("# Detailed Table Information", "", "")]
        rows += [(label, value, "") for label, value in details.items() if value]
    return _result(own, _DESCRIBED, rows)


@_command("clear cache")
def _clear_cache(own: Analyser) -> None:
    own.session.catalog.clearCache()


@_command(f"refresh table {_NAME}", f"repair table {_NAME}", f"msck repair table {_NAME}")
def _refresh(own: Analyser, name: str) -> None:
    own.session.catalog.refreshTable(name)
