"""Makes DataFrames of the driver's data, of RDDs and of tables of files."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ..rdd import RDD
from . import types as t
from .dataframe import DataFrame
from .ddl import parse_type
from .errors import IllegalArgumentException, PySparkTypeError, PySparkValueError
from .expressions.coercion import without_lengths
from .expressions.typed import Attribute
from .logical import nodes
from .physical.fragment import applied
from .runtime.batches import batch_of
from .table import Table
from .values import inference
from .values.to_arrow import from_rows

if TYPE_CHECKING:
    from .session import SparkSession

Schema = t.DataType | Sequence[str] | None

_ROWS_TO_INFER_FROM = 100


def of_data(
    session: SparkSession, data: Any, schema: Schema | str, ratio: float | None, verifies: bool
) -> DataFrame:
    if isinstance(data, DataFrame):
        raise PySparkTypeError("The data is a DataFrame already.", "INVALID_TYPE")
    schema = parse_type(schema) if isinstance(schema, str) else schema
    schema = without_lengths(schema) if isinstance(schema, t.DataType) else schema
    if isinstance(data, RDD):
        return _of_rdd(session, data, schema, ratio, verifies)
    zone, library = session._options.zone, type(data).__module__.partition(".")[0]
    if library == "numpy":
        data, library = _as_table(data), "pyarrow"
    if library not in ("pandas", "pyarrow"):
        rows = list(data)
        found, arrays = from_rows(rows, schema, verifies)
        return of_arrays(session, found, arrays, len(rows))
    from .values import conform, pandas

    if isinstance(schema, t.DataType) and not isinstance(schema, t.StructType):
        schema = t.StructType([t.StructField("value", schema)])
    convert = pandas.from_pandas if library == "pandas" else conform.from_table
    return of_arrays(session, *convert(data, schema, zone), len(data))


def _as_table(array: Any) -> pa.Table:
    if array.ndim not in (1, 2):
        raise PySparkValueError(
            "A NumPy array must have 1 or 2 dimensions.", "INVALID_NDARRAY_DIMENSION"
        )
    columns = [array] if array.ndim == 1 else list(array.T)
    names = ["value"] if len(columns) == 1 else [f"_{at + 1}" for at in range(len(columns))]
    return pa.table(list(map(pa.array, columns)), names)


def of_arrays(
    session: SparkSession, schema: t.StructType, arrays: Sequence[pa.Array], count: int
) -> DataFrame:
    partitions = session.sparkContext.defaultParallelism
    return DataFrame(
        nodes.LocalRows((), _columns(schema), batch_of(arrays, count), partitions), session
    )


def of_range(session: SparkSession, numbers: range, partitions: int | None) -> DataFrame:
    if partitions is not None and partitions < 1:
        raise IllegalArgumentException(f"numPartitions must be positive, not {partitions}")
    column = Attribute.of_field(t.StructField("id", t.LongType(), False))
    count = partitions or session.sparkContext.defaultParallelism
    return DataFrame(nodes.Range((), (column,), numbers, count), session)


def of_table(session: SparkSession, table: Table) -> DataFrame:
    positions = tuple(range(len(table.schema)))
    return DataFrame(nodes.Scan((), _columns(table.schema), table, positions), session)


def of_batches(session: SparkSession, rdd: RDD[Any], schema: t.StructType) -> DataFrame:
    plan = nodes.Batches((), _columns(schema), lambda: rdd, lambda: rdd._node.size.total, "RDD")
    return DataFrame(plan, session)


def _of_rdd(
    session: SparkSession, rdd: RDD[Any], schema: Schema, ratio: float | None, verifies: bool
) -> DataFrame:
    from .runtime.rows import FromRows

    are_values = isinstance(schema, t.DataType) and not isinstance(schema, t.StructType)
    if isinstance(schema, t.StructType):
        fields = schema
    elif isinstance(schema, t.DataType):
        fields = t.StructType([t.StructField("value", schema)])
    else:
        fields, verifies = _inferred(rdd, ratio), False
    batches = applied(FromRows(fields, verifies, are_values), "make columns", [rdd])
    # Dicts and objects are read by their own names, so other names are given afterwards.
    is_renamed = not isinstance(schema, t.DataType)
    return of_batches(session, batches, inference.renamed(fields, schema) if is_renamed else fields)  # type: ignore[arg-type]


def _inferred(rdd: RDD[Any], ratio: float | None) -> t.StructType:
    if ratio is not None:
        sample = rdd if ratio >= 0.99 else rdd.sample(False, float(ratio))
        kinds: RDD[Any] = sample.map(inference.infer_row)
        merged: t.StructType = kinds.reduce(inference.merge_types)
        return merged
    try:
        return inference.infer_schema_from_first(rdd.take(1))
    except PySparkValueError:  # Some field of the first row is None.
        return inference.infer_schema_from_first(rdd.take(_ROWS_TO_INFER_FROM))


def _columns(schema: t.StructType) -> tuple[Attribute, ...]:
    return tuple(map(Attribute.of_field, schema))
