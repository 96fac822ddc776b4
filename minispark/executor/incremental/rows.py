"""Runs slow steps after a shuffle only on the rows that an earlier run did not give them.

A task's *state* has the signature of each input row, and the rows that the steps made of it. A
signature depends on nothing but the row's content. So this serves any kind of join, with changes
on either side, and a stage at any distance from the input.

The driver has proved that the steps are pure. So whenever the rows do not fit this scheme, or it
does not pay, the task goes on in the plain way.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, compress, islice, takewhile
from time import thread_time
from typing import Any

import numpy as np

from ...batch import SLICE_BYTES, Batch, Stream, flatten, pieces, rows_of
from ...columnar.column import Column, ConstantColumn, ListColumn
from ...columnar.convert import SharingRows, to_column
from ...columnar.guards import Fallback
from ...columnar.identity import holds_copies
from ...columnar.indexes import Array, Mask, batches
from ...columnar.union import concatenate, interleave
from ...plan.operators import ONE_FOR_ONE, Aggregate, Group, Join
from ...plan.steps import Kind, Step
from .. import pipeline
from ..materialize import NewFile, is_slow, pays_for_space
from ..operators.column_buffer import WORKING_FACTOR
from ..side_effects import sees_identities
from ..task import Reader, Task
from .known_rows import KnownRows, block_of
from .numbered_steps import numbered, on_numbered_rows, split_numbers, without_numbers
from .signatures import signatures_of
from .states import StepState
from .storable import OlderObjects, objects_in, values_of

# The steps are traced once for each batch of their input, so the batches grow to this size.
_BATCH_BYTES = 8 << 20
# A block has a bounded number of rows, in which a long row counts once for this many bytes.
_ROW_BYTES = 256
_NOTHING: Column = ConstantColumn(None, 0)

# These complete "all its rows are computed since ..." in the report.
_NO_SIGNATURE = "they hold objects other than plain data, or with methods that may keep state"
_NOT_PLAIN = "its results hold sets or other objects that do not fit in columns"
_SHARED = "its results share a list, a dict or a NaN; return a copy of it"
_TOO_LARGE = "its results are too large for the task's memory"
_TOO_QUICK = "its steps are too quick to repay storing their results"


@dataclass
class _Account:
    """What the states of one stage cost and save in an executor. One task may be too short."""

    size: int = 0
    spent: float = 0.0
    """The time of hashing rows and of writing the states."""
    worth: float = 0.0
    """The time that the steps would take on all the rows."""
    why_closed: str | None = None

    @property
    def pays(self) -> bool:
        return pays_for_space(self.size, self.worth) and not is_slow(
            self.size, self.spent, self.worth
        )


class _Unkept(Exception):
    """A batch's results cannot be kept. `rows` has them, if they need not be made again."""

    def __init__(self, reason: str, rows: Stream | None = None) -> None:
        self.reason = reason
        self.rows = rows


@dataclass(frozen=True)
class _Piece:
    """Some input rows."""

    given: Batch | list[Any]
    column: Column | None
    """The rows' values, if a column can hold them."""

    def only(self, is_wanted: Mask, older: OlderObjects) -> Batch | list[Any]:
        """Returns some of the rows, and notes the existing objects that the steps get with them."""
        if isinstance(self.given, Column):
            column = self.given.where(is_wanted)
            older.unsearched += objects_in(column)
            return column

        # These rows may share objects, so the functions must get those very objects.
        def objects() -> list[Any]:
            rows = list(compress(rows_of(self.given), is_wanted.tolist()))
            older.unsearched.append(rows)
            return rows

        if isinstance(self.given, SharingRows):
            return SharingRows(self.given.column.where(is_wanted), objects)
        return objects()


