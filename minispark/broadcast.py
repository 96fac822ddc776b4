"""Read-only values that each executor, or for a large one each host, receives once."""

from __future__ import annotations

import os
import pickle
import weakref
from collections.abc import Callable
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any, Generic, TypeVar

import cloudpickle

from .broadcast_file import BroadcastFile, store
from .errors import MinisparkError
from .serialization import Payload, attach, attachment_ids

if TYPE_CHECKING:
    from .plan.purity import Effects

T = TypeVar("T")


_known: weakref.WeakValueDictionary[int, Broadcast[Any]] = weakref.WeakValueDictionary()


class Broadcast(Generic[T]):
    """A value shared with every task. Make one with `Context.broadcast`."""

    def __init__(
        self, id: int, payload: Payload[T], evict: Callable[[int], None] | None = None
    ) -> None:
        self._id = id
        self._payload: Payload[T] | None = payload
        self._evict = evict
        self._file: BroadcastFile | None = None
        """The file of a large value, which the payload names. Only the driver has this."""
        self._effects: Effects | None = None
        """The side effects of any code in the value. Only the driver knows them."""
        _known[id] = self

    @cached_property
    def value(self) -> T:
        """After the first read this is a plain attribute, as functions read it for every row."""
        if self._file:
            value: T = self._file.layout.load(self._file.file)
            return value
        return self._valid_payload().load()

    def unpersist(self, blocking: bool = False) -> None:
        """Drop the executors' copies. The value is sent again if a task needs it."""
        if self._evict is None:
            raise MinisparkError("only the driver can unpersist or destroy a broadcast")
        self._evict(self._id)

    def destroy(self, blocking: bool = False) -> None:
        """Drop every copy, for good."""
        self.unpersist(blocking)
        self._payload = self._file = None
        vars(self).pop("value", None)

    def dump(self, value: T, f: IO[bytes]) -> None:
        """Pickle `value` into `f`, and close it."""
        with f:
            cloudpickle.dump(value, f)

    def load(self, file: IO[bytes]) -> T:
        """Read a value that `dump` wrote."""
        value: T = pickle.load(file)
        return value

    def load_from_path(self, path: str) -> T:
        with open(path, "rb") as file:
            return self.load(file)

    def _valid_payload(self) -> Payload[T]:
        if self._payload is None:
            raise MinisparkError(f"Broadcast {self._id} was destroyed and can no longer be used.")
        return self._payload

    def __reduce__(self) -> tuple[Any, ...]:
        attach(self, *self._valid_payload().attachments)
        return _find, (self._id,)


def file_name(id: int) -> str:
    return f"broadcast-{id}"


def create(value: T, folder: str, evict: Callable[[int], None]) -> Broadcast[T]:
    id = next(attachment_ids)
    payload, file = store(value, os.path.join(folder, file_name(id)))
    broadcast: Broadcast[T] = Broadcast(id, payload, evict)
    broadcast._file = file
    weakref.finalize(broadcast, evict, broadcast._id).atexit = False
    return broadcast


def outlasting_destroy(payload: Payload[T]) -> Payload[T]:
    """Return the payload, with broadcasts that can be sent after the program has destroyed them."""
    attachments = list(payload.attachments)
    for at, shared in enumerate(attachments):
        if isinstance(shared, Broadcast):
            twin = attachments[at] = object.__new__(Broadcast)
            # Executors drop their copies when the original is freed, so the twin keeps it alive.
            vars(twin).update(vars(shared), _original=shared)
    return Payload(payload.data, tuple(attachments))


def _find(id: int) -> Broadcast[Any]:
    try:
        return _known[id]
    except KeyError:
        raise MinisparkError(f"Broadcast {id} was destroyed, or is not part of this job") from None
