"""Opens a listed Parquet file for Arrow."""

from __future__ import annotations

import io
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from ....errors import InputError
from ....ports import ReadReport
from ...filesystems.base import CorruptFileError
from ...streams import OpenFile


class Opener(Protocol):
    def __call__(self, int96_unit: str, coded: Sequence[str] | None = None) -> pq.ParquetFile:
        """Opens the file so that INT96 timestamps have that unit.

        The `coded` leaves are read as dictionaries.
        """


@contextmanager
def opened(file: OpenFile, report: ReadReport) -> Iterator[Opener]:
    """Opens a file for Arrow, and turns Arrow's errors into a `CorruptFileError`."""
    with ExitStack() as stack:
        source: Any = _Seekable(file, report)
        if not file.head.startswith(b"PAR") and file.codec:
            # The footer comes last, so a file that was compressed whole has to be unpacked first.
            source = stack.enter_context(tempfile.TemporaryFile())
            source.writelines(file.chunks(report))
        footer = None

        def open_parquet(int96_unit: str, coded: Sequence[str] | None = None) -> pq.ParquetFile:
            nonlocal footer
            parquet = pq.ParquetFile(
                source,
                metadata=footer,
                read_dictionary=coded,
                buffer_size=1 << 20,
                pre_buffer=False,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit=int96_unit,
            )
            footer = parquet.metadata
            return parquet

        try:
            yield open_parquet
        except (InputError, MemoryError):
            raise
        except (pa.ArrowException, OSError) as error:
            raise CorruptFileError(
                f"{file.location} is not a Parquet file, or is damaged ({str(error).strip()}); "
                "copy it again or leave it out of the input"
            ) from None


class _Seekable(io.RawIOBase):
    """Presents an `OpenFile` to Arrow as a file object, and reports the bytes that are read."""

    def __init__(self, file: OpenFile, report: ReadReport) -> None:
        self._file = file
        self._report = report
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        data = self._file.read_at(self._position, self._file.size if size < 0 else size)
        self._position += len(data)
        self._report.add_input_bytes(len(data))
        return data
