"""Makes the first pass over CSV files, which finds their cuts and profiles their columns.

A task in the middle of a file cannot know whether it is inside quotes. It guesses where a record
starts, and reports where its last record ends. The first task of a file starts at a known place, so
if each start equals the end before it, every guess was right. A task that guessed wrong runs again.

At first a task sees its file only up to a little past its piece. Its result then does not depend on
the rest, and can be reused when the file grows or moves. If that view was too short, the task runs
again on the whole file.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ....errors import InputError, SettingError
from ....ports import ReadReport
from ...decoding import to_utf8
from ...filesystems.base import InputFile
from ...lines import next_line_start
from ...splits import FileRange, FileSplit
from ...streams import LookAheadReport, OpenFile, open_file, skipping
from .blocks import BadRowError, OpenQuoteError
from .dialect import CsvLayout, find_layout
from .inference import NUMERIC
from .numbers import characters, is_number, stripped
from .options import CsvOptions
from .parser import ByteRange, LayoutBlock, read_blocks
from .profile import ColumnProfile
from .syntax import MAX_RECORD_BYTES, CsvSyntax, brief, whole_lines

_WINDOW_BYTES = 32 << 10
_HORIZON_BYTES = 2 * _WINDOW_BYTES
_MOST_GUESSES = 200
_RECORDS_TO_CONVINCE = 4
_TOTAL = re.compile(r"(?:grand |sub)?totals?:?|sum(?:me)?:?|gesamt(?:summe)?:?|totaal|totale", re.I)


@dataclass
class ScanResult:
    """Describes one piece of a file. Its line numbers count from the start of `byte_range`."""

    seen: InputFile
    """The file as far as the task saw it. It has no S3 keys, because reuse stores results."""
    byte_range: ByteRange | None = None
    """The records that the task read. It is None if the file has no rows."""
    next_start: int = 0
    """The task's guess of where the next piece's first record starts."""
    lines: int = 0
    profiles: dict[str, ColumnProfile] = field(default_factory=dict)
    warnings: dict[str, BadRowError] = field(default_factory=dict)
    """At most one warning on each topic."""
    failure: Exception | None = None
    """An error is returned and not raised, since a wrong guess may have caused it."""


class _Request(NamedTuple):
    piece: FileRange
    layout: CsvLayout | None
    """The driver finds the layout of a file that is cut. A task finds that of a whole file."""
    known_start: int | None = None
    sees_all: bool = False

    def view(self) -> InputFile:
        """Returns the file, shortened to the part that the task may read."""
        listed, horizon = self.piece.file, self.piece.end + _HORIZON_BYTES
        if self.sees_all or horizon >= listed.size:
            return listed
        with open_file(listed) as file:
            return listed._replace(size=_line_start(file, horizon))


@dataclass(eq=False)
class ScanSplit(FileSplit):
    """Yields a `ScanResult` for each request."""

    requests: Sequence[_Request]
    options: CsvOptions

    def recipe(self) -> object:
        return self.options, [
            (_bare(piece.file) if sees_all else None, piece.start, piece.end, layout, known_start)
            for piece, layout, known_start, sees_all in self.requests
        ]

    def reads(self) -> list[tuple[FileRange, object]]:
        return [(FileRange(r.piece.file, 0, r.view().size), None) for r in self.requests]

    def read(self, report: ReadReport) -> Iterator[list[ScanResult]]:
        yield [_examine(request, self.options, report) for request in self.requests]


def scan_files(
    groups: Sequence[Sequence[FileRange]],
    layouts: Mapping[InputFile, CsvLayout | None],
    options: CsvOptions,
    run: Callable[[list[ScanSplit]], list[ScanResult]],
) -> list[ScanResult]:
    """Returns a verified result for each piece, with the number of its first line filled in."""

    def split(pieces: Sequence[FileRange], start: int | None, sees_all: bool) -> ScanSplit:
        requests = [_Request(p, layouts.get(p.file), start, sees_all) for p in pieces]
        return ScanSplit(pieces, options.errors, requests, options)

    def examine_again(starts: Mapping[int, int | None]) -> None:
        splits = [split([pieces[at]], start, sees_all=True) for at, start in starts.items()]
        for at, result in zip(starts, run(splits), strict=True):
            results[at] = result

    pieces = [piece for group in groups for piece in group]
    results = run([split(group, None, sees_all=False) for group in groups])
    if short := [at for at, piece in enumerate(pieces) if _saw_too_little(piece.file, results[at])]:
        examine_again(dict.fromkeys(short))
    while wrong := _wrong_guesses(pieces, results):
        examine_again(wrong)
    line = 0
    for piece, result in zip(pieces, results, strict=True):
        if result.byte_range:
            if piece.start == 0:
                line = result.byte_range.layout.lines_before_rows + 1
            result.byte_range = replace(result.byte_range, file=piece.file, first_line=line)
            line += result.lines
            if isinstance(result.failure, BadRowError):
                raise result.failure.explained(result.byte_range)
        if result.failure:
            raise result.failure
    return results


def bound_columns(location: str, layout: CsvLayout, options: CsvOptions) -> dict[str, int]:
    """Maps each column of the result to its position among the layout's columns."""
    if options.schema is None:
        return {name: at for at, name in enumerate(layout.columns)}
    try:
        return options.schema.bind(layout.columns, are_real=layout.header is not None)
    except SettingError as error:
        raise SettingError(f"{location}: {error}") from None