def run(
    task: Task,
    state: StepState,
    steps: Sequence[Step],
    stream: Stream,
    reader: Reader,
    plainly: Callable[[Stream], Stream],
) -> Stream:
    """Yields the rows that the steps make of the stream, as `plainly` would."""
    # The check that rows are pairs may warn, so it is left to run on all of them.
    own = list(takewhile(lambda step: step.kind is not Kind.AS_PAIR, steps))
    checks, unread = steps[len(own) :], _Batches(stream)
    account = task.stage_cache.setdefault(("account", id(reader), steps[0].site), _Account())
    if not account.why_closed and all(step.kind is Kind.AS_PAIR for step in checks):
        with NewFile(state.path) as file:
            made = _Run(task, state, own, reader, account, file).rows(unread)
            yield from pipeline.run(task, checks, made, True, reader)
    if account.why_closed:
        state.report = {"state": None, "unkept": account.why_closed}
    if rest := unread.rest():
        yield from plainly(rest)


class _Batches:
    """Hands out a stream in batches, each of which may be put back.

    The first is one piece, which is enough to learn that a state does not pay. The others grow.
    """

    def __init__(self, stream: Stream) -> None:
        self._pieces = filter(len, pieces(stream))
        self.put_back: list[Batch | list[Any]] = []

    def __iter__(self) -> Iterator[list[Batch | list[Any]]]:
        batch, size, limit = [], 0, 0
        for piece in self._pieces:
            batch.append(piece)
            column = piece.column if isinstance(piece, SharingRows) else piece
            if (size := size + getattr(column, "nbytes", SLICE_BYTES)) >= limit:
                yield batch
                batch, size, limit = [], 0, min(4 * size, _BATCH_BYTES)
        if batch:
            yield batch

    def rest(self) -> Stream | None:
        held = self.put_back or list(islice(self._pieces, 1))
        return chain(held, self._pieces) if held else None


