"""From the bytes of a file in any encoding to valid UTF-8."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING

from ..errors import SettingError

if TYPE_CHECKING:
    from ..ports import ReadReport

UTF8 = "utf-8"
_SAMPLE_BYTES = 64
# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF8, UTF8),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_WHEN_UNMARKED = {"utf-8-sig": UTF8, "utf-16": "utf-16-le", "utf-32": "utf-32-le"}
_UNMARKED_UTF16 = {
    "utf-16-le": re.compile(rb"(?:[\t\n\r -\xff]\x00){4}"),
    "utf-16-be": re.compile(rb"(?:\x00[\t\n\r -\xff]){4}"),
}


def resolve_encoding(encoding: str | None, use_unicode: bool = True) -> str | None:
    """Python's own name for the encoding of files with no mark, or None to keep their bytes."""
    if encoding is None:
        return UTF8 if use_unicode else None
    if not use_unicode:
        raise SettingError("use_unicode=False keeps bytes undecoded; drop it or drop encoding=")
    try:
        b"a".decode(encoding, "replace")  # Refuses codecs such as base64, which do not give text.
    except (LookupError, TypeError, ValueError):
        raise SettingError(
            f"encoding={encoding!r} is not a text encoding that Python knows; "
            "examples are 'utf-8', 'cp1252', 'utf-16' and 'shift_jis'"
        ) from None
    name = codecs.lookup(encoding).name
    return _WHEN_UNMARKED.get(name, name)


def sniff_mark(head: bytes, encoding: str | None) -> tuple[str | None, int]:
    """The encoding of a file that begins with `head`, and the length of its byte order mark."""
    if encoding is None:
        return None, len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    for mark, name in _MARKS:
        if head.startswith(mark):
            return name, len(mark)
    return encoding, 0


@lru_cache
def can_cut_at_line_ends(encoding: str | None) -> bool:
    """Whether the bytes LF and CR, and only they, end lines, and no state crosses them."""
    if encoding in (None, UTF8):
        return True
    new_decoder = codecs.getincrementaldecoder(str(encoding))
    chars = [new_decoder("replace").decode(bytes([byte])) for byte in range(256)]
    line_ends = [(byte, char) for byte, char in enumerate(chars) if char in ("\n", "\r")]
    return all(len(char) == 1 for char in chars) and line_ends == [(10, "\n"), (13, "\r")]


class Decoder:
    """Turns one file into UTF-8. With `encoding=None` it only drops a UTF-8 mark."""

    def __init__(
        self, location: str, head: bytes, encoding: str | None, report: ReadReport
    ) -> None:
        self._location = location
        self._report = report
        self._warned = False
        self.encoding, self.mark_bytes = sniff_mark(head, encoding)
        if self.encoding == UTF8 and b"\0" in head[:2]:
            for name, pattern in _UNMARKED_UTF16.items():
                if pattern.match(head):
                    self._warn(f"looks like UTF-16 with no mark; if so, pass encoding={name!r}")

    def whole(self, data: bytes) -> bytes:
        """Convert bytes that begin and end between characters. Valid UTF-8 is not copied."""
        if self.encoding is None or (self.encoding == UTF8 and data.isascii()):
            return data
        try:
            text = data.decode(self.encoding)
        except UnicodeDecodeError:
            self._warn_invalid()
            return data.decode(self.encoding, "replace").encode()
        return data if self.encoding == UTF8 else text.encode()

    def pieces(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Convert consecutive chunks that are cut anywhere."""
        if self.encoding is None:
            yield from chunks
            return
        decoder = codecs.getincrementaldecoder(self.encoding)()
        for chunk in chain(filter(None, chunks), [b""]):
            state = decoder.getstate()
            if self.encoding == UTF8 and not state[0] and chunk.isascii():
                yield chunk
                continue
            try:
                text = decoder.decode(chunk, final=not chunk)
            except UnicodeError:
                self._warn_invalid()
                decoder.setstate(state)
                decoder.errors = "replace"
                text = decoder.decode(chunk, final=not chunk)
            yield self._encode(text)

    def _encode(self, text: str) -> bytes:
        try:
            return text.encode()
        except UnicodeEncodeError:  # UTF-7 and the escape codecs let lone surrogates through.
            self._warn_invalid()
            return re.sub("[\ud800-\udfff]", "\ufffd", text).encode()

    def _warn_invalid(self) -> None:
        self._warn(
            f"has bytes that are not valid {self.encoding}, which are read as U+FFFD; "
            "if it is in another encoding, name that with encoding="
        )

    def _warn(self, problem: str) -> None:
        if not self._warned:
            self._warned = True
            self._report.warn(f"{self._location} {problem}")


def to_utf8(
    location: str, chunks: Iterator[bytes], encoding: str | None, report: ReadReport
) -> Iterator[bytes]:
    """A file's whole content as UTF-8, without its mark and with its line endings as they are."""
    head = b""
    while len(head) < _SAMPLE_BYTES and (more := next(chunks, b"")):
        head += more
    decoder = Decoder(location, head, encoding, report)
    return decoder.pieces(chain([head[decoder.mark_bytes :]], chunks))
