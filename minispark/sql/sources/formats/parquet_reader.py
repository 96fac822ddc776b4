"""Reads Parquet into DataFrames, and skips the row groups that cannot hold a wanted row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import accumulate
from typing import Any, NamedTuple

import pyarrow as pa

from ....io.formats.parquet import timestamps
from ....io.formats.parquet.batches import MOST_ROWS, batches
from ....io.formats.parquet.opening import Opener, opened
from ....io.splits import FileRange
from ....io.streams import OpenFile
from ....ports import ReadReport
from ....unsupported import OutOfScope, refusal
from ... import types as t
from ...table import Condition, ParquetRange
from ...values.arrow_types import to_arrow_type
from ..format import Columns, FileFormat, Selection, check_types, folding
from ..inputs import Inputs
from ..options import Options
from ..records import Settings
from .parquet_ranges import located
from .parquet_types import conformed, merged, schema_of

_PREFIX = "spark.sql.parquet."
_UNBUILT_SETTINGS = {
    f"{_PREFIX}binaryAsString": "false",
    f"{_PREFIX}inferTimestampNTZ.enabled": "true",
    f"{_PREFIX}fieldId.read.enabled": "false",
    "spark.sql.legacy.parquet.nanosAsLong": "false",
}
_ORDERED = t.IntegralType, t.StringType, t.DecimalType, t.DateType


def reading(options: Options, settings: Settings) -> ParquetFormat:
    for key, usual in _UNBUILT_SETTINGS.items():
        if str(settings.conf(key, usual)).lower() != usual:
            raise OutOfScope(refusal(f"a change to {key}", "give the reader a schema instead"))
    modes = "corrected", "exception", "legacy"
    calendars = [
        options.choice(name, *modes, default=settings.conf(f"{_PREFIX}{name}InRead", modes[0]))
        for name in ("datetimeRebaseMode", "int96RebaseMode")
    ]
    merges = options.flag("mergeSchema", settings.conf(f"{_PREFIX}mergeSchema", "false"))
    return ParquetFormat(merges, settings.case_sensitive, calendars != ["corrected"] * 2)


class _Footer(NamedTuple):
    schema: t.StructType
    rows: int
    size: int
    """The rough number of bytes that the rows take in Arrow."""
    stored_size: int
    scattered: frozenset[str]
    """The columns whose ranges in the first and the last row group overlap."""


@dataclass
class ParquetFormat(FileFormat):
    name = "Parquet"
    weight = 4
    can_locate = True

    merges: bool
    case_sensitive: bool
    doubts_calendar: bool
    """A file that Spark did not write may have the Julian calendar."""
    is_given: bool = False
    """The program gave the schema."""
    footers: dict[str, _Footer] = field(default_factory=dict, compare=False)
    """The footers that the driver has read. They do not travel to tasks."""

    def __reduce__(self) -> tuple[Any, ...]:
        return ParquetFormat, (
            self.merges,
            self.case_sensitive,
            self.doubts_calendar,
            self.is_given,
        )

    def infer_schema(self, inputs: Inputs) -> t.StructType:
        found = inputs.each(_footer) if self.merges else [inputs.first(_footer)]
        self.footers.update(filter(None, found))
        if not self.footers:
            raise inputs.no_schema()
        schemas: list[t.DataType] = [footer.schema for footer in self.footers.values()]
        schema = reduce(partial(merged, fold=folding(self.case_sensitive)), schemas)
        assert isinstance(schema, t.StructType)
        check_types(self.name, schema, lambda kind: True)
        return schema

    def with_schema(self, schema: t.StructType) -> ParquetFormat:
        check_types(self.name, schema, lambda kind: True)
        return replace(self, is_given=True)

    def measure(self, inputs: Inputs) -> tuple[int, int | None]:
        known = [self.footers[f.location] for f in inputs.files if f.location in self.footers]
        if len(known) == len(inputs.files):
            return sum(footer.size for footer in known), sum(footer.rows for footer in known)
        ratios = [footer.size / footer.stored_size for footer in self.footers.values()]
        return int(inputs.size * max([self.weight, *ratios])), None

    def may_skip_by(self, name: str) -> bool:
        return not any(name in footer.scattered for footer in self.footers.values())

    def can_cut(self, file: OpenFile) -> bool:
        return file.head.startswith(b"PAR")

    def locate(
        self, file: OpenFile, piece: FileRange, selection: Selection, report: ReadReport
    ) -> ParquetRange | None:
        if not file.size:
            return None
        with opened(file, report) as open_parquet:
            parquet = open_parquet("us")
            groups, names = self._chosen(parquet, piece, selection, report)
            fields = list(zip(names, (field.dataType for field in selection.fields), strict=True))
            return (
                None if self._is_julian(parquet) else located(file, parquet, groups, fields, report)
            )

    def _chosen(
        self, parquet: Any, piece: FileRange, selection: Selection, report: ReadReport
    ) -> tuple[list[int], list[str | None]]:
        """Return the row groups to read, and the file's name for each wanted column."""
        fold, metadata = folding(self.case_sensitive), parquet.metadata
        own = {fold(name): name for name in parquet.schema_arrow.names}
        extra = own.keys() - set(map(fold, selection.schema.names))
        if extra and not self.is_given:
            report.warn(
                f"the column {own[min(extra)]!r} is left out, because the first Parquet file "
                "lacks it; pass mergeSchema=True to read it"
            )
        leaves = {metadata.schema.column(at).path: at for at in range(metadata.num_columns)}
        tests = []
        for condition in selection.conditions:
            column = selection.schema[condition.column]
            if (name := own.get(fold(column.name))) in leaves:
                tests.append((condition, column.dataType, leaves[name]))
        groups = [
            at for at in _groups_in(piece, metadata) if _may_match(metadata.row_group(at), tests)
        ]
        return groups, [own.get(fold(field.name)) for field in selection.fields]

    def _is_julian(self, parquet: Any) -> bool:
        marks = parquet.metadata.metadata or {}
        return timestamps.has_julian_dates(marks) or (
            self.doubts_calendar and not timestamps.is_from_spark(marks)
        )

    def read(
        self, file: OpenFile, piece: FileRange, selection: Selection, report: ReadReport
    ) -> Iterator[Columns]:
        if not file.size:  # Spark passes over empty files.
            return
        fold = folding(self.case_sensitive)
        with opened(file, report) as open_parquet:
            parquet = open_parquet("us")
            groups, names = self._chosen(parquet, piece, selection, report)
            is_julian = self._is_julian(parquet)
            for count, found in _batches(open_parquet, parquet, groups, list(filter(None, names))):
                arrays = []
                for name, wanted in zip(names, selection.fields, strict=True):
                    if name is None:
                        arrays.append(pa.nulls(count, to_arrow_type(wanted.dataType)))
                        continue
                    what = f"{file.location}: column {name!r}"
                    arrays.append(conformed(found[name], wanted.dataType, fold, what))
                    if is_julian:
                        timestamps.refuse_julian_dates(arrays[-1], what)
                yield count, arrays


