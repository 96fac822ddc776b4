"""Turns executors' traces into dependencies, and checks in a later run whether those still hold."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..util.fs import is_within, nearest_existing
from . import content, installed_packages, module_finder, probes, user_modules
from .code_origin import top_level
from .library_signatures import LibrarySignatures, shadows
from .mentions import Mentions, with_parents
from .probes import ABSENT, PRESENT, actual, digest, portable, shown
from .runtime.attribution import BROADCASTS
from .runtime.environment import EVERYTHING
from .runtime.randomness import DRAWERS
from .runtime.trace import ASKS_FOR_PARTITION, ExecutorTrace, TaskTrace
from .static.impure_calls import hazard, spelled_out

Dependency = tuple[str, str, bytes]
"""A dependency has a kind, a name, and the digest of the value."""

_SUBJECTS = probes.SUBJECTS | {
    "variable": "the environment variable {}",
    "environment": "the environment, all of which a task reads,",
    "zone": "the time zone",
    "locale": "the locale",
    "import": "whether {} can be imported",
    "module": "the module {}",
    "place": "the place of the module {}",
    "state": "the state of the module {}",
    "library": "the library {}",
    "shadows": "which standard modules are hidden by the program's own",
}
_LOCALE_VARIABLES = ("LC_ALL", "LC_CTYPE", "LC_COLLATE", "LC_NUMERIC", "LC_TIME", "LANG")
# With these names, a script can leave a value in a class or a module for later tasks to find.
_STASHING = frozenset(("hasattr", "getattr", "setattr", "vars", "__dict__", "AttributeError"))
_KNOWS_ITS_PLACE = frozenset(("__file__", "__path__", "__spec__"))


class _NotReusable(Exception):
    pass


@dataclass
class _Stage:
    """The dependencies that follow from a stage's code and the state of one executor."""

    dependencies: set[Dependency] = field(default_factory=set)
    named_files: list[str] = field(default_factory=list)
    places: dict[str, str] = field(default_factory=dict)
    """The folder of each local module."""


