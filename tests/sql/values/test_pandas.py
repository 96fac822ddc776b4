"""Compares with PySpark's own conversions, which need no JVM."""

from datetime import datetime

import pyarrow as pa
import pytest
from sql_samples import COLUMNS

from minispark import MinisparkError
from minispark.sql import types as t
from minispark.sql.ddl import parse_schema, parse_type
from minispark.sql.values import pandas as ours
from minispark.sql.values.arrow_types import to_arrow_type
from minispark.sql.values.to_arrow import results_to_arrow

pytestmark = [
    pytest.mark.full,
    pytest.mark.filterwarnings("ignore:The copy keyword", "ignore:PySpark"),
]

ZONE = "Asia/Tokyo"
TYPES = [text for text in COLUMNS if text != "struct<>"]


@pytest.fixture(scope="module")
def pd():
    return ours.library()


@pytest.fixture(params=["with nulls", "without nulls", "empty"])
def column(request, text):
    from pyspark.sql.types import StructType

    values = [v for v in COLUMNS[text] if v is not None or request.param == "with nulls"]
    schema = parse_schema(f"a {text}")
    array = results_to_arrow([] if request.param == "empty" else values, schema[0].dataType)
    return array, schema, StructType.fromJson(schema.jsonValue())


@pytest.mark.parametrize("text", TYPES)
def test_to_pandas(pd, column):
    from pyspark.sql.pandas.conversion import _convert_arrow_table_to_pandas

    array, schema, their_schema = column
    expected = _convert_arrow_table_to_pandas(
        pa.table({"a": array}),
        their_schema,
        timezone=ZONE,
        struct_handling_mode="legacy",
        date_as_object=True,
    )
    frame = ours.to_pandas([array], schema, ZONE)
    pd.testing.assert_frame_equal(frame, expected)
    frame.iloc[:, 0] = frame.iloc[:, 0]


@pytest.mark.parametrize("text", TYPES)
def test_a_udfs_argument_and_its_way_back(pd, column, text):
    from pyspark.sql.conversion import ArrowArrayToPandasConversion

    array, schema, their_schema = column
    kind = schema[0].dataType
    sent = array.cast(pa.timestamp("us", ZONE)) if text == "timestamp" else array
    expected = ArrowArrayToPandasConversion.convert(
        sent, their_schema[0].dataType, timezone=ZONE, df_for_struct=True
    )
    argument = ours.series_from_arrow(array, kind, ZONE)
    if isinstance(kind, t.StructType):
        assert argument.columns.tolist() == kind.names
        pd.testing.assert_series_equal(argument["b"], expected["b"])
        assert ours.series_to_arrow(argument, kind, ZONE).flatten() == array.flatten()
        return
    pd.testing.assert_series_equal(argument, expected)
    if text != "bigint":  # A null makes it a float, which cannot hold so large a value.
        result = ours.series_to_arrow(argument, kind, ZONE)
        assert result.type == to_arrow_type(kind)
        assert result.to_pylist() == array.to_pylist()


def test_from_pandas_infers(pd):
    frame = pd.DataFrame(
        {
            0: pd.array([1, None], "Int32"),
            "f": [float("nan"), 1.0],
            "c": pd.Categorical(["a", None]),
            "u": pd.array([1, 2], "uint8"),
            "t": pd.to_datetime(["2024-01-01 09:00:00.000000001", None]),
            "s": [{"a": [1]}, None],
        }
    )
    schema, arrays = ours.from_pandas(frame, None, ZONE)
    assert schema.simpleString() == (
        "struct<0:int,f:double,c:string,u:bigint,t:timestamp,s:struct<a:array<bigint>>>"
    )
    assert [array.null_count for array in arrays] == [1, 1, 1, 0, 1, 1]
    assert arrays[4][0].as_py().replace(tzinfo=None) == datetime(2024, 1, 1)


def test_from_pandas_goes_by_rows_where_arrow_refuses(pd):
    frame = pd.DataFrame({"a": [1, "x"], "b": [1, 2]})
    assert ours.from_pandas(frame, None, ZONE)[1][0].to_pylist() == ["1", "x"]
    _, arrays = ours.from_pandas(frame, parse_schema("a string, b string"), ZONE)
    assert arrays[1].to_pylist() == ["1", "2"]
    with pytest.raises(MinisparkError, match="CANNOT_INFER_EMPTY_SCHEMA"):
        ours.from_pandas(frame[:0], None, ZONE)


def test_a_returned_frame_is_matched_by_name_or_else_by_position(pd):
    schema = parse_schema("a int, b double")
    for frame in pd.DataFrame({"b": [2], "a": [1]}), pd.DataFrame([(1, 2)]):
        assert [a.to_pylist() for a in ours.frame_to_arrow(frame, schema, ZONE)] == [[1], [2.0]]
    assert list(map(len, ours.frame_to_arrow(pd.DataFrame(), schema, ZONE))) == [0, 0]
    with pytest.raises(MinisparkError, match=r"missing \['b'\], unexpected \['c'\]"):
        ours.frame_to_arrow(pd.DataFrame({"a": [1], "c": [1]}), schema, ZONE)


def test_a_result_is_not_cut_to_fit(pd):
    with pytest.raises(ValueError, match="declared type"):
        ours.series_to_arrow(pd.Series([1.5]), parse_type("int"), ZONE)
