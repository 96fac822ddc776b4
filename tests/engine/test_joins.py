"""A small side is joined to the large one where it lies."""

from operator import add

import pytest

ROWS = 400_000


@pytest.fixture(params=["sc", "interpreted", "cluster"])
def context(request):
    return request.getfixturevalue(request.param)


def shuffled_by(context, action):
    before = context.metrics()["shuffle_bytes"]
    return action(), context.metrics()["shuffle_bytes"] - before


def large(context):
    return context.range(ROWS, numSlices=3).map(lambda i: (i % 10, i))


def small(context):
    return context.parallelize([(1, "one"), (2, "two"), (2, "deux"), (77, "unused")])


@pytest.mark.parametrize(
    ("join", "rows"),
    [
        (lambda big, few: big.join(few), 3 * ROWS // 10),
        (lambda big, few: few.join(big), 3 * ROWS // 10),
        (lambda big, few: big.leftOuterJoin(few), 11 * ROWS // 10),
        (lambda big, few: few.rightOuterJoin(big), 11 * ROWS // 10),
    ],
)
def test_the_large_side_is_not_shuffled(context, join, rows):
    joined = join(large(context), small(context))
    shapes = joined.map(lambda r: ((r[0], *(type(value).__name__ for value in r[1])), 1))
    counts, shuffled = shuffled_by(context, shapes.reduceByKey(add).collectAsMap)
    assert sum(counts.values()) == rows
    assert shuffled < 50_000
    whole = shapes.mapPartitions(lambda rows: rows).reduceByKey(add)
    assert whole.collectAsMap() == counts


def test_a_side_that_only_turns_out_small(context):
    totals = large(context).reduceByKey(add)
    count, shuffled = shuffled_by(context, large(context).join(totals).count)
    assert count == ROWS and shuffled < 50_000


def test_unmatched_small_rows_appear_once(context):
    assert large(context).fullOuterJoin(small(context)).count() == 11 * ROWS // 10 + 1
    assert small(context).leftOuterJoin(large(context)).count() == 3 * ROWS // 10 + 1


def test_later_operators_still_find_each_key_in_one_partition(context):
    joined = large(context).join(small(context))
    keys = joined.mapPartitions(lambda rows: {key for key, _ in rows})
    assert sorted(keys.collect()) == [1, 2]
    assert sorted(joined.groupByKey().mapValues(len).collect()) == [(1, 40_000), (2, 80_000)]


def test_accumulators_before_the_join_count_once(context):
    seen = context.accumulator(0)
    joined = large(context).map(lambda row: (seen.add(1), row)[1]).join(small(context))
    assert joined.count() == joined.count()
    assert seen.value == ROWS


def test_a_partitioned_side_is_not_shuffled_again(context):
    links = large(context).groupByKey().cache()
    ranks = links.mapValues(len)
    ranks.count()
    _, shuffled = shuffled_by(context, links.join(ranks).join(ranks).count)
    assert shuffled == 0
