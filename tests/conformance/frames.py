"""DataFrame cases whose answers must match PySpark's, which frames.json holds.

Each is ``case_name(sc, tmp)``, and its answer is the ``repr`` of what it returns.
"""

# ruff: noqa: E501
import contextlib
import datetime as dt
import io
import json
from decimal import Decimal

from pyspark.sql import Row, SparkSession, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T


def session():
    spark = SparkSession.builder.getOrCreate()
    spark.conf.set("spark.sql.session.timeZone", "UTC")
    spark.conf.set("spark.sql.shuffle.partitions", "3")
    return spark


def table(df):
    return df.schema.simpleString(), sorted(map(repr, df.collect()))


def printed(action):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        action()
    return out.getvalue()


def fails(action):
    try:
        action()
    except Exception as error:
        return "error" if type(error).__name__ != "OutOfScope" else "refused"
    return "no error"


def sales():
    rows = [
        ("ann", "NO", 3, 1.5),
        ("bo", "NO", None, 2.0),
        ("cy", None, 7, None),
        ("di", "KE", 7, 4.25),
        ("ed", None, 1, 0.5),
    ]
    return session().createDataFrame(rows, "name string, land string, n int, price double")


def case_rdd_to_frame_and_back(sc, tmp):
    session()
    df = sc.parallelize(
        [Row(k="a", v=1, tags=["x"], at=dt.date(2024, 2, 29)), Row(k="b", v=None, tags=[], at=None)]
    ).toDF()
    return table(df), df.rdd.map(lambda r: (r.k, r["v"], r[2], r.asDict()["at"])).collect()


def case_inference_from_tuples_dicts_and_nested_rows(sc, tmp):
    spark = session()
    frames = [
        [(1, 2.0, True, b"x", Decimal("1.5"))],
        [{"b": 1, "a": {"x": 1}}],
        [Row(p=Row(q=[Row(r=1)]))],
    ]
    return [table(spark.createDataFrame(rows)) for rows in frames]


def case_schema_objects(sc, tmp):
    schema = T.StructType([T.StructField("id", T.LongType(), False)]).add(
        "m", T.MapType(T.StringType(), T.ArrayType(T.DoubleType()))
    )
    df = session().createDataFrame(sc.parallelize([(1, {"a": [1.0, None]})]), schema)
    again = T.StructType.fromJson(json.loads(schema.json()))
    return (
        table(df),
        df.dtypes,
        again == schema,
        printed(df.printSchema),
        fails(lambda: session().createDataFrame([(None, {})], schema).collect()),
    )


def case_show(sc, tmp):
    df = sales().withColumn("long", F.repeat("name", 12)).orderBy("name")
    return (
        printed(df.show),
        printed(lambda: df.show(2, False)),
        printed(lambda: df.show(1, vertical=True)),
    )


def case_nulls_in_filters_groups_and_joins(sc, tmp):
    df = sales()
    other = df.select(F.col("land"), F.col("name").alias("peer"))
    return (
        table(df.where(df.n != 7)), table(df.where(~df.land.isin("NO", None))),
        table(df.groupBy("land").agg(F.count("*"), F.count("n"), F.sum("n"), F.avg("price"))),
        df.join(other, "land").count(), df.join(other.toDF("home", "peer"), F.col("land").eqNullSafe(F.col("home"))).count(),
    )  # fmt: skip


def case_every_join(sc, tmp):
    spark = session()
    left = spark.createDataFrame([(1, "a"), (1, "b"), (2, "c"), (None, "d")], ["k", "l"])
    right = spark.createDataFrame([(1, "x"), (3, "y"), (None, "z")], ["k", "r"])
    return [
        table(left.join(right, "k", how))
        for how in ("inner", "left", "right", "outer", "left_semi", "left_anti")
    ]


def case_columns_of_two_frames_with_one_name(sc, tmp):
    spark = session()
    a, b = (
        spark.createDataFrame([(1, "a")], ["id", "v"]),
        spark.createDataFrame([(1, "b")], ["id", "v"]),
    )
    both = a.join(b, a.id == b.id)
    return (
        both.columns,
        table(both.select(b.v)),
        table(both.drop(b.id)),
        fails(lambda: both.select("v").collect()),
    )


def case_casts_and_arithmetic(sc, tmp):
    spark = session()
    good = "cast(2.7 as int), 7 / 2, 7 div 2, -7 % 3, round(2.5), bround(2.5), try_cast('x' as int), cast(1e10D as string), '5' + 1"
    bad = ["1 / 0", "cast('x' as int)", "2147483647 + 1"]
    return tuple(spark.sql(f"select {good}").first()), [
        fails(lambda e=e: spark.sql(f"select {e}").collect()) for e in bad
    ]


