"""Divides files into the partitions that PySpark gives, which are Hadoop's input splits.

Programs rely on them: `textFile(path, 1)` keeps a small file whole, and each file's header is the
first line of a partition. A stage that cannot tell the difference runs on the finer grid of
`splits.py` instead.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import compress

from .compression import codec_by_suffix
from .filesystems.base import InputFile
from .overlap import overlapped_map
from .splits import FileRange, FileSource, FileSplit, divide

BLOCK_BYTES = 32 << 20
# Hadoop lets a file's last split grow by a tenth, to avoid a tiny one after it.
_LAST_SPLIT_FACTOR = 1.1


class HadoopSource(FileSource):
    """The base of sources that PySpark has too, and that must therefore have its partitions."""

    _smallest_cell = 1

    @property
    def has_named_count(self) -> bool:
        return bool(self.min_partitions)

    def splits(self) -> Sequence[FileSplit]:
        return list(map(self._split, self._partitions()))

    def finer_splits(
        self, partitions: Sequence[FileSplit], parallelism: int | None = None
    ) -> list[tuple[int, FileSplit]]:
        """Divides the same rows on the grid. Each split comes with the partition it begins in."""
        cells = divide(
            self._files,
            min_partitions=self.min_partitions,
            parallelism=parallelism or self.parallelism,
            can_cut=self._can_cut,
            smallest_cell=self._smallest_cell,
        )
        splits = list(map(self._split, cells))
        if [split.pieces for split in splits] == [split.pieces for split in partitions]:
            return []
        starts: dict[InputFile, list[tuple[int, int]]] = {}
        for partition, split in enumerate(partitions):
            for piece in split.pieces:
                starts.setdefault(piece.file, []).append((piece.start, partition))

        def partition_of(piece: FileRange) -> int:
            known = starts[piece.file]
            return known[bisect_right(known, (piece.start, len(partitions))) - 1][1]

        # An empty file has a place on the grid, but is in no partition.
        firsts = (next((p for p in split.pieces if p.file in starts), None) for split in splits)
        return [(partition_of(p), split) for p, split in zip(firsts, splits, strict=True) if p]

    @cached_property
    def _files(self) -> list[InputFile]:
        """The files are listed once, so both divisions cover the same bytes of a growing file."""
        return self._paths.files()

    @property
    def _wanted(self) -> int:
        return max(self.min_partitions or min(2, self.parallelism), 1)

    def _split(self, pieces: Sequence[FileRange]) -> FileSplit:
        raise NotImplementedError

    def _can_cut(self, listed: InputFile) -> bool:
        return False

    def _partitions(self) -> list[list[FileRange]]:
        """Returns the pieces of each of PySpark's partitions. This is the rule of `textFile`."""
        goal = sum(file.size for file in self._files) // self._wanted
        size = max(self._paths.config.least_split_bytes, min(goal, BLOCK_BYTES))
        # Hadoop gives a line that starts exactly at a cut to the split before it.
        return cut(self._files, size, self._can_cut, shift=1)


def cut(
    files: Sequence[InputFile], size: int, can_cut: Callable[[InputFile], bool], shift: int = 0
) -> list[list[FileRange]]:
    """Cuts each file into its own splits of `size` bytes. Each cut moves `shift` bytes forward."""

    large = [file for file in files if file.size / size > _LAST_SPLIT_FACTOR]
    to_cut = set(compress(large, overlapped_map(can_cut, large)))

    def pieces(file: InputFile) -> Iterator[FileRange]:
        start = offset = 0
        if file in to_cut:
            while (file.size - offset) / size > _LAST_SPLIT_FACTOR:
                offset += size
                yield FileRange(file, start, offset + shift)
                start = offset + shift
        yield FileRange(file, start, file.size)

    # An empty file with a codec's suffix has lost its content, which its task must report.
    kept = (file for file in files if file.size or codec_by_suffix(file.location))
    return [[piece] for file in kept for piece in pieces(file)]


def combine(files: Sequence[InputFile], size: int) -> list[list[FileRange]]:
    """Groups whole files in order, and ends a split as soon as it has `size` bytes."""
    splits: list[list[FileRange]] = []
    room = 0
    for file in files:
        if room <= 0:
            splits.append([])
            room = max(size, 1)
        splits[-1].append(FileRange(file, 0, file.size))
        room -= file.size
    return splits
