"""json.loads, through a parser that is several times faster, wherever the two agree."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from ..columns import Column, Objects, TooLarge, doubt
from ..strings import Strings
from .dispatch import form
from .text import rows_with

# orjson reads integers beyond 64 bits as floats. What else it reads differently, it refuses.
_LONG_NUMBER = 18
# Each later operation visits every document again, so they should all fit in the cache.
_ROWS_AT_A_TIME = 3000


@form(json.loads, first=Strings)
def _loads(strings: Strings, /) -> Column:
    import orjson

    if len(strings) > _ROWS_AT_A_TIME:
        raise TooLarge
    strings = strings.dense()
    is_run, length = strings.text.bytes - np.uint8(ord("0")) < 10, 1
    while length < _LONG_NUMBER:
        step = min(length, _LONG_NUMBER - length)
        is_run, length = is_run[:-step] & is_run[step:], length + step
    doubt(rows_with(strings, is_run))
    documents: list[Any] = []
    refused = np.zeros(len(strings), bool)
    parsed = map(orjson.loads, strings.rows())
    while len(documents) < len(strings):
        try:
            documents.extend(parsed)
        except orjson.JSONDecodeError:
            refused[len(documents)] = True
            documents.append(None)
    doubt(refused)
    return Objects.of(documents)
