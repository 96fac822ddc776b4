"""Converts between Arrow columns and pandas, with PySpark's dtypes.

Instants are naive in pandas, and stand in the session's zone.
"""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import pyarrow as pa

from .. import types as t
from ..errors import PySparkImportError, PySparkRuntimeError, PySparkTypeError, PySparkValueError
from .arrow_types import from_arrow_type, to_arrow_type
from .buffers import structs
from .conform import conform, map_leaves
from .encoder import null_error
from .inference import length_mismatch
from .to_arrow import from_rows


def library() -> Any:
    try:
        return import_module("pandas")
    except ImportError:
        raise PySparkImportError(
            "this needs pandas: run `pip install pandas`", "PACKAGE_NOT_INSTALLED"
        ) from None


def from_pandas(
    frame: Any, schema: t.StructType | Sequence[str] | None, session_zone: str
) -> tuple[t.StructType, list[pa.Array]]:
    """Do what `createDataFrame` does with a frame. Columns are matched by position."""
    if schema is None:
        schema = list(map(str, frame.columns))
    columns = [series for _, series in frame.items()]
    if len(schema) != len(columns):
        raise length_mismatch(len(schema), len(columns))
    if len(frame):
        try:
            return _by_columns(columns, schema, session_zone)
        except (pa.ArrowException, TypeError, ValueError, OverflowError):
            pass  # PySpark then goes by rows, where numbers may fill a column of strings.
    values = [_python_values(series, session_zone) for series in columns]
    return from_rows(list(zip(*values, strict=True)), schema)


def to_pandas(
    columns: Sequence[pa.Array | pa.ChunkedArray],
    schema: t.StructType,
    session_zone: str,
    count: int = 0,
) -> Any:
    """Make the frame of `toPandas`. `count` gives the number of rows where there are no columns."""
    series = [_series(c, f.dataType, session_zone) for c, f in zip(columns, schema, strict=True)]
    return _frame(series, schema.names, count)


def series_from_arrow(array: pa.Array | pa.ChunkedArray, type: t.DataType, zone: str) -> Any:
    """Make an argument of a pandas UDF: a Series, or a DataFrame for a struct."""
    if isinstance(type, t.StructType):
        return frame_from_arrow(array.flatten(), type, zone, len(array))
    return _in_nanoseconds(_series(array, type, zone))


def frame_from_arrow(
    columns: Sequence[pa.Array | pa.ChunkedArray], schema: t.StructType, zone: str, count: int = 0
) -> Any:
    """Make the argument of a function of `applyInPandas` or `mapInPandas`."""
    series = [_series(c, f.dataType, zone) for c, f in zip(columns, schema, strict=True)]
    return _frame(list(map(_in_nanoseconds, series)), schema.names, count)


def series_to_arrow(series_or_frame: Any, type: t.DataType, zone: str) -> pa.Array:
    """Convert the result of a pandas UDF: a Series, or a DataFrame for a struct."""
    pandas, result = library(), series_or_frame
    if isinstance(type, t.StructType) and isinstance(result, pandas.DataFrame):
        return structs(to_arrow_type(type), frame_to_arrow(result, type, zone), len(result), None)
    if not isinstance(result, pandas.Series):
        wanted = "pandas.DataFrame" if isinstance(type, t.StructType) else "pandas.Series"
        raise _wrong_result(wanted, result)
    try:
        try:
            return _array(result, type, zone)
        except pa.ArrowInvalid:
            return conform(pa.Array.from_pandas(result), type, zone)
    except (pa.ArrowException, TypeError, ValueError) as error:
        failure = PySparkTypeError if isinstance(error, TypeError) else PySparkValueError
        named = "" if result.name is None else f" {result.name!r}"
        raise failure(
            f"the Series{named} of {result.dtype} is not of its declared type, {type!r}: {error}"
        ) from None


def frame_to_arrow(frame: Any, schema: t.StructType, zone: str) -> list[pa.Array]:
    """Convert a frame that a function returned, matching its columns by name if they have names."""
    if not isinstance(frame, library().DataFrame):
        raise _wrong_result("pandas.DataFrame", frame)
    if frame.shape == (0, 0):
        return [pa.nulls(0, to_arrow_type(field.dataType)) for field in schema]
    labels = list(frame.columns)
    if any(isinstance(label, str) for label in labels):
        missing = [name for name in schema.names if name not in labels]
        extra = [label for label in labels if label not in schema.names]
        if missing or extra:
            raise PySparkRuntimeError(
                f"the returned columns are not the schema's: missing {missing}, unexpected {extra}",
                "RESULT_COLUMN_NAMES_MISMATCH",
            )
        frame = frame if labels == schema.names else frame[schema.names]
    if frame.shape[1] != len(schema):
        raise PySparkRuntimeError(
            f"{frame.shape[1]} columns were returned, but the schema has {len(schema)}",
            "RESULT_COLUMN_SCHEMA_MISMATCH",
        )
    pairs = zip(frame.items(), schema, strict=True)
    return [series_to_arrow(series, field.dataType, zone) for (_, series), field in pairs]


