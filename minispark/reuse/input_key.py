"""Computes the keys of an input's content, as a whole and split by split."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

from ..io.compression import codec_by_suffix
from ..io.splits import FileSplit
from ..plan.operators import Scan
from ..ports import Split
from ..serialization import pack
from ..tracking.content import ContentHasher
from ..tracking.static.fingerprint import Fingerprint, fingerprint
from .key_hash import key_of


class InputKey:
    """Holds the keys of a scan's files, as they were when a job first needed them."""

    def __init__(self, scan: Scan, contents: ContentHasher) -> None:
        self.name = str(scan.source)
        self.splits = scan.splits
        self.blocker: str | None = None
        self.is_checked = False
        """Whether the files have been checked since the last job began or ended."""
        self.prints: dict[bytes, Fingerprint] = {}
        """The fingerprints of the splits' recipes. A collection's rows may be objects with code."""
        self._digests: dict[bytes, bytes] = {}
        self._recipes = [self._digest(_recipe(split)) for split in self.splits]
        self._pieces = [s.pieces for s in self.splits if isinstance(s, FileSplit)]
        files = list(dict.fromkeys(piece.file for pieces in self._pieces for piece in pieces))
        try:
            self.contents = dict(zip(files, contents.of(files), strict=True))
            self.content = self._key_of_rows()
            """The key of the rows in order, wherever the files lie and however they are cut."""
        except OSError as error:  # The task that reads the file will report the error.
            self.contents, self.content = {}, b""
            self.blocker = f"{self.name} cannot be read ({error})"

    def _key_of_rows(self) -> bytes:
        if not self.contents:
            return key_of(self._recipes)
        if not self.is_of_whole_files:
            return key_of(list(map(self.key_of_split, range(len(self.splits)))))
        files = [piece.file for pieces in self._pieces for piece in pieces if piece.start == 0]
        held = [(self.contents[file].digest, _suffix(file.location)) for file in files]
        return key_of(list(dict.fromkeys(self._recipes)), held)

    @cached_property
    def is_of_whole_files(self) -> bool:
        """Whether each piece begins where the one before it ended, or begins the next file."""
        unfinished = None
        for file, start, end in (piece for pieces in self._pieces for piece in pieces):
            if unfinished != ((file, start) if start else None):
                return False
            unfinished = (file, end) if end < file.size else None
        return unfinished is None

    @cached_property
    def layout(self) -> bytes:
        return key_of(self._recipes, [[(p.start, p.end) for p in cut] for cut in self._pieces])

    def key_of_split(self, partition: int, split: Split | None = None) -> bytes:
        """Return a key that stays when the files grow or move. Raises `OSError` if unreadable."""
        recipe = self._digest(_recipe(split)) if split else self._recipes[partition]
        split = split or self.splits[partition]
        reads = [
            (
                self.contents[file].span(start, end),
                _suffix(file.location),
                None if detail is None else self._digest(detail),
            )
            for (file, start, end), detail in (
                split.reads() if isinstance(split, FileSplit) else ()
            )
        ]
        return key_of(recipe, reads)

    def check(self) -> str | None:
        """Return why rows read from this input cannot be trusted, or None.

        A reason is permanent.
        """
        for file, content in () if self.blocker or self.is_checked else self.contents.items():
            if not content.is_current():
                self.blocker = f"{file.location} has changed since this RDD first read it"
                break
        self.is_checked = True
        return self.blocker

    def _digest(self, value: object) -> bytes:
        """Most splits share one recipe, so each distinct pickle is fingerprinted only once."""
        payload = pack(value)
        pickled = key_of(payload.data)
        if pickled not in self._digests:
            found = fingerprint(payload)
            self._digests[pickled] = found.digest
            self.prints[found.digest] = found
        return self._digests[pickled]


def first_blocker(inputs: Iterable[InputKey]) -> str | None:
    return next(filter(None, (source.check() for source in inputs)), None)


def _recipe(split: Split) -> object:
    return (type(split).__name__, split.recipe()) if isinstance(split, FileSplit) else split


def _suffix(location: str) -> str | None:
    codec = codec_by_suffix(location)
    return codec.name if codec else None
