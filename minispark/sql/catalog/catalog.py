"""`Catalog`: finds views and tables by name, and makes and drops them."""

from __future__ import annotations

import fnmatch
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ...ports import load
from ...serialization import call_site
from ...storagelevel import StorageLevel
from ..analysis import relations
from ..analysis.scope import quoted
from ..builtins import registry
from ..column import Column as Expression
from ..dataframe import DataFrame
from ..errors import AnalysisException
from ..expressions.syntax import name_parts
from ..logical import nodes
from ..logical.nodes import Plan
from ..types import StructType
from . import writes
from .records import CATALOG, Column, Database, Function, Table
from .store import DEFAULT, Definition, Store, absolute

if TYPE_CHECKING:
    from ..session import SparkSession
    from ..sources.writer import DataFrameWriter

_GLOBAL = "global_temp"
Name = Sequence[str]


class Catalog:
    def __init__(self, session: SparkSession) -> None:
        self._session = session
        self._database = DEFAULT
        self._views: dict[str, tuple[str, Plan]] = {}
        """The name as it was given and the plan, by the folded name."""
        self._global_views: dict[str, tuple[str, Plan]] = {}
        self._cached: dict[tuple[str, str], DataFrame] = {}

    # Databases

    def currentCatalog(self) -> str:
        return CATALOG

    def currentDatabase(self) -> str:
        return self._database

    def setCurrentDatabase(self, dbName: str) -> None:
        self._database = self.getDatabase(dbName).name

    def listDatabases(self, pattern: str | None = None) -> list[Database]:
        return [self.getDatabase(name) for name in _matching(self._store.databases(), pattern)]

    def databaseExists(self, dbName: str) -> bool:
        return dbName.lower().removeprefix(f"{CATALOG}.") in self._store.databases()

    def getDatabase(self, dbName: str) -> Database:
        if not self.databaseExists(dbName):
            raise AnalysisException(f"The schema `{dbName}` cannot be found.", "SCHEMA_NOT_FOUND")
        name = dbName.lower().removeprefix(f"{CATALOG}.")
        description = "default database" if name == DEFAULT else ""
        return Database(name, CATALOG, description, f"file:{self._store.folder(name)}")

    # Tables and views

    def listTables(self, dbName: str | None = None, pattern: str | None = None) -> list[Table]:
        database = dbName if dbName == _GLOBAL else self.getDatabase(dbName or self._database).name
        own = self._global_views if dbName == _GLOBAL else self._store.tables(database)
        names = [[database, name] for name in _matching(own, pattern)]
        names += [[name] for name in _matching(self._views, pattern)]
        return [self.getTable(quoted(name)) for name in names]

    def tableExists(self, tableName: str, dbName: str | None = None) -> bool:
        name = [dbName, tableName] if dbName else name_parts(tableName)
        return bool(self._view(name) or self._store.read(*self._place(name)))

    def getTable(self, tableName: str) -> Table:
        name = name_parts(tableName)
        if view := self._view(name):
            return Table(view[0], None, list(name[:-1]), None, "TEMPORARY", True)
        (database, table), definition = self._place(name), self._definition(name)
        kind = "VIEW" if definition.statement else "EXTERNAL" if definition.location else "MANAGED"
        return Table(table, CATALOG, [database], definition.comment, kind, False)

    def listColumns(self, tableName: str, dbName: str | None = None) -> list[Column]:
        name = [dbName, tableName] if dbName else name_parts(tableName)
        definition = None if self._view(name) else self._definition(name)
        schema = definition.schema if definition else self._table(quoted(name)).schema
        keys = definition.partition_by if definition else ()
        return [
            Column(
                f.name,
                f.metadata.get("comment"),
                f.dataType.simpleString(),
                f.nullable,
                f.name in keys,
            )
            for f in schema or ()
        ]

    def createTable(
        self,
        tableName: str,
        path: str | None = None,
        source: str | None = None,
        schema: StructType | None = None,
        description: str | None = None,
        **options: str,
    ) -> DataFrame:
        """Define a table of the files at `path`, or else an empty one in the warehouse."""
        definition = Definition(schema, source, options, (), path, description)
        self._create(name_parts(tableName), definition, None, "error")
        return self._table(tableName)

    def dropTempView(self, viewName: str) -> bool:
        return self._drop_view(self._views, viewName)

    def dropGlobalTempView(self, viewName: str) -> bool:
        return self._drop_view(self._global_views, viewName)

    # Functions

    def listFunctions(
        self, dbName: str | None = None, pattern: str | None = None
    ) -> list[Function]:
        names = sorted({*registry.names(), *self._session.udf._functions})
        return [Function(name) for name in _matching(names, pattern)]

    def functionExists(self, functionName: str, dbName: str | None = None) -> bool:
        name = functionName.lower()
        return name in self._session.udf._functions or registry.find(name) is not None

    # Caching

    def cacheTable(self, tableName: str, storageLevel: StorageLevel | None = None) -> None:
        name = name_parts(tableName)
        rows = self._rows(name).persist(storageLevel or StorageLevel.MEMORY_AND_DISK_DESER)
        if not self._view(name):
            self._cached[self._place(name)] = rows

    def isCached(self, tableName: str) -> bool:
        return self._rows(name_parts(tableName)).is_cached

    def uncacheTable(self, tableName: str) -> None:
        self._rows(name := name_parts(tableName)).unpersist()
        self._cached.pop(self._place(name), None)

    def clearCache(self) -> None:
        self._cached.clear()
        while self._session._caches:
            self._session._caches.popitem()[1].release()

    def refreshTable(self, tableName: str) -> None:
        """A table's files are listed for each query, so this concerns only a cached one."""
        name = name_parts(tableName)
        if not self._view(name) and self.isCached(tableName):
            self.uncacheTable(tableName)
            self.cacheTable(tableName)

    recoverPartitions = refreshTable

    # For the session, the DataFrames and the statements

    @cached_property
    def _store(self) -> Store:
        return Store(str(self._session.conf.get("spark.sql.warehouse.dir")))

    def _table(self, text: str) -> DataFrame:
        return DataFrame(relations.aliased(*self._resolve(name_parts(text))), self._session)

    def _resolve(self, name: Name) -> tuple[Plan, Name]:
        """Return a table's plan, and the name by which its columns can be qualified."""
        return self._rows(name)._plan, name if self._view(name) else (CATALOG, *self._place(name))

    def _create_view(self, text: str, plan: Plan, replaces: bool, is_global: bool = False) -> None:
        views, name = self._global_views if is_global else self._views, name_parts(text)
        if len(name) > 1:
            raise AnalysisException(
                f"The name of the temporary view {text} must have one part",
                "TEMP_VIEW_NAME_TOO_MANY_NAME_PARTS",
            )
        if (folded := self._session._options.fold(name[0])) in views and not replaces:
            raise AnalysisException(
                f"The temporary view `{name[0]}` already exists.",
                "TEMP_TABLE_OR_VIEW_ALREADY_EXISTS",
            )
        views[folded] = name[0], plan

    def _create_database(self, name: str, may_exist: bool) -> None:
        if self.databaseExists(name) and not may_exist:
            raise AnalysisException(f"The schema `{name}` already exists.", "SCHEMA_ALREADY_EXISTS")
        self._store.add_database(name.lower())

    def _drop_database(self, name: str, may_be_missing: bool, with_tables: bool) -> None:
        if may_be_missing and not self.databaseExists(name):
            return
        tables = self._store.tables(name := self.getDatabase(name).name)
        if name == DEFAULT or (tables and not with_tables):
            why = "it is the default" if name == DEFAULT else "it has tables; add CASCADE"
            raise AnalysisException(
                f"The schema `{name}` cannot be dropped: {why}.", "SCHEMA_NOT_EMPTY"
            )
        for table in tables:
            self._drop([name, table], False, is_view=None)
        self._store.remove_database(name)

    def _save(self, writer: DataFrameWriter, text: str) -> None:
        options = {key: str(value) for key, value in writer._options.items()}
        path = options.pop("path", None)
        definition = Definition(None, writer._format, options, tuple(writer._partition_by), path)
        name, rows = name_parts(text), writer._df
        old = self._store.read(*self._place(name))
        if old is None or writer._mode != "append":
            self._create(name, definition, rows, writer._mode)
            return
        keys = [key.lower() for key in definition.partition_by or old.partition_by]
        if (writer._format or old.format) != old.format or keys != [
            k.lower() for k in old.partition_by
        ]:
            raise AnalysisException(
                f"The table {text} is {old.format}, partitioned by {list(old.partition_by)}; an append must be too"
            )
        if len(rows.columns) != len(old.schema or ()):
            raise AnalysisException(f"The table {text} has other columns than {rows.columns}")
        self._insert(rows, quoted(self._place(name)), False, rows.columns)

    def _create(
        self, name: Name, definition: Definition, rows: DataFrame | None, mode: str
    ) -> None:
        place, old = self._place(name), self._replaced(name, mode)
        if old and mode == "ignore":
            return
        definition = replace(
            definition, location=definition.location and absolute(definition.location)
        )
        location = self._location(place, definition)
        if (
            not definition.location
            and not (old and not old.location)
            and any(self._store.folder(*place).glob("*"))
        ):
            raise AnalysisException(
                f"The folder {location} of the new table holds files already; move or delete them",
                "LOCATION_ALREADY_EXISTS",
            )
        if rows is None and definition.location:
            found = self._read(definition, location)
            scan = next(node for node in found._plan.walk() if isinstance(node, nodes.Scan))
            keys = tuple(scan.table.schema[at].name for at in scan.table.partition_columns)
            definition = replace(
                definition, schema=found.schema, partition_by=definition.partition_by or keys
            )
        elif rows is None:
            if definition.schema is None:
                raise AnalysisException(
                    "The table needs columns, a query or a location", "UNABLE_TO_INFER_SCHEMA"
                )
            rows = self._session.createDataFrame([], definition.schema)
        schema = definition.schema if rows is None else rows.schema
        assert schema is not None
        definition = writes.completed(
            definition, schema, str(self._session.conf.get("spark.sql.sources.default"))
        )
        if rows is not None:
            keeps_files = definition.location and mode != "overwrite"
            writes.write(
                rows,
                definition,
                location,
                ("append" if mode == "append" else "error") if keeps_files else "overwrite",
                is_dynamic=False,
            )
        self._store.write(*place, definition)
        self._forget(place)

    def _create_lasting_view(self, name: Name, definition: Definition, mode: str) -> None:
        old = self._replaced(name, mode, is_view=True)
        if not old or mode == "overwrite":
            self._store.write(*self._place(name), definition)

    def _insert(
        self,
        rows: DataFrame,
        text: str,
        overwrites: bool,
        names: Sequence[str] | None = None,
        fixed: Mapping[str, Expression] | None = None,
    ) -> None:
        name = name_parts(text)
        if self._view(name) or (definition := self._definition(name)).statement:
            raise AnalysisException(
                f"Rows cannot be inserted into the view {text}", "UNSUPPORTED_INSERT"
            )
        location = self._location(self._place(name), definition)
        rows = writes.for_table(rows, definition, names, fixed or {})
        scope = str(self._session.conf.get("spark.sql.sources.partitionOverwriteMode"))
        if (
            overwrites
            and fixed
            and (scope.lower() != "dynamic" or len(fixed) == len(definition.partition_by))
        ):
            writes.overwrite_partitions(rows, self._rows(name), definition, location, fixed)
        else:
            writes.write(rows, definition, location, "overwrite" if overwrites else "append")
        self.refreshTable(text)

    def _truncate(self, name: Name) -> None:
        definition = self._definition(name)
        if definition.location or definition.statement:
            raise AnalysisException(
                f"{quoted(name)} is not a table of the warehouse, so it cannot be truncated"
            )
        location = self._location(self._place(name), definition)
        writes.write(self._rows(name).limit(0), definition, location, "overwrite", is_dynamic=False)
        self.refreshTable(quoted(name))

    def _drop(self, name: Name, may_be_missing: bool, is_view: bool | None) -> None:
        if self._view(name):
            self._drop_view(self._views if len(name) == 1 else self._global_views, name[-1])
        elif not may_be_missing or self._store.read(*self._place(name)):
            definition, place = self._definition(name), self._place(name)
            if is_view is not None and is_view != bool(definition.statement):
                raise AnalysisException(
                    f"{quoted(name)} is {'not ' * is_view}a view", "WRONG_COMMAND_FOR_OBJECT_TYPE"
                )
            self._store.remove(*place)
            self._forget(place)
            if (
                not definition.location
                and not definition.statement
                and self._store.folder(*place).exists()
            ):
                shutil.rmtree(self._store.folder(*place))

    def _read(self, definition: Definition, location: str | None) -> DataFrame:
        if location is None:
            raise AnalysisException("The view needs a query, or a path among its options")
        return writes.read(self._session, definition, location)

    # Private

    def _view(self, name: Name) -> tuple[str, Plan] | None:
        *database, view = map(self._session._options.fold, name)
        return {(): self._views, (_GLOBAL,): self._global_views}.get(tuple(database), {}).get(view)

    def _drop_view(self, views: dict[str, tuple[str, Plan]], name: str) -> bool:
        if view := views.pop(self._session._options.fold(name), None):
            DataFrame(view[1], self._session).unpersist()
        return view is not None

    def _place(self, name: Name) -> tuple[str, str]:
        parts = [part.lower() for part in name]
        if len(parts) > 3 or (len(parts) == 3 and parts[0] != CATALOG):
            raise AnalysisException(
                f"{quoted(name)} is not in {CATALOG}, the only catalog",
                "REQUIRES_SINGLE_PART_NAMESPACE",
            )
        return parts[-2] if len(parts) > 1 else self._database, parts[-1]

    def _location(self, place: tuple[str, str], definition: Definition) -> str:
        return definition.location or str(self._store.folder(*place))

    def _definition(self, name: Name) -> Definition:
        if definition := self._store.read(*self._place(name)):
            return definition
        from difflib import get_close_matches

        nearest = get_close_matches(
            name[-1].lower(), [*self._views, *self._store.tables(self._database)]
        )
        advice = f" Did you mean {' or '.join(nearest)}?" if nearest else ""
        raise AnalysisException(
            f"The table or view {quoted(name)} cannot be found.{advice}\n  at {call_site()}",
            "TABLE_OR_VIEW_NOT_FOUND",
        )

    def _replaced(self, name: Name, mode: str, is_view: bool = False) -> Definition | None:
        """Return the definition that has this name already, if the mode allows there to be one."""
        database, table = self._place(name)
        old = self._store.read(self.getDatabase(database).name, table)
        if old and mode != "ignore" and (mode == "error" or bool(old.statement) != is_view):
            raise AnalysisException(
                f"The table or view {quoted(name)} already exists.", "TABLE_OR_VIEW_ALREADY_EXISTS"
            )
        return old

    def _rows(self, name: Name) -> DataFrame:
        if view := self._view(name):
            return DataFrame(view[1], self._session)
        if (cached := self._cached.get(self._place(name))) is not None:
            return cached
        definition = self._definition(name)
        if definition.statement is None:
            return self._read(definition, self._location(self._place(name), definition))
        # A view means the tables of its own database, whatever this session has called its views.
        apart: Any = self._session.newSession()
        apart._conf, apart.catalog._database = self._session.conf, self._place(name)[0]
        plan = load("minispark.sql.catalog.statements:query_of_view")(apart, definition.statement)
        return DataFrame(plan, self._session).toDF(
            *(definition.schema.names if definition.schema else ())
        )

    def _forget(self, place: tuple[str, str]) -> None:
        if (rows := self._cached.pop(place, None)) is not None:
            rows.unpersist()


def _matching(names: Iterable[str], pattern: str | None) -> list[str]:
    choices = (pattern or "*").lower().split("|")
    return [
        name
        for name in sorted(names)
        if any(fnmatch.fnmatchcase(name.lower(), each) for each in choices)
    ]
