"""Reads each line of text, or each whole file, as a row with one column."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ....io.formats.framing import Framing
from ....io.splits import FileRange
from ....io.streams import OpenFile
from ....ports import ReadReport
from ... import types as t
from ...errors import AnalysisException
from ...values import buffers
from ...values.raw import from_raw
from ..format import Columns, FileFormat, Selection, check_types
from ..inputs import Inputs
from ..options import Options
from ..records import Settings, framing_of


def reading(options: Options, settings: Settings) -> TextFormat:
    return TextFormat(framing_of(options, settings.errors.permissive, options.flag("wholetext")))


def check_one_string(schema: t.StructType) -> None:
    if len(schema) != 1:
        raise AnalysisException(
            f"a text file has a single column, not {len(schema)}; join them with concat_ws",
            "UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE",
        )
    check_types("Text", schema, lambda kind: isinstance(kind, t.StringType))


@dataclass(frozen=True)
class TextFormat(FileFormat):
    name = "Text"

    framing: Framing

    def infer_schema(self, inputs: Inputs) -> t.StructType:
        return t.StructType().add("value", t.StringType())

    def with_schema(self, schema: t.StructType) -> TextFormat:
        check_one_string(schema)
        return self

    def can_cut(self, file: OpenFile) -> bool:
        return self.framing.can_cut(file)

    def read(
        self, file: OpenFile, piece: FileRange, selection: Selection, report: ReadReport
    ) -> Iterator[Columns]:
        framing = self.framing
        if framing.is_whole or framing.separator:
            arrays = (from_raw(some, pa.string()) for some in framing.records(file, piece, report))
        else:
            arrays = (_lines(run) for run in framing.runs(file, piece, report))
        return ((len(array), [array] * len(selection.columns)) for array in arrays)


def _lines(run: bytes) -> pa.Array:
    ends = np.flatnonzero(np.frombuffer(run, np.uint8) == ord("\n"))
    offsets = np.zeros(len(ends) + 1, np.int32)
    offsets[1:] = ends - np.arange(len(ends))
    return buffers.byte_strings(pa.string(), run.replace(b"\n", b""), offsets, None)
