"""The settings of a session that change what a query means."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, timedelta, timezone, tzinfo
from functools import cache

from .errors import IllegalArgumentException

ANSI = "spark.sql.ansi.enabled"
CASE_SENSITIVE = "spark.sql.caseSensitive"
MAP_KEY_POLICY = "spark.sql.mapKeyDedupPolicy"
TIME_PARSER_POLICY = "spark.sql.legacy.timeParserPolicy"
TIME_ZONE = "spark.sql.session.timeZone"

_UTC_NAMES = frozenset({"UTC", "Etc/UTC", "GMT", "Etc/GMT", "UT", "Z", "UCT", "Etc/UCT", "Zulu"})
_OFFSET = re.compile(r"(?:UTC|GMT|UT)?([+-])(\d{1,2})(?::?(\d{1,2}))?(?::?(\d\d))?", re.ASCII)
# Java's short ids that the time zone database lacks, or gives another meaning.
_SHORT_IDS = {
    "PST": "America/Los_Angeles", "CST": "America/Chicago", "AST": "America/Anchorage",
    "IST": "Asia/Kolkata", "JST": "Asia/Tokyo", "CTT": "Asia/Shanghai", "BST": "Asia/Dhaka",
    "AET": "Australia/Sydney", "ECT": "Europe/Paris", "NST": "Pacific/Auckland",
    "EST": "-05:00", "MST": "-07:00", "HST": "-10:00",
}  # fmt: skip


@dataclass(frozen=True)
class Options:
    ansi: bool = True
    case_sensitive: bool = False
    zone: str = "UTC"
    last_key_wins: bool = False
    """A key that comes twice in a new map keeps its last value, and is no error."""
    legacy_times: bool = False
    """The program has asked for Spark 2's way of parsing dates."""
    database: str = "default"

    @classmethod
    def of(cls, conf: Mapping[str, str], database: str = "default") -> Options:
        zone = conf.get(TIME_ZONE) or local_zone()
        time_zone(zone)
        return cls(
            flag(conf, ANSI, True),
            flag(conf, CASE_SENSITIVE, False),
            zone,
            last_key_wins=conf.get(MAP_KEY_POLICY, "").upper() == "LAST_WIN",
            legacy_times=conf.get(TIME_PARSER_POLICY, "").upper() == "LEGACY",
            database=database,
        )

    def fold(self, name: str) -> str:
        """Return the form in which two names are compared."""
        return name if self.case_sensitive else name.lower()


def flag(conf: Mapping[str, str], key: str, default: bool) -> bool:
    value = conf.get(key, str(default)).strip().lower()
    if value not in ("true", "false"):
        raise IllegalArgumentException(
            f"{key} must be true or false, not {conf[key]!r}", "INVALID_CONF_VALUE.TYPE_MISMATCH"
        )
    return value == "true"


@cache
def time_zone(name: str) -> tzinfo:
    """Look up a zone as Java spells it. A fixed offset gives a `datetime.timezone`."""
    name = _SHORT_IDS.get(name, name)
    if name in _UTC_NAMES:
        return UTC
    if offset := _OFFSET.fullmatch(name):
        hours, minutes, seconds = (int(part or 0) for part in offset.groups()[1:])
        span = timedelta(hours=hours, minutes=minutes, seconds=seconds)
        if span <= timedelta(hours=18) and max(minutes, seconds) < 60:
            return timezone(-span if offset[1] == "-" else span)
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise IllegalArgumentException(
            f"{name!r} is not a time zone; use a name such as Europe/Oslo, or an offset such as "
            "+01:00",
            "INVALID_TIMEZONE",
        ) from None


def local_zone() -> str:
    """Return the name of this process's time zone, or else its present offset from UTC."""
    setting = os.environ.get("TZ", "").lstrip(":") or os.path.realpath("/etc/localtime")
    name = setting.rpartition("zoneinfo/")[2]
    try:
        time_zone(name)
    except IllegalArgumentException:
        return time.strftime("%z")
    return name
