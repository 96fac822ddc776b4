"""Describes a task's error in the user's terms: their function, their file, their record."""

from __future__ import annotations

import contextlib
import errno
import os
import reprlib
import traceback
from itertools import islice
from typing import Any

from ..batch import origin_of, rows_of
from ..errors import MinisparkError
from ..rpc import Message
from ..serialization import describe, dumps_rows, is_ours
from . import interpreter
from .rebatch import Buffered
from .task import Cursor, RowOrigin, Task

_MAX_MESSAGE_CHARACTERS = 20_000
_PAIR_READERS = ("as_pair", "as_tuple_if_pair", "key_of", "value_of")
_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 300
_brief.maxlist = _brief.maxtuple = _brief.maxdict = 20


class ResultTooLarge(MinisparkError):
    """A result is over its limit. Another attempt would fail alike, so there is none."""


def report(error: BaseException, task: Task) -> Message:
    frames = list(traceback.walk_tb(error.__traceback__))
    if isinstance(error.__cause__, StopIteration) and is_ours(frames[-1][0].f_code.co_filename):
        error = error.__cause__
        frames += traceback.walk_tb(error.__traceback__)
    lines = [_headline(error, task)]
    try:
        lines += _context(error, task, frames)
    except Exception:  # The user's own __repr__ may be what is broken.
        lines.append(f"  in partition {task.partition}")
    theirs = [frame for frame in frames if not is_ours(frame[0].f_code.co_filename)]
    if theirs and not _is_the_engines(error, frames):
        described = traceback.TracebackException.from_exception(error)
        described.stack = traceback.StackSummary.extract(theirs)
        lines += ["", "".join(described.format()).rstrip()[-_MAX_MESSAGE_CHARACTERS:]]
    pickled = None
    with contextlib.suppress(Exception):
        pickled = dumps_rows(error) if isinstance(error, Exception) else None
    retry = not isinstance(error, ResultTooLarge)
    return {"text": "\n".join(lines), "exception": pickled, "retry": retry}


def _headline(error: BaseException, task: Task) -> str:
    try:
        detail = str(error)[:_MAX_MESSAGE_CHARACTERS]
    except Exception:
        detail = ""
    if isinstance(error, ResultTooLarge):
        return detail
    is_full = isinstance(error, OSError) and error.errno in (
        errno.ENOSPC,
        errno.EDQUOT,
        errno.EFBIG,
    )
    innermost = traceback.extract_tb(error.__traceback__)[-1].filename
    if is_full and is_ours(innermost) and not isinstance(error, MinisparkError):
        scratch = os.path.dirname(os.path.dirname(task.folder))
        detail += f" (shuffle and spill files go to {scratch}; free space there, or set local_dir)"
    return f"{type(error).__name__}: {detail}" if detail else type(error).__name__


def _is_the_engines(error: BaseException, frames: list[Any]) -> bool:
    return isinstance(error, MinisparkError | OSError) and is_ours(frames[-1][0].f_code.co_filename)


def _context(error: BaseException, task: Task, frames: list[Any]) -> list[str]:
    # The user's function is the first frame after the engine's last.
    last_ours = max(i for i, (frame, _) in enumerate(frames) if is_ours(frame.f_code.co_filename))
    running = interpreter.position(*frames[last_ours])
    if running is None and _is_the_engines(error, frames):
        return [f"  in partition {task.partition}"]
    where = []
    if last_ours + 1 < len(frames) and (not running or hasattr(running[0].function, "__code__")):
        frame, line = frames[last_ours + 1]
        code = frame.f_code
        where.append(f"in {code.co_name} at {os.path.basename(code.co_filename)}:{line}")
    elif running:
        step = running[0]
        name = describe(step.function)
        where.append(f"in {name}" if " at " in name else f"in {name}, used at {step.site}")
    elif task.site:  # No function raised it, and the action may be far from the operation.
        where.append(f"in the stage that ends at {task.site}")
    found = _record(task.cursor) if task.cursor else None
    if found and found[1]:
        where.append(f"reading {_short_path(found[1])}")
    partition = f"partition {task.partition}"
    lines = [f"  {', '.join(where)} ({partition})" if where else f"  in {partition}"]
    if found:
        label = "the last record read" if task.reads_ahead else "the record"
        lines.append(f"  {label} was: {_brief.repr(found[0])}")
    if running and not (found and _brief.repr(found[0]) == _brief.repr(running[1])):
        lines.append(f"  the function was given: {_brief.repr(running[1])}")
    if last_ours + 1 == len(frames) and not running:
        lines += _advice(error, frames[-1][0].f_code.co_name)
    return lines


def _advice(error: BaseException, raised_in: str) -> list[str]:
    """Suggests a remedy for an error that the engine's own code raised at a row."""
    if isinstance(error, TypeError) and "unhashable" in str(error):
        return ["  keys must be hashable; make a tuple of a list, and a frozenset of a set"]
    is_unpacking = "unpack" in str(error) or raised_in in _PAIR_READERS
    if isinstance(error, TypeError | ValueError | LookupError) and is_unpacking:
        return ["  this operation needs each row to be a (key, value) pair"]
    return []


def _record(cursor: Cursor) -> tuple[Any, str | None] | None:
    """Returns the input row that the Python lane had reached, and its file."""
    state = cursor.rows.__reduce__()
    if len(state) < 3 or not state[2]:  # The iterator has ended, or has not begun.
        return None
    taken: Any = state[2]
    return _source_of(cursor.row_origin, taken)


def _source_of(row_origin: RowOrigin, taken: int) -> tuple[Any, str | None]:
    source, index = row_origin.source, row_origin.first
    rows = list(rows_of(source))
    # The steps that were compiled have no side effects, so they can run again to find the row.
    compiled_part = interpreter.fuse(row_origin.steps)
    while (taken := taken - len(list(islice(compiled_part([rows[index]]), taken)))) > 0:
        index += 1
    if isinstance(source, Buffered) and (earlier := source.made_from(index)):
        return _source_of(*earlier)
    return rows[index], origin_of(source, index)


def _short_path(path: str) -> str:
    return path.removeprefix(os.getcwd() + os.sep)
