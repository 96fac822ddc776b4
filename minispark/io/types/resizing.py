"""Brings Arrow record batches to about one size in bytes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import pyarrow as pa


def resized(batches: Iterable[pa.RecordBatch], size: int, rows: int) -> Iterator[pa.RecordBatch]:
    """Cuts large batches, and joins small ones until they are near `size` or have `rows`."""
    held: list[pa.RecordBatch] = []
    held_bytes = held_rows = 0
    for whole in batches:
        for batch in _cut(whole, size):
            held.append(batch)
            held_bytes, held_rows = (
                held_bytes + batch.get_total_buffer_size(),
                held_rows + len(batch),
            )
            if held_bytes >= size // 2 or held_rows >= rows:
                yield _joined(held)
                held, held_bytes, held_rows = [], 0, 0
        del whole  # Otherwise it would stay in memory while the next is made.
    if held:
        yield _joined(held)


def _cut(batch: pa.RecordBatch, size: int) -> Iterator[pa.RecordBatch]:
    if batch.get_total_buffer_size() <= 2 * size or len(batch) < 2:
        yield batch
        return
    pending = [batch]
    while pending:
        part = pending.pop()
        if part.nbytes > 2 * size and len(part) > 1:
            pending += part[len(part) // 2 :], part[: len(part) // 2]
        else:
            yield pa.concat_batches([part])  # A slice would hold, and pickle, the whole batch.


def _joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)
