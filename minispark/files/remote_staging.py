"""Staging on an object store, which cannot rename: parts are copied, and `_SUCCESS` comes last."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import BinaryIO

from .remote import RemoteStore, connect
from .staging import SUCCESS

MAX_SERVER_COPY_BYTES = 5 * 10**9  # S3 refuses to copy more in one request.
_COPY_THREADS = 8
_OPEN_MARKER = "_open"


class RemoteStaging:
    def __init__(self, target: str, folder: str) -> None:
        self._target = target
        self._folder = folder

    def begin(self) -> None:
        self._refuse_existing()
        self._open(f"{self._folder}/{_OPEN_MARKER}").close()

    def create(self, name: str) -> BinaryIO:
        self.confirm()
        return self._open(f"{self._folder}/{name}")

    def confirm(self) -> None:
        if not self._is_open():
            raise FileNotFoundError(self._folder)

    def discard(self, name: str) -> None:
        system, folder = connect(self._folder)
        with suppress(OSError):
            system.delete_file(f"{folder}/{name}")
        if not self._is_open():  # An upload that ends after the save brings the folder back.
            system.delete_dir(folder)

    def publish(self, parts: Mapping[str, str]) -> None:
        self.confirm()
        self._refuse_existing()
        system, target = connect(self._target)
        pool = ThreadPoolExecutor(_COPY_THREADS)
        try:
            list(pool.map(self._copy, parts.keys(), parts.values()))
            self._open(f"{self._target}/{SUCCESS}").close()
        except BaseException:
            pool.shutdown(cancel_futures=True)
            with suppress(OSError):
                system.delete_dir(target)
            raise
        pool.shutdown()

    def remove(self) -> None:
        # The marker goes first, so that an upload which the listing misses removes itself.
        with suppress(OSError):
            system, folder = connect(self._folder)
            with suppress(OSError):
                system.delete_file(f"{folder}/{_OPEN_MARKER}")
            system.delete_dir(folder)

    def _copy(self, attempt: str, final: str) -> None:
        system, source = connect(f"{self._folder}/{attempt}")
        _, destination = connect(f"{self._target}/{final}")
        with system.open_input_file(source) as reader:
            if reader.size() <= MAX_SERVER_COPY_BYTES:
                system.copy_file(source, destination)
                return
            with self._open(f"{self._target}/{final}") as writer:
                shutil.copyfileobj(reader, writer, 32 << 20)

    def _is_open(self) -> bool:
        return RemoteStore().exists(f"{self._folder}/{_OPEN_MARKER}")

    def _refuse_existing(self) -> None:
        if RemoteStore().exists(self._target):
            raise FileExistsError(self._target)

    @staticmethod
    def _open(location: str) -> BinaryIO:
        system, path = connect(location)
        stream: BinaryIO = system.open_output_stream(path, compression=None)
        return stream
