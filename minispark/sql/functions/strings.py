"""Functions of strings and bytes. Positions count from 1, and patterns are Java's."""

from __future__ import annotations

import builtins

from ..column import Column
from ..errors import PySparkTypeError
from ._calls import ColumnOrName, call, columns, constant, of_operands, of_text, unary

# Many parameters are called `str`, as they are in PySpark.
_Text = builtins.str

upper, lower, initcap, reverse = map(unary, ("upper", "lower", "initcap", "reverse"))
ucase, lcase = map(of_text, ("ucase", "lcase"))
length, bit_length, octet_length = map(unary, ("length", "bit_length", "octet_length"))
char_length, character_length = map(of_text, ("char_length", "character_length"))
ascii, char, chr, soundex, quote = map(unary, ("ascii", "char", "chr", "soundex", "quote"))
base64, unbase64, hex, unhex = map(unary, ("base64", "unbase64", "hex", "unhex"))
url_encode, url_decode, try_url_decode = map(
    of_text, ("url_encode", "url_decode", "try_url_decode")
)
is_valid_utf8, make_valid_utf8 = map(of_text, ("is_valid_utf8", "make_valid_utf8"))
validate_utf8, try_validate_utf8 = map(of_text, ("validate_utf8", "try_validate_utf8"))
contains = of_operands("contains")


def startswith(str: ColumnOrName, prefix: ColumnOrName) -> Column:
    return columns("startswith", str, prefix)


def endswith(str: ColumnOrName, suffix: ColumnOrName) -> Column:
    return columns("endswith", str, suffix)


def concat(*cols: ColumnOrName) -> Column:
    """Join strings, bytes or arrays. The result is null if any of them is."""
    return columns("concat", *cols)


def concat_ws(sep: _Text, *cols: ColumnOrName) -> Column:
    """Join strings and arrays of strings with `sep`, leaving out the nulls."""
    return call("concat_ws", constant(sep), *cols)


def elt(*inputs: ColumnOrName) -> Column:
    """Take the one of the other arguments whose number is the first."""
    return columns("elt", *inputs)


def trim(col: ColumnOrName, trim: ColumnOrName | None = None) -> Column:
    """Remove spaces, or any of the characters of `trim`, from both ends."""
    return _trimmed("trim", col, trim)


def ltrim(col: ColumnOrName, trim: ColumnOrName | None = None) -> Column:
    return _trimmed("ltrim", col, trim)


def rtrim(col: ColumnOrName, trim: ColumnOrName | None = None) -> Column:
    return _trimmed("rtrim", col, trim)


def _trimmed(name: _Text, col: ColumnOrName, characters: ColumnOrName | None) -> Column:
    """In SQL the characters come first."""
    return columns(name, col) if characters is None else columns(name, characters, col)


def btrim(str: ColumnOrName, trim: ColumnOrName | None = None) -> Column:
    return call("btrim", str, trim)


def lpad(col: ColumnOrName, len: Column | int, pad: Column | _Text | bytes) -> Column:
    """Fill on the left to `len` characters, or cut to that length."""
    return call("lpad", col, len, constant(pad))


def rpad(col: ColumnOrName, len: Column | int, pad: Column | _Text | bytes) -> Column:
    """Fill on the right to `len` characters, or cut to that length."""
    return call("rpad", col, len, constant(pad))


def repeat(col: ColumnOrName, n: ColumnOrName | int) -> Column:
    return call("repeat", col, n)


def substring(str: ColumnOrName, pos: ColumnOrName | int, len: ColumnOrName | int) -> Column:
    """Take `len` characters from `pos`. A negative position counts from the end."""
    return call("substring", str, pos, len)


def substr(str: ColumnOrName, pos: ColumnOrName, len: ColumnOrName | None = None) -> Column:
    return call("substr", str, pos, len)


def left(str: ColumnOrName, len: ColumnOrName) -> Column:
    return call("left", str, len)


def right(str: ColumnOrName, len: ColumnOrName) -> Column:
    return call("right", str, len)


def substring_index(str: ColumnOrName, delim: _Text, count: int) -> Column:
    """Keep the first `count` parts, or the last ones if `count` is negative."""
    return call("substring_index", str, constant(delim), count)


def split_part(src: ColumnOrName, delimiter: ColumnOrName, partNum: ColumnOrName) -> Column:
    return call("split_part", src, delimiter, partNum)


def overlay(
    src: ColumnOrName, replace: ColumnOrName, pos: ColumnOrName | int, len: ColumnOrName | int = -1
) -> Column:
    """Put `replace` in place of `len` characters from `pos`, by default as many as it has."""
    if not all(isinstance(each, int | _Text | Column) for each in (pos, len)):
        raise PySparkTypeError("pos and len should be columns or ints.", "NOT_COLUMN_OR_INT_OR_STR")
    return call("overlay", src, replace, pos, len)


def instr(
    str: ColumnOrName,
    substr: Column | _Text,
    start: Column | int | None = None,
    occurrence: Column | int | None = None,
) -> Column:
    """Find the position of `substr`, or give 0."""
    start = 1 if start is None and occurrence is not None else start
    return call("instr", str, constant(substr), start, occurrence)


def locate(substr: _Text, str: ColumnOrName, pos: int = 1) -> Column:
    """Find the position of `substr`, from `pos` on, or give 0."""
    return call("locate", constant(substr), str, pos)


