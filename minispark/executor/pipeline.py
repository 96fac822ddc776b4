"""Runs a stage's steps, each batch in the lane that `compiler.tiering` chooses.

The compiled lane is offered the leading steps that compile, and the trailing ones if that pays.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain, groupby
from time import perf_counter
from typing import TYPE_CHECKING, Any

from ..batch import Batch, Chunk, Stream, in_lists
from ..compiler import tiering
from ..compiler.tiering import FROM_PYTHON
from ..plan.operators import Aggregate
from ..plan.steps import Kind, RowWiseStep, Step, between_batches
from ..ports import load
from ..shuffle.fetch import StoredFile
from . import devices
from .row_steps import RowStepRunner, note, note_why_slow
from .task import Reader, Task

if TYPE_CHECKING:
    from ..columnar.column import Column, TupleColumn
    from ..compiler.ir import FlowGraph
    from ..compiler.planner import CompiledStep

_TRACING_SECONDS = 0.001


def run(
    task: Task,
    steps: Sequence[Step],
    stream: Stream,
    is_drained: bool,
    reader: Reader = None,
    cached: StoredFile | None = None,
    earlier: Sequence[Step] = (),
) -> Stream:
    """Applies the steps to a stream. `is_drained` says that rows may be computed ahead of need.

    A GPU may aggregate rows for the `reader`, and keeps the input if it is that of `cached`. The
    `earlier` steps of the pipeline have made the stream, and may change what these steps read.
    """
    if not task.compiled:
        return _small(task, steps, stream, is_drained, reader, cached) if steps else stream
    may_offload = is_drained and devices.may_offload(task)
    if not steps and not may_offload:
        return stream
    from .side_effects import must_take_turns

    if is_drained:
        from ..compiler.planner import lowered

        steps = lowered(steps)
    choices = _select(task, [*earlier, *steps], is_drained)[len(earlier) :]
    if is_drained and any(isinstance(choice, str) for choice in choices):
        is_drained = not must_take_turns(task, reader)
        may_offload &= is_drained
    head = tiering.leading(choices)
    has_batches = any(step.takes_batches for step in steps)
    stops_at_partition = len(head) < len(steps) and steps[len(head)].kind is Kind.PARTITION
    if is_drained and stops_at_partition and not has_batches and not may_offload:
        for step in steps[: len(head)]:
            note(task, step, "compiled", "")
        stream = _in_order(task, steps[: len(head)], stream, head, None)
        return _from_partition_step(
            task, [*earlier, *steps], len(earlier) + len(head), stream, reader
        )
    for part in between_batches(steps):
        reasons = tiering.reasons(choices[part], is_drained)
        for step, reason in zip(steps[part], reasons, strict=True):
            note(task, step, "python" if reason else "compiled", reason or "")
        is_last = part.stop == len(steps)
        own_reader = reader if is_last else None
        on_cpu = partial(_compiled, task, steps[part], choices[part], is_drained, own_reader)
        if may_offload:
            offload = load("minispark.gpu.pipeline:run")
            stream = offload(task, steps[part], choices[part], stream, on_cpu, cached, own_reader)
        else:
            stream = on_cpu(slice(None), stream)
        if not is_last:
            stream = _map_batches(task, steps[part.stop], stream, None if part.stop else cached)
        cached = None
    return stream


def _from_partition_step(
    task: Task, steps: Sequence[Step], at: int, stream: Stream, reader: Reader
) -> Stream:
    """Calls a partition function, and goes on in batches if its result allows that."""
    from ..compiler.planner import lowered
    from .partition_functions.loops import PartitionCall, RowWise
    from .side_effects import is_changed_by_stage

    earlier, step, rest = steps[:at], steps[at], lowered(steps[at + 1 :])

    def may_replace(row_step: RowWiseStep) -> bool:
        return not isinstance(_select(task, [*earlier, row_step, *rest])[at], str)

    def is_constant(graph: FlowGraph) -> bool:
        return not is_changed_by_stage(task, graph, [step, *_replaced(earlier)])

    is_last = all(each.kind is not Kind.PARTITION for each in rest)
    call = PartitionCall(task, step, stream, may_replace if is_last else None, is_constant)
    task.reads_ahead = True
    if isinstance(result := call.run(), RowWise):
        yield from run(task, [result.step, *rest], result.stream, True, reader, earlier=earlier)
        return
    _checked_result(step, result)
    following = _select(task, [*earlier, step, *rest])[at + 1 :]
    wants_columns = bool(tiering.leading(following)) if rest else reader is not None
    if (batches := call.rows.in_batches(result, wants_columns)) is not None:
        note(task, step, "compiled", "")
        yield from run(task, rest, batches, True, reader, earlier=[*earlier, step])
        return
    choices = _select(task, steps)[at:]
    for each, reason in zip(steps[at:], tiering.reasons(choices, True), strict=True):
        note(task, each, "python" if reason else "compiled", reason or "")
    called = [replace(step, function=lambda _: result), *steps[at + 1 :]]
    is_computed = type(result) in (list, type({}.items()))
    if call.tally and is_computed and not rest and isinstance(reader, Aggregate):
        yield from map(_as_plain_column, in_lists(result, tiering.TRIAL_ROWS))
    else:
        yield from _compiled(task, called, choices, True, reader, slice(None), iter(()))
    if call.tally and call.tally.rows_compiled:
        note(task, step, "compiled", "")


def _as_plain_column(rows: list[Any]) -> Chunk:
    """Converts the rows if they have no identities to lose, as a tally's entries have not."""
    from ..columnar.convert import to_column
    from ..columnar.identity import holds_nan
    from ..compiler.vector.alias_analysis import mutability

    column = to_column(rows)
    return rows if column is None or holds_nan(column) or mutability(column) else column


