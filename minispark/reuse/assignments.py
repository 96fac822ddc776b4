"""Decides, for each task of a stage, whether its rows come from the store.

In IDE, a task whose key is stored is not computed. In MER, the aggregates of the leading tasks are
also merged into one rolling state, which the next run resumes. That state is the left fold that the
reducers would have made, so the answer is the same even where the order of merging matters.
Where merging is proved associative, each large file has a state too, so that a change to one file
does not cost the merging of all those after it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from ..plan.program import Work
from .cache import blob_of
from .entry import CachedResult
from .key_hash import key_of

_PARTITIONED_FORMAT = 1


@dataclass(frozen=True, eq=False)
class TaskAssignment:
    work: Work
    key: bytes | None = None
    """The key under which the task's output is stored."""
    sources: Sequence[CachedResult] = ()
    """The stored results that the task reads in place of computing."""
    stands_for: int = 1
    """The number of original tasks that this one replaces."""
    file: str | None = None
    """The input file, if the task makes the state of that file alone."""
    rows_key: bytes = b""
    """The key of the task's rows, whether or not they are stored."""
    partitioned_key: bytes | None = None
    """The key under which the task's file of a shuffle is stored."""
    is_partitioned: bool = False
    """Whether the source is such a file."""

    def move_sources(self, move: Callable[[str], str]) -> list[str]:
        """Read each stored file at the path that `move` gives for it, and return those paths.

        The work is changed in place, because the scheduler may already hold this assignment.
        """
        files = self.work.reused_files
        if isinstance(files, list):
            files[:] = [file._replace(name=move(file.name)) for file in files]
        return [file.name for file in files]


def state_keys(keys: Sequence[bytes]) -> list[bytes]:
    """Return the state keys of the first 2, 3, ... tasks.

    The last task may grow, so it has none.
    """
    return list(accumulate(keys[:-1], lambda state, key: key_of("state", state, key)))[1:]


def assign(
    work: Work, key: bytes, partitioned_key: bytes | None, found: Mapping[bytes, CachedResult]
) -> TaskAssignment:
    if partitioned_key and partitioned_key in found:
        reading = _from_store(work, [found[partitioned_key]])
        return replace(reading, rows_key=key, is_partitioned=True)
    task = _from_store(work, [found[key]]) if key in found else TaskAssignment(work, key)
    return replace(task, rows_key=key, partitioned_key=partitioned_key)


def partitioned_keys(keys: Sequence[bytes], partitioner: bytes | None) -> dict[bytes, bytes]:
    """Map the keys of tasks to those of their files of a shuffle, if it has such a partitioner."""
    if partitioner is None:
        return {}
    return {key: key_of("partitioned", _PARTITIONED_FORMAT, key, partitioner) for key in keys}


def resume(
    assignments: list[TaskAssignment],
    found: Mapping[bytes, CachedResult],
    most_bytes: int,
    files: Mapping[str, range],
) -> list[TaskAssignment]:
    """Put one task in place of the longest stored state and the stored tasks that follow it.

    The tasks of each of the `files` after that state are resumed from a state of their own first.
    """
    states = state_keys([assignment.rows_key for assignment in assignments])
    covered = max((count for count, key in enumerate(states, 2) if key in found), default=0)
    sources = [found[states[covered - 2]]] if covered else []
    rest = resume_files(assignments, found, most_bytes, files, covered)
    size, merged = size_of(sources), 0
    for assignment in rest[:-1]:
        size += size_of(assignment.sources)
        if not assignment.sources or size > most_bytes:
            break
        sources += assignment.sources
        covered += assignment.stands_for
        merged += 1
    if covered < 2:
        return rest
    key = states[covered - 2] if len(sources) > 1 else None
    head = replace(_from_store(assignments[0].work, sources), key=key, stands_for=covered)
    return [head, *rest[merged:]]


def resume_files(
    assignments: list[TaskAssignment],
    found: Mapping[bytes, CachedResult],
    most_bytes: int,
    files: Mapping[str, range],
    start: int = 0,
) -> list[TaskAssignment]:
    """Return the tasks from `start` on, with each file's own resumed. `files` has their places."""
    tasks = assignments[start:]
    for location, own in reversed(list(files.items())):
        if own.start >= start:
            head, *rest = resume(assignments[own.start : own.stop], found, most_bytes, {})
            head = replace(head, file=location) if head.stands_for > 1 else head
            tasks[own.start - start : own.stop - start] = head, *rest
    return tasks


def _from_store(work: Work, sources: Sequence[CachedResult]) -> TaskAssignment:
    files = [source.rows for source in sources if source.rows]
    return TaskAssignment(Work(work.partition, reused_files=files), sources=sources)


def size_of(outputs: Sequence[CachedResult]) -> int:
    return sum(blob_of(output.rows).size for output in outputs if output.rows)
