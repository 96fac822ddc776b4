"""Finds and stores what the steps after a grouping have made of each key.

With that state, a task runs those steps only on the keys that changed input touches.
`executor/operators/incremental_group.py` tells which keys those are. It checks each key for itself,
so a state of any earlier input is safe to use if the code and its dependencies are the same.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping
from functools import reduce
from itertools import takewhile
from operator import or_

from ...plan import operators as op
from ...plan.actions import Apply, Consume, Fold
from ...plan.program import ReadStored
from ...plan.stages import Stage
from ...plan.steps import Kind
from ...rpc import Message
from ...shuffle.blocks import FileSummary
from ..cache import ResultCache, blob_of
from ..entry import CachedResult, Provenance
from ..key_hash import key_of
from ..stage_key import StageKey

_FORMAT = 1
_KEEPING_KEYS = {kind.value for kind in (Kind.MAP_VALUES, Kind.FLAT_MAP_VALUES, Kind.AS_PAIR)}
_ONE_FOR_ONE = {kind.value for kind in op.ONE_FOR_ONE}
_WITHIN_A_PARTITION = op.Pipeline, op.Group, op.Join, op.Aggregate, ReadStored


class GroupStates:
    """The states of one stage's tasks."""

    def __init__(
        self, stage: Stage, identity: StageKey, pipeline: int, cache: ResultCache, steps: int
    ) -> None:
        self._keys = self._keys_computed = 0
        """The number of groups in the tasks that have run, and of those that were not reused."""
        self._cache = cache
        self._site = stage.site
        self._partitions = stage.plain_partitions
        [self._position] = stage.program.entries[pipeline][1]
        self._steps = steps
        self._is_one_for_one = {name for name, _ in stage.calls[pipeline][:steps]} <= _ONE_FOR_ONE
        self._name = key_of("groups", _FORMAT, identity.code_at(pipeline), folder_of(identity))
        note = cache.store.notes([self._name]).get(self._name, [0, 0])
        self._earlier_partitions: int = note[0]
        self._pace: float = note[1]
        keys = list(map(self._key, range(self._earlier_partitions)))
        found = cache.find(keys, [])
        self._earlier = {at: found[key].rows for at, key in enumerate(keys) if key in found}
        self.dependencies = Provenance.of(each.provenance for each in found.values()).dependencies

    @staticmethod
    def of(stage: Stage, identity: StageKey, cache: ResultCache) -> GroupStates | None:
        """Return None unless the stage has steps that can be run for some keys alone."""
        entries = stage.program.entries
        for position, (operator, parents) in enumerate(entries):
            if isinstance(operator, op.Pipeline) and _groups_input(stage, identity, parents[0]):
                names = [name for name, _ in stage.calls[position]]
                runs = (
                    takewhile(kinds.__contains__, names) for kinds in (_KEEPING_KEYS, _ONE_FOR_ONE)
                )
                steps = max(map(list, runs), key=len)
                if set(steps) - {Kind.AS_PAIR.value} and cannot_tell(stage, identity):
                    return GroupStates(stage, identity, position, cache, len(steps))
        return None

    @property
    def savings(self) -> str | None:
        """Words for the report, if the states have spared any work."""
        if not (reused := self._keys - self._keys_computed):
            return None
        rest = "; the rest not, as their values have changed" * bool(self._keys_computed)
        return f"reused the results of {reused:,} of {self._keys:,} keys{rest}"

    def order(self, partition: int, path: str) -> Message:
        """Return the arguments of a task's `GroupState`."""
        # Each partition has a range of hash buckets, so few of the earlier ones overlap with it.
        first = partition * self._earlier_partitions // self._partitions
        end = -(-(partition + 1) * self._earlier_partitions // self._partitions)
        state = {
            "position": self._position,
            "steps": self._steps,
            "is_one_for_one": self._is_one_for_one,
            "seconds_for_each_value": self._pace,
            "earlier": [self._earlier[at] for at in range(first, end) if at in self._earlier],
            "path": path,
        }
        return {"groups": state}

    def add(self, reports: Mapping[int, Message], provenance: Provenance) -> None:
        """Queue the new states, given what each partition's task has said about its groups."""
        own = Provenance(provenance.dependencies)
        paces = [report["pace"] for report in reports.values() if "pace" in report]
        pace = sorted(paces)[len(paces) // 2] if paces else self._pace
        for partition, report in reports.items():
            self._keys += report["keys"]
            self._keys_computed += report["computed"]
            rows = report["state"] and FileSummary(*report["state"])
            if rows and provenance.blocker:
                self._cache.store.discard([blob_of(rows)])
            elif rows:
                state = CachedResult(own, report["seconds"], rows=rows)
                key = self._key(partition)
                self._cache.add(key, state, "groups", self._site, slot=key)
                self._cache.add_notes({self._name: [self._partitions, pace]})

    def _key(self, partition: int) -> bytes:
        return key_of(self._name, partition)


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
    program, operators = stage.program, identity.operators
    effects = reduce(or_, (operator.effects for operator in operators))
    readers = Counter(parent for _, parents in program.entries for parent in parents)
    may_change_rows = isinstance(stage.action, Fold | Apply | Consume)
    return (
        program.compiled
        and program.drains
        and all(isinstance(operator, _WITHIN_A_PARTITION) for operator in operators)
        and max(readers.values()) == 1
        and not (stage.visibility.in_rows or identity.code.accumulators or identity.declarations)
        and not (effects.mutates or (effects.shares and may_change_rows))
    )


def folder_of(identity: StageKey) -> list[str]:
    """Name the inputs in a way that stays the same when files and folders are added to them."""
    paths = ([file.location for file in source.contents] for source in identity.all_inputs)
    parts = ([path.split("/")[:-1] for path in each] for each in paths)
    return sorted("/".join(os.path.commonprefix(each)) for each in parts)  # noqa: RUF071
