"""Expands the paths that a user gives into a list of files."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from itertools import chain, compress, takewhile
from typing import Literal, TypeAlias

from ..errors import InputError
from .config import DEFAULTS, FileConfig
from .filesystems import file_system_of
from .filesystems.base import (
    FOLDER_MARKER,
    FileSystem,
    InputFile,
    MissingFileError,
    is_hidden,
    reason_of,
)
from .globs import expand_braces, has_wildcards, matching, split_commas
from .overlap import overlapped, overlapped_map
from .paths import BadPathError, Paths, anchor, is_remote, join
from .table_formats import refuse_enclosing_tables, refuse_log

ListingMode: TypeAlias = Literal["nested", "flat", "table", "flat table", "parquet", "flat parquet"]
"""A listing mode says how a reader treats a folder.

The flat modes skip sub-folders. The table and parquet modes list as Spark SQL does: a name such as
`_day=1` is not hidden, a partition folder is always entered, and a table with a log is refused.
"""


class InputPaths:
    """The files, folders and globs of one input, and the working folder they start from."""

    def __init__(
        self, path: Paths, config: FileConfig = DEFAULTS, mode: ListingMode = "nested"
    ) -> None:
        given = [path] if isinstance(path, str | bytes | os.PathLike) else path
        try:
            self._texts = [os.fsdecode(item) for item in given]
        except TypeError:
            raise TypeError(
                f"a path must be a str, an os.PathLike or a list of those, not {path!r}"
            ) from None
        self._cwd = os.getcwd()
        self.config = config
        self._mode = mode
        self._is_table = mode not in ("nested", "flat")
        self._is_frame = mode in ("flat table", "flat parquet")
        self._roots: dict[str, str] = {}

    def __str__(self) -> str:
        return ",".join(self._texts)

    def files(self) -> list[InputFile]:
        """Lists the files as they are now, in reading order."""
        files = []
        items = [item for text in self._texts for item in split_commas(text, self._exists)]
        for listed in overlapped(self._files_of, items):
            try:
                files += listed()
            except MissingFileError as error:
                if self._is_frame:  # Programs look for these words to detect a first run.
                    raise InputError(f"Path does not exist: {error}", "PATH_NOT_FOUND") from None
                # Spark SQL requires the named paths to exist whatever this setting says.
                if self._is_table or not self.config.errors.skips_missing:
                    raise InputError(str(error)) from None
                from ..serialization import warn  # Reading plain text should not load cloudpickle.

                warn(f"ignoreMissingFiles skips a path: {error}")
        return files

    def set_base(self, path: str) -> None:
        """Makes `folders_of` count from this folder, which must hold every listed file."""
        base = join(*anchor(path, self._cwd))
        for location in self._roots:
            if not location.startswith(base.rstrip("/") + "/"):
                raise InputError(f"basePath is {base}, but the input {location} is not inside it")
        self._roots = dict.fromkeys(self._roots, base)

    def folders_of(self, file: InputFile) -> list[str]:
        """Returns the names of the folders between a listed file and the path that led to it."""
        root = self._roots.get(file.location, file.location)
        return file.location[len(root) :].strip("/").split("/")[:-1]

    def _exists(self, path: str) -> bool:
        try:
            root, rest = anchor(path, self._cwd)
            if is_remote(root) and rest.endswith(":"):  # In "s3://b/a,s3://b/c", "a,s3:" is no key.
                return False
            return self._file_system(root).exists(join(root, rest))
        except (ValueError, OSError):
            return False

    def _files_of(self, path: str) -> list[InputFile]:
        try:
            root, rest = anchor(path, self._cwd)
            system, literal = self._file_system(root), join(root, rest)
            matches = _matches(system, root, rest, self._is_hidden)
            if self._mode.endswith("parquet"):
                # A user who names one file of a Delta table has chosen it, so it is not refused.
                is_file = matches == [literal] and not system.names(literal)
                refuse_enclosing_tables(system, [] if is_file else matches)
            below = partial(self._below, system, pattern=literal)
            return list(chain.from_iterable(overlapped_map(below, matches)))
        except InputError:
            raise
        except BadPathError as error:
            raise InputError(str(error)) from None
        except OSError as error:
            raise InputError(f"cannot list {error.filename or path}: {reason_of(error)}") from None
        except ValueError as error:  # Arrow has rejected a key, or a local name holds a NUL.
            raise InputError(f"cannot list {path}: {error}") from None

    def _file_system(self, root: str) -> FileSystem:
        return file_system_of(root, self.config.s3_options(root))

    def _below(self, system: FileSystem, match: str, pattern: str) -> list[InputFile]:
        files = system.files(match, partial(self._selects, match))
        if self._is_table:
            root = _shared_folder(match, pattern) if self._mode == "parquet" else match
            self._roots.update((file.location, root) for file in files)
        if self._is_frame and not self.config.recursive:
            # Partition folders may lie below other folders, so the walk had to enter them all.
            nested = ((file, self.folders_of(file)) for file in files)
            return [file for file, names in nested if not names or "=" in "".join(names)]
        return files

    def _selects(self, root: str, location: str, is_folder: bool) -> bool:
        if self._is_table:
            refuse_log(location, root)
        if is_folder and self._mode == "flat" and not self.config.recursive:
            return False
        return not self._is_hidden(location.rpartition("/")[2])

    def _is_hidden(self, name: str) -> bool:
        is_partition = name.startswith("_") and "=" in name and not name.endswith(FOLDER_MARKER)
        return is_hidden(name) and not (self._is_table and is_partition)


def _shared_folder(match: str, pattern: str) -> str:
    """Returns the part of a match that lies above the pattern's first wildcard."""
    pairs = zip(match.split("/"), pattern.split("/"), strict=False)
    return "/".join(name for name, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _matches(system: FileSystem, root: str, rest: str, hides: Callable[[str], bool]) -> list[str]:
    literal = join(root, rest)
    if system.exists(literal):
        return [literal]
    patterns = expand_braces(rest)
    if patterns == {rest} and not has_wildcards(rest):
        raise MissingFileError(f"the input {literal} does not exist")
    # The pattern is also tried unexpanded, since a folder may have braces in its name.
    found = {
        match for pattern in {rest, *patterns} for match in _glob(system, root, pattern, hides)
    }
    if not found:
        raise MissingFileError(
            f"no file matches {literal} (wildcards pass over names that begin with . or _)"
        )
    return sorted(found, key=lambda location: location.split("/"))


def _glob(system: FileSystem, root: str, pattern: str, hides: Callable[[str], bool]) -> list[str]:
    found, listed = [root], False
    for part in filter(None, pattern.split("/")):
        listed = has_wildcards(part)
        names_in = partial(_matching_names, system, pattern=part, hides=hides)
        names = overlapped_map(names_in, found) if listed else [[part]] * len(found)
        found = [join(at, name) for at, some in zip(found, names, strict=True) for name in some]
    return found if listed else list(compress(found, overlapped_map(system.exists, found)))


def _matching_names(
    system: FileSystem, folder: str, pattern: str, hides: Callable[[str], bool]
) -> list[str]:
    names = system.names(folder)
    if pattern in names:
        return [pattern]
    return [name for name in matching(names, pattern) if is_hidden(pattern) or not hides(name)]
