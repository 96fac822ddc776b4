"""What the warehouse promises: tables last, and no statement deletes more than its own table."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from minispark import JobFailed
from minispark.errors import AnalysisException, InputError
from minispark.unsupported import OutOfScope

SAMPLE = Path(__file__).with_name("warehouse-1")
# The statements that wrote the sample.
WRITTEN_BY = [
    "create database shop",
    "create table shop.sales (cents bigint comment 'net', day date) using csv "
    "options (header true) partitioned by (day) comment 'Sales'",
    "insert into shop.sales values (5, date'2024-02-29')",
    "use shop",
    "create view default.doubled (twice) as select cents * 2 from sales",
]


def values(spark, query):
    return sorted(tuple(row) for row in spark.sql(query).collect())


def test_a_table_lasts_into_another_process(spark, warehouse):
    spark.createDataFrame([(1, "01")], "n int, k string").write.saveAsTable("t", partitionBy="k")
    before = spark.table("t")
    command = [sys.executable, "-m", "minispark", "sql", "--master", "local[1]"]
    command += ["-c", f"spark.sql.warehouse.dir={warehouse}"]
    subprocess.run([*command, "-e", "insert into t select n + 1, k from t"], check=True)
    assert values(spark, "table t") == [(1, "01"), (2, "01")]
    spark.catalog.refreshTable("t")
    assert before.count() == 2


def test_version_1_of_the_definitions_opens(spark, warehouse):
    shutil.copytree(SAMPLE, warehouse)
    assert values(spark, "select cents, string(day) from shop.sales") == [(5, "2024-02-29")]
    assert values(spark, "select twice from doubled") == [(10,)]
    assert spark.catalog.getTable("shop.sales").description == "Sales"


def test_version_1_is_what_is_written(spark, warehouse):
    def definitions(root):
        return {str(p.relative_to(root)): p.read_text() for p in root.glob("_catalog/*/*")}

    for statement in WRITTEN_BY:
        spark.sql(statement)
    assert definitions(warehouse) == definitions(SAMPLE)


@pytest.mark.parametrize(("text", "why"), [('{"version": 2}', "newer"), ("[", "damaged")])
def test_a_definition_that_cannot_be_read_is_named(spark, warehouse, text, why):
    (warehouse / "_catalog/default").mkdir(parents=True)
    (warehouse / "_catalog/default/t.json").write_text(text)
    with pytest.raises(InputError, match=rf"t\.json.*{why}"):
        spark.table("t")


def test_a_table_can_be_overwritten_from_itself(spark):
    spark.range(3).write.saveAsTable("t")
    spark.sql("insert overwrite t select id * 2 from t")
    spark.table("t").selectExpr("string(id) s").write.saveAsTable("t", mode="overwrite")
    assert values(spark, "table t") == [("0",), ("2",), ("4",)]


def test_a_failed_write_loses_nothing(spark):
    spark.sql("create table t using parquet partitioned by (k) as select 1 n, 'a' k")
    failing = spark.range(3, numPartitions=2).selectExpr("4 div (2 - id) m", "'a' k")
    for write in (
        lambda: failing.write.saveAsTable("t", "csv", "overwrite"),
        lambda: failing.write.insertInto("t", overwrite=True),
        lambda: failing.write.saveAsTable("new"),
    ):
        with pytest.raises(JobFailed):
            write()
    assert [row.asDict() for row in spark.table("t").collect()] == [{"n": 1, "k": "a"}]
    assert [table.name for table in spark.catalog.listTables()] == ["t"]


def test_the_option_of_a_dynamic_overwrite_keeps_other_partitions(spark):
    spark.sql("create table t using parquet partitioned by (k) as select 1 n, 'a' k")
    writer = spark.sql("select 2, 'b'").write.option("partitionOverwriteMode", "dynamic")
    writer.insertInto("t", overwrite=True)
    assert values(spark, "table t") == [(1, "a"), (2, "b")]


def test_an_append_does_not_swap_the_fields_of_a_struct(spark):
    spark.sql("select named_struct('a', 1, 'b', 2) s").write.saveAsTable("t")
    with pytest.raises(AnalysisException, match="has the fields"):
        spark.sql("select named_struct('b', 2, 'a', 1) s").write.saveAsTable("t", mode="append")


def test_drop_deletes_only_a_managed_tables_own_files(spark, warehouse, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    spark.sql("create database d")
    spark.range(2).write.saveAsTable("d.external", path=outside)
    for name in ("d.linked", "d.holder"):
        spark.range(1).write.saveAsTable(name)
    shutil.rmtree(warehouse / "d.db/linked")
    (warehouse / "d.db/linked").symlink_to(outside)
    (warehouse / "d.db/holder/link").symlink_to(outside)
    spark.catalog.createTable("inside", warehouse / "d.db/holder")
    for statement in ("drop table d.holder", "truncate table d.holder"):
        with pytest.raises(AnalysisException, match=r"external table default\.inside"):
            spark.sql(statement)
    spark.sql("drop table inside")
    spark.sql("drop table d.external")
    spark.sql("drop database d cascade")
    assert [path.name for path in warehouse.iterdir()] == ["_catalog"]
    assert spark.read.parquet(str(outside)).count() == 2


def test_drop_does_not_follow_a_databases_link_out_of_the_warehouse(spark, warehouse, tmp_path):
    spark.sql("create database d")
    (tmp_path / "outside").mkdir()
    (warehouse / "d.db").symlink_to(tmp_path / "outside")
    spark.range(2).write.saveAsTable("d.t")
    spark.sql("drop database d cascade")
    assert spark.read.parquet(str(tmp_path / "outside/t")).count() == 2


def test_a_new_table_does_not_take_a_folder_that_has_files(spark, warehouse):
    (warehouse / "t").mkdir(parents=True)
    (warehouse / "t/notes").write_text("mine")
    with pytest.raises(AnalysisException, match="LOCATION_ALREADY_EXISTS"):
        spark.range(1).write.saveAsTable("t", mode="overwrite")
    spark.sql("drop table if exists t")
    assert (warehouse / "t/notes").read_text() == "mine"


@pytest.mark.parametrize("name", ["..", "../up", "a/b", "_catalog", "a b", "é"])
def test_a_name_cannot_be_a_path(spark, tmp_path, name):
    for statement in (
        f"create table `{name}` using parquet as select 1 n",
        f"create table `{name}` using parquet location '{tmp_path}/e' as select 1 n",
        f"create database `{name}`",
        f"drop database `{name}` cascade",
        f"drop table `{name}`",
    ):
        with pytest.raises(AnalysisException):
            spark.sql(statement)
    assert list(tmp_path.iterdir()) == []


def test_quotes_and_sql_in_names_values_and_paths_stay_text(spark, tmp_path):
    odd = "a'b\"c`d; drop table t --{x}*"
    quoted = "`" + odd.replace("`", "``") + "`"
    rows = spark.createDataFrame([(odd, odd)], [odd, "k"])
    rows.createTempView(quoted)
    spark.table(quoted).write.saveAsTable("_t", partitionBy="k", path=tmp_path / odd)
    spark.sql(f"insert into _t select {quoted}, :k from {quoted}", {"k": odd})
    spark.sql("insert into _t partition (k = {k}) values ({k})", k=odd)
    assert values(spark, f"select {quoted}, k from _t") == [(odd, odd)] * 3
    assert [row.col_name for row in spark.sql(f"describe {quoted}").collect()] == [odd, "k"]
    assert [table.name for table in spark.catalog.listTables()] == ["_t", odd]
    assert spark.catalog.dropTempView(odd)


def test_explain_gives_the_plan_and_set_hides_secrets(spark):
    assert "Range" in spark.sql("explain select * from range(3)").first().plan
    spark.conf.set("my.password", "hunter2")
    assert "redacted" in dict(spark.sql("set").collect())["my.password"]


@pytest.mark.parametrize(
    "statement",
    [
        "update t set n = 1",
        "delete from t",
        "alter table t add columns (m int)",
        "truncate table t partition (n = 1)",
        "create table u (n int) using delta",
        "create table u (n int) using parquet clustered by (n) into 2 buckets",
        "create table u like t",
        "create function f as 'x'",
        "show create table t",
        "create table u (at array<time>) using parquet",
        "select time'10:00:00'",
        "select 'a' collate utf8_lcase",
        "explain drop table t",
    ],
)
def test_what_is_not_built_is_refused(spark, statement):
    spark.sql("create view t as select 1 n")
    with pytest.raises(OutOfScope):
        spark.sql(statement)
