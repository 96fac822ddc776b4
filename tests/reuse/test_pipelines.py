"""A daily pipeline: parse, cache, group, join and save. The next day pays only for itself."""

import gzip
import random
import re
import warnings
from collections import namedtuple
from contextlib import closing
from operator import add

import pytest

import minispark
from minispark.executor.compact import compact, end_to_end
from minispark.io import splits
from minispark.reuse.store.store import Store
from minispark.settings import COMPILE_FROM_KEY

Hit = namedtuple("Hit", "user second page")
COMPILED = {"conf": minispark.SparkConf().set(COMPILE_FROM_KEY, 0)}


def write_day(folder, day, users=range(400), lines=600):
    rng = random.Random(day)
    rows = (f"u{rng.choice(users)} {day * 1000 + n} /page/{n % 9}\n" for n in range(lines))
    folder.mkdir(exist_ok=True)
    (folder / f"{day:02}.gz").write_bytes(gzip.compress(("".join(rows) + "torn\n").encode()))


def pipeline(sc, folder, out):
    bad = sc.accumulator(0)

    def parse(line):
        try:
            user, second, page = line.split()
        except ValueError:
            bad.add(1)
            return []
        return [Hit(user, int(second), page)]

    def visits(hits):
        return [{"first": hit.page, "of": len(hits)} for hit in sorted(hits)[::2]]

    hits = sc.textFile(str(folder)).flatMap(parse).cache()
    plans = sc.parallelize([(f"u{n}", n % 3) for n in range(300)], 2)
    by_user = hits.keyBy(lambda hit: hit.user).groupByKey(2).flatMapValues(visits)
    pages = hits.map(lambda hit: (hit.page, 1)).reduceByKey(add).collect()
    counted = bad.value
    by_user.leftOuterJoin(plans).saveAsTextFile(str(out))
    saved = [path.read_text() for path in sorted(out.glob("part-*"))]
    return pages, counted, saved, hits.count(), bad.value


def test_a_new_a_removed_and_a_rewritten_day(tmp_path, capsys):
    folder, runs = tmp_path / "logs", iter(range(100))

    def run(cold):
        expected = pipeline(cold, folder, tmp_path / f"out{next(runs)}")
        with minispark.Context("local[2]", reuse=tmp_path / "store", **COMPILED) as sc:
            assert pipeline(sc, folder, tmp_path / f"out{next(runs)}") == expected
            parsed = sc.metrics()["input_bytes"]
        report = capsys.readouterr().err
        keys = re.search(r"results of (\d+) of (\d+) keys", report)
        return parsed, keys and int(keys[2]) - int(keys[1]), report

    for day in range(3):
        write_day(folder, day)
    with minispark.Context("local[2]", **COMPILED) as cold:
        whole, _, report = run(cold)
        assert "first run" in report
        write_day(folder, 3, users=range(10))
        parsed, computed, report = run(cold)
        assert (parsed < whole / 2, computed) == (True, 10), report
        assert f"the rest not, as {folder}/03.gz is new" in report
        write_day(folder, 3, users=range(5, 20))
        assert run(cold)[1] == 20
        (folder / "03.gz").unlink()
        write_day(folder, 4, users=[0])
        assert run(cold)[1] == 16


def test_a_stored_shuffle_is_taken_over_or_partitioned_again(tmp_path):
    def job(sc, partitions):
        rows = sc.textFile(str(tmp_path / "in")).flatMap(
            lambda line: [(f"{line} {n}", n) for n in range(30_000)]
        )
        before = sc.metrics()
        groups = rows.groupByKey(partitions).keys().map(len).glom().map(sum).collect()
        return groups, *(sc.metrics()[n] - before[n] for n in ("input_bytes", "shuffle_bytes"))

    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.gz").write_bytes(gzip.compress(b"a\n"))
    with minispark.Context("local[2]", reuse=tmp_path / "store") as sc:
        first, _, shuffled = job(sc, 2)
        (tmp_path / "in/b.gz").write_bytes(gzip.compress(b"b\n"))
        both, _, shuffled_again = job(sc, 2)
        assert sum(both) == 2 * sum(first)
        assert shuffled_again < 1.1 * shuffled
        assert sum(job(sc, 3)[0]) == sum(both)


