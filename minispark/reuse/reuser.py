"""Sits between the RDDs and the runner, answers a job from the store, and runs what is missing."""

from __future__ import annotations

import sys
import threading
import weakref
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from .. import accumulators
from ..driver.runner import Request, Runner
from ..errors import JobFailed
from ..plan.actions import Take
from ..plan.operators import Scan
from ..plan.stages import Stage
from ..serialization import name_classes_stably, warn
from ..settings import Settings
from ..tracking.dependencies import side_files
from ..util.graph import reachable
from ..util.places import with_cells
from . import commit
from .assignments import TaskAssignment
from .entry import CachedResult, Provenance
from .incremental.batches import InputBatch, batches
from .input_key import first_blocker
from .key_hash import key_of
from .planner import ReusePlanner
from .report import JobOutcome, ReuseReport
from .skipped_stages import SkippedStages
from .stage_key import StageKey
from .store.store import Store
from .tracked_stage import TrackedStage, unfinished
from .verify import are_alike

_SMALL_RESULT_BYTES = 16 << 20
_QUICK_TO_HASH_BYTES = 256 << 20


class Reuser:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        runner: Runner,
        metrics: Counter[str],
        env: Mapping[str, str],
        application: str,
    ) -> None:
        assert settings.reuse is not None
        name_classes_stably()
        self.store = store
        self.mode = settings.reuse.mode
        self.report = ReuseReport(store, application)
        self._runner = runner
        self._metrics = metrics
        self.planning = ReusePlanner(store, settings, env, runner.files)
        self._cache = self.planning.cache
        self._skipped = SkippedStages(self.planning, store.pins, self._compute_skipped_shuffles)
        self._counted = weakref.WeakSet[StageKey]()
        """The stages whose tasks were counted as they ran."""
        self._skipped_keys = weakref.WeakSet[StageKey]()
        """The stages that were skipped because something after them was reused."""
        self._merges: list[TrackedStage] = []
        self.lock = threading.RLock()

    def answer(self, request: Request) -> Any:
        outcome = JobOutcome(request.rdd)
        with self._fresh_checks():
            identity = self.planning.identity(request.stage, _veto(request))
            outcome.blocker = _blocker(request, identity)
            if first_blocker(identity.all_inputs):
                self.planning.note_outliving(request.stage)
            stored = None if outcome.blocker else self._stored_answer(request, identity, outcome)
            hit = None if self.mode == "verify" else stored
            if hit:
                self._count_hit(identity, hit, outcome)
        output = hit or self._run(request, identity, outcome)
        self._conclude(request, identity, output, outcome)
        accumulators.merge_updates()
        self._runner.warn_once(output.provenance.warnings)
        answer = request.answer(output.results or ())
        if stored and not hit and not output.provenance.blocker:
            self._verify(request, identity, stored, answer)
        return answer

    def explanation(self, stage: Stage) -> str:
        """Return a line for `explain`, without running or committing anything."""
        with self._fresh_checks():
            return with_cells(f"reuse: {self.report.explanation(self.planning.preview(stage))}")

    def batches(self, scan: Scan, job: str) -> list[InputBatch]:
        with self._fresh_checks():
            finer = [split for _, split in scan.finer_splits]
            return batches(self.planning.input(scan), finer, self.store, job)

    def close(self) -> None:
        with self.lock:
            self._skipped.close()
            for line in self.report.summary():
                print(with_cells(line), file=sys.stderr)
            self.store.close()

    @contextmanager
    def _fresh_checks(self) -> Iterator[None]:
        with self.lock:
            self.planning.refresh()
            yield

    def _stored_answer(
        self, request: Request, identity: StageKey, outcome: JobOutcome
    ) -> CachedResult | None:
        def fits(output: CachedResult) -> bool:
            return output.layout == identity.layout or (
                not output.provenance.needs_layout and not request.stage.visibility.in_sink
            )

        key = _key(request, identity)
        return self._cache.find([key], outcome.refusals, fits).get(key)

    def _count_hit(self, identity: StageKey, stored: CachedResult, outcome: JobOutcome) -> None:
        outcome.seconds += stored.seconds
        outcome.tasks += len(stored.results or ())
        if identity.tracker:
            identity.tracker.add(stored.task_updates)
        self.store.touch([stored.entry] if stored.entry else [])

    def _run(self, request: Request, identity: StageKey, outcome: JobOutcome) -> CachedResult:
        with self._fresh_checks():
            last = self.planning.track(request.stage)
            if not outcome.blocker and not _is_partial(request):
                self.planning.rewrite(last)
        try:
            results = self._attempt(request, last, outcome)
        finally:
            with self.lock:
                commit.apply_updates(last)
                accumulators.merge_updates()
        with self.lock:
            made = _whole_result(request, last, results)
            is_reusable = not (outcome.blocker or made.provenance.blocker)
            if is_reusable and commit.is_worth_storing(made, _SMALL_RESULT_BYTES):
                self._cache.add(_key(request, identity), made, "result", outcome.name)
                self._cache.save()
            merges, self._merges = self._merges, []
        for stage in merges:
            self._merge(stage)
        return made

    def _merge(self, stage: TrackedStage) -> None:
        # The job has its answer, and the next run can do without the merge.
        with suppress(JobFailed):
            self._runner.results(Request(stage, range(stage.partitions)))
        with self._fresh_checks():
            commit.commit(stage, stage.new_reports(), self._cache)
            self._cache.save()

    def _attempt(self, request: Request, last: TrackedStage, outcome: JobOutcome) -> list[bytes]:
        """Run a job, and store what its tasks have made even if the job then fails."""
        try:
            return self._runner.results(replace(request, stage=last))
        finally:
            with self._fresh_checks():
                # Collect later stages first, so that each report comes with those of the tasks it
                # read.
                arrived = [(stage, stage.new_reports()) for stage in reversed(unfinished(last))]
                for stage, reports in reversed(arrived):
                    self._note(stage, commit.commit(stage, reports, self._cache), outcome)
                self._cache.save()

    def _note(
        self, stage: TrackedStage, new: Mapping[TaskAssignment, CachedResult], outcome: JobOutcome
    ) -> None:
        if not new:
            return
        self._cache.save()
        if not stage.action:
            commit.apply_updates(stage)
            if stage.is_complete and (merging := self.planning.merging(stage)):
                self._merges.append(merging)
        self._counted.add(stage.identity)
        reused = [assignment for assignment in new if assignment.sources]
        outcome.tasks += sum(assignment.stands_for for assignment in reused)
        outcome.seconds += sum(new[assignment].seconds for assignment in reused)
        outcome.tasks_run += len(new) - len(reused)
        self.store.touch(s.entry for assignment in reused for s in assignment.sources if s.entry)
        self.report.stage_ran(stage, outcome)

    def _conclude(
        self, request: Request, identity: StageKey, output: CachedResult, outcome: JobOutcome
    ) -> None:
        """Apply the accumulator updates of skipped stages, pin their rows, and report the job."""
        with self.lock:
            for tracker in identity.earlier_trackers:
                if (task_updates := output.provenance.task_updates.get(tracker.key)) is not None:
                    tracker.apply_updates(dict(enumerate(task_updates)), is_complete=True)
            fills = []
            if outcome.tasks:
                ran = request.partitions or range(request.stage.partitions)
                if isinstance(request.stage.action, Take):
                    ran = range(len(output.results or ()))
                files = side_files(output.provenance.dependencies)
                fills = self._skipped.secure(request.stage, ran, files)
        for fill in fills:
            self._fill(fill, outcome)
        with self.lock:
            self._count_skipped(request, outcome)

    def _fill(self, request: Request, outcome: JobOutcome) -> None:
        with self._fresh_checks():
            last = self.planning.track(request.stage)
        self._attempt(request, last, outcome)

    def _compute_skipped_shuffles(self) -> None:
        """Compute them now. A failure also stops the change that would have removed their input."""
        with self.lock:
            fills = self._skipped.take_unstored_shuffles()
        for fill in fills:
            self._fill(fill, JobOutcome(None))

    def _count_skipped(self, request: Request, outcome: JobOutcome) -> None:
        def newly_skipped(stage: Stage) -> list[Stage]:
            return [p for p in stage.parents if self.planning.identity(p) not in self._skipped_keys]

        for parent in (
            reachable(newly_skipped(request.stage), newly_skipped) if outcome.tasks else ()
        ):
            earlier = self.planning.identity(parent)
            self._skipped_keys.add(earlier)
            self.planning.keep_runnable(parent)
            outcome.tasks += parent.partitions * (earlier not in self._counted)
        self._metrics["tasks_reused"] += outcome.tasks
        self.report.add(outcome)

    def _verify(
        self, request: Request, identity: StageKey, stored: CachedResult, answer: Any
    ) -> None:
        is_right = are_alike(request.answer(stored.results or ()), answer)
        self.report.verified(is_right)
        if not is_right:
            with self.lock:
                self.planning.distrust(identity)
            warn(
                f"the stored result of the job at {request.stage.site} differs from the one just "
                "computed, so its functions depend on something that reuse cannot see. They will "
                "not be reused again until they change; name what they read with dependsOn()"
            )


