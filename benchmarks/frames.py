"""Jobs that mix DataFrames, Python UDFs and RDDs: make bench-frames"""

import json

from pyspark.sql import Row, SparkSession, Window
from pyspark.sql import functions as F

REQUESTS = "time long, user string, method string, path string, status int, size long"


def rows(df):
    return sorted(tuple(row) for row in df.collect())


def csv_report(sc, data, scratch):
    spark = SparkSession.builder.getOrCreate()
    requests = spark.read.csv(f"{data}/requests.txt", schema=REQUESTS)
    users = spark.read.csv(f"{data}/users.txt").toDF("user", "country")
    totals = (
        requests.where("status < 400")
        .join(users, "user")
        .groupBy("country", "path")
        .agg(F.sum("size").alias("size"))
    )
    place = F.row_number().over(Window.partitionBy("country").orderBy(F.desc("size"), "path"))
    return rows(totals.withColumn("place", place).where("place <= 3"))


def python_udf(sc, data, scratch):
    @F.udf("string")
    def section(path, status):
        if status >= 500:
            return "broken"
        return f"shelf {int(path.rsplit('/', 1)[1]) % 20}"

    requests = SparkSession.builder.getOrCreate().read.csv(f"{data}/requests.txt", schema=REQUESTS)
    return rows(
        requests.groupBy(section("path", "status").alias("section")).agg(
            F.count("*"), F.max("size")
        )
    )


def there_and_back(sc, data, scratch):
    spark = SparkSession.builder.getOrCreate()
    events = sc.textFile(f"{data}/events.txt").map(json.loads)
    df = events.map(
        lambda e: Row(country=e["user"]["country"], item=e["item"], cents=e["cents"])
    ).toDF()
    df.write.partitionBy("country").parquet(f"{scratch}/sales")
    sales = spark.read.parquet(f"{scratch}/sales").where(F.col("cents") > 100).rdd
    return sorted(
        sales.map(lambda r: ((r.country, r.item % 5), r.cents))
        .reduceByKey(lambda a, b: a + b)
        .collect()
    )


JOBS = [csv_report, python_udf, there_and_back]
