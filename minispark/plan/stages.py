"""Cuts a plan into stages wherever rows are stored."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from ..rpc import Message
from ..serialization import Payload, pack
from ..util.graph import reachable
from . import operators as op
from .actions import Action, Apply, Take
from .nodes import Node, highest_priority, node_ids
from .offload import Offload
from .program import Program, ReadSplit, ReadStored, Work
from .visibility import Regroups, Result, Visibility

# Below both of these limits, the plain partitions are as quick as finer splits. An input of
# under two of the grid's smallest cells would even be cut less evenly.
_FEW_BYTES = 512 << 10
_FEW_TASKS = 128
# Each task traces its functions anew, so more tasks than this need more input to repay compiling.
_TASKS_AT_THRESHOLD = 1024


@dataclass(eq=False, repr=False)
class Stage:
    """The tasks between two stored nodes. A stage that stores rows has the id of its node."""

    id: int
    site: str
    partitions: int
    """The number of the stage's tasks."""
    plain_partitions: int
    """The number of partitions that the program knows of."""
    program: Program
    packed: Payload[Program]
    scans: Mapping[int, op.Scan]
    upstream: Mapping[int, Stage]
    """The stages that this one reads. Like `scans`, they are keyed by position in the program."""
    visibility: Visibility
    finer: Sequence[Work] = ()
    """Tasks that run in place of the plain partitions, where the program cannot tell."""
    action: Action | None = None
    calls: Sequence[tuple[tuple[str, str], ...]] = ()
    """The `Node.calls` of each entry of the program."""

    @property
    def parents(self) -> tuple[Stage, ...]:
        return tuple(self.upstream.values())

    @property
    def barrier(self) -> bool:
        return isinstance(self.program.sink, op.Cache) and self.program.sink.barrier

    @property
    def is_cache(self) -> bool:
        return isinstance(self.program.sink, op.Cache)

    @property
    def is_provisional(self) -> bool:
        """True if the stage restarts on the plain partitions when an aggregate could round."""
        return bool(self.finer) and self.visibility.has_totals

    @property
    def why_not_finer(self) -> str | None:
        """The way in which the program could notice finer splits, if those would be quicker."""
        size = self.program.offload.input_bytes
        has_finer = any(scan.finer_splits for scan in self.scans.values())
        is_worth_it = has_finer and repays_cutting(size, self.plain_partitions)
        return self.visibility.anywhere if is_worth_it else None

    def lineage(self) -> list[Stage]:
        """List this stage and all those before it, each once."""
        return reachable([self], lambda stage: stage.parents)

    def replaced(self, **changes: Any) -> Stage:
        """Return a plain `Stage` with these fields changed, even if this one is of a subclass."""
        return Stage(**{field.name: getattr(self, field.name) for field in fields(Stage)} | changes)

    def work(self, task: int) -> Work:
        return self.finer[task] if self.finer else Work(task)

    def copy_for_reuse(self, task: int) -> Message | None:
        """Tell where an attempt is to leave a copy of its rows for reuse, if anywhere."""
        return None

    def accept_report(self, task: int, report: Message) -> bool:
        """Take in an attempt's report. Return False if all the stage's tasks now have new work."""
        if report["kind"] == "inexact":
            self.finer, self.partitions = (), self.plain_partitions
        return bool(report["kind"] != "inexact")

    def is_quick(self, partition: int) -> bool:
        """Tell whether a task only passes on one file of the reuse store."""
        return len(self.work(partition).reused_files) == 1

    def needs(self, partition: int) -> Iterator[tuple[Stage, int | None]]:
        """Yield the stored partitions that a task reads. None means all of that stage's."""
        if self.upstream and not (work := self.work(partition)).reused_files:
            for position, part in self.program.leaves(work.partition):
                if parent := self.upstream.get(position):
                    yield parent, part if parent.is_cache and not parent.barrier else None


