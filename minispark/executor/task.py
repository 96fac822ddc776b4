"""Holds the state of one attempt at a task."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from ..batch import Batch, Chunk
from ..plan.actions import Action
from ..plan.offload import Offload
from ..plan.operators import Operator
from ..plan.steps import Step
from ..serialization import Payload
from ..shuffle.fetch import StoredFile
from ..shuffle.spill import SpillFile
from .function_times import FunctionTimes
from .memory import Budget

if TYPE_CHECKING:
    from .incremental.states import JoinState, StepState

Reader: TypeAlias = Operator | Payload[Action] | None
"""The operator or action that reads a pipeline's rows. None stands for a Python function."""


@dataclass(frozen=True)
class RowOrigin:
    """Says that some rows were made by `steps` from those of `source`, from its row `first` on."""

    source: Batch | list[Any]
    first: int = 0
    steps: Sequence[Step] = ()


@dataclass(frozen=True)
class Cursor:
    """The Python lane's place in its input. It is free to keep, and read only after an error."""

    rows: Iterator[Any]
    row_origin: RowOrigin


@dataclass
class Task:
    partition: int
    attempt: int
    folder: str
    memory: int
    max_result_bytes: int | None
    splits: Mapping[tuple[int, int], bytes]
    """The pickled input splits, by (position in the program, partition)."""
    cached: Mapping[tuple[int, int], StoredFile]
    """The files of cached partitions, by (stage, partition)."""
    shuffled: Callable[[int], list[StoredFile]]
    stage_cache: dict[Any, Any]
    """State that the tasks of one stage share in this executor."""
    site: str = ""
    """The user's line at which the stage ends."""
    exact_only: bool = False
    """Whether the task must give up if one of its totals could round."""
    compiled: bool = False
    may_compile: bool = False
    offload: Offload = field(default_factory=Offload)
    priority: int | None = None
    has_turn: bool = False
    """Whether the task holds a slot of the CPU's queue until it ends."""
    memory_consumers: int = 1
    """The number of operators that hold rows at the same time, and so share the memory."""
    metrics: Counter[str] = field(default_factory=Counter)
    warnings: dict[str, None] = field(default_factory=dict)
    lanes: dict[str, tuple[str, str]] = field(default_factory=dict)
    """Each function's lane ("python", "compiled" or "gpu") and the reason, for the page."""
    function_times: FunctionTimes = field(default_factory=FunctionTimes)
    rows_written: int = 0
    cleanup: ExitStack = field(default_factory=ExitStack)
    """The resources that are released when the task ends."""
    states: Mapping[tuple[str, int], StepState | JoinState] = field(default_factory=dict)
    """What earlier runs have left for the task, by kind and position in the program."""
    streamed: tuple[int, int] | None = None
    """The shuffle that a join streams, and the number of its files that stored totals cover."""
    streams_as_planned: bool = True
    """False once a join has found that it must hold the side that it was to stream."""
    result_bytes: int = 0
    cursor: Cursor | None = None
    reads_ahead: bool = False
    """Whether a function reads rows freely, so the last one read may not be the one at fault."""
    _spills: list[SpillFile] = field(default_factory=list)

    def add_input_bytes(self, count: int) -> None:
        self.metrics["input_bytes"] += count

    def warn(self, message: str) -> None:
        self.warnings[message] = None

    def budget(self) -> Budget:
        return Budget(self.memory // (self.memory_consumers + 1), self.memory)

    def spill_file(self) -> SpillFile:
        self._spills.append(SpillFile(self.folder))
        return self._spills[-1]

    def interpret(self, chunk: Chunk, row_origin: RowOrigin | None = None) -> Iterable[Any]:
        """Returns a chunk's rows for the Python lane, and counts and tracks them."""
        if not isinstance(chunk, Batch | list):
            return chunk
        rows = chunk.rows() if isinstance(chunk, Batch) else chunk
        self.metrics["rows_interpreted"] += len(rows)
        self.cursor = Cursor(iter(rows), row_origin or RowOrigin(chunk))
        return self.cursor.rows

    @contextmanager
    def tracking_errors(self, rows: list[Any]) -> Iterator[Iterator[Any]]:
        """Iterates over buffered rows in such a way that an error report names the right one."""
        iterator = iter(rows)
        try:
            yield iterator
        except Exception:
            self.cursor, self.reads_ahead = Cursor(iterator, RowOrigin(rows)), False
            raise

    def close(self) -> None:
        self.function_times.stop()
        self.cleanup.close()
        for spill in self._spills:
            self.metrics["spilled_bytes"] += spill.size
            spill.close()
