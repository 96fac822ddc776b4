"""Divides files into splits on a fixed grid of bytes. A split is the input of one task.

Cell sizes are powers of two, so a finer grid nests in a coarser one, and a file that grows keeps
its earlier cells. That lets the reuse store keep the results of those cells.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache
from itertools import pairwise
from typing import ClassVar, NamedTuple

import xxhash

from ..batch import Chunk
from ..ports import ReadReport, Split
from .compression import codec_by_suffix
from .config import ErrorPolicy
from .filesystems.base import InputFile
from .listing import InputPaths
from .overlap import overlapped
from .paths import Paths
from .streams import OpenFile, open_file, skipping

CELL_BYTES = 32 << 20
SMALL_CELL_BYTES = 256 << 10
SPLITS_PER_CORE = 3
# Up to this many files get a task each, so that each file's result can be reused alone.
MOST_FILES_APART = 128
_TYPICAL_COMPRESSION = 4
# Opening a file takes about as long as reading this much.
_OPEN_COST_BYTES = 4 << 10
_SHARED_OPEN_COST_BYTES = 64 << 10
_LEAST_SHARE_BYTES = 2 << 20
_LARGEST_SHARE_BYTES = 128 << 20
_USUAL_PACK_BYTES = 16 << 20


class FileRange(NamedTuple):
    """A *piece* of a file: the records that start in the bytes [start, end)."""

    file: InputFile
    start: int
    end: int

    @property
    def is_whole(self) -> bool:
        return self.start == 0 and self.end == self.file.size

    @property
    def size_estimate(self) -> int:
        """Estimates the size of the range once it is decompressed."""
        compressed = self.is_whole and codec_by_suffix(self.file.location)
        return (self.end - self.start) * (_TYPICAL_COMPRESSION if compressed else 1)


@dataclass(eq=False)
class FileSplit:
    """The base of splits that read pieces of files in order."""

    pieces: Sequence[FileRange]
    errors: ErrorPolicy

    @property
    def size(self) -> int:
        return sum(piece.size_estimate for piece in self.pieces)

    def read(self, report: ReadReport) -> Iterator[Chunk]:
        for piece in self.pieces:
            with skipping(self.errors, report), open_file(piece.file) as file:
                yield from self._read_piece(file, piece, report)

    def _read_piece(self, file: OpenFile, piece: FileRange, report: ReadReport) -> Iterator[Chunk]:
        raise NotImplementedError

    def recipe(self) -> object:
        """Returns the options that decide the rows wherever files are cut, for the reuse key."""
        return {name: value for name, value in vars(self).items() if name != "pieces"}

    def reads(self) -> list[tuple[FileRange, object]]:
        """Returns the byte ranges that decide the rows, each with any detail that also does."""
        return [(FileRange(file, 0, file.size), (start, end)) for file, start, end in self.pieces]


@dataclass(eq=False)
class FileSource:
    """The base of sources that divide the files at some paths."""

    method: ClassVar[str]
    """The name of the method that users call to read this format."""
    gives_plain_data = True

    path: Paths | InputPaths
    _: KW_ONLY
    min_partitions: int | None
    parallelism: int

    def __post_init__(self) -> None:
        self._paths = self.path if isinstance(self.path, InputPaths) else InputPaths(self.path)
        self._errors = self._paths.config.errors

    def __str__(self) -> str:
        return f"{self.method}({self._paths})"


@dataclass(frozen=True)
class FixedSource:
    """A source whose splits have been made already."""

    name: str
    listed: Sequence[Split]

    def __str__(self) -> str:
        return self.name

    def splits(self) -> Sequence[Split]:
        return self.listed


def divide(
    files: Sequence[InputFile],
    *,
    min_partitions: int | None,
    parallelism: int,
    can_cut: Callable[[InputFile], bool] = lambda file: False,
    smallest_cell: int = 1,
) -> list[list[FileRange]]:
    """Returns the pieces of each split, halving the cells until there are enough splits.

    `can_cut` may have to open a file, so it is asked only about files larger than a cell, and
    about those in an object store all at once.
    """
    required = min(2, parallelism) if min_partitions is None else min_partitions
    wanted = max(required, SPLITS_PER_CORE * parallelism)
    can_cut = cache(can_cut)
    cell = CELL_BYTES
    while cell < smallest_cell:
        cell *= 2
    while True:
        overlapped(can_cut, [file for file in files if file.size > cell])
        splits = _lay_out(files, cell, can_cut)
        enough = wanted if cell > SMALL_CELL_BYTES else required
        if len(splits) >= enough or cell // 2 < smallest_cell:
            return splits
        cell //= 2


def share_out(
    files: Sequence[InputFile], parallelism: int, can_cut: Callable[[InputFile], bool], weight: int
) -> list[list[FileRange]]:
    """Returns a few splits of equal size, for readers that are so fast that tasks cost much.

    `weight` is how many bytes of text one stored byte is worth. Where there are files enough to
    keep the cores busy, the splits follow the files instead, so that most outlast a new file.
    """
    can_cut = cache(can_cut)
    wholes = [FileRange(file, 0, file.size) for file in files]
    costs = [piece.size_estimate + _SHARED_OPEN_COST_BYTES // weight for piece in wholes]
    if len(files) > 1:
        overlapped(can_cut, [file for file in files if file.size > _LARGEST_SHARE_BYTES])
        packs = _packs(wholes, costs, can_cut, weight)
        if len(packs) >= SPLITS_PER_CORE * parallelism:
            return packs
    total = sum(costs)
    waves = -(-total // (parallelism * _LARGEST_SHARE_BYTES))
    share = -(-total // max(1, min(waves * parallelism, total * weight // _LEAST_SHARE_BYTES)))
    splits: dict[int, list[FileRange]] = {}
    position = 0
    for whole, cost in zip(wholes, costs, strict=True):
        file, margin = whole.file, share // 16
        cuts = range(margin + -(position + margin) % share, file.size - margin, share)
        if cuts and can_cut(file):
            for start, end in pairwise((0, *cuts, file.size)):
                middle = position + (start + end) // 2
                splits.setdefault(middle // share, []).append(FileRange(file, start, end))
        else:
            splits.setdefault((position + cost // 2) // share, []).append(whole)
        position += cost
    return list(splits.values())


def _packs(
    wholes: Sequence[FileRange],
    costs: Sequence[int],
    can_cut: Callable[[InputFile], bool],
    weight: int,
) -> list[list[FileRange]]:
    """Packs small files together, and cuts a very large one into equal parts."""
    packs: list[list[FileRange]] = []
    room = 0
    for whole, cost in zip(wholes, costs, strict=True):
        file = whole.file
        if file.size > _LARGEST_SHARE_BYTES and can_cut(file):
            count = -(-file.size // _LARGEST_SHARE_BYTES)
            cuts = pairwise(file.size * at // count for at in range(count + 1))
            packs += ([FileRange(file, start, end)] for start, end in cuts)
            room = 0
            continue
        if cost > room:
            packs.append([])
            room = _LARGEST_SHARE_BYTES
        packs[-1].append(whole)
        room = 0 if _ends_a_pack(file, cost * weight / _USUAL_PACK_BYTES) else room - cost
    return packs


def _lay_out(
    files: Sequence[InputFile], cell: int, can_cut: Callable[[InputFile], bool]
) -> list[list[FileRange]]:
    """Cuts large files into cells and, if there are many files, packs small ones together."""
    splits: list[list[FileRange]] = []
    room = 0
    packs = len(files) > MOST_FILES_APART
    for file in files:
        if file.size > cell and can_cut(file):
            starts = range(0, file.size, cell)
            splits += ([FileRange(file, start, min(start + cell, file.size))] for start in starts)
            room = 0
            continue
        piece = FileRange(file, 0, file.size)
        cost = max(piece.size_estimate, _OPEN_COST_BYTES)
        if cost > room:
            splits.append([])
            room = cell
        splits[-1].append(piece)
        room -= cost
        if not packs or (room <= cell - cell // 8 and _ends_a_pack(file, cost / cell)):
            room = 0
    return splits


def _ends_a_pack(file: InputFile, chance: float) -> bool:
    """A hash of the file decides, so adding or removing a file leaves most packs as they were."""
    name = f"{os.path.basename(file.location)} {file.size}"
    return xxhash.xxh32_intdigest(os.fsencode(name)) < chance * 2**32
