"""Reads the *states* that an earlier run has left for a task, and writes those for the next."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...batch import Batch
from ...rpc import Message
from ...shuffle.blocks import FileSummary
from ..materialize import CachedFile, CacheReadError, NewFile, pays_for_space


@dataclass
class StepState:
    """What some steps have made of each of their input rows. Each block is of use on its own."""

    pace: float
    """The seconds that the steps took for each value in an earlier run, or 0."""
    earlier: Sequence[Sequence[Any]]
    path: str
    report: Message | None = field(default=None, init=False)

    def read(self) -> Iterator[Any]:
        for summary in self.earlier:
            with contextlib.suppress(CacheReadError):  # Another run may have replaced it.
                yield from CachedFile(FileSummary(*summary)).chunks()

    def write(self, blocks: Iterable[Batch], facts: Message) -> None:
        self.report = facts | {"state": _write(self.path, blocks)}


@dataclass
class GroupState(StepState):
    """The state of the steps that follow a grouping, whose input rows are its groups."""

    steps: int
    is_one_for_one: bool
    """Whether the steps give one row for each group. If not, they keep its key."""


@dataclass
class JoinState:
    """The by-key totals that a task has made of a join."""

    streamed: int
    """The position in the program of the side that the join streams."""
    earlier: Sequence[Any] | None
    path: str
    report: Message | None = field(default=None, init=False)

    def read(self) -> list[Any]:
        with contextlib.suppress(CacheReadError):
            return list(CachedFile(FileSummary(*self.earlier)).chunks()) if self.earlier else []
        return []

    def write(self, blocks: Sequence[Any] | None, facts: Message) -> None:
        size = sum(getattr(block, "nbytes", 0) for block in blocks or ())
        is_kept = blocks and pays_for_space(size, facts["seconds"])
        self.report = facts | {"state": _write(self.path, blocks or ()) if is_kept else None}


_KINDS: dict[str, Any] = {"groups": GroupState, "rows": StepState, "join": JoinState}


def states_in(orders: Iterable[Sequence[Any]]) -> dict[tuple[str, int], StepState | JoinState]:
    """Returns the states that the driver has ordered, by kind and position in the program."""
    return {(kind, position): _KINDS[kind](**fields) for kind, position, fields in orders}


def _write(path: str, blocks: Iterable[Batch | list[Any]]) -> FileSummary | None:
    with NewFile(path) as file:
        for block in blocks:
            file.write(block)
        return file.finish()
