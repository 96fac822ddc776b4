"""Turns a DataFrame's result into text cells, an Arrow table or a pandas frame."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from . import types as t
from .execution import Execution
from .expressions.build import Env
from .expressions.to_text import to_text
from .expressions.typed import Attribute
from .logical import nodes
from .logical.nodes import Plan
from .values.arrow_types import to_arrow_schema

if TYPE_CHECKING:
    from .session import SparkSession


def shown_cells(session: SparkSession, plan: Plan, count: int) -> list[list[str | None]]:
    return list(_cells(_as_texts(session, nodes.Limit((plan,), count)).collect()))


def all_cells(session: SparkSession, plan: Plan) -> Iterator[list[str | None]]:
    """Yield the cells of every row, fetching one partition at a time."""
    for batches in _as_texts(session, plan).partitions():
        yield from _cells(batches)


def _as_texts(session: SparkSession, plan: Plan) -> Execution:
    texts = [to_text(Env(session._options), column, is_shown=True) for column in plan.output]
    items = tuple((Attribute.of("", text), text) for text in texts)
    return Execution(session, nodes.Project((plan,), items))


def _cells(batches: Sequence[pa.RecordBatch]) -> Iterator[list[str | None]]:
    for batch in batches:
        columns = [column.to_pylist() for column in batch.columns]
        yield from ([column[at] for column in columns] for at in range(len(batch)))


def as_arrow(batches: Sequence[pa.RecordBatch], schema: t.StructType) -> pa.Table:
    fields = to_arrow_schema(schema)
    if not fields:
        return pa.Table.from_batches(batches, fields)
    columns = [
        pa.chunked_array([batch.column(at) for batch in batches], field.type)
        for at, field in enumerate(fields)
    ]
    return pa.Table.from_arrays(columns, schema=fields)


def as_pandas(batches: Sequence[pa.RecordBatch], schema: t.StructType, zone: str) -> Any:
    from .values.pandas import to_pandas

    return to_pandas(as_arrow(batches, schema).columns, schema, zone, sum(map(len, batches)))
