"""Finds and stores the by-key totals that a stage has made of a join with an unchanged side.

A join streams one side past the other, so its rows follow the streamed side's files in order. If
files are added to those, a task resumes its fold from the stored totals and joins only the new
rows. `executor/incremental/joins.py` checks that the files of a state still come first.
"""

from __future__ import annotations

from collections.abc import Mapping

from ...plan import operators as op
from ...plan.stages import Stage
from ...rpc import Message
from ...shuffle.blocks import FileSummary
from ...util.graph import reachable
from ..cache import ResultCache, blob_of
from ..entry import CachedResult, Provenance
from ..key_hash import key_of
from ..stage_key import StageKey
from .step_states import cannot_tell, folder_of

_FORMAT = 1


class JoinStates:
    """The states of one stage's tasks."""

    why_unkept = None

    def __init__(
        self, stage: Stage, identity: StageKey, cache: ResultCache, streamed: int, held: int
    ) -> None:
        """`streamed` and `held` are the positions of the join's sides in the program."""
        self._cache = cache
        self._site = stage.site
        self._streamed = streamed
        self._files = self._files_joined = 0
        below = reachable([held], lambda at: stage.program.entries[at][1])
        layouts = [identity.upstream[at].layout for at in below if at in identity.upstream]
        name = key_of("join", _FORMAT, identity.code_at(0), folder_of(identity))
        held_key = key_of(identity.content_at(held), layouts, stage.plain_partitions)
        self._slots = [key_of(name, partition) for partition in range(stage.plain_partitions)]
        self._keys = [key_of(slot, held_key) for slot in self._slots]
        self._earlier = cache.find(self._keys, [])
        provenances = (each.provenance for each in self._earlier.values())
        self.dependencies = Provenance.of(provenances).dependencies

    @staticmethod
    def of(stage: Stage, identity: StageKey, cache: ResultCache) -> JoinStates | None:
        """Return None unless the stage folds by key what row steps make of a streamed join."""
        entries = stage.program.entries
        if identity.partial is None:
            return None
        [position] = entries[0][1]
        while isinstance(entries[position][0], op.Pipeline):
            [position] = entries[position][1]
        join, sides = entries[position]
        if not isinstance(join, op.Join) or join.keeps_keys_together:
            return None
        streamed, held = sides[::-1] if join.left_is_smaller else sides
        source = identity.upstream.get(streamed)
        # The held side's rows that match nothing come last, and new rows may match them.
        kinds = "inner", "right" if join.left_is_smaller else "left"
        if (
            join.kind in kinds
            and source
            and source.reads_input
            and isinstance(source.program.sink, op.Shuffle)
            and cannot_tell(stage, identity)
        ):
            return JoinStates(stage, identity, cache, streamed, held)
        return None

    @property
    def savings(self) -> str | None:
        """Words for the report, if the states have spared any work."""
        if self._files_joined == self._files:
            return None
        return (
            f"resumed its totals, and joined the rows of {self._files_joined:,} of the "
            f"{self._files:,} tasks before it with the unchanged side"
        )

    def order(self, partition: int, path: str) -> tuple[str, int, Message]:
        earlier = self._earlier.get(self._keys[partition])
        state = {"streamed": self._streamed, "earlier": earlier and earlier.rows, "path": path}
        return "join", 0, state

    def add(self, reports: Mapping[int, Message], provenance: Provenance) -> None:
        """Queue the new states, given what each partition's task has said about its own."""
        for partition, report in reports.items():
            self._files = report["files"]
            self._files_joined = max(self._files_joined, report["joined"])
            rows = report["state"] and FileSummary(*report["state"])
            if rows and provenance.blocker:
                self._cache.store.discard([blob_of(rows)])
            elif rows:
                state = CachedResult(
                    Provenance(provenance.dependencies), report["seconds"], rows=rows
                )
                key, slot = self._keys[partition], self._slots[partition]
                self._cache.add(key, state, "join", self._site, slot=slot)
