"""Tells which rows a state can keep. It keeps values, so no identity may matter."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any

from ...batch import Batch
from ...columnar.column import Column, ListColumn, RecordColumn, TupleColumn
from ...columnar.convert import SharingRows, from_rows, to_column
from ...columnar.guards import Fallback
from ...columnar.identity import holds_nan, holds_objects, holds_plain_instances
from ...columnar.union import UnionColumn, interleave
from ...columnar.value_types import is_row_type
from ...compiler.frontend.effects import ReachableState
from ...plan.purity import effects_of
from ...plan.steps import Step


class CapturedObjects:
    """The objects that some steps can reach without making them, and so may put in many rows."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = steps

    @cached_property
    def _reachable(self) -> ReachableState:
        return ReachableState((step.function for step in self._steps), opens_broadcasts=True)

    def include_any(self, ids: Iterable[int]) -> bool:
        return self._reachable.may_hold_any(ids)


def plain_column(
    piece: Batch | list[Any], captured: CapturedObjects | None = None
) -> Column | None:
    """Returns None if the rows hold anything whose identity could matter."""
    column, has_aliases = values_of(piece, captured)
    return None if column is None or has_aliases or holds_nan(column) else column


def values_of(
    piece: Batch | list[Any], captured: CapturedObjects | None
) -> tuple[Column | None, bool]:
    """Returns the rows' values, if a column can hold them, and whether they share objects."""
    copied: list[int] = []
    try:
        column = from_rows(piece, copied=copied) if isinstance(piece, list) else to_column(piece)
        if column is piece and column and holds_objects(column):
            column = _without_objects(column, copied)
    except Fallback:
        return None, False
    if column is None or holds_objects(column) or holds_plain_instances(column):
        return None, False
    has_aliases = isinstance(piece, SharingRows) or len(set(copied)) < len(copied)
    return column, has_aliases or bool(copied and captured and captured.include_any(copied))


def has_impure_methods(column: Column) -> bool:
    """The driver's proof has not seen the classes that come with the rows."""
    if isinstance(column, TupleColumn | RecordColumn) and is_impure_class(column.cls):
        return True
    return any(map(has_impure_methods, column.children))


@lru_cache(maxsize=256)
def is_impure_class(cls: Any) -> bool:
    if cls in (tuple, dict) or is_row_type(cls):
        return False
    effects = effects_of(cls)
    return bool(effects.unknown or effects.mutates)


def may_hold_objects_of(made: Column, given: Column | None) -> bool:
    """Tells whether a list, dict or the like among the `made` rows may be one of the `given` ones.

    `given` is None for rows of which nothing is known.
    """
    own = _mutable_parts(made)
    if not own or given is None or holds_objects(given, mutable_only=True):
        return bool(own)
    return not all(_are_unlike(one, other) for one in own for other in _mutable_parts(given))


def _mutable_parts(column: Column) -> list[Column]:
    own = [column] if column.makes_mutable_rows else []
    return own + [part for child in column.children for part in _mutable_parts(child)]


def _are_unlike(one: Column, other: Column) -> bool:
    """Other kinds of column, such as that of JSON texts, do not show what their rows hold."""
    are_known = all(isinstance(each, RecordColumn | ListColumn) for each in (one, other))
    return are_known and one.kind != other.kind


def _without_objects(column: Column, copied: list[int]) -> Column:
    """Converts the values of the rows that the compiled lane has left to Python.

    All the objects are converted in one call, so that their ids can be compared.
    """
    match column:
        case _ if not holds_objects(column):
            return column
        case TupleColumn() if sum(map(holds_objects, column.fields)) == 1:
            return TupleColumn([_without_objects(f, copied) for f in column.fields], column.cls)
        case UnionColumn() if sum(map(holds_objects, column.parts)) == 1:
            return interleave([(at, _without_objects(p, copied)) for at, p in column.pieces()])
    return from_rows(column.rows(), copied=copied)
