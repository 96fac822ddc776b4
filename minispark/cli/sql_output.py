"""Prints the results of `minispark sql`: as a table, as CSV or as JSON lines."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..sql.dataframe import DataFrame

FORMATS = ("table", "csv", "json")
_ASSIGNMENT = re.compile(r"set\s+(time\s+zone\b|[^=]*=)", re.IGNORECASE)
_NEEDS_QUOTES = re.compile(r'[",\r\n]|\A\Z')
# Spark's own defaults would drop the nulls and the microseconds.
_JSON_OPTIONS = {
    "ignoreNullFields": "false",
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}


@dataclass(frozen=True)
class Printer:
    format: str
    rows: int
    truncate: int

    def print(self, statement: str, result: DataFrame) -> None:
        # SET answers with what it was given, which would spoil a script's CSV.
        if not result.columns or _ASSIGNMENT.match(statement):
            return
        if self.format == "csv":
            _print_csv(result)
        elif self.format == "json":
            _print_json(result)
        elif statement.lower().startswith("explain"):
            print(result.collect()[0][0])
        else:
            result.show(self.rows, self.truncate)
        sys.stdout.flush()


def _print_csv(result: DataFrame) -> None:
    from ..sql.presentation import all_cells

    rows = all_cells(result.sparkSession, result._plan)
    first = next(rows, None)  # A query that fails at once must not leave a header behind.
    sys.stdout.write(_csv_line(result.columns) + ("" if first is None else _csv_line(first)))
    sys.stdout.writelines(map(_csv_line, rows))


def _csv_line(cells: Iterable[str | None]) -> str:
    """A null is an empty field, and an empty string is two quotes."""
    return ",".join("" if cell is None else _csv_field(cell) for cell in cells) + "\n"


def _csv_field(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _print_json(result: DataFrame) -> None:
    from ..sql.functions import struct, to_json

    for (line,) in result.select(to_json(struct("*"), _JSON_OPTIONS)).toLocalIterator():
        print(line)
