"""Runs a query with DuckDB, on one thread, over streams of Arrow batches.

Each process has one database with no tables, which cannot load or install extensions. Each query
has a connection of its own, since one query's input may be another's output.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from inspect import Parameter, Signature
from itertools import chain
from typing import Any

import duckdb
import pyarrow as pa

from ...io.types.resizing import resized
from ..errors import PySparkException
from ..table import ParquetRanges
from .batches import batch_of, relabelled, retyped, without_zone
from .failures import marked, spark_error
from .query import KernelUse, Query, quoted

# The rest is for the batches on their way in and out, and for what DuckDB does not count.
_SHARE_OF_MEMORY = 0.5
_LEAST_MEMORY = 64 << 20
_BATCH_BYTES = 4 << 20
_BATCH_ROWS = range(64, 65536 + 1)
# DuckDB computes this many rows at a time, however few are asked for.
_VECTOR_ROWS = 2048
_SETTINGS: dict[str, Any] = {
    "threads": 1,
    "async_threads": 0,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "enable_external_file_cache": False,
    "max_expression_depth": 10_000,
}
# A row group's least and greatest values say nothing of NaN, which is greater than any number.
_PARQUET_OPTIONS = "hive_partitioning = false, can_have_nan = true"
# The planner has ordered the joins and placed the conditions. DuckDB's other rules would guess at
# the size of a stream, read it twice, or move a value past the condition that guards it.
_OPTIMIZERS = (
    "aggregate_function_rewriter", "column_lifetime", "common_aggregate", "common_subexpressions",
    "compressed_materialization", "cte_inlining", "deliminator", "expression_rewriter",
    "filter_pushdown", "in_clause", "join_filter_pushdown", "limit_pushdown", "regex_range",
    "statistics_propagation", "top_n", "unused_columns",
)  # fmt: skip


class Engine:
    _lock = threading.Lock()
    _current: tuple[tuple[int, str, int], Engine] | None = None

    @classmethod
    def of_process(cls, folder: str, memory: int) -> Engine:
        """Return the engine that spills into `folder`."""
        key = os.getpid(), folder, memory
        with cls._lock:
            if cls._current is None or cls._current[0] != key:
                cls._current = key, cls(folder, memory)
            return cls._current[1]

    def __init__(self, folder: str, memory: int) -> None:
        limit = max(int(memory * _SHARE_OF_MEMORY), _LEAST_MEMORY)
        spill = os.path.join(folder, f"sql-spill-{os.getpid()}")
        limits = {"memory_limit": f"{limit}B", "temp_directory": spill}
        self._database = duckdb.connect(config=_SETTINGS | limits)
        known = self._database.sql("SELECT name FROM duckdb_optimizers()").fetchall()
        others = ",".join(name for (name,) in known if name not in _OPTIMIZERS)
        self._database.execute(f"SET disabled_optimizers = {quoted(others)}")
        self._kernels: set[str] = set()

    def run(
        self,
        query: Query,
        inputs: Sequence[Iterator[pa.RecordBatch] | ParquetRanges],
        partition: int = 0,
    ) -> Iterator[pa.RecordBatch]:
        with self._lock:
            for kernel in query.kernels:
                self._register(kernel)
            connection = self._database.cursor()
        streams: list[_Input] = []
        files: list[str] = []
        widths = [1]
        for (name, schema), source in zip(query.inputs, inputs, strict=True):
            if isinstance(source, ParquetRanges):
                files.append(f"{name} AS NOT MATERIALIZED ({_read_parquet(source, schema)})")
                widths += (each.size // max(len(each.rows), 1) for each in source.ranges)
            else:
                streams.append(_Input(_inside(schema), source))
                connection.register(name, streams[-1])
                widths.append(streams[-1].row_bytes())
        rows = min(max(_BATCH_BYTES // max(widths), _BATCH_ROWS[0]), _BATCH_ROWS[-1])
        try:
            # DuckDB computes ahead until this is full, and counts no string's length towards it.
            connection.execute("SET streaming_buffer_size = '1kB'")
            if query.sees_partition:
                connection.execute(f"SET VARIABLE partition = {partition:d}")
            sql = f"WITH {', '.join(files)} {query.sql}" if files else query.sql
            # The input says nothing of how long the result's strings and lists will be.
            varies = any(kind.num_fields or kind.num_buffers > 2 for kind in query.output.types)
            reader = connection.sql(sql).to_arrow_reader(
                min(rows, _VECTOR_ROWS) if varies else rows
            )
            _check_layout(reader.schema, query.output)
            for batch in resized(reader, _BATCH_BYTES, rows) if varies else reader:
                yield relabelled(batch, query.output) if query.output else batch.select([])
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            for stream in streams:
                stream.raise_its_error()
            raise spark_error(error, query.site) from None
        finally:
            connection.close()

    def _register(self, use: KernelUse) -> None:
        if use.name in self._kernels:
            return
        kernel = use.kernel

        def call(*values: Any) -> Any:
            if not kernel.takes_nulls and not kernel.takes_arrays and None in values:
                return None
            try:
                return kernel.function(*kernel.constants, *values)
            except PySparkException as error:
                raise RuntimeError(marked(error)) from None

        # DuckDB counts the function's parameters, and takes `*values` for one.
        slots = (
            Parameter(f"p{at}", Parameter.POSITIONAL_ONLY) for at in range(len(use.parameters))
        )
        call.__signature__ = Signature(list(slots))  # type: ignore[attr-defined]
        create: Any = self._database.create_function
        create(
            use.name,
            call,
            [duckdb.sqltype(kind) for kind in use.parameters],
            duckdb.sqltype(use.result),
            type="arrow" if kernel.takes_arrays else "native",
            null_handling="special",
        )
        self._kernels.add(use.name)


@dataclass
class _Input:
    """A stream as DuckDB reads it. It keeps the stream's error, of which DuckDB keeps only text."""

    schema: pa.Schema
    batches: Iterator[pa.RecordBatch]
    error: BaseException | None = None
    is_opened: bool = False

    def row_bytes(self) -> int:
        """Measure the first rows, by which the length of the result's batches is chosen."""
        first = next(self.batches, None)
        if first is None:
            return 0
        self.batches = chain([first], self.batches)
        return int(first.nbytes // max(len(first), 1))

    def raise_its_error(self) -> None:
        if self.error is not None:
            raise self.error from self.error.__cause__

    def _read(self) -> Iterator[pa.RecordBatch]:
        try:
            # Not `yield from`, which would close the stream along with this generator.
            for batch in self.batches:  # noqa: UP028
                yield batch
        except GeneratorExit:
            raise
        except BaseException as error:
            self.error = error
            raise OSError("the query's input failed") from None

    def __arrow_c_schema__(self) -> Any:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        assert not self.is_opened, "a stream can be read only once"
        self.is_opened = True
        batches = (
            relabelled(b if b.num_columns else batch_of([pa.nulls(len(b))], len(b)), self.schema)
            for b in self._read()
        )
        return pa.RecordBatchReader.from_batches(self.schema, batches).__arrow_c_stream__()


def _read_parquet(source: ParquetRanges, schema: pa.Schema) -> str:
    """The files' columns are renamed by position, so that their own names stay out of the SQL."""
    parts = []
    for each in source.ranges:
        every = ", ".join(f"p{at}" for at in range(each.width))
        pairs = zip(each.columns, schema.names, strict=True)
        parts.append(
            f"SELECT {', '.join(f'p{at} AS {name}' for at, name in pairs)} "
            f"FROM read_parquet({quoted(each.path)}, {_PARQUET_OPTIONS}) AS file({every}) "
            f"WHERE file_row_number >= {each.rows.start} AND file_row_number < {each.rows.stop}"
        )
    return " UNION ALL ".join(parts)


def _inside(schema: pa.Schema) -> pa.Schema:
    """Return the schema under which DuckDB sees the same memory. It needs at least one column."""

    def leaf(kind: pa.DataType) -> pa.DataType:
        return pa.int64() if pa.types.is_duration(kind) else without_zone(kind)

    fields = [(field.name, retyped(field.type, leaf, by_position=True)) for field in schema]
    return pa.schema(fields or [("nothing", pa.null())])


def _check_layout(found: pa.Schema, wanted: pa.Schema) -> None:
    """Viewing memory under a wrong type would give wrong values, or crash."""
    assert found.types == _inside(wanted).types, f"the query gave {found.types}, not {wanted.types}"
