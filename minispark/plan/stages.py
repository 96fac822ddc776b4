"""Cuts a plan into stages wherever rows are stored."""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from ..closures import Payload, pack
from ..messages import Message
from . import operators as op
from .actions import Action, Apply, Take, Weigh
from .joins import whole, without_needless_shuffles
from .nodes import Node, highest_priority, node_ids
from .offload import Offload
from .program import Program, ReadSplit, ReadStored, Work


@dataclass(eq=False, repr=False)
class Stage:
    """The tasks between two stored points. One that stores rows has the id of its node."""

    id: int
    site: str
    partitions: int
    program: Program
    packed: Payload[Program]
    scans: Mapping[int, op.Scan]
    upstream: Mapping[int, Stage]
    """Like `scans`, keyed by position in the program."""
    action: Action | None = None
    calls: Sequence[tuple[tuple[str, str], ...]] = ()
    """Of each entry's node."""

    @property
    def parents(self) -> tuple[Stage, ...]:
        return tuple(self.upstream.values())

    @property
    def barrier(self) -> bool:
        return isinstance(self.program.sink, op.Cache) and self.program.sink.barrier

    @property
    def is_cache(self) -> bool:
        return isinstance(self.program.sink, op.Cache)

    def altered(self, **changes: Any) -> Stage:
        """A plain stage with these fields changed, whatever a subclass adds to this one."""
        return Stage(**{field.name: getattr(self, field.name) for field in fields(Stage)} | changes)

    def work(self, task: int) -> Work:
        return Work(task)

    def keeping(self, task: int) -> Message | None:
        """Where an attempt is to leave a copy of its rows for later runs, if anywhere."""
        return None

    def stands_after(self, task: int, report: Message) -> bool:
        """Sees each attempt's report. False if the stage has given all its tasks new work."""
        return True

    def needs(self, partition: int) -> Iterator[tuple[Stage, int | None]]:
        """The stored partitions that a task reads. None means all of that stage's."""
        if self.upstream and not (work := self.work(partition)).recalled:
            for position, part in self.program.leaves(work.partition):
                if parent := self.upstream.get(position):
                    yield parent, part if parent.is_cache and not parent.barrier else None


Run = Callable[[Stage], list[Any]]


class _Unweighed(Exception):
    def __init__(self, node: Node) -> None:
        self.node = node


class Planner:
    """Remembers the stage of each stored node, which lets later jobs skip it."""

    def __init__(self, compile_from_bytes: int | None, device: str = "auto") -> None:
        # Only compiled functions can go to a GPU, so asking for one compiles inputs of any size.
        is_eager = device == "gpu" and compile_from_bytes is not None
        self._compile_from_bytes = 0 if is_eager else compile_from_bytes
        self._device = device
        self._stages = weakref.WeakKeyDictionary[Node, Stage]()
        self._unpersisted = weakref.WeakSet[Node]()
        self._sizes = weakref.WeakKeyDictionary[Node, int]()
        self._lock = threading.Lock()

    def bypass(self, cache: Node) -> None:
        """From now on, plan as if this cache node were not there."""
        with self._lock:
            self._unpersisted.add(cache)

    def draft(self) -> Planner:
        """A planner that knows what this one has planned, and whose own plans are forgotten."""
        draft = Planner(self._compile_from_bytes, self._device)
        with self._lock:
            draft._stages.update(self._stages)
            draft._unpersisted.update(self._unpersisted)
        return draft

    def has_planned(self, stored: Node) -> bool:
        return stored in self._stages

    def plan(
        self, node: Node, action: Action, run: Run | None = None, any_layout: bool = False
    ) -> Stage:
        """The last stage of a job on a sealed node. Its ancestors hang from it.

        With `run`, the small side of a join may be computed first, to see how small it is.
        `any_layout` says that the caller does not care which partition a row is in.
        """
        packed = pack(action)
        pending: list[Node] = []
        while True:
            try:
                with self._lock:
                    while pending:
                        self._advance(pending, may_weigh=run is not None)
                    root = self._improved(node) if any_layout and run else node
                    if not (pending := self._unplanned(root)):
                        drains = not isinstance(action, Take | Apply)
                        stage = self._build(next(node_ids), node, root, packed, drains)
                        stage.action = action
                        return stage
            except _Unweighed as missing:
                if missing.node in self._stages and run:
                    [size] = run(self.plan(whole(missing.node), Weigh(missing.node.id)))
                    self._sizes[missing.node] = size
                else:
                    pending.append(missing.node)

    def _advance(self, pending: list[Node], may_weigh: bool) -> None:
        """Plan the last of these stored nodes, or add those that must be planned before it."""
        stored = pending[-1]
        if stored in self._stages:
            pending.pop()
            return
        assert isinstance(stored.operator, op.Stored)
        root = stored.parents[0]
        if may_weigh and not isinstance(stored.operator, op.Cache):
            root = self._improved(root)
        if earlier := self._unplanned(root):
            pending += earlier
        else:
            self._stages[stored] = self._build(stored.id, stored, root, stored.operator, True)

    def _improved(self, root: Node) -> Node:
        def size_of(stored: Node) -> int:
            if stored in self._unpersisted:
                return sys.maxsize
            if stored not in self._sizes:
                raise _Unweighed(stored)
            return self._sizes[stored]

        return without_needless_shuffles(root, size_of, self.has_planned)

    def _unplanned(self, root: Node) -> list[Node]:
        nodes = self._within_stage(root)
        return [n for n in nodes if isinstance(n.operator, op.Stored) and n not in self._stages]

    def _within_stage(self, root: Node) -> dict[Node, int]:
        """Each node from `root` back to the stage's inputs, with its position."""
        nodes = [self._effective(root)]
        positions = {nodes[0]: 0}
        for node in nodes:
            if not isinstance(node.operator, op.Stored):
                for parent in map(self._effective, node.parents):
                    if parent not in positions:
                        positions[parent] = len(nodes)
                        nodes.append(parent)
        return positions

    def _effective(self, node: Node) -> Node:
        while node in self._unpersisted:
            node = node.parents[0]
        return node

    def _build(
        self, id: int, last: Node, root: Node, sink: op.Stored | Payload[Action], drains: bool
    ) -> Stage:
        positions = self._within_stage(root)
        entries: list[tuple[op.Operator, tuple[int, ...]]] = []
        scans, upstream = {}, {}
        for node, position in positions.items():
            operator = node.operator
            if isinstance(operator, op.Scan):
                scans[position] = operator
                entries.append((ReadSplit(), ()))
            elif isinstance(operator, op.Stored):
                upstream[position] = self._stages[node]
                entries.append((ReadStored(node.id, operator), ()))
            else:
                parents = tuple(positions[self._effective(parent)] for parent in node.parents)
                entries.append((operator, parents))
        threshold = self._compile_from_bytes
        compiled = threshold is not None and root.weight.bytes >= threshold
        priority = highest_priority([last, *positions])
        offload = Offload(self._device, root.weight.bytes, root.partitions, priority)
        program = Program(tuple(entries), sink, compiled, threshold is not None, drains, offload)
        calls = [node.calls for node in positions]
        return Stage(
            id, last.site, root.partitions, program, pack(program), scans, upstream, calls=calls
        )
