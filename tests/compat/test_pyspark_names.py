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
        "from pyspark.sql.functions import reflect; reflect('a')": "functions.reflect is out of",
        "from pyspark.sql.functions import *; java_method('a')": "functions.java_method is out of",
        "import pyspark.sql.streaming": "not built",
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


def test_the_classes_of_errors_catch_what_either_api_raises(submit, write):
    script = """
        import minispark.sql.errors as raised, pyspark.errors as caught
        from pyspark import SparkContext
        from pyspark.sql.utils import AnalysisException, IllegalArgumentException

        for name in raised.__all__:
            assert issubclass(getattr(raised, name), getattr(caught, name)), name
        sc = SparkContext("local")
        try:
            sc.textFile("missing").count()
        except AnalysisException as error:
            print("missing" in error.getMessage())
        try:
            sc.setLogLevel("loud")
        except IllegalArgumentException as error:
            print(error.getCondition())
    """
    assert submit(write("a.py", script)).stdout == "True\nNone\n"


def test_types_assertions_and_vectors(submit, write):
    script = """
        from pyspark.ml.linalg import Vectors
        from pyspark.mllib.regression import LabeledPoint
        from pyspark.sql.types import *
        from pyspark.sql.types import NumericType, VariantType
        from pyspark.testing.utils import assertDataFrameEqual

        assertDataFrameEqual([Row(a=1)], [Row(a=1)])
        print(isinstance(LongType(), NumericType), LabeledPoint(1, Vectors.dense(2)))
    """
    assert submit(write("a.py", script)).stdout == "True (1.0,[2.0])\n"


def test_a_script_with_only_rdds_loads_nothing_of_sql(submit, write):
    script = """
        import sys, pyspark.sql, pyspark.sql.functions as F, pyspark.sql.types
        from pyspark import *
        from pyspark.sql import Row

        SparkContext("local").range(3).sum()
        print([name for name in sys.modules if name.startswith(("minispark.sql", "minispark.ml"))])
    """
    assert submit(write("a.py", script)).stdout == "[]\n"


def test_functions_are_those_of_minispark_sql(submit, write):
    script = """
        import minispark.sql.functions as ours, pyspark.sql.functions as F
        from pyspark.sql.functions import *

        print(all(getattr(F, n) is globals()[n] is getattr(ours, n) for n in ours.__all__))
        print(isinstance(col("a"), F.Column))
    """
    assert submit(write("a.py", script)).stdout == "True\nTrue\n"
