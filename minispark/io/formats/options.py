"""Checks the keywords of the table readers and writers, in Spark's or pandas' spelling."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from ...errors import SettingError
from ..config import ErrorPolicy

_SYNONYMS = {
    "delimiter": "sep",
    "separator": "sep",
    "quotechar": "quote",
    "escapechar": "escape",
    "charset": "encoding",
    "dtype": "schema",
    "skiprows": "skip",
    "navalues": "nullValue",
    "nullvalues": "nullValue",
    "narep": "nullValue",
    "skipinitialspace": "trim",
    "skipblanklines": "skipBlankRows",
    "onbadlines": "mode",
    "codec": "compression",
    "compressioncodecclass": "compression",
}
_MODES = {
    "failfast": "failfast",
    "error": "failfast",
    "permissive": "permissive",
    "dropmalformed": "dropmalformed",
    "skip": "dropmalformed",
    "warn": "dropmalformed",
}


def standard_names(method: str, given: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """Renames the `given` keywords to the `known` ones. Case and underscores do not matter."""
    spellings = {name.lower(): name for name in known} | _SYNONYMS
    options: dict[str, Any] = {}
    for keyword, value in given.items():
        name = spellings.get(keyword.lower().replace("_", ""))
        if name is None or name not in known:
            raise TypeError(f"{method} has no option {keyword}=; it has {', '.join(known)}")
        if name in options:
            raise TypeError(f"{method} got {name}= twice, under two spellings")
        options[name] = value
    return options


def flag(name: str, value: Any) -> bool:
    """Checks a boolean option, which Spark programs often write as a string."""
    text = str(value).lower()
    if text not in ("true", "false"):
        raise SettingError(f"{name}={value!r} must be True or False")
    return text == "true"


def parse_mode(value: Any, errors: ErrorPolicy) -> tuple[str, ErrorPolicy]:
    """Checks `mode=`, and returns it with the policy for invalid bytes that goes with it."""
    usual = "permissive" if errors.permissive else "failfast"
    if (mode := _MODES.get(usual if value is None else str(value).lower())) is None:
        raise SettingError("mode= must be 'failfast', 'permissive' or 'dropmalformed'")
    if mode != "dropmalformed":
        errors = errors._replace(permissive=mode == "permissive")
    return mode, errors


def mark(name: str, value: Any, *, longest: int = 1) -> str:
    """Checks an option that names a separator, a quote or a similar character."""
    text = "\t" if value == r"\t" else value
    if not isinstance(text, str) or not 0 < len(text.encode()) <= longest or {*text} & {*"\r\n"}:
        size = "one ASCII character" if longest == 1 else "a short string"
        raise SettingError(f"{name}={value!r} must be {size}, and not a line break")
    return text
