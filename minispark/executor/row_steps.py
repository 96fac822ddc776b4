"""Runs consecutive row steps, and chooses the lane anew for each chunk.

If the compiled lane has to give up on a batch, the Python lane continues that batch from the step
in question. Compiled steps have no side effects, so a failed attempt costs only time. The rows that
Python makes in that step are gathered into batches again, if the later steps repay that.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from types import FunctionType
from typing import TYPE_CHECKING, Any

from .. import accumulators
from ..batch import Batch, Chunk, Stream, rows_between
from ..compiler import tiering
from ..compiler.tiering import FROM_PYTHON, GAVE_UP, BatchTiming, TierState
from ..plan.steps import Kind, RewrittenStep, Step
from .interpreter import Loop, fuse
from .rebatch import Buffered, buffered
from .task import Reader, RowOrigin, Task

if TYPE_CHECKING:
    from ..columnar.column import Column
    from ..compiler.planner import CompiledStep


# Each step of a run gets a runner of its own, which would cost too much for a very long run.
_MAX_STEPS = 32


def note(task: Task, step: Step, lane: str, reason: str) -> None:
    """Records a step's lane and the reason, for the page."""
    if step.kind is not Kind.AS_PAIR:
        label = _label(task, step)
        task.lanes[label] = lane, reason
        task.function_times.watch(label, _users_step(step).users_function)


def note_why_slow(
    task: Task, steps: Sequence[Step], began: float, select: Callable[[], tiering.Choices]
) -> None:
    """Replaces "the input is too small" once a stage's tasks have taken long all the same."""
    spent = task.stage_cache.setdefault("small seconds", Counter())
    spent[steps[0].site] += time.perf_counter() - began
    if tiering.is_too_slow_to_call_small(spent[steps[0].site]):
        for step, reason in zip(steps, tiering.reasons(select(), True), strict=True):
            if task.lanes.get(label := _label(task, step)) == ("python", tiering.TOO_SMALL):
                task.lanes[label] = "python", reason or tiering.SMALL_BUT_SLOW


def _users_step(step: Step) -> Step:
    step = step.original if isinstance(step, RewrittenStep) else step
    if step.kind is Kind.PARTITION and isinstance(step.function, partial):
        # `partial` has bound the partition's index.
        step = replace(step, function=step.function.func)
    return step


def _label(task: Task, step: Step) -> str:
    """Returns a step's name. Lambdas on one line share a name, so later ones are numbered."""
    step = _users_step(step)
    function, name = step.users_function, step.name
    namesakes = task.stage_cache.setdefault(("namesakes", name), {})
    code = function.__code__ if isinstance(function, FunctionType) else None
    number = namesakes.setdefault(code, len(namesakes) + 1)
    return name if number == 1 else f"{name} ({number})"


