"""Keeps the definitions of tables in the warehouse folder.

    WAREHOUSE/TABLE/                     the files of a table of the database `default`
    WAREHOUSE/DATABASE.db/TABLE/         those of a table of another database
    WAREHOUSE/_catalog/DATABASE/TABLE.json

A definition lies outside its table's folder, since an overwrite replaces that folder.
"""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ...errors import InputError
from ...io.paths import anchor, is_remote, join
from ...unsupported import OutOfScope, refusal
from ...util.fs import write_atomically
from ..errors import AnalysisException
from ..types import StructType

DEFAULT = "default"
_VERSION = 1


@dataclass(frozen=True)
class Definition:
    schema: StructType | None
    format: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    partition_by: tuple[str, ...] = ()
    location: str | None = None
    """The place of an external table's files, which stay when the table is dropped."""
    comment: str | None = None
    statement: str | None = None
    """For a view, the statement that created it."""
    database: str | None = None
    """For a view, the database in which its query's names are looked up."""
    query_columns: tuple[str, ...] = ()
    """For a view, the names that the query gives to the columns of `schema`."""


def absolute(path: str) -> str:
    return join(*anchor(path, os.getcwd()))


class Store:
    def __init__(self, warehouse: str) -> None:
        self._warehouse = absolute(warehouse)

    @property
    def _root(self) -> Path:
        if is_remote(self._warehouse):
            advice = "keep spark.sql.warehouse.dir local, and give each table a path"
            raise OutOfScope(refusal("a warehouse in an object store", advice))
        return Path(self._warehouse)

    def databases(self) -> list[str]:
        found = () if is_remote(self._warehouse) else self._root.glob("_catalog/*/")
        return sorted({DEFAULT, *(path.name for path in found if _is_valid(path.name))})

    def check_database(self, database: str) -> None:
        if database not in self.databases():
            raise AnalysisException(f"The schema `{database}` cannot be found.", "SCHEMA_NOT_FOUND")

    def tables(self, database: str) -> list[str]:
        if is_remote(self._warehouse) or not _is_valid(database):
            return []
        names = (path.stem for path in self._definitions(database).glob("*.json"))
        return sorted(filter(_is_valid, names))

    def externals_in(self, database: str, table: str) -> list[str]:
        """Name the external tables whose location is in this table's folder."""
        folder = self.folder(database, table).resolve()
        return [
            f"{other}.{name}"
            for other in self.databases()
            for name in self.tables(other)
            if (location := self._location(other, name))
            and Path(location).resolve().is_relative_to(folder)
        ]

    def folder(self, database: str, table: str | None = None) -> Path:
        own = self._root if database == DEFAULT else self._root / f"{_checked(database)}.db"
        return own if table is None else own / _checked(table)

    def add_database(self, database: str) -> None:
        self._definitions(database).mkdir(parents=True, exist_ok=True)

    def remove_database(self, database: str) -> None:
        self._definitions(database).rmdir()
        with suppress(OSError):  # Files that belong to no table stay.
            self.folder(database).rmdir()

    def remove_files(self, database: str, table: str) -> None:
        """Delete a table's folder. What a link leads to outside the warehouse stays."""
        folder = self.folder(database, table)
        if not folder.parent.resolve().is_relative_to(self._root.resolve()):
            return
        if folder.is_symlink():
            folder.unlink()
        elif folder.exists():
            shutil.rmtree(folder)

    def read(self, database: str, table: str) -> Definition | None:
        if not _is_valid(database) or not _is_valid(table) or is_remote(self._warehouse):
            return None
        path = self._definitions(database) / f"{table}.json"
        try:
            record = json.loads(path.read_bytes())
            if (version := record.pop("version")) != _VERSION:
                raise InputError(f"{path} has version {version}; it needs a newer minispark")
            record |= {name: tuple(record[name]) for name in ("partition_by", "query_columns")}
            return Definition(**record | {"schema": StructType.fromJson(record["schema"])})
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"the table's definition in {path} is damaged: {error}") from None

    def write(self, database: str, table: str, definition: Definition) -> None:
        assert definition.schema is not None
        record = {"version": _VERSION, **vars(definition), "schema": definition.schema.jsonValue()}
        self.add_database(database)
        path = self._definitions(database) / f"{_checked(table)}.json"
        write_atomically(path, json.dumps(record, indent=1).encode(), private=False)

    def remove(self, database: str, table: str) -> None:
        (self._definitions(database) / f"{_checked(table)}.json").unlink()

    def _location(self, database: str, table: str) -> str | None:
        with suppress(InputError):  # One damaged definition must not stop work on other tables.
            if definition := self.read(database, table):
                return definition.location
        return None

    def _definitions(self, database: str) -> Path:
        return self._root / "_catalog" / _checked(database)


def _is_valid(name: str) -> bool:
    return re.fullmatch(r"\w+", name, re.ASCII) is not None and name != "_catalog"


def _checked(name: str) -> str:
    """A name becomes part of a path, so it must not be able to lead anywhere else."""
    if not _is_valid(name):
        raise AnalysisException(
            f"`{name}` is not a valid name for a table or a database: use letters, digits and _",
            "INVALID_SCHEMA_OR_RELATION_NAME",
        )
    return name
