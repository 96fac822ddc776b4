"""The RDD: a recipe for a partitioned collection of rows. Nothing runs until an action.

This file is the public API and holds no algorithms. A transformation adds nodes to the plan
(`minispark.plan.nodes`), and an action asks the context to plan and run a job.
"""

from __future__ import annotations

import functools
import heapq
import itertools
import operator
import os
import pickle
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, Generic, NoReturn, Self, TypeVar

from .. import unsupported
from ..driver.leases import Lease
from ..driver.runner import Request, TimedOut
from ..errors import MinisparkError
from ..plan import actions, cache_insertion, joins, nodes, parallelism
from ..plan import operators as op
from ..plan.nodes import Node
from ..plan.offload import checked_priority
from ..plan.partitioning import Partitioner
from ..plan.row_iterators import Numbered
from ..plan.stages import Stage
from ..plan.steps import Combiner, Kind, OnBatches, WithoutIndex
from ..plan.visibility import Result
from ..ports import load
from ..resultiterable import ResultIterable
from ..scheduler.events import Release
from ..serialization import describe, pack
from ..shuffle.keyhash import portable_hash
from ..statcounter import StatCounter
from ..storagelevel import StorageLevel
from ..util import stored_pickles
from . import approximate, checks, functions, histogram, incremental, sampling, save
from .approximate import BoundedFloat, PartialResult
from .checkpoints import CheckpointSource
from .save import PathLike

if TYPE_CHECKING:
    from ..context import Context
    from ..resources import ResourceProfile

T = TypeVar("T", covariant=True)
U = TypeVar("U")
K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
W = TypeVar("W")

KeyHash = Callable[[Any], int]

_ids = itertools.count()


