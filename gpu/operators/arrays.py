"""Implements Python's and NumPy's operations on stacks of rows, with CuPy or with NumPy itself.

A kernel here computes values only. The result's type and shape come from calling the real function
on one made-up row, and a result that does not match them falls back. Unlike the CPU's kernels,
these never wait for a guard's outcome: they collect the rejected rows in a mask on the device.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from ...columnar.column import (
    ArrayColumn,
    Column,
    ConstantColumn,
    NumberColumn,
    RecordColumn,
    TupleColumn,
)
from ...columnar.convert import ARRAY_DTYPES
from ...columnar.guards import Fallback, TooLarge, fall_back_if
from ...compiler import primitives
from ...compiler.primitives import ROUNDINGS, Attribute, Method
from ...compiler.vector import kernels
from ...compiler.vector.kernels.arithmetic import EXACT, LIBRARY, SAFE
from ...compiler.vector.kernels.arrays import REDUCTIONS, UFUNCS, aligned, broadcast_size
from ...compiler.vector.kernels.dispatch import build, vectorised
from ..backend import DeviceBackend
from ..exactness import LARGEST_WHOLE, LAST_DIGITS
from .containers import MAX_ITEMS

_MAX_ELEMENTS = 1 << 25
_MAX_MULTIPLIED_POWER = 8
_REDUCTIONS = (*REDUCTIONS, "all", "any", "prod", "std", "var")
_NUMBERS = (bool, int, float)
_OPERATORS: dict[Any, str] = {
    operator.add: "add", operator.sub: "subtract", operator.mul: "multiply",
    operator.truediv: "true_divide", operator.floordiv: "floor_divide", operator.mod: "remainder",
    operator.pow: "power", operator.and_: "bitwise_and", operator.or_: "bitwise_or",
    operator.xor: "bitwise_xor", operator.neg: "negative", operator.invert: "invert",
    operator.pos: "positive", abs: "absolute", operator.lt: "less", operator.le: "less_equal",
    operator.eq: "equal", operator.ne: "not_equal", operator.gt: "greater",
    operator.ge: "greater_equal",
}  # fmt: skip
ELEMENTWISE: dict[Any, str] = {
    **_OPERATORS,
    **{getattr(np, name): name for name in (*UFUNCS.split(), "isinf")},
    **{getattr(math, name): ufunc.__name__ for name, ufunc in LIBRARY.items()},
}
"""Maps each function to the name that it has in both NumPy and CuPy."""


class AmbiguousNumberColumn(NumberColumn):
    """Python's numbers in some rows and NumPy's in others. They may be used, but not returned."""

    __slots__ = ()


class ArrayKernels:
    """Applies operations on a device, and calls `reject` with the rows that fail a guard."""

    def __init__(self, backend: DeviceBackend, reject: Callable[[Any], None]) -> None:
        self._backend = backend
        self.xp = backend.xp
        self._reject = reject

    def of(self, function: Any, *operands: Column) -> Column:
        return self.apply(function, operands, ())

    def apply(
        self,
        function: Any,
        operands: Sequence[Column],
        keywords: tuple[str, ...],
        kernel: Callable[..., Any] | None = None,
    ) -> Column:
        fall_back_if(not operands)
        if isinstance(function, primitives.InPlace):
            fall_back_if(not isinstance(_sample(operands[0]), bool | int | float | np.generic))
            function = function.operation
        if (built := build(function, operands)) is not None:
            return built
        rows = len(operands[0])
        if all(isinstance(operand, ConstantColumn) for operand in operands):
            [value] = kernels.apply(function, [o.take(slice(1)) for o in operands], keywords).rows()
            return ConstantColumn(value, rows)
        if (part := _part(function, operands)) is not None:
            return part
        if (kernel := kernel or KERNELS.get(function)) is None:
            raise Fallback
        sample = _sample_result(function, operands, keywords)
        if any(type(operand) is AmbiguousNumberColumn for operand in operands):
            fall_back_if(function is round and len(operands) > 1)  # NumPy rounds in another way.
        try:
            data = primitives.call(kernel, keywords, self, sample, *operands)
        except TypeError:  # The call has, for example, a keyword that the kernel does not take.
            raise Fallback from None
        expected = np.asarray(sample)
        fall_back_if(expected.dtype not in ARRAY_DTYPES or data.dtype != expected.dtype)
        fall_back_if(data.shape != (rows, *expected.shape))
        if not _is_pythons(sample):
            return ArrayColumn(data)
        keeps_type = function in _OPERATORS and any(
            type(o) is AmbiguousNumberColumn for o in operands
        )
        return AmbiguousNumberColumn(data) if keeps_type else NumberColumn(data)

    def choose(self, mask: Any, if_true: Column, if_false: Column) -> Column:
        if isinstance(if_true, TupleColumn) and isinstance(if_false, TupleColumn):
            fall_back_if(if_true.kind != if_false.kind)
            pairs = zip(if_true.fields, if_false.fields, strict=True)
            return TupleColumn([self.choose(mask, *pair) for pair in pairs], if_true.cls)
        if isinstance(if_true, RecordColumn) and isinstance(if_false, RecordColumn):
            fall_back_if(if_true.kind != if_false.kind)
            values = self.choose(mask, if_true.values, if_false.values)
            return RecordColumn(if_true.names, TupleColumn(values.children), if_true.cls)
        if if_true is if_false or (
            type(if_true) is ConstantColumn and if_true.kind == if_false.kind
        ):
            return if_true
        a, b = self.stack(if_true), self.stack(if_false)
        fall_back_if(a.dtype != b.dtype or a.shape[1:] != b.shape[1:])
        classes = {_class_of(if_true), _class_of(if_false)}
        cls = classes.pop() if len(classes) == 1 else AmbiguousNumberColumn
        return cls(self.xp.where(mask.reshape(-1, *[1] * (a.ndim - 1)), a, b))

    def either(self, condition: Column, if_true: Column, if_false: Column) -> Column:
        if isinstance(condition, ConstantColumn):
            fall_back_if(not isinstance(condition.value, bool | np.bool_))
            return if_true if condition.value else if_false
        return self.choose(self.truth(condition), if_true, if_false)

    def pick(self, items: Sequence[Column], index: Column) -> Column:
        """Takes for each row the item at its own index."""
        at, picked = self.stack(index), items[0]
        fall_back_if(at.ndim > 1 or at.dtype.kind != "i")
        self._reject((at >= len(items)) | (at < -len(items)))
        for place, item in enumerate(items[1:], 1):
            picked = self.choose(at % len(items) == place, item, picked)
        return picked

    def items(self, sequence: Column) -> list[Column]:
        """Takes a sequence apart. Raises Fallback if it is empty or long."""
        if isinstance(sequence, TupleColumn):
            return list(sequence.fields)
        if isinstance(sequence, ConstantColumn):
            fall_back_if(type(sequence.value) not in (list, tuple, range, np.ndarray))
        fall_back_if(isinstance(sequence, RecordColumn))
        length = known(self.of(len, sequence))
        fall_back_if(not 0 < length <= MAX_ITEMS)
        places = (ConstantColumn(place, len(sequence)) for place in range(length))
        return [self.of(operator.getitem, sequence, at) for at in places]

    def reject_nan(self, column: Column) -> None:
        """Also refuses all but single numbers."""
        values = self.stack(column)
        fall_back_if(values.ndim > 1)
        if values.dtype.kind == "f":
            self._reject(self.xp.isnan(values))

    def truth(self, column: Column) -> Any:
        values = self.stack(column)
        fall_back_if(isinstance(column, TupleColumn) or values.ndim > 1)
        return values.astype(bool, copy=False)

    def stack(self, column: Column) -> Any:
        """Returns the rows stacked along a first axis, which has length 1 for a constant."""
        if isinstance(column, NumberColumn | ArrayColumn):
            return column.data
        if isinstance(column, TupleColumn):
            fields = list(map(self.stack, column.fields))
            fall_back_if(len({field.shape[1:] for field in fields}) > 1)
            shape = len(column), *fields[0].shape[1:]
            return self.xp.stack([self.xp.broadcast_to(f, shape) for f in fields], axis=1)
        value = np.asarray(known(column))
        fall_back_if(value.dtype not in ARRAY_DTYPES)
        if value.ndim:
            return self._backend.upload(value[np.newaxis])
        return self.xp.full(1, value.item(), value.dtype)

    def aligned(self, columns: Sequence[Column]) -> list[Any]:
        return limited(aligned(list(map(self.stack, columns))))

    def reject_any(self, mask: Any) -> None:
        self._reject(mask if mask.ndim == 1 else mask.reshape(len(mask), -1).any(axis=1))

    def _elementwise(self, sample: Any, *columns: Column, name: str) -> Any:
        fall_back_if(
            len(columns) != getattr(np, name).nin
        )  # NumPy would take a further one as the output.
        xp, stacks, result = self.xp, self.aligned(columns), np.asarray(sample).dtype
        is_pythons = _is_pythons(sample)
        # Python repeats, joins and compares tuples, where NumPy takes them for arrays.
        fall_back_if(is_pythons and any(stack.ndim > 1 for stack in stacks))
        if is_pythons:
            for stack in (stack for stack in stacks if stack.dtype.kind == "i"):
                self._reject((stack > EXACT) | (stack < -EXACT))
        if result.kind != "b":
            stacks = [stack.astype(result, copy=False) for stack in stacks]
        if name in ("floor_divide", "remainder"):
            fall_back_if(result.kind != "i")  # CuPy rounds the quotient first.
            self.reject_any(stacks[1] == 0)
        if name in ("minimum", "maximum"):
            self.reject_negative_zeros(*stacks)
        function = partial(self._power, columns[1]) if name == "power" else getattr(xp, name)
        values = function(*stacks)
        if name in ("log2", "log10"):
            self.reject_any(self._is_near_whole(values))
        if is_pythons and result.kind == "f":  # Python raises for most of these.
            for floats in (values, *stacks):
                self._reject(~xp.isfinite(floats))
        elif is_pythons and result.kind == "i" and name in ("multiply", "power"):
            self._reject(xp.abs(getattr(xp, name)(*(s.astype(float) for s in stacks))) >= SAFE)
        return values

    def _power(self, exponent: Column, a: Any, b: Any) -> Any:
        """Multiplies where it can, as the device's pow is inexact even for small whole numbers."""
        xp = self.xp
        given: Any = exponent.value if isinstance(exponent, ConstantColumn) else None
        if type(given) in _NUMBERS and given in range(1, _MAX_MULTIPLIED_POWER + 1):
            return reduce(xp.multiply, [a] * int(given))
        if b.dtype.kind != "f":
            self.reject_any(b < 0)
            return xp.power(a, xp.maximum(b, 0))
        if type(given) is float and given == 0.5:
            self.reject_any(xp.signbit(a))
            return xp.sqrt(a)
        values = xp.power(a, b)
        self.reject_any(self._is_near_whole(values) & (a != 1) & (b != 0))
        return values

    def _is_near_whole(self, values: Any) -> Any:
        sizes = self.xp.abs(values)
        whole = self.xp.rint(sizes)
        is_near = self.xp.abs(sizes - whole) <= whole * LAST_DIGITS
        return is_near & (whole > 0) & (whole < LARGEST_WHOLE)

    def reject_negative_zeros(self, *stacks: Any) -> None:
        """Rejects -0.0, because processors differ on which of two zeros is the greater."""
        for stack in (stack for stack in stacks if stack.dtype.kind == "f"):
            self.reject_any(stack.view(np.int64) == -(2**63))

    def _clip(self, sample: Any, column: Column, low: Column, high: Column, /) -> Any:
        values, least, most = self.aligned([column, low, high])
        self.reject_negative_zeros(least, most)
        clipped = self.xp.minimum(self.xp.maximum(values, least), most)
        return self.xp.where(clipped == values, values, clipped)  # A zero keeps its sign.

    def _converted(self, sample: Any, column: Column, /, dtype: Column | None = None) -> Any:
        values, result = self.stack(column), np.asarray(sample).dtype
        if values.dtype.kind == "f" and result.kind == "i":
            self.reject_any(~(self.xp.abs(values) < SAFE))
        return values.astype(result, copy=False)

    def _not(self, sample: Any, column: Column, /) -> Any:
        return ~self.truth(column)

    def _rounded(self, sample: Any, column: Column, /, *, name: str) -> Any:
        values = self.stack(column)
        if values.dtype.kind == "f":
            self.reject_any(~(self.xp.abs(values) < SAFE))
            values = getattr(self.xp, name)(values)
        return values.astype(np.int64, copy=False)

    def _reduce(
        self, sample: Any, column: Column, /, axis: Column | None = None, *, name: str
    ) -> Any:
        stack, along = self._along(self.stack(column), axis)
        if stack.dtype.kind == "f" and name in ("min", "max", "argmin", "argmax"):
            self.reject_any(self.xp.isnan(stack))  # CuPy's reductions differ on NaN.
        if name in ("std", "var"):
            stack = stack.astype(float, copy=False)
        if name in ("min", "max"):
            self.reject_negative_zeros(stack)
        return getattr(self.xp, name)(stack, axis=along)

    def _norm(self, sample: Any, column: Column, /, *, axis: Column | None = None) -> Any:
        squares = self.xp.square(self.stack(column).astype(float, copy=False))
        squares, along = self._along(squares, axis)
        return self.xp.sqrt(squares.sum(axis=along))

    def _along(self, stack: Any, axis: Column | None) -> tuple[Any, int]:
        along = None if axis is None else known(axis)
        if along is None:
            return stack.reshape(len(stack), -1), 1
        fall_back_if(type(along) is not int or stack.ndim == 1)
        return stack, along % (stack.ndim - 1) + 1

    def _dot(self, sample: Any, left: Column, right: Column, /) -> Any:
        """Computes a dot product with a multiplication and a sum, so that it needs no cuBLAS."""
        a, b = self.stack(left), self.stack(right)
        fall_back_if(a.ndim not in (2, 3) or b.ndim not in (2, 3))
        along = a.ndim - 1
        stacks = [a[..., None] if b.ndim == 3 else a, b[:, None] if a.ndim == 3 else b]
        return operator.mul(*limited(stacks)).sum(axis=along)

    def _item(self, sample: Any, column: Column, index: Column, /) -> Any:
        stack = self.stack(column)
        if isinstance(index, ConstantColumn):
            parts = index.value if type(index.value) is tuple else (index.value,)
            fall_back_if(not all(type(part) in (int, slice, type(None)) for part in parts))
            return stack[(slice(None), *parts)]
        # A list's items may be of several types, and the stack has one.
        is_array = isinstance(column, ArrayColumn) or isinstance(known(column), np.ndarray)
        fall_back_if(not is_array and len({_type_of(item) for item in known(column)}) > 1)
        fall_back_if(not is_array and not isinstance(known(column)[0], (*_NUMBERS, np.ndarray)))
        at, length = self.stack(index), stack.shape[1]
        fall_back_if(at.ndim > 1 or at.dtype.kind != "i")
        self._reject((at >= length) | (at < -length))
        if isinstance(column, ConstantColumn):
            return stack[0].take(at % length, axis=0)
        return stack[self.xp.arange(len(at)), at % length]


