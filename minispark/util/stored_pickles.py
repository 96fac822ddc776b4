"""Keeps stored pickles independent of the layout of the modules.

A pickle names each class by its module, so moving a class would make stored data unreadable. The
engine's own classes therefore pickle themselves under a stable tag. Earlier releases stored module
paths that no longer exist, and this file is the only place that knows those.
"""

from __future__ import annotations

import functools
import importlib
import io
import operator
import pickle
from collections.abc import Iterable
from typing import Any

# For each tag: the module and the name of the callable that rebuilds a value. A tag and its
# arguments are part of the stored format, whereas the callable may move or change its name.
TAGS = {
    "arrays": ("columnar.column", "ArrayColumn"),
    "bytes": ("columnar.binary", "BytesColumn"),
    "constant": ("columnar.column", "ConstantColumn"),
    "fixed lists": ("columnar.fixed_lists", "FixedListColumn"),
    "lists": ("columnar.column", "ListColumn.of"),
    "narrow numbers": ("columnar.column", "_widened"),
    "numbers": ("columnar.column", "NumberColumn"),
    "objects": ("columnar.column", "ObjectColumn"),
    "records": ("columnar.column", "RecordColumn"),
    "rows": ("columnar.column", "_of_rows"),
    "tuples": ("columnar.column", "TupleColumn"),
    "separated": ("compiler.vector.kernels.split", "SeparatedColumn"),
    "strings": ("columnar.strings", "_unpickle"),
    "dictionary strings 1": ("executor.compact", "_unpickle"),
    "times": ("columnar.times", "TimeColumn"),
    "union": ("columnar.union", "UnionColumn"),
    "json objects": ("compiler.vector.kernels.json", "JsonColumn"),
    "ranges": ("compiler.vector.kernels.sequences", "RangeColumn"),
    "sets": ("compiler.vector.kernels.sets", "SetColumn.of"),
    "mappings": ("compiler.vector.kernels.mappings", "MappingColumn"),
    "range block": ("batch", "RangeBlock"),
    "text block": ("batch", "TextBlock"),
    "table block": ("io.types.arrow_batch", "TableBlock"),
    "rows without columns": ("io.types.arrow_batch", "_without_columns"),
    "pairs": ("shuffle.blocks", "Pairs"),
    "extent": ("executor.operators.external_list", "_extent"),
    "external list": ("executor.operators.external_list", "_attached"),
    "fill class": ("serialization", "_fill_class"),
}

_COLUMNS = {
    "Constant": "ConstantColumn",
    "Numbers": "NumberColumn",
    "Arrays": "ArrayColumn",
    "Objects": "ObjectColumn",
    "Tuples": "TupleColumn",
    "Records": "RecordColumn",
    "Lists": "ListColumn",
}
# For each old module: its successor, and the names that changed with it.
MOVED: dict[str, tuple[str, dict[str, str]]] = {
    "closures": ("serialization", {}),
    "compiler.columns": ("columnar.column", _COLUMNS),
    "compiler.mixing": ("columnar.union", {"Mixed": "UnionColumn"}),
    "compiler.ops.sequences": ("compiler.vector.kernels.sequences", {"Ranges": "RangeColumn"}),
    "compiler.strings": ("columnar.strings", {"Strings": "StringColumn"}),
    "executor.overflow": ("executor.operators.external_list", {"Overflowed": "ExternalList"}),
    "rdd.statistics": ("rdd.approximate", {}),
    "tables.block": ("io.types.arrow_batch", {}),
}
# The keys of format 1 hash these texts. They are labels, and must stay even if the code moves.
FIRST_KEYS = {
    name: f"minispark.{module}:{name}"
    for module, names in {
        "plan.actions": "Apply Collect Consume Count Fold Sum Take Top",
        "plan.partitioning": "Partitioner",
        "plan.steps": "Combiner Kind Step",
        "shuffle.keyhash": "portable_hash",
    }.items()
    for name in names.split()
}


def tagged(tag: str, *arguments: Any) -> tuple[Any, ...]:
    """Returns the result of a `__reduce__` that rebuilds a value with `TAGS[tag](*arguments)`."""
    return _restore, (tag, *arguments)


def _restore(tag: str, *arguments: Any) -> Any:
    return _builder(tag)(*arguments)


_restore.__module__ = "minispark"  # Pickles name it `minispark._restore`, which must never change.


@functools.cache
def _builder(tag: str) -> Any:
    module, name = TAGS[tag]
    return operator.attrgetter(name)(importlib.import_module(f"minispark.{module}"))


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        package, _, path = module.partition(".")
        if package == "minispark" and path in MOVED:
            successor, renamed = MOVED[path]
            module, name = f"minispark.{successor}", renamed.get(name, name)
        return super().find_class(module, name)


def loads(data: bytes | memoryview, buffers: Iterable[Any] | None = None) -> Any:
    return _Unpickler(io.BytesIO(data), buffers=buffers).load()
