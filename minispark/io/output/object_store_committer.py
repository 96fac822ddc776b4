"""Commits a save to an object store, which cannot rename: it copies parts, and `_SUCCESS` last."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import accumulate
from typing import Any, BinaryIO

from pyarrow.fs import FileType

from ...errors import OutputError
from ..config import S3Options
from ..filesystems.object_store import ObjectFileSystem, connect
from ..filesystems.throttling import ThrottledError
from .modes import SUCCESS, Replacement

MAX_SERVER_COPY_BYTES = 5 * 10**9  # S3 refuses to copy more in one request.
_COPY_THREADS = 8
_OPEN_MARKER = "_open"


class ObjectStoreCommitter:
    """A marker object in the staging folder tells tasks that the save is still in progress."""

    def __init__(
        self, target: str, folder: str, replacement: Replacement, s3: S3Options | None
    ) -> None:
        self._replacement = replacement
        self._s3 = s3
        self._store = ObjectFileSystem(s3)
        self._target = target
        self._folder = folder
        self._keeps_parts = False

    def begin(self) -> None:
        self._refuse_existing()
        self._open(f"{self._folder}/{_OPEN_MARKER}").close()

    def create(self, name: str) -> BinaryIO:
        self.confirm()
        return self._open(f"{self._folder}/{name}")

    def finish(self, file: BinaryIO) -> None:
        file.close()

    def confirm(self) -> None:
        if not self._is_open():
            raise FileNotFoundError(self._folder)

    def discard(self, name: str) -> None:
        system, folder = self._connect(self._folder)
        with suppress(OSError):
            system.delete_file(f"{folder}/{name}")
        if not self._is_open():  # An upload that ends after the save brings the folder back.
            system.delete_dir(folder)

    def publish(self, parts: Mapping[str, str]) -> None:
        try:
            self._publish(parts)
        except ThrottledError as error:
            self._keeps_parts = True
            raise OutputError(
                f"cannot save to {self._target}: {error}. Every part is finished, and is kept in "
                f"{self._folder}; copy the parts from there, or delete it and save again"
            ) from None

    def _publish(self, parts: Mapping[str, str]) -> None:
        self.confirm()
        self._refuse_existing()
        system, target = self._connect(self._target)
        names = self._store.names(self._target) if self._replacement.may_exist else []
        copies = {attempt: final for attempt, final in parts.items() if final != SUCCESS}
        old = self._objects(names)
        if SUCCESS in old:
            system.delete_file(f"{target}/{SUCCESS}")
        pool = ThreadPoolExecutor(_COPY_THREADS)
        try:
            list(pool.map(self._copy, copies.keys(), copies.values()))
        except BaseException:
            pool.shutdown(cancel_futures=True)
            with suppress(OSError):
                self._take_back(set(copies.values()), old, is_new=not names)
            raise
        with pool:
            outdated = set(self._replacement.outdated(names, list(copies.values())))
            gone = {name for name in old if not outdated.isdisjoint(_path_to(name))}
            gone -= {SUCCESS, *copies.values()}
            list(pool.map(system.delete_file, (f"{target}/{name}" for name in gone)))
        # Arrow leaves a marker object in each folder that it has emptied.
        left = {step for name in (*(old - gone), *copies.values()) for step in _path_to(name)}
        for folder in {step for name in gone for step in _path_to(name)[:-1]} - left:
            if all(step in left for step in _path_to(folder)[:-1]):
                with suppress(OSError):  # In Google Cloud Storage the folder is gone already.
                    system.delete_dir(f"{target}/{folder}")
        if SUCCESS in parts:
            self._open(f"{self._target}/{SUCCESS}").close()

    def remove(self) -> None:
        if self._keeps_parts:
            return
        # The marker goes first, so that an upload which the listing misses removes itself.
        with suppress(OSError):
            system, folder = self._connect(self._folder)
            with suppress(OSError):
                system.delete_file(f"{folder}/{_OPEN_MARKER}")
            system.delete_dir(folder)

    def _objects(self, names: list[str]) -> set[str]:
        """Returns the paths, from the target, of all the objects in it."""
        files = self._store.files(self._target, lambda location, is_folder: True) if names else []
        return {file.location[len(self._target) + 1 :] for file in files}

    def _take_back(self, finals: set[str], old: set[str], *, is_new: bool) -> None:
        system, target = self._connect(self._target)
        if is_new:
            system.delete_dir(target)
            return
        for name in finals - old:
            with suppress(FileNotFoundError):
                system.delete_file(f"{target}/{name}")
        if SUCCESS in old and self._replacement.mode != "parts":  # No old part has been replaced.
            self._open(f"{self._target}/{SUCCESS}").close()

    def _copy(self, attempt: str, final: str) -> None:
        system, source = self._connect(f"{self._folder}/{attempt}")
        _, destination = self._connect(f"{self._target}/{final}")
        with system.open_input_file(source) as reader:
            if reader.size() <= MAX_SERVER_COPY_BYTES:
                system.copy_file(source, destination)
                return
            with self._open(f"{self._target}/{final}") as writer:
                shutil.copyfileobj(reader, writer, 32 << 20)

    def _is_open(self) -> bool:
        return self._store.exists(f"{self._folder}/{_OPEN_MARKER}")

    def _refuse_existing(self) -> None:
        system, target = self._connect(self._target)
        found = system.get_file_info(target)
        if found.is_file or (not self._replacement.may_exist and found.type != FileType.NotFound):
            raise FileExistsError(self._target)

    def _connect(self, location: str) -> tuple[Any, str]:
        return connect(location, self._s3)

    def _open(self, location: str) -> BinaryIO:
        system, path = connect(location, self._s3, uploads=True)
        stream: BinaryIO = system.open_output_stream(path, compression=None)
        return stream


def _path_to(name: str) -> list[str]:
    """Returns `a`, `a/b` and `a/b/c` for `a/b/c`."""
    return list(accumulate(name.split("/"), "{}/{}".format))
