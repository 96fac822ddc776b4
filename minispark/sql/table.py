"""The interface between the planner and the inputs of DataFrames."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ..batch import Batch
from ..ports import Source
from .types import StructType

FILE_NAME = -1
"""The position of a column that every table of files has: the URI of each row's file."""

Comparison = Literal["=", "<", "<=", ">", ">=", "in", "null", "not null"]


@dataclass(frozen=True)
class Condition:
    """A test that every wanted row passes. A table may use it to skip rows, or may ignore it."""

    column: int
    comparison: Comparison
    value: Any = None
    """An int, str, Decimal or date, or for "in" a tuple of those. It has the column's type."""


@dataclass(frozen=True)
class ParquetRange:
    """Some rows and columns of a local Parquet file."""

    path: str
    rows: range
    width: int
    """The number of the file's columns."""
    columns: tuple[int, ...]
    size: int
    """The rough number of bytes."""


class ParquetRanges(Batch):
    """A split's one chunk: all its rows, for a query to read from their files."""

    def __init__(self, ranges: Sequence[ParquetRange]) -> None:
        self.ranges = ranges

    def __len__(self) -> int:
        return sum(len(each.rows) for each in self.ranges)

    def rows(self) -> list[Any]:
        raise AssertionError("only a query can read these rows")


class Table(ABC):
    """Rows with a schema. Its `str()` names it in plans. Its files are listed when it is made."""

    schema: StructType
    partition_columns: Sequence[int] = ()
    """The positions of the columns that come from the names of folders."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The rough number of bytes that all the columns take in Arrow."""

    @property
    def rows(self) -> int | None:
        """The number of rows, if that is known without reading them."""
        return None

    def may_skip_by(self, column: int) -> bool:
        """Tell whether a range of this column's values is likely to rule out parts of the files."""
        return False

    def input_files(self) -> Sequence[str]:
        return ()

    def partition_values(self) -> Sequence[Any]:
        """Return an Arrow array for each partition column, with a value for each folder."""
        return ()

    def pruned(self, folders: Sequence[int]) -> Table:
        """Return the table of only these folders, numbered as in `partition_values`."""
        raise NotImplementedError

    @abstractmethod
    def scan(
        self, columns: Sequence[int], conditions: Sequence[Condition], for_query: bool = False
    ) -> Source:
        """Return a source whose splits yield `TableBlock`s of these columns, in this order.

        Each array has exactly the type that `to_arrow_type` gives. With no columns, the batches
        still have their numbers of rows. `for_query` lets a split yield `ParquetRanges` instead.
        """
