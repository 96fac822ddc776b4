"""Makes `import pyspark` mean minispark, with modules that exist only in memory."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ..ports import load
from ..unsupported import JVM, NOT_BUILT, AttributeOutOfScope, OutOfScope, refusal
from ..util.task_setup import run_in_executors
from .absent import absent
from .names import FORWARDED, MODULES

_PACKAGES = {name.partition(".")[0] for name in MODULES}
# Programs often import from these and never use what they get, so only a use is refused.
_TOLERATED = {"pyspark.sql": NOT_BUILT, "pyspark.errors": NOT_BUILT, "py4j": JVM}
_LEARNING = "it has only the vectors of MLlib. Use NumPy or scikit-learn, in tasks or the driver"
_ADVICE = {
    "ml": _LEARNING,
    "mllib": _LEARNING,
    "pandas": "it has no pandas API. Use DataFrames, with toPandas or mapInPandas",
    "sql": NOT_BUILT,
    "streaming": "it runs batch jobs only. Run the job again as files arrive",
}
_NO_SUCH_PART = "it has RDDs and DataFrames only. Run this program with PySpark"


class ImportOutOfScope(OutOfScope, ImportError):
    """Also an ImportError, so that optional imports work."""


def install_as_pyspark() -> None:
    """Make `import pyspark` mean minispark from now on, in this process and in its tasks."""
    if _FINDER in sys.meta_path:
        return
    for name in list(sys.modules):
        if name.partition(".")[0] in _PACKAGES:
            del sys.modules[name]
    sys.meta_path.insert(0, _FINDER)
    run_in_executors(install_as_pyspark)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] not in _PACKAGES:
            return None
        if name not in MODULES:
            raise ImportOutOfScope(_refusal(name))
        return ModuleSpec(name, self, origin="minispark", is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return ModuleType(spec.name, f"minispark, under the name {spec.name}.")

    def exec_module(self, module: ModuleType) -> None:
        """Names are looked up on first use, so that an import costs nothing."""
        vars(module).update(
            __dir__=partial(_exports, module.__name__), __getattr__=partial(_find, module)
        )
        if module.__name__ == "pyspark":  # Scripts derive SPARK_HOME from it.
            module.__file__ = sys.modules["minispark"].__file__


_FINDER = _Finder()


def _find(module: ModuleType, name: str) -> Any:
    homes, path = MODULES.get(module.__name__, {}), f"{module.__name__}.{name}"
    if name in homes:
        value = load(homes[name])
    elif name == "__all__":
        value = _exports(module.__name__)
    elif name.startswith("_"):
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
    elif path in MODULES:
        value = import_module(path)
    elif (forwarded := _forwarded(module.__name__, name)) is not None:
        value = forwarded
    elif advice := _tolerance(path):
        value = absent(path, advice)
    else:
        raise AttributeOutOfScope(_refusal(path))
    setattr(module, name, value)
    return value


def _forwarded(module: str, name: str) -> Any:
    value = getattr(import_module(FORWARDED[module]), name, None) if module in FORWARDED else None
    # A package's own files, such as `window`, must not pass for functions that it lacks.
    return None if isinstance(value, ModuleType) else value


def _exports(module: str) -> list[str]:
    """Return the names that `import *` brings."""
    if module not in FORWARDED:
        # As in PySpark, the top package lends these only by name. They would load all of SQL.
        kept_back = ("SQLContext", "HiveContext") if module == "pyspark" else ()
        return [name for name in MODULES.get(module, ()) if name not in kept_back]
    names = list(import_module(FORWARDED[module]).__all__)
    if module == "pyspark.sql.functions":
        # Without these, a function that is not built would be a NameError, or a builtin.
        from .function_names import FUNCTION_NAMES

        names += FUNCTION_NAMES
    return list(dict.fromkeys(names))


def _tolerance(path: str) -> str | None:
    return next((why for root, why in _TOLERATED.items() if path.startswith(f"{root}.")), None)


def _refusal(path: str) -> str:
    return refusal(path, _ADVICE.get(path.split(".")[1], _NO_SUCH_PART))
