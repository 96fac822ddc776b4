"""Bytes as text, formats of numbers, and URLs."""

import awkward_values as tables
from frame_oracle import Oracle

oracle = Oracle(__file__)

oracle.expressions(
    "urls", *tables.URLS,
    "try_parse_url(s, 'HOST')", "try_parse_url(s, 'PATH')", "try_parse_url(s, 'QUERY')",
    "try_parse_url(s, 'REF')", "try_parse_url(s, 'PROTOCOL')", "try_parse_url(s, 'FILE')",
    "try_parse_url(s, 'AUTHORITY')", "try_parse_url(s, 'USERINFO')", "try_parse_url(s, 'host')",
    "try_parse_url(s, 'QUERY', 'x')", "try_parse_url(s, 'QUERY', 'y')", "url_decode(s)",
)  # fmt: skip
oracle.in_both_modes(
    "bad_urls", *tables.URLS,
    "parse_url(s, 'HOST')",
)  # fmt: skip
oracle.expressions(
    "texts", *tables.TEXTS,
    "hex(s)", "base64(s)", "unbase64(base64(s))", "unbase64(s)", "unhex(s)", "to_binary(s)",
    "try_to_binary(s, 'base64')", "to_binary(s, 'utf-8')", "encode(s, 'utf-8')",
    "encode(s, 'UTF-16')", "encode(s, 'iso-8859-1')",
    "decode(encode(s, 'utf-16le'), 'utf-16le')", "decode(encode(s, 'utf-16'), 'utf-16')",
    "encode(s, 'nope')", "url_encode(s)", "try_url_decode(s)", "decode(s, 'a', 1, NULL, 2, 3)",
    "decode(s, 'a', 1)", "format_string('%s|%5s|%-5S|%.2s|%b|%%', s, s, s, s, s)",
    "printf('%2$s %1$s %<s', s, 1)", "format_string('%d', s)", "format_string('%s %s', s)",
    "is_valid_utf8(s)",
)  # fmt: skip
oracle.expressions(
    "bytes", *tables.BYTES,
    "hex(x)", "base64(x)", "decode(x, 'utf-8')", "decode(x, 'iso-8859-1')", "is_valid_utf8(x)",
    "try_validate_utf8(x)", "validate_utf8(x)", "make_valid_utf8(x)",
)  # fmt: skip
oracle.expressions(
    "doubles", *tables.DOUBLES,
    "format_number(d, 2)", "format_number(d, 0)", "format_number(d, -1)",
    "format_string('%.2f|%10.1e|%g|%+,.0f|%s|%(09.1f', d, d, d, d, d, d)",
)  # fmt: skip
oracle.expressions(
    "extremes", *tables.EXTREMES,
    "format_number(d, 1)",
)  # fmt: skip
oracle.expressions(
    "wholes", *tables.WHOLES,
    "hex(l)", "format_string('%d|%05d|%,d|%x|%#o|%-6d|%X', y, i, l, y, i, i, l)",
    "format_number(l, 1)",
)  # fmt: skip
oracle.expressions(
    "decimals", *tables.DECIMALS,
    "format_number(w, 2)", "format_string('%s %s', m, w)",
)  # fmt: skip

test_as_spark_does = oracle.test()
