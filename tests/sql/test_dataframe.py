"""The methods of DataFrame, Column, GroupedData and Window, against PySpark's recorded answers."""

import contextlib
import datetime as dt
import io
from decimal import Decimal

from frame_oracle import Oracle, outcome

oracle = Oracle(__file__)
NAN = float("nan")


def people(spark):
    rows = [
        (1, "ann", "NO", 30, 1.5), (2, "bo", "NO", None, NAN), (3, "cy", None, 30, None),
        (4, "di", "KE", 7, -0.0), (5, None, None, 41, 0.0), (6, "ann", "KE", 7, 2.25),
    ]  # fmt: skip
    return spark.createDataFrame(rows, "id int, name string, land string, age int, score double")


def lands(spark):
    rows = [("NO", "Oslo"), ("KE", "Nairobi"), ("KE", "Mombasa"), ("PE", "Lima"), (None, "?")]
    return spark.createDataFrame(rows, ["land", "city"])


def printed(action):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        action()
    return out.getvalue()


def each(*actions):
    """Run each apart, so that one's error hides no other's answer."""
    from frame_oracle import spelled

    return [outcome(lambda action=action: spelled(action())) for action in actions]


@oracle.case
def names_of_columns(spark, api):
    F, df = api.F, people(spark)
    nested = df.select(
        F.struct("id", F.col("name").alias("n"), F.lit(1), df.age + 1).alias("s"), "*"
    )
    columns = [
        df.id + 1,
        -df.id,
        ~(df.id > 1),
        df.id != 2,
        df.id.cast("long"),
        (df.id + 1).cast("string"),
        F.col("ID"),
        df["NAME"],
        df.id.isin(1, 2),
        df.name.isNull(),
        df.id.between(1, 2),
        F.lit("x"),
        F.lit(None),
        F.lit(1.0),
        F.lit(dt.date(2024, 1, 2)),
        F.when(df.id > 1, "a").otherwise("b"),
        F.col("s.id"),
        nested.s.id,
        nested["s.n"],
        F.col("s")["n"],
        df.id.cast("int").cast("long"),
        df.id.alias("a") + 1,
        df.name.eqNullSafe("x"),
        2**df.id,
        df.name.substr(1, 2),
        df.id % 2,
        (df.id > 1) & (df.id < 3),
        df.score.isNaN(),
        df.id.bitwiseAND(1),
        df.id.try_cast("byte"),
    ]
    return nested.schema["s"].simpleString(), [nested.select(c).columns[0] for c in columns]


@oracle.case
def names_of_window_columns(spark, api):
    F, df, W = api.F, people(spark), api.Window
    w = W.partitionBy("land").orderBy(F.desc("age"), "id")
    columns = [
        F.rank().over(w), F.lag("id").over(w), F.lead("id", 2, 0).over(w), F.sum("id").over(w),
        F.sum("id").over(W.partitionBy("land")), F.max("id").over(w.rowsBetween(-1, 1)),
        F.ntile(2).over(w), F.cume_dist().over(w), F.count("*").over(W.partitionBy()),
    ]  # fmt: skip
    return df.select(*columns).columns


@oracle.case
def nullability(spark, api):
    F, df = api.F, spark.range(3).withColumn("n", api.F.lit(None).cast("int"))
    joined = df.join(spark.range(2).withColumn("c", F.lit("x")), "id", "left")
    grouped = df.groupBy("id").agg(F.count("n"), F.sum("id"), F.collect_list("n"), F.min("id"))
    plain = df.select(df.id + 1, df.id / 2, df.n.isNull(), F.coalesce("n", "id"), F.array("id"))
    frames = joined, grouped, plain, df.union(df), df.rollup("id").count()
    return [frame.schema.treeString() for frame in frames]


