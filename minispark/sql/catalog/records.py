"""The records that the catalog's listings return."""

from __future__ import annotations

from typing import NamedTuple

CATALOG = "spark_catalog"


class Database(NamedTuple):
    name: str
    catalog: str | None
    description: str | None
    locationUri: str


class Table(NamedTuple):
    name: str
    catalog: str | None
    namespace: list[str] | None
    description: str | None
    tableType: str
    isTemporary: bool

    @property
    def database(self) -> str | None:
        return self.namespace[0] if self.namespace else None


class Column(NamedTuple):
    name: str
    description: str | None
    dataType: str
    nullable: bool
    isPartition: bool
    isBucket: bool = False
    isCluster: bool = False


class Function(NamedTuple):
    name: str
    catalog: str | None = None
    namespace: list[str] | None = None
    description: str | None = None
    className: str = ""
    isTemporary: bool = True
