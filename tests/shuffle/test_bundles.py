"""Wide shuffles, whose small pieces are bundled: the same rows in the same order, in few reads."""

import datetime
from operator import add

import numpy as np
import pytest

import minispark
from minispark.settings import COMPILE_FROM_KEY
from minispark.shuffle.blocks import BlockWriter, Pairs
from minispark.shuffle.bundles import write_pairs
from minispark.shuffle.fetch import Fetcher, StoredFile
from minispark.shuffle.reader import ShuffleReader
from minispark.sql import SparkSession
from minispark.sql import functions as F

ROWS = 6000
VALUES = {
    "numbers": lambda n: n / 3,
    "text": lambda n: f"é{n}" * (n % 5),
    "lists": lambda n: [n] * (n % 3),
    "objects": lambda n: {n, None},
    "another type in each map": lambda n: (n,) * (n // 150),
    "a few large values": lambda n: "x" * (200_000 if n % 1500 == 7 else 1),
}


def key_of(n):
    """Partition 0 has large pieces from the first maps and small ones from the others."""
    return 0 if n < 3000 and n % 10 else n * 7 % 211


@pytest.mark.parametrize("value", VALUES.values(), ids=VALUES)
@pytest.mark.parametrize("lane", ["interpreted", "compiled", "cluster"])
def test_each_partition_gets_its_rows_in_order(value, lane, request):
    numbers = request.getfixturevalue(lane).range(ROWS, numSlices=40)
    pairs = numbers.map(lambda n: (0 if n < 3000 and n % 10 else n * 7 % 211, value(n)))
    expected = [
        [(key_of(n), value(n)) for n in range(ROWS) if key_of(n) % 50 == p] for p in range(50)
    ]
    assert pairs.partitionBy(50).glom().collect() == expected


@pytest.mark.parametrize("kind", [list, np.array, set])
@pytest.mark.parametrize("compile", ["on", "off"])
def test_a_task_that_changes_its_rows_leaves_those_of_its_retry_alone(kind, compile):
    def spoil(rows):
        rows = list(rows)
        found = [(key, list(value)) for key, value in rows]
        for _, value in rows:
            value.fill(-1) if kind is np.array else value.clear()
        if minispark.TaskContext.get().attemptNumber() == 0:
            raise ValueError
        return found

    conf = minispark.SparkConf().set(COMPILE_FROM_KEY, 0)
    with minispark.Context("local[1,2]", conf=conf, compile=compile) as sc:
        pairs = sc.range(100, numSlices=2).map(lambda n: (n, kind([n])))
        for stored in (pairs.partitionBy(20), pairs.sortByKey(numPartitions=20)):
            assert sorted(stored.mapPartitions(spoil).collect()) == [(n, [n]) for n in range(100)]


@pytest.mark.parametrize("ascending", [True, False])
@pytest.mark.parametrize("lane", ["interpreted", "compiled"])
def test_a_sort_of_many_small_runs(ascending, lane, request):
    numbers = request.getfixturevalue(lane).range(ROWS, numSlices=30)
    parts = numbers.map(lambda n: (n * 7 % 997, n)).sortByKey(ascending, 120).glom().collect()
    pairs = [(n * 7 % 997, n) for n in range(ROWS)]
    assert [row for part in parts for row in part] == sorted(
        pairs, key=lambda pair: pair[0], reverse=not ascending
    )
    assert sum(len({key for key, _ in part}) for part in parts) == 997
    assert max(map(len, parts)) < 4 * ROWS / 120


def test_dataframes(cluster, as_if_large):
    spark, day = SparkSession(cluster), datetime.date(2020, 1, 1)
    frame = spark.range(0, 900, 1, 9).select(
        "id",
        F.when(F.col("id") % 3 > 0, F.col("id").cast("string")).alias("text"),
        F.struct(F.array("id", "id").alias("twice"), F.lit(day).alias("day")).alias("nested"),
    )
    parts = frame.repartition(60, "id").rdd.glom().collect()
    assert len(parts) == 60 and all(part == sorted(part) for part in parts)
    expected = [(n, str(n) if n % 3 else None, ([n, n], day)) for n in range(900)]
    assert sorted(row for part in parts for row in part) == expected
    assert frame.select().repartition(60).rdd.count() == 900


def test_with_reuse(tmp_path):
    (tmp_path / "in").mkdir()
    for day in range(3):
        (tmp_path / f"in/{day}").write_text("".join(f"{n}\n" for n in range(day * 100, 400)))
        with minispark.Context("local[1]", reuse=tmp_path / "store") as sc:
            pairs = sc.textFile(tmp_path / "in").map(lambda line: (int(line), 1))
            expected = {n: min(n // 100, day) + 1 for n in range(400)}
            assert pairs.groupByKey(40).mapValues(sum).collectAsMap() == expected
            assert pairs.reduceByKey(add, 40).collectAsMap() == expected
            assert (sc.metrics()["tasks_reused"] > 0) == (day > 0)


def test_a_window_shrinks_to_its_memory_when_the_keys_are_skewed(tmp_path):
    fetcher, files, keys = Fetcher(0, str(tmp_path), None), [], [*range(64), 9999]
    for number in range(20):
        with open(tmp_path / str(number), "wb", buffering=0) as file:
            writer = BlockWriter(file)
            write_pairs(writer, {key: Pairs([key], [number]) for key in keys}, size=100)
            files.append(StoredFile(fetcher, 0, number, 0, writer.finish(str(number))))
    reader = ShuffleReader(files, 50_000, None)
    for key in (*keys, 3, 5000, 10_000):
        expected = [[(key, number) for number in range(20)]] if key in keys else []
        assert list(reader.chunks(key)) == expected
        assert sum(map(len, reader._pieces.values())) <= 50_000 // 200
