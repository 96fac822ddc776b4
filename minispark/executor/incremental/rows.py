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
from itertools import chain, islice, takewhile
from time import thread_time
from typing import Any

import numpy as np

from ...batch import SLICE_BYTES, Batch, Stream, flatten, pieces, rows_of
from ...columnar.column import Column, ConstantColumn, ListColumn
from ...columnar.convert import SharingRows, to_column
from ...columnar.guards import Fallback, fall_back_if
from ...columnar.identity import holds_nan, holds_objects
from ...columnar.indexes import Mask, batches
from ...columnar.union import concatenate, interleave
from ...plan.operators import ONE_FOR_ONE, Group, Join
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
from .storable import CapturedObjects, may_hold_objects_of, values_of

# The steps are traced once for each batch of their input, so the batches grow to this size.
_BATCH_BYTES = 8 << 20
# A block has a bounded number of rows, in which a long row counts once for this many bytes.
_ROW_BYTES = 256
_NOTHING: Column = ConstantColumn(None, 0)


@dataclass
class _Account:
    """What the states of one stage cost and save in an executor. One task may be too short."""

    size: int = 0
    spent: float = 0.0
    """The time of hashing rows and of writing the states."""
    worth: float = 0.0
    """The time that the steps would take on all the rows."""
    is_closed: bool = False

    @property
    def pays(self) -> bool:
        return pays_for_space(self.size, self.worth) and not is_slow(
            self.size, self.spent, self.worth
        )


@dataclass(frozen=True)
class _Piece:
    """Some input rows."""

    given: Batch | list[Any]
    column: Column | None
    """The rows' values, if a column can hold them."""

    @property
    def values(self) -> Column | list[Any]:
        if self.column is None:
            return list(rows_of(self.given))
        # The column has lost which of the list's NaNs are one object.
        fall_back_if(isinstance(self.given, list) and holds_nan(self.column))
        return self.column

    @property
    def may_share(self) -> bool:
        """Whether these rows and others may hold the same mutable object."""
        return self.column is None or self.column is not self.given or holds_objects(self.column)

    def only(self, is_wanted: Mask) -> Batch | list[Any]:
        given, column = self.given, self.column
        if is_wanted.all():
            return given
        if isinstance(given, Column):
            return given.where(is_wanted)

        # These rows may share objects, so the functions must get those very objects.
        def objects() -> list[Any]:
            rows = list(rows_of(given))
            return [rows[at] for at in np.flatnonzero(is_wanted).tolist()]

        return SharingRows(column.where(is_wanted), objects) if column else objects()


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
    if not account.is_closed and all(step.kind is Kind.AS_PAIR for step in checks):
        with NewFile(state.path) as file:
            made = _Run(task, state, own, reader, account, file).rows(unread)
            yield from pipeline.run(task, checks, made, True, reader)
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
        self._reader = reader
        self._account = account
        self._file = file
        self._captured = CapturedObjects(steps)
        self._known = KnownRows(state, task.budget())
        self._has_aliases = self._known.has_aliases
        """Whether the state has copies of an object that several of the made rows shared."""
        self._size = self._inputs = self._computed = 0
        self._computing = 0.0

    def rows(self, unread: _Batches) -> Stream:
        """Reads the batches to their end, or until the account is closed."""
        account = self._account
        for batch in unread:
            try:
                yield from self._of_batch(batch)
            except Fallback:
                unread.put_back, account.is_closed = batch, True
            account.is_closed |= not account.pays
            if account.is_closed:
                return
        if self._inputs:
            seconds = self._computing + self._state.pace * (self._inputs - self._computed)
            facts = {"inputs": self._inputs, "computed": self._computed, "seconds": seconds}
            # The time of a few rows is mostly the fixed cost of their batches.
            pace = {"pace": seconds / self._inputs} if 2 * self._computed > self._inputs else {}
            self._state.report = facts | pace | {"state": self._file.finish()}

    def _of_batch(self, batch: list[Batch | list[Any]]) -> Stream:
        """Raises Fallback, before it yields a row, if the batch must be run in the plain way."""
        began = thread_time()
        given = [_Piece(piece, to_column(piece)) for piece in batch]
        # A grouping's state may or may not have run the first steps of the pipeline. The same row
        # then means something else, so the number of the steps that are left is hashed with it.
        own = [signatures_of(piece.values, seed=len(self._steps)) for piece in given]
        signatures = np.concatenate(own, axis=1).view(np.int64)
        self._account.spent += thread_time() - began
        is_known, places = self._known.find(signatures)
        # A job that only counts may have stored copies, which this job's reader would notice.
        fall_back_if(len(places) > 0 and self._shows_copies(self._known.made.flat(), given))
        masks = np.split(~is_known, np.cumsum(list(map(len, batch)))[:-1])
        new = [piece.only(mask) for piece, mask in zip(given, masks, strict=True) if mask.any()]
        made = self._made_of(new, given)
        if not isinstance(made, ListColumn):
            # The rows cannot be kept. If they are the whole batch's, they need not be made again.
            fall_back_if(len(places) > 0)
            self._account.is_closed = True
            yield from made
            return
        self._inputs, self._computed = self._inputs + len(is_known), self._computed + len(made)
        self._account.worth += self._state.pace * len(places)
        for part, lists in _merged(is_known, self._known.made.take(places), made):
            self._store(block_of(signatures[:, part], lists, self._has_aliases))
            yield from filter(len, [lists.flat()])

    def _made_of(self, new: list[Batch | list[Any]], given: list[_Piece]) -> ListColumn | Stream:
        """Returns the list of rows that each row makes, or just the rows if they cannot be kept."""
        began, budget, used = thread_time(), self._task.budget(), self._known.used
        held, columns, owners = [], [_NOTHING], [np.zeros(0, np.intp)]
        for piece in (rest := filter(len, pieces(self._through_steps(new)))):
            held.append(piece)
            column, has_aliases = values_of(piece, self._captured)
            self._has_aliases |= has_aliases
            if self._is_numbered:
                numbers, column = split_numbers(column)
                owners.append(numbers)
            if (
                column is None
                or budget.is_exceeded_by(used := used + WORKING_FACTOR * column.nbytes)
                or self._shows_copies(column, given)
            ):
                every = chain(held, rest)
                return map(without_numbers, every) if self._is_numbered else every
            columns.append(column)
        self._computing += (seconds := thread_time() - began)
        self._account.worth += seconds
        count = sum(map(len, new))
        sources = np.concatenate(owners) if self._is_numbered else np.arange(count)
        return ListColumn.of(concatenate(columns), np.bincount(sources, minlength=count))

    def _through_steps(self, new: list[Batch | list[Any]]) -> Stream:
        task, steps = self._task, self._steps
        if not new:
            return
        if not self._is_numbered:
            yield from pipeline.run(task, steps, iter(new), True)
            return
        try:
            yield from pieces(
                pipeline.run(task, [*map(on_numbered_rows, steps)], numbered(new), True)
            )
            return
        except Exception as error:
            failure = error
        # The steps fail again, and now the error shows the user's own rows.
        deque(flatten(pipeline.run(task, steps, iter(new), True)), 0)
        raise failure

    def _shows_copies(self, made: Column, given: Sequence[_Piece]) -> bool:
        """Tells whether the reader could notice that rows which shared an object have copies."""
        has_aliases = self._has_aliases or any(
            may_hold_objects_of(made, piece.column) for piece in given if piece.may_share
        )
        # A join or a grouping hands the rows on to more functions of this stage.
        reader = None if isinstance(self._reader, Join | Group) else self._reader
        return sees_identities(self._task, reader, made, has_aliases, False)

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