class Planner:
    """Builds stages. It remembers the stage of each stored node, so that later jobs can skip it."""

    def __init__(self, compile_from_bytes: int | None, device: str, regroups: Regroups) -> None:
        # Only compiled functions can go to a GPU, so asking for one compiles inputs of any size.
        is_eager = device == "gpu" and compile_from_bytes is not None
        self._compile_from_bytes = 0 if is_eager else compile_from_bytes
        self._device = device
        self._regroups = regroups
        self._stages = weakref.WeakKeyDictionary[Node, Stage]()
        self._lock = threading.Lock()

    def draft(self) -> Planner:
        """Return a planner that knows this one's stages, and whose own stages are not kept here."""
        draft = Planner(self._compile_from_bytes, self._device, self._regroups)
        with self._lock:
            draft._stages.update(self._stages)
        return draft

    def has_planned(self, stored: Node) -> bool:
        return stored in self._stages

    def plan(self, node: Node, result: Result) -> Stage:
        """Return the last stage of a job on a frozen node. The earlier stages are its ancestors."""
        with self._lock:
            last = _StageNodes(node.current())
            pending = self._unplanned(last)
            while pending:
                stored = pending[-1]
                if stored in self._stages:
                    pending.pop()
                    continue
                assert isinstance(stored.operator, op.Stored)
                stage_nodes = _StageNodes(stored.parents[0].current(below=stored))
                if earlier := self._unplanned(stage_nodes):
                    pending += earlier
                else:
                    self._stages[stored] = self._build(
                        stored.id, stored, stage_nodes, stored.operator
                    )
            return self._build(next(node_ids), node, last, result)

    def _unplanned(self, stage_nodes: _StageNodes) -> list[Node]:
        stored = (node for node in stage_nodes.nodes if isinstance(node.operator, op.Stored))
        return [node for node in stored if node not in self._stages]

    def _build(
        self, id: int, last: Node, stage_nodes: _StageNodes, sink: op.Stored | Result
    ) -> Stage:
        root = stage_nodes.nodes[0]
        entries: list[tuple[op.Operator, tuple[int, ...]]] = []
        scans, upstream = {}, {}
        for position, node in enumerate(stage_nodes.nodes):
            operator = node.operator
            if isinstance(operator, op.Scan):
                scans[position] = operator
                entries.append((ReadSplit(), ()))
            elif isinstance(operator, op.Stored):
                upstream[position] = self._stages[node]
                entries.append((ReadStored(node.id, operator), ()))
            else:
                entries.append((operator, stage_nodes.parents[position]))
        visibility = Visibility([operator for operator, _ in entries], sink, self._regroups)
        for position, (entry, parents) in enumerate(entries):
            if isinstance(entry, op.Join) and not visibility.sees_join_order:
                entries[position] = replace(entry, keeps_keys_together=False), parents
        action = sink.action if isinstance(sink, Result) else None
        threshold, size = self._compile_from_bytes, root.size.total
        priority = highest_priority([last, *stage_nodes.nodes])
        program = Program(
            tuple(entries),
            pack(sink.action) if isinstance(sink, Result) else sink,
            compiled=threshold is not None and size >= threshold,
            may_compile=threshold is not None,
            drains=not isinstance(action, Take | Apply),
            offload=Offload(self._device, size, root.partitions, priority),
        )
        is_worth_it = scans and program.drains and repays_cutting(size, root.partitions)
        finer = finer_works(program, scans) if is_worth_it and not visibility.anywhere else []
        if finer:
            program = replace(program, offload=replace(program.offload, tasks=len(finer)))
        if threshold and size * _TASKS_AT_THRESHOLD < threshold * program.offload.tasks:
            program = replace(program, compiled=False)
        return Stage(
            id,
            last.site,
            partitions=len(finer) or root.partitions,
            plain_partitions=root.partitions,
            program=program,
            packed=pack(program),
            scans=scans,
            upstream=upstream,
            visibility=visibility,
            finer=finer,
            action=action,
            calls=[node.calls for node in stage_nodes.nodes],
        )


class _StageNodes:
    """The nodes from a stage's last back to its inputs, and the positions of each one's parents."""

    def __init__(self, root: Node) -> None:
        self.nodes = [root]
        self.parents: list[tuple[int, ...]] = []
        positions = {root: 0}
        for node in self.nodes:
            is_input = isinstance(node.operator, op.Stored)
            parents = [] if is_input else [parent.current() for parent in node.parents]
            for parent in parents:
                if parent not in positions:
                    positions[parent] = len(self.nodes)
                    self.nodes.append(parent)
            self.parents.append(tuple(positions[parent] for parent in parents))


def repays_cutting(size: int, partitions: int) -> bool:
    return size > _FEW_BYTES or partitions > _FEW_TASKS


def finer_works(program: Program, scans: Mapping[int, op.Scan]) -> list[Work]:
    """List a stage's tasks on the finer splits of its sources. Each task reads one split."""
    if not any(scan.finer_splits for scan in scans.values()):
        return []
    works: list[Work] = []
    for partition in range(program.offload.tasks):
        [(position, index)] = program.leaves(partition)
        finer = scans[position].finer_splits
        if not finer:
            works.append(Work(partition))
        elif index == 0:
            works += (Work(partition + offset, split) for offset, split in finer)
    return works
