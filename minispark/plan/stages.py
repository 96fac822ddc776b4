"""Cuts a plan into stages wherever rows are stored."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ..closures import Payload, pack
from . import operators as op
from .actions import Action
from .nodes import Node, node_ids
from .program import Program, ReadSplit, ReadStored


@dataclass(frozen=True, eq=False, repr=False)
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

    @property
    def parents(self) -> tuple[Stage, ...]:
        return tuple(self.upstream.values())

    @property
    def barrier(self) -> bool:
        return isinstance(self.program.sink, op.Cache) and self.program.sink.barrier

    @property
    def is_cache(self) -> bool:
        return isinstance(self.program.sink, op.Cache)

    def needs(self, partition: int) -> Iterator[tuple[Stage, int | None]]:
        """The stored partitions that a task reads. None means all of that stage's."""
        if self.upstream:
            for position, part in self.program.leaves(partition):
                if parent := self.upstream.get(position):
                    yield parent, part if parent.is_cache and not parent.barrier else None


class Planner:
    """Remembers the stage of each stored node, which lets later jobs skip it."""

    def __init__(self, compile_from_bytes: int | None) -> None:
        self._compile_from_bytes = compile_from_bytes
        self._stages = weakref.WeakKeyDictionary[Node, Stage]()
        self._unpersisted = weakref.WeakSet[Node]()
        self._lock = threading.Lock()

    def bypass(self, cache: Node) -> None:
        """From now on, plan as if this cache node were not there."""
        with self._lock:
            self._unpersisted.add(cache)

    def has_planned(self, stored: Node) -> bool:
        return stored in self._stages

    def plan(self, node: Node, action: Action) -> Stage:
        """The last stage of a job on a sealed node. Its ancestors hang from it."""
        packed = pack(action)
        with self._lock:
            pending = self._unplanned(node)
            while pending:
                stored = pending[-1]
                if stored in self._stages:
                    pending.pop()
                elif earlier := self._unplanned(stored.parents[0]):
                    pending += earlier
                else:
                    assert isinstance(stored.operator, op.Stored)
                    self._stages[stored] = self._build(
                        stored.id, stored.site, stored.parents[0], stored.operator
                    )
            return self._build(next(node_ids), node.site, node, packed)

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

    def _build(self, id: int, site: str, root: Node, sink: op.Stored | Payload[Action]) -> Stage:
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
        program = Program(tuple(entries), sink, compiled)
        return Stage(id, site, root.partitions, program, pack(program), scans, upstream)
