"""Tests CSV and Parquet saves and toArrow, which all turn rows into columns the same way."""

import csv
import os
import random
import sys
from collections import namedtuple
from dataclasses import make_dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from minispark import DataWarning, JobFailed
from minispark.row import Row


@pytest.fixture(params=["Csv", "Parquet"])
def round_trip(request, sc, tmp_path_factory):
    def run(rows, slices=3, **options):
        path = tmp_path_factory.mktemp("saves") / "out"
        rdd = sc.parallelize(rows, slices) if isinstance(rows, list) else rows
        getattr(rdd, f"saveAs{request.param}File")(path, **options)
        return getattr(sc, f"{request.param.lower()}File")(path).collect()

    return run


@pytest.mark.parametrize("seed", range(3))
def test_random_rows_come_back_exactly(round_trip, seed):
    rng = random.Random(seed)
    pools = {
        "text": [
            "",
            " ",
            "a ",
            "1",
            "007",
            "true",
            "text",
            'x"y',
            "a,b",
            "\n",
            "\r",
            "\ufeff",
            "NA",
        ],
        "digits": ["1", "2"],
        "int": [0, -1, 2**63 - 1],
        "float": [1.0, -0.0, 1.234, 1e300, 5e-324, float("nan"), float("-inf")],
        "bool": [True, False],
        "date": [date(2024, 2, 29)],
        "when": [datetime(2024, 1, 2, 3, 4, 5, 6)],
        "time": [time(1, 2)],
        "money": [Decimal("-1.50")],
        "nothing": [],
    }
    rows = [Row(**{k: rng.choice([*v, None]) for k, v in pools.items()}) for _ in range(60)]
    rows += [Row(**dict.fromkeys(pools)), Row(**{**dict.fromkeys(pools), "text": "text"})]
    assert repr(round_trip(rows, 70 if seed == 0 else 3)) == repr(rows)


def test_every_kind_of_row(round_trip):
    makers = [Row("a", "b"), namedtuple("P", "a b"), make_dataclass("D", ["a", "b"])]
    rows = [*(make(1, "x") for make in makers), {"b": "x", "a": np.int32(1)}]
    assert repr(round_trip(rows, 2)) == repr([Row(a=1, b="x")] * 4)
    assert repr(round_trip([(1, "x"), [2, "y"]])) == "[Row(_1=1, _2='x'), Row(_1=2, _2='y')]"
    assert repr(round_trip([(1, "x")], schema=["n", "s"])) == "[Row(n=1, s='x')]"
    scalars = [None, "", "value", " ", None]
    assert repr(round_trip(scalars, 2)) == repr([Row(value=value) for value in scalars])


def test_nothing_comes_back_as_nothing(sc, round_trip):
    assert round_trip([]) == round_trip(sc.emptyRDD()) == round_trip([], schema="a int") == []


def test_ints_among_floats_are_mentioned(round_trip):
    with pytest.warns(DataWarning, match="column 'value'.*float"):
        assert repr(round_trip([1, 2.5])) == "[Row(value=1.0), Row(value=2.5)]"
    assert round_trip([1, 2.5], schema={"value": float}) == [(1.0,), (2.5,)]


@pytest.mark.parametrize(
    ("value", "kind"),
    [(1.5, int), (2**53 + 1, float), (True, float), ("1", int), (datetime(2024, 1, 1, 5), date)],
)
def test_a_value_is_never_changed_to_fit(round_trip, value, kind):
    with pytest.raises(JobFailed, match="in column 'v' cannot be held exactly"):
        round_trip([value], schema={"v": kind})


def test_missing_fields_are_mentioned(round_trip):
    with pytest.warns(DataWarning, match="not every row has all of the fields"):
        assert round_trip([{"a": 1}, {"b": 2}]) == [(1, None), (None, 2)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(1,), (1, 2)], "different lengths"),
        ([Row(a=1), (1,)], "different kinds"),
        ([Row(a=1), None], "different kinds"),
        ([{1: 2}], "must be a str"),
        ([{"a": {1}}], "holds set"),
    ],
)
def test_rows_that_make_no_table_are_refused(sc, round_trip, rows, message):
    with pytest.raises((TypeError, ValueError), match=message):
        round_trip(rows)
    with pytest.raises((TypeError, ValueError), match=message):
        sc.parallelize(rows, 1).toArrow()


