"""Where the parts of a save wait until all of them are written."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from typing import BinaryIO, Protocol

SUCCESS = "_SUCCESS"


class Staging(Protocol):
    """Its methods raise `OSError`, and `FileExistsError` only if the target exists."""

    def begin(self) -> None: ...

    def create(self, name: str) -> BinaryIO:
        """Open an attempt's file. Raises `FileNotFoundError` once the save is over."""

    def confirm(self) -> None:
        """Raise `FileNotFoundError` if the save ended while an attempt was writing."""

    def discard(self, name: str) -> None: ...

    def publish(self, parts: Mapping[str, str]) -> None:
        """Make the target, with these attempts' files under their final names."""

    def remove(self) -> None:
        """Delete whatever has not been published."""


class LocalStaging:
    """A folder beside the target, so that one rename publishes the whole result."""

    def __init__(self, target: str, folder: str) -> None:
        self._target = target
        self._folder = folder
        self._attempts = os.path.join(folder, "attempts")
        self._new_parents: list[str] = []

    def begin(self) -> None:
        self._refuse_existing()
        parent = os.path.dirname(self._target)
        while not os.path.lexists(parent):
            self._new_parents.append(parent)
            parent = os.path.dirname(parent)
        if not os.path.isdir(parent):
            raise NotADirectoryError(errno.ENOTDIR, f"{parent} is not a folder")
        os.makedirs(self._attempts)

    def create(self, name: str) -> BinaryIO:
        return open(os.path.join(self._attempts, name), "wb")

    def confirm(self) -> None:
        os.stat(self._attempts)

    def discard(self, name: str) -> None:
        os.unlink(os.path.join(self._attempts, name))

    def publish(self, parts: Mapping[str, str]) -> None:
        result = os.path.join(self._folder, "result")
        os.mkdir(result)
        for attempt, final in parts.items():
            os.rename(os.path.join(self._attempts, attempt), os.path.join(result, final))
        open(os.path.join(result, SUCCESS), "xb").close()
        # A rename replaces an empty folder, but never a rival's result, which holds _SUCCESS.
        self._refuse_existing()
        try:
            os.rename(result, self._target)
        except OSError:
            self._refuse_existing()
            raise

    def remove(self) -> None:
        # Once the folder has another name, stragglers cannot add to it while it is emptied.
        with suppress(OSError):
            os.rename(self._attempts, os.path.join(self._folder, "discarded"))
        for _ in range(2):  # An open() that was already under way may still land.
            shutil.rmtree(self._folder, ignore_errors=True)
        for parent in self._new_parents:
            with suppress(OSError):
                os.rmdir(parent)

    def _refuse_existing(self) -> None:
        try:
            os.lstat(self._target)
        except (FileNotFoundError, NotADirectoryError):
            return
        raise FileExistsError(self._target)
