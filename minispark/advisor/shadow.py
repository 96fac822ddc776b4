"""Keeps what a sample run saves, writes, moves and deletes from the user's files.

A *covered* path stands for its twin in the run's private folder, to the engine and to Python's own
file functions alike. A save covers its target. Any other change to something that was there before
covers it with a *stand-in*, a link to the original, which gives way to a copy before anything goes
through it. The script thus sees what it would have seen, and the real files stay as they were.
A *location* is a path whose symbolic links have been resolved, as the script would see them.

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
from urllib.parse import quote, unquote, urlsplit

from ..files.paths import is_remote
from . import records
from .records import Covered, Created

_LOG = "paths"
# A stand-in's target starts with this, which tells it from a link of the user's.
_STAND_IN = "/./."
_MOST_LINKS = 40
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# The real ones, which `install` replaces.
_stat, _lstat, _listdir, _real_replace = os.stat, os.lstat, os.listdir, os.replace
_symlink, _readlink, _unlink, _mkdir = os.symlink, os.readlink, os.unlink, os.mkdir
_real_open = open
_covered: set[str] = set()
_created: set[str] = set()
_log_bytes = 0


def install() -> None:
    sys.dont_write_bytecode = True
    for name in ("stat", "access", "listxattr"):
        _replace(os, name, partial(_at_path, backing, True))
    for name in ("lstat", "readlink"):
        _replace(os, name, partial(_at_path, backing, False))
    for name in ("chmod", "chown", "utime", "truncate", "setxattr", "removexattr"):
        _replace(os, name, partial(_at_path, _changeable, True))
    for name in ("mkdir", "mkfifo"):
        _replace(os, name, partial(_at_path, _makeable, False))
    _replace(os, "chdir", partial(_at_path, _enterable, True))
    _replace(os, "rmdir", partial(_at_path, _removable, False))
    _replace(shutil, "rmtree", partial(_at_path, _removable, False))
    _replace(os, "remove", _remove)
    _replace(os, "unlink", _remove)
    _replace(os, "symlink", _symbolic_link)
    _replace(os, "link", _hard_link)
    _replace(os, "rename", _rename)
    _replace(os, "replace", _rename)
    _replace(os, "open", _open_descriptor)
    _replace(os, "listdir", _list)
    _replace(os, "scandir", _scan)
    _replace(builtins, "open", _open)
    io.open = builtins.open
    # These take a name of their own for `open` when they are imported.
    for module in filter(None, map(sys.modules.get, ("bz2", "tarfile"))):
        names = [name for name, value in vars(module).items() if value is _real_open]
        vars(module).update(dict.fromkeys(names, builtins.open))
    with contextlib.suppress(ImportError):
        import sqlite3

        _replace(sqlite3, "connect", _connect)
        vars(sqlite3.dbapi2)["connect"] = sqlite3.connect


def locate(path: str) -> str:
    return path if is_remote(path) else _location(path, follows=True) or path


def backing(location: str) -> str:
    """The real place of what the script sees there."""
    if not is_covered(location):
        return location
    path = above = twin(location)
    while above != records.folder():
        if (target := _target_of(above)).startswith(_STAND_IN):
            return target.removeprefix(_STAND_IN) + path.removeprefix(above)
        above = os.path.dirname(above)
    return path


def for_compiled_code(path: str, is_folder: bool) -> str:
    """Where code that is not watched may write in its stead."""

    def folder(location: str) -> str:
        # In a folder that was there, it could write through a stand-in.
        if not os.path.lexists(location):
            return cover(location)
        records.write(records.Withheld(location))
        return os.path.join(records.folder(), f"unseen-{os.urandom(8).hex()}")

    return str(_moved(folder if is_folder else _writable, path, True))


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


def _target_of(path: str) -> str:
    """Empty unless it is a link."""
    try:
        return _readlink(path)
    except (OSError, ValueError):
        return ""


def _is_left_alone(path: str) -> bool:
    is_system = path.startswith(("/proc/", "/dev/")) and not path.startswith("/dev/shm/")
    return is_system or _is_within(path, {records.folder()})


def _absolute(path: Any, folder_descriptor: int | None) -> str | None:
    """Its `..` are kept, since they lead elsewhere after a link."""
    try:
        text = os.fsdecode(path)
        if not text or os.path.isabs(text):
            return text or None
        if folder_descriptor is None:
            return os.path.join(os.getcwd(), text)
        return os.path.join(_readlink(f"/proc/self/fd/{folder_descriptor}"), text)
    except (TypeError, OSError):
        return None


def _location(path: Any, follows: bool, folder_descriptor: int | None = None) -> str | None:
    """None for descriptors and the system's files. `follows` is for a link at the path's end."""
    return _walk(path, follows, folder_descriptor)[0]


def _walk(path: Any, follows: bool, folder_descriptor: int | None) -> tuple[str | None, bool]:
    """The location, and whether the real file system leads there as well."""
    if (absolute := _absolute(path, folder_descriptor)) is None:
        return None, True
    # It is a twin's if it has been listed, or is relative to a covered folder.
    original = absolute.removeprefix(twin(os.sep).removesuffix(os.sep))
    if original != absolute and is_covered(original):
        absolute, is_direct = original, False
    elif _is_left_alone(os.path.normpath(absolute)):
        return None, True
    else:
        is_direct = True
    _refresh()
    location, names, links = os.sep, absolute.split(os.sep)[::-1], 0
    while names:
        if (name := names.pop()) in ("", "."):
            continue
        if name == "..":
            _stat(backing(location) + "/.")  # Raises unless it is a folder.
        step = os.path.normpath(os.path.join(location, name))
        if _is_left_alone(step):
            return None, True
        place = backing(step) if (is_hidden := _is_within(step, _covered)) else step
        is_direct = is_direct and not is_hidden
        if (names or follows) and links < _MOST_LINKS and (target := _target_of(place)):
            names += target.split(os.sep)[::-1]
            location, links = os.sep if os.path.isabs(target) else location, links + 1
        else:
            location = step
    return location, is_direct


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
                _symlink(_STAND_IN + location, twin(location))
    return cover(location)


def _unlink_folders(folder: str) -> None:
    """Turn each stand-in on the way to this twin into a folder of stand-ins."""
    if folder != records.folder():
        _unlink_folders(os.path.dirname(folder))
        original = _target_of(folder)
        if original.startswith(_STAND_IN) and stat.S_ISDIR(_lstat(original).st_mode):
            _unlink(folder)
            _mkdir(folder)
            for name in _listdir(original):
                _symlink(os.path.join(original, name), os.path.join(folder, name))


def _redirected(location: str) -> str:
    return twin(location) if is_covered(location) else location


def _enterable(location: str) -> str:
    """What is relative to a stand-in would be taken for its original's."""
    return _as_it_is(twin(location)) if is_covered(location) else location


