"""Holds the listed files of one read, and runs the first pass that infers their schema."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from ...batch import flatten
from ...io.config import ErrorPolicy
from ...io.filesystems.base import CorruptFileError, InputFile, MissingFileError
from ...io.splits import FileRange, FileSplit, FixedSource, share_out
from ...io.streams import DriverReport, OpenFile, open_file, skipping
from ...ports import ReadReport
from ..errors import AnalysisException
from .format import FileFormat

if TYPE_CHECKING:
    from ...context import Context

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Inputs:
    name: str
    files: Sequence[InputFile]
    format: FileFormat
    errors: ErrorPolicy
    context: Context

    @cached_property
    def size(self) -> int:
        return sum(FileRange(file, 0, file.size).size_estimate for file in self.files)

    @cached_property
    def shares(self) -> list[list[FileRange]]:
        """The pieces of each split."""
        cores = self.context.defaultParallelism
        return share_out(self.files, cores, self._can_cut, self.format.weight)

    def each(self, examine: Callable[[OpenFile, FileRange, ReadReport], T]) -> list[T]:
        """Examine every piece: in tasks, unless there is so little that a job would be slower."""
        splits = [_ExaminedSplit(pieces, self.errors, examine) for pieces in self.shares]
        if self.size < 1 << 20 and len(splits) == 1:
            return list(flatten(splits[0].read(DriverReport())))
        return self.context._scan(FixedSource(f"inferSchema({self.name})", splits)).collect()

    def first(self, examine: Callable[[OpenFile, FileRange, ReadReport], T | None]) -> T | None:
        """Examine whole files in the driver until one gives a result."""
        report = DriverReport()
        for listed in self.files:
            with skipping(self.errors, report), open_file(listed) as file:
                if (found := examine(file, FileRange(listed, 0, listed.size), report)) is not None:
                    return found
        return None

    def no_schema(self) -> AnalysisException:
        return AnalysisException(
            f"Unable to infer schema for {self.format.name}: {self.name} has no files with data. "
            "Give a schema, or recursiveFileLookup=True if the files are in sub-folders",
            "UNABLE_TO_INFER_SCHEMA",
        )

    def _can_cut(self, listed: InputFile) -> bool:
        try:
            with open_file(listed) as file:
                return self.format.can_cut(file)
        except (MissingFileError, CorruptFileError):
            return False  # The task that reads the file reports it or skips it.


@dataclass(eq=False)
class _ExaminedSplit(FileSplit):
    examine: Callable[[OpenFile, FileRange, ReadReport], Any]

    def recipe(self) -> object:
        """A result may name its file."""
        return super().recipe(), [piece.file.location for piece in self.pieces]

    def _read_piece(
        self, file: OpenFile, piece: FileRange, report: ReadReport
    ) -> Iterator[list[Any]]:
        yield [self.examine(file, piece, report)]
