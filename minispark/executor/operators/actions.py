"""Runs the action at the end of a job's last stage, which makes a result of the partition."""

from __future__ import annotations

import functools
import heapq
import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, count, islice
from operator import itemgetter
from typing import IO, TYPE_CHECKING, Any

from ...batch import Batch, Stream, TextBlock, flatten, pieces, rows_of, slices
from ...plan import actions as action
from ...plan.steps import Combiner
from ...serialization import describe, dumps_rows
from .. import exactness
from ..pipeline import as_column, interpreted, why_in_python
from ..results import check_size
from ..task import Task

if TYPE_CHECKING:
    from ...compiler.vector.hash_aggregate import ColumnFold

_NOTHING = object()
_UNMEASURED_BYTES = 16 << 20


def run(task: Task, what: action.Action, stream: Stream) -> Any:
    """A result that may be large is a generator of its pieces."""
    match what:
        case action.Collect():
            return _collect(task, stream)
        case action.Count():
            lengths = (len(c) if isinstance(c, Batch | list) else _length(c) for c in stream)
            task.rows_written = sum(lengths)
            return task.rows_written
        case action.Take(limit):
            return _take(task, stream, limit)
        case action.Materialize():
            return None
        case action.Sum():
            return exactness.checked_total(task, _sum(task, exactness.probed(task, stream)))
        case action.Fold(combiner):
            values = exactness.probed(task, stream) if combiner.is_reduction else stream
            return exactness.checked_total(task, _fold(task, combiner, values))
        case action.Top():
            return _top(task, what, stream)
        case action.Apply(function):
            return function(interpreted(task, stream))
        case action.Consume(consume):
            return consume(stream)
        case action.Save(folder, write, division) if write and division:
            stream = _counted(task, stream)
            return division.save(folder, write, stream, task.partition, task.attempt, task.folder)
        case action.Save(folder, write):
            with folder.open_part(task.partition, task.attempt) as out:
                if write is None:
                    _write_lines(out, _counted(task, stream))
                else:
                    write(out, _counted(task, stream))
            return folder.part_name(task.partition, task.attempt)
    raise AssertionError(f"{what} cannot be run")


def _collect(task: Task, stream: Stream) -> Iterator[Iterable[Any]]:
    for piece in pieces(stream):
        task.rows_written += len(piece)
        yield rows_of(piece)


def _take(task: Task, stream: Stream, limit: int) -> list[Any]:
    rows: list[Any] = []
    estimate = size = measured = 0
    for some, more in slices(islice(flatten(stream), limit)):
        rows += some
        # An estimate may be far too high, so it only decides when to measure.
        if (estimate := estimate + more) > _UNMEASURED_BYTES:
            size, measured, estimate = size + len(dumps_rows(rows[measured:])), len(rows), 0
            check_size(task, size)
    task.rows_written = len(rows)
    return rows


def _counted(task: Task, stream: Stream) -> Stream:
    for chunk in stream:
        if isinstance(chunk, Batch | list):
            task.rows_written += len(chunk)
            yield chunk
        else:
            numbers = count()
            yield map(itemgetter(0), zip(chunk, numbers, strict=False))
            task.rows_written += next(numbers)


def _length(rows: Any) -> int:
    return sum(1 for _ in rows)


def _sum(task: Task, stream: Stream) -> Any:
    """Sums the rows in one call of the built-in `sum`, so floats round as in the Python lane."""

    def terms() -> Iterator[Any]:
        # A column of ints may be added up beforehand only while the total is a small int: `sum`
        # rounds each int that follows a float, and stops compensating once a total has overflowed.
        bound: float = 0
        for chunk in stream:
            if (column := as_column(chunk)) is None:
                bound = math.inf
                yield task.interpret(chunk)
                continue
            from ...compiler.vector.hash_aggregate import holds_only_numbers, integer_sum

            total, size = integer_sum(column) or (0, math.inf)
            bound += size
            if bound < 2**63:
                yield [total]
            else:
                yield column.rows() if holds_only_numbers(column) else task.interpret(column)

    return sum(chain.from_iterable(terms()))


def _fold(task: Task, combiner: Combiner, stream: Stream) -> list[Any]:
    add = combiner.add
    total = _NOTHING if combiner.zero is None else combiner.zero.load()
    in_bulk = functools.cache(lambda: _column_fold(task, add))
    lane = "python", why_in_python(task)
    for chunk in stream:
        column = as_column(chunk)
        folder = None if column is None else in_bulk()
        if (
            folder
            and column
            and (folded := folder.fold([] if total is _NOTHING else [total], column))
        ):
            [total], lane = folded, ("compiled", "")
            continue
        if column and not folder:
            lane = "python", "it is not a sum, a concatenation or a choice, or a tuple of those"
        rows = iter(task.interpret(chunk))
        if total is _NOTHING:
            total = next(rows, _NOTHING)
        for row in rows:
            total = add(total, row)
    task.lanes.setdefault(f"fold with {describe(add)}", lane)
    return [] if total is _NOTHING else [total]


def _column_fold(task: Task, function: Callable[[Any, Any], Any]) -> ColumnFold | None:
    from ...compiler.ir import NotCompiled
    from ...compiler.vector.hash_aggregate import ColumnFold
    from ..side_effects import reads_changing_state

    try:
        return None if reads_changing_state(task, function, 2) else ColumnFold(function)
    except NotCompiled:
        return None


def _top(task: Task, top: action.Top, stream: Stream) -> list[Any]:
    def candidates() -> Stream:
        for chunk in stream:
            if (column := as_column(chunk)) is not None:
                from ...compiler.vector.apply import top_candidates
                from ..side_effects import reads_changing_state

                if not reads_changing_state(task, top.key, 1):
                    chunk = top_candidates(column, top.limit, top.key, top.largest)
            yield chunk

    select = heapq.nlargest if top.largest else heapq.nsmallest
    rows = chain.from_iterable(map(task.interpret, candidates()))
    return select(top.limit, rows, key=exactness.checked_key(task, top.key))


def _write_lines(out: IO[bytes], stream: Stream) -> None:
    for chunk in stream:
        text = chunk.data if isinstance(chunk, TextBlock) else None
        if (column := as_column(chunk)) is not None:
            from ...compiler.vector.kernels.formatting import as_lines

            text = as_lines(column)
        if text is not None:
            out.write(text)
            continue
        for rows, _ in slices(chunk):
            if set(map(type, rows)) == {str}:
                out.write(_utf8("\n".join(rows)) + b"\n")
            else:
                lines = (row if isinstance(row, bytes) else _utf8(str(row)) for row in rows)
                out.write(b"\n".join(lines) + b"\n")


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
