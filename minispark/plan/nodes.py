"""Plan nodes, and the rules that build them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..closures import call_site, is_ours, pack
from ..shuffle.keyhash import BUCKETS, portable_hash
from . import operators as op
from .partitioning import Partitioner
from .steps import Combiner, Kind, Step, WithoutIndex

_BYTES_FOR_EACH_REDUCER = 32 << 20
# A guess on the safe side. Where it is wrong, the reducers spill.
_SHRINKING_BY_COMBINING = 4
# Operators that cannot be fused nest as generators, so a stage is cut before the stack runs out.
# That also ends the doubling of work in a loop that uses each round twice with no shuffle between.
MAX_DEPTH = 48

node_ids = itertools.count()


@dataclass(frozen=True)
class Weight:
    """An estimate of input bytes.

    What has been through a shuffle is `carried`, and is not added up where branches meet: a loop
    of joins and unions would otherwise double its estimate, and its task count, in each round.
    """

    fresh: int = 0
    carried: int = 0

    @property
    def bytes(self) -> int:
        return max(self.fresh, self.carried)

    @staticmethod
    def of(nodes: Sequence[Node]) -> Weight:
        weights = [node.weight for node in dict.fromkeys(node.origin for node in nodes)]
        return Weight(sum(w.fresh for w in weights), max((w.carried for w in weights), default=0))


class Node:
    """An operator and its parents. Nodes never change, and compare by identity."""

    def __init__(
        self,
        operator: op.Operator,
        parents: Sequence[Node] = (),
        partitions: int | None = None,
        partitioner: Partitioner | None = None,
    ) -> None:
        """Leave `partitions` out to have as many as the only parent."""
        self.id = next(node_ids)
        self.operator = operator
        self.parents = tuple(parents)
        self.partitioner = partitioner
        self.site = call_site()
        self.calls: tuple[tuple[str, str], ...] = (("", self.site),)
        """The kind and site of each step in it; one with no kind for any other operator."""
        self.priority: int | None = None
        """It may be set later, as it has no say in the rows."""
        self._partitions = partitions
        # Followers point straight at the node that knows their size, so that a file is not listed
        # before it has to be, and a long chain is never walked.
        self._origin = parents[0].origin if partitions is None and parents else None
        self._weight = Weight.of(parents) if partitions is not None else None
        self.is_combined: bool = isinstance(operator, op.Aggregate) or (
            bool(parents) and all(parent.is_combined for parent in parents)
        )
        """All its input has been combined by key."""
        self.depth: int = 0
        if not isinstance(operator, op.Stored):
            # A task opens one parent of a union, and all those of any other operator.
            opened = max if isinstance(operator, op.Union) else sum
            self.depth = opened([0, *(parent.depth for parent in parents)]) + _nests(operator)

    @property
    def origin(self) -> Node:
        return self._origin or self

    @property
    def partitions(self) -> int:
        origin = self.origin
        if isinstance(origin.operator, op.Scan):
            return len(origin.operator.splits)
        assert origin._partitions is not None
        return origin._partitions

    @cached_property
    def weight(self) -> Weight:
        origin = self.origin
        if isinstance(origin.operator, op.Scan):
            return Weight(fresh=sum(split.size for split in origin.operator.splits))
        assert origin._weight is not None
        if isinstance(origin.operator, op.Union | op.Coalesce):
            return origin._weight
        return Weight(carried=origin._weight.bytes)


def _nests(operator: op.Operator) -> bool:
    if isinstance(operator, op.Transform):
        return operator.step.kind is Kind.PARTITION
    return not isinstance(operator, op.Pipeline | op.Union)


def transform(parent: Node, kind: Kind, function: Callable[..., Any], keeps_keys: bool) -> Node:
    if not callable(function):
        raise TypeError(f"{kind.value} needs a function, not {type(function).__name__}")
    operator = op.Transform(Step(kind, function, call_site()))
    return Node(operator, [parent], partitioner=parent.partitioner if keeps_keys else None)


def seal(node: Node) -> Node:
    """The same rows, with the variables that its trailing functions capture fixed as of now."""
    steps, absorbed, base = [], [], node
    while isinstance(base.operator, op.Transform):
        steps.append(base.operator.step)
        absorbed.append(base)
        base = base.parents[0]
    if not steps:
        return node
    kinds = frozenset(step.kind for step in steps)
    is_indexed = any(
        step.kind is Kind.PARTITION and not isinstance(step.function, WithoutIndex)
        for step in steps
    )
    pipeline = op.Pipeline(pack(tuple(reversed(steps))), kinds, is_indexed)
    sealed = Node(pipeline, [base], partitioner=node.partitioner)
    sealed.depth = node.depth
    sealed.calls = tuple((step.method, step.site) for step in reversed(steps))
    sealed.priority = highest_priority(absorbed)
    return sealed


def highest_priority(nodes: Iterable[Node]) -> int | None:
    return max((node.priority for node in nodes if node.priority is not None), default=None)


def prioritise(last: Node, priority: int) -> None:
    """Mark the nodes of the operator that ends in `last`, back to its shuffle if it has one."""
    for node in (pending := [last]):
        node.priority = priority
        operator = node.operator
        if isinstance(operator, op.Transform):
            code = getattr(operator.step.function, "__code__", None)
            ends_a_sort = code and is_ours(code.co_filename) and _is_sort(node.parents[0])
            pending += node.parents if ends_a_sort else ()
        elif isinstance(operator, op.Aggregate | op.Group | op.Join | op.SortWithin):
            pending += (p for p in node.parents if isinstance(p.operator, op.Shuffle))


def _is_sort(node: Node) -> bool:
    return isinstance(node.operator, op.Sort)


def cache(node: Node, barrier: bool = False) -> Node:
    return Node(op.Cache(barrier), [seal(node)], partitioner=node.partitioner)


def union(nodes: Sequence[Node]) -> Node:
    parents = [seal(node) for node in nodes]
    partitioner = parents[0].partitioner
    if partitioner and all(parent.partitioner == partitioner for parent in parents):
        return Node(op.Append(), parents, partitioner.numPartitions, partitioner)
    # A loop of unions stays one level deep, so that no task has a long way to its rows.
    flat = [p for node in parents for p in (node.parents if _is_union(node) else [node])]
    *starts, total = itertools.accumulate((parent.partitions for parent in flat), initial=0)
    return Node(op.Union(tuple(starts)), flat, total)


def _is_union(node: Node) -> bool:
    return isinstance(node.operator, op.Union)


def default_partitions(nodes: Sequence[Node], parallelism: int, combines: bool = False) -> int:
    """Enough to use every core and keep each task's share small; never the sum of the parents'."""
    combined = combines or all(node.is_combined for node in nodes)
    share = _BYTES_FOR_EACH_REDUCER * (_SHRINKING_BY_COMBINING if combined else 1)
    needed = -(-Weight.of(nodes).bytes // share)
    waves = max(1, -(-needed // parallelism))
    return min(waves * parallelism, BUCKETS)


def choose_partitioner(
    nodes: Sequence[Node],
    parallelism: int,
    partitions: int | None = None,
    function: Callable[[Any], int] = portable_hash,
    combines: bool = False,
) -> Partitioner:
    # A user's own function may not depend on the key alone, so only the key hash is inherited.
    known = [n.partitioner for n in nodes if n.partitioner and n.partitioner.by_key_hash]
    if function is not portable_hash:
        known = [n.partitioner for n in nodes if n.partitioner]
        known = [p for p in known if p.partitionFunc == function]
    if partitions is not None:
        return Partitioner(partitions, function)
    if known:
        return max(known, key=lambda partitioner: partitioner.numPartitions)
    count = default_partitions(nodes, parallelism, combines)
    return Partitioner(count, function, function is portable_hash)


def shuffle(node: Node, partitioner: Partitioner) -> Node:
    if node.partitioner == partitioner:
        return seal(node)
    operator = op.Shuffle(pack(partitioner), partitioner.numPartitions, partitioner.bucketed)
    return Node(operator, [seal(node)], partitioner.numPartitions, partitioner)


def aggregate(node: Node, combiner: Combiner, partitioner: Partitioner) -> Node:
    packed = pack(combiner)
    if node.partitioner == partitioner:
        return Node(op.Aggregate(packed), [seal(node)], partitioner=partitioner)
    partial = Node(op.Aggregate(packed, partial=True), [seal(node)])
    totals = op.Aggregate(packed, of_totals=True)
    return Node(totals, [shuffle(partial, partitioner)], partitioner=partitioner)


def bring_together(operator: op.Operator, nodes: Sequence[Node], partitioner: Partitioner) -> Node:
    """Apply a grouping or a join to parents whose equal keys share a partition."""
    sides = [shuffle(node, partitioner) for node in nodes]
    return Node(operator, sides, partitioner.numPartitions, partitioner)