def _footer(file: OpenFile, piece: FileRange, report: ReadReport) -> tuple[str, _Footer] | None:
    if piece.start or not file.size:
        return None
    with opened(file, report) as open_parquet:
        schema, metadata = schema_of(open_parquet), open_parquet("us").metadata
    groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    rows = sum(group.num_rows for group in groups)
    # A dictionary hides how long its values are, so each value counts for at least 12 bytes.
    size = max(sum(group.total_byte_size for group in groups), 12 * rows * metadata.num_columns)
    return file.location, _Footer(schema, rows, size, file.size, frozenset(_scattered(groups)))


def _scattered(groups: Sequence[Any]) -> Iterator[str]:
    for at in range(groups[0].num_columns if len(groups) > 1 else 0):
        first, last = (groups[end].column(at) for end in (0, -1))
        # Statistics may be missing.
        with suppress(AttributeError, TypeError):
            ends = first.statistics, last.statistics
            if max(each.min_raw for each in ends) < min(each.max_raw for each in ends):
                yield first.path_in_schema


def _groups_in(piece: FileRange, metadata: Any) -> list[int]:
    """A row group belongs to the piece that holds its middle, if the groups filled the file."""
    sizes = [metadata.row_group(at).total_byte_size + 1 for at in range(metadata.num_row_groups)]
    ends = list(accumulate(sizes))
    middles = (
        (end - 1 - size // 2) * piece.file.size // ends[-1]
        for end, size in zip(ends, sizes, strict=True)
    )
    return [at for at, middle in enumerate(middles) if piece.start <= middle < piece.end]


def _batches(
    open_parquet: Opener, parquet: Any, groups: Sequence[int], names: list[str]
) -> Iterator[tuple[int, Any]]:
    if names:
        return ((len(batch), batch) for batch in batches(open_parquet, groups, names))
    counts = (parquet.metadata.row_group(group).num_rows for group in groups)
    return ((min(MOST_ROWS, n - at), None) for n in counts for at in range(0, n, MOST_ROWS))


def _may_match(group: Any, tests: Sequence[tuple[Condition, t.DataType, int]]) -> bool:
    """Each test is a condition, its column's type, and that column's number among the leaves."""
    for condition, kind, leaf in tests:
        # The statistics of another type, or of a date that Python cannot hold, prove nothing.
        with suppress(TypeError, ValueError, OverflowError, pa.ArrowException):
            if not _may_pass(condition, kind, group.column(leaf).statistics, group.num_rows):
                return False
    return True


def _may_pass(condition: Condition, kind: t.DataType, statistics: Any, rows: int) -> bool:
    if statistics is None:
        return True
    nulls, value = statistics.null_count if statistics.has_null_count else None, condition.value
    if condition.comparison == "null":
        return nulls != 0
    if nulls == rows:
        return False
    if condition.comparison == "not null" or not statistics.has_min_max:
        return True
    if not isinstance(kind, _ORDERED):
        return True
    low, high = statistics.min, statistics.max
    match condition.comparison:
        case "<":
            return bool(low < value)
        case "<=":
            return bool(low <= value)
        case ">":
            return bool(high > value)
        case ">=":
            return bool(high >= value)
    return any(low <= each <= high for each in (value if condition.comparison == "in" else [value]))
