"""A stage as it runs with reuse on: its tasks follow assignments, and their reports are queued."""

from __future__ import annotations

import os
import queue
from collections.abc import Iterator, Mapping, Sequence

from ..plan.program import Work
from ..plan.stages import Stage
from ..rpc import Message
from ..util.graph import reachable
from .assignments import TaskAssignment
from .entry import CachedResult, Provenance
from .incremental.join_states import JoinStates
from .incremental.split_points import SplitPoints
from .incremental.step_states import StepStates
from .stage_key import StageKey
from .store.store import Store, new_blob_name


class TrackedStage(Stage):
    """The scheduler's thread calls the methods of `Stage`. Only the `Reuser` calls the others."""

    upstream: Mapping[int, TrackedStage]

    def __init__(
        self,
        stage: Stage,
        upstream: Mapping[int, TrackedStage],
        identity: StageKey,
        store: Store,
        most_bytes: int,
    ) -> None:
        super().__init__(**vars(stage))
        self.upstream = upstream
        self.identity = identity
        self._store = store
        self._most_bytes = most_bytes
        self._plain = [
            TaskAssignment(Work(partition)) for partition in range(stage.plain_partitions)
        ]
        if stage.finer:
            self.assign(list(map(TaskAssignment, stage.finer)), self._plain)
        else:
            self.assign(self._plain)
        self.cuts: SplitPoints | None = None
        self.states: Sequence[StepStates | JoinStates] = ()
        """What an earlier run has left for the tasks of a stage that follows a shuffle."""
        self.why_no_states: str | None = None
        self.histories: dict[bytes, str] = {}
        """What became of the output of each task that has run before, and must run again."""
        self.outputs: dict[TaskAssignment, CachedResult] = {}
        self.provenance = Provenance()
        """The combined provenance of all the outputs, for the stages that read them."""
        self.refusals: list[str] = []
        self.unclaimed_seconds = 0.0
        """The time that its rows took, until a later stage adds that to its own."""
        self._reports = queue.SimpleQueue[tuple[TaskAssignment, Message]]()

    @property
    def is_complete(self) -> bool:
        return all(assignment in self.outputs for assignment in self.assignments)

    @property
    def savings(self) -> str:
        """Words for the report, if the states have spared any work."""
        return "; then ".join(filter(None, (each.savings for each in self.states)))

    @property
    def why_all_rows(self) -> str | None:
        """The reason why the steps after a shuffle are not run on the changed rows alone."""
        return self.why_no_states or next(filter(None, (s.why_unkept for s in self.states)), None)

    @property
    def is_provisional(self) -> bool:
        return self._fallback is not None and self.visibility.has_totals

    def assign(
        self, assignments: list[TaskAssignment], fallback: list[TaskAssignment] | None = None
    ) -> None:
        """Set the tasks. If they do not follow the plain partitions, `fallback` does."""
        self.assignments, self._fallback = assignments, fallback
        self.tasks = [a for a in assignments if self.action is None or not a.sources]
        """The assignments that must run, because their result is not at hand."""
        self.partitions = len(self.tasks)

    def new_reports(self) -> list[tuple[TaskAssignment, Message]]:
        return [self._reports.get() for _ in range(self._reports.qsize())]

    def work(self, task: int) -> Work:
        # The scheduler may yet ask about a task that was abandoned for the plain ones.
        return self.tasks[task].work if task < self.partitions else Work(0)

    def copy_for_reuse(self, task: int) -> Message | None:
        assignment, order = self.tasks[task], Message()
        is_new = assignment not in self.outputs
        if self.states and is_new:
            partition = assignment.work.partition
            order["states"] = [each.order(partition, self._new_path()) for each in self.states]
        if not self.action and (assignment.sources or not self.identity.blocker):
            wants_partitioned = is_new and assignment.partitioned_key
            order["rows"] = {
                "path": self._new_path() if is_new and assignment.key else None,
                "partitioned_path": self._new_path() if wants_partitioned else None,
                "limit": self._most_bytes,
                "always": self.identity.partial is not None and self.identity.reads_input,
                "rows_key": assignment.rows_key,
                "is_partitioned": assignment.is_partitioned,
            }
        return order

    def needs(self, partition: int) -> Iterator[tuple[Stage, int | None]]:
        yield from super().needs(partition)
        if not self.identity.counting_caches or partition >= self.partitions:
            return
        # An action has no task for a result that is at hand, so its first task stands for those.
        is_first_of_action = self.action and partition == 0
        for assignment in self.assignments if is_first_of_action else [self.tasks[partition]]:
            first = assignment.work.partition
            for own in range(first, first + assignment.stands_for) if assignment.sources else ():
                for position, part in self.program.leaves(own):
                    if position in self.identity.counting_caches:
                        yield self.upstream[position], part

    def _new_path(self) -> str:
        return os.path.join(self._store.blob_folder, new_blob_name())

    def accept_report(self, task: int, report: Message) -> bool:
        assignment = self.tasks[task]
        if report["kind"] == "inexact":
            self.assign(self._fallback or self._plain)
            return False
        if report["kind"] not in ("done", "reuse_failed"):
            return True
        self._reports.put((assignment, dict(report)))
        if report["kind"] == "reuse_failed":
            self.assign(self._plain)
            return False
        if self.identity.tracker:
            report["updates"] = None
        return True


def unfinished(last: TrackedStage) -> Sequence[TrackedStage]:
    """Return the stages of which a job may have run tasks, earliest first."""

    def with_news(stage: TrackedStage) -> list[TrackedStage]:
        return [p for p in stage.upstream.values() if not (p.is_complete and p._reports.empty())]

    return sorted(reachable([last], with_news), key=lambda stage: stage.id)
