"""Actions: the methods that run a job and bring something back."""

from __future__ import annotations

import builtins
import functools
import heapq
import operator
import pickle
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

from ..closures import pack
from ..plan import nodes
from ..plan.actions import Apply, Collect, Count, Fold, Sum, Take, Top
from ..plan.operators import Aggregate
from ..plan.steps import Combiner
from . import checks, functions

if TYPE_CHECKING:
    from .core import RDD

T = TypeVar("T")
U = TypeVar("U")
K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_TAKE_GROWTH = 4


def collect(self: RDD[T]) -> list[T]:
    """Every row, in the driver's memory."""
    return list(_rows(self._run_stage(self._plan(Collect(), self._sealed()))))


def collectWithJobGroup(
    self: RDD[T], groupId: str, description: str, interruptOnCancel: bool = False
) -> list[T]:
    """`Context.setJobGroup`, and then `collect`."""
    self.ctx.setJobGroup(groupId, description, interruptOnCancel)
    return self.collect()


def collectAsMap(self: RDD[tuple[K, V]]) -> dict[K, V]:
    """The pairs as a dict. Of a repeated key, the last value stays."""
    return dict(self.collect())


def toLocalIterator(self: RDD[T], prefetchPartitions: bool = False) -> Iterator[T]:
    """Every row, fetched one partition at a time; two, with `prefetchPartitions`."""
    stage, step = self._plan(Collect(), self._sealed()), 2 if prefetchPartitions else 1
    every = range(stage.partitions)
    groups = (every[start : start + step] for start in every[::step])
    return (row for group in groups for row in _rows(self._run_stage(stage, group)))


def count(self: RDD[Any]) -> int:
    total: int = builtins.sum(self._summarise(Count()))
    return total


def countByKey(self: RDD[tuple[K, Any]]) -> dict[K, int]:
    """How many rows each key has."""
    return self.keys().countByValue()


def countByValue(self: RDD[K]) -> dict[K, int]:
    """How often each row occurs."""
    return defaultdict(int, self.map(functions.with_one).reduceByKeyLocally(operator.add))


def take(self: RDD[T], num: int) -> list[T]:
    """The first `num` rows. It computes as little as it can."""
    rows: list[T] = []
    if num <= 0:
        return rows
    stage, scanned = self._plan(Take(int(num))), 0
    while len(rows) < num and scanned < stage.partitions:
        partitions = range(scanned, builtins.min(_TAKE_GROWTH * scanned or 1, stage.partitions))
        rows += chain.from_iterable(self._run_stage(stage, partitions))
        scanned = partitions.stop
    return rows[: int(num)]


def first(self: RDD[T]) -> T:
    for row in self.take(1):
        return row
    raise ValueError("RDD is empty")


def isEmpty(self: RDD[Any]) -> bool:
    return not self.take(1)


def lookup(self: RDD[tuple[K, V]], key: K) -> list[V]:
    """The values of one key. Only its partition is read, where that is known."""
    partitions = None
    if self.partitioner and self.partitioner.by_key_hash and _hashes_alike_in_the_driver(key):
        partitions = [self.partitioner(key)]
    found = self.filter(lambda pair: pair[0] == key).values()
    return list(_rows(found._run(Collect(), partitions)))


def top(self: RDD[T], num: int, key: Callable[[T], Any] | None = None) -> list[T]:
    """The `num` largest rows, largest first."""
    return heapq.nlargest(num, chain.from_iterable(self._summarise(Top(num, key, True))), key)


def takeOrdered(self: RDD[T], num: int, key: Callable[[T], Any] | None = None) -> list[T]:
    """The `num` smallest rows, smallest first."""
    if num < 0:
        raise ValueError(f"takeOrdered cannot take {num} rows")
    return heapq.nsmallest(num, chain.from_iterable(self._summarise(Top(num, key, False))), key)


def foreach(self: RDD[T], f: Callable[[T], object]) -> None:
    """Call `f` on each row, in the executors."""
    self.map(f).count()


