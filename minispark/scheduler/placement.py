"""Matches ready tasks with idle executors, so that a task runs on the host that holds its input.

A task that reads cached partitions prefers the host that has most of them. It goes elsewhere only
when an executor there has nothing else to do, and has waited a moment for the preferred host to
take it. A task that reads a shuffle never waits, but goes to the host with most of the map outputs
if an executor is idle there.

Health comes before locality. A task that has failed waits for a host on which it has not, and no
task goes to an excluded host, unless there is no other.
"""

from __future__ import annotations

import weakref
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from .events import Stage, Task
from .host_health import HostHealth
from .output_tracker import MapOutputTracker
from .pending_tasks import PendingTasks

# A retry waits this long for an executor to start on a second host.
NEW_HOST_SECONDS = 15.0


@dataclass
class _Queues:
    """One job's ready tasks by preferred host.

    A task that has started is dropped when it is met.
    """

    by_host: defaultdict[int | None, deque[Task]] = field(
        default_factory=lambda: defaultdict(deque)
    )
    retries: defaultdict[frozenset[int], deque[Task]] = field(
        default_factory=lambda: defaultdict(deque)
    )
    """The tasks that have failed are here instead, by the hosts on which they did."""
    held_back_since: float | None = None


class Placement:
    def __init__(
        self, tracker: MapOutputTracker, health: HostHealth, wait: float, slots: int
    ) -> None:
        self.slots = slots
        self.hosts_available = 0
        self._health = health
        self.idle: dict[int, int] = {}
        """The host of each idle executor, longest idle first."""
        self._tracker = tracker
        self._wait = wait
        self._hosts: dict[int, int] = {}
        """The host of each executor that takes tasks."""
        self._executors_on = Counter[int]()
        self._last_given: dict[int, int] = {}
        """For each partition number, the executor that last had a task with it."""
        self._queues = weakref.WeakKeyDictionary[PendingTasks, _Queues]()
        self._majority_hosts = weakref.WeakKeyDictionary[Stage, tuple[int, int | None]]()

    def add(self, executor: int, host: int) -> None:
        self.idle[executor] = self._hosts[executor] = host
        self._executors_on[host] += 1

    def remove(self, executor: int) -> None:
        self.idle.pop(executor, None)
        if (host := self._hosts.pop(executor, None)) is not None:
            self._executors_on -= Counter([host])

    def free(self, executor: int) -> None:
        if executor in self._hosts:
            self.idle[executor] = self._hosts[executor]

    def __contains__(self, executor: int) -> bool:
        return executor in self._hosts

    @property
    def host_count(self) -> int:
        return len(self._executors_on)

    def hosts_for(self, tasks: Sequence[Task], now: float) -> Collection[int]:
        """Return the hosts that may run these tasks together, whether they are idle or not."""
        health, hosts = self._health, self._executors_on.keys()
        if health.is_clear:
            return hosts
        if len(tasks) == 1 and self._awaits_new_host(tasks[0], now):
            return ()
        failed_on = {host for task in tasks for host in health.failed_on(task)}
        allowed, suspects = hosts - health.excluded.keys(), health.suspects()
        for choice in (
            allowed - failed_on - suspects,
            allowed - failed_on,
            allowed - suspects,
            allowed,
        ):
            if sum(self._executors_on[host] for host in choice) >= max(len(tasks), 1):
                return choice
        return hosts

    def idle_on(self, hosts: Collection[int]) -> int:
        if hosts == self._executors_on.keys():
            return len(self.idle)
        return sum(host in hosts for host in self.idle.values())

    def unwanted_hosts(self, now: float) -> frozenset[int]:
        """Return the hosts on which a new executor would be of no use."""
        failed = self._health.failures if self._may_gain_a_host() else ()
        if any(self._awaits_new_host(task, now) for task in failed):
            return frozenset((*self._executors_on, *self._health.excluded))
        return frozenset(self._health.excluded)

    def _may_gain_a_host(self) -> bool:
        usable = self.hosts_available - len(self._health.excluded)
        return len(self._executors_on) == 1 < usable and len(self._hosts) < self.slots

    def _awaits_new_host(self, task: Task, now: float) -> bool:
        failures = self._health.failures.get(task)
        return (
            failures is not None
            and self._may_gain_a_host()
            and failures.hosts == tuple(self._executors_on)
            and now - failures.since < NEW_HOST_SECONDS
        )

    def choose(
        self, pending: PendingTasks, first: Task, is_running: Callable[[Task], bool], now: float
    ) -> Task | None:
        """Choose a task to start; `first` is the oldest ready one.

        None means that it is best to wait.
        """
        failures = self._health.failures
        if len(self._executors_on) == 1 and not (failures and self._may_gain_a_host()):
            pending.arrivals = None
            return first

        def head(waiting: deque[Task] | None, is_retry: bool = False) -> Task | None:
            while waiting:
                task = waiting[0]
                if (
                    task in pending.ready
                    and not is_running(task)
                    and (task in failures) == is_retry
                ):
                    return task
                waiting.popleft()
            return None

        queues = self._sorted(pending)
        for waiting in queues.retries.values():
            if (task := head(waiting, True)) and self.idle_on(self.hosts_for([task], now)):
                return task
        usable = self.hosts_for([], now)
        if not (idle := [host for host in self.idle.values() if host in usable]):
            return None
        for host in (*idle, *(host for host in queues.by_host if host not in usable)):
            if task := head(queues.by_host.get(host)):
                return task
        if queues.held_back_since is None:
            queues.held_back_since = now
        if now - queues.held_back_since < self._wait:
            return None
        if first in failures:
            return next(filter(None, map(head, queues.by_host.values())), None)
        return first

    def take(self, task: Task, hosts: Collection[int]) -> tuple[int, int]:
        """Mark the best idle executor on these hosts as busy, and return it with its host."""
        executor = next(e for e, host in self.idle.items() if host in hosts)
        if len(self.idle) > 1:
            best, last = self._preferred_host(task), self._last_given.get(task[1], -1)
            if best in hosts and self.idle.get(last) == best:
                executor = last  # That executor may still have the cached partition on its GPU.
            elif len(hosts) > 1:
                best = self._majority_host(task) if best is None else best
                if best in hosts:
                    executor = next((e for e, host in self.idle.items() if host == best), executor)
        self._last_given[task[1]] = executor
        return executor, self.idle.pop(executor)

    def _sorted(self, pending: PendingTasks) -> _Queues:
        if pending.arrivals is None:
            self._queues[pending], pending.arrivals = _Queues(), list(pending.ready)
        queues = self._queues[pending]
        for task in pending.arrivals:
            if task[0].barrier:
                continue
            if failed_on := self._health.failed_on(task):
                queues.retries[frozenset(failed_on)].append(task)
            else:
                queues.by_host[self._preferred_host(task)].append(task)
                queues.held_back_since = None
        pending.arrivals.clear()
        return queues

    def _preferred_host(self, task: Task) -> int | None:
        stage, partition = task
        hosts = []
        for parent, part in stage.needs(partition):
            if parent.barrier and parent.partitions == stage.partitions:
                # The task waits for all of a barrier stage, but reads only its own partition.
                part = partition
            if part is not None and (output := self._tracker[parent].outputs.get(part)):
                hosts.append(output.host)
        return max(hosts, key=hosts.count, default=None)

    def _majority_host(self, task: Task) -> int | None:
        stage, partition = task
        for parent, _ in stage.needs(partition):
            record = self._tracker[parent]
            if self._majority_hosts.get(parent, (-1,))[0] != record.revision:
                hosts = Counter(output.host for output in record.outputs.values())
                most = (host for host, count in hosts.items() if 2 * count > len(record.outputs))
                self._majority_hosts[parent] = record.revision, next(most, None)
            if (host := self._majority_hosts[parent][1]) is not None:
                return host
        return None
