"""Lays out the blocks of a state by row, and looks up signatures in an earlier run's.

A block has four columns: the two words of each input row's signature, the list of rows that were
made of it, and whether any of those are copies of an object that was shared.
"""

from __future__ import annotations

import numpy as np

from ...columnar.column import Column, ConstantColumn, ListColumn, NumberColumn, TupleColumn
from ...columnar.indexes import Array, Index, Mask
from ..compact import end_to_end
from ..memory import Budget
from ..operators.column_buffer import WORKING_FACTOR
from .states import StepState


def block_of(signatures: Array, made: ListColumn, has_aliases: bool) -> Column:
    flag = ConstantColumn(has_aliases, len(made))
    return TupleColumn([*map(NumberColumn, signatures), made, flag])


class KnownRows:
    """As much of an earlier run's state as fits in half of a budget."""

    def __init__(self, state: StepState, budget: Budget) -> None:
        self.has_aliases = False
        self.used = 0
        words, lengths, made = [np.zeros((2, 0), np.int64)], [np.zeros(0, np.intp)], []
        for block in state.read():
            if budget.is_exceeded_by(2 * (used := self.used + WORKING_FACTOR * block.nbytes)):
                break
            high, low, lists, flag = block.fields
            self.used, self.has_aliases = used, self.has_aliases or flag.row(0)
            words.append(np.stack([high.data, low.data]))
            lengths.append(lists.lengths())
            made.append(lists.flat())
        self._signatures = np.concatenate(words, axis=1)
        self._order = np.argsort(self._signatures[0])
        self._sorted = self._signatures[0][self._order]
        self.made = ListColumn.of(end_to_end(made), np.concatenate(lengths))

    def find(self, signatures: Array) -> tuple[Mask, Index]:
        """Tells which rows are known, and gives the places of those in `made`."""
        if not len(self._order):
            return np.zeros(signatures.shape[1], bool), self._order
        # A search for sorted values reads memory in order, which is several times faster.
        rising, nearest = np.argsort(signatures[0]), np.empty(signatures.shape[1], np.intp)
        nearest[rising] = np.searchsorted(self._sorted, signatures[0][rising])
        places = self._order.take(nearest, mode="clip")
        is_known = (self._signatures[:, places] == signatures).all(axis=0)
        return is_known, places[is_known]
