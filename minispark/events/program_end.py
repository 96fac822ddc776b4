"""Finds out how the program ends, which Python does not tell the functions that run at exit.

`minispark submit` runs the script, and so sees its end. Under `python SCRIPT`, an uncaught error is
in `sys.last_value`, but a SystemExit leaves no trace. From Python 3.12 on, `sys.monitoring` reports
it. Before that, only a wrapper of `sys.exit` can.
"""

from __future__ import annotations

import functools
import opcode
import sys
import threading
from types import CodeType, FrameType
from typing import Any, NoReturn

_FREE_MONITORING_IDS = 3, 4


class UnknownExit(SystemExit):
    """The program ended with a SystemExit whose status was not seen."""


class _Ending:
    is_noted = False
    error: BaseException | None = None
    outermost: FrameType | None = None
    last_exit: tuple[SystemExit, int] | None = None
    """A SystemExit that may yet be caught, and the outermost frame's instruction at that time."""


def note(error: BaseException | None) -> None:
    """Record the program's end, for a caller that sees it."""
    _Ending.is_noted, _Ending.error = True, error


def note_exit_under_way(error: SystemExit) -> None:
    frame, first = _Ending.outermost, error.__traceback__
    if frame and threading.current_thread() is threading.main_thread():
        at = first.tb_lasti if first and first.tb_frame is frame else frame.f_lasti
        _Ending.last_exit = SystemExit(error.code), at


def is_interactive() -> bool:
    """At a prompt or in a notebook, an error ends nothing."""
    return hasattr(sys, "ps1")


def watch() -> None:
    """Begin to look out for a SystemExit. Only a program with a log or a live page calls this."""
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    if _Ending.outermost or is_interactive() or frame is None:
        return
    while frame.f_back:
        frame = frame.f_back
    _Ending.outermost = outermost = frame
    if sys.version_info >= (3, 12):

        def on_unwind(code: CodeType, offset: int, error: BaseException) -> None:
            if code is outermost.f_code and sys._getframe(1) is outermost:
                note(error)

        monitoring = sys.monitoring
        for tool in [id for id in _FREE_MONITORING_IDS if not monitoring.get_tool(id)][:1]:
            monitoring.use_tool_id(tool, "minispark")
            monitoring.register_callback(tool, monitoring.events.PY_UNWIND, on_unwind)
            monitoring.set_events(tool, monitoring.events.PY_UNWIND)
    else:
        real_exit = sys.exit

        @functools.wraps(real_exit)
        def exit(status: Any = None, /) -> NoReturn:
            note_exit_under_way(SystemExit(status))
            real_exit(status)

        sys.exit = exit


def error_at_exit() -> BaseException | None:
    """Return the exception that has ended the program, if any. Call this only at exit."""
    frame = _Ending.outermost
    if _Ending.is_noted or frame is None:
        return _Ending.error
    operation, argument = frame.f_code.co_code[frame.f_lasti :][:2]
    name = opcode.opname[operation]
    if name.startswith("RETURN_"):
        return None
    # An exception has left the frame either from where it arose, or by being raised again.
    is_raised_again = name == "RERAISE" or (name == "RAISE_VARARGS" and not argument)
    error: BaseException | None = getattr(sys, "last_value", None)
    first = getattr(error, "__traceback__", None)
    suspects = [(error, first.tb_lasti)] if first and first.tb_frame is frame else []
    suspects += [_Ending.last_exit] if _Ending.last_exit else []
    found = (error for error, at in suspects if at == frame.f_lasti or is_raised_again)
    return next(found, UnknownExit())
