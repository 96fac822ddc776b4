"""Figures and stages as they read in a sentence."""

from __future__ import annotations

from .events import Stage


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.{int(seconds < 0.01)}f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:.{int(unit != 'B')}f} {unit}"
        count /= 1024
    return f"{count:.1f} TiB"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def title(stage: Stage) -> str:
    """The same for every round of a loop."""
    if not stage.site:
        return f"stage {stage.stage}"
    if stage.ends_in in ("result", ""):
        return f"the last stage at {stage.site}"
    return f"the {stage.ends_in} stage at {stage.site}"


def headline(error: str) -> str:
    return error.partition("\n")[0][:200]


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]
