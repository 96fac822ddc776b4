"""Divides the batches of a DataFrame among the files of a save."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from operator import itemgetter

import numpy as np
import pyarrow as pa

from ...batch import Stream
from ...columnar.arrow_compute import call, cast, from_numpy, kernels, to_numpy
from ...io.formats.partition_columns import partition_folder
from ...io.output.division import Division, Share, by_folder
from ...io.types.arrow_batch import TableBlock
from .. import types as t
from ..runtime.batches import batches_of
from ..values.from_text import TextForms
from ..values.to_text import to_texts

# Grouping costs much for each folder, so batches are gathered until they have this size.
_GROUPED_BYTES = 8 << 20
_TIMESTAMP = "yyyy-MM-dd HH:mm:ss.SSSSSS"


@dataclass(frozen=True)
class BatchDivision(Division):
    schema: t.StructType
    keys: Sequence[int]
    """The positions of the columns that name folders."""
    zone: str
    most_rows: int
    """The most rows in one file, or 0 for no limit."""

    @property
    def has_folders(self) -> bool:
        return bool(self.keys)

    @property
    def stored(self) -> list[int]:
        return [at for at in range(len(self.schema)) if at not in self.keys]

    def files(self, stream: Stream, scratch: str) -> Iterator[tuple[str, Stream]]:
        if self.keys:
            folders = by_folder(self._shares(batches_of(stream)), scratch)
        else:
            folders = super().files(map(TableBlock, batches_of(stream)), scratch)
        for folder, rows in folders:
            if not self.most_rows:
                yield folder, rows
                continue
            for _, some in groupby(self._numbered(rows), itemgetter(0)):
                yield folder, map(itemgetter(1), some)

    def _numbered(self, stream: Stream) -> Iterator[tuple[int, TableBlock]]:
        """Cut the batches where files end, and give each slice the number of its file."""
        done = 0
        for batch in batches_of(stream):
            while len(batch):
                number, used = divmod(done, self.most_rows)
                head, batch = batch[: self.most_rows - used], batch[self.most_rows - used :]
                done += len(head)
                yield number, TableBlock(head)

    def _shares(self, batches: Iterator[pa.RecordBatch]) -> Iterator[Share]:
        gathered, size = [], 0
        for batch in batches:
            gathered.append(batch.columns)
            if (size := size + batch.nbytes) >= _GROUPED_BYTES:
                yield from self._grouped(gathered)
                gathered, size = [], 0
        if gathered:
            yield from self._grouped(gathered)

    def _grouped(self, gathered: list[list[pa.Array]]) -> Iterator[Share]:
        columns = [pa.concat_arrays(parts) for parts in zip(*gathered, strict=True)]
        codes = np.zeros(len(columns[0]), np.int64)
        for at in self.keys:
            own = _codes(columns[at])
            codes = own if at == self.keys[0] else _codes(from_numpy(codes * len(codes) + own))
        # NumPy sorts integers of up to 16 bits in linear time.
        order = np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")
        bounds = np.concatenate([[0], np.cumsum(np.bincount(codes))])
        firsts = from_numpy(order[bounds[:-1]])
        texts = [self._texts(call("take", columns[at], firsts), at) for at in self.keys]
        names, stored = [self.schema.names[at] for at in self.keys], self.stored
        rest = pa.RecordBatch.from_arrays([columns[at] for at in stored], list(map(str, stored)))
        for (start, end), *values in zip(pairwise(bounds), *texts, strict=True):
            rows = call("take", rest, from_numpy(order[start:end]))
            size = rows.get_total_buffer_size() + 512 * len(stored)
            yield Share(partition_folder(names, values), TableBlock(rows), size)

    def _texts(self, values: pa.Array, at: int) -> list[str | None]:
        """Spell the values as a cast to string does."""
        kind, forms = self.schema[at].dataType, TextForms(self.zone, None, _TIMESTAMP, _TIMESTAMP)
        if isinstance(kind, t.DecimalType):
            return [None if value is None else f"{value:f}" for value in values.to_pylist()]
        if isinstance(kind, t.BinaryType):
            return list(cast(values, pa.string()).to_pylist())
        texts: list[str | None] = to_texts(values, kind, forms).to_pylist()
        if isinstance(kind, t.TimestampType | t.TimestampNTZType):
            return [text and text.rstrip("0").removesuffix(".") for text in texts]
        return texts


def _codes(column: pa.Array) -> np.ndarray:
    """Number the distinct values, null among them, from 0."""
    coded = call("dictionary_encode", column, options=kernels().DictionaryEncodeOptions("encode"))
    return to_numpy(coded.indices, np.int32).astype(np.int64)
