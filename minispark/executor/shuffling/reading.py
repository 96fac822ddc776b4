"""Opens one partition of a shuffle or of a `repartition`, with what the stage's tasks share."""

from __future__ import annotations

import functools
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate

from ...batch import Chunk, rows_of
from ...plan import operators as op
from ...plan.program import ReadStored
from ...ports import load
from ...shuffle.bundles import BatchOperations
from ...shuffle.fetch import load_all
from ...shuffle.reader import ShuffleReader
from ..pipeline import as_column
from ..task import Task

_MOST_WINDOW_BYTES = 128 << 20


def window_bytes(task: Task) -> int:
    """Return the memory in which each of the stage's shuffles may keep rows for later tasks."""
    entries = task.stage_cache["program"].entries
    shuffles = sum(isinstance(operator, ReadStored) for operator, _ in entries)
    return min(task.memory // 8, _MOST_WINDOW_BYTES) // shuffles


def reader(task: Task, stage: int, is_table: bool = False) -> ShuffleReader:
    @functools.cache
    def operations() -> BatchOperations:
        of_tables = "minispark.sql.runtime.exchange:TableOperations"
        of_columns = "minispark.executor.shuffling.columns:ColumnOperations"
        chosen: BatchOperations = load(of_tables if is_table else of_columns)()
        return chosen

    # The totals that the task resumes cover the first files of the join's streamed side.
    first = task.streamed[1] if task.streamed and task.streamed[0] == stage else 0
    if ("reader", stage, first) not in task.stage_cache:
        made = ShuffleReader(task.shuffled(stage)[first:], window_bytes(task), operations)
        task.stage_cache["reader", stage, first] = made
    found: ShuffleReader = task.stage_cache["reader", stage, first]
    return found


def even_share(task: Task, stage: int, dealt: op.RoundRobin, partition: int) -> Iterator[Chunk]:
    """Yield a partition's exact share of the rows, which the blocks' row counts locate."""
    if ("counted", stage) not in task.stage_cache:
        every = [(f, block) for f in task.shuffled(stage) for block in f.index.blocks if block.rows]
        counts = (block.rows for _, block in every)
        task.stage_cache["counted", stage] = every, list(accumulate(counts, initial=0))
    blocks, starts = task.stage_cache["counted", stage]
    start, end = (starts[-1] * p // dealt.partitions for p in (partition, partition + 1))
    if start == end:
        return
    first, last = bisect_right(starts, start) - 1, bisect_left(starts, end)
    for at, chunk in enumerate(load_all(blocks[first:last]), first):
        if start <= starts[at] and starts[at + 1] <= end:
            yield chunk
        else:
            share, column = slice(max(start - starts[at], 0), end - starts[at]), as_column(chunk)
            yield list(rows_of(chunk))[share] if column is None else column.take(share)
