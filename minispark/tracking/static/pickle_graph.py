"""Unpickles without running anything: each call that a pickle asks for becomes a node."""

from __future__ import annotations

import copyreg
import io
import pickle
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from ... import accumulators, broadcast, serialization
from ...util.stored_pickles import FIRST_KEYS
from . import bytecode, engine_names
from .bytecode import Bytecode

_loading = threading.local()
# These fields of the engine's objects hold line numbers, and change no row.
_FOR_MESSAGES = ("site", "effects")


class Unhashable(Exception):
    """Says why there is no fingerprint, in words that complete "not reused, as ..."."""


class PickleNode:
    """Stands for the result of `callee(*args)`, with the state that the pickle goes on to add."""

    state: Any = None
    items: list[Any] | None = None
    pairs: list[Any] | None = None

    def __init__(self, callee: Any, args: tuple[Any, ...]) -> None:
        self.callee = callee
        self.args = args

    def __call__(self, *args: Any) -> PickleNode:
        return _call(self, args)

    def __setstate__(self, state: Any) -> None:
        key = getattr(self.callee, "key", "")
        if key == FIRST_KEYS["Step"] or (
            key.startswith(engine_names.PREFIX) and isinstance(state, dict)
        ):
            state = {name: value for name, value in state.items() if name not in _FOR_MESSAGES}
        self.state = state

    def extend(self, items: list[Any]) -> None:
        if self.items is None:
            self.items = []
        self.items += items

    def __setitem__(self, key: Any, value: Any) -> None:
        if self.pairs is None:
            self.pairs = []
        self.pairs += key, value


class InstanceNode(PickleNode):
    """Stands for the result of `callee.__new__(callee, *args)`."""


class DefinitionNode(PickleNode):
    """A function or a class that is pickled by value."""

    name: str


class FunctionNode(DefinitionNode):
    code: Bytecode
    scope: dict[str, Any]
    """The module-level names such as `__file__`. Functions that share their globals share this."""
    variables: dict[str, Any]
    """The values of the function's globals and closure."""
    slots: dict[str, Any]
    members: dict[str, Any]


class CodeNode(PickleNode):
    code: Bytecode


class AttachmentNode(PickleNode):
    """An accumulator, a broadcast or an inner payload. Ids of attachments stay out of `args`."""

    ids: tuple[int, ...] = ()


class _StandIn(type):
    """The unpickler insists on a real class where the pickle makes an instance."""

    def __call__(cls, *args: Any) -> Any:
        return _call(cls, args)


class NamedReference(_StandIn):
    """A function, class or module that is pickled by name."""

    module: str
    name: str
    path: str
    key: str
    """The text that stands for it in a digest. For the engine's own names it is not the path."""

    def __call__(cls, *args: Any) -> Any:
        special = _SPECIAL.get(cls.path)
        return special(_loading.graph, *args) if special else _call(cls, args)


class ClassStandIn(_StandIn):
    definition: DefinitionNode


@dataclass
class PickleGraph:
    """A pickle's value, with lists of the nodes that matter wherever they lie in it."""

    root: Any = None
    references: list[NamedReference] = field(default_factory=list)
    codes: list[Bytecode] = field(default_factory=list)
    functions: list[FunctionNode] = field(default_factory=list)
    classes: list[DefinitionNode] = field(default_factory=list)
    payloads: list[tuple[AttachmentNode, bytes]] = field(default_factory=list)
    broadcasts: list[tuple[AttachmentNode, int]] = field(default_factory=list)
    modules: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    setters: list[PickleNode] = field(default_factory=list)
    """The calls that may exist only to set an object's state. The root does not lead to them."""


def load(data: bytes, buffers: Sequence[bytes] = ()) -> PickleGraph:
    if vars(copyreg)["_extension_registry"]:
        # Unpicklers share one cache of extensions, so our stand-ins would leak into real values.
        raise Unhashable("pickle extension codes are registered")
    graph = _loading.graph = PickleGraph()
    try:
        graph.root = _Unpickler(io.BytesIO(data), buffers=buffers).load()
    finally:
        del _loading.graph
    return graph


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NamedReference:
        if module == "__main__":
            raise Unhashable(f"{name} is sent by name alone, and its code is in the script")
        if module.partition(".")[0] == "cloudpickle":
            return _reference("cloudpickle", name)
        reference = _reference(module, name)
        if reference.path not in _SPECIAL:
            _loading.graph.references.append(reference)
        return reference


def _new(cls: type, /, *args: Any, **keywords: Any) -> InstanceNode:
    return InstanceNode((cls, keywords) if keywords else cls, args)


