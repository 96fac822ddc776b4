"""A large broadcast lives in one file, whose arrays all the executors of a host share."""

import gc
import glob
import os

import numpy as np
import pyarrow as pa
import pytest

import minispark
from minispark.executor.memory import private_bytes

MIB = 1 << 20


@pytest.fixture
def sc(tmp_path):
    with minispark.Context("local[2]", local_dir=str(tmp_path)) as context:
        yield context


def files(tmp_path):
    return glob.glob(f"{tmp_path}/*/broadcast-*")


def in_each(sc, function):
    return sc.range(2, numSlices=2).barrier().mapPartitions(lambda _: [function()]).collect()


def mappings():
    with open("/proc/self/maps") as file:
        return file.read().count("/broadcast-")


def test_an_array_costs_no_executor_a_copy_and_is_freed_on_unpersist(sc, tmp_path):
    idle = max(in_each(sc, lambda: np.ones(1).size and private_bytes()))
    shared = sc.broadcast(np.arange(8 * MIB))
    found = in_each(sc, lambda: (shared.value.sum(), mappings(), private_bytes() - idle))
    for total, mapped, held in found:
        assert (total, mapped) == (4 * MIB * (8 * MIB - 1), 1)
        assert held < 16 * MIB
    shared.unpersist()
    assert in_each(sc, mappings) == [0, 0]
    assert in_each(sc, lambda: shared.value[5]) == [5, 5]
    shared.destroy()
    assert (in_each(sc, mappings), files(tmp_path)) == ([0, 0], [])


def test_a_value_that_compiled_code_has_read_is_freed_too(sc):
    shared = sc.broadcast(np.arange(2 * MIB))
    assert sc.range(MIB).map(lambda n: int(shared.value[n]) + 1).sum() == MIB * (MIB + 1) // 2
    shared.unpersist()
    assert in_each(sc, mappings) == [0, 0]


def test_a_write_changes_only_the_writers_copy(sc):
    original = np.zeros(2 * MIB)
    shared = sc.broadcast(original)
    original[0] = 9
    assert in_each(sc, lambda: shared.value.__iadd__(1)[0]) == [1, 1]
    assert shared.value[0] == 0
    shared.unpersist()
    assert in_each(sc, lambda: shared.value[0]) == [0, 0]


@pytest.mark.parametrize("size", [10, 1000, 2 * MIB])
def test_every_kind_of_value_arrives_whole(sc, size):
    inner, numbers = sc.broadcast("inner"), np.arange(size)
    value = {
        "strided": numbers[::2],
        "columns": np.asfortranarray(numbers.reshape(2, -1)),
        "table": pa.table({"n": numbers}),
        "raw": bytearray(b"ab" * size),
        "code": lambda: inner.value,
    }

    def summary(v):
        sums = (v["strided"].sum(), v["columns"][1].sum(), v["table"]["n"].to_numpy().sum())
        return *sums, v["raw"].count(b"ab"), v["code"]()

    shared = sc.broadcast(value)
    assert sc.parallelize([0]).map(lambda _: summary(shared.value)).first() == summary(value)
    sc.stop()
    assert summary(shared.value) == summary(value)


def test_no_file_outlasts_its_broadcast(sc, tmp_path):
    small, large = sc.broadcast([1]), sc.broadcast(bytes(9 * MIB))
    with pytest.raises(minispark.ClosureError, match="the broadcast value cannot be sent"):
        sc.broadcast([bytes(9 * MIB), (n for n in [])])
    assert list(map(os.path.basename, files(tmp_path))) == [f"broadcast-{large._id}"]
    del small, large
    gc.collect()
    assert files(tmp_path) == []


def test_reuse_sees_a_change_inside_a_large_array(tmp_path):
    (tmp_path / "in").write_text("1\n2\n")

    def run(last):
        with minispark.Context("local[1]", reuse=str(tmp_path / "store")) as sc:
            shared = sc.broadcast(np.append(np.zeros(2 * MIB, int), last))
            rows = sc.textFile(str(tmp_path / "in"), 1)
            return rows.map(lambda n: int(n) * int(shared.value[-1])).sum(), sc.metrics()[
                "tasks_run"
            ]

    assert [run(1), run(1), run(2)] == [(3, 1), (3, 0), (6, 1)]
