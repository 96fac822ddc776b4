from datetime import datetime

import pytest

from minispark import OutOfScope
from minispark.sql.errors import IllegalArgumentException
from minispark.sql.values.datetime_patterns import formatter, parser, tokens


def micros(text):
    return round(datetime.fromisoformat(text).timestamp() * 10**6)


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("yyyy-MM-dd HH:mm:ss.SSS", "2020-07-02 00:04:05.123"),
        ("yy/M/d h:m a", "20/7/2 12:4 AM"),
        ("EEE EEEE MMM MMMM D QQQ", "Thu Thursday Jul July 184 Q3"),
        ("K k X XXX Z O VV z", "0 24 +02 +02:00 +0200 GMT+2 Europe/Berlin CEST"),
        ("'o''clock' '' [HH]", "o'clock ' 00"),
    ],
)
def test_formatting(pattern, text):
    assert formatter(pattern, "Europe/Berlin")(micros("2020-07-01T22:04:05.123456Z")) == text


@pytest.mark.parametrize(
    ("pattern", "text", "moment"),
    [
        ("yyyyMMddHHmm", "202001020304", "2020-01-02T03:04+01:00"),
        ("M/d/yy", "1/2/69", "2069-01-02T00:00+01:00"),
        ("dd/MMM/yyyy:HH:mm Z", "01/JUL/1995:00:01 -0400", "1995-07-01T00:01-04:00"),
        ("hh:mm a", "12:30 am", "1970-01-01T00:30+01:00"),
        ("yyyy-DDD[ ss.SSS]", "2020-060 01.5", "2020-02-29T00:00:01.5+01:00"),
        ("yyyy-MM-dd HH:mm", "2020-03-29 02:30", "2020-03-29T03:30+02:00"),
        ("yyyy-MM-dd HH:mm", "2020-10-25 02:30", "2020-10-25T02:30+02:00"),
        ("yyyy-MM-dd", "2020-1-2", None),
        ("yyyy-MM-dd", "2020-02-30", None),
        ("yyyy-MM-dd", "2020-02-03 ", None),
        ("HH:mm a", "01:30 PM", None),
    ],
)
def test_parsing(pattern, text, moment):
    assert parser(pattern, "Europe/Berlin")(text) == (moment and micros(moment))


@pytest.mark.parametrize("pattern", ["YYYY", "u", "aa", "ddd", "yyyy-MM-ddTHH", "'open", "]"])
def test_patterns_that_spark_refuses(pattern):
    with pytest.raises(IllegalArgumentException):
        tokens(pattern)


def test_a_zone_with_several_meanings_is_refused():
    with pytest.raises(OutOfScope, match="IST"):
        parser("HH z", "UTC")("01 IST")
