"""S3 and Google Cloud Storage as a store. Importing this loads Arrow."""

from __future__ import annotations

import os
from functools import lru_cache
from typing import Any

import pyarrow.fs as arrow_fs

from .stores import InputFile, is_hidden

_READ_AHEAD_BYTES = 8 << 20
_PROBE_BYTES = 64 << 10
_SMALL_OBJECT_BYTES = 1 << 20


def connect(location: str) -> tuple[Any, str]:
    """Arrow's file system for a URI, and the path within it."""
    scheme, _, path = location.partition("://")
    if scheme == "gs":
        return _gcs(os.environ.get("STORAGE_EMULATOR_HOST")), path
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    return _s3(path.partition("/")[0], endpoint), path


@lru_cache
def _s3(bucket: str, endpoint: str | None) -> Any:
    if not endpoint:
        return arrow_fs.S3FileSystem(region=arrow_fs.resolve_s3_region(bucket))
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
    scheme, _, host = endpoint.rstrip("/").rpartition("://")
    return arrow_fs.S3FileSystem(region=region, scheme=scheme or "https", endpoint_override=host)


@lru_cache
def _gcs(emulator: str | None) -> Any:
    from datetime import timedelta

    patience = timedelta(seconds=30)  # The default retries for 15 minutes, which looks like a hang.
    if not emulator:
        return arrow_fs.GcsFileSystem(retry_time_limit=patience)
    scheme, _, host = emulator.rstrip("/").rpartition("://")
    return arrow_fs.GcsFileSystem(
        anonymous=True, scheme=scheme or "http", endpoint_override=host, retry_time_limit=patience
    )


class RemoteStore:
    def exists(self, location: str) -> bool:
        system, path = connect(location)
        return bool(system.get_file_info(path).type != arrow_fs.FileType.NotFound)

    def names(self, location: str) -> list[str]:
        system, path = connect(location)
        if system.get_file_info(path).type != arrow_fs.FileType.Directory:
            return []
        return [entry.base_name for entry in system.get_file_info(arrow_fs.FileSelector(path))]

    def files(self, location: str) -> list[InputFile]:
        system, path = connect(location)
        entry = system.get_file_info(path)
        if entry.is_file:
            return [InputFile(location, entry.size)]
        found = sorted(
            (entry.path[len(path) + 1 :].split("/"), entry.size)
            for entry in system.get_file_info(arrow_fs.FileSelector(path, recursive=True))
            if entry.is_file
        )
        return [
            InputFile("/".join([location, *names]), size)
            for names, size in found
            if not any(map(is_hidden, names))
        ]

    def open(self, location: str) -> RemoteHandle:
        system, path = connect(location)
        return RemoteHandle(system.open_input_file(path))


class RemoteHandle:
    """Reads ahead, since each request costs a round trip."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._size: int = file.size()
        self._window = b""
        self._window_start = 0

    def size(self) -> int:
        return self._size

    def version(self) -> tuple[bytes, bytes]:
        """What the server calls this content, and this upload of it. Either may be empty."""
        metadata = self._file.metadata()
        content = metadata.get("ETag") or metadata.get("generation") or b""
        return content, metadata.get("VersionId", b"") + metadata.get("Last-Modified", b"")

    def read_at(self, offset: int, count: int) -> bytes:
        at = offset - self._window_start
        if at < 0 or at + count > len(self._window):
            if count < _PROBE_BYTES and self._size > _SMALL_OBJECT_BYTES:
                return self._fetch(offset, count)
            self._window = self._fetch(offset, max(count, _READ_AHEAD_BYTES))
            self._window_start, at = offset, 0
        return self._window[at : at + count]

    def close(self) -> None:
        self._file.close()

    def _fetch(self, offset: int, count: int) -> bytes:
        data: bytes = self._file.read_at(min(count, self._size - offset), offset)
        return data
