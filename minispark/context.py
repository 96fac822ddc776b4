"""The entry point: starts executors, and makes RDDs from files and collections."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, NoReturn, Self, TypeVar

from . import accumulators, broadcast, settings
from .accumulators import Accumulator, AccumulatorParam
from .broadcast import Broadcast
from .cluster import scratch
from .cluster.local import LocalBackend
from .conf import SparkConf
from .driver.loop import Driver
from .driver.runner import Runner
from .errors import MinisparkError
from .plan import actions, nodes
from .plan.collections import Collection
from .plan.operators import Scan
from .plan.stages import Planner
from .ports import Source
from .rdd import RDD
from .rdd.checks import partition_count
from .rdd.persistence import Checkpoints
from .scheduler.machine import Policy
from .sparkfiles import SparkFiles
from .taskcontext import TaskContext

T = TypeVar("T")
U = TypeVar("U")

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]


class Context:
    """A running engine. It takes PySpark's arguments, and minispark's settings as keywords.

    `sparkHome`, `batchSize`, `serializer`, `gateway` and `jsc` concern the JVM, and are ignored.
    """

    _running: ClassVar[list[Context]] = []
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
        profiler_cls: object = None,
        udf_profiler_cls: object = None,
        memory_profiler_cls: object = None,
        **keywords: object,
    ) -> None:
        if TaskContext.get() is not None:
            raise MinisparkError("a task cannot start a context; only the driver can")
        if isinstance(master, SparkConf):
            raise TypeError("the first argument is the master; pass a SparkConf as conf=")
        self._conf = SparkConf().setAll(conf.getAll() if conf else ())
        self._conf.setExecutorEnv(pairs=(environment or {}).items())
        self.master = master or self._conf.get("spark.master", "local[*]")
        script = os.path.basename(sys.argv[0]) if sys.argv else ""
        self.appName = appName or self._conf.get("spark.app.name", script or "minispark")
        self._conf.setMaster(self.master).setAppName(self.appName)
        self._settings = chosen = settings.resolve(self.master, self._conf, keywords)
        self._started = time.time()
        self._planner = Planner(chosen.compile_from_bytes)
        self._checkpoints = Checkpoints()
        self._pid = os.getpid()
        folder = scratch.create(chosen.local_dir)
        files = os.path.join(folder, "files")
        os.mkdir(files)
        policy = Policy(
            chosen.master.cores, chosen.attempts, chosen.max_result_bytes, chosen.speculation
        )
        self._driver = Driver(LocalBackend(chosen, folder), policy)
        self._runner = Runner(self._driver, files, chosen.max_result_bytes)
        SparkFiles._root = files
        Context._running.append(self)
        atexit.register(self.stop)

    @classmethod
    def getOrCreate(cls, conf: SparkConf | None = None) -> Context:
        """The latest context that is still running, or else a new one."""
        with Context._starting:
            return Context._running[-1] if Context._running else cls(conf=conf)

    def stop(self) -> None:
        """End the executors and delete their files. Jobs that are still running fail."""
        with Context._starting:
            if self not in Context._running or os.getpid() != self._pid:
                return
            Context._running.remove(self)
            SparkFiles._root = Context._running[-1]._runner.files if Context._running else None
        atexit.unregister(self.stop)
        self._driver.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"<SparkContext master={self.master} appName={self.appName}>"

    def __reduce__(self) -> NoReturn:
        raise MinisparkError("The context lives in the driver; tasks cannot use it.")

    @property
    def defaultParallelism(self) -> int:
        """The number of cores, unless `spark.default.parallelism` is set."""
        return self._settings.parallelism

    @property
    def defaultMinPartitions(self) -> int:
        return min(self.defaultParallelism, 2)

    def getConf(self) -> SparkConf:
        """A copy of the configuration."""
        return SparkConf(loadDefaults=False).setAll(self._conf.getAll())

    def metrics(self) -> dict[str, int]:
        """Totals since the context started: tasks, bytes, and the rows that each lane took."""
        return dict(self._driver.metrics)

    def parallelize(self, c: Iterable[T], numSlices: int | None = None) -> RDD[T]:
        """An RDD of a copy of the collection."""
        slices = partition_count(numSlices, "numSlices") or self.defaultParallelism
        return self._scan(Collection(c, slices))

    def range(
        self, start: int, end: int | None = None, step: int = 1, numSlices: int | None = None
    ) -> RDD[int]:
        """An RDD of the integers that Python's `range` would give."""
        numbers = range(0, start, step) if end is None else range(start, end, step)
        return self.parallelize(numbers, numSlices)

    def emptyRDD(self) -> RDD[Any]:
        """An RDD with no partitions."""
        return self._scan(Collection((), 0))

    def textFile(
        self,
        name: Paths,
        minPartitions: int | None = None,
        use_unicode: bool = True,
        *,
        encoding: str | None = None,
    ) -> RDD[str]:
        """The lines of a file, a folder, a glob, or a comma-separated list of those."""
        from .files.text import TextSource

        source = TextSource(
            name,
            min_partitions=minPartitions,
            parallelism=self.defaultParallelism,
            encoding=encoding,
            use_unicode=use_unicode,
        )
        return self._scan(source)

    def union(self, rdds: Iterable[RDD[T]]) -> RDD[T]:
        """All the rows of these RDDs."""
        parts = list(rdds)
        if not parts:
            return self.emptyRDD()
        return parts[0]._derive(nodes.union([rdd._sealed() for rdd in parts]), *parts[1:])

    def broadcast(self, value: T) -> Broadcast[T]:
        """Share a copy of `value` with tasks. Each executor receives it once."""
        return broadcast.create(value, self._driver.evict)

    def accumulator(
        self, value: T, accum_param: AccumulatorParam[T] | None = None
    ) -> Accumulator[T]:
        """A total that tasks add to. Values other than numbers need `accum_param`."""
        return accumulators.create(value, accum_param)

    def runJob(
        self,
        rdd: RDD[T],
        partitionFunc: Callable[[Iterable[T]], Iterable[U]],
        partitions: Sequence[int] | None = None,
        allowLocal: bool = False,
    ) -> list[U]:
        """What `partitionFunc` gives for each of those partitions, as one list."""
        results = rdd._run(actions.Apply(lambda rows: list(partitionFunc(rows))), partitions)
        return [row for result in results for row in result]

    def _scan(self, source: Source) -> RDD[Any]:
        return RDD(self, nodes.Node(Scan(source)))


SparkContext = Context
