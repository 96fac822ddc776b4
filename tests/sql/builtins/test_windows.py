"""Ranks, neighbours and aggregates over windows."""

import awkward_values as tables
from frame_oracle import Oracle

oracle = Oracle(__file__)

CALLS = {
    "row_number()": "n DESC",
    "rank()": "d",
    "dense_rank()": "i DESC",
    "percent_rank()": "i",
    "cume_dist()": "d NULLS LAST",
    "ntile(3)": "n",
    "lag(i)": "n",
    "lead(s, 2, 'none')": "n",
    "lag(i, -1, 0)": "n",
    "lag(i) IGNORE NULLS": "n",
    "nth_value(i, 2)": "n",
    "nth_value(i, 2) IGNORE NULLS": "n",
    "avg(m)": "n",
    "count(d)": "d",
    "max(d)": "n ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING",
    "sum(i)": "i RANGE BETWEEN 3 PRECEDING AND CURRENT ROW",
    "last(i, true)": "n",
    "first(i)": "n ROWS BETWEEN 1 FOLLOWING AND 2 FOLLOWING",
    "collect_list(s)": "n",
    "stddev(d)": "n",
    "max_by(n, m + n)": "n",
    "skewness(i)": "n",
    "ntile(0)": "n",
}
"""Each function, and what follows ORDER BY in its window."""


def make_view(spark):
    schema, rows = tables.GROUPS
    spark.createDataFrame(rows, schema).createOrReplaceTempView("t")


oracle.queries(
    "ordered",
    make_view,
    *(
        f"SELECT n, {call} OVER (PARTITION BY k ORDER BY {order}) v FROM t"
        for call, order in CALLS.items()
    ),
)
oracle.queries(
    "unordered",
    make_view,
    "SELECT n, median(i) OVER (PARTITION BY k) FROM t",
    "SELECT n, rank() OVER (PARTITION BY k) FROM t",
    "SELECT n, count(*) OVER () FROM t",
)

test_as_spark_does = oracle.test()