def _key(request: Request, identity: StageKey) -> bytes:
    partitions = None if request.partitions is None else list(request.partitions)
    return key_of("result", identity.content, partitions, request.finish is None)


def _is_partial(request: Request) -> bool:
    return request.partitions is not None or isinstance(request.stage.action, Take)


def _veto(request: Request) -> str | None:
    """Return a reason not to hash the last stage's input at all, if there is one."""
    stage = request.stage
    if stage.action and stage.action.has_effects:
        return "saves and foreach always run"
    splits = (split for scan in stage.scans.values() for split in scan.splits)
    if _is_partial(request) and sum(split.size for split in splits) > _QUICK_TO_HASH_BYTES:
        return "it may read just a little of an input that takes long to hash"
    return None


def _blocker(request: Request, identity: StageKey) -> str | None:
    if blocker := identity.blocker or first_blocker(identity.all_inputs):
        return blocker
    if _is_partial(request) and any(tracker.by_task for tracker in identity.earlier_trackers):
        return "it reads part of a cache that counts into accumulators"
    return None


def _whole_result(request: Request, last: TrackedStage, computed: list[bytes]) -> CachedResult:
    if request.partitions is None:
        parts = [assignment for assignment in last.assignments if assignment in last.outputs]
    else:
        parts = [last.assignments[partition] for partition in request.partitions]
    ran = iter(computed)
    seconds, last.unclaimed_seconds = last.unclaimed_seconds, 0.0
    return CachedResult(
        Provenance.of([last.provenance, Provenance(needs_layout=bool(last.visibility.in_sink))]),
        seconds,
        [update for part in dict.fromkeys(parts) for update in last.outputs[part].task_updates],
        results=[
            result
            for part in parts
            for result in (part.sources[0].results or () if part.sources else [next(ran)])
        ],
        layout=last.identity.layout,
    )
