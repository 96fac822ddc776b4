"""What passes through DuckDB: the program's text, errors, and Parquet that it reads by itself."""

import inspect
import os
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from minispark import Context, JobFailed, OutOfScope, SparkSession
from minispark.io.streams import LookAheadReport
from minispark.sql import Window, errors
from minispark.sql import functions as F

ODD = [
    "it's",
    'a"b',
    "x'); select 1; --",
    "{0}",
    "\\",
    "a\0b",
    "`",
    "/* c",
    "$1 ? :a",
    "%_",
    "é\n😀",
]


@pytest.mark.parametrize("in_tasks", [False, True])
def test_quotes_and_sql_in_names_and_values_stay_text(spark, request, in_tasks):
    if in_tasks:
        request.getfixturevalue("as_if_large")
    frame = spark.createDataFrame([ODD], ODD)
    columns = [frame[at] for at in range(len(ODD))]
    matches = [column == text for column, text in zip(columns, ODD, strict=True)]
    whole = F.struct(*(F.lit(text).alias(text) for text in ODD))
    [row] = (
        frame.select(*columns, F.array(matches), whole, F.concat_ws(ODD[2], *columns[:2]))
        .distinct()
        .collect()
    )
    assert row.__fields__[: len(ODD)] == list(row[: len(ODD)]) == ODD
    assert row[-3:] == ([True] * len(ODD), tuple(ODD), ODD[2].join(ODD[:2]))
    assert row[-2].__fields__ == ODD
    assert spark.sql("select " + ", ".join("?" * len(ODD)), ODD).first() == tuple(ODD)
    assert [spark.sql("select {x}", x=text).first()[0] for text in ODD] == ODD


def next_line():
    return f"test_engine.py:{inspect.currentframe().f_back.f_lineno + 1}"


@pytest.mark.parametrize("count", [3, 30_000])
def test_an_error_has_sparks_class_and_names_the_line_of_its_expression(spark, count):
    rows = spark.range(count)
    site = next_line()
    number = F.concat(F.lit("x"), "id").cast("int")
    with pytest.raises(
        errors.NumberFormatException, match=rf"(?s)The value 'x\d+'.*{site}$"
    ) as failure:
        rows.select(number).collect()
    assert failure.value.getCondition() == "CAST_INVALID_INPUT"
    with pytest.raises(errors.ArithmeticException, match="DIVIDE_BY_ZERO"):
        rows.select(1 / F.col("id")).collect()
    with pytest.raises(
        errors.ArithmeticException, match=r"(?s)ARITHMETIC_OVERFLOW.*test_engine\.py"
    ):
        rows.select(F.col("id") * 2**62).collect()


def test_a_wrong_name_gets_the_nearest_ones_and_its_line(spark):
    frame = spark.createDataFrame([(1, 2, 3)], ["id", "total", "amount"])
    site = next_line()
    wrong = F.col("amuont")
    with pytest.raises(errors.AnalysisException, match=rf"(?s)`amuont`.*\[`amount`, .*{site}"):
        frame.select(wrong)
    with pytest.raises(AttributeError, match="Did you mean amount"):
        frame.amuont  # noqa: B018
    with pytest.raises(errors.AnalysisException, match="Did you mean upper"):
        frame.selectExpr("uper(id)")


@pytest.mark.parametrize(
    "statement",
    [
        "with recursive r as (select 1) select * from r",
        "select sentences('a')",
        "select distinct on (id) id from range(2)",
        "select (select max(id) from range(3) where id < r.id) from range(2) r",
        "select * from range(2) r "
        "where exists (select 1 from range(2) where id = r.id union select 2)",
        "delete from t",
    ],
)
def test_what_is_not_built_is_refused_when_the_plan_is_made(spark, statement):
    with pytest.raises(OutOfScope):
        spark.sql(statement)


@pytest.fixture
def table():
    numbers = np.random.default_rng(0).random(200_000)
    numbers[5] = np.nan
    return pa.table(
        {"file": numbers, "it's": [f"{x}" for x in numbers], "n": np.arange(len(numbers))}
    )


