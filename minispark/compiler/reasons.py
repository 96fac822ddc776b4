"""Words the reason why a function stays in Python: the user's call, its line, and the remedy.

    it calls rng.choice (job.py:7), which draws a random number; to keep some of the rows, ...
       `---- action --' `- place -'        `---- message ------'  `---- remedy ----

A library's own names and lines never appear, since the user cannot change them.
"""

from __future__ import annotations

import enum
import sys
import types
from typing import Any

from ..plan import pure_library
from .ir import NotCompiled

SEPARATE = "move that part to a map of its own, late in the stage, so that the rest compiles"
RETURN_IT = (
    "return the values as rows and combine them with reduceByKey, or count with an accumulator"
)
COPY_IT = "make the object inside the function, or change a copy of it"
NO_DEFAULTDICT = "read it with get, and count with reduceByKey or an accumulator"
PLAIN_ARGUMENTS = "write the arguments out one by one"
READ_IT_FIRST = "read the value into a variable before the job, and use that variable"
_PLAIN_CLASS = (
    "use a tuple, a named tuple, a dataclass, or a class with no __slots__, base class or hooks"
)

_RANDOM = "draws a random number", f"to keep some rows use sample or randomSplit, or {SEPARATE}"
_CLOCK = "reads the clock", READ_IT_FIRST
_OUTSIDE = "reaches outside the program", f"do that once before the job, or {SEPARATE}"
_OUTPUT = "writes output", "remove it, or count such rows with an accumulator"
_LAZY = "makes an iterator that is not compiled", "write it as a for loop that fills a list"
_BY_NAME = {
    "time.sleep": ("waits", SEPARATE),
    "io.open": (
        "opens a file",
        "read the file before the job and broadcast its contents, or read it with textFile",
    ),
    "eval": ("runs any code", "use ast.literal_eval or json.loads"),
    "getattr": ("is given a name that depends on the row", "write the name out, or use a dict"),
    "id": ("needs an object's identity", "compare the values themselves"),
    "pickle.loads": ("can run any code", f"keep the rows as JSON or Parquet, or {SEPARATE}"),
    "collections.deque": ("is not compiled", "use a list"),
    "uuid.UUID": ("is not compiled", "keep the id as a string"),
    "os._Environ": ("reads the environment", READ_IT_FIRST),
    "os.getenv": ("reads the environment", READ_IT_FIRST),
    **dict.fromkeys(("uuid.uuid1", "uuid.uuid4"), ("makes a new id", "use zipWithUniqueId")),
    **dict.fromkeys(("datetime.now", "datetime.today", "datetime.utcnow"), _CLOCK),
}
_BY_MODULE = {
    **dict.fromkeys(("random", "secrets", "numpy.random"), _RANDOM),
    **dict.fromkeys(("logging", "warnings"), _OUTPUT),
    **dict.fromkeys(("os", "posix", "genericpath", "shutil", "subprocess"), _OUTSIDE),
    **dict.fromkeys(("socket", "sqlite3", "urllib.request", "http.client", "requests"), _OUTSIDE),
    "time": _CLOCK,
    "itertools": _LAZY,
    "heapq": ("changes a list in place", "use sorted, heapq.nlargest or heapq.nsmallest"),
    "pathlib": ("is not compiled", "use os.path.basename, dirname, splitext or join"),
}


def reason_for(error: NotCompiled, site: str = "") -> str:
    """`site` is the line to name if none of the user's own was being traced."""
    action, place = error.blame or ("", site)
    at = f" ({place})" if place else ""
    cause = f"it {action}{at}, which {error}" if action else f"it {error}{at}"
    return f"{cause}; {error.remedy or SEPARATE}"


def refusal_of(value: Any, otherwise: str = "is not compiled") -> NotCompiled:
    """Returns the refusal of a function, a class or an object that the tracer cannot follow."""
    module, name = _origin(value)
    found = _BY_NAME.get(f"{module}.{name}".removeprefix("builtins."))
    found = found or _BY_MODULE.get(module) or _BY_MODULE.get(module.partition(".")[0])
    if value is sys.stdout or value is sys.stderr:
        found = _OUTPUT
    if found:
        return NotCompiled(*found)
    if isinstance(value, enum.EnumType):
        return NotCompiled("looks up a member of an enum", "keep its plain value in the rows")
    if isinstance(value, type) and not pure_library.module_of(value):
        return NotCompiled("makes an object that columns cannot hold", _PLAIN_CLASS)
    if hasattr(type(value), "cache_info"):
        return NotCompiled("caches a function that may have a side effect", "remove the cache")
    return NotCompiled(otherwise)


def _origin(value: Any) -> tuple[str, str]:
    """Returns the module and the name of a function or a class, or of an object's class."""
    owner = getattr(value, "__self__", None) if _is_routine(value) else None
    if owner is not None and not isinstance(owner, types.ModuleType):
        module, name = _origin(owner)
        return module, value.__name__ if module == "datetime" else name
    if not _is_routine(value) and not isinstance(value, type):
        value = type(value)
    return pure_library.module_of(value) or str(value.__module__), value.__name__


def _is_routine(value: Any) -> bool:
    kinds = types.FunctionType | types.BuiltinFunctionType | types.MethodType
    return isinstance(value, kinds) or type(value).__name__ == "cython_function_or_method"
