"""Proves that functions are pure: their result for a row depends on that row alone.

A pure function keeps no state from one row to the next, draws no random numbers, and neither reads
nor changes anything outside. It may add to an accumulator. The proof follows everything that the
functions can reach: globals, closures, defaults, classes, and the attributes of modules that their
code names. Anything that is not known to be harmless ends the proof, so a failed proof costs only
speed.

Captured lists, dicts and sets are allowed as long as nothing could change them. The proof does not
follow references. It records two facts, "some container is shared" and "some code changes a
container that it did not make", and fails if both hold anywhere among the functions of a stage.
"""

from __future__ import annotations

import abc
import enum
import functools
import operator
import sys
import types
from collections import Counter, OrderedDict, deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from ..accumulators import Accumulator
from ..broadcast import Broadcast
from ..serialization import describe
from . import pure_library as library
from .code_facts import facts_of

_MAX_OBJECTS = 2_000
_MAX_ITEMS = 4_000_000
_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range})
_ATOMS |= {types.EllipsisType, types.NotImplementedType}
_FROZEN = frozenset({tuple, frozenset})
_SEQUENCES = _FROZEN | {list, set, deque}
_MAPPINGS = frozenset({dict, Counter, OrderedDict})
_METHODS_IN_C = (
    types.BuiltinMethodType, types.MethodWrapperType, types.MethodDescriptorType,
    types.WrapperDescriptorType, types.ClassMethodDescriptorType,
)  # fmt: skip
_LRU_CACHE = type(functools.cache(len))
_FIELDS = (types.MemberDescriptorType, types.GetSetDescriptorType)
_CLASS_METADATA = frozenset(
    """__annotations__ __annotations_cache__ __annotate_func__ __dataclass_fields__
    __dataclass_params__ __orig_bases__ __parameters__ __slots__ __slotnames__ __classcell__
    __replace__ __setattr__ __delattr__ _abc_impl _field_defaults""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Effects:
    """The side effects that some functions may have. Each field is a phrase, or None."""

    unknown: str | None = None
    shares: str | None = None
    mutates: str | None = None

    def __or__(self, other: Effects) -> Effects:
        return Effects(
            self.unknown or other.unknown,
            self.shares or other.shares,
            self.mutates or other.mutates,
        )

    @property
    def impurity(self) -> str | None:
        """The reason why the functions are not proved pure, or None if they are."""
        if self.shares and self.mutates:
            return self.unknown or f"{self.mutates}, and {self.shares}"
        return self.unknown


PURE = Effects()


def effects_of(*values: object) -> Effects:
    """Find the effects of these functions, and of any code in these values, as they are now."""
    proof = _Proof()
    try:
        proof.follow(values)
    except _GivenUp as reason:
        return Effects(unknown=f"{proof.subject} {reason}")
    except Exception:  # The user's objects can do anything when they are looked at.
        return Effects(unknown=f"{proof.subject} uses an object that cannot be inspected")
    return proof.effects


class _GivenUp(Exception):
    pass


class _Proof:
    def __init__(self) -> None:
        self.effects = PURE
        self._user: object = None
        self._seen: dict[int, object] = {}
        self._pending: list[tuple[object, object]] = []
        self._modules: list[types.ModuleType] = []
        self._attributes: set[str] = set()
        self._items = 0

    @property
    def subject(self) -> str:
        """The name of the function in which the current value was found."""
        return "a value" if self._user is None else describe(self._user)

    def follow(self, values: Iterable[object]) -> None:
        self._add(values)
        while self._pending:
            while self._pending:
                value, self._user = self._pending.pop()
                self._visit(value)
            # Any code may have been handed any module, so every name is tried on each of them.
            for module in self._modules:
                self._add(self._members(module))

    def _add(self, values: Iterable[object]) -> None:
        for value in values:
            if type(value) not in _ATOMS and id(value) not in self._seen:
                self._seen[id(value)] = value
                self._pending.append((value, self._user))
        if len(self._seen) > _MAX_OBJECTS:
            raise _GivenUp("uses too many objects to check")

    def _members(self, module: types.ModuleType) -> Iterator[object]:
        for name in self._attributes:
            if name in vars(module):
                yield vars(module)[name]
            elif not library.is_complete_module(module) or name in dir(module):
                raise _GivenUp(f"may use {module.__name__}.{name}")

    def _note_sharing(self, value: object) -> None:
        if not self.effects.shares:
            self.effects |= Effects(shares=f"{self.subject} holds a {type(value).__name__}")

    def _note_mutation(self) -> None:
        if not self.effects.mutates:
            self.effects |= Effects(mutates=f"{self.subject} changes an object in place")

    def _visit(self, value: Any) -> None:
        kind = type(value)
        if kind is types.FunctionType:
            self._visit_function(value)
        elif kind in _SEQUENCES or kind in _MAPPINGS:
            self._visit_items([value])
        elif kind is types.ModuleType:
            self._modules.append(value)
        elif isinstance(value, type):
            self._visit_class(value)
        elif isinstance(value, _METHODS_IN_C) and not library.module_of(value):
            self._use_attributes([value.__name__], [value.__name__])
            self._add([value.__self__ if hasattr(value, "__self__") else value.__objclass__])
        elif (parts := _parts_of_wrapper(value)) is not None:
            self._add(parts)
        # All the calls of a cached function share the results that it remembers.
        elif kind is _LRU_CACHE:
            self._note_sharing({})
            self._add([value.__wrapped__])
        elif kind in (operator.attrgetter, operator.methodcaller, operator.itemgetter):
            self._visit_getter(value)
        elif kind is Broadcast:
            self.effects |= value._effects or Effects(unknown="a broadcast cannot be inspected")
        elif kind is not Accumulator and not library.is_constant(value):
            self._visit_other(value)

    def _visit_getter(self, getter: Any) -> None:
        maker, arguments = getter.__reduce__()
        self._add([maker, arguments] if isinstance(maker, functools.partial) else [arguments])
        if type(getter) is not operator.itemgetter:
            names = [name for text in arguments if type(text) is str for name in text.split(".")]
            self._use_attributes(names, names)

    def _visit_other(self, value: Any) -> None:
        if library.module_of(value):
            self._visit_library(value)
            return
        kind = type(value)
        if isinstance(value, tuple) and not getattr(value, "__dict__", None):
            self._add([kind, tuple(value)])
        elif isinstance(value, enum.Enum):
            self._add([kind, value.value])
        elif all(base is object or not library.module_of(base) for base in kind.__mro__):
            self._note_sharing(value)
            self._add([kind, object.__getstate__(value)])
        else:
            raise _GivenUp(f"uses a {kind.__name__}, which may have state")

    def _visit_library(self, value: Any) -> None:
        if not library.is_pure(value):
            raise _GivenUp(f"uses {library.name_of(value)}, which is not known to be pure")
        if library.mutates_argument(value):
            self._note_mutation()

    def _visit_items(self, level: Collection[Any]) -> None:
        """Visit nested containers a level at a time, so that large tables are checked in C."""
        while kinds := set(map(type, level)) - _ATOMS:
            self._items += len(level)
            if self._items > _MAX_ITEMS:
                raise _GivenUp("holds more data than can be checked")
            if mutable := kinds & (_SEQUENCES | _MAPPINGS) - _FROZEN:
                self._note_sharing(min(mutable, key=str)())
            if others := kinds - _SEQUENCES - _MAPPINGS:
                others -= {kind for kind in others if library.is_constant_type(kind)}
            if others:
                self._add(item for item in level if type(item) in others)
            parts = [item for item in level if type(item) in _SEQUENCES]
            for mapping in (item for item in level if type(item) in _MAPPINGS):
                parts += mapping, mapping.values()
            if self._items + sum(map(len, parts)) > _MAX_ITEMS:
                raise _GivenUp("holds more data than can be checked")
            level = list(chain.from_iterable(parts))

    def _visit_class(self, cls: type) -> None:
        if library.module_of(cls):
            self._visit_library(cls)
            return
        if type(cls) not in (type, abc.ABCMeta, enum.EnumType):
            raise _GivenUp(f"uses {cls.__name__}, which has a metaclass")
        self._add(cls.__bases__)
        for name, member in vars(cls).items():
            if isinstance(cls, enum.EnumType) and name.startswith("_") and name.endswith("_"):
                is_code = isinstance(member, types.FunctionType | classmethod)
                self._add([member] if is_code and not library.module_of(member) else [])
            elif not _is_metadata(cls, name, member):
                self._add([member])

    def _visit_function(self, function: types.FunctionType) -> None:
        if library.module_of(function):
            self._visit_library(function)
            return
        self._user = function
        facts = facts_of(function.__code__)
        scope = function.__globals__
        if facts.refusal:
            raise _GivenUp(facts.refusal)
        built_in = getattr(function, "__builtins__")  # noqa: B009
        used = {
            path: _resolved(scope[path[0]] if path[0] in scope else built_in.get(path[0]), path[1:])
            for path in facts.globals
        }
        if makers := frozenset(path for path in used if library.makes_new(used[path], path[-1])):
            facts = facts_of(function.__code__, makers)
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        captured = {name: cell.cell_contents for name, cell in cells.items()}
        for name in facts.updated:  # This is how `+=` adds to an accumulator.
            if type(captured.get(name, scope.get(name))) is not Accumulator:
                raise _GivenUp(f"assigns to the outer variable {name!r}")
        if facts.mutates:
            self._note_mutation()
        self._use_attributes(facts.attributes, facts.foreign_attributes)
        self._add(used.values())
        self._add(map(_imported, facts.imports))
        self._add(captured.values())
        self._add(function.__defaults__ or ())
        self._add((function.__kwdefaults__ or {}).values())
        self._add(v for name, v in vars(function).items() if not name.startswith("__"))

    def _use_attributes(self, names: Iterable[str], foreign: Iterable[str]) -> None:
        """`foreign` names the attributes used on objects that the code did not make itself."""
        for name in names:
            if library.is_impure_attribute(name):
                raise _GivenUp(f"uses .{name}, which is not known to be pure")
            self._attributes.add(name)
        if not library.MUTATING_METHODS.isdisjoint(foreign):
            self._note_mutation()


def _parts_of_wrapper(value: Any) -> list[object] | None:
    """Return the parts of a wrapper that does nothing but call or return them, and else None."""
    match value:
        case types.MethodType():
            return [value.__func__, value.__self__]
        case staticmethod() | classmethod():
            return [value.__func__]
        case _ if type(value) is property:
            return [value.fget]
        case _ if type(value) is functools.partial:
            return [value.func, *value.args, *value.keywords.values()]
        case _ if type(value) is slice:
            return [value.start, value.stop, value.step]
    return None


def _is_metadata(cls: type, name: str, member: object) -> bool:
    """Tell whether a class member is bookkeeping, or code that no pure function can run."""
    is_generated_repr = name == "__repr__" and "__dataclass_fields__" in vars(cls)
    is_generated_repr = is_generated_repr and hasattr(member, "__wrapped__")
    is_field = isinstance(member, _FIELDS) or type(member).__name__ == "_tuplegetter"
    is_field |= name == "__doc__" and type(member).__module__ == "dataclasses"  # From Python 3.15.
    # Constructors run `__setattr__`. That of a frozen dataclass only raises.
    if name == "__setattr__":
        return "__dataclass_params__" in vars(cls) and vars(cls)["__dataclass_params__"].frozen
    return name in _CLASS_METADATA or is_field or is_generated_repr


def _resolved(value: object, attributes: Iterable[str]) -> object:
    """Follow attributes, as from `os` to `os.path.join`.

    The modules on the way are not reachable.
    """
    for name in attributes:
        if type(value) is not types.ModuleType or name not in vars(value):
            break
        value = vars(value)[name]
    return value


def _imported(name: str) -> types.ModuleType:
    if name not in sys.modules:
        raise _GivenUp(f"imports {name}")
    return sys.modules[name]
