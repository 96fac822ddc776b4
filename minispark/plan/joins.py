"""Makes the most of a join whose sides differ in size."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..accumulators import Accumulator
from . import operators as op
from .nodes import Node, bring_together, seal, transform
from .partitioning import Partitioner
from .steps import Kind

_LARGE_BYTES = 4 << 20
_SMALL_BYTES = 32 << 20
# They all hold their tables at the same time.
_MAX_JOINS = 4
# Weights are those of the inputs, which the steps before a join may have shrunk or grown.
_SURELY_LARGER = 4
_MULTIPLYING = {Kind.FLAT_MAP, Kind.FLAT_MAP_VALUES, Kind.PARTITION}
_MIRRORED: dict[op.JoinKind, op.JoinKind] = {"left": "right", "right": "left"}


def holding_the_smaller(
    kind: op.JoinKind, left: Node, right: Node, partitioner: Partitioner
) -> Node:
    """A join holds its right side in memory, so the sides change places if that is far larger."""
    least = max(_LARGE_BYTES, _SURELY_LARGER * left.weight.bytes)
    if right.is_combined or right.weight.bytes < least or _may_multiply(left):
        return bring_together(op.Join(kind), [left, right], partitioner)
    joined = bring_together(op.Join(_MIRRORED.get(kind, kind)), [right, left], partitioner)
    return seal(transform(joined, Kind.MAP_VALUES, _swapped, True))


def _may_multiply(node: Node) -> bool:
    """Its rows may be any number of times those of its input."""
    seen = {node}
    for later in (pending := [node]):
        match later.operator:
            case op.Join() | op.Cartesian():
                return True
            case op.Transform(step=step) if step.kind in _MULTIPLYING:
                return True
            case op.Pipeline(kinds=kinds) if kinds & _MULTIPLYING:
                return True
        pending += set(later.parents) - seen
        seen.update(later.parents)
    return False


def without_needless_shuffles(
    root: Node, size_of: Callable[[Node], int], has_run: Callable[[Node], bool]
) -> Node:
    """Join a small side to each partition of a large one, which then needs no shuffle.

    The join's rows end up in other partitions than its node says. So this is done only for a stage
    whose later operators take rows one at a time and do not care where they are.

    `size_of` gives the bytes of a stored node, and `has_run` whether a job has needed it.
    """
    chain: list[tuple[Node, int | None]] = []  # Each join with the position of its large side.
    node, base, used, joins = root, root, 0, 0
    while joins < _MAX_JOINS:
        if _is_row_wise(node.operator):
            chain.append((node, None))
            node = node.parents[0]
        elif found := _large_side(node, size_of, has_run):
            chain.append((node, found[0]))
            node = base = found[1]
            used, joins = len(chain), joins + 1
        else:
            break
    for node, side in reversed(chain[:used]):
        base = Node(node.operator, [base]) if side is None else _broadcast(node, side, base)
    return base


def _is_row_wise(operator: op.Operator) -> bool:
    if isinstance(operator, op.Pipeline):
        return Kind.PARTITION not in operator.kinds
    return isinstance(operator, op.Aggregate) and operator.partial


def _large_side(
    join: Node, size_of: Callable[[Node], int], has_run: Callable[[Node], bool]
) -> tuple[int, Node] | None:
    """The position of the side that can stay where it is, and its rows before the shuffle."""
    if not isinstance(join.operator, op.Join) or not (
        join.partitioner and join.partitioner.bucketed
    ):
        return None
    side = int(join.parents[1].weight.bytes > join.parents[0].weight.bytes)
    shuffled, stored = join.parents[side], _stored_behind(join.parents[1 - side])
    # No task could tell which of the small side's rows match nothing anywhere.
    if join.operator.kind not in ("inner", ("left", "right")[side]) or stored is None:
        return None
    if not isinstance(shuffled.operator, op.Shuffle) or has_run(shuffled):
        return None
    large = shuffled.parents[0]
    if large.weight.bytes < _LARGE_BYTES or large.partitions < 2 or _accumulates(large):
        return None
    # Every task reads the whole small side.
    limit = min(_SMALL_BYTES, large.weight.bytes // (2 * large.partitions))
    return (side, large) if size_of(stored) <= limit else None


def _stored_behind(node: Node) -> Node | None:
    """The stored node that this one is no larger than, and gives the same rows from each time."""
    while not isinstance(operator := node.operator, op.Stored):
        only_pairs = isinstance(operator, op.Pipeline) and operator.kinds == {Kind.AS_PAIR}
        merges = isinstance(operator, op.Aggregate) and not operator.combiner.attachments
        if not only_pairs and not merges:
            return None
        node = node.parents[0]
    return node


def _accumulates(node: Node) -> bool:
    """With no shuffle to keep its rows, each job would run these functions, and count, again."""
    for later in (pending := [node]):
        if not isinstance(later.operator, op.Stored):
            payloads = (getattr(later.operator, name, None) for name in ("steps", "combiner"))
            if any(isinstance(a, Accumulator) for p in payloads if p for a in p.attachments):
                return True
            pending += (parent for parent in later.parents if parent not in pending)
    return False


def _broadcast(join: Node, side: int, large: Node) -> Node:
    assert isinstance(join.operator, op.Join)
    small = whole(join.parents[1 - side])
    operator = op.Join("inner" if join.operator.kind == "inner" else "left", right_is_whole=True)
    joined = Node(operator, [large, small], large.partitions)
    return seal(transform(joined, Kind.MAP_VALUES, _swapped, False)) if side else joined


def whole(node: Node) -> Node:
    return Node(op.Coalesce(node.partitions, 1), [node], 1)


def _swapped(pair: tuple[Any, Any]) -> tuple[Any, Any]:
    return pair[1], pair[0]
