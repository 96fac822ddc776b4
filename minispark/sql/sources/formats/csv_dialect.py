"""Holds the options that reading and writing CSV share."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ....io.formats.csv.blocks import Records
from ....io.formats.csv.spark_block import SparkBlock
from ....io.formats.csv.spark_syntax import SparkCsvSyntax, spark_syntax_of
from ..options import Options

_ESCAPED = {"t": "\t", "b": "\b", "f": "\f", "u0000": "\0", '"': '"', "'": "'", "\\": "\\"}


@dataclass(frozen=True)
class CsvDialect:
    sep: str
    quote: str | None
    escape: str | None
    comment: str | None
    multi_line: bool
    trims: tuple[bool, bool]
    """Whether white space is ignored before a value, and after it."""
    null: str
    empty: str

    @classmethod
    def of(cls, options: Options, *, is_writing: bool) -> CsvDialect:
        sep = options.text("sep", "delimiter", default=",")
        parts = re.findall(r"\\(u0000|.?)|(.)", sep, re.S)
        if not sep or any(not plain and name not in _ESCAPED for name, plain in parts):
            raise options.invalid("sep", r"some text, in which \t is a tab and \\ a backslash", sep)
        sep = "".join(plain or _ESCAPED[name] for name, plain in parts)
        quote, escape = options.character("quote", '"'), options.character("escape", "\\")
        if {*sep} & {"\r", "\n", quote}:
            raise options.invalid("sep", "free of quotes and line breaks", sep)
        options.only("charToEscapeQuoteEscaping", *([escape] if escape and escape != quote else []))
        leading = options.flag("ignoreLeadingWhiteSpace", is_writing)
        return cls(
            sep,
            quote,
            escape,
            options.character("comment", None),
            not is_writing and options.flag("multiLine"),
            (leading, options.flag("ignoreTrailingWhiteSpace", is_writing)),
            options.text("nullValue", default=""),
            options.text("emptyValue", default='""' * is_writing),
        )

    @property
    def syntax(self) -> SparkCsvSyntax:
        return spark_syntax_of(
            self.sep, self.quote, self.escape, self.comment, self.multi_line, self.trims
        )

    def block(self, records: Records, width: int) -> SparkBlock:
        return SparkBlock(records, self.syntax, width, self.null, self.empty)
