"""Reads and writes the files of the catalog's tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import and_
from typing import TYPE_CHECKING

from ...unsupported import OutOfScope, refusal
from .. import types as t
from ..analysis.scope import quoted
from ..column import Column
from ..errors import AnalysisException
from ..expressions import build as b
from ..expressions import syntax as s
from ..expressions.casts import cast
from ..expressions.coercion import without_lengths
from ..expressions.typed import Attribute
from ..logical import nodes
from .store import Definition

if TYPE_CHECKING:
    from ..dataframe import DataFrame
    from ..session import SparkSession

# These options concern one write, and a reader would refuse them.
_OF_ONE_WRITE = (
    "compression",
    "maxrecordsperfile",
    "partitionoverwritemode",
    "mergeschema",
    "quoteall",
    "overwriteschema",
)
_FAMILIES = (t.NumericType, t.DatetimeType, t.ArrayType, t.MapType, t.StructType)


def completed(definition: Definition, schema: t.StructType, default_format: str) -> Definition:
    """Give a new table its schema, in which the partition columns come last."""
    by_name = {field.name.lower(): field for field in schema}
    if missing := [key for key in definition.partition_by if key.lower() not in by_name]:
        raise AnalysisException(
            f"the partition column `{missing[0]}` is not among {schema.names}",
            "COLUMN_NOT_DEFINED_IN_TABLE",
        )
    keys = [by_name[key.lower()] for key in definition.partition_by]
    ordered = t.StructType([*(field for field in schema if field not in keys), *keys])
    stored = without_lengths(ordered.toNullable())
    assert isinstance(stored, t.StructType)
    return replace(
        definition,
        schema=stored,
        format=definition.format or default_format,
        partition_by=tuple(key.name for key in keys),
    )


def read(session: SparkSession, definition: Definition, location: str) -> DataFrame:
    options = {k: v for k, v in definition.options.items() if k.lower() not in _OF_ONE_WRITE}
    rows = session.read.options(**options).load(location, definition.format, definition.schema)
    if definition.schema is None:
        return rows
    return rows.select([quoted([name]) for name in definition.schema.names])


def write(
    rows: DataFrame,
    definition: Definition,
    location: str,
    mode: str,
    is_dynamic: bool | None = None,
) -> None:
    """`is_dynamic` says whether an overwrite keeps other partitions. By default the session does."""
    writer = rows.write.options(**definition.options)
    if is_dynamic is not None:
        writer.option("partitionOverwriteMode", "dynamic" if is_dynamic else "static")
    writer.save(location, definition.format, mode, list(definition.partition_by))


def for_table(
    rows: DataFrame,
    definition: Definition,
    names: Sequence[str] | None,
    fixed: Mapping[str, Column],
) -> DataFrame:
    """Arrange and cast the rows of an insert. With no `names`, columns match by position."""
    assert definition.schema is not None
    env, fold = rows._env().with_ansi(True), rows.sparkSession._options.fold
    constants = {fold(name): rows._resolver().value(value._node) for name, value in fixed.items()}
    own = [fold(name) for name in definition.schema.names]
    names = (
        [name for name in own if name not in constants] if names is None else [*map(fold, names)]
    )
    if len(names) != len(rows.columns):
        amount = "TOO_MANY" if len(rows.columns) > len(names) else "NOT_ENOUGH"
        env.reject(
            f"the table takes the columns {names}, and the rows have {rows.columns}",
            f"INSERT_COLUMN_ARITY_MISMATCH.{amount}_DATA_COLUMNS",
        )
    given = {**dict(zip(names, rows._plan.output, strict=True)), **constants}
    if unknown := [name for name in given if name not in own]:
        env.reject(
            f"the table has no column `{unknown[0]}`; it has {own}",
            "UNRESOLVED_COLUMN.WITH_SUGGESTION",
        )
    items = []
    for name, field in zip(own, definition.schema, strict=True):
        value = given.get(name, b.literal(None, b.NULL))
        if name not in constants and not _is_storable(value.type, field.dataType):
            env.reject(
                f'Cannot safely cast `{field.name}` "{b.type_name(value.type)}" to "{b.type_name(field.dataType)}"',
                "INCOMPATIBLE_DATA_FOR_TABLE.CANNOT_SAFELY_CAST",
            )
        value = cast(env, value, field.dataType)
        items.append((Attribute.of(field.name, value), value))
    return rows._with(nodes.Project((rows._plan,), tuple(items)))


def _is_storable(source: t.DataType, target: t.DataType) -> bool:
    is_text = target == b.STRING and isinstance(source, t.AtomicType)
    return (
        is_text
        or source in (target, b.NULL)
        or any(isinstance(source, family) and isinstance(target, family) for family in _FAMILIES)
    )


def overwrite_partitions(
    rows: DataFrame,
    old: DataFrame,
    definition: Definition,
    location: str,
    fixed: Mapping[str, Column],
) -> None:
    """Replace the partitions that have the fixed values, and no others."""
    if len(fixed) < len(definition.partition_by):
        raise OutOfScope(
            refusal(
                "overwriting with only some partition columns fixed",
                "set spark.sql.sources.partitionOverwriteMode to dynamic",
            )
        )
    if not rows.isEmpty():
        write(rows, definition, location, "overwrite", is_dynamic=True)
        return
    # A dynamic overwrite of no rows would leave the old partition, so the others are written anew.
    same = [Column(s.Name((name,))).eqNullSafe(value) for name, value in fixed.items()]
    write(old.where(~reduce(and_, same)), definition, location, "overwrite", is_dynamic=False)
