"""A query for DuckDB, as it travels from the planner to a task."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

import pyarrow as pa

from ...batch import Stream
from ...ports import load
from ..expressions.typed import Kernel
from ..table import ParquetRanges
from .batches import as_stream, batches_of

if TYPE_CHECKING:
    from ...executor.task import Task


@dataclass(frozen=True)
class KernelUse:
    """A kernel under the name by which SQL calls it, with DuckDB's types."""

    name: str
    kernel: Kernel
    parameters: tuple[str, ...]
    result: str


@dataclass(frozen=True)
class Query:
    sql: str
    inputs: tuple[tuple[str, pa.Schema], ...]
    output: pa.Schema
    kernels: tuple[KernelUse, ...]
    sees_partition: bool
    site: tuple[str, ...]
    """Where the query was run, and then each place that an error in the SQL names by number."""

    def __call__(self, task: Task, partition: int, inputs: Sequence[Stream]) -> Stream:
        opened = list(map(_opened, inputs))
        yield from as_stream(self.run(task.folder, task.memory, opened, partition))
        for source, stream in zip(opened, inputs, strict=True):
            if isinstance(source, ParquetRanges):  # Its split now checks that no file has changed.
                next(stream, None)

    def run(
        self,
        folder: str,
        memory: int,
        inputs: Sequence[Iterator[pa.RecordBatch] | ParquetRanges],
        partition: int = 0,
    ) -> Iterator[pa.RecordBatch]:
        # A driver that runs no query itself need not load DuckDB.
        engine = load("minispark.sql.runtime.engine:Engine").of_process(folder, memory)
        batches: Iterator[pa.RecordBatch] = engine.run(self, inputs, partition)
        return batches


def _opened(stream: Stream) -> Iterator[pa.RecordBatch] | ParquetRanges:
    first = next(stream, None)
    if isinstance(first, ParquetRanges):
        return first
    return batches_of(chain([] if first is None else [first], stream))


def quoted(text: str) -> str:
    """Write text as a literal. This is the only way in which a program's text enters SQL."""
    # A lone surrogate has no UTF-8, and Spark makes a question mark of it.
    valid = text.encode(errors="replace").decode()
    parts = ("'" + part.replace("'", "''") + "'" for part in valid.split("\0"))
    return f"({' || chr(0) || '.join(parts)})" if "\0" in valid else next(parts)