@oracle.case
def shown_values(spark, api):
    rows = [
        (
            1e7,
            1e-4,
            Decimal("0.50"),
            b"\x00ab",
            [1, None],
            {"k": None},
            (1, None),
            dt.datetime(2024, 1, 2, 3, 4, 5, 600),
            dt.timedelta(days=1, seconds=5),
            True,
        ),
        (None,) * 10,
    ]
    schema = (
        "d double, f float, m decimal(2,2), b binary, a array<int>, p map<string,int>, "
        "s struct<x:int,y:string>, t timestamp, i interval day to second, o boolean"
    )
    df = spark.createDataFrame(rows, schema)
    return [
        printed(lambda: df.show(truncate=False)),
        printed(lambda: df.select().show()),
        printed(lambda: df.limit(0).show()),
    ]


@oracle.case
def order_of_small_results(spark, api):
    F, df = api.F, people(spark)
    w = api.Window.partitionBy("land").orderBy("age")
    frames = (
        df.orderBy("age"),
        df.orderBy(F.desc("score")),
        df.orderBy(["land", "id"], ascending=[0, 1]),
        df.withColumn("n", F.row_number().over(w)),
        df.sort(F.asc_nulls_last("name"), -df.id),
        df.union(df.where("id < 3")),
        df.sort("id").offset(2).limit(3),
        df.sort(4, -1),
    )
    return [[row.id for row in frame.collect()] for frame in frames]


@oracle.case
def columns_that_were_dropped(spark, api):
    F, df = api.F, people(spark)
    totals = df.groupBy("land").agg(F.sum("age").alias("age"))
    return each(
        lambda: df.select("name").where(df.age > 10),
        lambda: df.select("name").where("age > 10"),
        lambda: df.select("name").orderBy("score", "id").collect(),
        lambda: df.drop("age").withColumn("x", F.lit(1)).where(F.col("age") == 7),
        lambda: totals.orderBy(F.max("id")).collect(),
        lambda: totals.where(F.count("*") > 1),
        lambda: totals.where("id > 1"),
        lambda: df.select("name").select("age"),
        lambda: df.select("name").select(df.age),
        lambda: df.withColumn("age", df.age + 1).select(df.age),
        lambda: df.withColumn("age", df.age + 1).where(df.age == 7),
        lambda: df.select("name").distinct().orderBy("age"),
    )


@oracle.case
def joins(spark, api):
    F, df, other = api.F, people(spark), lands(spark)
    kinds = ["inner", "left", "right", "full", "semi", "anti"]
    conditions = [
        "land", df.land == other.land, df.land.eqNullSafe(other.land),
        (df.land == other.land) & (df.age > F.length(other.city)),
        df.age < F.length(other.city) * 2,
        [df.land == other.land, df.id > 2, other.city != "Mombasa"],
        (df.land == other.land) | (df.id == 3),
    ]  # fmt: skip
    return [df.join(other, on, how) for on in conditions for how in kinds]


@oracle.case
def keys_of_joins(spark, api):
    df, a, b = people(spark), people(spark).alias("a"), lands(spark).alias("b")
    texts = spark.createDataFrame([("1",), ("02",), (None,)], "id string")
    floats = spark.createDataFrame([(NAN,), (0.0,), (None,)], "score double")
    other = lands(spark)
    return each(
        lambda: df.join(texts, "id"),
        lambda: df.join(spark.range(3), "id", "full"),
        lambda: df.join(floats, "score").select("id"),
        lambda: a.join(b, "land", "full").select("land", "a.land", "b.land", "b.*"),
        lambda: df.join(other, "land", "left").select(other.land, df.land, "city"),
        lambda: df.join(other, "land", "left").where(other.land.isNull()),
        lambda: df.join(other, "land").groupBy(other.land).count(),
        lambda: df.join(other, "land").drop(other.land),
        lambda: df.join(other, df.land == other.land).drop(other.land),
        lambda: df.join(other, df.land == other.land).drop("land"),
        lambda: df.join(other, "city"),
        lambda: df.join(other, "land", "sideways"),
        lambda: df.crossJoin(other).count(),
        lambda: df.join(api.F.broadcast(other), "LAND", "right"),
    )


