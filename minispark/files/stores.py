"""What the local disk and the object stores have in common."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from .paths import is_remote


class InputFile(NamedTuple):
    """A file as it was when listed. Bytes past `size` are never read.

    `content` is set for files such as those of /proc, which misstate their size and differ from
    one reading to the next.
    """

    location: str
    size: int
    content: bytes | None = None


class Handle(Protocol):
    """An open file."""

    def size(self) -> int: ...

    def read_at(self, offset: int, count: int) -> bytes: ...

    def close(self) -> None: ...


class Store(Protocol):
    """Its methods raise `OSError`, which callers put into words."""

    def exists(self, location: str) -> bool: ...

    def names(self, location: str) -> list[str]:
        """The names in a folder; none if it is not a folder."""

    def files(self, location: str) -> list[InputFile]:
        """That file, or the files that are not hidden at any depth in that folder, by name."""

    def open(self, location: str) -> Handle: ...


def is_hidden(name: str) -> bool:
    return name.startswith((".", "_"))


def reason_of(error: OSError) -> str:
    return error.strerror or str(error)


def store_of(location: str) -> Store:
    if is_remote(location):
        from .remote import RemoteStore

        return RemoteStore()
    from .local import LocalStore

    return LocalStore()
