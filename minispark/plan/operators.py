"""The kinds of plan node. Apart from `Scan` and `Transform`, they travel to the executors."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ..batch import Stream
from ..ports import Source, Split
from ..serialization import Payload
from .partitioning import Partitioner
from .purity import PURE, Effects
from .steps import Combiner, Kind, Step

ONE_FOR_ONE = frozenset({Kind.MAP, Kind.MAP_VALUES, Kind.KEY_BY, Kind.AS_PAIR})
"""The kinds of step that give exactly one row for each."""


class Operator:
    effects: Effects = PURE
    """The side effects of the user's functions in this operator."""

    def reads(self, partition: int, parents: int) -> list[tuple[int, int]]:
        """List the (parent's position, parent's partition) pairs that make up one partition."""
        return [(parent, partition) for parent in range(parents)]


class Scan(Operator):
    def __init__(self, source: Source, grid_parallelism: int | None = None) -> None:
        self.source = source
        self._grid_parallelism = grid_parallelism

    @cached_property
    def splits(self) -> Sequence[Split]:
        return self.source.splits()

    @cached_property
    def finer_splits(self) -> Sequence[tuple[int, Split]]:
        """The same rows in smaller splits, each with the partition in which it begins.

        The list is empty if the source has no finer splits.
        """
        finer = getattr(self.source, "finer_splits", None)
        return finer(self.splits, self._grid_parallelism) if finer else ()

    @property
    def has_named_count(self) -> bool:
        """True if the program said how many partitions it wants."""
        return getattr(self.source, "has_named_count", False)

    @property
    def gives_plain_data(self) -> bool:
        """True if the rows hold no objects with code of the user's."""
        return getattr(self.source, "gives_plain_data", False)


@dataclass(frozen=True)
class Transform(Operator):
    """A step whose function still sees the driver's variables change."""

    step: Step


@dataclass(frozen=True)
class Pipeline(Operator):
    """Consecutive steps, pickled together, so their captured variables are frozen."""

    steps: Payload[tuple[Step, ...]]
    kinds: frozenset[Kind]
    is_indexed: bool = False
    """True if a step is told its partition's index."""
    effects: Effects = PURE


@dataclass(frozen=True)
class Declaration(Pipeline):
    """A pipeline with no steps. It carries what `dependsOn` or `noReuse` tells reuse."""

    files: tuple[str, ...] = ()
    values: Payload[object] | None = None
    opts_out: bool = False


@dataclass(frozen=True)
class Union(Operator):
    """Puts its parents' partitions one after another. `starts` has the first of each parent."""

    starts: tuple[int, ...]

    def reads(self, partition: int, parents: int) -> list[tuple[int, int]]:
        parent = bisect_right(self.starts, partition) - 1
        return [(parent, partition - self.starts[parent])]


@dataclass(frozen=True)
class Append(Operator):
    """The union of parents that are partitioned alike, partition by partition."""


@dataclass(frozen=True)
class Coalesce(Operator):
    before: int
    after: int

    def reads(self, partition: int, parents: int) -> list[tuple[int, int]]:
        first, end = (self.before * p // self.after for p in (partition, partition + 1))
        return [(0, p) for p in range(first, end)]


@dataclass(frozen=True)
class Zip(Operator):
    pass


@dataclass(frozen=True)
class Cartesian(Operator):
    right_partitions: int

    def reads(self, partition: int, parents: int) -> list[tuple[int, int]]:
        return list(enumerate(divmod(partition, self.right_partitions)))


@dataclass(frozen=True)
class Aggregate(Operator):
    """Folds each key's values within a partition.

    A `partial` aggregate comes before a shuffle, and may give a key more than once. With
    `of_totals`, the input comes from such a partial aggregate.
    """

    combiner: Payload[Combiner]
    partial: bool = False
    of_totals: bool = False
    effects: Effects = PURE


@dataclass(frozen=True)
class Group(Operator):
    """Gives each key with its values. With `cogroup`, it gives a tuple of them for each parent."""

    cogroup: bool


JoinKind = Literal["inner", "left", "right", "full"]


@dataclass(frozen=True)
class Join(Operator):
    """Pairs each left value of a key with each of its right values, both in their order."""

    kind: JoinKind
    left_is_smaller: bool = False
    keeps_keys_together: bool = True
    """The rows of a key are consecutive, as in PySpark. Without this, one side can be streamed."""


@dataclass(frozen=True)
class SortWithin(Operator):
    """A stable sort of each partition, by the rows' first field."""

    ascending: bool


@dataclass(frozen=True)
class Relational(Operator):
    """A part of a DataFrame's query: a function from the task and its parents' streams to a stream.

    Every task reads the one partition of each parent whose position is in `broadcast`.
    """

    function: Payload[Callable[..., Stream]]
    name: str
    broadcast: frozenset[int] = frozenset()
    effects: Effects = PURE
    is_indexed: bool = False
    """True if the function's rows depend on the number of its partition."""

    def reads(self, partition: int, parents: int) -> list[tuple[int, int]]:
        return [(at, 0 if at in self.broadcast else partition) for at in range(parents)]


class Stored(Operator):
    """Ends a stage: the parent's rows go to block files, which later stages read."""


@dataclass(frozen=True)
class Shuffle(Stored):
    partitioner: Payload[Partitioner]
    partitions: int
    bucketed: bool
    effects: Effects = PURE


@dataclass(frozen=True)
class Exchange(Stored):
    """Shuffles a DataFrame's batches.

    If there are several partitions, a row goes to its last column modulo their number.
    """

    partitions: int


@dataclass(frozen=True)
class RoundRobin(Stored):
    """Spreads rows evenly, whatever they hold."""

    partitions: int


@dataclass(frozen=True)
class Sort(Stored):
    """A stable sort of all rows, by their first field."""

    partitions: int
    ascending: bool
    has_named_count: bool = False


@dataclass(frozen=True)
class Cache(Stored):
    """Keeps each partition as it is. With `barrier`, all are computed at the same time."""

    barrier: bool = False
