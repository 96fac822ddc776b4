"""Gathers the values of each key, from one input or several.

Over the budget, long lists move to disk first, which is enough if a few keys have most of the
values. If there are too many small groups, everything is split by hash on disk and each part is
grouped alone. The groups are then put back in the order in which their keys first appeared.
"""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from ...batch import Chunk, Stream, all_slices, in_lists, pieces, rows_of
from ...resultiterable import ResultIterable
from ...shuffle.spill import SpillFile
from ..pipeline import as_column
from ..shuffling.writer import MAX_SPILL_LEVEL, SPILL_PARTITIONS, ShuffleWriter, SpillPartitioner
from ..task import Task
from .column_buffer import ColumnBuffer, peek, resume
from .external_list import ExternalList, move_to_disk
from .row_numbers import RowNumbers, in_numbered_order

_KEY_BYTES = 200
_FEW_KEYS = 32
_PAIR_BYTES = 56  # A row's size includes its tuple, which is not kept.
_WORTH_MOVING_BYTES = 32 << 10


def group(task: Task, inputs: Sequence[Stream], cogroup: bool, in_order: bool = True) -> Stream:
    """Without `in_order`, the groups may come in any order."""
    yield from _Grouping(task, cogroup, in_order).run(inputs, 0)


class _Grouping:
    def __init__(self, task: Task, cogroup: bool, in_order: bool) -> None:
        self._task = task
        self._cogroup = cogroup
        self._in_order = in_order
        self._overflow: SpillFile | None = None
        self._overflowed_keys: set[Any] = set()

    def run(self, inputs: Sequence[Stream], level: int) -> Stream:
        # A later input is not touched before its turn: its functions may have side effects.
        column, first = peek(inputs[0])
        inputs = [first, *inputs[1:]]
        return self._in_rows(inputs, level) if column is None else self._in_columns(inputs, level)

    def _in_columns(self, inputs: list[Stream], level: int) -> Stream:
        from ...columnar.guards import Fallback
        from ...columnar.hash import key_hashes
        from ...columnar.relational import grouped

        buffer, sides = ColumnBuffer(self._task.budget()), []
        for side, stream in enumerate(inputs):
            held, rest = buffer.fill(stream)
            sides.append(held)
            inputs[side] = resume(held, rest)
            if rest is not None:
                break
        else:
            try:
                groups = grouped(sides, self._cogroup)
            except Fallback:
                pass
            else:
                del sides, held, inputs
                yield from groups
                return
        # Splitting cannot help a few large groups, and only those are still too large after one
        # split.
        may_split = buffer.is_full and level == 0
        if may_split and len(set(key_hashes(held[-1].fields[0]).tolist())) > _FEW_KEYS:
            yield from self._split([{} for _ in inputs], inputs, level)
        else:
            yield from self._in_rows(inputs, level)

    def _in_rows(self, inputs: Sequence[Stream], level: int) -> Stream:
        budget = self._task.budget()
        tables: list[defaultdict[Any, list[Any]]] = [defaultdict(list) for _ in inputs]
        values = value_bytes = 0
        for side, stream in enumerate(inputs):
            table, remaining = tables[side], all_slices(stream)
            for rows, size in remaining:
                with self._task.tracking_errors(rows) as pairs:
                    for key, value in pairs:
                        table[key].append(value)
                values += len(rows)
                value_bytes += max(size - _PAIR_BYTES * len(rows), 8 * len(rows))
                key_bytes = _KEY_BYTES * sum(map(len, tables))
                if not budget.is_exceeded_by(value_bytes + key_bytes):
                    continue
                each = value_bytes / values
                values = self._move_long_lists(tables, each)
                value_bytes = int(values * each)
                if value_bytes + key_bytes > budget.share // 2 and level < MAX_SPILL_LEVEL:
                    unread = [(rows for rows, _ in remaining), *inputs[side + 1 :]]
                    yield from self._split(tables, [iter(())] * side + unread, level)
                    return
        self._task.cursor = None
        yield from in_lists(self._groups(tables), 1024)

    def _move_long_lists(self, tables: Sequence[dict[Any, list[Any]]], value_bytes: float) -> int:
        """Moves long lists to disk, and returns the number of values that are still in memory."""
        left = 0
        for key, values in chain.from_iterable(table.items() for table in tables):
            if len(values) * value_bytes >= _WORTH_MOVING_BYTES:
                self._overflow = self._overflow or self._task.spill_file()
                move_to_disk(values, self._overflow)
                self._overflowed_keys.add(key)
            else:
                left += len(values)
        return left

    def _split(
        self, tables: Sequence[dict[Any, list[Any]]], unread: Sequence[Stream], level: int
    ) -> Stream:
        # To restore the order, one more input is grouped with the others: keys, with row numbers.
        numbers, spills = RowNumbers(self._task), [self._task.spill_file() for _ in tables]
        spills += [self._task.spill_file()] if self._in_order else []
        writers = [
            ShuffleWriter(self._task, SpillPartitioner(level=level), spill) for spill in spills
        ]

        def noted(stream: Stream) -> Stream:
            for piece in pieces(stream):
                writers[-1].add(numbers.of_keys(piece))
                yield piece

        for table, writer in zip(tables, writers, strict=False):
            if self._in_order:
                writers[-1].add(numbers.of_keys((key, None) for key in table))
            writer.add([((key, value) for key, values in table.items() for value in values)])
            writer.flush()
            table.clear()
        for stream, writer in zip(unread, writers[: len(tables)], strict=True):
            writer.add(noted(stream) if self._in_order else stream)
            writer.flush()
        writers[-1].flush()
        inner = self
        if self._in_order:
            inner = copy.copy(self)  # The parts may refer to values in this one's overflow file.
            inner._cogroup, inner._in_order = True, False
        parts = ([spill.chunks(part) for spill in spills] for part in range(SPILL_PARTITIONS))
        groups = chain.from_iterable(inner.run(inputs, level + 1) for inputs in parts)
        if self._in_order:
            yield from in_numbered_order(self._task, map(self._with_first_number, groups))
        else:
            yield from groups
        for spill in spills:
            spill.close()

    def _with_first_number(self, groups: Chunk) -> Chunk:
        """Turns cogrouped rows whose last group has row numbers into (key, (value, number))."""
        if (column := as_column(groups)) is None:
            return (
                (key, (sides[:-1] if self._cogroup else sides[0], next(iter(sides[-1]))))
                for key, sides in rows_of(groups)
            )
        from ...columnar.column import ListColumn, TupleColumn

        assert isinstance(column, TupleColumn) and isinstance(column.fields[1], TupleColumn)
        *sides, numbers = column.fields[1].fields
        assert isinstance(numbers, ListColumn)
        values = TupleColumn(sides) if self._cogroup else sides[0]
        return TupleColumn([column.fields[0], TupleColumn([values, numbers.item(0)])])

    def _groups(self, tables: Sequence[dict[Any, list[Any]]]) -> Iterator[tuple[Any, Any]]:
        def values_of(key: Any, values: list[Any]) -> ResultIterable[Any]:
            if self._overflow and key in self._overflowed_keys:
                return ResultIterable(ExternalList(values, self._overflow))
            return ResultIterable(values)

        if not self._cogroup:
            return ((key, values_of(key, values)) for key, values in tables[0].items())
        return (
            (key, tuple(values_of(key, table.get(key, [])) for table in tables))
            for key in dict.fromkeys(chain.from_iterable(tables))
        )
