"""Scripts of statements and catalog calls, beside PySpark. Each step's answer is recorded."""

import tempfile

from frame_oracle import Oracle, outcome, spelled

from minispark.errors import AnalysisException

oracle = Oracle(__file__)


def script(name, *steps):
    """A step is SQL or a function of the session. Each script has a database of its own."""

    def run(spark, api):
        session = spark.newSession()
        session.conf.set("spark.sql.session.timeZone", "UTC")
        with tempfile.TemporaryDirectory() as folder:
            if type(spark).__module__.startswith("minispark"):
                session.conf.set("spark.sql.warehouse.dir", f"{folder}/warehouse")
            session.sql("create database own")
            session.sql("use own")
            try:
                return [outcome(lambda s=step: answer(session, s, folder)) for step in steps]
            finally:
                session.sql("drop database own cascade")

    run.__name__ = name
    oracle.case(run)


def answer(spark, step, folder):
    try:
        return spelled(step(spark) if callable(step) else spark.sql(step.replace("TMP", folder)))
    except AnalysisException:  # Some of ours are of subclasses, which `outcome` does not know.
        return "analysis error"


def rows(spark, *values):
    return spark.createDataFrame(values or [(1, "a"), (2, "b")], "n int, k string")


script(
    "temporary_views",
    lambda s: rows(s).createTempView("V"),
    lambda s: rows(s).createTempView("v"),
    "select v.n from v",
    "create temp view w (a, b) as select n + 1, k from v",
    lambda s: rows(s, (7, "z")).createOrReplaceTempView("v"),
    "select * from w",
    "create or replace temp view v as select * from w",
    "create temp view a.b as select 1",
    lambda s: s.catalog.listTables(),
    lambda s: s.catalog.listColumns("w"),
    "show views",
    "insert into w values (1, 'a')",
    lambda s: (s.catalog.dropTempView("v"), s.catalog.dropTempView("v")),
    "select * from w",
    "drop view w",
    "drop view w",
    "drop view if exists w",
)
script(
    "global_views",
    lambda s: rows(s).createGlobalTempView("g"),
    "create global temporary view g as select 1 a",
    "select * from g",
    lambda s: s.newSession().table("global_temp.g"),
    "show tables in global_temp",
    lambda s: s.catalog.tableExists("global_temp.g"),
    lambda s: s.catalog.dropGlobalTempView("g"),
    "create database global_temp",
)
script(
    "save_modes",
    lambda s: rows(s).write.saveAsTable("t"),
    lambda s: rows(s).write.saveAsTable("T"),
    lambda s: rows(s, (3, "c")).write.saveAsTable("t", mode="ignore"),
    lambda s: rows(s, (4, "d")).select("k", "n").write.saveAsTable("t", mode="append"),
    lambda s: rows(s).select("k").write.saveAsTable("t", mode="append"),
    lambda s: rows(s).write.saveAsTable("t", "json", "append"),
    lambda s: rows(s).write.saveAsTable("t", mode="append", partitionBy="k"),
    lambda s: rows(s, (5, "e")).toDF("x", "y").write.insertInto("t"),
    "table t",
    lambda s: rows(s).write.insertInto("t", overwrite=True),
    lambda s: s.read.table("own.t"),
    lambda s: s.range(1).write.saveAsTable("t", mode="overwrite"),
    "select spark_catalog.own.t.id, t.id from t",
    lambda s: s.catalog.getTable("t"),
    lambda s: rows(s).write.saveAsTable("nowhere.t"),
    lambda s: rows(s).write.options(header=True, sep=";").saveAsTable("c", "csv"),
    "insert into c values (3, 'x;y')",
    "table c",
)
script(
    "inserts",
    "create table t (n int comment 'a number', s string, d date) using PARQUET comment 'it''s'",
    "table t",
    "insert into t values (1, 'a', date'2024-02-29'), (2.7, 5, null)",
    "insert into t (s) select 'only'",
    "insert into t by name select 'b' s, 9 n, null d",
    "with q as (select 8, 'q', null) insert into table t select * from q",
    "insert into t values ('1', 'a', null)",
    "insert into t values (1, 'a', null, 4)",
    "insert into t values (1e20, 'a', null)",
    "insert into t (n, n) values (1, 2)",
    "insert into t partition (s = 'x') values (1, null)",
    "table t",
    "describe t",
    "desc query select n + 1 m from t",
    "show columns in t -- a comment",
    "truncate table t;",
    "table t",
    "create table t (x int) using parquet",
    "create table if not exists t (x int) using parquet",
    "create table u (x int, X int) using csv",
    "create table u (a array<int>, m map<string, decimal(5, 2)>, s struct<x: bigint>) using json",
    "insert into u select array(1L), map('a', 1), named_struct('y', 2)",
    "insert into u select array('a'), null, null",
    "table u",
    "drop view t",
    "drop table t",
    "show tables",
)
script(
    "partitions",
    "create table p (y int, v string, m string) using parquet partitioned by (y, m)",
    "select * from p where y = 1",
    "show partitions p",
    "insert into p values ('a', 1, '01'), ('b', 1, 'a/b'), ('c', 2, '01'), ('d', null, null)",
    "insert into p partition (y = 3, m = '01') values ('e')",
    "show partitions p",
    "insert overwrite p partition (y = 2, m = '01') values ('C')",
    "insert overwrite p partition (y = '3', m = '01') select 'x' where false",
    "table p",
    "insert overwrite table p partition (y = 1, m) values ('A', '02')",
    "table p",
    "set spark.sql.sources.partitionOverwriteMode = dynamic",
    "insert overwrite p values ('z', 2, '01')",
    "table p",
    "describe table p",
    "truncate table p",
    "table p",
    "set spark.sql.sources.partitionOverwriteMode=static",
    lambda s: rows(s).write.partitionBy("n").saveAsTable("q"),
    lambda s: rows(s).write.partitionBy("n").insertInto("q"),
    lambda s: s.catalog.listColumns("q"),
    "insert overwrite q values ('c', 3)",
    "table q",
    "create table r using parquet partitioned by (n) as select * from q where false",
    "table r",
)
script(
    "external_tables",
    "create table e using csv options (header true) location 'TMP/e' as select 1 n, 'a' k",
    "create table f using csv options (path 'TMP/e', header 'true', inferSchema 'true')",
    "insert into f values (2, 'b')",
    "truncate table e",
    "drop table e",
    "table f",
    lambda s: s.catalog.getTable("f").tableType,
    "create table g using parquet location 'TMP/e' as select 1 n",
    "create external table h (n int) using parquet location 'TMP/new'",
    "insert into h values (1)",
    "create temp view v using parquet options (path 'TMP/new')",
    "table v",
    "create table i using parquet location 'TMP/missing'",
)
script(
    "views_and_caches_follow_their_tables",
    "create table t using parquet as select 1 n",
    "create temp view v as select n from t",
    lambda s: s.table("t").createTempView("w"),
    "create view lasting (m) comment 'why' as select n * 2 x from t",
    "cache table t",
    "cache table c as select sum(n) total from t",
    "insert into t values (2)",
    "select * from v, w, c",
    "table lasting",
    lambda s: [s.catalog.isCached(name) for name in ("t", "c", "lasting")],
    "uncache table t",
    "uncache table if exists missing",
    lambda s: s.catalog.isCached("t"),
    "clear cache",
    "create view bad as select * from v",
    "create or replace view lasting as select * from lasting",
    "create view star as select * from t",
    "drop table t",
    "table v",
    "create table t using parquet as select 5 other, 7 n",
    "create temp view t as select 0 n",
    "use default",
    "select * from v, own.lasting, own.star",
    "drop table own.lasting",
    lambda s: s.catalog.getTable("own.lasting"),
)
script(
    "databases_and_settings",
    "select current_database(), current_schema(), current_catalog()",
    "create database own",
    "create schema if not exists OWN",
    "show databases like 'o*'",
    "use missing",
    "create table t (n int) using parquet",
    "drop database own",
    "drop database if exists missing",
    "show tables from own like 'x|t*'",
    lambda s: (s.catalog.currentDatabase(), s.catalog.databaseExists("own")),
    lambda s: (s.catalog.tableExists("t", "own"), s.catalog.tableExists("missing.t")),
    lambda s: (s.catalog.functionExists("UPPER"), s.catalog.functionExists("missing")),
    "show functions like 'uppe*'",
    "set my.key = it is a=b",
    "/* why */ SET my.key;",
    "reset my.key",
    "set my.key",
    "set spark.sql.ansi.enabled",
    "set time zone 'Asia/Tokyo'",
    "select current_timezone(), current_database()",
)

test_as_spark_does = oracle.test()
