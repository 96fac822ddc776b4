"""Names, compresses and commits the parts of a save, and explains its failures."""

from __future__ import annotations

import io
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import pairwise
from typing import Any, BinaryIO, NamedTuple

from ...errors import OutputError
from ..compression import codec_named
from ..config import DEFAULTS, FileConfig
from ..filesystems import file_system_of
from ..filesystems.base import reason_of
from ..paths import BadPathError, OnePath, anchor, is_remote, join
from .committer import LocalCommitter, OutputCommitter
from .modes import SUCCESS, Mode, Replacement

_BUFFER_BYTES = 256 << 10


class OutputExistsError(OutputError, FileExistsError):
    """The path of a save is taken."""


class StagedFile(NamedTuple):
    """One of the files that a task has written."""

    name: str
    folder: str = ""
    """Its place in the result, such as `year=2024/month=5`."""


class OutputFolder:
    """One save. The driver calls `begin`, then `commit` or `abort`; tasks call `open_part`."""

    def __init__(
        self,
        path: OnePath,
        *,
        suffix: str = "",
        codec: str | None = None,
        config: FileConfig = DEFAULTS,
        mode: Mode | None = None,
        has_unique_names: bool = False,
    ) -> None:
        """With no `mode`, Hadoop's settings say whether the path may exist."""
        try:
            self.path = join(*anchor(os.fsdecode(path), os.getcwd()))
        except BadPathError as error:
            raise OutputError(str(error)) from None
        self._codec = None if codec is None else codec_named(codec)
        self._suffix = suffix + (self._codec.suffix if self._codec else "")
        parent, _, name = self.path.rpartition("/")
        folder = f"{parent}/.{name[:40]}.minispark-{os.urandom(8).hex()}"
        mode = mode or ("parts" if config.overwrites else "error")
        keeps_unchanged = config.keeps_unchanged and mode in ("overwrite", "dynamic")
        self.replacement = Replacement(mode, suffix, keeps_unchanged)
        # New parts lie beside old ones for a while in an object store, and for good in an append.
        is_beside = mode == "append" or (mode in ("overwrite", "dynamic") and is_remote(self.path))
        self._job = _unique_name() if has_unique_names or is_beside else None
        self.s3 = config.s3_options(self.path)
        self._marks_success = config.marks_success
        self.staging_path: str | None = None
        self._committer: OutputCommitter
        if is_remote(self.path):
            if parent.endswith(":/"):
                raise OutputError(f"{self.path} is a bucket; save to a new folder inside it")
            from .object_store_committer import ObjectStoreCommitter

            self._committer = ObjectStoreCommitter(self.path, folder, self.replacement, self.s3)
        else:
            if self.replacement.may_exist and os.path.isdir(self.path):
                # The target may be a mount point, into which nothing can be renamed from outside.
                folder = os.path.join(self.path, os.path.basename(folder))
            self.staging_path = folder
            self._committer = LocalCommitter(self.path, folder, self.replacement)

    def __str__(self) -> str:
        return self.path

    def is_ignored(self) -> bool:
        """Tells whether the mode says to leave a path that exists as it is, and it does."""
        if self.replacement.mode != "ignore":
            return False
        with self._explained():
            return file_system_of(self.path, self.s3).exists(self.path)

    def begin(self) -> None:
        try:
            with self._explained():
                self._committer.begin()
        except BaseException:
            self.abort()
            raise

    def part_name(self, partition: int, attempt_id: int | str) -> str:
        return f"part-{partition:05d}.attempt-{attempt_id}"

    @contextmanager
    def open_part(self, partition: int, attempt_id: int | str) -> Iterator[BinaryIO]:
        """Opens the file of one attempt. The caller's own exceptions pass through unchanged."""
        name = self.part_name(partition, attempt_id)
        compressor = self._codec.new_compressor() if self._codec else None
        with self._explained(staged=True):
            file = self._committer.create(name)
        part = _PartWriter(file, compressor, self._explained)
        out = io.BufferedWriter(part, _BUFFER_BYTES)
        try:
            yield out
            out.close()
            with self._explained(staged=True):
                if compressor:
                    file.write(compressor.flush())
                self._committer.finish(file)
                self._committer.confirm()
        except BaseException:
            part.close()  # Otherwise the buffer would be flushed when it is garbage collected.
            with suppress(OSError):
                file.close()
            with suppress(OSError):
                self._committer.discard(name)
            raise

    def commit(
        self,
        results: Sequence[str | Sequence[StagedFile]],
        sidecars: Mapping[str, bytes] | None = None,
    ) -> None:
        """Publishes the file or files of each partition, given in order. A failure aborts.

        `sidecars` maps names to the content of small files that appear together with the parts.
        """
        parts = {}
        for partition, result in enumerate(results):
            counts = Counter[str]()
            for name, folder in [StagedFile(result)] if isinstance(result, str) else result:
                parts[name] = self._final_name(partition, folder, counts[folder])
                counts[folder] += 1
        sidecars = {**(sidecars or {}), **({SUCCESS: b""} if self._marks_success else {})}
        try:
            with self._explained(staged=True):
                for name, content in sidecars.items():
                    staged = f"sidecar-{len(parts)}" if "/" in name else name
                    with self._committer.create(staged) as file:
                        file.write(content)
                        self._committer.finish(file)
                    parts[staged] = name
                self._committer.publish(parts)
        finally:
            self._committer.remove()

    def abort(self) -> None:
        """Deletes the staged files. This is always safe: it never touches a committed result."""
        self._committer.remove()

    def _final_name(self, partition: int, folder: str, number: int) -> str:
        job = f"-{self._job}{'.' if folder else '-'}c{number:03d}" if self._job else ""
        return os.path.join(folder, f"part-{partition:05d}{job}{self._suffix}")

    @contextmanager
    def _explained(self, *, staged: bool = False) -> Iterator[None]:
        try:
            yield
        except FileExistsError:
            raise OutputExistsError(
                f"{self.path} already exists; delete it or save to another path"
            ) from None
        except OutputError:
            raise
        except OSError as error:
            if staged and isinstance(error, FileNotFoundError):
                raise OutputError(
                    f"cannot save to {self.path}: the driver and the executors do not share this "
                    "folder, or its staged files were deleted because the save is over; on a "
                    "cluster, save to a shared disk or an object store"
                ) from None
            raise OutputError(
                f"cannot save to {self.path}: {reason_of(error)}; "
                "save to a place that is writable and has room"
            ) from None


def _unique_name() -> str:
    digits = os.urandom(16).hex()  # This has the shape of a UUID, whose module is slow to import.
    return "-".join(digits[start:end] for start, end in pairwise((0, 8, 12, 16, 20, 32)))


class _PartWriter(io.RawIOBase):
    """Compresses bytes into a file. Closing it leaves that file open for `open_part` to finish."""

    def __init__(
        self, file: BinaryIO, compressor: Any, explained: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self._file = file
        self._compressor = compressor
        self._explained = explained
        self._written = 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._written

    def write(self, data: Any) -> int:
        with self._explained():
            self._file.write(self._compressor.compress(data) if self._compressor else data)
        self._written += len(data)
        return len(data)
