"""Defines what a file format does for `spark.read` and `df.write`, and finds one by its name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ...io.splits import FileRange
from ...io.streams import OpenFile
from ...ports import ReadReport
from ...unsupported import OutOfScope, refusal
from .. import types as t
from ..errors import AnalysisException
from ..table import Condition, ParquetRange

if TYPE_CHECKING:
    import pyarrow as pa

    from .inputs import Inputs

OTHER_FORMATS = "the formats are csv, json, parquet and text, and binaryFile for reading"
_MODULES = {
    "csv": "csv",
    "com.databricks.spark.csv": "csv",
    "json": "json",
    "parquet": "parquet",
    "text": "text",
    "binaryfile": "binary",
}


@dataclass(frozen=True)
class Selection:
    """What a scan wants from the columns that the files themselves hold."""

    schema: t.StructType
    columns: Sequence[int]
    """Distinct positions in `schema`."""
    conditions: Sequence[Condition] = ()

    @property
    def fields(self) -> list[t.StructField]:
        return [self.schema[at] for at in self.columns]


Columns = tuple[int, Sequence["pa.Array"]]
"""A number of rows, and an array for each selected column."""


class FileFormat:
    """A format with its options. It is pickled into tasks."""

    name: str
    weight = 1
    """How many bytes of text one stored byte is worth."""
    can_locate = False

    def infer_schema(self, inputs: Inputs) -> t.StructType:
        raise NotImplementedError

    def with_schema(self, schema: t.StructType) -> FileFormat:
        """Return the format for a schema that the program gave, or refuse the schema."""
        return self

    def measure(self, inputs: Inputs) -> tuple[int, int | None]:
        """Return the rough size in Arrow, and the number of rows if it is known."""
        return inputs.size, None

    def may_skip_by(self, name: str) -> bool:
        return False

    def recipe(self, pieces: Sequence[FileRange]) -> object:
        """Return what decides the rows of these pieces, other than their bytes."""
        return self

    def can_cut(self, file: OpenFile) -> bool:
        return False

    def locate(
        self, file: OpenFile, piece: FileRange, selection: Selection, report: ReadReport
    ) -> ParquetRange | None:
        """Say where the piece's rows are, if a query can read them there by itself."""
        raise NotImplementedError

    def read(
        self, file: OpenFile, piece: FileRange, selection: Selection, report: ReadReport
    ) -> Iterator[Columns]:
        raise NotImplementedError


def format_name(name: str) -> str:
    short = name.lower().removeprefix("org.apache.spark.sql.")
    if short not in _MODULES:
        raise OutOfScope(refusal(f"the format {name!r}", OTHER_FORMATS))
    return _MODULES[short]


def module_of(name: str, job: str) -> ModuleType:
    """Import a format's `reader` or `writer` only when it is used."""
    return import_module(f".formats.{name}_{job}", __package__)


def check_types(
    name: str, fields: Iterable[t.StructField], holds: Callable[[t.DataType], bool]
) -> None:
    """Refuse a column unless the format `holds` its type and every type inside that."""
    for field in fields:
        for kind in _types_in(field.dataType):
            if isinstance(kind, t.AnsiIntervalType | t.CalendarIntervalType):
                advice = f"cast the column {field.name} to a number or a string"
                raise OutOfScope(refusal("an interval in a file", advice))
            if not holds(kind):
                raise AnalysisException(
                    f"{name} cannot hold the column `{field.name}`, whose type is "
                    f"{t.sql_text(field.dataType)}; cast it, or use another format",
                    "UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE",
                )


def check_distinct(names: Iterable[str], fold: Callable[[str], Any]) -> None:
    for name, count in Counter(map(fold, names)).items():
        if count > 1:
            raise AnalysisException(
                f"there are {count} columns named `{name}`; rename or drop all but one",
                "COLUMN_ALREADY_EXISTS",
            )


def folding(case_sensitive: bool) -> Callable[[str], str]:
    """Return the function under which names that match are equal."""
    return str if case_sensitive else str.lower


def _types_in(kind: t.DataType) -> Iterator[t.DataType]:
    yield kind
    if isinstance(kind, t.StructType):
        for field in kind:
            yield from _types_in(field.dataType)
    elif isinstance(kind, t.ArrayType):
        yield from _types_in(kind.elementType)
    elif isinstance(kind, t.MapType):
        yield from _types_in(kind.keyType)
        yield from _types_in(kind.valueType)
