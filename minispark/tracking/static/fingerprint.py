"""Fingerprints the code and captured values that an executor receives, without running them."""

from __future__ import annotations

import os
import weakref
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from xxhash import xxh3_128_digest

from ...broadcast import Broadcast
from ...serialization import Payload
from ..mentions import Mentions
from . import canonical, pickle_graph, references
from .pickle_graph import PickleGraph, Unhashable

_MOST_PARTS = 256
_MOST_REMEMBERED = 256
# Code that names one of these can see all of its globals.
_SEES_GLOBALS = frozenset({"__globals__", "eval", "exec", "f_globals", "globals"})
# Code that names one of these can put file names and line numbers into its rows.
_SEES_PLACES = frozenset(
    {
        *("co_filename", "co_firstlineno", "f_lineno", "tb_lineno"),
        *("extract_stack", "extract_tb", "format_exc", "format_exception", "format_stack"),
        *("format_tb", "getframeinfo", "getsource", "print_exc", "TracebackException"),
    }
)


@dataclass(kw_only=True)
class Fingerprint(Mentions):
    """A function that is pickled by name counts only by name, so `modules` must be tracked too."""

    digest: bytes
    accumulators: tuple[int, ...] = ()
    """The accumulators' ids, in an order that is the same whenever the digest is."""
    blocker: str | None = None
    """Words that complete "not reused, as ...". If set, the digest is random and the rest empty."""
    parts: Mapping[str, bytes] = field(default_factory=dict)
    """A digest for each function's code and each captured variable, to explain a miss."""
    lambdas: Mapping[bytes, str] = field(default_factory=dict)
    """The site of each lambda, by the digest of its code, since their names are all alike."""


_of_broadcasts = weakref.WeakKeyDictionary[Broadcast[Any], Fingerprint]()
_recent = OrderedDict[bytes, Fingerprint]()


def fingerprint(payload: Payload[Any]) -> Fingerprint:
    """Fingerprint a payload. This never raises: a failure is reported in `blocker`."""
    try:
        broadcasts = {a._id: a for a in payload.attachments if isinstance(a, Broadcast)}
        if any(broadcast._payload is None for broadcast in broadcasts.values()):
            raise Unhashable("it uses a broadcast that was destroyed")
        return _of_pickle(payload.data, broadcasts)
    except Unhashable as error:
        blocker = str(error)
    except Exception as error:
        blocker = f"a captured value cannot be fingerprinted ({type(error).__name__}: {error})"
    return Fingerprint(digest=os.urandom(16), blocker=blocker)


def _of_pickle(data: bytes, broadcasts: Mapping[int, Broadcast[Any]]) -> Fingerprint:
    # A process never uses an attachment's id twice, so the bytes decide the fingerprint.
    key = xxh3_128_digest(data)
    known = _recent.pop(key, None)
    found = _recent[key] = known or _compute(data, broadcasts)
    if len(_recent) > _MOST_REMEMBERED:
        _recent.popitem(last=False)
    return found


def _of_broadcast(id: int, broadcasts: Mapping[int, Broadcast[Any]]) -> Fingerprint:
    if id not in broadcasts:
        raise Unhashable("it names a broadcast whose value is not at hand")
    broadcast = broadcasts[id]
    if broadcast not in _of_broadcasts:
        data, digests = broadcast._valid_payload().data, []
        if stored := broadcast._file:
            pickled, buffers = stored.layout.mapped(stored.file)
            data, digests = bytes(pickled), list(map(xxh3_128_digest, buffers))
        _of_broadcasts[broadcast] = _compute(data, broadcasts, digests)
    return _of_broadcasts[broadcast]


def _compute(
    data: bytes, broadcasts: Mapping[int, Broadcast[Any]], buffers: Sequence[bytes] = ()
) -> Fingerprint:
    """`buffers` has a digest in place of each buffer that was kept out of the pickle."""
    graph = pickle_graph.load(data, buffers)
    found = references.find(graph)
    _forget_unseen(graph, found)
    places = sorted({code.place for code in graph.codes}) if found.names & _SEES_PLACES else []
    inners = [(holder, _of_pickle(inner, broadcasts)) for holder, inner in graph.payloads]
    inners += [(holder, _of_broadcast(id, broadcasts)) for holder, id in graph.broadcasts]
    for holder, inner in inners:
        holder.args = (inner.digest,)
        holder.ids += inner.accumulators
        found.add(inner)
    digest, ids = canonical.digest(graph.root, len(data), graph.setters)
    if places:
        digest = xxh3_128_digest(b"".join([digest, *places]))
    parts = list(islice(_parts(graph, len(data)), _MOST_PARTS))
    parts += [part for _, inner in inners for part in inner.parts.items()]
    codes = (function.code for function in graph.functions[:_MOST_PARTS])
    found.strings = references.likeliest_paths(found.strings)
    return Fingerprint(
        **vars(found),
        digest=digest,
        accumulators=tuple(id for id in ids if id not in broadcasts),
        parts=_by_label(parts[:_MOST_PARTS]),
        lambdas={code.digest: code.site for code in codes if code.name == "<lambda>"},
    )


def _forget_unseen(graph: PickleGraph, found: Mentions) -> None:
    """Drop the details of where the code was written, unless the code can see them."""
    seen = found.names
    if any(name.startswith(".") for code in graph.codes for name in code.imports):
        seen = seen | {"__name__", "__package__", "__path__"}
    for function in graph.functions:
        if not seen & _SEES_GLOBALS:
            for name in function.scope.keys() - seen:
                del function.scope[name]
        if "__module__" not in seen:
            del function.slots["__module__"]
    if "__firstlineno__" not in found.attributes:
        namespaces = [cls.state[0] for cls in graph.classes]
        # From Python 3.14, the function that computes a class's annotations holds its namespace.
        namespaces += (function.variables.get("__classdict__") for function in graph.functions)
        for namespace in namespaces:
            if isinstance(namespace, dict):
                namespace.pop("__firstlineno__", None)


def _parts(graph: PickleGraph, size: int) -> Iterator[tuple[str, bytes]]:
    known: dict[int, bytes] = {}

    def digest(value: object) -> bytes:
        if id(value) not in known:
            known[id(value)] = canonical.digest(value, size, definitions=False)[0]
        return known[id(value)]

    for function in graph.functions:
        yield f"the code of {function.name}", function.code.digest
        for name, value in function.variables.items():
            # The engine's own variables mean nothing to the user, who wrote only the call.
            if method := function.code.rdd_method:
                yield f"the input or an argument of {method}", digest(value)
            else:
                yield f"the value of {name!r} in {function.name}", digest(value)
        for slot in ("__defaults__", "__kwdefaults__"):
            if defaults := function.slots[slot]:
                yield f"the defaults of {function.name}", digest(defaults)
    for cls in graph.classes:
        yield f"the class {cls.name}", digest(cls.args)
        yield f"the class {cls.name}", digest(cls.state)


def _by_label(parts: list[tuple[str, bytes]]) -> dict[str, bytes]:
    """Combine the digests of parts with the same label, such as lambdas, into one entry."""
    digests: dict[str, set[bytes]] = {}
    for label, digest in parts:
        digests.setdefault(label, set()).add(digest)
    return {label: xxh3_128_digest(b"".join(sorted(alike))) for label, alike in digests.items()}
