"""Sorts rows by their first field, stably, in one pass over the input.

Map tasks write sorted *runs* of small blocks, and note each block's first key and a sample of their
keys. Every reduce task works out the same partition bounds from the samples, with no sampling job.
It then reads its range of each run in pieces that fit in memory, and sorts each.

Where a run has only a few rows for each partition, finding them would cost more than the rows. An
executor then sorts a *window* of several partitions at once, and keeps it for the next tasks.
"""

from __future__ import annotations

import contextlib
import pickle
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain, groupby, pairwise
from operator import attrgetter, itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from ...batch import Stream, flatten, slices
from ...plan.operators import Sort
from ...serialization import dumps_rows
from ...shuffle.blocks import Block, BlockWriter
from ...shuffle.bundles import FEWEST_PARTITIONS
from ...util.sizeof import size_of_items
from .. import devices
from ..pipeline import as_column
from ..shuffling import reading
from ..task import Task
from .column_buffer import WORKING_FACTOR
from .key_sample import KeySample

if TYPE_CHECKING:
    from ...columnar.column import TupleColumn

_BLOCKS_FOR_EACH_PARTITION = 2
_MAX_BLOCK_BYTES = 2 << 20
# A block of columns costs as much to write and read as this much of its content.
_MIN_COLUMN_BLOCK_BYTES = 256 << 10
_FEWEST_BLOCKS = 8
# Finding and reading any block costs as much as this much of its content.
_MIN_BLOCK_BYTES = 8 << 10
_GOLDEN_RATIO = 0.6180339887
# Larger runs only miss the processor's caches more often.
_MAX_RUN_BYTES = 160 << 20
_BATCH_ROWS = 1 << 14
_MAX_SAMPLES_IN_A_RUN = 1024
_key = itemgetter(0)

Rows: TypeAlias = "TupleColumn | list[Any]"
_Load = Callable[[Sequence[Block]], Iterator[Any]]


class _Sample(NamedTuple):
    key: Any
    """The first key of the block."""
    size: int
    """The bytes that the block takes in memory."""


class _Bound(NamedTuple):
    """A place in the sorted order. Equal keys are in order of run, and then of position in it."""

    key: Any
    run: int = -1
    position: int = 0


class _Cut(NamedTuple):
    rows: Rows
    at: int


_Cuts: TypeAlias = dict[int, _Cut]


@dataclass
class _Run:
    number: int
    load: _Load
    blocks: list[Block]
    samples: list[_Sample]

    def __post_init__(self) -> None:
        self.starts = list(accumulate((block.rows for block in self.blocks), initial=0))[:-1]
        self.keys = [sample.key for sample in self.samples]


def write_runs(task: Task, stream: Stream, sort: Sort, writer: BlockWriter) -> bytes:
    """Writes sorted runs, each as one partition of the file. Returns the notes for the readers."""
    sample = KeySample(sort.partitions, task.offload.tasks)
    runs = _sorted_runs(task, stream, sort.ascending, sample if sort.partitions > 1 else None)
    return dumps_rows((_write(task, runs, writer, sort.partitions), sample.weighted()))


def read_sorted(task: Task, stage: int, sort: Sort, partition: int) -> Stream:
    if ("sorted", stage) not in task.stage_cache:
        files = task.shuffled(stage)
        notes = [pickle.loads(file.index.notes) for file in files]
        written = [(f.load_all, f.index.blocks, n[0]) for f, n in zip(files, notes, strict=True)]
        keys = [key for _, sample in notes for key in sample]
        task.stage_cache["sorted", stage] = _Order(written, sort.ascending, sort.partitions, keys)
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


def _sorted_runs(
    task: Task, stream: Stream, ascending: bool, sample: KeySample | None = None
) -> Iterator[tuple[Rows, int, bool]]:
    """Yields each sorted run with its size, and whether it is the last."""
    budget, used = task.budget(), 0
    parts: list[Rows] = []

    def run() -> Rows:
        if sample:
            sample.expect(sum(map(len, parts)))
            for part in parts:
                sample.add(len(part), _key_getter(part))
        return _sort(task, parts, ascending)

    for rows, size in _with_sizes(stream):
        parts.append(rows)
        used += size
        if budget.is_exceeded_by(used) or used > _MAX_RUN_BYTES:
            yield run(), used, False
            used = 0
    yield run(), used, True


def _with_sizes(stream: Stream) -> Iterator[tuple[Any, int]]:
    for chunk in stream:
        if (column := as_column(chunk)) is None:
            yield from slices(chunk)
        else:
            column = column.packed()
            yield column, WORKING_FACTOR * column.nbytes


def _sort(task: Task, parts: list[Rows], ascending: bool) -> Rows:
    """Returns the parts as one sorted run. It empties `parts`, to free their memory."""
    columns = [column for column in map(as_column, parts) if column is not None]
    if columns and len(columns) == len(parts):
        from ...columnar.guards import Fallback
        from ...columnar.relational import sorted_by_first

        with contextlib.suppress(Fallback):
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


def _detached(part: Rows) -> Rows:
    """Copies a slice of a column, which would otherwise keep its whole block alive."""
    copy: Rows = part if isinstance(part, list) else pickle.loads(dumps_rows(part))
    return copy


