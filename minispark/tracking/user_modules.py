"""Works out which parts of the user's own modules a stage depends on."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from . import module_finder
from .mentions import Mentions, with_parents
from .module_outline import REFLECTIVE, ModulePart, outline, shake
from .probes import ABSENT, digest

IMPORTS_UNSEEN = frozenset(("__import__", "eval", "exec", "modules"))
_MAX_NAMES = 400
_ONLY, _EXCEPT = "only", "except"


@dataclass(frozen=True)
class ModuleSource:
    path: str
    digest: bytes
    parts: list[ModulePart]


_outline = functools.lru_cache(maxsize=1024)(outline)


def load(name: str, path: str | None) -> ModuleSource | None:
    source = None if path is None else module_finder.read(path)
    if path is None or source is None:
        return None
    is_package = os.path.basename(path).startswith("__init__.")
    return ModuleSource(
        path, digest(source), _outline(source, name if is_package else _parent(name))
    )


class ModuleSelection:
    """Selects the parts of the loaded modules that a stage's code can run."""

    def __init__(
        self,
        sources: Mapping[str, ModuleSource],
        code: Mentions,
        loaded: Iterable[tuple[str, str]],
        keeps_constants: bool,
    ) -> None:
        """`loaded` has the modules, and names in them, that were asked for as the task ran.

        With `keeps_constants`, constants count even if nothing names them.
        """
        self._keeps_constants = keeps_constants
        self._sources = sources
        asked = Mentions(set(code.names), modules=set(code.modules))
        for module, name in loaded:
            if module in sources:
                asked.modules.add(module)
                asked.names.update(name.split("."))
        self._names = set(asked.names)
        if keeps_constants:
            parts = (part for source in sources.values() for part in source.parts)
            self._names.update(part.name for part in parts if part.name and part.is_constant)
        # If the code names nothing in a module, it passes the whole module around.
        self._whole = {
            name
            for name in code.modules & sources.keys()
            if not any(part.name in code.names for part in sources[name].parts)
            and not any(_defines(part) & code.names for part in sources[name].parts)
        }
        self.kept = self._shake()
        self.reached: set[str] = set()
        """The user's modules that the stage can call into."""
        self.local = Mentions()
        """The names that the kept parts of those modules mention."""
        self._follow(asked)

    def _shake(self) -> dict[str, list[ModulePart]]:
        while True:
            count = len(self._names)
            if not REFLECTIVE.isdisjoint(self._names):
                self._whole = set(self._sources)
            kept = {
                name: source.parts
                if name in self._whole
                else shake(source.parts, self._names.__contains__)
                for name, source in self._sources.items()
            }
            self._names.update(*(part.mentions.names for ps in kept.values() for part in ps))
            if len(self._names) == count:
                return kept

    def _follow(self, code: Mentions) -> None:
        while True:
            wanted = with_parents(code.modules | self.local.modules)
            if not IMPORTS_UNSEEN.isdisjoint(code.names | self.local.names):
                wanted = set(self._sources)
            names = code.names | self.local.names
            new = {
                name
                for name in self._sources.keys() - self.reached
                if name in wanted or (_parent(name) in wanted and name.rpartition(".")[2] in names)
            }
            if not new:
                return
            self.reached |= new
            for name in new:
                for part in self.kept[name]:
                    self.local.add(part.mentions)

    def rule(self, name: str) -> str:
        """Return a rule by which `digest_by_rule` keeps these parts, and new named ones."""
        kept = self.kept[name]
        defined = {part.name for part in kept if part.name}
        outside = self._names.difference(*(part.mentions.names for part in kept)) | defined
        if not (name in self._whole or self._keeps_constants) and len(outside) <= _MAX_NAMES:
            return " ".join([_ONLY, *sorted(filter(str.isidentifier, outside))])
        dropped = {part.name for part in self._sources[name].parts if part.name}
        return " ".join([_EXCEPT, *sorted(dropped - defined)])


def digest_by_rule(source: ModuleSource | None, rule: str) -> bytes:
    if source is None:
        return ABSENT
    mode, *words = rule.split(" ")
    listed = set(words)
    kept = shake(source.parts, lambda name: (name in listed) == (mode == _ONLY))
    return digest(b"".join(part.digest for part in kept))


def _defines(part: ModulePart) -> set[str]:
    return set() if part.name else part.mentions.names


def _parent(name: str) -> str:
    return name.rpartition(".")[0]
