"""Defines the interface and the records that the local disk and the object stores share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

from ...errors import InputError
from ..config import S3Options


class CorruptFileError(InputError):
    """A file is damaged or cut short. `ignoreCorruptFiles` skips the rest of it."""


class MissingFileError(InputError):
    """A file does not exist. `ignoreMissingFiles` skips it."""

    location: str | None = None
    """The file, if a task missed it. The driver then looks whether it has that path itself."""


class FileVersion(NamedTuple):
    """A file's state when it was listed. A reader compares it to notice a rewrite."""

    size: int
    modified_ns: int
    host: str = ""
    inode: int = 0
    ends: int | None = None
    """A hash of the first and the last bytes of a local file."""


class InputFile(NamedTuple):
    """A file as it was when listed. Bytes past `size` are never read.

    `content` is set for files such as those of /proc, which misstate their size and differ from
    one reading to the next. `s3` may hold secrets, so an `InputFile` must not be stored.
    """

    location: str
    size: int
    content: bytes | None = None
    version: FileVersion | None = None
    s3: S3Options | None = None


class FileHandle(Protocol):
    """An open file that is read by offset."""

    @property
    def is_transcoded(self) -> bool:
        """Tells whether the server decompresses the file, so that its listed size is wrong."""

    def size(self) -> int: ...

    def read_at(self, offset: int, count: int) -> bytes: ...

    def was_rewritten(self, listed: FileVersion) -> bool:
        """Tells whether the bytes that were listed may have changed. An append does not count."""

    def close(self) -> None: ...


Selector: TypeAlias = Callable[[str, bool], bool]
"""A selector takes an entry's location and whether it is a folder, and says whether to list it."""

arrow_proxy: Callable[[Any], Any] | None = None
"""Wraps `pyarrow.fs` for the object stores. A sample run sets it, since it has no network."""


FOLDER_MARKER = "_$folder$"
"""EMR leaves an empty object beside each folder, with this after the folder's name."""


def is_hidden(name: str) -> bool:
    return name.startswith((".", "_")) or name.endswith(FOLDER_MARKER)


def is_visible(location: str, is_folder: bool) -> bool:
    return not is_hidden(location.rpartition("/")[2])


class FileSystem(Protocol):
    """A place that holds files. The methods raise `OSError`, which callers explain to the user."""

    def exists(self, location: str) -> bool: ...

    def names(self, location: str) -> list[str]:
        """Returns the names in a folder, or an empty list if the location is not a folder."""

    def files(self, location: str, selects: Selector = is_visible) -> list[InputFile]:
        """Lists the file at a location, or the selected files anywhere below it, sorted by name."""

    def open(self, location: str) -> FileHandle: ...


def reason_of(error: OSError) -> str:
    return error.strerror or str(error)
