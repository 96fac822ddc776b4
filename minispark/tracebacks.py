"""Shows an error that minispark raised on purpose with the user's own frames, and none of ours."""

from __future__ import annotations

import sys
import traceback
from types import TracebackType

from .errors import InputError, MinisparkError
from .serialization import is_ours, is_plumbing
from .util.places import cell_of, place, with_cells


def shorten_uncaught() -> None:
    """A hook that the program has set stays, and `python -X dev` shows whole tracebacks."""
    if sys.excepthook is sys.__excepthook__ and not sys.flags.dev_mode:
        sys.excepthook = _print_uncaught


def _print_uncaught(
    kind: type[BaseException], error: BaseException, frames: TracebackType | None
) -> None:
    if isinstance(error, MinisparkError | KeyboardInterrupt):
        print(text_of(error), file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, frames)


def text_of(error: BaseException) -> str:
    frames = list(traceback.extract_tb(error.__traceback__))
    if isinstance(error, KeyboardInterrupt):  # The last frames only show where the engine waited.
        while any(is_ours(frame.filename) for frame in frames):
            frames.pop()
    frames = [frame for frame in frames if not is_plumbing(frame.filename)]
    # A notebook's own machinery stands above the first cell.
    frames = frames[next((at for at, f in enumerate(frames) if cell_of(f.filename)), 0) :]
    headline = f"{type(error).__name__}: {error}".removesuffix(": ")
    if frames and isinstance(error, InputError):
        first, newline, rest = headline.partition("\n")
        headline = f"{first} ({place(frames[-1].filename, frames[-1].lineno or 0)}){newline}{rest}"
    elif frames:
        stack = with_cells("".join(traceback.format_list(frames)))
        headline = f"Traceback (most recent call last):\n{stack}{headline}"
    return "\n".join([headline, *getattr(error, "__notes__", ())])
