"""Runs CREATE, DROP and TRUNCATE."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sqlglot import exp

from .. import types as t
from ..analysis import relations
from ..analysis.scope import quoted
from ..conf import setting_text
from ..dataframe import DataFrame
from ..errors import AnalysisException
from ..logical.nodes import Plan
from ..parser.queries import Analyser
from ..parser.tables import table_name
from ..parser.values import check_parts, type_of, unsupported
from ..sources.format import check_distinct
from . import files
from .names import GLOBAL, Name, Place
from .records import CATALOG
from .store import DEFAULT, Definition
from .views import View, recursion

if TYPE_CHECKING:
    from ..session import SparkSession

_DATABASES = ("DATABASE", "SCHEMA", "NAMESPACE")


def create(own: Analyser, tree: exp.Create, text: str) -> None:
    session, target, kind = own.session, tree.this, _kind(tree)
    if kind in _DATABASES:
        check_parts(tree, "this", "kind", "exists")
        _create_database(session, _database(own, target), bool(tree.args.get("exists")))
        return
    check_parts(tree, "this", "kind", "replace", "exists", "expression", "properties")
    columns = target.expressions if isinstance(target, exp.Schema) else []
    name = table_name(own, target.this if isinstance(target, exp.Schema) else target)
    listed = tree.args["properties"].expressions if tree.args.get("properties") else ()
    properties = {type(each): each for each in listed}
    is_temporary = properties.pop(exp.TemporaryProperty, None) is not None
    is_global = properties.pop(exp.GlobalProperty, None) is not None
    is_query_view = kind == "VIEW" and tree.expression is not None
    definition = _definition(own, properties, [] if is_query_view else columns)
    mode = "ignore" if tree.args.get("exists") else "error"
    mode = "overwrite" if tree.args.get("replace") else mode
    catalog = session.catalog
    if is_temporary:
        if tree.expression:
            view = _view(own, name, tree.expression, columns)
        elif definition.location:
            view = View(name[-1], files.read(session, definition, definition.location)._plan)
        else:
            raise AnalysisException("A temporary view needs a query, or a path among its options")
        catalog._views.add(name, view, mode == "overwrite", is_global)
    elif kind == "VIEW":
        if not is_query_view:
            raise AnalysisException("A view needs a query")
        definition = _lasting_view(own, name, tree, columns, replace(definition, statement=text))
        catalog._tables.create_view(catalog._lookup.place(name), definition, mode)
    else:
        if tree.expression and definition.schema:
            raise AnalysisException("The columns of this table are its query's; do not list them")
        rows = DataFrame(own.query(tree.expression), session) if tree.expression else None
        catalog._tables.create(catalog._lookup.place(name), definition, rows, mode)


def drop(own: Analyser, tree: exp.Drop) -> None:
    catalog, kind, may_be_missing = own.session.catalog, _kind(tree), tree.args.get("exists")
    for table in tree.args["tables"]:
        if kind in _DATABASES:
            if not may_be_missing or catalog.databaseExists(_database(own, table)):
                _drop_database(own.session, _database(own, table), bool(tree.args.get("cascade")))
            continue
        name = table_name(own, table)
        if catalog._views.drop(name) or (may_be_missing and not catalog.tableExists(quoted(name))):
            continue
        definition = catalog._lookup.definition(name)
        if kind == "VIEW" and not definition.statement:
            raise AnalysisException(
                f"{quoted(name)} is a table; use DROP TABLE", "WRONG_COMMAND_FOR_OBJECT_TYPE"
            )
        catalog._tables.drop(catalog._lookup.place(name), definition)


def truncate(own: Analyser, name: Name) -> None:
    catalog = own.session.catalog
    if catalog._lookup.view(name):  # It may hide a table of the same name, which is not meant.
        raise AnalysisException(f"{quoted(name)} is a temporary view, so it cannot be truncated")
    catalog._tables.truncate(catalog._lookup.place(name), catalog._lookup.definition(name))


def _kind(tree: exp.Expr) -> str:
    if (kind := str(tree.args.get("kind")).upper()) not in ("TABLE", "VIEW", *_DATABASES):
        unsupported(tree, "only tables, views and databases can be made and dropped")
    return kind


def _database(own: Analyser, node: exp.Expr) -> str:
    return ".".join(table_name(own, node)).lower().removeprefix(f"{CATALOG}.")


def _create_database(session: SparkSession, name: str, may_exist: bool) -> None:
    if name == GLOBAL or (session.catalog.databaseExists(name) and not may_exist):
        raise AnalysisException(f"The schema `{name}` already exists.", "SCHEMA_ALREADY_EXISTS")
    session.catalog._tables.store.add_database(name)


def _drop_database(session: SparkSession, name: str, with_tables: bool) -> None:
    tables = session.catalog._tables
    tables.store.check_database(name)
    found = {table: tables.store.read(name, table) for table in tables.store.tables(name)}
    if name == DEFAULT or (found and not with_tables):
        why = "it is the default" if name == DEFAULT else "it has tables; add CASCADE"
        raise AnalysisException(
            f"The schema `{name}` cannot be dropped: {why}.", "SCHEMA_NOT_EMPTY"
        )
    # While an external table exists, it keeps a folder that holds its files from being deleted.
    for is_external in (False, True):
        for table, definition in found.items():
            if definition and bool(definition.location) == is_external:
                tables.drop(Place(name, table), definition)
    tables.store.remove_database(name)


def _view(own: Analyser, name: Name, node: exp.Expr, columns: Sequence[exp.Expr]) -> View:
    def query(session: SparkSession) -> Plan:
        plan = replace(own, session=session).query(node)
        return relations.renamed(own.env, plan, [c.name for c in columns]) if columns else plan

    catalog = own.session.catalog
    plan, sources = catalog._lookup.analysed(query, catalog.currentDatabase())
    return View(name[-1], plan, query, catalog.currentDatabase(), sources)


def _lasting_view(
    own: Analyser, name: Name, tree: exp.Create, columns: Sequence[exp.Expr], given: Definition
) -> Definition:
    """Only the statement's text is kept, so it can have no parameters and no temporary views."""
    view = _view(Analyser(own.session), name, tree.expression, ())
    if temporary := [key for key in view.sources if len(key) < 3]:
        raise AnalysisException(
            f"The view {quoted(name)} would outlast the temporary view {quoted(temporary[0])}; "
            "make it temporary too",
            "INVALID_TEMP_OBJ_REFERENCE",
        )
    if (CATALOG, *own.session.catalog._lookup.place(name)) in view.sources:
        raise recursion(name)
    rows = DataFrame(view.plan, own.session)
    schema = (rows.toDF(*(column.name for column in columns)) if columns else rows).schema
    check_distinct(schema.names, str.lower)
    return replace(given, schema=schema, database=view.database, query_columns=tuple(rows.columns))


