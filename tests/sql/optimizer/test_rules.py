"""Each rule, on printed plans. With the rule excluded, the plan lacks what the rule does."""

import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from minispark import SettingError
from minispark.sql import functions as F
from minispark.sql.conf import EXCLUDED_RULES


@pytest.fixture
def plan(spark, capsys):
    sizes = {"small": 10, "middle": 50_000, "large": 5_000_000}
    for name, size in sizes.items():
        spark.range(size).toDF(name[0]).createOrReplaceTempView(name)
    spark.createDataFrame([(1, 2, "x")], "a int, b int, c string").createOrReplaceTempView("t")

    def printed(query, *excluded):
        spark.conf.set(EXCLUDED_RULES, ",".join(excluded))
        (spark.sql(query) if isinstance(query, str) else query).explain()
        return capsys.readouterr().out.removeprefix("== Physical Plan ==\n").strip()

    return printed


def operators(text):
    """List the nodes from the top, without the projections."""
    names = (
        re.search(r"\w+( (inner|left|right|full|semi|anti|mark))?", line)[0]
        for line in text.splitlines()
    )
    return [name for name in names if name != "Project"]


def test_filters_go_below_joins_aggregates_and_sorts(plan):
    query = """
        select * from (select a, max(b) m from t group by a order by m) x, small
        where x.a = s and a > 1 and m > 2 and s < 9"""
    assert plan(query) == (
        "Join inner on (a = s)\n"
        ":- Project [a, max(b) AS m]\n"
        ":  +- Filter (m > 2)\n"
        ":     +- Aggregate [max(b)] by [a]\n"
        ":        +- Filter (a > 1)\n"
        ":           +- LocalRows [a, b]\n"
        "+- Project [id AS s]\n"
        "   +- Filter (s < 9)\n"
        "      +- Range [id]"
    )
    assert operators(plan(query, "push_filters"))[:2] == ["Filter", "Join inner"]


def test_a_comparison_makes_an_outer_join_inner(plan):
    query = "select * from small full join middle on s = m where {}"
    assert "Join left" in plan(query.format("s > 1"))
    assert "Join inner" in plan(query.format("s > 1 and m > 1"))
    assert operators(plan(query.format("m is null")))[:2] == ["Filter", "Join full"]


def test_what_every_branch_of_an_or_has_joins_and_filters(plan):
    text = plan(
        "select * from small, middle where (s = m and s = 1 and m < 5) or (s = m and s = 2)"
    )
    assert operators(text) == ["Join inner", "Filter", "Range", "Range"]
    assert text.startswith("Join inner on ((s = m) AND ")


def test_a_filter_stays_above_a_limit_a_window_and_a_random_number(plan):
    for inner in (
        "small limit 5",
        "small qualify rank() over (order by s) < 5",
        "small where rand(1) < 0.5",
    ):
        text = plan(f"select * from (select s from {inner}) where s > 1")
        assert operators(text)[0] == "Filter"
        assert operators(text)[-2] in ("Limit", "Window", "Number")


def test_columns_and_calls_that_nothing_reads_are_dropped(plan, spark):
    frame = (
        spark.table("t").withColumn("u", F.udf(len)("c")).groupBy("a").agg(F.sum("b"), F.max("u"))
    )
    assert operators(plan(frame.select("a"))) == ["Aggregate", "LocalRows"]
    assert plan(frame.select("a")).endswith("LocalRows [a]")
    assert "CallPython" in plan(frame.select("a"), "prune_columns")


def test_projections_merge_unless_a_value_would_be_computed_twice(plan):
    once = "select x + 1 y from (select a * 2 x from t)"
    assert plan(once).count("Project") == 1 < plan(once, "merge_projections").count("Project")
    assert plan("select x + 1, x + 2 from (select a * 2 x from t)").count("Project") == 2


def test_a_sort_is_dropped_only_where_its_order_cannot_show(plan):
    query = "select {} from (select * from t order by b)"
    assert "Sort" not in plan(query.format("sum(a)"))
    assert "Sort" in plan(query.format("sum(a)"), "drop_sorts")
    assert "Sort" in plan(query.format("first(a)"))


