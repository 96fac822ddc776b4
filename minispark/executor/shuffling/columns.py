"""The operations by which a shuffle cuts and joins the compiled lane's columns of pairs."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...columnar.column import Column, ConstantColumn, ObjectColumn
from ...columnar.union import concatenate
from ...columnar.value_types import is_immutable
from ...serialization import dumps_rows


class ColumnOperations:
    def size(self, batch: Column) -> int:
        return batch.packed().nbytes

    def take(self, batch: Column, rows: Any) -> Column:
        return batch.take(np.array(rows, np.intp) if isinstance(rows, list) else rows)

    def kind(self, batch: Column) -> None:
        return None

    def concatenate(self, batches: Sequence[Column]) -> Column:
        return concatenate(batches).packed()

    def as_pairs(self, batch: Column) -> list[Any] | None:
        return batch.rows() if _has_objects(batch) else None

    def for_task(self, batch: Column) -> Column:
        # Joining columns of very many kinds turns them into objects.
        copy: Column = pickle.loads(dumps_rows(batch)) if _has_objects(batch) else batch
        return copy


def _has_objects(column: Column) -> bool:
    """Tell whether `rows()` would give two tasks the same object, which one of them may change."""
    if isinstance(column, ConstantColumn):
        return not is_immutable(column.value)
    return isinstance(column, ObjectColumn) or any(map(_has_objects, column.children))
