"""The rows of CSV files: `csvFile`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from itertools import islice
from typing import Any

import pyarrow as pa

from ..batch import Chunk
from ..files.grid import Piece, PieceSplit, divide
from ..files.listing import InputPaths
from ..files.opening import changed, open_file
from ..files.paths import Paths
from ..files.stores import InputFile
from ..files.text import byte_order_mark, is_seekable_text
from ..ports import ReadReport, Source, Split
from ..row import row_maker
from .block import TableBlock, python_values
from .columns import common_columns
from .csv_blocks import BadRow, Block, Stretch, brief, read_blocks
from .csv_inference import NUMERIC, Inference, infer
from .csv_notes import apply_notes
from .csv_options import CsvOptions, parse_options
from .csv_profile import Profile
from .csv_survey import Finding, bound_columns, declared_type, survey
from .csv_values import BadValue, convert
from .numbers import notation_of


@dataclass(frozen=True)
class _Listed:
    name: str
    listed: Sequence[Split]

    def __str__(self) -> str:
        return self.name

    def splits(self) -> Sequence[Split]:
        return self.listed


def csv_source(
    path: Paths,
    keywords: Mapping[str, Any],
    *,
    min_partitions: int | None,
    parallelism: int,
    collect: Callable[[Source], list[Any]],
    warn: Callable[[str], None],
) -> Source:
    """Surveys the input, through `collect`, and gives a source that reads it as found."""
    paths, options = InputPaths(path), parse_options(keywords)
    files = paths.files()
    options = apply_notes(options, files)

    def can_cut(listed: InputFile) -> bool:
        with open_file(listed) as file:
            return is_seekable_text(file, options.encoding)

    groups = divide(files, min_partitions=min_partitions, parallelism=parallelism, can_cut=can_cut)
    findings = survey(groups, options, lambda splits: collect(_Listed(f"survey({paths})", splits)))
    inference = _conclude(findings, options, warn)
    stretches = (finding.stretch for finding in findings)
    splits = [
        CsvSplit(group, list(filter(None, islice(stretches, len(group)))), options, inference)
        for group in groups
    ]
    return _Listed(f"csvFile({paths})", splits)


def _conclude(
    findings: Sequence[Finding], options: CsvOptions, warn: Callable[[str], None]
) -> Inference:
    by_file: dict[str, list[str]] = {}
    profiles: dict[tuple[str, str], Profile] = {}
    remarks: dict[str, str] = {}
    for finding in findings:
        if (stretch := finding.stretch) is None:
            continue
        location = stretch.file.location
        by_file[location] = list(bound_columns(location, stretch.layout, options))
        for name, profile in finding.profiles.items():
            profiles.setdefault((stretch.layout.sep, name), Profile()).add(profile, stretch.at)
        for topic, remark in finding.remarks.items():
            remarks.setdefault(topic, str(remark.explained(stretch)))
    names = common_columns(by_file, merge=options.merge)
    for text in remarks.values():
        warn(text)
    return infer(profiles, {name: declared_type(name, options) for name in names}, options, warn)


class CsvSplit(PieceSplit):
    """Yields `TableBlock`s, or lists of Rows where a column has no exact Arrow type."""

    def __init__(
        self,
        pieces: Sequence[Piece],
        stretches: Sequence[Stretch],
        options: CsvOptions,
        inference: Inference,
    ) -> None:
        super().__init__(pieces)
        self.stretches = stretches
        self.options = options
        self.inference = inference

    def recipe(self) -> object:
        return self.options, self.inference

    def reads(self) -> list[tuple[Piece, object]]:
        reads: list[tuple[Piece, object]] = []
        for stretch in self.stretches:
            file, (start, end) = stretch.file, stretch.span or (0, stretch.file.size)
            reads += [(Piece(file, start, end), stretch.layout), (byte_order_mark(file), None)]
        return reads

    def read(self, report: ReadReport) -> Iterator[Chunk]:
        for stretch in self.stretches:
            try:
                yield from self._chunks(stretch, report)
            except BadRow as bad:
                raise bad.explained(stretch) from None

    def _chunks(self, stretch: Stretch, report: ReadReport) -> Iterator[Chunk]:
        location, names = stretch.file.location, tuple(self.inference.types)
        bound = bound_columns(location, stretch.layout, self.options)
        has_warned = False
        with open_file(stretch.file) as file:
            if file.fingerprint != stretch.fingerprint:  # The layout and the cuts are of no use.
                raise changed(location, "has been rewritten")
            for block in read_blocks(file, stretch, self.options, report):
                texts = block.columns()
                if block.left_out and not has_warned:
                    has_warned = True
                    report.warn(str(block.left_out[0].explained(stretch)))
                if not len(texts[0]):
                    continue
                columns = [
                    self._values(name, bound.get(name), texts, block, stretch) for name in names
                ]
                if any(isinstance(column, list) for column in columns):
                    lists = [c if isinstance(c, list) else python_values(c) for c in columns]
                    yield list(map(row_maker(names), zip(*lists, strict=True)))
                else:
                    yield TableBlock(pa.RecordBatch.from_arrays(columns, names), location)

    def _values(
        self, name: str, at: int | None, texts: list[pa.Array], block: Block, stretch: Stretch
    ) -> pa.Array | list[Any]:
        kind = self.inference.types[name]
        decimal = self.options.decimal or self.inference.decimals.get(
            (stretch.layout.sep, name), "."
        )
        text = pa.nulls(len(texts[0]), pa.string()) if at is None else texts[at]
        try:
            return convert(text, kind, notation_of(decimal, self.options.thousands))
        except BadValue as bad:
            assert at is not None
            value = brief.repr(bad.args[0])
            form = " in ISO 8601 form" if kind in (date, datetime, time) else ""
            form += f" with decimal={decimal!r}" if kind in NUMERIC else ""
            raise BadRow(
                block.line_of(at, bad.args[0]),
                f"{value} in column {name!r} is not of type {kind.__name__}{form}; give the column "
                f"another type in schema=, or pass nullValue={value} if it is a missing value",
            ) from None
