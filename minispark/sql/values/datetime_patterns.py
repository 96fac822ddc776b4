"""Formats and parses timestamps with Java's patterns, such as `yyyy-MM-dd HH:mm`, as Spark does.

A timestamp is a number of microseconds since 1970. With the zone None it is a local time, and a
date is then the timestamp of its midnight. Names are American English.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from functools import lru_cache, partial
from typing import NamedTuple

from ...unsupported import OutOfScope, refusal
from ..errors import IllegalArgumentException
from .datetime_text import from_micros, to_micros, zone_named

_MONTHS = (
    "January", "February", "March", "April", "May", "June", "July", "August", "September",
    "October", "November", "December",
)  # fmt: skip
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_QUARTERS = ("1st quarter", "2nd quarter", "3rd quarter", "4th quarter")
_MONTH_NUMBERS = {name[:3].lower(): number for number, name in enumerate(_MONTHS, 1)}
_MOST_LETTERS = {
    "G": 4, "y": 6, "D": 3, "M": 4, "L": 4, "d": 2, "Q": 4, "q": 4, "E": 4, "F": 1, "a": 1, "h": 2,
    "K": 2, "k": 2, "H": 2, "m": 2, "s": 2, "S": 9, "V": 2, "z": 4, "O": 4, "X": 5, "x": 5, "Z": 5,
}  # fmt: skip
_NUMBERS: dict[str, Callable[[datetime], int]] = {
    "y": lambda at: at.year,
    "D": lambda at: at.timetuple().tm_yday,
    "M": lambda at: at.month,
    "L": lambda at: at.month,
    "d": lambda at: at.day,
    "Q": lambda at: (at.month + 2) // 3,
    "q": lambda at: (at.month + 2) // 3,
    "F": lambda at: (at.day - 1) % 7 + 1,
    "h": lambda at: at.hour % 12 or 12,
    "K": lambda at: at.hour % 12,
    "k": lambda at: at.hour or 24,
    "H": lambda at: at.hour,
    "m": lambda at: at.minute,
    "s": lambda at: at.second,
}
_HOURS = {"H": range(24), "k": range(1, 25), "K": range(12), "h": range(1, 13)}
_ZONE_LETTERS = "VzOXxZ"
_OFFSETS = (
    r"\d\d(?:\d\d)?",
    r"\d{4}",
    r"\d\d:\d\d",
    r"\d{4}(?:\d\d)?",
    r"\d\d:\d\d(?::\d\d)?",
)
# An abbreviation stands for a region, whose offset on that date applies.
_ABBREVIATIONS = {
    name: region
    for names, region in (
        (("EST", "EDT"), "America/New_York"),
        (("CST", "CDT"), "America/Chicago"),
        (("MST", "MDT"), "America/Denver"),
        (("PST", "PDT"), "America/Los_Angeles"),
        (("CET", "CEST"), "Europe/Paris"),
    )
    for name in names
}
_TOKEN = re.compile(r"([A-Za-z])\1*|'((?:[^']|'')*)'|.", re.S)


class Token(NamedTuple):
    letter: str
    """A pattern letter, `[` or `]` around an optional part, or "" for literal text."""
    text: str
    """The run of letters, or the literal text without its quotes."""


@lru_cache(maxsize=256)
def tokens(pattern: str) -> tuple[Token, ...]:
    """Split a pattern, and refuse one that Spark refuses. Brackets are balanced in the result."""
    found, depth = [], 0
    for match in _TOKEN.finditer(pattern):
        text, letter, quoted = match[0], match[1], match[2]
        depth += (text == "[") - (text == "]")
        if letter:
            if len(text) > _MOST_LETTERS.get(letter, 0) or text in ("V", "OO", "OOO"):
                advice = "; a year is yyyy, and a week is weekofyear()" * (letter in "YwWuec")
                raise _invalid(pattern, f"Spark has no field {text}{advice}")
            found.append(Token(letter, text))
        elif quoted is not None:
            found.append(Token("", quoted.replace("''", "'") or "'"))
        elif text in "'{}#" or depth < 0:
            raise _invalid(pattern, f"{text} is unmatched or reserved")
        else:
            found.append(Token(text if text in "[]" else "", text))
    return (*found, *[Token("]", "]")] * depth)


@lru_cache(maxsize=256)
def formatter(pattern: str, zone: str | None) -> Callable[[int], str]:
    """Return a function that writes a timestamp as it reads on the clocks of that zone."""
    where = zone_named(zone) if zone else None
    parts = [_writer(token, pattern, zone) for token in tokens(pattern)]

    def write(micros: int) -> str:
        moment = from_micros(micros, where)
        return "".join([part(moment) for part in parts])

    return write


@lru_cache(maxsize=256)
def parser(pattern: str, zone: str | None) -> Callable[[str], int | None]:
    """Return a function that reads a timestamp, or gives None if the text does not fit.

    `zone` applies unless the text names its own. If it is None, a zone in the text is passed over.
    """
    parts = tokens(pattern)
    letters = [token.letter.replace("L", "M") for token in parts if token.letter.isalpha()]
    fits = re.compile("".join(_expression(token, pattern) for token in parts), re.I | re.A)
    century = 2000 if Token("y", "yy") in parts else 0

    def read(text: str) -> int | None:
        if (match := fits.fullmatch(text)) is None:
            return None
        fields: dict[str, str] = {}
        for letter, value in zip(letters, match.groups(), strict=True):
            if value is not None and fields.setdefault(letter, value) != value:
                return None
        try:
            moment = datetime.combine(_day(fields, century), _clock(fields))
            if zone:
                own = next((fields[letter] for letter in _ZONE_LETTERS if letter in fields), zone)
                own = _region(own, pattern) if "z" in fields else own
                moment = moment.replace(tzinfo=zone_named(own))
        except (ValueError, OverflowError):
            return None
        return to_micros(moment)

    return read


def _writer(token: Token, pattern: str, zone: str | None) -> Callable[[datetime], str]:
    letter, count = token.letter, len(token.text)
    end = 3 if count < 4 else None
    if not letter.isalpha():
        return lambda at: "" if letter else token.text
    if token.text == "yy":
        return lambda at: f"{at.year % 100:02}"
    if letter in "ML" and count > 2:
        return lambda at: _MONTHS[at.month - 1][:end]
    if letter in "Qq" and count > 2:
        names = ("Q1", "Q2", "Q3", "Q4") if end else _QUARTERS
        return lambda at: names[(at.month - 1) // 3]
    if number := _NUMBERS.get(letter):
        return lambda at: str(number(at)).zfill(count)
    if letter == "E":
        return lambda at: _DAYS[at.weekday()][:end]
    if letter == "a":
        return lambda at: "AM" if at.hour < 12 else "PM"
    if letter == "S":
        return lambda at: f"{at.microsecond:06}000"[:count]
    if letter == "G":
        return lambda at: "AD" if end else "Anno Domini"
    if zone is None:
        raise _invalid(pattern, f"{token.text} needs a time zone, and these values have none")
    if letter == "V":
        return lambda at: zone
    if token.text == "zzzz":
        raise _unbuilt(token, pattern)
    if letter == "z":
        return partial(_abbreviation, token, pattern)
    return partial(_offset, token.text)


def _abbreviation(token: Token, pattern: str, at: datetime) -> str:
    name = at.tzname() or ""
    # Java has names of its own for local mean time, and for the zones that the system only numbers.
    if name == "LMT" or not name.isalpha():
        raise _unbuilt(token, pattern)
    return name


def _offset(letters: str, at: datetime) -> str:
    total = int((at.utcoffset() or timedelta()).total_seconds())
    sign = "-" if total < 0 else "+"
    hours, minutes, seconds = abs(total) // 3600, abs(total) // 60 % 60, abs(total) % 60
    letters = _as_offset_letters(letters)
    if letters[0] == "O":
        rest = f":{minutes:02}" * bool(minutes or seconds or letters != "O")
        rest += f":{seconds:02}" * bool(seconds)
        return f"GMT{sign}{hours:0{1 if letters == 'O' else 2}}{rest}" if total else "GMT"
    if not total and letters[0] == "X":
        return "Z"
    count = len(letters)
    shown = [hours, minutes, seconds][: 3 if count > 3 and seconds else 1 + (count + minutes > 1)]
    return sign + (":" if count in (3, 5) else "").join(f"{part:02}" for part in shown)


def _as_offset_letters(letters: str) -> str:
    """Each count of Z is another name for some count of O, X or x."""
    return {4: "OOOO", 5: "XXXXX"}.get(len(letters), "xx") if letters[0] == "Z" else letters


def _expression(token: Token, pattern: str) -> str:
    """Return the regular expression of a token. A letter's has one group."""
    letter, count = token.letter, len(token.text)
    if not letter.isalpha():
        return {"[": "(?:", "]": ")?"}.get(letter) or re.escape(token.text)
    if letter in "EFQq":
        raise _invalid(pattern, f"{token.text} can format a date, but cannot parse one")
    if letter == "G" or token.text == "zzzz":
        raise _unbuilt(token, pattern)
    if letter in "ML" and count > 2:
        return f"({'|'.join(name[: 3 if count == 3 else None] for name in _MONTHS)})"
    if letter == "S":
        return rf"(\d{{1,{count}}})"
    if letter in _NUMBERS:
        is_open = count == 1 or token.text in ("yyy", "DD")
        return rf"(\d{{{count},{19 if is_open else count}}})"
    if letter == "a":
        return "([AP]M)"
    if letter in "Vz":
        return r"([A-Z][\w/]*(?:[+-]\d\d:\d\d)?|[+-]\d\d:\d\d)"
    letters = _as_offset_letters(token.text)
    if letters[0] == "O":
        return r"(GMT(?:[+-]\d\d?(?::\d\d){0,2})?)"
    return f"({'Z|' * (letters[0] == 'X')}[+-]{_OFFSETS[len(letters) - 1]})"