def position(substr: ColumnOrName, str: ColumnOrName, start: ColumnOrName | None = None) -> Column:
    return call("position", substr, str, start)


def find_in_set(str: ColumnOrName, str_array: ColumnOrName) -> Column:
    """Find the number of `str` among the parts between commas, or give 0."""
    return call("find_in_set", str, str_array)


def replace(src: ColumnOrName, search: ColumnOrName, replace: ColumnOrName | None = None) -> Column:
    return call("replace", src, search, replace)


def translate(srcCol: ColumnOrName, matching: _Text, replace: _Text) -> Column:
    """Change each character of `matching` to the one in its place in `replace`, or remove it."""
    return call("translate", srcCol, constant(matching), constant(replace))


def mask(
    col: ColumnOrName,
    upperChar: ColumnOrName | None = None,
    lowerChar: ColumnOrName | None = None,
    digitChar: ColumnOrName | None = None,
    otherChar: ColumnOrName | None = None,
) -> Column:
    """Hide capitals as X, small letters as x and digits as n, or as the characters given."""
    given = zip((upperChar, lowerChar, digitChar), "Xxn", strict=True)
    chosen = (constant(usual) if each is None else each for each, usual in given)
    return call("mask", col, *chosen, otherChar)


def levenshtein(left: ColumnOrName, right: ColumnOrName, threshold: int | None = None) -> Column:
    """Count the edits between two strings. More than `threshold` gives -1."""
    return call("levenshtein", left, right, threshold)


def format_string(format: _Text, *cols: ColumnOrName) -> Column:
    """Fill in a format of Java's `String.format`."""
    return call("format_string", constant(format), *cols)


def printf(format: ColumnOrName, *cols: ColumnOrName) -> Column:
    return columns("printf", format, *cols)


def format_number(col: ColumnOrName, d: int) -> Column:
    """Write a number with `d` decimal places, and with commas between the thousands."""
    return call("format_number", col, constant(d))


def encode(col: ColumnOrName, charset: _Text) -> Column:
    return call("encode", col, constant(charset))


def decode(col: ColumnOrName, charset: _Text) -> Column:
    return call("decode", col, constant(charset))


def to_binary(col: ColumnOrName, format: ColumnOrName | None = None) -> Column:
    """Read text as "hex", which is the default, "base64" or "utf-8"."""
    return call("to_binary", col, format)


def try_to_binary(col: ColumnOrName, format: ColumnOrName | None = None) -> Column:
    return call("try_to_binary", col, format)


def parse_url(
    url: ColumnOrName, partToExtract: ColumnOrName, key: ColumnOrName | None = None
) -> Column:
    """Take a part such as "HOST", "PATH" or "QUERY", or one key's value from the query."""
    return call("parse_url", url, partToExtract, key)


def try_parse_url(
    url: ColumnOrName, partToExtract: ColumnOrName, key: ColumnOrName | None = None
) -> Column:
    return call("try_parse_url", url, partToExtract, key)


def like(str: ColumnOrName, pattern: ColumnOrName, escapeChar: Column | None = None) -> Column:
    """Match a pattern in which % is any text and _ is any character."""
    return call("like", str, pattern, escapeChar)


def ilike(str: ColumnOrName, pattern: ColumnOrName, escapeChar: Column | None = None) -> Column:
    """Match as `like` does, ignoring case."""
    return call("ilike", str, pattern, escapeChar)


def rlike(str: ColumnOrName, regexp: ColumnOrName) -> Column:
    """Tell whether the pattern matches anywhere."""
    return columns("rlike", str, regexp)


def regexp(str: ColumnOrName, regexp: ColumnOrName) -> Column:
    return columns("regexp", str, regexp)


def regexp_like(str: ColumnOrName, regexp: ColumnOrName) -> Column:
    return columns("regexp_like", str, regexp)


def regexp_count(str: ColumnOrName, regexp: ColumnOrName) -> Column:
    return columns("regexp_count", str, regexp)


def regexp_substr(str: ColumnOrName, regexp: ColumnOrName) -> Column:
    """Take the first match, or give a null."""
    return columns("regexp_substr", str, regexp)


def regexp_instr(
    str: ColumnOrName, regexp: ColumnOrName, idx: Column | int | None = None
) -> Column:
    """Find the position of the first match, or give 0."""
    return call("regexp_instr", str, regexp, idx)


def regexp_extract(str: ColumnOrName, pattern: _Text, idx: int) -> Column:
    """Take group `idx` of the first match, or give an empty string."""
    return call("regexp_extract", str, constant(pattern), idx)


def regexp_extract_all(
    str: ColumnOrName, regexp: ColumnOrName, idx: Column | int | None = None
) -> Column:
    """Take group `idx`, by default the first, of every match."""
    return call("regexp_extract_all", str, regexp, idx)


def regexp_replace(
    string: ColumnOrName,
    pattern: Column | _Text,
    replacement: Column | _Text,
    position: Column | int | None = None,
) -> Column:
    """Replace every match. In `replacement`, $1 stands for the first group."""
    return call("regexp_replace", string, constant(pattern), constant(replacement), position)


def split(str: ColumnOrName, pattern: Column | _Text, limit: ColumnOrName | int = -1) -> Column:
    """Split at each match of the pattern, into at most `limit` parts if that is positive."""
    return call("split", str, constant(pattern), limit)
