"""Reads each file as one row of bytes, for the format `binaryFile`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ....io.paths import uri_of
from ....io.splits import FileRange
from ....io.streams import OpenFile
from ....ports import ReadReport
from ... import types as t
from ...ddl import parse_schema
from ...errors import AnalysisException
from ...values.arrow_types import to_arrow_type
from ...values.raw import from_raw
from ..format import Columns, FileFormat, Selection
from ..inputs import Inputs
from ..options import Options
from ..records import Settings

_COLUMNS = "path string, modificationTime timestamp, length long, content binary"


def reading(options: Options, settings: Settings) -> BinaryFormat:
    return BinaryFormat()


@dataclass(frozen=True)
class BinaryFormat(FileFormat):
    name = "binaryFile"

    def infer_schema(self, inputs: Inputs) -> t.StructType:
        return parse_schema(_COLUMNS)

    def with_schema(self, schema: t.StructType) -> BinaryFormat:
        if any(field not in parse_schema(_COLUMNS) for field in schema.toNullable()):
            raise AnalysisException(f"the columns of binaryFile are {_COLUMNS}")
        return self

    def recipe(self, pieces: Sequence[FileRange]) -> object:
        return self, [(piece.file.location, piece.file.version) for piece in pieces]

    def read(
        self, file: OpenFile, piece: FileRange, selection: Selection, report: ReadReport
    ) -> Iterator[Columns]:
        millis = piece.file.version.modified_ns // 10**6 if piece.file.version else 0
        row = {
            "path": uri_of(file.location),
            "modificationTime": millis * 1000,
            "length": file.size,
        }
        if any(field.name == "content" for field in selection.fields):
            row["content"] = b"".join(file.stored_chunks(report, 0, file.size))
        yield 1, [from_raw([row[f.name]], to_arrow_type(f.dataType)) for f in selection.fields]
