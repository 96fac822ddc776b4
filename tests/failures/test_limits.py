import gc
import os
import resource
import time

import pytest
from mishaps import FOR_EVER, block_files, on_every_executor, wait_until

from minispark import JobFailed, OutputError, TaskContext, rpc


@pytest.fixture
def cramped(start):
    """A context whose executors' writes fail part of the way, as on a full disk."""
    sc = start()
    on_every_executor(sc, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)))
    return sc


def one_large_partition(sc):
    return sc.range(4, numSlices=4).map(lambda n: os.urandom(200_000 if n == 3 else 10).hex())


def test_a_save_to_a_full_disk_leaves_nothing(cramped, tmp_path):
    with pytest.raises(JobFailed, match=r"cannot save to .*new/out.* has room"):
        one_large_partition(cramped).saveAsTextFile(tmp_path / "new/out")
    assert os.listdir(tmp_path) == []
    assert cramped.range(10).sum() == 45


def test_a_shuffle_to_a_full_disk_names_the_folder_and_leaves_nothing(cramped, local_dir):
    with pytest.raises(JobFailed) as failure:
        one_large_partition(cramped).repartition(2).count()
    assert f"{local_dir}; free space there, or set local_dir" in str(failure.value)
    del failure
    gc.collect()  # The traceback held the RDD.
    wait_until(lambda: not block_files(local_dir))


def test_a_save_to_a_folder_that_cannot_be_made_runs_no_task(start, tmp_path):
    sc = start()
    (tmp_path / "file").touch()
    with pytest.raises(OutputError, match=r"cannot save to .*file/out"):
        sc.range(10).saveAsTextFile(tmp_path / "file/out")
    assert (os.listdir(tmp_path), sc.metrics()["tasks_run"]) == (["file"], 0)


@pytest.mark.parametrize("partitions", [1, 100], ids=["in one task", "in all"])
def test_results_past_the_limit_are_refused_early_with_advice(partitions, start, diary):
    sc = start("local[2,3]", {"spark.driver.maxResultSize": "1m"})
    rows = diary.watch(sc.range(100, numSlices=partitions), "runs")
    rows = rows.map(lambda _: os.urandom(100_000))
    with pytest.raises(JobFailed, match=r"maxResultSize \(1 MiB\).*toLocalIterator"):
        rows.collect()
    assert diary.read("runs").total() <= min(partitions, 50)
    assert len(rows.take(3)) == 3


ACTIONS = {
    "collect": lambda rows: rows.collect(),
    "take": lambda rows: rows.take(10**6),
    "toArrow": lambda rows: rows.map(lambda row: (row,)).toArrow(),
}


@pytest.mark.parametrize("action", ACTIONS.values(), ids=ACTIONS)
def test_a_result_is_refused_before_much_more_than_the_limit_is_made(action, start, tmp_path):
    def endless(index, _):
        with open(tmp_path / str(index), "wb", 0) as made:
            while made.write(b"."):
                yield bytes(1 << 20)

    sc = start("local[2]", {"spark.driver.maxResultSize": "40m"})
    with pytest.raises(JobFailed, match=r"maxResultSize \(40 MiB\)"):
        action(sc.range(2, numSlices=2).mapPartitionsWithIndex(endless))
    assert max(path.stat().st_size for path in tmp_path.iterdir()) < 70


def test_the_parts_of_running_tasks_count_towards_the_limit(start):
    def never_ends(_):
        yield from (os.urandom(1 << 20) for _ in range(30))
        time.sleep(FOR_EVER)

    sc = start("local[2]", {"spark.driver.maxResultSize": "40m"})
    with pytest.raises(JobFailed, match="maxResultSize"):
        sc.range(2, numSlices=2).mapPartitions(never_ends).collect()


def test_a_result_in_parts_arrives_whole_after_an_attempt_that_failed_half_way(start):
    def rows(_):
        for number in range(24):
            if number == 20 and not TaskContext.get().attemptNumber():
                raise ValueError("the first attempt")
            yield bytes([number]) * (1 << 20)

    found = start("local[2,2]").range(2, numSlices=2).mapPartitions(rows).collect()
    assert found == [bytes([number]) * (1 << 20) for number in range(24)] * 2


def test_a_message_past_the_limit_is_refused_and_the_context_goes_on(start, monkeypatch):
    sc = start()
    monkeypatch.setattr(rpc, "MAX_MESSAGE_BYTES", 1 << 20)
    halves = [os.urandom(600_000) for _ in range(2)]
    shared = sc.broadcast(halves)
    for too_large in (
        sc.parallelize(halves, 1),
        sc.range(1).map(lambda _: len(halves)),
        sc.range(1).map(lambda _: len(shared.value)),
    ):
        with pytest.raises(JobFailed, match=r"the limit is 1 MiB\. Use more partitions"):
            too_large.count()
    assert sc.parallelize(halves, 2).collect() == halves


def test_messages_survive_any_cutting_and_other_bytes_are_refused():
    sent = [{"text": "caf\udce9", 1: b"\0" * 300}, {}]
    data, decoder = b"".join(map(rpc.encode, sent)), rpc.Decoder()
    assert [message for byte in data for message in decoder.feed(bytes([byte]))] == sent
    with pytest.raises(ValueError, match="not a message"):
        list(decoder.feed(b"GET / HTTP/1.1"))