def is_read_directly(spark, path):
    frame = spark.read.parquet(str(path))
    split = frame._plan.table.scan([0, 1], (), for_query=True).splits()[0]
    chunk = next(split.read(LookAheadReport()))
    return type(chunk).__name__ == "ParquetRanges"


def test_a_query_reads_plain_parquet_by_itself(spark, tmp_path, table):
    folder = tmp_path / "x'); --" / "n=7"
    folder.mkdir(parents=True)
    pq.write_table(table, path := folder / "a.parquet", row_group_size=30_000)
    assert is_read_directly(spark, path)
    frame = spark.read.parquet(str(path)).select("n", "it's", "file")
    assert frame.where("file > 2").select("n", "it's").collect() == [(5, "nan")]
    assert frame.where("n >= 0").toArrow().select([0, 1]) == table.select([2, 1])


def test_a_damaged_page_with_a_checksum_is_noticed(spark, tmp_path, table):
    path = tmp_path / "a.parquet"
    pq.write_table(table, path, write_page_checksum=True, compression="none", use_dictionary=False)
    assert not is_read_directly(spark, path)
    with path.open("r+b") as file:
        file.seek(1000)
        file.write(b"damage")
    with pytest.raises(JobFailed, match="damaged"):
        spark.read.parquet(str(path)).agg(F.sum("file")).collect()


def test_a_file_that_is_rewritten_during_the_query_is_noticed(spark, tmp_path, table):
    pq.write_table(table, path := tmp_path / "a.parquet")
    split = spark.read.parquet(str(path))._plan.table.scan([0], (), for_query=True).splits()[0]
    stream = split.read(LookAheadReport())
    next(stream)
    os.truncate(path, 100)
    with pytest.raises(OSError, match="has shrunk"):
        next(stream, None)


def test_a_value_that_can_fail_may_stand_anywhere(spark):
    """DuckDB treats `error()` as random, and forbids it in `try` and in some clauses."""
    rows = spark.createDataFrame([("2",), ("2",), ("60",)], "s string")
    n, stored = F.col("s").cast("long"), rows.select(F.col("s").cast("long").alias("n"))
    uses = [
        lambda n: n.cast("timestamp"),
        lambda n: F.try_add(n, n),
        lambda n: F.unhex(F.hex(n)).cast("string"),
        lambda n: n.cast("decimal(38,0)") * n.cast("decimal(38,0)"),
        F.mode,
        F.collect_set,
        F.count_distinct,
        lambda n: F.max_by(n, n),
        lambda n: F.sum(n).over(Window.partitionBy(n).orderBy(n)),
        F.timestamp_seconds,
    ]
    for use in uses:
        expected = sorted(spark.createDataFrame(stored.collect()).select(use(F.col("n"))).collect())
        assert sorted(rows.select(use(n)).collect()) == expected
        assert sorted(stored.select(use(F.col("n"))).collect()) == expected
    assert rows.join(spark.range(3), n == F.col("id"), "full").orderBy(n).count() == 5
    with pytest.raises(errors.NumberFormatException):
        spark.sql("select try_add(cast(s as int), 1) from values ('x') t(s)").collect()


def test_executors_load_duckdb_once_a_program_turns_to_its_files():
    with Context("local[1]") as sc:
        is_loaded = sc.range(1).map(lambda _: "duckdb" in sys.modules)
        assert is_loaded.collect() == [False]
        assert SparkSession(sc).read is not None
        assert is_loaded.collect() == [True]


def test_rows_with_no_columns_keep_their_number_between_processes(spark, as_if_large):
    for frame in (spark.range(1000), spark.createDataFrame([(n,) for n in range(1000)])):
        bare = frame.select()
        assert frame.repartition(3).count() == frame.coalesce(1).count() == 1000
        assert len(bare.collect()) == len(list(bare.toLocalIterator())) == bare.rdd.count() == 1000
        assert (len(bare.take(7)), frame.limit(900).count(), bare.distinct().count()) == (7, 900, 1)
        assert bare.cache().count() == bare.localCheckpoint().count() == 1000
        assert frame.crossJoin(spark.range(3)).count() == 3000
        assert frame.union(frame).repartition(2).count() == 2000
        bare.unpersist()
