"""Queries in tasks: where rows go, and what a lost executor or a small memory changes."""

import functools
import operator
import os

import pytest
from mishaps import Diary, die

import minispark
from minispark import JobFailed, SparkSession
from minispark.sql import Window
from minispark.sql import functions as F


def tasks_of(spark, action):
    before = spark.sparkContext.metrics()["tasks_run"]
    action()
    return spark.sparkContext.metrics()["tasks_run"] - before


def test_a_few_rows_in_the_driver_need_no_task(spark):
    few = spark.createDataFrame([(1,), (1,)], "n int")
    assert tasks_of(spark, few.join(few.groupBy("n").count(), "n").orderBy("n").collect) == 0
    assert tasks_of(spark, spark.range(20_000).count) > 0
    assert few.select(F.udf(lambda n: os.getpid(), "long")("n")).first()[0] != os.getpid()


def test_first_rows_compute_only_the_partitions_that_they_need(spark):
    many = spark.range(100_000, numPartitions=50)
    assert tasks_of(spark, lambda: many.take(3)) == 1
    assert [row.id for row in many.where("id % 2000 = 0").take(7)] == list(range(0, 14_000, 2000))


def test_a_sort_spans_partitions_and_keeps_ties_in_order(spark):
    rows = spark.range(200_000).selectExpr(
        "id", "if(id % 9 = 0, null, cast(id * 7919 % 1000 as string)) k"
    )
    ordered = rows.orderBy(F.col("k").desc_nulls_first())
    parts = ordered.rdd.map(tuple).glom().collect()
    assert min(map(len, parts)) > 50_000 < 200_000 - max(map(len, parts))
    expected = sorted(
        map(tuple, rows.collect()), key=lambda row: (row[1] is None, row[1] or ""), reverse=True
    )
    assert [row for part in parts for row in part] == expected


def test_repartition_gives_that_many_even_partitions(spark):
    sizes = spark.range(1000).repartition(7).rdd.glom().map(len).collect()
    assert len(sizes) == 7
    assert max(sizes) - min(sizes) <= 2
    ranges = spark.range(1000).repartitionByRange(3, F.desc("id")).rdd.keys().glom().collect()
    assert min(ranges[0]) > max(ranges[1]) and min(ranges[1]) > max(ranges[2])


def test_a_split_is_disjoint_whichever_columns_are_read(spark):
    wide = spark.range(60_000).selectExpr("id", "repeat('x', 40) pad").distinct()
    first, second = wide.randomSplit([3, 1], seed=5)
    ids = [row.id for row in first.select("id").collect()] + [row.id for row in second.collect()]
    assert sorted(ids) == list(range(60_000))
    assert first.count() == pytest.approx(45_000, rel=0.02)


def test_samples_have_the_size_asked_for_and_follow_the_seed(spark):
    rows = spark.range(20_000)
    assert (
        rows.sample(0.1, 1).collect()
        == rows.sample(0.1, 1).collect()
        != rows.sample(0.1, 2).collect()
    )
    assert rows.sample(True, 2.5, 1).count() == pytest.approx(50_000, rel=0.02)
    strata = rows.sampleBy(F.col("id") % 2, {0: 0.5}, 1).groupBy(F.col("id") % 2).count().collect()
    assert strata == [(0, pytest.approx(5000, rel=0.05))]
    mean, spread = rows.select(F.randn(3).alias("x")).agg(F.avg("x"), F.stddev("x")).first()
    assert (mean, spread) == pytest.approx((0, 1), abs=0.03)


def test_a_cache_is_computed_once_also_for_frames_made_earlier(spark):
    calls = spark.sparkContext.accumulator(0)
    counted = spark.range(10).select(F.udf(lambda n: calls.add(1) or n, "long")("id").alias("n"))
    total = counted.agg(F.sum("n"))
    counted.cache()
    assert (total.first()[0], counted.where("n > 4").count(), calls.value) == (45, 5, 10)
    counted.unpersist()
    assert (total.first()[0], calls.value) == (45, 20)
    kept = counted.localCheckpoint()
    assert (kept.count(), kept.agg(F.max("n")).first()[0], calls.value) == (10, 9, 30)


