"""Arrays, maps and the higher-order functions, beside PySpark."""

from frame_oracle import Oracle

oracle = Oracle(__file__)
NAN = float("nan")


INTS = "a array<int>, b array<int>, n int", [
    ([3, 1, None, 3, 2, None], [2, None, 7, 3], 3), ([], [1], 1), (None, [], -1),
    ([5, 4], None, None), ([1, 2, 2], [9, 2], 0), ([7, 8, 9], [None], -2), ([1], [2], -4),
]  # fmt: skip
MODAL = [
    "size(a)", "cardinality(a)", "element_at(a, n)", "try_element_at(a, n)", "array(n, '1')",
    "size(null)",
]  # fmt: skip
oracle.expressions(
    "arrays", *INTS, *MODAL,
    "array()", "array(n, 2L)", "array(n, 1.5)", "array(null)", "array(a, b)", "array(n, true)",
    "array_size(a)", "get(a, n)", "array_contains(a, n)", "array_contains(a, 2.0)",
    "array_contains(a, '2')", "array_contains(a, null)", "array_position(a, n)",
    "array_position(a, 2L)", "array_remove(a, n)", "slice(a, n, 2)", "slice(a, 2, n)",
    "slice(a, -3, 2147483647)", "sort_array(a)", "sort_array(a, false)", "array_sort(a)",
    "array_distinct(a)", "array_union(a, b)", "array_intersect(a, b)", "array_except(a, b)",
    "arrays_overlap(a, b)", "array_union(a, array(1.5D))", "array_max(a)", "array_min(a)",
    "array_join(a, '-')", "array_join(a, '', '?')", "array_join(a, ',', null)",
    "array_repeat(n, n)", "array_repeat(a, 2)", "array_repeat(null, 2)", "array_append(a, n)",
    "array_prepend(a, n)", "array_append(a, 1.5D)", "array_insert(a, n, 0)",
    "array_insert(a, 2, n)", "array_insert(a, -1, 6)", "array_compact(a)", "arrays_zip(a, b)",
    "arrays_zip(a, array(n))", "flatten(array(a, b))", "flatten(a)", "sequence(1, n)",
    "sequence(n, 6, 2)", "sequence(1, 1, n)", "sequence(0L, 5, n)",
    "sequence(cast(n as byte), cast(3 as byte))", "sequence(1.0, 2.0)", "element_at(a, 1L)",
    "size(n)", "size(x -> x)",
    "array_distinct(transform(sequence(1, 200), x -> nullif(x * 7 % 5, n)))",
    "array_distinct(array())", "array_max(array())", "sort_array(array(null, null))",
)  # fmt: skip
oracle.expressions("arrays without ansi", *INTS, *MODAL, ansi=False)
oracle.expressions(
    "doubles and text", "d array<double>, s array<string>",
    [([NAN, 1.0, -0.0, 0.0, NAN, None], ["é", "z", "😀", "", "\uffee", "é", None]), ([], [])],
    "array_distinct(d)", "array_max(d)", "array_min(array(d[0], 2))",
    "array_contains(d, cast('nan' as double))", "array_position(d, 0D)",
    "array_remove(d, cast('nan' as double))", "array_union(d, d)", "array_join(d, ' ')",
    "array_except(d, array(0D))", "array_intersect(d, array(cast('nan' as double)))",
    "sort_array(s)", "sort_array(array_remove(d, 0D), false)", "array_distinct(s)", "array_max(s)",
    "array_join(s, '·')",
)  # fmt: skip
oracle.expressions(
    "nested", "a array<struct<x:int,y:string>>, n array<array<int>>",
    [([(2, "a"), None, (1, None), (1, "b"), (None, "c"), (1, None)],
      [[1, None], [1], None, [], [1, 0], [1, None]]),
     (None, [[2], [1]])],
    "sort_array(a)", "sort_array(a, false)", "array_sort(a)", "array_sort(n)", "array_distinct(a)",
    "array_distinct(n)", "array_max(a)", "array_min(a)", "array_min(n)", "flatten(n)",
    "arrays_zip(a.x, n)", "array_contains(n, array(1, null))",
    "array_position(a, named_struct('x', 1, 'y', cast(null as string)))",
    "array_remove(n, array(1, null))", "array_except(n, array(array(1, null)))",
    "sort_array(array(map()))", "named_struct('p', a, 'q', 1)", "named_struct('p')",
    "named_struct(1, 2)",
)  # fmt: skip
oracle.expressions(
    "maps", "m map<string,int>, o map<string,int>, k string",
    [({"a": 1, "é": None}, {"b": 2}, "a"), ({}, {}, "b"), (None, {"a": 1}, "c:1,d,e:2:3"),
     ({"a": 1}, {"a": 5}, None), ({"b": 2}, None, "")],
    "size(map())", "coalesce(m, map())", "map(k, 1)", "map(k, 1, 'a', 2.5)", "map(1)", "map(m, 1)",
    "size(m)", "element_at(m, k)", "try_element_at(m, 'é')", "sort_array(map_keys(m))",
    "sort_array(map_values(m))", "map_concat(m, o)", "sort_array(map_entries(m))", "map_concat()",
    "map_contains_key(m, k)", "map_contains_key(m, 1)",
    "map_from_arrays(array(k, 'b'), array(1, 2))", "map_from_arrays(map_keys(o), array(1))",
    "map_from_entries(map_entries(m))", "map_from_entries(array(struct(k, 1), null))",
    "map_from_entries(array(struct(k, 1)))", "str_to_map(k)", "str_to_map(k, '[,]', ':2?')",
    "str_to_map(k, ',')", "element_at(map(1, 'x'), 1L)", "map_contains_key(map(1, 2), 1.0)",
    "transform_keys(m, (x, y) -> upper(x))", "transform_keys(m, (x, y) -> y)",
    "map(cast('nan' as double), k)", "transform_values(m, (x, y) -> y + length(k))",
    "map_filter(m, (x, y) -> y > 0)", "map_zip_with(m, o, (x, y, z) -> coalesce(y, 0) + z)",
    "map(array(1), k)[array(1)]",
)  # fmt: skip
oracle.expressions(
    "lambdas", *INTS,
    "transform(a, x -> x + n)", "transform(a, (x, i) -> x * i)",
    "transform(a, x -> transform(b, y -> x + y))", "filter(a, x -> x > 1)",
    "filter(a, (x, i) -> i > 0)", "filter(a, x -> x)", "exists(a, x -> x > 4)",
    "forall(a, x -> x > 0)", "aggregate(a, 0, (s, x) -> s + x)",
    "aggregate(a, 0, (s, x) -> s + 1.5)",
    "aggregate(a, 0L, (s, x) -> s + coalesce(x, n), s -> s * 2)",
    "reduce(a, '', (s, x) -> concat(s, x))", "aggregate(a, array(0), (s, x) -> array_append(s, x))",
    "zip_with(a, b, (x, y) -> x + y)",
    "aggregate(a, named_struct('c', 0, 't', 0D), (s, x) -> named_struct('c', s.c + "
    "1, 't', s.t + x), s -> s.t)",
    "aggregate(a, cast(null as int), (s, x) -> coalesce(s, x))", "transform(a, x -> 6 / x)",
    "array_sort(array_compact(a), (x, y) -> y - x)",
    "array_sort(array_compact(a), (x, y) -> x % 2 - y % 2)", "array_sort(a, (x, y) -> x - y)",
    "exists(a, x -> 1 / (x - 2) > 0)", "forall(a, x -> 1 / (x - 2) > 0)",
    "transform(a, x -> array_distinct(array(x, n, x)))",
    "transform(a, x -> cast(x * 1e10 as string))",
    "transform(a, x -> aggregate(b, 0, (s, y) -> s + x))",
)  # fmt: skip
oracle.expressions(
    "containers in Python", *INTS,
    lambda F: F.array(["n", "n"]),
    lambda F: F.create_map([F.lit("k"), "n"]),
    lambda F: F.array_contains("a", 1),
    lambda F: F.element_at(F.create_map(F.lit("n"), "a"), "n"),
    lambda F: F.get("a", "n"),
    lambda F: F.slice("a", 1, 2),
    lambda F: F.array_join("a", "n", "b"),
    lambda F: F.array_append("a", None),
    lambda F: F.array_insert("a", 1, None),
    lambda F: F.array_repeat("n", 2),
    lambda F: F.sort_array("a", asc=False),
    lambda F: F.arrays_zip("a", F.col("b").alias("c")),
    lambda F: F.transform("a", lambda x, i: x + i),
    lambda F: F.aggregate("a", F.lit(0), lambda s, x: s + x),
    lambda F: F.array_sort(F.array_compact("a"), lambda x, y: y - x),
)  # fmt: skip


@oracle.case
def last_key_wins(spark, api):
    spark.conf.set("spark.sql.mapKeyDedupPolicy", "LAST_WIN")
    try:
        maps = "map('a', 1, 'a', 2), map_concat(map(1, 2, 3, 4), map(1, null))"
        return spark.sql(f"select {maps}, str_to_map('a:1,a:2')").collect()
    finally:
        spark.conf.unset("spark.sql.mapKeyDedupPolicy")


@oracle.case
def nullability(spark, api):
    frame = spark.createDataFrame(INTS[1], INTS[0])
    return frame.selectExpr(
        "array(1)", "array(n)", "array_repeat(1, n)", "sequence(1, 2)", "array_compact(a)",
        "map(1, n)", "map_keys(map(1, 2))", "map_entries(map(1, 2))", "arrays_zip(a)",
        "transform(a, x -> 1)", "size(a)", "array_union(array(1), array(2))",
        "array_append(array(1), 2)", "str_to_map('a')", "slice(array(1), 1, 1)",
        "array_contains(array(1), 1)", "exists(array(1), x -> x > 0)",
        "aggregate(array(1), 0, (s, x) -> x)",
    ).schema.fields  # fmt: skip


test_as_spark_does = oracle.test()
