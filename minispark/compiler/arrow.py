"""Arrow's kernels, loaded on first use. `pa.array` is avoided, since it imports pandas."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from .columns import Array


@functools.cache
def library() -> Any:
    import pyarrow
    import pyarrow.compute

    return pyarrow


def compute() -> Any:
    return library().compute


def from_numpy(values: Array) -> Any:
    pa = library()
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def to_numpy(array: Any, dtype: Any) -> Array:
    """The values of a fixed-width array, without a copy. Nulls hold anything."""
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]


def to_mask(array: Any) -> Array:
    return to_numpy(array.cast(library().uint8()), np.bool_)
