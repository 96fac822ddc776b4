import pytest

from minispark import InputError, OutOfScope, Row, SparkSession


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


@pytest.mark.parametrize(
    "use",
    [
        lambda spark: spark.sql("select 1"),
        lambda spark: spark.createDataFrame([]),
        lambda spark: spark.read.csv("a"),
        lambda spark: spark.read.text(__file__).show(),
    ],
)
def test_dataframes_are_out_of_scope(spark, use):
    with pytest.raises(OutOfScope, match=r"out of scope.*csvFile"):
        use(spark)
