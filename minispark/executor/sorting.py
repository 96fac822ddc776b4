"""Sorts rows by their first field, stably, in one pass over the input.

Map tasks write sorted *runs* of small blocks, and note each block's first key. Those keys are a
sample of all the data, so every reduce task works out the same partition bounds from them, with no
sampling job. It then reads its stretch of each run in pieces that fit in memory, and sorts each.
"""

from __future__ import annotations

import contextlib
import pickle
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain, groupby, pairwise
from math import isqrt
from operator import attrgetter, itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from ..batch import Stream, flatten
from ..closures import dumps_rows
from ..plan.operators import Sort
from ..shuffle.blocks import Block, BlockWriter
from . import devices
from .holding import WORKING_FACTOR
from .lanes import as_column
from .memory import slices
from .task import Task

if TYPE_CHECKING:
    from ..compiler.columns import Tuples

_BLOCKS_FOR_EACH_PARTITION = 2
_MAX_BLOCK_BYTES = 2 << 20
# A block of columns costs as much to write and read as this much of its content.
_MIN_COLUMN_BLOCK_BYTES = 256 << 10
_FEWEST_BLOCKS = 8
_GOLDEN_RATIO = 0.6180339887
# Larger runs only miss the processor's caches more often.
_MAX_RUN_BYTES = 160 << 20
_BATCH_ROWS = 1 << 14
_MAX_SAMPLES_IN_A_RUN = 1024
_key = itemgetter(0)

Rows: TypeAlias = "Tuples | list[Any]"
_Load = Callable[[Sequence[Block]], Iterator[Any]]


class _Sample(NamedTuple):
    key: Any
    """The block's first."""
    size: int
    """What the block takes in memory."""


class _Bound(NamedTuple):
    """A place in the sorted order. Equal keys are in order of run, and then of position in it."""

    key: Any
    run: int = -1
    position: int = 0


@dataclass
class _Run:
    number: int
    load: _Load
    blocks: list[Block]
    samples: list[_Sample]

    def __post_init__(self) -> None:
        self.starts = list(accumulate((block.rows for block in self.blocks), initial=0))
        self.keys = [sample.key for sample in self.samples]


def write_runs(task: Task, stream: Stream, sort: Sort, writer: BlockWriter) -> bytes:
    """Gives the notes that readers need. A block's partition field holds its run's number."""
    runs = _sorted_runs(task, stream, sort.ascending)
    return dumps_rows(_write(task, runs, writer, sort.partitions))


def read_sorted(task: Task, stage: int, sort: Sort, partition: int) -> Stream:
    if ("sorted", stage) not in task.stage_cache:
        files = task.shuffled(stage)
        written = [(f.load_all, f.index.blocks, pickle.loads(f.index.notes)) for f in files]
        task.stage_cache["sorted", stage] = _Order(written, sort.ascending, sort.partitions)
    yield from task.stage_cache["sorted", stage].read(task, partition)


def sort_within(task: Task, stream: Stream, ascending: bool) -> Stream:
    runs = _sorted_runs(task, stream, ascending)
    rows, size, is_last = next(runs)
    if is_last:
        yield from _in_batches(rows)
        return
    spill = task.spill_file()
    samples = _write(task, chain([(rows, size, is_last)], runs), spill, 1)
    del rows
    written = partial(map, spill.load), spill.blocks, samples
    yield from _Order([written], ascending, 1).read(task, 0)


def _sorted_runs(task: Task, stream: Stream, ascending: bool) -> Iterator[tuple[Rows, int, bool]]:
    """Each run with its size, and whether it is the last."""
    budget, used = task.budget(), 0
    parts: list[Rows] = []
    for rows, size in _weighed(stream):
        parts.append(rows)
        used += size
        if budget.is_exceeded_by(used) or used > _MAX_RUN_BYTES:
            yield _sort(task, parts, ascending), used, False
            used = 0
    yield _sort(task, parts, ascending), used, True


def _weighed(stream: Stream) -> Iterator[tuple[Any, int]]:
    for chunk in stream:
        if (column := as_column(chunk)) is None:
            yield from slices(chunk)
        else:
            column = column.packed()
            yield column, WORKING_FACTOR * column.nbytes


def _sort(task: Task, parts: list[Rows], ascending: bool) -> Rows:
    """Empties `parts`, to free their memory."""
    columns = [column for column in map(as_column, parts) if column is not None]
    if columns and len(columns) == len(parts):
        from ..compiler.columns import Doubt
        from ..compiler.relations import sorted_by_first

        with contextlib.suppress(Doubt):
            ordered = sorted_by_first(columns, ascending, devices.sorter(task))
            parts.clear()
            return ordered
    rows = list(flatten(parts))
    parts.clear()
    cursor, task.cursor = task.cursor, None  # No one record is at fault if keys do not compare.
    rows.sort(key=_key, reverse=not ascending)
    task.cursor = cursor
    return rows


def _part(rows: Rows, start: int, end: int) -> Rows:
    return rows[start:end] if isinstance(rows, list) else rows.take(slice(start, end))


def _keys(rows: Rows, start: int, end: int, step: int | None = None) -> list[Any]:
    if isinstance(rows, list):
        return list(map(_key, rows[start:end:step]))
    return rows.fields[0].take(slice(start, end, step)).rows()


def _in_batches(rows: Rows) -> Stream:
    return (_part(rows, start, start + _BATCH_ROWS) for start in range(0, len(rows), _BATCH_ROWS))


