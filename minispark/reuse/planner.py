"""Computes each stage's keys, and rewrites its tasks to use the store before it first runs."""

from __future__ import annotations

import locale
import sys
import time
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import replace

from ..broadcast import outlasting_destroy
from ..plan.actions import Count
from ..plan.nodes import node_ids
from ..plan.operators import Scan, Shuffle
from ..plan.program import Program, Work
from ..plan.stages import Stage, finer_works
from ..serialization import Payload, pack
from ..settings import Settings
from ..tracking.content import ContentHasher
from ..tracking.dependencies import DependencyChecker
from ..tracking.static.fingerprint import fingerprint
from ..util.graph import parents_first, reachable
from .assignments import (
    TaskAssignment,
    assign,
    partitioned_keys,
    resume,
    resume_files,
    size_of,
    state_keys,
)
from .cache import ResultCache
from .incremental.join_states import JoinStates
from .incremental.split_points import SplitPoints
from .incremental.step_states import group_states, row_states, why_all_rows
from .input_key import InputKey, first_blocker
from .key_hash import key_of
from .stage_key import StageKey
from .store.store import Store
from .tracked_stage import TrackedStage

# One task merges the stored aggregates in memory, where they take several times their stored size.
_MERGED_SHARE_OF_MEMORY = 1 / 8
_MERGED_BYTES_IN_A_SECOND = 80e6
# Merging a stored byte is assumed to take at most this share of the time of computing a byte of
# input.
_MERGING_TO_COMPUTING = 0.5
_MOST_TIME_ADDED = 0.1
_NOTICEABLE = 0.2
# Raise this when a fix changes what a job computes or what may be reused. Every key then changes,
# so that no entry of the earlier rules is served, and eviction removes them in time.
_RULES_VERSION = 3
_DISTRUSTED = "reuse_mode=verify once found a stored result of this code wrong"
_OUTLIVES = "an earlier run still needed its rows after their input was deleted or rewritten"


