"""Parse a log with an RDD, rank its pages with DataFrames and SQL, and report with an RDD again.

    python examples/top_pages.py [LOG]

A line is `time,user,method,path,status,bytes`. Others are left out.
"""

import sys

from minispark.sql import Row, SparkSession
from minispark.sql import functions as F

LOG = [
    "1,ada,GET,/docs/start,200,900",
    "2,bo,GET,/docs/start,200,900",
    "3,ada,GET,/docs/api,200,4000",
    "the server was restarted",
    "4,bo,GET,/shop/tea,200,300",
    "5,chen,GET,/shop/tea,500,20",
    "6,chen,GET,/shop/cups,200,700",
    "7,dara,GET,/shop/cups,200,700",
]

if len(sys.argv) > 2:
    sys.exit(__doc__)


@F.udf("string")
def section(path):
    return path.strip("/").split("/")[0]


with SparkSession.builder.appName("top pages").getOrCreate() as spark:
    sc = spark.sparkContext
    lines = sc.textFile(sys.argv[1]) if sys.argv[1:] else sc.parallelize(LOG)
    records = lines.map(lambda line: line.split(",")).filter(lambda fields: len(fields) == 6)
    rows = records.map(lambda fields: Row(user=fields[1], path=fields[3], status=int(fields[4])))

    requests = rows.toDF("user string, path string, status int")
    pages = (
        requests.where(F.col("status") < 400)
        .groupBy(section("path").alias("section"), "path")
        .agg(F.countDistinct("user").alias("visitors"))
    )
    pages.createOrReplaceTempView("pages")
    best = spark.sql("""
        select section, path, visitors
        from (
            select *, row_number() over (partition by section order by visitors desc, path) place
            from pages
        )
        where place = 1
        order by section
    """)

    for line in best.rdd.map(lambda row: f"{row.section} {row.path} {row.visitors}").collect():
        print(line)
