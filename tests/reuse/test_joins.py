"""A join with an unchanged side joins only the new rows, and gives the plain run's very answer."""

import random
import re
from operator import add

import pytest

import minispark
from minispark.plan import joins
from minispark.settings import COMPILE_FROM_KEY
from minispark.sql import SparkSession

COMPILED = {"conf": minispark.SparkConf().set(COMPILE_FROM_KEY, 0)}


def write_day(folder, day):
    rng = random.Random(day)
    rows = (f"u{rng.randrange(60)},{rng.uniform(0, 9) ** 5}\n" for _ in range(500))
    (folder / "days").mkdir(exist_ok=True)
    (folder / "days" / f"{day:02}.csv").write_text("".join(rows))


def write_users(folder, countries, users=range(50)):
    (folder / "users.csv").write_text("".join(f"u{n},{n % countries}\n" for n in users))


def pairs(sc, path):
    return (
        sc.textFile(str(path), 1)
        .map(lambda line: line.split(","))
        .map(lambda f: (f[0], float(f[1])))
    )


def by_country(joined):
    return joined.map(lambda row: (row[1][1], row[1][0]))


JOBS = {
    "floats": lambda d, u: by_country(d.join(u, 3)).reduceByKey(add),
    "outer": lambda d, u: by_country(d.leftOuterJoin(u, 3)).reduceByKey(lambda a, b: a / 2 + b),
    "zero": lambda d, u: by_country(d.join(u.reduceByKey(max, 3), 3)).aggregateByKey(
        (0.5, 0), lambda t, v: (t[0] + v, t[1] + 1), lambda a, b: (a[0] + b[0], a[1] + b[1])
    ),
    "mirrored": lambda d, u: u.join(d, 3).values().reduceByKey(add),
}


@pytest.fixture
def run(tmp_path, compiled, capsys, monkeypatch):
    """Returns the number of tasks whose rows were joined, or None for all; and the report."""
    monkeypatch.setattr(joins, "_LARGE_BYTES", 0)
    write_users(tmp_path, 4)
    for day in range(3):
        write_day(tmp_path, day)

    def run(job):
        def answer(sc):
            days, users = pairs(sc, tmp_path / "days"), pairs(sc, tmp_path / "users.csv")
            return repr(job(days, users).collect())

        with minispark.Context("local[2]", reuse=tmp_path / "store", **COMPILED) as sc:
            assert answer(sc) == answer(compiled)
        report = capsys.readouterr().err
        found = re.search(r"joined the rows of (\d+) of", report)
        return found and int(found[1]), report

    return run


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_only_the_new_days_are_joined(run, tmp_path, job):
    assert run(job)[0] is None
    write_day(tmp_path, 3)
    assert run(job)[0] == 1
    write_day(tmp_path, 4)
    write_day(tmp_path, 5)
    assert run(job)[0] == 2


def test_another_job_takes_the_stored_totals_of_the_same_join(run):
    run(JOBS["floats"])
    _, report = run(lambda days, users: JOBS["floats"](days, users).keys())
    assert "reused 0 of" not in report


def test_any_other_change_joins_everything_again(run, tmp_path):
    job = JOBS["floats"]
    run(job)
    (tmp_path / "days/01.csv").unlink()
    joined, report = run(job)
    assert joined is None
    assert f"not reused, as {tmp_path}/days/01.csv is gone" in report
    (tmp_path / "days/02.csv").unlink()
    write_day(tmp_path, 1)
    joined, report = run(job)
    assert joined is None
    assert "-> shuffle): not reused, as the stage before it has changed" in report
    write_users(tmp_path, 5)
    write_day(tmp_path, 3)
    assert run(job)[0] is None


@pytest.mark.parametrize(
    "job",
    [
        lambda d, u: by_country(d.fullOuterJoin(u, 3)).mapValues(str).reduceByKey(max),
        lambda d, u: (
            d.join(u, 3).map(lambda r: (r[1][1] * float("nan"), 1)).reduceByKey(add).values()
        ),
        JOBS["mirrored"],
    ],
    ids=["unmatched rows come last", "NaN keys", "the small side repeats its keys"],
)
def test_joins_that_cannot_be_resumed(run, tmp_path, job):
    write_users(tmp_path, 4, [*range(70), *range(70)])
    run(job)
    write_day(tmp_path, 3)
    assert run(job)[0] is None


def test_a_dataframe_joins_only_the_new_day_with_a_small_side(tmp_path, monkeypatch, as_if_large):
    monkeypatch.setattr("minispark.io.splits._USUAL_PACK_BYTES", 1)
    write_users(tmp_path, 4)

    def totals(**settings):
        with minispark.Context("local[1]", **settings) as sc:
            read = SparkSession(sc).read
            days = read.csv(str(tmp_path / "days"), "user string, amount double")
            users = read.csv(str(tmp_path / "users.csv"), "user string, country int")
            joined = days.join(users.hint("broadcast"), "user")
            rows = joined.groupBy("country").max("amount").orderBy("country").collect()
            return rows, sc.metrics()["input_bytes"]

    for day in range(6):
        write_day(tmp_path, day)
    totals(reuse=tmp_path / "store")
    write_day(tmp_path, 6)
    rows, parsed = totals(reuse=tmp_path / "store")
    assert (rows, parsed) == (totals()[0], (tmp_path / "days/06.csv").stat().st_size)


def test_the_report_of_a_shuffled_dataframe_join(tmp_path, as_if_large, capsys):
    write_users(tmp_path, 4)

    def report():
        with minispark.Context("local[2]", reuse=tmp_path / "store") as sc:
            spark = SparkSession(sc)
            spark.conf.set("spark.sql.autoBroadcastJoinThreshold", -1)
            days = spark.read.csv(str(tmp_path / "days"), "user string, amount double")
            users = spark.read.csv(str(tmp_path / "users.csv"), "user string, country int")
            days.join(users, "user").groupBy("country").count().collect()
        return capsys.readouterr().err

    write_day(tmp_path, 0)
    assert set(re.findall("not reused, as (.*)", report())) == {
        "this is the first run with this store"
    }
    write_day(tmp_path, 1)
    assert "mark the unchanged side of its join with broadcast()" in report()