def _replaced(steps: Sequence[Step]) -> list[Step]:
    return [step for step in steps if isinstance(step, RowWiseStep)]


def _select(task: Task, steps: Sequence[Step], is_drained: bool = True) -> list[CompiledStep | str]:
    from ..compiler.planner import select
    from .side_effects import is_changed_by_stage

    return select(steps, partial(is_changed_by_stage, task, compiled=_replaced(steps)), is_drained)


def why_in_python(task: Task) -> str:
    """Returns the reason why an operator of this task gets Python's rows and not columns."""
    if task.compiled:
        return FROM_PYTHON
    return tiering.TOO_SMALL if task.may_compile else tiering.COMPILE_IS_OFF


def _compiled(
    task: Task,
    all_steps: Sequence[Step],
    all_choices: Sequence[CompiledStep | str],
    is_drained: bool,
    reader: Reader,
    part: slice,
    stream: Stream,
) -> Stream:
    """Runs `part` of the steps on the CPU, with its leading and trailing steps compiled."""
    steps, choices = all_steps[part], all_choices[part]
    head, tail = tiering.leading(choices), tiering.trailing(choices) if is_drained else []
    cut = len(steps) - len(tail)
    if part.stop is not None and part.stop < len(all_steps):
        reader = None
    if not tail:
        return _in_order(task, steps, stream, head, reader, is_drained)
    stream = _in_order(task, steps[:cut], stream, head, None)
    return RowStepRunner(task, steps[cut:], tail, reader, True).run_after_python(stream)


def _small(
    task: Task,
    steps: Sequence[Step],
    stream: Stream,
    is_drained: bool,
    reader: Reader,
    cached: StoredFile | None,
) -> Stream:
    """Runs the steps in Python. The leading ones are compiled later if there proves to be work."""

    @cache
    def leading() -> list[CompiledStep]:
        return tiering.leading(_select(task, steps, is_drained))

    def compile_leading(reason: str | None) -> bool:
        if reason and not head:
            head.extend(leading())
            for step in steps[: len(head)]:
                note(task, step, "compiled", reason)
        return bool(reason) or not leading()

    def when_slow(seconds: float) -> bool:
        return compile_leading(tiering.why_compiled_late(leading(), seconds))

    def watched(chunks: Stream) -> Stream:
        for chunk in chunks:
            # A column shows that an earlier operator or stage found enough rows.
            if isinstance(chunk, Batch) and chunk.has_column:
                compile_leading(tiering.MANY_ROWS)
            yield chunk

    head: list[CompiledStep] = []
    for step in steps:
        note(task, step, "python", why_in_python(task))
    if task.may_compile:
        stream = watched(stream)
        select = partial(_select, task, steps, is_drained)
        task.cleanup.callback(note_why_slow, task, steps, perf_counter(), select)
    if task.may_compile and tiering.may_prove_slow(steps):
        seconds = task.stage_cache.setdefault("seconds", [0.0])
        task.cleanup.callback(_discount_tracing, seconds, seconds[0])
        stream = tiering.timed_until_slow(stream, seconds, when_slow)
    for part in between_batches(steps):
        own_reader = reader if part.stop == len(steps) else None
        stream = _in_order(task, steps[part], stream, [] if part.start else head, own_reader)
        if part.stop < len(steps):
            stream = _map_batches(task, steps[part.stop], stream, None if part.stop else cached)
    return stream


def _discount_tracing(seconds: list[float], before: float) -> None:
    """Compiling would cost each task its tracing, so many quick tasks never add up to be slow."""
    seconds[0] = max(before, seconds[0] - _TRACING_SECONDS)


def _map_batches(task: Task, step: Step, stream: Stream, cached: StoredFile | None) -> Stream:
    yield from load("minispark.gpu.map_batches:run")(task, step, stream, cached)


def _in_order(
    task: Task,
    steps: Sequence[Step],
    stream: Stream,
    head: list[CompiledStep],
    reader: Reader,
    is_drained: bool = False,
) -> Stream:
    if any(step.kind is Kind.PARTITION for step in steps):
        reader = None  # The compiled steps come first, so it is a function that reads their rows.
    for whole, run_of_steps in groupby(steps, lambda step: step.kind is Kind.PARTITION):
        if whole:
            stream = _whole_partition(task, list(run_of_steps), stream)
        else:
            stream = RowStepRunner(task, list(run_of_steps), head, reader, is_drained).run(stream)
        head = []
    return stream


def interpreted(task: Task, stream: Stream) -> Iterator[Any]:
    """Iterates over every row, for a function that takes a whole partition."""
    task.reads_ahead = True
    return chain.from_iterable(map(task.interpret, stream))


def as_column(chunk: Chunk) -> Column | None:
    """Returns the chunk if it is a column already, and else None. This does not import NumPy."""
    column: Any = chunk
    return column if isinstance(chunk, Batch) and chunk.is_columnar else None


def as_pair_column(chunk: Chunk) -> TupleColumn | None:
    """Returns the chunk if it is a column of (key, value) rows with plain keys, and else None."""
    if (column := as_column(chunk)) is None:
        return None
    from ..columnar.equality import as_pairs

    return as_pairs(column)


def _whole_partition(task: Task, steps: Sequence[Step], stream: Stream) -> Stream:
    rows = interpreted(task, stream)
    for step in steps:
        # As in PySpark, the next function gets the very list that this one returns.
        rows = _checked_result(step, step.function(rows))
    yield iter(rows)


def _checked_result(step: Step, rows: Any) -> Any:
    if not isinstance(rows, Iterable) and not hasattr(rows, "__getitem__"):
        raise TypeError(
            f"the function given to mapPartitions at {step.site} must return an iterable, "
            f"not {type(rows).__name__}"
        )
    return rows
