"""Collects an RDD as one Arrow table in a single job, for `toArrow` and `toPandas`.

Each task makes batches of whatever types fit its rows. The driver then chooses the types of the
whole table, and rebuilds only the columns that have other types.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from ...batch import Stream
from .arrow_types import arrow_schema
from .batches import TablePart, table_parts
from .column_layout import column_layout
from .inference import InferredType
from .schema import Schema
from .to_arrow import build_batch


def to_parts(stream: Stream) -> Iterator[TablePart]:
    return (_in_arrow(*part) for part in table_parts(stream))


def _in_arrow(inferred: InferredType, rows: pa.RecordBatch | list[Any]) -> TablePart:
    """If Arrow would change the rows, they stay rows, so that the driver can warn or fail."""
    if not isinstance(rows, list):
        return inferred, rows
    warnings: list[str] = []
    try:
        layout = column_layout([inferred], None, lambda _: None)
        batch = build_batch(rows, layout, arrow_schema(layout, warnings.append))
    except (TypeError, ValueError):
        return inferred, rows
    return inferred, rows if warnings else batch


def to_table(
    parts: Sequence[TablePart], schema: Schema | None, warn: Callable[[str], None]
) -> pa.Table:
    layout = column_layout((inferred for inferred, _ in parts), schema, warn)
    final = arrow_schema(layout, warn)
    return pa.Table.from_batches([build_batch(data, layout, final) for _, data in parts], final)


def to_frame(table: pa.Table, pandas: Any) -> Any:
    """A column of ints or bools that has None gets pandas' nullable type, and so stays exact."""
    frame = table.to_pandas(integer_object_nulls=True, maps_as_pydicts="strict")
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count and (pa.types.is_integer(column.type) or column.type == pa.bool_()):
            frame[name] = pandas.array(frame[name].tolist())
    return frame
