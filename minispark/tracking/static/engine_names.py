"""Names the engine's own classes and functions in reuse keys, wherever their modules lie."""

from __future__ import annotations

import marshal
import sys
from operator import attrgetter
from types import FunctionType

from ...util.stored_pickles import FIRST_KEYS
from . import bytecode

PREFIX = "minispark:"


def key_of(module: str, name: str) -> str:
    """Two modules may use one name for different things, so a digest of the code goes with it."""
    if name in FIRST_KEYS:
        return FIRST_KEYS[name]
    found = attrgetter(name)(sys.modules[module])
    members = vars(found).values() if isinstance(found, type) else [found]
    codes = [member.__code__ for member in members if isinstance(member, FunctionType)]
    digests = [bytecode.read(marshal.dumps(code)).digest.hex() for code in codes]
    return " ".join([PREFIX + name, *digests])
