"""Computes keys for the content of files. A file is read only if its stamp may have changed."""

from __future__ import annotations

import errno
import os
import stat
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple, Protocol

import xxhash

from ..errors import InputError
from ..io.filesystems.base import InputFile, reason_of
from ..io.paths import is_remote
from ..io.streams import changed, open_file
from .block_digests import (
    BLOCK_BYTES,
    DIGEST_BYTES,
    SHARE_BYTES,
    digest_block,
    hash_blocks,
    hash_descriptor,
    in_threads,
    range_key,
)
from .file_stamps import FileStamp, may_change_unstamped

# Without O_NONBLOCK, a pipe put in the file's place would hang the driver.
_READING = os.O_RDONLY | os.O_NONBLOCK
_HASHED_BYTES_PER_SECOND = 2 << 30
_REQUESTS_AT_ONCE = 16
_MOST_TAILS = 4096


class NoteStore(Protocol):
    """Stores small values across runs. Any of them may be forgotten."""

    def notes(self, keys: Iterable[bytes]) -> dict[bytes, Any]: ...

    def set_notes(self, values: Mapping[bytes, Any]) -> None:
        """Store any values that msgpack can encode. A value of None deletes the note."""


def digest_file(path: str) -> bytes:
    """Hash all the bytes of a regular file. Raises `OSError`."""
    return _digest_file(path, None)


class FileContent:
    """The first `file.size` bytes of a file, as they were when hashed."""

    inode: tuple[int, int] | None = None
    _current = True

    def __init__(self, file: InputFile) -> None:
        self.file = file
        self.digest = self.span(0, file.size)
        """The digest covers only the bytes, so a move, a copy or a touch leaves it unchanged."""

    def span(self, start: int, end: int) -> bytes:
        """Return a key for the bytes [start, end) and their offsets, which appends do not change.

        The key may cover earlier bytes of the first block, but none from `end` on. `span(0, n)` is
        the digest that the file had when it was `n` bytes long.
        """
        raise NotImplementedError

    def is_current(self) -> bool:
        """Return whether a task that read the file at any time since the hash saw these bytes."""
        try:
            self._current = self._current and self._is_unchanged()
        except OSError:
            self._current = False
        return self._current

    def _is_unchanged(self) -> bool:
        raise NotImplementedError


class ContentHasher:
    """Hashes files, and keeps a note for each so that later runs need not hash it again."""

    def __init__(self, notes: NoteStore, always_hash: bool) -> None:
        self._scanner = _Scanner(notes, always_hash)

    def of(self, files: Sequence[InputFile]) -> list[FileContent]:
        """Hash these files. Raises `InputError` if one is unreadable, or shorter than listed."""
        stored = [file for file in files if file.content is None]
        remote = [file for file in stored if is_remote(file.location)]
        objects = dict(zip(remote, in_threads(_of_object, remote, _REQUESTS_AT_ONCE), strict=True))
        try:
            scans = self._scanner.scan({f.location: f.size for f in stored if f not in objects})
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {reason_of(error)}") from None
        contents: list[FileContent] = []
        for file in files:
            if file.content is not None:
                contents.append(_Read(file))
            elif file in objects:
                contents.append(objects[file])
            else:
                contents.append(_Local(file, scans[file.location], self._scanner))
        return contents

    def save(self) -> None:
        """Note the digests of the parts of blocks that have been hashed since the last call."""
        self._scanner.save_tails()

    def digest_file(self, path: str) -> bytes:
        """Hash like the function of the same name, but trust the noted stamps."""
        return _digest_file(path, self._scanner)


class _Scan(NamedTuple):
    """The digests of a file's first `stamp.size` bytes."""

    stamp: FileStamp
    digests: bytes
    stable: bool
    """Whether any later write must change the stamp."""


