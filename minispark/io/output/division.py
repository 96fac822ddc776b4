"""Divides the rows of one task among partition folders, with only one file open at a time.

The rows are grouped by folder first: in memory, and on local disk once they outgrow that. Each
folder then gets one file from the task, however its rows were scattered.
"""

from __future__ import annotations

import pickle
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain
from typing import IO, NamedTuple

from ...batch import Chunk, Stream
from ...serialization import dumps_rows
from .folder import OutputFolder, StagedFile

HELD_BYTES = 32 << 20


class Share(NamedTuple):
    """Some rows for one folder, without the columns that its name holds."""

    folder: str
    rows: Chunk
    size: int


class Division:
    """The base writes one file, or none if a partition other than the first has no rows."""

    def files(self, stream: Stream, scratch: str) -> Iterator[tuple[str, Stream]]:
        """Yields the folder and the rows of each file. Each is written before the next is made."""
        if (first := next(stream, None)) is not None:
            yield "", chain([first], stream)

    @property
    def has_folders(self) -> bool:
        return False

    def save(
        self,
        output: OutputFolder,
        write: Callable[[IO[bytes], Stream], None],
        stream: Stream,
        partition: int,
        attempt: int,
        scratch: str,
    ) -> list[StagedFile]:
        staged: list[StagedFile] = []

        def write_file(folder: str, rows: Stream) -> None:
            own = f"{attempt}-{len(staged)}"
            with output.open_part(partition, own) as out:
                write(out, rows)
            staged.append(StagedFile(output.part_name(partition, own), folder))

        for folder, rows in self.files(stream, scratch):
            write_file(folder, rows)
        if not (staged or partition or self.has_folders):
            write_file("", iter(()))  # An empty result still shows its columns.
        return staged


def by_folder(shares: Iterator[Share], scratch: str) -> Iterator[tuple[str, Stream]]:
    """Yields each folder once, with all its rows in their order."""
    held: dict[str, list[Chunk]] = defaultdict(list)
    offsets: dict[str, list[int]] = defaultdict(list)
    size, spill = 0, None

    def rows_of(folder: str) -> Stream:
        for offset in offsets[folder]:
            assert spill is not None
            spill.seek(offset)
            yield from pickle.load(spill)
        yield from held.pop(folder, ())

    with ExitStack() as stack:
        for share in shares:
            held[share.folder].append(share.rows)
            if (size := size + share.size) > HELD_BYTES:
                spill = spill or stack.enter_context(tempfile.TemporaryFile(dir=scratch))
                for folder, chunks in held.items():
                    offsets[folder].append(spill.tell())
                    spill.write(dumps_rows(chunks))
                held.clear()
                size = 0
        for folder in sorted({*offsets, *held}):
            yield folder, rows_of(folder)
