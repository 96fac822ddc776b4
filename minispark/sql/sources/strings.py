"""Reads CSV or JSON from an RDD of strings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ...batch import Stream, all_slices
from ...io.formats.csv.blocks import BadRowError, Records, whole_records
from ...io.formats.framing import Place
from ...io.types.arrow_batch import TableBlock
from ...plan import nodes
from ...plan.operators import Relational
from ...serialization import pack
from .. import types as t
from ..errors import PySparkTypeError
from .file_table import record_batch
from .format import FileFormat, Selection, check_distinct, folding
from .formats.csv_reader import CsvFormat
from .formats.json_reader import JsonFormat

if TYPE_CHECKING:
    from ...executor.task import Task
    from ...rdd import RDD
    from ..dataframe import DataFrame
    from ..session import SparkSession


def from_strings(
    session: SparkSession, rdd: RDD[Any], format: FileFormat, schema: t.StructType | None
) -> DataFrame:
    header = None
    if isinstance(format, JsonFormat):
        framing = replace(format.framing, is_whole=False)
        format = replace(format, framing=framing, keeps_text=False)
        if schema is None:
            kinds = rdd.mapPartitionsWithIndex(partial(_json_type, format)).collect()
            schema = format.schema_of(kinds)
    elif isinstance(format, CsvFormat):
        needs_first = format.has_header or schema is None
        first = rdd.map(_text).filter(partial(_is_record, format)).take(1) if needs_first else []
        header = first[0] if first and format.has_header else None
        schema = _csv_schema(format, rdd, first, header) if schema is None else schema
    else:
        raise PySparkTypeError("only csv and json read an RDD; give a path", "NOT_EXPECTED_TYPE")
    schema = schema.toNullable()
    check_distinct(schema.names, folding(session._options.case_sensitive))
    parse = _Parse(format.with_schema(schema), schema, header)
    operator = Relational(pack(parse), f"read.{format.name.lower()}")
    return session._from_batches(rdd._derive(nodes.Node(operator, (rdd._frozen(),))), schema)


@dataclass(frozen=True)
class _Parse:
    format: CsvFormat | JsonFormat
    schema: t.StructType
    header: str | None

    def __call__(self, task: Task, partition: int, inputs: Sequence[Stream]) -> Stream:
        selection, place = Selection(self.schema, range(len(self.schema))), _place(partition)
        if isinstance(self.format, JsonFormat):
            batches = self.format.convert(_texts(inputs[0]), selection, place, task)
        else:
            blocks = _blocks(self.format, self.header, inputs[0], place)
            batches = self.format.convert(blocks, selection, place, task)
        for count, arrays in batches:
            if count:
                yield TableBlock(record_batch(count, arrays, self.schema.names))


def _csv_schema(
    format: CsvFormat, rdd: RDD[Any], first: list[str], header: str | None
) -> t.StructType:
    records = format.dialect.syntax.records("".join(f"{text}\n" for text in first).encode())
    names = format.names(next(([cell.decode() for cell in r.cells] for r in records), []))
    types = rdd.mapPartitionsWithIndex(partial(_csv_types, format, header, len(names)))
    return format.schema_of(names, types.collect() if format.infers and names else [])


def _csv_types(
    format: CsvFormat, header: str | None, width: int, partition: int, rows: Iterable[Any]
) -> list[list[t.DataType]]:
    return [format.types(width, _blocks(format, header, iter([rows]), _place(partition)))]


def _json_type(format: JsonFormat, partition: int, rows: Iterable[Any]) -> list[t.DataType]:
    return [format.type_of(_texts(iter([rows])), _place(partition))]


def _blocks(
    format: CsvFormat, header: str | None, stream: Stream, place: Place
) -> Iterator[Records]:
    """As in Spark, every string that equals the header is left out."""
    chunks = (
        "".join(
            "\n" if text == header or text.isspace() else text.rstrip("\r\n") + "\n"
            for text in texts
        ).encode(errors="replace")
        for texts in _texts(stream)
    )
    try:
        yield from whole_records(format.dialect.syntax, chunks)
    except BadRowError as bad:
        raise bad.explained(place) from None


def _is_record(format: CsvFormat, text: str) -> bool:
    comment = format.dialect.comment
    return bool(text.strip()) and not (comment and text.startswith(comment))


def _place(partition: int) -> Place:
    return Place(f"partition {partition} of the RDD", "row", partition)


def _texts(stream: Stream) -> Iterator[list[str]]:
    return (list(map(_text, rows)) for rows, _ in all_slices(stream))


def _text(row: Any) -> str:
    """PySpark takes `str` of anything, and programs pass dicts in that way."""
    return row.decode(errors="replace") if isinstance(row, bytes) else str(row)
