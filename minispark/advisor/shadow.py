"""Keeps a sample run's saves and deletions from the user's files.

A *covered* path stands for its twin in the run's private folder, to the engine and to Python's own
file functions alike. A save covers its target, and so does the deletion of anything that the run
did not make. The script thus sees what it would have seen, and the real files stay as they were.
"""

from __future__ import annotations

import builtins
import contextlib
import errno
import io
import os
import shutil
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

from ..files.paths import is_remote
from . import records
from .records import Covered, Created

LOG = "paths"
_FOLLOWING = ("stat", "lstat", "access", "chmod", "utime", "readlink", "listxattr", "chdir")
_lstat = os.lstat
_covered: set[str] = set()
_created: set[str] = set()


def install() -> None:
    for name in _FOLLOWING:
        if hasattr(os, name):
            _replace(os, name, _redirecting)
    for name in ("remove", "unlink", "rmdir"):
        _replace(os, name, _deleting)
    for name in ("rename", "replace"):
        _replace(os, name, _renaming)
    _replace(os, "mkdir", _making_folders)
    _replace(os, "open", _opening_descriptors)
    _replace(os, "listdir", _listing)
    _replace(os, "scandir", _scanning)
    _replace(shutil, "rmtree", _deleting)
    _replace(builtins, "open", _opening)
    io.open = builtins.open


def refresh() -> None:
    """Learn what the run's other processes have covered and made."""
    for record in records.read(records.folder(), LOG):
        assert isinstance(record, Covered | Created)
        (_covered if isinstance(record, Covered) else _created).add(record.path)


def cover(location: str) -> str:
    """Gives the twin. Folders above it that do not exist are covered with it."""
    if not is_covered(location):
        top = location
        while not is_remote(top) and not _exists(os.path.dirname(top)):
            top = os.path.dirname(top)
        os.makedirs(os.path.dirname(twin(top)), exist_ok=True)
        _covered.add(top)
        records.write(Covered(top), LOG)
    return twin(location)


def twin(location: str) -> str:
    place = "remote/" + location.partition("://")[2] if is_remote(location) else "local" + location
    return os.path.join(records.folder(), place)


def is_covered(location: str) -> bool:
    return _is_within(location, _covered)


def really_exists(location: str) -> bool:
    return not is_remote(location) and not is_covered(location) and _exists(location)


def _exists(path: str) -> bool:
    try:
        _lstat(path)
    except OSError:
        return False
    return True


def _is_within(location: str, folders: set[str]) -> bool:
    while folders and location:
        if location in folders:
            return True
        location = location.rpartition("/")[0]
    return False


def _location(path: Any, options: dict[str, Any]) -> str | None:
    """None for what is left alone: descriptors, paths relative to one, and the run's own files."""
    if any(name.endswith("dir_fd") and value is not None for name, value in options.items()):
        return None
    try:
        location = os.path.abspath(os.fsdecode(path))
    except (TypeError, OSError):
        return None
    is_ours = location.startswith((records.folder() + os.sep, "/proc/", "/dev/"))
    return None if is_ours or not path else location


def _redirected(path: Any, options: dict[str, Any]) -> Any:
    location = _location(path, options) if _covered else None
    return twin(location) if location and is_covered(location) else path


def _replace(module: Any, name: str, wrap: Callable[[Any], Callable[..., Any]]) -> None:
    real = getattr(module, name)
    replacement = wraps(real)(wrap(real))
    # So that a function which uses it is pickled with its name, as before.
    replacement.__module__, replacement.__qualname__ = module.__name__, name
    setattr(module, name, replacement)
    for abilities in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if real in abilities:
            abilities.add(replacement)


def _redirecting(real: Any) -> Callable[..., Any]:
    return lambda path, *rest, **options: real(_redirected(path, options), *rest, **options)


def _note_creation(path: Any, options: dict[str, Any], is_folder: bool) -> None:
    location = _location(path, options)
    if location and not is_covered(location) and not _is_within(location, _created):
        _created.add(location)
        records.write(Created(location, is_folder), LOG)


def _opening(real: Any) -> Callable[..., Any]:
    def open(file: Any, mode: str = "r", *rest: Any, **options: Any) -> Any:
        file = _redirected(file, {})
        location = _location(file, {}) if set(str(mode)) & set("wax+") else None
        is_new = location and not _exists(location)
        opened = real(file, mode, *rest, **options)
        if location and "opener" not in options:
            records.write(Created(location, is_folder=False))
        if is_new:
            _note_creation(file, {}, is_folder=False)
        return opened

    return open


def _opening_descriptors(real: Any) -> Callable[..., Any]:
    def open(path: Any, flags: int, *rest: Any, **options: Any) -> Any:
        descriptor = real(_redirected(path, options), flags, *rest, **options)
        if flags & os.O_EXCL and flags & os.O_CREAT:
            _note_creation(path, options, is_folder=False)
        return descriptor

    return open


def _making_folders(real: Any) -> Callable[..., Any]:
    def mkdir(path: Any, *rest: Any, **options: Any) -> None:
        real(_redirected(path, options), *rest, **options)
        location = _location(path, options)
        if location and not is_covered(location):
            _created.add(location)
            records.write(Created(location, is_folder=True), LOG)

    return mkdir


def _deleting(real: Any) -> Callable[..., Any]:
    def delete(path: Any, *rest: Any, **options: Any) -> None:
        location = _location(path, options)
        if location and really_exists(location) and not _is_within(location, _created):
            cover(location)
        else:
            real(_redirected(path, options), *rest, **options)

    return delete


def _renaming(real: Any) -> Callable[..., Any]:
    def rename(src: Any, dst: Any, **options: Any) -> None:
        source, target = _location(src, options), _location(dst, options)
        if source and target and (is_covered(source) or _holds_covered(source)):
            if not os.path.lexists(source):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), src)
            real(cover(source), cover(target))
        elif source and target and really_exists(source) and not _is_within(source, _created):
            # As when old output is moved aside. The twin leads to the files where they are.
            cover(source)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(cover(target))
            os.symlink(source, twin(target))
        else:
            real(_redirected(src, options), _redirected(dst, options), **options)

    return rename


def _holds_covered(folder: str) -> bool:
    return any(path.startswith(folder + os.sep) for path in _covered)


def _covered_in(path: Any) -> tuple[set[str], str]:
    """The names in a real folder that are covered, and the folder of their twins."""
    location = _location(path, {}) if _covered and not isinstance(path, bytes) else None
    if not location or is_covered(location):
        return set(), ""
    return {os.path.basename(p) for p in _covered if os.path.dirname(p) == location}, twin(location)


def _listing(real: Any) -> Callable[..., Any]:
    def listdir(path: Any = ".") -> list[Any]:
        names, (hidden, twins) = real(_redirected(path, {})), _covered_in(path)
        shown = [name for name in hidden if _exists(os.path.join(twins, name))]
        return [name for name in names if name not in hidden] + shown

    return listdir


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


def _scanning(real: Any) -> Callable[..., Any]:
    def scandir(path: Any = ".") -> Any:
        hidden, twins = _covered_in(path)
        if not hidden:
            return real(_redirected(path, {}))
        shown = [entry for entry in real(twins) if entry.name in hidden]
        return _Entries([entry for entry in real(path) if entry.name not in hidden] + shown)

    return scandir
