"""Runs the numeric steps of a stage on a GPU, and the steps before and after them on the CPU."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain

from ..batch import Batch, Chunk, Stream
from ..columnar.column import Column, TupleColumn
from ..columnar.convert import to_column
from ..columnar.guards import Fallback
from ..columnar.union import concatenate
from ..compiler.jit.codegen import Unsupported
from ..compiler.planner import CompiledStep
from ..executor.rebatch import buffered
from ..executor.row_steps import note
from ..executor.task import Reader, Task
from ..plan.steps import Step
from ..shuffle.blocks import Block
from ..shuffle.fetch import StoredFile
from . import placement
from .backend import DeviceBackend, is_numeric, moved
from .cost_estimate import BATCH_BYTES
from .device_cache import CacheKey, key_of, resident
from .operators import vector_interpreter
from .operators.aggregate import PartialAggregate
from .operators.fused_kernel import FusedKernel
from .runner import DeviceBatch, DeviceRunner, DeviceWork

OnCpu = Callable[[slice, Stream], Stream]
"""Runs some of the steps in the CPU's lanes."""

_CPU_BATCH_BYTES = 1 << 20


def run(
    task: Task,
    steps: Sequence[Step],
    choices: Sequence[CompiledStep | str],
    stream: Stream,
    on_cpu: OnCpu,
    cached: StoredFile | None,
    reader: Reader,
) -> Stream:
    section = placement.section_of(choices, reader, only_exact=task.offload.device == "auto")
    if section is None:
        return on_cpu(slice(None), stream)
    cached = None if section.start else cached
    decision = placement.decide(
        task.offload, section.operations, bool(cached), not section.aggregate
    )
    if not decision.is_wanted:
        for step in steps[section.start : section.stop]:
            if task.lanes.get(step.name) == ("compiled", ""):
                note(task, step, "compiled", f"on a GPU {decision.reason}")
        return on_cpu(slice(None), stream)
    section_runner = _SectionRunner(task, steps, choices, section, on_cpu)
    stream = section_runner.run(on_cpu(slice(section.start), stream), cached)
    return on_cpu(slice(section.stop, None), stream)


def compute(
    steps: Sequence[CompiledStep],
    aggregate: PartialAggregate | None,
    backend: DeviceBackend,
    rows: Column,
) -> Column:
    """Applies the steps to rows on the device, and returns the results or totals on the host.

    Raises Fallback if the CPU must replay the batch.
    """
    try:
        kernel = FusedKernel(backend, steps, rows)
    except Unsupported:
        rows = vector_interpreter.apply_steps(backend, steps, rows)
    else:
        if aggregate and (totals := kernel.totals(aggregate)) is not None:
            return aggregate.checked(totals)
        rows, is_on_device = kernel.rows() if steps else (rows, True)
        if not is_on_device:
            return rows
    if aggregate:
        with contextlib.suppress(Fallback):  # The CPU can still fold the rows.
            return aggregate.checked(moved(aggregate.totals(backend.xp, rows), backend.download))
    return moved(rows, backend.download)


