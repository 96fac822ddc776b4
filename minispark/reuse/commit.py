"""Turns the reports of a job's tasks into results, and stores those that can be trusted."""

from __future__ import annotations

import os
import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ..executor.materialize import BYTES_FOR_EACH_SECOND, SMALL_BYTES, TOO_LARGE
from ..plan.actions import Fold, Sum
from ..plan.exactness import are_exact
from ..plan.operators import Shuffle
from ..rpc import Message
from ..shuffle.blocks import FileSummary
from .accumulators import AccumulatorUpdates
from .assignments import TaskAssignment
from .cache import KEPT, ONLY_PARTITIONED, ResultCache, blob_of
from .entry import CachedResult, Provenance
from .input_key import first_blocker
from .key_hash import key_of
from .store.store import Blob
from .tracked_stage import TrackedStage


def commit(
    stage: TrackedStage,
    arrived: Sequence[tuple[TaskAssignment, Message]],
    cache: ResultCache,
) -> dict[TaskAssignment, CachedResult]:
    """Commit a stage, and return its new results. Earlier stages must be committed first."""
    cache.checker.note_state(report["seen"] for _, report in arrived if "seen" in report)
    reports = _current_reports(stage, arrived, cache)
    fresh = {
        assignment: assignment.sources[0]
        for assignment in stage.assignments
        if stage.action and assignment.sources and assignment not in stage.outputs
    }
    if reports:
        shared = _provenance(stage, stage.identity.blocker, reports, cache)
        fresh |= _outputs(stage, reports, shared)
        for assignment, report in reports.items():
            if fresh[assignment].provenance.blocker:
                cache.store.discard(_blobs_in(report | {"states": ()}))
            else:
                _store(stage, assignment, fresh[assignment], report, cache)
        if stage.states:
            of_rows = _provenance(stage, stage.identity.blocker_of_rows, reports, cache)
            # A task reports on its states in the order in which it was given them.
            said = {a.work.partition: r["states"] for a, r in reports.items() if "states" in r}
            for at, states in enumerate(stage.states):
                states.add({part: each[at] for part, each in said.items() if each[at]}, of_rows)
    new = {a: output for a, output in fresh.items() if a not in stage.outputs}
    if fresh:
        stage.outputs |= fresh
        stage.unclaimed_seconds += sum(output.seconds for output in new.values())
        stage.provenance = Provenance.of(_parts_of_provenance(stage))
        _note_cuts(stage)
    return new


def apply_updates(stage: TrackedStage) -> None:
    if tracker := stage.identity.tracker:
        tracker.apply_updates(_task_updates(stage), stage.is_complete)


def is_worth_storing(output: CachedResult, small: int = SMALL_BYTES) -> bool:
    """Return whether a result is small enough to store, given the time that it saves."""
    size = sum(map(len, output.results or ()))
    return size <= max(small, BYTES_FOR_EACH_SECOND * output.seconds)


def _current_reports(
    stage: TrackedStage,
    arrived: Sequence[tuple[TaskAssignment, Message]],
    cache: ResultCache,
) -> dict[TaskAssignment, Message]:
    """Keep each task's last report. Discard the files of the others, and damaged entries."""
    reports: dict[TaskAssignment, Message] = {}
    unwanted, current = [], set(stage.assignments)
    for assignment, report in arrived:
        if report["kind"] == "reuse_failed":
            cache.store.remove(source.entry for source in assignment.sources if source.entry)
            stage.refusals.append("a stored copy was damaged or gone")
        elif assignment in current:
            unwanted.append(reports.get(assignment, {}))
            reports[assignment] = report
        else:
            unwanted.append(report)
    cache.store.discard(blob for report in unwanted for blob in _blobs_in(report))
    return reports


def _blobs_in(report: Message) -> list[Blob]:
    states = (each["state"] for each in report.get("states", ()) if each)
    files = report.get("copy"), report.get("partitioned"), *states
    return [blob_of(FileSummary(*file)) for file in files if file]


def _provenance(
    stage: TrackedStage,
    blocker: str | None,
    reports: Mapping[TaskAssignment, Message],
    cache: ResultCache,
) -> Provenance:
    identity = stage.identity
    if blocker := blocker or first_blocker(identity.all_inputs):
        return Provenance(blocker=blocker)
    seen = cache.checker.conclude([report["seen"] for report in reports.values()], identity.code)
    if isinstance(seen, str):
        return Provenance(blocker=seen)
    counts_by_task = bool(identity.tracker and identity.is_cache)
    visibility = identity.visibility
    is_by_function = isinstance(stage.program.sink, Shuffle) and visibility.in_sink
    needs_layout = bool(
        counts_by_task or visibility.in_rows or is_by_function or visibility.in_totals
    )
    of_states = (each.dependencies for each in stage.states)
    own = Provenance(seen.union(identity.declared, *of_states), needs_layout=needs_layout)
    earlier = (
        replace(parent.provenance, warnings=()) if parent.is_cache else parent.provenance
        for parent in stage.upstream.values()
    )
    whole = Provenance.of([own, *earlier])
    return replace(whole, blocker=whole.blocker or cache.checker.changed(whole.dependencies))


