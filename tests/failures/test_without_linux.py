"""Runs jobs with Linux's extras hidden. That takes the paths for macOS, but is not macOS."""

import os
import signal
import time
from operator import add
from pathlib import Path

import mishaps
import pytest
from mishaps import FOR_EVER, is_running, on_every_executor, processes_of, wait_until

from minispark.executor.memory import Budget
from minispark.sql import SparkSession

HIDING = {"spark.executorEnv.PYTHONPATH": str(Path(mishaps.__file__).with_name("without_linux"))}


def test_children_are_new_processes_that_run_jobs_and_are_replaced(start, master, tmp_path):
    sc = start(master, HIDING, compiled=True, reuse=tmp_path / "store")
    assert on_every_executor(sc, lambda: hasattr(os, "sched_getaffinity")) == [False, False]
    _, children = processes_of(sc)
    assert all(b"cluster.children" in Path(f"/proc/{pid}/cmdline").read_bytes() for pid in children)
    (tmp_path / "in").write_text("a b\n" * 5000)

    def count():
        words = sc.textFile(str(tmp_path / "in")).flatMap(str.split)
        return words.map(lambda word: (word, 1)).reduceByKey(add, 2).collectAsMap()

    assert count() == {"a": 5000, "b": 5000}
    tasks = sc.metrics()["tasks_run"]
    assert (count(), sc.metrics()["tasks_run"]) == ({"a": 5000, "b": 5000}, tasks)
    os.kill(on_every_executor(sc, os.getpid)[0], signal.SIGKILL)
    assert SparkSession(sc).range(100_000).repartition(3).count() == 100_000


def test_busy_children_end_with_a_killed_fork_server(start, tmp_path):
    sc = start("local-cluster[2,1,512]", HIDING)
    server, children = processes_of(sc)

    def endless(_):
        (tmp_path / str(os.getpid())).touch()
        if len(os.listdir(tmp_path)) == 2:
            os.kill(server, signal.SIGKILL)
        time.sleep(FOR_EVER)

    with pytest.raises(Exception, match="starts executors has ended"):
        sc.range(2, numSlices=2).foreach(endless)
    wait_until(lambda: not any(map(is_running, children)))
    assert len(children) == 4


def test_memory_that_estimates_miss_still_exceeds_the_budget(start):
    def spills_at(_):
        budget, held = Budget(16 << 20, 16 << 20), []
        while len(held) < 100 and not budget.is_exceeded_by(0):
            held.append(os.urandom(1 << 20) * 4)
        return len(held)

    assert 20 < start("local[1]", HIDING).range(1, numSlices=1).map(spills_at).first() < 60
