"""Steps and combiners: the user's functions, each with its purpose. Both lanes run them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from ..columnar.value_types import is_immutable
from ..serialization import Payload, describe


class Kind(Enum):
    MAP = "map"
    FILTER = "filter"
    FLAT_MAP = "flatMap"
    MAP_VALUES = "mapValues"
    FLAT_MAP_VALUES = "flatMapValues"
    KEY_BY = "keyBy"
    AS_PAIR = "asPair"
    """Cuts a row to its first two fields, with a warning if that loses any."""
    PARTITION = "mapPartitions"
    """The function takes the partition's index and an iterator over its rows."""


@dataclass(frozen=True)
class Step:
    """One narrow operator. `site` is the `file:line` that asked for it."""

    kind: Kind
    function: Callable[..., Any]
    site: str

    @property
    def method(self) -> str:
        return "mapBatches" if self.takes_batches else self.kind.value

    @property
    def name(self) -> str:
        """The step's name in the output of `explain`."""
        return f"{self.method} {describe(self.users_function)}"

    @property
    def users_function(self) -> Callable[..., Any]:
        function = self.function
        return function.function if isinstance(function, WithoutIndex) else function

    @property
    def takes_batches(self) -> bool:
        return isinstance(self.function, OnBatches)


@dataclass(frozen=True)
class RewrittenStep(Step):
    """A step that the engine runs in place of one of the user's, under that one's name."""

    original: Step


@dataclass(frozen=True)
class RowWiseStep(RewrittenStep):
    """A `flatMap` that the compiler has put in place of a partition step that equals it."""

    of_rows: Callable[[Any], Any]
    """Does the same for many rows in one call."""


@dataclass(frozen=True)
class Combiner:
    """The functions that fold values into an aggregate, and that merge two aggregates.

    An aggregate starts as `create(first value)`, as `add(a copy of zero, first value)`, or else as
    the first value itself.
    """

    add: Callable[[Any, Any], Any]
    merge: Callable[[Any, Any], Any]
    create: Callable[[Any], Any] | None = None
    zero: Payload[Any] | None = None

    @property
    def is_reduction(self) -> bool:
        """True if values and aggregates are the same kind of thing."""
        return self.create is None and self.zero is None

    def of_totals(self) -> Combiner:
        return Combiner(self.merge, self.merge)

    def starter(self) -> Callable[[Any], Any] | None:
        """Return the function that starts an aggregate from a key's first value, if any."""
        if self.zero is None:
            return self.create
        add, zero = self.add, self.zero.load()
        if is_immutable(zero):
            return lambda value: add(zero, value)
        fresh_zero = copier(self.zero)
        return lambda value: add(fresh_zero(), value)


def copier(zero: Payload[Any]) -> Callable[[], Any]:
    """Return a function that copies a zero. An empty container needs no unpickling."""
    value = zero.load()
    return type(value) if type(value) in (list, dict, set) and not value else zero.load


@dataclass(frozen=True)
class WithoutIndex:
    """Lets a function of the rows alone be a `Kind.PARTITION` step."""

    function: Callable[[Any], Any]

    def __call__(self, index: int, rows: Any) -> Any:
        return self.function(rows)


class OnBatches(WithoutIndex):
    """Marks the function of `mapBatches`, which is given arrays in place of an iterator."""


def between_batches(steps: Sequence[Step]) -> Iterator[slice]:
    """Yield the ranges of steps before, between and after those of `mapBatches`."""
    start = 0
    for index, step in enumerate(steps):
        if step.takes_batches:
            yield slice(start, index)
            start = index + 1
    yield slice(start, len(steps))
