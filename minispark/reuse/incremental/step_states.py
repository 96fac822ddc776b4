"""Finds and stores what the steps after a shuffle have made of each key, or of each row.

With such a state, a task runs those steps only on what changed input touches. The modules `groups`
and `rows` of `executor/incremental/` tell what that is. They check each key or row for itself, so a
state of any earlier input is safe to use if the code and its dependencies are the same.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import takewhile
from operator import or_
from typing import Literal

from ...plan import operators as op
from ...plan.actions import Apply, Consume, Fold, Top
from ...plan.program import ReadStored
from ...plan.purity import PURE, Effects, effects_of
from ...plan.stages import Stage
from ...plan.steps import Kind
from ...rpc import Message
from ...shuffle.blocks import FileSummary
from ...util.graph import reachable
from ..cache import ResultCache, blob_of
from ..entry import CachedResult, Provenance
from ..key_hash import key_of
from ..stage_key import StageKey

_FORMAT = 1
_KEEPING_KEYS = {kind.value for kind in (Kind.MAP_VALUES, Kind.FLAT_MAP_VALUES, Kind.AS_PAIR)}
_ONE_FOR_ONE = {kind.value for kind in op.ONE_FOR_ONE}
_WORDS = {
    "groups": ("keys", "they have rows in new, changed or removed input"),
    "rows": ("rows", "they are new or have changed"),
}
_WITHIN_A_PARTITION = op.Pipeline, op.Group, op.Join, op.Aggregate, ReadStored


class StepStates:
    """The states that one stage's tasks keep for one of its pipelines."""

    def __init__(
        self,
        stage: Stage,
        cache: ResultCache,
        kind: Literal["groups", "rows"],
        position: int,
        name: bytes,
        **fields: object,
    ) -> None:
        """`fields` are those of a task's state that only this `kind` has."""
        self._inputs = self._computed = 0
        """The number of keys or rows in the tasks that have run, and of those not reused."""
        self.why_unkept: str | None = None
        """The reason why a task has kept no state, and so computes all its rows."""
        self._cache = cache
        self._site = stage.site
        self._partitions = stage.plain_partitions
        self._kind, self._position, self._fields = kind, position, fields
        self._name = name
        note = cache.store.notes([name]).get(name, [0, 0])
        self._earlier_partitions: int = note[0]
        self._pace: float = note[1]
        keys = list(map(self._key, range(self._earlier_partitions)))
        found = cache.find(keys, [])
        self._earlier = {at: found[key].rows for at, key in enumerate(keys) if key in found}
        self.dependencies = Provenance.of(each.provenance for each in found.values()).dependencies

    @property
    def savings(self) -> str | None:
        """Words for the report, if the states have spared any work."""
        if not (reused := self._inputs - self._computed):
            return None
        inputs, reason = _WORDS[self._kind]
        rest = f"; the rest not, as {reason}" * bool(self._computed)
        return f"reused the results of {reused:,} of {self._inputs:,} {inputs}{rest}"

    def order(self, partition: int, path: str) -> tuple[str, int, Message]:
        """Return the kind, the position and the fields of a task's state."""
        # Each partition has a range of hash buckets, so few of the earlier ones overlap with it.
        first = partition * self._earlier_partitions // self._partitions
        end = -(-(partition + 1) * self._earlier_partitions // self._partitions)
        earlier = [self._earlier[at] for at in range(first, end) if at in self._earlier]
        fields = self._fields | {"pace": self._pace, "earlier": earlier, "path": path}
        return self._kind, self._position, fields

    def add(self, reports: Mapping[int, Message], provenance: Provenance) -> None:
        """Queue the new states, given what each partition's task has said about its own."""
        own = Provenance(provenance.dependencies)
        paces = [report["pace"] for report in reports.values() if "pace" in report]
        pace = sorted(paces)[len(paces) // 2] if paces else self._pace
        for partition, report in reports.items():
            if "unkept" in report:
                self.why_unkept = report["unkept"]
                continue
            self._inputs += report["inputs"]
            self._computed += report["computed"]
            rows = report["state"] and FileSummary(*report["state"])
            if rows and provenance.blocker:
                self._cache.store.discard([blob_of(rows)])
            elif rows:
                state = CachedResult(own, report["seconds"], rows=rows)
                key = self._key(partition)
                self._cache.add(key, state, self._kind, self._site, slot=key)
                self._cache.add_notes({self._name: [self._partitions, pace]})

    def _key(self, partition: int) -> bytes:
        return key_of(self._name, partition)


def group_states(stage: Stage, identity: StageKey, cache: ResultCache) -> StepStates | None:
    """Return None unless the stage has steps that can be run for some keys alone."""
    for position, (operator, parents) in enumerate(stage.program.entries):
        if isinstance(operator, op.Pipeline) and _groups_input(stage, identity, parents[0]):
            names = [name for name, _ in stage.calls[position]]
            runs = (takewhile(kinds.__contains__, names) for kinds in (_KEEPING_KEYS, _ONE_FOR_ONE))
            steps = max(map(list, runs), key=len)
            if set(steps) - {Kind.AS_PAIR.value} and cannot_tell(stage, identity):
                name = key_of("groups", _FORMAT, identity.code_at(position), folder_of(identity))
                fields = {"steps": len(steps), "is_one_for_one": set(steps) <= _ONE_FOR_ONE}
                return StepStates(stage, cache, "groups", parents[0], name, **fields)
    return None


def row_states(stage: Stage, identity: StageKey, cache: ResultCache) -> Iterator[StepStates]:
    """Yield the states of each pipeline whose steps can be run for some rows alone."""
    if not _has_steps_after_shuffle(stage, identity) or why_all_rows(stage, identity):
        return
    entries = stage.program.entries

    def parents(kind: type) -> list[int]:
        return [own[0] for operator, own in entries if isinstance(operator, kind)]

    # A task runs consecutive pipelines as one, at the position of the last. What lies further below
    # a `coalesce` is opened several times in one task.
    coalesced = [below for at in parents(op.Coalesce) for below in entries[at][1]]
    others = {*parents(op.Pipeline), *reachable(coalesced, lambda at: entries[at][1])}
    for position, (operator, _) in enumerate(entries):
        if isinstance(operator, op.Pipeline) and position not in others:
            name = key_of("rows", _FORMAT, identity.code_at(position), folder_of(identity))
            yield StepStates(stage, cache, "rows", position, name)


def why_all_rows(stage: Stage, identity: StageKey) -> str | None:
    """Return words on what keeps the steps after a shuffle from running only on changed rows."""
    if not _has_steps_after_shuffle(stage, identity):
        return None
    # The steps run ahead of the stage's end, which must not change what later rows hold.
    effects = _effects_of_sink(stage)
    return _could_tell(stage, identity, op.Coalesce) or effects.unknown or effects.mutates


def _has_steps_after_shuffle(stage: Stage, identity: StageKey) -> bool:
    calls = (
        name
        for (operator, _), own in zip(stage.program.entries, stage.calls, strict=True)
        if isinstance(operator, op.Pipeline)
        for name, _ in own
    )
    return (
        stage.program.compiled
        and not identity.reads_input
        and any(name != Kind.AS_PAIR.value for name in calls)
        and any(source.contents for source in identity.all_inputs)
    )


def _effects_of_sink(stage: Stage) -> Effects:
    match stage.action or stage.program.sink:
        case Fold(combiner):
            return effects_of(combiner.add, combiner.create)
        case Top(key=key):
            return effects_of(key)
        case Apply(function) | Consume(function):
            return effects_of(function)
        case op.Shuffle(effects=effects):
            return effects
    return PURE


def _groups_input(stage: Stage, identity: StageKey, position: int) -> bool:
    """Only the tasks that read input keep their keys when some of the input changes."""
    operator, parents = stage.program.entries[position]
    sides = [identity.upstream.get(parent) for parent in parents]
    return (
        isinstance(operator, op.Group)
        and all(side and isinstance(side.program.sink, op.Shuffle) for side in sides)
        and any(side and side.reads_input for side in sides)
        and any(source.contents for source in identity.all_inputs)
    )


def cannot_tell(stage: Stage, identity: StageKey) -> bool:
    """Whether the program cannot notice that calls are left out, or that their rows are copies."""
    return stage.program.compiled and not _could_tell(stage, identity)


def _could_tell(stage: Stage, identity: StageKey, *also_allowed: type) -> str | None:
    program, operators = stage.program, identity.operators
    effects = reduce(or_, (operator.effects for operator in operators))
    if why := stage.visibility.in_rows or effects.mutates:
        return why
    if effects.shares and isinstance(stage.action, Fold | Apply | Consume):
        return f"{effects.shares}, which the action could change"
    if identity.code.accumulators:
        return "it adds to an accumulator"
    if identity.declarations:
        return "it follows dependsOn()"
    if not program.drains:
        return "its action may stop early"
    readers = Counter(parent for _, parents in program.entries for parent in parents)
    allowed = *_WITHIN_A_PARTITION, *also_allowed
    if max(readers.values()) > 1 or not all(isinstance(each, allowed) for each in operators):
        return "it has a union, or reads one RDD twice"
    return None


def folder_of(identity: StageKey) -> list[str]:
    """Name the inputs in a way that stays the same when files and folders are added to them."""
    paths = ([file.location for file in source.contents] for source in identity.all_inputs)
    parts = ([path.split("/")[:-1] for path in each] for each in paths)
    return sorted("/".join(os.path.commonprefix(each)) for each in parts)  # noqa: RUF071
