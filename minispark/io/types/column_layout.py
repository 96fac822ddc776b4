"""Chooses the columns of a table from its rows' type, and splits rows into those columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ...errors import SettingError
from .inference import TUPLE, InferredType, merged
from .records import split_fields, without_numpy
from .schema import ColumnType, Schema


class OutputColumn(NamedTuple):
    name: str
    source: str
    """The name of the field in the rows, which `schema=` may have replaced."""
    inferred: InferredType
    declared: ColumnType


class ColumnLayout(NamedTuple):
    columns: list[OutputColumn]
    of_scalars: bool

    def cut(self, rows: Sequence[Any]) -> list[Sequence[Any]]:
        """Returns the values of each column."""
        if self.of_scalars:
            return [rows]
        found, _ = split_fields(without_numpy(rows)[0])
        return [found.get(column.source) or [None] * len(rows) for column in self.columns]

    def divided(self, names: Sequence[str]) -> tuple[ColumnLayout, ColumnLayout]:
        """Returns the columns that `partitionBy=` names, and the others."""
        others = {column.name: column for column in self.columns}
        if not others:  # An RDD with no rows has no columns either.
            return self, self
        if missing := [name for name in names if name not in others]:
            raise SettingError(f"partitionBy names {missing[0]!r}; the columns are {list(others)}")
        keys = [others.pop(name) for name in names]
        if not others:
            raise SettingError("partitionBy names every column, which leaves none for the files")
        return self._replace(columns=keys), self._replace(columns=list(others.values()))


def column_layout(
    inferred_types: Iterable[InferredType], schema: Schema | None, warn: Callable[[str], None]
) -> ColumnLayout:
    """Merges the tasks' results of `infer_row_type`, and applies the user's schema to them."""
    inferred = merged(inferred_types)
    declared = schema.types if schema else {}
    if not inferred.kinds:
        return ColumnLayout(
            [OutputColumn(name, name, InferredType(), kind) for name, kind in declared.items()],
            False,
        )
    _check(inferred)
    are_named = not inferred.kinds & {"scalar", TUPLE}
    sources = list(inferred.fields)
    if schema is None:
        bound = {name: at for at, name in enumerate(sources)}
    else:
        bound = schema.bind(sources, are_real=are_named)
        if len(bound) < len(sources):
            left = next(name for at, name in enumerate(sources) if at not in bound.values())
            warn(f"schema= does not name the field {left!r}, which is left out")
    if inferred.is_ragged and len(declared) < len(bound):
        warn(
            f"not every row has all of the fields {sources}, and None takes the place of those "
            "that are missing; name them all in schema= to confirm that"
        )
    columns = [
        OutputColumn(name, sources[at], inferred.fields[sources[at]], declared.get(name))
        for name, at in bound.items()
    ]
    return ColumnLayout(columns, "scalar" in inferred.kinds)


def _check(inferred: InferredType) -> None:
    if len(inferred.kinds) > 1 and inferred.kinds & {"scalar", TUPLE}:
        raise TypeError(
            f"the rows are of different kinds ({', '.join(sorted(inferred.kinds))}), so they "
            "do not make one table; map them to one kind, and filter out any None"
        )
    if inferred.is_ragged and TUPLE in inferred.kinds:
        raise ValueError("the rows are tuples or lists of different lengths; give them one length")
    if not inferred.fields:
        raise ValueError("the rows have no fields, and a table needs at least one column")
    if odd := [name for name in inferred.fields if not isinstance(name, str)]:
        raise TypeError(f"a row has the key {odd[0]!r}, but the name of a column must be a str")
