"""Records the mutable objects that some modules hold, so that a later change to any of them shows.

A snapshot keeps references and copies nothing. It calls no method that the user may have defined.
"""

from __future__ import annotations

import collections
import functools
import gc
import itertools
import operator
import pickle
import sys
import threading
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import xxhash

_ATOMS = frozenset((str, bytes, int, float, bool, complex, type(None)))
_CONTAINERS = (
    *(list, set, dict, tuple, frozenset, collections.deque),
    *(collections.UserDict, collections.UserList, collections.ChainMap, threading.local),
    *(types.SimpleNamespace, types.MappingProxyType, types.CellType, types.GeneratorType),
    *(functools.partial, staticmethod, classmethod, property, map, filter, zip, enumerate),
)
_METHODS = (types.MethodType, types.BuiltinMethodType, types.MethodWrapperType)
_CACHED_FUNCTION = type(functools.cache(len))
# This goes between the contents of two containers, so that a move from one to the next shows.
_SEPARATOR = [object()]

_Reader = Callable[[Any], object]


class StateSnapshot:
    def __init__(self, modules: Iterable[types.ModuleType], is_watched: Callable[[str], bool]):
        """`is_watched` says of a module's name whether its classes and functions may keep state."""
        self._is_watched = is_watched
        self._seen: dict[int, object] = {id(shared): shared for shared in _shared_generators()}
        self._namespaces: list[Mapping[str, object]] = list(map(vars, modules))
        self._containers: list[object] = []
        self._dicts: list[dict[object, object]] = []
        self._opaque: list[tuple[Any, _Reader]] = []
        self._cached_functions: list[Any] = []
        self._add([value for namespace in self._namespaces for value in _variables(namespace)])
        self._references, self._values = self._read()

    def has_changed(self) -> bool:
        references, values = self._read()
        return (
            len(references) != len(self._references)
            or not all(map(operator.is_, references, self._references))
            or values != self._values
        )

    def add_cached_results(self) -> None:
        """Track new results of a `functools.cache`.

        It may grow, but its results must not change.
        """
        count = len(self._seen)
        for function in list(self._cached_functions):
            self._add(_cached_results(function))
        if len(self._seen) != count:
            self._references, self._values = self._read()

    def _read(self) -> tuple[list[object], list[object]]:
        references = gc.get_referents(*self._containers)
        references += itertools.chain.from_iterable(map(dict.keys, self._dicts))
        for namespace in self._namespaces:
            references += _variables(namespace)
        return references, [read(value) for value, read in self._opaque]

    def _add(self, pending: list[object]) -> None:
        while pending:
            value = pending.pop()
            if type(value) not in _ATOMS and id(value) not in self._seen:
                self._seen[id(value)] = value
                pending += self._enter(value)

    def _enter(self, value: Any) -> Iterable[object]:
        """Note how to read this object's own state, and return the objects that it holds."""
        kind = type(value)
        if kind is tuple:
            return tuple(value)
        if issubclass(kind, type):
            if not self._is_watched(str(vars(value).get("__module__"))):
                return ()
            self._namespaces.append(vars(value))
            return _variables(vars(value))
        if kind is types.FunctionType:
            if not self._is_watched(str(value.__globals__.get("__name__"))):
                return [vars(value).get("__wrapped__")]
            return [value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)]
        if kind is _CACHED_FUNCTION:
            self._cached_functions.append(value)
            return [value.__wrapped__]
        if kind in _METHODS:
            return [value.__self__, getattr(value, "__func__", None)]
        if read := _reader(kind):
            self._opaque.append((value, read))
        module = str(kind.__module__)
        if not (issubclass(kind, _CONTAINERS) or module == "itertools" or self._is_watched(module)):
            return ()
        # Python creates an instance's dict on first use, which would look like a change.
        if kind.__dictoffset__:
            _ask(lambda instance: object.__getattribute__(instance, "__dict__"), value)
        self._containers += value, _SEPARATOR
        if issubclass(kind, dict):
            self._dicts.append(value)
        return gc.get_referents(value)


def _variables(namespace: Mapping[str, object]) -> list[object]:
    """Return the values, without the submodules and dunder names that Python adds as it runs."""
    return [
        value
        for name, value in list(namespace.items())
        if type(value) is not types.ModuleType and not (str(name)[:1] == "_" == str(name)[-1:])
    ]


def _cached_results(function: Any) -> list[object]:
    """A bounded cache lists its results first, and an unbounded one keeps them in its dict."""
    referents = gc.get_referents(function)
    at = next(at for at, value in enumerate(referents) if value is function.__wrapped__)
    *results, table = referents[:at]
    return [*results, *table.values()]


def _reader(kind: type) -> _Reader | None:
    """Return a function that reads the state which native code keeps outside any Python object."""
    if kind.__module__ == "builtins" and kind.__name__.endswith("iterator"):
        return operator.length_hint
    for base in kind.__mro__:
        if read := _READERS.get(f"{base.__module__}.{base.__name__}"):
            return functools.partial(_ask, read)
    return None


def _ask(read: _Reader, value: object) -> object:
    try:
        return read(value)
    except (AttributeError, OSError, TypeError, ValueError) as error:
        return type(error)


def _array_digest(values: Any) -> object:
    if not values.flags.writeable:
        return None
    is_plain = values.flags.c_contiguous and values.dtype.kind in "biufc"
    return values.shape, xxhash.xxh3_128_digest(values if is_plain else values.tobytes())


def _position(file: Any) -> object:
    return file.tell() if file.readable() else None


_READERS: dict[str, _Reader] = {
    "_random.Random": lambda generator: sys.modules["_random"].Random.getstate(generator),
    "numpy.random.mtrand.RandomState": lambda generator: pickle.dumps(generator.get_state(False)),
    "numpy.random._generator.Generator": lambda generator: pickle.dumps(
        generator.bit_generator.state
    ),
    "numpy.ndarray": _array_digest,
    "builtins.bytearray": xxhash.xxh3_128_digest,
    "array.array": xxhash.xxh3_128_digest,
    "itertools.count": repr,
    "builtins.generator": lambda generator: generator.gi_frame.f_lasti,
    "_io._IOBase": _position,
    "queue.Queue": lambda queue: list(map(id, queue.queue)),
}


def _shared_generators() -> list[object]:
    """Return the global generators, which a task may seed and use. They are traced apart."""
    return [
        getattr(sys.modules.get("random"), "_inst", None),
        getattr(sys.modules.get("numpy.random.mtrand"), "_rand", None),
    ]