def test_long_chains_and_wide_expressions_run(spark):
    frame = spark.range(3).withColumn("s", F.lit("1"))
    for _ in range(300):
        frame = frame.withColumn("s", (F.col("s").cast("int") + 1).cast("string"))
    nested = functools.reduce(
        lambda c, _: (c.cast("double") / 1).cast("string"), range(25), F.col("s")
    )
    total = functools.reduce(operator.add, [F.col("id")] * 500)
    any_of = functools.reduce(operator.or_, (F.col("id") == n for n in range(2, 800)))
    assert frame.where(any_of).select("s", nested, total).collect() == [("301", "301.0", 1000)]


def test_the_file_name_follows_rows_through_filters_and_unions(spark, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.txt").write_text(f"{name}\n")
    lines = spark.read.text(str(tmp_path)).select(F.upper("value")).where("value > ''")
    named = lines.union(spark.sql("select 'C'")).withColumn("file", F.input_file_name())
    assert [(text, file[-5:]) for text, file in sorted(named.collect())] == [
        ("A", "a.txt"),
        ("B", "b.txt"),
        ("C", ""),
    ]


def test_a_result_past_the_limit_fails():
    conf = minispark.SparkConf().set("spark.driver.maxResultSize", "1m")
    with minispark.Context("local[1]", conf=conf) as sc:
        rows = SparkSession(sc).range(5000)
        for large in (
            rows.selectExpr("repeat('x', 1000)"),
            rows.crossJoin(SparkSession(sc).range(20_000).limit(100)),
        ):
            with pytest.raises(JobFailed, match="maxResultSize"):
                large.collect()


def test_a_killed_executor_changes_no_answer(as_if_large, tmp_path):
    diary = Diary(tmp_path)

    def fatal(n):
        if n == 777 and diary.is_first():
            die()
        return n

    with minispark.Context("local-cluster[2,1,256]") as sc:
        rows = SparkSession(sc).range(20_000).selectExpr("id", "id % 100 k", "rand(1) r")
        place = F.row_number().over(Window.partitionBy("k").orderBy("r"))
        joined = rows.join(rows.groupBy("k").count(), "k").withColumn("place", place)
        result = joined.select(F.udf(fatal, "long")("id").alias("id"), "count", "place").orderBy(
            "id"
        )
        first = result.collect()
        assert sc.metrics()["tasks_failed"] > 0
        assert first == result.collect()
        assert [row.id for row in first] == list(range(20_000))


def test_an_input_larger_than_the_memory_spills(tmp_path):
    with minispark.Context("local[1]", executor_memory="64m", local_dir=str(tmp_path)) as sc:
        rows = (
            SparkSession(sc)
            .range(300_000, numPartitions=1)
            .selectExpr("id", "repeat(md5(string(id)), 12) s")
        )
        numbered = rows.select("s", F.row_number().over(Window.orderBy("s")).alias("n"))
        assert numbered.agg(F.max("n"), F.sum(F.length("s"))).first() == (300_000, 300_000 * 384)
    assert not list(tmp_path.rglob("*.tmp"))


@pytest.mark.parametrize("kind", ["boolean", "tinyint", "int", "float", "date", "decimal(4,1)"])
def test_keys_of_any_width_are_divided_into_ranges(spark, as_if_large, kind):
    source = "date '2024-01-01' + int(id % 50)" if kind == "date" else "id * 7 % 50"
    keys = spark.range(200).selectExpr(f"cast({source} as {kind}) k")
    assert keys.orderBy("k").collect() == sorted(keys.collect())


def test_folders_are_spelled_as_the_save_spells_them(spark, tmp_path):
    spark.sql("select 'AL' State, 1 n").write.partitionBy("state").csv(str(tmp_path / "out"))
    assert (tmp_path / "out" / "state=AL").is_dir()
