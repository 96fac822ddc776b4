"""Calls the program's own functions on batches. One that takes values goes through the compiler."""

from __future__ import annotations

import functools
import inspect
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ...batch import Batch, Chunk, Stream, rows_of
from ...columnar.arrow_compute import to_numpy
from ...executor import pipeline
from ...executor.task import Task
from ...plan.steps import Kind, Step
from .. import types as t
from ..errors import PySparkRuntimeError, PySparkTypeError
from ..logical.python_function import Calling, PythonFunction
from ..values import pandas
from ..values.arrow_types import to_arrow_type
from ..values.conform import conform
from ..values.from_arrow import array_to_python
from ..values.to_arrow import results_to_arrow
from .batches import as_stream, batch_of, batches_of, concatenated, rebatched
from .rows import as_array, as_columns


@dataclass(frozen=True)
class CallOnColumns:
    """Replaces each batch's last columns, which are the arguments, by the function's result."""

    function: PythonFunction
    kinds: tuple[t.DataType, ...]
    keywords: tuple[str, ...]
    zone: str
    batch_rows: int

    def __call__(self, task: Task, partition: int, inputs: Sequence[Stream]) -> Stream:
        code, batches = self.function.code.load(), batches_of(inputs[0])
        results: Iterator[tuple[pa.RecordBatch, pa.Array]]
        if self.function.calling is Calling.ROW:
            step = Step(
                Kind.MAP, _of_one_row(code, len(self.kinds), self.keywords), self.function.site
            )
            results = ((batch, self._on_rows(task, step, batch)) for batch in batches)
        elif self.function.calling is Calling.SERIES_ITERATOR:
            results = self._on_iterator(code, rebatched(batches, self.batch_rows))
        else:
            each = (
                self._on_groups if self.function.calling is Calling.AGGREGATE else self._on_series
            )
            results = ((batch, each(code, batch)) for batch in rebatched(batches, self.batch_rows))
        return as_stream(self._with_result(*pair) for pair in results)

    def _arguments(self, batch: pa.RecordBatch) -> list[pa.Array]:
        return list(batch.columns[batch.num_columns - len(self.kinds) :])

    def _with_result(self, batch: pa.RecordBatch, result: pa.Array) -> pa.RecordBatch:
        if len(result) != len(batch):
            raise _wrong_length(self.function, len(batch), len(result))
        return batch_of([*batch.columns[: batch.num_columns - len(self.kinds)], result], len(batch))

    def _on_rows(self, task: Task, step: Step, batch: pa.RecordBatch) -> pa.Array:
        arrays, is_single = self._arguments(batch), len(self.kinds) == 1 and not self.keywords
        chunk: Chunk
        if columns := as_columns(task, arrays, self.kinds):
            from ...columnar.column import TupleColumn

            chunk = columns[0] if is_single else TupleColumn(columns)
        else:
            lists = list(map(array_to_python, arrays, self.kinds))
            chunk = lists[0] if is_single else list(zip(*lists, strict=True)) or [()] * len(batch)
        parts = []
        for results in pipeline.run(task, [step], iter([chunk]), is_drained=True):
            array = as_array(results, self.function.returns) if isinstance(results, Batch) else None
            if array is None:
                values, task.cursor = list(rows_of(results)), None
                array = results_to_arrow(values, self.function.returns)
            parts.append(array)
        return parts[0] if len(parts) == 1 else pa.concat_arrays(parts)

    def _series(self, array: pa.Array, kind: t.DataType) -> Any:
        return (
            array if self.function.uses_arrow else pandas.series_from_arrow(array, kind, self.zone)
        )

    def _from_series(self, result: Any) -> pa.Array:
        if self.function.uses_arrow:
            return conform(result, self.function.returns, self.zone)
        return pandas.series_to_arrow(result, self.function.returns, self.zone)

    def _call(self, code: Callable[..., Any], values: Sequence[Any]) -> Any:
        cut = len(values) - len(self.keywords)
        return code(*values[:cut], **dict(zip(self.keywords, values[cut:], strict=True)))

    def _on_series(self, code: Callable[..., Any], batch: pa.RecordBatch) -> pa.Array:
        series = list(map(self._series, self._arguments(batch), self.kinds))
        return self._from_series(self._call(code, series))

    def _on_groups(self, code: Callable[..., Any], batch: pa.RecordBatch) -> pa.Array:
        """Each argument is an array that holds a group's values."""
        kinds = [kind.elementType for kind in self.kinds if isinstance(kind, t.ArrayType)]
        results = []
        for groups in zip(*self._arguments(batch), strict=True):
            arrays = (
                group.values if group.is_valid else pa.nulls(0, to_arrow_type(kind))
                for group, kind in zip(groups, kinds, strict=True)
            )
            results.append(self._call(code, list(map(self._series, arrays, kinds))))
        if self.function.uses_arrow:
            values = [each.as_py() if isinstance(each, pa.Scalar) else each for each in results]
            return results_to_arrow(values, self.function.returns)
        return self._from_series(pandas.library().Series(results))

    def _on_iterator(
        self, code: Callable[..., Any], batches: Iterator[pa.RecordBatch]
    ) -> Iterator[tuple[pa.RecordBatch, pa.Array]]:
        waiting = deque[pa.RecordBatch]()

        def arguments() -> Iterator[Any]:
            for batch in batches:
                waiting.append(batch)
                series = tuple(map(self._series, self._arguments(batch), self.kinds))
                yield series[0] if len(series) == 1 else series

        given = arguments()
        for result in map(self._from_series, code(given)):
            while len(result):
                if not waiting:
                    raise _wrong_length(self.function, 0, len(result))
                batch = waiting.popleft()
                if len(batch) > len(result):
                    waiting.appendleft(batch[len(result) :])
                yield batch[: len(result)], result[: len(batch)]
                result = result[len(batch) :]
        if waiting or next(given, None) is not None:
            raise _wrong_length(self.function, sum(map(len, waiting)), 0)


