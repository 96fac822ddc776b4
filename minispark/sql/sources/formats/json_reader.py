"""Reads JSON lines and whole JSON documents into DataFrames."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from json import JSONDecodeError
from typing import Any

from ....io.formats.framing import Framing, Place
from ....io.splits import FileRange
from ....io.streams import OpenFile
from ....ports import ReadReport
from ... import types as t
from ...errors import AnalysisException
from ...values.arrow_types import to_arrow_type
from ...values.from_text import TextForms
from ...values.json_conversion import JsonConverter, NeedsSources
from ...values.json_inference import JsonInference, merged
from ...values.json_syntax import JsonSyntax, TrailingText
from ...values.raw import from_raw
from ..format import Columns, FileFormat, Selection, check_types
from ..inputs import Inputs
from ..options import Options
from ..records import LINE_BREAKS, BadRecord, ParseMode, Settings, framing_of
from .json_arrow import by_arrow

_BATCH_BYTES = 2 << 20


def reading(options: Options, settings: Settings) -> JsonFormat:
    mode, forms = ParseMode.of(options, settings), options.forms(settings.zone)
    permissive = settings.errors.permissive or not mode.fails
    framing = framing_of(options, permissive, options.flag("multiLine"))
    if framing.separator in LINE_BREAKS:
        framing = replace(framing, separator=None)
    return JsonFormat(framing, mode, forms, json_syntax(options), json_inference(options, forms))


def json_syntax(options: Options) -> JsonSyntax:
    return JsonSyntax(
        single_quotes=options.flag("allowSingleQuotes", True),
        comments=options.flag("allowComments"),
        unquoted_names=options.flag("allowUnquotedFieldNames"),
        # PySpark's keyword lacks the last letter of the option's name.
        leading_zeros=options.flag(
            "allowNumericLeadingZeros", options.flag("allowNumericLeadingZero")
        ),
        any_escape=options.flag("allowBackslashEscapingAnyCharacter"),
        control_characters=options.flag("allowUnquotedControlChars"),
        non_finite=options.flag("allowNonNumericNumbers", True),
    )


def json_inference(options: Options, forms: TextForms) -> JsonInference:
    return JsonInference(
        primitives_as_strings=options.flag("primitivesAsString"),
        prefers_decimals=options.flag("prefersDecimal"),
        drops_null_fields=options.flag("dropFieldIfAllNull"),
        timestamps=forms if options.flag("inferTimestamp") else None,
    )


class _Malformed(Exception):
    """The arguments are the problem, and the number of the record's lines that precede it."""