class RDD(Generic[T]):
    """A resilient distributed dataset. Make one with a `Context`."""

    def __init__(self, context: Context, node: Node, leases: tuple[Lease, ...] = ()) -> None:
        self.ctx = context
        self.is_checkpointed = False
        """True from the call of `checkpoint` or `localCheckpoint` on, as in PySpark."""
        self._id = next(_ids)
        self._name: str | None = None
        self._resource_profile: ResourceProfile | None = None
        self._storage_level: StorageLevel | None = None
        self._uncached: Node | None = None
        """The node that a cache node has replaced, for as long as there is one."""
        self._last_cached: Node | None = None
        """After `unpersist`, the frozen node that the cache held. Derived RDDs still read it."""
        self._is_local_checkpoint = False
        self._checkpoint_file: str | None = None
        self._lease = Lease(leases)
        """Derived RDDs hold this lease too, so they keep alive a cache that is added later."""
        self._set_node(node)

    # Properties

    @property
    def context(self) -> Context:
        return self.ctx

    @property
    def partitioner(self) -> Partitioner | None:
        """The rule by which keys are spread over the partitions, if one is known."""
        return self._node.partitioner

    def id(self) -> int:
        return self._id

    def name(self) -> str | None:
        return self._name

    def setName(self, name: str) -> Self:
        self._name = name
        return self

    def getNumPartitions(self) -> int:
        return self._node.partitions

    def setPriority(self, priority: int) -> Self:
        """Queue the stages in which this operator runs ahead of those with a lower number."""
        nodes.prioritise(self._node, checked_priority(priority))
        if self._frozen_node:
            self._frozen_node.priority = priority
        return self

    def withResources(self, profile: ResourceProfile) -> Self:
        """Record the profile. Every task still gets one core and one executor's memory."""
        self._resource_profile = profile
        return self

    def getResourceProfile(self) -> ResourceProfile | None:
        return self._resource_profile

    def explain(self) -> None:
        """Print the stages, and for each function its lane and the reason."""
        print(self.toDebugString().decode())

    def toDebugString(self) -> bytes:
        """Return the text that `explain` prints."""
        from .explain import explain

        # The plan of a draft planner is forgotten, so explaining fixes no choice for later jobs.
        result = Result(actions.Collect(), is_merged=True)
        stage = self.ctx._planner.draft().plan(nodes.freeze(self._node), result)
        reuser, threshold = self.ctx._reuser, self.ctx._settings.compile_from_bytes
        if reuser is None:
            return explain(stage, threshold).encode()
        lines = [explain(stage, threshold, reuser.explanation), *reuser.report.of(self._id)]
        return "\n".join(lines).encode()

    def __repr__(self) -> str:
        return f"{self._name or ''} {type(self).__name__}[{self._id}] at {self._node.site}".lstrip()

    def __reduce__(self) -> NoReturn:
        raise MinisparkError(
            "An RDD cannot be used inside a task. Join with it, or collect and broadcast it."
        )

    # Transformations that look at no key

    def map(self, f: Callable[[T], U], preservesPartitioning: bool = False) -> RDD[U]:
        """Apply `f` to each row."""
        return self._step(Kind.MAP, f, preservesPartitioning)

    def filter(self, f: Callable[[T], object]) -> RDD[T]:
        """Keep the rows for which `f` is true."""
        return self._step(Kind.FILTER, f, keeps_keys=True)

    def flatMap(self, f: Callable[[T], Iterable[U]], preservesPartitioning: bool = False) -> RDD[U]:
        """Replace each row by the items that `f` gives for it."""
        return self._step(Kind.FLAT_MAP, f, preservesPartitioning)

    def keyBy(self, f: Callable[[T], U]) -> RDD[tuple[U, T]]:
        """Replace each row by `(f(row), row)`."""
        return self._step(Kind.KEY_BY, f)

    def mapPartitions(
        self, f: Callable[[Iterator[T]], Iterable[U]], preservesPartitioning: bool = False
    ) -> RDD[U]:
        """Replace each partition by the items that `f` gives for an iterator over its rows."""
        checks.function(f, "f")
        return self._step(Kind.PARTITION, WithoutIndex(f), preservesPartitioning)

    def mapPartitionsWithIndex(
        self, f: Callable[[int, Iterator[T]], Iterable[U]], preservesPartitioning: bool = False
    ) -> RDD[U]:
        """Like `mapPartitions`, with the partition's index as the first argument."""
        return self._step(Kind.PARTITION, f, preservesPartitioning)

    mapPartitionsWithSplit = mapPartitionsWithIndex

    def mapBatches(self, f: Callable[[Any], Any]) -> RDD[Any]:
        """Apply `f` to rows stacked into arrays: CuPy's on a GPU, and NumPy's elsewhere.

        `f` returns an array with a row for each result, a tuple of such arrays, or a list of rows.
        """
        checks.function(f, "f")
        return self._step(Kind.PARTITION, OnBatches(f))

    def glom(self) -> RDD[list[T]]:
        """Turn each partition into one list."""
        return self.mapPartitions(functions.as_one_list)

    def pipe(
        self, command: str, env: Mapping[str, str] | None = None, checkCode: bool = False
    ) -> RDD[str]:
        """Feed each partition to `command`, a line for each row, and give the lines it prints."""
        from .pipe import through_command

        return self.mapPartitions(partial(through_command, command, dict(env or {}), checkCode))

    def barrier(self) -> RDDBarrier[T]:
        """Start a stage whose tasks all run at the same time, and restart together."""
        return RDDBarrier(self)

    def union(self, other: RDD[U]) -> RDD[T | U]:
        """Give the rows of both RDDs, duplicates included."""
        return self._derive(nodes.union([self._frozen(), checks.rdd(other)._frozen()]), other)

    __add__ = union

    def cartesian(self, other: RDD[U]) -> RDD[tuple[T, U]]:
        """Pair each row with every row of `other`."""
        left, right = self._frozen(), checks.rdd(other)._frozen()
        count = left.partitions * right.partitions
        return self._derive(Node(op.Cartesian(right.partitions), [left, right], count), other)

    def zip(self, other: RDD[U]) -> RDD[tuple[T, U]]:
        """Pair rows by position. Both RDDs need as many partitions, and as many rows in each."""
        left, right = self._frozen(), checks.rdd(other)._frozen()
        if left.partitions != right.partitions:
            raise ValueError(
                f"zip needs the same number of partitions on both sides, not {left.partitions} and "
                f"{right.partitions}; pair the rows with zipWithIndex and join instead"
            )
        return self._derive(Node(op.Zip(), [left, right], left.partitions), other)

    def zipWithIndex(self) -> RDD[tuple[T, int]]:
        """Pair each row with its position. With several partitions, a job counts their rows."""
        before_last = range(self.getNumPartitions() - 1)
        fixed = self._with_fixed_lengths() if before_last else self
        starts = list(itertools.accumulate(fixed._run(actions.Count(), before_last), initial=0))
        return fixed.mapPartitionsWithIndex(lambda index, rows: Numbered(rows, starts[index], 1))

    def zipWithUniqueId(self) -> RDD[tuple[T, int]]:
        """Pair each row with a number of its own: k, n + k, 2n + k... in partition k of n."""
        partitions = self.getNumPartitions()
        return self.mapPartitionsWithIndex(lambda index, rows: Numbered(rows, index, partitions))

    def coalesce(self, numPartitions: int, shuffle: bool = False) -> RDD[T]:
        """Merge neighbours into at most that many partitions; with `shuffle`, exactly that many."""
        wanted, parent = checks.partition_count(numPartitions), self._frozen()
        if wanted is None:
            raise TypeError("numPartitions must be a number, not None")
        if shuffle:
            return self._derive(Node(op.RoundRobin(wanted), [parent], wanted))
        after = min(wanted, parent.partitions)
        return self._derive(Node(op.Coalesce(parent.partitions, after), [parent], after))

    def repartition(self, numPartitions: int) -> RDD[T]:
        """Make that many partitions of equal size, with the rows in the same order."""
        return self.coalesce(numPartitions, shuffle=True)

    # Transformations of (key, value) rows

    def keys(self: RDD[tuple[K, V]]) -> RDD[K]:
        return self.map(functions.key_of)

    def values(self: RDD[tuple[K, V]]) -> RDD[V]:
        return self.map(functions.value_of)

    def mapValues(self: RDD[tuple[K, V]], f: Callable[[V], U]) -> RDD[tuple[K, U]]:
        """Apply `f` to each value. Keys stay in their partitions."""
        return self._step(Kind.MAP_VALUES, f, keeps_keys=True)

    def flatMapValues(self: RDD[tuple[K, V]], f: Callable[[V], Iterable[U]]) -> RDD[tuple[K, U]]:
        """Give a row, under the same key, for each item that `f` gives for a value."""
        return self._step(Kind.FLAT_MAP_VALUES, f, keeps_keys=True)

    def partitionBy(
        self: RDD[tuple[K, V]], numPartitions: int | None, partitionFunc: KeyHash = portable_hash
    ) -> RDD[tuple[K, V]]:
        """Put each row in partition `partitionFunc(key) % numPartitions`."""
        count = numPartitions
        if count is None:
            count = parallelism.default_partitions([self._node], self.ctx._settings)
        return self._derive(nodes.shuffle(self._node, self._partitioner(count, partitionFunc)))

    def reduceByKey(
        self: RDD[tuple[K, V]],
        func: Callable[[V, V], V],
        numPartitions: int | None = None,
        partitionFunc: KeyHash = portable_hash,
    ) -> RDD[tuple[K, V]]:
        """Merge each key's values, in their order, with the associative `func`."""
        return self._aggregate_by_key(Combiner(func, func), numPartitions, partitionFunc)

    def foldByKey(
        self: RDD[tuple[K, V]],
        zeroValue: V,
        func: Callable[[V, V], V],
        numPartitions: int | None = None,
        partitionFunc: KeyHash = portable_hash,
    ) -> RDD[tuple[K, V]]:
        """Like `reduceByKey`, starting from a copy of `zeroValue`, which must be neutral."""
        return self.aggregateByKey(zeroValue, func, func, numPartitions, partitionFunc)

    def aggregateByKey(
        self: RDD[tuple[K, V]],
        zeroValue: U,
        seqFunc: Callable[[U, V], U],
        combFunc: Callable[[U, U], U],
        numPartitions: int | None = None,
        partitionFunc: KeyHash = portable_hash,
    ) -> RDD[tuple[K, U]]:
        """Fold each key's values into a copy of `zeroValue`. `combFunc` merges two such results."""
        combiner = Combiner(seqFunc, combFunc, zero=pack(zeroValue, "zeroValue"))
        return self._aggregate_by_key(combiner, numPartitions, partitionFunc)

    def combineByKey(
        self: RDD[tuple[K, V]],
        createCombiner: Callable[[V], U],
        mergeValue: Callable[[U, V], U],
        mergeCombiners: Callable[[U, U], U],
        numPartitions: int | None = None,
        partitionFunc: KeyHash = portable_hash,
    ) -> RDD[tuple[K, U]]:
        """Like `aggregateByKey`, but each key starts from `createCombiner` of its first value."""
        checks.function(createCombiner, "createCombiner")
        combiner = Combiner(mergeValue, mergeCombiners, create=createCombiner)
        return self._aggregate_by_key(combiner, numPartitions, partitionFunc)

    def distinct(self, numPartitions: int | None = None) -> RDD[T]:
        """Keep one of each set of equal rows."""
        return self._as_keys().reduceByKey(functions.keep_first, numPartitions).keys()

    def groupBy(
        self,
        f: Callable[[T], K],
        numPartitions: int | None = None,
        partitionFunc: KeyHash = portable_hash,
    ) -> RDD[tuple[K, ResultIterable[T]]]:
        """Group the rows by `f(row)`."""
        keyed: RDD[tuple[K, Any]] = self.keyBy(f)
        return keyed.groupByKey(numPartitions, partitionFunc)

    def groupByKey(
        self: RDD[tuple[K, V]],
        numPartitions: int | None = None,
        partitionFunc: KeyHash = portable_hash,
    ) -> RDD[tuple[K, ResultIterable[V]]]:
        """Give each key with all its values, in their order."""
        partitioner = self._partitioner(numPartitions, partitionFunc)
        return self._derive(nodes.co_partitioned(op.Group(False), [self._node], partitioner))

    def cogroup(
        self: RDD[tuple[K, V]], other: RDD[tuple[K, W]], numPartitions: int | None = None
    ) -> RDD[tuple[K, tuple[ResultIterable[V], ResultIterable[W]]]]:
        """Give each key of either RDD, with its values from each."""
        return self._cogroup([other], numPartitions)

    def groupWith(
        self: RDD[tuple[K, Any]], other: RDD[tuple[K, Any]], *others: RDD[tuple[K, Any]]
    ) -> RDD[tuple[K, tuple[ResultIterable[Any], ...]]]:
        """Like `cogroup`, for any number of RDDs."""
        return self._cogroup([other, *others], None)

    def join(
        self: RDD[tuple[K, V]], other: RDD[tuple[K, W]], numPartitions: int | None = None
    ) -> RDD[tuple[K, tuple[V, W]]]:
        """Give `(key, (v, w))` for every two rows with equal keys."""
        return self._join("inner", other, numPartitions)

    def leftOuterJoin(
        self: RDD[tuple[K, V]], other: RDD[tuple[K, W]], numPartitions: int | None = None
    ) -> RDD[tuple[K, tuple[V, W | None]]]:
        """Like `join`, with `(key, (v, None))` for this RDD's rows that match nothing."""
        return self._join("left", other, numPartitions)

    def rightOuterJoin(
        self: RDD[tuple[K, V]], other: RDD[tuple[K, W]], numPartitions: int | None = None
    ) -> RDD[tuple[K, tuple[V | None, W]]]:
        """Like `join`, with `(key, (None, w))` for the other RDD's rows that match nothing."""
        return self._join("right", other, numPartitions)

    def fullOuterJoin(
        self: RDD[tuple[K, V]], other: RDD[tuple[K, W]], numPartitions: int | None = None
    ) -> RDD[tuple[K, tuple[V | None, W | None]]]:
        """Like `join`, with the rows of both sides that match nothing."""
        return self._join("full", other, numPartitions)

    def intersection(self: RDD[U], other: RDD[U]) -> RDD[U]:
        """Keep the distinct rows that both RDDs have."""
        both = self._as_keys().cogroup(checks.rdd(other)._as_keys())
        return both.filter(functions.is_on_both_sides).keys()

    def subtract(self: RDD[U], other: RDD[U], numPartitions: int | None = None) -> RDD[U]:
        """Keep the rows that `other` does not have, duplicates included."""
        return self._as_keys().subtractByKey(checks.rdd(other)._as_keys(), numPartitions).keys()

    def subtractByKey(
        self: RDD[tuple[K, V]], other: RDD[tuple[K, Any]], numPartitions: int | None = None
    ) -> RDD[tuple[K, V]]:
        """Keep the rows whose key `other` does not have."""
        only_here = self.cogroup(other, numPartitions).filter(functions.is_only_on_the_left)
        return only_here.flatMapValues(functions.key_of)

    def sortByKey(
        self: RDD[tuple[K, V]],
        ascending: bool | None = True,
        numPartitions: int | None = None,
        keyfunc: Callable[[Any], Any] = functions.identity,
    ) -> RDD[tuple[K, V]]:
        """Sort the rows by `keyfunc(key)`. Equal ones keep their order."""
        # PySpark's shuffle makes tuples of pairs such as `line.split(",")`. It has no shuffle to
        # do so when there is one partition.
        pairs = self if numPartitions == 1 else self._step(Kind.AS_PAIR, functions.as_tuple_if_pair)
        if keyfunc is not functions.identity:
            return pairs.sortBy(functions.of_key(keyfunc), bool(ascending), numPartitions)
        return pairs._sort(bool(ascending), numPartitions)

    def sortBy(
        self, keyfunc: Callable[[T], Any], ascending: bool = True, numPartitions: int | None = None
    ) -> RDD[T]:
        """Sort the rows by `keyfunc(row)`. Equal ones keep their order."""
        return self.keyBy(keyfunc)._sort(bool(ascending), numPartitions).values()

    def repartitionAndSortWithinPartitions(
        self: RDD[tuple[K, V]],
        numPartitions: int | None = None,
        partitionFunc: KeyHash = portable_hash,
        ascending: bool = True,
        keyfunc: Callable[[Any], Any] = functions.identity,
    ) -> RDD[tuple[K, V]]:
        """Like `partitionBy`, with each partition then sorted by `keyfunc(key)`."""
        placed = self.partitionBy(numPartitions, partitionFunc)
        keyed = nodes.transform(placed._node, Kind.KEY_BY, functions.of_key(keyfunc), False)
        sort = op.SortWithin(bool(ascending))
        ordered = placed._derive(Node(sort, [nodes.freeze(keyed)], None, placed.partitioner))
        return ordered.map(functions.value_of, preservesPartitioning=True)

    # Random samples

    def sample(self, withReplacement: bool, fraction: float, seed: int | None = None) -> RDD[T]:
        """Keep each row with probability `fraction`; with replacement, that often on average."""
        checks.fraction(fraction)
        if withReplacement:
            draw = sampling.sampler(True, lambda row: fraction, seed)
        else:
            draw = sampling.share(fraction, seed)
        return self.mapPartitionsWithIndex(draw, preservesPartitioning=True)

    def sampleByKey(
        self: RDD[tuple[K, V]],
        withReplacement: bool,
        fractions: Mapping[K, float],
        seed: int | None = None,
    ) -> RDD[tuple[K, V]]:
        """Like `sample`, with a fraction for each key."""
        for fraction in fractions.values():
            checks.fraction(fraction)
        draw = sampling.sampler(withReplacement, lambda row: fractions[row[0]], seed)
        pairs = self._step(Kind.AS_PAIR, functions.as_tuple_if_pair, keeps_keys=True)
        return pairs.mapPartitionsWithIndex(draw, preservesPartitioning=True)

    def randomSplit(self, weights: Sequence[float], seed: int | None = None) -> list[RDD[T]]:
        """Divide the rows among several RDDs, in proportion to `weights`."""
        splitters, whole = sampling.splitters(weights, seed), self._with_fixed_lengths()
        return [whole.mapPartitionsWithIndex(f, preservesPartitioning=True) for f in splitters]

    def takeSample(self, withReplacement: bool, num: int, seed: int | None = None) -> list[T]:
        """Return `num` random rows in random order; without replacement, at most all the rows."""
        if num < 0:
            raise ValueError(f"a sample cannot have {num} rows")
        if num >= sys.maxsize:
            raise ValueError(f"Sample size cannot be greater than {sys.maxsize - 1}.")
        whole = self._with_fixed_lengths()
        starts = list(itertools.accumulate(whole._run(actions.Count()) if num else (), initial=0))
        chosen = sampling.positions(starts[-1], num, withReplacement, seed)
        pick, partitions = sampling.picker(chosen, starts)
        found = dict(self.ctx.runJob(whole.mapPartitionsWithIndex(pick), iter, partitions))
        return [found[position] for position in chosen]

    # Actions

    def collect(self) -> list[T]:
        """Return every row."""
        return self._run_merged(actions.Collect(), _rows, node=self._frozen())

    def collectWithJobGroup(
        self, groupId: str, description: str, interruptOnCancel: bool = False
    ) -> list[T]:
        """Call `Context.setJobGroup`, and then `collect`."""
        self.ctx.setJobGroup(groupId, description, interruptOnCancel)
        return self.collect()

    def collectAsMap(self: RDD[tuple[K, V]]) -> dict[K, V]:
        """Return the pairs as a dict. A repeated key keeps its last value."""
        return dict(self.collect())

    def toLocalIterator(self, prefetchPartitions: bool = False) -> Iterator[T]:
        """Iterate over the rows, fetching one partition at a time; two, with prefetching."""
        stage = self._plan(Result(actions.Collect()), self._frozen())
        every, step = range(stage.partitions), 2 if prefetchPartitions else 1
        groups = (every[start : start + step] for start in every[::step])
        return (row for group in groups for row in _rows(self._submit(stage, group)))

    def count(self) -> int:
        total: int = self._run_merged(actions.Count(), sum)
        return total

    def countByKey(self: RDD[tuple[K, Any]]) -> dict[K, int]:
        """Count the rows of each key."""
        return self.keys().countByValue()

    def countByValue(self: RDD[K]) -> dict[K, int]:
        """Count how often each row occurs."""
        return defaultdict(int, self.map(functions.with_one).reduceByKeyLocally(operator.add))

    def take(self, num: int) -> list[T]:
        """Return the first `num` rows, and compute as little as possible."""
        if num <= 0:
            return []
        limit = int(num)
        return self._run_merged(actions.Take(limit), lambda parts: list(chain(*parts))[:limit])

    def first(self) -> T:
        for row in self.take(1):
            return row
        raise ValueError("RDD is empty")

    def isEmpty(self) -> bool:
        return not self.take(1)

    def lookup(self: RDD[tuple[K, V]], key: K) -> list[V]:
        """Return the values of one key. Only its partition is read, where that is known."""
        partition = self.partitioner.locate(key) if self.partitioner else None
        found = self.filter(lambda pair: pair[0] == key).values()
        return _rows(found._run(actions.Collect(), None if partition is None else [partition]))

    def top(self, num: int, key: Callable[[T], Any] | None = None) -> list[T]:
        """Return the `num` largest rows, largest first."""
        action = actions.Top(num, key, largest=True)
        return self._run_merged(action, lambda parts: heapq.nlargest(num, chain(*parts), key))

    def takeOrdered(self, num: int, key: Callable[[T], Any] | None = None) -> list[T]:
        """Return the `num` smallest rows, smallest first."""
        if num < 0:
            raise ValueError(f"takeOrdered cannot take {num} rows")
        action = actions.Top(num, key, largest=False)
        return self._run_merged(action, lambda parts: heapq.nsmallest(num, chain(*parts), key))

    def foreach(self, f: Callable[[T], object]) -> None:
        """Call `f` on each row, in the executors."""
        self.map(f)._run_merged(actions.Drain(), len)

    def foreachPartition(self, f: Callable[[Iterator[T]], object]) -> None:
        """Call `f` on an iterator over each partition, in the executors."""
        checks.function(f, "f")

        def call(rows: Iterator[T]) -> tuple[()]:
            result = f(rows)
            if isinstance(result, Iterable):  # A generator does nothing until it is read.
                deque(result, maxlen=0)
            return ()

        self.mapPartitions(call)._run(actions.Drain())

    def reduce(self: RDD[U], f: Callable[[U, U], U]) -> U:
        """Merge all the rows, in their order, with the associative `f`."""
        return self._fold(Combiner(f, f), f, lambda parts: functools.reduce(f, _not_empty(parts)))

    def reduceByKeyLocally(self: RDD[tuple[K, V]], func: Callable[[V, V], V]) -> dict[K, V]:
        """Like `reduceByKey`, into a dict in the driver and with no shuffle."""
        if self.ctx._reuser:  # One reducer merges in the same order, and reuse can keep its work.
            return dict(self.reduceByKey(func, 1).collect())
        combine = nodes.aggregate_operator(Combiner(func, func), partial=True)
        totals: dict[K, V] = {}
        for key, value in self._derive(Node(combine, [nodes.freeze(self._node)])).collect():
            totals[key] = func(totals[key], value) if key in totals else value
        return totals

    def fold(self: RDD[U], zeroValue: U, op: Callable[[U, U], U]) -> U:
        """Like `reduce`. A copy of `zeroValue` starts each partition and the final merge."""
        return self.aggregate(zeroValue, op, op)

    def aggregate(self, zeroValue: U, seqOp: Callable[[U, T], U], combOp: Callable[[U, U], U]) -> U:
        """Fold each partition into a copy of `zeroValue`, and merge the results with `combOp`."""
        zero = pack(zeroValue, "zeroValue")
        combiner = Combiner(seqOp, seqOp, zero=zero)
        return self._fold(
            combiner, combOp, lambda parts: functools.reduce(combOp, parts, zero.load())
        )

    def treeReduce(self: RDD[U], f: Callable[[U, U], U], depth: int = 2) -> U:
        """The same as `reduce`."""
        checks.depth(depth)
        return self.reduce(f)

    def treeAggregate(
        self, zeroValue: U, seqOp: Callable[[U, T], U], combOp: Callable[[U, U], U], depth: int = 2
    ) -> U:
        """Like `aggregate`, except that `zeroValue` takes no part in the final merge."""
        checks.depth(depth)
        zero = pack(zeroValue, "zeroValue")
        combiner = Combiner(seqOp, seqOp, zero=zero)

        def finish(parts: list[U]) -> U:
            return functools.reduce(combOp, parts) if parts else zero.load()

        return self._fold(combiner, combOp, finish)

    def min(self, key: Callable[[T], Any] | None = None) -> T:
        """Return the smallest row; the first, if several are."""
        return self.reduce(functions.choosing(min, key))

    def max(self, key: Callable[[T], Any] | None = None) -> T:
        """Return the largest row; the first, if several are."""
        return self.reduce(functions.choosing(max, key))

    # Actions on numbers

    def sum(self) -> T:
        zero: Any = 0
        total: T = self._run_merged(
            actions.Sum(), lambda totals: functools.reduce(operator.add, totals, zero)
        )
        return total

    def stats(self) -> StatCounter:
        """Find the count, mean, variance and extremes in one pass."""
        counters: list[StatCounter] = _not_empty(self._run(actions.Apply(StatCounter)))
        return functools.reduce(StatCounter.mergeStats, counters)

    def mean(self) -> Any:
        return self.stats().mean()

    def variance(self) -> Any:
        return self.stats().variance()

    def stdev(self) -> Any:
        return self.stats().stdev()

    def sampleVariance(self) -> Any:
        """Return the variance with n - 1 as the divisor."""
        return self.stats().sampleVariance()

    def sampleStdev(self) -> Any:
        """Return the standard deviation with n - 1 as the divisor."""
        return self.stats().sampleStdev()

    def histogram(self, buckets: int | Sequence[Any]) -> tuple[Sequence[Any], list[int]]:
        """Return the edges and the counts, for given edges or for a number of equal buckets.

        A bucket includes its lower edge; the last includes both. None and NaN are left out.
        """
        present = self.filter(histogram.is_present)
        extremes = present.map(lambda row: (row, row))
        edges = histogram.edges_for(buckets, lambda: extremes.reduce(histogram.widen))
        counts = present._run(actions.Apply(partial(histogram.count, edges)))
        return edges, [sum(each[bucket] for each in counts) for bucket in range(len(edges) - 1)]

    def countApprox(self, timeout: int, confidence: float = 0.95) -> int:
        """Count the rows. After `timeout` milliseconds, estimate from the finished partitions."""
        return self._run_for(timeout, actions.Count(), confidence).total_count()

    def sumApprox(self, timeout: int, confidence: float = 0.95) -> BoundedFloat:
        """Add up the rows. After `timeout` milliseconds, estimate from the finished partitions."""
        return self._run_for(timeout, actions.Sum(), confidence).total()

    def meanApprox(self, timeout: int, confidence: float = 0.95) -> BoundedFloat:
        """Average the rows. After `timeout` milliseconds, estimate from the finished partitions."""
        return self._run_for(timeout, actions.Apply(approximate.sum_and_count), confidence).mean()

    def countApproxDistinct(self, relativeSD: float = 0.05) -> int:
        """Count the distinct rows exactly."""
        if relativeSD < approximate.SMALLEST_RELATIVE_SD:
            raise ValueError(f"relativeSD must be at least {approximate.SMALLEST_RELATIVE_SD:f}")
        return self.distinct().count()

    # Caching and checkpoints

    @property
    def is_cached(self) -> bool:
        return self._storage_level is not None

    def cache(self) -> Self:
        """Call `persist` with the default level."""
        return self.persist()

    def persist(self, storageLevel: StorageLevel = StorageLevel.MEMORY_ONLY) -> Self:
        """Keep the rows once they have been computed, and freeze captured variables as of now.

        At every level the rows go to block files, which the system keeps in memory if it can.
        """
        if not isinstance(storageLevel, StorageLevel):
            raise TypeError(f"persist needs a StorageLevel, not {type(storageLevel).__name__}")
        if storageLevel != StorageLevel.NONE:
            self._insert_cache()
            self._storage_level = storageLevel
        return self

    def unpersist(self, blocking: bool = False) -> Self:
        """Delete the cached rows. They are computed again when they are needed."""
        self._storage_level = None
        if self._uncached and not self.is_checkpointed:
            self.ctx._driver.post(Release(self._node.id))
            self._lease.upstream = self._lease.upstream[0].upstream
            self._last_cached = cache_insertion.remove(self._node)
            self._set_node(cache_insertion.unfrozen(self._uncached))
            self._uncached = None
        return self

    def getStorageLevel(self) -> StorageLevel:
        return self._storage_level or StorageLevel.NONE

    def checkpoint(self) -> None:
        """After the next job that computes this RDD, save it and forget its lineage."""
        if self.ctx._checkpoints.folder is None:
            raise MinisparkError("call setCheckpointDir on the context before checkpoint")
        if not self.is_checkpointed:
            self._insert_cache()
            self.is_checkpointed = True
            self.ctx._checkpoints.schedule(self._node.id, self._write_checkpoint)

    def localCheckpoint(self) -> None:
        """Keep the rows in the executors' files. Lineage stays, so a loss can still be repaired."""
        self.persist(self._storage_level or StorageLevel.MEMORY_AND_DISK)
        self.is_checkpointed = self._is_local_checkpoint = True
        self.ctx._checkpoints.cancel(self._node.id)

    def isCheckpointed(self) -> bool:
        """Tell whether a checkpoint has been asked for and made."""
        is_kept = self._is_local_checkpoint and self.ctx._planner.has_planned(self._node)
        return is_kept or self._checkpoint_file is not None

    def isLocallyCheckpointed(self) -> bool:
        """Tell whether a local checkpoint has been asked for."""
        return self._is_local_checkpoint

    def getCheckpointFile(self) -> str | None:
        return self._checkpoint_file

    def cleanShuffleDependencies(self, blocking: bool = False) -> None:
        """Delete the shuffle files that this RDD was computed from."""
        for node in nodes.lineage(self._node):
            if isinstance(node.operator, op.Stored) and not isinstance(node.operator, op.Cache):
                self.ctx._driver.post(Release(node.id))

    # Reuse. Without the `reuse` setting, these change nothing.

    def dependsOn(self, *paths: PathLike, **values: object) -> RDD[T]:
        """Reuse these rows only while the given files, folders and values are unchanged."""
        packed = pack(sorted(values.items()), "a value of dependsOn")
        return self._derive(nodes.declare(self._node, checks.local_paths(paths), packed))

    def noReuse(self) -> RDD[T]:
        """Compute these rows, and all that is made from them, afresh in every run."""
        return self._derive(nodes.declare(self._node, opts_out=True))

    def incrementally(self, job: Callable[[RDD[T]], U], merge: Callable[[U, U], U]) -> U:
        """Return `job(self)`. With reuse, run `job` on the old and the new input apart, and merge.

        `merge(job(a), job(b))` must equal `job` of a's rows followed by b's.
        """
        checks.function(job, "job")
        checks.function(merge, "merge")
        name = f"{self.ctx.appName} {describe(job).partition(' ')[0]}"
        answers = []
        for node in incremental.batches(self._node, self.ctx._reuser, name):
            batch = RDD[T](self.ctx, node)
            try:
                answers.append(job(batch))
            except Exception:  # A job such as `max` needs rows, and a filter may have left none.
                if not batch.isEmpty():
                    raise
        return functools.reduce(merge, answers) if answers else job(self)

    # Saves and conversions

    def saveAsTextFile(self, path: PathLike, compressionCodecClass: str | None = None) -> None:
        """Write `str(row)` of each row as a line. Bytes are written as they are."""
        self._save(save.text(path, self.ctx._hadoop.file_config(), compressionCodecClass))

    def saveAsPickleFile(self, path: PathLike, batchSize: int = 10) -> None:
        """Write the rows for `Context.pickleFile` to read. `batchSize` is ignored."""
        self._save(save.pickles(path, self.ctx._hadoop.file_config()))

    def saveAsCsvFile(
        self,
        path: PathLike,
        *,
        mode: str | None = None,
        partitionBy: save.Names | None = None,
        partitionOverwriteMode: str | None = None,
        **options: Any,
    ) -> None:
        """Write the rows as CSV. The options are schema, header, sep, nullValue and compression."""
        self._save(save.csv(self._target(path, mode, partitionBy, partitionOverwriteMode), options))

    def saveAsJsonFile(
        self,
        path: PathLike,
        *,
        mode: str | None = None,
        partitionBy: save.Names | None = None,
        partitionOverwriteMode: str | None = None,
        compression: str | None = None,
    ) -> None:
        """Write each row as a line of JSON. Rows, namedtuples and dataclasses become objects."""
        target = self._target(path, mode, partitionBy, partitionOverwriteMode)
        self._save(save.json(target, compression))

    def saveAsParquetFile(
        self,
        path: PathLike,
        *,
        mode: str | None = None,
        partitionBy: save.Names | None = None,
        partitionOverwriteMode: str | None = None,
        schema: Any = None,
        compression: str | None = "zstd",
    ) -> None:
        """Write the rows as Parquet, with one schema for all the parts."""
        target = self._target(path, mode, partitionBy, partitionOverwriteMode)
        self._save(save.parquet(target, schema, compression))

    def toDF(self, schema: Any = None, sampleRatio: float | None = None) -> Any:
        """Make a DataFrame of the rows. Without types, the first rows decide them."""
        session = load("minispark.sql.session:SparkSession")._of(self.ctx)
        return session.createDataFrame(self, schema, sampleRatio)

    def toArrow(self, schema: Any = None) -> Any:
        """Return all the rows as a `pyarrow.Table`."""
        return save.to_arrow(self._run, schema)

    def toPandas(self, schema: Any = None) -> Any:
        """Return all the rows as a `pandas.DataFrame`."""
        return save.to_pandas(self._run, schema)

    # Parts of PySpark that are left out

    saveAsSequenceFile = unsupported.Refusal(unsupported.HADOOP_OUTPUT)
    saveAsHadoopFile = unsupported.Refusal(unsupported.HADOOP_OUTPUT)
    saveAsHadoopDataset = unsupported.Refusal(unsupported.HADOOP_OUTPUT)
    saveAsNewAPIHadoopFile = unsupported.Refusal(unsupported.HADOOP_OUTPUT)
    saveAsNewAPIHadoopDataset = unsupported.Refusal(unsupported.HADOOP_OUTPUT)
    _jrdd = unsupported.JavaHandle()

    # Building the plan

    def _set_node(self, node: Node) -> None:
        self._node = node
        self._frozen_node: Node | None = None

    def _frozen(self) -> Node:
        """This RDD's node, with captured variables as they were at the first call of this."""
        if self._frozen_node is None:
            self._frozen_node = self.ctx._monitoring.plan(lambda: nodes.freeze(self._node))
        return self._frozen_node

    def _derive(self, node: Node, *others: RDD[Any]) -> RDD[Any]:
        """Make the RDD for a node that was just built on this RDD and the `others`."""
        parents = (self, *others)
        if any(parent.ctx is not self.ctx for parent in others):
            raise MinisparkError("RDDs of different contexts cannot be combined")
        if node.depth > nodes.MAX_DEPTH:
            node = nodes.cache(node)
        first_new = max(parent._node.id for parent in parents) + 1
        inherited = tuple(dict.fromkeys(parent._lease for parent in parents))
        return RDD(self.ctx, node, self.ctx._driver.leases.for_node(node, first_new, inherited))

    def _step(self, kind: Kind, function: Callable[..., Any], keeps_keys: bool = False) -> RDD[Any]:
        return self._derive(nodes.transform(self._node, kind, function, keeps_keys))

    def _as_keys(self) -> RDD[tuple[Any, None]]:
        return self.map(functions.as_key)

    def _as_pairs(self) -> Node:
        if isinstance(self._node.operator, op.Shuffle | op.Aggregate | op.Group | op.Join):
            return self._node
        return nodes.transform(self._node, Kind.AS_PAIR, functions.as_pair, keeps_keys=True)

    def _partitioner(
        self,
        partitions: int | None,
        function: KeyHash = portable_hash,
        others: Sequence[RDD[Any]] = (),
        combines: bool = False,
    ) -> Partitioner:
        checks.function(function, "partitionFunc")
        parents = [checks.rdd(rdd)._node for rdd in (self, *others)]
        count = checks.partition_count(partitions)
        return parallelism.choose_partitioner(
            parents, self.ctx._settings, count, function, combines
        )

    def _aggregate_by_key(
        self, combiner: Combiner, partitions: int | None, function: KeyHash
    ) -> RDD[Any]:
        for merger in (combiner.add, combiner.merge):
            checks.function(merger, "what combines two values")
        partitioner = self._partitioner(partitions, function, combines=True)
        return self._derive(nodes.aggregate(self._node, combiner, partitioner))

    def _cogroup(self, others: Sequence[RDD[Any]], partitions: int | None) -> RDD[Any]:
        partitioner = self._partitioner(partitions, others=others)
        sides = [rdd._as_pairs() for rdd in (self, *others)]
        return self._derive(nodes.co_partitioned(op.Group(True), sides, partitioner), *others)

    def _join(self, kind: op.JoinKind, other: RDD[Any], partitions: int | None) -> RDD[Any]:
        partitioner = self._partitioner(partitions, others=[other])
        joined = joins.join(kind, self._as_pairs(), other._as_pairs(), partitioner)
        return self._derive(joined, other)

    def _sort(self, ascending: bool, partitions: int | None) -> RDD[Any]:
        named = checks.partition_count(partitions)
        count = named or parallelism.default_partitions([self._node], self.ctx._settings)
        sort = op.Sort(count, ascending, bool(named or self._node.named_count))
        return self._derive(Node(sort, [nodes.freeze(self._node)], count))

    def _with_fixed_lengths(self) -> RDD[T]:
        fix = partial(cache_insertion.with_fixed_lengths, self._node)
        return self._derive(self.ctx._monitoring.plan(fix))

    def _is_barrier(self) -> bool:
        return nodes.is_barrier(self._node)

    def _insert_cache(self) -> None:
        if not self._uncached:
            cached = cache_insertion.insert(self._node, self._frozen(), self._last_cached)
            leases = self.ctx._driver.leases
            self._lease.upstream = leases.for_node(cached, cached.id, self._lease.upstream)
            self._uncached = self._node
            self._set_node(cached)

    def _write_checkpoint(self, folder: str) -> None:
        path = os.path.join(folder, f"rdd-{self._id}")
        self.saveAsPickleFile(path)
        has_named_count, config = self._node.named_count is not None, self.ctx._hadoop.file_config()
        source = CheckpointSource(path, self.getNumPartitions(), has_named_count, config.s3)
        self._set_node(Node(op.Scan(source), partitioner=self.partitioner))
        self._lease, self._uncached, self._checkpoint_file = Lease(()), None, path

    # Running jobs

    def _plan(self, result: Result, node: Node | None = None) -> Stage:
        plan = self.ctx._planner.plan
        return self.ctx._monitoring.plan(lambda: plan(node or nodes.freeze(self._node), result))

    def _submit(
        self,
        stage: Stage,
        partitions: Sequence[int] | None = None,
        finish: Callable[[list[Any]], Any] | None = None,
        seconds: float | None = None,
    ) -> Any:
        if wrong := [p for p in partitions or () if p not in range(stage.partitions)]:
            raise ValueError(f"there is no partition {wrong[0]}: this RDD has {stage.partitions}")
        profiler = self.ctx._profiles.packed_for(self._id)
        return self.ctx._run(Request(stage, partitions, finish, self._id, profiler, seconds))

    def _run(self, action: actions.Action, partitions: Sequence[int] | None = None) -> list[Any]:
        """Run a job, and return the result of each partition."""
        results: list[Any] = self._submit(self._plan(Result(action)), partitions)
        return results

    def _run_merged(
        self,
        action: actions.Action,
        finish: Callable[[list[Any]], U],
        merge: Callable[[Any, Any], Any] | None = None,
        node: Node | None = None,
    ) -> U:
        """Run a job whose results `finish` merges, so the planner may choose how many there are."""
        value: U = self._submit(self._plan(Result(action, True, merge), node), finish=finish)
        return value

    def _fold(
        self, combiner: Combiner, merge: Callable[[U, U], U], finish: Callable[[list[U]], U]
    ) -> U:
        checks.function(combiner.add, "what combines two values")
        action = actions.Fold(combiner)
        return self._run_merged(action, lambda parts: finish(list(chain(*parts))), merge)

    def _run_for(
        self, milliseconds: int, action: actions.Action, confidence: float
    ) -> PartialResult:
        if not 0 <= confidence <= 1:
            raise ValueError(f"confidence must be between 0 and 1, not {confidence}")
        stage = self._plan(Result(action))
        try:
            results = self._submit(stage, range(stage.partitions), seconds=milliseconds / 1000)
        except TimedOut as late:
            results = list(map(pickle.loads, late.results))
        return PartialResult(results, stage.partitions, confidence)

    def _target(
        self, path: PathLike, mode: str | None, by: save.Names | None, scope: str | None
    ) -> save.Target:
        hadoop = self.ctx._hadoop
        scope = scope or hadoop.get("spark.sql.sources.partitionOverwriteMode") or "static"
        return save.target(path, hadoop.file_config(), mode, by, scope)

    def _save(self, output: save.Output) -> None:
        # A table's types are found by a first job. The user's functions must still run only once,
        # as they may be slow or random, or add to accumulators.
        is_stored = isinstance(self._node.operator, op.Scan | op.Stored)
        rdd = self._derive(nodes.cache(self._node)) if output.plan and not is_stored else self
        output.save(rdd._run, self.ctx._driver)


class EmptyRDD(RDD[Any]):
    """The class of `Context.emptyRDD()`, whose name shows in its `repr`."""


class RDDBarrier(Generic[T]):
    """The result of `RDD.barrier`. Its functions can use `BarrierTaskContext`."""

    def __init__(self, rdd: RDD[T]) -> None:
        self.rdd = rdd

    def mapPartitions(
        self, f: Callable[[Iterator[T]], Iterable[U]], preservesPartitioning: bool = False
    ) -> RDD[U]:
        return self.mapPartitionsWithIndex(WithoutIndex(f), preservesPartitioning)

    def mapPartitionsWithIndex(
        self, f: Callable[[int, Iterator[T]], Iterable[U]], preservesPartitioning: bool = False
    ) -> RDD[U]:
        node = nodes.transform(self.rdd._node, Kind.PARTITION, f, preservesPartitioning)
        return self.rdd._derive(nodes.cache(node, barrier=True))


def _rows(results: list[list[bytes]]) -> list[Any]:
    return list(chain.from_iterable(map(stored_pickles.loads, chain.from_iterable(results))))


def _not_empty(results: list[U]) -> list[U]:
    if not results:
        raise ValueError("Can not reduce() empty RDD")
    return results
