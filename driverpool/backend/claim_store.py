"""Publishes each driver's claim to the other drivers, in the key-value store of Ray's head."""

from __future__ import annotations

import contextlib
import time

import msgpack

from ..ray_private import KeyValueStore
from .fair_share import Claim, Resources

# A new format needs a new name, because drivers of several versions may share a cluster.
_NAMESPACE = "minispark-claims-1"
_SILENT_SECONDS = 5.0
_DEAD_SECONDS = 60.0


class ClaimStore:
    def __init__(self, application: str) -> None:
        self._store = KeyValueStore(_NAMESPACE)
        self._key = application.encode()
        self._seen: dict[bytes, tuple[float, float]] = {}
        """Each claim's latest timestamp, and the time on our own clock when we first saw it."""

    def post(self, claim: Claim) -> None:
        value = msgpack.packb([time.time(), *claim[1:]])
        self._store.put(self._key, value)

    def withdraw(self) -> None:
        self._store.delete(self._key)

    def others(self, now: float) -> list[Claim]:
        """Return the claims of the other applications whose drivers are still renewing them."""
        claims, seen = [], {}
        for key in self._store.all_keys() - {self._key}:
            with contextlib.suppress(TypeError, ValueError):  # The claim has just been withdrawn.
                stamp, shape, *rest = msgpack.unpackb(self._store.get(key))
                # Clocks differ, so a stamp's age counts only until it is seen to change.
                age = min(max(0.0, time.time() - stamp), _SILENT_SECONDS)
                last, since = self._seen.get(key, (stamp, now - age))
                _, since = seen[key] = stamp, since if stamp == last else now
                if now - since < _SILENT_SECONDS:
                    claims.append(Claim(key.decode(), Resources(*shape), *rest))
                elif now - since > _DEAD_SECONDS:
                    self._store.delete(key)
        self._seen = seen
        return claims