def _of_one_row(
    code: Callable[..., Any], count: int, keywords: Sequence[str]
) -> Callable[..., Any]:
    """Return a function of one value: the only argument, or else a tuple of them all."""
    if count == 1 and not keywords:
        return code
    cut = count - len(keywords)
    arguments = [f"row[{at}]" for at in range(cut)]
    if keywords:
        arguments.append(f"**dict(zip(keywords, row[{cut}:]))")
    # The compiler can follow a call whose arguments are written out.
    source = compile(f"lambda row: function({', '.join(arguments)})", "<minispark udf>", "eval")
    spread = eval(source, {"function": code, "keywords": keywords})
    return functools.update_wrapper(spread, code, ("__name__",), ())


def _wrong_length(function: PythonFunction, wanted: int, found: int) -> PySparkRuntimeError:
    return PySparkRuntimeError(
        f"{function.name} must return a value for each row that it is given; it returned {found} "
        f"where {wanted} were left",
        "RESULT_ROWS_MISMATCH",
    )


@dataclass(frozen=True)
class CallOnTables:
    """Gives a function a partition's batches, or each group as one table for each input.

    For groups, the rows are sorted by group. Their last columns are the keys, the input that they
    are from, and the number of their group.
    """

    function: PythonFunction
    inputs: tuple[t.StructType, ...]
    keys: tuple[t.DataType, ...]
    zone: str
    batch_rows: int

    def __call__(self, task: Task, partition: int, inputs: Sequence[Stream]) -> Stream:
        code, batches = self.function.code.load(), batches_of(inputs[0])
        if self.function.calling is Calling.GROUP:
            takes_key = len(inspect.getfullargspec(code).args) - inspect.ismethod(code) > len(
                self.inputs
            )
            results = (self._on_group(code, group, takes_key) for group in _groups(batches))
        else:
            parts = rebatched(batches, self.batch_rows)
            results = code(self._table(part.columns, self.inputs[0], len(part)) for part in parts)
        return as_stream(map(self._batch, results))

    def _table(self, arrays: Sequence[pa.Array], schema: t.StructType, count: int) -> Any:
        if self.function.uses_arrow:
            return pa.RecordBatch.from_arrays(arrays, schema.names)
        return pandas.frame_from_arrow(arrays, schema, self.zone, count)

    def _on_group(self, code: Callable[..., Any], group: pa.RecordBatch, takes_key: bool) -> Any:
        *columns, sides, _ = group.columns
        cut = int(np.searchsorted(to_numpy(sides, np.int32), 1))
        tables = []
        for schema, rows in zip(self.inputs, (slice(cut), slice(cut, None)), strict=False):
            own, columns = (
                [column[rows] for column in columns[: len(schema)]],
                columns[len(schema) :],
            )
            table = self._table(own, schema, len(sides[rows]))
            tables.append(pa.Table.from_batches([table]) if self.function.uses_arrow else table)
        if not takes_key:
            return code(*tables)
        key = tuple(
            column[0]
            if self.function.uses_arrow
            else pandas.series_from_arrow(column[:1], kind, self.zone).iloc[0]
            for column, kind in zip(columns, self.keys, strict=True)
        )
        return code(key, *tables)

    def _batch(self, result: Any) -> pa.RecordBatch:
        schema = self.function.returns
        assert isinstance(schema, t.StructType)
        wanted = (
            (pa.RecordBatch, pa.Table) if self.function.uses_arrow else pandas.library().DataFrame
        )
        if not isinstance(result, wanted):
            name = "an Arrow table" if self.function.uses_arrow else "a pandas DataFrame"
            raise PySparkTypeError(
                f"{self.function.name} must give {name}, not {type(result).__name__}",
                "UDF_RETURN_TYPE",
            )
        if not self.function.uses_arrow:
            return batch_of(pandas.frame_to_arrow(result, schema, self.zone), len(result))
        is_named = sorted(result.schema.names) == sorted(schema.names)
        if not is_named and (
            self.function.calling is Calling.GROUP or result.num_columns != len(schema)
        ):
            raise PySparkRuntimeError(
                f"{self.function.name} gave the columns {result.schema.names}, and its schema has "
                f"{schema.names}",
                "RESULT_COLUMN_NAMES_MISMATCH",
            )
        arrays = [
            conform(result.column(field.name if is_named else at), field.dataType, self.zone)
            for at, field in enumerate(schema)
        ]
        return batch_of(arrays, result.num_rows)


def _groups(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    held: list[pa.RecordBatch] = []
    last = None
    for batch in batches:
        numbers = to_numpy(batch.columns[-1], np.int64)
        starts = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist()]
        for start, end in zip(starts, [*starts[1:], len(batch)], strict=True):
            if held and numbers[start] != last:
                yield concatenated(held)
                held = []
            held.append(batch[start:end])
            last = numbers[start]
    if held:
        yield concatenated(held)
