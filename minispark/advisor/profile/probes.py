"""Measures each task of a sample run, from inside its executor."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ...batch import Batch, Chunk, Stream, slices
from ...compiler import tiering
from ...executor import exactness, main, pipeline, stage_runner
from ...executor.task import Task
from ...plan import operators as op
from ...plan.program import Program
from ...plan.steps import Step
from ...rpc import Message
from ...serialization import Payload
from ...util.sizeof import size_of_items
from . import measurements
from .key_sketch import KeySketch
from .measurements import OUTPUT, SINK, RowFlow, TaskRun
from .patches import around
from .resource_usage import busy_seconds, peak_bytes
from .sandbox import store_proxy

# The driver sets this property to the factor by which the real run has more rows.
SCALE_PROPERTY = "spark.minispark.sampleScale"
_BUFFERING = (op.Aggregate, op.Group, op.Join, op.SortWithin, op.Cartesian)
_OBJECT_BYTES = 80
_LIBRARY_MODULES = 8

_run = TaskRun(0, 0, 0, 0)
_patience: float | None = None


def install() -> None:
    store_proxy.install()
    around(main.Executor, "_run", _measured)
    around(main.Executor, "_drain", _drained)
    around(stage_runner, "_operate", _operated)
    around(pipeline, "_whole_partition", _kept)
    around(exactness, "are_exact", _noting_inexact)
    around(exactness, "has_exact_values", _noting_inexact)


def took(name: str, rows: int) -> None:
    _run.taken[name] = _run.taken.get(name, 0) + rows


def shortened(name: str) -> None:
    if name not in _run.shortened:
        _run.shortened.add(name)
        measurements.write(_run)  # The task may yet fail.


def discount(seconds: float) -> None:
    """Subtract from this task's time some seconds that the real run will not spend."""
    _run.seconds -= seconds


def _measured(real: Callable[..., Message], self: Any, task: Task, order: Message) -> Message:
    global _run
    _run = run = TaskRun(self._stage["id"], task.partition, os.getpid(), time.time())
    measurements.write(run)
    task.exact_only = bool(task.splits)
    _hasten_native_code(float(order["properties"].get(SCALE_PROPERTY, 1)))
    began, modules = busy_seconds(), len(sys.modules)
    reply = real(self, task, order)
    run.seconds = max(run.seconds + busy_seconds() - began, 0)
    run.is_done, run.is_cold = True, len(sys.modules) >= modules + _LIBRARY_MODULES
    run.peak_bytes, run.holders = peak_bytes(), task.memory_consumers
    run.written_bytes = reply["summary"].index_offset if "summary" in reply else 0
    run.result_bytes = task.result_bytes
    run.is_compiled = task.metrics["rows_compiled"] > task.metrics["rows_interpreted"]
    measurements.write(run)
    return reply


def _noting_inexact(real: Callable[..., bool], totals: object) -> bool:
    """Record an inexact aggregate but go on, to be measured. A real task would give up here."""
    _run.is_inexact = _run.is_inexact or not real(totals)
    return True


def _hasten_native_code(scale: float) -> None:
    """Use Numba sooner, so that a loop that it will compile in the real run is measured so."""
    global _patience
    if "minispark.compiler.jit.numba_backend" in sys.modules:
        _patience = _patience or tiering.JIT_AFTER_SECONDS
        tiering.JIT_AFTER_SECONDS = max(_patience / scale, _patience / 50)


def _drained(
    real: Callable[..., Message], self: Any, task: Task, program: Program, stream: Stream, name: str
) -> Message:
    sink = program.sink
    # Rows may be computed early only if the sink is going to read all of them anyway.
    is_read = not isinstance(sink, Payload) or type(sink.load()).__name__ in ("Collect", "Save")
    metered = _metered(stream, SINK, isinstance(sink, op.Shuffle), is_read)
    return real(self, task, program, metered, name)


def _operated(
    real: Callable[..., Stream],
    task: Task,
    operator: op.Operator,
    inputs: list[Stream],
    position: int,
    partition: int,
) -> Stream:
    if not isinstance(operator, _BUFFERING):
        stream = real(task, operator, inputs, position, partition)
        return _metered(stream, (position, OUTPUT), False, False)
    folds = isinstance(operator, op.Aggregate)
    inputs = [_metered(s, (position, side), False, not folds) for side, s in enumerate(inputs)]
    stream = real(task, operator, inputs, position, partition)
    is_partial = isinstance(operator, op.Aggregate) and operator.partial
    return _metered(stream, (position, OUTPUT), is_partial, folds)


def _metered(stream: Stream, point: tuple[int, int], has_keys: bool, may_compute: bool) -> Stream:
    flow = _run.flows.setdefault(point, RowFlow(keys=KeySketch() if has_keys else None))
    for chunk in stream:
        is_lazy = not isinstance(chunk, Batch | list)
        for piece in (rows for rows, _ in slices(chunk)) if is_lazy and may_compute else [chunk]:
            began = busy_seconds()
            # If rows cannot be measured or hashed, the operator reports that itself.
            with contextlib.suppress(Exception):
                _count_rows(flow, piece)
            discount(busy_seconds() - began)
            yield piece
            del piece
        del chunk


def _count_rows(flow: RowFlow, chunk: Chunk) -> None:
    if not isinstance(chunk, Batch | list) or not len(chunk):
        return
    flow.rows += len(chunk)
    if (column := pipeline.as_column(chunk)) is not None:
        few = column.take(slice(0, 8)).packed().rows()
        flow.column_bytes += column.packed().nbytes
        flow.unpacked_bytes += (size_of_items(few) // len(few) + 8) * len(chunk)
        _run.is_numeric = _run.is_numeric or _is_numeric(few[0])
        if flow.keys:
            from ...columnar.equality import as_pairs

            if pairs := as_pairs(column):
                flow.keys.add_column(pairs.fields[0])
    elif isinstance(chunk, list):
        size = size_of_items(chunk) + 8 * len(chunk)
        flow.object_bytes += size
        flow.unpacked_bytes += size
        if flow.keys:
            flow.keys.add_keys(row[0] for row in chunk)


def _is_numeric(row: object) -> bool:
    if isinstance(row, tuple):
        return all(map(_is_numeric, row))
    return isinstance(row, int | float) or type(row).__module__ == "numpy"


def _kept(real: Callable[..., Stream], task: Task, steps: Sequence[Step], stream: Stream) -> Stream:
    def watched() -> Iterator[Chunk]:
        before = sys.getallocatedblocks()
        yield from stream
        _run.kept_bytes += max(sys.getallocatedblocks() - before, 0) * _OBJECT_BYTES

    return real(task, steps, watched())
