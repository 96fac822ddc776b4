"""Compiles and launches a kernel's source. This is the only module that uses numba-cuda."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib
import math
import os
import warnings
from collections.abc import Callable, Sequence
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from ..util.fs import lock_within
from .exactness import LARGEST_WHOLE, LAST_DIGITS


def _numba_cuda() -> Any:
    """Imports numba-cuda, lending it `np.row_stack`: 0.30 needs that, and NumPy 2.5 dropped it."""
    lent = {} if hasattr(np, "row_stack") else {"row_stack": lambda arrays: np.vstack(arrays)}
    vars(np).update(lent)
    try:
        if lent:
            importlib.import_module("numba.cuda.np.arrayobj")
        return importlib.import_module("numba.cuda")
    finally:
        for name in lent:
            delattr(np, name)


cuda = _numba_cuda()

_NO_FILE = "<minispark kernel>"
_THREADS = 256
# This many blocks fill any card. Threads stride through the rows, and each totals its own.
_BLOCKS = 1024
_SIMULATED_GRID = 2, 2
# The process that is compiling may be suspended, so another waits only this long for it.
_COMPILING_SECONDS = 60.0

# These are Python's float operations, where the device's own give other bits. The device's `%` and
# `//` go through a rounded quotient. Its pow and logarithms can miss a whole number by the last
# digit, which `int` would show. These give the exact result if it is known, or NaN to fall back.
_PRELUDE = """
@device
def modulo(x, y):
 rest = math.fmod(x, y)
 if rest == 0.0: return math.copysign(0.0, y)
 return rest + y if (y < 0.0) != (rest < 0.0) else rest
@device
def floor_divide(x, y):
 rest = math.fmod(x, y)
 ratio = (x - rest) / y
 if rest != 0.0 and (y < 0.0) != (rest < 0.0): ratio -= 1.0
 if ratio == 0.0: return math.copysign(0.0, x / y)
 below = np.floor(ratio)
 return below + 1.0 if ratio - below > 0.5 else below
@device
def is_near_whole(x):
 whole = abs(np.rint(x))
 return 0.0 < whole < LARGEST_WHOLE and abs(abs(x) - whole) <= whole * LAST_DIGITS
@device
def whole_power(x, y):
 result = 1.0
 for _ in range(int(abs(y))): result = multiply(result, x)
 return 1.0 / result if y < 0.0 else result
@device
def power(x, y):
 if y == 2.0: return multiply(x, x)
 if y == 1.0 or x == 1.0: return x
 if y == 0.0: return 1.0
 if y == 0.5 and x >= 0.0: return math.sqrt(abs(x))
 result = math.pow(x, y)
 if abs(y) <= 1000.0 and y == np.floor(y) and x == np.floor(x):
  if 1e-17 < abs(result) < 1e17 or x == 2.0 or (x == 10.0 and abs(y) <= 22.0):
   return whole_power(x, y)
 return math.nan if is_near_whole(result) else result
@device
def logarithm(x, base, result):
 if not is_near_whole(result): return result
 return np.rint(result) if x == whole_power(base, np.rint(result)) else math.nan
@device
def log2(x): return logarithm(x, 2.0, math.log2(x))
@device
def log10(x): return logarithm(x, 10.0, math.log10(x))
"""


def define(source: str, path: str = _NO_FILE) -> Callable[..., None]:
    """Returns the source's function `kernel`, ready to be compiled for a device."""
    from numba.cuda import libdevice

    # Numba cannot compile NumPy's roundings for a device.
    roundings = {name: getattr(libdevice, name) for name in ("ceil", "floor", "rint", "trunc")}
    numbers = ModuleType("numbers_on_a_device")
    vars(numbers).update(roundings, int64=np.int64)
    # A product that is rounded on its own cannot be fused with the sum that follows.
    return _defined(source, path, math=math, np=numbers, multiply=libdevice.dmul_rn)