@oracle.case
def joins_with_itself(spark, api):
    F, df = api.F, people(spark)
    counts, old = df.groupBy("land").count(), df.where("age > 10")
    a, b = df.alias("a"), df.alias("b")
    return each(
        lambda: df.join(counts, "land"),
        lambda: df.join(counts, df.land == counts.land).select("id", "count"),
        lambda: df.join(df, df.id == df.id).count(),
        lambda: df.join(old, df.id == old.id, "anti"),
        lambda: a.join(b, F.col("a.age") > F.col("b.age")).select("a.id", "b.id"),
        lambda: a.join(b, a.name == b.name).select("a.id", "b.id"),
        lambda: df.join(df, "id").select("name"),
        lambda: df.join(df.withColumnRenamed("id", "other"), "name").select("id", "other"),
        lambda: df.join(counts, "land").join(counts.toDF("land", "again"), "land"),
    )


@oracle.case
def aggregates(spark, api):
    F, df = api.F, people(spark)
    none = df.where("id < 0")
    return each(
        lambda: df.groupBy("score").count(),
        lambda: df.groupBy(df.age % 2, F.col("land").alias("l")).agg(F.max("id") - F.min("id")),
        lambda: df.groupBy("land").sum(),
        lambda: df.groupBy("id").max(),
        lambda: df.groupBy().avg("age", "id"),
        lambda: df.groupBy("land").sum("name"),
        lambda: df.groupBy("land").agg({"age": "mean"}),
        lambda: df.groupBy("land").agg({"*": "count"}),
        lambda: df.groupBy("land").agg(F.col("age")),
        lambda: df.select("id", F.max("age")),
        lambda: df.select(F.countDistinct("age"), F.countDistinct("name", "land"), F.sum("age")),
        lambda: df.groupBy("land").agg(F.sum_distinct("age"), F.count("age"), F.col("land")),
        lambda: none.agg(F.count("*"), F.sum("age"), F.collect_list("age"), F.first("age")),
        lambda: none.groupBy("land").count(),
        lambda: df.rollup("land", "age").agg(F.sum("age"), F.grouping("age"), F.grouping_id()),
        lambda: df.cube("land", df.age > 10).count(),
        lambda: df.groupingSets([["land"], ["age"], []], "land", "age").count(),
        lambda: df.groupBy(F.lit(1)).count(),
        lambda: df.groupBy("land", "land").count(),
        lambda: df.groupBy(3).count(),
        lambda: df.agg(F.max(F.sum("age"))),
    )


@oracle.case
def pivots(spark, api):
    F, df = api.F, people(spark)
    by_name = df.groupBy("name")
    return each(
        lambda: by_name.pivot("land").sum("age"),
        lambda: by_name.pivot("land", ["NO", "PE"]).count(),
        lambda: by_name.pivot("age").agg(F.max("id").alias("m"), F.count("land")),
        lambda: by_name.pivot("age").agg(F.first("land")),
        lambda: by_name.pivot("age", [7]).agg(F.collect_list("id")),
        lambda: df.unpivot("id", ["age", "score"], "what", "value"),
        lambda: df.select("id", "age").melt([], None, "what", "value"),
        lambda: df.unpivot("id", ["age", "name"], "what", "value"),
        lambda: df.crosstab("name", "land"),
    )


@oracle.case
def windows(spark, api):
    F, df, W = api.F, people(spark), api.Window
    w, whole = W.partitionBy("land").orderBy("id"), W.orderBy("age")
    return each(
        lambda: df.select(
            "id", F.sum("age").over(whole), F.rank().over(whole), F.last("id").over(w)
        ),
        lambda: df.select("id", F.count("*").over(whole.rangeBetween(-25, 0))),
        lambda: df.select("id", F.sum("id").over(W.orderBy(F.desc("age")).rangeBetween(1, 30))),
        lambda: df.select("id", F.avg("id").over(w.rowsBetween(1, W.unboundedFollowing))),
        lambda: df.select("id", F.last("age", True).over(w), F.collect_list("name").over(w)),
        lambda: df.select("id", F.row_number().over(W.orderBy(F.lit(1)))),
        lambda: df.select("id", F.sum(F.lag("id").over(w)).over(w).alias("x")),
        lambda: df.groupBy("land").agg(
            (F.sum("id") / F.sum(F.sum("id")).over(W.partitionBy())).alias("x")
        ),
        lambda: df.select("id", F.max("id").over(W.partitionBy("score")), F.stddev("age").over(w)),
        lambda: df.where(F.rank().over(w) == 1),
        lambda: df.select(F.rank().over(W.partitionBy("land"))),
        lambda: df.select(F.rank()),
        lambda: df.select(F.countDistinct("age").over(w)),
    )


