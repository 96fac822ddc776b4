"""The steps after a shuffle run only on changed rows, and give the plain run's very answer."""

import dataclasses
import functools
import json
import random
import re
from collections import namedtuple
from decimal import Decimal
from operator import add

import pytest

import minispark
from minispark.settings import COMPILE_FROM_KEY

COMPILED = {"conf": minispark.SparkConf().set(COMPILE_FROM_KEY, 0)}
ROWS_IN_A_DAY, USERS = 200, 50


def write_day(folder, day):
    rng = random.Random(day)
    rows = (
        {"user": f"u{rng.randrange(USERS)}", "day": day, "amount": rng.uniform(0, 9)}
        for _ in range(ROWS_IN_A_DAY)
    )
    (folder / "days").mkdir(exist_ok=True)
    (folder / "days" / f"{day:02}.json").write_text("\n".join(map(json.dumps, rows)) + "\n")


def write_users(folder, **plans):
    rows = ({"user": f"u{n}", "plan": plans.get(f"u{n}", n % 4)} for n in range(USERS + 5))
    (folder / "users.json").write_text("\n".join(map(json.dumps, rows)) + "\n")


def by_user(sc, path):
    return sc.textFile(str(path), 1).map(json.loads).keyBy(lambda row: row["user"])


@pytest.fixture
def run(tmp_path, compiled, capsys):
    """Returns the number of rows that the steps were given, or None if nothing was reused."""
    write_users(tmp_path)
    for day in range(3):
        write_day(tmp_path, day)
    with minispark.Context("local[2]", reuse=tmp_path / "store", **COMPILED) as warm:

        def run(job):
            def answer(sc):
                return job(by_user(sc, tmp_path / "days"), by_user(sc, tmp_path / "users.json"))

            report = warm._reuser.report
            report._lines.clear()
            assert repr(answer(warm)) == repr(answer(compiled))
            found = re.search(r"results of (\d+) of (\d+) rows", "".join(report.summary()))
            return found and int(found[2]) - int(found[1])

        yield run


def describe(row):
    user, (event, profile) = row
    return f"{user.upper()} {event and round(event['amount'], 3)} {profile['plan']!r}"


def with_plan(row):
    event, profile = row[1]
    event = dict(event)
    event["plan"] = profile["plan"]
    return event


def saved(rdd, folder):
    path = folder / f"out-{random.random()}"
    rdd.saveAsTextFile(str(path))
    return [file.read_text() for file in sorted(path.glob("part-*"))]


JOINS = {
    "collect": lambda d, u: d.join(u, 3).map(describe).collect(),
    "count": lambda d, u: d.join(u, 3).filter(lambda r: len(describe(r)) % 2).count(),
    "mirrored": lambda d, u: u.join(d, 2).map(lambda r: describe((r[0], r[1][::-1]))).collect(),
    "full": lambda d, u: d.fullOuterJoin(u, 3).flatMap(lambda r: describe(r).split()).collect(),
    "every kind of step": lambda d, u: (
        d.join(u, 3)
        .mapValues(lambda v: v[0]["amount"] * v[1]["plan"])
        .flatMapValues(lambda amount: range(int(amount) % 3))
        .keyBy(lambda row: row[0][:2])
        .filter(lambda row: row[0] != "u1")
        .groupByKey(2)
        .mapValues(list)
        .collect()
    ),
    "coalesce": lambda d, u: d.join(u, 5).map(describe).coalesce(2).collect(),
    "new dicts": lambda d, u: d.join(u, 3).map(with_plan).collect(),
    "decimals": lambda d, u: d.join(u, 3).map(lambda r: Decimal(str(r[1][0]["amount"]))).collect(),
    "NaN": lambda d, u: (
        d.join(u, 3).map(lambda r: float("nan") if r[1][1]["plan"] else 0.5).collect()
    ),
}


@pytest.mark.parametrize("job", JOINS.values(), ids=JOINS)
def test_the_steps_after_a_join_get_only_the_new_day(run, tmp_path, job):
    assert run(job) is None
    write_day(tmp_path, 3)
    assert run(job) == ROWS_IN_A_DAY
    (tmp_path / "days/00.json").unlink()
    assert run(job) == 0


def test_a_save_is_written_whole_from_the_stored_rows(run, tmp_path):
    def job(days, users):
        return saved(days.join(users, 3).map(describe), tmp_path)

    run(job)
    write_day(tmp_path, 3)
    assert run(job) == ROWS_IN_A_DAY


