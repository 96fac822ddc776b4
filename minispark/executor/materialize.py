"""Writes a task's rows to the reuse store, and reads them back.

The store can keep three things of a task:

- A *copy* of the rows on their way into the shuffle or the cache. It serves any number of reducers,
  and any other job that has the same rows. A cache's own file is such a copy.
- The *partitioned* file that it wrote for a shuffle, which a later run takes over as it is.
- The *states* of the work after a shuffle, which `incremental/` reads and writes.
"""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

from ..batch import Batch, Chunk, Stream, pieces
from ..plan.operators import Aggregate, Cache, Stored
from ..plan.program import Program
from ..ports import load
from ..rpc import Message
from ..serialization import dumps_rows
from ..shuffle import blocks
from ..util.fs import private_opener
from . import stage_output
from .exactness import has_exact_values
from .operators import actions
from .operators.aggregate import merged_in_memory
from .task import Task

# This is the cost rule. A small copy is always kept. A larger one must save a second of computing
# for every so many bytes, and writing it must add little to the run.
SMALL_BYTES = 256 << 10
BYTES_FOR_EACH_SECOND = 64 << 20
_MOST_TIME_ADDED = 0.15
_USUAL_COMPACTION = 4
_BYTES_IN_A_SECOND = 1 << 30
"""No file is written faster than this."""

# These say why a task's rows were not kept. The store remembers them, so they must not change.
TOO_LARGE, TOO_SLOW, OVER_THE_CAP, UNWRITABLE = "large", "slow", "cap", "unwritable"


class CacheReadError(BaseException):
    """A copy cannot be read. It is not an `Exception`, so that the user's handlers let it pass."""


def pays_for_space(size: int, seconds: float) -> bool:
    return size <= max(SMALL_BYTES, BYTES_FOR_EACH_SECOND * seconds)


@dataclass
class StoredRows:
    """Ends a task of a stage that stores rows, with the help of the reuse store."""

    path: str | None
    """The place for a copy, if one is wanted."""
    partitioned_path: str | None
    limit: int
    always: bool
    """If set, the cost rule does not apply to the copy."""
    rows_key: bytes
    """A key of the rows, which a shuffle's file notes for its readers."""
    is_partitioned: bool
    """Whether the reused file is a partitioned one."""

    def write(
        self,
        task: Task,
        program: Program,
        stream: Stream,
        reused: Sequence[Sequence[Any]],
        name: str,
    ) -> Message:
        """Stores the stream's rows, or those of the `reused` files, and returns the report."""
        sink, began = program.sink, perf_counter()
        files = [CachedFile(blocks.FileSummary(*summary)) for summary in reused]
        is_cache = isinstance(sink, Cache)
        if len(files) == 1 and (is_cache or self.is_partitioned):  # noqa: SIM102
            if summary := files[0].take_over(task, name):
                return {"summary": summary}
        copy = _Copy(program, None if is_cache else self.path, self.limit, self.always)
        stream = _read(task, program, files, copy) if files else copy.of(stream)
        if not isinstance(sink, Stored):  # The task runs only to merge its files into one.
            result = dumps_rows(actions.run(task, sink.load(), stream))
            return {"result": result, "is_exact": copy.is_exact} | _reported(copy.outcome)
        output_path = self.path if is_cache else self.partitioned_path
        writer = _CompactWriter if output_path else blocks.BlockWriter
        notes = b"" if is_cache else self.rows_key
        summary = stage_output.store(task, sink, stream, name, writer, notes)
        report = {"summary": summary, "is_exact": copy.is_exact}
        kept = copy.outcome
        # Partitioning a small copy again costs no more than taking over a file.
        is_useful = isinstance(kept, str) or _size(summary) > SMALL_BYTES
        if output_path and (is_cache or (is_useful and kept != TOO_LARGE)):
            output = self._keep(task, summary, output_path, perf_counter() - began)
            if is_cache:
                kept = output
            elif not isinstance(output, str):
                report["partitioned"] = output
        return report | _reported(kept)

    def _keep(
        self, task: Task, summary: blocks.FileSummary, path: str, seconds: float
    ) -> blocks.FileSummary | str:
        """Gives the store the task's own file, or returns the reason why not."""
        size, own = _size(summary), os.path.join(task.folder, summary.name)
        if size > self.limit:
            return OVER_THE_CAP
        if not pays_for_space(size, seconds):
            return TOO_LARGE
        try:
            index = blocks.read_index(partial(blocks.read_range, own), summary)
            if path == self.partitioned_path and _has_attachments(index, summary):
                return UNWRITABLE
            os.chmod(own, 0o600)
            if not _link(own, path):
                if is_slow(size, size / _BYTES_IN_A_SECOND, seconds):
                    return TOO_SLOW
                _copy(own, path)
        except OSError:
            return UNWRITABLE
        return summary._replace(name=path)


