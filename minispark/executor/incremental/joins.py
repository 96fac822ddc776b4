"""Resumes the by-key totals of a join from an earlier run, and joins only the rows that are new.

A task's *state* has its totals, and a hash of the streamed side's files that they cover. Each file
of a shuffle notes the key of the task that wrote it, so equal hashes mean equal rows. The fold goes
on where it stopped, and so gives the plain run's answer even for floats.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from time import perf_counter

from xxhash import xxh3_128_digest

from ...batch import Chunk, Stream, pieces
from ...plan.operators import Aggregate
from ...plan.program import Program, ReadStored
from ...shuffle.fetch import StoredFile
from ..operators.aggregate import aggregate
from ..task import Task
from .states import JoinState
from .storable import plain_column

# A state is read whole, and takes several times its size while it is folded on.
_SHARE_OF_MEMORY = 1 / 32


def run(
    task: Task, state: JoinState, program: Program, operator: Aggregate, joined: Stream
) -> Stream:
    """Yields the totals of `joined`, which must not have been started."""
    read = program.entries[state.streamed][0]
    assert isinstance(read, ReadStored)
    files, began = task.shuffled(read.stage), perf_counter()
    covered, seconds, starts = _earlier(state, files)
    task.streamed = read.stage, covered
    held: list[Chunk] | None = []
    room = int(task.memory * _SHARE_OF_MEMORY)
    for piece in pieces(aggregate(task, operator, joined, starts)):
        # A NaN or an object among the keys would not be equal to its stored copy.
        column = None if held is None else plain_column(piece)
        if held is not None and column is not None and (room := room - column.nbytes) >= 0:
            held.append(column)
        else:
            held = None
        yield piece
    seconds += perf_counter() - began
    head = [(len(files), _digest(files), seconds)]
    blocks = [head, *held] if held is not None and task.streams_as_planned else None
    state.write(blocks, {"files": len(files), "joined": len(files) - covered, "seconds": seconds})


def _earlier(state: JoinState, files: Sequence[StoredFile]) -> tuple[int, float, list[Chunk]]:
    """Returns the number of leading files that the stored totals cover, their time, and them."""
    if chunks := state.read():
        [(count, digest, seconds)], *totals = chunks
        if count <= len(files) and digest == _digest(files[:count]):
            return count, seconds, totals
    return 0, 0.0, []


def _digest(files: Sequence[StoredFile]) -> bytes:
    return xxh3_128_digest(b"".join(file.index.notes or os.urandom(16) for file in files))
