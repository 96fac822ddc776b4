"""Finds the rows of a split that DuckDB may read from their Parquet files by itself.

That is about twice as fast as decoding them with Arrow and handing them over. It is done only for
local files in which DuckDB would find the same values, and miss no check that Arrow's path makes.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import pyarrow as pa

from ....io.paths import is_remote
from ....io.streams import OpenFile
from ....ports import ReadReport
from ... import types as t
from ...table import ParquetRange
from ...values.arrow_types import to_arrow_type

_PLAIN = (t.BooleanType, t.NumericType, t.StringType, t.BinaryType, t.DateType)
_SAME_AS = {pa.large_string(): pa.string(), pa.string_view(): pa.string()}
# A page's header begins with three integers. A fourth is the page's checksum.
_WITH_CHECKSUM = re.compile(rb"(?:\x15[\x80-\xff]*[\x00-\x7f]){3}\x15")
_HEADER_BYTES = 32
_PATTERN_SIGNS = re.compile(r"[*?\[\\\ud800-\udfff]")


def located(
    file: OpenFile,
    parquet: Any,
    groups: Sequence[int],
    fields: Sequence[tuple[str | None, t.DataType]],
    report: ReadReport,
) -> ParquetRange | None:
    """`fields` has the file's name for each wanted column, if it has one, and the wanted type."""
    metadata, schema = parquet.metadata, parquet.schema_arrow
    is_local = not is_remote(file.location) and not _PATTERN_SIGNS.search(file.location)
    if not (groups and fields and is_local and file.head.startswith(b"PAR1")):
        return None
    if len({*map(str.lower, schema.names), "file_row_number"}) <= len(schema):
        return None
    for name, kind in fields:
        stored = None if name is None else schema.field(name).type
        if not isinstance(kind, _PLAIN) or _SAME_AS.get(stored, stored) != to_arrow_type(kind):
            return None
    names = [name for name, _ in fields]
    leaves = [at for at in range(metadata.num_columns) if metadata.schema.column(at).path in names]
    chunks = [metadata.row_group(group).column(leaf) for group in groups for leaf in leaves]
    # DuckDB does not verify checksums, and so would not notice a damaged page.
    if _WITH_CHECKSUM.match(file.read_at(chunks[0].data_page_offset, _HEADER_BYTES)):
        return None
    report.add_input_bytes(sum(chunk.total_compressed_size for chunk in chunks))
    lengths = (metadata.row_group(at).num_rows for at in range(groups[-1] + 1))
    starts = list(accumulate(lengths, initial=0))
    size = sum(chunk.total_uncompressed_size for chunk in chunks)
    rows = range(starts[groups[0]], starts[-1])
    return ParquetRange(
        file.location, rows, len(schema), tuple(map(schema.names.index, names)), size
    )
