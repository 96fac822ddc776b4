"""The tasks that one job still needs, and which of them can start."""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable

from .events import Stage, Task

_Goal = tuple[Stage, int | None]
"""A task; or, with None for its partition, the completion of all of a stage's tasks."""


class PendingTasks:
    """A graph of the missing tasks, built by walking back from a job's results."""

    def __init__(self, results: Iterable[Task], is_done: Callable[[Stage, int | None], bool]):
        self._blockers: dict[_Goal, int] = {}
        self._waiters: defaultdict[_Goal, list[_Goal]] = defaultdict(list)
        # A plain dict finds its first key ever more slowly as keys leave from the front.
        self.ready = OrderedDict[Task, None]()
        self.arrivals: list[Task] | None = None
        """Tasks that have become ready since `Placement` last looked.

        None while it does not ask.
        """
        self.open_tasks = Counter[Stage]()
        goals: list[_Goal] = [task for task in dict.fromkeys(results) if not is_done(*task)]
        seen = set(goals)
        for goal in goals:
            stage, partition = goal
            inputs: Iterable[_Goal]
            if partition is None:
                inputs = ((stage, p) for p in sorted(range(stage.partitions), key=stage.is_quick))
            else:
                inputs = dict.fromkeys(stage.needs(partition))
                self.open_tasks[stage] += 1
            missing = [needed for needed in inputs if not is_done(*needed)]
            self._blockers[goal] = len(missing)
            if not missing and partition is not None:
                self.ready[stage, partition] = None
            for needed in missing:
                self._waiters[needed].append(goal)
                if needed not in seen:
                    seen.add(needed)
                    goals.append(needed)

    def __contains__(self, task: Task) -> bool:
        return task in self._blockers

    def can_start(self, task: Task) -> bool:
        return self._blockers.get(task) == 0

    def make_ready(self, task: Task) -> None:
        self.ready[task] = None
        if self.arrivals is not None:
            self.arrivals.append(task)

    def complete(self, task: Task) -> None:
        self.ready.pop(task, None)
        self.open_tasks[task[0]] -= 1
        if not self.open_tasks[task[0]]:
            del self.open_tasks[task[0]]
        done: list[_Goal] = [task]
        for goal in done:
            del self._blockers[goal]
            for waiter in self._waiters.pop(goal, ()):
                if waiter not in self._blockers:
                    continue
                self._blockers[waiter] -= 1
                stage, partition = waiter
                if self._blockers[waiter]:
                    continue
                if partition is None:
                    done.append(waiter)
                else:
                    self.make_ready((stage, partition))
