"""Lists and reads objects in S3 and Google Cloud Storage, through Arrow's file systems."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cache, cached_property, lru_cache
from typing import IO, Any

import pyarrow.fs

from ...errors import SettingError
from ..config import S3Options
from .base import FileVersion, InputFile, Selector, arrow_proxy, is_visible
from .throttling import PATIENCE_SECONDS, Patient, ThrottledError, patiently

arrow_fs = arrow_proxy(pyarrow.fs) if arrow_proxy else pyarrow.fs
_READ_AHEAD_BYTES = 8 << 20
_PROBE_BYTES = 64 << 10
_SMALL_OBJECT_BYTES = 1 << 20
# The pauses start at 50 ms and double, so that together they last about 200 s.
_UPLOAD_TRIES = 13
_GCS_SECONDS = 30
_AWS_HOST = re.compile(
    r"s3(?:[.-](?:dualstack\.)?([a-z]{2}-[a-z-]+-\d+))?\.amazonaws\.com(?:\.cn)?"
)


def connect(
    location: str, s3: S3Options | None = None, *, uploads: bool = False
) -> tuple[Any, str]:
    """Returns Arrow's file system for a URI, and the path within that file system.

    An upload's requests are made inside Arrow, where only the store's own library can repeat them.
    With `uploads` it does so for minutes, but also for a server that cannot be reached.
    """
    scheme, _, path = location.partition("://")
    if scheme == "gs":
        return Patient(_gcs(os.environ.get("STORAGE_EMULATOR_HOST"), uploads)), path
    options, variable = s3 or S3Options(), os.environ.get
    endpoint = options.endpoint or variable("AWS_ENDPOINT_URL_S3") or variable("AWS_ENDPOINT_URL")
    region = variable("AWS_REGION") or variable("AWS_DEFAULT_REGION")
    return Patient(_s3(path.partition("/")[0], options, endpoint, region, uploads)), path


@lru_cache
def _s3(
    bucket: str, options: S3Options, endpoint: str | None, usual_region: str | None, uploads: bool
) -> Any:
    if (options.access_key is None) != (options.secret_key is None):
        raise SettingError("fs.s3a.access.key and fs.s3a.secret.key must both be set, or neither")
    scheme, _, host = (endpoint or "").rstrip("/").rpartition("://")

    retries = (
        {"retry_strategy": arrow_fs.AwsDefaultS3RetryStrategy(_UPLOAD_TRIES)} if uploads else {}
    )

    def system(region: str, host: str) -> Any:
        # Arrow puts the bucket in the path only if it is given a host.
        if not host and options.path_style:
            host = f"s3.{region}.amazonaws.com" + ".cn" * region.startswith("cn-")
        return arrow_fs.S3FileSystem(
            access_key=options.access_key,
            secret_key=options.secret_key,
            session_token=options.session_token,
            anonymous=options.anonymous,
            region=region,
            scheme=scheme or ("https" if options.uses_tls else "http"),
            endpoint_override=host or None,
            force_virtual_addressing=options.path_style is False,
            **retries,
        )

    aws = _AWS_HOST.fullmatch(host)
    if aws and not aws[1]:  # AWS's global name stands for whichever region the bucket is in.
        host = ""
    region = options.region or (aws and aws[1])
    if region or host:
        return system(region or usual_region or "us-east-1", host)
    if usual_region and not _is_in_other_region(usual := system(usual_region, host), bucket):
        return usual
    return system(arrow_fs.resolve_s3_region(bucket), host)


def _is_in_other_region(system: Any, bucket: str) -> bool:
    """Arrow does not follow S3's redirect to another region. It only mentions it in an error."""
    try:
        system.get_file_info(bucket)
    except OSError as error:
        return "the bucket is located in" in str(error)
    return False


@lru_cache
def _gcs(emulator: str | None, uploads: bool) -> Any:
    # The default retries for 15 minutes, which looks like a hang.
    patience = timedelta(seconds=PATIENCE_SECONDS if uploads else _GCS_SECONDS)
    if not emulator:
        return arrow_fs.GcsFileSystem(retry_time_limit=patience)
    scheme, _, host = emulator.rstrip("/").rpartition("://")
    return arrow_fs.GcsFileSystem(
        anonymous=True, scheme=scheme or "http", endpoint_override=host, retry_time_limit=patience
    )


