"""What the formats made of text share: the options that find records, and the parse modes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from ...columnar.arrow_compute import call
from ...errors import InputError
from ...io.config import ErrorPolicy
from ...io.decoding import resolve_encoding
from ...io.formats.csv.syntax import brief
from ...io.formats.framing import Framing, Place
from ...ports import ReadReport
from ...util.counted_warnings import counted
from .. import types as t
from ..errors import AnalysisException
from ..values import buffers
from ..values.raw import from_raw
from .format import Columns, Selection
from .options import Options

LINE_BREAKS = ("\n", "\r\n", "\r")


class Settings(NamedTuple):
    """What a format needs from the session."""

    zone: str
    case_sensitive: bool
    errors: ErrorPolicy
    conf: Callable[[str, str], Any]


def framing_of(options: Options, permissive: bool, is_whole: bool) -> Framing:
    separator = options.text("lineSep")
    if separator == "":
        raise options.invalid("lineSep", "some text")
    encoding = resolve_encoding(options.text("encoding", "charset"))
    return Framing(encoding, permissive, separator, is_whole)


class BadRecord(NamedTuple):
    line: int
    """The number of lines before it in its piece."""
    text: str
    problem: str


@dataclass(frozen=True)
class ParseMode:
    """What becomes of a malformed record."""

    chosen: str | None
    """permissive, dropmalformed or failfast. If the program chose none, the job fails too."""
    column: str
    """The name of the column that may hold the text of malformed records."""

    @classmethod
    def of(cls, options: Options, settings: Settings) -> ParseMode:
        usual = settings.conf("spark.sql.columnNameOfCorruptRecord", "_corrupt_record")
        column = options.text("columnNameOfCorruptRecord", default=usual)
        if options.text("mode") is None and not settings.errors.permissive:
            return cls(None, column)
        modes = "permissive", "dropmalformed", "failfast"
        return cls(options.choice("mode", *modes, default="permissive"), column)

    @property
    def fails(self) -> bool:
        return self.chosen in (None, "failfast")

    def with_schema(self, schema: t.StructType) -> Self:
        """A schema with a column for malformed records shows that the program expects them."""
        if self.column not in schema.names:
            return self
        if schema[self.column].dataType != t.StringType():
            raise AnalysisException(
                f"the column `{self.column}` takes malformed records, so it must be a string",
                "INVALID_CORRUPT_RECORD_TYPE",
            )
        return replace(self, chosen=self.chosen or "permissive")

    def to_parse(self, selection: Selection) -> list[t.StructField]:
        """Return the fields to convert. Whether a record is corrupt depends on all of them."""
        names = [field.name for field in selection.fields]
        fields = selection.schema if names == [self.column] else selection.fields
        return [field for field in fields if field.name != self.column]

    def refusal(self, place: Place, bad: BadRecord) -> InputError:
        advice = "; mode='PERMISSIVE' reads nulls, and mode='DROPMALFORMED' leaves such records out"
        return InputError(
            f"{place.at(bad.line)}: {bad.problem}{'' if self.chosen else advice}\n"
            f"  the record was: {brief.repr(bad.text)}",
            "MALFORMED_RECORD_IN_PARSING",
        )

    def apply(
        self,
        selection: Selection,
        count: int,
        arrays: Mapping[str, pa.Array],
        bad: Mapping[int, BadRecord],
        place: Place,
        report: ReadReport,
    ) -> Columns:
        """Return the selected columns, given the parsed ones and the malformed rows."""
        if bad and self.fails:
            raise self.refusal(place, bad[min(bad)])
        names = [field.name for field in selection.fields]
        if self.column in names:
            texts: Sequence[str | None] = [bad[n].text if n in bad else None for n in range(count)]
            arrays = {**arrays, self.column: from_raw(texts, pa.string())}
        columns = [arrays[name] for name in names]
        drops = self.chosen == "dropmalformed"
        if bad and (drops or self.column not in selection.schema.names):
            fate = "left out" if drops else "read with nulls"
            message = f"{place.name} has malformed records. Records {fate}"
            report.warn(counted(message, len(bad), (place.start, bad[min(bad)].line)))
        if not (bad and drops):
            return count, columns
        kept = np.ones(count, np.bool_)
        kept[list(bad)] = False
        mask = buffers.fixed_width(pa.bool_(), kept, None)
        return count - len(bad), [call("filter", column, mask) for column in columns]
