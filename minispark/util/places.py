"""Names a line of the user's code: `job.py:3` in a file, and `In[2]:3` in a notebook's cell.

IPython compiles each cell under a made-up file name. Only the driver can tell which cell that is
and what it holds, so it rewrites the text that executors send.
"""

from __future__ import annotations

import os
import re
import sys

_FRAME = re.compile(r'^(?P<indent>[ |]*)File "(?P<path>[^"\n]+)", line (?P<line>\d+)(.*)$', re.M)


def place(path: str, line: int) -> str:
    return f"{cell_of(path) or os.path.basename(path)}:{line}"


def cell_of(path: str) -> str | None:
    """Return the name of the cell that was compiled under this file name, if there is one."""
    get_shell = getattr(sys.modules.get("IPython"), "get_ipython", None)
    compiler = getattr(get_shell and get_shell(), "compile", None)
    name_of = getattr(compiler, "format_code_name", None)
    named = name_of and name_of(path)
    return str(named[1]) if named else None


def with_cells(text: str) -> str:
    """Name the cells in an executor's places and tracebacks, and add their source lines."""
    if "IPython" not in sys.modules:
        return text
    import linecache

    def frame(match: re.Match[str]) -> str:
        indent, path, line, rest = match.groups()
        if not (cell := cell_of(path)):
            return match[0]
        source = linecache.getline(path, int(line)).strip()
        is_shown = text[match.end() :].lstrip("\n |").startswith(source)
        return f"{indent}Cell {cell}, line {line}{rest}" + f"\n{indent}  {source}" * (not is_shown)

    text = _FRAME.sub(frame, text)
    for path in list(linecache.cache):
        if (made_up := f"{os.path.basename(path)}:") in text and (cell := cell_of(path)):
            text = text.replace(made_up, f"{cell}:")
    return text
