"""`Window`: says which rows a window function sees for each row."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .column import Column, column_node, flattened
from .expressions import syntax as s
from .expressions.typed import Frame

Columns = Column | str | list[Column | str]

_NO_BOUND = 2**63 - 1


@dataclass(frozen=True, eq=False, repr=False)
class WindowSpec:
    _keys: tuple[s.Syntax, ...] = ()
    _orders: tuple[s.Syntax, ...] = ()
    _frame: Frame | None = None

    def partitionBy(self, *cols: Columns) -> WindowSpec:
        return replace(self, _keys=tuple(map(column_node, flattened(cols))))

    def orderBy(self, *cols: Columns) -> WindowSpec:
        return replace(self, _orders=tuple(map(column_node, flattened(cols))))

    def rowsBetween(self, start: int, end: int) -> WindowSpec:
        """Take the rows from `start` to `end` places away. A negative number is before the row."""
        return replace(self, _frame=_frame("ROWS", start, end))

    def rangeBetween(self, start: int, end: int) -> WindowSpec:
        """Take the rows whose sort key is from `start` to `end` away from the row's own."""
        return replace(self, _frame=_frame("RANGE", start, end))

    def _applied_to(self, function: s.Syntax) -> s.Syntax:
        return s.Over(function, self._keys, self._orders, self._frame)


def _frame(unit: str, start: int, end: int) -> Frame:
    return Frame(unit, None if start <= -_NO_BOUND else start, None if end >= _NO_BOUND else end)


class Window:
    unboundedPreceding = -_NO_BOUND - 1
    unboundedFollowing = _NO_BOUND
    currentRow = 0

    partitionBy = WindowSpec().partitionBy
    orderBy = WindowSpec().orderBy
    rowsBetween = WindowSpec().rowsBetween
    rangeBetween = WindowSpec().rangeBetween
