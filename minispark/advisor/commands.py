"""`rm` and `mv` for a sample run, since scripts often clear old output with them."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import sys

from . import records, shadow

_NAMES = ("rm", "mv")


def install() -> None:
    """Put them ahead of the real ones, for every program that this process starts."""
    folder = os.path.join(records.folder(), "bin")
    os.mkdir(folder)
    for name in _NAMES:
        command = shlex.join([*records.python_running("commands"), name])
        with open(os.path.join(folder, name), "w", encoding="utf-8") as file:
            file.write(f'#!/bin/sh\nexec {command} "$@"\n')
            os.fchmod(file.fileno(), 0o700)
    os.environ["PATH"] = folder + os.pathsep + os.environ.get("PATH", os.defpath)


def main() -> None:
    """Options are passed over: whatever is named goes, and only from the run's view."""
    shadow.install()
    name, *paths = (word for word in sys.argv[1:] if not word.startswith("-"))
    if name == "mv":
        for path in paths[:-1]:
            shutil.move(path, paths[-1])
        return
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            (shutil.rmtree if os.path.isdir(path) else os.unlink)(path)
