"""What is reused and what is not, seen through a context's metrics and its words."""

import itertools
import math
import os
import random
import re
import subprocess
import time
from contextlib import closing
from datetime import datetime
from operator import add

import pytest

import minispark
from minispark.reuse import planner
from minispark.reuse.store.store import Store
from minispark.reuse.verify import are_alike

LINES = "".join(f"k{n % 5} {n}\n" for n in range(300))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("reuse") / "store"


@pytest.fixture(scope="module")
def sc(store):
    with minispark.Context("local[2]", reuse=store) as context:
        yield context


@pytest.fixture
def log(tmp_path, request):
    """No two tests have the same content, which they would share."""
    path = tmp_path / "in" / "a.log"
    path.parent.mkdir()
    path.write_text(LINES.replace("k4", request.node.name.replace(" ", "")))
    return path


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def cost(sc, job):
    """The answer, the tasks run and the bytes parsed."""
    before = sc.metrics()
    answer = job()
    return answer, *(sc.metrics()[name] - before[name] for name in ("tasks_run", "input_bytes"))


def pairs(sc, path):
    return sc.textFile(str(path)).map(str.split).map(lambda f: (f[0], int(f[1])))


MERGED = {
    "reduceByKey": lambda rows: rows.reduceByKey(max).sortByKey().collect(),
    "foldByKey": lambda rows: rows.foldByKey(0, add).collect(),
    "aggregateByKey": lambda rows: rows.aggregateByKey(0, lambda n, _: n + 1, add).collect(),
    "distinct": lambda rows: rows.keys().distinct().collect(),
    "count": lambda rows: rows.count(),
    "sum": lambda rows: rows.values().sum(),
    "reduce": lambda rows: rows.keys().reduce(lambda a, b: a + b),
    "fold": lambda rows: rows.values().fold(0, add),
    "aggregate": lambda rows: rows.aggregate(0, lambda total, row: total + row[1], add),
    "countByValue": lambda rows: rows.keys().countByValue(),
    "top": lambda rows: rows.top(3, key=lambda row: row[1] % 100),
    "groupByKey": lambda rows: rows.groupByKey().mapValues(list).collect(),
}


@pytest.mark.parametrize("name", MERGED)
def test_only_what_is_appended_is_parsed(sc, interpreted, log, name):
    def job(context=sc):
        return MERGED[name](pairs(context, log.parent))

    job()
    for path, new in [(log, "k1 99\n"), (log, LINES * 3), (log.with_name("b.log"), "k9 1\n")]:
        append(path, new)
        answer, _, parsed = cost(sc, job)
        assert (answer, parsed) == (job(interpreted), len(new))


def numbering():
    numbers = itertools.count()
    return lambda row: (next(numbers), row)


def first_of_each_key():
    seen = set()
    return lambda row: not (row[0] in seen or seen.add(row[0]))


STATEFUL = {
    "a counter": lambda rows: rows.map(numbering()).collect(),
    "a set": lambda rows: rows.filter(first_of_each_key()).collect(),
    "a seed": lambda rows: rows.map(lambda _, rng=random.Random(1): rng.random()).collect(),  # noqa: B008
    "a cache": lambda rows: rows.cache().glom().map(len).collect(),
    "a sort": lambda rows: rows.sortBy(lambda row: row[1] % 7).glom().collect(),
}


@pytest.mark.parametrize("name", STATEFUL)
def test_a_job_that_can_see_its_partitions_is_plain_after_an_append(sc, interpreted, log, name):
    for new in ("", "k1 99\n", LINES * 3):
        append(log, new)
        assert STATEFUL[name](pairs(sc, log)) == STATEFUL[name](pairs(interpreted, log))


