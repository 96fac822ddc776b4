"""Reads CSV into DataFrames, with Spark's options and defaults."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ....columnar.arrow_compute import call, to_mask
from ....errors import InputError
from ....io.formats.csv.blocks import BadRowError, Records, whole_records
from ....io.formats.csv.syntax import CsvRecord, brief, count_lines
from ....io.formats.framing import Framing, Place
from ....io.splits import FileRange
from ....io.streams import OpenFile
from ....ports import ReadReport
from ....serialization import warn
from ... import types as t
from ...values.from_text import TextForms, from_texts, text_parser
from ..format import Columns, FileFormat, Selection, check_types, folding
from ..inputs import Inputs
from ..options import Options
from ..records import LINE_BREAKS, BadRecord, ParseMode, Settings, framing_of
from .csv_dialect import CsvDialect
from .csv_inference import TypeFinder, column_names

_DOUBLED_QUOTES = "if two quotes stand for one in this file, pass escape='\"'"


def reading(options: Options, settings: Settings) -> CsvFormat:
    dialect, mode = CsvDialect.of(options, is_writing=False), ParseMode.of(options, settings)
    options.only("lineSep", *LINE_BREAKS)
    options.only("unescapedQuoteHandling", "STOP_AT_DELIMITER")
    permissive = settings.errors.permissive or not mode.fails
    return CsvFormat(
        dialect,
        replace(framing_of(options, permissive, dialect.multi_line), separator=None),
        mode,
        replace(
            options.forms(settings.zone),
            nan=options.text("nanValue", default="NaN"),
            infinity=options.text("positiveInf", default="Inf"),
            minus_infinity=options.text("negativeInf", default="-Inf"),
        ),
        has_header=options.flag("header"),
        checks_header=not options.flag("enforceSchema", True),
        infers=options.flag("inferSchema"),
        prefers_dates=options.flag("preferDate", True),
        case_sensitive=settings.case_sensitive,
    )


@dataclass(frozen=True)
class CsvFormat(FileFormat):
    name = "CSV"

    dialect: CsvDialect
    framing: Framing
    mode: ParseMode
    forms: TextForms
    has_header: bool
    checks_header: bool
    infers: bool
    prefers_dates: bool
    case_sensitive: bool
    is_given: bool = False
    """The program gave the schema."""

    def infer_schema(self, inputs: Inputs) -> t.StructType:
        if not inputs.files:
            raise inputs.no_schema()
        names = self.names(inputs.first(self._first_record) or [])
        found = inputs.each(partial(self._piece_types, len(names))) if self.infers and names else []
        return self.schema_of(names, found)

    def with_schema(self, schema: t.StructType) -> CsvFormat:
        check_types(self.name, schema, lambda kind: isinstance(kind, t.AtomicType))
        for field in schema:
            text_parser(field.dataType, self.forms)  # This refuses a pattern that cannot parse.
        return replace(self, mode=self.mode.with_schema(schema), is_given=True)

    def can_cut(self, file: OpenFile) -> bool:
        return self.framing.can_cut(file)

    def read(
        self, file: OpenFile, piece: FileRange, selection: Selection, report: ReadReport
    ) -> Iterator[Columns]:
        blocks = self._blocks(file, piece, report, self._own_names(selection))
        return self.convert(blocks, selection, self.framing.place(piece), report)

    def names(self, first: Sequence[str]) -> list[str]:
        header = first if self.has_header else [""] * len(first)
        return column_names(header, self.dialect.null, folding(self.case_sensitive))

    def types(self, width: int, blocks: Iterable[Records]) -> list[t.DataType]:
        finder = TypeFinder(self.forms, self.prefers_dates)
        kinds: list[t.DataType] = [t.NullType()] * width
        for records in blocks:
            if not (undecided := [at for at in range(width) if kinds[at] != t.StringType()]):
                break
            columns = self.dialect.block(records, width).split(undecided)
            for at, texts in zip(undecided, columns, strict=True):
                kinds[at] = finder.widened(kinds[at], texts)
        return kinds

    def schema_of(self, names: Sequence[str], found: Sequence[list[t.DataType]]) -> t.StructType:
        """`found` holds what `types` gave for each piece."""
        finder, schema = TypeFinder(self.forms, self.prefers_dates), t.StructType()
        for at, name in enumerate(names):
            kind = finder.wider(*(kinds[at] for kinds in found))
            schema.add(name, t.StringType() if kind == t.NullType() else kind)
        return schema

    def convert(
        self,
        blocks: Iterable[Records],
        selection: Selection,
        place: Place,
        report: ReadReport,
    ) -> Iterator[Columns]:
        # A file's own column of that name, which an inferred schema has, is like any other.
        mode = self.mode if self.is_given else replace(self.mode, column="")
        names, fields = self._own_names(selection), mode.to_parse(selection)
        wanted = [names.index(field.name) for field in fields]
        # Spark counts the fields of a row only if it needs them all.
        minds_width = mode.chosen is None or len(fields) == len(names)
        for records in blocks if names else ():
            block = self.dialect.block(records, len(names))
            columns = block.split(wanted or [0])  # A column is needed to count the rows.
            problems: dict[int, str] = {}
            for row, record in block.irregular.items():
                if record.is_open and mode.chosen is None:
                    problems[row] = (
                        "a quote is not closed on this line; pass multiLine=True if values have "
                        "line breaks, or quote='' if quotes are ordinary characters"
                    )
                elif len(record.cells) != len(names) and minds_width:
                    problems[row] = self._wrong_width(record, len(names))
            if any(record.is_broken for record in block.irregular.values()):
                report.warn(
                    f"{place.name} has text after a closing quote, and such a value keeps its "
                    f"quotes, as in Spark; {_DOUBLED_QUOTES}"
                )
            arrays = {}
            for field, texts in zip(fields, columns, strict=False):
                values = arrays[field.name] = from_texts(texts, field.dataType, self.forms)
                if values.null_count > texts.null_count:
                    lost = to_mask(call("is_null", values)) & to_mask(call("is_valid", texts))
                    rows = np.flatnonzero(lost).tolist()
                    problem = self._misfit(texts[rows[0]].as_py(), field)
                    problems = dict.fromkeys(rows, problem) | problems
            found = ((row, block.records[row]) for row in problems)
            bad = {
                n: BadRecord(block.line + r.line, block.text_of(r), problems[n]) for n, r in found
            }
            yield mode.apply(selection, len(columns[0]), arrays, bad, place, report)

    def _own_names(self, selection: Selection) -> list[str]:
        names = selection.schema.names
        return [name for name in names if not self.is_given or name != self.mode.column]

    def _first_record(
        self, file: OpenFile, piece: FileRange, report: ReadReport
    ) -> list[str] | None:
        for records in replace(self, has_header=False)._blocks(file, piece, report):
            for record in self.dialect.syntax.records(records.data):
                cells = [cell.decode() for cell in record.cells]
                if 2 * sum(map(bool, cells)) <= max(len(cells), 2):
                    self._warn_of_layout(file.location, records.data, record)
                return cells
        return None

    def _piece_types(
        self, width: int, file: OpenFile, piece: FileRange, report: ReadReport
    ) -> list[t.DataType]:
        return self.types(width, self._blocks(file, piece, report))

    def _blocks(
        self, file: OpenFile, piece: FileRange, report: ReadReport, names: Sequence[str] = ()
    ) -> Iterator[Records]:
        """Yield the whole records below the header. Any `names` are checked against it."""
        syntax, seeks_header = self.dialect.syntax, self.has_header and piece.start == 0
        try:
            for records in whole_records(syntax, self.framing.runs(file, piece, report)):
                if seeks_header and (header := next(syntax.records(records.data), None)):
                    self._check_header(file.location, header, names, report)
                    records, seeks_header = records.after(header.end), False
                if records.data:
                    yield records
        except BadRowError as bad:
            raise bad.explained(self.framing.place(piece)) from None

    def _warn_of_layout(self, location: str, data: bytes, first: CsvRecord) -> None:
        """Spark's answer stands, but say so if `csvFile` finds a title or another separator."""
        from ....io.formats.csv.dialect import find_layout  # It loads all of Arrow's kernels.
        from ....io.formats.csv.options import CsvOptions

        dialect = self.dialect
        for sep in (None, dialect.sep):
            options = CsvOptions(header=True, sep=sep, quote=dialect.quote, comment=dialect.comment)
            try:
                layout = find_layout(location, iter([data]), options, warn)
            except InputError:
                continue
            if layout is None or len(layout.names) < 2:
                return
            if layout.sep != dialect.sep and len(first.cells) == 1:
                warn(f"{location} is read as one column; sep={layout.sep!r} would split it")
            if layout.lines_before_rows > count_lines(data[: first.end]):
                warn(
                    f"{location} seems to have its header on line {layout.lines_before_rows}, but "
                    "Spark takes the first line for the first row; delete the lines above the "
                    "header, or read the file with sc.csvFile(path).toDF(), which passes over them"
                )
            return

    def _check_header(
        self, location: str, header: CsvRecord, names: Sequence[str], report: ReadReport
    ) -> None:
        fold = folding(self.case_sensitive)
        own = self.names([cell.decode() for cell in header.cells])
        found, wanted = list(map(fold, own)), list(map(fold, names))
        if not names or found == wanted:
            return
        problem = f"{location} has the header {own}, but its columns are read as {list(names)}"
        if self.checks_header:
            raise InputError(f"{problem}, and enforceSchema is false")
        # A schema may rename the columns on purpose, but not swap them.
        if not self.is_given or sorted(found) == sorted(wanted):
            report.warn(f"{problem}: as in Spark, columns are matched by position")

    def _wrong_width(self, record: CsvRecord, width: int) -> str:
        count, model = len(record.cells), "schema" if self.is_given else "first row"
        advice = _DOUBLED_QUOTES if record.is_broken else f"check sep={self.dialect.sep!r}"
        return (
            f"this row has {count} field{'s' * (count != 1)}, but the {model} has {width}; {advice}"
        )

    def _misfit(self, text: str, field: t.StructField) -> str:
        kind, advice = field.dataType, "change the schema, or pass it as nullValue"
        if text.strip().lower() == field.name.lower():
            advice = "pass header=True if the file begins with a header"
        elif text != text.strip():
            advice = "pass ignoreLeadingWhiteSpace=True and ignoreTrailingWhiteSpace=True"
        elif isinstance(kind, t.DatetimeType):
            advice = f"give its pattern as {kind.typeName().replace('_ntz', 'NTZ')}Format"
        return f"{brief.repr(text)} in column {field.name!r} is no {kind.simpleString()}; {advice}"
