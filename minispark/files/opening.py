"""Reading the bytes of a listed file, as stored or decompressed."""

from __future__ import annotations

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, BinaryIO

from ..errors import InputError
from .compression import HEAD_BYTES, Codec, decompress, detect
from .paths import is_remote
from .stores import Handle, InputFile, reason_of, store_of

if TYPE_CHECKING:
    from ..ports import ReadReport

_PLAIN_CHUNK_BYTES = 1 << 20
# Small, because a decompressor copies what is left of its input at the end of each member.
_COMPRESSED_CHUNK_BYTES = 64 << 10
_FINGERPRINT_BYTES = 4 << 10


class OpenFile:
    """A file that ends where it ended when it was listed. Every failure is an `InputError`."""

    def __init__(self, file: InputFile, handle: Handle) -> None:
        self.location = file.location
        self.size = file.size
        self._handle = handle

    @cached_property
    def head(self) -> bytes:
        """Enough of the first stored bytes to tell the format."""
        return self.read_at(0, HEAD_BYTES)

    @cached_property
    def codec(self) -> Codec | None:
        return detect(self.location, self.head)

    @cached_property
    def fingerprint(self) -> int:
        """Of both ends. An append leaves it as it was, and most rewrites do not."""
        last = self.read_at(max(0, self.size - _FINGERPRINT_BYTES), _FINGERPRINT_BYTES)
        return zlib.crc32(self.read_at(0, _FINGERPRINT_BYTES) + last)

    def read_at(self, offset: int, count: int) -> bytes:
        """`count` stored bytes, or as many as there are before the end."""
        count = min(count, self.size - offset)
        data = b""
        while len(data) < count:
            try:
                more = self._handle.read_at(offset + len(data), count - len(data))
            except OSError as error:
                raise _unreadable(self.location, error) from None
            if not more:
                raise changed(self.location, "has shrunk")
            data += more
        return data

    def chunks(self, report: ReadReport) -> Iterator[bytes]:
        """The decompressed content, in pieces of at most 1 MiB."""
        if self.codec is None:
            return self._stored_chunks(_PLAIN_CHUNK_BYTES, report)
        stored = self._stored_chunks(_COMPRESSED_CHUNK_BYTES, report)
        return decompress(self.codec, stored, self.location)

    def stream(self, report: ReadReport) -> BinaryIO:
        """The decompressed content as a file object."""
        return io.BufferedReader(_ChunkReader(self.chunks(report)))

    def _stored_chunks(self, step: int, report: ReadReport) -> Iterator[bytes]:
        for offset in range(0, self.size, step):
            data = self.read_at(offset, step)
            report.add_input_bytes(len(data))
            yield data


class Unreported:
    """The `ReadReport` of a look ahead, whose bytes a task will read and report later."""

    def add_input_bytes(self, count: int) -> None:
        return

    def warn(self, message: str) -> None:
        return


@contextmanager
def open_file(file: InputFile) -> Iterator[OpenFile]:
    handle: Handle
    if file.content is not None:
        handle = _Snapshot(file.content)
    else:
        try:
            handle = store_of(file.location).open(file.location)
        except OSError as error:
            raise _unreadable(file.location, error) from None
    try:
        if handle.size() < file.size:
            raise changed(file.location, "has shrunk")
        yield OpenFile(file, handle)
    finally:
        handle.close()


def changed(location: str, how: str) -> InputError:
    return InputError(
        f"{location} {how} since the input was listed; "
        "make the RDD again to read the files as they are now"
    )


def _unreadable(location: str, error: OSError) -> InputError:
    if isinstance(error, FileNotFoundError):
        hint = "" if is_remote(location) else ". On Ray, every node needs them at the same path"
        return InputError(f"{changed(location, 'has vanished')}{hint}")
    return InputError(f"cannot read {location}: {reason_of(error)}")


class _Snapshot:
    def __init__(self, content: bytes) -> None:
        self._content = content

    def size(self) -> int:
        return len(self._content)

    def read_at(self, offset: int, count: int) -> bytes:
        return self._content[offset : offset + count]

    def close(self) -> None:
        self._content = b""


class _ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._current = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if count := self._current.readinto(buffer):
            return count
        self._current = io.BytesIO(next(self._chunks, b""))
        return self._current.readinto(buffer)