def test_a_sliding_window_of_float_sums_parses_only_its_new_file(sc, interpreted, log):
    days = [log.with_name(f"{day}.log") for day in range(8)]
    for day, path in enumerate(days):
        path.write_text(f"{log.read_text()}k0 {day}\n")
    for first in range(4):

        def job(context, window=days[first : first + 5]):
            rows = pairs(context, ",".join(map(str, window)))
            return rows.mapValues(lambda n: n / 3).reduceByKey(add).collect()

        answer, _, parsed = cost(sc, lambda job=job: job(sc))
        assert answer == job(interpreted)
        assert parsed == days[0].stat().st_size * (1 if first else 5)


def test_many_appends_keep_one_state(sc, store, log):
    def states():
        opened = Store(str(store), 1 << 30)
        found = sum(entry.kind == "state" for entry in opened.listing())
        opened.close()
        return found

    before = states()
    for n in range(10):
        append(log, f"k1 {n}\n")
        totals = pairs(sc, log).reduceByKey(add)
        assert cost(sc, totals.collect)[1] == (3 if n else 2 + 2)
    assert states() == before + 1


def test_jobs_share_a_prefix_whatever_stores_it(sc, log):
    def whole():  # A cache has PySpark's partitions, which are the grid's only for a whole file.
        return sc.textFile(str(log), 1).map(str.split).mapValues(int)

    whole().groupByKey().count()
    assert cost(sc, whole().partitionBy(5).count)[::2] == (300, 0)
    assert cost(sc, whole().cache().values().max)[::2] == (299, 0)


def test_the_stages_before_a_failure_are_kept(sc, log):
    with pytest.raises(minispark.JobFailed):
        pairs(sc, log).reduceByKey(add).map(lambda pair: 1 / 0).collect()
    assert cost(sc, pairs(sc, log).reduceByKey(add).count) == (5, 2, 0)


def test_foreach_always_runs(sc, log, tmp_path):
    def mark(row):
        with open(tmp_path / "marks", "a") as marks:
            marks.write(".")

    for _ in range(2):
        totals = pairs(sc, log).reduceByKey(add)
        totals.foreach(mark)
        totals.foreachPartition(lambda rows: list(map(mark, rows)))
    assert (tmp_path / "marks").read_text() == "." * 20


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (lambda rows: rows.mapValues(lambda n: time.time()), "clock"),
        (lambda rows: rows.mapValues(lambda n: datetime.now()), "clock"),
        (lambda rows: rows.mapValues(lambda n: random.random()), "random"),
        (lambda rows: rows.pipe("cat").map(lambda line: (line, 1)), "process"),
        (lambda rows: rows.noReuse(), "noReuse()"),
    ],
)
def test_reuse_is_off_from_there_on(store, log, capsys, step, reason):
    for _ in range(2):
        with minispark.Context("local[2]", reuse=store) as sc:
            last = step(pairs(sc, log).reduceByKey(add)).reduceByKey(max, 3)
            _, tasks, parsed = cost(sc, last.count)
    assert (tasks, parsed) == (2 + 3, 0)
    assert reason in capsys.readouterr().err


def test_a_reason_names_the_call_and_not_the_engine_s_variable(log, tmp_path, capsys):
    for wanted in ("k1", "k2"):
        with minispark.Context("local[2]", reuse=tmp_path / "store") as sc:
            assert len(pairs(sc, log).lookup(wanted)) == 60
            assert pairs(sc, log).zipWithIndex().values().distinct().count() >= 300
        append(log, "k9 1\n" * 50)
    report = capsys.readouterr().err
    assert "the input or an argument of lookup has changed" in report
    assert "the input or an argument of zipWithIndex has changed" in report
    assert "the value of" not in report


def test_seeded_randomness_is_reused(sc, log):
    def noise(index, rows):
        generator = random.Random(index)
        return [generator.random() for _ in rows]

    first, again = (cost(sc, pairs(sc, log).mapPartitionsWithIndex(noise).collect) for _ in "12")
    assert again == (first[0], 0, 0)


