import os
import random
import signal
from collections import Counter
from operator import add

import pytest
from mishaps import block_files, file_of, midway, on_every_executor, processes_of, wait_until

from minispark import JobFailed


def delete(path):
    path.unlink()


def cut_short(path):
    os.truncate(path, path.stat().st_size // 2)


def corrupt(path):
    data = bytearray(path.read_bytes())
    data[20] ^= 1
    path.write_bytes(data)


def make_unreadable(path):
    path.unlink()
    path.mkdir()


@pytest.mark.parametrize("compiled", [False, True], ids=["python", "compiled"])
def test_a_damaged_block_is_detected_and_only_it_is_recomputed(compiled, master, start, local_dir):
    sc = start(master, compiled=compiled)
    pairs = sc.range(4000, numSlices=4).map(lambda n: (n % 7, n))
    sums = pairs.reduceByKey(add, 2)
    expected = {key: sum(range(key, 4000, 7)) for key in range(7)}
    assert sums.collectAsMap() == expected
    assert (sc.metrics()["rows_compiled"] > 0) == compiled

    for partition, damage in enumerate([delete, cut_short, corrupt, make_unreadable]):
        damage(file_of(local_dir, partition))
        before = sc.metrics()["tasks_run"]
        assert sums.collectAsMap() == expected
        assert sc.metrics()["tasks_run"] - before == 1 + 2


def test_a_lost_cache_is_rebuilt_through_its_lost_inputs(master, start, diary, local_dir):
    sc = start(master)
    pairs = diary.watch(sc.range(100, numSlices=4), "map").map(lambda n: (n % 10, n))
    cached = diary.watch(pairs.reduceByKey(add, 3), "reduce").cache()
    expected = cached.collect()
    for path in block_files(local_dir):
        delete(path)
    assert cached.collect() == expected
    assert diary.read("map") == Counter(2 * [*range(4)])
    assert diary.read("reduce").keys() == {0, 1, 2}


def by_repartition(rows):
    shuffled = rows.mapPartitions(lambda part: sorted(part, key=lambda _: random.random()))
    return shuffled.repartition(7)


def by_random_keys(rows):
    return rows.map(lambda n: (random.randrange(1000), n)).partitionBy(7).values()


@pytest.mark.parametrize("scatter", [by_repartition, by_random_keys])
@pytest.mark.parametrize("then", ["collect", "shuffle", "save"])
def test_no_row_is_lost_or_doubled_when_scattered_output_is_lost(
    scatter, then, start, diary, local_dir, tmp_path
):
    # With one executor, partitions 0 and 1 are done before the loss, and the others after it.
    sc = start("local[1]")
    seen = sc.accumulator(0)
    scattered = scatter(diary.watch(sc.range(2000, numSlices=4), "map"))
    rows = midway(scattered, 2, lambda: diary.is_first() and file_of(local_dir, 1).unlink())
    rows = rows.map(lambda n: seen.add(n) or n)

    if then == "save":
        rows.saveAsTextFile(tmp_path / "out")
        rows = sc.textFile(tmp_path / "out").map(int)
    elif then == "shuffle":
        rows = rows.repartition(2)

    assert sorted(rows.collect()) == list(range(2000))
    assert seen.value == sum(range(2000))
    assert diary.read("map") == Counter([0, 1, 1, 2, 3])


def test_two_branches_of_lost_random_rows_still_fit_together(start, local_dir):
    sc = start("local[1]")
    tossed = sc.range(1000, numSlices=2).map(lambda n: (n, random.random() < 0.5)).cache()
    heads = tossed.filter(lambda toss: toss[1]).repartition(2)
    heads.count()
    delete(file_of(local_dir, 0))
    tails = tossed.filter(lambda toss: not toss[1])
    assert sorted(heads.union(tails).keys().collect()) == list(range(1000))


def test_an_iterator_refuses_rows_that_do_not_fit_with_those_it_gave(start, local_dir):
    rows = by_random_keys(start("local[1]").range(2000, numSlices=4)).toLocalIterator()
    next(rows)
    delete(file_of(local_dir, 1))
    with pytest.raises(JobFailed, match=r"came out differently.*run the action again"):
        list(rows)


def test_a_block_that_is_always_lost_ends_in_an_error(start, local_dir):
    def after_deleting(rows):
        file_of(local_dir, 0).unlink()
        return rows

    sc = start()
    with pytest.raises(JobFailed, match=r"partition 0 .* was lost each time .* local_dir"):
        sc.range(10, numSlices=1).repartition(1).mapPartitions(after_deleting).count()
    assert sc.metrics()["tasks_run"] == 4


@pytest.mark.parametrize(
    ("blow", "transport"),
    [(signal.SIGKILL, "tcp"), (signal.SIGSTOP, "tcp"), (signal.SIGKILL, "udp")],
    ids=["killed", "frozen", "silent over udp"],
)
def test_a_block_server_is_replaced_and_its_blocks_are_still_there(blow, transport, start, diary):
    sc = start("local-cluster[2,1,512]", transport=transport)
    servers = processes_of(sc)[1] - set(on_every_executor(sc, os.getpid))
    assert len(servers) == 2

    def strike():
        if diary.is_first():
            for pid in servers:
                os.kill(pid, blow)

    pairs = diary.watch(sc.range(2000, numSlices=20), "map").map(lambda n: (n, n))
    keys = midway(pairs.partitionBy(4), 0, strike).keys()
    for _ in range(2):  # The first job may have fetched everything before the strike.
        assert sorted(keys.collect()) == list(range(2000))
    # Each fetch that was under way may have blamed one block.
    assert diary.read("map").total() <= 20 + 4
    wait_until(lambda: len(processes_of(sc)[1] - servers) == 4)
    children = processes_of(sc)[1]
    assert (len(children), children & servers) == (4, set())


@pytest.mark.parametrize("transport", ["tcp", "udp"])
@pytest.mark.parametrize("stored", ["shuffle", "cache"])
def test_one_failed_read_finds_all_that_a_host_has_lost(stored, transport, start, local_dir):
    sc = start("local-cluster[2,1,512]", transport=transport)
    pairs = sc.range(600, numSlices=60).map(lambda n: (n % 7, n))
    rows = pairs.partitionBy(4) if stored == "shuffle" else pairs.cache()
    expected, before = rows.collect(), sc.metrics()["tasks_run"]
    files = sorted(block_files(local_dir))
    lost = [path for path in files if path.parent == files[0].parent]
    for number, path in enumerate(lost):
        (cut_short if number % 2 else delete)(path)
    assert rows.collect() == expected
    assert sc.metrics()["tasks_run"] - before == len(lost) + rows.getNumPartitions()
    assert sc.metrics()["tasks_failed"] <= 2