def declared_type(name: str, options: CsvOptions) -> type | None:
    declared: type | None = options.schema.types.get(name) if options.schema else None
    return declared or (None if options.infer else str)


def _saw_too_little(listed: InputFile, result: ScanResult) -> bool:
    """Tells whether a result from a shortened or moved file may be wrong for the listed file."""
    if result.seen == _bare(listed):
        return False
    if result.failure or not result.byte_range:
        return True
    span = result.byte_range.span
    return span is not None and span[1] == result.seen.size < listed.size


def _wrong_guesses(pieces: Sequence[FileRange], results: list[ScanResult]) -> dict[int, int]:
    """Maps each piece that must be examined again to the true start of its first record."""
    wrong: dict[int, int] = {}
    end = None  # Where the previous piece's records end, if that is known.
    for at, (piece, result) in enumerate(zip(pieces, results, strict=True)):
        byte_range = result.byte_range
        if byte_range is None or byte_range.span is None:
            end = None
        elif end is None or piece.start == 0 or end == byte_range.span[0]:
            end = None if result.failure else byte_range.span[1]
        elif end >= result.next_start:  # The previous record covers this whole piece.
            empty = replace(byte_range, span=(end, end))
            results[at] = ScanResult(piece.file, empty, result.next_start)
        else:
            wrong[at], end = end, None
        if results[at].failure and not wrong:
            break
    return wrong


def _bare(file: InputFile) -> InputFile:
    return InputFile(file.location, file.size)


def _examine(request: _Request, options: CsvOptions, report: ReadReport) -> ScanResult:
    piece, layout, result = request.piece, request.layout, ScanResult(_bare(request.piece.file))
    try:
        with skipping(options.errors, report), open_file(view := request.view()) as file:
            seen = result.seen = _bare(view)
            if layout is None or piece.is_whole:
                text = to_utf8(file, options.encoding, options.errors.permissive, LookAheadReport())
                if layout := layout or find_layout(file.location, text, options, report.warn):
                    result.byte_range = ByteRange(seen, layout, None, 0)
                    _profile(file, result, options, report)
                return result
            guess = partial(_guess_start, file, layout, options, _first_row(file, layout))
            start = guess(piece.start) if request.known_start is None else request.known_start
            next_start = guess(piece.end)
            end, reach = max(start, next_start), 1
            while True:  # If the range ends inside quotes, it is extended by growing steps.
                result = ScanResult(seen, ByteRange(seen, layout, (start, end), 0), next_start)
                try:
                    _profile(file, result, options, report)
                    return result
                except OpenQuoteError:
                    if end == file.size:
                        raise
                    end, reach = guess(end + reach), reach * 8
    except (BadRowError, InputError, SettingError) as error:
        result.failure = error
    return result


