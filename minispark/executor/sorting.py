"""Sorts rows by their first field, stably, in one pass over the input.

Map tasks write sorted *runs* of small blocks, and note each block's first key. Those keys are a
sample of all the data, so every reduce task works out the same partition bounds from them, with no
sampling job. It then reads its stretch of each run in pieces that fit in memory, and sorts each.
"""

from __future__ import annotations

import pickle
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, groupby, pairwise
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from ..batch import Batch, Stream
from ..closures import dumps_rows
from ..plan.operators import Sort
from ..shuffle.blocks import Block, BlockWriter
from .memory import SLICE_BYTES, all_slices, in_lists
from .task import Task

_BLOCKS_FOR_EACH_PARTITION = 8
_MAX_SAMPLES_IN_A_RUN = 1024
_key = itemgetter(0)

Rows = Batch | list[Any]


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
    load: Callable[[Block], Rows]
    blocks: list[Block]
    samples: list[_Sample]

    def __post_init__(self) -> None:
        self.starts = list(accumulate((block.rows for block in self.blocks), initial=0))


def write_runs(task: Task, stream: Stream, sort: Sort, writer: BlockWriter) -> bytes:
    """Gives the notes that readers need. A block's partition field holds its run's number."""
    runs = _sorted_runs(task, stream, sort.ascending)
    return dumps_rows(_write(runs, writer, sort.partitions))


def read_sorted(task: Task, stage: int, sort: Sort, partition: int) -> Stream:
    if ("sorted", stage) not in task.stage_cache:
        files = task.shuffled(stage)
        written = [(f.load, f.index.blocks, pickle.loads(f.index.notes)) for f in files]
        task.stage_cache["sorted", stage] = _Order(written, sort.ascending, sort.partitions)
    yield from task.stage_cache["sorted", stage].read(task, partition)


def sort_within(task: Task, stream: Stream, ascending: bool) -> Stream:
    runs = _sorted_runs(task, stream, ascending)
    rows, size, is_last = next(runs)
    if is_last:
        yield from in_lists(rows)
        return
    spill = task.spill_file()
    samples = _write(chain([(rows, size, is_last)], runs), spill, 1)
    yield from _Order([(spill.load, spill.blocks, samples)], ascending, 1).read(task, 0)


def _sorted_runs(
    task: Task, stream: Stream, ascending: bool
) -> Iterator[tuple[list[Any], int, bool]]:
    """Each run with its size, and whether it is the last. A run is emptied once it has been used."""
    budget, used = task.budget(), 0
    run: list[Any] = []
    for rows, size in all_slices(stream):
        run += rows
        used += size
        if budget.is_exceeded_by(used):
            yield _sort(task, run, ascending), used, False
            run.clear()
            used = 0
    yield _sort(task, run, ascending), used, True


def _sort(task: Task, rows: list[Any], ascending: bool) -> list[Any]:
    cursor, task.cursor = task.cursor, None  # No one record is at fault if keys do not compare.
    rows.sort(key=_key, reverse=not ascending)
    task.cursor = cursor
    return rows


def _write(
    runs: Iterator[tuple[list[Any], int, bool]], writer: BlockWriter, partitions: int
) -> list[_Sample]:
    samples = []
    wanted = min(max(4, partitions) * _BLOCKS_FOR_EACH_PARTITION, _MAX_SAMPLES_IN_A_RUN)
    for number, (rows, size, _) in enumerate(runs):
        length = max(1, -(-len(rows) // max(wanted, 2 * size // SLICE_BYTES)))
        for start in range(0, len(rows), length):
            block = writer.write(number, rows[start : start + length])
            samples.append(_Sample(_key(rows[start]), size * block.rows // len(rows)))
    return samples


class _Order:
    """The sorted order of all runs, known from their samples."""

    def __init__(
        self,
        written: Sequence[tuple[Callable[[Block], Rows], list[Block], list[_Sample]]],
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
        for start, end in pairwise(self._piece_bounds(low, high, task.budget().share // 2)):
            rows: list[Any] = []
            for run in self._runs:
                for part in self._between(run, start, end):
                    rows += part
            yield from in_lists(_sort(task, rows, self._ascending))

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

    def _between(self, run: _Run, start: _Bound | None, end: _Bound | None) -> Iterator[list[Any]]:
        def count_before(bound: _Bound, key: Callable[[int], Any], places: Sequence[int]) -> int:
            def is_past(index: int) -> bool:
                return not self._precedes(_Bound(key(index), run.number, places[index]), bound)

            return bisect_left(range(len(places)), True, key=is_past)

        def blocks_before(bound: _Bound) -> int:
            return count_before(bound, lambda index: run.samples[index].key, run.starts[:-1])

        # A bound falls within the last block that starts before it.
        first = blocks_before(start) - 1 if start else -1
        last = blocks_before(end) - 1 if end else len(run.blocks)
        for index in range(max(first, 0), min(last + 1, len(run.blocks))):
            rows: Any = run.load(run.blocks[index])
            places = range(run.starts[index], run.starts[index + 1])
            key_at = lambda row: _key(rows[row])  # noqa: B023, E731
            low = count_before(start, key_at, places) if start and index == first else 0
            high = count_before(end, key_at, places) if end and index == last else len(places)
            yield rows[low:high]
