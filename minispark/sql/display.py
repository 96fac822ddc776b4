"""Lays out cells that are already text as the table of `show`, or as a table for a notebook.

Spark measures and cuts text in UTF-16 units, so an emoji counts as two characters.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from .types import escape_controls

Rows = Sequence[Sequence[str | None]]

_MIN_WIDTH = 3
_ELLIPSIS = "..."
# The East Asian blocks that take two columns, and everything that takes two UTF-16 units.
_WIDE = (
    "[\u1100-\u115f\u2e80-\ua4cf\uac00-\ud7a3\uf900-\ufaff\ufe10-\ufe19\ufe30-\ufe6f\uff00-\uff60"
    "\uffe0-\uffe6\U00010000-\U0010ffff]"
)


def table_text(
    names: Sequence[str], rows: Rows, truncate: int, vertical: bool, has_more: bool, shown: int
) -> str:
    """Return what `show` passes to `print`.

    Cells are cut to `truncate` characters, unless that is 0. `shown` is the number of rows that was
    asked for, which the footer gives if the DataFrame `has_more`.
    """
    header, cells = _cells(names, rows, truncate)
    if vertical and not cells:
        return "(0 rows)"
    table = _records(header, cells) if vertical else _grid(header, cells, to_right=truncate > 0)
    return table + (_footer(shown) if has_more else "")


def table_html(names: Sequence[str], rows: Rows, truncate: int, has_more: bool, shown: int) -> str:
    from html import escape

    def line(tag: str, texts: Sequence[str]) -> str:
        escaped = (escape(text, quote=False).replace('"', "&quot;") for text in texts)
        return f"<tr>{''.join(f'<{tag}>{text}</{tag}>' for text in escaped)}</tr>\n"

    header, cells = _cells(names, rows, truncate)
    body = line("th", header) + "".join(line("td", row) for row in cells)
    return f"<table border='1'>\n{body}</table>\n" + (f"{_footer(shown)}\n" if has_more else "")


def _cells(names: Sequence[str], rows: Rows, truncate: int) -> tuple[list[str], list[list[str]]]:
    cells = [
        [_cut("NULL" if cell is None else escape_controls(cell), truncate) for cell in row]
        for row in rows
    ]
    return list(map(escape_controls, names)), cells


def _cut(text: str, limit: int) -> str:
    if limit <= 0 or 2 * len(text) <= limit:
        return text
    units = text[: limit + 1].encode("utf-16-le", "surrogatepass")
    if len(units) <= 2 * limit:
        return text
    ending = _ELLIPSIS if limit > len(_ELLIPSIS) else ""
    kept = units[: 2 * (limit - len(ending))].decode("utf-16-le", "surrogatepass")
    # Java writes half of a pair as a question mark.
    return kept.encode(errors="replace").decode() + ending


def _width(text: str) -> int:
    return len(text) if text.isascii() else len(text) + len(re.findall(_WIDE, text))


def _pad(text: str, width: int, to_right: bool = False) -> str:
    padding = " " * (width - _width(text))
    return padding + text if to_right else text + padding


def _grid(header: list[str], cells: list[list[str]], to_right: bool) -> str:
    widths = [max(_MIN_WIDTH, *map(_width, column)) for column in zip(header, *cells, strict=True)]

    def line(texts: list[str]) -> str:
        padded = (_pad(text, width, to_right) for text, width in zip(texts, widths, strict=True))
        return f"|{'|'.join(padded)}|\n"

    rule = f"+{'+'.join('-' * width for width in widths)}+\n"
    return rule + line(header) + rule + "".join(map(line, cells)) + rule


def _records(header: list[str], cells: list[list[str]]) -> str:
    name_width = max([_MIN_WIDTH, *map(_width, header)])
    cell_width = max([_MIN_WIDTH, *(_width(cell) for row in cells for cell in row)])
    lines = []
    for number, row in enumerate(cells):
        lines.append(f"-RECORD {number}".ljust(name_width + cell_width + 5, "-"))
        for name, cell in zip(header, row, strict=True):
            lines.append(f" {_pad(name, name_width)} | {_pad(cell, cell_width)} ")
    return "\n".join(lines) + "\n"


def _footer(shown: int) -> str:
    return f"only showing top {shown} {'row' if shown == 1 else 'rows'}"
