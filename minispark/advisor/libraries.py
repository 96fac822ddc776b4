"""Withholds the Parquet files of pandas and PyArrow, whose compiled code opens them by itself."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Callable
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from . import shadow
from .patching import around

# module: (function, the parameter that names its file or folder)
_WRITERS = {
    "pandas": [("DataFrame.to_parquet", "path")],
    "pyarrow.parquet": [
        ("write_table", "where"),
        ("ParquetWriter.__init__", "where"),
        ("write_to_dataset", "root_path"),
    ],
}


def install() -> None:
    """Nothing is imported here, since the size of the process is being measured."""
    for name in _WRITERS.keys() & sys.modules.keys():
        _patch(sys.modules[name])
    sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in _WRITERS else None
        if spec and spec.loader:
            around(spec.loader, "exec_module", _executed)
        return spec


def _executed(real: Callable[..., None], module: ModuleType) -> None:
    real(module)
    _patch(module)


def _patch(module: ModuleType) -> None:
    for function, parameter in _WRITERS[module.__name__]:
        kind, _, name = function.rpartition(".")
        owner = getattr(module, kind, None) if kind else module
        if hasattr(owner, name):  # A module of the user's may have the same name.
            around(owner, name, partial(_written, parameter))


def _written(parameter: str, real: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    call = inspect.signature(real).bind(*arguments, **keywords)
    given = call.arguments
    if isinstance(path := given.get(parameter), str | os.PathLike) and not given.get("filesystem"):
        path = os.path.expanduser(path).removeprefix("file://")
        if "://" not in path:
            is_folder = parameter == "root_path" or given.get("partition_cols") is not None
            given[parameter] = shadow.for_compiled_code(path, is_folder)
    return real(*call.args, **call.kwargs)
