"""Finds the state that the functions in the Python lane may change.

A flow graph treats its captured values as constants, and runs on many rows ahead of the Python
lane. That is right only if nothing changes those values while the task runs. The search is
conservative: where it cannot follow the code, it answers that anything may change.
"""

from __future__ import annotations

import functools
import gc
import os
import sys
import types
from collections.abc import Iterable, Iterator
from itertools import compress
from typing import Any

import numpy as np

from ...accumulators import Accumulator
from ...broadcast import Broadcast
from ...columnar import value_types
from ...tracking.code_origin import Origin, origin_of
from .. import ir
from . import bytecode, pure_functions

_MAX_OBJECTS = 1_000_000
_ATOMS = frozenset((type(None), bool, int, float, complex, str, bytes, types.CodeType))
_CONTAINERS = frozenset((tuple, list, dict, set, frozenset, types.CellType))
# Code that uses one of these names can reach variables that it does not name.
_REFLECTION = frozenset(
    """setattr delattr __setattr__ globals vars __dict__ exec eval __import__ import_module reload
    run_module run_path modules __globals__ __closure__ __defaults__ __code__ f_globals
    get_objects get_referrers""".split()  # noqa: SIM905
)
# Code that uses one of these changes what operations on decimals, dates and arrays give.
_PROCESS_SETTINGS = frozenset(
    """getcontext setcontext localcontext setlocale tzset seterr errstate set_printoptions
    set_int_max_str_digits""".split()  # noqa: SIM905
)