def test_equal_splits_with_other_indexes(sc, log):
    for name in "bc":
        log.with_name(f"{name}.log").write_bytes(log.read_bytes())
        rows = pairs(sc, log.parent).mapPartitionsWithIndex(lambda index, _: [index])
        assert rows.collect() == list(range(rows.getNumPartitions()))


def test_a_declared_dependency(sc, log, tmp_path):
    def tasks(version):
        return cost(sc, pairs(sc, log).dependsOn(tmp_path / "model", version=version).count)[1]

    assert [tasks(1), tasks(1), tasks(2)] == [2, 0, 2]
    (tmp_path / "model").write_text("new")
    assert [tasks(2), tasks(2)] == [2, 0]
    with pytest.raises(TypeError, match="version=2"):
        pairs(sc, log).dependsOn(2)


def test_the_users_own_merge(sc, interpreted, log):
    def longest(rows):
        return rows.sortBy(lambda pair: -pair[1]).take(2)

    def job(context=sc):
        rows = pairs(context, log.parent)
        return rows.incrementally(longest, lambda a, b: sorted(a + b, key=lambda p: -p[1])[:2])

    job()
    for path, new in [(log, "new 400\n"), (log.with_name("b.log"), "k1 1\nk2 35"), (log, "k 7\n")]:
        append(path, new)
        answer, _, parsed = cost(sc, job)
        assert (answer, parsed) == (job(interpreted), len(new))
    with pytest.raises(ValueError, match="into the job"):
        pairs(sc, log).distinct().incrementally(longest, add)


def test_the_users_job_may_refuse_a_batch_with_no_rows(sc, log):
    def largest(key):
        rows = pairs(sc, log).filter(lambda pair: pair[0] == key)
        return rows.incrementally(lambda some: some.values().max(), max)

    assert largest("k1") == 296
    append(log, "k2 999\n")
    assert largest("k1") == 296
    with pytest.raises(ValueError, match="empty RDD"):
        largest("none")


def test_verify_tells_floats_apart_by_their_last_bit():
    assert are_alike([0.3, math.nan], [0.3, math.nan]) and not are_alike([0.3], [0.1 + 0.2])


def test_verify_finds_a_dependency_that_cannot_be_seen(store, log):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        pid = child.pid

        def total(mode):
            with minispark.Context("local[2]", reuse=store, reuse_mode=mode) as sc:
                rows = pairs(sc, log).map(lambda row: os.getpriority(os.PRIO_PROCESS, pid))
                return cost(sc, rows.sum)[:2]

        (before, _), verified = total("mer"), total("verify")
        assert verified == (before, 2)
        os.setpriority(os.PRIO_PROCESS, pid, 19)
        assert total("mer") == (before, 0)
        with pytest.warns(minispark.DataWarning, match="differs"):
            assert total("verify") == (19 * 300, 2)
        assert total("mer") == (19 * 300, 2)


@pytest.mark.parametrize("damage", ["flip", "cut", "delete"])
def test_damaged_copies_are_recomputed(interpreted, log, tmp_path, damage):
    def job(context):
        seen = context.accumulator(0)
        rows = pairs(context, log).map(lambda row: seen.add(1) or row)
        return rows.reduceByKey(add).collect(), seen.value

    with minispark.Context("local[2]", reuse=tmp_path / "store") as sc:
        for new in ("k1 1\n", "k1 2\n", "k1 3\n"):
            job(sc)
            append(log, new)
        for blob in (tmp_path / "store").glob("*/blobs/*"):
            data = blob.read_bytes()
            blob.write_bytes(data[:20] + b"?" + data[21:] if damage == "flip" else data[:9])
            if damage == "delete":
                blob.unlink()
        answer, _, parsed = cost(sc, lambda: job(sc))
        assert answer == job(interpreted)
        assert parsed >= log.stat().st_size