def case_strings_and_dates(sc, tmp):
    df = session().createDataFrame(
        [("a.b.c", "31/Jan/2024:23:59:01", None)], "s string, t string, n string"
    )
    at = F.to_timestamp("t", "dd/MMM/yyyy:HH:mm:ss")
    return table(df.select(
        F.split("s", r"\.")[1], F.substring("s", -3, 2), F.concat("s", "n"), F.concat_ws("-", "s", "n"),
        F.regexp_extract("s", r"(\w)\.(\w)", 2), F.regexp_replace("s", r"(\w)\.", "$1$1"),
        F.date_format(at, "yyyy-MM-dd HH"), F.add_months(F.to_date(at), 1), F.dayofweek(at), F.unix_timestamp(at),
    ))  # fmt: skip


def case_windows(sc, tmp):
    w = Window.partitionBy("land").orderBy(F.desc("n"), "name")
    return table(
        sales().select("name", F.row_number().over(w), F.lag("price").over(w), F.sum("n").over(w))
    )


def case_arrays_structs_and_explode(sc, tmp):
    df = session().createDataFrame(
        [(1, ["b", "a"], Row(x=1)), (2, [], Row(x=None)), (3, None, None)],
        "id int, xs array<string>, s struct<x:int>",
    )
    return table(df.select("id", F.explode("xs"))), table(
        df.select("s.*", F.explode_outer("xs"), F.sort_array("xs"), F.size("xs"))
    )


def case_python_udfs(sc, tmp):
    spark, rates = session(), sc.broadcast({"NO": 2})

    @F.udf("struct<word:string,n:bigint>")
    def describe(name, land):
        return name.title(), rates.value.get(land)

    spark.udf.register("twice", lambda n: None if n is None else 2 * n, T.IntegerType())
    sales().createOrReplaceTempView("sales")
    return table(sales().select(describe("name", "land").alias("d"))), table(
        spark.sql("select twice(n) t from sales where twice(n) > 2")
    )


def case_sql_subqueries(sc, tmp):
    sales().createOrReplaceTempView("sales")
    return table(
        session().sql("""
        with big as (select * from sales where n >= (select avg(n) from sales))
        select s.name, case when exists (select 1 from big b where b.land = s.land) then 'y' else 'n' end as f
        from sales s where s.name not in (select name from big) order by 1 limit 3""")
    )


def case_read_csv(sc, tmp):
    (tmp / "a.csv").write_text('id,when,note,x\n1,2024-01-02,"a,b",1.5\n2,,,7\n')
    read = session().read
    return table(read.csv(str(tmp / "a.csv"))), table(
        read.csv(str(tmp / "a.csv"), header=True, inferSchema=True)
    )


def case_read_json(sc, tmp):
    (tmp / "a.json").write_text('{"u":{"id":1},"v":1}\n{"u":{"tag":"x"},"v":2.5,"w":[1]}\n')
    return table(session().read.json(str(tmp / "a.json")))


def case_write_modes_and_partition_folders(sc, tmp):
    out, df = str(tmp / "out"), sales()
    df.write.partitionBy("land").parquet(out)
    refused = fails(lambda: df.write.parquet(out))
    df.where("n = 7").write.mode("append").partitionBy("land").parquet(out)
    appended, folders = (
        table(session().read.parquet(out)),
        sorted(p.name for p in (tmp / "out").glob("land=*")),
    )
    df.where("land = 'KE'").write.mode("overwrite").partitionBy("land").parquet(out)
    return refused, appended, folders, table(session().read.parquet(out))


def case_overwrite_only_the_days_written(sc, tmp):
    out, df = str(tmp / "out"), sales().where("land is not null")
    df.write.partitionBy("land").parquet(out)
    fresh = df.where("land = 'KE'").withColumn("n", F.lit(0))
    fresh.write.option("partitionOverwriteMode", "dynamic").mode("overwrite").partitionBy(
        "land"
    ).parquet(out)
    return table(session().read.parquet(out))


def case_vectors(sc, tmp):
    from pyspark.mllib.linalg import Vectors
    from pyspark.mllib.regression import LabeledPoint

    points = sc.parallelize(
        [LabeledPoint(1, [1.0, 2.0]), LabeledPoint(0, Vectors.sparse(2, {1: 3.0}))]
    )
    return points.map(
        lambda p: (p.label, float(p.features.dot(Vectors.dense(1, 1))), str(p.features))
    ).collect()