KERNELS: dict[Any, Callable[..., Any]] = {
    **{f: partial(ArrayKernels._elementwise, name=name) for f, name in ELEMENTWISE.items()},
    **{f: partial(ArrayKernels._rounded, name=name) for f, name in ROUNDINGS.items()},
    **{Method(name): partial(ArrayKernels._reduce, name=name) for name in _REDUCTIONS},
    **{getattr(np, name): partial(ArrayKernels._reduce, name=name) for name in _REDUCTIONS},
    **dict.fromkeys((np.dot, np.matmul, operator.matmul, Method("dot")), ArrayKernels._dot),
    **dict.fromkeys((float, np.array, np.asarray, Method("astype")), ArrayKernels._converted),
    math.trunc: partial(ArrayKernels._rounded, name="trunc"),
    bool: lambda self, sample, column, /: self.truth(column),
    np.clip: ArrayKernels._clip,
    np.linalg.norm: ArrayKernels._norm,
    operator.not_: ArrayKernels._not,
    operator.getitem: ArrayKernels._item,
}


def _part(function: Any, operands: Sequence[Column]) -> Column | None:
    """Takes rows apart, or tells their shape. That reads no array, so the CPU's kernels do it."""
    whole = operands[0]
    picks = function in (len, primitives.unpack, operator.getitem) or type(function) is Attribute
    if picks and isinstance(whole, TupleColumn | RecordColumn):
        if (part := vectorised(function, operands, ())) is None:
            raise Fallback
        if whole.cls is not list or type(getattr(operands[-1], "value", None)) is not slice:
            return part
        fall_back_if(not part.children)
        return TupleColumn(part.children, list)
    if function is len or function in (Attribute("shape"), Attribute("size"), Attribute("ndim")):
        return ConstantColumn(_sample_result(function, operands, ()), len(whole))
    return None