class DependencyChecker:
    def __init__(
        self,
        env: Mapping[str, str],
        added_root: str,
        digest_file: Callable[[str], bytes] | None = None,
    ) -> None:
        """`env` is the executors' environment, and `added_root` the folder of `SparkFiles`."""
        self._env = dict(env)
        self._added_root = added_root
        self._digest_file = digest_file or content.digest_file
        self._libraries = LibrarySignatures()
        self._stateful: set[str] = set()
        self._values: dict[tuple[str, str], bytes] = {}
        self._sources: dict[str, user_modules.ModuleSource | None] = {}
        self._stages: dict[object, _Stage] = {}
        self._conclusions: dict[object, tuple[frozenset[Dependency], list[str]]] = {}

    def refresh(self) -> None:
        """Forget the values that have been looked up. Call this before and after each job."""
        self._values, self._sources, self._stages, self._conclusions = {}, {}, {}, {}
        self._libraries.refresh()

    def note_state(self, observations: Iterable[Any]) -> None:
        """Learn which modules these tasks have changed, even if the tasks are never reused."""
        for worker in {observation[0] for observation in observations}:
            for name in ExecutorTrace.unpack(worker).stateful - self._stateful:
                self._stateful.add(name)
                self._values.pop(("state", name), None)

    def conclude(self, observations: Iterable[Any], code: Mentions) -> frozenset[Dependency] | str:
        """Return these tasks' dependencies, or else words that complete "not reused, as ..."."""
        earliest: dict[tuple[bytes, bytes], int] = {}
        for worker, task, began in observations:
            earliest[worker, task] = min(began, earliest.get((worker, task), began))
        found = []
        mentioned = tuple(map(frozenset, (code.names, code.attributes, code.modules, code.strings)))
        try:
            for (worker, task), began in earliest.items():
                key = worker, task, mentioned
                if (known := self._conclusions.get(key)) is None:
                    known = self._conclusions[key] = self._conclude(worker, task, mentioned)
                found.append(known[0])
                for path in known[1]:
                    _check_untouched(path, began)
        except _NotReusable as reason:
            return str(reason)
        return found[0] if len(found) == 1 else frozenset().union(*found)

    def changed(self, dependencies: Iterable[Dependency]) -> str | None:
        """Describe the first stale dependency, in words that complete "not reused, as ..."."""
        for kind, name, value in sorted(dependencies):
            if kind not in _SUBJECTS:
                return f"it depends on something that this version cannot check ({kind})"
            if (now := self._value(kind, name)) != value:
                how = "appeared" if value == ABSENT else "gone" if now == ABSENT else "changed"
                if kind in ("entry", "import"):
                    return f"{shown(name)} has {how}"
                return f"{_subject(kind, name)} has {how}"
        return None

    def declared(self, paths: Iterable[str]) -> frozenset[Dependency]:
        """Return dependencies on the content of files or whole folders, present or absent."""
        return frozenset(self._now("tree", portable(path, self._added_root)) for path in paths)

    def _conclude(
        self, packed_worker: bytes, packed_task: bytes, mentioned: tuple[frozenset[str], ...]
    ) -> tuple[frozenset[Dependency], list[str]]:
        task, mentions = TaskTrace.unpack(packed_task), Mentions(*map(set, mentioned))
        for what, who in task.findings.items():
            if what != ASKS_FOR_PARTITION or "partitionId" not in mentions.names:
                raise _NotReusable(f"{who} {what}")
        for (kind, name), value in task.facts.items():
            if self._value(kind, name) != value:
                raise _NotReusable(f"{_subject(kind, name)} changed while the job ran")
        key = packed_worker, frozenset(task.loaded), mentioned
        if (stage := self._stages.get(key)) is None:
            stage = self._stage(ExecutorTrace.unpack(packed_worker), task.loaded, mentions)
            self._stages[key] = stage
        found = stage.dependencies | {(*fact, value) for fact, value in task.facts.items()}
        paths = [name for kind, name, _ in found if kind in probes.SUBJECTS]
        # In a copy of the project, a path that was found through a module leads somewhere else.
        for name, folder in stage.places.items():
            if any(is_within(path, folder) for path in paths):
                found.add(self._now("place", name))
        # The locale sets the encoding of text files.
        if any(kind == "file" for kind, _, _ in found):
            found.add(self._now("locale"))
        return frozenset(found), stage.named_files

    def _stage(self, worker: ExecutorTrace, loaded: set[tuple[str, str]], code: Mentions) -> _Stage:
        stage = _Stage({self._now("zone"), self._now("shadows")})
        stage.dependencies.add(self._now("variable", "PYTHONHASHSEED"))
        sources = self._loaded_sources(worker, stage)
        selection = _selection(sources, code, loaded | worker.loaded, worker)
        for name, source in sources.items():
            if self._source(name) is source:
                stage.dependencies.add(self._now("module", f"{name} {selection.rule(name)}"))
                stage.places[name] = os.path.dirname(source.path)
                if any(_KNOWS_ITS_PLACE & part.mentions.names for part in selection.kept[name]):
                    stage.dependencies.add(self._now("place", name))
        code.add(selection.local)
        attributes = code.attributes | (code.names if "getattr" in code.names else set())
        if reason := hazard(attributes, code.modules) or spelled_out(code.names, attributes):
            raise _NotReusable(reason)

        reachable = selection.reached | with_parents(code.modules)
        asked_for = {module for module, _ in loaded | worker.loaded}
        if not user_modules.IMPORTS_UNSEEN.isdisjoint(code.names):
            asked_for |= worker.native | worker.package_imports.keys()
        through_packages = installed_packages.reach(worker, reachable | asked_for)
        if reason := installed_packages.unseen_effect(worker, through_packages, attributes):
            raise _NotReusable(reason)
        watched = through_packages & (sources.keys() | worker.package_imports.keys())
        if watched - sources.keys():
            reachable |= through_packages
        if "value" in attributes:
            reachable.add(BROADCASTS)
        if installed_packages.may_draw(worker, through_packages):
            reachable.add(DRAWERS)
        if "random" in selection.local.names | set(map(top_level, selection.local.modules)):
            reachable.add(DRAWERS)
        for holder in sorted(reachable & worker.findings.keys()):
            raise _NotReusable(f"{worker.findings[holder]}, and the outcome may have been kept")
        for name in sorted(watched & (worker.stateful | self._stateful)):
            raise _NotReusable(f"a task changes the state of the module {name}")
        stage.dependencies.update(self._now("state", name) for name in watched)
        may_remember = bool(
            selection.reached
            or reachable & {BROADCASTS, "builtins", *worker.readers}
            or code.names & _STASHING
        )
        stage.dependencies.update(self._earlier_facts(worker, may_remember))
        if EVERYTHING in worker.variables:
            stage.dependencies.add(self._now("environment"))
        else:
            stage.dependencies.update(self._now("variable", name) for name in worker.variables)
        if "locale" in reachable:
            stage.dependencies.add(self._now("locale"))
        stage.dependencies.update(self._loaded_libraries(worker))
        if any(top_level(os.path.basename(root)) in reachable for root in worker.libraries):
            stage.named_files = list(filter(os.path.isfile, self._with_added(code.strings)))
            for path in stage.named_files:
                stage.dependencies.add(self._now("file", portable(path, self._added_root)))
        return stage

    def _with_added(self, strings: set[str]) -> Iterator[str]:
        yield from strings
        if os.path.isdir(self._added_root):
            for name in strings.intersection(os.listdir(self._added_root)):
                yield os.path.join(self._added_root, name)

    def _loaded_sources(
        self, worker: ExecutorTrace, stage: _Stage
    ) -> dict[str, user_modules.ModuleSource]:
        sources: dict[str, user_modules.ModuleSource] = {}
        for (name, path), value in worker.modules.items():
            source = self._source(name)
            if source is None or os.path.abspath(source.path) != os.path.abspath(path):
                # A task chose the module's path, perhaps from the working directory.
                source = user_modules.load(name, path)
                stage.dependencies |= {
                    self._now("file", portable(nearest_existing(path), self._added_root)),
                    self._now("place", name),
                    self._now("cwd"),
                }
            if source is None or source.digest != value:
                raise _NotReusable(f"the module {name} has changed since an executor imported it")
            if name in sources:
                raise _NotReusable(f"an executor has imported two modules called {name}")
            sources[name] = source
        return sources

    def _earlier_facts(self, worker: ExecutorTrace, may_remember: bool) -> Iterator[Dependency]:
        if worker.has_forgotten and may_remember:
            raise _NotReusable("tasks have looked at too many side files to keep track of")
        for kind, name, value in sorted(worker.facts):
            if self._value(kind, name) == value:
                yield kind, name, value
            elif may_remember:
                raise _NotReusable(
                    f"{_subject(kind, name)} has changed since an executor saw it, "
                    "and the executor may have kept what it saw"
                )

    def _loaded_libraries(self, worker: ExecutorTrace) -> Iterator[Dependency]:
        for root, loaded in worker.libraries.items():
            name = self._libraries.name_of(root)
            if loaded < self._libraries.signature(name).last_change <= time.time_ns():
                raise _NotReusable(f"the library {name} has changed since an executor loaded it")
            yield self._now("library", name)

    def _now(self, kind: str, name: str = "") -> Dependency:
        return kind, name, self._value(kind, name)

    def _value(self, kind: str, name: str) -> bytes:
        if (value := self._values.get((kind, name))) is None:
            value = self._values[kind, name] = self._look_up(kind, name)
        return value

    def _look_up(self, kind: str, name: str) -> bytes:
        env = self._env
        match kind:
            case "variable":
                return digest((name, env.get(name)))
            case "environment":
                return digest(sorted(env.items()))
            case "zone":
                return digest((env.get("TZ"), module_finder.read("/etc/localtime")))
            case "locale":
                return digest([env.get(key) for key in (*_LOCALE_VARIABLES, "PYTHONUTF8")])
            case "import":
                return PRESENT if module_finder.find(name) else ABSENT
            case "module":
                module, _, rule = name.partition(" ")
                return user_modules.digest_by_rule(self._source(module), rule)
            case "place":
                return digest(portable(module_finder.origin(name) or "", self._added_root))
            case "library":
                return self._libraries.signature(name).digest
            case "state":
                return digest(name in self._stateful)
            case "shadows":
                return digest(shadows())
        return probes.probe(kind, actual(name, self._added_root), self._digest_file)

    def _source(self, name: str) -> user_modules.ModuleSource | None:
        if name not in self._sources:
            self._sources[name] = user_modules.load(name, module_finder.origin(name))
        return self._sources[name]


