"""Writes record batches as the row groups of one Parquet file."""

from __future__ import annotations

from collections.abc import Iterable
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from ....errors import SettingError

# A row group is held in memory while it is written, and is the least that one task can read.
_ROW_GROUP_BYTES = 16 << 20
_CODECS = ("zstd", "snappy", "gzip", "brotli", "lz4", "none")


def parquet_codec(name: str | None) -> str:
    codec = str(name).lower().replace("uncompressed", "none").replace("lz4_raw", "lz4")
    if codec not in _CODECS:
        raise SettingError(f"compression={name!r} must be one of {', '.join(_CODECS)}")
    return codec


def write_row_groups(
    out: IO[bytes],
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    codec: str,
    metadata: dict[bytes, bytes] | None = None,
    **options: Any,
) -> None:
    buffered: list[pa.RecordBatch] = []
    size = 0
    with pq.ParquetWriter(
        out, schema, compression=codec, write_page_checksum=True, **options
    ) as writer:
        for batch in batches:
            buffered.append(batch)
            if (size := size + batch.nbytes) >= _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(buffered))
                buffered, size = [], 0
        if buffered:
            writer.write_table(pa.Table.from_batches(buffered))
        if metadata:
            writer.add_key_value_metadata(metadata)
