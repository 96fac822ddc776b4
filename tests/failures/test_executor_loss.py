import ctypes
import os
import resource
import signal
import subprocess
import time
from collections import Counter
from operator import add

import pytest
from mishaps import FOR_EVER, die, is_running, midway, on_every_executor, wait_until

from minispark import JobFailed, TaskContext

PAIRS = [(n % 30, n) for n in range(600)]


@pytest.mark.parametrize("during", ["map", "fetch", "save"])
def test_a_killed_executor_is_replaced_and_only_its_task_is_redone(
    during, master, start, diary, tmp_path
):
    sc = start(master)
    before = set(on_every_executor(sc, os.getpid))

    def step(rdd, name):
        return midway(rdd, 1, lambda: name == during and diary.is_first() and die())

    mapped = step(diary.watch(sc.parallelize(PAIRS, 4), "map"), "map")
    fetched = step(diary.watch(mapped.partitionBy(3), "fetch"), "fetch")
    step(diary.watch(fetched.repartition(2), "save"), "save").saveAsTextFile(tmp_path / "out")

    assert sorted(os.listdir(tmp_path)) == ["out"]
    assert sorted(os.listdir(tmp_path / "out")) == ["_SUCCESS", "part-00000", "part-00001"]
    assert sorted(sc.textFile(tmp_path / "out").collect()) == sorted(map(str, PAIRS))
    for name, partitions in [("map", 4), ("fetch", 3), ("save", 2)]:
        assert diary.read(name) == Counter([*range(partitions), *[1] * (name == during)])
    assert sc.metrics()["tasks_failed"] == 1
    assert len(set(on_every_executor(sc, os.getpid)) - before) == 1


def test_stored_rows_outlive_the_executors_that_wrote_them(master, start, diary):
    sc = start(master)
    sums = diary.watch(sc.parallelize(PAIRS, 4), "map").reduceByKey(add).cache()
    expected = sums.collect()
    for pid in on_every_executor(sc, os.getpid):
        os.kill(pid, signal.SIGKILL)
    assert sums.collect() == expected
    assert diary.read("map") == Counter(range(4))


@pytest.mark.parametrize(
    ("master", "how", "cause"),
    [
        ("local[2]", "segfault", "SIGSEGV .*segmentation fault"),
        ("local[2,7]", "exit", "exited with status 3"),
        ("local-cluster[2,1,512]", "memory", "SIGKILL .*memory"),
    ],
)
def test_a_task_that_always_kills_its_executor_gets_four_attempts(master, how, cause, start, diary):
    def crash():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        {"segfault": lambda: ctypes.string_at(0), "exit": lambda: os._exit(3), "memory": die}[how]()

    sc = start(master)
    with pytest.raises(JobFailed, match=f"partition 2 of the stage at .*py:.*{cause}") as failure:
        midway(diary.watch(sc.range(30, numSlices=3), "runs"), 2, crash).count()
    assert "tried 4 times" in str(failure.value)
    assert diary.read("runs")[2] == 4
    assert sc.range(10).sum() == 45


@pytest.mark.parametrize(
    ("master", "attempts"), [("local[2]", 1), ("local[2,3]", 3), ("local-cluster[2,1,512]", 4)]
)
def test_a_task_that_raises_gets_the_masters_attempts(master, attempts, start, diary):
    sc = start(master)

    def failing_before(attempt, what):
        rows = diary.watch(sc.range(5, numSlices=1), what)
        return rows.map(lambda x: x // (TaskContext.get().attemptNumber() + 1 >= attempt))

    with pytest.raises(JobFailed, match="ZeroDivisionError"):
        failing_before(attempts + 1, "hopeless").sum()
    assert failing_before(attempts, "just in time").sum() == 10
    assert diary.read("hopeless") == diary.read("just in time") == {0: attempts}


def test_a_frozen_executor_is_replaced(start, diary):
    def freeze():
        if diary.is_first():
            diary.note("frozen", os.getpid())
            os.kill(os.getpid(), signal.SIGSTOP)

    sc = start()
    assert midway(diary.watch(sc.range(40, numSlices=4), "runs"), 1, freeze).sum() == 780
    assert diary.read("runs") == Counter([0, 1, 1, 2, 3])
    assert not is_running(*diary.read("frozen"))


def test_a_function_that_holds_the_gil_is_not_taken_for_dead(start, diary):
    sc = start("local-cluster[2,1,512]")
    before = set(on_every_executor(sc, os.getpid))
    shuffled = diary.watch(sc.parallelize(PAIRS, 4).partitionBy(3), "runs")
    # Calls through PyDLL keep the GIL. This is longer than an executor may stay frozen.
    rows = midway(shuffled, 0, lambda: ctypes.PyDLL(None).sleep(5)).collect()
    assert sorted(rows) == sorted(PAIRS)
    assert diary.read("runs") == Counter(range(3))
    assert set(on_every_executor(sc, os.getpid)) == before


def test_an_executor_that_closes_its_connection_is_replaced(start, diary):
    def hang_up():
        if diary.is_first():
            os.closerange(3, 1024)
            time.sleep(FOR_EVER)

    assert midway(start().range(40, numSlices=4), 1, hang_up).sum() == 780


def test_what_a_task_started_ends_with_its_executor(start, diary):
    def leave_a_child():
        if diary.is_first():
            diary.note("child", subprocess.Popen(["sleep", str(FOR_EVER)]).pid)
            die()

    assert midway(start().range(40, numSlices=4), 1, leave_a_child).sum() == 780
    wait_until(lambda: not is_running(*diary.read("child")))