def test_functions_run_once(sc, round_trip):
    calls = sc.accumulator(0)
    assert len(round_trip(sc.range(50).map(lambda n: calls.add(1) or n))) == calls.value == 50


@pytest.mark.parametrize("method", ["saveAsCsvFile", "saveAsParquetFile"])
def test_a_save_is_whole_or_absent(sc, tmp_path, method):
    with pytest.raises(JobFailed, match="ZeroDivisionError"):
        getattr(sc.range(5).map(lambda n: 1 / n), method)(tmp_path / "out")
    assert os.listdir(tmp_path) == []
    with pytest.raises(FileExistsError):
        getattr(sc.range(5), method)(tmp_path)


def test_other_programs_can_read_the_csv(sc, tmp_path):
    sc.parallelize([Row(a='x,"y"', b=1.0, c=None, d=True)], 2).saveAsCsvFile(tmp_path / "out")
    names = sorted(os.listdir(tmp_path / "out"))
    assert names == ["_SUCCESS", "_schema.json", "part-00000.csv", "part-00001.csv"]
    with open(tmp_path / "out" / names[-1], newline="") as part:
        assert list(csv.reader(part)) == [list("abcd"), ['x,"y"', "1.0", "", "true"]]


def test_csv_options_come_back_by_themselves(sc, tmp_path):
    rows = [Row(**{" a": "NA", "": 1.234, "c": 2**70}), Row(**{" a": None, "": None, "c": 1})]
    for header in (True, False):
        path = tmp_path / str(header)
        options = {"sep": ";", "header": header, "na_rep": "NA", "compression": "zstd"}
        sc.parallelize(rows, 3).saveAsCsvFile(path, **options)
        assert repr(sc.csvFile(path / "part-*").collect()) == repr(rows)


def test_all_parquet_parts_have_one_schema(sc, tmp_path):
    sc.parallelize([Row(a=None, b=[]), Row(a=1, b=["x"])], 3).saveAsParquetFile(tmp_path / "out")
    schemas = [pq.read_schema(part) for part in (tmp_path / "out").glob("part-*")]
    assert schemas == [pa.schema({"a": pa.int64(), "b": pa.list_(pa.string())})] * 3


def test_nested_values_come_back_from_parquet(cluster, tmp_path):
    first = Row(
        record=Row(x=[Row(y=1)]),
        pair=("a", 1.5),
        fixed={"n": 1, "s": "x"},
        counts={"a": 1},
        by_id={7: [b"x"]},
        span=timedelta(days=1),
    )
    rows = [first, Row(**{**dict.fromkeys(first.__fields__), "counts": {"b": 2, "c": None}})]
    cluster.parallelize(rows, 2).saveAsParquetFile(tmp_path / "one")
    cluster.parquetFile(tmp_path / "one").saveAsParquetFile(tmp_path / "two")
    assert repr(cluster.parquetFile(tmp_path / "two").collect()) == repr(rows)


def test_to_arrow_agrees_on_types_across_partitions(sc):
    when = datetime(2024, 1, 1, tzinfo=UTC)
    rows = [Row(a=None, b=[], c={"x": 1}, d=when), Row(a=2**63, b=[1], c={"y": 2}, d=None)]
    table = sc.parallelize(rows, 3).toArrow()
    assert table.schema.types[:2] == [pa.uint64(), pa.list_(pa.int64())]
    assert table.to_pylist(maps_as_pydicts="strict") == [row.asDict() for row in rows]