class Kernel:
    """A kernel for one device, and for arguments of one list of types."""

    def __init__(self, source: str, device: int, signature: tuple[Any, ...]) -> None:
        self._source, self._device, self._signature = source, device, signature
        self._dispatcher: Any = None

    @property
    def is_compiled(self) -> bool:
        return self._dispatcher is not None

    def compile(self, folder: str | None) -> None:
        """Of the processes that share the folder, one compiles, and the others load its work."""
        _select(self._device)
        if folder:
            with contextlib.suppress(OSError):  # The disk may be full.
                self._dispatcher = self._compiled_in(os.path.join(folder, "kernels"))
        if self._dispatcher is None:
            self._dispatcher = cuda.jit(self._signature)(define(self._source))

    def _compiled_in(self, folder: str) -> Any:
        """Numba keeps machine code only for a function whose source is in a file."""
        text = (_PRELUDE + self._source).encode()
        path = os.path.join(folder, f"kernel_{hashlib.sha256(text).hexdigest()[:32]}.py")
        os.makedirs(folder, 0o700, exist_ok=True)
        with open(path, "ab") as file:
            if not lock_within(file.fileno(), _COMPILING_SECONDS):
                return None
            if os.path.getsize(path) != len(text):
                file.truncate(0)
                file.write(text)
                file.flush()
            return cuda.jit(self._signature, cache=True)(define(self._source, path))

    def launch(self, rows: int, arguments: Sequence[Any], stream: int) -> None:
        """Queues the kernel on the stream that the arrays are used on."""
        blocks = min(_BLOCKS, -(-rows // _THREADS))
        with warnings.catch_warnings(action="ignore"):  # Numba warns of small grids.
            configured = self._dispatcher[blocks, _THREADS, _stream(self._device, stream)]
            configured(*map(_argument, arguments))


class SimulatedKernel(Kernel):
    def compile(self, folder: str | None) -> None:
        """It takes NumPy's maths, as Python's raises where a device gives NaN."""
        library = {name: getattr(np, name) for name in dir(math) if hasattr(np, name)}
        maths = SimpleNamespace(**{n: f for n, f in library.items() if not n.startswith("_")})
        names = {"math": maths, "np": np, "multiply": np.multiply, "float": np.float64}
        self._dispatcher = cuda.jit(_defined(self._source, _NO_FILE, **names))

    def launch(self, rows: int, arguments: Sequence[Any], stream: int) -> None:
        with warnings.catch_warnings(action="ignore"):  # NumPy warns where a device says nothing.
            self._dispatcher[_SIMULATED_GRID](*arguments)


def kernel_for(source: str, device: int | None, arguments: Sequence[Any]) -> Kernel:
    """The arguments are numbers and contiguous vectors. The device None is the simulator."""
    return _kernel(source, device, tuple(map(_type_of, arguments)))


@functools.lru_cache(maxsize=256)
def _kernel(source: str, device: int | None, types: tuple[tuple[str, int], ...]) -> Kernel:
    if device is None:
        return SimulatedKernel(source, 0, ())
    from numba.cuda import types as numba_types

    scalars = (getattr(numba_types, "boolean" if name == "bool" else name) for name, _ in types)
    pairs = zip(scalars, types, strict=True)
    return Kernel(source, device, tuple(each[::1] if rank else each for each, (_, rank) in pairs))


def _type_of(value: Any) -> tuple[str, int]:
    array = value if hasattr(value, "dtype") else np.array(value)
    return array.dtype.name, array.ndim


def _argument(value: Any) -> Any:
    if cuda.is_cuda_array(value):
        return cuda.as_cuda_array(value, sync=False)
    return value.item() if isinstance(value, np.generic) else value


@functools.cache
def _select(device: int) -> None:
    cuda.select_device(device)  # Call it once: each call pushes the context that CuPy shares.


@functools.cache
def _stream(device: int, pointer: int) -> Any:
    _select(device)
    return cuda.external_stream(pointer)


def _defined(source: str, path: str, **names: Any) -> Callable[..., None]:
    scope = {"cuda": cuda, "device": cuda.jit(device=True, inline="always"), **names}
    scope |= {"__name__": __name__, "LARGEST_WHOLE": LARGEST_WHOLE, "LAST_DIGITS": LAST_DIGITS}
    exec(compile(_PRELUDE + source, path, "exec"), scope)
    kernel: Callable[..., None] = scope["kernel"]
    return kernel
