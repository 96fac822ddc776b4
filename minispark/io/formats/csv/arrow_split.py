"""Has Arrow split standard CSV into columns of text."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa
from pyarrow import csv


def split_columns(
    data: bytes,
    width: int,
    wanted: Sequence[int],
    *,
    sep: str,
    quote: str | None,
    nulls: Sequence[str],
    quoted_nulls: bool,
    skips_empty_lines: bool,
) -> list[pa.Array]:
    """Returns the `wanted` columns. Raises `ArrowInvalid` unless every row has `width` fields."""
    names = list(map(str, range(width)))
    # The streaming reader starts much faster than `read_csv`, which matters for small files.
    table = csv.open_csv(
        pa.BufferReader(data),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        csv.ParseOptions(
            delimiter=sep,
            quote_char=quote or False,
            newlines_in_values=True,
            ignore_empty_lines=skips_empty_lines,
        ),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            include_columns=[names[at] for at in wanted],
            null_values=nulls,
            strings_can_be_null=True,
            quoted_strings_can_be_null=quoted_nulls,
            check_utf8=False,
        ),
    ).read_all()
    return [
        c.chunk(0) if c.num_chunks == 1 else pa.concat_arrays([pa.nulls(0, c.type), *c.chunks])
        for c in table.columns
    ]
