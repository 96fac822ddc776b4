"""Jobs whose rows outgrow the budget give the same answers, in both lanes."""

import math
import random
import resource
from collections import Counter
from operator import add

import pytest

import minispark
from minispark.util.sizeof import size_of, size_of_items

ROWS = 300_000
LONG = "x" * 20_000


# The Python lane takes a minute over these rows.
@pytest.fixture(scope="module", params=["on", pytest.param("off", marks=pytest.mark.full)])
def small(request):
    with minispark.Context("local[2]", executor_memory="16m", compile=request.param) as context:
        yield context


@pytest.fixture
def spills(small):
    before = small.metrics()["spilled_bytes"]
    yield
    assert small.metrics()["spilled_bytes"] > before


def numbers(context):
    return context.range(ROWS, numSlices=2)


def test_aggregation(small, spills):
    pairs = numbers(small).map(lambda i: (f"key{i % 200_000}", i))
    expected = Counter()
    for i in range(ROWS):
        expected[f"key{i % 200_000}"] += i
    assert pairs.reduceByKey(add, 1).collectAsMap() == expected


def test_aggregation_keeps_the_order_of_values(small, spills):
    pairs = numbers(small).map(lambda i: (i % 100_000, str(i // 100_000)))
    assert pairs.reduceByKey(add, 1).values().countByValue() == {"012": 100_000}


def test_totals_that_grow(small, spills):
    def push(items, item):
        items.append(item)
        return items

    pairs = numbers(small).map(lambda i: (i % 3000, f"{i:050}"))
    sizes = pairs.aggregateByKey([], push, add, 1).mapValues(lambda v: (len(v), v == sorted(v)))
    assert sizes.values().countByValue() == {(100, True): 3000}


def fractions(context, rows=120_000, keys=40_000):
    return context.range(rows, numSlices=2).map(
        lambda i: (f"key{i * 7919 % keys:040}", 1 / (i + 1))
    )


def mean_parts(pairs):
    return pairs.aggregateByKey(
        (0.1, 0), lambda t, v: (t[0] + v, t[1] + 1), lambda a, b: (a[0] + b[0], a[1] + b[1]), 1
    )


def refilled(pairs):
    box = [0.0]
    for key, box[0] in pairs:
        yield key, box


ORDERED_JOBS = {
    "sums": lambda c: fractions(c, 240_000).reduceByKey(add, 1),
    "a zero that is not neutral": lambda c: mean_parts(fractions(c, 240_000)),
    "one list yielded again": lambda c: (
        fractions(c).mapPartitions(refilled).aggregateByKey(0, lambda t, box: t + box[0], add, 1)
    ),
    "values that cannot be pickled": lambda c: (
        fractions(c, 80_000)
        .mapValues(lambda v: (v for _ in "ab"))
        .combineByKey(sum, lambda t, v: t + sum(v), add, 1)
    ),
    "groups": lambda c: fractions(c).groupByKey(1).mapValues(list),
    "cogroups": lambda c: (
        fractions(c).cogroup(fractions(c, 50_000, 70_001), 1).mapValues(lambda g: [*map(list, g)])
    ),
    "a join": lambda c: fractions(c, 80_000, 50_001).fullOuterJoin(fractions(c, 80_000, 70_001), 1),
}


@pytest.mark.parametrize("name", ORDERED_JOBS)
def test_spilling_changes_no_bit_and_no_order(small, spills, interpreted, name):
    got, expected = (ORDERED_JOBS[name](context).collect() for context in (small, interpreted))
    assert (
        next((pair for pair in zip(got, expected, strict=True) if pair[0] != pair[1]), None) is None
    )


def test_distinct(small, spills):
    assert numbers(small).map(lambda i: (i // 2, f"{i // 2:040}")).distinct(1).count() == ROWS // 2


def test_many_small_groups(small, spills):
    groups = numbers(small).map(lambda i: (i % 100_000, i)).groupByKey(1).mapValues(list)
    assert groups.collectAsMap() == {k: list(range(k, ROWS, 100_000)) for k in range(100_000)}


def test_one_group_larger_than_memory_among_small_ones(small, spills):
    groups = numbers(small).map(lambda i: (-1 if i % 4 else i, f"{i:0100}")).groupByKey(1).cache()

    def summary(values):
        return len(values), sum(map(int, values)), list(values) == sorted(values)

    hot = [i for i in range(ROWS) if i % 4]
    assert groups.mapValues(summary).lookup(-1) == [(len(hot), sum(hot), True)]
    assert groups.count() == ROWS // 4 + 1


@pytest.mark.parametrize("kind", ["join", "leftOuterJoin", "rightOuterJoin", "fullOuterJoin"])
def test_joins(small, spills, kind):
    left = small.range(100_000).map(lambda i: (3 * i, i))
    right = small.range(200_000).map(lambda i: (i - i % 2, f"{i:020}"))
    shapes = getattr(left, kind)(right, 1).map(lambda r: (r[1][0] is None, r[1][1] is None))
    matched = len(range(0, 200_000, 6))
    expected = {(False, False): 2 * matched}
    if kind in ("leftOuterJoin", "fullOuterJoin"):
        expected[False, True] = 100_000 - matched
    if kind in ("rightOuterJoin", "fullOuterJoin"):
        expected[True, False] = 200_000 - 2 * matched
    assert shapes.countByValue() == expected


@pytest.mark.parametrize("kind", ["join", "leftOuterJoin", "rightOuterJoin", "fullOuterJoin"])
@pytest.mark.parametrize("repeated", [[], [(2, "deux")]])
def test_a_join_holds_its_smaller_side_if_that_keeps_the_order(small, kind, repeated):
    few = small.parallelize([(1, "one"), (2, "two"), *repeated, (77, "unused")])
    many = small.range(2 * ROWS, numSlices=2).map(lambda i: (i % 4, i))
    joined = getattr(few, kind)(many, 1)
    before = small.metrics()["spilled_bytes"]
    shapes = joined.map(lambda r: (r[0], r[1][0], r[1][1] and r[1][1] % 4)).countByValue()
    expected = dict.fromkeys(
        [(1, "one", 1), (2, "two", 2), *[(*r, 2) for r in repeated]], ROWS // 2
    )
    if kind in ("leftOuterJoin", "fullOuterJoin"):
        expected[77, "unused", None] = 1
    if kind in ("rightOuterJoin", "fullOuterJoin"):
        expected |= dict.fromkeys([(0, None, 0), (3, None, 3)], ROWS // 2)
    assert shapes == expected
    assert (small.metrics()["spilled_bytes"] > before) == bool(repeated)
    assert joined.partitioner == many.partitionBy(1).partitioner


def test_a_small_input_that_multiplies_is_not_held(small):
    many = small.parallelize([0, 1]).flatMap(lambda _: ((i % 4, i) for i in range(ROWS)))
    few = small.range(2 * ROWS).filter(lambda i: i < 2).map(lambda i: (i, i))
    before = small.metrics()["spilled_bytes"]
    assert many.join(few, 1).count() == ROWS
    assert small.metrics()["spilled_bytes"] == before


def test_cartesian(small, spills):
    pairs = small.range(3, numSlices=1).cartesian(small.range(ROWS, numSlices=1))
    assert pairs.map(sum).sum() == 3 * sum(range(ROWS)) + 3 * ROWS


@pytest.mark.parametrize("ascending", [True, False])
@pytest.mark.parametrize("keys", [1, 7, 10**6])
def test_sorting_is_stable(small, ascending, keys):
    def key(i):
        return f"{i * 7919 % keys:07}"

    rows = numbers(small).sortBy(key, ascending, 3).collect()
    assert rows == sorted(range(ROWS), key=key, reverse=not ascending)


@pytest.mark.parametrize("ascending", [True, False])
def test_sorting_more_runs_than_a_task_can_keep_a_block_of(small, ascending):
    def pair(i):
        return i * 7919 % 1000, str(i) * 150

    rows = small.range(80_000, numSlices=40).map(pair).sortByKey(ascending, 2)
    expected = sorted(range(80_000), key=lambda i: pair(i)[0], reverse=not ascending)
    assert rows.map(lambda row: int(row[1][: len(row[1]) // 150])).collect() == expected


def test_sorting_within_partitions(small, spills):
    pairs = numbers(small).map(lambda i: (i * 7919 % ROWS, "value"))
    assert pairs.repartitionAndSortWithinPartitions(1).keys().collect() == list(range(ROWS))


def test_keys_with_no_total_order_lose_no_row(small):
    rng = random.Random(0)
    pairs = [(rng.choice([math.nan, rng.random()]), i) for i in range(100_000)]
    assert sorted(
        small.parallelize(pairs, 3).sortByKey(numPartitions=5).values().collect()
    ) == list(range(100_000))


def test_large_groups_can_be_shuffled_grouped_again_and_collected(small, spills):
    groups = numbers(small).map(lambda i: (i % 2, f"{i:0100}")).groupByKey(1)
    totals = {key: sum(range(key, ROWS, 2)) for key in (0, 1)}
    assert groups.sortByKey().mapValues(lambda g: sum(map(int, g))).collectAsMap() == totals
    nested = groups.map(lambda pair: ("all", pair[1])).groupByKey(1).repartition(2)
    assert nested.flatMap(lambda pair: [len(list(g)) for g in pair[1]]).collect() == [ROWS // 2] * 2
    assert {key: sum(map(int, group)) for key, group in groups.collect()} == totals


@pytest.mark.parametrize("how", ["repeat", "format"])
def test_a_batch_of_small_rows_that_become_large_is_not_held_whole(how):
    inflate = {"repeat": lambda i: str(i) * 4000, "format": lambda i: f"{i}{LONG}"}[how]
    with minispark.Context("local[1]", executor_memory="64m") as context:
        pairs = context.range(70_000, numSlices=1).map(inflate).map(lambda text: (len(text), 1))
        assert pairs.reduceByKey(add).values().sum() == 70_000
        peak = context.range(1).map(lambda _: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        assert peak.first() < 600_000  # KiB, where all the rows take 1.4 GB.


@pytest.mark.parametrize("make", [list, lambda totals: dict(enumerate(totals)).values()])
def test_one_large_first_total_does_not_stand_for_the_others(make):
    totals = [set(range(20_000)), *({n} for n in range(5000))]
    real = sum(map(size_of, totals))
    assert real / 2 < size_of_items(make(totals)) < 2 * real