def test_rows_too_large_for_the_time_they_save_are_not_kept(log, tmp_path):
    with minispark.Context("local[1]", reuse=tmp_path / "store") as sc:
        # The executor's start would otherwise count into the time below.
        assert pairs(sc, log).partitionBy(2).count() == 300
        rows = pairs(sc, log).mapValues(lambda n: bytes(100_000))
        began = time.perf_counter()
        assert rows.partitionBy(2).count() == 300
        seconds = time.perf_counter() - began
    # On a loaded machine the rows take so long that keeping them is right.
    sizes = [blob.stat().st_size for blob in (tmp_path / "store").glob("*/blobs/*")]
    assert sum(sizes) <= seconds * (64 << 20)


@pytest.mark.parametrize("kind", ["Csv", "Json", "Parquet", "Pickle"])
def test_other_formats_parse_only_new_files(sc, interpreted, tmp_path, kind):
    def add_day(day):
        rows = interpreted.parallelize([minispark.Row(day=day, n=n) for n in range(50)], 1)
        getattr(rows, f"saveAs{kind}File")(str(tmp_path / "in" / f"{day}"))

    def total():
        return getattr(sc, f"{kind.lower()}File")(str(tmp_path / "in")).map(lambda r: r["n"]).sum()

    for day in range(6):
        add_day(day)
    _, _, first = cost(sc, total)
    assert cost(sc, total) == (6 * 1225, 0, 0)
    add_day(6)
    answer, _, parsed = cost(sc, total)
    assert answer == 7 * 1225
    assert 0 < parsed < first / 4


def test_a_warning_is_given_again(store, log):
    log.write_bytes(b"caf\xe9\n")
    for _ in range(2):
        with (
            minispark.Context("local[2]", reuse=store, bad_input="permissive") as sc,
            pytest.warns(minispark.DataWarning, match="a.log"),
        ):
            _, tasks, _ = cost(sc, sc.textFile(str(log)).count)
    assert tasks == 0


def test_the_partitions_of_a_sort_are_the_same_in_every_run(sc, log):
    for _ in range(2):
        ranked = pairs(sc, log).sortBy(lambda pair: -pair[1]).zipWithIndex()
        answer, tasks, parsed = cost(sc, ranked.values().collect)
    assert (answer, tasks, parsed) == (list(range(300)), 0, 0)


def test_explain_says_what_is_reused_and_what_changed(sc, log, capsys):
    pairs(sc, log).reduceByKey(add).collect()
    append(log, "k1 1\n")
    totals = pairs(sc, log).reduceByKey(add)
    assert cost(sc, totals.explain)[1] == 0
    totals.collect()
    totals.explain()
    before, after = capsys.readouterr().out.split("Stage 1")[1:]
    for text in (before, after):
        assert "reused 2 of 3 tasks, which took" in text
        assert "a.log has grown" in text
    assert "collect at test_jobs.py" in after


def test_a_reused_job_is_named_by_the_method_that_was_called(sc, log, capsys):
    rows = sc.textFile(log)
    rows.first()
    rows.takeOrdered(1)
    rows.explain()
    assert re.findall(r"(\w+) at test_jobs.py:\d+: reused", capsys.readouterr().out) == [
        "first",
        "takeOrdered",
    ]


@pytest.mark.parametrize(
    "setting",
    [{"reuse": True}, {"reuse": "s3://bucket"}, {"reuse_mode": "all"}, {"reuse_size": "x"}],
)
def test_bad_settings(setting):
    with pytest.raises(minispark.SettingError, match=next(iter(setting))):
        minispark.Context(**setting)


def test_a_row_that_holds_a_broadcast_or_an_accumulator_is_not_kept(sc, log):
    def job(shared, counter):
        rows = pairs(sc, log).mapValues(lambda n: (shared, lambda: counter)).partitionBy(2)
        rows.foreach(lambda row: row[1][1]().add(row[1][0].value))
        return rows.first()[1][0] is shared, counter.value

    for _ in range(2):
        assert job(sc.broadcast(2), sc.accumulator(0)) == (True, 600)