@oracle.case
def set_operations(spark, api):
    df = people(spark)
    ages, some = df.select("land", "age"), df.where("id in (3, 4)").select("land", "age")
    nested = spark.createDataFrame([((1, "a"),)], "s struct<x:int,y:string>")
    swapped = spark.createDataFrame([(("b", 2, 3),)], "s struct<y:string,x:int,z:int>")
    return each(
        lambda: ages.intersect(some),
        lambda: ages.intersectAll(ages.union(some)),
        lambda: ages.subtract(some),
        lambda: ages.exceptAll(some),
        ages.distinct,
        lambda: df.select("score").distinct(),
        lambda: df.dropDuplicates(["name"]),
        lambda: df.orderBy(df.id.desc()).dropDuplicates(["land"]),
        lambda: df.select("id").union(df.select("score")),
        lambda: ages.union(df),
        lambda: df.select("id", "id").union(df.select("id", "age")),
        lambda: ages.unionByName(ages.select("age", "land")),
        lambda: ages.unionByName(lands(spark)),
        lambda: ages.unionByName(lands(spark), allowMissingColumns=True),
        lambda: nested.unionByName(swapped, allowMissingColumns=True),
    )


@oracle.case
def projections(spark, api):
    F, df, T = api.F, people(spark), api.T
    odd = df.select(df.id.alias("a.b"), df.name.alias("it's `x`; --"), df.age.alias("ID"))
    struct = df.select(F.struct("id", F.struct("name", "age").alias("p")).alias("s"))
    return each(
        lambda: odd.select("`a.b`", odd["`it's ``x``; --`"], "id"),
        lambda: odd.select("a.b"),
        lambda: odd.drop("a.b", "nothing").withColumnRenamed("id", "x"),
        lambda: df.withColumn("AGE", df.age * 2).withColumn("twice", F.col("age") * 2),
        lambda: df.withColumns({"id": df.age, "age": df.id}),
        lambda: df.select((df.id * 2).alias("a"), (F.col("a") + 1).alias("b")),
        lambda: df.selectExpr("id * 2 as a", "*", "upper(name) u"),
        lambda: df.select(df.colRegex("`.*a.e`")),
        lambda: df.select(df["*"], df[0]).count(),
        lambda: df.toDF("a"),
        lambda: df.to(T.StructType.fromDDL("NAME string, id long, other int")),
        lambda: struct.select(struct.s.withField("p.age", F.lit("x")).dropFields("id").alias("s")),
        lambda: struct.select("s.p.*", "s.id"),
        lambda: struct.select("s.nothing"),
        lambda: df.withMetadata("id", {"a": 1}).select("id").schema.json(),
        lambda: df.select(F.explode(F.array("id", "age")), F.posexplode(F.array("name"))),
        lambda: df.withColumn("e", F.explode(F.array("id", "age"))).groupBy("e").count(),
        lambda: df.where(df.id),
    )


@oracle.case
def missing_values(spark, api):
    df = people(spark)
    return each(
        df.dropna, lambda: df.dropna("all", subset=["land", "name"]), lambda: df.dropna(thresh=4),
        lambda: df.fillna(9.7), lambda: df.fillna("?"), lambda: df.fillna(True),
        lambda: df.fillna({"age": "5", "name": 3, "score": 1}), lambda: df.fillna(0, "nothing"),
        lambda: df.replace(7, 8.5), lambda: df.replace(["ann", "NO"], ["x", None], "name"),
        lambda: df.replace({NAN: 1.0, 30: None}), lambda: df.replace("ann", 1),
    )  # fmt: skip


