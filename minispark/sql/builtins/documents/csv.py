"""Converts between lines of CSV and structs, with the options of the reader and the writer."""

from __future__ import annotations

from dataclasses import replace

import pyarrow as pa

from ... import types as t
from ...errors import SparkRuntimeException
from ...expressions import build as b
from ...expressions.build import STRING, Env
from ...expressions.typed import Expr
from ...sources.formats import csv_writer
from ...sources.formats.csv_dialect import CsvDialect
from ...sources.formats.csv_inference import TypeFinder
from ...values.arrow_types import to_arrow_type
from ...values.from_text import TextForms, text_parser
from ...values.raw import from_raw
from ...values.to_text import to_texts
from ..registry import builtin
from .arguments import Malformed, constant_text, for_duckdb, from_duckdb, options_of, schema_of


def _flat_struct(env: Env, kind: t.DataType) -> t.StructType:
    if not isinstance(kind, t.StructType):
        env.reject(f'it needs a struct, not a "{b.type_name(kind)}"')
    for field in kind:
        own = field.dataType
        if not isinstance(own, t.AtomicType) or isinstance(own, t.AnsiIntervalType | t.BinaryType):
            env.refuse(f"{env.function} of the type {own.typeName()}", "use a string, or JSON")
    return kind


def _cells(dialect: CsvDialect, text: str) -> list[str | None]:
    """Split the first record. A quote may enclose a line break, and may be left open."""
    data, record = f"{text}\n".encode(), None
    if "\n" in text:
        record = next(replace(dialect, multi_line=True).syntax.records(data), None)
    if (record := record or next(dialect.syntax.records(data), None)) is None:
        return []
    cells = (
        cell.decode() or (dialect.empty if at in record.quoted else None)
        for at, cell in enumerate(record.cells)
    )
    return [None if cell == dialect.null else cell for cell in cells]


@builtin("from_csv", takes=[STRING, None], shown="from_csv({0})")
def _from_csv(env: Env, text: Expr, schema: Expr, given: Expr | None = None) -> Expr:
    kind, options = _flat_struct(env, schema_of(env, schema)), options_of(env, given)
    dialect, forms = CsvDialect.of(options, is_writing=False), options.forms(env.zone)
    constants = kind, dialect, forms, Malformed.of(env, options)
    options.only("nanValue", forms.nan)
    options.refuse_the_rest()
    return b.kernel(_read, kind, text, constants=constants, takes_arrays=True)


def _read(
    kind: t.StructType,
    dialect: CsvDialect,
    forms: TextForms,
    bad: Malformed,
    texts: pa.ChunkedArray,
) -> pa.Array:
    parsers = [text_parser(field.dataType, forms) for field in kind if field.name != bad.column]

    def row(text: str) -> list[object]:
        cells = _cells(dialect, text)
        is_malformed = len(cells) != len(parsers)
        cells += [None] * (len(parsers) - len(cells))
        values = [None if c is None else parse(c) for parse, c in zip(parsers, cells, strict=False)]
        is_malformed |= values.count(None) > cells[: len(values)].count(None)
        if is_malformed and bad.fails:
            raise SparkRuntimeException(
                f"{text[:200]!r} does not fit the schema; the mode PERMISSIVE reads nulls instead",
                "MALFORMED_RECORD_IN_PARSING.WITHOUT_SUGGESTION",
            )
        if bad.column in kind.names:
            values.insert(kind.names.index(bad.column), text if is_malformed else None)
        return values

    rows = [None if text is None else row(text) for text in texts.to_pylist()]
    return for_duckdb(from_raw(rows, to_arrow_type(kind)))


@builtin("to_csv", shown="to_csv({0})")
def _to_csv(env: Env, value: Expr, given: Expr | None = None) -> Expr:
    kind, options = _flat_struct(env, value.type), options_of(env, given)
    writer = csv_writer.writing(options, kind, env.zone, lambda _, default: default)
    options.refuse_the_rest()
    lines = b.kernel(_write, STRING, value, constants=[writer], nullable=True, takes_arrays=True)
    return b.unless_null(value, lines)


def _write(writer: csv_writer.CsvWriter, column: pa.ChunkedArray) -> pa.Array:
    pairs = zip(from_duckdb(column, writer.schema).flatten(), writer.schema, strict=True)
    return writer.rows([to_texts(values, f.dataType, writer.forms) for values, f in pairs])


@builtin("schema_of_csv", shown="schema_of_csv({0})")
def _schema_of_csv(env: Env, example: Expr, given: Expr | None = None) -> Expr:
    text = constant_text(env, example, "an example", "DATATYPE_MISMATCH.NON_FOLDABLE_INPUT")
    options = options_of(env, given)
    dialect = CsvDialect.of(options, is_writing=False)
    finder = TypeFinder(options.forms(env.zone), options.flag("preferDate", True))
    options.refuse_the_rest()
    schema = t.StructType()
    for at, cell in enumerate(_cells(dialect, text)):
        kind = finder.widened(b.NULL, from_raw([cell], pa.string()))
        schema.add(f"_c{at}", STRING if kind == b.NULL else kind)
    return b.literal(t.sql_text(schema), STRING)