@pytest.mark.parametrize(
    "quick", [("_MERGED_BYTES_IN_A_SECOND", 1e15), ("_MERGING_TO_COMPUTING", 1e-15)]
)
def test_many_totals_are_merged_at_once(interpreted, log, tmp_path, monkeypatch, quick):
    monkeypatch.setattr(planner, "_NOTICEABLE", 0)
    monkeypatch.setattr(planner, "_MERGED_BYTES_IN_A_SECOND", 1)
    monkeypatch.setattr(planner, *quick)

    def job(context):
        seen = context.accumulator(0)
        rows = context.textFile(str(log.parent), 1).map(str.split)
        rows = rows.mapValues(lambda n: seen.add(1) or n)
        return rows.reduceByKey(lambda a, b: f"({a} {b})", 1).collect(), seen.value

    for name in "bcd":
        log.with_name(f"{name}.log").write_text(f"k1 {ord(name)}\nk2 2\n")
    with minispark.Context("local[2]", reuse=tmp_path / "store") as sc:
        assert cost(sc, lambda: job(sc))[:2] == (job(interpreted), 4 + 1)
        with closing(Store(str(tmp_path / "store"), 1 << 30)) as opened:
            assert sum(entry.kind == "state" for entry in opened.listing()) == 1
        append(log.with_name("d.log"), "k1 7\n")
        assert cost(sc, lambda: job(sc)) == (job(interpreted), 1 + 1, 17)


@pytest.mark.parametrize(("first", "is_proved"), [(1, True), (2, False)])
def test_combine_by_key_is_cut_anew_only_if_that_cannot_show(
    sc, interpreted, log, first, is_proved
):
    def job(context=sc):
        totals = pairs(context, log).combineByKey(
            lambda n: (n, first),
            lambda total, n: (total[0] + n, total[1] + 1),
            lambda a, b: (a[0] + b[0], a[1] + b[1]),
        )
        return totals.collect()

    job()
    append(log, "k1 1\n")
    answer, _, parsed = cost(sc, job)
    assert (answer, parsed == 5) == (job(interpreted), is_proved)


@pytest.mark.parametrize("long_cell", [0, 150_000])
def test_a_csv_file_that_grows_or_moves_is_not_surveyed_again(sc, interpreted, tmp_path, long_cell):
    def job(context=sc):
        rows = context.csvFile(str(path), minPartitions=16)
        return rows.map(lambda row: (row.n, len(row.text))).top(3)

    rows = [f'{n},"two\nlines {"x" * 200}"\n' for n in range(5000)]
    rows[1000] = '9000,"{}"\n'.format("a,b\n" * (long_cell // 4 + 1))
    (path := tmp_path / "a.csv").write_text("n,text\n" + "".join(rows))
    first, _, everything = cost(sc, job)
    assert first == job(interpreted)
    append(path, "9001,new\n")
    answer, _, parsed = cost(sc, job)
    assert answer == [(9001, 3), *first[:2]]
    assert parsed < everything / (3 if long_cell else 8)
    path = path.rename(tmp_path / "b.csv")
    moved, tasks, _ = cost(sc, job)
    assert moved == answer
    assert long_cell or not tasks
    append(path, "9002.5,a float\n")
    assert repr(job()) == repr(job(interpreted))
    append(path, "1,2,3\n")
    with pytest.raises((minispark.InputError, minispark.JobFailed), match=r"b\.csv, line"):
        job()


def test_a_miss_is_not_put_down_to_another_job_of_the_program(log, tmp_path, capsys):
    def run():
        with minispark.Context("local[2]", reuse=tmp_path / "store") as sc:
            for step in range(10):
                sc.textFile(str(log)).map(lambda line, step=step: step).sum()
            sc.textFile(str(log)).map(lambda line: len(line)).sum()
        return capsys.readouterr().err

    assert "the code of" not in run()
    append(log, "k1 1\n")
    [reason] = run().splitlines()[1:]
    assert reason.endswith(f"as {log} has grown")
