"""NumPy made as strict as CuPy, so that the code that calls CuPy can run with no device.

Its arrays do not mix with the host's, and move only through pinned memory on the current stream.
It notes every call, and a test with the real CuPy checks that each of those exists there.
"""

import functools
import math
from types import SimpleNamespace

import numpy as np

CALLS = set()
"""(owner, name, number of positional arguments, keywords)"""
_OPERATORS = "add sub mul truediv mod and or lt le gt ge eq ne radd rmul neg invert ior"
_METHODS = "any astype copy max min reshape sum take transpose view"
# What CUDA has an atomic addition for.
_SCATTERED = {np.dtype(name) for name in ("i4", "u4", "u8", "f4", "f8")}


class Pinned(np.ndarray):
    pass


class State:
    stream = None
    most_bytes = math.inf
    """Of one array."""


def _bare(value):
    if isinstance(value, list | tuple):
        return type(value)(map(_bare, value))
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    return value._array if isinstance(value, DeviceArray) else value


def _strict(function, owner, name):
    def call(*arguments, **keywords):
        assert State.stream, "work outside the executor's stream"
        CALLS.add((owner, name, len(arguments), tuple(keywords)))
        result = function(*_bare(arguments), **{k: _bare(v) for k, v in keywords.items()})
        if not isinstance(result, np.ndarray | np.generic):
            return result
        if result.nbytes > State.most_bytes:
            raise MemoryError("Out of memory allocating")
        return DeviceArray(np.asarray(result))

    return call


class DeviceArray:
    __array_ufunc__ = None

    def __init__(self, array):
        self._array = array
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim
        self.size, self.nbytes = array.size, array.nbytes

    def __array__(self, *arguments, **keywords):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __dlpack__(self):
        raise NotImplementedError

    def __len__(self):
        return len(self._array)

    def __bool__(self):
        return bool(self._array)

    def __float__(self):
        return float(self._array)

    def set(self, source, stream):
        assert isinstance(source, Pinned) and stream is State.stream
        assert (source.shape, source.dtype) == (self.shape, self.dtype)
        # The copy is asynchronous in truth, so the source must not change until it has ended.
        stream.copies.append((source, source.copy()))
        self._array[...] = source

    def get(self, stream, out=None, blocking=True):
        assert stream is State.stream and blocking
        if out is None:
            return self._array.copy()
        assert isinstance(out, Pinned) and (out.shape, out.dtype) == (self.shape, self.dtype)
        out[...] = self._array
        return out


for _name in [
    *_METHODS.split(),
    *(f"__{n}__" for n in [*_OPERATORS.split(), "getitem", "setitem"]),
]:
    setattr(DeviceArray, _name, _strict(getattr(np.ndarray, _name), "ndarray", _name))


class Stream:
    ptr = 7

    def __init__(self, non_blocking):
        self.copies = []

    def __enter__(self):
        State.stream = self

    def __exit__(self, *error):
        State.stream = None

    def synchronize(self):
        assert all(now.tobytes() == then.tobytes() for now, then in self.copies)
        self.copies.clear()


class Device:
    def __init__(self, index):
        pass

    def use(self, *error):
        pass

    __enter__ = __exit__ = use


def _at(name, totals, places, terms):
    assert totals.dtype in _SCATTERED
    getattr(np, name).at(totals, places, terms)


class _Cupy:
    ndarray = DeviceArray
    cuda = SimpleNamespace(Device=Device, Stream=Stream)
    __spec__ = None

    def get_default_memory_pool(self):
        return SimpleNamespace(free_bytes=int, free_all_blocks=int)

    get_default_pinned_memory_pool = get_default_memory_pool

    def __getattr__(self, name):
        function = _strict(getattr(np, name), "cupy", name)
        function.at = _strict(functools.partial(_at, name), "cupy.ufunc", "at")
        return function


MODULES = {
    "cupy": _Cupy(),
    "cupyx": SimpleNamespace(empty_pinned=lambda shape, dtype: np.empty(shape, dtype).view(Pinned)),
}
