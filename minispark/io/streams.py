"""Opens a listed file and reads its bytes, as stored or decompressed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property

from ..errors import InputError
from ..ports import ReadReport
from ..util.counted_warnings import totals
from .compression import HEAD_BYTES, Codec, codec_by_suffix, decompress, detect, refuse_wrong_suffix
from .config import ErrorPolicy
from .filesystems import file_system_of
from .filesystems.base import (
    CorruptFileError,
    FileHandle,
    InputFile,
    MissingFileError,
    reason_of,
)

_PLAIN_CHUNK_BYTES = 1 << 20
# This is small because a decompressor copies the rest of its input at the end of each member.
_COMPRESSED_CHUNK_BYTES = 64 << 10


class OpenFile:
    """An input file, cut off at the size it was listed with. Every failure is an `InputError`."""

    def __init__(self, file: InputFile, handle: FileHandle | None) -> None:
        """A file whose content was copied by the listing has no `handle`."""
        self.location = file.location
        self.is_transcoded = handle is not None and handle.is_transcoded
        self._listed = file
        self._handle = handle
        self._head: bytes | None = None

    @cached_property
    def size(self) -> int:
        try:
            return self._handle.size() if self._handle and self.is_transcoded else self._listed.size
        except OSError as error:
            raise _unreadable(self.location, error) from None

    @property
    def is_plain(self) -> bool:
        """Tells whether an offset in the listed file is also an offset in its content."""
        return not self.is_transcoded and self.codec is None

    # Python 3.11's `cached_property` has one lock for all instances, so the threads that read many
    # files' heads would take turns.
    @property
    def head(self) -> bytes:
        """The first stored bytes, which tell the file's format."""
        if self._head is None:
            self._head = self.read_at(0, HEAD_BYTES)
        return self._head

    @property
    def codec(self) -> Codec | None:
        # An object that the server has decompressed still has its old suffix.
        claimed = None if self.is_transcoded else codec_by_suffix(self.location)
        return detect(self.location, self.head, claimed)

    def read_at(self, offset: int, count: int) -> bytes:
        """Returns `count` stored bytes, or as many as there are before the end."""
        count, data = min(count, self.size - offset), b""
        if self._handle is None:
            return (self._listed.content or b"")[offset : offset + count]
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
        """Yields the decompressed content, at most 1 MiB at a time."""
        if self.codec is None:
            return self.stored_chunks(report, 0, self.size)
        refuse_wrong_suffix(self.codec, self.head, self.location)
        stored = self.stored_chunks(report, 0, self.size, _COMPRESSED_CHUNK_BYTES)
        return decompress(self.codec, stored, self.location)

    def stored_chunks(
        self, report: ReadReport, start: int, end: int, step: int | None = None
    ) -> Iterator[bytes]:
        step = step or _PLAIN_CHUNK_BYTES
        for offset in range(start, end, step):
            data = self.read_at(offset, min(step, end - offset))
            report.add_input_bytes(len(data))
            yield data


class LookAheadReport:
    """A `ReadReport` that records nothing, for bytes that a task will read and report later."""

    def add_input_bytes(self, count: int) -> None:
        return

    def warn(self, message: str) -> None:
        return


class DriverReport(LookAheadReport):
    """A `ReadReport` for what the driver itself reads."""

    def warn(self, message: str) -> None:
        from ..serialization import warn  # Reading plain text should not load cloudpickle.

        warn(*totals([message]))


@contextmanager
def open_file(file: InputFile) -> Iterator[OpenFile]:
    """Opens a listed file, and checks before and after the reading that it has not changed."""
    if file.content is not None:
        yield OpenFile(file, None)
        return
    try:
        handle = file_system_of(file.location, file.s3).open(file.location)
    except OSError as error:
        raise _unreadable(file.location, error) from None
    with closing(handle):
        _check_unchanged(file, handle)
        yield OpenFile(file, handle)
        _check_unchanged(file, handle)


@contextmanager
def skipping(errors: ErrorPolicy, report: ReadReport) -> Iterator[None]:
    """Turns a corrupt or missing file into a warning, if the settings say to skip such files."""
    try:
        yield
    except CorruptFileError as error:
        if not errors.skips_corrupt:
            raise
        report.warn(f"ignoreCorruptFiles skips the rest of a file: {error}")
    except MissingFileError as error:
        if not errors.skips_missing:
            raise
        report.warn(f"ignoreMissingFiles skips a file: {error}")


def changed(location: str, how: str) -> InputError:
    return InputError(
        f"{location} {how} since the input was listed; "
        "make the RDD again to read the files as they are now"
    )


def _check_unchanged(file: InputFile, handle: FileHandle) -> None:
    try:
        has_shrunk = not handle.is_transcoded and handle.size() < file.size
        was_rewritten = file.version is not None and handle.was_rewritten(file.version)
    except OSError as error:
        raise _unreadable(file.location, error) from None
    if has_shrunk or was_rewritten:
        raise changed(file.location, "has shrunk" if has_shrunk else "has been rewritten")


def _unreadable(location: str, error: OSError) -> InputError:
    if isinstance(error, FileNotFoundError):
        missing = MissingFileError(str(changed(location, "has vanished")))
        missing.location = location
        return missing
    return InputError(f"cannot read {location}: {reason_of(error)}")
