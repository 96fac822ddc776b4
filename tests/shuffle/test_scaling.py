"""Ten times the partitions or the jobs cost ten times the work and the driver's memory.

Work is the number of function calls, and memory the peak number of allocated objects, so that a
busy machine cannot change the outcome. `benchmarks/scaling.py` measures the times.
"""

import builtins
import cProfile
import gc
import sys
import threading
from operator import add

import pytest

import minispark

GROWTH = 10
MARGIN = 1.25


def pairs(sc, count):
    return sc.range(10 * count, numSlices=count).map(lambda n: (n * 7919 % (10 * count), 1))


def reduce_by_key(sc, count):
    assert pairs(sc, count).reduceByKey(add, count).count() == 10 * count


def sort_by_key(sc, count):
    assert pairs(sc, count).sortByKey(True, count).keys().collect() == list(range(10 * count))


def repartition(sc, count):
    assert pairs(sc, count).repartition(count).glom().map(len).collect() == [10] * count


def dataframe(sc, count):
    frame = minispark.SparkSession(sc).range(0, 10 * count, 1, count).repartition(count, "id")
    assert frame.rdd.map(lambda row: row.id).sum() == sum(range(10 * count))


def jobs(sc, count):
    for n in range(count):
        assert sc.parallelize([(n, 1), (n, 2)], 1).reduceByKey(add, 1).collect() == [(n, 3)]


def cost(sc, job, count):
    """The calls in the executor and in the driver's thread, and the driver's growth in memory."""

    def start(_):
        builtins.profile = cProfile.Profile()
        builtins.profile.enable()

    def stop(_):
        builtins.profile.disable()
        return sum(entry.callcount for entry in builtins.profile.getstats())

    def watch():
        while not is_done.wait(0.01):
            blocks.append(sys.getallocatedblocks())
            blocks[1:] = [max(blocks[1:])]

    in_driver, is_done = cProfile.Profile(), threading.Event()
    one_task, watcher = sc.parallelize([0], 1), threading.Thread(target=watch)
    gc.collect()
    blocks = [sys.getallocatedblocks()]
    watcher.start()
    one_task.foreach(start)
    sc._driver._call(in_driver.enable)
    try:
        job(sc, count)
    finally:
        sc._driver._call(in_driver.disable)
        is_done.set()
        watcher.join()
    in_executor = one_task.map(stop).first()
    calls = sum(entry.callcount for entry in in_driver.getstats())
    return {"executor": in_executor, "driver": calls, "memory": blocks[-1] - blocks[0]}


def test_a_stage_of_very_many_tiny_tasks_is_not_compiled(sc):
    def plan(slices):
        return sc.range(200_000, numSlices=slices).map(lambda n: n + 1).glom().toDebugString()

    assert b"too small" in plan(20_000) and b"too small" not in plan(200)


@pytest.mark.parametrize("job", [reduce_by_key, sort_by_key, repartition, dataframe, jobs])
def test_cost_grows_in_proportion(job):
    costs = []
    for size in (250 // GROWTH, 250):
        # Whether a small stage is compiled after all depends on the clock.
        with minispark.Context("local[1]", compile="off") as sc:
            job(sc, 20)  # Imports would flatter the ratio.
            costs.append(cost(sc, job, size))
    small, large = costs
    assert all(0 < large[what] < MARGIN * GROWTH * small[what] for what in small), costs
