"""The entry point: starts executors and makes RDDs. Its methods are grouped by subject."""

from .core import Context, SparkContext
from .sources import Paths

__all__ = ["Context", "Paths", "SparkContext"]
