"""minispark runs PySpark RDD programs unchanged, with no JVM."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from .accumulators import Accumulator, AccumulatorParam
    from .broadcast import Broadcast
    from .conf import SparkConf
    from .context import Context, SparkContext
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
    from .rdd import RDD, RDDBarrier
    from .resultiterable import ResultIterable
    from .sparkfiles import SparkFiles
    from .statcounter import StatCounter
    from .storagelevel import StorageLevel
    from .taskcontext import BarrierTaskContext, BarrierTaskInfo, TaskContext

# Loaded on first use, so that the fork server imports nothing of the driver.
_HOMES = {
    "accumulators": ("Accumulator", "AccumulatorParam"),
    "broadcast": ("Broadcast",),
    "conf": ("SparkConf",),
    "context": ("Context", "SparkContext"),
    "errors": (
        "ClosureError", "DataWarning", "InputError", "JobCancelled", "JobFailed",
        "MinisparkError", "OutputError", "SettingError",
    ),
    "rdd": ("RDD", "RDDBarrier"),
    "resultiterable": ("ResultIterable",),
    "sparkfiles": ("SparkFiles",),
    "statcounter": ("StatCounter",),
    "storagelevel": ("StorageLevel",),
    "taskcontext": ("BarrierTaskContext", "BarrierTaskInfo", "TaskContext"),
}  # fmt: skip

__all__ = [
    "RDD",
    "Accumulator",
    "AccumulatorParam",
    "BarrierTaskContext",
    "BarrierTaskInfo",
    "Broadcast",
    "ClosureError",
    "Context",
    "DataWarning",
    "InputError",
    "JobCancelled",
    "JobFailed",
    "MinisparkError",
    "OutputError",
    "RDDBarrier",
    "ResultIterable",
    "SettingError",
    "SparkConf",
    "SparkContext",
    "SparkFiles",
    "StatCounter",
    "StorageLevel",
    "TaskContext",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