def _outputs(
    stage: TrackedStage, reports: Mapping[TaskAssignment, Message], shared: Provenance
) -> dict[TaskAssignment, CachedResult]:
    tracker, outputs = stage.identity.tracker, {}
    computed = sum(not assignment.sources for assignment in reports)
    earlier_seconds = 0.0
    for parent in set(stage.upstream.values()) if computed else ():
        earlier_seconds += parent.unclaimed_seconds / computed
        parent.unclaimed_seconds = 0.0
    for assignment, report in reports.items():
        if sources := assignment.sources:
            output = CachedResult(
                Provenance.of([shared, *(source.provenance for source in sources)]),
                sum(source.seconds for source in sources),
                [update for source in sources for update in source.task_updates],
                all(source.is_exact for source in sources),
            )
        else:
            warnings = (*_warnings_of_caches(stage, assignment), *report["warnings"])
            warned = [Provenance(warnings=warnings)] if warnings else []
            output = CachedResult(
                Provenance.of([shared, *warned]),
                report["seconds"] + earlier_seconds,
                [AccumulatorUpdates(tracker.ids, report["updates"])]
                if tracker and report["updates"]
                else (),
                _is_exact(stage, report),
                results=[report["result"]] if stage.action and assignment.key else None,
            )
        copy = report.get("copy")
        outputs[assignment] = replace(output, rows=FileSummary(*copy)) if copy else output
    return outputs


def _warnings_of_caches(stage: TrackedStage, assignment: TaskAssignment) -> Iterator[str]:
    """A task's result outlasts a cache's other partitions, so it must not keep their warnings."""
    for position, part in stage.program.leaves(assignment.work.partition):
        parent = stage.upstream.get(position)
        if parent and parent.is_cache and (output := parent.outputs.get(parent.assignments[part])):
            yield from output.provenance.warnings


def _is_exact(stage: TrackedStage, report: Message) -> bool:
    if isinstance(stage.action, Sum | Fold):
        return are_exact([pickle.loads(report["result"])])
    return bool(report.get("is_exact", True))


def _store(
    stage: TrackedStage,
    assignment: TaskAssignment,
    output: CachedResult,
    report: Message,
    cache: ResultCache,
) -> None:
    identity, key = stage.identity, assignment.key
    if not identity.follows_shuffle:
        # All the earlier stages that count are caches, which run again and count for themselves.
        output = replace(output, provenance=replace(output.provenance, task_updates={}))
    if (partitioned := report.get("partitioned")) and assignment.partitioned_key:
        file = replace(output, rows=FileSummary(*partitioned))
        cache.add(assignment.partitioned_key, file, "shuffle", stage.site)
        cache.add_history(assignment.partitioned_key, KEPT)
    if key and assignment.sources and output.rows:
        cache.add(key, output, "state", stage.site, _slot(stage, assignment.file))
    elif key and not assignment.sources:
        if is_kept := bool(output.rows or (output.results and is_worth_storing(output))):
            cache.add(key, output, "task", stage.site)
        if identity.reads_input:
            why_not = ONLY_PARTITIONED if partitioned else report.get("unkept", TOO_LARGE)
            cache.add_history(key, KEPT if is_kept else why_not)


def _slot(stage: TrackedStage, location: str | None) -> bytes:
    """Return the slot that allows only one state for this code and that file, or its folders."""
    if location:
        return key_of(stage.identity.code_key, location)
    files = (file for source in stage.identity.all_inputs for file in source.contents)
    return key_of(stage.identity.code_key, sorted({os.path.dirname(f.location) for f in files}))


def _parts_of_provenance(stage: TrackedStage) -> list[Provenance]:
    outputs = [stage.outputs[a] for a in stage.assignments if a in stage.outputs]
    parts = [output.provenance for output in outputs]
    parts += (stage.upstream[position].provenance for position in stage.identity.counting_caches)
    if not all(output.is_exact for output in outputs):
        parts.append(Provenance(needs_layout=True))
    if (tracker := stage.identity.tracker) and not stage.action:
        if stage.is_complete:
            parts.append(
                Provenance(task_updates={tracker.key: list(_task_updates(stage).values())})
            )
        else:
            parts.append(Provenance(blocker="it counts into accumulators, and ran only in part"))
    return parts


def _task_updates(stage: TrackedStage) -> dict[int, Sequence[AccumulatorUpdates]]:
    numbered = enumerate(map(stage.outputs.get, stage.assignments))
    return {task: output.task_updates for task, output in numbered if output}


def _note_cuts(stage: TrackedStage) -> None:
    if stage.cuts is None or not stage.is_complete:
        return
    if not all(output.is_exact for output in stage.outputs.values()):
        stage.cuts.forget()
    elif not stage.provenance.blocker:
        stage.cuts.note()
