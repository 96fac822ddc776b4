"""Holds the options of a reader or a writer, and refuses those that nothing has asked for."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self, overload

from ...serialization import warn
from ...unsupported import OutOfScope, refusal
from ..errors import IllegalArgumentException
from ..values.datetime_patterns import tokens
from ..values.datetime_text import zone_named
from ..values.from_text import TextForms

_TUNING = {
    "maxcolumns", "maxcharspercolumn", "maxmalformedlogperpartition", "inputbuffersize",
    "samplingratio", "columnpruning", "parquet.block.size", "parquet.page.size",
    "parquet.enable.dictionary", "parserlib",
}  # fmt: skip
_SHARED = {
    "header", "inferschema", "sep", "delimiter", "quote", "escape", "multiline", "mode", "encoding",
    "charset", "nullvalue", "emptyvalue", "nanvalue", "dateformat", "timestampformat", "timezone",
    "ignoreleadingwhitespace", "ignoretrailingwhitespace", "mergeschema", "overwriteschema",
    "compression", "codec", "columnnameofcorruptrecord", "quoteall", "escapequotes", "comment",
    "wholetext", "linesep", "treatemptyvaluesasnulls", "schema",
}  # fmt: skip
"""Programs give one set of options to every format, and Spark passes over those that it lacks."""


class TakesOptions:
    """The part that `DataFrameReader` and `DataFrameWriter` share."""

    def __init__(self) -> None:
        self._format: str | None = None
        self._options: dict[str, tuple[str, str]] = {}
        """The name as it was spelled and the value, by the name in lower case."""

    def format(self, source: str) -> Self:
        """Choose csv, json, parquet or text."""
        self._format = source
        return self

    def option(self, key: str, value: Any) -> Self:
        """Set an option. The case of its name does not matter, and None unsets it."""
        if value is None:
            self._options.pop(key.lower(), None)
        else:
            text = str(value).lower() if isinstance(value, bool) else str(value)
            self._options[key.lower()] = key, text
        return self

    def options(self, **options: Any) -> Self:
        for key, value in options.items():
            self.option(key, value)
        return self

    def _set(self, options: Mapping[str, Any]) -> Self:
        """A keyword that is None leaves its option as it was."""
        return self.options(**{key: value for key, value in options.items() if value is not None})


class Options:
    """The options of one read or one save."""

    def __init__(self, given: Mapping[str, tuple[str, str]], action: str) -> None:
        """`action` is for messages, as in "reading CSV"."""
        self._given = dict(given)
        self._action = action
        self._asked: dict[str, str] = {}

    @classmethod
    def of(cls, given: Mapping[str, Any], action: str) -> Options:
        return cls(TakesOptions().options(**given)._options, action)

    @overload
    def text(self, *names: str) -> str | None: ...
    @overload
    def text(self, *names: str, default: str) -> str: ...
    def text(self, *names: str, default: str | None = None) -> str | None:
        """Return the value under the first of an option's names that is set."""
        self._asked |= {name.lower(): name for name in names}
        found = (self._given[name.lower()][1] for name in names if name.lower() in self._given)
        return next(found, default)

    def flag(self, name: str, default: object = False) -> bool:
        return self.choice(name, "true", "false", default=str(default)) == "true"

    def choice(self, name: str, *choices: str, default: str) -> str:
        value = self.text(name, default=default)
        if value.lower() not in choices:
            raise self.invalid(name, f"one of {', '.join(choices)}", value)
        return value.lower()

    def character(self, name: str, default: str | None) -> str | None:
        """An empty value or NUL turns the option off."""
        value = self.text(name, default=default or "").strip("\0")
        if len(value.encode()) > 1 or value in ("\r", "\n"):
            raise self.invalid(name, "one ASCII character")
        return value or None

    def only(self, name: str, *built: str) -> None:
        """Refuse an option unless it has one of these values, which ask for what is done anyway."""
        if (value := self.text(name)) is not None and value.lower() not in map(str.lower, built):
            advice = f"only {built[0]!r} is built" if built else "leave the option out"
            raise OutOfScope(refusal(f"{name}={value!r} in {self._action}", advice))

    def forms(self, zone: str) -> TextForms:
        """Read the options for dates and times. `zone` is the session's."""
        self.only("locale", "en-US", "en", "en_US", "US")
        self.only("enableDateTimeParsingFallback", "false")
        zone = self.text("timeZone", default=zone)
        try:
            zone_named(zone)
        except ValueError as error:
            raise IllegalArgumentException(str(error), "INVALID_TIMEZONE") from None
        patterns = list(map(self.text, ("dateFormat", "timestampFormat", "timestampNTZFormat")))
        for pattern in filter(None, patterns):
            tokens(pattern)
        return TextForms(zone, patterns[0], patterns[1], patterns[2])

    def invalid(self, name: str, wanted: str, value: str | None = None) -> IllegalArgumentException:
        value = self.text(name) if value is None else value
        return IllegalArgumentException(f"the option {name} must be {wanted}, not {value!r}")

    def refuse_the_rest(self) -> None:
        for key, (name, _) in self._given.items():
            if key in self._asked or key in _TUNING:
                continue
            if key in _SHARED:
                warn(f"the option {name} has no effect on {self._action}, here or in Spark")
                continue
            from difflib import get_close_matches

            near = [self._asked[match] for match in get_close_matches(key, self._asked, 1)]
            advice = f"did you mean {near[0]}?" if near else "leave it out"
            raise OutOfScope(refusal(f"the option {name} in {self._action}", advice))
