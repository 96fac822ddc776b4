"""Makes, fills and drops the tables that last between runs."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from ...errors import InputError
from .. import types as t
from ..column import Column
from ..dataframe import DataFrame
from ..errors import AnalysisException
from ..expressions.coercion import without_lengths
from ..logical.nodes import Plan
from ..sources.file_table import FileTable
from ..sources.format import check_distinct, format_name
from . import files, inserts
from .names import Place
from .store import Definition, Store, absolute

if TYPE_CHECKING:
    from ..session import SparkSession


@dataclass
class InUse:
    """What the sessions of one context hold of the tables' files, by the files' location."""

    cached: dict[str, tuple[Definition, Plan]] = field(default_factory=dict)
    listings: WeakKeyDictionary[FileTable, tuple[str, Definition]] = field(
        default_factory=WeakKeyDictionary
    )


class Tables:
    def __init__(self, session: SparkSession, in_use: InUse) -> None:
        self._session = session
        self.in_use = in_use

    @cached_property
    def store(self) -> Store:
        return Store(self._setting("spark.sql.warehouse.dir"))

    def location(self, place: Place, definition: Definition) -> str:
        return definition.location or str(self.store.folder(*place))

    def rows(self, place: Place, definition: Definition) -> DataFrame:
        location = self.location(place, definition)
        rows = files.read(self._session, definition, location)
        self.in_use.listings[_listing(rows)] = location, definition
        return rows

    def cached(self, place: Place, definition: Definition) -> Plan | None:
        was, plan = self.in_use.cached.get(self.location(place, definition), (None, None))
        return plan if was == definition and plan in self._session._caches else None

    def refresh(self, place: Place, definition: Definition) -> None:
        """As in Spark, the DataFrames, views and caches that read a table see its new files."""
        key = self.location(place, definition), definition
        if not (old := {each for each, of in list(self.in_use.listings.items()) if of == key}):
            return
        fresh = _listing(self.rows(place, definition))
        for listing in old:
            listing.take_files_of(fresh)
        for plan, entry in list(self._session._caches.items()):
            if not old.isdisjoint(files.scanned(plan)):
                self._session._caches[plan] = replace(entry)
                entry.release()

    def create(self, place: Place, new: Definition, rows: DataFrame | None, mode: str) -> None:
        old = self._replaced(place, mode, is_view=False)
        if old and mode == "ignore":
            return
        source = format_name(new.format or self._setting("spark.sql.sources.default"))
        source = "binaryFile" if source == "binary" else source
        new = replace(new, format=source, location=new.location and absolute(new.location))
        location, was_managed = self.location(place, new), old is not None and not old.location
        if not new.location and not was_managed and _has_files(location):
            raise AnalysisException(
                f"The folder {location} of the new table holds files already; move or delete them",
                "LOCATION_ALREADY_EXISTS",
            )
        if was_managed:
            self._check_unshared(place)
        if rows is None and new.location and (found := self._described(new, location)):
            new = found
        else:
            if rows is None and new.schema is None:
                raise AnalysisException(
                    "The table needs columns, a query or a location", "UNABLE_TO_INFER_SCHEMA"
                )
            rows = self._session.createDataFrame([], new.schema) if rows is None else rows
            new = _completed(new, new.schema or rows.schema)
            if new.location and mode not in ("overwrite", "append"):
                mode = "append" if os.path.isdir(location) and not _has_files(location) else "error"
            files.write(rows, new, location, mode if new.location else "overwrite")
        self.store.write(*place, new)
        if old and old != new:
            self._uncache(place, old)
        if was_managed and new.location and not self.store.externals_in(*place):
            self.store.remove_files(*place)
        self.refresh(place, new)

    def create_view(self, place: Place, definition: Definition, mode: str) -> None:
        if not self._replaced(place, mode, is_view=True) or mode == "overwrite":
            self.store.write(*place, definition)

    def append(self, place: Place, old: Definition, new: Definition, rows: DataFrame) -> None:
        """Add rows for `saveAsTable`, which matches columns by name."""
        assert old.schema is not None
        keys = [key.lower() for key in old.partition_by]
        if new.format and format_name(new.format) != old.format:
            raise AnalysisException(f"The table {place} is {old.format}, not {new.format}")
        if new.partition_by and [key.lower() for key in new.partition_by] != keys:
            raise AnalysisException(f"The table {place} is partitioned by {keys}")
        if new.location and absolute(new.location) != (location := self.location(place, old)):
            raise AnalysisException(f"The table {place} is at {location}, not {new.location}")
        if len(rows.columns) != len(old.schema):
            raise AnalysisException(
                f"The table {place} has the columns {old.schema.names}, not {rows.columns}"
            )
        inserts.check_fields(rows, old)
        self.insert(place, old, rows, False, rows.columns, {})

    def insert(
        self,
        place: Place,
        definition: Definition,
        rows: DataFrame,
        overwrites: bool,
        names: Sequence[str] | None,
        fixed: Mapping[str, Column],
        scope: str | None = None,
    ) -> None:
        """`fixed` has the values of a PARTITION clause, and `scope` a partitionOverwriteMode."""
        rows = inserts.for_table(rows, definition, names, fixed)
        own = {key.lower(): value for key, value in definition.options.items()}
        scope = scope or own.get("partitionoverwritemode")
        scope = (scope or self._setting("spark.sql.sources.partitionOverwriteMode")).lower()
        if scope not in ("static", "dynamic"):
            raise AnalysisException(f"partitionOverwriteMode is static or dynamic, not {scope!r}")
        is_whole = len(fixed) == len(definition.partition_by)
        is_dynamic = scope == "dynamic" and not is_whole
        if overwrites and fixed and not is_dynamic:
            # A dynamic overwrite leaves a partition that gets no rows, so it cannot always serve.
            is_dynamic = is_whole and not rows.isEmpty()
            if not is_dynamic:
                rows = inserts.outside(self.rows(place, definition), fixed).union(rows)
        mode = "overwrite" if overwrites else "append"
        files.write(rows, definition, self.location(place, definition), mode, is_dynamic)
        self.refresh(place, definition)

    def truncate(self, place: Place, definition: Definition) -> None:
        if definition.location or definition.statement:
            raise AnalysisException(f"{place} is a view or an external table, so it keeps its rows")
        self._check_unshared(place)
        nothing = self._session.createDataFrame([], definition.schema)
        files.write(nothing, definition, self.location(place, definition), "overwrite")
        self.refresh(place, definition)

    def drop(self, place: Place, definition: Definition) -> None:
        is_managed = not definition.location and not definition.statement
        if is_managed:
            self._check_unshared(place)
        self.store.remove(*place)
        self._uncache(place, definition)
        if is_managed:
            self.store.remove_files(*place)

    def _setting(self, key: str) -> str:
        return str(self._session.conf.get(key))

    def _uncache(self, place: Place, definition: Definition) -> None:
        if found := self.in_use.cached.pop(self.location(place, definition), None):
            DataFrame(found[1], self._session).unpersist()

    def _check_unshared(self, place: Place) -> None:
        if others := self.store.externals_in(*place):
            raise AnalysisException(
                f"The folder of {place} holds the files of the external table {others[0]}; "
                "drop that table first"
            )

    def _described(self, definition: Definition, location: str) -> Definition | None:
        """Complete a definition from the files at its location, unless that is still to be made."""
        try:
            found = files.read(self._session, definition, location)
        except InputError as error:
            if definition.schema is not None and error.getCondition() == "PATH_NOT_FOUND":
                return None
            raise
        listing = _listing(found)
        keys = tuple(listing.schema[at].name for at in listing.partition_columns)
        definition = replace(definition, partition_by=definition.partition_by or keys)
        return _completed(definition, definition.schema or found.schema)

    def _replaced(self, place: Place, mode: str, is_view: bool) -> Definition | None:
        """Return the definition that has this name already, if the mode allows there to be one."""
        self.store.check_database(place.database)
        self.store.folder(*place)  # This checks the name, before anything is written.
        old = self.store.read(*place)
        if old and mode != "ignore" and (mode == "error" or bool(old.statement) != is_view):
            raise AnalysisException(
                f"The table or view {place} already exists.", "TABLE_OR_VIEW_ALREADY_EXISTS"
            )
        return old


def _listing(rows: DataFrame) -> FileTable:
    table = next(files.scanned(rows._plan))
    assert isinstance(table, FileTable)
    return table


def _has_files(folder: str) -> bool:
    return os.path.isdir(folder) and bool(os.listdir(folder))


def _completed(definition: Definition, schema: t.StructType) -> Definition:
    """Give a new table its schema, in which the partition columns come last."""
    check_distinct(schema.names, str.lower)
    by_name = {each.name.lower(): each for each in schema}
    if missing := [key for key in definition.partition_by if key.lower() not in by_name]:
        raise AnalysisException(
            f"the partition column `{missing[0]}` is not among {schema.names}",
            "COLUMN_NOT_DEFINED_IN_TABLE",
        )
    keys = [by_name[key.lower()] for key in definition.partition_by]
    ordered = t.StructType([*(each for each in schema if each not in keys), *keys])
    stored = without_lengths(ordered.toNullable())
    assert isinstance(stored, t.StructType)
    return replace(definition, schema=stored, partition_by=tuple(key.name for key in keys))
