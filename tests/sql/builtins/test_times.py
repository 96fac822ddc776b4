"""Dates, timestamps and intervals, beside PySpark."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from frame_oracle import Oracle

from minispark.sql import errors
from minispark.unsupported import OutOfScope

oracle = Oracle(__file__)
ZONE = "America/Los_Angeles"


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


TIMES = "d date, t timestamp, n int", [
    (date(2024, 1, 31), utc("2024-02-29 13:04:05.678912"), 1), (None, None, None),
    (date(1969, 12, 28), utc("1969-12-31 23:59:59.5"), -13), (date(2021, 1, 3),
    utc("2021-11-07 09:30"), 0),
    (date(2021, 3, 13), utc("2021-03-14 10:30"), 26), (date(1600, 2, 29), utc("2021-11-07 08:30"),
    12),
]  # fmt: skip
ZONED = [
    "year(t)", "day(t)", "hour(t)", "hour(d)", "months_between(t, d)",
    "months_between(d, t, false)", "date_trunc('hour', t)", "date_trunc('DD', t)",
    "date_trunc('week', t)", "date_trunc('minute', t)", "date_trunc('quarter', d)",
    "date_trunc('millisecond', t)", "unix_timestamp(t)", "unix_timestamp(d)",
    "date_format(t, 'yyyy-MM-dd HH:mm:ss.SSS')", "date_format(t, 'dd/MMM/yyyy:HH:mm:ss Z')",
    "to_date(t)", "date_format(t, 'EEEE E MMMM d M yy h hh a D Q XXX')",
    "date_format(d, \"yyyy'年%'MM[ xxx]\")", "from_unixtime(n * 100000)",
    "from_unixtime(n, 'H:m:s')", "to_timestamp(d)", "to_timestamp_ntz(t)",
    "timestampadd(HOUR, n, t)", "timestampadd(day, n, t)", "timestampadd(MONTH, n, d)",
    "current_timezone()", "timestampdiff(HOUR, d, t)", "timestampdiff(MONTH, t, d)",
    "timestampdiff(DAY, d, t)", "extract(hour from t)", "extract(second from t)",
    "make_timestamp(2021, 3, 14, 2, 30, n)", "make_timestamp(2021, 11, 7, 1, 30, 0.5)",
    "unix_timestamp(to_timestamp_ntz(t))", "to_date(t, 'yyyy')",
    "date_format(to_timestamp_ntz(t), 'HH:mm')", "hour(to_timestamp_ntz(t))",
    "to_timestamp(d, 'yyyy')", "date_trunc('day', to_timestamp_ntz(t))",
    "timestampadd(HOUR, n, to_timestamp_ntz(t))", "sequence(t, timestampadd(DAY, 2, t))",
    "sequence(t, timestampadd(HOUR, 2, t), interval 1 hour)",
    "sequence(d, date_add(d, 1), interval 12 hours)", "to_timestamp_ltz(to_timestamp_ntz(t))",
]  # fmt: skip
MODAL = [
    "make_date(2024, n, 31)", "make_timestamp(2024, 1, n, n, 0, 60)", "next_day(d, 'nope')",
    "make_timestamp_ntz(2024, 1, 1, 0, n, 60.5)", "isnull(make_interval(2147483647, n))",
    "date_add(d, '2')", "try_make_timestamp(2024, n, 1, 0, 0, 0)", "year('x')", "date_add(d, 1L)",
    "to_timestamp(n)",
]  # fmt: skip
oracle.expressions("in a zone", *TIMES, *ZONED, zone=ZONE)
oracle.expressions("without ansi", *TIMES, *MODAL, ansi=False)
oracle.expressions(
    "times", *TIMES, *ZONED, *MODAL,
    "quarter(d)", "month(d)", "dayofmonth(d)", "dayofweek(d)", "weekday(d)", "dayofyear(d)",
    "weekofyear(d)", "minute(t)", "second(t)", "dayname(d)", "monthname(t)", "year(n)",
    "date_add(d, n)", "date_sub(t, n)", "datediff(t, d)", "date_diff(d, '2024-01-01')",
    "add_months(d, n)", "last_day(d)", "next_day(d, 'su')", "next_day(d, 'Wednesday')",
    "trunc(d, 'MM')", "trunc(d, 'year')", "trunc(d, 'week')", "trunc(d, 'day')",
    "date_trunc('x', t)", "trunc(d, if(n > 0, 'mon', 'YY'))", "date_trunc('second', t)",
    "months_between(last_day(t), last_day(d))", "unix_date(d)", "date_from_unix_date(n)",
    "unix_seconds(t)", "unix_millis(t)", "unix_micros(t)", "timestamp_seconds(n)",
    "timestamp_seconds(n / 7)", "to_date(n)", "timestamp_seconds(n * 1.5)",
    "timestamp_seconds(n * 0.1234567)", "timestamp_millis(n)", "timestamp_micros(n)",
    "timestamp_seconds(cast('nan' as double))", "timestamp_seconds(9223372036854775807)",
    "from_utc_timestamp(t, 'America/Los_Angeles')", "to_utc_timestamp(t, 'PST')",
    "to_unix_timestamp(t)", "from_utc_timestamp(t, if(n > 0, 'Asia/Tokyo', '+01:30'))",
    "from_utc_timestamp(t, concat('No', n))",
    "to_utc_timestamp(t, if(n > 0, 'Asia/Tokyo', '+01:30'))", "convert_timezone('Asia/Tokyo', t)",
    "convert_timezone('Europe/Oslo', 'America/Los_Angeles', t)",
    "make_timestamp_ltz(2024, 1, 1, 0, 0, 0, '+02')", "make_dt_interval(n, 1, 2, 3.5)",
    "make_dt_interval()", "cast(make_ym_interval(n, 2) as string)",
    "cast(make_ym_interval(n) as string)", "cast(make_interval(1, n, 2, 3, 4, 5, 6.5) as string)",
    "cast(make_interval(n) as string)", "cast(try_make_interval(2147483647, n) as string)",
    "make_dt_interval(2147483647)", "extract(YEAR from d)", "date_part('dow', d)",
    "datepart('DOW_ISO', d)", "extract(yearofweek from d)", "extract(w from d)",
    "extract(doy from t)", "extract(qtr from t)", "extract(century from d)", "date_part(null, d)",
    "extract(day from t - d)", "extract(hour from t - d)", "extract(minute from t - d)",
    "extract(second from t - d)", "extract(month from make_ym_interval(1, n))",
    "extract(year from make_ym_interval(1, n))", "extract(hour from make_interval(0, n, 0, 1, 30))",
    "extract(month from make_interval(0, n))", "extract(hour from interval 3 days)",
    "date_part('second', make_interval(0, 0, 0, 0, 0, 0, 61.5))", "timestampadd(QUARTER, n, t)",
    "timestampadd(millisecond, n, t)", "timestampadd(WEEK, 1, d)", "timestampdiff(YEAR, d, t)",
    "timestampdiff(second, t, d)", "timestampdiff(WEEK, d, t)",
    "timestampdiff(MONTH, t, timestampadd(MONTH, 1, t))",
    "timestampdiff(MONTH, d, add_months(d, 1))", "from_unixtime(n * 1700000000000)",
    "from_unixtime(n * 17000000000000)", "date_format(d, if(n > 0, 'yyyy', 'MM'))",
    "date_format(d, null)", "date_format(d, '')", "sequence(d, date_add(d, 2))",
    "sequence(date_add(d, 2), d)", "sequence(d, date_add(d, 70), interval 1 month)",
    "sequence(d, date_add(d, 2), interval -1 day)", "current_date() = to_date(now())",
    "curdate() = current_date", "localtimestamp() = current_timestamp()",
    "unix_timestamp() = unix_seconds(now())",
)  # fmt: skip

TEXTS = "s string", [(text,) for text in (
    "2021-03-14 02:30:00", "2021-11-07 01:30:00", "2024-02-30 00:00:00", "2024-01-02", "2024-1-2",
    None,
    "", "٢٠٢٤-01-02", "2024-01-02 24:00:00", "2024-01-02T03:04:05.67+05:30", "20240102", "1/2/69",
    "10/Oct/2000:13:55:36 -0700", "10/OCT/2000:13:55:36 +0000", "01/02/2024 12:04 AM",
    "2024-01-02 03:04:60",
    "2024-01-02T03:04:05.678Z", "12/31/24", "01/02/2024 12:04 PM", "2024-13-01",
)]  # fmt: skip
PARSING = [
    "to_date(s)", "to_timestamp(s)", "to_date(s, 'yyyy-MM-dd')",
    "to_timestamp(s, 'yyyy-MM-dd HH:mm:ss')", "unix_timestamp(s)",
    "to_timestamp(s, 'dd/MMM/yyyy:HH:mm:ss Z')", "to_date(s, 'yyyyMMdd')",
    "to_timestamp(s, \"yyyy-MM-dd'T'HH:mm:ss.SSSXXX\")", "to_date(s, 'M/d/yy')",
    "try_to_timestamp(s)", "to_timestamp(s, 'MM/dd/yyyy hh:mm a')",
    "to_timestamp_ntz(s, 'yyyy-MM-dd[ HH:mm:ss]')", "try_to_date(s)",
    "try_to_timestamp(s, 'yyyy-M-d')", "try_to_date(s, 'yyyy-MM-dd')", "to_timestamp_ntz(s)",
    "to_timestamp_ltz(s, if(length(s) = 8, 'yyyyMMdd', null))", "to_date(20240102, 'yyyyMMdd')",
]  # fmt: skip
oracle.expressions("parsing without ansi", *TEXTS, *PARSING, ansi=False, zone=ZONE)
oracle.expressions("parsing", TEXTS[0], TEXTS[1][2:7], *PARSING[:5], *PARSING[13:15])
oracle.expressions(
    "times in Python", *TIMES,
    lambda F: F.date_add("d", "n"),
    lambda F: F.date_sub("d", 1),
    lambda F: F.months_between("t", "d"),
    lambda F: F.date_trunc("month", "t"),
    lambda F: F.next_day("d", "Mon"),
    lambda F: F.unix_timestamp("t"),
    lambda F: F.from_unixtime("n"),
    lambda F: F.from_utc_timestamp("t", "JST"),
    lambda F: F.extract(F.lit("year"), "d"),
    lambda F: F.timestamp_add("hour", "n", "t"),
    lambda F: F.timestamp_diff("day", "d", "t"),
    lambda F: F.make_dt_interval("n", secs=F.lit(Decimal("1.5"))),
    lambda F: F.make_interval(days="n").cast("string"),
    lambda F: F.convert_timezone(None, F.lit("CET"), "t"),
    lambda F: F.window("t", "1 hour"),
    lambda F: F.window("t", "1 week", startTime="-1 day"),
    lambda F: F.window("t", "10 minutes", "4 minutes", "1 minute"),
    lambda F: F.window("d", "1 day"),
    lambda F: F.window("t", "1 second", "2 seconds"),
    lambda F: F.dateadd("d", 1),
    lambda F: F.try_make_timestamp(F.lit(2024), *["n"] * 5, F.lit("CET")),
    lambda F: F.try_make_timestamp_ltz("n", "n", "n", "n", "n", "n", F.lit("No")),
)  # fmt: skip


@oracle.case
def tumbling_windows(spark, api):
    frame = spark.createDataFrame(TIMES[1], TIMES[0])
    counts = frame.groupBy(api.F.window("t", "1 day")).count()
    return counts.select("window.start", "count", api.F.window_time("window"))


@oracle.case
def sliding_windows(spark, api):
    frame = spark.createDataFrame(TIMES[1], TIMES[0])
    return frame.groupBy(api.F.window("t", "2 hours", "1 hour").alias("w")).sum("n")


@oracle.case
def whole_windows_in_sql(spark, api):
    spark.createDataFrame(TIMES[1], TIMES[0]).createOrReplaceTempView("events")
    return spark.sql("select window, sum(n) from events group by window(t, '2 days', '1 day')")


@oracle.case
def windows_in_sql(spark, api):
    spark.createDataFrame(TIMES[1], TIMES[0]).createOrReplaceTempView("events")
    return spark.sql("select window.end, count(*) from events group by window(t, '1 day')")


test_as_spark_does = oracle.test()


@pytest.mark.parametrize("call", ["date_format(now(), 'YYYY')", "to_date('2024', 'YYYY')"])
def test_a_wrong_pattern_is_reported_before_the_job_runs(spark, call):
    with pytest.raises(errors.IllegalArgumentException, match="a year is yyyy"):
        spark.sql(f"select {call}")


def test_text_that_only_the_legacy_parser_might_read_is_never_a_silent_null(spark):
    spark.conf.set("spark.sql.legacy.timeParserPolicy", "LEGACY")
    query = "select try_to_date(s, 'yyyy-MM-dd') from values {} t(s)"
    found = spark.sql(query.format("('2024-01-02'), ('none')")).collect()
    assert found == [(date(2024, 1, 2),), (None,)]
    with pytest.raises(errors.SparkUpgradeException, match="2024-1-2 x"):
        spark.sql(query.format("('2024-1-2 x')")).collect()
    with pytest.raises(OutOfScope, match="LEGACY"):
        spark.sql("select to_date('99', 'yy')")
