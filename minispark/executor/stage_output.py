"""Ends a stage by writing its rows to a block file."""

from __future__ import annotations

import math
import os

from ..batch import Stream, pieces
from ..plan import operators as op
from ..plan.partitioning import Partitioner
from ..ports import load
from ..shuffle.blocks import BlockWriter, FileSummary
from .operators import sort
from .shuffling.writer import ShuffleWriter
from .task import Task

_NEVER_KEPT_BYTES = 256 << 10


def store(
    task: Task,
    operator: op.Stored,
    stream: Stream,
    name: str,
    writer_class: type[BlockWriter] = BlockWriter,
    notes: bytes = b"",
) -> FileSummary:
    with open(os.path.join(task.folder, name), "xb", buffering=0) as file:
        writer = writer_class(file)
        # Only reuse passes notes. Its store may want a large file, and takes none with bundles.
        bundled_bytes = _NEVER_KEPT_BYTES if notes else math.inf
        match operator:
            case op.Shuffle():
                shuffle = ShuffleWriter(task, _partitioner(task, operator), writer, bundled_bytes)
                shuffle.add(stream)
                shuffle.flush()
            case op.Sort():
                notes = sort.write_runs(task, stream, operator, writer)
            case op.Exchange():
                write = load("minispark.sql.runtime.exchange:write")
                write(task, operator, stream, writer, bundled_bytes)
            case _:
                for piece in pieces(stream):
                    writer.write(0, piece)
        summary = writer.finish(name, notes)
    task.rows_written = sum(block.rows for block in writer.blocks)
    task.rows_written += sum(bundle.block.rows for bundle in writer.bundles)
    if not isinstance(operator, op.Cache):
        task.metrics["shuffle_bytes"] += writer.size
    return summary


def _partitioner(task: Task, shuffle: op.Shuffle) -> Partitioner:
    """Loads the partitioner. The user's own function may keep state, so each task gets a copy."""
    partitioner: Partitioner = task.stage_cache.get("partitioner") or shuffle.partitioner.load()
    if partitioner.by_key_hash:
        task.stage_cache["partitioner"] = partitioner
    return partitioner
