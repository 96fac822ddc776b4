"""Traces what tasks read from the file system, and what they change in it."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

from ...sparkfiles import SparkFiles
from .. import content
from ..code_origin import Origin, origin_of
from ..probes import SPECIAL, Fact, portable, probe
from .attribution import frame_owner, module_of, retainers
from .trace import CLOCK, RANDOM, Trace, text_of
from .wrappers import wrap

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_HARMLESS = frozenset(("/dev/null", "/dev/stdout", "/dev/stderr"))
_LIVE = ("/proc/", "/sys/", "/dev/")
_CHANGES = {
    "os.remove": 1, "os.rmdir": 1, "os.mkdir": 1, "os.truncate": 1, "os.chmod": 1, "os.chown": 1,
    "os.utime": 1, "os.setxattr": 1, "os.removexattr": 1, "os.rename": 2, "os.link": 2,
    "os.symlink": 2, "shutil.rmtree": 1,
}  # fmt: skip
"""These audit events change files. The number says how many of their arguments are paths."""
# These functions use only a part of what `stat` gives, so touching the file does not affect them.
_NARROW = dict.fromkeys(
    ("exists", "lexists", "isfile", "isdir", "islink", "is_file", "is_dir", "is_symlink"), "entry"
) | {"realpath": "entry", "_joinrealpath": "entry", "resolve": "entry", "getsize": "size"}
_PATH_MODULES = ("genericpath", "posixpath", "pathlib")
_RELAYS = frozenset(("stat", "lstat", "_stat"))
_STABLE_NANOSECONDS = 50_000_000
_SQL_CLOCKS = frozenset(
    ("current_date", "current_time", "current_timestamp", "date", "time", "datetime", "julianday",
     "strftime", "unixepoch")
)  # fmt: skip


class FileTracer:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.opened: set[str] = set()
        """The paths that this task has opened for reading."""
        self._asked: set[tuple[str, object]] = set()
        self._written: dict[str, tuple[str, set[str]]] = {}
        self._digests: dict[str, tuple[object, bytes]] = {}
        self._mover: str | None = None
        for name in ("stat", "lstat"):
            wrap(os, name, self._stat)
        wrap(os, "access", partial(self._ask, "access"))
        wrap(os, "readlink", partial(self._ask, "entry"))
        for name in ("getcwd", "getcwdb"):
            wrap(os, name, lambda frame, *_: self._read("cwd", "", frame))
        globber: Any = getattr(sys.modules.get("glob"), "_StringGlobber", None)
        if hasattr(globber, "lstat"):
            globber.lstat = os.lstat

    def handlers(self) -> dict[str, Callable[[FrameType, tuple[Any, ...]], None]]:
        return {
            "open": self._open,
            "os.listdir": lambda frame, given: self._list("listing", given[0], frame),
            "os.scandir": self._scan,
            "os.chdir": self._move,
            "sqlite3.connect": self._connect,
            **{event: partial(self._change, paths) for event, paths in _CHANGES.items()},
        }

    def begin(self) -> None:
        self.opened.clear()
        self._asked.clear()
        self._written.clear()
        if self._mover:
            self._trace.finding("changes the working directory", self._mover)

    def end(self) -> list[Fact]:
        """Return the facts that concern only the files which this task itself wrote."""
        if not self._written:
            return []
        self._note_open_files()
        made = set()
        for path in self._written:
            while path not in made:
                made.add(path)
                path = os.path.dirname(path)
        facts = self._trace.task.facts
        passing = [fact for fact in facts if fact[1] and _absolute(fact[1]) in made]
        # A file that the task made, read back and left may be a cache that a module retains.
        return [f for f in passing if f[0] != "file" or not self._may_be_kept(_absolute(f[1]))]

    def _may_be_kept(self, path: str) -> bool:
        return path in self._written and bool(self._written[path][1]) and os.path.isfile(path)

    def _note_open_files(self) -> None:
        """Report files that stay open, since later tasks could write to them unseen."""
        held = {path: note for path, note in self._written.items() if note[1]}
        still_open = set()
        for descriptor in os.listdir("/dev/fd") if held else ():
            with contextlib.suppress(OSError):
                still_open.add(os.fstat(int(descriptor))[1:3])
        for path, (who, kept_by) in held.items():
            with contextlib.suppress(OSError, ValueError):
                if os.stat(path)[1:3] in still_open:
                    self._trace.finding("keeps a file open for writing", who, kept_by)

    def _open(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        path, _, flags = arguments
        if flags & _WRITING:
            self._write(path, frame)
        elif self._read("file", path, frame) and type(path) is str:
            self.opened.add(path)

    def _scan(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        # The caller can ask the entries for their status, which cannot be traced.
        is_plain = frame_owner(frame) is Origin.PYTHON
        self._list("listing" if is_plain else "survey", arguments[0], frame)

    def _list(self, kind: str, path: Any, frame: FrameType) -> None:
        if isinstance(path, int):
            self._by_descriptor(frame)
        else:
            self._read(kind, "." if path is None else path, frame)

    def _by_descriptor(self, frame: FrameType) -> None:
        if (found := self._trace.find_caller(frame)) and not found.is_import:
            self._trace.finding("finds files through a folder's descriptor", found.who)

    def _stat(self, frame: FrameType, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        if module_of(frame) == "importlib._bootstrap_external":
            return  # An import is traced as a whole, and the stack is deep during one.
        caller = frame
        while (name := caller.f_code.co_name) in _RELAYS and caller.f_back:
            caller = caller.f_back
        is_narrow = name in _NARROW and module_of(caller).startswith(_PATH_MODULES)
        self._ask(_NARROW[name] if is_narrow else "status", frame, arguments, options)

    def _ask(
        self, kind: str, frame: FrameType, arguments: tuple[Any, ...], options: dict[str, Any]
    ) -> None:
        if options.get("dir_fd") is not None:
            self._by_descriptor(frame)
        else:
            self._read(kind, arguments[0] if arguments else options.get("path"), frame)

    def _read(self, kind: str, given: Any, frame: FrameType) -> bool:
        """Record a read. Return True if this task need not report the same read again."""
        path = given if type(given) is str else text_of(given)
        if (kind, path) in self._asked:
            return True
        if path is None or path in _HARMLESS or (found := self._trace.find_caller(frame)) is None:
            return False
        is_live = (path + "/").startswith(_LIVE) and not path.startswith("/dev/shm/")
        if found.is_import and (is_live or kind != "file" or not _is_setting(path, frame)):
            return False
        value = SPECIAL if is_live else probe(kind, path, self._digest)
        if value == SPECIAL:
            if os.path.isdir(path) and not is_live:
                self._by_descriptor(frame)
            else:
                self._trace.effect(f"reads {path}, which is not an ordinary file", frame)
            return False
        self._trace.fact((kind, portable(path, SparkFiles._root)), value, frame)
        self._asked.add((kind, path))
        return True

    def _digest(self, path: str) -> bytes:
        status = os.stat(path)
        stamp = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if (known := self._digests.get(path)) and known[0] == stamp:
            return known[1]
        is_stable = time.time_ns() - status.st_ctime_ns > _STABLE_NANOSECONDS
        value = content.digest_file(path)
        if is_stable:
            self._digests[path] = stamp, value
        return value

    def _change(self, paths: int, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        for path in arguments[:paths]:
            self._write(path, frame)

    def _write(self, given: Any, frame: FrameType) -> None:
        path = text_of(given)
        if path is None or path in _HARMLESS:
            return
        found = self._trace.find_caller(frame)
        if found and not found.is_import and (whole := _absolute(path)) not in self._written:
            self._written[whole] = found.who, retainers(frame)
            if len(self._written) == 1:
                self._trace.finding(f"writes to {os.path.basename(path) or path}", found.who)

    def _move(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        """Record a change of directory, which lasts until the engine sets it for the next stage."""
        found = self._trace.find_caller(frame)
        self._mover = found.who if found else None
        if found:
            self._trace.finding("changes the working directory", found.who)

    def _connect(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        path = text_of(arguments[0]) or ":memory:"
        if path.startswith("file:"):
            from urllib.parse import unquote, urlsplit

            uri = urlsplit(path)
            path = ":memory:" if "mode=memory" in uri.query else unquote(uri.path)
        if path != ":memory:":
            self._read("database", path, frame)

    def watch_sql(self, sqlite: Any) -> None:
        """Trace SQLite, because SQL can reach the clock and other files without going through
        Python.
        """
        writes = (sqlite.SQLITE_INSERT, sqlite.SQLITE_UPDATE, sqlite.SQLITE_DELETE)

        def authorise(path: str, action: int, first: Any, second: Any, *_: Any) -> Any:
            frame = sys._getframe(1)
            if action == sqlite.SQLITE_ATTACH:
                self._trace.effect("attaches a database", frame)
            elif action == sqlite.SQLITE_FUNCTION and second.lower() in _SQL_CLOCKS:
                self._trace.effect(f"uses SQL's {second}, which perhaps {CLOCK}", frame)
            elif action == sqlite.SQLITE_FUNCTION and second.lower().startswith("random"):
                self._trace.effect(RANDOM, frame)
            elif action in writes and path and not first.startswith("sqlite_"):
                self._write(path, frame)
            return sqlite.SQLITE_OK

        def connected(frame: FrameType, arguments: tuple[Any, ...], connection: Any) -> None:
            if isinstance(connection, sqlite.Connection) and self._trace.find_caller(frame):
                path = text_of(arguments[0]) if arguments else "a database"
                in_memory = not path or ":memory:" in path or "mode=memory" in path
                connection.set_authorizer(partial(authorise, "" if in_memory else path or ""))

        wrap(sqlite, "connect", after=connected)


def _is_setting(path: str, frame: FrameType) -> bool:
    """Return whether a file that is read during an import is the user's data, and not code."""
    return "importlib" not in module_of(frame) and (
        module_of(frame) != "zipimport" and origin_of(path) is Origin.USER
    )


def _absolute(path: str) -> str:
    try:
        return os.path.abspath(path)
    except OSError:  # The working directory is gone.
        return path
