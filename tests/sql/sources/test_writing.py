import gzip
import os
import re
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from minispark import JobFailed, OutOfScope
from minispark.errors import OutputError
from minispark.io.output.division import Share, by_folder
from minispark.sql.errors import AnalysisException
from minispark.sql.functions import col

SCHEMA = (
    "i int, s string, d double, f float, b boolean, day date, t timestamp, ntz timestamp_ntz, "
    "m decimal(5,2)"
)
ROWS = [
    (
        1,
        'a,"\\\né',
        1e10,
        0.5,
        True,
        date(2020, 1, 2),
        datetime(2020, 1, 2, 3, 4, 5, 6000, UTC),
        datetime(2020, 1, 2),
        Decimal("1.50"),
    ),
    (None,) * 9,
]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def parts(folder):
    return [data for name, data in sorted(contents(folder).items()) if "part-" in name]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def pairs(spark):
    return lambda *rows: spark.createDataFrame(list(rows), "k string, v int").coalesce(1)


def test_the_text_of_values(spark, out):
    df = spark.createDataFrame(ROWS, SCHEMA).coalesce(1)
    df.write.csv(out, header=True)
    assert parts(out) == [
        'i,s,d,f,b,day,t,ntz,m\n1,"a,\\"\\\\\né",1.0E10,0.5,true,2020-01-02,'
        "2020-01-02T04:04:05.006+01:00,2020-01-02T00:00:00.000,1.50\n,,,,,,,,\n".encode()
    ]
    df.select("i", "s", "d", "day").write.json(out, "overwrite", "gzip")
    [data] = parts(out)
    assert gzip.decompress(data).decode() == (
        '{"i":1,"s":"a,\\"\\\\\\né","d":1.0E10,"day":"2020-01-02"}\n{}\n'
    )


@pytest.mark.parametrize("name", ["csv", "json", "parquet"])
def test_values_come_back(spark, out, name):
    df = spark.createDataFrame(ROWS, SCHEMA)
    df.write.save(out, name)
    options = {"multiLine": True} if name == "csv" else {}
    assert spark.read.load(out, name, SCHEMA, **options).collect() == df.collect()


@pytest.mark.parametrize("name", ["json", "parquet"])
def test_nested_values_come_back(spark, out, name):
    schema = "a array<struct<x: int, y: binary>>, m map<string, array<double>>"
    rows = [
        ([(1, b"\xff"), None, (None, None)], {"k": [1.5, None], "": None}),
        ([], {}),
        (None, None),
    ]
    spark.createDataFrame(rows, schema).write.save(out, name)
    assert spark.read.load(out, name, schema).collect() == rows


def test_the_names_of_the_files(spark, out):
    spark.range(0, 10, 1, 3).where(col("id") > 6).write.option("maxRecordsPerFile", 2).parquet(out)
    assert sorted(re.sub("-[-0-9a-f]{36}-", " ", name) for name in contents(out)) == [
        "_SUCCESS",
        "part-00000 c000.snappy.parquet",
        "part-00002 c000.snappy.parquet",
        "part-00002 c001.snappy.parquet",
    ]


def test_an_empty_result_keeps_its_schema(spark, out):
    spark.createDataFrame([], SCHEMA).write.parquet(out)
    assert spark.read.parquet(out).schema == spark.createDataFrame([], SCHEMA).schema


def test_partition_folders(spark, pairs, out):
    pairs(("a/b=c", 1), (None, 2), ("..", 3), ("", 4), ("a/b=c", 5)).write.partitionBy("K").csv(out)
    assert {os.path.dirname(name): data for name, data in contents(out).items()} == {
        "": b"",
        "K=a%2Fb%3Dc": b"1\n5\n",
        "K=..": b"3\n",
        "K=__HIVE_DEFAULT_PARTITION__": b"2\n4\n",
    }
    assert spark.read.csv(out, "v int").where(col("v") == 1).collect() == [(1, "a/b=c")]


def test_rows_wait_on_disk_for_their_folders(monkeypatch, tmp_path):
    monkeypatch.setattr("minispark.io.output.division.HELD_BYTES", 10)
    found = by_folder((Share(str(n % 3), [n], 1) for n in range(100)), tmp_path)
    assert {name: [n for [n] in rows] for name, rows in found} == {
        str(first): list(range(first, 100, 3)) for first in range(3)
    }


@pytest.mark.parametrize(
    ("mode", "scope", "values"),
    [
        ("append", "static", [1, 2, 3]),
        ("ignore", "static", [1, 2]),
        ("overwrite", "static", [3]),
        ("overwrite", "dynamic", [1, 3]),
    ],
)
def test_modes(spark, pairs, out, mode, scope, values):
    pairs(("a", 1), ("b", 2)).write.parquet(out, mode, "k")
    spark.conf.set("spark.sql.sources.partitionOverwriteMode", scope)
    pairs(("b", 3)).write.parquet(out, mode, "k")
    assert sorted(row.v for row in spark.read.parquet(out).collect()) == values
    assert [name for name in os.listdir(out) if "=" not in name] == ["_SUCCESS"]
    with pytest.raises(AnalysisException, match="PATH_ALREADY_EXISTS"):
        pairs().write.parquet(out)


def test_a_job_may_overwrite_its_input(spark, pairs, out):
    pairs(("a", 1), ("b", 2)).write.parquet(out)
    spark.read.parquet(out).where(col("v") > 1).write.parquet(out, "overwrite")
    assert spark.read.parquet(out).collect() == [("b", 2)]


def test_a_failed_overwrite_loses_nothing(spark, pairs, out, file):
    pairs(("a", 1)).write.parquet(out)
    before = contents(out)
    with pytest.raises(JobFailed):
        spark.read.csv(file("x\n"), "v int").write.parquet(out, "overwrite")
    with pytest.raises(OutputError):
        pairs(("x" * 300, 1)).write.parquet(out, "overwrite", "k")
    assert contents(out) == before
    assert len(os.listdir(out)) == len(before)


@pytest.mark.parametrize(
    ("save", "error", "message"),
    [
        (lambda write, out: write.partitionBy("k", "v").csv(out), AnalysisException, "no columns"),
        (lambda write, out: write.partitionBy("x").csv(out), AnalysisException, "`x`"),
        (lambda write, out: write.text(out), AnalysisException, "single column"),
        (lambda write, out: write.csv(out, "replace"), AnalysisException, "INVALID_SAVE_MODE"),
        (lambda write, out: write.csv(out, headers=True), OutOfScope, "header"),
        (lambda write, out: write.bucketBy(2, "k"), OutOfScope, "bucketBy"),
    ],
)
def test_refusals_touch_nothing(pairs, out, save, error, message):
    with pytest.raises(error, match=message):
        save(pairs(("a", 1)).write, out)
    assert os.listdir(out.parent) == []