def _makeable(location: str) -> str:
    if is_covered(location):
        return cover(location)
    if not _exists(location):
        records.write(Created(location), _LOG)
    return location


def _writable(location: str, keeps_content: bool = True) -> str:
    if not os.path.isfile(location) or os.path.islink(location):
        return _makeable(location)
    if _is_the_runs(location):
        return location
    path = _mirror(location)
    if stat.S_ISLNK(_lstat(path).st_mode):
        copy = os.path.join(records.folder(), f"copy-{os.urandom(8).hex()}")
        shutil.copyfile(path if keeps_content else os.devnull, copy)
        shutil.copymode(path, copy)
        _real_replace(copy, path)
    return path


def _changeable(location: str) -> str:
    """To cover a folder for its mode or times would hide what is new in it from other programs."""
    if _is_the_runs(location) or not (os.path.isdir(location) or os.path.islink(location)):
        return _writable(location)
    os.makedirs(spare := os.path.join(records.folder(), "spare"), exist_ok=True)
    return spare


def _unlinkable(location: str) -> str:
    if _is_the_runs(location) or not os.path.lexists(location):
        return _redirected(location)
    return _mirror(location)


def _removable(location: str) -> str:
    path = _unlinkable(location)
    return path if path == location else _as_it_is(path)


def _as_it_is(path: str) -> str:
    """Make a twin that stands for a folder be one, so that it is removed and replaced as one."""
    with contextlib.suppress(OSError):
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


