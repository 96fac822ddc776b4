"""The modes of a save, which say what becomes of the data that is at its path already."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from ...errors import AnalysisException, OutputError
from ..compression import CODECS

Mode: TypeAlias = Literal["error", "ignore", "append", "overwrite", "dynamic", "parts"]
""""dynamic" replaces only the partition folders that get new rows, and "parts" only the numbered
parts of one format."""

SUCCESS = "_SUCCESS"
_NAMES: dict[str, Mode] = {
    "append": "append",
    "overwrite": "overwrite",
    "ignore": "ignore",
    "error": "error",
    "errorifexists": "error",
    "default": "error",
}
_CODEC_SUFFIX = "|".join(re.escape(codec.suffix) for codec in CODECS)
_PART = re.compile(rf"part-\d{{5,}}(.*?)(?:{_CODEC_SUFFIX})?")
_STAGING = re.compile(r"\..*\.minispark-[0-9a-f]{16}(\.old)?", re.S)


def mode_named(name: str) -> Mode:
    if (mode := _NAMES.get(str(name).lower())) is None:
        raise AnalysisException(
            f"{name!r} is not a save mode; use append, overwrite, ignore or error",
            "INVALID_SAVE_MODE",
        )
    return mode


class Replacement(NamedTuple):
    mode: Mode
    suffix: str
    """The suffix of the format's parts, without a codec's."""
    keeps_unchanged: bool = False
    """If set, a local partition folder stays as it is when its new files would be the same."""

    @property
    def may_exist(self) -> bool:
        return self.mode not in ("error", "ignore")

    def outdated(self, names: Iterable[str], finals: Sequence[str]) -> list[str]:
        """Returns the files and folders to delete, given the old names and the new files."""
        if self.mode == "overwrite":
            return [name for name in names if not _STAGING.fullmatch(name)]
        if self.mode == "dynamic":
            return list(filter(None, dict.fromkeys(map(os.path.dirname, finals))))
        return list(filter(self._is_old_part, names)) if self.mode == "parts" else []

    def refuse_to_empty(self, folder: str) -> None:
        """Raises if an overwrite would delete something that cannot be an earlier result."""
        if self.mode != "overwrite" or not os.path.isdir(folder):
            return
        import tempfile

        places = {
            "the working directory": os.getcwd(),
            "the home folder": os.path.expanduser("~"),
            "the folder for temporary files": tempfile.gettempdir(),
            "Python's installation": sys.prefix,
            "the system's Python": sys.base_prefix,
            "the running program": getattr(sys.modules["__main__"], "__file__", None),
        }
        for what, path in places.items():
            if path and _holds(folder, os.path.realpath(path)):
                raise _refusal(folder, what)
        if os.path.lexists(os.path.join(folder, ".git")):
            raise _refusal(folder, "a Git repository")

    def _is_old_part(self, name: str) -> bool:
        """An old part that stayed would be read with the new ones. Its checksum file goes too."""
        if name.startswith(".") and name.endswith(".crc"):
            name = name[1:].removesuffix(".crc")
        part = _PART.fullmatch(name)
        return name == SUCCESS or (part is not None and part[1] == self.suffix)


def _holds(folder: str, path: str) -> bool:
    """Inodes are compared, since links, mounts and case can give one folder many names."""
    if os.path.exists(path) and os.path.samefile(folder, path):
        return True
    return path != "/" and _holds(folder, os.path.dirname(path))


def _refusal(folder: str, what: str) -> OutputError:
    return OutputError(
        f"overwriting {folder} would delete {what}; save to a folder that holds only the result"
    )
