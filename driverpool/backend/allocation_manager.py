"""Gives the load and the nodes to the scaling policy, applies its decisions, and explains waits."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable

from ... import ports
from ...settings import Allocation
from . import autoscaler, nodes
from .actor_manager import ActorManager
from .app_config import say
from .autoscaler import AutoscalerResponse
from .claim_store import ClaimStore
from .fair_share import Resources
from .scaling_policy import ExecutorScaler, PlacedExecutor, ScalingDecision

_SNAPSHOT_SECONDS = 1.0
_STARTS_TRIED = 3
_RETRY_SECONDS = 10.0
_QUIET_WAIT_SECONDS = 15.0
# Jobs wait this long with no usable node, because a lost node may be on its way back.
_NO_NODE_SECONDS = 60.0


class AllocationManager:
    def __init__(
        self,
        manager: ActorManager,
        shape: Resources,
        allocation: Allocation,
        emit: Callable[[ports.ClusterEvent], None],
    ) -> None:
        application, now = os.urandom(8).hex(), time.monotonic()
        self._actors = manager
        self._shape = shape
        self._most = allocation.most or sys.maxsize
        self._emit = emit
        self._scaler = ExecutorScaler(application, shape, allocation, now)
        self._claims = ClaimStore(application)
        self._load = ports.Load(0, 1, {})
        self._has_posted = self._has_explained = self._has_warned = False
        self._served_at = self._hoped_at = self._asked_at = now
        self._snapshot, self._counted_at = nodes.snapshot(), now
        self._avoided = frozenset[str]()
        self._usable_nodes = 0
        emit(ports.Resized(self._most))
        self._follow_nodes()

    def note(self, load: ports.Load) -> None:
        now = time.monotonic()
        if not self._load.tasks:
            self._served_at = self._hoped_at = now
        self._load = load
        self._scaler.note(load, now)

    def adjust(self) -> None:
        manager, now = self._actors, time.monotonic()
        if manager.slots or manager.hosts:
            manager.check_actors(now)
        if now - self._counted_at >= _SNAPSHOT_SECONDS:
            self._snapshot, self._counted_at = nodes.snapshot(), now
        snapshot = self._snapshot
        self._follow_nodes()
        if not manager.slots and not self._scaler.wanted(now):
            self.stop()
            return
        held = [
            PlacedExecutor(slot.id, slot.node, self._busy_since(slot.executor), slot.recalled_at)
            for slot in manager.slots.values()
            if slot.node
        ]
        self._claims.post(self._scaler.claim(held, now))
        self._has_posted = True
        others, pending = self._claims.others(now), len(manager.pending)
        decision = self._scaler.decide(held, pending, others, snapshot.workers, nodes.unused(), now)
        self._carry_out(decision, snapshot, now)
        self._watch_room(snapshot, now)
        self._watch_wait(snapshot, len(others), now)

    def stop(self) -> None:
        if self._has_posted:
            self._has_posted = False
            self._claims.withdraw()

    def _follow_nodes(self) -> None:
        """Report how many nodes could hold an executor, and keep new ones off unwanted hosts."""
        manager, workers = self._actors, self._snapshot.workers
        usable = {node: fit for node, room in workers.items() if (fit := room.holds(self._shape))}
        if len(usable) != self._usable_nodes:
            self._usable_nodes = len(usable)
            self._emit(ports.HostsAvailable(len(usable)))
        avoided = frozenset(manager.nodes_of_hosts[host] for host in self._load.unwanted_hosts)
        if sum(fit for node, fit in usable.items() if node not in avoided) < self._load.gang:
            avoided = frozenset()
        if avoided != self._avoided:
            self._avoided = avoided
            for slot in manager.pending:  # A request keeps the constraints with which it was made.
                manager.drop(slot)

    def _busy_since(self, executor: int | None) -> float | None:
        return None if executor is None else self._load.busy.get(executor)

    def _carry_out(
        self, decision: ScalingDecision, snapshot: nodes.NodeSnapshot, now: float
    ) -> None:
        manager = self._actors
        # Withdraw first, or the requests would take the places that are given back.
        if decision.requests < 0:
            for slot in manager.pending[decision.requests :]:
                manager.drop(slot)
        for actor in (*decision.recall, *decision.evict):
            manager.recall(manager.slots[actor], now, is_urgent=actor in decision.evict)
        if manager.start_failures:
            decision.requests = min(decision.requests, self._may_try_again(now))
        for _ in range(decision.requests):
            self._asked_at = now
            manager.request(self._shape, snapshot.barred | self._avoided)

    def _may_try_again(self, now: float) -> bool:
        """After a failed start, allow one new actor at a time, and only if there is work for it."""
        manager = self._actors
        if not self._load.tasks or manager.running < len(manager.slots):
            return False
        if len(manager.start_failures) < _STARTS_TRIED:
            return True
        if manager.running >= self._load.gang and not self._has_warned:
            self._has_warned = True
            say(_cannot_start("some executors", manager.start_failures[-1]))
        return now - self._asked_at > _RETRY_SECONDS

    def _watch_room(self, snapshot: nodes.NodeSnapshot, now: float) -> None:
        """Fail the jobs that the nodes are too small for, once no more nodes are coming."""
        fit = snapshot.fit(self._shape)
        is_short = self._load.tasks and fit < self._load.gang
        if (
            not is_short
            or (response := autoscaler.response(self._shape)) is AutoscalerResponse.GROWING
        ):
            self._hoped_at = now
        elif not fit:
            if now - self._hoped_at > _NO_NODE_SECONDS:
                self._emit(ports.NoExecutors(snapshot.refusal(self._shape)))
        elif (
            response is AutoscalerResponse.REFUSED
            or now - self._hoped_at > autoscaler.ANSWER_SECONDS
        ):
            # Reporting the smaller size makes the scheduler refuse the barrier stages that are
            # wider. The old size is then restored, so that later stages can ask again.
            self._emit(ports.Resized(fit))
            self._emit(ports.Resized(self._most))

    def _watch_wait(self, snapshot: nodes.NodeSnapshot, others: int, now: float) -> None:
        manager, missing = self._actors, self._load.gang - self._actors.running
        is_starting = any(slot.node and not slot.has_started for slot in manager.slots.values())
        if not self._load.tasks or missing <= 0:
            self._served_at, self._has_explained = now, False
        elif len(manager.start_failures) >= _STARTS_TRIED and not is_starting:
            self._emit(ports.NoExecutors(_cannot_start("executors", manager.start_failures[-1])))
            del manager.start_failures[1:]
        elif now - self._served_at > _QUIET_WAIT_SECONDS and not self._has_explained:
            self._has_explained = True
            say(
                f"waiting for Ray to place {missing} executor(s) of {self._shape}. "
                f"Its nodes have room for {snapshot.fit(self._shape)} in all, "
                f"and {others} other minispark application(s) are running; see `ray status`"
            )


def _cannot_start(which: str, cause: str) -> str:
    return (
        f"{which} cannot start on the Ray cluster: {cause}\n  every node needs the driver's "
        "version of minispark, a local_dir that it can write, and a route to the driver"
    )
