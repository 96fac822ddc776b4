"""Runs a user's script in this process, as `python SCRIPT` would."""

from __future__ import annotations

import builtins
import os
import sys
import types
from collections.abc import Sequence

from ..compat import install_as_pyspark
from ..events import job_folder, program_end
from ..tracebacks import shorten_uncaught

_INTERRUPTED = 130


def run_script(script: str, arguments: Sequence[str], py_files: Sequence[str]) -> None:
    path = os.path.abspath(script)
    # Scripts import from --py-files before they start the context that distributes them.
    roots = [os.path.abspath(file.removeprefix("file://")) for file in py_files]
    roots = [os.path.dirname(root) if root.endswith(".py") else root for root in roots]
    launcher_entries = 0 if sys.flags.safe_path else 1
    sys.path[:launcher_entries] = [os.path.dirname(os.path.realpath(path)), *roots]
    sys.argv = [script, *arguments]
    install_as_pyspark()
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main).update(__file__=path, __builtins__=builtins)
    shorten_uncaught()
    try:
        with open(path, "rb") as source:
            code = compile(source.read(), path, "exec", dont_inherit=True)
        exec(code, vars(main))
    except SystemExit as error:
        program_end.note(error)
        job_folder.record_error(error)
        raise
    except (Exception, KeyboardInterrupt) as error:
        program_end.note(error)
        job_folder.record_error(error)
        assert error.__traceback__
        error.__traceback__ = error.__traceback__.tb_next  # The first frame is this function's.
        sys.excepthook(type(error), error, error.__traceback__)
        sys.exit(_INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1)
    program_end.note(None)
