"""What the cluster's nodes have, and how many executors that comes to."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from ...errors import SettingError
from ...settings import Allocation
from ..resources import POOL_VCORES
from . import session
from .shares import Room

_MIB = 1 << 20
_LEAST_MEMORY = 16 * _MIB
_AMPLE_MEMORY = 4096 * _MIB
_UNLIMITED_NODES = 10_000


@dataclass(frozen=True)
class Census:
    workers: Mapping[str, Room]
    """By Ray's id, the live nodes that may run executors."""
    barred: frozenset[str]
    """Pool nodes that have been given CPUs by mistake."""
    groups: tuple[tuple[Room, int], ...]
    """The kinds of node that the autoscaler may start, and how many of each at most."""

    @property
    def kinds(self) -> list[Room]:
        return [*self.workers.values(), *(room for room, _ in self.groups)]

    def fit_now(self, shape: Room) -> int:
        return sum(room.holds(shape) for room in self.workers.values())

    def fit_ever(self, shape: Room) -> int:
        return max(self.fit_now(shape), sum(room.holds(shape) * n for room, n in self.groups))

    def refusal(self, shape: Room) -> str:
        if not self.kinds:
            return "the Ray cluster has no node with a CPU for executors; add a worker node"
        nodes = "; ".join(map(str, sorted(set(self.kinds), reverse=True)[:4]))
        return (
            f"an executor needs {shape}, and no node of the Ray cluster has that: they have "
            f"{nodes}. Lower spark.executor.memory or spark.executor.resource.gpu.amount, "
            "or add a larger node"
        )


def census() -> Census:
    import ray
    from ray._private.state import state

    live = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
    config = state.get_cluster_config()
    return Census(
        {node: _room(has) for node, has in live.items() if _is_worker(has)},
        frozenset(node for node, has in live.items() if POOL_VCORES in has and has.get("CPU")),
        tuple(
            (_room(group.resources, unknown_memory=math.inf), count)
            for group in (config.node_group_configs if config else ())
            if _is_worker(group.resources)
            and (count := group.max_count if group.max_count >= 0 else _UNLIMITED_NODES)
        ),
    )


def unused() -> dict[str, Room]:
    from ray._private.state import available_resources_per_node

    return {node: _room(left) for node, left in available_resources_per_node().items()}


def survey(allocation: Allocation, memory: int) -> tuple[int, int]:
    """How many executors there can be now, and the memory of each if `memory` is 0."""
    session.hold()
    try:
        found = census()
        if not memory:
            # Half, as on one machine: the page cache and other work need the rest.
            shares = [room.memory / room.cores / 2 for room in found.kinds if room.memory]
            memory = max(int(min([_AMPLE_MEMORY, *shares])), _LEAST_MEMORY)
        shape = Room(1, memory, allocation.gpus)
        if not found.fit_ever(shape):
            raise SettingError(found.refusal(shape))
    except BaseException:
        session.release()
        raise
    session.release(stay=True)
    cores = found.fit_now(shape) or min(found.fit_ever(shape), 2)
    return min(cores, allocation.most or cores), memory


def _is_worker(resources: Mapping[str, float]) -> bool:
    return resources.get("CPU", 0) >= 1 and POOL_VCORES not in resources


def _room(resources: Mapping[str, float], unknown_memory: float = 0) -> Room:
    memory = resources.get("memory", unknown_memory)
    return Room(resources.get("CPU", 0), memory, resources.get("GPU", 0))
