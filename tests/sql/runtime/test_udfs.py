"""The program's own functions, and the rows that cross between DataFrames and RDDs."""

import datetime as dt
from collections.abc import Iterator
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from minispark import JobFailed, Row, SparkSession
from minispark.sql import Window
from minispark.sql import functions as F

SCHEMA = (
    "n int, x float, s string, d date, t timestamp, a array<bigint>, "
    "p struct<b:boolean,w:array<string>>"
)


def sample(count):
    start = dt.datetime(2024, 3, 1)
    return [
        Row(
            n=n if n % 5 else None,
            x=n / 4,
            s=f"é{n}" if n % 7 else None,
            d=(start + dt.timedelta(n % 90)).date(),
            t=start + dt.timedelta(seconds=n),
            a=list(range(n % 3)) if n % 11 else None,
            p=Row(b=n % 2 == 0, w=["x", None][: n % 3]) if n % 13 else None,
        )
        for n in range(count)
    ]


def interpreted_rows(context, action):
    before = context.metrics()["rows_interpreted"]
    return action(), context.metrics()["rows_interpreted"] - before


def test_a_udf_is_compiled(compiled):
    @F.udf("struct<word:string,twice:int>")
    def described(text, n):
        return ("none" if text is None else text.upper()), (None if n is None else 2 * n)

    rows = sample(10_000)
    frame = SparkSession(compiled).createDataFrame(rows, SCHEMA).select(described("s", "n"))
    found, interpreted = interpreted_rows(compiled, frame.collect)
    assert [tuple(row[0]) for row in found] == [described.func(row.s, row.n) for row in rows]
    assert interpreted == 0


def test_rows_cross_to_an_rdd_and_back_as_columns(compiled):
    rows = sample(10_000)
    frame = SparkSession(compiled).createDataFrame(rows, SCHEMA)
    assert frame.rdd.collect() == rows
    again = frame.rdd.map(lambda r: (r.n, r.x + 1, r.s, r.d, r.t, r.a, r.p)).toDF(SCHEMA)
    found, interpreted = interpreted_rows(compiled, again.collect)
    assert found == [(r.n, r.x + 1, *r[2:]) for r in rows]
    assert interpreted == 0


def test_values_with_no_column_of_their_own_cross_too(compiled):
    rows = [(Decimal(n) / 4, {"k": n}, bytes([n % 256]), dt.timedelta(n)) for n in range(5000)]
    schema = "m decimal(9,2), p map<string,int>, b binary, i interval day to second"
    frame = SparkSession(compiled).createDataFrame(rows, schema)
    assert frame.rdd.map(lambda r: (r.m, r.p, r.b, r.i)).toDF(schema).collect() == rows


@pytest.mark.parametrize("schema", ["n tinyint", "n double", "n bigint not null"])
def test_compiled_rows_are_verified_like_others(compiled, schema):
    rows = compiled.range(10_000).map(lambda n: (None if n == 9000 else n,))
    with pytest.raises(JobFailed, match=r"field n|`n`"):
        rows.toDF(schema).collect()


def test_an_error_in_a_udf_names_its_line_and_its_value(spark):
    frame = spark.createDataFrame([("1",), ("n/a",)], "s string")
    with pytest.raises(JobFailed, match=r"(?s)ValueError.*test_udfs\.py:\d+.*'n/a'") as failure:
        frame.select(F.udf(lambda text: int(text), "int")("s")).collect()
    assert type(failure.value).__name__ == "PythonException"


def test_a_udf_keeps_the_variables_of_its_first_use(spark):
    factor = [2]
    scaled = spark.range(2).select(F.udf(lambda n: n * factor[0], "long")("id"))
    factor[0] = 3
    assert scaled.collect() == [(0,), (2,)]


def test_functions_of_arrow_batches_and_groups(spark):
    frame = spark.range(25_000).selectExpr("id % 3 k", "id")

    def doubled(batches):
        for batch in batches:
            assert len(batch) <= 10_000
            yield pa.record_batch({"id": pc.multiply(batch["id"], 2)})

    def summary(key, table):
        return pa.table({"rows": [len(table)], "k": [key[0].as_py()]})

    negated = F.arrow_udf(pc.negate, "long")
    assert frame.agg(F.min(negated("id"))).first()[0] == -24_999
    assert frame.mapInArrow(doubled, "id long").agg(F.sum("id")).first()[0] == 25_000 * 24_999
    groups = frame.groupBy("k").applyInArrow(summary, "k long, rows int")
    assert sorted(groups.collect()) == [(0, 8334), (1, 8333), (2, 8333)]
    sizes = frame.where("k < 2").groupBy("k").cogroup(spark.range(1, 3).groupBy("id"))
    both = sizes.applyInArrow(lambda a, b: pa.table({"a": [len(a)], "b": [len(b)]}), "a int, b int")
    assert sorted(both.collect()) == [(0, 1), (8333, 1), (8334, 0)]


@pytest.mark.full
def test_pandas_functions(spark):
    import pandas as pd

    frame = spark.createDataFrame(
        [("a", 1.0), ("a", 3.0), ("b", None), (None, 5.0)], "k string, v double"
    )

    @F.pandas_udf("double")
    def plus(v: pd.Series, w: pd.Series) -> pd.Series:
        return v + w

    @F.pandas_udf("long")
    def lengths(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
        return (pd.Series([n]) for batch in batches for n in batch.fillna("").str.len())

    @F.pandas_udf("double")
    def mean(v: pd.Series) -> float:
        return v.mean()

    def centred(key, group):
        return group.assign(v=group.v - group.v.mean(), k=str(key[0]))

    assert frame.select(plus("v", F.lit(1)), lengths("k")).collect() == [
        (2, 1),
        (4, 1),
        (None, 1),
        (6, 0),
    ]
    assert set(frame.groupBy("k").agg(mean("v")).collect()) == {("a", 2), ("b", None), (None, 5)}
    assert {r[0] for r in frame.select(mean("v").over(Window.partitionBy("k"))).collect()} == {
        2,
        None,
        5,
    }
    groups = frame.where("k = 'a'").groupBy("k").applyInPandas(centred, frame.schema)
    assert groups.collect() == [("a", -1), ("a", 1)]
    assert frame.mapInPandas(lambda parts: (p[p.v > 2] for p in parts), frame.schema).count() == 2
    assert spark.createDataFrame(frame.toPandas()).collect() == frame.collect()
    with pytest.raises(JobFailed, match="a value for each row"):
        frame.coalesce(1).select(F.pandas_udf(lambda v: v[:1], "double")("v")).collect()
