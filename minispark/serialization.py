"""Pickles functions and values for the executors, and explains what cannot be pickled."""

from __future__ import annotations

import contextlib
import functools
import io
import itertools
import marshal
import os
import pickle
import sys
import threading
import types
import warnings
import weakref
import zlib
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from typing import IO, Any, Generic, Protocol, TypeVar, cast

import cloudpickle

from .errors import ClosureError, DataWarning, MinisparkError
from .util.places import place
from .util.stored_pickles import tagged

T = TypeVar("T")

_PACKAGE = os.path.dirname(__file__) + os.sep
_DECORATED = (types.FunctionType, type(functools.cache(len)))
_DISPATCHER = cast(types.FunctionType, functools.singledispatch(len)).__code__
_packing = threading.local()
attachment_ids = itertools.count()
# For each class that travels by value, whether this process is the one that defined it.
_is_original = weakref.WeakKeyDictionary[type, bool]()
_stable_names = threading.Event()
# The number of classes that have had each name. A number is never handed out again, even when its
# class has died, as executors and cached rows may still know it.
_namesakes: dict[str, int] = {}
# The file of each call site; empty where two files of one name have given the same site.
_site_paths: dict[str, str] = {}
_LONGEST_SOURCE_LINE = 300
# The classes and functions that plans are made of, by id, once they are known to travel by name.
# Finding that out again would be most of the time that a small plan takes to pickle.
_plain: dict[int, object] = {id(range): range}


class Attachment(Protocol):
    """Something that a pickle names by id, and that must stay alive for as long as the pickle."""

    @property
    def _id(self) -> int: ...


class Payload(Generic[T]):
    """A value as it was when the payload was made. Each `load` gives a new copy."""

    __slots__ = ("attachments", "data")

    def __init__(self, data: bytes, attachments: tuple[Attachment, ...] = ()) -> None:
        self.data = data
        self.attachments = attachments

    def load(self) -> T:
        value: T = pickle.loads(self.data)
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        attach(*self.attachments)
        return Payload, (self.data,)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """cloudpickle blanks the file name of code, which tracebacks need. marshal keeps it."""

    def reducer_override(self, value: object) -> Any:
        if id(value) in _plain or id(type(value)) in _plain:
            return NotImplemented
        if type(value) is types.CodeType:
            return marshal.loads, (marshal.dumps(value),)
        if type(value) in _DECORATED and (rebuilt := _redecorated(value)):
            return rebuilt
        if isinstance(value, type) and _stable_names.is_set():
            _name_stably(value)
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented and len(reduced) == 6:
            _is_original.setdefault(value, True)
            make, arguments, state, _, _, set_state = reduced
            return make, arguments, (set_state, state), None, None, _fill_class
        if reduced is NotImplemented and _is_machinery(value):
            _plain[id(value)] = value
        return reduced


class _RowPickler(_Pickler):
    """Rows may be stored, so their pickle names none of the engine's modules."""

    def reducer_override(self, value: object) -> Any:
        if value is _fill_class:
            restore, arguments = tagged("fill class")
            return functools.partial, (restore, *arguments)
        return super().reducer_override(value)


def _is_machinery(value: object) -> bool:
    is_class = isinstance(value, type) and not issubclass(value, type)
    if not is_class and type(value) is not types.FunctionType:
        return False
    return str(value.__module__).startswith((f"{__package__}.", "cloudpickle."))


def _redecorated(wrapper: Any) -> tuple[Any, ...] | None:
    """Reduce a script's `lru_cache` or `singledispatch` function, which cloudpickle cannot send."""
    is_cached = not isinstance(wrapper, types.FunctionType)
    if not is_cached and wrapper.__code__ is not _DISPATCHER:
        return None
    name = getattr(wrapper, "__qualname__", "")
    if name and cloudpickle.cloudpickle._lookup_module_and_qualname(wrapper, name):
        return None
    if is_cached:
        return _cached, (wrapper.__wrapped__, *wrapper.cache_parameters().values())
    # The overloads come afterwards, as they may call the dispatcher.
    overloads = dict(wrapper.registry)
    return functools.singledispatch, (wrapper.__wrapped__,), overloads, None, None, _register


def _cached(function: Callable[..., T], maxsize: int | None, typed: bool) -> Callable[..., T]:
    return functools.lru_cache(maxsize, typed)(function)