@cache
def _reference(module: str, name: str) -> NamedReference:
    path = f"{module}:{name}"
    key = engine_names.key_of(module, name) if module.startswith("minispark.") and name else path
    members = {"__new__": _new, "module": module, "name": name, "path": path, "key": key}
    return NamedReference("Reference", (), members)


def _call(callee: Any, args: tuple[Any, ...]) -> PickleNode:
    node = PickleNode(callee, args)
    if len(args) == 2 and isinstance(args[0], (PickleNode, ClassStandIn)):
        _loading.graph.setters.append(node)
    return node


def _code(graph: PickleGraph, marshalled: bytes) -> CodeNode:
    code = bytecode.read(marshalled)
    graph.codes.append(code)
    node = CodeNode("code", (code.digest,))
    node.code = code
    return node


def _function(
    graph: PickleGraph, code: CodeNode, scope: dict[str, Any], *unset: Any
) -> FunctionNode:
    function = FunctionNode("function", (code.code.digest, scope))
    function.name, function.code, function.scope = code.code.name, code.code, scope
    graph.functions.append(function)
    return function


def _fill_function(graph: PickleGraph, function: FunctionNode, state: tuple[Any, Any]) -> None:
    function.members, slots = state
    # Which submodules are listed depends on what the driver happens to have imported.
    del slots["_cloudpickle_submodules"]
    # Functions that share a cell each get one of their own, so only its content counts.
    cells = tuple(cell.args for cell in slots.pop("__closure__") or ())
    used = dict(sorted(slots.pop("__globals__").items()))
    closure = zip(function.code.free_variables, cells, strict=True)
    function.variables = used | {name: cell[0] for name, cell in closure if cell}
    function.slots = slots
    function.state = (used, cells, slots, function.members)


def _class(graph: PickleGraph, kind: str, name: str, args: tuple[Any, ...]) -> ClassStandIn:
    definition = DefinitionNode(kind, args)
    definition.name = name
    graph.classes.append(definition)
    return ClassStandIn("Class", (), {"__new__": _new, "definition": definition})


def _fill_class(graph: PickleGraph, cls: ClassStandIn, how: tuple[Any, Any]) -> None:
    _, (members, slots) = how
    # copyreg leaves this on a class when it first pickles an instance.
    members.pop("__slotnames__", None)
    cls.definition.state = (members, slots)


def _type_variable(graph: PickleGraph, *args: Any) -> PickleNode:
    """Drop the last argument, a random tracking id. No row is an instance of a TypeVar."""
    return PickleNode("type variable", args[:-1])


def _module(graph: PickleGraph, name: str) -> NamedReference:
    graph.modules.add(name)
    return _reference(name, "")


def _attribute(graph: PickleGraph, owner: Any, name: str, *default: Any) -> PickleNode:
    graph.attributes.add(name)
    return PickleNode("attribute", (owner, name, *default))


def _accumulator(graph: PickleGraph, id: int, zero: Any, param: Any) -> AttachmentNode:
    holder = AttachmentNode("accumulator", (zero, param))
    holder.ids = (id,)
    return holder


def _payload(graph: PickleGraph, data: bytes) -> AttachmentNode:
    holder = AttachmentNode("payload", ())
    graph.payloads.append((holder, data))
    return holder


def _broadcast(graph: PickleGraph, id: int) -> AttachmentNode:
    holder = AttachmentNode("broadcast", ())
    holder.ids = (id,)
    graph.broadcasts.append((holder, id))
    return holder


def _path(definition: Any) -> str:
    return f"{definition.__module__}:{definition.__qualname__}"


# These callables only carry values, so they do not count as mentioned by the program.
_SPECIAL: dict[str, Callable[..., Any]] = {
    "builtins:getattr": _attribute,
    "cloudpickle:_builtin_type": lambda graph, name: _reference("types", name),
    "cloudpickle:_function_setstate": _fill_function,
    "cloudpickle:_make_function": _function,
    "cloudpickle:_make_skeleton_class": lambda graph, *args: _class(graph, "class", args[1], args),
    "cloudpickle:_make_skeleton_enum": lambda graph, *args: _class(graph, "enum", args[1], args),
    "cloudpickle:_make_typevar": _type_variable,
    "cloudpickle:subimport": _module,
    "marshal:loads": _code,
    _path(accumulators._restore): _accumulator,
    _path(broadcast._find): _broadcast,
    _path(serialization.Payload): _payload,
    _path(serialization._fill_class): _fill_class,
}
