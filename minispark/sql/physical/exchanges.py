"""Moves rows between partitions.

A shuffle is written to as many partitions as its input could need. It is then run and measured, and
neighbouring partitions are read together if it proved smaller. So the rest of the query is planned
from real sizes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ...plan import actions, nodes
from ...plan import operators as op
from ...plan.nodes import Node
from ..expressions import build as b
from ..expressions.typed import Attribute, Expr, Position, SortKey
from ..runtime.exchange import measure, size_of
from ..runtime.results import collect_batches, unpacked
from .fragment import Builder, Fragment, applied
from .sql_text import direction

if TYPE_CHECKING:
    from ...rdd import RDD

# Below this, one task is quicker than several, and lets the later steps run with no shuffle.
_FEW_BYTES = 1 << 20
_MOST_BYTES_IN_A_PARTITION = 64 << 20
_PARTITIONS_IN_MEMORY = 8
_MOST_PARTITIONS = 4096
_SAMPLES_FOR_A_PARTITION = 100
_ROW, _PARTITION = Position(b.LONG, False, "row"), Position(b.INT, False, "partition")


@dataclass(frozen=True)
class Shuffled:
    """The output of a shuffle that has run."""

    rdd: RDD[Any]
    columns: tuple[Attribute, ...]
    size: int
    rows: int


class Exchanges:
    def __init__(self, builder: Builder, broadcasts: bool) -> None:
        self._builder = builder
        self.broadcasts = broadcasts
        self._cores = builder.context.defaultParallelism
        memory = builder.context._settings.executor_memory
        self._partition_bytes = min(_MOST_BYTES_IN_A_PARTITION, memory // _PARTITIONS_IN_MEMORY)

    def is_little(self, size: int) -> bool:
        return size < _FEW_BYTES

    def suits_broadcast(self, small: Shuffled, other_size: int) -> bool:
        """Each task builds a hash table of its own, which must cost less than a shuffle would."""
        is_cheaper = small.size * self.count_for(other_size) <= other_size
        fits = small.size <= self._partition_bytes
        return self.broadcasts and fits and (is_cheaper or self.is_little(small.size))

    def count_for(self, size: int) -> int:
        if self.is_little(size):
            return 1
        waves = max(1, -(-size // (self._partition_bytes * self._cores)))
        return min(waves * self._cores, _MOST_PARTITIONS)

    def gathered(self, fragment: Fragment) -> Fragment:
        """Bring all the rows into one partition, in their order."""
        return fragment if fragment.partitions == 1 else self.placed(fragment, b.TRUE, 1)

    def clustered(self, fragment: Fragment, keys: Sequence[Expr]) -> Fragment:
        """Bring together the rows that have the same keys."""
        if fragment.partitions and fragment.keeps_together(keys):
            return fragment
        count = self.count_for(fragment.size) if keys else 1
        if count == 1:
            return self.gathered(fragment)
        shuffled = self.hashed(fragment, keys, count)
        result = self.read(shuffled, min(count, self.count_for(shuffled.size)))
        return replace(result, clustered_by=frozenset(keys))

    def hashed(self, fragment: Fragment, keys: Sequence[Expr], count: int) -> Shuffled:
        # DuckDB's hash tables use both ends of this same hash, so it is hashed once more.
        # The count is not in the query, so that a stored result outlasts the growth of the input.
        place = b.op(f"(hash(hash({b.slots(len(keys))})) & 2147483647)", b.INT, *keys)
        rdd = self._stored(fragment, place, count)
        whole = applied(measure, "measure", [rdd], 1, frozenset([0]))
        [(size, rows)] = whole.collect()
        return Shuffled(rdd, fragment.columns, size, rows)

    def read(self, shuffled: Shuffled, count: int) -> Fragment:
        return self._builder.read(shuffled.rdd.coalesce(count), shuffled.columns, shuffled.size)

    def placed(self, fragment: Fragment, place: Expr, count: int) -> Fragment:
        """Send each row to the partition that `place` numbers."""
        rdd = self._stored(fragment, place, count)
        return self._builder.read(rdd, fragment.columns, fragment.size)

    def spread(self, fragment: Fragment, count: int) -> Fragment:
        return self.placed(
            fragment, b.op(f"(({{0}} + {{1}}) % {count:d})", b.INT, _ROW, _PARTITION), count
        )

    def ranged(
        self, fragment: Fragment, orders: Sequence[Expr], count: int | None = None
    ) -> Fragment:
        """Divide the rows so that each partition's keys sort before the next one's."""
        if count == 1 or (
            count is None and (fragment.partitions <= 1 or self.is_little(fragment.size))
        ):
            return self.gathered(fragment)
        # The rows are read three times, and may be random or slow to compute.
        source = self._builder.rdd(fragment)
        kept = source._derive(nodes.cache(source._node))
        sizes = kept._run(actions.Consume(size_of))
        size, rows = sum(size for size, _ in sizes), sum(rows for _, rows in sizes)
        count = count or self.count_for(size)
        if count == 1:
            return self._builder.read(kept.coalesce(1), fragment.columns, size)
        key = _sort_key(orders)
        bounds = self._bounds(self._builder.read(kept, fragment.columns, size), key, rows, count)
        keyed = self._builder.read(kept, fragment.columns, size)
        column = Attribute.of("key", key)
        keyed = self._builder.project(keyed, [*((c, c) for c in keyed.columns), (column, key)])
        rdd = self._stored(keyed, _search(column, bounds, 0), count, fragment.columns)
        return self._builder.read(rdd, fragment.columns, size)

    def _bounds(self, fragment: Fragment, key: Expr, rows: int, count: int) -> list[bytes]:
        column, step = Attribute.of("key", key), max(rows // (_SAMPLES_FOR_A_PARTITION * count), 1)
        chosen = b.test(f"(hash({{0}}) % {step:d} = 0)", _ROW)
        flag = Attribute.of("chosen", chosen)
        sample = self._builder.project(
            fragment, [*((c, c) for c in fragment.columns), (flag, chosen)]
        )
        sample = self._builder.wrap(
            sample, "sample", "*", sample.columns, f" WHERE {self._builder.writer.name(flag)}"
        )
        sample = self._builder.project(sample, [(column, key)])
        parts = self._builder.rdd(sample)._run(actions.Consume(collect_batches))
        keys = sorted(value for batch in unpacked(parts) for value in batch.column(0).to_pylist())
        return [keys[len(keys) * at // count] for at in range(1, count)] if keys else []

    def _stored(
        self,
        fragment: Fragment,
        place: Expr,
        count: int,
        columns: Sequence[Attribute] | None = None,
    ) -> RDD[Any]:
        columns = fragment.columns if columns is None else columns
        last = [(Attribute.of("partition", place), place)] if count > 1 else []
        routed = self._builder.project(fragment, [*((c, c) for c in columns), *last])
        source = self._builder.rdd(routed)
        return source._derive(Node(op.Exchange(count), [source._frozen()], count))


def _sort_key(orders: Sequence[Expr]) -> Expr:
    """Return bytes that compare as the rows sort."""
    keys = [order for order in orders if isinstance(order, SortKey)]
    parts = ", ".join(f"{{{at}}}, '{direction(key)}'" for at, key in enumerate(keys))
    # A string among the keys keeps DuckDB from packing a short key into a number.
    return b.op(
        f"create_sort_key({parts}, '', 'ASC NULLS FIRST')", b.BINARY, *(key.args[0] for key in keys)
    )


def _search(key: Expr, bounds: Sequence[bytes], first: int) -> Expr:
    """Write a binary search for the number of bounds that the key has reached."""
    if not bounds:
        return b.literal(first, b.INT)
    middle = len(bounds) // 2
    return b.when(
        b.test("({0} < {1})", key, b.literal(bounds[middle], b.BINARY)),
        _search(key, bounds[:middle], first),
        _search(key, bounds[middle + 1 :], first + middle + 1),
    )
