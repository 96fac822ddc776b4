"""Caches, on a node, the files that its executors need from the driver's disk.

The driver's /a/b.py is kept as FOLDER/a/b.py. Added files are fetched before a stage begins. A
module is fetched when something imports it, so nothing has to guess what a program will use.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import socket
import stat
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import PathFinder
from typing import IO, Any

from ..rpc import Channel, Message
from ..util.fs import is_within
from .file_server import CHUNK_BYTES, FileEntry, identity


class FileCache:
    """Create the cache in an executor before it runs anything, since it hooks into imports."""

    def __init__(
        self, folder: str, dial: Callable[[], socket.socket], env: Mapping[str, str]
    ) -> None:
        """`env` is the environment that the driver believes the executor to have."""
        self._folder = folder
        self._dial = dial
        self._own_path = list(sys.path)
        self._prepared: tuple[object, Message] = None, {}
        self._unlike = {
            name for name in {*env, *os.environ} if env.get(name) != os.environ.get(name)
        }
        self._reset()
        os.register_at_fork(after_in_child=self._reset)
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def prepare(self, stage: Message) -> Message:
        key = stage["path"], stage["cwd"], stage["added_files"]
        if key != self._prepared[0]:
            added = stage["files"]
            os.makedirs(self._folder + added, exist_ok=True)
            self._copy(self._ask("tree", added))
            path = [self._root(entry, stage["cwd"], added) for entry in stage["path"]]
            path += [entry for entry in self._own_path if entry not in path]
            cwd = stage["cwd"] if self._can_work_in(stage["cwd"], added) else self._folder + added
            self._prepared = key, {"path": path, "files": self._folder + added, "cwd": cwd}
        return self._prepared[1]

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        """Download the module to where the usual finder is about to look, and find nothing."""
        for entry in list(sys.path if path is None else path):
            if isinstance(entry, str) and (theirs := self._at_driver(entry)) != entry:
                try:
                    files = self._ask("module", theirs, name=name.rpartition(".")[2])
                    self._copy(files)
                except OSError as error:
                    # A program might take an ImportError to mean "not installed".
                    raise OSError(f"the module {name} could not be shipped: {error}") from None
                if files:
                    sys.path_importer_cache.pop(entry, None)

    def open_broadcast(self, path: str) -> IO[bytes]:
        """The first of a node's executors to need the file downloads it, and the others wait."""
        copy = self._broadcast_copy(os.path.basename(path))
        with open(f"{self._folder}.broadcast.lock", "wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with contextlib.suppress(FileNotFoundError):
                return open(copy, "rb")
            with contextlib.ExitStack() as undo:
                file = undo.enter_context(open(f"{self._folder}.broadcast.unfinished", "w+b"))
                undo.callback(os.unlink, file.name)
                self._read_into(file, path)
                os.rename(file.name, copy)
                undo.pop_all()
            return file

    def drop_broadcast(self, name: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._broadcast_copy(name))

    def _broadcast_copy(self, name: str) -> str:
        return f"{self._folder}.{name}"

    def for_driver(self, seen: Any) -> Any:
        """Rewrite a task's trace, so that it has the driver's paths in place of the cache's."""
        from ..tracking.runtime.environment import EVERYTHING
        from ..tracking.runtime.trace import ExecutorTrace, TaskTrace

        worker, task, theirs = (
            ExecutorTrace.unpack(seen[0]),
            TaskTrace.unpack(seen[1]),
            self._at_driver,
        )
        worker.modules = {(n, theirs(path)): v for (n, path), v in worker.modules.items()}
        worker.facts = {(kind, theirs(path), value) for kind, path, value in worker.facts}
        task.facts = {(kind, theirs(path)): value for (kind, path), value in task.facts.items()}
        # The driver checks variables in its own environment, and would miss a change to the node's.
        for name in sorted(self._unlike):
            if name in worker.variables or EVERYTHING in worker.variables:
                task.findings.setdefault(f"reads ${name}, which each node sets", "an executor")
                break
        return [worker.pack(), task.pack(), *seen[2:]]

    def _reset(self) -> None:
        """Drop the connection, because a process that a task forks must not use its parent's."""
        self._lock = threading.RLock()
        self._channel: Channel | None = None

    def _can_work_in(self, cwd: str, added: str) -> bool:
        """Check that the node has `cwd` and its added files. If not, tasks run among the copies."""
        names = self._ask("also_in", added, folder=cwd)
        return os.path.isdir(cwd) and all(os.path.exists(os.path.join(cwd, n)) for n in names)

    def _at_driver(self, path: str) -> str:
        return path[len(self._folder) :] if path.startswith(self._folder + os.sep) else path

    def _root(self, entry: str, cwd: str, added: str) -> str:
        path = os.path.normpath(os.path.join(cwd, entry))
        if is_within(path, added):
            return self._folder + path
        root = self._ask("root", path)
        if root is None:
            return entry
        # On the driver's own machine, modules are used in place, to find all the files beside them.
        if root["identity"] and root["identity"] == identity(root["archive"] or path):
            return entry
        if root["archive"]:
            self._copy(self._ask("tree", root["archive"]))
        else:
            os.makedirs(self._folder + path, exist_ok=True)
        return self._folder + path

    def _ask(self, kind: str, path: str, **details: object) -> Any:
        with self._lock:
            try:
                self._channel = self._channel or Channel(self._dial())
                self._channel.send({"kind": kind, "path": path, **details})
                reply = self._channel.receive()
            # A late answer must not be taken for that of the next request.
            except BaseException as error:
                self._channel = None
                if isinstance(error, EOFError):
                    raise ConnectionError("the driver has gone") from None
                raise
        if "error" in reply:
            raise OSError(reply["error"])
        return reply["answer"]

    def _copy(self, entries: Sequence[FileEntry]) -> None:
        for path, mode, size, modified in entries:
            target = self._folder + path
            if stat.S_ISDIR(mode):
                os.makedirs(target, exist_ok=True)
            elif not _is_current(target, size, modified):
                # A node's executors share the cache, and the lock makes each file travel once.
                with open(f"{self._folder}.lock", "wb") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX)
                    if not _is_current(target, size, modified):
                        self._download(path, mode, modified)

    def _read_into(self, file: IO[bytes], path: str) -> None:
        while file.write(self._ask("read", path, offset=file.tell())) == CHUNK_BYTES:
            pass
        file.flush()

    def _download(self, path: str, mode: int, modified: int) -> None:
        unfinished, target = f"{self._folder}.unfinished", self._folder + path
        with open(unfinished, "wb") as file:
            self._read_into(file, path)
        os.chmod(unfinished, stat.S_IMODE(mode) | stat.S_IRUSR | stat.S_IWUSR)
        os.utime(unfinished, ns=(modified, modified))
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.rename(unfinished, target)


def _is_current(path: str, size: int, modified: int) -> bool:
    try:
        status = os.stat(path)
    except OSError:
        return False
    return (status.st_size, status.st_mtime_ns) == (size, modified)