def foreachPartition(self: RDD[T], f: Callable[[Iterator[T]], object]) -> None:
    """Call `f` on an iterator over each partition, in the executors."""
    checks.function(f, "f")

    def call(rows: Iterator[T]) -> None:
        result = f(rows)
        if isinstance(result, Iterable):  # A generator does nothing until it is read.
            deque(result, maxlen=0)

    self._run(Apply(call))


def reduce(self: RDD[T], f: Callable[[T, T], T]) -> T:
    """All rows merged by the associative `f`, in their order."""
    totals = _totals(self, Combiner(f, f))
    if not totals:
        raise ValueError("Can not reduce() empty RDD")
    total: T = functools.reduce(f, totals)
    return total


def reduceByKeyLocally(self: RDD[tuple[K, V]], func: Callable[[V, V], V]) -> dict[K, V]:
    """`reduceByKey` into a dict in the driver, with no shuffle."""
    partial = Aggregate(pack(Combiner(func, func)), partial=True)
    totals: dict[K, V] = {}
    for key, value in self._derive(nodes.Node(partial, [nodes.seal(self._node)])).collect():
        totals[key] = func(totals[key], value) if key in totals else value
    return totals


def fold(self: RDD[T], zeroValue: T, op: Callable[[T, T], T]) -> T:
    """Like `reduce`, with a copy of `zeroValue` starting each partition and the final merge."""
    return self.aggregate(zeroValue, op, op)


def aggregate(
    self: RDD[T], zeroValue: U, seqOp: Callable[[U, T], U], combOp: Callable[[U, U], U]
) -> U:
    """Fold each partition into a copy of `zeroValue`, and merge those with `combOp`."""
    zero = pack(zeroValue, "zeroValue")
    return functools.reduce(combOp, _totals(self, Combiner(seqOp, seqOp, zero=zero)), zero.load())


def treeReduce(self: RDD[T], f: Callable[[T, T], T], depth: int = 2) -> T:
    """The same as `reduce`."""
    _check_depth(depth)
    return self.reduce(f)


def treeAggregate(
    self: RDD[T],
    zeroValue: U,
    seqOp: Callable[[U, T], U],
    combOp: Callable[[U, U], U],
    depth: int = 2,
) -> U:
    """Like `aggregate`, except that `zeroValue` takes no part in the final merge."""
    _check_depth(depth)
    zero = pack(zeroValue, "zeroValue")
    totals = _totals(self, Combiner(seqOp, seqOp, zero=zero)) or [zero.load()]
    total: U = functools.reduce(combOp, totals)
    return total


def sum(self: RDD[T]) -> T:
    totals: list[Any] = [0, *self._summarise(Sum())]
    total: T = functools.reduce(operator.add, totals)
    return total


def min(self: RDD[T], key: Callable[[T], Any] | None = None) -> T:
    """The smallest row; the first, if several are."""
    return _extreme(self, builtins.min, key)


def max(self: RDD[T], key: Callable[[T], Any] | None = None) -> T:
    """The largest row; the first, if several are."""
    return _extreme(self, builtins.max, key)


def _extreme(rdd: RDD[T], choose: Callable[..., T], key: Callable[[T], Any] | None) -> T:
    return rdd.reduce(choose if key is None else lambda a, b: choose(a, b, key=key))


def _totals(rdd: RDD[Any], combiner: Combiner) -> list[Any]:
    checks.function(combiner.add, "what combines two values")
    return list(chain.from_iterable(rdd._run(Fold(combiner))))


def _rows(results: list[list[bytes]]) -> Iterator[Any]:
    return chain.from_iterable(map(pickle.loads, chain.from_iterable(results)))


def _check_depth(depth: int) -> None:
    if depth < 1:
        raise ValueError(f"depth must be at least 1, not {depth}")


def _hashes_alike_in_the_driver(key: object) -> bool:
    """Other types may use Python's hash seed, which is pinned only in the executors."""
    if type(key) is tuple:
        return all(map(_hashes_alike_in_the_driver, key))
    return key is None or type(key) in (str, bytes, int, float, bool)