def _register(dispatcher: Any, overloads: dict[type, Callable[..., Any]]) -> None:
    for kind, function in overloads.items():
        dispatcher.register(kind, function)


def _fill_class(cls: type, how: tuple[Callable[[type, Any], object], Any]) -> None:
    """cloudpickle would write a returning copy's attributes and methods over the script's class."""
    if not _is_original.setdefault(cls, False):
        set_state, state = how
        set_state(cls, state)


def name_classes_stably() -> None:
    """Have classes that travel by value keep their identity from run to run. For drivers only.

    cloudpickle knows such a class by a random id, so rows that an earlier run stored would come
    back as instances of another class.
    """
    _stable_names.set()


def _name_stably(cls: type) -> None:
    """The name need not tell all classes apart: a fingerprint has the whole class besides."""
    tracker = cloudpickle.cloudpickle
    if cls in tracker._DYNAMIC_CLASS_TRACKER_BY_CLASS or tracker._should_pickle_by_reference(cls):
        return
    members = vars(cls)
    shape = [
        [base.__qualname__ for base in cls.__bases__],
        sorted(str(member) for member in members if not str(member).startswith("_")),
        list(members.get("__dataclass_fields__", ())),
    ]
    name = f"{cls.__module__}:{cls.__qualname__}:{zlib.crc32(ascii(shape).encode()):08x}"
    with tracker._DYNAMIC_CLASS_TRACKER_LOCK:
        while cls not in tracker._DYNAMIC_CLASS_TRACKER_BY_CLASS:
            number = _namesakes[name] = _namesakes.get(name, 0) + 1
            if tracker._DYNAMIC_CLASS_TRACKER_BY_ID.setdefault(f"{name}:{number}", cls) is cls:
                tracker._DYNAMIC_CLASS_TRACKER_BY_CLASS[cls] = f"{name}:{number}"


def _dumps(
    value: object,
    keep: Callable[[pickle.PickleBuffer], None] | None = None,
    pickler: type[_Pickler] = _Pickler,
) -> bytes:
    file = io.BytesIO()
    pickler(file, protocol=5, buffer_callback=keep).dump(value)
    return file.getvalue()


def attach(*attachments: Attachment) -> None:
    """Record, from a `__reduce__`, that the payload being packed depends on these."""
    found = getattr(_packing, "found", None)
    if found is not None:
        found.update((attachment._id, attachment) for attachment in attachments)


def pack(
    value: T,
    what: str = "a function",
    file: IO[bytes] | None = None,
    is_in_band: Callable[[pickle.PickleBuffer], bool] | None = None,
) -> Payload[T]:
    """With a `file`, the pickle goes there, and the payload has only the attachments."""
    outer = getattr(_packing, "found", None)
    found: dict[int, Attachment] = {}
    _packing.found = found
    try:
        if file is None:
            return Payload(_dumps(value), tuple(found.values()))
        _Pickler(file, protocol=5, buffer_callback=is_in_band).dump(value)
        return Payload(b"", tuple(found.values()))
    except Exception as error:
        if file and isinstance(error, OSError) and error.errno:
            raise
        raise ClosureError(_explain(value, what, error)) from None
    finally:
        _packing.found = outer


def dumps_rows(rows: object, buffers: list[pickle.PickleBuffer] | None = None) -> bytes:
    """Pickle data. If `buffers` is given, arrays go there instead of being copied."""
    keep = None if buffers is None else buffers.append
    try:
        return pickle.dumps(rows, protocol=5, buffer_callback=keep)
    except (pickle.PicklingError, AttributeError, TypeError):
        # Plain pickle is quicker, but cannot name classes and functions from the user's script.
        if buffers:
            buffers.clear()
    try:
        return _dumps(rows, keep, _RowPickler)
    except (pickle.PicklingError, TypeError) as error:
        raise ClosureError(
            f"a row cannot be pickled ({error}); "
            "rows that are shuffled, cached or collected must be plain data"
        ) from None


def is_ours(filename: str) -> bool:
    return filename.startswith((_PACKAGE, "<minispark"))


def is_plumbing(filename: str) -> bool:
    """Tell whether a traceback that is shown to the user is better without this file's frames."""
    return is_ours(filename) or filename in (contextlib.__file__, functools.__file__)