def _wrong_result(wanted: str, result: Any) -> PySparkTypeError:
    actual = type(result).__name__
    return PySparkTypeError(
        f"the function must return a {wanted}, not a {actual}",
        "UDF_RETURN_TYPE",
        {"expected": wanted, "actual": actual},
    )


def _frame(series: list[Any], names: list[str], count: int) -> Any:
    pandas = library()
    if not series:
        return pandas.DataFrame(index=range(count))
    # The copy makes the frame writable, which views of Arrow's memory are not.
    frame = pandas.DataFrame(dict(enumerate(series)), copy=True)
    frame.columns = pandas.Index(names)
    return frame


def _in_nanoseconds(series: Any) -> Any:
    """A UDF gets these under any version of pandas, and may count on it in `astype("int64")`."""
    return series.dt.as_unit("ns") if series.dtype.kind == "M" else series


def _series(array: pa.Array | pa.ChunkedArray, kind: t.DataType, zone: str) -> Any:
    # From pandas 3 on, times keep their microseconds, and so their whole range.
    nanoseconds = int(library().__version__.partition(".")[0]) < 3

    def wall_clock(values: pa.Array, kind: t.DataType) -> pa.Array:
        is_instant = isinstance(kind, t.TimestampType)
        return pa.Array.from_pandas(_series(values, kind, zone)) if is_instant else values

    if not isinstance(kind, t.AtomicType) and t.has_type(kind, t.TimestampType):
        array = map_leaves(conform(array, kind, zone), kind, wall_clock)
    series = array.to_pandas(coerce_temporal_nanoseconds=nanoseconds, maps_as_pydicts="lossy")
    if isinstance(kind, t.TimestampType):
        return series.dt.tz_convert(zone).dt.tz_localize(None)
    return series


def _by_columns(
    columns: list[Any], schema: t.StructType | Sequence[str], zone: str
) -> tuple[t.StructType, list[pa.Array]]:
    if not isinstance(schema, t.StructType):
        pairs = zip(schema, columns, strict=True)
        schema = t.StructType([t.StructField(name, _type_of(series)) for name, series in pairs])
    arrays = [_array(series, f.dataType, zone) for series, f in zip(columns, schema, strict=True)]
    for array, field in zip(arrays, schema, strict=True):
        if array.null_count and not field.nullable:
            raise null_error(f"field {field.name}")
    return schema, arrays


def _type_of(series: Any) -> t.DataType:
    arrow = pa.Array.from_pandas(series if series.dtype == object else series.iloc[:0]).type
    if pa.types.is_unsigned_integer(arrow):
        return t.LongType()  # PySpark reads these as Python's ints.
    return from_arrow_type(arrow, prefer_ntz=False)


def _array(series: Any, kind: t.DataType, zone: str) -> pa.Array:
    pandas = library()
    if isinstance(series.dtype, pandas.CategoricalDtype):
        series = series.astype(object if series.hasnans else series.dtype.categories.dtype)
    if series.dtype.kind in "Mm" and isinstance(kind, t.DatetimeType | t.DayTimeIntervalType):
        if isinstance(kind, t.TimestampType) and series.dtype.kind == "M" and not series.dt.tz:
            series = series.dt.tz_localize(zone, ambiguous=False)
        return conform(pa.Array.from_pandas(series), kind, zone)
    if not isinstance(kind, t.AtomicType) and t.has_type(kind, t.TimestampType):
        series = series.map(lambda value: _with_zone(value, kind, zone), na_action="ignore")
    if series.isna().all():
        return pa.nulls(len(series), to_arrow_type(kind))
    return conform(pa.Array.from_pandas(series, type=to_arrow_type(kind)), kind, zone)


def _with_zone(value: Any, kind: t.DataType, zone: str) -> Any:
    if value is None:
        return None
    if isinstance(kind, t.TimestampType):
        time = library().Timestamp(value)
        if time is library().NaT:
            return None
        return (time if time.tzinfo else time.tz_localize(zone, ambiguous=False)).to_pydatetime()
    if isinstance(kind, t.ArrayType):
        return [_with_zone(item, kind.elementType, zone) for item in value]
    if isinstance(kind, t.MapType):
        return [
            (_with_zone(key, kind.keyType, zone), _with_zone(item, kind.valueType, zone))
            for key, item in value.items()
        ]
    if isinstance(kind, t.StructType):
        items = map(value.get, kind.names) if isinstance(value, dict) else value
        return tuple(_with_zone(v, f.dataType, zone) for v, f in zip(items, kind, strict=True))
    return value


def _python_values(series: Any, zone: str) -> list[Any]:
    if series.dtype.kind not in "Mm":
        return series.tolist()  # type: ignore[no-any-return]
    missing = library().NaT
    if series.dtype.kind == "m":
        return [None if value is missing else value.to_pytimedelta() for value in series]
    if not series.dt.tz:
        series = series.dt.tz_localize(zone, ambiguous=False)
    return [None if value is missing else value.to_pydatetime(warn=False) for value in series]
