"""Stores results across runs, as an index of entries and the blobs that they name.

Once the store is open, no damage, deletion, lock or full disk makes a method raise. The store then
acts as if empty, and sets `trouble`. A blob is written before its row and deleted after it, so a
kill leaves at worst an orphaned blob. The store also keeps *notes*: small values such as the hashes
of files, any of which may be forgotten.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from sqlite3 import Connection, DatabaseError
from typing import Any, NamedTuple

from ...errors import SettingError
from ...io.filesystems.base import reason_of
from . import eviction
from .blobs import Blob, BlobFolder, new_blob_name
from .index import StoreIndex
from .index_rows import (
    ENTRY_COLUMNS,
    NOTE_COLUMNS,
    UNPACKABLE,
    Entry,
    EntryRow,
    NoteRow,
    select,
    unpack_blobs,
)
from .layout import StoreFolder
from .pins import Pins
from .transaction import Transaction

__all__ = ["Blob", "Entry", "ListedEntry", "Store", "new_blob_name"]

# An orphan is kept for this long, because a running job's blobs are in no entry yet.
ORPHAN_SECONDS = 24 * 3600
# A note's last use is recorded only this precisely, so that reading notes seldom writes.
_NOTE_USE_SECONDS = 3600
_ROWS_AT_ONCE = 1000


class ListedEntry(NamedTuple):
    key: bytes
    variant: bytes
    kind: str
    label: str
    seconds: float
    size: int
    used: float


class CollectionCounts(NamedTuple):
    damaged: int
    evicted: int
    orphans: int


class Store:
    """The reuse store, which threads and processes can share."""

    def __init__(self, folder: str, cap: int) -> None:
        """Raises `SettingError` if the folder is unusable, not private, or of a newer format."""
        self.trouble: str | None = None
        """A description of the latest failure."""
        self._cap = cap
        self._folder = StoreFolder(folder)
        self._folder.prepare()
        self.blob_folder = self._folder.blobs
        self._blobs = BlobFolder(self.blob_folder)
        self.pins = Pins(self._folder.inner)
        self._index = StoreIndex(self._folder, self._report)

    @property
    def has_failed(self) -> bool:
        """Whether some call on the index could not be carried out."""
        return self._index.failed

    def is_empty(self) -> bool:
        query = "SELECT EXISTS (SELECT 1 FROM entries) OR EXISTS (SELECT 1 FROM notes)"
        return self._index.read(lambda connection: connection.execute(query).fetchone()) == (0,)

    def path(self, blob: Blob) -> str:
        return self._blobs.path(blob)

    def find(self, keys: Iterable[bytes]) -> dict[bytes, list[Entry]]:
        """Return the undamaged entries of each key that has any, newest first."""
        wanted = list(dict.fromkeys(keys))
        query = f"SELECT id, {ENTRY_COLUMNS} FROM entries WHERE key IN ({{}}) ORDER BY id DESC"
        rows = self._index.read(lambda connection: list(select(connection, query, wanted)))
        found: dict[bytes, list[Entry]] = {}
        for entry in self._undamaged(rows or []).values():
            found.setdefault(entry.key, []).append(entry)
        return found

    def put(self, entries: Iterable[Entry]) -> None:
        """Store all the entries or none.

        The store takes their blobs, and deletes the unused ones.
        """
        rows = []
        for entry in entries:
            try:
                row = EntryRow.of(entry)
            except UNPACKABLE as error:
                self._report(f"{entry.label} cannot be stored: {error}")
            else:
                if row.size <= self._cap:
                    rows.append((entry, row))
                    continue
                self._report(f"{entry.label} was not kept, as it is larger than the store's cap")
            self.discard(entry.blobs)

        def insert(change: Transaction) -> None:
            for entry, row in rows:
                change.insert(entry, row)
            change.evict(self._cap)

        if rows and not self._change(insert):
            self.discard(blob for entry, _ in rows for blob in entry.blobs)

    def touch(self, entries: Iterable[Entry]) -> None:
        """Record a hit on these entries."""
        if hits := list(entries):
            self._change(lambda change: list(map(change.touch, hits)))

    def remove(self, entries: Iterable[Entry]) -> None:
        if unwanted := list(entries):
            self._change(lambda change: list(map(change.remove, unwanted)))

    def discard(self, blobs: Iterable[Blob]) -> None:
        """Delete blobs that no entry will name."""
        self._blobs.delete(blobs)

    def write(self, data: bytes) -> tuple[Blob, bytes] | None:
        """Write a new blob, and return it with its checksum, or None if it cannot be written."""
        try:
            with suppress(FileNotFoundError):
                return self._blobs.write(data)
            self._report("the store was deleted or cleared during the run")
            self._folder.prepare()
            return self._blobs.write(data)
        except OSError as error:
            self._report(f"cannot write to the store: {reason_of(error)}")
        except SettingError as error:
            self._report(str(error))
        return None

    def read(self, blob: Blob, checksum: bytes) -> bytes | None:
        """Return a blob's bytes, or None if it is damaged or gone."""
        try:
            return self._blobs.read(blob, checksum)
        except OSError as error:
            self._report(f"a stored result cannot be read: {reason_of(error)}")
            return None

    def notes(self, keys: Iterable[bytes]) -> dict[bytes, Any]:
        wanted = list(dict.fromkeys(keys))
        query = f"SELECT id, used, {NOTE_COLUMNS} FROM notes WHERE key IN ({{}})"
        rows = self._index.read(lambda connection: list(select(connection, query, wanted)))
        found, damaged, idle = {}, [], []
        recently = time.time() - _NOTE_USE_SECONDS
        for row, used, *fields in rows or []:
            note = NoteRow(*fields)
            if (value := note.value()) is None:
                damaged.append(row)
                continue
            found[note.key] = value
            if not isinstance(used, float) or used < recently:
                idle.append(row)

        def update(change: Transaction) -> None:
            change.touch_notes(idle)
            if damaged:
                self._report("a note in the store was damaged")
                change.drop_notes(damaged)
                eviction.recount(change.connection)

        if damaged or idle:
            self._change(update)
        return found

    def set_notes(self, values: Mapping[bytes, Any]) -> None:
        """Store notes by key. A value of None deletes the note."""
        rows = []
        for key, value in values.items():
            try:
                if value is not None and (row := NoteRow.of(key, value)).size <= self._cap:
                    rows.append(row)
            except UNPACKABLE as error:
                self._report(f"a note cannot be stored: {error}")

        def replace(change: Transaction) -> None:
            change.set_notes(values, rows)
            change.evict(self._cap)

        if values:
            self._change(replace)

    def listing(self) -> list[ListedEntry]:
        """Return the undamaged entries, the most recently used first."""
        listed = []
        for rows in self._pages():
            undamaged = self._undamaged(row[:-1] for row in rows)
            for row, *fields, used in rows:
                if entry := undamaged.get(row):
                    about = (entry.key, entry.variant, entry.kind, entry.label, entry.seconds)
                    used = used if isinstance(used, float) and 0 < used < 2**33 else 0.0
                    listed.append(ListedEntry(*about, EntryRow(*fields).size, used))
        return sorted(listed, key=lambda item: item.used, reverse=True)

    def collect(self) -> CollectionCounts:
        """Drop damaged entries, entries over the cap and old orphans. Return the three counts."""
        self._index.read(_check_integrity)
        damaged = sum(
            len(rows) - len(self._undamaged(r[:-1] for r in rows)) for rows in self._pages()
        )
        evicted = []

        def shrink(change: Transaction) -> None:
            eviction.recount(change.connection)
            evicted.append(change.evict(self._cap))

        return CollectionCounts(damaged, evicted[-1] if self._change(shrink) else 0, self._sweep())

    def clear(self) -> None:
        """Delete everything, even the blobs of running jobs, and close the store."""
        try:
            self._index.clear()
        except OSError as error:
            raise SettingError(f"cannot clear {self._folder.path}: {reason_of(error)}") from None
        self.trouble = None

    def close(self) -> None:
        # Sweep daily, or only `gc` would remove the blobs of killed jobs, which the cap does not
        # count.
        if self._folder.claim_sweep(ORPHAN_SECONDS):
            self._sweep()
        self.pins.close()
        self._index.close()

    def _undamaged(self, rows: Iterable[Any]) -> dict[int, Entry]:
        """Return the undamaged entries by id, and drop the others from the index."""
        undamaged, damaged = {}, {}
        for number, *fields in rows:
            row = EntryRow(*fields)
            entry = row.entry()
            if entry and self._blobs.are_whole(entry.blobs):
                undamaged[number] = entry
            else:
                damaged[number] = row.checksum
        if damaged:
            self._report("a stored result was damaged or had lost its files")
            self._change(lambda change: change.drop(damaged))
        return undamaged

    def _pages(self) -> Iterable[list[Any]]:
        """Read the entries a page to a transaction, so that a long scan does not block drivers."""
        query = f"SELECT id, {ENTRY_COLUMNS}, used FROM entries WHERE id > ? ORDER BY id LIMIT ?"
        last = 0

        def page(connection: Connection) -> list[Any]:
            return connection.execute(query, (last, _ROWS_AT_ONCE)).fetchall()

        while (rows := self._index.read(page)) and rows[-1][0] > last:
            last = rows[-1][0]
            yield rows

    def _sweep(self) -> int:
        """Delete old orphaned blobs, and return their number."""
        old = list(self._blobs.written_before(time.time() - ORPHAN_SECONDS))
        self._folder.forget_damaged_index()
        named = self._index.read(_named_blobs) if old else None
        orphans = [blob for blob in old if named is not None and blob.name not in named]
        self.discard(orphans)
        return len(orphans)

    def _change(self, steps: Callable[[Transaction], object]) -> bool:
        def work(connection: Connection) -> Transaction:
            change = Transaction(connection)
            steps(change)
            return change

        change = self._index.write(work)
        if change is not None:
            self.discard(change.freed)
        return change is not None

    def _report(self, trouble: str) -> None:
        self.trouble = trouble


def _check_integrity(connection: Connection) -> None:
    if connection.execute("PRAGMA integrity_check(1)").fetchall() != [(b"ok",)]:
        raise DatabaseError("it fails SQLite's own check")


def _named_blobs(connection: Connection) -> set[str]:
    names: set[str] = set()
    for (blobs,) in connection.execute("SELECT blobs FROM entries"):
        with suppress(*UNPACKABLE):
            names.update(blob.name for blob in unpack_blobs(blobs))
    return names
