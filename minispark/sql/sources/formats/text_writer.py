"""Writes a line for each row. CSV and JSON differ from text only in how they spell a row."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any, ClassVar

import pyarrow as pa

from ....batch import Stream
from ....errors import OutputError
from ....io.compression import codec_named
from ....io.decoding import UTF8, resolve_encoding
from ... import types as t
from ...runtime.batches import batches_of
from ...values.raw import text_bytes
from ...values.to_text import joined
from ..options import Options
from .text_reader import check_one_string

# Spelling a batch makes several copies of it.
_SPELLED_BYTES = 1 << 20


def writing(
    options: Options, schema: t.StructType, zone: str, conf: Callable[[str, str], Any]
) -> TextWriter:
    check_one_string(schema)
    options.only("encoding", "UTF-8", "utf8")
    return TextWriter(LineStyle.of(options))


@dataclass(frozen=True)
class LineStyle:
    ending: str
    encoding: str
    codec: str | None

    @classmethod
    def of(cls, options: Options) -> LineStyle:
        if not (ending := options.text("lineSep", default="\n")):
            raise options.invalid("lineSep", "some text")
        encoding = options.text("encoding", "charset", default=UTF8)
        resolve_encoding(encoding)
        codec = options.text("compression", "codec", default="none")
        is_plain = codec.lower() in ("none", "uncompressed")
        return cls(
            ending, codecs.lookup(encoding).name, None if is_plain else codec_named(codec).name
        )


@dataclass(frozen=True)
class TextWriter:
    suffix: ClassVar[str] = ".txt"

    style: LineStyle

    @property
    def codec(self) -> str | None:
        return self.style.codec

    def heading(self) -> list[pa.Array]:
        """Return the lines that begin each file."""
        return []

    def lines(self, batch: pa.RecordBatch) -> pa.Array:
        return batch.column(0)

    def __call__(self, out: IO[bytes], stream: Stream) -> None:
        encoding = self.style.encoding
        if encoding == "utf-16":  # Java writes the high byte first.
            out.write(codecs.BOM_UTF16_BE)
            encoding = "utf-16-be"
        encode = codecs.getincrementalencoder(encoding)().encode
        for lines in chain(self.heading(), map(self.lines, _slices(stream))):
            data = text_bytes(joined(lines, self.style.ending, nulls="replace"))
            try:
                out.write(data if encoding == UTF8 else encode(data.decode()))
            except UnicodeEncodeError as error:
                raise OutputError(
                    f"{error.object[error.start]!r} cannot be written in {encoding}; use UTF-8"
                ) from None


def _slices(stream: Stream) -> Iterator[pa.RecordBatch]:
    for batch in batches_of(stream):
        step = max(1, len(batch) * _SPELLED_BYTES // (batch.nbytes + 8 * len(batch)))
        for start in range(0, len(batch), step):
            yield batch.slice(start, step)
