"""`SparkSession`: the entry point to DataFrames and SQL.

Many RDD programs make a session only to get its context, so the rest is imported on first use.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self

from .. import unsupported
from ..conf.spark_conf import SparkConf
from ..context import Context
from ..errors import MinisparkError, SettingError
from ..unsupported import refusal
from .conf import RuntimeConfig, setting_text
from .options import Options

if TYPE_CHECKING:
    from ..io.config import FileConfig
    from ..rdd import RDD
    from .catalog import Catalog
    from .dataframe import DataFrame
    from .execution import CacheEntry
    from .logical.nodes import Plan
    from .sources.reader import DataFrameReader
    from .table import Table
    from .types import DataType, StructType
    from .udf import UDFRegistration

_STREAMS = "it runs batch jobs only. Run the job again as files arrive"


class Builder:
    """Gathers the configuration of a session."""

    def __init__(self) -> None:
        self._options: dict[str, str] = {}

    def config(
        self,
        key: str | None = None,
        value: object = None,
        conf: SparkConf | None = None,
        *,
        map: Mapping[str, object] | None = None,
    ) -> Self:
        """Set one key, or all those of `conf` or of `map`."""
        given = {**dict(conf.getAll() if conf else ()), **(map or {})}
        if key is not None:
            given[key] = value
        self._options |= {name: setting_text(v) for name, v in given.items() if v is not None}
        return self

    def master(self, master: str) -> Self:
        return self.config("spark.master", master)

    def appName(self, name: str) -> Self:
        return self.config("spark.app.name", name)

    def enableHiveSupport(self) -> Self:
        """There is no Hive, but saved tables last between runs without it."""
        return self

    def remote(self, url: str) -> NoReturn:
        raise SettingError(refusal("Spark Connect", "it has no RDDs. Use master() instead"))

    def getOrCreate(self) -> SparkSession:
        """Return the running session, or else a new one, on the running context if there is one."""
        with Context._starting:
            session = SparkSession.getActiveSession() or SparkSession(
                Context.getOrCreate(SparkConf().setAll(self._options.items()))
            )
        for key, value in self._options.items():
            session.conf.set(key, value)
        return session


class _NewBuilder:
    def __get__(self, instance: object, owner: type) -> Builder:
        return Builder()


class SparkSession:
    """Make one with `SparkSession.builder.getOrCreate()`."""

    _latest: ClassVar[SparkSession | None] = None
    Builder = Builder
    builder = _NewBuilder()

    def __init__(self, sparkContext: Context) -> None:
        self._sc = sparkContext
        self._jsc = sparkContext._jsc
        self._conf = RuntimeConfig(sparkContext)
        self._caches: dict[Plan, CacheEntry] = {}
        latest = SparkSession._latest
        if latest and latest._sc is sparkContext:  # A second wrapper must see the same views.
            self._conf, self._caches = latest._conf, latest._caches
            vars(self).update(catalog=latest.catalog, udf=latest.udf)
        SparkSession._latest = self

    @classmethod
    def getActiveSession(cls) -> SparkSession | None:
        latest = SparkSession._latest
        return latest if latest and latest._sc in Context._running else None

    @classmethod
    def active(cls) -> SparkSession:
        if session := cls.getActiveSession():
            return session
        raise MinisparkError("no session is running; use SparkSession.builder.getOrCreate()")

    @classmethod
    def _of(cls, context: Context) -> SparkSession:
        latest = SparkSession._latest
        return latest if latest and latest._sc is context else SparkSession(context)

    def newSession(self) -> SparkSession:
        """Return a session on the same context, with its own settings, views and functions."""
        session = object.__new__(SparkSession)
        vars(session).update(_sc=self._sc, _jsc=self._jsc, _caches=self._caches)
        session._conf = RuntimeConfig(self._sc)
        session.catalog = type(self.catalog)(session, self.catalog)
        return session

    @property
    def sparkContext(self) -> Context:
        return self._sc

    @property
    def version(self) -> str:
        return self._sc.version

    @property
    def conf(self) -> RuntimeConfig:
        return self._conf

    @property
    def read(self) -> DataFrameReader:
        # The executors are idle while the driver loads the readers and lists the files.
        self._sc._driver.preload("minispark.sql.runtime.engine")
        from .sources.reader import DataFrameReader

        return DataFrameReader(self)

    @cached_property
    def catalog(self) -> Catalog:
        from .catalog import Catalog

        return Catalog(self)

    @cached_property
    def udf(self) -> UDFRegistration:
        from .udf import UDFRegistration

        return UDFRegistration()

    def createDataFrame(
        self,
        data: Iterable[Any] | RDD[Any],
        schema: DataType | Sequence[str] | str | None = None,
        samplingRatio: float | None = None,
        verifySchema: bool = True,
    ) -> DataFrame:
        """Make a DataFrame of rows, an RDD, a pandas frame, an Arrow table or a NumPy array."""
        from . import creation

        return creation.of_data(self, data, schema, samplingRatio, verifySchema)

    def range(
        self, start: int, end: int | None = None, step: int = 1, numPartitions: int | None = None
    ) -> DataFrame:
        """Make a DataFrame whose one column, `id`, has the numbers of Python's `range`."""
        from . import creation

        numbers = range(int(start)) if end is None else range(int(start), int(end), int(step))
        return creation.of_range(self, numbers, numPartitions)

    def sql(
        self, sqlQuery: str, args: Mapping[str, Any] | Sequence[Any] | None = None, **kwargs: Any
    ) -> DataFrame:
        """Run a statement. `args` fill its `:name` or `?` markers, and `kwargs` its `{name}`s."""
        from .catalog.statements import run_statement

        return run_statement(self, sqlQuery, args, kwargs)

    def table(self, tableName: str) -> DataFrame:
        return self.catalog._table(tableName)

    def stop(self) -> None:
        """Stop the context."""
        self._sc.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def __reduce__(self) -> NoReturn:
        raise MinisparkError("The session lives in the driver; tasks cannot use it.")

    def _repr_html_(self) -> str:
        return self._sc._repr_html_()

    readStream = unsupported.Absent(_STREAMS)
    streams = unsupported.Absent(_STREAMS)
    udtf = unsupported.Absent("return an array from a udf, and explode it")
    tvf = unsupported.Absent("call the function in select")
    dataSource = unsupported.Absent("read the data in an RDD, and call toDF")
    _jvm = unsupported.JavaHandle()
    _jsparkSession = unsupported.JavaHandle()

    @property
    def _options(self) -> Options:
        return self._conf._options

    def _check_running(self) -> None:
        if self._sc not in Context._running:
            raise MinisparkError("the query cannot run: its session was stopped")

    def _file_config(self) -> FileConfig:
        # Spark SQL also takes Hadoop's keys with no prefix, from the start of the session on.
        bare = {key: value for key, value in self._conf.getAll.items() if key.startswith("fs.")}
        return self._sc._hadoop.file_config(session=bare | self._conf._changed)

    def _from_table(self, table: Table) -> DataFrame:
        from . import creation

        return creation.of_table(self, table)

    def _from_batches(self, rdd: RDD[Any], schema: StructType) -> DataFrame:
        from . import creation

        return creation.of_batches(self, rdd, schema)


