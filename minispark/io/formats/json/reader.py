"""Reads a JSON value from each line, or a document from each file, for `jsonFile`."""

from __future__ import annotations

import json
import os
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ....batch import Chunk, in_lists
from ....errors import InputError
from ....ports import ReadReport
from ....util.counted_warnings import counted
from ...decoding import to_utf8
from ...filesystems.base import InputFile
from ...splits import FileRange, FileSplit
from ...streams import LookAheadReport, OpenFile
from ..options import parse_mode
from ..partition_columns import PartitionValues, partition_values, with_partition_columns
from ..text import TextSource, TextSplit

_FATES = {"permissive": "read as None", "dropmalformed": "left out"}
_WAY_OUT = "correct it, or pass mode='dropmalformed' to leave it out or mode='permissive' for None"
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

    def read(self, report: ReadReport) -> Iterator[Chunk]:
        for piece in self.pieces:
            lines_read = 0
            for run in self._runs(piece, report):
                text = run.decode()
                count = text.count("\n")
                if (values := _parse_together(text, count)) is None:
                    yield from self._parse_apart(text, piece, lines_read, report)
                else:
                    yield values
                lines_read += count

    def _parse_apart(
        self, text: str, piece: FileRange, lines_read: int, report: ReadReport
    ) -> Iterator[list[Any]]:
        """Parses line by line, to skip blank lines and to find malformed ones."""
        values, malformed = [], 0
        for number, line in enumerate(text.split("\n"), lines_read + 1):
            try:
                if line and not line.isspace():
                    values.append(json.loads(line))
            except (ValueError, RecursionError) as error:
                if self.mode == "failfast":
                    yield values  # `take` may need no more than these.
                    raise self._refusal(piece, number, line, error) from None
                values += [None] * (self.mode == "permissive")
                malformed += 1
        if malformed:
            message = (
                f"{piece.file.location} has lines that are not JSON. Lines {_FATES[self.mode]}"
            )
            report.warn(counted(message, malformed, (piece.start, lines_read)))
        yield values

    def _refusal(self, piece: FileRange, number: int, line: str, error: Exception) -> InputError:
        """Names the file's first line if that is bad too, since it shows a document best."""
        runs = self._runs(FileRange(piece.file, 0, piece.file.size), LookAheadReport())
        head = next(runs).decode()
        first = head.lstrip().partition("\n")[0] or "null"
        try:
            json.loads(first)
        except (ValueError, RecursionError) as first_error:
            number = head.count("\n", 0, len(head) - len(head.lstrip())) + 1
            line, error = first, first_error
        else:
            if piece.start:  # Only the earlier bytes of the file tell the number of the line.
                earlier = self._runs(FileRange(piece.file, 0, piece.start), LookAheadReport())
                number += sum(run.count(b"\n") for run in earlier)
        return InputError(
            f"{piece.file.location}, line {number}: {_problem(line, error)}\n"
            f"  the line was: {_brief.repr(line)}"
        )


@dataclass(eq=False)
class DocumentSplit(FileSplit):
    """Yields the items of each file's array, or else its one value."""

    encoding: str | None
    mode: str

    def _read_piece(self, file: OpenFile, piece: FileRange, report: ReadReport) -> Iterator[Chunk]:
        text = b"".join(to_utf8(file, self.encoding, self.errors.permissive, report)).decode()
        try:
            value = json.loads(text) if text.strip() else []
        except (ValueError, RecursionError) as error:
            if self.mode == "failfast":
                is_lines = getattr(error, "msg", None) == "Extra data"
                raise InputError(
                    f"{file.location}, line {getattr(error, 'lineno', 1)}: this is not one JSON "
                    f"document ({error}); "
                    + ("for a value on each line, leave out multiLine" if is_lines else _WAY_OUT)
                ) from None
            report.warn(f"{file.location} is not one JSON document, and is {_FATES[self.mode]}")
            value = [None] * (self.mode == "permissive")
        yield from in_lists(value if isinstance(value, list) else [value])


def _parse_together(text: str, count: int) -> list[Any] | None:
    """Parses all the lines as one array, which takes half the time and shares the keys' strings.

    A random marker follows each line. If the markers come back at every second place of the array,
    each line held exactly one value. Otherwise the result is None.
    """
    marker = int.from_bytes(os.urandom(7))
    with suppress(ValueError, RecursionError):
        items: list[Any] = json.loads("[" + text.replace("\n", f"\n,{marker},")[:-1] + "]")
        if items[1::2] == [marker] * count and len(items) == 2 * count:
            return items[::2]
    return None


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
