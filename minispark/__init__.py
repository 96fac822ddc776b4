"""minispark runs PySpark programs unchanged, with no JVM."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from .accumulators import Accumulator, AccumulatorParam
    from .broadcast import Broadcast
    from .compat import install_as_pyspark
    from .conf.spark_conf import SparkConf
    from .context import Context, SparkContext
    from .context.threads import InheritableThread, inheritable_thread_target
    from .errors import (
        ClosureError,
        DataWarning,
        InputError,
        JobCancelled,
        JobFailed,
        MinisparkError,
        OutputError,
        SettingError,
    )
    from .profiler import BasicProfiler, Profiler
    from .rdd import RDD, RDDBarrier
    from .resultiterable import ResultIterable
    from .row import Row
    from .sparkfiles import SparkFiles
    from .sql.session import SparkSession
    from .statcounter import StatCounter
    from .status import SparkExecutorInfo, SparkJobInfo, SparkStageInfo, StatusTracker
    from .storagelevel import StorageLevel
    from .taskcontext import BarrierTaskContext, BarrierTaskInfo, TaskContext
    from .unsupported import OutOfScope

# Loaded on first use, so that the fork server imports nothing of the driver.
_HOMES = {
    "accumulators": ("Accumulator", "AccumulatorParam"),
    "broadcast": ("Broadcast",),
    "compat": ("install_as_pyspark",),
    "sql.session": ("SparkSession",),
    "conf.spark_conf": ("SparkConf",),
    "context": ("Context", "SparkContext"),
    "errors": (
        "ClosureError", "DataWarning", "InputError", "JobCancelled", "JobFailed",
        "MinisparkError", "OutputError", "SettingError",
    ),
    "profiler": ("BasicProfiler", "Profiler"),
    "rdd": ("RDD", "RDDBarrier"),
    "resultiterable": ("ResultIterable",),
    "row": ("Row",),
    "unsupported": ("OutOfScope",),
    "sparkfiles": ("SparkFiles",),
    "statcounter": ("StatCounter",),
    "status": ("SparkExecutorInfo", "SparkJobInfo", "SparkStageInfo", "StatusTracker"),
    "storagelevel": ("StorageLevel",),
    "taskcontext": ("BarrierTaskContext", "BarrierTaskInfo", "TaskContext"),
    "context.threads": ("InheritableThread", "inheritable_thread_target"),
}  # fmt: skip

__all__ = [
    "RDD",
    "Accumulator",
    "AccumulatorParam",
    "BarrierTaskContext",
    "BarrierTaskInfo",
    "BasicProfiler",
    "Broadcast",
    "ClosureError",
    "Context",
    "DataWarning",
    "InheritableThread",
    "InputError",
    "JobCancelled",
    "JobFailed",
    "MinisparkError",
    "OutOfScope",
    "OutputError",
    "Profiler",
    "RDDBarrier",
    "ResultIterable",
    "Row",
    "SettingError",
    "SparkConf",
    "SparkContext",
    "SparkExecutorInfo",
    "SparkFiles",
    "SparkJobInfo",
    "SparkSession",
    "SparkStageInfo",
    "StatCounter",
    "StatusTracker",
    "StorageLevel",
    "TaskContext",
    "inheritable_thread_target",
    "install_as_pyspark",
]


def __getattr__(name: str) -> Any:
    if name == "_restore":  # Every stored column names it, so it is looked up only once.
        return globals().setdefault(name, import_module(".util.stored_pickles", __name__)._restore)
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
