"""Reads the columns that a partitioned table keeps in folder names, such as `year=2024`.

`pyarrow.dataset` parses such names too, but infers only int32 and string, where Spark also infers
longs, decimals, floats, dates and timestamps.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal
from typing import Any, TypeAlias
from urllib.parse import unquote

from ...batch import Chunk, rows_of
from ...ports import ReadReport
from ..filesystems.base import InputFile
from ..listing import InputPaths
from ..splits import FileRange, FileSplit

PartitionValues: TypeAlias = dict[str, dict[str, Any]]
"""Maps the location of each file to its value in every partition column."""

_AddColumns: TypeAlias = Callable[[Any, Mapping[str, Any], str], Any]
"""Takes a row, its partition values and its file's location, and returns the wider row."""

_NULLS = ("__HIVE_DEFAULT_PARTITION__", "")
_ESCAPES = {code: f"%{code:02X}" for code in (*range(32), *b"\"#%'*/:=?\\\x7f{[]^")}
_DATE = r"\d{4}-\d\d-\d\d"


def partition_folder(names: Sequence[str], texts: Sequence[str | None]) -> str:
    """Returns the folders for these values, spelled as Spark and Hive spell them."""
    return "/".join(
        f"{name.translate(_ESCAPES)}={text.translate(_ESCAPES) if text else _NULLS[0]}"
        for name, text in zip(names, texts, strict=True)
    )


def partition_texts(paths: InputPaths, files: Sequence[InputFile]) -> PartitionValues:
    """Returns the values as text. The result is empty if there are no partition folders."""
    found: PartitionValues = {}
    for file in files:
        pairs = (folder.partition("=") for folder in paths.folders_of(file))
        found[file.location] = {
            unquote(name): None if text in _NULLS else unquote(text)
            for name, equals, text in pairs
            if name and equals
        }
    blank = dict.fromkeys(name for values in found.values() for name in values)
    return {location: blank | values for location, values in found.items()} if blank else {}


def partition_values(paths: InputPaths, files: Sequence[InputFile]) -> PartitionValues:
    """Returns the values with the types that Spark infers: one type for each column."""
    found = partition_texts(paths, files)
    for name in next(iter(found.values()), ()) if paths.config.infers_partition_types else ():
        typed = typed_values({values[name] for values in found.values()} - {None})
        for values in found.values():
            values[name] = typed.get(values[name])
    return found


def _exact_float(text: str) -> float:
    if Decimal(repr(float(text))) != Decimal(text):
        raise ValueError("a float would lose digits")
    return float(text)


def _long(text: str) -> int:
    if not -(2**63) <= int(text) < 2**63:
        raise ValueError("Spark reads an integer beyond 64 bits as a decimal")
    return int(text)


_TYPES: tuple[tuple[str, Callable[[str], Any]], ...] = (
    (r"[+-]?\d+", _long),
    (r"[+-]?\d{1,38}", Decimal),
    (r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", _exact_float),
    (_DATE, date.fromisoformat),
    (_DATE + r"( \d\d:\d\d:\d\d(\.\d{1,6})?)?", datetime.fromisoformat),
)


def typed_values(texts: Collection[str]) -> dict[str, Any]:
    """Maps each text of a column to its value, in the first of `_TYPES` that fits them all."""
    for pattern, parse in _TYPES:
        if all(re.fullmatch(pattern, text, re.A) for text in texts):
            with suppress(ValueError):
                values = {text: parse(text) for text in texts}
                # Folders such as v=1.1 and v=1.10 must not become one value.
                if len(set(values.values())) == len(values):
                    return values
    return {text: text for text in texts}


def with_partition_columns(
    split: FileSplit, values: PartitionValues, add: _AddColumns
) -> FileSplit:
    if not values:
        return split
    own = {piece.file.location: values[piece.file.location] for piece in split.pieces}
    return PartitionedSplit(split.pieces, split.errors, split, own, add)


@dataclass(eq=False)
class PartitionedSplit(FileSplit):
    """Reads an `inner` split one piece at a time, and adds each file's values to its rows."""

    inner: FileSplit
    values: PartitionValues
    add_columns: _AddColumns

    def recipe(self) -> object:
        inner = type(self.inner).__name__, self.inner.recipe()
        return inner, self.values, self.add_columns.__name__

    def reads(self) -> list[tuple[FileRange, object]]:
        return self.inner.reads()

    def read(self, report: ReadReport) -> Iterator[Chunk]:
        for piece in self.pieces:
            location, values = piece.file.location, self.values[piece.file.location]
            for chunk in replace(self.inner, pieces=[piece]).read(report):
                yield [self.add_columns(row, values, location) for row in rows_of(chunk)]