class _Scanner:
    def __init__(self, notes: NoteStore, always_hash: bool) -> None:
        self._notes = notes
        self.always_hash = always_hash
        self._tails: dict[bytes, dict[bytes, bytes]] = {}
        self._unsaved: set[bytes] = set()

    def tail(self, path: str, name: bytes, compute: Callable[[], bytes | None]) -> bytes | None:
        """Return the digest of a block's start, which `name` identifies by content and length.

        Each append adds a cut to a file, and reading the block at every cut would grow dear.
        """
        key = b"tails:" + _note_key(path)
        if key not in self._tails:
            self._tails[key] = self._notes.notes([key]).get(key, {})
        tails = self._tails[key]
        if name not in tails and (digest := compute()):
            tails[name] = digest
            self._unsaved.add(key)
        return tails.get(name)

    def save_tails(self) -> None:
        keys, self._unsaved = self._unsaved, set()
        newest = {key: dict(list(self._tails[key].items())[-_MOST_TAILS:]) for key in keys}
        self._notes.set_notes(newest)

    def scan(self, sizes: Mapping[str, int]) -> dict[str, _Scan]:
        """Return each file's scan by path. The sizes only guide how the work is shared out."""
        if not sizes:
            return {}
        keys = {path: _note_key(path) for path in sizes}
        noted = self._notes.notes(keys.values())
        scans = {}
        for path, key in keys.items():
            if key in noted and not self.always_hash:
                stamp = _stamp(path)
                if tuple(noted[key][0]) == stamp:
                    scans[path] = _Scan(stamp, noted[key][1], True)
        unknown = [path for path in sizes if path not in scans]
        # Large files are shared among threads already, and small ones would only fight for the GIL.
        middling = [path for path in unknown if BLOCK_BYTES <= sizes[path] <= SHARE_BYTES]
        scans.update(zip(middling, in_threads(_scan, middling), strict=True))
        scans.update({path: _scan(path) for path in unknown if path not in scans})
        news = {}
        for path in unknown:
            stamp, digests, stable = scans[path]
            note = [list(stamp), digests] if stable else None
            if note != noted.get(keys[path]):
                news[keys[path]] = note
        if news:
            self._notes.set_notes(news)
        return scans


class _Hashed(FileContent):
    def __init__(self, file: InputFile, size: int, digests: bytes) -> None:
        """The digests cover `size` bytes, which may be more than were listed."""
        if size < file.size:
            raise changed(file.location, "has shrunk")
        self._size = size
        self._digests = digests
        self._tails: dict[int, bytes] = {}
        super().__init__(file)

    def span(self, start: int, end: int) -> bytes:
        if not 0 <= start <= end <= self.file.size:
            raise ValueError(f"[{start}, {end}) is not within {self.file.size} bytes")
        first, last = start // BLOCK_BYTES, end // BLOCK_BYTES
        whole = self._digests[first * DIGEST_BYTES : last * DIGEST_BYTES]
        if end not in self._tails:
            self._tails[end] = self._tail(end)
        return range_key(start, end, whole, self._tails[end])

    def _tail(self, end: int) -> bytes:
        """Return the digest of the part of a block that comes before `end`."""
        number, length = divmod(end, BLOCK_BYTES)
        if not length:
            return b""
        known = self._digests[number * DIGEST_BYTES : (number + 1) * DIGEST_BYTES]
        if end == self._size:
            return known
        if digest := self._start_of_block(end - length, length, known):
            return digest
        self._current = False
        return os.urandom(DIGEST_BYTES)  # The bytes are gone, so nothing may match them.

    def _start_of_block(self, offset: int, length: int, known: bytes) -> bytes | None:
        try:
            with open_file(self.file._replace(size=self._size)) as file:
                block = file.read_at(offset, BLOCK_BYTES)
        except OSError:
            return None
        return digest_block(block[:length]) if digest_block(block) == known else None