class _Run:
    def __init__(
        self,
        task: Task,
        state: StepState,
        steps: Sequence[Step],
        reader: Reader,
        account: _Account,
        file: NewFile,
    ) -> None:
        self._task = task
        self._state = state
        self._steps = steps
        self._is_numbered = not {step.kind for step in steps} <= ONE_FOR_ONE
        # A join or a grouping hands the rows on to more functions, for which None stands.
        self._reader = None if isinstance(reader, Join | Group) else reader
        self._account = account
        self._file = file
        self._captured = OlderObjects.captured_by(steps)
        self._known = KnownRows(state, task.budget())
        self._has_aliases = self._known.has_aliases
        """Whether the state may have copies of an object that was shared."""
        self._size = self._inputs = self._computed = 0
        self._computing = 0.0

    def rows(self, unread: _Batches) -> Stream:
        """Reads the batches to their end, or until the account is closed."""
        account = self._account
        for batch in unread:
            try:
                yield from self._of_batch(batch)
                account.why_closed, rest = None if account.pays else _TOO_QUICK, None
            except _Unkept as unkept:
                account.why_closed, rest = unkept.reason, unkept.rows
                unread.put_back = batch if rest is None else []
            if account.why_closed:
                yield from rest or ()
                return
        if self._inputs:
            seconds = self._computing + self._state.pace * (self._inputs - self._computed)
            facts = {"inputs": self._inputs, "computed": self._computed, "seconds": seconds}
            # The time of a few rows is mostly the fixed cost of their batches.
            pace = {"pace": seconds / self._inputs} if 2 * self._computed > self._inputs else {}
            self._state.report = facts | pace | {"state": self._file.finish()}

    def _of_batch(self, batch: list[Batch | list[Any]]) -> Stream:
        """Raises `_Unkept` before it yields a row, if at all."""
        began = thread_time()
        given = [_Piece(piece, to_column(piece)) for piece in batch]
        signatures = np.concatenate(list(map(self._signatures, given)), axis=1).view(np.int64)
        self._account.spent += thread_time() - began
        is_known, places = self._known.find(signatures)
        # A job that only counts may have stored copies, which this job's reader would notice.
        if len(places) and self._would_notice(self._known.made.flat(), self._has_aliases):
            raise _Unkept(_SHARED)
        older, masks = OlderObjects(), np.split(~is_known, np.cumsum(list(map(len, batch)))[:-1])
        new = [p.only(mask, older) for p, mask in zip(given, masks, strict=True) if mask.any()]
        made = self._made_of(new, older, is_whole=not len(places))
        self._inputs, self._computed = self._inputs + len(is_known), self._computed + len(made)
        self._account.worth += self._state.pace * len(places)
        for part, lists in _merged(is_known, self._known.made.take(places), made):
            self._store(block_of(signatures[:, part], lists, self._has_aliases))
            yield from filter(len, [lists.flat()])

    def _signatures(self, piece: _Piece) -> Array:
        # A grouping's state may or may not have run the pipeline's first steps, and the results of
        # a column's rows were not checked for sharing. A signature must tell these cases apart.
        seed = len(self._steps), isinstance(piece.given, Column)
        try:
            return signatures_of(piece.given, piece.column, seed)
        except Fallback:
            raise _Unkept(_NO_SIGNATURE) from None

    def _made_of(
        self, new: list[Batch | list[Any]], older: OlderObjects, is_whole: bool
    ) -> ListColumn:
        """Returns the list of rows that each row makes. `is_whole` says that none was known."""
        began, budget, used = thread_time(), self._task.budget(), self._known.used
        held, columns, owners = [], [_NOTHING], [np.zeros(0, np.intp)]
        for piece in (rest := filter(len, pieces(self._through_steps(new)))):
            held.append(piece)
            column, has_aliases = values_of(piece, self._captured, older)
            if self._is_numbered:
                numbers, column = split_numbers(column)
                owners.append(numbers)
            if column is None:
                reason = _NOT_PLAIN
            elif budget.is_exceeded_by(used := used + WORKING_FACTOR * column.nbytes):
                reason = _TOO_LARGE
            elif self._would_notice(column, has_aliases):
                reason = _SHARED
            else:
                # The compiled lane makes copies wherever this job's reader cannot notice them.
                may_be_copies = isinstance(piece, Column) and holds_copies(column)
                self._has_aliases |= has_aliases or (
                    may_be_copies and not self._would_notice(column, True)
                )
                columns.append(column)
                continue
            every = chain(held, rest)
            rows = map(without_numbers, every) if self._is_numbered else every
            raise _Unkept(reason, rows if is_whole else None)
        self._computing += (seconds := thread_time() - began)
        self._account.worth += seconds
        count = sum(map(len, new))
        sources = np.concatenate(owners) if self._is_numbered else np.arange(count)
        return ListColumn.of(concatenate(columns), np.bincount(sources, minlength=count))

    def _through_steps(self, new: list[Batch | list[Any]]) -> Stream:
        run_steps = partial(pipeline.run, self._task, is_drained=True, reader=self._reader)
        if not new or not self._is_numbered:
            yield from run_steps(self._steps, iter(new)) if new else ()
            return
        # The compiled lane would take the numbers for the keys of an aggregation.
        reader = None if isinstance(self._reader, Aggregate) else self._reader
        steps = list(map(on_numbered_rows, self._steps))
        try:
            yield from pieces(run_steps(steps, numbered(new), reader=reader))
            return
        except Exception as error:
            failure = error
        # The steps fail again, and now the error shows the user's own rows.
        deque(flatten(run_steps(self._steps, iter(new))), 0)
        raise failure

    def _would_notice(self, made: Column, has_aliases: bool) -> bool:
        """Tells whether the reader could tell these rows from the objects that they stand for."""
        return sees_identities(self._task, self._reader, made, has_aliases, False)

    def _store(self, block: Column) -> None:
        began = thread_time()
        size = self._file.write(block)
        self._account.size += size - self._size
        self._account.spent += thread_time() - began
        self._size = size


def _merged(
    is_known: Mask, known: ListColumn, made: ListColumn
) -> Iterator[tuple[slice, ListColumn]]:
    """Puts both kinds of list in their rows' order, a block at a time, as known ones may repeat."""
    sides = (is_known, known), (~is_known, made)
    sizes, places = np.empty((2, len(is_known)), np.intp)
    for mask, lists in sides:
        lengths = lists.lengths()
        sizes[mask] = lengths * (1 + lists.nbytes // (_ROW_BYTES * max(int(lengths.sum()), 1)))
        places[mask] = np.arange(len(lists))
    for part in batches(sizes):
        owns = ((np.flatnonzero(mask[part]), lists) for mask, lists in sides)
        block = interleave([(at, lists.take(places[part][at])) for at, lists in owns if len(at)])
        assert isinstance(block, ListColumn)
        yield part, block.packed()
