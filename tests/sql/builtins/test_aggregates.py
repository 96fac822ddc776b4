"""The aggregates and the statistics, merged from several partitions and over no rows."""

import awkward_values as tables
from frame_oracle import Oracle

oracle = Oracle(__file__)

AGGREGATES = [
    "count(*)", "count(i)", "count(i, d)", "count(DISTINCT i)", "count(DISTINCT i, s)",
    "count_if(f)", "approx_count_distinct(d)", "sum(i)", "sum(d)", "sum(m)", "sum(DISTINCT i)",
    "sum(i * 4294967296)", "try_sum(i * 4294967296)", "sum(i) FILTER (WHERE f)", "avg(i)",
    "avg(d)", "avg(m)", "mean(DISTINCT i)", "try_avg(m)", "sum(NULL)", "sum(f)", "min(d)",
    "max(d)", "min(s)", "max(s)", "max(f)", "min(array(i))", "max(struct(i, s))", "max_by(s, n)",
    "min_by(i, -n)", "max_by(n, m + n)", "max_by(s, n, 2)", "min_by(n, m + n, 2)", "first(i)",
    "last(i)", "first(f, true)", "last(f, true)", "any_value(i, true)", "first_value(s)",
    "last_value(s, true)", "collect_list(i)", "array_agg(s)", "sort_array(collect_set(i))",
    "listagg(s)", "string_agg(s, ', ')", "length(listagg(DISTINCT s))",
    "listagg(CAST(s AS BINARY), X'00')", "bool_and(f)", "bool_or(f)", "every(f)", "some(f)",
    "any(f)", "bit_and(i)", "bit_or(i)", "bit_xor(i)", "stddev(d)", "stddev_pop(i)",
    "variance(m)", "var_pop(d)", "covar_pop(n, d)", "covar_samp(n, i)", "corr(n, d)",
    "corr(n, i)", "skewness(d)", "kurtosis(i)", "regr_count(d, n)", "regr_avgx(d, n)",
    "regr_avgy(m, n)", "regr_slope(d, n)", "regr_intercept(i, n)", "regr_r2(i, n)",
    "regr_sxx(d, n)", "regr_sxy(d, n)", "regr_syy(i, n)", "median(i)", "median(d)", "median(m)",
    "percentile(i, 0.3)", "percentile(d, array(0, 0.5, 1))", "percentile(i, 0.5, n)",
    "percentile(i, 2)", "percentile_approx(i, 0.5)",
    "approx_percentile(m, array(0.1, 0.75), 100)", "percentile_approx(m, 0.25)", "mode(i, true)",
    "mode(k)", "try_sum(CAST(n AS DECIMAL(38,0)) * CAST('9e36' AS DECIMAL(37,0)))",
]  # fmt: skip


def make_view(spark):
    schema, rows = tables.GROUPS
    spread = spark.sparkContext.parallelize(rows, 3)
    spark.createDataFrame(spread, schema).createOrReplaceTempView("t")


oracle.queries(
    "grouped", make_view, *(f"SELECT k, {call} FROM t GROUP BY k" for call in AGGREGATES)
)
oracle.queries("empty", make_view, *(f"SELECT {call} FROM t WHERE n < 0" for call in AGGREGATES))
oracle.queries("wrapping", make_view, "SELECT sum(i * 4294967296) FROM t", ansi=False)

test_as_spark_does = oracle.test()
