"""Reads and writes the files of the catalog's tables."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from ..analysis.scope import quoted
from ..logical import nodes
from ..logical.nodes import Plan
from ..table import Table
from .store import Definition

if TYPE_CHECKING:
    from ..dataframe import DataFrame
    from ..session import SparkSession

# A table has one set of options, and a reader or a writer would refuse those of the other.
_OF_WRITING = {
    "codec", "compression", "escapequotes", "ignorenullfields", "maxrecordsperfile", "mergeschema",
    "overwriteschema", "partitionoverwritemode", "quoteall",
}  # fmt: skip
_OF_READING = {
    "basepath", "columnnameofcorruptrecord", "enforceschema", "ignorecorruptfiles",
    "ignoremissingfiles", "inferschema", "mergeschema", "mode", "multiline", "pathglobfilter",
    "preferdate", "recursivefilelookup",
}  # fmt: skip


def read(session: SparkSession, definition: Definition, location: str) -> DataFrame:
    has_schema = definition.schema is not None
    options = _without(definition, _OF_WRITING if has_schema else _OF_WRITING - {"mergeschema"})
    rows = session.read.options(**options).load(location, definition.format, definition.schema)
    if definition.schema is None or rows.columns == definition.schema.names:
        return rows
    return rows.select([quoted([name]) for name in definition.schema.names])


def write(
    rows: DataFrame, definition: Definition, location: str, mode: str, is_dynamic: bool = False
) -> None:
    writer = rows.write.options(**_without(definition, _OF_READING))
    writer.option("partitionOverwriteMode", "dynamic" if is_dynamic else "static")
    writer.save(location, definition.format, mode, list(definition.partition_by))


def scanned(plan: Plan) -> Iterator[Table]:
    return (node.table for node in plan.walk() if isinstance(node, nodes.Scan))


def _without(definition: Definition, names: Collection[str]) -> dict[str, str]:
    return {key: value for key, value in definition.options.items() if key.lower() not in names}
