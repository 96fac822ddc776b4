"""Small tables of awkward values, each as a schema and its rows."""

from decimal import Decimal
from itertools import product

NAN, INF = float("nan"), float("inf")


def _column(schema, *values):
    return schema, [(value,) for value in values]


TEXTS = _column(
    "s string",
    None, "", " ", "a", "  Hello wORLD  ", "a,b,,c,", "Straße \u0391Σ İé", "e\u0301😀日本",
    "a\tb\nc\n", "100%_\\", "aaa", "\u00a0x\u00a0", "it's", "Tymczak", "Ashcraft 18",
)  # fmt: skip
CUTS = "s string, p int", list(product([None, "", "a.b.c", "é😀.x"], [None, -7, -2, 0, 1, 3, 9]))
PAIRS = (
    "s string, t string",
    list(product([None, "", "abab", "é😀é", "a,b", "aaaa"], [None, "", "b", "é", "aa", "a,b"])),
)
BYTES = _column(
    "x binary",
    None, b"", b"abc", b"\x00\xff\x80", b"\xc3\xa9", b"a" * 57, b"z" * 120,
)  # fmt: skip
LINES = _column(
    "s string",
    None, "", "abc", "11a1", "a1b22c333", "foo bar_baz  Qux.", "end\n", "x\r\ny\r\n",
    "café éa Éa", "k\u212a K", "a.b|c$d\\e", "a\u000bb\u2028c",
    "10.0.0.1 - - [01/Jul/1995:00:00:01 -0400] \"GET /a.gif HTTP/1.0\" 200 6245", "abcdefghijkl",
)  # fmt: skip
DOUBLES = _column(
    "d double",
    None, 0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 1.5, 2.5, -2.5, 2.675, 1.005, 0.285,
    0.49999999999999994, 1234567.125, -1250.0, 1e-07, 1000000000000000.5, NAN,
)  # fmt: skip
EXTREMES = _column(
    "d double",
    INF, -INF, 1e+300, -1e+19, 9.223372036854776e+18, 2147483648.0, 5e-324, NAN, None,
)  # fmt: skip
WHOLES = "y tinyint, i int, l bigint", [
    (None, None, None), (0, 0, 0), (1, 5, 15), (-1, -25, -35), (20, 21, 1250),
    (127, 2147483647, 9223372036854775807), (-128, -2147483648, -9223372036854775808),
]  # fmt: skip
DECIMALS = "m decimal(6,3), w decimal(38,10)", [
    (None, None), (Decimal("0"), Decimal("0")), (Decimal("1.255"), Decimal("2.5")),
    (Decimal("-1.245"), Decimal("-2E-10")),
    (Decimal("999.999"), Decimal("9999999999999999999999999999.9999999999")),
    (Decimal("-0.5"), Decimal("-12345678901234567890.125")), (Decimal("25"), Decimal("3")),
]  # fmt: skip
URLS = _column(
    "s string",
    None, "", "http://u:p@spark.example:80/a/b%20c?x=1&y=&x=2#top", "https://example.org",
    "mailto:a@b.c", "/just/path?q=é", "http://under_score.org/x", "http://[::1]:8/p", "a b",
    "file:///tmp/x", "http://", "example.org/a?b=c", "http://h/%zz", "http://1.2.3.4/?", "//h#",
    "http://h/a|b", "a+b%21%C3%A9",
)  # fmt: skip
NUMERALS = _column(
    "s string",
    None, "", " 12 ", "+5", "-0", "1.9", "-.5", "5.", ".", "1e3", "1E-2d", "0x1F", "1_000",
    "300", "2147483648", "9223372036854775808", "NaN", "-inf", "Infinity", "abc", "\uff11\uff12",
    "007", "t", " YES ", "\t1\n", "1.005", "--1",
)  # fmt: skip
TIMES = _column(
    "s string",
    None, "", "2020-02-29", "2021-02-29", "2020-1-5", "2020", "2020-03", " 2020-01-05 ",
    "2020-01-05T01:02:03", "2020-01-05 01:02:03.123456789", "2020-01-05 01:02", "2020-01-05 1",
    "2020-01-05 24:00:00", "2020-01-05T01:02:03Z", "2020-01-05 01:02:03+05:30",
    "2020-01-05 01:02:03 America/New_York", "2020-01-05x", "20200105", "0001-01-02",
    "2020/01/05", "2020-01-05 01:02:60", "2020-01-05T",
)  # fmt: skip
OPERANDS = "a int, b int", list(product([None, 0, -7, 2**31 - 1, -(2**31)], [None, 0, 3, -1]))
REALS = "a double, b double", list(product([None, 0.0, -0.0, 1.0, -7.5, NAN, INF], repeat=2))
GROUPS = "k string, n int, i int, d double, m decimal(6,2), s string, f boolean", [
    ("a", 1, 1, 1.5, Decimal("1.25"), "x", True), ("a", 2, None, None, None, None, None),
    ("a", 3, 4, -2.0, Decimal("9999.99"), "é", False),
    ("a", 4, 4, 8.25, Decimal("-0.01"), "X", True), ("a", 5, 9, 8.25, Decimal("3"), "", True),
    ("nan", 6, 2147483647, NAN, Decimal("1"), "b", False),
    ("nan", 7, 2147483647, 1.0, Decimal("2"), "a", False),
    ("nulls", 8, None, None, None, None, None), ("one", 9, -3, 0.0, Decimal("0"), "z", True),
    ("inf", 10, 1, INF, Decimal("1"), "q", True), ("inf", 11, 2, 1.0, Decimal("1"), "q", None),
]  # fmt: skip
NESTED = "n int, a array<int>, m map<string,int>, r array<struct<x:int,y:string>>", [
    (1, None, None, None), (2, [], {}, []),
    (3, [1, None, 3], {"é": None}, [(1, "a"), None, (None, "b")]),
    (4, [1], {"a": 1}, [(2, None)]),
]  # fmt: skip
