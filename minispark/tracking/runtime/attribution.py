"""Attributes a file or environment access to user code or to the engine, by reading the stack."""

from __future__ import annotations

import opcode
import os
import sys
from types import FrameType, ModuleType
from typing import NamedTuple

from ..code_origin import Origin, origin_of, top_level
from ..known_libraries import THREAD_COUNTERS, is_reviewed

BROADCASTS = "<broadcasts>"
"""This pseudo-module stands for the broadcast values that an executor keeps between tasks."""

# These parts of the engine never call a user's function that has an effect, so any access from
# their frames is the engine's own.
_SELF_CONTAINED = frozenset(
    """cluster columnar compat compiler gpu io ports reuse rpc shuffle tracking
    transport util""".split()  # noqa: SIM905
)
_DUCKDB_CALLER = "minispark.sql.runtime.engine"
# The executor and queries may call one, except where they use these names to do IO or keep time.
_IO_OR_TIMING = frozenset(
    ("open", "os", "time", "perf_counter", "thread_time", "monotonic", "tempfile", "shutil")
)
_IMPORTERS = frozenset(
    ("importlib._bootstrap", "_frozen_importlib", "importlib.metadata", "importlib_metadata")
)
_SOURCE_READERS = frozenset(("traceback", "warnings", "_py_warnings", "inspect"))
_WAITERS = frozenset(("threading", "queue", "concurrent", "selectors"))
_STANDARD_CACHES = frozenset(("linecache", "zoneinfo", "mimetypes", "gettext", "platform"))
_STORES = frozenset((opcode.opmap["STORE_ATTR"], opcode.opmap["STORE_SUBSCR"]))
_STORING = frozenset(("setattr", "setdefault", "update", "append"))
_WRAPPERS = f"{__package__}.wrappers"

_owners: dict[str, Origin] = {}


class Caller(NamedTuple):
    frame: FrameType | None
    """The innermost frame of the user's or of an unreviewed package, if there is one."""
    is_import: bool
    """Whether the access is part of finding a module, or of importing a standard or reviewed one.
    """
    is_incidental: bool
    """The access is part of logging or waiting, whose clock does not reach the result."""
    library_call: FrameType | None = None
    """The frame through which that code entered a reviewed library, if it did."""

    @property
    def who(self) -> str:
        who = "a task"
        if self.frame:
            code = self.frame.f_code
            who = f"{code.co_name} at {os.path.basename(code.co_filename)}:{self.frame.f_lineno}"
        if call := self.library_call:
            who += f", through {top_level(module_of(call))}'s {call.f_code.co_name},"
        return who


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def frame_owner(frame: FrameType) -> Origin:
    filename = frame.f_code.co_filename
    if (owner := _owners.get(filename)) is not None:
        return owner
    module = module_of(frame)
    if filename == "<string>":  # Generated code belongs to whoever calls it.
        return Origin.USER if module == "__main__" else Origin.PYTHON
    owner = Origin.PYTHON if module == _WRAPPERS else origin_of(filename, module)
    _owners[filename] = owner
    return owner


def find_caller(frame: FrameType | None) -> Caller | None:
    """Return the code that is responsible for an access, or None if that is the engine."""
    is_import = False
    in_package = library_call = None
    caller = frame.f_back if frame and module_of(frame) == "os" else frame
    is_incidental = caller is not None and top_level(module_of(caller)) in _WAITERS
    while frame is not None:
        owner = frame_owner(frame)
        if owner is Origin.USER:
            break
        module = module_of(frame)
        if owner is Origin.ENGINE:
            if _is_own(frame, module, is_import):
                return None
            frame = None
            break
        if owner is Origin.LIBRARY:
            # The walk goes on, because the engine may have called the package for its own ends.
            if not in_package and not is_reviewed(module):
                in_package = Caller(frame, is_import, is_incidental, library_call)
            library_call = frame
        if module in _SOURCE_READERS and not library_call:
            return None
        is_import = is_import or module in _IMPORTERS
        is_incidental = is_incidental or module == "logging"
        frame = frame.f_back
    return in_package or Caller(frame, is_import, is_incidental, library_call)


def is_sizing_threads(frame: FrameType | None) -> bool:
    """Return whether a reviewed library is looking at the machine to choose how many threads."""
    while frame is not None and frame_owner(frame) in (Origin.PYTHON, Origin.LIBRARY):
        if (top_level(module_of(frame)), frame.f_code.co_name) in THREAD_COUNTERS:
            return True
        frame = frame.f_back
    return False


def _is_own(frame: FrameType, module: str, is_import: bool) -> bool:
    part = top_level(module.removeprefix("minispark."))
    if module == _DUCKDB_CALLER:
        return True
    if part == "broadcast_file":  # The file's content is in the stage's fingerprint.
        return "loads" not in frame.f_code.co_names
    if part in ("executor", "sql"):
        return is_import or not _IO_OR_TIMING.isdisjoint(frame.f_code.co_names)
    return part in _SELF_CONTAINED


def retainers(frame: FrameType | None) -> set[str]:
    """Return the modules on the stack that could retain, for later tasks, what `frame` has read."""
    found: set[str] = set()
    while frame is not None:
        owner, module = frame_owner(frame), module_of(frame)
        if owner is Origin.USER:
            if getattr(sys.modules.get(module), "__dict__", None) is frame.f_globals:
                found.add(module)
            else:
                found |= _lasting_places(frame)
        elif owner is Origin.LIBRARY or top_level(module) in _STANDARD_CACHES:
            found.add(top_level(module))
        elif module == "tempfile":  # Its names are random, but any use of them is traced.
            return set()
        elif module in ("minispark.broadcast", "minispark.broadcast_file"):
            found.add(BROADCASTS)
        elif owner is Origin.ENGINE and module != "minispark.serialization":
            break
        frame = frame.f_back
    return found


def _lasting_places(frame: FrameType) -> set[str]:
    """Return where a script's function, which is new in each task, could store a lasting value."""
    code, scope = frame.f_code, frame.f_globals
    if "__file__" in scope and "__spec__" in scope:  # The module was loaded by its path.
        return {module_of(frame)}
    if _STORES.isdisjoint(code.co_code[::2]) and _STORING.isdisjoint(code.co_names):
        return set()
    named = [scope.get(name) for name in code.co_names]
    named += [sys.modules.get(name) for name in code.co_names]
    found = {
        module.__name__
        for module in named
        if type(module) is ModuleType
        and (
            module.__name__ == "builtins"
            or origin_of(vars(module).get("__file__") or os.__file__) is Origin.USER
        )
    }
    if "value" in code.co_names or code.co_varnames[:1] == ("self",):
        found.add(BROADCASTS)
    return found - {"__main__"}