def _region(name: str, pattern: str) -> str:
    """Other abbreviations, such as BST and IST, stand for several regions."""
    if name.isalpha() and name not in (*_ABBREVIATIONS, "UTC", "GMT", "UT", "Z"):
        raise _unbuilt(Token("z", f"the zone {name}"), pattern)
    return _ABBREVIATIONS.get(name, name)


def _day(fields: dict[str, str], century: int) -> date:
    year = century + int(fields["y"]) if "y" in fields else 1970
    month = _MONTH_NUMBERS.get(fields.get("M", "")[:3].lower()) or int(fields.get("M", 1))
    named = date(year, month, int(fields.get("d", 1)))
    if "D" not in fields:
        return named
    day = date(year, 1, 1) + timedelta(int(fields["D"]) - 1)
    if (
        day.year != year
        or ("M" in fields and day.month != month)
        or ("d" in fields and day.day != named.day)
    ):
        raise ValueError("the day of the year contradicts the other fields")
    return day


def _clock(fields: dict[str, str]) -> time:
    half = fields.get("a", "").upper()
    hour = 12 * (half == "PM")
    for letter, valid in _HOURS.items():
        if letter in fields:
            if (given := int(fields[letter])) not in valid:
                raise ValueError("there is no such hour")
            hour = given % 24 if letter in "Hk" else hour + given % 12
            break
    if half and (hour >= 12) != (half == "PM"):
        raise ValueError("the hour is in the other half of the day")
    micros = int(fields.get("S", "")[:6].ljust(6, "0"))
    return time(hour, int(fields.get("m", 0)), int(fields.get("s", 0)), micros)


def _invalid(pattern: str, reason: str) -> IllegalArgumentException:
    return IllegalArgumentException(
        f"{pattern!r} is not a valid pattern for dates: {reason}", "INVALID_DATETIME_PATTERN"
    )


def _unbuilt(token: Token, pattern: str) -> OutOfScope:
    advice = "use XXX for a zone's offset, VV for its name, and years with no era"
    return OutOfScope(refusal(f"{token.text} in the pattern {pattern!r}", advice))
