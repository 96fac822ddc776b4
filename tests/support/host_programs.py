"""The drivers of the tests on separate hosts: `python host_programs.py NAME [TRANSPORT]`."""

import socket
import sys
import time
from collections import Counter
from operator import add
from pathlib import Path

from minispark import Context, JobFailed, SparkConf

SHARED = Path("/tmp/shared")
FIRST_PORT = 7100


def on_both_workers(transport="tcp"):
    conf = SparkConf().setAll(
        [
            ("spark.executor.instances", 2),
            ("spark.blockManager.port", FIRST_PORT),
            ("spark.driver.port", 7200),
        ]
    )
    sc = Context("ray", conf=conf, transport=transport)
    both = sc.range(2, numSlices=2).barrier().mapPartitions(lambda _: [socket.gethostname()])
    assert set(both.collect()) == {"w1", "w2"}
    return sc


def spread(sc, maps=8, count=4000):
    """Pairs whose map tasks run on both workers, since each waits for the other to have one."""
    marks = SHARED / f"spread-{time.monotonic_ns()}"
    marks.mkdir()

    def meet(rows):
        (marks / socket.gethostname()).touch()
        while len(list(marks.iterdir())) < 2:
            time.sleep(0.01)
        return rows

    return sc.range(count, numSlices=maps).mapPartitions(meet).map(lambda n: (n % 500, n))


def sums(count=4000):
    return {key: sum(range(key, count, 500)) for key in range(500)}


def large_broadcast():
    import numpy as np

    def copies():
        return len(list(Path("/tmp/scratch").rglob("*broadcast-*")))

    def on_both(function):
        return sc.range(2, numSlices=2).barrier().mapPartitions(lambda _: [function()]).collect()

    with on_both_workers() as sc:
        shared = sc.broadcast(np.arange(3_000_000))
        for _ in range(2):
            assert on_both(lambda: (int(shared.value[-1]), copies())) == [(2_999_999, 1)] * 2
            shared.unpersist()
            assert on_both(copies) == [0, 0]
    print("freed")


def rdds_and_dataframes(transport):
    from minispark.sql import SparkSession
    from minispark.sql import functions as F

    with on_both_workers(transport) as sc:
        fetched = [0]

        def has_crossed():
            fetched.append(sc.metrics()["transport_bytes"])
            return fetched[-1] > fetched[-2]

        for reducers in (3, 40):
            assert spread(sc).reduceByKey(add, reducers).collectAsMap() == sums()
            assert has_crossed()
        by_value = spread(sc).map(lambda pair: pair[::-1]).sortByKey(numPartitions=20)
        assert by_value.keys().collect() == list(range(4000)) and has_crossed()
        assert sorted(spread(sc).repartition(3).values().collect()) == list(range(4000))
        assert has_crossed()
        assert spread(sc).join(spread(sc), 4).count() == 500 * 8 * 8 and has_crossed()

        spark = SparkSession(sc)
        frame = spark.createDataFrame(spread(sc), "key long, value long").repartition(30, "key")
        totals = frame.groupBy("key").agg(F.sum("value").alias("total"))
        totals.orderBy("total").write.parquet(str(SHARED / f"totals-{transport}"))
        assert dict(spark.read.parquet(str(SHARED / f"totals-{transport}")).collect()) == sums()
        assert has_crossed()
        assert sc.metrics()["tasks_failed"] == 0


def paths_of_the_driver():
    Path("/tmp/job/own.txt").write_text("a\n")
    with on_both_workers() as sc:
        for rdd in (sc.textFile("own.txt"), sc.range(1).map(lambda _: open("/tmp/job/own.txt"))):  # noqa: SIM115
            try:
                rdd.count()
            except JobFailed as error:
                print("error:", error)
        try:
            sc.range(1).saveAsTextFile("/tmp/job/saved")
        except JobFailed as error:
            print("error:", error)


def in_the_pool():
    with on_both_workers() as sc:
        assert spread(sc).reduceByKey(add, 4).collectAsMap() == sums()
        assert sc.metrics()["transport_bytes"] > 0
    print("the driver ran on", socket.gethostname())


def first_host_is_sick():
    """The application has one executor, so the retry needs a new one on the other worker."""

    def work(_):
        mark = SHARED / "sick"
        if not mark.exists():
            mark.write_text(socket.gethostname())
        if mark.read_text() == socket.gethostname():
            raise OSError("this host is sick")

    with Context("ray") as sc:
        sc.range(1, numSlices=1).foreach(work)
        assert sc.metrics()["tasks_failed"] == 1


def full_disk():
    with on_both_workers() as sc:
        (SHARED / "ready").touch()
        wait_for("filled")
        pairs = sc.range(4000, numSlices=40).map(lambda n: time.sleep(0.001) or (n % 500, n))
        assert pairs.reduceByKey(add, 4).collectAsMap() == sums()
        assert 0 < sc.metrics()["tasks_failed"] < 10


def firewall(transport):
    with on_both_workers(transport) as sc:
        assert spread(sc).reduceByKey(add, 4).collectAsMap() == sums()


def cut_link():
    def after_the_cut(rows):
        (SHARED / f"reducing-{socket.gethostname()}").touch()
        wait_for("cut")
        return rows

    with on_both_workers() as sc:
        shuffled = spread(sc).partitionBy(4)
        assert shuffled.count() == 4000  # Each worker is now connected to the other.
        totals = Counter()
        for key, value in shuffled.mapPartitions(after_the_cut).collect():
            totals[key] += value
        assert totals == sums()


def wait_for(name):
    while not (SHARED / name).exists():
        time.sleep(0.05)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
