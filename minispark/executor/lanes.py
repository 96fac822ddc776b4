"""Runs a stage's steps, choosing a lane for each batch.

The compiled lane takes the leading steps that it can read. If it has any doubt about a batch, the
batch is cut up until the doubt is confined to a small piece, and the Python lane takes that piece
over from the step in question. Compiled steps have no side effects, so trying costs only time.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from typing import TYPE_CHECKING, Any

from ..batch import Batch, Chunk, Stream
from ..plan.steps import Kind, Step
from .fusion import Loop, fuse
from .task import Provenance, Task

if TYPE_CHECKING:
    from ..compiler.columns import Column
    from ..compiler.selection import Kernel

# Below this, the fixed cost of each vector operation outweighs what it saves.
_MIN_ROWS = 64
_SMALLEST_PIECE = 512
_CUTS = 8
_DOUBTS_IN_A_BATCH = 16
_HOPELESS_BATCHES = 2


def run(task: Task, steps: Sequence[Step], stream: Stream) -> Stream:
    first = True
    for whole, run_of_steps in groupby(steps, lambda step: step.kind is Kind.PARTITION):
        if whole:
            for step in run_of_steps:
                stream = _whole_partition(task, step, stream)
        else:
            row_steps = list(run_of_steps)
            kernels = _kernels(steps) if task.compiled and first else []
            stream = _Lanes(task, row_steps, kernels).run(stream)
        first = False
    return stream


def interpreted(task: Task, stream: Stream) -> Iterator[Any]:
    """Every row, for a function that takes a whole partition."""
    task.reads_ahead = True
    return chain.from_iterable(map(task.interpret, stream))


def _whole_partition(task: Task, step: Step, stream: Stream) -> Stream:
    result = step.function(interpreted(task, stream))
    try:
        rows = iter(result)
    except TypeError:
        raise TypeError(
            f"the function given to mapPartitions at {step.site} must return an iterable, "
            f"not {type(result).__name__}"
        ) from None
    yield rows


def _kernels(steps: Sequence[Step]) -> list[Kernel]:
    from ..compiler.selection import select

    return select(steps).kernels


class _Lanes:
    def __init__(self, task: Task, steps: Sequence[Step], kernels: list[Kernel]) -> None:
        self._task = task
        self._steps = steps
        self._kernels = kernels
        self._loops: dict[int, Loop] = {}
        self._doubts_left = 0
        self._hopeless = 0

    def run(self, stream: Stream) -> Stream:
        for chunk in stream:
            if isinstance(chunk, Batch | list) and self._kernels:
                yield from self._compile(chunk)
            else:
                yield self._from_step(0)(self._task.interpret(chunk))

    def _compile(self, chunk: Batch | list[Any]) -> Stream:
        from ..compiler.convert import to_column

        self._doubts_left = _DOUBTS_IN_A_BATCH
        column = None if isinstance(chunk, list) and len(chunk) < _MIN_ROWS else to_column(chunk)
        if column is None:
            yield self._from_step(0)(self._task.interpret(chunk))
        else:
            yield from self._attempt(column, chunk, 0)

    def _attempt(self, column: Column, source: Batch | list[Any], first: int) -> Stream:
        from ..compiler.apply import apply_kernels

        outcome = apply_kernels(self._kernels, column)
        if outcome.doubted and len(column) > _SMALLEST_PIECE and self._doubts_left:
            self._doubts_left -= 1
            length = max(_SMALLEST_PIECE, -(-len(column) // _CUTS))
            for start in range(0, len(column), length):
                yield from self._attempt(column.slice(start, start + length), source, first + start)
            if first == 0 and len(column) == len(source) and not self._doubts_left:
                self._lose_hope(outcome.steps_done)
            return
        if outcome.steps_done < len(self._kernels) and not outcome.doubted:
            self._lose_hope(outcome.steps_done)
        if outcome.steps_done and not outcome.doubted:
            self._task.metrics["rows_compiled"] += len(column)
        if not len(outcome.column):
            return
        if outcome.steps_done == len(self._steps):
            yield outcome.column
        else:
            provenance = Provenance(source, first, self._steps[: outcome.steps_done])
            yield self._replay(outcome.column, provenance)

    def _replay(self, column: Column, provenance: Provenance) -> Chunk:
        loop = self._from_step(len(provenance.steps))
        if len(self._kernels) == len(self._steps):
            # Nothing here has side effects. As a list, the rows can rejoin the columns downstream.
            try:
                return list(loop(self._task.interpret(column, provenance)))
            except Exception:
                self._task.metrics["rows_interpreted"] -= len(column)
        return loop(self._task.interpret(column, provenance))

    def _lose_hope(self, step: int) -> None:
        """Stop trying a step that the compiled lane keeps failing at."""
        self._hopeless += 1
        if self._hopeless >= _HOPELESS_BATCHES:
            self._kernels, self._hopeless = self._kernels[:step], 0

    def _from_step(self, index: int) -> Loop:
        if index not in self._loops:
            self._loops[index] = fuse(self._steps[index:])
        return self._loops[index]


def as_column(chunk: Chunk) -> Column | None:
    """The chunk, if it is in columns already. Asking does not import the compiled lane."""
    column: Any = chunk
    return column if isinstance(chunk, Batch) and chunk.is_columnar else None
