"""A query for DuckDB, as it travels from the planner to a task."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from ...batch import Stream
from ..expressions.typed import Kernel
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
    site: str

    def __call__(self, task: Task, partition: int, inputs: Sequence[Stream]) -> Stream:
        batches = list(map(batches_of, inputs))
        return as_stream(self.run(task.folder, task.memory, batches, partition))

    def run(
        self,
        folder: str,
        memory: int,
        inputs: Sequence[Iterator[pa.RecordBatch]],
        partition: int = 0,
    ) -> Iterator[pa.RecordBatch]:
        from .engine import Engine  # A driver that runs no query itself need not load DuckDB.

        return Engine.of_process(folder, memory).run(self, inputs, partition)
