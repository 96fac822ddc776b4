import pytest

from minispark import DataWarning, InputError, OutOfScope, Row, SettingError, SparkSession


@pytest.fixture
def spark(sc):
    return SparkSession(sc)


def test_the_builder(submit, write):
    script = """
        from pyspark import SparkConf
        from pyspark.sql import SparkSession
        SparkSession.builder.config("spark.leak", 1)
        builder = SparkSession.builder.config(conf=SparkConf().setAppName("app")).master("local")
        with builder.config(map={"spark.on": True}).enableHiveSupport().getOrCreate() as first:
            assert SparkSession.builder.config("spark.late", 2).getOrCreate() is first
            keys = ["spark.on", "spark.late", "spark.leak"]
            print(first.sparkContext, [first.conf.get(key, None) for key in keys])
        assert SparkSession.getActiveSession() is None
        second = SparkSession.builder.getOrCreate()
        print(second.sparkContext.master, second.sparkContext.range(4).sum())
    """
    assert submit("--master", "local[1]", write("a.py", script)).stdout.splitlines() == [
        "<SparkContext master=local appName=app> ['true', '2', None]",
        "local[1] 6",
    ]


def test_reading_text(spark, tmp_path):
    (tmp_path / "a").write_text("x\ny\n")
    assert [row.value for row in spark.read.text(str(tmp_path)).rdd.collect()] == ["x", "y"]
    assert spark.read.text([tmp_path / "a"], wholetext=True).rdd.first() == Row(value="x\ny\n")
    with pytest.raises(InputError, match="does not exist"):
        spark.read.text(tmp_path / "gone")


def test_text_passes_over_sub_folders_but_not_partitions(spark, write, tmp_path):
    def read(name, **options):
        return repr(spark.read.text(tmp_path / name, **options).rdd.collect())

    write("logs/a", "new"), write("logs/archive/a", "old"), write("table/day=1/a", "x;y")
    assert read("logs") == read("logs", wholetext=True) == "[Row(value='new')]"
    assert read("logs", recursiveFileLookup=True) == "[Row(value='new'), Row(value='old')]"
    assert read("table", lineSep=";") == "[Row(value='x', day=1), Row(value='y', day=1)]"
    assert read("table", wholetext=True) == "[Row(value='x;y', day=1)]"


def test_a_sessions_keys_take_effect_or_are_refused(spark, tmp_path):
    (tmp_path / "a.gz").write_bytes(b"")
    spark.conf.set("spark.sql.files.ignoreCorruptFiles", True)
    with pytest.warns(DataWarning, match="ignoreCorruptFiles"):
        assert spark.read.text(tmp_path).rdd.collect() == []
    with pytest.raises(SettingError, match=r"fs\.s3a\.encryption\.algorithm"):
        spark.conf.set("fs.s3a.encryption.algorithm", "SSE-KMS")


def test_sql_runs_and_streams_are_out_of_scope(spark):
    assert spark.sql("select 1 + 1").collect() == [(2,)]
    with pytest.raises(OutOfScope, match="batch jobs"):
        spark.readStream.text("a")