def _guess_start(
    file: OpenFile, layout: CsvLayout, options: CsvOptions, first_row: int, offset: int
) -> int:
    """Returns the first line start at or after `offset` that is followed by well-formed rows."""
    if offset <= first_row:
        return first_row
    first = _line_start(file, offset)
    window = file.read_at(first, _WINDOW_BYTES)
    window = window[: whole_lines(window)]
    syntax, position = options.syntax(layout.sep), 0
    if not syntax.has_quotes(window):
        return first
    for line in window.splitlines(keepends=True)[:_MOST_GUESSES]:
        records = list(islice(syntax.records(window, position), _RECORDS_TO_CONVINCE))
        if records and all(len(r.cells) == len(layout.names) and not r.is_broken for r in records):
            return first + position
        position += len(line)
    return first


def _line_start(file: OpenFile, offset: int) -> int:
    """Returns the start of the next line, or an offset at which the current row is too long."""
    give_up = offset + MAX_RECORD_BYTES + 1
    return next_line_start(file, offset, give_up) or min(give_up, file.size)


def _first_row(file: OpenFile, layout: CsvLayout) -> int:
    """Returns the offset of the first row in the stored bytes. `layout` counts it in UTF-8."""
    offset = 0
    for _ in range(layout.lines_before_rows):
        offset = next_line_start(file, offset + 1, file.size) or file.size
    return offset


def _profile(file: OpenFile, result: ScanResult, options: CsvOptions, report: ReadReport) -> None:
    """Reads the result's range, and fills in its lines, profiles and warnings."""
    byte_range = result.byte_range
    assert byte_range is not None
    layout, span = byte_range.layout, byte_range.span
    bound = bound_columns(file.location, layout, options)
    unknown = {name: at for name, at in bound.items() if _needs_profile(name, layout, options)}
    result.profiles = {name: ColumnProfile() for name in unknown}
    if not unknown and span is None:
        return
    block = None
    for block in read_blocks(file, byte_range, options, report):
        result.lines = block.end_line
        if not unknown:
            continue
        columns = block.columns()
        for name, at in unknown.items():
            result.profiles[name].observe(
                columns[at], options.thousands, partial(block.line_of, at)
            )
        if options.trim is None and not layout.trims and "padding" not in result.warnings:
            _warn_of_padding(block, columns, options.syntax(layout.sep), result)
    if block and unknown and (span is None or span[1] == file.size):
        _warn_of_totals(block, result)


def _needs_profile(name: str, layout: CsvLayout, options: CsvOptions) -> bool:
    """A declared number still needs its decimal mark found, unless commas separate the fields."""
    declared = declared_type(name, options)
    return declared is None or (declared in NUMERIC and not options.decimal and layout.sep != ",")


def _warn_of_padding(
    block: LayoutBlock, columns: Sequence[pa.Array], syntax: CsvSyntax, result: ScanResult
) -> None:
    for at, column in enumerate(columns):
        trimmed = stripped(column)
        if len(characters(trimmed)) == len(characters(column)):
            continue
        value = column.filter(pc.not_equal(column, trimmed))[0].as_py()
        if value.strip() and not is_number(value.strip()):
            if syntax.has_unquoted_padding(block.data):
                result.warnings["padding"] = BadRowError(
                    block.line_of(at, value),
                    f"the spaces around {brief.repr(value)} are kept; pass trim=True to drop such "
                    "spaces, or trim=False to confirm",
                )
            return


def _warn_of_totals(block: LayoutBlock, result: ScanResult) -> None:
    line, cells = block.last_row()
    label = cells[0].decode() if cells else ""
    if _TOTAL.fullmatch(label) and any(is_number(cell.decode().strip()) for cell in cells):
        result.warnings["total"] = BadRowError(
            line,
            f"this looks like a row of totals, and is read as data; comment={label!r} drops it",
        )
