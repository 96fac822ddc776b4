"""Keeps what a sample run saves, writes, moves and deletes from the user's files.

A *covered* path stands for its twin in the run's private folder, to the engine and to Python's own
file functions alike. A save covers its target. Any other change to something that was there before
covers it with a link to the original, and a link gives way to a copy before anything goes through
it. The script thus sees what it would have seen, and the real files stay as they were.

What is new is really made, so that programs and compiled libraries find it, and `undo` removes it.
"""

from __future__ import annotations

import builtins
import contextlib
import io
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from functools import partial, wraps
from typing import Any

from ..files.paths import is_remote
from . import records
from .records import Covered, Created

_LOG = "paths"
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# The real ones, which `install` replaces.
_stat, _lstat, _listdir, _real_replace = os.stat, os.lstat, os.listdir, os.replace
_symlink, _readlink, _unlink, _mkdir = os.symlink, os.readlink, os.unlink, os.mkdir
_covered: set[str] = set()
_created: set[str] = set()
_log_bytes = 0


def install() -> None:
    sys.dont_write_bytecode = True
    for name in ("stat", "lstat", "access", "readlink", "listxattr", "chdir"):
        _replace(os, name, partial(_at_path, _redirected))
    for name in ("chmod", "chown", "utime", "truncate", "setxattr"):
        _replace(os, name, partial(_at_path, _writable))
    for name in ("remove", "unlink", "rmdir"):
        _replace(os, name, partial(_at_path, _removable))
    _replace(shutil, "rmtree", partial(_at_path, _removable))
    _replace(os, "mkdir", partial(_at_path, _makeable))
    _replace(os, "symlink", _link)
    _replace(os, "link", _link)
    _replace(os, "rename", _rename)
    _replace(os, "replace", _rename)
    _replace(os, "open", _open_descriptor)
    _replace(os, "listdir", _list)
    _replace(os, "scandir", _scan)
    _replace(builtins, "open", _open)
    io.open = builtins.open
    with contextlib.suppress(ImportError):
        import sqlite3

        _replace(sqlite3, "connect", _connect)


def cover(location: str) -> str:
    """Gives the twin, which is not there yet. Folders above that do not exist go with it."""
    if not is_covered(location):
        top = location
        while not is_remote(top) and not _exists(os.path.dirname(top)):
            top = os.path.dirname(top)
        os.makedirs(os.path.dirname(twin(top)), exist_ok=True)
        records.write(Covered(top), _LOG)
    _unlink_folders(os.path.dirname(twin(location)))
    return twin(location)


def twin(location: str) -> str:
    place = "remote/" + location.partition("://")[2] if is_remote(location) else "local" + location
    return os.path.join(records.folder(), place)


def is_covered(location: str) -> bool:
    _refresh()
    return _is_within(location, _covered)


def really_exists(location: str) -> bool:
    return not is_remote(location) and not is_covered(location) and _exists(location)


def undo(trial: str) -> tuple[list[str], list[str]]:
    """Remove what a run has made. Gives all that it changed, and the folders that stay."""
    log = list(records.read(trial, _LOG))
    made = sorted({r.path for r in log if isinstance(r, Created) and os.path.lexists(r.path)})
    for path in reversed(made):
        with contextlib.suppress(OSError):
            (os.rmdir if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink)(path)
    changed = {*made, *(record.path for record in log if isinstance(record, Covered))}
    outermost = (path for path in changed if not _is_within(os.path.dirname(path), changed))
    return sorted(outermost), list(filter(os.path.lexists, made))


def _refresh() -> None:
    """Learn what the run's processes have covered and made since the last look."""
    global _log_bytes
    with contextlib.suppress(FileNotFoundError):
        if (size := _stat(os.path.join(records.folder(), _LOG)).st_size) > _log_bytes:
            for record in records.read(records.folder(), _LOG, _log_bytes):
                assert isinstance(record, Covered | Created)
                (_covered if isinstance(record, Covered) else _created).add(record.path)
            _log_bytes = size


def _exists(path: str) -> bool:
    try:
        _lstat(path)
    except (OSError, ValueError):
        return False
    return True


def _is_within(location: str, folders: set[str]) -> bool:
    while folders and location:
        if location in folders:
            return True
        location = location.rpartition("/")[0]
    return False


def _location(path: Any, folder_descriptor: int | None = None) -> str | None:
    """None for what is left alone: descriptors, paths relative to one, and the system's files."""
    try:
        location = os.path.abspath(os.fsdecode(path))
    except (TypeError, OSError):
        return None
    if not path or folder_descriptor is not None:
        return None
    if location.startswith(twin("/")) and is_covered(original := location.removeprefix(twin(""))):
        return original  # As when it has been listed, or is the current folder.
    is_system = location.startswith(("/proc/", "/dev/")) and not location.startswith("/dev/shm/")
    return None if is_system or _is_within(location, {records.folder()}) else location


def _is_the_runs(location: str) -> bool:
    """It made it, and so may really change it."""
    _refresh()
    holds_covered = any(path.startswith(location + os.sep) for path in _covered)
    return _is_within(location, _created) and not holds_covered and not is_covered(location)


def _mirror(location: str) -> str:
    """Cover it with links to what it holds, and give the twin."""
    if not is_covered(location):
        if _exists(twin(location)):  # The folder of other twins.
            for name in _listdir(location):
                _mirror(os.path.join(location, name))
        elif _exists(location):
            os.makedirs(os.path.dirname(twin(location)), exist_ok=True)
            with contextlib.suppress(FileExistsError):
                _symlink(location, twin(location))
    return cover(location)


