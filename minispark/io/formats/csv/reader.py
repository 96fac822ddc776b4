"""Plans `csvFile` on the driver, and reads its rows in the second pass."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa

from ....batch import Chunk
from ....errors import InputError
from ....ports import ReadReport, Source
from ....util.counted_warnings import counted
from ...decoding import to_utf8
from ...filesystems.base import InputFile
from ...listing import InputPaths
from ...splits import FileRange, FileSplit, FixedSource, divide
from ...streams import LookAheadReport, open_file, skipping
from ...types.arrow_batch import table_chunk
from ..common_columns import common_columns
from ..framing import is_seekable_text
from ..partition_columns import PartitionValues, partition_texts, partition_values
from ..text import byte_order_mark
from .blocks import BadRowError
from .dialect import SAMPLE_BYTES, CsvLayout, find_layout
from .inference import NUMERIC, ColumnTypes, infer
from .numbers import notation_of
from .options import CsvOptions, parse_options
from .parser import ByteRange, LayoutBlock, read_blocks
from .profile import ColumnProfile
from .scan import ScanResult, bound_columns, declared_type, scan_files
from .sidecar import apply_sidecars
from .syntax import brief
from .values import BadValueError, convert, convert_or_none


def csv_source(
    paths: InputPaths,
    keywords: Mapping[str, Any],
    *,
    min_partitions: int | None,
    parallelism: int,
    collect: Callable[[Source], list[Any]],
    warn: Callable[[str], None],
) -> Source:
    """Runs the first pass as jobs, through `collect`, and returns the source of the second."""
    options = parse_options(keywords, paths.config.errors)
    files = paths.files()
    constants, options = _partition_columns(paths, files, options)
    options = apply_sidecars(options, files)

    layouts: dict[InputFile, CsvLayout | None] = {}

    def can_cut(listed: InputFile) -> bool:
        """Also finds the layout of a file that is cut, so that its tasks need not each do so."""
        with open_file(listed) as file:
            if is_seekable_text(file, options.encoding):
                report = LookAheadReport()
                chunks = file.stored_chunks(report, 0, file.size, SAMPLE_BYTES)
                text = to_utf8(file, options.encoding, options.errors.permissive, report, chunks)
                layouts[listed] = find_layout(file.location, text, options, warn)
        return layouts.get(listed) is not None

    groups = divide(files, min_partitions=min_partitions, parallelism=parallelism, can_cut=can_cut)
    results = scan_files(
        groups,
        layouts,
        options,
        lambda splits: collect(FixedSource(f"inferSchema({paths})", splits)),
    )
    types = _column_types(results, options, warn)
    byte_ranges, splits = (result.byte_range for result in results), []
    for pieces in groups:
        own_ranges = list(filter(None, islice(byte_ranges, len(pieces))))
        own_values = {p.file.location: constants[p.file.location] for p in pieces if constants}
        splits.append(CsvSplit(pieces, options.errors, own_ranges, options, types, own_values))
    return FixedSource(f"csvFile({paths})", splits)


def _partition_columns(
    paths: InputPaths, files: Sequence[InputFile], options: CsvOptions
) -> tuple[PartitionValues, CsvOptions]:
    """Returns each file's partition values, and the options without those columns in the schema."""
    values = partition_values(paths, files)
    if not values or options.schema is None:
        return values, options
    declared = options.schema.types
    for location, texts in partition_texts(paths, files).items():
        for name, text in texts.items():
            if kind := declared.get(name):
                try:
                    column = convert(pa.array([text], pa.string()), kind, notation_of(".", None))
                except BadValueError:
                    raise InputError(
                        f"{location}: {text!r} in the folder column {name!r} is not of type "
                        f"{kind.__name__}; give the column another type in schema="
                    ) from None
                [values[location][name]] = (
                    column if isinstance(column, list) else column.to_pylist()
                )
    own = {name: kind for name, kind in declared.items() if name not in values[files[0].location]}
    return values, replace(options, schema=replace(options.schema, types=own) if own else None)


def _column_types(
    results: Sequence[ScanResult], options: CsvOptions, warn: Callable[[str], None]
) -> ColumnTypes:
    """Merges the results of the first pass, gives their warnings, and infers the types."""
    by_file: dict[str, list[str]] = {}
    profiles: dict[str, dict[str, ColumnProfile]] = defaultdict(lambda: defaultdict(ColumnProfile))
    warnings: dict[str, str] = {}
    for result in results:
        if (byte_range := result.byte_range) is None:
            continue
        location, layout = byte_range.file.location, byte_range.layout
        by_file[location] = list(bound_columns(location, layout, options))
        for name, profile in result.profiles.items():
            profiles[name][layout.sep].add(profile, byte_range.at)
        for topic, warning in result.warnings.items():
            warnings.setdefault(topic, str(warning.explained(byte_range)))
    names = common_columns(by_file, merge=options.merge)
    for text in warnings.values():
        warn(text)
    return infer(profiles, {name: declared_type(name, options) for name in names}, options, warn)


