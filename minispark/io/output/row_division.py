"""Divides the rows of an RDD among partition folders, for `partitionBy=`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any

from ...batch import Stream, all_slices
from ..formats.partition_columns import partition_folder
from ..types.column_layout import ColumnLayout
from ..types.records import as_dict, field_names, without_numpy
from .division import Division, Share, by_folder


@dataclass(frozen=True)
class RowDivision(Division):
    names: Sequence[str]
    layout: ColumnLayout | None = None
    """Finds the values in the rows of a table, whose writer then passes over them.

    Without it, each row becomes a dict that lacks them.
    """

    @property
    def has_folders(self) -> bool:
        return True

    def files(self, stream: Stream, scratch: str) -> Iterator[tuple[str, Stream]]:
        return by_folder(self._shares(stream), scratch)

    def _shares(self, stream: Stream) -> Iterator[Share]:
        folder_of = lru_cache(1 << 16)(partial(partition_folder, self.names))
        for rows, size in all_slices(stream):
            columns, rows = (self.layout.cut(rows), rows) if self.layout else self._taken_from(rows)
            texts = zip(*map(_texts, self.names, columns), strict=True)
            groups = defaultdict(list)
            for folder, row in zip(map(folder_of, texts), rows, strict=True):
                groups[folder].append(row)
            for folder, some in groups.items():
                yield Share(folder, some, size * len(some) // len(rows))

    def _taken_from(self, rows: list[Any]) -> tuple[list[Sequence[Any]], list[Any]]:
        records = []
        for row in rows:
            has_names = isinstance(row, Mapping) or field_names(row.__class__) is not None
            records.append(record := dict(as_dict(row)) if has_names else {})
            if missing := [name for name in self.names if name not in record]:
                raise ValueError(
                    f"partitionBy needs the field {missing[0]!r} in every row, but one is "
                    f"{row!r:.100}; add the field with map, if only as None"
                )
        return [[record.pop(name) for record in records] for name in self.names], records


def _texts(name: str, values: Sequence[Any]) -> list[str | None]:
    values, kinds = without_numpy(values)
    if odd := [kind for kind in kinds if not issubclass(kind, str | int | float | Decimal | date)]:
        raise TypeError(
            f"column {name!r} holds {odd[0].__name__} values, after which a folder cannot be "
            "named; convert them to str with map"
        )
    return [None if v is None else str(v).lower() if type(v) is bool else str(v) for v in values]