def test_the_report_gives_each_task_its_own_reason(tmp_path, capsys):
    def run():
        with minispark.Context("local[2]", reuse=tmp_path / "store", reuse_size="1m") as sc:
            rows = sc.textFile(str(tmp_path / "in")).map(lambda line: line * int(line))
            rows.cache().count()
        return capsys.readouterr().err

    (tmp_path / "in").mkdir()
    for name, text in {"small": b"1\n", "wide": b"500000\n", "wider": b"600000\n"}.items():
        (tmp_path / f"in/{name}.gz").write_bytes(gzip.compress(text))
    run()
    (tmp_path / "in/new.gz").write_bytes(gzip.compress(b"2\n"))
    report = run()
    assert "raise reuse_size (2 tasks); and as" in report
    assert "new.gz is new (1 task)" in report
    assert "/in) -> cache): reused 1 of 4 tasks" in report
    assert "(cache -> result): reused 3 of 4 tasks" in report


@pytest.mark.parametrize("distinct", [3, 300, 2000])
def test_compact_columns_have_the_same_rows(distinct):
    import pickle

    from minispark.columnar.convert import to_column

    words = [f"é{n % distinct}" for n in range(2000)]
    rows = [Hit(w, [w, "x"][: n % 3], {"a": w if n % 2 else None}) for n, w in enumerate(words)]
    data = pickle.dumps(compact(to_column(rows)))
    assert end_to_end([pickle.loads(data), to_column(rows[:5])]).rows() == rows + rows[:5]
    assert (len(data) < len(pickle.dumps(to_column(rows)))) == (distinct < 2000)


@pytest.mark.parametrize("late", ["7", "0.1"])
def test_an_append_to_a_middle_file_merges_few_tasks(tmp_path, monkeypatch, interpreted, late):
    monkeypatch.setattr(splits, "SMALL_CELL_BYTES", 64)

    def job(sc):
        rows = sc.textFile(str(tmp_path / "in"), 24).map(str.split)
        totals = rows.mapValues(lambda n: float(n) if "." in n else int(n)).reduceByKey(add, 1)
        before = sc.metrics()
        return repr(totals.collect()), sc.metrics()["input_bytes"] - before["input_bytes"]

    (tmp_path / "in").mkdir()
    for name in "abc":
        text = "".join(f"{name}{n % 3} {n}\nk {3**31 + n}\n" for n in range(100))
        (tmp_path / "in" / name).write_text(text)
    with minispark.Context("local[2]", reuse=tmp_path / "store") as sc:
        job(sc)
        for text in ("new 1\n", "k 2\n", f"k {late}\n"):
            with (tmp_path / "in/b").open("a") as file:
                file.write(text)
            answer, parsed = job(sc)
            assert answer == job(interpreted)[0]
            assert parsed == len(text) or "." in text
    with closing(Store(str(tmp_path / "store"), 1 << 30)) as store:
        assert sum(entry.kind == "state" for entry in store.listing()) >= 2


def test_a_warning_behind_a_cache_lasts_as_long_as_its_file(tmp_path, recwarn):
    def warnings_of_a_run():
        recwarn.clear()
        warnings.simplefilter("always")
        with minispark.Context("local[2]", reuse=tmp_path / "store", bad_input="permissive") as sc:
            sc.textFile(str(tmp_path / "*.txt")).cache().distinct().count()
        return sum("bad.txt" in str(warning.message) for warning in recwarn)

    for name, data in {"bad": b"\xff\n", "b": b"y\n", "c": b"z\n"}.items():
        (tmp_path / f"{name}.txt").write_bytes(data)
    assert warnings_of_a_run() == 1
    (tmp_path / "c.txt").unlink()
    assert warnings_of_a_run() == 1
    (tmp_path / "bad.txt").unlink()
    assert warnings_of_a_run() == 0