class _SectionRunner:
    def __init__(
        self,
        task: Task,
        steps: Sequence[Step],
        choices: Sequence[CompiledStep | str],
        section: placement.Section,
        on_cpu: OnCpu,
    ) -> None:
        self._task = task
        self._steps = steps
        self._choices = choices
        self._section = section
        self._on_cpu = on_cpu
        self._start = section.start
        self._batch_bytes = min(BATCH_BYTES, task.memory // 16)

    def run(self, stream: Stream, cached: StoredFile | None) -> Stream:
        task, section, has_numbers = self._task, self._section, True
        groups = list(self._groups(cached.index.blocks)) if cached else []
        if not (cached and groups and resident.find(key_of(task, cached, tuple(groups[0])))):
            stream, has_numbers = self._from_first_numbers(stream)
        own = slice(self._start, section.stop)
        cached = None if self._start else cached
        steps = [step for step in self._choices[own] if isinstance(step, CompiledStep)]
        operations = placement.operations_of(steps, section.aggregate)
        decision = placement.decide(task.offload, operations, bool(cached), not section.aggregate)
        has_work = steps or (section.aggregate and section.aggregate.rule)
        if not (has_numbers and has_work and decision.is_wanted):
            yield from self._on_cpu(own, stream)
            return
        name = tuple(step.name for step in self._steps[own]), bool(section.aggregate)
        on_device = partial(compute, steps, section.aggregate)
        work = DeviceWork(on_device, self._replay, operations, name=name)
        runner = DeviceRunner(task, work, is_wanted=True, cached=cached)
        if cached:
            for group in groups:
                yield from self._served(runner, self._read(cached, group))
        else:
            yield from self._served(
                runner, map(_as_device_batch, _gathered(stream, self._batch_bytes))
            )
        if runner.device_rows:
            # Rows that came through earlier steps have been counted there.
            task.metrics["rows_compiled"] += 0 if self._start else runner.device_rows
            for step in self._steps[own]:
                note(task, step, "gpu", decision.reason)
            if section.aggregate:
                task.lanes[section.aggregate.name] = "gpu", decision.reason

    def _served(self, runner: DeviceRunner, items: Iterator[DeviceBatch | Chunk]) -> Stream:
        for item in items:
            if not isinstance(item, DeviceBatch):
                yield from self._on_cpu(slice(self._start, self._section.stop), iter([item]))
            elif placement.is_too_small(self._task.offload, item.nbytes):
                yield from self._replay(item.on_host)
            else:
                yield from chain.from_iterable(map(in_cpu_batches, runner.serve(item)))

    def _from_first_numbers(self, stream: Stream) -> tuple[Stream, bool]:
        """Runs steps on the CPU until the rows are numbers, as `float(x)` may be given text."""
        while True:
            stream = (c for c in buffered(self._task, stream) if not _is_empty(c))
            if (first := next(stream, None)) is None:
                return stream, False
            stream = chain([first], stream)
            has_numbers = _numbers_of(first[:1] if isinstance(first, list) else first) is not None
            if has_numbers or self._start == self._section.stop:
                return stream, has_numbers
            stream = self._on_cpu(slice(self._start, self._start + 1), stream)
            self._start += 1

    def _replay(self, rows: Column) -> Stream:
        return self._on_cpu(slice(self._start, self._section.stop), in_cpu_batches(rows))

    def _groups(self, blocks: Sequence[Block]) -> Iterator[list[Block]]:
        group: list[Block] = []
        for block in blocks:
            if group and block.offset + block.length - group[0].offset > self._batch_bytes:
                yield group
                group = []
            group.append(block)
        yield from [group] if group else ()

    def _read(self, file: StoredFile, blocks: list[Block]) -> Iterator[DeviceBatch | Chunk]:
        def load() -> list[Chunk]:
            return list(_gathered(file.load_all(blocks), float("inf")))

        def only(chunks: list[Chunk]) -> Column:
            [column] = chunks
            assert isinstance(column, Column)
            return column

        key = key_of(self._task, file, tuple(blocks))
        if resident.find(key) is not None:
            yield DeviceBatch(lambda: only(load()), key)
        else:
            chunks = load()
            yield from (
                _as_device_batch(chunk, key if len(chunks) == 1 else None) for chunk in chunks
            )


def _as_device_batch(chunk: Chunk, key: CacheKey | None = None) -> DeviceBatch | Chunk:
    return (
        DeviceBatch(lambda: chunk, key)
        if isinstance(chunk, Column) and is_numeric(chunk)
        else chunk
    )


def _is_empty(chunk: Chunk) -> bool:
    return isinstance(chunk, Batch | list) and not len(chunk)


def _numbers_of(chunk: Chunk) -> Column | None:
    column = to_column(chunk) if isinstance(chunk, Batch | list) and len(chunk) else None
    return column if column is not None and is_numeric(column) else None


def _layout(column: Column) -> object:
    fields = column.fields if isinstance(column, TupleColumn) else ()
    return column.kind, *map(_layout, fields)


def _gathered(stream: Stream, most_bytes: float) -> Stream:
    """Joins neighbouring chunks of numbers that have one layout. Other chunks pass unchanged."""
    held: list[Column] = []
    size = 0
    try:
        for chunk in stream:
            column = _numbers_of(chunk)
            if held and (
                column is None or size >= most_bytes or _layout(column) != _layout(held[0])
            ):
                batch, held, size = concatenate(held), [], 0
                yield batch
            if column is None:
                yield chunk
            else:
                held.append(column)
                size += column.nbytes
    except Exception:  # The earlier rows go first, as they may raise an earlier error.
        yield from [concatenate(held)] if held else ()
        raise
    yield from [concatenate(held)] if held else ()


def in_cpu_batches(chunk: Chunk) -> Stream:
    if not isinstance(chunk, Column):
        return iter([chunk])
    return chunk.slices(max(1, len(chunk) * _CPU_BATCH_BYTES // max(1, chunk.nbytes)))
