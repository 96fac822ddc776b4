"""Reads and saves tables: CSV, JSON lines, Parquet, Arrow and pandas."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..context import Context, Paths
    from ..row import Row
    from .core import RDD
    from .saving import PathLike


def csvFile(
    self: Context, path: Paths, minPartitions: int | None = None, **options: Any
) -> RDD[Row]:
    """A `Row` for each record of CSV files. Each column has one type for the whole input."""
    from ..tables.csv_source import CsvSource

    return self._scan(CsvSource(self, path, minPartitions, options))


def jsonFile(
    self: Context, path: Paths, minPartitions: int | None = None, *, encoding: str | None = None
) -> RDD[Any]:
    """What `json.loads` gives for each line that is not blank."""
    from ..tables.json_source import JsonSource

    return self._scan(JsonSource(path, minPartitions, self.defaultParallelism, encoding))


def parquetFile(self: Context, path: Paths, minPartitions: int | None = None) -> RDD[Row]:
    """A `Row` for each record of Parquet files."""
    from ..tables.parquet_source import ParquetSource

    return self._scan(ParquetSource(path, minPartitions, self.defaultParallelism))


def saveAsCsvFile(self: RDD[Any], path: PathLike, **options: Any) -> None:
    """Write the rows as CSV, with the header in each part."""
    from ..tables.saves import save_csv

    save_csv(self, path, **options)


def saveAsJsonFile(self: RDD[Any], path: PathLike, **options: Any) -> None:
    """Write each row as a line of JSON."""
    from ..tables.saves import save_json

    save_json(self, path, **options)


def saveAsParquetFile(self: RDD[Any], path: PathLike, **options: Any) -> None:
    """Write the rows as Parquet, with one schema for all parts."""
    from ..tables.saves import save_parquet

    save_parquet(self, path, **options)


def toArrow(self: RDD[Any], schema: Any = None) -> Any:
    """All the rows as a `pyarrow.Table`."""
    from ..tables.collecting import to_arrow

    return to_arrow(self, schema)


def toPandas(self: RDD[Any], schema: Any = None) -> Any:
    """All the rows as a `pandas.DataFrame`."""
    from ..tables.collecting import to_pandas

    return to_pandas(self, schema)
