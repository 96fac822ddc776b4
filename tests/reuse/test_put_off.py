"""A hit skips stages that the program takes for done, and whose needs it may then take away."""

from operator import add

import pytest

import minispark


@pytest.fixture(scope="module")
def sc(tmp_path_factory):
    with minispark.Context("local[2]", reuse=tmp_path_factory.mktemp("reuse")) as context:
        yield context


KEPT = {
    "cache": lambda rows: rows.cache(),
    "cache too large to store": lambda rows: rows.mapValues(lambda n: bytes(1 << 22)).cache(),
    "shuffle": lambda rows: rows.reduceByKey(add),
    "shuffle and cache": lambda rows: rows.reduceByKey(add).cache().groupByKey(),
}


@pytest.mark.parametrize("kind", KEPT)
def test_a_broadcast_is_destroyed_once_its_rows_are_made(sc, kind):
    for run in range(3):
        shared = sc.broadcast(kind)
        rows = KEPT[kind](sc.range(2).map(lambda n, shared=shared: (shared.value * n, 1)))
        assert rows.count() == 2
        shared.destroy()
        assert sorted(rows.map(lambda row, run=run: (row[0], run)).collect()) == [
            ("", run),
            (kind, run),
        ]


@pytest.mark.parametrize("kind", KEPT)
@pytest.mark.parametrize("rewrites", [False, True])
def test_the_input_goes_once_its_rows_are_made(sc, tmp_path, kind, rewrites):
    path, lines = tmp_path / "a.txt", [kind, f"{kind} {rewrites}"]
    for _ in range(3):
        path.write_text("\n".join(lines))
        seen = sc.accumulator(0)
        rows = KEPT[kind](sc.textFile(str(path)).map(lambda x, seen=seen: (x, seen.add(1) or 1)))
        assert rows.count() == 2
        path.write_text("x\n" * 99) if rewrites else path.unlink()
        assert (sorted(rows.keys().collect()), seen.value) == (lines, 2)


def test_a_cached_input_is_deleted_for_the_first_time(sc, tmp_path):
    (path := tmp_path / "a.txt").write_text("first\ntime\n")
    sc.textFile(str(path)).cache().count()
    lines = sc.textFile(str(path)).cache()
    before = sc.metrics()["tasks_run"]
    assert (lines.count(), sc.metrics()["tasks_run"]) == (2, before)
    path.unlink()
    assert lines.collect() == ["first", "time"]