class _Local(_Hashed):
    def __init__(self, file: InputFile, scan: _Scan, scanner: _Scanner) -> None:
        self._latest = scan
        self._scanner = scanner
        self.inode = (scan.stamp.device, scan.stamp.inode)
        super().__init__(file, scan.stamp.size, scan.digests)

    def _start_of_block(self, offset: int, length: int, known: bytes) -> bytes | None:
        read = partial(super()._start_of_block, offset, length, known)
        return self._scanner.tail(self.file.location, known + b"%d" % length, read)

    def _is_unchanged(self) -> bool:
        path, latest = self.file.location, self._latest
        stamp = _stamp(path)
        if stamp == latest.stamp:
            if latest.stable and not self._scanner.always_hash:
                return True
        elif not stamp.grew_from(latest.stamp):
            return False  # The file may have been changed, and changed back.
        scan = self._scanner.scan({path: stamp.size})[path]
        if scan.stamp != stamp and not scan.stamp.grew_from(stamp):
            return False
        if _Local(self.file, scan, self._scanner).digest != self.digest:
            return False
        self._latest = scan
        return True


class _Read(_Hashed):
    """The content of a snapshot, or of an object whose server names no version."""

    def __init__(self, file: InputFile) -> None:
        with open_file(file) as opened:
            starts = range(0, file.size, BLOCK_BYTES)
            size, digests = hash_blocks(opened.read_at(start, BLOCK_BYTES) for start in starts)
        super().__init__(file, size, digests)

    def _is_unchanged(self) -> bool:
        return self.file.content is not None or _Read(self.file).digest == self.digest


class _Version(NamedTuple):
    size: int
    content: bytes
    upload: bytes


class _Versioned(FileContent):
    """An object that is known by its version and not downloaded. It is only ever replaced whole."""

    def __init__(self, file: InputFile, version: _Version) -> None:
        self._version = version
        # Servers promise only that a tag differs among the versions of one object.
        server = file.s3 and file.s3.endpoint
        self._name = repr((server, file.location, version.size, version.content)).encode()
        super().__init__(file)

    def span(self, start: int, end: int) -> bytes:
        return range_key(start, end, self._name)

    def _is_unchanged(self) -> bool:
        return _version(self.file) == self._version


def _of_object(file: InputFile) -> FileContent:
    version = _version(file)
    if version.size < file.size:
        raise changed(file.location, "has shrunk")
    return _Versioned(file, version) if version.content else _Read(file)


def _version(file: InputFile) -> _Version:
    from ..io.filesystems.object_store import ObjectFileSystem

    try:
        with closing(ObjectFileSystem(file.s3).open(file.location)) as handle:
            return _Version(handle.stored_size, *handle.version())
    except OSError as error:
        raise InputError(f"cannot read {file.location}: {reason_of(error)}") from None


def _digest_file(path: str, scanner: _Scanner | None) -> bytes:
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    if not stat.S_ISREG(status.st_mode) and path != os.devnull:
        raise OSError(errno.EINVAL, "it is a pipe, a socket or a device", path)
    if status.st_size <= BLOCK_BYTES:
        # Read to the end: the files of /proc misstate their size, and change under one stamp.
        with open(os.open(path, _READING), "rb") as file:
            size, digests = hash_blocks(iter(lambda: file.read(BLOCK_BYTES), b""))
    else:
        scan = scanner.scan({path: status.st_size})[path] if scanner else _scan(path)
        size, digests = scan.stamp.size, scan.digests
    return range_key(0, size, digests)


def _note_key(path: str) -> bytes:
    absolute = path if path.startswith("/") else os.path.abspath(path)
    return b"file:" + xxhash.xxh3_128_digest(os.fsencode(absolute))


def _stamp(path: str) -> FileStamp:
    descriptor = os.open(path, _READING)
    try:
        return FileStamp.of(descriptor)
    finally:
        os.close(descriptor)


def _scan(path: str) -> _Scan:
    descriptor = os.open(path, _READING)
    try:
        stamp = FileStamp.of(descriptor)
        racy = stamp.racy_seconds()
        # Waiting is cheaper than hashing the file again in the next run.
        if 0 < racy < stamp.size / _HASHED_BYTES_PER_SECOND:
            time.sleep(racy)
            stamp = FileStamp.of(descriptor)
            racy = stamp.racy_seconds()
        is_quiet = not racy and not may_change_unstamped(descriptor)
        digests = hash_descriptor(descriptor, stamp.size)
        return _Scan(stamp, digests, is_quiet and FileStamp.of(descriptor) == stamp)
    except OSError as error:
        error.filename = path
        raise
    finally:
        os.close(descriptor)