class ReusePlanner:
    def __init__(
        self, store: Store, settings: Settings, env: Mapping[str, str], added_files: str
    ) -> None:
        assert settings.reuse is not None
        self._store = store
        self._reuse = settings.reuse
        self._cores = settings.master.cores
        self._most_merged_bytes = int(_MERGED_SHARE_OF_MEMORY * settings.executor_memory)
        self._contents = ContentHasher(store, settings.reuse.always_hash)
        self.cache = ResultCache(
            store, DependencyChecker(env, added_files, self._contents.digest_file)
        )
        self._environment = _environment(settings, env)
        self._inputs = weakref.WeakKeyDictionary[Scan, InputKey]()
        self._identities = weakref.WeakKeyDictionary[Stage, StageKey]()
        self._tracked = weakref.WeakKeyDictionary[Stage, TrackedStage]()
        self._packed = weakref.WeakKeyDictionary[Stage, Payload[Program]]()

    def refresh(self) -> None:
        """Forget the last check of files, modules and variables, so that they are checked again."""
        self.cache.checker.refresh()
        self._contents.save()
        for source in self._inputs.values():
            source.is_checked = False

    def identity(self, last: Stage, veto: str | None = None) -> StageKey:
        for stage in parents_first(last, _parents, self._identities):
            upstream = {at: self._identities[parent] for at, parent in stage.upstream.items()}
            identity = StageKey(
                stage, upstream, self._environment, self.input, veto if stage is last else None
            )
            if not identity.blocker:
                paths = [path for said in identity.declarations for path in said.files]
                identity.declared = self.cache.checker.declared(paths)
                blockers = {
                    _distrust_key(identity): _DISTRUSTED,
                    _outliving_key(identity): _OUTLIVES,
                }
                identity.blocker = next(map(blockers.get, self._store.notes(blockers)), None)
            self._identities[stage] = identity
        return self._identities[last]

    def track(self, last: Stage) -> TrackedStage:
        """Return the stage to run in place of `last`. Stages that store rows are rewritten once."""
        for stage in parents_first(last, _parents, self._tracked):
            upstream = {at: self._tracked[parent] for at, parent in stage.upstream.items()}
            self._tracked[stage] = self._new(stage, upstream)
        return self._tracked[last]

    def keep_runnable(self, stage: Stage) -> None:
        """Keep a skipped stage runnable, even if its broadcasts are destroyed, for later jobs."""
        tracked = self._tracked.get(stage)
        if tracked and tracked.is_complete:
            return
        self._packed[stage] = outlasting_destroy(stage.packed)
        if tracked:
            tracked.packed = self._packed[stage]

    def note_outliving(self, last: Stage) -> None:
        """Record the needed stages whose input is gone, so that later runs do not skip them."""
        identities = (self._identities[stage] for stage in reachable(last.parents, _parents))
        gone = [
            each for each in identities if not each.blocker and first_blocker(each.inputs.values())
        ]
        self._store.set_notes(dict.fromkeys(map(_outliving_key, gone), True))

    def preview(self, stage: Stage) -> TrackedStage:
        """Return the stage as it was rewritten, or as it would be."""
        return self._tracked.get(stage) or self._new(stage, {})

    def rewrite(self, stage: TrackedStage, is_merging: bool = False) -> None:
        identity = stage.identity
        if identity.blocker or first_blocker(identity.all_inputs):
            return
        if stage.action and not identity.reads_input:
            # Either all of its tasks are reusable or none, and the whole result is stored anyway.
            return
        try:
            self._assign(stage, is_merging)
        except OSError:  # The task that reads the file will say what is wrong with it.
            stage.cuts = None

    def merging(self, ran: TrackedStage) -> TrackedStage | None:
        """Return a stage that merges a stage's new aggregates into rolling states.

        Return None if that would slow this run much. The next run then merges them while it reads
        its new input.
        """
        fresh = [p for a, p in ran.outputs.items() if p.rows and not a.sources]
        spent = sum(output.seconds for output in fresh)
        parsed = ran.program.offload.input_bytes * len(fresh) / max(ran.program.offload.tasks, 1)
        speed = max(_MERGED_BYTES_IN_A_SECOND, parsed / (_MERGING_TO_COMPUTING * spent or 1))
        worth, needed = _MOST_TIME_ADDED * spent / self._cores, size_of(fresh) / speed
        if not ran.identity.may_merge or ran.provenance.blocker or not _NOTICEABLE < needed < worth:
            return None
        program = replace(ran.program, sink=pack(Count()))
        usual = ran.replaced(
            id=next(node_ids),
            program=program,
            packed=pack(program),
            action=None,
        )
        stage = TrackedStage(usual, ran.upstream, ran.identity, self._store, self._reuse.size)
        self.rewrite(stage, is_merging=True)
        stage.cuts = None
        stage.assign([task for task in stage.assignments if task.sources and task.key])
        return stage if stage.assignments else None

    def distrust(self, last: StageKey) -> None:
        identities = reachable([last], lambda each: each.upstream.values())
        for identity in identities:
            identity.blocker = _DISTRUSTED
        self._store.set_notes(dict.fromkeys(map(_distrust_key, identities), True))

    def _new(self, stage: Stage, upstream: Mapping[int, TrackedStage]) -> TrackedStage:
        tracked = TrackedStage(stage, upstream, self.identity(stage), self._store, self._reuse.size)
        tracked.packed = self._packed.get(stage, stage.packed)
        identity = tracked.identity
        is_blocked = identity.blocker_of_rows or first_blocker(identity.all_inputs)
        if self._reuse.mode == "mer" and not is_blocked:
            given = stage, identity, self.cache
            first = group_states(*given) or JoinStates.of(*given)
            # A join that resumes its totals gives the steps after it only the new rows.
            later = () if isinstance(first, JoinStates) else row_states(*given)
            tracked.why_no_states = None if first else why_all_rows(stage, identity)
            tracked.states = [*filter(None, [first]), *later]
        if stage.action is None:
            self.rewrite(tracked)
        return tracked

    def _assign(self, stage: TrackedStage, is_merging: bool) -> None:
        plain = [Work(partition) for partition in range(stage.plain_partitions)]
        may_cut = not stage.visibility.anywhere
        # Even a small input gets the finer splits, which stay the same when files are added.
        finer = list(stage.finer or (finer_works(stage.program, stage.scans) if may_cut else ()))
        works, is_recut = finer or plain, bool(finer)
        if may_cut and self._reuse.mode == "mer":
            stage.cuts = SplitPoints(stage.identity, works, self._store)
            works = stage.cuts.follow_earlier_run()
            is_recut |= stage.cuts.differ
        # A file's own state regroups the merging, so it needs the same checks as other cuts do.
        files = stage.cuts.tasks_by_file() if stage.cuts and is_recut else {}
        assignments, are_exact = self._assignments(stage, works, files, is_merging)
        if not (is_recut and stage.visibility.has_totals):
            stage.assign(assignments)
            return
        # The scheduler's thread may need the fallback, and that thread cannot read the store.
        fallback, are_exact_too = self._assignments(stage, plain, {}, is_merging)
        if are_exact and are_exact_too:
            stage.assign(assignments, fallback)
        else:
            stage.assign(fallback)

    def _assignments(
        self, stage: TrackedStage, works: list[Work], files: Mapping[str, range], is_merging: bool
    ) -> tuple[list[TaskAssignment], bool]:
        """Return the assignments, and whether all the stored aggregates among them are exact."""
        identity, mode = stage.identity, self._reuse.mode
        keys = [identity.key_of_task(work.partition, work.split) for work in works]
        has_state = mode == "mer" and identity.may_merge and identity.reads_input
        states = state_keys(keys) if has_state and not stage.action else []
        for own in files.values() if states else ():
            states += state_keys(keys[own.start : own.stop])
        partitioned = partitioned_keys(keys, _partitioner(identity))
        wanted = [*keys, *states, *partitioned.values()]
        found = {} if mode == "verify" else self.cache.find(wanted, stage.refusals)
        assignments = [
            assign(work, key, partitioned.get(key), found)
            for work, key in zip(works, keys, strict=True)
        ]
        if stage.action and identity.counting_caches and keys and found.keys() >= set(keys):
            # Only a task that runs can make the scheduler run those caches.
            assignments[0] = assign(works[0], keys[0], None, {})
        if states:
            # The files' states can be merged side by side, and the next run joins them cheaply.
            is_by_file = is_merging and 2 * sum(map(len, files.values())) > len(works)
            merge = resume_files if is_by_file else resume
            assignments = merge(assignments, found, self._most_merged_bytes, files)
        if identity.reads_input and mode != "verify":
            computed = [(a.key, a.partitioned_key) for a in assignments if not a.sources]
            stage.histories |= self.cache.histories(key for own in computed for key in own if key)
        return assignments, all(output.is_exact for output in found.values())

    def input(self, scan: Scan) -> InputKey:
        if scan not in self._inputs:
            self._inputs[scan] = InputKey(scan, self._contents)
        return self._inputs[scan]


def _parents(stage: Stage) -> Iterable[Stage]:
    return stage.parents


def _partitioner(identity: StageKey) -> bytes | None:
    """Return the partitioner's digest if the stage's files are worth keeping as they are."""
    sink = identity.program.sink
    if isinstance(sink, Shuffle) and identity.reads_input and not identity.partial:
        return fingerprint(sink.partitioner).digest
    return None


def _outliving_key(identity: StageKey) -> bytes:
    return key_of("outlives", identity.content)


def _distrust_key(identity: StageKey) -> bytes:
    return key_of("distrusted", identity.code_key)


def _environment(settings: Settings, env: Mapping[str, str]) -> bytes:
    """Hash the settings that any function may depend on without asking for them."""
    implicit = ("PYTHONHASHSEED", "PYTHONUTF8", "PYTHONINTMAXSTRDIGITS", "TZ")
    return key_of(
        _RULES_VERSION,
        sys.implementation.name,
        tuple(sys.version_info),
        sys.flags.optimize,
        settings.compile_from_bytes is not None,
        [env.get(name) for name in implicit],
        locale.getencoding(),
        (time.tzname, time.timezone, time.altzone),
    )
