"""Answers the question that every optimisation of the plan must ask: can the program tell?

The plain run defines the answer of a job. It has PySpark's partitions, and computes each stored
step once. Finer splits, packed files and the split points of reuse are allowed only where
`Visibility` finds no way for the program to notice them. A failed proof counts as such a way.

One thing cannot be proved beforehand: that aggregates are integers or text, and so do not round. A
stage with aggregates is therefore *provisional* while it runs on other splits. Its tasks check
their aggregates, and at the first that could round, the stage starts again on the plain partitions.
Keys are checked in the same way, for a NaN or anything else that is not equal to a copy of itself
or has no place in an order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_
from typing import Any

from . import actions
from . import operators as op
from .nodes import Node
from .program import ReadSplit
from .purity import PURE, Effects, effects_of
from .steps import Combiner, Kind

Merge = Callable[[Any, Any], Any]
Regroups = Callable[[Combiner, Merge | None], bool]
"""Proves that a fold gives the same result however its rows are divided, rounding aside."""

_BLIND_ACTIONS = (actions.Collect, actions.Count, actions.Take, actions.Sum)
_CHECKED_ACTIONS = (actions.Sum, actions.Fold, actions.Top)
_NOT_ASSOCIATIVE = "its combining function is not proved to be associative"


@dataclass(frozen=True)
class Result:
    """The end of a job's last stage: its action, and what the driver does with the results."""

    action: actions.Action
    is_merged: bool = False
    """True if the driver merges the tasks' results into one value, which hides their number."""
    merge: Merge | None = None
    """The function with which the driver merges the aggregates of a `Fold`."""


class Visibility:
    """The ways in which a program could notice how a stage's input is cut into partitions.

    Each property gives the first way that it finds, as a phrase, or None if there is none.
    """

    def __init__(
        self, operators: Sequence[op.Operator], sink: op.Stored | Result, regroups: Regroups
    ) -> None:
        """The first operator is the one that gives the stage's output."""
        self._operators = operators
        self._sink = sink
        self._regroups = regroups
        root = operators[0]
        self._partial = root if isinstance(root, op.Aggregate) and root.partial else None

    @cached_property
    def anywhere(self) -> str | None:
        """If this is None, the stage's input may be cut between any two rows."""
        for operator in self._operators[self._partial is not None :]:
            if not isinstance(operator, op.Pipeline | op.Union | ReadSplit):
                return self.in_rows or "it does not take its input a row at a time"
        return self.in_rows or self.in_sink or self.in_totals

    @cached_property
    def in_rows(self) -> str | None:
        for operator in self._operators:
            if isinstance(operator, op.Pipeline) and Kind.PARTITION in operator.kinds:
                return "a function is given whole partitions"
            if isinstance(operator, op.Zip | op.Cartesian | op.SortWithin):
                return f"{type(operator).__name__.lower()} works on whole partitions"
            if isinstance(operator, op.Relational):
                return "a query works on whole partitions"
        return self._effects.impurity

    @cached_property
    def in_totals(self) -> str | None:
        """A way that lies in the aggregates by key that the stage makes ahead of a shuffle."""
        if self._partial is None:
            return None
        return self._partial.effects.impurity or self._unless_regroups(
            self._partial.combiner.load(), None
        )

    @cached_property
    def in_sink(self) -> str | None:
        match self._sink:
            case op.Cache():
                return "later jobs may look at the partitions of a cache"
            case op.Sort(partitions=partitions) if partitions > 1:
                return "a sort takes its bounds from a sample of each partition"
            case op.Shuffle(effects=effects):
                return (self._effects | effects).impurity
            case op.Stored():
                return None
            case Result(actions.Top(key=key), is_merged=True):
                return (self._effects | effects_of(key)).impurity
            case Result(actions.Fold(combiner), is_merged=True, merge=merge):
                effects = self._effects | effects_of(combiner.add, merge)
                return effects.impurity or self._unless_regroups(combiner, merge)
            case Result(action, is_merged=True) if isinstance(action, _BLIND_ACTIONS):
                return None
        return "the action has a result for each partition"

    @property
    def sees_join_order(self) -> bool:
        """True if the program could notice that a join's rows for one key are not consecutive."""
        match self._sink:
            case op.Shuffle(bucketed=bucketed):
                is_reordered = bucketed
            case Result(action):
                is_reordered = isinstance(action, actions.Count | actions.Sum | actions.Top)
            case _:
                is_reordered = False
        return not (is_reordered or self._partial) or self.in_rows is not None

    @property
    def has_totals(self) -> bool:
        """True if the stage is provisional while it runs on finer splits."""
        action = self._sink.action if isinstance(self._sink, Result) else None
        return self._partial is not None or isinstance(action, _CHECKED_ACTIONS)

    @cached_property
    def _effects(self) -> Effects:
        return reduce(or_, (operator.effects for operator in self._operators), PURE)

    def _unless_regroups(self, combiner: Combiner, merge: Merge | None) -> str | None:
        return None if self._regroups(combiner, merge) else _NOT_ASSOCIATIVE


def may_change_length(frozen: Node) -> bool:
    """Tell whether computing the node again could give a partition another number of rows.

    Rows from anywhere but a text file may be objects with code of their own, which no proof has
    seen. So a function that decides how many rows there are is trusted only on such a file.
    """
    effects, decides_length, is_text = PURE, False, True
    seen = {frozen}
    for node in map(Node.current, pending := [frozen]):
        operator = node.operator
        effects |= operator.effects
        if isinstance(operator, op.Pipeline):
            decides_length |= not operator.kinds <= op.ONE_FOR_ONE
        # The number of rows that these operators make depends on the keys that they are given.
        decides_length |= isinstance(operator, op.Aggregate | op.Group | op.Join) and not all(
            isinstance(parent.operator, op.Stored) for parent in node.parents
        )
        if isinstance(operator, op.Stored | op.Scan):
            is_text &= isinstance(operator, op.Scan) and operator.gives_plain_data
        else:
            pending += (parent for parent in node.parents if parent not in seen)
            seen.update(node.parents)
    return decides_length and not (is_text and effects.impurity is None)
