"""From a workload and a cluster to a tag."""

from __future__ import annotations

from dataclasses import asdict

from .machines import Cluster, describe
from .tag import Tag
from .workload import Workload


def advise(workload: Workload, cluster: Cluster | None = None) -> Tag:
    cluster = cluster or describe()
    is_parallel = any(part.max_tasks != 1 for part in workload.parts)
    executors = cluster.hosts * cluster.cores if is_parallel else 1
    held = int(max((part.held_bytes for part in workload.parts), default=0)) // executors >> 20
    rows = max(16, held)
    return Tag(executors, 1, rows + 200, rows, 1, 128, executors, False, cluster=asdict(cluster))