def _key_getter(rows: Rows) -> Callable[[int], Any]:
    if isinstance(rows, list):
        return lambda index: rows[index][0]
    return rows.fields[0].row if hasattr(rows, "fields") else lambda index: rows.row(index)[0]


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
        count = min(count, 1 + size // _MIN_BLOCK_BYTES)
        length = max(1, -(-len(rows) // count))
        # If all runs were cut at the same ranks, their samples would crowd at the same few keys.
        shift = int((task.partition + number) * _GOLDEN_RATIO % 1 * length) if count > 1 else 0
        cuts = sorted({0, *range(shift, len(rows), length), len(rows)})
        for start, end in pairwise(cuts):
            block = writer.write(number, _part(rows, start, end))
            samples.append(_Sample(_key_getter(rows)(start), size * block.rows // len(rows)))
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
        sampled_keys: Sequence[tuple[Any, int]] = (),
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
                for sample, start in zip(run.samples, run.starts, strict=True)
            ),
            key=lambda mark: mark[0].key,
            reverse=not ascending,
        )
        self._bounds = self._partition_bounds(partitions, sampled_keys)
        self._block_of_each_run_bytes = sum(max(s.size for s in run.samples) for run in self._runs)
        self._size = sum(size for _, size in self._marks)
        self._window: dict[int, bytes | None] = {}
        """The pickled rows of each partition, or None if the window does not fit in memory."""

    def read(self, task: Task, partition: int) -> Stream:
        if partition + 1 >= len(self._bounds):
            return
        if len(self._bounds) > FEWEST_PARTITIONS and partition not in self._window:
            self._load_window(task, partition)
        if pickled := self._window.get(partition):
            yield from _in_batches(pickle.loads(pickled))
            return
        low, high = self._bounds[partition : partition + 2]
        limit = min(task.budget().share // 2, _MAX_RUN_BYTES)
        cuts: _Cuts | None = {} if self._block_of_each_run_bytes <= limit else None
        for start, end in pairwise(self._piece_bounds(low, high, limit)):
            parts = [part for run in self._runs for part in self._between(run, start, end, cuts)]
            yield from _in_batches(_sort(task, parts, self._ascending))

    def _load_window(self, task: Task, partition: int) -> None:
        count, limit = len(self._bounds) - 1, reading.window_bytes(task)
        width = min(_MIN_BLOCK_BYTES * len(self._runs), limit // 2) * count // max(self._size, 1)
        if width < 2:
            return
        first = partition - partition % width
        window = range(first, min(first + width, count))
        self._window = dict.fromkeys(window)
        low, high = self._bounds[window.start], self._bounds[window.stop]
        parts, used = [], 0
        for run in self._runs:
            for part in self._between(run, low, high, None):
                parts.append(part)
                used += size_of_items(part, 4) if isinstance(part, list) else part.nbytes
                if used > limit:
                    return
        rows = _sort(task, parts, self._ascending)
        key_at, start = _key_getter(rows), 0

        def is_past(bound: _Bound, index: int) -> bool:
            return not self._precedes(_Bound(key_at(index), 0), bound)

        for number in window:
            end, bound = len(rows), self._bounds[number + 1]
            if bound and number != window[-1]:
                end = bisect_left(range(end), True, start, key=partial(is_past, bound))
            self._window[number], start = dumps_rows(_part(rows, start, end)), end

    def _precedes(self, first: _Bound, second: _Bound) -> bool:
        if first.key < second.key if self._ascending else second.key < first.key:
            return True
        return bool(first.key == second.key) and first[1:] < second[1:]

    def _partition_bounds(
        self, partitions: int, sampled_keys: Sequence[tuple[Any, int]]
    ) -> list[_Bound | None]:
        """Returns the bounds, with None for an open end. Equal keys may make them too few.

        Each bound strictly follows the last. Even keys that have no total order, like NaN, are
        then cut in such a way that every row falls in exactly one partition.
        """
        bounds: list[_Bound] = []
        keys = sorted(sampled_keys, key=_key, reverse=not self._ascending)
        total, passed = sum(rows for _, rows in keys), 0
        for key, rows in keys:
            bound = _Bound(key)
            last = bounds[-1] if bounds else _Bound(keys[0][0])
            is_due = len(bounds) + 1 < partitions and passed * partitions >= total * (
                len(bounds) + 1
            )
            if is_due and self._precedes(last, bound):
                bounds.append(bound)
            passed += rows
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

    def _between(
        self, run: _Run, start: _Bound | None, end: _Bound | None, cuts: _Cuts | None
    ) -> Iterator[Rows]:
        """Yields a run's rows in a range. `cuts` passes its last block on to the next range."""

        def count_before(bound: _Bound, key_at: Callable[[int], Any], places: Sequence[int]) -> int:
            def is_past(index: int) -> bool:
                return not self._precedes(_Bound(key_at(index), run.number, places[index]), bound)

            return bisect_left(range(len(places)), True, key=is_past)

        def block_of(bound: _Bound) -> int:
            """Returns the last block that starts before the bound."""
            return count_before(bound, run.keys.__getitem__, run.starts) - 1

        def rows_before(bound: _Bound, rows: Rows, index: int) -> int:
            begin = run.starts[index]
            return count_before(bound, _key_getter(rows), range(begin, begin + len(rows)))

        first = block_of(start) if start else -1
        last = block_of(end) if end else len(run.blocks)
        kept = cuts.pop(run.number, None) if cuts else None
        begin = max(first, 0)
        loaded = run.load(run.blocks[begin + bool(kept) : last + 1])
        for index, rows in enumerate(chain([kept.rows], loaded) if kept else loaded, begin):
            low, high = 0, len(rows)
            if start and index == first:
                low = kept.at if kept else rows_before(start, rows, index)
            if end and index == last:
                high = rows_before(end, rows, index)
                if cuts is not None:
                    cuts[run.number] = _Cut(rows, high)
            if high - low == len(rows):
                yield rows
            elif low < high:
                part = _part(rows, low, high)
                yield _detached(part) if cuts is None else part
