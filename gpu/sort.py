"""Sorts keys on the device. Only the keys go there, and only their order comes back."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..batch import Stream
from ..columnar.column import Column, NumberColumn
from ..columnar.indexes import Array, Index
from ..columnar.sort import stable_order
from ..executor.task import Task
from . import placement
from .backend import DeviceBackend
from .runner import DeviceBatch, DeviceRunner, DeviceWork


def sorter(task: Task) -> Callable[[Array, bool], Index] | None:
    operations = placement.SORT_OPERATIONS
    if not placement.decide(task.offload, operations, is_cached=False, returns_rows=True).is_wanted:
        return None

    def order(keys: Array, ascending: bool) -> Index:
        if placement.is_too_small(task.offload, keys.nbytes):
            return stable_order(keys, ascending)
        if not ascending:
            keys = -keys if keys.dtype.kind == "f" else ~keys
        work = DeviceWork(order_on_device, _order_on_cpu, operations, name=keys.dtype)
        runner = DeviceRunner(task, work, is_wanted=True)
        runs = [run.data for run in runner.serve(DeviceBatch(lambda: NumberColumn(keys)))]  # type: ignore[union-attr]
        return runs[0] if len(runs) == 1 else _merged(keys, runs)

    return order


def order_on_device(backend: DeviceBackend, keys: Column) -> Column:
    assert isinstance(keys, NumberColumn)
    # A radix sort would tell -0.0 from 0.0.
    values = keys.data + 0.0 if keys.data.dtype.kind == "f" else keys.data
    return NumberColumn(backend.download(backend.xp.argsort(values, kind="stable")))


def _order_on_cpu(keys: Column) -> Stream:
    assert isinstance(keys, NumberColumn)
    yield NumberColumn(stable_order(keys.data))


def _merged(keys: Array, runs: list[Index]) -> Index:
    """Merges the runs of a batch that was halved. NumPy's stable sort finds runs by itself."""
    starts = np.cumsum([0, *map(len, runs)])
    rows = np.concatenate([np.zeros(0, np.intp), *map(np.add, runs, starts)])
    merged: Index = rows[np.argsort(keys[rows], kind="stable")]
    return merged