class SQLContext:
    """The entry point of older programs. It passes everything on to a session."""

    def __init__(self, sparkContext: Context, sparkSession: SparkSession | None = None) -> None:
        context = getattr(sparkContext, "sparkContext", sparkContext)
        self.sparkSession = sparkSession or SparkSession._of(context)

    @classmethod
    def getOrCreate(cls, sc: Context) -> SQLContext:
        return cls(sc)

    def setConf(self, key: str, value: object) -> None:
        self.sparkSession.conf.set(key, value)

    def getConf(self, key: str, *defaultValue: str | None) -> str | None:
        return self.sparkSession.conf.get(key, *defaultValue)

    def registerDataFrameAsTable(self, df: DataFrame, tableName: str) -> None:
        df.createOrReplaceTempView(tableName)

    def dropTempTable(self, tableName: str) -> None:
        self.sparkSession.catalog.dropTempView(tableName)

    def tableNames(self, dbName: str | None = None) -> list[str]:
        return [table.name for table in self.sparkSession.catalog.listTables(dbName)]

    def registerFunction(self, name: str, f: Any, returnType: DataType | str | None = None) -> Any:
        return self.sparkSession.udf.register(name, f, returnType)

    def __getattr__(self, name: str) -> Any:
        is_catalogs = name in ("cacheTable", "uncacheTable", "clearCache", "refreshTable")
        session = vars(self).get("sparkSession")
        return getattr(session.catalog if session and is_catalogs else session, name)
