"""Starts an application's actors, connects them as they call in, and reports their loss."""

from __future__ import annotations

import itertools
import socket
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ... import ports
from ...rpc import Message
from . import listener, nodes
from .actor_handles import ActorHandle, ExecutorHandle, HostHandle
from .actors import ActorConfig, MinisparkExecutor, MinisparkHost
from .app_config import AppConfig, say
from .fair_share import Resources

_COUNT_EVERY_SECONDS = 1.0
_PING_EVERY_SECONDS = 1.0
_QUIET_PINGS = 5
_STOP_SECONDS = 10.0
_LOST = "was lost with its Ray actor or its node"


class ActorManager:
    """Only one thread may call this class. Other threads hand their calls to it through `post`."""

    def __init__(
        self,
        config: AppConfig,
        actor_config: ActorConfig,
        post: Callable[[Callable[[], None]], None],
        emit: Callable[[ports.ClusterEvent], None],
    ) -> None:
        self.slots: dict[int, ExecutorHandle] = {}
        self.hosts: dict[int, HostHandle] = {}
        self.nodes_of_hosts: dict[int, str] = {}
        """The node of each host, also after the host has been released."""
        self.start_failures: list[str] = []
        """The causes of failed starts since the last success. One batch of requests counts once."""
        self._config = config
        self._actor_config = actor_config
        self._post = post
        self._emit = emit
        self._ids = itertools.count()
        self._last_before_failure = -1
        self._executor_ids = itertools.count()
        self._executor_class = ray.remote(MinisparkExecutor)
        self._host_class = ray.remote(MinisparkHost)

    @property
    def pending(self) -> list[ExecutorHandle]:
        return [slot for slot in self.slots.values() if slot.node is None]

    @property
    def running(self) -> int:
        return sum(slot.has_started for slot in self.slots.values())

    def request(self, shape: Resources, barred: frozenset[str]) -> None:
        """Ask Ray for an executor, preferably on a node that has our blocks but no executor."""
        taken = {slot.node or slot.aim for slot in self.slots.values()} | barred
        aim = next((host.node for host in self.hosts.values() if host.node not in taken), None)
        near = aim and NodeAffinitySchedulingStrategy(aim, soft=True, _spill_on_unavailable=True)
        slot = ExecutorHandle(
            *self._start(
                self._executor_class,
                num_cpus=shape.cores,
                memory=shape.memory,
                num_gpus=shape.gpus,
                scheduling_strategy=near or "SPREAD",
                label_selector={"ray.io/node-id": f"!in({','.join(barred)})"} if barred else None,
            ),
            aim=aim,
        )
        self.slots[slot.id] = slot

    def recall(self, slot: ExecutorHandle, now: float, is_urgent: bool) -> None:
        slot.recalled_at = slot.recalled_at or now
        if slot.executor is None:
            self.drop(slot)
        else:
            self._emit(ports.ExecutorRecalled(slot.executor, is_urgent))

    def release(self, executor: int) -> None:
        for slot in self._slots_of(executor):
            slot.executor = None
            self.drop(slot)

    def kill(self, executor: int) -> None:
        for slot in self._slots_of(executor):
            slot.send({"kind": "kill", "executor": slot.number})

    def discard(self, files: Sequence[tuple[int, str]]) -> None:
        by_host = defaultdict(list)
        for host, name in files:
            by_host[host].append((0, name))
        for host in by_host.keys() & self.hosts.keys():
            self.hosts[host].send({"kind": "discard", "files": by_host[host]})

    def accept(self, hello: Message, connection: socket.socket) -> None:
        handle = self.slots.get(hello["actor"]) or self.hosts.get(hello["actor"])
        if handle is None:
            connection.close()
        elif isinstance(handle, ExecutorHandle) and hello["kind"] == "link":
            self._link(handle, hello, connection)
        else:
            handle.attach(connection, lambda said: self._post(partial(self._hear, handle, said)))
            if isinstance(handle, ExecutorHandle):
                self._assign_host(handle, hello["node"])
            else:
                handle.name = f"{hello['hostname']} ({hello['interface']})"
                handle.send(self._config.for_host(hello["interface"]))

    def check_actors(self, now: float) -> None:
        """Notice the deaths that only Ray has seen, and release the hosts that have no files."""
        handles = {handle.ended: handle for handle in self._handles()}
        for ended in ray.wait(list(handles), num_returns=len(handles) or 1, timeout=0)[0]:
            self._lose(handles[ended], handles[ended].failure())
        for host in self.hosts.values():
            if host.root and now - host.pinged_at >= _PING_EVERY_SECONDS:
                self._ping(host, now)
        in_use = {slot.host for slot in self.slots.values()}
        for host in set(self.hosts.values()) - in_use:
            if host.root and now - host.counted_at > _COUNT_EVERY_SECONDS:
                host.counted_at = now
                host.send({"kind": "count", "visits": host.visits})

    def drop(self, handle: ActorHandle, cause: str = _LOST) -> None:
        if handle.id in self.slots:
            self._end_executor(self.slots.pop(handle.id), cause)
        elif handle.id in self.hosts:
            del self.hosts[handle.id]
            for slot in [slot for slot in self.slots.values() if slot.host is handle]:
                self.drop(slot, cause)
            self._emit(ports.HostLost(handle.id))
        else:
            return
        handle.dismiss()

    def stop(self) -> None:
        deadline = time.monotonic() + _STOP_SECONDS
        for group in (self.slots, self.hosts):  # No executor may write while files are deleted.
            handles = list[ActorHandle](group.values())
            for handle in handles:
                self.drop(handle)
            for handle in handles:
                if handle.control and handle.reader:
                    handle.reader.join(max(0.0, deadline - time.monotonic()))
                    listener.hang_up(handle.control)
                    handle.control.close()

    def _ping(self, host: HostHandle, now: float) -> None:
        """Say when a host falls silent, since Ray takes about a minute to declare it dead.

        We count pings and not seconds, so that a driver that was paused blames nobody.
        """
        if host.unanswered_pings == _QUIET_PINGS:
            say(
                f"host {host.name} has not answered for {_QUIET_PINGS * _PING_EVERY_SECONDS:g} s. "
                "Its tasks will run elsewhere once Ray declares it dead"
            )
        host.pinged_at = now
        host.unanswered_pings += 1
        host.send({"kind": "ping"})

    def _start(self, kind: Any, **options: object) -> tuple[int, Any, Any]:
        id, actor = next(self._ids), kind.options(**options).remote()
        return id, actor, actor.run.remote(self._actor_config, id)

    def _handles(self) -> list[ActorHandle]:
        return [*self.slots.values(), *self.hosts.values()]

    def _slots_of(self, executor: int) -> list[ExecutorHandle]:
        return [slot for slot in self.slots.values() if slot.executor == executor]

    def _assign_host(self, slot: ExecutorHandle, node: str) -> None:
        host = next((host for host in self.hosts.values() if host.node == node), None)
        if host is None:
            if node not in nodes.snapshot().workers:
                self.drop(slot)
                return
            there = NodeAffinitySchedulingStrategy(node, soft=False)
            host = HostHandle(
                *self._start(self._host_class, num_cpus=0, scheduling_strategy=there), node
            )
            self.hosts[host.id], self.nodes_of_hosts[host.id] = host, node
        slot.node, slot.host = node, host
        host.visits += 1
        if host.root:
            self._begin(slot, host)

    def _begin(self, slot: ExecutorHandle, host: HostHandle) -> None:
        where = {"actor": slot.id, "host": host.id, "root": host.root}
        slot.send(self._config.for_executor(self._actor_config.driver) | where)

    def _link(self, slot: ExecutorHandle, hello: Message, connection: socket.socket) -> None:
        assert slot.host is not None
        self._end_executor(slot, hello["last_ended"])
        if slot.recalled_at is not None:
            connection.close()
            self.drop(slot)
            return
        listener.welcome(connection)
        slot.executor, slot.number = next(self._executor_ids), hello["executor"]
        self.start_failures.clear()
        self._emit(ports.ExecutorStarted(slot.executor, slot.host.id, connection))

    def _end_executor(self, slot: ExecutorHandle, cause: str) -> None:
        if slot.executor is not None:
            self._emit(ports.ExecutorEnded(slot.executor, cause))
            slot.executor = None

    def _hear(self, handle: ActorHandle, message: Message) -> None:
        if message["kind"] == "gone":
            self._lose(handle, "its process ended; Ray's logs on that node may say why")
            assert handle.control is not None
            handle.control.close()
        elif message["kind"] == "lost":
            self._lose(handle, message["cause"])
        elif isinstance(handle, HostHandle):
            self._hear_host(handle, message)

    def _hear_host(self, host: HostHandle, message: Message) -> None:
        slots = [slot for slot in self.slots.values() if slot.host is host]
        if host.id not in self.hosts:
            return
        if message["kind"] == "serving":
            self._emit(ports.HostServing(host.id, message["address"], host.name))
        elif message["kind"] == "pong":
            host.unanswered_pings = 0
        elif message["kind"] == "ready":
            host.root = message["root"]
            if not message["sees_store"]:
                self._config.report_unshared_store(str(host.node))
            for slot in slots:
                self._begin(slot, host)
        elif not (message["files"] or slots) and message["visits"] == host.visits:
            self.drop(host)

    def _lose(self, handle: ActorHandle, cause: str | None) -> None:
        if handle in self._handles():
            if cause and not handle.has_started and handle.id > self._last_before_failure:
                self.start_failures.append(cause)
                self._last_before_failure = next(self._ids)
            self.drop(handle)