def _write(
    task: Task, runs: Iterator[tuple[Rows, int, bool]], writer: BlockWriter, partitions: int
) -> list[_Sample]:
    samples, number = [], 0
    wanted = min(max(16, partitions) * _BLOCKS_FOR_EACH_PARTITION, _MAX_SAMPLES_IN_A_RUN)
    for rows, size, _ in runs:
        count = max(wanted, size // _MAX_BLOCK_BYTES)
        if not isinstance(rows, list):
            count = min(count, max(_FEWEST_BLOCKS, size // _MIN_COLUMN_BLOCK_BYTES))
        length = max(1, -(-len(rows) // count))
        # Were all runs cut at the same ranks, their samples would crowd at the same few keys.
        shift = int((task.partition + number) * _GOLDEN_RATIO % 1 * length)
        cuts = sorted({0, *range(shift, len(rows), length), len(rows)})
        for start, end in pairwise(cuts):
            block = writer.write(number, _part(rows, start, end))
            [key] = _keys(rows, start, start + 1)
            samples.append(_Sample(key, size * block.rows // len(rows)))
        number += 1  # noqa: SIM113 (enumerate would keep the last run alive)
        del rows
    return samples


class _Order:
    """The sorted order of all runs, known from their samples."""

    def __init__(
        self,
        written: Sequence[tuple[_Load, list[Block], list[_Sample]]],
        ascending: bool,
        partitions: int,
    ) -> None:
        self._ascending = ascending
        self._runs: list[_Run] = []
        for load, blocks, samples in written:
            unused = iter(samples)
            for _, run in groupby(blocks, attrgetter("partition")):
                own = list(run)
                self._runs.append(_Run(len(self._runs), load, own, [next(unused) for _ in own]))
        self._marks = sorted(
            (
                (_Bound(sample.key, run.number, start), sample.size)
                for run in self._runs
                for sample, start in zip(run.samples, run.starts, strict=False)
            ),
            key=lambda mark: mark[0].key,
            reverse=not ascending,
        )
        self._bounds = self._partition_bounds(partitions)

    def read(self, task: Task, partition: int) -> Stream:
        if partition + 1 >= len(self._bounds):
            return
        low, high = self._bounds[partition : partition + 2]
        for start, end in pairwise(
            self._piece_bounds(low, high, min(task.budget().share // 2, _MAX_RUN_BYTES))
        ):
            parts = [part for run in self._runs for part in self._between(run, start, end)]
            yield from _in_batches(_sort(task, parts, self._ascending))

    def _precedes(self, first: _Bound, second: _Bound) -> bool:
        if first.key < second.key if self._ascending else second.key < first.key:
            return True
        return bool(first.key == second.key) and first[1:] < second[1:]

    def _partition_bounds(self, partitions: int) -> list[_Bound | None]:
        """None is an open end. Equal keys stay together, so there may be too few bounds.

        Each bound strictly follows the last. Even keys that have no total order, like NaN, are
        then cut in such a way that every row falls in exactly one partition.
        """
        bounds: list[_Bound] = []
        total, passed = sum(size for _, size in self._marks), 0
        for mark, size in self._marks:
            bound = _Bound(mark.key)
            last = bounds[-1] if bounds else _Bound(self._marks[0][0].key)
            is_due = len(bounds) + 1 < partitions and passed * partitions >= total * (
                len(bounds) + 1
            )
            if is_due and self._precedes(last, bound):
                bounds.append(bound)
            passed += size
        return [None, *bounds, None]

    def _piece_bounds(
        self, low: _Bound | None, high: _Bound | None, limit: int
    ) -> list[_Bound | None]:
        def marks_before(bound: _Bound) -> int:
            return bisect_left(self._marks, True, key=lambda m: not self._precedes(m[0], bound))

        bounds, held = [low], 0
        for mark, size in self._marks[low and marks_before(low) : high and marks_before(high)]:
            last = bounds[-1]
            follows = held >= limit and (last is None or self._precedes(last, mark))
            if follows and (high is None or self._precedes(mark, high)):
                bounds.append(mark)
                held = 0
            held += size
        return [*bounds, high]

    def _between(self, run: _Run, start: _Bound | None, end: _Bound | None) -> Iterator[Rows]:
        def count_before(bound: _Bound, keys: list[Any], places: Sequence[int]) -> int:
            def is_past(index: int) -> bool:
                return not self._precedes(_Bound(keys[index], run.number, places[index]), bound)

            return bisect_left(range(len(keys)), True, key=is_past)

        def rows_before(bound: _Bound, rows: Rows, index: int) -> int:
            # Two short lists of keys cost less to make than a search's keys one at a time.
            places, step = range(run.starts[index], run.starts[index + 1]), isqrt(len(rows))
            coarse = count_before(bound, _keys(rows, 0, len(rows), step), places[::step])
            near = max(coarse - 1, 0) * step
            return near + count_before(bound, _keys(rows, near, near + step), places[near:])

        # A bound falls within the last block that starts before it.
        first = count_before(start, run.keys, run.starts) - 1 if start else -1
        last = count_before(end, run.keys, run.starts) - 1 if end else len(run.blocks)
        begin = max(first, 0)
        for index, rows in enumerate(run.load(run.blocks[begin : last + 1]), begin):
            if index in (first, last):
                low = rows_before(start, rows, index) if start and index == first else 0
                high = rows_before(end, rows, index) if end and index == last else len(rows)
                rows = _part(rows, low, high)
            if len(rows):
                yield rows
