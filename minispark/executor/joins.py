"""Joins within a partition: the right side is held in a table, and the left streams past it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import Any

from ..batch import Stream, flatten, rows_of
from ..plan.operators import JoinKind
from .grouping import group
from .memory import all_slices
from .overflow import Overflowed, move_to_disk
from .task import Task

_KEY_BYTES = 150
_NOTHING = (None,)

Row = tuple[Any, tuple[Any, Any]]


def join(task: Task, kind: JoinKind, left: Stream, right: Stream) -> Stream:
    keeps_left, keeps_right = kind in ("left", "full"), kind in ("right", "full")
    table: defaultdict[Any, list[Any]] = defaultdict(list)
    budget, used, remaining = task.budget(), 0, all_slices(right)
    for rows, size in remaining:
        with task.blaming(rows) as pairs:
            for key, value in pairs:
                table[key].append(value)
        used += size
        if budget.is_exceeded_by(used + _KEY_BYTES * len(table)):
            right = chain([_drain(table)], (rows for rows, _ in remaining))
            # The right side goes first, which frees the table before the left side is read.
            for groups in group(task, [right, left], cogroup=True):
                yield _products(rows_of(groups), keeps_left, keeps_right)
            return
    matched: set[Any] | None = set() if keeps_right else None
    for chunk in left:
        yield _probe(task.interpret(chunk), table, keeps_left, matched)
    if matched is not None:
        task.cursor = None
        yield ((key, (None, w)) for key in table if key not in matched for w in table[key])


def _probe(
    rows: Iterable[Any], table: dict[Any, list[Any]], keeps_left: bool, matched: set[Any] | None
) -> Iterator[Row]:
    lookup, absent = table.get, _NOTHING if keeps_left else ()
    for key, value in rows:
        others = lookup(key, absent)
        if matched is not None and others is not absent:
            matched.add(key)
        for other in others:
            yield key, (value, other)


def _drain(table: dict[Any, list[Any]]) -> Iterator[tuple[Any, Any]]:
    for key in list(table):
        for value in table.pop(key):
            yield key, value


def _products(groups: Iterable[Any], keeps_left: bool, keeps_right: bool) -> Iterator[Row]:
    for key, (rights, lefts) in groups:
        for value in lefts or _NOTHING * keeps_right:
            for other in rights or _NOTHING * keeps_left:
                yield key, (value, other)


def cartesian(task: Task, left: Stream, right: Stream) -> Stream:
    held: list[Any] = []
    budget, used, spill = task.budget(), 0, None
    for rows, size in all_slices(right):
        held += rows
        used += size
        if budget.is_exceeded_by(used):
            spill = spill or task.spill_file()
            move_to_disk(held, spill)
            used = 0
    others: Collection[Any] = Overflowed(held, spill) if spill else held
    task.cursor, task.reads_ahead = None, True
    yield ((row, other) for row in flatten(left) for other in others)