def call_site(depth: int = 1) -> str:
    """Return the `file:line` of the user's code that called into minispark, from `depth` up."""
    frame = sys._getframe(depth)
    while frame.f_back and is_plumbing(frame.f_code.co_filename):
        frame = frame.f_back
    path = frame.f_code.co_filename
    return _site(path, place(path, frame.f_lineno))


@functools.lru_cache(maxsize=1024)
def _site(path: str, site: str) -> str:
    if _site_paths.setdefault(site, path) != path:
        _site_paths[site] = ""
    return site


def source_line(site: str) -> str:
    """Return the source text of a `call_site`, or an empty string if it cannot be read."""
    path = _site_paths.get(site)
    return _line_of(path, site.rpartition(":")[2]) if path else ""


@functools.lru_cache(maxsize=1024)
def _line_of(path: str, line: str) -> str:
    import linecache  # Executors never need this module.

    # A script may have come through a pipe, which must not be read again.
    if not line.isdecimal() or (os.path.exists(path) and not os.path.isfile(path)):
        return ""
    return linecache.getline(path, int(line)).strip()[:_LONGEST_SOURCE_LINE]


def warn(message: str) -> None:
    """Issue a `DataWarning` at the user's line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and is_ours(frame.f_code.co_filename):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DataWarning, stacklevel=level)


def describe(function: object) -> str:
    """Return a function's name, and the place where the user wrote it."""
    name = getattr(function, "__name__", None) or type(function).__name__
    code = getattr(function, "__code__", None)
    if not isinstance(code, types.CodeType) or is_ours(code.co_filename):
        return name
    return f"{name} at {place(code.co_filename, code.co_firstlineno)}"


def _explain(value: object, what: str, error: Exception) -> str:
    """Follow the parts that do not pickle down to the smallest one."""
    seen, names, owner = {id(value)}, list[str](), None
    while culprit := next(
        (part for part in _parts(value) if id(part[1]) not in seen and not _pickles(part[1])), None
    ):
        if isinstance(value, types.FunctionType) and not is_ours(value.__code__.co_filename):
            owner, names = value, []
        name, value = culprit
        names.append(name)
        seen.add(id(value))
    kind = type(value).__name__
    kind = f"{'an' if kind.lower().startswith((*'aeio', 'rdd')) else 'a'} {kind}"
    if owner is None:
        subject = f"{what} cannot be sent to the executors: it holds {kind}"
    else:
        subject = (
            f"{describe(owner)} cannot be sent to the executors: it uses {''.join(names)!r}, {kind}"
        )
    if isinstance(error, MinisparkError):
        return f"{subject}. {error}"
    return (
        f"{subject}, which cannot be pickled ({error}). Create it inside the function "
        "(mapPartitions can do so once for each partition), or pass plain data instead."
    )


def _pickles(value: object) -> bool:
    try:
        _dumps(value)
    except Exception:
        return False
    return True


def _parts(value: Any) -> Iterator[tuple[str, object]]:
    if isinstance(value, types.FunctionType):
        yield from _captured(value)
    elif isinstance(value, types.MethodType):
        yield "", value.__func__
        yield "self", value.__self__
    elif isinstance(value, functools.partial):
        yield from (("", part) for part in (value.func, *value.args, *value.keywords.values()))
    elif isinstance(value, dict):
        yield from ((f"[{key!r}]", item) for key, item in value.items())
    elif isinstance(value, list | tuple | set | frozenset):
        yield from ((f"[{index}]", item) for index, item in enumerate(value))
    elif is_dataclass(value) and not isinstance(value, type):
        yield from ((f".{field.name}", getattr(value, field.name)) for field in fields(value))
    elif getattr(type(value), "__reduce__", None) is object.__reduce__:
        yield from ((f".{name}", item) for name, item in getattr(value, "__dict__", {}).items())


def _captured(function: types.FunctionType) -> Iterator[tuple[str, object]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:
            continue
    codes = [function.__code__]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, types.CodeType)]
        scope = function.__globals__
        yield from ((name, scope[name]) for name in code.co_names if name in scope)
    defaults = function.__defaults__ or ()
    arguments = function.__code__.co_varnames[: function.__code__.co_argcount]
    yield from zip(arguments[len(arguments) - len(defaults) :], defaults, strict=True)
    yield from (function.__kwdefaults__ or {}).items()