def test_a_limit_moves_next_to_its_sort(plan):
    query = "select a + 1 from t order by b limit 1"
    assert re.search(r"Limit 1\n *\+- Sort", plan(query))
    assert plan(query, "push_limits").startswith("Limit 1\n+- Project")


def test_the_smallest_join_comes_first(plan):
    query = "select count(*) from large, middle, small where l = m and m % 7 = s and s = 3"
    lines = [line for line in plan(query).splitlines() if "Join" in line]
    assert "(l = m)" in lines[0] or "(m = l)" in lines[0]
    assert "= s" in next(line for line in plan(query, "order_joins").splitlines() if "Join" in line)


def test_tables_with_no_condition_between_them_are_not_joined_first(plan):
    query = "select count(*) from small, large, middle where s = m and m = l"
    assert not re.search(r"Join inner$", plan(query), re.MULTILINE)
    assert re.search(r"Join inner$", plan(query, "order_joins"), re.MULTILINE)


def test_a_distinct_aggregate_becomes_two(plan):
    query = "select a, count(distinct b), sum(b) from t group by a"
    assert operators(plan(query)) == ["Aggregate", "Aggregate", "LocalRows"]
    assert operators(plan(query, "split_distinct")) == ["Aggregate", "LocalRows"]


def test_subqueries_become_joins(plan):
    assert "Join anti on (m = s)" in plan(
        "select * from small where not exists (select 1 from middle where m = s)"
    )
    text = plan("select (select max(b) from t where a = s) from small")
    assert operators(text) == ["Join left", "Range", "Aggregate", "LocalRows"]


def test_a_rule_that_does_not_exist_is_refused(plan):
    with pytest.raises(SettingError, match="the rules are push_filters"):
        plan("select 1", "push_everything")


@pytest.fixture
def measured(spark):
    def run(frame, metric, *excluded):
        spark.conf.set(EXCLUDED_RULES, ",".join(excluded))
        before = spark.sparkContext.metrics()[metric]
        rows = sorted(frame.collect())
        return rows, spark.sparkContext.metrics()[metric] - before

    return run


def saves_most(measured, frame, metric, *rules):
    rows, cost = measured(frame, metric)
    plain_rows, plain_cost = measured(frame, metric, *rules)
    assert rows == plain_rows
    assert rows
    return cost < plain_cost / 3


@pytest.fixture
def numbers(spark, tmp_path):
    table = pa.table({"n": range(200_000), "day": [n // 20_000 for n in range(200_000)]})
    pq.write_table(table, tmp_path / "groups.parquet", row_group_size=10_000)
    pq.write_to_dataset(table, tmp_path / "days", ["day"])
    return spark.read.parquet(str(tmp_path / "groups.parquet")), spark.read.parquet(
        str(tmp_path / "days")
    )


def test_scans_skip_row_groups_and_folders(plan, measured, numbers):
    groups, days = numbers
    assert plan(groups.where("5 > n and day in (0, 1)")).endswith(
        "skipping by n < 5, day in (0, 1)"
    )
    assert saves_most(measured, groups.where("n < 5"), "input_bytes", "push_into_scans")
    assert saves_most(
        measured, days.where("day * 2 = 6").agg(F.sum("n")), "input_bytes", "prune_folders"
    )


def test_the_small_sides_keys_reach_the_other_scan(spark, measured, numbers):
    groups, days = numbers
    few = spark.range(10_000).where("id in (3, 4)")
    by_folder = days.join(few, days.day == few.id).agg(F.sum("n"))
    assert saves_most(measured, by_folder, "input_bytes", "pass_join_keys")
    assert saves_most(
        measured, groups.join(few, groups.n == few.id), "input_bytes", "pass_join_keys"
    )


def test_the_small_sides_keys_go_below_an_aggregate(spark, measured):
    totals = spark.range(300_000).groupBy("id").count()
    joined = spark.range(300_000).where("id % 100000 = 0").join(totals, "id", "left")
    assert saves_most(measured, joined, "shuffle_bytes", "pass_join_keys")


def test_a_small_side_spares_the_other_its_shuffle(spark, measured):
    joined = (
        spark.range(300_000)
        .selectExpr("id % 10 as id")
        .join(spark.range(10), "id")
        .agg(F.count("*"))
    )
    assert saves_most(measured, joined, "shuffle_bytes", "broadcast_small_sides")
