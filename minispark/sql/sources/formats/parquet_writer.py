"""Writes the batches of a DataFrame as Parquet that Spark reads back with the same schema."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

import pyarrow as pa

from ....batch import Stream
from ....io.formats.parquet.row_groups import parquet_codec, write_row_groups
from ....io.formats.parquet.timestamps import SPARK_SCHEMA, SPARK_VERSION
from ....unsupported import PYSPARK_VERSION
from ... import types as t
from ...runtime.batches import batches_of
from ...values.arrow_types import to_arrow_schema
from ..format import check_types
from ..options import Options

_SUFFIXES = {"none": "", "gzip": ".gz", "lz4": ".lz4raw", "brotli": ".br"}


def writing(
    options: Options, schema: t.StructType, zone: str, conf: Callable[[str, str], Any]
) -> ParquetWriter:
    check_types("Parquet", schema, lambda kind: kind != t.StructType())
    usual = conf("spark.sql.parquet.compression.codec", "snappy")
    codec = parquet_codec(options.text("compression", "parquet.compression", default=usual))
    asked = str(conf("spark.sql.parquet.outputTimestampType", "")).upper()
    return ParquetWriter(schema.toNullable(), codec, asked)


@dataclass(frozen=True)
class ParquetWriter:
    codec = None
    """The file is not compressed as a whole."""

    schema: t.StructType
    compression: str
    timestamps: str

    @property
    def suffix(self) -> str:
        return _SUFFIXES.get(self.compression, f".{self.compression}") + ".parquet"

    def __call__(self, out: IO[bytes], stream: Stream) -> None:
        schema = to_arrow_schema(self.schema)
        write_row_groups(
            out,
            schema,
            (pa.RecordBatch.from_arrays(b.columns, schema=schema) for b in batches_of(stream)),
            self.compression,
            # Readers take a file with Spark's schema and no version to have Spark 2's calendar.
            {SPARK_SCHEMA: self.schema.json().encode(), SPARK_VERSION: PYSPARK_VERSION.encode()},
            store_schema=False,
            store_decimal_as_integer=True,
            use_deprecated_int96_timestamps=self.timestamps == "INT96",
            coerce_timestamps="ms" if self.timestamps == "TIMESTAMP_MILLIS" else None,
            allow_truncated_timestamps=True,
        )
