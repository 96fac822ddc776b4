"""NumPy's functions that join, order, choose and convert the arrays of each row, on a device.

As in `arrays`, `sample` is the real function's result for a made-up row.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...columnar.column import Column, TupleColumn
from ...columnar.guards import Fallback, fall_back_if
from ...compiler.primitives import Attribute, Method
from . import arrays
from .arrays import ArrayKernels, known, limited

# Up to here a power of ten is exact as a float.
_MAX_DECIMALS = 15


def _vectors(on: ArrayKernels, column: Column, sample: Any = None) -> Any:
    """Returns a vector for every row, of the sample's type if there is one."""
    stack = on.stack(column)
    fall_back_if(stack.ndim > 2 or not stack.size)
    stack = stack.reshape(len(stack), -1)
    stack = stack if sample is None else stack.astype(sample.dtype, copy=False)
    return limited([on.xp.broadcast_to(stack, (len(column), stack.shape[1]))])[0]


def _concatenate(on: ArrayKernels, sample: Any, parts: Column, /) -> Any:
    if not isinstance(parts, TupleColumn):
        raise Fallback
    return on.xp.concatenate([_vectors(on, part, sample) for part in parts.fields], axis=1)


def _append(on: ArrayKernels, sample: Any, first: Column, second: Column, /) -> Any:
    return _concatenate(on, sample, TupleColumn([first, second]))


def _insert(on: ArrayKernels, sample: Any, column: Column, index: Column, value: Column, /) -> Any:
    at, stack = known(index), _vectors(on, column)
    fall_back_if(type(at) is not int or type(known(value)) not in (int, float))
    # The real function converts the value.
    inserted = on.xp.full((len(stack), 1), sample[at - (at < 0)].item(), sample.dtype)
    return on.xp.concatenate([stack[:, :at], inserted, stack[:, at:]], axis=1)


def _outer(on: ArrayKernels, sample: Any, left: Column, right: Column, /) -> Any:
    a, b = _vectors(on, left, sample), _vectors(on, right, sample)
    return on.xp.multiply(*limited([a[:, :, None], b[:, None]]))


def _where(
    on: ArrayKernels, sample: Any, test: Column, if_true: Column, if_false: Column, /
) -> Any:
    fall_back_if(not sample.ndim)  # The result would be an array of no dimensions, not a number.
    mask, *choices = on.aligned([test, if_true, if_false])
    return on.xp.where(mask != 0, *(each.astype(sample.dtype, copy=False) for each in choices))


def _sortable(on: ArrayKernels, column: Column) -> Any:
    stack = _vectors(on, column)
    fall_back_if(stack.dtype.kind == "b")
    if stack.dtype.kind == "f":
        on.reject_any(on.xp.isnan(stack))
        on.reject_negative_zeros(stack)
    return on.xp.ascontiguousarray(stack)


def _sort(on: ArrayKernels, sample: Any, column: Column, /) -> Any:
    return on.xp.sort(_sortable(on, column), axis=1)


def _argsort(on: ArrayKernels, sample: Any, column: Column, /) -> Any:
    stack = _sortable(on, column)
    if stack.shape[1] > 1:  # NumPy's sort is not stable, so only it knows the order of ties.
        ordered = on.xp.sort(stack, axis=1)
        on.reject_any(ordered[:, 1:] == ordered[:, :-1])
    return on.xp.argsort(stack, axis=1)


def _median(on: ArrayKernels, sample: Any, column: Column, /) -> Any:
    ordered = _sort(on, sample, column).astype(float, copy=False)
    middle, is_odd = divmod(ordered.shape[1], 2)
    return ordered[:, middle] if is_odd else (ordered[:, middle - 1] + ordered[:, middle]) / 2


def _cumsum(on: ArrayKernels, sample: Any, column: Column, /) -> Any:
    stack = _vectors(on, column, sample)
    on.reject_negative_zeros(stack)  # A parallel scan may add them to a positive zero.
    return on.xp.cumsum(stack, axis=1)


def _round(on: ArrayKernels, sample: Any, column: Column, /, decimals: Column | None = None) -> Any:
    """Takes NumPy's own steps, as CuPy's `around` takes others."""
    stack, digits = on.stack(column), 0 if decimals is None else known(decimals)
    fall_back_if(stack.dtype.kind != "f" or type(digits) is not int)
    fall_back_if(not 0 <= digits <= _MAX_DECIMALS)
    return on.xp.rint(stack * 10.0**digits) / 10.0**digits


def _round_number(on: ArrayKernels, sample: Any, column: Column, /, *digits: Column) -> Any:
    if not digits:
        return arrays.KERNELS[round](on, sample, column)
    rounded = _round(on, sample, column, *digits)
    if type(sample) is float:
        # Python rounds the exact value. Away from a tie, the error of scaling cannot matter.
        scaled = on.stack(column) * 10.0 ** known(digits[0])
        is_clear = on.xp.abs(scaled - on.xp.rint(scaled)) < 0.499
        on.reject_any(~(is_clear & (on.xp.abs(scaled) < 1e12)))
    return rounded


def _copy(on: ArrayKernels, sample: Any, column: Column, /) -> Any:
    return on.stack(column)


def _flatten(on: ArrayKernels, sample: Any, column: Column, /) -> Any:
    return on.stack(column).reshape(len(column), -1)


def _transposed(on: ArrayKernels, sample: Any, column: Column, /) -> Any:
    stack = on.stack(column)
    return stack.transpose(0, *range(stack.ndim - 1, 0, -1))


def _filled(value: int, on: ArrayKernels, sample: Any, column: Column, /) -> Any:
    fall_back_if(not sample.ndim)
    return on.xp.full((len(column), *sample.shape), value, sample.dtype)


KERNELS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys((np.concatenate, np.hstack), _concatenate),
    **dict.fromkeys((np.argsort, Method("argsort")), _argsort),
    **dict.fromkeys((np.cumsum, Method("cumsum")), _cumsum),
    **dict.fromkeys((np.round, np.around, Method("round")), _round),
    np.append: _append,
    np.insert: _insert,
    np.outer: _outer,
    np.where: _where,
    np.sort: _sort,
    np.median: _median,
    np.zeros_like: partial(_filled, 0),
    np.ones_like: partial(_filled, 1),
    round: _round_number,
    Method("copy"): _copy,
    Method("flatten"): _flatten,
    Attribute("T"): _transposed,
}
