"""Writes (key, value) rows into blocks, by the partition of their key."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from operator import length_hint
from typing import TYPE_CHECKING, Any

from ...batch import SLICE_BYTES, Chunk, slices
from ...plan.partitioning import Partitioner
from ...shuffle import bundles
from ...shuffle.blocks import BlockWriter, Pairs
from ...shuffle.keyhash import portable_hash, spill_hash
from ..pipeline import as_pair_column
from ..task import Task

if TYPE_CHECKING:
    from ...columnar.column import Column, TupleColumn

SPILL_PARTITIONS = 32
# Keys that still share a partition after this many splits have the same hash.
MAX_SPILL_LEVEL = 4
_MAX_BUFFER_BYTES = 32 << 20
_MAX_REMEMBERED_KEYS = 1 << 16
_WORTH_A_COLUMN_ROWS = 1024


@dataclass(frozen=True)
class SpillPartitioner(Partitioner):
    """Splits a partition that does not fit in memory. Each level splits the last one's parts."""

    numPartitions: int = SPILL_PARTITIONS
    level: int = 0

    def __call__(self, key: Any) -> int:
        return spill_hash(portable_hash(key), self.level) % self.numPartitions


class ShuffleWriter:
    """Buffers rows by partition. Each partition gets its rows in the order in which they came."""

    def __init__(
        self, task: Task, partitioner: Partitioner, writer: BlockWriter, bundled_bytes: float = 0
    ) -> None:
        """Small pieces are bundled for as long as the file stays under `bundled_bytes`."""
        is_wide = partitioner.numPartitions >= bundles.FEWEST_PARTITIONS
        self._bundled_bytes = bundled_bytes if is_wide else 0
        self._task = task
        self._partitioner = partitioner
        self._writer = writer
        self._budget = task.budget()
        self._limit = min(
            partitioner.numPartitions * 2 * SLICE_BYTES, _MAX_BUFFER_BYTES, self._budget.share // 2
        )
        level: int | None = getattr(partitioner, "level", None)
        self._rule = partitioner.numPartitions, partitioner.bucketed, level
        self._rows: dict[int, Pairs] = {}
        self._places: dict[Any, Pairs] = {}
        self._has_many_keys = False
        self._columns: list[Column] = []
        self._chosen: list[int] = []
        """The partitions that the user's own function has given the rows of the columns."""
        self._bytes = 0

    def add(self, stream: Iterable[Chunk]) -> None:
        for chunk in stream:
            pairs = as_pair_column(chunk)
            if pairs is None:
                for rows, size in slices(chunk):
                    if self._columns:
                        self.flush()
                    if not self._add_in_bulk(rows):
                        self._add_rows(rows)
                    self._grow(size)
            else:
                if self._rows:
                    self.flush()
                if not self._partitioner.by_key_hash:
                    self._place(pairs)
                self._columns.append(pairs.packed())
                self._grow(self._columns[-1].nbytes)

    def flush(self) -> None:
        may_bundle = self._writer.size + self._bytes < self._bundled_bytes
        if self._columns:
            self._write_columns(may_bundle)
        elif may_bundle:
            bundles.write_pairs(self._writer, self._rows, self._bytes)
        else:
            for partition in sorted(self._rows):
                self._writer.write(partition, self._rows[partition])
        self._chosen = []
        self._rows, self._places, self._columns, self._bytes = {}, {}, [], 0

    def _write_columns(self, may_bundle: bool) -> None:
        import numpy as np

        from ...columnar.hash import partitions_of
        from ...columnar.union import concatenate
        from .batches import write_batch
        from .columns import ColumnOperations

        pairs, chosen, count = concatenate(self._columns), self._chosen, self._rule[0]
        places = np.array(chosen) if chosen else partitions_of(pairs.children[0], *self._rule)
        write_batch(self._writer, ColumnOperations(), pairs, places, count, may_bundle)

    def _place(self, pairs: TupleColumn) -> None:
        function, count = self._partitioner.partitionFunc, self._partitioner.numPartitions
        keys = iter(pairs.fields[0].rows())
        try:
            self._chosen += [
                place if type(place := function(key) % count) is int else _as_index(place)
                for key in keys
            ]
        except Exception:
            with self._task.tracking_errors(pairs.rows()) as rows:
                deque(islice(rows, len(pairs) - length_hint(keys)), 0)
                raise

    def _add_in_bulk(self, rows: list[Any]) -> bool:
        """Hashes the keys as a column, which pays even if the values have to stay objects."""
        # While there are few keys, remembering the partition of each is quicker.
        self._has_many_keys |= len(self._places) >= _WORTH_A_COLUMN_ROWS
        if not (self._task.compiled and self._has_many_keys and len(rows) >= _WORTH_A_COLUMN_ROWS):
            return False
        from ...columnar.hash import split_rows_by_partition

        parts = split_rows_by_partition(rows, *self._rule)
        for partition, keys, values in parts or ():
            place = self._rows.setdefault(partition, Pairs([], []))
            place[0].extend(keys)
            place[1].extend(values)
        return parts is not None

    def _add_rows(self, rows: list[Any]) -> None:
        partition_of, parts = self._partitioner, self._rows
        # The user's own function is called for every row, as it may be random or take a list.
        places = self._places if partition_of.by_key_hash else None
        if len(self._places) > _MAX_REMEMBERED_KEYS:
            self._places.clear()
        with self._task.tracking_errors(rows) as pairs:
            for key, value in pairs:
                place = None if places is None else places.get(key)
                if place is None:
                    partition = partition_of(key)
                    place = parts.get(partition)
                    if place is None:
                        place = parts[_as_index(partition)] = Pairs([], [])
                    if places is not None:
                        places[key] = place
                place[0].append(key)
                place[1].append(value)

    def _grow(self, size: int) -> None:
        self._bytes += size
        if self._bytes > self._limit or self._budget.is_exceeded_by(self._bytes):
            self.flush()


def _as_index(partition: Any) -> int:
    if partition != int(partition):
        raise TypeError(f"partitionFunc must return an integer, and it led to {partition!r}")
    return int(partition)
