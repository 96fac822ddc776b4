"""The local file system as a store."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator

from ..errors import InputError
from .stores import InputFile, is_hidden

MAX_SNAPSHOT_BYTES = 64 << 20
_LARGEST_PAGE = 64 << 10
_LONG_READ_BYTES = 512 << 10


class LocalStore:
    def exists(self, location: str) -> bool:
        try:
            os.lstat(location)
        except PermissionError:
            raise  # A glob must not pass over a folder that it cannot enter.
        except (OSError, ValueError):
            return False
        return True

    def names(self, location: str) -> list[str]:
        try:
            return os.listdir(location)
        except (FileNotFoundError, NotADirectoryError):
            return []

    def files(self, location: str) -> list[InputFile]:
        return list(_walk(location, ()))

    def open(self, location: str) -> LocalHandle:
        return LocalHandle(location)


class LocalHandle:
    def __init__(self, path: str) -> None:
        # Without O_NONBLOCK, a pipe put in the file's place would hang the task.
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)

    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def read_at(self, offset: int, count: int) -> bytes:
        if count >= _LONG_READ_BYTES and hasattr(os, "posix_fadvise"):
            # So that the disk works on the next bytes while these are parsed.
            os.posix_fadvise(self._descriptor, offset + count, 4 * count, os.POSIX_FADV_WILLNEED)
        return os.pread(self._descriptor, count, offset)

    def close(self) -> None:
        os.close(self._descriptor)


def _walk(path: str, ancestors: tuple[tuple[int, int], ...]) -> Iterator[InputFile]:
    status = os.stat(path)
    if stat.S_ISREG(status.st_mode):
        yield _describe(path, status)
    elif stat.S_ISDIR(status.st_mode):
        identity = (status.st_dev, status.st_ino)
        if identity in ancestors:  # A link back up leads only to files that are listed already.
            return
        for name in sorted(os.listdir(path)):
            if not is_hidden(name):
                yield from _walk(os.path.join(path, name), (*ancestors, identity))
    elif path == os.devnull:
        yield InputFile(path, 0, b"")
    else:
        raise InputError(
            f"{path} is a pipe, a socket or a device, which tasks cannot share or read again; "
            "save its data to a file first"
        )


def _describe(path: str, status: os.stat_result) -> InputFile:
    # Files that the kernel makes up take no blocks and claim to be empty or one page long.
    if status.st_blocks or status.st_size > _LARGEST_PAGE:
        return InputFile(path, status.st_size)
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
        content = bytearray()
        while len(content) <= MAX_SNAPSHOT_BYTES and (more := file.read(_LARGEST_PAGE)):
            content += more
        size_now = os.fstat(file.fileno()).st_size
    if len(content) == status.st_size or size_now != status.st_size:
        return InputFile(path, size_now)
    if len(content) > MAX_SNAPSHOT_BYTES:
        raise InputError(
            f"{path} misstates its size and holds over {MAX_SNAPSHOT_BYTES >> 20} MiB; "
            "copy it to an ordinary file first"
        )
    return InputFile(path, len(content), bytes(content))
