"""Explains a miss, by comparing a stage with the most similar one that has run before.

Nothing here decides what is reused.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from ..executor.materialize import OVER_THE_CAP, TOO_LARGE, TOO_SLOW, UNWRITABLE
from ..io.splits import FileSplit
from ..plan.operators import Relational
from ..util.format import counted
from .assignments import TaskAssignment
from .cache import KEPT, ONLY_PARTITIONED
from .input_key import InputKey
from .key_hash import key_of
from .stage_key import StageKey
from .store.store import Store
from .tracked_stage import TrackedStage

_REMEMBERED_RUNS = 8
_REMEMBERED_FILES = 2000
_STAGES_REMEMBERED_APART = 200
_NAMED_CHANGES = 3

FIRST_RUN = "this is the first run with this store"
_NEVER_RUN = "it has not run before"
_EVICTED = "the stored rows have been evicted or cleared; a larger reuse_size keeps more"
_COUNTS = "one task always runs, so that the cache before it counts into its accumulators"
_BROADCAST_IT = "; mark the unchanged side of its join with broadcast() to join only new files"
_NOT_KEPT = {
    ONLY_PARTITIONED: "the rows were kept for a shuffle with other partitions; "
    "name a number of partitions to keep it the same",
    TOO_LARGE: "the rows take too much space for the time that they would save, and are not kept; "
    "drop unused rows and fields sooner",
    TOO_SLOW: "storing the rows would take too long for the time that they would save; "
    "drop unused rows and fields sooner",
    OVER_THE_CAP: "the rows are larger than the whole store; raise reuse_size",
    UNWRITABLE: "the rows could not be written to the store; check that executors can write there",
}

_StageSummary = dict[str, Any]


@dataclass
class ThisRun:
    application: str
    is_first: bool
    """Whether the store was empty when the run began."""
    sites: dict[bytes, str] = field(default_factory=dict)
    """The call sites of the run's first stages, by their code keys."""


