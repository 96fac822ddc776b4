"""Maps each name in each of PySpark's modules to its `module:name` in minispark."""

from __future__ import annotations

Names = dict[str, str]


def _from(module: str, *names: str, **renamed: str) -> Names:
    """`module` is relative to minispark if it begins with a dot."""
    home = f"minispark{module}" if module.startswith(".") else module
    homes = {name: f"{home}:{name}" for name in names}
    return homes | {theirs: f"{home}:{ours}" for theirs, ours in renamed.items()}


_VERSION = _from(".unsupported", __version__="PYSPARK_VERSION")
_CONF = _from(".conf.spark_conf", "SparkConf")
_FILES = _from(".sparkfiles", "SparkFiles")
_BROADCAST = _from(".broadcast", "Broadcast")
_LEVELS = _from(".storagelevel", "StorageLevel")
_GROUPS = _from(".resultiterable", "ResultIterable")
_STATS = _from(".statcounter", "StatCounter")
_RDD = _from(".rdd", "RDD", "RDDBarrier")
_ROW = _from(".row", "Row")
_CONTEXT = _from(".context", "SparkContext")
_ACCUMULATORS = _from(".accumulators", "Accumulator", "AccumulatorParam")
_TASKS = _from(".taskcontext", "TaskContext", "BarrierTaskContext", "BarrierTaskInfo")
_STATUS = _from(".status", "StatusTracker", "SparkJobInfo", "SparkStageInfo", "SparkExecutorInfo")
_THREADS = _from(".context.threads", "InheritableThread", "inheritable_thread_target")
_PROFILERS = _from(".profiler", "Profiler", "BasicProfiler")
_SESSION = _from(".sql.session", "SparkSession")
_SQL_CONTEXTS = _from(".sql.session", "SQLContext", HiveContext="SQLContext")
_COLUMN = _from(".sql.column", "Column")
_FRAME = (
    _from(".sql.dataframe", "DataFrame")
    | _from(".sql.na", "DataFrameNaFunctions")
    | _from(".sql.stat", "DataFrameStatFunctions")
)
_GROUPED = _from(".sql.group", "GroupedData")
_WINDOWS = _from(".sql.window", "Window", "WindowSpec")
_READER = _from(".sql.sources.reader", "DataFrameReader")
_WRITER = _from(".sql.sources.writer", "DataFrameWriter")
_CATALOG = _from(".sql.catalog", "Catalog")
_UDF = _from(".sql.udf", "UserDefinedFunction")
_UDF_REGISTRATION = _from(".sql.udf", "UDFRegistration")
# PySpark's functions import these, and programs have come to take them from there.
_BESIDE_FUNCTIONS = (
    _COLUMN
    | _UDF
    | _from(".sql.dataframe", "DataFrame")
    | _from(".sql.types", "ArrayType", "DataType", "MapType", "StringType", "StructType")
)
_SERIALIZERS = _from(
    ".compat.serializers", "MarshalSerializer",
    CPickleSerializer="PickleSerializer", PickleSerializer="PickleSerializer",
)  # fmt: skip
_ERRORS = _from(
    ".sql.errors", "AnalysisException", "ArithmeticException", "ArrayIndexOutOfBoundsException",
    "DateTimeException", "NumberFormatException", "ParseException", "QueryExecutionException",
    "SparkNoSuchElementException", "SparkUpgradeException", "TempTableAlreadyExistsException",
    "UnknownException", "UnsupportedOperationException",
) | _from(
    # The RDD API raises plainer classes, so each of these names stands for a base of the class
    # that it has in minispark.sql.errors, and catches both.
    ".errors",
    CapturedException="MinisparkError",
    PySparkException="MinisparkError",
    PySparkRuntimeError="MinisparkError",
    SparkRuntimeException="JobFailed",
    PythonException="JobFailed",
    PySparkPicklingError="ClosureError",
) | _from(
    "builtins",
    IllegalArgumentException="ValueError",
    PySparkAssertionError="AssertionError",
    PySparkAttributeError="AttributeError",
    PySparkImportError="ImportError",
    PySparkIndexError="IndexError",
    PySparkKeyError="KeyError",
    PySparkNotImplementedError="NotImplementedError",
    PySparkTypeError="TypeError",
    PySparkValueError="ValueError",
)  # fmt: skip
_TESTING = _from(".sql.testing", "assertDataFrameEqual", "assertSchemaEqual")
_LINALG = _from(".ml.vectors", "Vector", "DenseVector", "SparseVector", "Vectors") | _from(
    ".ml.matrices", "Matrix", "DenseMatrix", "Matrices"
)