def _unlink_folders(folder: str) -> None:
    """Turn each link on the way to this twin into a folder of links."""
    if folder != records.folder():
        _unlink_folders(os.path.dirname(folder))
        if _exists(folder) and stat.S_ISLNK(_lstat(folder).st_mode) and os.path.isdir(folder):
            original = os.path.join(os.path.dirname(folder), _readlink(folder))
            _unlink(folder)
            _mkdir(folder)
            for name in _listdir(original):
                _symlink(os.path.join(original, name), os.path.join(folder, name))


def _redirected(location: str) -> str:
    return twin(location) if is_covered(location) else location


def _makeable(location: str) -> str:
    if is_covered(location):
        return cover(location)
    if not _exists(location):
        records.write(Created(location), _LOG)
    return location


def _writable(location: str, keeps_content: bool = True) -> str:
    if not os.path.isfile(location):
        return _makeable(location)
    if _is_the_runs(location) and not os.path.islink(location):
        return location
    path = _mirror(location)
    if stat.S_ISLNK(_lstat(path).st_mode):
        copy = os.path.join(records.folder(), f"copy-{os.urandom(8).hex()}")
        shutil.copyfile(path if keeps_content else os.devnull, copy)
        shutil.copymode(path, copy)
        _real_replace(copy, path)
    return path


def _removable(location: str) -> str:
    if _is_the_runs(location) or not os.path.lexists(location):
        return _redirected(location)
    return _as_it_is(_mirror(location))


def _as_it_is(path: str) -> str:
    """Make a twin that stands for a folder be one, so that it is removed and replaced as one."""
    with contextlib.suppress(OSError):
        if stat.S_ISDIR(_lstat(_readlink(path)).st_mode):
            _unlink_folders(path)
    return path


def _replace(module: Any, name: str, wrapper: Callable[..., Any]) -> None:
    if not (real := getattr(module, name, None)):
        return

    @wraps(real)
    def replacement(*arguments: Any, **options: Any) -> Any:
        return wrapper(real, *arguments, **options)

    # So that a function which uses it is pickled with its name, as before.
    replacement.__module__, replacement.__qualname__ = module.__name__, name
    setattr(module, name, replacement)
    for abilities in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if real in abilities:
            abilities.add(replacement)


def _moved(place: Callable[[str], str], path: Any, folder_descriptor: int | None = None) -> Any:
    """The path as it was given, unless `place` has another for it."""
    location = _location(path, folder_descriptor)
    return path if location is None or (found := place(location)) == location else found


def _at_path(place: Callable[[str], str], real: Any, path: Any, *rest: Any, **options: Any) -> Any:
    return real(_moved(place, path, options.get("dir_fd")), *rest, **options)


def _connect(real: Any, database: Any, *rest: Any, **options: Any) -> Any:
    return real(_moved(_writable, database), *rest, **options)


def _open(real: Any, file: Any, mode: str = "r", *rest: Any, **options: Any) -> Any:
    writes = set(str(mode)) & set("wax+")
    place = partial(_writable, keeps_content="w" not in writes) if writes else _redirected
    return real(_moved(place, file), mode, *rest, **options)


def _open_descriptor(real: Any, path: Any, flags: int, *rest: Any, **options: Any) -> Any:
    return _at_path(
        _writable if flags & _WRITING else _redirected, real, path, flags, *rest, **options
    )


def _link(real: Any, src: Any, dst: Any, *rest: Any, **options: Any) -> None:
    real(src, _moved(_makeable, dst, options.get("dir_fd")), *rest, **options)


def _rename(real: Any, src: Any, dst: Any, **options: Any) -> None:
    source = _location(src, options.get("src_dir_fd"))
    target = _location(dst, options.get("dst_dir_fd"))
    if target is None or (source and not os.path.lexists(source)):
        real(_moved(_removable, src, options.get("src_dir_fd")), dst, **options)
    elif source and _is_the_runs(source) and _is_free(target):
        inside = [path for path in _created if _is_within(path, {source})]
        for path in {source, *inside}:
            records.write(Created(target + path.removeprefix(source)), _LOG)
        real(src, dst, **options)
    else:
        twins = [_as_it_is(_mirror(location)) for location in (source, target) if location]
        real(twins[0] if source else src, twins[-1])


def _is_free(location: str) -> bool:
    return _is_the_runs(location) or not (is_covered(location) or os.path.lexists(location))


def _covered_in(path: Any) -> tuple[set[str], str]:
    """The names in a real folder that are covered, and the folder of their twins."""
    location = None if isinstance(path, bytes) else _location(path)
    if not location or is_covered(location):
        return set(), ""
    return {os.path.basename(p) for p in _covered if os.path.dirname(p) == location}, twin(location)


def _list(real: Any, path: Any = ".") -> list[Any]:
    names, (hidden, twins) = real(_moved(_redirected, path)), _covered_in(path)
    shown = [name for name in hidden if _exists(os.path.join(twins, name))]
    return [name for name in names if name not in hidden] + shown


class _Entries(contextlib.AbstractContextManager["_Entries"], Iterator[Any]):
    """What `os.scandir` gives."""

    def __init__(self, entries: list[Any]) -> None:
        self._entries = iter(entries)

    def __next__(self) -> Any:
        return next(self._entries)

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())


def _scan(real: Any, path: Any = ".") -> Any:
    hidden, twins = _covered_in(path)
    if not hidden:
        return real(_moved(_redirected, path))
    shown = [entry for entry in real(twins) if entry.name in hidden]
    return _Entries([entry for entry in real(path) if entry.name not in hidden] + shown)