@oracle.case
def statistics(spark, api):
    df = people(spark).drop("score")
    return each(
        lambda: df.describe("id", "name", "land").collect(),
        lambda: df.select("id", "age").summary("count", "33%", "max").collect(),
        lambda: df.approxQuantile(["id", "age"], [0.0, 0.5, 1.0], 0.0),
        lambda: df.corr("id", "age"),
        lambda: df.cov("id", "age"),
        lambda: (df.first(), df.head(2), df.tail(1), df.isEmpty(), df.limit(0).first()),
        lambda: df.toJSON().collect(),
    )


@oracle.case
def creation(spark, api):
    Row, sc = api.Row, spark.sparkContext
    return each(
        lambda: sc.parallelize([{"a": 1}]).toDF(["x"]),
        lambda: sc.parallelize([Row(a=None, b=1), Row(a="x", b=2)]).toDF(),
        lambda: sc.parallelize([[1, "a"]]).toDF("n int, s string"),
        lambda: sc.parallelize([1, 2]).toDF("int"),
        lambda: sc.parallelize([1, 2]).toDF(),
        lambda: sc.parallelize([("x",)]).toDF("n int"),
        lambda: sc.emptyRDD().toDF("n int").agg(api.F.count("*")),
        lambda: sc.emptyRDD().toDF("n int").join(spark.range(2), how="full"),
        lambda: spark.createDataFrame([], "n int").groupBy("n").count(),
        lambda: spark.range(10, 0, -3, 2).rdd.glom().collect(),
        lambda: spark.range(9).repartition(3, "id").rdd.glom().map(sorted).collect(),
        lambda: spark.range(9, numPartitions=4).coalesce(2).rdd.getNumPartitions(),
        lambda: spark.range(4, numPartitions=2).select(api.F.monotonically_increasing_id()),
    )


@oracle.case
def guards_hold(spark, api):
    F = api.F
    df = spark.createDataFrame([("1", 0), ("x", 2), (None, 1)], "s string, n int")
    is_number = F.col("s").rlike("^[0-9]+$")
    return each(
        lambda: df.where(is_number).where(F.col("s").cast("int") > 0),
        lambda: df.where(is_number).select(F.col("s").cast("int").alias("i")).where("i > 0"),
        lambda: df.select((df.n != 0) & (4 / df.n > 1), (df.n == 0) | (5 / df.n > 1)),
        lambda: df.select(F.when(is_number, F.col("s").cast("int")), F.coalesce("n", 1 / df.n)),
        lambda: df.select(F.col("s").cast("int")).count(),
        lambda: df.select(F.col("s").cast("int")),
    )


@oracle.case
def python_functions(spark, api):
    F, df, other = api.F, people(spark), lands(spark)
    length = F.udf(lambda text: len(text or ""), "int")
    pair = F.udf(lambda a, b=0: [a, b], "array<int>")
    return each(
        lambda: df.select(
            length("name"), length(F.concat("name", "land")) + 1, pair("id", b="age").alias("p")
        ),
        lambda: df.where(length("name") > 2).groupBy(length("land")).agg(F.sum(length("name"))),
        lambda: df.orderBy(length("name"), "id").collect(),
        lambda: df.join(other, length(df.name) + 1 == length(other.city)),
        lambda: df.select(
            F.udf(lambda: "x")(), F.udf(str.title)(F.lit("ab")), F.explode(pair("id"))
        ),
        lambda: df.select(F.udf(lambda n: n * 2)("id"), F.udf(lambda n: n / 2, "double")("id")),
        lambda: df.select(F.udf(lambda n: n + 1, "int")("age")),
    )


@oracle.case
def seeded_random_numbers(spark, api):
    F, rows = api.F, spark.range(0, 40_000, 1, 2)
    drawn = rows.select("id", F.rand(7), F.rand(-(2**40)).alias("r"), F.uuid(5))
    parts = spark.range(30, 0, -1, 2).randomSplit([2.0, 1.0], 3)
    samples = rows.sample(0.0002, 1), rows.sampleBy(F.col("id") % 2, {1: 0.0003}, 2)
    return drawn.where("id in (0, 1, 19999, 20000, 39999)"), parts, samples


test_as_spark_does = oracle.test()
