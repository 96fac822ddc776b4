"""Folds the values of each key, in columns while that is possible and in a dict otherwise.

When the totals outgrow the budget, they and the rows that are still to come are split by hash on
disk, and each part is folded on from its totals. Every key's values are thus folded one by one and
in order, and the keys come out in order of first appearance, wherever the memory ran out.
"""

from __future__ import annotations

import pickle
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex

from ...batch import Batch, Chunk, Stream, flatten, in_lists, rows_of
from ...compiler import tiering
from ...plan.operators import Aggregate
from ...plan.steps import Combiner
from ...serialization import describe, dumps_rows
from ...shuffle.spill import SpillFile
from ...util.sizeof import size_of_items
from ..memory import Budget
from ..pipeline import as_column, why_in_python
from ..rebatch import buffered
from ..shuffling.writer import MAX_SPILL_LEVEL, SPILL_PARTITIONS, ShuffleWriter, SpillPartitioner
from ..task import Task
from .column_buffer import in_small_batches, peek, resume
from .row_numbers import RowNumbers, in_numbered_order

if TYPE_CHECKING:
    from ...columnar.column import Column
    from ...compiler.vector.hash_aggregate import HashAggregator

_MAX_ROWS_BETWEEN_CHECKS = 16_384
# Folding columns takes about this many times their size.
_FOLDING_FACTOR = 3
_END = object()


class _Folded(NamedTuple):
    totals: Iterable[Chunk]
    rest: Stream | None
    """The rows that were not folded because the budget ran out. None if there are no more."""


def aggregate(
    task: Task, operator: Aggregate, stream: Stream, starts: Sequence[Chunk] | None = None
) -> Stream:
    """With `starts`, the fold goes on from those totals, and gives each key only once."""
    combiner = operator.combiner.load()
    if operator.of_totals:
        combiner = combiner.of_totals()
    name = f"combine by key with {describe(combiner.add)}"
    totals, rest = _fold(task, name, combiner, stream, task.budget(), starts or ())
    # If only each key's first value counts, the reducer can drop the repeats at no cost.
    while rest is not None and operator.partial and starts is None and _keeps_first(combiner):
        yield from totals
        totals, rest = _fold(task, name, combiner, rest, task.budget())
    if rest is None:
        yield from totals
        return
    numbers, values = RowNumbers(task), _SpilledValues(combiner)
    rest = numbers.attached(values.frozen(task, rest))
    parts = _split(task, numbers.attached(totals), rest, 0)
    yield from in_numbered_order(task, _fold_parts(task, name, values.numbered(), parts, 1))


def merged_in_memory(task: Task, operator: Aggregate, totals: Stream) -> Iterable[Chunk] | None:
    """Merges totals as a reduce task would. Returns None if that would have had to spill."""
    combiner = operator.combiner.load().of_totals()
    name = f"combine by key with {describe(combiner.add)}"
    merged, rest = _fold(task, name, combiner, totals, task.budget())
    return merged if rest is None else None


def _keeps_first(combiner: Combiner) -> bool:
    from ...compiler import ir
    from ...compiler.passes import reducers

    try:
        return combiner.is_reduction and reducers.derive(combiner.add).rule == reducers.Keep()
    except ir.NotCompiled:
        return False


def _split(
    task: Task, totals: Iterable[Chunk], rows: Stream, level: int
) -> tuple[SpillFile, SpillFile]:
    spills = task.spill_file(), task.spill_file()
    for stream, spill in zip((totals, rows), spills, strict=True):
        writer = ShuffleWriter(task, SpillPartitioner(level=level), spill)
        writer.add(stream)
        writer.flush()
    return spills


def _fold_parts(
    task: Task, name: str, combiner: Combiner, spills: tuple[SpillFile, SpillFile], level: int
) -> Stream:
    for part in range(SPILL_PARTITIONS):
        starts, rows = (spill.chunks(part) for spill in spills)
        budget = task.budget() if level < MAX_SPILL_LEVEL else None
        totals, rest = _fold(task, name, combiner, rows, budget, list(starts))
        if rest is None:
            yield from totals
        else:
            yield from _fold_parts(
                task, name, combiner, _split(task, totals, rest, level), level + 1
            )
    for spill in spills:
        spill.close()