@pytest.mark.parametrize("slices", [1, 2])
def test_to_arrow_changes_nothing_silently(sc, slices):
    with pytest.warns(DataWarning, match=r"'a\[\]' has both ints and floats"):
        sc.parallelize([{"a": [1]}, {"a": [2.5]}], slices).toArrow()
    with pytest.warns(DataWarning, match="beyond 64 bits"):
        assert sc.parallelize([1, 2**70], slices).toArrow()["value"][1].as_py() == 2**70
    with pytest.warns(DataWarning), pytest.raises(ValueError, match="cannot be held exactly"):
        sc.parallelize([2**53 + 1, 0.5], slices).toArrow()
    for mixed in ([1, "a"], [1, True], [datetime(2024, 1, 1), datetime.now(UTC)]):
        with pytest.raises(TypeError, match="a column has one type"):
            sc.parallelize(mixed, slices).toArrow()


def test_to_arrow_with_a_schema(sc):
    ddl = "n smallint, tags array<string>, at struct<x: int, y: double>, m map<string, int>"
    table = sc.parallelize([(1, ("a",), (1, 2), {"k": 3})]).toArrow(ddl)
    assert table.schema.field("n").type == pa.int16()
    assert table.to_pylist() == [{"n": 1, "tags": ["a"], "at": {"x": 1, "y": 2.0}, "m": [("k", 3)]}]
    assert sc.emptyRDD().toArrow(ddl).schema == table.schema
    assert sc.emptyRDD().toArrow().shape == (0, 0)


def test_to_pandas_says_what_to_install(sc, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        sc.range(1).toPandas()


@pytest.mark.full
def test_to_pandas_keeps_large_ints_beside_none(sc):
    frame = sc.parallelize(
        [Row(n=2**60 + 1, s="x", ok=True), Row(n=None, s="y", ok=None)]
    ).toPandas()
    assert (str(frame.n.dtype), str(frame.ok.dtype)) == ("Int64", "boolean")
    assert frame.n[0] == 2**60 + 1 and list(frame.s) == ["x", "y"]


Pair = namedtuple("Pair", "number text")


@pytest.mark.parametrize(
    "make",
    [
        lambda n: n - 5,
        lambda n: str(n) + "é",
        lambda n: (n, n / 4, n % 3 == 0, str(n)[1:]),
        lambda n: Pair(-n, str(n)),
        lambda n: {"a": n, "b": str(n)},
        lambda n: (n, None if n % 2 else n),
    ],
)
def test_columns_make_the_same_table_as_rows(compiled, interpreted, tmp_path, make):
    expected = interpreted.range(5000).map(make).toArrow()
    rdd = compiled.range(5000, numSlices=3).map(make)
    assert rdd.toArrow().equals(expected)
    rdd.saveAsParquetFile(tmp_path / "out")
    before = compiled.metrics()["rows_interpreted"]
    assert compiled.parquetFile(tmp_path / "out").toArrow().equals(expected)
    assert compiled.metrics()["rows_interpreted"] == before


def test_a_column_of_none_does_not_break_a_table_of_several_saves(sc, tmp_path):
    sc.parallelize([{"a": None, "b": []}]).saveAsParquetFile(tmp_path / "day=1")
    sc.parallelize([{"a": "x", "b": ["y"]}]).saveAsParquetFile(tmp_path / "day=2")
    assert pq.read_table(tmp_path, columns=["a", "b"]).to_pydict() == {
        "a": [None, "x"],
        "b": [[], ["y"]],
    }


def test_float32_stays_float32_unless_a_double_joins_it(compiled, tmp_path):
    tenth = np.float32(0.1)
    rows = [{"v": np.full((1, 2), tenth), "x": tenth, "mixed": m} for m in (tenth, None, 0.1)]
    compiled.parallelize(rows, 2).map(lambda row: row).saveAsParquetFile(tmp_path / "out")
    table = pq.read_table(tmp_path / "out")
    assert table.schema.types == [pa.list_(pa.list_(pa.float32())), pa.float32(), pa.float64()]
    assert table["mixed"].to_pylist() == [float(tenth), None, 0.1]
