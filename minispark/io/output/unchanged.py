"""Finds the partition folders that an overwrite would only write again as they are."""

from __future__ import annotations

import filecmp
import os
from collections.abc import Collection, Iterable, Iterator


def unchanged_folders(result: str, target: str, finals: Iterable[str]) -> set[str]:
    """Returns the folders whose staged files have the bytes of the old ones, in the same order."""
    real = os.path.realpath(target)
    folders = set(map(os.path.dirname, finals)) - {""}
    return {f for f in folders if _are_alike(os.path.join(result, f), os.path.join(real, f))}


def around(target: str, names: Iterable[str], kept: Collection[str]) -> Iterator[str]:
    """Yields the entries that make up `names`, in order, without the folders in `kept`."""
    above = {folder[:at] for folder in kept for at, mark in enumerate(folder) if mark == "/"}
    pending = list(names)[::-1]
    while pending:
        if (name := pending.pop()) in above:
            pending += (f"{name}/{entry}" for entry in os.listdir(os.path.join(target, name)))
        elif name not in kept and os.path.dirname(name) not in kept:
            yield name


def _are_alike(new: str, old: str) -> bool:
    # An overwrite replaces a link, and never touches what the link points to.
    if not os.path.isdir(old) or os.path.realpath(old) != old:
        return False
    ours, theirs = sorted(os.listdir(new)), sorted(os.listdir(old))
    return list(map(_role, ours)) == list(map(_role, theirs)) and all(
        filecmp.cmp(os.path.join(new, one), os.path.join(old, other), shallow=False)
        for one, other in zip(ours, theirs, strict=True)
    )


def _role(name: str) -> str:
    """A reader ignores a part's number and its job's name, but not its suffix."""
    return f"part-{os.path.splitext(name)[1]}" if name.startswith("part-") else name
