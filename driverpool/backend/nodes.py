"""Reads the resources of the cluster's nodes, and computes how many executors they can hold."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ...errors import SettingError
from ...settings import Allocation
from .. import ray_private
from ..resources import POOL_VCORES
from . import session
from .fair_share import Resources

_MIB = 1 << 20
_LEAST_MEMORY = 16 * _MIB
_AMPLE_MEMORY = 4096 * _MIB
# These are Spark's defaults. They apply while the cluster has no worker node to go by.
_UNSEEN_MEMORY = 1024 * _MIB
_UNSEEN_CORES = 2


@dataclass(frozen=True)
class NodeSnapshot:
    workers: Mapping[str, Resources]
    """The live nodes that may run executors, by Ray's id."""
    barred: frozenset[str]
    """The pool nodes that have been given CPUs by mistake."""

    def fit(self, shape: Resources) -> int:
        return sum(room.holds(shape) for room in self.workers.values())

    def default_memory(self) -> int:
        # Executors take half, as on one machine, because the page cache and other work need the
        # rest.
        shares = [room.memory / room.cores / 2 for room in self.workers.values() if room.memory]
        return max(int(min(_AMPLE_MEMORY, min(shares, default=_UNSEEN_MEMORY))), _LEAST_MEMORY)

    def refusal(self, shape: Resources) -> str:
        if not self.workers:
            return (
                f"the Ray cluster has no node with a CPU, and is starting none for an executor of "
                f"{shape}; add a worker node"
            )
        nodes = "; ".join(map(str, sorted(set(self.workers.values()), reverse=True)[:4]))
        return (
            f"an executor needs {shape}, and no node of the Ray cluster has that: they have "
            f"{nodes}. Lower spark.executor.memory or spark.executor.resource.gpu.amount, "
            "or add a larger node"
        )


def snapshot() -> NodeSnapshot:
    import ray

    live = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
    with_cores = {node: has for node, has in live.items() if has.get("CPU", 0) >= 1}
    barred = frozenset(node for node, has in with_cores.items() if POOL_VCORES in has)
    return NodeSnapshot(
        {n: Resources.of(has) for n, has in with_cores.items() if n not in barred}, barred
    )


def unused() -> dict[str, Resources]:
    return {node: Resources.of(left) for node, left in ray_private.unused_resources().items()}


def survey(allocation: Allocation, memory: int) -> tuple[int, int]:
    """Return how many executors fit now, and the memory of each, which is chosen if given as 0."""
    session.hold()
    try:
        found = snapshot()
        memory = memory or found.default_memory()
        shape = Resources(1, memory, allocation.gpus)
        if not found.fit(shape):
            from . import autoscaler

            if not autoscaler.provides(shape, has_come=lambda: snapshot().fit(shape) > 0):
                raise SettingError(found.refusal(shape))
    except BaseException:
        session.release()
        raise
    session.release(stay=True)
    cores = found.fit(shape) or _UNSEEN_CORES
    return min(cores, allocation.most or cores), memory