def _moved(
    place: Callable[[str], str], path: Any, follows: bool, folder_descriptor: int | None = None
) -> Any:
    """The path as it was given, unless `place` has another for it."""
    location, is_direct = _walk(path, follows, folder_descriptor)
    if location is None:
        return path
    return path if (found := place(location)) == location and is_direct else found


def _at_path(
    place: Callable[[str], str], follows: bool, real: Any, path: Any, *rest: Any, **options: Any
) -> Any:
    follows = options.get("follow_symlinks", follows)
    return real(_moved(place, path, follows, options.get("dir_fd")), *rest, **options)


def _remove(real: Any, path: Any, *, dir_fd: int | None = None) -> None:
    # `rmtree` takes a stand-in for the link that it is, and so need not go through its original.
    _at_path(_removable if dir_fd is None else _unlinkable, False, real, path, dir_fd=dir_fd)


def _connect(real: Any, database: Any, *rest: Any, **options: Any) -> Any:
    def place(location: str) -> str:
        for suffix in ("-journal", "-shm", "-wal") if not os.path.exists(location) else ():
            _makeable(location + suffix)
        return _writable(location)

    if options.get("uri") and (uri := urlsplit(os.fsdecode(database))).scheme == "file":
        database = f"file:{quote(_moved(place, unquote(uri.path), True), '/:')}?{uri.query}"
    else:
        database = _moved(place, database, True)
    return real(database, *rest, **options)


def _open(real: Any, file: Any, mode: str = "r", *rest: Any, **options: Any) -> Any:
    writes = set(str(mode)) & set("wax+")
    place = partial(_writable, keeps_content="w" not in writes) if writes else _redirected
    return real(_moved(place, file, "x" not in writes), mode, *rest, **options)


def _open_descriptor(real: Any, path: Any, flags: int, *rest: Any, **options: Any) -> Any:
    place = _writable if flags & _WRITING else _enterable
    follows = not flags & (os.O_EXCL | os.O_NOFOLLOW)
    return _at_path(place, follows, real, path, flags, *rest, **options)


def _symbolic_link(real: Any, src: Any, dst: Any, *rest: Any, **options: Any) -> None:
    real(src, _moved(_makeable, dst, False, options.get("dir_fd")), *rest, **options)


def _hard_link(real: Any, src: Any, dst: Any, **options: Any) -> None:
    """A copy, since what is written to a link would reach the original."""
    source = _location(src, True, options.get("src_dir_fd"))
    target = _location(dst, False, options.get("dst_dir_fd"))
    if source is None or target is None:
        real(src, dst, **options)
    else:
        with open(source, "rb") as original, open(target, "xb") as copy:
            shutil.copyfileobj(original, copy)
        shutil.copystat(source, target)


def _rename(real: Any, src: Any, dst: Any, **options: Any) -> None:
    source = _location(src, False, options.get("src_dir_fd"))
    target = _location(dst, False, options.get("dst_dir_fd"))
    if target:
        _stat(backing(os.path.dirname(target)) + "/.")
    if target is None or (source and not os.path.lexists(source)):
        real(_moved(_removable, src, False, options.get("src_dir_fd")), dst, **options)
    elif source and _is_the_runs(source) and _is_free(target):
        inside = [path for path in _created if _is_within(path, {source})]
        for path in {source, *inside}:
            records.write(Created(target + path.removeprefix(source)), _LOG)
        real(source, target)
    else:
        twins = [_as_it_is(_mirror(location)) for location in (source, target) if location]
        real(twins[0] if source else src, twins[-1])


def _is_free(location: str) -> bool:
    return _is_the_runs(location) or not (is_covered(location) or os.path.lexists(location))


def _covered_in(path: Any) -> tuple[set[str], str]:
    """The names in a real folder that are covered, and the folder of their twins."""
    location = None if isinstance(path, bytes) else _location(path, True)
    if not location or is_covered(location):
        return set(), ""
    return {os.path.basename(p) for p in _covered if os.path.dirname(p) == location}, twin(location)


def _list(real: Any, path: Any = ".") -> list[Any]:
    names, (hidden, twins) = real(_moved(_redirected, path, True)), _covered_in(path)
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
        return real(_moved(_redirected, path, True))
    shown = [entry for entry in real(twins) if entry.name in hidden]
    return _Entries(
        [entry for entry in real(_moved(_redirected, path, True)) if entry.name not in hidden]
        + shown
    )
