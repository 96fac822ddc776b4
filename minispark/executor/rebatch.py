"""Gathers the Python lane's rows into batches, so that the compiled lane can take over again."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from itertools import chain, compress, islice
from operator import not_
from typing import Any

from ..batch import Batch, Stream
from ..columnar.value_types import is_immutable
from ..util.sizeof import size_of
from .task import RowOrigin, Task

_BATCH_ROWS = 8192
_BATCH_BYTES = 8 << 20
# Text is measured in every row. Other values take longer, so only one in this many is.
_SAMPLE_STEP = 31
_MAX_TESTED_FIELDS = 16
# A function may yield one object again and again, changing it in between.
_GATHER = """def gather(rows, batch, room):
    for row in rows:
        if {test}:
            {count}
        elif is_immutable(row):
            room -= 0 if len(batch) % {step} else {step} * size_of(row)
        else:
            return [row], False
        batch.append(row)
        if room < 0:
            return [], True
    return [], len(batch) == {rows}"""

_Gather = Callable[[Iterator[Any], list[Any], int], tuple[list[Any], bool]]


class Buffered(Batch):
    """Computed rows that remember which input row each came from, for error messages."""

    __slots__ = ("_row_origin", "_rows", "_total", "_unread")

    def __init__(
        self, rows: list[Any], row_origin: RowOrigin | None, total: int, unread: list[int]
    ) -> None:
        self._rows = rows
        self._row_origin = row_origin
        self._total = total
        self._unread = unread

    def __len__(self) -> int:
        return len(self._rows)

    def rows(self) -> list[Any]:
        return self._rows

    def made_from(self, row: int) -> tuple[RowOrigin, int] | None:
        """Returns the input, and how many of its rows had been taken when this row was made."""
        return (self._row_origin, self._total - self._unread[row]) if self._row_origin else None


def buffered(task: Task, stream: Stream, is_wanted: Callable[[], bool] = lambda: True) -> Stream:
    """Rows that are mutable, or that come once batches are no longer wanted, pass as they are."""
    for chunk in stream:
        if isinstance(chunk, Batch | list):
            yield chunk
        else:
            yield from _batches(task, iter(chunk), is_wanted)


def _batches(task: Task, rows: Iterator[Any], is_wanted: Callable[[], bool]) -> Stream:
    cursor, total = None if task.reads_ahead else task.cursor, 0
    unread: list[int] = []
    noted = rows
    if cursor:
        rows_left = cursor.rows.__length_hint__  # type: ignore[attr-defined]
        total = rows_left()
        # After each row, note how far the input has got, with no Python code in between.
        noted = compress(rows, map(not_, map(unread.append, iter(rows_left, None))))
    mutable: list[Any] = []
    while is_wanted():
        batch, error, is_full = list[Any](), None, False
        try:
            for first in islice(noted, 1):
                gather = _gatherer(_test_of(first, "row"), " + ".join(_sizes_of(first, "row")))
                mutable, is_full = gather(
                    chain([first], islice(noted, _BATCH_ROWS - 1)), batch, _BATCH_BYTES
                )
        # The earlier rows go first, as they may raise an earlier error.
        except Exception as raised:
            error = raised
        if batch:
            position = task.cursor
            yield Buffered(batch, cursor.row_origin if cursor else None, total, unread.copy())
            task.cursor = position
        if error:
            raise error
        if mutable:
            yield chain(mutable, rows)
        if not is_full:  # A `map` that has stopped would go on, if it were asked again.
            return
        unread.clear()
    yield rows


def _test_of(row: Any, name: str) -> str:
    """Returns source that tells, much faster than `is_immutable`, that a row is like this one."""
    if type(row) in (str, int, float, bytes):
        return f"type({name}) is {type(row).__name__}"
    if type(row) is not tuple or len(row) > _MAX_TESTED_FIELDS or name.count("[") > 2:
        return f"{name} is None" if row is None else f"is_immutable({name})"
    fields = (_test_of(field, f"{name}[{index}]") for index, field in enumerate(row))
    return " and ".join([f"type({name}) is tuple", f"len({name}) == {len(row)}", *fields])


def _sizes_of(row: Any, name: str) -> list[str]:
    """Returns source for the size of each part of such a row that can be large."""
    if type(row) in (str, bytes):
        return [f"len({name})"]
    if row is None or type(row) in (int, float):
        return []
    if type(row) is not tuple or len(row) > _MAX_TESTED_FIELDS or name.count("[") > 2:
        return [f"(0 if len(batch) % {_SAMPLE_STEP} else {_SAMPLE_STEP} * size_of({name}))"]
    return [size for at, field in enumerate(row) for size in _sizes_of(field, f"{name}[{at}]")]


@functools.lru_cache(maxsize=64)
def _gatherer(test: str, size: str) -> _Gather:
    """Returns a function that moves rows to a batch until it is full.

    It stops at a mutable row too. It returns that in a list, and whether the batch is full.
    """
    scope: dict[str, Any] = {"is_immutable": is_immutable, "size_of": size_of}
    source = _GATHER.format(
        test=test, step=_SAMPLE_STEP, rows=_BATCH_ROWS, count=f"room -= {size}" if size else "pass"
    )
    exec(compile(source, "<minispark batch loop>", "exec"), scope)
    gather: _Gather = scope["gather"]
    return gather