def _definition(
    own: Analyser, properties: dict[Any, exp.Expr], columns: Sequence[exp.Expr]
) -> Definition:
    def taken(kind: type) -> Any:
        return properties.pop(kind, None)

    stored, place = taken(exp.FileFormatProperty), taken(exp.LocationProperty)
    listed, partitioning = taken(exp.OptionsProperty), taken(exp.PartitionedByProperty)
    comment, is_external = taken(exp.SchemaCommentProperty), taken(exp.ExternalProperty)
    for other in properties.values():
        is_like = isinstance(other, exp.LikeProperty)
        unsupported(other, "use AS SELECT with LIMIT 0" if is_like else "leave that clause out")
    options = {
        each.name: setting_text(own.constant(each.args["value"]))
        for each in (listed.expressions if listed else ())
    }
    paths = [options.pop(key) for key in list(options) if key.lower() == "path"]
    paths += [place.name] if place else []
    if len(paths) > 1 or (is_external and not paths) or "" in paths:
        raise AnalysisException("An external table needs one path, in LOCATION or in OPTIONS")
    keys = partitioning.this.expressions if partitioning else []
    for each in columns:
        if not isinstance(each, exp.ColumnDef) or each.kind is None:
            unsupported(each, "give each column a name and a type, and no constraints")
    fields = [_field(column) for column in (*columns, *keys) if isinstance(column, exp.ColumnDef)]
    return Definition(
        t.StructType(fields) if fields else None,
        stored.name if stored else None,
        options,
        tuple(key.name for key in keys),
        paths[0] if paths else None,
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
    return t.StructField(column.name, type_of(column.kind), True, metadata)
