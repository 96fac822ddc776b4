"""Keeps a large broadcast in a file, which the processes of a host map into their memory.

Arrays stay out of the pickle, so a loaded value uses the file's own pages, and the host holds them
once. The mapping is private: a process that writes to an array changes only its own copy.
"""

from __future__ import annotations

import contextlib
import mmap
import os
import pickle
import weakref
from collections.abc import Callable
from typing import IO, Any, NamedTuple

from .errors import MinisparkError
from .serialization import Payload, pack

# A mapped file holds a descriptor, of which a process has few, so small values are not mapped.
LEAST_BYTES = 8 << 20
_LEAST_BUFFER_BYTES = 4096
_ALIGNMENT = 64
_loaded: set[str] = set()


def _open_in_place(path: str) -> IO[bytes]:
    return open(path, "rb")


open_drivers_file: Callable[[str], IO[bytes]] = _open_in_place
"""An executor that may not see the driver's disk puts its own function here."""


class Layout(NamedTuple):
    """The file begins with the pickle, and its buffers follow."""

    path: str
    pickle_bytes: int
    buffers: list[tuple[int, int]]

    def mapped(self, file: IO[bytes]) -> tuple[memoryview, list[memoryview]]:
        whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        return whole[: self.pickle_bytes], [whole[start:end] for start, end in self.buffers]

    def load(self, file: IO[bytes]) -> Any:
        data, buffers = self.mapped(file)
        value = pickle.loads(data, buffers=buffers)
        # The objects are made, so the pickle's pages need not count towards this process's size.
        assert isinstance(data.obj, mmap.mmap)
        data.obj.madvise(mmap.MADV_DONTNEED, 0, len(data) - len(data) % mmap.PAGESIZE)
        return value


class BroadcastFile:
    """The driver's file. It lasts as long as this object, even when the context has stopped."""

    def __init__(self, layout: Layout, file: IO[bytes]) -> None:
        self.layout = layout
        self.file = file
        self.size = file.tell()
        weakref.finalize(self, _remove, file, os.getpid()).atexit = False

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, tuple(self.layout)


def store(value: object, path: str) -> tuple[Payload[Any], BroadcastFile | None]:
    """Return a payload that loads as `value`, and the file that it reads, if it needs one."""
    buffers: list[pickle.PickleBuffer] = []

    def is_in_band(buffer: pickle.PickleBuffer) -> bool:
        if not (is_small := memoryview(buffer).nbytes < _LEAST_BUFFER_BYTES):
            buffers.append(buffer)
        return is_small

    with contextlib.ExitStack() as undo:
        try:
            file = open(path, "x+b")  # noqa: SIM115 (`_remove` closes it)
            undo.callback(_remove, file, os.getpid())
            attachments = pack(value, "the broadcast value", file, is_in_band).attachments
            layout = Layout(path, file.tell(), [])
            for buffer in buffers:
                start = file.seek(file.tell() + -file.tell() % _ALIGNMENT)
                layout.buffers.append((start, start + file.write(buffer.raw())))
            file.flush()
        except OSError as error:
            raise MinisparkError(
                f"the broadcast value cannot be written to {os.path.dirname(path)}: "
                f"{error.strerror}; free space there, or set local_dir"
            ) from None
        if file.tell() < LEAST_BYTES:
            file.seek(0)
            return pack(value) if buffers else Payload(file.read(), attachments), None
        undo.pop_all()
    stored = BroadcastFile(layout, file)
    return Payload(pickle.dumps(stored), attachments), stored


def take_loaded(name: str) -> bool:
    """Tell whether this process has loaded that file since the last such question."""
    was_loaded = name in _loaded
    _loaded.discard(name)
    return was_loaded


def _load(*fields: Any) -> Any:
    layout = Layout(*fields)
    try:
        file = open_drivers_file(layout.path)
    except OSError as error:
        raise MinisparkError(
            f"a broadcast value cannot be read ({error}); it may have been destroyed"
        ) from None
    _loaded.add(os.path.basename(layout.path))
    with file:
        return layout.load(file)


def _remove(file: IO[bytes], owner: int) -> None:
    with contextlib.suppress(OSError):
        if os.getpid() == owner:  # A process that the driver has forked must leave the file alone.
            os.unlink(file.name)
    with contextlib.suppress(OSError):
        file.close()