def side_files(dependencies: Iterable[Dependency]) -> list[str]:
    """Return the user's files and folders among these dependencies."""
    names = (name for kind, name, _ in dependencies if kind in probes.SUBJECTS)
    return [name for name in names if name and not name.startswith(probes.ADDED)]


def _subject(kind: str, name: str) -> str:
    return _SUBJECTS[kind].format(name.partition(" ")[0] if kind == "module" else shown(name))


def _check_untouched(path: str, began: int) -> None:
    """Require a file to be older than the task, since a read by native code cannot be seen."""
    try:
        if os.stat(path).st_ctime_ns < began:
            return
    except OSError:
        pass
    raise _NotReusable(f"the side file {path} changed while the job ran")


def _selection(
    sources: Mapping[str, user_modules.ModuleSource],
    code: Mentions,
    loaded: set[tuple[str, str]],
    worker: ExecutorTrace,
) -> user_modules.ModuleSelection:
    """An unknown package that the code reaches may be handed a module, and read all that is in it.

    One that only happens to be loaded, as by a `.pth` file, cannot.
    """
    if packages := worker.package_imports.keys():
        wide = user_modules.ModuleSelection(sources, code, loaded, keeps_constants=True)
        named = code.modules | wide.local.modules | {module for module, _ in loaded}
        imports_any = not user_modules.IMPORTS_UNSEEN.isdisjoint(code.names | wide.local.names)
        if imports_any or not packages.isdisjoint(installed_packages.reach(worker, named)):
            return wide
    return user_modules.ModuleSelection(sources, code, loaded, keeps_constants=False)
