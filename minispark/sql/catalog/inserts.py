"""Fits the rows of an insert to its table, and replaces the partitions that it names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import and_
from typing import TYPE_CHECKING

from .. import types as t
from ..column import Column
from ..expressions import build as b
from ..expressions import syntax as s
from ..expressions.casts import cast
from ..expressions.typed import Attribute
from ..logical import nodes
from .store import Definition

if TYPE_CHECKING:
    from ..dataframe import DataFrame

_FAMILIES = (t.NumericType, t.DatetimeType)


def for_table(
    rows: DataFrame,
    definition: Definition,
    names: Sequence[str] | None,
    fixed: Mapping[str, Column],
) -> DataFrame:
    """Arrange and cast the rows of an insert. With no `names`, columns match by position."""
    assert definition.schema is not None
    session = rows.sparkSession
    is_legacy = str(session.conf.get("spark.sql.storeAssignmentPolicy", "")).lower() == "legacy"
    env, fold = rows._env().with_ansi(not is_legacy), session._options.fold
    constants = {fold(name): rows._resolver().value(value._node) for name, value in fixed.items()}
    if others := [name for name in constants if name not in map(fold, definition.partition_by)]:
        env.reject(f"`{others[0]}` is not a partition column", "NON_PARTITION_COLUMN")
    own = [fold(name) for name in definition.schema.names]
    names = [n for n in own if n not in constants] if names is None else [*map(fold, names)]
    if len(names) != len(rows.columns):
        amount = "TOO_MANY" if len(rows.columns) > len(names) else "NOT_ENOUGH"
        env.reject(
            f"the table takes the columns {names}, and the rows have {rows.columns}",
            f"INSERT_COLUMN_ARITY_MISMATCH.{amount}_DATA_COLUMNS",
        )
    given = {**dict(zip(names, rows._plan.output, strict=True)), **constants}
    if len(given) < len(names) + len(constants):
        env.reject(f"a column is named twice in {[*names, *constants]}", "COLUMN_ALREADY_EXISTS")
    if unknown := [name for name in given if name not in own]:
        env.reject(
            f"the table has no column `{unknown[0]}`; it has {own}",
            "UNRESOLVED_COLUMN.WITH_SUGGESTION",
        )
    items = []
    for name, field in zip(own, definition.schema, strict=True):
        value = given.get(name, b.literal(None, b.NULL))
        if not (is_legacy or name in constants or _is_storable(value.type, field.dataType)):
            source, target = b.type_name(value.type), b.type_name(field.dataType)
            env.reject(
                f'`{field.name}` is a "{target}", and is given a "{source}"; add a cast',
                "INCOMPATIBLE_DATA_FOR_TABLE.CANNOT_SAFELY_CAST",
            )
        value = cast(env, value, field.dataType)
        items.append((Attribute.of(field.name, value), value))
    return rows._with(nodes.Project((rows._plan,), tuple(items)))


def check_fields(rows: DataFrame, definition: Definition) -> None:
    """A cast pairs the fields of structs by position, which would swap those of an append."""
    assert definition.schema is not None
    kinds = {field.name.lower(): field.dataType for field in definition.schema}
    for field in rows.schema:
        theirs, ours = _fields(field.dataType), _fields(kinds.get(field.name.lower(), b.NULL))
        if theirs and ours and theirs != ours:
            rows._env().reject(
                f"`{field.name}` has the fields {theirs}, where the table has {ours}",
                "INCOMPATIBLE_DATA_FOR_TABLE.CANNOT_FIND_DATA",
            )


def _fields(kind: t.DataType) -> list[str]:
    own = [name.lower() for name in kind.names] if isinstance(kind, t.StructType) else []
    return own + [name for part in _parts(kind) for name in _fields(part)]


def _parts(kind: t.DataType) -> list[t.DataType]:
    match kind:
        case t.ArrayType():
            return [kind.elementType]
        case t.MapType():
            return [kind.keyType, kind.valueType]
        case t.StructType():
            return [field.dataType for field in kind]
    return []


def _is_storable(source: t.DataType, target: t.DataType) -> bool:
    if type(source) is type(target) and (parts := _parts(source)):
        return len(parts) == len(_parts(target)) and all(map(_is_storable, parts, _parts(target)))
    return (
        source in (target, b.NULL)
        or (target == b.STRING and isinstance(source, t.AtomicType))
        or any(isinstance(source, family) and isinstance(target, family) for family in _FAMILIES)
    )


def outside(table: DataFrame, fixed: Mapping[str, Column]) -> DataFrame:
    """Return the rows of the partitions that do not have the fixed values."""
    kinds = {field.name.lower(): field.dataType for field in table.schema}
    same = [
        Column(s.Name((name,))).eqNullSafe(value.cast(kinds[name.lower()]))
        for name, value in fixed.items()
    ]
    return table.where(~reduce(and_, same))
