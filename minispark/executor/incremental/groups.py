"""Runs the steps that follow a grouping only on the keys whose values have changed.

Each file of a shuffle notes the key of the task that wrote it. A group's *signature* is a hash of
those of the files that have rows for it, in order. So the signature stays the same exactly if the
group's values do, whether other files were added, removed or rewritten. A task's *state* has a row
for each group: its key, its signature, and the rows that the steps made of it.

The driver has proved that the steps are pure. So whenever the rows do not fit this scheme, the
task may start again in the plain way.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from itertools import chain, groupby
from operator import itemgetter
from time import thread_time
from typing import NamedTuple

import numpy as np

from ...batch import Stream, pieces
from ...columnar.column import Column, ListColumn, NumberColumn, TupleColumn
from ...columnar.convert import to_column
from ...columnar.equality import as_pairs, group
from ...columnar.guards import Fallback
from ...columnar.indexes import Array, Index, batches
from ...columnar.sort import order_by_code
from ...columnar.union import concatenate
from ...plan.steps import Step
from ...resultiterable import ResultIterable
from .. import pipeline
from ..compact import end_to_end
from ..materialize import pays_for_space
from ..operators.column_buffer import WORKING_FACTOR
from ..row_steps import RowStepRunner, note
from ..shuffling import reading
from ..task import Task
from .signatures import mixed
from .states import GroupState
from .storable import OlderObjects, has_impure_methods, plain_column

_STATE_BLOCK_ROWS = 8192
_SAMPLE_VALUES = 8192
_PYTHON_MARGIN = 1.5
_PREFERS_PYTHON = "it was no quicker compiled in an earlier run"


class _Part(NamedTuple):
    """One block of a shuffle."""

    side: int
    source: Array
    """The key of the task that wrote it, as two words."""
    is_first: bool
    """Whether it is the first block of its file."""
    pairs: TupleColumn


def run(
    task: Task,
    state: GroupState,
    shuffles: Sequence[int],
    cogroup: bool,
    steps: Sequence[Step],
) -> Stream | None:
    """Returns the rows that the steps make of the groups, or None if this is not the way."""
    try:
        return _Run(task, state, shuffles, cogroup).rows(steps)
    except Fallback:
        return None


class _Run:
    def __init__(
        self, task: Task, state: GroupState, shuffles: Sequence[int], cogroup: bool
    ) -> None:
        self._task = task
        self._state = state
        self._cogroup = cogroup
        self._sides = len(shuffles)
        self._budget, self._used = task.budget(), 0
        self._parts = self._read(task, shuffles)
        self._earlier = self._earlier_state()

    def rows(self, steps: Sequence[Step]) -> Stream:
        keys, codes, earlier_codes = self._numbered()
        signatures = self._signatures(codes, len(keys))
        kept, kept_codes = self._unchanged(earlier_codes, signatures)
        is_stale = np.ones(len(keys), bool)
        is_stale[kept_codes] = False
        stale = np.flatnonzero(is_stale)
        groups, sizes = self._groups(keys, codes, is_stale)
        began = thread_time()
        made, rest = (
            self._held(steps, self._through(steps, groups, sizes)) if len(stale) else ([], None)
        )
        pace = (thread_time() - began) / max(int(sizes.sum()), 1)
        seconds = pace * sum(map(len, codes))
        size = sum(column.nbytes for column in made)
        if not kept and (rest or not pays_for_space(size, seconds)):
            return chain(made, rest or ())
        if rest:
            raise Fallback
        if len(stale):
            kept.append(self._new_state(keys.take(stale), signatures[:, stale], made))
        whole = concatenate(kept).take(np.argsort(np.concatenate([kept_codes, stale])))
        facts = {"inputs": len(keys), "computed": len(stale), "seconds": seconds, "pace": pace}
        if sizes.sum() <= _SAMPLE_VALUES or self._task.stage_cache.get(_PREFERS_PYTHON):
            del facts["pace"]
        self._state.write(whole.slices(_STATE_BLOCK_ROWS), facts)
        return (_made_rows(part) for part in whole.slices(_STATE_BLOCK_ROWS))

    def _read(self, task: Task, shuffles: Sequence[int]) -> list[_Part]:
        parts = []
        for side, stage in enumerate(shuffles):
            chunks = reading.reader(task, stage).chunks_by_file(task.partition)
            for file, of_file in groupby(chunks, itemgetter(0)):
                source = np.frombuffer(file.index.notes or os.urandom(16), np.uint64)
                for number, (_, chunk) in enumerate(of_file):
                    column = to_column(chunk)
                    pairs = None if column is None else as_pairs(column)
                    if pairs is None or has_impure_methods(pairs) or not self._fits(pairs):
                        raise Fallback
                    parts.append(_Part(side, source, number == 0, pairs))
        if not parts:
            raise Fallback
        return parts

    def _earlier_state(self) -> list[TupleColumn]:
        chunks = list(self._state.read())
        if not all(map(self._fits, chunks)):
            raise Fallback
        return chunks

    def _fits(self, column: Column) -> bool:
        self._used += WORKING_FACTOR * column.nbytes
        return not self._budget.is_exceeded_by(self._used)

    def _numbered(self) -> tuple[Column, list[Index], list[Index]]:
        """Returns the distinct keys, and the number of the key of each row and each earlier group.

        An earlier key that is gone has a number beyond the distinct keys.
        """
        now = [part.pairs.fields[0] for part in self._parts]
        columns = [*now, *(state.fields[0] for state in self._earlier)]
        every = end_to_end(columns)
        codes, firsts = group(every)
        each = np.split(codes, np.cumsum(list(map(len, columns)))[:-1])
        keys = every.take(firsts[firsts < sum(map(len, now))]).packed()
        return keys, each[: len(now)], each[len(now) :]

    def _signatures(self, codes: list[Index], count: int) -> Array:
        signatures = np.zeros((2, count), np.uint64)
        starts = [at for at, part in enumerate(self._parts) if part.is_first]
        for start, end in zip(starts, [*starts[1:], len(codes)], strict=True):
            # A number that repeats gets the same value each time, so a file counts once.
            own, part = np.concatenate(codes[start:end]), self._parts[start]
            for words, word in zip(signatures, part.source, strict=True):
                words[own] = mixed((words[own] + np.uint64(part.side)) ^ word)
        return signatures.view(np.int64)

    def _unchanged(self, codes: list[Index], signatures: Array) -> tuple[list[Column], Index]:
        """Returns the earlier groups that still hold, and their numbers."""
        kept: list[Column] = []
        numbers = [np.zeros(0, np.intp)]
        # The last place stands for the keys that are gone. Two states may have the same key.
        is_open = np.append(np.ones(signatures.shape[1], bool), False)
        for state, own in zip(self._earlier, codes, strict=True):
            holds = is_open.take(own, mode="clip")
            for words, earlier in zip(signatures, state.fields[1:3], strict=True):
                assert isinstance(earlier, NumberColumn)
                holds &= words.take(own, mode="clip") == earlier.data
            if holds.any():
                kept.append(state.where(holds))
                numbers.append(own[holds])
                is_open[numbers[-1]] = False
        return kept, np.concatenate(numbers)

    def _groups(self, keys: Column, codes: list[Index], is_stale: Array) -> tuple[Column, Index]:
        """Returns the groups of the stale keys, and the number of values in each."""
        places, count = np.cumsum(is_stale) - 1, int(np.count_nonzero(is_stale))
        sides = []
        for side in range(self._sides):
            own = [at for at, part in enumerate(self._parts) if part.side == side]
            values = end_to_end([self._parts[at].pairs.fields[1] for at in own])
            numbers = np.concatenate([np.zeros(0, np.intp), *(codes[at] for at in own)])
            wanted = np.flatnonzero(is_stale[numbers])
            order, lengths = order_by_code(places[numbers[wanted]], count)
            sides.append(ListColumn.of(values.take(wanted[order]), lengths, ResultIterable))
        self._parts = []
        groups = TupleColumn(
            [keys.where(is_stale), TupleColumn(sides) if self._cogroup else sides[0]]
        )
        return groups, np.add.reduce([side.lengths() for side in sides])

    def _through(self, steps: Sequence[Step], groups: Column, sizes: Index) -> Stream:
        """Applies the steps, in Python if that is about as quick as they were in an earlier run.

        Trying the compiled lane anew could cost as much as the few keys that have changed.
        """
        task, known = self._task, self._state.pace
        in_python = RowStepRunner(task, steps, [], None)
        if known and _PREFERS_PYTHON not in task.stage_cache and sizes.sum() > _SAMPLE_VALUES:
            count, began = int(np.searchsorted(sizes.cumsum(), _SAMPLE_VALUES)) + 1, thread_time()
            yield from pieces(in_python.run(groups.take(slice(count)).slices(count)))
            allowed = _PYTHON_MARGIN * known * sizes[:count].sum()
            task.stage_cache[_PREFERS_PYTHON] = thread_time() - began < allowed
            groups, sizes = groups.take(slice(count, None)), sizes[count:]
        stream: Stream = (groups.take(batch) for batch in batches(sizes))
        if task.stage_cache.get(_PREFERS_PYTHON):
            for step in steps:
                note(task, step, "python", _PREFERS_PYTHON)
            yield from in_python.run(stream)
        else:
            yield from pipeline.run(task, steps, stream, is_drained=True)

    def _held(self, steps: Sequence[Step], stream: Stream) -> tuple[list[Column], Stream | None]:
        """Returns the rows as columns, and the rest of the stream if some cannot be held so."""
        held: list[Column] = []
        captured = OlderObjects.captured_by(steps)
        for piece in (remaining := pieces(stream)):
            column = plain_column(piece, captured)
            if column is None or not self._fits(column):
                return held, chain([piece], remaining)
            held.append(column)
        return held, None

    def _new_state(self, keys: Column, signatures: Array, made: list[Column]) -> TupleColumn:
        rows = concatenate(made) if made else keys.take(slice(0))
        lengths = np.ones(len(keys), np.intp)
        if not self._state.is_one_for_one:
            # The steps keep the keys and their order.
            pairs = as_pairs(rows) if made else TupleColumn([rows])
            if pairs is None:
                raise Fallback
            owners = group(concatenate([keys, pairs.fields[0]]))[0][len(keys) :]
            lengths = np.bincount(owners, minlength=len(keys))
        words = map(NumberColumn, np.ascontiguousarray(signatures))
        return TupleColumn([keys, *words, ListColumn.of(rows, lengths)])


def _made_rows(state: Column) -> Column:
    lists = state.children[-1]
    assert isinstance(lists, ListColumn)
    return lists.flat()
