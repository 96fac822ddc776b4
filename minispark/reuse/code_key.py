"""Combines the fingerprints of all the functions in one stage."""

from __future__ import annotations

from typing import Any

from ..accumulators import Accumulator
from ..serialization import Payload
from ..tracking.mentions import Mentions
from ..tracking.static.fingerprint import Fingerprint, fingerprint
from ..tracking.static.impure_calls import hazard


class StageCode(Mentions):
    """Collects the fingerprints of a stage's functions, and everything that they mention."""

    def __init__(self) -> None:
        super().__init__()
        self.accumulators: list[int] = []
        self.sharing: list[list[int]] = []
        """The accumulators of each function: two that share one differ from two that do not."""
        self.parts: dict[str, list[bytes]] = {}
        self.lambdas: dict[bytes, str] = {}
        self._blocker: str | None = None

    @property
    def blocker(self) -> str | None:
        return self._blocker or hazard(self.attributes, self.modules)

    def add_function(self, payload: Payload[Any]) -> bytes:
        found = fingerprint(payload)
        self.include(found)
        for label, digest in found.parts.items():
            self.parts.setdefault(label, []).append(digest)
        self.lambdas |= found.lambdas
        return found.digest

    def add_partitioner(self, partitioner: Payload[Any]) -> None:
        """A partitioner does not affect the rows, but it runs even if they come from the store."""
        self.include(fingerprint(partitioner))
        if uses_accumulator(partitioner):
            self._blocker = "its partitionFunc uses an accumulator"

    def include(self, *prints: Fingerprint) -> None:
        for found in prints:
            self.add(found)
            self._blocker = self._blocker or found.blocker
            if found.accumulators:
                self.accumulators += [a for a in found.accumulators if a not in self.accumulators]
                self.sharing.append(list(map(self.accumulators.index, found.accumulators)))


def uses_accumulator(payload: Payload[Any]) -> bool:
    return any(isinstance(attached, Accumulator) for attached in payload.attachments)