class ReachableState:
    """The objects, names and modules that some functions can reach, and so may change."""

    def __init__(self, functions: Iterable[Any], opens_broadcasts: bool = False) -> None:
        self._opens_broadcasts = opens_broadcasts
        self._objects: dict[int, Any] = {}
        self._mentioned: set[str] = set()
        self._assigned: set[str] = set()
        self._namespaces: list[dict[str, Any]] = []
        self._origins: set[Origin] = set()
        """Any module of these origins may be changed."""
        self._names_module_state = False
        self._is_complete = self._search(list(functions))
        if "getattr" in self._mentioned and self._namespaces:
            self._origins |= set(Origin)

    @property
    def may_share_state(self) -> bool:
        """Whether the functions may use state that separately pickled functions can reach too."""
        has_broadcast = Broadcast in map(type, self._objects.values())
        is_open = Origin.USER in self._origins or self._mentioned & _REFLECTION
        return bool(self._names_module_state or has_broadcast or is_open or not self._is_complete)

    @property
    def has_accumulator(self) -> bool:
        return not self._is_complete or Accumulator in map(type, self._objects.values())

    def may_hold_any(self, ids: Iterable[int]) -> bool:
        """Tells whether the functions may reach an object with one of these ids."""
        return not self._is_complete or not self._objects.keys().isdisjoint(ids)

    @functools.cached_property
    def has_cache(self) -> bool:
        """Whether a cached function is among the objects, so that later there may be more."""
        return type(functools.cache(len)) in map(type, self._objects.values())

    def may_change(self, graph: ir.FlowGraph) -> bool:
        """Tells whether the functions may change anything that the graph's result depends on."""
        if self._objects and graph.opaque_calls():  # What those calls read has not been listed.
            return True
        if self._mentioned & _PROCESS_SETTINGS or graph.names & self._assigned:
            return True
        if not self._is_complete or self._mentioned & _REFLECTION:
            return bool(
                graph.reads or graph.modules or graph.names - {*vars(sys.modules["builtins"])}
            )
        if any(_origin_of_module(name) in self._origins for name in graph.modules):
            return True
        return bool(graph.reads) and self._reaches_any_of(graph.reads.values())

    def _reaches_any_of(self, values: Iterable[Any]) -> bool:
        read = ReachableState(value for value in values if _is_data(value))
        # The user's code must name an attribute to change it, whereas a library's need not.
        owners = (v for v in values if not _is_data(v) and _has_foreign_base(type(v)))
        both = (read._objects[key] for key in read._objects.keys() & self._objects.keys())
        return (
            not read._is_complete
            or any(_is_data(value) and not isinstance(value, tuple | frozenset) for value in both)
            or any(id(owner) in self._objects for owner in owners)
        )

    def _search(self, level: list[Any]) -> bool:
        """Searches breadth first, to open plain containers in bulk. Returns False if it gave up."""
        while not _ATOMS.issuperset(map(type, level)):
            level = list(compress(level, (cls not in _ATOMS for cls in map(type, level))))
            found = dict(zip(map(id, level), level, strict=True))
            new = [value for key, value in found.items() if key not in self._objects]
            self._objects |= found
            if len(self._objects) > _MAX_OBJECTS:
                return False
            level = gc.get_referents(*(value for value in new if type(value) in _CONTAINERS))
            for value in new:
                if type(value) not in _CONTAINERS:
                    level += self._parts(value)
            if new:
                # A module may be handed from one function to another, so every name counts.
                for names in self._namespaces:
                    level += map(names.get, self._mentioned)
        return True

    def _parts(self, value: Any) -> Iterator[Any]:
        cls = type(value)  # `isinstance` would run the `__getattribute__` of a proxy.
        if cls is types.FunctionType:
            yield from self._parts_of_function(value)
        elif issubclass(cls, types.ModuleType):
            self._enter(vars(value))
        elif issubclass(cls, type):
            origin = _origin_of_module(value.__module__)
            if origin is Origin.USER:
                yield from (*vars(value).values(), *value.__bases__, cls)
            elif origin is Origin.LIBRARY:
                self._origins.add(origin)
        elif issubclass(cls, np.ndarray):
            yield value.base
            yield from value.flat if value.dtype.hasobject else ()
        elif cls is Broadcast:
            yield from [value.value] if self._opens_broadcasts else ()
        elif not value_types.is_immutable_type(cls):
            yield from (cls, *gc.get_referents(value))

    def _parts_of_function(self, function: types.FunctionType) -> Iterator[Any]:
        if pure_functions.is_pure(function):
            return
        yield from (function.__defaults__, function.__kwdefaults__, function.__closure__)
        yield vars(function)
        origin = _origin_of_file(function.__code__.co_filename)
        if origin is Origin.LIBRARY:
            self._origins.add(origin)
        # The methods that `dataclass` writes have no file, and touch only their own instance.
        if origin is not Origin.USER or function.__code__.co_qualname.startswith("__create_fn__"):
            return
        for code in _nested(function.__code__):
            self._mentioned.update(code.co_names)
            self._assigned |= bytecode.assigned_names(code)
            scope = function.__globals__
            used = [scope[name] for name in code.co_names if name in scope]
            yield from used
            if getattr(sys.modules.get(scope.get("__name__", "")), "__dict__", None) is scope:
                self._names_module_state |= not all(map(_is_code, used))
            for name in bytecode.imported_modules(code):
                yield sys.modules.get(name)
                # The user's own module, or one that is not loaded yet, may run any code.
                if _origin_of_module(name) is Origin.USER:
                    self._origins |= {Origin.USER, Origin.LIBRARY}

    def _enter(self, names: dict[str, Any]) -> None:
        self._namespaces.append(names)
        origin = _origin_of_module(names.get("__name__"))
        self._names_module_state |= origin is Origin.USER
        if origin is Origin.LIBRARY:
            self._origins.add(origin)


def outlives_its_function(graph: ir.FlowGraph) -> bool:
    """Tells whether the graph reads state that separately pickled functions can reach too."""
    return bool(graph.modules or graph.opaque_calls()) or Broadcast in map(
        type, graph.reads.values()
    )


def _is_code(value: object) -> bool:
    return issubclass(
        type(value), types.ModuleType | types.FunctionType | types.BuiltinFunctionType
    )


def _is_data(value: object) -> bool:
    return issubclass(type(value), tuple | list | dict | set | np.ndarray | Broadcast)


def _has_foreign_base(cls: type) -> bool:
    return any(_origin_of_module(base.__module__) is not Origin.USER for base in cls.__mro__[:-1])


def _origin_of_module(name: object) -> Origin:
    package = str(name).partition(".")[0]
    if filename := getattr(sys.modules.get(str(name)), "__file__", None):
        is_known = package in ("numpy", "minispark")
        return Origin.PYTHON if is_known else _origin_of_file(filename)
    return Origin.PYTHON if package in sys.stdlib_module_names else Origin.USER


def _origin_of_file(filename: str) -> Origin:
    """NumPy and this engine count as Python itself, whose code changes only what it is given."""
    origin, is_numpy = origin_of(filename), filename.startswith(np.__path__[0] + os.sep)
    return Origin.PYTHON if is_numpy or origin is Origin.ENGINE else origin


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _nested(inner)
