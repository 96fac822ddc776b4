"""Divides an input into the batches that earlier runs have seen, and one batch of new data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from ...io.formats.framing import is_seekable_text
from ...io.formats.text import TextSplit
from ...io.splits import FileRange, FileSplit
from ...io.streams import open_file
from ...ports import Split
from ..input_key import InputKey
from ..key_hash import key_of
from ..store.store import Store
from .split_points import last_line_start


@dataclass(frozen=True)
class InputBatch:
    """A source that reads one batch of an input."""

    name: str
    parts: Sequence[Split]

    def splits(self) -> Sequence[Split]:
        return self.parts

    def __str__(self) -> str:
        return self.name


def batches(source: InputKey, finer: Sequence[Split], store: Store, job: str) -> list[InputBatch]:
    """Return batches in row order. Any division is correct, but this one is likely to be stored."""
    texts = [split for split in finer or source.splits if isinstance(split, TextSplit)]
    if source.blocker or not texts:
        return _by_file(source)
    key = key_of("batches", job, source.name)
    known: dict[str, list[list[int]]] = store.notes([key]).get(key, {})
    newest = 1 + max((batch for parts in known.values() for _, _, batch in parts), default=0)
    grid: dict[str, list[int]] = {}
    for split in texts:
        for piece in split.pieces:
            grid.setdefault(piece.file.location, []).append(piece.start)
    files = [piece.file for split in texts for piece in split.pieces if piece.start == 0]
    noted, pieces = {}, list[tuple[int, FileRange]]()
    for file in files:
        with open_file(file) as opened:
            can_cut = is_seekable_text(opened, texts[0].encoding)
            whole_lines = last_line_start(opened) if can_cut else file.size
        parts = [part for part in known.get(file.location, []) if part[1] <= whole_lines]
        if not can_cut and [part[:2] for part in parts] != [[0, file.size]]:
            parts = []
        done = parts[-1][1] if parts else 0
        cuts = sorted(
            {done, whole_lines, *(c for c in grid[file.location] if done < c < whole_lines)}
        )
        parts += ([start, end, newest] for start, end in pairwise(cuts))
        noted[file.location] = parts
        pieces += ((batch, FileRange(file, start, end)) for start, end, batch in parts)
        if whole_lines < file.size:
            pieces.append((0, FileRange(file, whole_lines, file.size)))
    store.set_notes({key: noted})
    return [
        InputBatch(source.name, [replace(texts[0], pieces=[piece]) for _, piece in run])
        for _, run in groupby(pieces, lambda numbered: numbered[0])
    ]


def _by_file(source: InputKey) -> list[InputBatch]:
    """Group the splits by the file in which they begin, since only text can be cut afresh."""

    def first_file(split: Split) -> str | None:
        return split.pieces[0].file.location if isinstance(split, FileSplit) else None

    return [InputBatch(source.name, list(run)) for _, run in groupby(source.splits, first_file)]