class ObjectFileSystem:
    def __init__(self, s3: S3Options | None = None) -> None:
        self._s3 = s3

    def exists(self, location: str) -> bool:
        system, path = connect(location, self._s3)
        return bool(system.get_file_info(path).type != arrow_fs.FileType.NotFound)

    def names(self, location: str) -> list[str]:
        system, path = connect(location, self._s3)
        if system.get_file_info(path).type != arrow_fs.FileType.Directory:
            return []
        # Arrow's flat listing of Google Cloud Storage leaves out folders with no marker object.
        selector = arrow_fs.FileSelector(path, recursive=location.startswith("gs:"))
        inside = (entry.path[len(path) + 1 :] for entry in system.get_file_info(selector))
        return list(filter(None, dict.fromkeys(name.partition("/")[0] for name in inside)))

    def files(self, location: str, selects: Selector = is_visible) -> list[InputFile]:
        system, path = connect(location, self._s3)
        entry = system.get_file_info(path)
        if entry.is_file:
            return [self._described(location, entry)]

        @cache
        def is_entered(folder: str) -> bool:
            parent = folder.rpartition("/")[0]
            return folder == location or (is_entered(parent) and selects(folder, True))

        found = {
            location + entry.path[len(path) :]: entry
            for entry in system.get_file_info(arrow_fs.FileSelector(path, recursive=True))
            if entry.is_file
        }
        return [
            self._described(name, found[name])
            for name in sorted(found, key=lambda name: name.split("/"))
            if is_entered(name.rpartition("/")[0]) and selects(name, False)
        ]

    def open(self, location: str) -> RemoteHandle:
        system, path = connect(location, self._s3)
        handle = RemoteHandle(system.open_input_file(path))
        if location.startswith("gs:") and handle.metadata.get("Content-Encoding") == b"gzip":
            return TranscodedHandle(handle, system, path)
        return handle

    def _described(self, location: str, entry: Any) -> InputFile:
        version = FileVersion(entry.size, entry.mtime_ns or 0)
        return InputFile(location, entry.size, version=version, s3=self._s3)


class RemoteHandle:
    """An open object. Large reads fetch ahead, since each request costs a round trip."""

    is_transcoded = False

    def __init__(self, file: Any) -> None:
        self._file = file
        self.stored_size: int = patiently(_asked, file.size)
        self._window = b""
        self._window_start = 0

    @cached_property
    def metadata(self) -> dict[str, bytes]:
        return dict(patiently(_asked, self._file.metadata))

    def size(self) -> int:
        return self.stored_size

    def version(self) -> tuple[bytes, bytes]:
        """Returns the server's tags for this content and for this upload. Either may be empty."""
        metadata = self.metadata
        content = metadata.get("ETag") or metadata.get("generation") or b""
        return content, metadata.get("VersionId", b"") + metadata.get("Last-Modified", b"")

    def was_rewritten(self, listed: FileVersion) -> bool:
        """An object is never appended to, so any change of size is a new upload."""
        if self.stored_size != listed.size:
            return True
        uploaded = self.metadata.get("Last-Modified") or self.metadata.get("timeCreated")
        if not (uploaded and listed.modified_ns):
            return False
        # A listing may give fractions of a second, which S3 rounds away in an object's header.
        return datetime.fromisoformat(uploaded.decode()).timestamp() >= listed.modified_ns / 1e9 + 1

    def read_at(self, offset: int, count: int) -> bytes:
        at = offset - self._window_start
        if at < 0 or at + count > len(self._window):
            if count <= _PROBE_BYTES and self.stored_size > _SMALL_OBJECT_BYTES:
                return self._fetch(offset, count)
            self._window = self._fetch(offset, max(count, _READ_AHEAD_BYTES))
            self._window_start, at = offset, 0
        return self._window[at : at + count]

    def close(self) -> None:
        self._file.close()

    def _fetch(self, offset: int, count: int) -> bytes:
        data: bytes = patiently(
            _asked, self._file.read_at, min(count, self.stored_size - offset), offset
        )
        return data


def _asked(method: Callable[..., Any], *arguments: int) -> Any:
    try:
        return method(*arguments)
    except ValueError as error:
        if "closed file" not in str(error):
            raise
        # Arrow says only this if Google Cloud Storage describes an object but will not send it.
        raise ThrottledError("the object was found, but not sent") from None


class TranscodedHandle(RemoteHandle):
    """An object with `Content-Encoding: gzip`, which Google Cloud Storage unpacks as it sends it.

    The server then ignores ranges and states no length, so the content goes to a temporary file.
    """

    is_transcoded = True

    def __init__(self, stored: RemoteHandle, system: Any, path: str) -> None:
        super().__init__(stored._file)
        self._system = system
        self._path = path
        self._copy: IO[bytes] | None = None

    def size(self) -> int:
        return self._downloaded().seek(0, os.SEEK_END)

    def read_at(self, offset: int, count: int) -> bytes:
        copy = self._downloaded()
        copy.seek(offset)
        return copy.read(count)

    def close(self) -> None:
        if self._copy:
            self._copy.close()
        super().close()

    def _downloaded(self) -> IO[bytes]:
        if self._copy is None:
            copy = tempfile.TemporaryFile()  # noqa: SIM115 (`close` closes it)
            with self._system.open_input_stream(self._path, compression=None) as stream:
                shutil.copyfileobj(stream, copy, _READ_AHEAD_BYTES)
            self._copy = copy
        return self._copy
