"""Manages a device's memory. Only this module and `devices` import CuPy; the rest use `xp`."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..columnar.column import ArrayColumn, Column, ConstantColumn, NumberColumn, TupleColumn
from ..columnar.indexes import Array
from .devices import Device

# While one piece crosses the bus, the next is copied into pinned memory.
_PIECE_BYTES = 2 << 20


class KernelMissing(Exception):
    """A kernel must be compiled first, which is not done while other tasks wait for the device."""

    def __init__(self, compile: Callable[[], None]) -> None:
        self.compile = compile


class DeviceBackend:
    """The backend of the simulator, whose arrays are NumPy's. A real device overrides it."""

    xp: Any = np
    may_compile = True
    kernel_folder: str | None = None
    """The folder in which a host's executors share compiled kernels."""
    most_idle_bytes = 512 << 20
    """The queue takes a task's memory for free once its turn is over, so little may stay pooled."""
    _index: int | None = None
    _stream_pointer = 0

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Encloses all work on the device, which has finished by the time the block is left."""
        yield

    def upload(self, array: Array) -> Any:
        return np.array(array, order="C")

    def download(self, array: Any) -> Array:
        return np.asarray(array)

    def launch(self, source: str, rows: int, arguments: Sequence[Any]) -> None:
        from . import cuda_kernels

        kernel = cuda_kernels.kernel_for(source, self._index, arguments)
        if not kernel.is_compiled:
            if not self.may_compile:
                raise KernelMissing(functools.partial(kernel.compile, self.kernel_folder))
            kernel.compile(self.kernel_folder)
        kernel.launch(rows, arguments, self._stream_pointer)

    def release(self) -> None:
        """Gives unused memory back to the device, for other processes."""


class CupyBackend(DeviceBackend):
    """The backend of a real GPU. It has its own stream, and stages transfers in pinned memory."""

    def __init__(self, index: int) -> None:
        import cupy
        import cupyx

        self.xp = cupy
        self._pinned = cupyx.empty_pinned
        self._index = index
        cupy.cuda.Device(index).use()
        self._stream = cupy.cuda.Stream(non_blocking=True)
        self._stream_pointer = self._stream.ptr
        self._in_flight: list[Array] = []

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with self.xp.cuda.Device(self._index), self._stream:
            try:
                yield
            finally:
                self._stream.synchronize()
                self._in_flight.clear()
                if self.xp.get_default_memory_pool().free_bytes() > self.most_idle_bytes:
                    self.xp.get_default_memory_pool().free_all_blocks()

    def upload(self, array: Array) -> Any:
        target = self.xp.empty(array.size, array.dtype)
        if array.size:
            source, staged = array.reshape(-1), self._pinned(array.size, array.dtype)
            self._in_flight.append(staged)  # The pool must not reuse it while it is read.
            length = _PIECE_BYTES // array.itemsize
            for start in range(0, array.size, length):
                piece = slice(start, start + length)
                staged[piece] = source[piece]
                target[piece].set(staged[piece], stream=self._stream)
        return target.reshape(array.shape)

    def download(self, array: Any) -> Array:
        if not isinstance(array, self.xp.ndarray):
            return np.asarray(array)
        if not array.size or not array.ndim:
            return np.asarray(array.get(stream=self._stream))
        staged = self._pinned(array.shape, array.dtype)
        self.xp.ascontiguousarray(array).get(stream=self._stream, out=staged, blocking=True)
        return np.array(staged)  # Rows may be held for long, and pinned memory is scarce.

    def release(self) -> None:
        self.xp.get_default_memory_pool().free_all_blocks()
        self.xp.get_default_pinned_memory_pool().free_all_blocks()


@functools.cache
def backend_of(device: Device) -> DeviceBackend:
    return DeviceBackend() if device.is_simulated else CupyBackend(device.index)


def is_out_of_memory(error: BaseException) -> bool:
    names = "cudaErrorMemoryAllocation", "CUDA_ERROR_OUT_OF_MEMORY"
    return isinstance(error, MemoryError) or cuda_status(error) in names


def cuda_status(error: BaseException) -> str | None:
    """Finds CUDA's name for an error, which CuPy, Thrust, Numba and cuda.core all quote."""
    found = re.search(r"cudaError\w+|CUDA_ERROR_\w+", str(error))
    return found[0] if found else None


def is_numeric(column: Column) -> bool:
    """Tells whether a device can hold the column: the same class, over the device's arrays."""
    if isinstance(column, TupleColumn):
        return all(map(is_numeric, column.fields))
    if isinstance(column, ConstantColumn):
        return column.value is None or type(column.value) in (bool, int, float)
    return type(column) in (NumberColumn, ArrayColumn)


def moved(column: Column, move: Callable[[Any], Any]) -> Column:
    if isinstance(column, TupleColumn):
        return TupleColumn([moved(field, move) for field in column.fields], column.cls)
    return (
        type(column)(move(column.data))
        if isinstance(column, NumberColumn | ArrayColumn)
        else column
    )
