"""The context: a running engine, and the entry point from which a program makes RDDs.

Each file format's reader is imported only when it is used, which keeps the start quick.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self, TypeVar

from .. import __version__, accumulators, settings, unsupported
from ..accumulators import Accumulator, AccumulatorParam
from ..broadcast import Broadcast
from ..broadcast import create as create_broadcast
from ..cluster import scratch
from ..cluster.backends import start_backend
from ..conf.spark_conf import SparkConf, listed, system_properties
from ..driver.jobs import DESCRIPTION, GROUP, INTERRUPT, TAGS
from ..driver.loop import Driver
from ..driver.runner import Request, Runner
from ..errors import MinisparkError, OutputError, SettingError
from ..plan import nodes
from ..plan.actions import Apply
from ..plan.collections import Collection
from ..plan.offload import PRIORITY_PROPERTY, priority_from
from ..plan.operators import Scan
from ..plan.purity import effects_of
from ..plan.stages import Planner
from ..ports import Source, load, transport_location
from ..profiler import BasicProfiler, Profiler, Profiles
from ..rdd import RDD, EmptyRDD, checks
from ..rdd.checkpoints import Checkpoints
from ..scheduler.dag_scheduler import Policy
from ..serialization import warn
from ..sparkfiles import SparkFiles
from ..taskcontext import TaskContext
from ..util import pythons
from .hadoop_conf import HadoopConfiguration, JavaSparkContext
from .monitoring import Monitoring
from .spark_files import AddedFiles

if TYPE_CHECKING:
    from ..io.listing import InputPaths, ListingMode
    from ..resources import ResourceInformation
    from ..reuse.reuser import Reuser
    from ..reuse.store.store import Store
    from ..row import Row
    from ..status import StatusTracker

T = TypeVar("T")
U = TypeVar("U")

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]


class Context:
    """A running engine. It takes PySpark's arguments, and minispark's settings as keywords.

    `sparkHome`, `batchSize`, `serializer`, `gateway` and `jsc` concern the JVM, and
    `udf_profiler_cls` and `memory_profiler_cls` concern SQL. They are ignored.
    """

    PACKAGE_EXTENSIONS = AddedFiles.PACKAGE_EXTENSIONS
    pythonExec = sys.executable
    pythonVer = f"{sys.version_info.major}.{sys.version_info.minor}"

    _running: ClassVar[list[Context]] = []
    _active_spark_context: ClassVar[Context | None] = None
    """The latest context that is still running. Programs read it under this name."""
    _starting: ClassVar[threading.RLock] = threading.RLock()

    def __init__(
        self,
        master: str | None = None,
        appName: str | None = None,
        sparkHome: str | None = None,
        pyFiles: Iterable[str] | None = None,
        environment: dict[str, Any] | None = None,
        batchSize: int = 0,
        serializer: object = None,
        conf: SparkConf | None = None,
        gateway: object = None,
        jsc: object = None,
        profiler_cls: type[Profiler] | None = None,
        udf_profiler_cls: object = None,
        memory_profiler_cls: object = None,
        **keywords: object,
    ) -> None:
        if TaskContext.get() is not None:
            raise MinisparkError("a task cannot start a context; only the driver can")
        if master is not None and not isinstance(master, str):
            raise TypeError("the first argument is the master's name; pass a SparkConf as conf=")
        self._conf = SparkConf().setAll(conf.getAll() if conf else ())
        self._conf.setExecutorEnv(pairs=(environment or {}).items())
        self.master = master or self._conf.get("spark.master", "local[*]")
        script = os.path.basename(sys.argv[0]) if sys.argv else ""
        self.appName = appName or self._conf.get("spark.app.name", script or "minispark")
        self._started = time.time_ns()
        self._conf.setMaster(self.master).setAppName(self.appName)
        self._conf.set("spark.app.id", self.applicationId)
        self._settings = chosen = settings.resolve(self.master, self._conf, keywords)
        self._hadoop = HadoopConfiguration(self._conf, chosen.permissive, bool(chosen.reuse))
        self._jsc = JavaSparkContext(self._hadoop)
        if chosen.transport != transport_location("tcp"):
            load(chosen.transport)()
        if chosen.device == "gpu" and not chosen.master.is_ray:  # Ray's driver needs no GPU.
            load("minispark.gpu.devices:require")()
        if chosen.compile_from_bytes is not None:
            pythons.say_once_if_unknown()
        self.sparkHome = sparkHome
        self.environment = dict(chosen.executor_env)
        self._planner = Planner(chosen.compile_from_bytes, chosen.device, _regroups)
        self._checkpoints = Checkpoints()
        self._profiles = Profiles(self._conf, partial(profiler_cls or BasicProfiler, self))
        self._pid = os.getpid()
        folder = self._scratch = scratch.create(chosen.local_dir)
        self._added = AddedFiles(os.path.join(folder, "files"), self._hadoop.file_config)
        policy = Policy(
            chosen.master.cores,
            chosen.attempts,
            chosen.max_result_bytes,
            chosen.speculation,
            exclusion_seconds=chosen.exclusion_seconds,
        )
        backend = start_backend(chosen, folder)
        try:
            store = _open_store(chosen)  # The executors are starting meanwhile.
        except BaseException:
            backend.stop()
            raise
        self._driver = Driver(backend, policy)
        self._runner = Runner(self._driver, self._added.folder, chosen.max_result_bytes)
        application = {"name": str(self.appName), "id": self.applicationId, "master": self.master}
        self._monitoring = Monitoring(
            self._driver.history.event_log,
            application | {"minispark": __version__},
            chosen,
            lambda: self._runner.thread.properties.get(DESCRIPTION),
        )
        self._reuser: Reuser | None = None
        if store:
            from ..reuse import reuser

            metrics = self._driver.metrics
            self._reuser = reuser.Reuser(
                store, chosen, self._runner, metrics, backend.env, self.appName
            )
        with Context._starting:
            Context._running.append(self)
            Context._activate_latest()
        atexit.register(self.stop)
        try:
            self._add_configured_files(pyFiles or ())
            if checkpoints := self._conf.get("spark.checkpoint.dir"):
                self.setCheckpointDir(checkpoints)
            if chosen.ui_port:  # A user who names a port may visit it without calling uiWebUrl.
                self._monitoring.serve()
        except BaseException:
            self.stop()
            raise

    @classmethod
    def getOrCreate(cls, conf: SparkConf | None = None) -> Context:
        """Return the latest context that is still running, or else a new one."""
        with Context._starting:
            return Context._active_spark_context or cls(conf=conf)

    def stop(self) -> None:
        """End the executors and delete their files. Jobs that are still running fail."""
        with Context._starting:
            if self not in Context._running or os.getpid() != self._pid:
                return
            Context._running.remove(self)
            Context._activate_latest()
        atexit.unregister(self.stop)
        self._added.forget_imports()
        self._driver.stop()
        self._monitoring.close()
        self._profiles.report_the_rest()
        if self._reuser:
            self._reuser.close()
        if any(name.startswith("gpu_") for name in self.metrics()):
            # The executors were killed, so they have left their files in the device queue.
            load("minispark.gpu.queue:tidy")()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"<SparkContext master={self.master} appName={self.appName}>"

    def _repr_html_(self) -> str:
        """In a notebook, a link to the live page."""
        from html import escape

        link = f' <a href="{url}" target="_blank">live page</a>' if (url := self.uiWebUrl) else ""
        return f"<code>{escape(repr(self))}</code>{link}"

    def __reduce__(self) -> NoReturn:
        raise MinisparkError("The context lives in the driver; tasks cannot use it.")

    @property
    def defaultParallelism(self) -> int:
        """The number of cores, unless `spark.default.parallelism` is set."""
        return self._settings.parallelism

    @property
    def defaultMinPartitions(self) -> int:
        return min(self.defaultParallelism, 2)

    @property
    def version(self) -> str:
        """The version of PySpark that minispark follows. Its own is `minispark.__version__`."""
        return unsupported.PYSPARK_VERSION

    @property
    def applicationId(self) -> str:
        return f"local-{self._started // 1000}"

    @property
    def startTime(self) -> int:
        """In milliseconds since the epoch."""
        return self._started // 1_000_000

    @property
    def uiWebUrl(self) -> str | None:
        """The live page's address. None if it is turned off, or the context has stopped."""
        return self._monitoring.serve()

    @property
    def resources(self) -> dict[str, ResourceInformation]:
        """Empty: minispark assigns no custom resources."""
        return {}

    @property
    def listFiles(self) -> list[str]:
        """The URIs that `addFile` and `addPyFile` were given."""
        return list(self._added.files)

    @property
    def listArchives(self) -> list[str]:
        """The URIs that `addArchive` was given."""
        return list(self._added.archives)

    def getConf(self) -> SparkConf:
        """Return a copy of the configuration."""
        return SparkConf(loadDefaults=False).setAll(self._conf.getAll())

    def metrics(self) -> dict[str, int]:
        """Return totals since the start: tasks, bytes, and the rows that each lane took."""
        return dict(self._driver.metrics)

    # Making RDDs

    def parallelize(self, c: Iterable[T], numSlices: int | None = None) -> RDD[T]:
        """Make an RDD of a copy of the collection."""
        # PySpark takes text here too, and scripts pass sys.argv[1] as it is.
        slices = None if numSlices is None else checks.partition_count(int(numSlices), "numSlices")
        return self._scan(Collection(c, slices or self.defaultParallelism, slices is not None))

    def range(
        self, start: int, end: int | None = None, step: int = 1, numSlices: int | None = None
    ) -> RDD[int]:
        """Make an RDD of the integers that Python's `range` would give."""
        if end is None:
            start, end = 0, start
        return self.parallelize(range(start, end, step), numSlices)

    def emptyRDD(self) -> RDD[Any]:
        """Make an RDD with no partitions."""
        return EmptyRDD(self, nodes.Node(Scan(Collection((), 0))))

    def union(self, rdds: Iterable[RDD[T]]) -> RDD[T]:
        """Make one RDD of all the rows of these RDDs."""
        parts = list(map(checks.rdd, rdds))
        if not parts:
            return self.emptyRDD()
        return parts[0]._derive(nodes.union([rdd._frozen() for rdd in parts]), *parts[1:])

    def textFile(
        self,
        name: Paths,
        minPartitions: int | None = None,
        use_unicode: bool = True,
        *,
        encoding: str | None = None,
    ) -> RDD[str]:
        """Read the lines of a file, a folder, a glob, or a comma-separated list of those."""
        from ..io.formats.text import TextSource

        source = TextSource(
            self._paths(name),
            min_partitions=minPartitions,
            parallelism=self.defaultParallelism,
            encoding=encoding,
            use_unicode=use_unicode,
        )
        return self._scan(source).setName(str(name))

    def wholeTextFiles(
        self,
        path: Paths,
        minPartitions: int | None = None,
        use_unicode: bool = True,
        *,
        encoding: str | None = None,
    ) -> RDD[tuple[str, str]]:
        """Read each file as one `(URI, text)` row."""
        from ..io.formats.whole_files import WholeTextSource

        source = WholeTextSource(
            self._paths(path, "flat"),
            min_partitions=minPartitions,
            parallelism=self.defaultParallelism,
            encoding=encoding,
            use_unicode=use_unicode,
        )
        return self._scan(source).setName(str(path))

    def binaryFiles(self, path: Paths, minPartitions: int | None = None) -> RDD[tuple[str, bytes]]:
        """Read each file as one `(URI, bytes)` row, with no decompression."""
        from ..io.formats.whole_files import BinaryFilesSource

        source = BinaryFilesSource(
            self._paths(path, "flat"),
            min_partitions=minPartitions,
            parallelism=self.defaultParallelism,
        )
        return self._scan(source).setName(str(path))

    def binaryRecords(self, path: Paths, recordLength: int) -> RDD[bytes]:
        """Read the files as records of `recordLength` bytes."""
        from ..io.formats.whole_files import BinaryRecordsSource

        return self._scan(
            BinaryRecordsSource(
                self._paths(path), recordLength, parallelism=self.defaultParallelism
            )
        )

    def pickleFile(self, name: Paths, minPartitions: int | None = None) -> RDD[Any]:
        """Read the rows that `RDD.saveAsPickleFile` wrote."""
        from ..io.formats.pickle_file import PickleSource

        cores = self.defaultParallelism
        return self._scan(
            PickleSource(self._paths(name), min_partitions=minPartitions, parallelism=cores)
        )

    def csvFile(self, path: Paths, minPartitions: int | None = None, **options: Any) -> RDD[Row]:
        """Read a `Row` for each record of CSV files.

        The files are read once now, to give each column one type for the whole input. The
        separator, the header and the decimal mark are worked out too, unless `sep=`, `header=` or
        `decimal=` name them. `schema=` names the types. docs/reference/tables.md has every option.
        """
        from ..io.formats.csv.reader import csv_source

        source = csv_source(
            self._table_paths(path),
            options,
            min_partitions=checks.partition_count(minPartitions or None, "minPartitions"),
            parallelism=self.defaultParallelism,
            collect=lambda first_pass: self._scan(first_pass).collect(),
            warn=warn,
        )
        return self._scan(source)

    def jsonFile(
        self,
        path: Paths,
        minPartitions: int | None = None,
        *,
        encoding: str | None = None,
        mode: str | None = None,
        multiLine: bool = False,
    ) -> RDD[Any]:
        """Read each line that is not blank with `json.loads`.

        With `multiLine`, each file is one document, and an array gives a row for each item.
        """
        from ..io.formats.json.reader import JsonSource
        from ..io.formats.options import flag

        source = JsonSource(
            self._table_paths(path),
            min_partitions=checks.partition_count(minPartitions or None, "minPartitions"),
            parallelism=self.defaultParallelism,
            encoding=encoding,
            mode=mode,
            multi_line=flag("multiLine", multiLine),
        )
        return self._scan(source)

    def parquetFile(
        self,
        path: Paths,
        minPartitions: int | None = None,
        *,
        columns: Sequence[str] | None = None,
        mergeSchema: bool = False,
        dropNanoseconds: bool = False,
    ) -> RDD[Row]:
        """Read a `Row` for each record of Parquet files; with `columns`, only those columns."""
        from ..io.formats.options import flag
        from ..io.formats.parquet.reader import ParquetSource

        source = ParquetSource(
            self._table_paths(path, "parquet"),
            min_partitions=checks.partition_count(minPartitions or None, "minPartitions"),
            parallelism=self.defaultParallelism,
            columns=columns,
            merge=flag("mergeSchema", mergeSchema),
            drops_nanoseconds=flag("dropNanoseconds", dropNanoseconds),
        )
        return self._scan(source)

    # Shared variables and files

    def broadcast(self, value: T) -> Broadcast[T]:
        """Share a copy of `value` with tasks. Its large arrays are held once on each host."""
        shared = create_broadcast(value, self._scratch, self._driver.evict)
        shared._effects = effects_of(value)  # Now, as the program may change its own copy later.
        return shared

    def accumulator(
        self, value: T, accum_param: AccumulatorParam[T] | None = None
    ) -> Accumulator[T]:
        """Make a total that tasks add to. Values other than numbers need `accum_param`."""
        return accumulators.create(value, accum_param)

    def addFile(self, path: PathLike, recursive: bool = False) -> None:
        """Copy a file, or with `recursive` a folder, to where `SparkFiles.get` finds it."""
        with self._adding_files():
            self._added.add_file(os.fspath(path), recursive)

    def addPyFile(self, path: PathLike) -> None:
        """Make a .py file, or the modules in a .zip or .egg, importable here and in tasks."""
        with self._adding_files():
            self._added.add_modules(os.fspath(path))

    def addArchive(self, path: PathLike) -> None:
        """Unpack a zip or tar file for `SparkFiles.get`, under its name or the one after `#`."""
        with self._adding_files():
            self._added.add_archive(os.fspath(path))

    def setCheckpointDir(self, dirName: PathLike) -> None:
        """Save checkpoints in a new folder inside this one."""
        from ..io.paths import BadPathError, anchor, is_remote, join

        try:
            folder = join(join(*anchor(os.fspath(dirName), os.getcwd())), os.urandom(16).hex())
            if not is_remote(folder):
                os.makedirs(folder)
        except (BadPathError, OSError) as error:
            raise OutputError(f"{dirName} cannot hold checkpoints: {error}") from None
        self._checkpoints.folder = folder if is_remote(folder) else f"file:{folder}"

    def getCheckpointDir(self) -> str | None:
        return self._checkpoints.folder

    # Jobs. Groups, tags and properties belong to the thread that sets them.

    def runJob(
        self,
        rdd: RDD[T],
        partitionFunc: Callable[[Iterable[T]], Iterable[U]],
        partitions: Sequence[int] | None = None,
        allowLocal: bool = False,
    ) -> list[U]:
        """Call `partitionFunc` on each of those partitions, and return its items in one list."""
        wanted = None if partitions is None else list(map(int, partitions))
        results = rdd._run(Apply(lambda rows: list(partitionFunc(rows))), wanted)
        return [row for result in results for row in result]

    def setLocalProperty(self, key: str, value: str | None) -> None:
        """Give this thread's jobs a property, which tasks can read. None removes it."""
        if not isinstance(key, str) or not isinstance(value, str | None):
            raise TypeError(f"a local property is a str with a str value, not {key!r}: {value!r}")
        if value is None:
            self._runner.thread.properties.pop(key, None)
        else:
            self._runner.thread.properties[key] = value

    def getLocalProperty(self, key: str) -> str | None:
        return self._runner.thread.properties.get(key)

    def setJobDescription(self, value: str | None) -> None:
        self.setLocalProperty(DESCRIPTION, value)

    def setInterruptOnCancel(self, interruptOnCancel: bool) -> None:
        """Record the choice. The tasks of a cancelled job are always ended."""
        self.setLocalProperty(INTERRUPT, "true" if interruptOnCancel else "false")

    def setJobGroup(self, groupId: str, description: str, interruptOnCancel: bool = False) -> None:
        """Put this thread's later jobs in a group, for `cancelJobGroup` and `statusTracker`."""
        self.setLocalProperty(GROUP, groupId)
        self.setJobDescription(description)
        self.setInterruptOnCancel(interruptOnCancel)

    def addJobTag(self, tag: str) -> None:
        """Tag this thread's later jobs, for `cancelJobsWithTag`."""
        self._set_tags(self.getJobTags() | {checks.job_tag(tag)})

    def removeJobTag(self, tag: str) -> None:
        self._set_tags(self.getJobTags() - {checks.job_tag(tag)})

    def getJobTags(self) -> set[str]:
        return _Tags(filter(None, (self.getLocalProperty(TAGS) or "").split(",")))

    def clearJobTags(self) -> None:
        self._set_tags(set())

    def cancelJobGroup(self, groupId: str) -> None:
        """Make the group's running jobs raise `JobCancelled`."""
        self._driver.cancel(
            lambda job: job.properties.get(GROUP) == groupId, f"cancelJobGroup({groupId!r})"
        )

    def cancelJobsWithTag(self, tag: str) -> None:
        """Make the running jobs that have this tag raise `JobCancelled`."""
        checks.job_tag(tag)
        self._driver.cancel(lambda job: tag in job.tags, f"cancelJobsWithTag({tag!r})")

    def cancelAllJobs(self) -> None:
        """Make every running job raise `JobCancelled`."""
        self._driver.cancel(lambda job: True, "cancelAllJobs()")

    def statusTracker(self) -> StatusTracker:
        from ..status import StatusTracker

        return StatusTracker(self._driver, self._settings.executor_memory)

    def show_profiles(self) -> None:
        """Print the profiles that `spark.python.profile` has gathered and not yet shown."""
        self._profiles.show()

    def dump_profiles(self, path: PathLike) -> None:
        """Write the profiles into a folder, a `pstats` file for each RDD, and forget them."""
        self._profiles.dump(path)

    # What PySpark asks of its JVM process

    def sparkUser(self) -> str:
        import getpass

        try:
            return os.environ.get("SPARK_USER") or getpass.getuser()
        except (KeyError, OSError):  # A container's user may have no name.
            return str(os.getuid())

    def setLogLevel(self, logLevel: str) -> None:
        """Set the level of what the program logs through log4j. minispark itself keeps no log."""
        from ..log4j import LEVELS, Level, LogManager

        if str(logLevel).upper() not in LEVELS:
            raise SettingError(f"{logLevel!r} is not a log level; use one of {', '.join(LEVELS)}")
        LogManager.getRootLogger().setLevel(Level.toLevel(str(logLevel)))

    @staticmethod
    def setSystemProperty(key: str, value: str) -> None:
        """Keys that begin with `spark.` or `minispark.` become defaults of later `SparkConf`s."""
        system_properties[key] = str(value)

    @staticmethod
    def getSystemProperty(key: str) -> str | None:
        return system_properties.get(key)

    # Parts of PySpark that are left out

    sequenceFile = unsupported.Refusal(unsupported.HADOOP_INPUT)
    hadoopFile = unsupported.Refusal(unsupported.HADOOP_INPUT)
    hadoopRDD = unsupported.Refusal(unsupported.HADOOP_INPUT)
    newAPIHadoopFile = unsupported.Refusal(unsupported.HADOOP_INPUT)
    newAPIHadoopRDD = unsupported.Refusal(unsupported.HADOOP_INPUT)
    _jvm = unsupported.JavaHandle()
    _gateway = unsupported.JavaHandle()

    # Private

    @staticmethod
    def _activate_latest() -> None:
        latest = Context._active_spark_context = next(reversed(Context._running), None)
        SparkFiles._root = latest._added.folder if latest else None

    def _scan(self, source: Source) -> RDD[Any]:
        return RDD(self, nodes.Node(Scan(source, self._settings.grid_parallelism)))

    def _paths(self, path: Paths, reader: ListingMode = "nested") -> InputPaths:
        from ..io.listing import InputPaths

        return InputPaths(path, self._hadoop.file_config(), reader)

    def _table_paths(self, path: Paths, reader: ListingMode = "table") -> InputPaths:
        from ..io.listing import InputPaths

        return InputPaths(path, self._hadoop.file_config(session={}), reader)

    def _run(self, request: Request) -> Any:
        """Carry out an action: from the reuse store if possible, and else on the executors."""
        priority_from(self.getLocalProperty(PRIORITY_PROPERTY))  # A bad one fails before any task.
        run = partial((self._reuser or self._runner).answer, request)
        answer = self._monitoring.record(request.stage, run)
        self._checkpoints.write_due(request.stage)
        return answer

    def _add_configured_files(self, py_files: Iterable[PathLike]) -> None:
        for path in listed(self._conf.get("spark.files")):
            self.addFile(path)
        for path in listed(self._conf.get("spark.archives")):
            self.addArchive(path)
        for modules in (*listed(self._conf.get("spark.submit.pyFiles")), *py_files):
            self.addPyFile(modules)

    @contextlib.contextmanager
    def _adding_files(self) -> Iterator[None]:
        if self not in self._running:
            raise MinisparkError("no more files can be added: the context was stopped")
        # With several contexts running, the driver's SparkFiles follows the one last added to.
        SparkFiles._root = self._added.folder
        yield
        self._runner.added_files += 1

    def _set_tags(self, tags: set[str]) -> None:
        self.setLocalProperty(TAGS, ",".join(sorted(tags)) or None)


SparkContext = Context


class _Tags(set[str]):
    """Prints in order, so that doctests and logs do not vary with the hash seed."""

    def __repr__(self) -> str:
        return f"{{{', '.join(map(repr, sorted(self)))}}}" if self else "set()"


def _open_store(chosen: settings.Settings) -> Store | None:
    if chosen.reuse is None:
        return None
    from ..reuse.store.store import Store

    return Store(chosen.reuse.folder, chosen.reuse.size)


def _regroups(*fold: Any) -> bool:
    """Only a stage with totals needs the proof, and a small job should not load the compiler."""
    from ..compiler.passes.associativity import regroups

    return regroups(*fold)
