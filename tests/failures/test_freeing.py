"""Stored rows last as long as an RDD can ask for them, and no longer."""

import os
from operator import add

import pytest
from mishaps import block_files, wait_until


def test_files_go_when_the_last_rdd_that_reads_them_does(master, start, local_dir):
    sc = start(master)
    cached = sc.range(100, numSlices=4).cache()
    shuffled = cached.map(lambda n: (n % 5, n)).reduceByKey(add, 2)
    derived = shuffled.values()
    assert derived.sum() == 4950
    del cached, shuffled
    before = sc.metrics()["tasks_run"]
    assert derived.sum() == 4950
    assert sc.metrics()["tasks_run"] - before == 2
    assert len(block_files(local_dir)) == 4 + 4
    del derived
    wait_until(lambda: not block_files(local_dir))


def test_unpersist_frees_the_cache_at_once(start, local_dir):
    cached = start().range(100, numSlices=4).cache()
    derived = cached.map(str)
    assert derived.count() == 100
    assert len(block_files(local_dir)) == 4
    cached.unpersist()
    wait_until(lambda: not block_files(local_dir))
    assert derived.count() == 100


def test_stopping_deletes_everything(start, local_dir):
    cached = start().range(100).cache()
    assert cached.count() == 100
    cached.context.stop()
    assert not os.listdir(local_dir)


@pytest.mark.full
@pytest.mark.parametrize("chained", [False, True], ids=["afresh", "each round on the last"])
def test_a_loop_of_a_thousand_rounds_stays_flat(chained, launch):
    """Each round stores and broadcasts 100 kB, so a leak of either would come to 90 MB."""
    driver = launch(f"""
        import os
        import minispark
        from mishaps import block_files, on_every_executor, private_megabytes

        sc = minispark.Context("local[2]")
        state = first = sc.parallelize([(0, bytes(100_000))], 1)
        for round in range(1, 1001):
            before = sc.metrics()["tasks_run"]
            state = state if {chained} else first
            state = state.map(lambda row: (row[0] + 1, row[1])).reduceByKey(max, 1).cache()
            shared = sc.broadcast(os.urandom(100_000))
            [key] = state.map(lambda row: len(shared.value) and row[0]).collect()
            assert (key, sc.metrics()["tasks_run"] - before) == (round if {chained} else 1, 3)
            if round in (100, 1000):
                executors = max(on_every_executor(sc, private_megabytes))
                files = block_files(os.environ["MINISPARK_LOCAL_DIR"])
                print(private_megabytes(), executors, len(files))
    """)
    early, late = ([*map(float, line.split())] for line in driver.stdout)
    # A chained loop keeps its plans, since any round may have to be recomputed.
    assert late[0] - early[0] < (25 if chained else 5)
    assert late[1] - early[1] < 10
    assert late[2] < 30


def test_a_loop_frees_the_rounds_behind_a_cache_that_was_never_filled(start, local_dir):
    state = start().range(10, numSlices=2)
    for _ in range(20):
        moved = state.map(lambda n: n + 1).cache()
        state = moved.repartition(2)
        moved.unpersist()
        assert state.count() == 10
    assert state.collect() == list(range(20, 30))
    wait_until(lambda: len(block_files(local_dir)) < 8)
