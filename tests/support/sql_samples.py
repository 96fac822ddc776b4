"""A column of each type, with nulls and awkward values."""

from datetime import date, datetime, timedelta
from decimal import Decimal

from minispark import Row

NOON = datetime(2024, 7, 1, 12, 0, 0, 5)
COLUMNS = {
    "void": [None, None],
    "boolean": [True, None, False],
    "tinyint": [-128, None, 127],
    "smallint": [1, 2],
    "int": [None, 2**31 - 1],
    "bigint": [-(2**63), None, 7],
    "float": [0.5, None, float("inf")],
    "double": [-0.0, None, 1e300],
    "decimal(38,2)": [Decimal("-1.25"), None, Decimal("9" * 36 + ".99")],
    "string": ["", None, "漢é😀", "a\0b"],
    "binary": [b"", None, b"\xff\0"],
    "date": [date(1, 1, 1), None, date(9999, 12, 31)],
    "timestamp": [NOON, None, datetime(1969, 12, 31, 23, 59, 59, 999_999)],
    "timestamp_ntz": [NOON, None, datetime(1800, 1, 1)],
    "interval day to second": [timedelta(days=-3, microseconds=1), None],
    "array<int>": [[1, None], None, [], [3]],
    "array<array<string>>": [[["a"], None, []], None, [["b", None]]],
    "map<string,array<double>>": [{"a": [1.0], "b": None}, None, {}, {"c": []}],
    "struct<a:int,b:struct<c:string>>": [Row(a=1, b=Row(c="x")), None, Row(a=None, b=None)],
    "array<struct<t:timestamp>>": [[Row(t=NOON), None], None, [Row(t=None)]],
    "struct<>": [Row(), None],
}
