"""The folder in which a driver on a cluster leaves its event log and error for its launcher."""

from __future__ import annotations

import contextlib
import os
import traceback

VARIABLE = "_MINISPARK_JOB_FOLDER"
ERROR_FILE = "error"
_LONGEST_ERROR = 500


def path() -> str | None:
    return os.environ.get(VARIABLE)


def link(log: str) -> None:
    """Show the launcher a log that the program keeps in a folder of its own."""
    if folder := path():
        with contextlib.suppress(OSError):  # It may be in that folder already.
            os.symlink(log, os.path.join(folder, os.path.basename(log)))


def record_error(error: BaseException) -> None:
    """Leave the first line of the error that ends the program. A bare status says nothing more."""
    folder = path()
    if not folder or (isinstance(error, SystemExit) and isinstance(error.code, int | None)):
        return
    # A SyntaxError begins with indented lines that show the source.
    lines = "".join(traceback.format_exception_only(error)).splitlines()
    line = next(line for line in lines if not line.startswith(" "))
    line = line.removeprefix(f"{type(error).__module__}.")[:_LONGEST_ERROR]
    with contextlib.suppress(OSError), open(os.path.join(folder, ERROR_FILE), "wb") as file:
        file.write(line.encode(errors="backslashreplace"))
