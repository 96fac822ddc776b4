"""Remembers where tasks have failed, and which hosts are excluded for a while.

A failure alone says nothing about a host, since the program may be at fault. A host on which
several tasks fail in a row is only a *suspect*: it gets no tasks but those that failed elsewhere.
It is *excluded* once one of its failed tasks succeeds on another host. If the job fails instead,
the host is cleared. A host that others cannot fetch from is excluded at once.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from .events import Attempt, Excluded, Task

FAILURES_IN_A_ROW = 3
# A host that is excluded again within this time stays so for twice as long, up to this time.
_MEMORY_SECONDS = 3600.0


class Failures(NamedTuple):
    hosts: tuple[int, ...]
    """The hosts on which a task has failed, the latest last."""
    since: float


@dataclass
class _Exclusion:
    seconds: float
    until: float
    is_unreachable: bool


class HostHealth:
    def __init__(self, exclusion_seconds: float) -> None:
        self.failures: dict[Task, Failures] = {}
        self.excluded: dict[int, _Exclusion] = {}
        self._seconds = exclusion_seconds
        self._earlier: dict[int, _Exclusion] = {}
        self._streaks = defaultdict[int, dict[tuple[int, int, int], Any]](dict)
        """The errors on each host since its last success, by job, stage and partition."""
        self._accused: dict[int, int] = {}
        """For each host, the peer that was excluded because this one could not reach it."""

    @property
    def is_clear(self) -> bool:
        return not (self.failures or self.excluded or self._streaks)

    def suspects(self) -> set[int]:
        return {host for host, errors in self._streaks.items() if len(errors) >= FAILURES_IN_A_ROW}

    def failed_on(self, task: Task) -> tuple[int, ...]:
        return self.failures[task].hosts if task in self.failures else ()

    def avoid(self, task: Task, host: int, now: float) -> None:
        """Have the task's next attempt go to another host."""
        hosts, since = self.failures.get(task, ((), now))
        self.failures[task] = Failures((*(other for other in hosts if other != host), host), since)

    def failed(self, attempt: Attempt, error: Any, now: float) -> None:
        self.avoid((attempt.stage, attempt.partition), attempt.host, now)
        if self._seconds and attempt.host not in self.excluded:
            self._streaks[attempt.host][attempt.job, attempt.stage.id, attempt.partition] = error

    def succeeded(self, attempt: Attempt, hosts: int, now: float) -> list[Excluded]:
        """Exclude the suspects on which this task has failed. `hosts` have executors."""
        self._streaks.pop(attempt.host, None)
        failures, news = self.failures.pop((attempt.stage, attempt.partition), None), []
        for host in sorted(self.suspects().intersection(failures.hosts)) if failures else ():
            *_, error = self._streaks.pop(host).values()
            # When tasks fail on most hosts, the cause is more likely something that they all use.
            if 2 * (len(self.excluded) + 1) <= hosts:
                news.append(Excluded(host, self._exclude(host, now, False), error))
        return news

    def blame(self, reader: int, peer: int, now: float) -> Excluded | None:
        """Exclude one of two hosts, since `reader` cannot fetch from `peer`."""
        if not self._seconds or self.is_unreachable(reader) or self.is_unreachable(peer):
            return None
        # One host that can reach nobody must not have all the others excluded.
        other = self._accused.get(reader, peer)
        host = reader if self.is_unreachable(other) else peer
        self._accused[reader] = peer
        return Excluded(host, self._exclude(host, now, True), None)

    def is_unreachable(self, host: int) -> bool:
        return host in self.excluded and self.excluded[host].is_unreachable

    def job_ended(self, job: int, has_failed: bool, is_wanted: Callable[[Task], Any]) -> None:
        self.failures = {task: seen for task, seen in self.failures.items() if is_wanted(task)}
        for host, errors in list(self._streaks.items()) if has_failed else ():
            self._streaks[host] = {key: error for key, error in errors.items() if key[0] != job}
            if not self._streaks[host]:
                del self._streaks[host]

    def forget(self, host: int) -> None:
        for records in (self.excluded, self._earlier, self._streaks, self._accused):
            records.pop(host, None)

    def expire(self, now: float) -> None:
        for host in [host for host, exclusion in self.excluded.items() if exclusion.until <= now]:
            del self.excluded[host]

    def _exclude(self, host: int, now: float, is_unreachable: bool) -> float:
        seconds, last = self._seconds, self._earlier.get(host)
        if last and now - last.until < _MEMORY_SECONDS:
            seconds = max(seconds, min(2 * last.seconds, _MEMORY_SECONDS))
        self._streaks.pop(host, None)
        self.excluded[host] = self._earlier[host] = _Exclusion(
            seconds, now + seconds, is_unreachable
        )
        return seconds