def _fold(
    task: Task,
    name: str,
    combiner: Combiner,
    stream: Stream,
    budget: Budget | None,
    starts: Sequence[Chunk] = (),
) -> _Folded:
    """Folds rows until the budget runs out. `starts` has the totals that some keys have already."""
    table = _DictAggregator(combiner)
    first, chunks = peek(stream)
    totals = why_in_python(task) if first is None else _column_totals(task, combiner, first)
    is_columnar = first is not None
    del first
    task.lanes.setdefault(name, ("python", totals) if isinstance(totals, str) else ("compiled", ""))
    task.function_times.watch(name, combiner.add)
    if not isinstance(totals, str) and totals.start_from(starts):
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
                return _Folded(resume(totals.take()[0], None), chunks)
        if totals.fold() and not refused:
            return _Folded(totals.take()[0], None)
        # Python takes over where the columns stopped, so that the order of values is kept.
        task.lanes[name] = "python", "its rows could not all be combined in columns"
        starts, unfolded = totals.take()
        chunks = chain(resume(unfolded, None), refused, chunks)
    table.totals.update(flatten(starts))
    del starts
    if not is_columnar and task.may_compile:
        return _fold_until_columns(task, name, combiner, table, chunks, budget)
    return _fold_rows(task, table, chunks, budget)


def _fold_until_columns(
    task: Task,
    name: str,
    combiner: Combiner,
    table: _DictAggregator,
    chunks: Stream,
    budget: Budget | None,
) -> _Folded:
    """Folds Python's rows, and goes on in columns if those come, or if many keys are new."""
    for chunk in chunks:
        if as_column(chunk) is not None:
            return _go_on_in_columns(task, name, combiner, table, chain([chunk], chunks), budget)
        rows = iter(task.interpret(chunk))
        while table.add_some(rows):
            if table.exceeds(budget):
                return _Folded(table.take(), chain([rows], chunks))
            if task.compiled and tiering.has_many_keys(len(table.totals), table.seen):
                return _go_on_in_columns(task, name, combiner, table, chain([rows], chunks), budget)
    return _Folded(table.take(), None)


def _go_on_in_columns(
    task: Task,
    name: str,
    combiner: Combiner,
    table: _DictAggregator,
    chunks: Stream,
    budget: Budget | None,
) -> _Folded:
    if not table.totals:
        del task.lanes[name]
        return _fold(task, name, combiner, chunks, budget)
    totals = _plain_column(list(table.totals.items()))
    if totals is None or isinstance(_column_totals(task, combiner, totals), str):
        return _fold_rows(task, table, chunks, budget)
    del task.lanes[name]
    table.totals.clear()
    # An empty column comes first, so that the fold does not begin in Python again.
    columns = chain([totals.take(slice(0))], _in_columns(task, chunks))
    return _fold(task, name, combiner, columns, budget, [totals])


def _plain_column(rows: list[Any]) -> Column | None:
    """Returns None if the rows hold anything whose identity could matter."""
    from ...columnar.convert import to_column
    from ...columnar.identity import holds_copies, holds_nan, holds_objects

    column = to_column(rows)
    return (
        None
        if not column or holds_objects(column) or holds_copies(column) or holds_nan(column)
        else column
    )


def _in_columns(task: Task, stream: Stream) -> Stream:
    for chunk in buffered(task, stream):
        if as_column(chunk) is None and isinstance(chunk, Batch | list) and len(chunk):
            rows = list(rows_of(chunk))
            yield _plain_column(rows) or task.interpret(rows)
        else:
            yield chunk


def _fold_rows(
    task: Task, table: _DictAggregator, chunks: Stream, budget: Budget | None
) -> _Folded:
    for chunk in (chunks := in_small_batches(chunks)):
        rows = iter(task.interpret(chunk))
        while table.add_some(rows):
            if table.exceeds(budget):
                return _Folded(table.take(), chain([rows], chunks))
    return _Folded(table.take(), None)


class _Pickled(NamedTuple):
    """A snapshot of a value, which comes back from a block as the value itself."""

    data: bytes

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return pickle.loads, (self.data,)


class _Started(NamedTuple):
    """Replaces a value that cannot be pickled by the total of that value alone."""

    total: Any


