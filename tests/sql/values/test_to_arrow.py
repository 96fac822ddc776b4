from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal

import pytest

from minispark import MinisparkError, Row
from minispark.sql.ddl import parse_schema, parse_type
from minispark.sql.values.from_arrow import array_to_python, arrow_to_rows
from minispark.sql.values.to_arrow import from_rows, results_to_arrow


@dataclass
class Point:
    y: int
    x: int


def collect(rows, schema, verify=True):
    schema, arrays = from_rows(
        rows, parse_schema(schema) if type(schema) is str else schema, verify
    )
    return arrow_to_rows(arrays, schema, len(rows))


def test_tuples_go_by_position_and_dicts_and_objects_by_name():
    rows = [(1, 2), [1, 2], Row(y=1, x=2), {"y": 2, "x": 1, "z": 0}, Point(2, 1), {"x": 1}]
    assert collect(rows, "x int, y int") == [(1, 2)] * 5 + [(1, None)]


def test_names_replace_the_sorted_keys_of_dicts():
    assert repr(collect([{"b": 1, "a": 2}], ["x"])) == "[Row(x=2, b=1)]"


@pytest.mark.parametrize(
    ("value", "kind", "stored"),
    [
        (True, "string", "true"),
        ([1, 2], "string", "[1, 2]"),
        ("\ud800", "string", "\ufffd"),
        (bytearray(b"a"), "binary", b"a"),
        (1e300, "float", float("inf")),
        (Decimal("1.245"), "decimal(4,2)", Decimal("1.25")),
        (Decimal("NaN"), "decimal(4,2)", None),
        (datetime(2020, 1, 1, 3), "date", date(2020, 1, 1)),
        (None, "struct<b: int not null>", None),
    ],
)
def test_values_that_spark_changes(value, kind, stored):
    assert collect([(value,)], f"a {kind}") == [(stored,)]


@pytest.mark.parametrize(
    ("row", "schema", "condition"),
    [
        ((1,), "a double", "FIELD_DATA_TYPE_UNACCEPTABLE_WITH_NAME"),
        ((True,), "a int", "FIELD_DATA_TYPE_UNACCEPTABLE_WITH_NAME"),
        ((["1"],), "a array<int>", "FIELD_DATA_TYPE_UNACCEPTABLE_WITH_NAME"),
        ((1,), "a struct<b: int>", "FIELD_DATA_TYPE_UNACCEPTABLE_WITH_NAME"),
        (1, "a int", "FIELD_DATA_TYPE_UNACCEPTABLE"),
        ((None,), "a int not null", "FIELD_NOT_NULLABLE_WITH_NAME"),
        (({None: 1},), "a map<int,int>", "FIELD_NOT_NULLABLE_WITH_NAME"),
        ((128,), "a byte", "VALUE_OUT_OF_BOUNDS"),
        ((2**63,), "a long", "VALUE_OUT_OF_BOUNDS"),
        ((1, 2), "a int", "FIELD_STRUCT_LENGTH_MISMATCH"),
        (((1, 2),), "a struct<b: int>", "FIELD_STRUCT_LENGTH_MISMATCH_WITH_NAME"),
        ((Decimal(100),), "a decimal(4,2)", "NUMERIC_VALUE_OUT_OF_RANGE.WITHOUT_SUGGESTION"),
    ],
)
def test_verification(row, schema, condition):
    with pytest.raises(MinisparkError) as caught:
        collect([row], schema)
    assert caught.value.getCondition() == condition


def test_without_verification_misfits_are_null_and_integers_wrap():
    schema = "a double, b int, c int, d byte, e binary, f array<int>"
    assert collect([(1, 1.5, True, 300, "a", "a")], schema, verify=False) == [
        (None, None, None, 44, b"a", None)
    ]


@pytest.mark.parametrize(
    ("value", "kind", "stored"),
    [
        (1, "double", 1.0),
        ("7", "int", 7),
        (1.5, "string", "1.5"),
        ([1], "array<double>", [1.0]),
        ({"b": 2}, "struct<a: int, b: string>", (None, "2")),
        (Decimal("1.245"), "decimal(4,2)", Decimal("1.24")),
    ],
)
def test_a_udfs_results_are_cast(value, kind, stored):
    kind = parse_type(kind)
    assert array_to_python(results_to_arrow([value, None], kind), kind) == [stored, None]


@pytest.mark.parametrize(
    ("value", "kind"), [("x", "int"), (2**40, "int"), (1, "decimal"), ("ab", "array<string>")]
)
def test_a_udfs_results_that_cannot_be_cast_are_refused(value, kind):
    with pytest.raises(MinisparkError, match="the UDF's result"):
        results_to_arrow([value], parse_type(kind))


@pytest.mark.full
@pytest.mark.parametrize(
    "kind", ["boolean", "tinyint", "bigint", "float", "double", "string", "binary", "date"]
)
def test_a_udfs_results_are_cast_as_in_pyspark(kind):
    import numpy as np
    import pyarrow as pa
    from pyspark.sql.conversion import LocalDataToArrowConversion
    from pyspark.sql.pandas.types import to_arrow_type
    from pyspark.sql.types import _parse_datatype_json_value

    kind = parse_type(kind)
    their_kind = _parse_datatype_json_value(kind.jsonValue())

    def theirs(value):
        converted = [LocalDataToArrowConversion._create_converter(their_kind)(value)]
        try:
            return pa.array(converted, to_arrow_type(their_kind))
        except pa.ArrowInvalid:
            return pa.array(converted).cast(to_arrow_type(their_kind))

    def outcome(convert, value):
        try:
            return convert(value).to_pylist()
        except Exception:
            return "error"

    values = [True, 1, 300, 2**70, 1.0, 1.5, "1", "x", b"1", Decimal(1), date(2020, 1, 2), [1]]
    for value in [*values, np.int64(1), np.float64(2), np.bool_(1), np.str_("a")]:
        assert outcome(lambda v: results_to_arrow([v], kind), value) == outcome(theirs, value), (
            value
        )