@dataclass(frozen=True)
class JsonFormat(FileFormat):
    name = "JSON"

    framing: Framing
    mode: ParseMode
    forms: TextForms
    syntax: JsonSyntax
    inference: JsonInference
    keeps_text: bool = True
    """A value that is read as a string keeps its spaces and digits, as Spark has it for files."""

    def infer_schema(self, inputs: Inputs) -> t.StructType:
        if not inputs.files:
            raise inputs.no_schema()
        return self.schema_of(inputs.each(self._piece_type))

    def with_schema(self, schema: t.StructType) -> JsonFormat:
        check_types(self.name, schema, _has_text_keys)
        JsonConverter(schema, self.forms, self.keeps_text)  # This refuses a pattern.
        return replace(self, mode=self.mode.with_schema(schema))

    def can_cut(self, file: OpenFile) -> bool:
        return self.framing.can_cut(file)

    def read(
        self, file: OpenFile, piece: FileRange, selection: Selection, report: ReadReport
    ) -> Iterator[Columns]:
        framing, place, line = self.framing, self.framing.place(piece), 0
        if framing.is_whole or framing.separator:
            yield from self.convert(
                self.framing.texts(file, piece, report), selection, place, report
            )
            return
        fields = self.mode.to_parse(selection)
        for run in framing.runs(file, piece, report):
            if self.syntax.non_finite and (arrays := by_arrow(run, fields, self.forms)):
                found = {field.name: array for field, array in zip(fields, arrays, strict=True)}
                yield self.mode.apply(selection, len(arrays[0]), found, {}, place, report)
                line += len(arrays[0])
            else:
                texts = run.decode().split("\n")[:-1]
                yield from self.convert([texts], selection, place, report, line)
                line += len(texts)

    def type_of(self, batches: Iterable[Sequence[str]], place: Place) -> t.DataType:
        kind, line = merged(()), 0
        for texts in batches:
            objects: list[Any] = []
            for number, (text, value) in enumerate(self._parsed(texts), line):
                try:
                    objects += self._objects(text, value)
                except _Malformed as error:
                    if self.mode.fails:
                        raise self.mode.refusal(place, self._bad(number, text, error)) from None
                    objects += [{self.mode.column: "text"}] * (self.mode.chosen == "permissive")
            kind, line = merged([kind, self.inference.type_of(objects)]), line + len(texts)
        return kind

    def schema_of(self, kinds: Iterable[t.DataType]) -> t.StructType:
        schema = self.inference.finished(merged(kinds))
        return schema if isinstance(schema, t.StructType) else t.StructType()

    def convert(
        self,
        batches: Iterable[Sequence[str]],
        selection: Selection,
        place: Place,
        report: ReadReport,
        line: int = 0,
    ) -> Iterator[Columns]:
        fields = self.mode.to_parse(selection)
        converter = JsonConverter(t.StructType(fields), self.forms, self.keeps_text)
        rows: list[Sequence[Any]] = []
        bad: dict[int, BadRecord] = {}
        size = 0

        def batch() -> Columns:
            columns = zip(fields, zip(*rows, strict=True), strict=True)
            arrays = {f.name: from_raw(values, to_arrow_type(f.dataType)) for f, values in columns}
            return self.mode.apply(selection, len(rows), arrays, bad, place, report)

        for number, (text, value) in enumerate(
            chain.from_iterable(map(self._parsed, batches)), line
        ):
            found = self._rows(text, value, converter, len(fields))
            for row, error in found:
                if error:
                    bad[len(rows)] = self._bad(number, text, error)
                rows.append(row)
                if (size := size + len(text) // len(found) + 8 * len(fields)) >= _BATCH_BYTES:
                    yield batch()
                    rows, bad, size = [], {}, 0
        if rows:
            yield batch()

    def _piece_type(self, file: OpenFile, piece: FileRange, report: ReadReport) -> t.DataType:
        return self.type_of(self.framing.texts(file, piece, report), self.framing.place(piece))

    def _rows(
        self, text: str, value: Any, converter: JsonConverter, width: int
    ) -> list[tuple[Sequence[Any], _Malformed | None]]:
        """Return a row for each object in a record, with what is wrong with it, if anything."""
        rows: list[tuple[Sequence[Any], _Malformed | None]] = []
        try:
            objects = self._objects(text, value)
            for index, record in enumerate(objects, 1):
                converter.misfits.clear()
                row, error = converter.convert(record), None
                if converter.misfits:
                    which = f"in object {index} of the array, " * (len(objects) > 1)
                    error = _Malformed(f"{which}{converter.misfits[0]}; change the schema", 0)
                rows.append((row, error))
        except NeedsSources:
            try:
                value = self.syntax.parse(text, keeps_sources=True)
            except (ValueError, RecursionError) as failure:
                value = failure
            return self._rows(text, value, converter, width)
        except _Malformed as error:
            return [([None] * width, error)]
        return rows

    def _parsed(self, texts: Sequence[str]) -> Iterator[tuple[str, Any]]:
        """Pair each record with its value, or with the error that stands in for one."""
        values, missing = self.syntax.parse_all(texts)
        for at, error in missing.items():
            values[at] = error or []
        return zip(texts, values, strict=True)

    def _objects(self, text: str, value: Any) -> list[Any]:
        """A record is an object, or an array of objects."""
        if isinstance(value, TrailingText) and self.mode.chosen is not None:
            value = value.value
        if isinstance(value, dict):
            return [value]
        if isinstance(value, list) and all(isinstance(item, dict) for item in value):
            return value
        if isinstance(value, JSONDecodeError):
            raise self._not_json(text, value)
        if isinstance(value, RecursionError):
            raise _Malformed("this record is nested too deeply", 0)
        if isinstance(value, ValueError):
            raise _Malformed(str(value), 0)
        raise _Malformed(f"this is not a JSON object or an array of objects{self._advice}", 0)

    def _not_json(self, text: str, error: JSONDecodeError) -> _Malformed:
        problem = f"this is not JSON ({error.msg}: column {error.colno})"
        if not self.framing.is_whole:
            return _Malformed(problem + self._advice, 0)
        advice = "; for a value on each line, leave out multiLine" * isinstance(error, TrailingText)
        return _Malformed(problem + advice, error.lineno - 1)

    @property
    def _advice(self) -> str:
        reads_lines = self.keeps_text and not self.framing.is_whole
        return "; for a document that spans lines, pass multiLine=True" * reads_lines

    def _bad(self, line: int, text: str, error: _Malformed) -> BadRecord:
        problem, lines_in = error.args
        if lines_in and self.mode.fails:
            text = text.split("\n", lines_in + 1)[lines_in]
        return BadRecord(line + lines_in, text, problem)


def _has_text_keys(kind: t.DataType) -> bool:
    if isinstance(kind, t.MapType) and kind.keyType != t.StringType():
        raise AnalysisException(
            f"the keys of a JSON object are strings, so it cannot be a {kind.simpleString()}",
            "INVALID_JSON_SCHEMA_MAP_TYPE",
        )
    return True
