"""Joins within a partition: the right side is held in a table, and the left streams past it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import Any

from ...batch import Batch, Chunk, Stream, all_slices, pieces, rows_of
from ...compiler import tiering
from ...plan.operators import Join, JoinKind
from ...util.sizeof import size_of
from ..pipeline import as_column
from ..task import Task
from .column_buffer import WORKING_FACTOR, ColumnBuffer, peek, resume
from .external_list import ExternalList, move_to_disk
from .group import group
from .row_numbers import RowNumbers, in_numbered_order

_KEY_BYTES = 150
_NOTHING = (None,)
_PROBE_ROWS = 1 << 18
# The right side's rows that match nothing come after every row of the left side.
_AFTER_LEFT = 1 << 60
_KEEP_LEFT = ("left", "full")
_KEEP_RIGHT = ("right", "full")
_MIRRORED: dict[JoinKind, JoinKind] = {"left": "right", "right": "left"}

Row = tuple[Any, tuple[Any, Any]]


def join(task: Task, operator: Join, left: Stream, right: Stream) -> Stream:
    kind, is_swapped = operator.kind, False
    if operator.left_is_smaller:
        # Streaming the right side keeps a key's rows in order only if the key has one left value.
        is_swapped, left = _has_unique_keys(task, left)
        task.streams_as_planned &= is_swapped
    if is_swapped:
        kind, left, right = _MIRRORED.get(kind, kind), right, left
    if operator.keeps_keys_together:
        left = map(_ungrouped, group(task, [left], cogroup=False))
    column, left = peek(left)
    joined = (_in_rows if column is None else _in_columns)(task, kind, left, right)
    del column
    yield from map(_swapped, joined) if is_swapped else joined


def _has_unique_keys(task: Task, pairs: Stream) -> tuple[bool, Stream]:
    """Tells whether no key repeats, and returns the rows again.

    Rows past the budget wait on disk, so that the memory at hand cannot affect the choice of side.
    """
    held: list[Chunk] = []
    budget, spill, used, repeats = task.budget(), None, 0, 0
    for groups in pieces(group(task, [pairs], cogroup=False)):
        repeats -= len(groups)
        for piece in pieces(iter([_ungrouped(groups)])):
            repeats += len(piece)
            used += column.nbytes if (column := as_column(piece)) else size_of(piece)
            if spill or budget.is_exceeded_by(WORKING_FACTOR * used):
                spill = spill or task.spill_file()
                spill.write(0, piece)
            else:
                held.append(piece)
    return repeats == 0, resume(held, spill.chunks(0) if spill else None)


def _ungrouped(groups: Chunk) -> Chunk:
    if (column := as_column(groups)) is None:
        return ((key, value) for key, values in rows_of(groups) for value in values)
    from ...columnar.relational import ungrouped

    return ungrouped(column)


def _swapped(joined: Chunk) -> Chunk:
    if isinstance(joined, Batch):
        from ...columnar.relational import swapped

        return swapped(joined)
    return ((key, (left, right)) for key, (right, left) in joined)


def _in_columns(task: Task, kind: JoinKind, left: Stream, right: Stream) -> Stream:
    import numpy as np

    from ...columnar.guards import Fallback
    from ...columnar.relational import JoinTable

    buffer = ColumnBuffer(task.budget())
    held, rest = buffer.fill(right)
    right, unread = resume(held, rest), left
    try:
        # Only a stage that is proved to change no object is given states by row.
        may_change = all(kind != "rows" for kind, _ in task.states)
        table = JoinTable(held, may_change) if rest is None else None
    except Fallback:
        table = None
    if table is None:
        yield from _in_rows(task, kind, left, right)
        return
    is_matched = np.zeros(len(table.keys) + 1, bool)
    while True:
        # Each look-up hashes the table's keys again, so it waits for enough rows to repay that.
        batch, rest = ColumnBuffer(task.budget()).fill(
            unread, max(2 * len(table.keys), _PROBE_ROWS)
        )
        try:
            matches = table.matches(batch)
        except Fallback:
            break
        if not batch and rest is not None:
            break
        is_matched[matches] = True
        for pairs in batch:
            own, matches = matches[: len(pairs)], matches[len(pairs) :]
            yield from table.joined(pairs, own, kind in _KEEP_LEFT)
        if rest is None:
            if kind in _KEEP_RIGHT:
                yield from table.rest(np.flatnonzero(~is_matched[:-1]))
            return
        unread = rest
    matched = table.keys.where(is_matched[:-1]).rows()
    del table
    yield from _in_rows(task, kind, resume(batch, rest), right, matched)


def _in_rows(
    task: Task, kind: JoinKind, left: Stream, right: Stream, matched_before: Iterable[Any] = ()
) -> Stream:
    keeps_left, keeps_right = kind in _KEEP_LEFT, kind in _KEEP_RIGHT
    matched = set(matched_before)
    table: defaultdict[Any, list[Any]] = defaultdict(list)
    budget, used, remaining = task.budget(), 0, all_slices(right)
    for rows, size in remaining:
        with task.tracking_errors(rows) as pairs:
            for key, value in pairs:
                table[key].append(value)
        used += size
        if budget.is_exceeded_by(used + _KEY_BYTES * len(table)):
            right = chain([_drain(table)], (rows for rows, _ in remaining))
            # The right side goes first, which frees the table before the left side is read.
            sides = RowNumbers(task, _AFTER_LEFT).attached(right), RowNumbers(task).attached(left)
            groups = group(task, sides, cogroup=True, in_order=False)
            products = (_products(rows_of(chunk), kind, matched) for chunk in groups)
            yield from in_numbered_order(task, products)
            return
    for chunk in left:
        yield _probe(task.interpret(chunk), table, keeps_left, matched if keeps_right else None)
    if keeps_right:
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


def _products(groups: Iterable[Any], kind: JoinKind, matched: set[Any]) -> Iterator[Any]:
    """Joins groups of (value, number) pairs. Each joined row gets the number that places it."""
    for key, (rights, lefts) in groups:
        for value, number in lefts:
            for other, _ in rights or [(None, None)] * (kind in _KEEP_LEFT):
                yield key, ((value, other), number)
        if not lefts and kind in _KEEP_RIGHT and key not in matched:
            _, number = next(iter(rights))
            yield from ((key, ((None, other), number)) for other, _ in rights)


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
    others: Collection[Any] = ExternalList(held, spill) if spill else held
    task.cursor, task.reads_ahead = None, True
    for chunk in left:
        pairs = len(chunk) * len(held) if isinstance(chunk, Batch | list) and not spill else 0
        if task.may_compile and tiering.is_large_product(pairs, task.compiled):
            from ...columnar.relational import Product

            yield from Product(list(rows_of(chunk)), held).chunks()
        else:
            yield ((row, other) for row in rows_of(chunk) for other in others)