class RowStepRunner:
    def __init__(
        self,
        task: Task,
        steps: Sequence[Step],
        compiled: list[CompiledStep],
        reader: Reader,
        is_drained: bool = False,
    ) -> None:
        """`compiled` has the leading steps in compiled form. The caller may fill it later.

        `is_drained` says that rows may be computed ahead of need.
        """
        self._is_drained = is_drained
        self._task = task
        self._steps = steps
        self._offered = compiled
        self._reader = reader
        self._loops: dict[int, Loop] = {}
        self._reached = 0
        """The number of steps that have had any rows compiled."""
        neighbours = task.partition // tiering.TASKS_THAT_SHARE_A_STATE
        name = neighbours, *((step.kind, step.site) for step in steps)
        self._tier: TierState = task.stage_cache.setdefault(name, TierState(len(steps)))

    @property
    def _compiled(self) -> list[CompiledStep]:
        return self._offered[: self._tier.limit]

    def run(self, stream: Stream) -> Stream:
        why_not = None
        for chunk in stream:
            why_not = self._why_not(chunk, why_not)
            if isinstance(chunk, Batch | list):
                yield from self._on_batch(chunk)
            else:  # Reading these rows may run other functions, which must not get ahead.
                yield self._from_step(0)(chunk)
        self._correct_notes(why_not)

    def run_after_python(self, stream: Stream) -> Stream:
        """Like `run`, for the rows of Python steps that may run ahead of these."""
        why_not = None
        for chunk in self._batched(stream):
            why_not = self._why_not(chunk, why_not)
            yield from self._on_gathered(chunk)
        self._correct_notes(why_not)

    def _why_not(self, chunk: Chunk, earlier: str | None) -> str:
        """Returns the reason to give if it turns out that no row was compiled."""
        if not isinstance(chunk, Batch | list):
            return earlier or FROM_PYTHON
        is_tried = tiering.is_worth_trying(_as_given(chunk), self._compiled)
        return GAVE_UP if is_tried else earlier or tiering.TOO_FEW_ROWS

    def _batched(self, stream: Stream) -> Stream:
        return buffered(self._task, stream, lambda: bool(self._compiled))

    def _on_gathered(self, chunk: Chunk) -> Stream:
        if isinstance(chunk, Batch | list):
            return self._on_batch(chunk)
        if self._compiled:  # The rows are mutable, but those of a later step may not be.
            self._tier.record_loss(0)
        return self._in_python(0, chunk)

    def _on_batch(self, chunk: Batch | list[Any]) -> Stream:
        if not tiering.is_worth_trying(_as_given(chunk), self._compiled):
            return self._in_python(0, self._task.interpret(chunk))
        if isinstance(chunk, list):
            return self._in_pieces(chunk, tiering.TRIAL_ROWS)
        return self._convert(chunk)

    @cached_property
    def _next(self) -> RowStepRunner | None:
        """The runner of all the steps but the first, if they repay turning rows into columns."""
        later = self._offered[1:]
        is_offered = self._is_drained and len(self._offered) == len(self._steps) <= _MAX_STEPS
        if not is_offered or not tiering.repays_converting(later):
            return None
        # A step that prints must not get ahead of the steps after it.
        if any(step.graph and step.graph.writes_output for step in self._offered):
            return None
        return RowStepRunner(self._task, self._steps[1:], later, self._reader, True)

    def _later_runners(self) -> list[RowStepRunner]:
        return [self._next, *self._next._later_runners()] if self._next else []

    def _in_python(self, index: int, rows: Iterable[Any]) -> Stream:
        """Runs the steps from `index` on, and at least the first of them in Python."""
        for stop, runner in enumerate(self._later_runners()[index:], index + 1):
            if runner._compiled:
                for chunk in runner._batched(iter([fuse(self._steps[index:stop])(rows)])):
                    yield from runner._on_gathered(chunk)
                return
        yield self._from_step(index)(rows)

    def _correct_notes(self, why_not: str | None) -> None:
        """Corrects the lane of steps that were planned as compiled. None means no rows came."""
        task, compiled = self._task, set[int]()
        runners = [self, *self._later_runners()] if self._reached < len(self._offered) else [self]
        for start, runner in enumerate(runners):
            compiled.update(range(start, start + min(runner._reached, runner._tier.limit)))
        for index in sorted(set(range(len(self._offered))) - compiled):
            label = _label(task, self._steps[index])
            if task.lanes.get(label, ("",))[0] != "compiled":
                continue
            if why_not is None:
                del task.lanes[label]
            else:
                is_untried = index < self._tier.limit or why_not == FROM_PYTHON
                task.lanes[label] = "python", why_not if is_untried else GAVE_UP

    def _in_pieces(self, rows: list[Any], length: int) -> Stream:
        for start in range(0, len(rows), length):
            yield from self._convert(rows_between(rows, start, start + length))

    def _convert(self, chunk: Batch | list[Any]) -> Stream:
        from ..columnar.convert import to_column

        began = time.thread_time()
        column = to_column(chunk) if self._compiled else None
        if column is not None:
            converting = time.thread_time() - began if isinstance(chunk, list | Buffered) else None
            self._task.metrics["rows_compiled"] += len(column)
            yield from self._attempt(column, chunk, 0, converting)
        elif self._compiled and isinstance(chunk, list) and len(chunk) > tiering.RETRY_ROWS:
            yield from self._in_pieces(chunk, tiering.RETRY_ROWS)
        else:
            self._tier.record_loss(0)
            for step in self._steps[: len(self._offered)]:
                note(self._task, step, "python", "its rows could not be made into columns")
            yield from self._in_python(0, self._task.interpret(chunk))

    def _attempt(
        self, rows: Column, source: Batch | list[Any], first: int, converting: float | None = None
    ) -> Stream:
        """Tries the compiled steps on `rows`, which are those of `source` from its row `first`."""
        from ..columnar.convert import SharingRows
        from ..columnar.guards import TooLarge, pieces_for
        from ..columnar.identity import holds_copies
        from ..compiler.vector.alias_analysis import holds_mutable_objects, mutability
        from ..compiler.vector.apply import apply_step
        from .side_effects import sees_identities

        column, done, patched, timing = rows, 0, 0, BatchTiming(rows, converting)
        has_aliases = isinstance(source, SharingRows)
        may_be_held = isinstance(source, list) or holds_mutable_objects(rows)
        may_be_copies = has_aliases and holds_copies(rows)
        totals, pieces = accumulators.checkpoint(), 1
        try:
            for step in self._compiled:
                may_jit = False
                if len(column):
                    if (has_aliases or may_be_held) and not mutability(column):
                        has_aliases = may_be_held = False
                    if self._fails_trial(done, step, column, timing):
                        break
                    is_shared = has_aliases or may_be_held
                    column, count, makes_aliases, may_jit = apply_step(step, column, is_shared)
                    has_aliases |= makes_aliases
                    may_be_copies |= makes_aliases
                    patched += count
                timing.record_step(column, may_jit)
                done += 1
            # Rows that repeat one long value share it for now, but will not when they are stored.
            pieces = pieces_for(column.nbytes)
            if pieces > 1 and (done < len(self._steps) or len(column) < pieces * tiering.MIN_ROWS):
                raise TooLarge
            loops = (fuse([step]) for step in self._steps[:done])
            with accumulators.discarding():
                self._tier.record_batch(timing, loops, stays_in_columns=done == len(self._steps))
        except TooLarge:
            accumulators.roll_back(totals)
            # A few rows may have made many.
            if len(rows) > 1 and max(len(rows), len(column)) > tiering.MIN_ROWS:
                del column, timing
                for start in range(0, len(rows), length := -(-len(rows) // 4)):
                    piece = rows.take(slice(start, start + length))
                    yield from self._attempt(piece, source, first + start)
                return
            column, done, patched = rows, 0, 0
            self._tier.record_loss(0)
        except Exception:
            # This is usually a Fallback. In any case Python will manage, or raise the right error.
            self._tier.record_loss(done)
            if accumulators.has_added(totals):  # Later steps may add terms whose order matters.
                column, done, patched = rows, 0, 0
        del timing
        reader = self._reader if done == len(self._steps) else None
        if done and sees_identities(
            self._task, reader, column, has_aliases, may_be_held, may_be_copies
        ):
            column, done, patched = rows, 0, 0
            self._tier.limit = 0
        if not done:
            accumulators.roll_back(totals)
        if patched < len(rows):
            self._reached = max(self._reached, done)
        self._task.metrics["rows_compiled"] -= min(patched, len(rows)) if done else len(rows)
        self._task.metrics["rows_interpreted"] += patched
        if done < len(self._steps):
            left: Chunk = column
            if not done and isinstance(source, list | Buffered | SharingRows):
                # These rows exist as objects, and the functions must get those very objects.
                objects = source if isinstance(source, list) else source.rows()
                left = objects[first : first + len(rows)]
            row_origin = RowOrigin(source, first, self._steps[:done])
            yield from self._in_python(done, self._task.interpret(left, row_origin))
        elif len(column):
            yield from column.slices(-(-len(column) // pieces)) if pieces > 1 else [column]

    def _fails_trial(
        self, index: int, step: CompiledStep, rows: Column, timing: BatchTiming
    ) -> bool:
        from ..compiler.vector.apply import apply_step, may_be_repeated, may_go_native

        if (
            index in self._tier.tried
            or (step.graph and step.graph.writes_output)
            or may_go_native(step, rows)
            or not may_be_repeated(step, rows)
        ):
            return False
        with timing.paused(), accumulators.discarding():
            loop = fuse([self._steps[index]])
            return self._tier.fails_trial(index, step, rows, loop, partial(apply_step, step))

    def _from_step(self, index: int) -> Loop:
        if index not in self._loops:
            self._loops[index] = fuse(self._steps[index:])
        return self._loops[index]


def _as_given(chunk: Batch | list[Any]) -> Batch | list[Any]:
    return chunk.rows() if isinstance(chunk, Buffered) else chunk