class _SpilledValues:
    """Prepares values to wait on disk, and gives the combiner that folds them afterwards."""

    def __init__(self, combiner: Combiner) -> None:
        self._combiner = combiner
        self._start = combiner.starter()
        self._has_started = False

    def frozen(self, task: Task, stream: Stream) -> Stream:
        """Pickles each mutable value as it comes, as a function may yield one object many times."""
        from ...columnar.value_types import is_immutable

        for chunk in stream:
            if as_column(chunk) is not None:
                yield chunk
            else:
                pairs = task.interpret(chunk)
                yield ((k, v if is_immutable(v) else self._frozen(v)) for k, v in pairs)

    def _frozen(self, value: Any) -> _Pickled:
        try:
            return _Pickled(dumps_rows(value))
        except Exception:
            if self._start is None:
                raise
        self._has_started = True
        return _Pickled(dumps_rows(_Started(self._start(value))))

    def numbered(self) -> Combiner:
        """Returns the combiner for (value, number) pairs. A total keeps its first row's number."""
        add, merge = self._combiner.add, self._combiner.merge
        start = self._start or (lambda value: value)

        def add_any(total: Any, value: Any) -> Any:
            return merge(total, value.total) if type(value) is _Started else add(total, value)

        def start_any(value: Any) -> Any:
            return value.total if type(value) is _Started else start(value)

        step, first = (add_any, start_any) if self._has_started else (add, start)
        return Combiner(
            lambda total, value: (step(total[0], value[0]), total[1]),
            lambda total, other: (merge(total[0], other[0]), total[1]),
            lambda value: (first(value[0]), value[1]),
        )


def _column_totals(task: Task, combiner: Combiner, first: Column) -> HashAggregator | str:
    """Returns an aggregator for columns, or the reason why the combiner does not compile."""
    from ...columnar.identity import classes_in
    from ...columnar.value_types import is_plain_class
    from ...compiler.ir import NotCompiled
    from ...compiler.planner import READS_CHANGING_STATE, reason_for
    from ...compiler.vector.hash_aggregate import HashAggregator
    from ..side_effects import reads_changing_state

    classes = list(classes_in(first))
    of_zero: Any = type(combiner.zero and combiner.zero.load())
    classes += [of_zero] if is_plain_class(of_zero) else []
    functions = (combiner.add, 2), (combiner.create, 1)
    if any(reads_changing_state(task, f, count, classes) for f, count in functions):
        return READS_CHANGING_STATE
    try:
        return HashAggregator(combiner, classes)
    except NotCompiled as error:
        return reason_for(error)


class _DictAggregator:
    def __init__(self, combiner: Combiner) -> None:
        self.totals: dict[Any, Any] = {}
        self._add = combiner.add
        self._start = combiner.starter()
        self.seen = 0
        self._measure_at = 0
        self._bytes_for_each_key = 0

    def add_some(self, rows: Iterator[Any]) -> bool:
        """Folds rows until it is time to check the memory. Returns False if there were none."""
        first = next(rows, _END)
        if first is _END:
            return False
        count = min(64 + self.seen // 2, _MAX_ROWS_BETWEEN_CHECKS)
        self.seen += count
        totals, add, start = self.totals, self._add, self._start
        pairs: Iterator[Any] = chain([first], islice(rows, count))
        for key, value in pairs:
            if key in totals:
                totals[key] = add(totals[key], value)
            else:
                totals[key] = value if start is None else start(value)
        return True

    def exceeds(self, budget: Budget | None) -> bool:
        # Splitting cannot make a single total smaller.
        return bool(budget and len(self.totals) > 1 and budget.is_exceeded_by(self._estimate()))

    def _estimate(self) -> int:
        totals = self.totals
        if self.seen >= self._measure_at:
            self._measure_at = self.seen + self.seen // 4
            entries = size_of_items(totals, 4) + size_of_items(totals.values(), 16)
            self._bytes_for_each_key = entries // len(totals)
        return sys.getsizeof(totals) + self._bytes_for_each_key * len(totals)

    def take(self) -> Iterator[Chunk]:
        totals, self.totals = self.totals, {}
        self.seen = self._measure_at = 0
        return in_lists(totals.items())
