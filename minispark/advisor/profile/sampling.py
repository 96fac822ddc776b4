"""Replaces an input with a sample: the first rows of a few splits, spread over all of it."""

from __future__ import annotations

import copy
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...batch import Batch, Chunk, RangeBlock, TextBlock, rows_of
from ...io.filesystems.base import InputFile
from ...io.formats.framing import is_seekable_text
from ...io.formats.pickle_file import PickleSplit
from ...io.formats.whole_files import BinaryFilesSplit
from ...io.hadoop_splits import HadoopSource
from ...io.lines import RUN_BYTES
from ...io.splits import SMALL_CELL_BYTES, FileSplit
from ...io.streams import open_file
from ...plan.collections import Collection
from ...ports import ReadReport, Source, Split
from ..cost_model import tasks_of
from ..workload import TaskCountRule
from . import probes
from .input_size import WHOLE_BYTES, size_and_rows, spread
from .measurements import PIECES, SampledInput, SampleOptions
from .resource_usage import busy_seconds

_PIECE_BYTES = 32 << 10, 512 << 10
# A sample reports the real input's size, so that the planner chooses as it would for that. The size
# is capped, or the planner would make hundreds of tasks of the sample.
_MOST_REPORTED_BYTES = 200 << 20
_SAMPLE_SECONDS = 4.0
_FIRST_STEPS = 256, 16


