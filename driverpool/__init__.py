"""Executors on Ray, and the pools of nodes that run drivers."""

from typing import TYPE_CHECKING, Any

from .errors import ClusterError, require_ray

if TYPE_CHECKING:
    from .client import Cluster

__all__ = ["Cluster", "ClusterError"]


def __getattr__(name: str) -> Any:
    """Every executor imports this package, and none of them needs the client."""
    if name != "Cluster":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_ray()
    from .client import Cluster

    return Cluster
