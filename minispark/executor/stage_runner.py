"""Turns a stage's program into the stream of one partition's rows."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, zip_longest
from typing import Any

from ..batch import Stream, flatten
from ..compiler import tiering
from ..plan import operators as op
from ..plan.program import Program, ReadSplit, ReadStored
from ..plan.steps import Kind, Step
from . import devices, exactness, pipeline
from .incremental.states import GroupState, JoinState, StepState
from .operators import aggregate, group, join, join_size
from .operators import sort as sorting
from .shuffling import reading
from .task import Reader, Task

_MEMORY_CONSUMERS = (
    op.Aggregate,
    op.Group,
    op.Join,
    op.SortWithin,
    op.Cartesian,
    op.Shuffle,
    op.Sort,
)


def open_stage(task: Task, program: Program) -> Stream:
    """Returns the stream of the task's rows. No input is opened until that is read."""
    operators = [program.sink, *(operator for operator, _ in program.entries)]
    sorted_inputs = (o.written_by for o in operators if isinstance(o, ReadStored))
    task.memory_consumers = max(
        1,
        sum(isinstance(operator, _MEMORY_CONSUMERS) for operator in operators)
        + sum(isinstance(o, op.Join) and o.keeps_keys_together for o in operators)
        + any(isinstance(written_by, op.Sort) for written_by in sorted_inputs),
    )
    task.compiled, task.may_compile = program.compiled, program.may_compile
    task.offload = program.offload
    task.stage_cache["program"] = program
    devices.take_priority(task)
    return _lazily(_open, task, program, program.sink, 0, task.partition)


def _open(task: Task, program: Program, reader: Reader, position: int, partition: int) -> Stream:
    """Opens one operator. Steps are gathered across unions, so they fuse and chains do not nest."""
    backwards: list[Step] = []
    last = position
    is_drained = program.compiled and program.is_drained(position)
    while isinstance(operator := program.entries[position][0], op.Pipeline | op.Union):
        if isinstance(operator, op.Pipeline):
            backwards += (_bound(s, task, partition) for s in reversed(operator.steps.load()))
        [(position, partition)] = program.inputs(position, partition)
    reads = program.inputs(position, partition)
    inputs = [_lazily(_open, task, program, operator, *read) for read in reads]
    if isinstance(operator, op.Join) and task.may_compile and not task.compiled:  # noqa: SIM102
        # Reading stored rows ahead runs no function of the user's.
        if all(isinstance(program.entries[at][0], ReadStored) for at, _ in reads):
            inputs = join_size.in_columns_if_large(task, inputs)
    steps = backwards[::-1]
    if isinstance(operator, op.Coalesce) and ("rows", reads[0][0]) in task.states:
        inputs = [_lazily(_coalesced, task, program, operator if steps else reader, reads)]
    if state := task.states.get(("join", position)):
        from .incremental import joins

        assert isinstance(state, JoinState) and isinstance(operator, op.Aggregate)
        return joins.run(task, state, program, operator, inputs[0])
    if resumed := _of_changed_groups(task, program, position, steps):
        done, stream = resumed
    else:
        done, stream = 0, _operate(task, operator, inputs, position, partition)
    earlier, steps = steps[:done], steps[done:]
    cached = (
        task.cached.get((operator.stage, partition)) if isinstance(operator, ReadStored) else None
    )
    plainly = partial(pipeline.run, task, steps, is_drained=is_drained, reader=reader)
    return _by_row(
        task, last, steps, stream, reader, partial(plainly, cached=cached, earlier=earlier)
    )


def _coalesced(
    task: Task, program: Program, reader: Reader, reads: list[tuple[int, int]]
) -> Stream:
    """Runs a pipeline once on all the partitions that are read of it, as the task has one state."""
    last = position = reads[0][0]
    steps: list[Step] = []
    while isinstance(operator := program.entries[position][0], op.Pipeline):
        steps[:0] = (_bound(step, task, task.partition) for step in operator.steps.load())
        [position] = program.entries[position][1]
    parts = (_open(task, program, None, position, partition) for _, partition in reads)
    plainly = partial(pipeline.run, task, steps, is_drained=program.is_drained(last), reader=reader)
    return _by_row(task, last, steps, chain.from_iterable(parts), reader, plainly)


