"""Folds the values of each key, in columns while that is possible and in a dict otherwise.

When the totals outgrow the budget they are handed on as a *run*, and folding starts afresh. Before
a shuffle that is all. After one, the runs are split by hash on disk and each part is merged alone.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from ..batch import Batch, Chunk, Stream, flatten
from ..closures import describe
from ..plan.operators import Aggregate
from ..plan.steps import Combiner
from ..sizing import size_of_items
from .holding import in_small_batches, peek, resume
from .lanes import FROM_PYTHON, why_not_compiled
from .memory import Budget, in_lists
from .routing import MAX_SPILL_LEVEL, SPILL_PARTITIONS, Router, SpillPartitioner
from .task import Task

if TYPE_CHECKING:
    from ..compiler.totals import ColumnTotals

_MAX_ROWS_BETWEEN_CHECKS = 16_384
# Folding columns takes about this many times their size.
_FOLDING_FACTOR = 3
_END = object()

_Run = tuple[Iterable[Chunk], bool]
"""Totals, and whether they are the last."""


def aggregate(task: Task, operator: Aggregate, stream: Stream) -> Stream:
    combiner = operator.combiner.load()
    if operator.of_totals:
        combiner = combiner.of_totals()
    if operator.partial:
        for totals, _ in _runs(task, combiner, stream, task.budget()):
            yield from totals
    else:
        yield from _complete(task, combiner, stream, 0)


def merged_in_memory(task: Task, operator: Aggregate, totals: Stream) -> Iterable[Chunk] | None:
    """What a reducer has after these totals; None if it would have had to spill."""
    merged, is_last = next(_runs(task, operator.combiner.load().of_totals(), totals, task.budget()))
    return merged if is_last else None


def _complete(task: Task, combiner: Combiner, stream: Stream, level: int) -> Stream:
    budget = task.budget() if level < MAX_SPILL_LEVEL else None
    router = None
    for totals, is_last in _runs(task, combiner, stream, budget):
        if router is None:
            if is_last:
                yield from totals
                return
            spill = task.spill_file()
            router = Router(task, SpillPartitioner(level=level), spill)
        router.add(totals)
        router.flush()
    for part in range(SPILL_PARTITIONS):
        yield from _complete(task, combiner.of_totals(), spill.chunks(part), level + 1)
    spill.close()


def _runs(task: Task, combiner: Combiner, stream: Stream, budget: Budget | None) -> Iterator[_Run]:
    table = _Table(combiner)
    is_columnar, chunks = peek(stream)
    reason = FROM_PYTHON if task.compiled else why_not_compiled(task)
    totals = _column_totals(combiner) if is_columnar else reason
    lane = ("python", totals) if isinstance(totals, str) else ("compiled", "")
    name = f"combine by key with {describe(combiner.add)}"
    task.lanes.setdefault(name, lane)
    if not isinstance(totals, str):
        refused: list[Chunk] = []
        for chunk in chunks:
            if not isinstance(chunk, Batch | list) or not totals.add(chunk):
                refused.append(chunk)
                break
            is_due = budget and budget.is_exceeded_by(_FOLDING_FACTOR * totals.nbytes)
            if (
                is_due
                and budget
                and totals.fold()
                and 2 * _FOLDING_FACTOR * totals.nbytes > budget.share
            ):
                yield totals.take()[0], False
        if totals.fold() and not refused:
            yield totals.take()[0], True
            return
        # Python takes over where the columns stopped, so that the order of values is kept.
        task.lanes[name] = "python", "its rows could not all be combined in columns"
        folded, unfolded = totals.take()
        chunks = chain(resume(unfolded, None), refused, chunks)
        table.totals.update(flatten(resume(folded, None)))
    for chunk in in_small_batches(chunks):
        rows = iter(task.interpret(chunk))
        while table.add_some(rows):
            if budget and budget.is_exceeded_by(table.estimate()):
                yield table.take(), False
    yield table.take(), True


def _column_totals(combiner: Combiner) -> ColumnTotals | str:
    """Or the reason why there are none."""
    from ..compiler.ir import NotCompiled
    from ..compiler.selection import reason_for
    from ..compiler.totals import ColumnTotals

    try:
        return ColumnTotals(combiner)
    except NotCompiled as error:
        return reason_for(error)


class _Table:
    def __init__(self, combiner: Combiner) -> None:
        self.totals: dict[Any, Any] = {}
        self._add = combiner.add
        self._start = combiner.starter()
        self._seen = 0
        self._measure_at = 0
        self._bytes_for_each_key = 0

    def add_some(self, rows: Iterator[Any]) -> bool:
        """Fold rows until it is time to look at the memory. False if there were none."""
        first = next(rows, _END)
        if first is _END:
            return False
        count = min(64 + self._seen // 2, _MAX_ROWS_BETWEEN_CHECKS)
        self._seen += count
        totals, add, start = self.totals, self._add, self._start
        pairs: Iterator[Any] = chain([first], islice(rows, count))
        for key, value in pairs:
            if key in totals:
                totals[key] = add(totals[key], value)
            else:
                totals[key] = value if start is None else start(value)
        return True

    def estimate(self) -> int:
        totals = self.totals
        if self._seen >= self._measure_at:
            self._measure_at = self._seen + self._seen // 4
            entries = size_of_items(totals, 4) + size_of_items(totals.values(), 16)
            self._bytes_for_each_key = entries // len(totals)
        return sys.getsizeof(totals) + self._bytes_for_each_key * len(totals)

    def take(self) -> Iterator[Chunk]:
        totals, self.totals = self.totals, {}
        self._seen = self._measure_at = 0
        return in_lists(totals.items())
