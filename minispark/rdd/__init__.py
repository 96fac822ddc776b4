"""The RDD: a thin facade over plan nodes. Its methods are grouped into modules by subject."""

from .core import RDD
from .transforms import RDDBarrier

__all__ = ["RDD", "RDDBarrier"]
