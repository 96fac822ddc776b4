"""From the paths that a user gives to the files they stand for."""

from __future__ import annotations

import os
import re

from ..errors import InputError
from .globs import expand_braces, has_wildcards, name_matcher, split_commas
from .paths import BadPath, Paths, anchor, is_remote, join
from .stores import InputFile, Store, is_hidden, reason_of, store_of


class InputPaths:
    """Files, folders, globs and lists of them, tied to the working folder of the moment."""

    def __init__(self, path: Paths) -> None:
        given = [path] if isinstance(path, str | bytes | os.PathLike) else path
        try:
            self._texts = [os.fsdecode(item) for item in given]
        except TypeError:
            raise TypeError(
                f"a path must be a str, an os.PathLike or a list of those, not {path!r}"
            ) from None
        self._cwd = os.getcwd()

    def __str__(self) -> str:
        return ",".join(self._texts)

    def files(self) -> list[InputFile]:
        """The files as they are now, in reading order."""
        return [
            file
            for text in self._texts
            for item in split_commas(text, self._exists)
            for file in self._files_of(item)
        ]

    def _exists(self, path: str) -> bool:
        try:
            root, rest = anchor(path, self._cwd)
            if is_remote(root) and rest.endswith(":"):  # The scheme of the list's next item.
                return False
            return store_of(root).exists(join(root, rest))
        except (ValueError, OSError):
            return False

    def _files_of(self, path: str) -> list[InputFile]:
        try:
            root, rest = anchor(path, self._cwd)
            store = store_of(root)
            return [file for match in _matches(store, root, rest) for file in store.files(match)]
        except InputError:
            raise
        except BadPath as error:
            raise InputError(str(error)) from None
        except re.error as error:
            raise InputError(f"{path} is not a valid glob: {error.msg}") from None
        except OSError as error:
            raise InputError(f"cannot list {error.filename or path}: {reason_of(error)}") from None
        except ValueError as error:  # Arrow's refusal of a key, or a NUL in a local name.
            raise InputError(f"cannot list {path}: {error}") from None


def _matches(store: Store, root: str, rest: str) -> list[str]:
    literal = join(root, rest)
    if store.exists(literal):
        return [literal]
    patterns = expand_braces(rest)
    if patterns == [rest] and not has_wildcards(rest):
        raise InputError(f"the input {literal} does not exist")
    # A folder may really have braces in its name.
    found = {match for pattern in {rest, *patterns} for match in _glob(store, root, pattern)}
    if not found:
        raise InputError(
            f"no file matches {literal} (wildcards pass over names that begin with . or _)"
        )
    return sorted(found, key=lambda location: location.split("/"))


def _glob(store: Store, root: str, pattern: str) -> list[str]:
    found, listed = [root], False
    for part in filter(None, pattern.split("/")):
        listed = has_wildcards(part)
        found = [
            join(folder, name)
            for folder in found
            for name in (_matching_names(store, folder, part) if listed else [part])
        ]
    return found if listed else [location for location in found if store.exists(location)]


def _matching_names(store: Store, folder: str, pattern: str) -> list[str]:
    names = store.names(folder)
    if pattern in names:
        return [pattern]
    matcher = name_matcher(pattern)
    wants_hidden = is_hidden(pattern)
    return [name for name in names if matcher.fullmatch(name) and is_hidden(name) == wants_hidden]