def _sample_result(function: Any, operands: Sequence[Column], keywords: tuple[str, ...]) -> Any:
    values = list(map(_sample, operands))
    if function is operator.getitem and isinstance(operands[1], NumberColumn | ArrayColumn):
        values[1] = values[1] * 0
    try:
        result = primitives.call(function, keywords, *values)
    except Exception:
        raise Fallback from None
    fall_back_if(not isinstance(function, Attribute) and type(result) in (tuple, list))
    return result


def _sample(column: Column) -> Any:
    if isinstance(column, TupleColumn):
        return (list if column.cls is list else tuple)(map(_sample, column.fields))
    if isinstance(column, NumberColumn | ArrayColumn):
        ones = np.ones(column.data.shape[1:], column.data.dtype)
        return ones.item() if isinstance(column, NumberColumn) else ones[()]
    return known(column)


def known(column: Column) -> Any:
    if not isinstance(column, ConstantColumn):
        raise Fallback
    return column.value


def _is_pythons(value: Any) -> bool:
    return type(value) in _NUMBERS


def _type_of(value: Any) -> object:
    return type(value), getattr(value, "dtype", None)


def _class_of(column: Column) -> type[NumberColumn | ArrayColumn]:
    if isinstance(column, NumberColumn | ArrayColumn):
        return type(column)
    value = known(column)
    fall_back_if(not _is_pythons(value) and not isinstance(value, np.ndarray | np.generic))
    return NumberColumn if _is_pythons(value) else ArrayColumn


def limited(stacks: list[Any]) -> list[Any]:
    if broadcast_size(stacks) > _MAX_ELEMENTS:
        raise TooLarge
    return stacks
