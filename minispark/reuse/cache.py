"""Puts results into the store, and returns only those whose dependencies still hold."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import msgpack

from ..shuffle.blocks import FileSummary
from ..tracking.dependencies import DependencyChecker
from .accumulators import AccumulatorUpdates
from .entry import CachedResult, Provenance
from .key_hash import key_of
from .store.store import Blob, Entry, Store

KEPT, ONLY_PARTITIONED = "kept", "partitioned"
_INLINE_BYTES = 32 << 10


class ResultCache:
    def __init__(self, store: Store, checker: DependencyChecker) -> None:
        self.store = store
        self.checker = checker
        self._unsaved: list[Entry] = []
        self._unsaved_notes: dict[bytes, Any] = {}

    def find(
        self,
        keys: Iterable[bytes],
        refusals: list[str],
        fits: Callable[[CachedResult], bool] = lambda output: True,
    ) -> dict[bytes, CachedResult]:
        """Look up keys. For a key whose entries are all stale, add the reason to `refusals`."""
        found = {}
        verdicts: dict[bytes, str | None] = {}
        for key, entries in self.store.find(keys).items():
            changes = []
            for entry in entries:
                output = self._decoded(entry)
                if entry.variant not in verdicts:
                    verdicts[entry.variant] = self.checker.changed(output.provenance.dependencies)
                if change := verdicts[entry.variant]:
                    changes.append(change)
                elif fits(output) and (whole := self._with_results(output, entry)):
                    found[key] = whole
                    break
            else:
                refusals += changes[:1]
        return found

    def add(
        self, key: bytes, output: CachedResult, kind: str, label: str, slot: bytes | None = None
    ) -> None:
        """Queue a result, which the next `save` stores."""
        provenance, blobs = output.provenance, []
        dependencies = sorted(provenance.dependencies)
        meta: dict[str, Any] = {
            "dependencies": dependencies,
            "warnings": provenance.warnings,
            "earlier_tallies": list(provenance.task_updates.items()),
            "needs_layout": provenance.needs_layout,
            "tallies": output.task_updates,
            "is_exact": output.is_exact,
            "layout": output.layout,
        }
        if output.rows:
            blobs.append(blob_of(output.rows))
            meta["index"] = output.rows[1:]
        elif len(results := msgpack.packb(output.results)) <= _INLINE_BYTES:
            meta["results"] = results
        elif written := self.store.write(results):
            blob, meta["checksum"] = written
            blobs.append(blob)
        else:
            return
        variant = key_of(dependencies, output.layout if provenance.needs_layout else None)
        self._unsaved.append(
            Entry(key, variant, kind, label, output.seconds, meta, tuple(blobs), slot)
        )

    def add_notes(self, notes: Mapping[bytes, Any]) -> None:
        self._unsaved_notes |= notes

    def add_history(self, task: bytes, history: str) -> None:
        """Queue a note of whether a task's output was kept, or why not. Only reports use it."""
        self._unsaved_notes[_history_key(task)] = history

    def histories(self, tasks: Iterable[bytes]) -> dict[bytes, str]:
        keys = {_history_key(task): task for task in tasks}
        return {keys[key]: history for key, history in self.store.notes(keys).items()}

    def save(self) -> None:
        entries, self._unsaved = self._unsaved, []
        notes, self._unsaved_notes = self._unsaved_notes, {}
        if entries:
            self.store.put(entries)
        self.store.set_notes(notes)

    def _decoded(self, entry: Entry) -> CachedResult:
        meta = entry.meta
        provenance = Provenance(
            frozenset(map(tuple, meta["dependencies"])),
            tuple(meta["warnings"]),
            {key: list(map(_task_updates, tasks)) for key, tasks in meta["earlier_tallies"]},
            meta["needs_layout"],
        )
        rows = None
        if "index" in meta:
            rows = FileSummary(self.store.path(entry.blobs[0]), *meta["index"])
        task_updates, is_exact, layout = (
            _task_updates(meta["tallies"]),
            meta["is_exact"],
            meta["layout"],
        )
        return CachedResult(
            provenance, entry.seconds, task_updates, is_exact, rows, None, layout, entry
        )

    def _with_results(self, output: CachedResult, entry: Entry) -> CachedResult | None:
        if output.rows:
            return output
        data = entry.meta.get("results") or self.store.read(entry.blobs[0], entry.meta["checksum"])
        if data is None:
            self.store.remove([entry])
            return None
        return replace(output, results=msgpack.unpackb(data))


def blob_of(rows: FileSummary) -> Blob:
    return Blob(os.path.basename(rows.name), rows.index_offset + rows.index_length)


def _history_key(task: bytes) -> bytes:
    return key_of("history", 1, task)


def _task_updates(stored: Iterable[Any]) -> list[AccumulatorUpdates]:
    return [AccumulatorUpdates(*update) for update in stored]