class _Copy:
    def __init__(self, program: Program, path: str | None, limit: int, always: bool) -> None:
        """With no `path`, nothing is written."""
        self.outcome: blocks.FileSummary | str | None = None
        """The copy, or the reason why there is none though one was wanted."""
        self.is_exact = True
        """Whether no total among the rows could have been rounded."""
        root = program.entries[0][0]
        self._has_totals = isinstance(root, Aggregate) and root.partial
        self._path = path
        self._limit = limit
        self._always = always

    def of(self, stream: Stream) -> Stream:
        """Yields the same rows, and writes them to the copy for as long as that pays."""
        computing = writing = 0.0
        held = 0
        with NewFile(self._path) as file:
            began = perf_counter()
            for piece in pieces(stream):
                computed = perf_counter()
                self.is_exact = self.is_exact and (not self._has_totals or has_exact_values(piece))
                computing += computed - began
                if self._path and not self.outcome:
                    # Where even the quickest writing would not pay, it is not tried.
                    held += getattr(piece, "nbytes", 0)
                    least = held // _USUAL_COMPACTION, held / _BYTES_IN_A_SECOND
                    if not self._always and is_slow(*least, computing):
                        self.outcome = TOO_SLOW
                    else:
                        size = file.write(piece)
                        writing += perf_counter() - computed
                        self.outcome = self._why_not(size, computing, writing)
                    if self.outcome:
                        file.abandon()
                yield piece
                began = perf_counter()
            if self._path and not self.outcome:
                self.outcome = file.finish() or UNWRITABLE

    def _why_not(self, size: int, computing: float, writing: float) -> str | None:
        if size > self._limit:
            return OVER_THE_CAP
        if self._always:
            return None
        if not pays_for_space(size, computing):
            return TOO_LARGE
        return TOO_SLOW if is_slow(size, writing, computing) else None


def is_slow(size: int, writing: float, computing: float) -> bool:
    return size > SMALL_BYTES and writing > _MOST_TIME_ADDED * computing


class _CompactWriter(blocks.BlockWriter):
    def write(self, partition: int, content: Batch | blocks.Pairs | list[Any]) -> blocks.Block:
        if isinstance(content, Batch) and content.is_columnar:
            content = load("minispark.executor.compact:compact")(content)
        return super().write(partition, content)


class NewFile:
    """A block file that ends up complete or absent. An unwritable store never fails a task."""

    def __init__(self, path: str | None) -> None:
        self._path = path or ""
        self._writer: blocks.BlockWriter | None = None
        self._open = contextlib.ExitStack()

    def __enter__(self) -> NewFile:
        with contextlib.suppress(OSError):  # An empty path raises OSError too.
            descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            self._writer = _CompactWriter(self._open.enter_context(open(descriptor, "wb", 0)))
        return self

    def write(self, piece: Batch | list[Any]) -> int:
        """Writes the rows, and returns the file's size so far."""
        try:
            if self._writer:
                self._writer.write(0, piece)
        except Exception:  # If the rows are at fault, the shuffle or the cache will say so.
            self.abandon()
        return self._writer.size if self._writer else 0

    def finish(self) -> blocks.FileSummary | None:
        with contextlib.suppress(OSError):
            if self._writer:
                summary, self._writer = self._writer.finish(self._path), None
                return summary
        return None

    def abandon(self) -> None:
        if self._writer:
            self._writer = None
            with contextlib.suppress(OSError):
                os.unlink(self._path)

    def __exit__(self, *exception: object) -> None:
        self.abandon()
        self._open.close()


def _read(task: Task, program: Program, files: Sequence[CachedFile], copy: _Copy) -> Stream:
    """Returns the rows of these copies. If several hold totals, they are merged into a new copy."""

    def rows() -> Stream:
        return (chunk for file in files for chunk in file.chunks())

    root = program.entries[0][0]
    if len(files) > 1 and isinstance(root, Aggregate):  # noqa: SIM102
        if (merged := merged_in_memory(task, root, rows())) is not None:
            return copy.of(iter(merged))
    return rows()


class CachedFile:
    def __init__(self, summary: blocks.FileSummary) -> None:
        self._summary = summary
        self._read = partial(blocks.read_range, summary.name)

    def chunks(self) -> Iterator[Chunk]:
        with _as_cache_read_error():
            index = blocks.read_index(self._read, self._summary)
        return map(self.load, index.blocks)

    def take_over(self, task: Task, name: str) -> blocks.FileSummary | None:
        """Makes this file the task's output, unless some of it cannot be checked."""
        path = os.path.join(task.folder, name)
        with _as_cache_read_error():
            index = blocks.read_index(self._read, self._summary)
            if _has_attachments(index, self._summary):
                return None
            # Later the input may be gone, and it would be too late to compute the rows instead.
            for block in index.blocks:
                blocks.read_bytes(self._read, block)
            if not _link(self._summary.name, path):
                _copy(self._summary.name, path)
        task.rows_written = sum(block.rows for block in index.blocks)
        return self._summary._replace(name=name)

    def raw(self, block: blocks.Block) -> blocks.Buffer:
        with _as_cache_read_error():
            return blocks.read_bytes(self._read, block)

    def load(self, block: blocks.Block) -> Batch | list[Any]:
        with _as_cache_read_error():
            return blocks.decode(self.raw(block), self)


def _reported(outcome: blocks.FileSummary | str | None) -> Message:
    return {"unkept" if isinstance(outcome, str) else "copy": outcome}


def _size(summary: blocks.FileSummary) -> int:
    return summary.index_offset + summary.index_length


def _has_attachments(index: blocks.Index, summary: blocks.FileSummary) -> bool:
    """Tells whether the file has blocks that only its rows know of, as a very large group has."""
    return sum(block.length for block in index.blocks) != summary.index_offset


def _link(source: str, target: str) -> bool:
    """Block files never change, so two folders of one file system can share them."""
    try:
        os.link(source, target)
    except OSError:
        return False
    return True


def _copy(source: str, target: str) -> None:
    try:
        with open(source, "rb") as old, open(target, "xb", opener=private_opener) as new:
            shutil.copyfileobj(old, new, 1 << 20)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(target)
        raise


@contextlib.contextmanager
def _as_cache_read_error() -> Iterator[None]:
    try:
        yield
    except Exception:  # The file is damaged or evicted, or names a class that no longer exists.
        raise CacheReadError from None
