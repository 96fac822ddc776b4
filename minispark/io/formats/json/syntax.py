"""Parses the records of a JSON file into Python values, for `jsonFile` and `spark.read.json`."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any


class JsonSyntax:
    """Standard JSON, as Python reads it."""

    def parse(self, text: str) -> Any:
        """Raises `ValueError` or `RecursionError`."""
        return self._plain.decode(text)

    def parse_all(self, texts: Sequence[str]) -> tuple[list[Any], dict[int, Exception | None]]:
        """Returns a value for each text, and the positions that have none.

        Such a position maps to its error, or to None if the text is blank.
        """
        if (values := self._together(texts)) is not None:
            return values, {}
        values = [None] * len(texts)
        missing: dict[int, Exception | None] = {}
        for at, text in enumerate(texts):
            try:
                if not text or text.isspace():
                    missing[at] = None
                else:
                    values[at] = self.parse(text)
            except (ValueError, RecursionError) as error:
                missing[at] = error
        return values, missing

    def _together(self, texts: Sequence[str]) -> list[Any] | None:
        """Parses the texts as one array, which takes half the time and shares the keys' strings.

        A random marker stands between the texts. If the markers come back at every second place of
        the array, each text held exactly one value. Otherwise the result is None.
        """
        if len(texts) < 2:  # A whole document is not worth a copy.
            return None
        marker = int.from_bytes(os.urandom(7))
        with suppress(ValueError, RecursionError):
            items: list[Any] = self._plain.decode("[" + f"\n,{marker},".join(texts) + "]")
            if len(items) == 2 * len(texts) - 1 and items[1::2] == [marker] * (len(texts) - 1):
                return items[::2]
        return None

    def _decoder(self) -> Any:
        return json.JSONDecoder()

    @cached_property
    def _plain(self) -> Any:
        return self._decoder()
