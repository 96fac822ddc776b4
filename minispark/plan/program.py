"""The work of one stage, as a flat list that executors can run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..ports import Split
from ..serialization import Payload
from ..shuffle.blocks import FileSummary
from . import operators as op
from .actions import Action
from .offload import Offload


@dataclass(frozen=True)
class ReadSplit(op.Operator):
    """Stands for a `Scan`; the split comes with the task."""


@dataclass(frozen=True)
class ReadStored(op.Operator):
    """Reads what an earlier stage wrote."""

    stage: int
    written_by: op.Stored


_LEAVES = ReadSplit, ReadStored


@dataclass(frozen=True, eq=False)
class Work:
    """The work of one task. By default, the task computes that partition of its stage."""

    partition: int
    split: Split | None = None
    """A split to read in place of the partition's own."""
    reused_files: Sequence[FileSummary] = ()
    """Files of the reuse store that hold the rows, so that nothing is computed."""


@dataclass(frozen=True)
class Program:
    """A stage's operators, each with the positions of its parents. The first gives the output."""

    entries: tuple[tuple[op.Operator, tuple[int, ...]], ...]
    sink: op.Stored | Payload[Action]
    compiled: bool
    """The driver chooses the lane, so that every attempt at a task writes the same bytes."""
    may_compile: bool
    """True if a loop that proves slow may be compiled, even though the input is small."""
    drains: bool
    """True if the sink reads every row, so that rows may be computed before they are asked for."""
    offload: Offload

    def is_drained(self, position: int) -> bool:
        """Tell whether every row of this entry is read before any result is made of them."""
        if position == 0:
            return self.drains
        readers = [operator for operator, parents in self.entries if position in parents]
        return all(isinstance(operator, op.Aggregate | op.Relational) for operator in readers)

    def inputs(self, position: int, partition: int) -> list[tuple[int, int]]:
        """List the (position, partition) pairs that one partition of an entry is made from."""
        operator, parents = self.entries[position]
        return [(parents[at], part) for at, part in operator.reads(partition, len(parents))]

    def parents_first(self) -> Iterator[int]:
        """Yield each position after those that it reads."""
        pending, done = [0], set[int]()
        while pending:
            waiting = [parent for parent in self.entries[pending[-1]][1] if parent not in done]
            if waiting:
                pending += reversed(waiting)
            elif (position := pending.pop()) not in done:
                done.add(position)
                yield position

    def leaves(self, partition: int) -> Iterator[tuple[int, int]]:
        """Yield the (position, partition) pairs that a task reads from splits and stages."""
        position, (operator, parents) = 0, self.entries[0]
        # Most programs are a plain chain, which this loop follows quickly.
        while len(parents) == 1 and type(operator).reads is op.Operator.reads:
            position, (operator, parents) = parents[0], self.entries[parents[0]]
        pending, seen = [(position, partition)], set()
        while pending:
            position, part = pending.pop()
            if isinstance(self.entries[position][0], _LEAVES):
                yield position, part
                continue
            for read in self.inputs(position, part):
                if read not in seen:
                    seen.add(read)
                    pending.append(read)