@dataclass(frozen=True)
class SampleSplit:
    """Reads `take` rows of a split after `skip` rows, or fewer if they would exceed `seconds`."""

    split: Split
    name: str
    size: int
    skip: int = 0
    take: int | None = None
    """The number of rows to read, or None for all."""
    expected: int = 0
    seconds: float | None = None

    def read(self, report: ReadReport) -> Iterator[Chunk]:
        wanted = math.inf if self.take is None else self.take
        stops = [self.expected // step + 1 for step in _FIRST_STEPS] if self.seconds else []
        given, timed, spent = 0, 0, 0.0
        if self.take is not None:
            probes.shortened(self.name)
        for chunk in self._chunks(report):
            start, rows = 0, len(chunk)
            while start < rows and given < wanted:
                count = int(
                    min(rows - start, wanted - given, *(s - given for s in stops if s > given))
                )
                began, modules = busy_seconds(), len(sys.modules)
                probes.took(self.name, count)
                yield chunk if count == rows else _part(chunk, start, start + count)
                start, given = start + count, given + count
                if self.seconds and len(sys.modules) == modules:
                    timed, spent = timed + count, spent + busy_seconds() - began
                    # The first rows also pay for a function's set-up, so they alone do not set the
                    # pace.
                    if timed > stops[0] or spent > self.seconds:
                        wanted = min(wanted, given + int((self.seconds - spent) * timed / spent))
            if given >= wanted:
                probes.shortened(self.name)
                return

    def _chunks(self, report: ReadReport) -> Iterator[Batch | list[Any]]:
        """Yield the sample's rows, and discount the time spent on parsing unused rows."""
        began, position = busy_seconds(), 0
        end = math.inf if self.take is None else self.skip + self.take
        for lazy in self.split.read(report):
            chunk = lazy if isinstance(lazy, Batch | list) else list(lazy)
            rows = len(chunk)
            first, last = max(self.skip - position, 0), int(min(end - position, rows))
            position += rows
            probes.discount((busy_seconds() - began) * (1 - max(last - first, 0) / max(rows, 1)))
            if first < last:
                yield chunk if last - first == rows else _part(chunk, first, last)
            began = busy_seconds()


def _part(chunk: Batch | list[Any], start: int, end: int) -> Batch | list[Any]:
    """Slice a chunk into one of the same kind, so that the slice takes the same lane."""
    began = busy_seconds()
    part: Batch | list[Any]
    if isinstance(chunk, TextBlock):
        rest = chunk.data.split(b"\n", start)[-1] if start else chunk.data
        data = rest[: len(rest) - len(rest.split(b"\n", end - start)[-1])]
        part = TextBlock(data, [(chunk.files[0][0], len(data))])
    elif isinstance(chunk, RangeBlock):
        part = RangeBlock(chunk.numbers[start:end])
    elif isinstance(chunk, list):
        part = chunk[start:end]
    else:
        from ...io.types.arrow_batch import TableBlock

        if isinstance(chunk, TableBlock):
            part = TableBlock(chunk.table.slice(start, end - start), chunk.location)
        else:
            part = list(rows_of(chunk))[start:end]
    probes.discount(busy_seconds() - began)
    return part


class SampledSource:
    """A source that yields a sample of another source."""

    def __init__(
        self,
        source: Source,
        name: str,
        options: SampleOptions,
        saver: Callable[[InputFile], int | None],
        beyond: float,
    ) -> None:
        """`saver` gives the stage that wrote a file. `SampledInput` explains `beyond`."""
        self.source = source
        self._name = name
        self._options = options
        self._saver = saver
        self._beyond = beyond

    def __str__(self) -> str:
        return str(self.source)

    def splits(self) -> Sequence[Split]:
        return self._sample[1]

    @property
    def input(self) -> SampledInput:
        return self._sample[0]

    @property
    def scale(self) -> float:
        """The planned size of the input, as a multiple of its sample."""
        taken = sum(s.take or 0 for s in self.splits() if isinstance(s, SampleSplit))
        return self._beyond * (max(self.input.rows / taken, 1) if taken else 1)

    @property
    def gives_plain_data(self) -> bool:
        return getattr(self.source, "gives_plain_data", False)

    @property
    def has_finer_splits(self) -> bool:
        return isinstance(self.source, HadoopSource)

    @property
    def real_size(self) -> float:
        return sum(split.size for split in self._plain) * self._beyond

    def real_partitions(self, parallelism: int) -> int:
        """Return the partitions that the real program will see, given its `defaultParallelism`."""
        if not isinstance(self.source, HadoopSource):
            return tasks_of(self.input.cut, parallelism)
        real = copy.copy(self.source)
        real.parallelism = parallelism
        if real.min_partitions:
            real.min_partitions = tasks_of(following(real.min_partitions), parallelism)
        return len(real.splits())

    @cached_property
    def _plain(self) -> Sequence[Split]:
        return self.source.splits()

    def _finer(self) -> Sequence[tuple[int, Split]]:
        finer = getattr(self.source, "finer_splits", None)
        return finer(self._plain) if finer else ()

    @cached_property
    def _sample(self) -> tuple[SampledInput, Sequence[Split]]:
        real = self._plain
        # The finer splits offer more places to sample than the few partitions of a small input.
        on_grid = [split for _, split in self._finer()] or real
        cut = _cut_of(self.source, on_grid, self._beyond)
        pieces = [p for split in real if isinstance(split, FileSplit) for p in split.pieces]
        savers = [self._saver(piece.file) for piece in pieces]
        saver = None if None in savers else max(filter(None, savers), default=None)
        # The run's own saves are samples already, and schema inference must see all its input.
        if saver or self._name.startswith("inferSchema("):
            saved = sum(split.size for split in real)
            return SampledInput(self._name, saved, 0, len(real), cut, saver, self._beyond), real
        size, rows = size_and_rows(on_grid)
        limit = self._options.sample_bytes
        is_whole = self._name in self._options.whole
        seconds = _SAMPLE_SECONDS if limit is None and not is_whole else None
        if is_whole or size <= (limit or WHOLE_BYTES):
            each = int(rows / max(len(real), 1))
            seconds = seconds and seconds / max(len(real), 1)
            sample = [SampleSplit(s, self._name, s.size, 0, None, each, seconds) for s in real]
        else:
            sample = list(self._pieces(on_grid, size, rows, seconds))
        return SampledInput(self._name, size, rows, len(sample), cut, beyond=self._beyond), sample

    def _pieces(
        self, real: Sequence[Split], size: float, rows: float, seconds: float | None
    ) -> Iterator[SampleSplit]:
        """Make the last piece larger, to show a full batch's memory and any growth."""
        real = [split for split in real if split.size] or real
        count = min(len(real), PIECES) if isinstance(self.source, Collection) else PIECES
        if (limit := self._options.sample_bytes) is None:
            small = min(max(size / 100, _PIECE_BYTES[0]), _PIECE_BYTES[1])
            large = min(size / 6, RUN_BYTES)
        else:
            small = limit / (count + 1)
            large = 2 * small
        reported_size = int(
            min(sum(s.size for s in real) * self._beyond, _MOST_REPORTED_BYTES) / count
        )
        seconds = seconds and seconds / count
        skips: dict[int, int] = {}
        for piece, index in enumerate(spread(real, count)):
            take = math.ceil(rows / size * (large if piece == count - 1 else small))
            skip = skips.get(index, 0)
            skips[index] = skip + take
            yield SampleSplit(real[index], self._name, reported_size, skip, take, take, seconds)


def _cut_of(source: Source, splits: Sequence[Split], beyond: float) -> TaskCountRule:
    of_files = [split for split in splits if isinstance(split, FileSplit)]
    if not of_files:
        return following(len(splits))
    total = sum(split.size for split in splits) * beyond or 1
    whole = [s for s in of_files if len(s.pieces) == 1 and s.pieces[0].is_whole]
    largest = max(whole, key=lambda split: split.size, default=None)
    share = largest.size / total if largest and not _can_cut(largest) else 0
    if share and len(whole) == len(splits):
        return TaskCountRule(fixed=math.ceil(len(splits) * beyond), largest=share)
    # Each file needs at least one task, and the user may have asked for more partitions still.
    least = max(len(whole), getattr(source, "min_partitions", None) or 1)
    return TaskCountRule(total, least=least, largest=share)


def _can_cut(split: FileSplit) -> bool:
    """Return whether a split that is one whole file could be divided."""
    if parts := getattr(split, "parts", None):
        return len(parts[0].row_groups) > 1
    if isinstance(split, BinaryFilesSplit | PickleSplit) or split.size <= SMALL_CELL_BYTES:
        return False
    with open_file(split.pieces[0].file) as file:
        return is_seekable_text(file, getattr(split, "encoding", None))


def following(partitions: int) -> TaskCountRule:
    """Return the rule for the tasks of a stage that had this many partitions in the sample run."""
    if partitions and partitions % PIECES == 0:
        return TaskCountRule(multiple=partitions // PIECES)
    return TaskCountRule(fixed=max(partitions, 1))