class MissExplainer:
    def __init__(
        self, identity: StageKey, store: Store, run: ThisRun, job: Collection[bytes]
    ) -> None:
        """`job` has the code keys of the stages that have run in the same job."""
        self._run = run
        self._job = job
        self._identity = identity
        self._store = store
        shape = [type(operator).__name__ for operator in identity.operators]
        self._key = key_of("sketches", run.application, shape, type(identity.program.sink).__name__)
        inputs = list(identity.inputs.values())
        # Each stage also has a note of its own, as a long program has more stages of one shape than
        # the shared note remembers.
        self._own_key = key_of("sketch", identity.code_key, [source.name for source in inputs])
        notes = store.notes([self._key, self._own_key])
        self._earlier: list[_StageSummary] = notes.get(self._key, [])
        self._own: list[_StageSummary] = notes.get(self._own_key, [])
        files = [content for source in inputs for content in source.contents.values()]
        self._now: _StageSummary = {
            "code": identity.code_key,
            "content": identity.content,
            "layout": identity.layout,
            "parts": {label: key_of(parts) for label, parts in identity.code.parts.items()},
            "lambdas": list(identity.code.lambdas),
            "names": [source.name for source in inputs],
            "inputs": [source.content for source in inputs],
            "earlier": [parent.content for parent in identity.upstream.values()],
            "files": None,
        }
        if len(files) <= _REMEMBERED_FILES:
            self._now["files"] = {c.file.location: [c.file.size, c.digest] for c in files}
        # A removed file makes no task of its own stage run, so the next stage has to name it.
        before = (p.all_inputs for p in identity.upstream.values() if p.reads_input)
        read = (c for each in before for source in each for c in source.contents.values())
        digests = {content.file.location: content.digest for content in read}
        self._now["files before"] = digests if len(digests) <= _REMEMBERED_FILES else None

    def remember(self) -> None:
        notes = {}
        if len(self._run.sites) < _STAGES_REMEMBERED_APART:
            self._run.sites[self._identity.code_key] = self._identity.site
            if self._own != [self._now]:
                notes[self._own_key] = [self._now]
        if self._earlier[:1] != [self._now]:
            others = [s for s in self._earlier if s["content"] != self._now["content"]]
            notes[self._key] = [self._now, *others][:_REMEMBERED_RUNS]
        self._store.set_notes(notes)

    def reason(self, stage: TrackedStage) -> str:
        """Return words that complete the sentence "not reused, as ...", for all that must run."""
        then = self._likest()
        refusal = stage.refusals[0] if stage.refusals else None
        change = self._change(then) if stage.histories or not refusal else refusal
        same_files = self._unchanged_files(then)
        causes = Counter[str]()
        for task in (task for task in stage.assignments if not task.sources):
            history = stage.histories.get(task.partitioned_key or b"") or stage.histories.get(
                task.rows_key
            )
            if history == KEPT and not refusal and _runs_for_a_cache(stage, task):
                causes[_COUNTS] += 1
            elif history == KEPT:
                causes[refusal or _EVICTED] += 1
            elif history:
                causes[_NOT_KEPT.get(history, _NOT_KEPT[UNWRITABLE])] += 1
            elif same_files and not refusal and self._reads_only(task, same_files):
                causes[self._cut_anew()] += 1
            else:
                causes[change] += 1
        if same_files and then and then["files"] != self._now["files"] and change not in causes:
            return "; and as ".join([change, *causes])
        if len(causes) < 2:
            return next(iter(causes), change)
        return "; and as ".join(f"{why} ({counted(n, 'task')})" for why, n in causes.most_common())

    def _likest(self) -> _StageSummary | None:
        alike = [then for then in self._versions() if self._has_same_input(then)]
        return max(alike, key=self._likeness, default=None)

    def _versions(self) -> list[_StageSummary]:
        """Other stages of this job, and other lines of this run, are no versions of this stage."""
        site = self._identity.site
        return self._own + [
            then
            for then in self._earlier
            if then["code"] == self._now["code"]
            or (then["code"] not in self._job and self._run.sites.get(then["code"], site) == site)
        ]

    def _has_same_input(self, then: _StageSummary) -> bool:
        now = self._now
        if then["content"] == now["content"] or then["names"] == now["names"]:
            return True
        return not (then["files"] or {}).keys().isdisjoint(now["files"] or ())

    def _change(self, then: _StageSummary | None) -> str:
        now = self._now
        if then is None:
            if self._run.is_first:
                return FIRST_RUN
            return "it has not run on this input before" if self._versions() else _NEVER_RUN
        if now["content"] == then["content"]:
            if now["layout"] != then["layout"]:
                return "it has other partitions than before"
            return "its rows were not worth their space, or have been evicted"
        changes = [
            f"{self._placed(label, then)} has changed"
            for label, digest in now["parts"].items()
            if then["parts"].get(label, digest) != digest
        ]
        if now["inputs"] != then["inputs"]:
            for source in self._identity.inputs.values():
                changes += _input_changes(source, then["files"])
            gone = (then["files"] or {}).keys() - now["files"].keys() if now["files"] else ()
            changes += _no_longer_read(gone)
        if not changes and now["earlier"] != then["earlier"]:
            files, earlier = now["files before"], then.get("files before") or {}
            is_same_code = now["code"] == then["code"]
            if is_same_code and files is not None and files.items() <= earlier.items():
                changes += _no_longer_read(earlier.keys() - files)
            if not changes and (is_same_code or not self._run.is_first):
                return "the stage before it has changed" + self._advice_on_join(then)
        if not changes and self._run.is_first:
            return FIRST_RUN
        if not changes and self._reads_otherwise(then):
            return "the columns, filters or options of its read have changed"
        more = len(changes) - _NAMED_CHANGES
        named = ", ".join(changes[:_NAMED_CHANGES]) + (f" and {more} more" if more > 0 else "")
        return named or "its code, its arguments or the Python that runs it have changed"

    def _advice_on_join(self, then: _StageSummary) -> str:
        queries = (each for each in self._identity.operators if isinstance(each, Relational))
        has_unchanged_side = not set(self._now["earlier"]).isdisjoint(then["earlier"])
        return _BROADCAST_IT * (has_unchanged_side and any(map(_joins_shuffles, queries)))

    def _placed(self, label: str, then: _StageSummary) -> str:
        """Add the line of a lambda that is new, since its name does not tell it from others."""
        lambdas = self._identity.code.lambdas
        new = [
            site for digest, site in lambdas.items() if digest not in then.get("lambdas", lambdas)
        ]
        is_named = label == "the code of <lambda>" and new
        return f"{label} at {' and '.join(dict.fromkeys(new))}" if is_named else label

    def _reads_otherwise(self, then: _StageSummary) -> bool:
        now = self._now
        return bool(now["files"] == then["files"] and now["inputs"] != then["inputs"])

    def _unchanged_files(self, then: _StageSummary | None) -> set[str]:
        """Return the files that the same code has read before."""
        if then is None or then["code"] != self._now["code"] or not then["files"]:
            return set()
        if self._reads_otherwise(then):
            return set()
        files = self._now["files"] or {}
        return {location for location, now in files.items() if then["files"].get(location) == now}

    def _reads_only(self, task: TaskAssignment, files: set[str]) -> bool:
        identity = self._identity
        for position, part in identity.program.leaves(task.work.partition):
            source = identity.inputs.get(position)
            split = source and (task.work.split or source.splits[part])
            if not isinstance(split, FileSplit):
                return False
            if not files.issuperset(piece.file.location for piece in split.pieces):
                return False
        return True

    def _cut_anew(self) -> str:
        if why := self._identity.visibility.anywhere:
            return (
                "unchanged files fall into other partitions than before, which the stage must "
                f"follow since {why}"
            )
        return "unchanged files are cut or packed into other tasks than before"

    def _likeness(self, then: _StageSummary) -> tuple[bool, bool, int]:
        shared = then["parts"].items() & self._now["parts"].items()
        return (
            then["content"] == self._now["content"],
            then["code"] == self._now["code"],
            len(shared),
        )


def _joins_shuffles(query: Relational) -> bool:
    """A query's name lists its steps. No side of a full join can be broadcast."""
    return not query.broadcast and " join" in query.name.replace("full join", "")


def _no_longer_read(locations: Iterable[str]) -> list[str]:
    return [
        f"{location} is {'no longer read' if os.path.exists(location) else 'gone'}"
        for location in sorted(locations)
    ]


def _runs_for_a_cache(stage: TrackedStage, task: TaskAssignment) -> bool:
    return bool(stage.action and stage.identity.counting_caches) and stage.tasks == [task]


def _input_changes(source: InputKey, before: dict[str, Any] | None) -> list[str]:
    if before is None or not source.contents:
        return [f"{source.name} has changed"]
    changes = []
    for file, content in source.contents.items():
        size, digest = before.get(file.location, (None, None))
        if size is None:
            changes.append(f"{file.location} is new")
        elif digest != content.digest:
            try:
                has_grown = size < file.size and content.span(0, size) == digest
            except OSError:
                has_grown = False
            changes.append(f"{file.location} has {'grown' if has_grown else 'changed'}")
    return changes