@dataclass(eq=False)
class CsvSplit(FileSplit):
    """Yields `TableBlock`s, or lists of Rows where a column has no exact Arrow type."""

    byte_ranges: Sequence[ByteRange]
    options: CsvOptions
    inference: ColumnTypes
    constants: PartitionValues

    def recipe(self) -> object:
        return self.options, self.inference, self.constants

    def reads(self) -> list[tuple[FileRange, object]]:
        reads: list[tuple[FileRange, object]] = []
        for byte_range in self.byte_ranges:
            file, (start, end) = byte_range.file, byte_range.span or (0, byte_range.file.size)
            reads += [
                (FileRange(file, start, end), byte_range.layout),
                (byte_order_mark(file), None),
            ]
        return reads

    def read(self, report: ReadReport) -> Iterator[Chunk]:
        for byte_range in self.byte_ranges:
            try:
                with skipping(self.errors, report):
                    yield from self._chunks(byte_range, report)
            except BadRowError as bad:
                raise bad.explained(byte_range) from None

    def _chunks(self, byte_range: ByteRange, report: ReadReport) -> Iterator[Chunk]:
        location = byte_range.file.location
        constants = self.constants.get(location, {})
        names = tuple({**self.inference.types, **constants})
        bound = bound_columns(location, byte_range.layout, self.options)

        def converted(texts: list[pa.Array], block: LayoutBlock) -> list[Any]:
            return [
                _repeated(constants[name], len(texts[0]))
                if name in constants
                else self._values(name, bound.get(name), texts, block, byte_range)
                for name in (names if len(texts[0]) else ())
            ]

        with open_file(byte_range.file) as file:
            for block in read_blocks(file, byte_range, self.options, report):
                columns = converted(texts := block.columns(), block)
                if block.misfits:
                    block.repairs["has values of the wrong type. Rows left out"] += len(
                        block.misfits
                    )
                    kept = pa.array([row not in block.misfits for row in range(len(texts[0]))])
                    columns = converted([text.filter(kept) for text in texts], block)
                for repair, count in block.repairs.items():
                    report.warn(
                        counted(f"{location} {repair}", count, byte_range.first_line + block.line)
                    )
                if columns:
                    yield table_chunk(names, columns, location, partial(_row_at, byte_range, block))

    def _values(
        self,
        name: str,
        at: int | None,
        texts: list[pa.Array],
        block: LayoutBlock,
        byte_range: ByteRange,
    ) -> pa.Array | list[Any]:
        """Converts the text column at position `at`. That is None if the file lacks it."""
        kind = self.inference.types[name]
        decimal = self.options.decimal or self.inference.decimals.get(
            (byte_range.layout.sep, name), "."
        )
        text = pa.nulls(len(texts[0]), pa.string()) if at is None else texts[at]
        notation = notation_of(decimal, self.options.thousands)
        try:
            return convert(text, kind, notation)
        except BadValueError as bad:
            if self.options.mode != "failfast":
                values, misfits = convert_or_none(text, kind, notation)
                if self.options.mode == "dropmalformed":
                    block.misfits.update(misfits)
                    return values
                repair = f"has values in column {name!r} that are not of type {kind.__name__}"
                block.repairs[f"{repair}. Values read as None"] += len(misfits)
                return values
            assert at is not None
            value = brief.repr(bad.args[0])
            detail = " in ISO 8601 form" if kind in (date, datetime, time) else ""
            detail += " with at most microseconds" if kind in (datetime, time) else ""
            detail += f" with decimal={decimal!r}" if kind in NUMERIC else ""
            raise BadRowError(
                block.line_of(at, bad.args[0]),
                f"{value} in column {name!r} is not of type {kind.__name__}{detail}; give the "
                f"column another type in schema=, or pass nullValue={value} if it is a "
                "missing value",
            ) from None


def _row_at(byte_range: ByteRange, block: LayoutBlock, row: int) -> str:
    return byte_range.at(block.line_of_row(row))


def _repeated(value: Any, count: int) -> pa.Array | list[Any]:
    fits_arrow = type(value) is not int or abs(value) < 2**63
    return pa.repeat(value, count) if fits_arrow else [value] * count
