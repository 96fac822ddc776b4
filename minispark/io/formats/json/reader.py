"""Reads a JSON value from each line, or a document from each file, for `jsonFile`."""

from __future__ import annotations

import json
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from ....batch import Chunk, FileRows, in_lists
from ....errors import InputError
from ....ports import ReadReport
from ....util.counted_warnings import counted
from ...filesystems.base import InputFile
from ...splits import FileRange, FileSplit
from ...streams import LookAheadReport, OpenFile
from ..framing import Framing, Place, numbered
from ..options import parse_mode
from ..partition_columns import PartitionValues, partition_values, with_partition_columns
from ..text import TextSource, TextSplit
from .syntax import JsonSyntax

_FATES = {"permissive": "read as None", "dropmalformed": "left out"}
_WAY_OUT = "correct it, or pass mode='dropmalformed' to leave it out or mode='permissive' for None"
_SYNTAX = JsonSyntax()
_brief = reprlib.Repr()
_brief.maxstring = 120


@dataclass(eq=False, kw_only=True)
class JsonSource(TextSource):
    method = "jsonFile"

    mode: str | None = None
    multi_line: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._mode, self._errors = parse_mode(self.mode, self._errors)

    @cached_property
    def _partition_values(self) -> PartitionValues:
        return partition_values(self._paths, self._files)

    def _can_cut(self, listed: InputFile) -> bool:
        return not self.multi_line and super()._can_cut(listed)

    def _split(self, pieces: Sequence[FileRange]) -> FileSplit:
        kind = DocumentSplit if self.multi_line else JsonSplit
        split = kind(pieces, self._errors, self._encoding, self._mode)
        return with_partition_columns(split, self._partition_values, _with_partition_values)


def _with_partition_values(row: Any, values: Mapping[str, Any], location: str) -> Any:
    if row is not None and not isinstance(row, dict):
        raise InputError(
            f"{location} has a line that is not a JSON object, so it cannot take the columns "
            f"{list(values)} from its folders; name those folders in the path, as with a glob"
        )
    return {**(row or {}), **values}


@dataclass(eq=False)
class JsonSplit(TextSplit):
    """Yields lists of values. Arrow's reader is not used: it pads dicts and widens ints."""

    mode: str

    def recipe(self) -> object:
        return (super().recipe(), self.mode) if self.mode == "dropmalformed" else super().recipe()

    def _read_piece(self, file: OpenFile, piece: FileRange, report: ReadReport) -> Iterator[Chunk]:
        framing, line = Framing(self.encoding, self.errors.permissive), 0
        place = framing.place(piece)
        for texts in framing.texts(file, piece, report):
            values, missing = _SYNTAX.parse_all(texts)
            bad = {at: error for at, error in missing.items() if error}
            end = min(bad) if bad and self.mode == "failfast" else len(texts)
            left_out = missing.keys() - bad if self.mode == "permissive" else missing
            kept = [at for at in range(end) if at not in left_out] if missing else range(end)
            rows = map(values.__getitem__, kept) if missing else values
            # The rows above a malformed line come first, since `take` may need no more.
            yield FileRows(rows, partial(_line_at, place, line, kept))
            if end < len(texts):
                raise _refusal(framing, file, piece, line + end, texts[end], bad[end])
            if bad:
                message = f"{place.name} has lines that are not JSON. Lines {_FATES[self.mode]}"
                report.warn(counted(message, len(bad), (piece.start, line)))
            line += len(texts)

    def read(self, report: ReadReport) -> Iterator[Chunk]:
        return FileSplit.read(self, report)


def _line_at(place: Place, first: int, kept: Sequence[int], row: int) -> str:
    return place.at(first + kept[row])


def _refusal(
    framing: Framing, file: OpenFile, piece: FileRange, line: int, text: str, error: Exception
) -> InputError:
    """Names the file's first line if that is bad too, since it shows a document best."""
    whole = FileRange(piece.file, 0, piece.file.size)
    head = next(framing.texts(file, whole, LookAheadReport()))
    first = next((at for at, text in enumerate(head) if text.strip()), 0)
    if first_error := _SYNTAX.parse_all([head[first]])[1].get(0):
        piece, line, text, error = whole, first, head[first], first_error
    return InputError(
        f"{framing.place(piece).at(line)}: {_problem(text, error)}\n"
        f"  the line was: {_brief.repr(text)}"
    )


@dataclass(eq=False)
class DocumentSplit(FileSplit):
    """Yields the items of each file's array, or else its one value."""

    encoding: str | None
    mode: str

    def _read_piece(self, file: OpenFile, piece: FileRange, report: ReadReport) -> Iterator[Chunk]:
        framing = Framing(self.encoding, self.errors.permissive, is_whole=True)
        [value], missing = _SYNTAX.parse_all(next(framing.texts(file, piece, report)))
        if error := missing.get(0):
            if self.mode == "failfast":
                is_lines = getattr(error, "msg", None) == "Extra data"
                raise InputError(
                    f"{file.location}, line {getattr(error, 'lineno', 1)}: this is not one JSON "
                    f"document ({error}); "
                    + ("for a value on each line, leave out multiLine" if is_lines else _WAY_OUT)
                )
            report.warn(f"{file.location} is not one JSON document, and is {_FATES[self.mode]}")
        if missing and not (error and self.mode == "permissive"):
            return
        first = 1
        for rows in in_lists(value if isinstance(value, list) else [value]):
            yield FileRows(rows, partial(numbered, file.location, "item", first))
            first += len(rows)


def _problem(line: str, error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "this line is nested too deeply to be read as JSON"
    if not isinstance(error, json.JSONDecodeError):
        return f"this line cannot be read as JSON ({error})"
    problem = f"this line is not JSON ({error.msg}: column {error.colno})"
    bare = line.strip()
    if bare.startswith(("//", "#", "/*", "```")):
        return f"{problem}; JSON has no comments or code fences, so delete the line"
    if bare.endswith(("[", "{", ",")) or bare.startswith("[{"):
        return (
            f"{problem}; jsonFile needs one whole value on each line, with no comma after it. For "
            "one array or object over many lines, pass multiLine=True, or parse the text that "
            "wholeTextFiles gives"
        )
    return f"{problem}; {_WAY_OUT}"