def test_a_change_to_the_other_side_costs_only_its_key(run, tmp_path):
    run(JOINS["collect"])
    write_users(tmp_path, u1=1.0)  # This equals the plan that it had.
    rows = sum(file.read_text().count('"u1"') for file in (tmp_path / "days").iterdir())
    assert run(JOINS["collect"]) == rows > 0


def test_a_later_stage_computes_only_the_new_days_keys(run, tmp_path):
    def job(days, users):
        joined = days.join(users, 3).values()
        totals = joined.map(lambda v: ((v[0]["day"], v[1]["plan"]), v[0]["amount"]))
        days = totals.reduceByKey(add, 2).map(lambda r: (r[0][0], r[1])).groupByKey(2)
        return days.flatMap(lambda group: sorted(group[1])[1:]).collect()

    run(job)
    write_day(tmp_path, 3)
    assert run(job) == 1


def test_an_edit_of_the_steps_runs_them_on_all_rows(run, tmp_path):
    def job(digits):
        return lambda d, u: d.join(u, 3).map(lambda r: round(r[1][0]["amount"], digits)).collect()

    run(job(1))
    write_day(tmp_path, 3)
    assert run(job(2)) is None


@pytest.mark.parametrize(
    "steps",
    [
        lambda joined: joined.map(lambda row: min(row[1], key=len)),
        lambda joined: joined.flatMap(lambda row: [[len(row[0])]] * 2),
    ],
    ids=["the held side's", "its own"],
)
def test_rows_that_share_an_object_still_share_it(run, tmp_path, steps):
    def job(days, users):
        rows = steps(days.join(users, 1))
        return rows.count(), len(set(map(id, rows.collect())))

    run(job)
    write_day(tmp_path, 3)
    assert run(job) == ROWS_IN_A_DAY  # Counting cannot notice the copies.


def test_a_method_that_comes_with_the_rows_may_keep_state(run, tmp_path):
    @dataclasses.dataclass
    class Ticket:
        number: int

        def next(self):
            self.number += 1
            return self.number

    def job(days, users):
        tickets = users.mapValues(lambda profile: Ticket(profile["plan"]))
        return days.mapValues(len).join(tickets, 2).map(lambda row: row[1][1].next()).collect()

    run(job)
    write_day(tmp_path, 3)
    assert run(job) is None


def test_the_code_of_a_class_in_the_input_counts(run, tmp_path):
    def job(factor):
        class Plan(namedtuple("Plan", "price")):
            __slots__ = ()

            def total(self):
                return self.price * factor

        def answer(days, _):
            plans = days.context.parallelize([(f"u{n}", Plan(n)) for n in range(USERS)], 1)
            return days.join(plans, 2).map(lambda row: row[1][1].total()).collect()

        return answer

    run(doubled := job(2))
    write_day(tmp_path, 3)
    assert run(doubled) == ROWS_IN_A_DAY
    assert run(job(3)) is None


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        (lambda r: r.mapPartitions(lambda rows: [len([*rows])]), "a function is given whole"),
        (lambda r: r.map(lambda row: row[1][0].pop("day")), "<lambda> at .* changes an object"),
        (lambda r: r.map(lambda row: set(row[0])), "its results hold sets"),
    ],
)
def test_the_report_of_a_save_says_why_all_rows_are_computed(tmp_path, capsys, steps, reason):
    write_users(tmp_path)
    write_day(tmp_path, 0)
    with minispark.Context("local[2]", reuse=tmp_path / "store", **COMPILED) as sc:
        days, users = by_user(sc, tmp_path / "days"), by_user(sc, tmp_path / "users.json")
        saved(steps(days.join(users, 2)), tmp_path)
    assert re.search(f"all its rows are computed since {reason}", capsys.readouterr().err)


def test_an_error_names_the_users_function_and_row(run):
    def job(days, users):
        return days.join(users, 3).filter(lambda row: int(row[0])).collect()

    with pytest.raises(minispark.JobFailed, match=r"(?s)test_changed_rows.py.*record was: \('u"):
        run(job)


def test_reused_rows_that_are_not_pairs_still_warn(tmp_path, capsys):
    write_users(tmp_path)
    for day in range(3):
        write_day(tmp_path, day)
    for day in range(2):
        (tmp_path / f"days/{day:02}.json").unlink()
        with minispark.Context("local[2]", reuse=tmp_path / "store", **COMPILED) as sc:
            days, users = by_user(sc, tmp_path / "days"), by_user(sc, tmp_path / "users.json")
            triples = days.join(users, 2).map(lambda row: (row[0].lower(), 1, 2))
            with pytest.warns(minispark.DataWarning, match="more than two fields"):
                triples.join(users, 2).count()
    assert f"results of {ROWS_IN_A_DAY} of {ROWS_IN_A_DAY} rows" in capsys.readouterr().err


