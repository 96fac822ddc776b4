"""Reads and writes small JSON files that carry a version and are replaced atomically."""

from __future__ import annotations

from pathlib import Path
from typing import TypeVar

import msgspec

from ..util.fs import write_atomically
from .errors import ClusterError

T = TypeVar("T")


class DamagedRecord(ClusterError):
    """The file is not a record of any version."""


class _Versioned(msgspec.Struct):
    version: int


def save(path: Path, record: msgspec.Struct) -> None:
    fields = {"version": _version_of(type(record)), **msgspec.to_builtins(record)}
    # The file is private, which matters because some records hold secrets.
    write_atomically(path, msgspec.json.format(msgspec.json.encode(fields)) + b"\n")


def load(path: Path, kind: type[T]) -> T:
    data = path.read_bytes()
    try:
        version = msgspec.json.decode(data, type=_Versioned).version
        if version > _version_of(kind):
            raise ClusterError(
                f"{path} was written by a newer minispark (format {version}; this one reads "
                f"{_version_of(kind)}): upgrade minispark"
            )
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError as error:
        raise DamagedRecord(f"{path} is damaged: {error}") from None


def _version_of(kind: type) -> int:
    """Each kind of record has a version of its own, which it names once that is no longer 1."""
    return getattr(kind, "VERSION", 1)