def _by_row(
    task: Task,
    position: int,
    steps: list[Step],
    stream: Stream,
    reader: Reader,
    plainly: Callable[[Stream], Stream],
) -> Stream:
    """Runs the steps only on new rows, if the task has a state for them, and else `plainly`."""
    state = task.states.get(("rows", position))
    own = [step for step in steps if step.kind is not Kind.AS_PAIR] if state else []
    if not own or not tiering.may_prove_slow(own) or devices.may_offload(task):
        return plainly(stream)
    from .incremental import rows

    assert isinstance(state, StepState)
    return rows.run(task, state, steps, stream, reader, plainly)


def _of_changed_groups(
    task: Task, program: Program, position: int, steps: list[Step]
) -> tuple[int, Stream] | None:
    """Returns how many steps a grouping's state stands for, and their rows, if it has one."""
    if not (state := task.states.get(("groups", position))):
        return None
    from .incremental import groups

    operator, parents = program.entries[position]
    reads: list[Any] = [program.entries[parent][0] for parent in parents]
    assert isinstance(state, GroupState) and isinstance(operator, op.Group)
    shuffles = [read.stage for read in reads]
    made = groups.run(task, state, shuffles, operator.cogroup, steps[: state.steps])
    return None if made is None else (state.steps, made)


def _lazily(opener: Callable[..., Stream], *arguments: Any) -> Stream:
    yield from opener(*arguments)


def _bound(step: Step, task: Task, partition: int) -> Step:
    if step.kind is Kind.PARTITION and not step.takes_batches:
        return replace(step, function=partial(step.function, partition))
    if step.kind is Kind.AS_PAIR:
        return replace(step, function=partial(step.function, task.warn, step.site))
    return step


def _operate(
    task: Task, operator: op.Operator, inputs: list[Stream], position: int, partition: int
) -> Stream:
    match operator:
        case ReadSplit():
            stream: Stream = pickle.loads(task.splits[position, partition]).read(task)
            return stream
        case ReadStored():
            return _read_stored(task, operator, partition)
        case op.Aggregate(partial=True) if task.exact_only:
            pairs = exactness.probed(task, inputs[0], are_pairs=True)
            return exactness.checked_totals(aggregate.aggregate(task, operator, pairs))
        case op.Aggregate():
            return aggregate.aggregate(task, operator, inputs[0])
        case op.Group():
            return group.group(task, inputs, operator.cogroup)
        case op.Join():
            return join.join(task, operator, *inputs)
        case op.SortWithin():
            return sorting.sort_within(task, inputs[0], operator.ascending)
        case op.Append() | op.Coalesce():
            return chain.from_iterable(inputs)
        case op.Zip():
            task.reads_ahead = True
            return iter([_zip(*map(flatten, inputs))])
        case op.Relational():
            return operator.function.load()(task, partition, inputs)
        case op.Cartesian():
            return join.cartesian(task, *inputs)
    raise AssertionError(f"{operator} cannot be run")


def _read_stored(task: Task, read: ReadStored, partition: int) -> Stream:
    match read.written_by:
        case op.Cache():
            return task.cached[read.stage, partition].chunks(0)
        case op.Sort() as sort:
            return sorting.read_sorted(task, read.stage, sort, partition)
        case op.RoundRobin() as dealt:
            return reading.even_share(task, read.stage, dealt, partition)
    is_table = isinstance(read.written_by, op.Exchange)
    return reading.reader(task, read.stage, is_table).chunks(partition)


def _zip(left: Iterable[Any], right: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    missing = object()
    for pair in zip_longest(left, right, fillvalue=missing):
        if pair[0] is missing or pair[1] is missing:
            raise ValueError("zip needs the same number of rows in each partition of both RDDs")
        yield pair
