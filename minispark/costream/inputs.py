"""What the head of an input says about all of it."""

from __future__ import annotations

from dataclasses import dataclass

from ..errors import InputError
from ..files.listing import InputPaths
from ..files.opening import open_file
from ..files.text import is_seekable_text

_HEAD_BYTES = 1 << 20
_COMPRESSION = 4
_TYPICAL = b"the quick 12.5 of seven brown foxes -0.25 over 1000\n"


@dataclass(frozen=True)
class Profile:
    bytes: float
    lines: float
    words: float
    distinct_words: float

    def times(self, factor: float) -> Profile:
        vocabulary = self.distinct_words * factor**0.5
        return Profile(self.bytes * factor, self.lines * factor, self.words * factor, vocabulary)


def typical(size: float) -> Profile:
    words = size / len(_TYPICAL) * len(_TYPICAL.split())
    return Profile(size, size / len(_TYPICAL), words, min(words, 30 * words**0.5))


def profile(path: str) -> Profile | None:
    """None if there is nothing to read yet."""
    size, head = 0.0, b""
    try:
        files = InputPaths(path).files()
        if files:
            with open_file(max(files, key=lambda file: file.size)) as file:
                size = sum(listed.size for listed in files)
                if not is_seekable_text(file, None):
                    return typical(size * _COMPRESSION)
                head = bytes(file.read_at(0, min(file.size, _HEAD_BYTES)))
    except (InputError, OSError):
        return None
    words = head.replace(b",", b" ").split()
    if not words:
        return typical(size)
    seen = Profile(len(head), max(head.count(b"\n"), 1), len(words), len(set(words)))
    return seen.times(size / len(head))
