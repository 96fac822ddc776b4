"""Stages the parts of a save until all are written, and then publishes them."""

from __future__ import annotations

import errno
import fcntl
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import BinaryIO, Protocol

from .modes import SUCCESS, Replacement
from .unchanged import around, unchanged_folders


class OutputCommitter(Protocol):
    """Stages and publishes one save. `FileExistsError` always means that the target exists."""

    def begin(self) -> None: ...

    def create(self, name: str) -> BinaryIO:
        """Opens an attempt's file. Raises `FileNotFoundError` once the save is over."""

    def finish(self, file: BinaryIO) -> None:
        """Closes a file from `create`, once its bytes would survive a power cut."""

    def confirm(self) -> None:
        """Raises `FileNotFoundError` if the save ended while an attempt was writing."""

    def discard(self, name: str) -> None: ...

    def publish(self, parts: Mapping[str, str]) -> None:
        """Creates the target, and gives these attempts their final names. `_SUCCESS` comes last.

        A final name may begin with sub-folders.
        """

    def remove(self) -> None:
        """Deletes whatever has not been published."""


class LocalCommitter:
    """Stages beside a new target, so that one rename publishes the whole result.

    In a target that exists, old entries are moved aside and new ones moved in. Each move is undone
    if a later one fails, and the old entries are deleted only when all have succeeded.
    """

    def __init__(self, target: str, folder: str, replacement: Replacement) -> None:
        self._target = target
        self._replacement = replacement
        self._folder = folder
        self._attempts = os.path.join(folder, "attempts")
        self._new_parents: list[str] = []

    def begin(self) -> None:
        if not self._merges() and not self._replaces_a_file():
            self._refuse_existing()
        self._replacement.refuse_to_empty(self._target)
        parent = os.path.dirname(self._target)
        while not os.path.lexists(parent):
            self._new_parents.append(parent)
            parent = os.path.dirname(parent)
        if not os.path.isdir(parent):
            raise NotADirectoryError(errno.ENOTDIR, f"{parent} is not a folder")
        os.makedirs(self._attempts)

    def create(self, name: str) -> BinaryIO:
        return open(os.path.join(self._attempts, name), "wb")

    def finish(self, file: BinaryIO) -> None:
        file.flush()
        _sync(file.fileno())
        file.close()

    def confirm(self) -> None:
        os.stat(self._attempts)

    def discard(self, name: str) -> None:
        os.unlink(os.path.join(self._attempts, name))

    def publish(self, parts: Mapping[str, str]) -> None:
        result = os.path.join(self._folder, "result")
        folders = {os.path.join(result, name) for final in parts.values() for name in _above(final)}
        for folder in sorted({result, *folders}):
            os.mkdir(folder)
        for attempt, final in parts.items():
            os.rename(os.path.join(self._attempts, attempt), os.path.join(result, final))
        for folder in (*folders, result):
            _sync_folder(folder)
        if self._replaces_a_file():
            with self._moving() as moves:
                moves.set_aside(self._target)
                moves.move(result, self._target)
        elif not self._renamed(result):
            self._merge(result, list(parts.values()))
        for created in (self._target, *self._new_parents):
            _sync_folder(os.path.dirname(created))

    def remove(self) -> None:
        # Once the folder has another name, late tasks cannot add to it while it is emptied.
        with suppress(OSError):
            os.rename(self._attempts, os.path.join(self._folder, "discarded"))
        for _ in range(2):  # An open() that was already under way may still land.
            shutil.rmtree(self._folder, ignore_errors=True)
        for parent in self._new_parents:
            with suppress(OSError):
                os.rmdir(parent)

    def _merges(self) -> bool:
        return self._replacement.may_exist and os.path.isdir(self._target)

    def _replaces_a_file(self) -> bool:
        return self._replacement.mode == "overwrite" and os.path.isfile(self._target)

    def _renamed(self, result: str) -> bool:
        """Makes the result the target, unless it has to be merged into a folder that is there."""
        if self._merges():
            return False
        # A rename replaces an empty folder, but never another save's result, which holds files.
        try:
            self._refuse_existing()
            os.rename(result, self._target)
        except OSError:
            if self._merges():
                return False
            self._refuse_existing()
            raise
        return True

    def _merge(self, result: str, finals: list[str]) -> None:
        """The target has no `_SUCCESS` while it is a mixture."""
        with _locked(self._target), self._moving() as moves:
            old = self._replacement.outdated(os.listdir(self._target), finals)
            kept = self._unstage_unchanged(result, finals)
            for name in dict.fromkeys(around(self._target, [SUCCESS, *old, *finals], kept)):
                if os.path.lexists(path := os.path.join(self._target, name)):
                    moves.set_aside(path)
                    if name == SUCCESS:
                        _sync_folder(self._target)
            for name in sorted(os.listdir(result), key=lambda name: name == SUCCESS):
                if name == SUCCESS:
                    moves.sync()
                moves.merge(os.path.join(result, name), os.path.join(self._target, name))

    def _unstage_unchanged(self, result: str, finals: list[str]) -> set[str]:
        if not self._replacement.keeps_unchanged:
            return set()
        kept = unchanged_folders(result, self._target, finals)
        for folder in kept:
            shutil.rmtree(os.path.join(result, folder))
        return kept

    @contextmanager
    def _moving(self) -> Iterator[_Moves]:
        # The staging folder is deleted if the driver dies, so the old data must wait elsewhere.
        moves = _Moves(f"{self._folder}.old")
        try:
            yield moves
            moves.sync()
        except BaseException:
            moves.undo()
            raise
        moves.delete_old()

    def _refuse_existing(self) -> None:
        try:
            os.lstat(self._target)
        except (FileNotFoundError, NotADirectoryError):
            return
        raise FileExistsError(self._target)


class _Moves:
    """Renames that can be taken back."""

    def __init__(self, aside: str) -> None:
        self._aside = aside
        self._done: list[tuple[str, str]] = []

    def move(self, source: str, destination: str) -> None:
        self._done.append((source, destination))  # An interrupt may come straight after the rename.
        os.rename(source, destination)

    def set_aside(self, path: str) -> None:
        """The entry keeps its name and its folders, so that a person could restore it."""
        place = os.path.join(self._aside, os.path.relpath(path, os.path.dirname(self._aside)))
        os.makedirs(os.path.dirname(place), exist_ok=True)
        self.move(path, place)

    def merge(self, source: str, destination: str) -> None:
        if not os.path.isdir(destination):
            self.move(source, destination)
            return
        for name in os.listdir(source):
            self.merge(os.path.join(source, name), os.path.join(destination, name))

    def sync(self) -> None:
        for folder in {os.path.dirname(destination) for _, destination in self._done}:
            _sync_folder(folder)

    def undo(self) -> None:
        for source, destination in reversed(self._done):
            if not os.path.lexists(source):
                os.rename(destination, source)
        self.delete_old()

    def delete_old(self) -> None:
        shutil.rmtree(self._aside, ignore_errors=True)


def _above(name: str) -> Iterator[str]:
    while name := os.path.dirname(name):
        yield name


@contextmanager
def _locked(folder: str) -> Iterator[None]:
    """Makes saves into one folder take turns, on the file systems that have locks."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network and FUSE file systems have no such operation, above all for folders.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise


def _sync_folder(path: str) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except PermissionError:  # A drop folder can be written to but not opened.
        os.sync()
        return
    try:
        _sync(descriptor)
    finally:
        os.close(descriptor)
