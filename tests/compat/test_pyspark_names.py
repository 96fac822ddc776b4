import pytest

from minispark.compat.names import MODULES
from minispark.ports import load


def test_every_name_has_a_home():
    homes = {home for names in MODULES.values() for home in names.values()}
    assert all(load(home) is not None for home in homes)


def test_only_installing_shadows_pyspark_and_then_in_running_executors_too(python, write):
    write("pyspark/__init__.py", "RDD = 'theirs'")
    write("pyspark/rdd.py", "")
    script = """
        import minispark, pyspark.rdd
        def whose(_):
            import pyspark
            return pyspark.RDD is minispark.RDD
        sc = minispark.Context("local")
        print(whose(0), sc.range(1).map(whose).first())
        minispark.install_as_pyspark()
        minispark.install_as_pyspark()
        from pyspark.rdd import portable_hash
        print(whose(0), sc.range(1).map(whose).first())
    """
    assert python(write("a.py", script)).stdout == "False False\nTrue True\n"


def test_the_habits_of_real_programs(submit, write):
    script = """
        import findspark; findspark.init()
        import importlib.util, os, pyspark
        from py4j.protocol import Py4JJavaError
        from pyspark import *
        from pyspark.context import SparkContext
        from pyspark.errors import PySparkException, PythonException
        from pyspark.rdd import portable_hash
        from pyspark.serializers import AutoBatchedSerializer, CPickleSerializer
        from pyspark.sql import DataFrame, SQLContext, functions as F
        from pyspark.sql.functions import *
        from pyspark.sql.types import Row, StructType

        def unused(frame: DataFrame | None) -> RDD[int]: ...

        assert importlib.util.find_spec("pyspark") and os.path.exists(pyspark.__file__)
        assert SparkContext._active_spark_context is None
        sc = SparkContext("local", "app", serializer=AutoBatchedSerializer(CPickleSerializer()))
        sc.setLogLevel("ERROR")
        sqlContext = SQLContext(sc)
        assert SparkContext.getOrCreate() is sc and sc._conf.get("spark.app.name") == "app"
        assert pyspark.__version__ == sc.version
        assert MarshalSerializer().loads(MarshalSerializer().dumps([1])) == [1]
        for error in Py4JJavaError, PythonException, PySparkException:
            try:
                sc.range(1).map(lambda x: 1 / x).collect()
            except error as caught:
                print("ZeroDivisionError" in str(caught))
        rows = sc.range(2).map(lambda i: (pyspark.sql.Row(n=i), 0))
        print(rows.partitionBy(1, lambda key: portable_hash(key[0])).keys().collect())
    """
    assert submit(write("a.py", script)).stdout == "True\n" * 3 + "[Row(n=0), Row(n=1)]\n"


def test_what_is_out_of_scope_says_what_to_use(submit, write):
    attempts = {
        "from pyspark.ml.feature import Tokenizer": "scikit-learn",
        "from pyspark import streaming": "batch jobs",
        "import pyspark.pandas": "toPandas",
        "from pyspark.sql.functions import col; col('a')": "functions.col is out of scope",
        "from pyspark.sql import Window; Window.partitionBy('a')": "no DataFrames",
    }
    script = f"""
        import minispark
        for attempt in {list(attempts)}:
            try:
                exec(attempt)
            except minispark.OutOfScope as error:
                print(error)
    """
    messages = submit(write("a.py", script)).stdout.splitlines()
    assert all(advice in text for advice, text in zip(attempts.values(), messages, strict=True))


@pytest.mark.full
def test_the_installed_pyspark_is_replaced(python):
    script = "import pyspark.sql, minispark as m; m.install_as_pyspark(); import pyspark.sql as s"
    assert python("-c", f"{script}; print(s.Row is m.Row)").stdout == "True\n"
