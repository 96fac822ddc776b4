"""Tells which rows a state can keep. It keeps values, so no identity may matter."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

from ...batch import Batch
from ...columnar.column import Column, ConstantColumn, ObjectColumn, RecordColumn, TupleColumn
from ...columnar.convert import SharingRows, from_rows, to_column
from ...columnar.guards import Fallback
from ...columnar.identity import holds_nan, holds_objects, holds_plain_instances
from ...columnar.union import UnionColumn, interleave
from ...columnar.value_types import is_immutable, is_row_type
from ...compiler.frontend.effects import ReachableState
from ...plan.purity import effects_of
from ...plan.steps import Kind, Step

_VALUE_TYPES = frozenset({int, str, bytes, Decimal})


class OlderObjects:
    """Objects that some steps can reach without making them, and so may put in many rows."""

    def __init__(self, roots: Iterable[Any] = ()) -> None:
        """`roots` has functions or rows. They are kept alive, so their ids stay theirs."""
        self.unsearched = list(roots)
        self._searches: list[ReachableState] = []

    @classmethod
    def captured_by(cls, steps: Sequence[Step]) -> OlderObjects:
        # The check for pairs holds the whole task, and hands out none of it.
        return cls(step.function for step in steps if step.kind is not Kind.AS_PAIR)

    def include_any(self, ids: Sequence[int]) -> bool:
        if self.unsearched:
            search = ReachableState(self.unsearched, opens_broadcasts=True)
            if search.has_cache:  # It is searched again each time.
                return any(each.may_hold_any(ids) for each in (search, *self._searches))
            self._searches.append(search)
            self.unsearched = []
        return any(search.may_hold_any(ids) for search in self._searches)


def plain_column(piece: Batch | list[Any], *older: OlderObjects) -> Column | None:
    """Returns None if the rows hold anything whose identity could matter."""
    column, has_aliases = values_of(piece, *older)
    return None if column is None or has_aliases or holds_nan(column) else column


def values_of(piece: Batch | list[Any], *older: OlderObjects) -> tuple[Column | None, bool]:
    """Returns the rows' values, if a column can hold them, and whether they share objects."""
    copied: list[int] = []
    try:
        column = from_rows(piece, copied=copied) if isinstance(piece, list) else to_column(piece)
        if column is piece and column and holds_objects(column):
            column = _without_objects(column, copied)
    except Fallback:
        return None, False
    if column is None or not all(map(_are_values, objects_in(column))):
        return None, False
    if holds_plain_instances(column) or _holds_sets(column):
        return None, False
    has_aliases = isinstance(piece, SharingRows) or len(set(copied)) < len(copied)
    return column, has_aliases or any(each.include_any(copied) for each in older if copied)


def objects_in(column: Column) -> list[list[Any]]:
    """Lists the parts of the rows that are held as Python objects."""
    if isinstance(column, ConstantColumn):
        return [] if is_immutable(column.value) else [[column.value]]
    own = [column.rows()] if isinstance(column, ObjectColumn) else []
    return own + [part for child in column.children for part in objects_in(child)]


def _holds_sets(column: Column) -> bool:
    """A stored set may come back with its members in another order."""
    is_set = getattr(column, "cls", None) in (set, frozenset)
    return is_set or any(map(_holds_sets, column.children))


def _are_values(objects: list[Any]) -> bool:
    """Tells whether no function could tell these objects from their copies."""
    return set(map(type, objects)) <= _VALUE_TYPES and not any(
        type(each) is Decimal and each.is_nan() for each in objects
    )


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
