"""Cuts a text file where an earlier run did, so that after an append only the new lines are read.

The last of the usual splits grows, and their sizes follow the input's size. The remembered cuts
replace them only in a stage that cannot observe partition boundaries.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from ...io.formats.framing import is_seekable_text
from ...io.formats.text import TextSplit
from ...io.lines import next_line_start
from ...io.splits import FileRange
from ...io.streams import OpenFile, open_file
from ...plan.program import Work
from ...tracking.content import FileContent
from ..key_hash import key_of
from ..stage_key import StageKey
from ..store.store import Store

_TAIL_BYTES = 64 << 10


@dataclass
class _File:
    """A file whose splits contain no other file."""

    content: FileContent
    split: TextSplit
    partition: int
    names: list[bytes]
    """The keys of the notes with its cuts: one by path, and one by inode in case it is renamed."""
    starts: list[int] = field(default_factory=list)
    noted: Any = None

    @property
    def note(self) -> list[Any]:
        return [self.content.file.size, self.content.digest, self.starts]


class SplitPoints:
    def __init__(self, identity: StageKey, usual: Sequence[Work], store: Store) -> None:
        self._store = store
        self._layout = list(_in_order(identity, usual))
        self._files = [item for item in self._layout if isinstance(item, _File)]
        self.differ = False
        """Whether the cuts differ from those of the usual splits."""

    def follow_earlier_run(self) -> list[Work]:
        """Return the tasks, cut as in the earlier run. Raises `OSError` for an unreadable file."""
        notes = self._store.notes(name for file in self._files for name in file.names)
        for file in self._files:
            for note in filter(None, map(notes.get, file.names)):
                if starts := _continued(file, *note):
                    self.differ |= starts != file.starts
                    file.starts, file.noted = starts, note
                    break
        works: list[Work] = []
        for item in self._layout:
            works += _works(item) if isinstance(item, _File) else [item]
        return works

    def tasks_by_file(self) -> dict[str, range]:
        """Return the places of the tasks of each file that has enough of them to merge."""
        found, start = dict[str, range](), 0
        for item in self._layout:
            count = len(item.starts) if isinstance(item, _File) else 1
            if isinstance(item, _File) and count > 2:
                found.setdefault(item.content.file.location, range(start, start + count))
            start += count
        return found

    def note(self) -> None:
        fresh = [file for file in self._files if file.note != file.noted]
        self._store.set_notes({name: file.note for file in fresh for name in file.names})
        for file in fresh:
            file.noted = file.note

    def forget(self) -> None:
        self._store.set_notes({name: None for file in self._files for name in file.names})


def _in_order(identity: StageKey, usual: Sequence[Work]) -> Iterator[_File | Work]:
    for work in usual:
        partition = work.partition
        [(position, index)] = identity.program.leaves(partition)
        source = identity.inputs[position]
        split = work.split or source.splits[index]
        if not (source.is_of_whole_files and isinstance(split, TextSplit)) or split.pieces[1:]:
            yield work
            continue
        [piece] = split.pieces
        if piece.start == 0:
            content = source.contents[piece.file]
            places = filter(None, (piece.file.location, content.inode))
            names = [key_of("cuts", identity.code_key, position, place) for place in places]
            file = _File(content, split, partition, names)
            yield file
        file.starts.append(piece.start)


def _continued(file: _File, size: int, digest: bytes, starts: list[int]) -> list[int] | None:
    """Return the earlier cuts plus those of the new bytes, or None if old bytes changed."""
    content = file.content
    if size == content.file.size:
        return starts if digest == content.digest else None
    if not 0 < size < content.file.size or content.span(0, size) != digest:
        return None
    with open_file(content.file) as opened:
        if not is_seekable_text(opened, file.split.encoding):
            return None
        # If the old last line was unfinished, its piece has to be read again.
        last = size if next_line_start(opened, size, opened.size) == size else starts[-1]
        new = {last, *(start for start in file.starts if start > last), last_line_start(opened)}
    return sorted({*starts, *(start for start in new if last <= start < content.file.size)})


def last_line_start(file: OpenFile) -> int:
    """Return the start of an unfinished last line, which gets its own piece as it will change."""
    offset = max(0, file.size - _TAIL_BYTES)
    end = file.read_at(offset, _TAIL_BYTES).rfind(b"\n")
    return file.size if end < 0 else offset + end + 1


def _works(file: _File) -> Iterator[Work]:
    listed = file.content.file
    for start, end in pairwise([*file.starts, listed.size]):
        yield Work(file.partition, replace(file.split, pieces=[FileRange(listed, start, end)]))