@functools.cache
def letters_of(text):
    return list(text)


def per_day(days):
    return days.map(lambda row: ((row[0], row[1]["day"]), 1)).reduceByKey(add, 1)


@pytest.mark.parametrize("is_broadcast", [False, True])
@pytest.mark.parametrize("by_key", [False, True])
def test_rows_that_hold_a_captured_object_still_share_it(run, tmp_path, is_broadcast, by_key):
    table = {f"u{n}": [n] for n in range(USERS)}

    def job(days, _):
        shared = days.context.broadcast(table)
        get = (lambda key: shared.value.get(key)) if is_broadcast else (lambda key: table.get(key))
        keyed = days.map(lambda row: ((row[0], row[1]["day"]), 1))
        totals = keyed.groupByKey(1) if by_key else keyed.reduceByKey(add, 1)
        return len(set(map(id, totals.map(lambda row: get(row[0][0])).collect())))

    for day in (1, 2):
        (tmp_path / f"days/{day:02}.json").unlink()
    run(job)
    write_day(tmp_path, 1)
    assert run(job) is None


def test_new_lists_of_captured_values_are_reused(run, tmp_path):
    table = {f"u{n}": [n] for n in range(USERS)}

    def job(days, _):
        return per_day(days).map(lambda row: [*table.get(row[0][0]), row[1]]).collect()

    run(job)
    write_day(tmp_path, 3)
    assert 0 < run(job) <= USERS


def test_a_cached_function_shares_its_results_and_no_others(run, tmp_path):
    def job(copy):
        def answer(days, _):
            rows = per_day(days).map(lambda row: copy(letters_of(row[0][0]))).collect()
            return rows, len(set(map(id, rows)))

        return answer

    jobs = job(list), job(lambda letters: letters)
    for day in (1, 2):
        (tmp_path / f"days/{day:02}.json").unlink()
    assert list(map(run, jobs)) == [None, None]
    write_day(tmp_path, 1)
    assert list(map(bool, map(run, jobs))) == [True, False]


def test_new_dicts_are_kept_by_key_before_a_join(tmp_path, capsys):
    write_users(tmp_path)
    for day in range(3):
        write_day(tmp_path, day)
    (tmp_path / "days/03.json").write_text('{"user": "u1"}\n')
    for _ in range(2):
        with minispark.Context("local[2]", reuse=tmp_path / "store", **COMPILED) as sc:
            days, users = by_user(sc, tmp_path / "days"), by_user(sc, tmp_path / "users.json")
            texts = days.mapValues(str).groupByKey(2)
            texts.mapValues(lambda rows: {"last": next(reversed([*rows]))}).join(users).count()
        (tmp_path / "days/03.json").unlink(missing_ok=True)
    assert f"results of {USERS - 1} of {USERS} keys" in capsys.readouterr().err


def test_an_action_may_change_what_later_rows_hold(run):
    def grow(count, items):
        items.append(0)
        return count + 1

    def job(days, users):
        joined = days.mapValues(len).join(users.mapValues(lambda _: [0]), 1)
        return (
            joined.filter(lambda r: len(r[1][1]) < 3).map(lambda r: r[1][1]).aggregate(0, grow, add)
        )

    assert run(job) is None


def test_two_classes_of_one_name_are_told_apart(run, tmp_path):
    def tier(factor):
        class Tier(namedtuple("Tier", "price")):
            __slots__ = ()

            def total(self):
                return self.price * factor

        return Tier

    tiers = tuple(map(tier, range(4)))

    def job(days, users):
        priced = users.mapValues(lambda profile: tiers[profile["plan"]](1))
        return days.mapValues(len).join(priced, 2).map(lambda row: row[1][1].total()).collect()

    run(job)
    write_users(tmp_path, u1=3)
    assert 0 < run(job) < ROWS_IN_A_DAY


def test_rows_that_have_no_pickle_are_computed(run):
    def job(days, users):
        found = days.mapValues(str).reduceByKey(max, 2).mapValues(lambda text: re.match(".", text))
        return found.join(users.partitionBy(2)).map(lambda row: row[1][0].group()).collect()

    assert run(job) is None