# PySpark 4 moved these into pyspark.core, and kept the old names.
_CORE = {
    "broadcast": _BROADCAST,
    "context": _CONTEXT | _CONF | _FILES | _RDD | _BROADCAST | _LEVELS,
    "files": _FILES,
    "status": _STATUS,
    "rdd": _RDD | _GROUPS | _STATS | _LEVELS
    | _from(".rdd", PipelinedRDD="RDD")
    | _from(".rdd.approximate", "BoundedFloat")
    | _from(".plan.partitioning", "Partitioner")
    | _from(".shuffle.keyhash", "portable_hash"),
}  # fmt: skip

MODULES: dict[str, Names] = {
    "pyspark": _VERSION | _CONF | _CONTEXT | _FILES | _RDD | _LEVELS | _BROADCAST | _ACCUMULATORS
    | _SERIALIZERS | _STATUS | _PROFILERS | _TASKS | _THREADS | _ROW | _SQL_CONTEXTS,
    "pyspark.core": {},
    **{f"pyspark.{name}": names for name, names in _CORE.items()},
    **{f"pyspark.core.{name}": names for name, names in _CORE.items()},
    "pyspark.accumulators": _ACCUMULATORS | _from(".accumulators", "AddingAccumulatorParam"),
    "pyspark.cloudpickle": _from("cloudpickle", "dump", "dumps", "register_pickle_by_value")
    | _from("cloudpickle", "load", "loads", "unregister_pickle_by_value", "CloudPickler"),
    "pyspark.conf": _CONF,
    "pyspark.errors": _ERRORS,
    "pyspark.errors.exceptions": {},
    "pyspark.errors.exceptions.base": _ERRORS,
    "pyspark.errors.exceptions.captured": _ERRORS,
    "pyspark.ml": {},
    "pyspark.ml.linalg": _LINALG,
    "pyspark.mllib": {},
    "pyspark.mllib.linalg": _LINALG,
    "pyspark.mllib.regression": _from(".ml.labeled_point", "LabeledPoint"),
    "pyspark.profiler": _PROFILERS,
    "pyspark.resource": _from(
        ".resources", "ResourceInformation", "ResourceProfile", "ResourceProfileBuilder",
        "TaskResourceRequest", "TaskResourceRequests",
        "ExecutorResourceRequest", "ExecutorResourceRequests",
    ),
    "pyspark.resultiterable": _GROUPS,
    "pyspark.serializers": _SERIALIZERS | _from(
        ".compat.serializers", "Serializer", "CloudPickleSerializer",
        "BatchedSerializer", "CompressedSerializer",
        FramedSerializer="Serializer", AutoBatchedSerializer="BatchedSerializer",
    ),
    "pyspark.sql": _SESSION | _ROW | _SQL_CONTEXTS | _FRAME | _COLUMN | _GROUPED | _WINDOWS
    | _READER | _WRITER | _CATALOG | _UDF_REGISTRATION,
    "pyspark.sql.catalog": _CATALOG,
    "pyspark.sql.classic": {},
    "pyspark.sql.classic.column": _COLUMN,
    "pyspark.sql.classic.dataframe": _FRAME,
    "pyspark.sql.column": _COLUMN,
    "pyspark.sql.conf": _from(".sql.conf", "RuntimeConfig"),
    "pyspark.sql.context": _SQL_CONTEXTS | _SESSION,
    "pyspark.sql.dataframe": _FRAME | _COLUMN,
    "pyspark.sql.functions": _BESIDE_FUNCTIONS,
    "pyspark.sql.functions.builtin": _BESIDE_FUNCTIONS,
    "pyspark.sql.group": _GROUPED,
    "pyspark.sql.pandas": {},
    "pyspark.sql.pandas.functions": {},
    "pyspark.sql.readwriter": _READER | _WRITER,
    "pyspark.sql.session": _SESSION,
    "pyspark.sql.types": {},
    "pyspark.sql.udf": _UDF | _UDF_REGISTRATION,
    "pyspark.sql.utils": _ERRORS,
    "pyspark.sql.window": _WINDOWS,
    "pyspark.statcounter": _STATS,
    "pyspark.storagelevel": _LEVELS,
    "pyspark.taskcontext": _TASKS,
    "pyspark.testing": _TESTING,
    "pyspark.testing.utils": _TESTING,
    "pyspark.util": _THREADS,
    "pyspark.version": _VERSION,
    # A failed job and a missing file both reach a PySpark program as py4j's errors.
    "py4j": {},
    "py4j.java_gateway": _from(".errors", Py4JJavaError="MinisparkError"),
    "py4j.protocol": _from(".errors", Py4JError="MinisparkError", Py4JJavaError="MinisparkError"),
    "findspark": _from(".compat.findspark", "init", "find"),
}  # fmt: skip

FORWARDED = {
    "pyspark.sql.functions": "minispark.sql.functions",
    "pyspark.sql.functions.builtin": "minispark.sql.functions",
    "pyspark.sql.pandas.functions": "minispark.sql.functions",
    "pyspark.sql.types": "minispark.sql.types",
}
"""These modules also have every public name of a module of minispark."""
