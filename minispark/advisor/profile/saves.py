"""Sends a sample run's saves to its private folder where the sandbox cannot take them."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Any

from ...io.config import DEFAULTS, FileConfig
from ...io.filesystems.base import InputFile
from ...io.listing import InputPaths
from ...io.output.folder import OutputFolder
from ...io.paths import BadPathError, anchor, is_remote, join
from . import measurements
from .patches import around


class SaveRedirector:
    def __init__(self, has_overlay: bool) -> None:
        self._has_overlay = has_overlay
        self._began = time.time()
        self._substitutes: dict[str, str] = {}
        """The private folder that replaces each target."""
        self._stages: dict[str, int] = {}
        """The stage that wrote each folder."""

    def install(self) -> None:
        around(OutputFolder, "__init__", self._redirect_save)
        around(InputPaths, "_files_of", self._redirect_input)

    def note(self, folder: str, stage: int) -> None:
        self._stages[folder] = stage

    def stage_of(self, file: InputFile) -> int | None:
        """Return the stage that wrote this file, if this run did. The script may have moved it."""
        location = file.location
        if is_remote(location) or "/part-" not in location:
            return None
        latest = max(self._stages.values(), default=None)
        is_new = os.stat(location).st_mtime >= self._began
        return self._stages.get(os.path.dirname(location), latest if is_new else None)

    def _redirect_save(
        self,
        real: Callable[..., None],
        folder: OutputFolder,
        path: Any,
        config: FileConfig = DEFAULTS,
        **options: Any,
    ) -> None:
        options["config"] = config
        real(folder, path, **options)  # This only checks the path and makes it absolute.
        target = folder.path
        if target.startswith(measurements.folder() + os.sep):
            return
        measurements.write(measurements.WithheldSave(target))
        self._substitutes.pop(target, None)
        if self._has_overlay:  # Without one, the script may have failed to delete an old target.
            may_exist = folder.replacement.mode != "error" and os.path.isdir(target)
            if os.path.lexists(target) and not may_exist:
                note = f"{target} exists, so the real run will refuse to save there."
                measurements.write(measurements.TagNote(note))
            elif not is_remote(target) and _can_be_made(target):
                return
        substitute = os.path.join(measurements.folder(), "saves", os.urandom(8).hex())
        self._substitutes[target] = substitute
        real(folder, substitute, **options)

    def _redirect_input(
        self, real: Callable[..., list[InputFile]], paths: InputPaths, path: str
    ) -> list[InputFile]:
        try:
            location = join(*anchor(path, os.getcwd()))
        except BadPathError:
            return real(paths, path)
        for target, substitute in self._substitutes.items():
            if f"{location}/".startswith(f"{target}/"):
                return real(paths, substitute + location.removeprefix(target))
        return real(paths, path)


def _can_be_made(path: str) -> bool:
    """Some folders stay read-only under an overlay, and only an attempt shows which."""
    path = os.path.join(path, ".minispark-probe") if os.path.isdir(path) else path
    try:
        os.makedirs(path)
        os.rmdir(path)
    except OSError:
        return False
    return True
