from array import array
from collections import namedtuple
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import reduce
from types import SimpleNamespace

import pytest

from minispark import MinisparkError, OutOfScope, Row
from minispark.sql.values.inference import infer_schema, infer_schema_from_first

Pair = namedtuple("Pair", "y x")
INFERRED = [
    ([(True, 1, 1.0, "a", b"")], "_1:boolean,_2:bigint,_3:double,_4:string,_5:binary"),
    ([(Decimal(1), date.min, datetime.min)], "_1:decimal(38,18),_2:date,_3:timestamp"),
    ([[timedelta(1), array("h")]], "_1:interval day to second,_2:array<smallint>"),
    ([Row(b=None, a=1), Row(b=1.0, a="x")], "b:double,a:string"),
    ([Pair(1, Pair("a", [1]))], "y:bigint,x:struct<y:string,x:array<bigint>>"),
    ([{"b": 1, "a": {}}, {"c": 1, "a": {1: "x"}}], "a:map<bigint,string>,b:bigint,c:bigint"),
    ([SimpleNamespace(b=[], a=1), SimpleNamespace(b=[None, 1], a=1)], "a:bigint,b:array<bigint>"),
]
REFUSED = [
    ([(1,), (1.0,)], "CANNOT_MERGE_TYPE"),
    ([("a",), ([1],)], "CANNOT_MERGE_TYPE"),
    ([([1, 1.0],)], "CANNOT_INFER_TYPE_FOR_FIELD"),
    ([({1},)], "CANNOT_INFER_TYPE_FOR_FIELD"),
    (["a"], "CANNOT_INFER_SCHEMA_FOR_TYPE"),
    ([(None,), ([],)], "CANNOT_DETERMINE_TYPE"),
    ([], "CANNOT_INFER_EMPTY_SCHEMA"),
]


@pytest.mark.parametrize(("rows", "fields"), INFERRED)
def test_inferred(rows, fields):
    assert infer_schema(rows).simpleString() == f"struct<{fields}>"


@pytest.mark.parametrize(("rows", "condition"), REFUSED)
def test_refused(rows, condition):
    with pytest.raises(MinisparkError) as caught:
        infer_schema(rows)
    assert caught.value.getCondition() == condition


def test_names_may_be_too_few_but_not_too_many():
    assert infer_schema([(1, 2)], ["a"]).names == ["a", "_2"]
    with pytest.raises(ValueError, match="has 3 columns"):
        infer_schema([(1, 2)], ["a", "b", "c"])


def test_an_rdd_is_read_only_until_each_field_has_a_type():
    assert infer_schema_from_first([(None,), (1,), (1.5,)]).simpleString() == "struct<_1:bigint>"


def test_times_of_day_are_refused():
    with pytest.raises(OutOfScope):
        infer_schema([(time(1),)])


@pytest.mark.full
@pytest.mark.parametrize("rows", [rows for rows, _ in INFERRED])
def test_pyspark_infers_the_same(rows):
    from pyspark.sql.types import _infer_schema, _merge_type

    assert infer_schema(rows).json() == reduce(_merge_type, map(_infer_schema, rows)).json()
