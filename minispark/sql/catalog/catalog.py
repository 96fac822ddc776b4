"""`Catalog`: the public methods, and the calls that the session, the writer and SQL make."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ...storagelevel import StorageLevel
from ..analysis import relations
from ..analysis.scope import quoted
from ..builtins import registry
from ..column import Column as Expression
from ..conf import setting_text
from ..dataframe import DataFrame
from ..errors import AnalysisException
from ..expressions.syntax import name_parts
from ..logical.nodes import Plan
from ..types import StructType
from .lookup import Lookup
from .names import GLOBAL, Name, matching
from .records import CATALOG, Column, Database, Function, Table
from .store import DEFAULT, Definition
from .tables import InUse, Tables
from .views import View, Views

if TYPE_CHECKING:
    from ..session import SparkSession
    from ..sources.writer import DataFrameWriter


class Catalog:
    def __init__(self, session: SparkSession, beside: Catalog | None = None) -> None:
        """A new session shares the global views and the cached tables of the catalog `beside`."""
        self._session = session
        self._views: Views = Views(session, beside._views.shared if beside else {})
        self._tables: Tables = Tables(session, beside._tables.in_use if beside else InUse())
        self._lookup = Lookup(session, self._views, self._tables)

    # Databases

    def currentCatalog(self) -> str:
        return CATALOG

    def currentDatabase(self) -> str:
        return self._session._options.database

    def setCurrentDatabase(self, dbName: str) -> None:
        self._session.conf._use(self.getDatabase(dbName).name)

    def listDatabases(self, pattern: str | None = None) -> list[Database]:
        return list(map(self.getDatabase, matching(self._tables.store.databases(), pattern)))

    def databaseExists(self, dbName: str) -> bool:
        return _database(dbName) in self._tables.store.databases()

    def getDatabase(self, dbName: str) -> Database:
        self._tables.store.check_database(name := _database(dbName))
        description = "default database" if name == DEFAULT else ""
        return Database(name, CATALOG, description, f"file:{self._tables.store.folder(name)}")

    # Tables and views

    def listTables(self, dbName: str | None = None, pattern: str | None = None) -> list[Table]:
        database = _database(dbName or self.currentDatabase())
        if database == GLOBAL:
            own = list(self._views.shared)
        else:
            self._tables.store.check_database(database)
            own = self._tables.store.tables(database)
        names = [[database, name] for name in matching(own, pattern)]
        names += [[name] for name in matching(self._views.local, pattern)]
        return [self.getTable(quoted(name)) for name in names]

    def tableExists(self, tableName: str, dbName: str | None = None) -> bool:
        name = [dbName, tableName] if dbName else name_parts(tableName)
        return bool(self._lookup.view(name) or self._tables.store.read(*self._lookup.place(name)))

    def getTable(self, tableName: str) -> Table:
        name = name_parts(tableName)
        if view := self._lookup.view(name):
            return Table(view.name, None, list(name[:-1]), None, "TEMPORARY", True)
        (database, table), definition = self._lookup.place(name), self._lookup.definition(name)
        kind = "VIEW" if definition.statement else "EXTERNAL" if definition.location else "MANAGED"
        return Table(table, CATALOG, [database], definition.comment, kind, False)

    def listColumns(self, tableName: str, dbName: str | None = None) -> list[Column]:
        name = [dbName, tableName] if dbName else name_parts(tableName)
        definition = None if self._lookup.view(name) else self._lookup.definition(name)
        schema = definition.schema if definition else self._rows(name).schema
        keys = definition.partition_by if definition else ()
        return [
            Column(
                field.name,
                field.metadata.get("comment"),
                field.dataType.simpleString(),
                field.nullable,
                field.name in keys,
            )
            for field in schema or ()
        ]

    def createTable(
        self,
        tableName: str,
        path: str | None = None,
        source: str | None = None,
        schema: StructType | None = None,
        description: str | None = None,
        **options: object,
    ) -> DataFrame:
        """Define a table of the files at `path`, or else an empty one in the warehouse."""
        place = self._lookup.place(name_parts(tableName))
        texts = {key: setting_text(value) for key, value in options.items()}
        definition = Definition(schema, source, texts, (), path and str(path), description)
        self._tables.create(place, definition, None, "error")
        return self._table(str(place))

    def dropTempView(self, viewName: str) -> bool:
        return self._views.drop([viewName])

    def dropGlobalTempView(self, viewName: str) -> bool:
        return self._views.drop([GLOBAL, viewName])

    # Functions

    def listFunctions(
        self, dbName: str | None = None, pattern: str | None = None
    ) -> list[Function]:
        names = {*registry.names(), *self._session.udf._functions}
        return [Function(name) for name in matching(names, pattern)]

    def functionExists(self, functionName: str, dbName: str | None = None) -> bool:
        name = functionName.lower()
        return name in self._session.udf._functions or registry.find(name) is not None

    # Caching

    def cacheTable(self, tableName: str, storageLevel: StorageLevel | None = None) -> None:
        name = name_parts(tableName)
        rows = self._rows(name).persist(storageLevel or StorageLevel.MEMORY_AND_DISK_DESER)
        if not self._lookup.view(name):
            definition = self._lookup.definition(name)
            location = self._tables.location(self._lookup.place(name), definition)
            self._tables.in_use.cached[location] = definition, rows._plan

    def isCached(self, tableName: str) -> bool:
        return self._rows(name_parts(tableName)).is_cached

    def uncacheTable(self, tableName: str) -> None:
        self._rows(name_parts(tableName)).unpersist()

    def clearCache(self) -> None:
        self._tables.in_use.cached.clear()
        while self._session._caches:
            self._session._caches.popitem()[1].release()

    def refreshTable(self, tableName: str) -> None:
        """Show the DataFrames and the caches of a table what other programs have written to it."""
        name = name_parts(tableName)
        if not self._lookup.view(name):
            self._tables.refresh(self._lookup.place(name), self._lookup.definition(name))

    recoverPartitions = refreshTable

    # For the session, the DataFrames and the statements

    def _rows(self, name: Name) -> DataFrame:
        return DataFrame(self._lookup.plan(name), self._session)

    def _table(self, text: str) -> DataFrame:
        return DataFrame(relations.aliased(*self._resolve(name_parts(text))), self._session)

    def _resolve(self, name: Name) -> tuple[Plan, Name]:
        """Return a table's plan, and the name by which its columns can be qualified."""
        lookup = self._lookup
        return lookup.plan(name), name if lookup.view(name) else (CATALOG, *lookup.place(name))

    def _create_view(self, text: str, plan: Plan, replaces: bool, is_global: bool = False) -> None:
        name = name_parts(text)
        self._views.add(name, View(name[-1], plan), replaces, is_global)

    def _save(self, writer: DataFrameWriter, text: str) -> None:
        options = {name: value for key, (name, value) in writer._options.items() if key != "path"}
        path = writer._options["path"][1] if "path" in writer._options else None
        new = Definition(None, writer._format, options, tuple(writer._partition_by), path)
        place = self._lookup.place(name_parts(text))
        old = self._tables.store.read(*place)
        if old and not old.statement and writer._mode == "append":
            self._tables.append(place, old, new, writer._df)
        else:
            self._tables.create(place, new, writer._df, writer._mode)

    def _insert(
        self,
        rows: DataFrame,
        text: str,
        overwrites: bool,
        names: Sequence[str] | None = None,
        fixed: Mapping[str, Expression] | None = None,
        scope: str | None = None,
    ) -> None:
        name = name_parts(text)
        if self._lookup.view(name) or (definition := self._lookup.definition(name)).statement:
            raise AnalysisException(
                f"Rows cannot be inserted into the view {text}", "UNSUPPORTED_INSERT"
            )
        place = self._lookup.place(name)
        self._tables.insert(place, definition, rows, overwrites, names, fixed or {}, scope)


def _database(text: str) -> str:
    return text.lower().removeprefix(f"{CATALOG}.").strip("`")
