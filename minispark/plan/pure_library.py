"""The parts of the standard library and of NumPy that are known to be pure.

Code that is not from a library listed here is the user's, and is read instruction by instruction.
"""

from __future__ import annotations

import sys
import types
from typing import Any

_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8
_EVERYTHING = None
_PURE: dict[str, str | None] = {
    "builtins": """abs all any ascii bin bool bytearray bytes callable chr complex dict divmod
        enumerate filter float format frozenset hasattr hash hex int isinstance issubclass iter len
        list map max min next object oct ord pow range repr reversed round set slice sorted str sum
        super tuple type zip""",
    "abc": "ABC",
    "ast": "literal_eval",
    "calendar": "isleap monthrange timegm weekday",
    "collections": "Counter OrderedDict defaultdict deque _asdict _make _replace __getnewargs__ "
    "__repr__",
    "copy": "copy deepcopy",
    "csv": "DictReader Error reader",
    "decimal": "Decimal InvalidOperation",
    "enum": "Enum Flag IntEnum IntFlag StrEnum",
    "functools": "cmp_to_key partial reduce",
    "io": "BytesIO StringIO",
    "json": "JSONDecodeError dumps loads",
    "posixpath": "basename dirname join normpath split splitext",
    "time": "mktime strptime",
    "typing": "Generic",
    "numpy": """abs absolute add all allclose any append arange arccos arcsin arctan arctan2 argmax
        argmin argsort around array array_equal asarray bincount bool ceil clip concatenate copy cos
        count_nonzero cumsum diff divide dot exp expm1 eye float32 float64 floor fromiter fromstring
        full hstack inner int32 int64 isclose isfinite isinf isnan linspace log log10 log1p log2
        matmul max maximum mean median min minimum multiply ndarray negative nonzero norm ones outer
        percentile power prod radians reshape round sign sin sort sqrt square stack std subtract sum
        tan tanh transpose unique var vstack where zeros zeros_like""",
} | dict.fromkeys(
    """base64 binascii bisect cmath datetime fnmatch fractions hashlib heapq html ipaddress
    itertools math minispark.row operator re statistics string struct textwrap unicodedata
    urllib.parse zlib zoneinfo""".split(),  # noqa: SIM905
    _EVERYTHING,
)
_PURE_NAMES = {module: names and frozenset(names.split()) for module, names in _PURE.items()}
_ALIASES = {"blake2": "hashlib", "json.decoder": "json"}
_IMPURE_NAMES = frozenset({"NormalDist", "attrgetter", "kde_random", "methodcaller"})
_MUTATING_FUNCTIONS = frozenset(
    """delitem heapify heappop heappush heappushpop heapreplace iadd iand iconcat imul insort
    insort_left insort_right ior isub ixor pack_into setitem""".split()  # noqa: SIM905
)
_MAKERS = {
    "builtins": {"bytearray", "dict", "list", "set", "sorted"},
    "collections": {"Counter", "OrderedDict", "deque"},
    "hashlib": {"blake2b", "blake2s", "md5", "new", "sha1", "sha256", "sha512"},
}
MUTATING_METHODS = frozenset(
    """add append appendleft clear difference_update discard extend extendleft insert
    intersection_update move_to_end pop popitem popleft remove reverse rotate setdefault sort
    subtract symmetric_difference_update update""".split()  # noqa: SIM905
)
# Methods of pure classes that read the clock, write files or reveal a cache.
_IMPURE_METHODS = frozenset({"cache_info", "dump", "now", "today", "tofile", "utcnow"})
_HARMLESS_SPECIAL = frozenset(
    """__add__ __class__ __contains__ __eq__ __fields__ __ge__ __getitem__ __gt__ __le__ __len__
    __lt__ __mul__ __name__ __ne__ __new__ __str__ __sub__""".split()  # noqa: SIM905
)
_CONSTANTS = {
    "datetime": {"date", "datetime", "time", "timedelta", "timezone"},
    "dataclasses": {"_HAS_DEFAULT_FACTORY_CLASS"},
    "decimal": {"Decimal"},
    "fractions": {"Fraction"},
    "re": {"Pattern", "RegexFlag"},
    "struct": {"Struct"},
    "zoneinfo": {"ZoneInfo"},
    "numpy": {"bool", "float32", "float64", "int32", "int64"},
}


def module_of(value: Any) -> str | None:
    """Return the library that a function or class is from; None for user code and instances."""
    if isinstance(value, types.FunctionType):
        module = value.__globals__.get("__name__")  # `functools.wraps` would disguise `__module__`.
    elif isinstance(value, type):
        is_in_c = value.__flags__ & _IMMUTABLE_TYPE or not value.__flags__ & _HEAP_TYPE
        if is_in_c:
            return _canonical(value.__module__)
        # A class that a library has made for the user, as `make_dataclass` does, is user code.
        is_there = getattr(sys.modules.get(value.__module__), value.__name__, None) is value
        module = value.__module__ if is_there or value.__module__ == "minispark.row" else None
    elif isinstance(value, types.BuiltinFunctionType):
        owner = value.__self__
        if isinstance(owner, types.ModuleType):
            return _canonical(owner.__name__)
        module = value.__module__ if owner is None else None
    else:
        is_numpy = type(value).__module__.partition(".")[0] == "numpy" and callable(value)
        module = "numpy" if is_numpy and hasattr(value, "__name__") else None
    if not isinstance(module, str):
        return None
    name = _canonical(module)
    is_library = name in _PURE or module.partition(".")[0] in sys.stdlib_module_names
    return name if (is_library or name.startswith("numpy.")) and module != "__main__" else None


def _canonical(module: str) -> str:
    if module.partition(".")[0] == "numpy":
        return "numpy.random" if "random" in module else "numpy"
    name = module.removeprefix("_")
    return _ALIASES.get(name, name)


def name_of(value: Any) -> str:
    return f"{module_of(value)}.{value.__name__}".removeprefix("builtins.")


def is_pure(value: Any) -> bool:
    """Tell whether a library's function or class is known to be pure."""
    module = module_of(value)
    if isinstance(value, type) and issubclass(value, BaseException):
        return True
    if module not in _PURE_NAMES or value.__name__ in _IMPURE_NAMES:
        return False
    names = _PURE_NAMES[module]
    return names is _EVERYTHING or value.__name__ in names


def makes_new(value: Any, name: str) -> bool:
    """Tell whether each call of what the code knows by this name gives a new object."""
    module = module_of(value)
    # The name differs from the value's own if the code goes on to an attribute, as `dict.get` does.
    is_itself = module is not None and value.__name__.removeprefix("openssl_") == name
    return is_itself and name in _MAKERS.get(module or "", ())


def mutates_argument(value: Any) -> bool:
    return value.__name__ in _MUTATING_FUNCTIONS


def is_impure_attribute(name: str) -> bool:
    return name in _IMPURE_METHODS or (name.startswith("__") and name not in _HARMLESS_SPECIAL)


def is_constant_type(cls: type) -> bool:
    return cls.__name__ in _CONSTANTS.get(module_of(cls) or "", ())


def is_constant(value: object) -> bool:
    return is_constant_type(type(value))


def is_complete_module(module: types.ModuleType) -> bool:
    """Tell whether `dir` lists all the module's attributes. A `__getattr__` may make up others."""
    name = module.__name__.partition(".")[0]
    return "__getattr__" not in vars(module) or name == "numpy" or name in sys.stdlib_module_names
