"""Estimates the size and the words of a whole input from its first part, the head."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..advisor.profile.key_sketch import KeySketch, distinct
from ..errors import InputError
from ..io.formats.framing import is_seekable_text
from ..io.listing import InputPaths
from ..io.streams import open_file

_HEAD_BYTES = 4 << 20
_PIECES = 8
_COMPRESSION = 4
_TYPICAL = b"the quick 12.5 of seven brown foxes -0.25 over 1000\n"


@dataclass(frozen=True)
class InputProfile:
    bytes: float
    lines: float
    words: float
    pieces: tuple[KeySketch, ...] = ()
    """The words of each piece of the head, if it was read."""
    heads: float = 1
    """The input's size as a multiple of the head's."""

    @property
    def distinct_words(self) -> float:
        found = distinct(self.pieces, self.heads) if self.pieces else 30 * self.words**0.5
        return min(found, self.words)

    def times(self, factor: float) -> InputProfile:
        scaled = InputProfile(self.bytes * factor, self.lines * factor, self.words * factor)
        return replace(scaled, pieces=self.pieces, heads=self.heads * factor)


def typical(size: float) -> InputProfile:
    words = size / len(_TYPICAL) * len(_TYPICAL.split())
    return InputProfile(size, size / len(_TYPICAL), words)


def profile(path: str) -> InputProfile | None:
    """Profile an input, or return None if there is nothing to read yet."""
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
    pieces = tuple(KeySketch() for _ in range(_PIECES))
    for index, piece in enumerate(pieces):
        start, end = (len(words) * at // _PIECES for at in (index, index + 1))
        piece.add_keys(set(words[start:end]))
    seen = InputProfile(len(head), max(head.count(b"\n"), 1), len(words), pieces)
    return seen.times(size / len(head))
