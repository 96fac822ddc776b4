"""Chooses the kernel for a call on a device, and lists the functions that have one."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from ...columnar.column import ArrayColumn, Column, ConstantColumn, NumberColumn, TupleColumn
from ...columnar.guards import Fallback, Mutation
from ...compiler import primitives
from ...compiler.primitives import Changed, Method
from ...compiler.vector.kernels.dispatch import vectorised
from . import array_shapes, arrays, builtins, containers
from .arrays import ArrayKernels

# These read no array, so the CPU's kernels do them.
_ON_RECORDS = frozenset(
    {Changed("__setattr__"), primitives.check_class, primitives.unpack_keywords, Method("_replace")}
)
MOVES = frozenset(
    {
        *(*_ON_RECORDS, *containers.FUNCTIONS, Method("tolist"), primitives.check_hashable),
        *(primitives.make_tuple, primitives.make_dict, primitives.unpack, len, slice),
    }
)
"""The functions that compute nothing."""
FUNCTIONS = frozenset({*arrays.KERNELS, *array_shapes.KERNELS, *builtins.KERNELS, *MOVES})


def apply(
    on: ArrayKernels, function: Any, operands: Sequence[Column], keywords: tuple[str, ...]
) -> Column:
    """Raises Fallback if no kernel takes these operands."""
    if all(isinstance(operand, ConstantColumn) for operand in operands):
        return on.apply(function, operands, keywords)
    first = operands[0]
    if function in _ON_RECORDS:
        return _by_the_cpus_kernel(function, operands, keywords)
    if kernel := builtins.KERNELS.get(function):
        try:
            return primitives.call(kernel, keywords, on, *operands)
        except TypeError:  # The call has, for example, a keyword that the kernel does not take.
            raise Fallback from None
    if containers.takes(function, operands):
        return containers.apply(function, operands, keywords, on.items)
    if function is primitives.unpack and isinstance(first, ArrayColumn):
        operands = [TupleColumn(on.items(first)), *operands[1:]]
    if function == Method("tolist") and isinstance(first, ArrayColumn) and first.data.ndim == 2:
        return TupleColumn(
            [NumberColumn(first.data[:, at]) for at in range(len(on.items(first)))], list
        )
    is_lookup = function is operator.getitem and isinstance(first, TupleColumn)
    if is_lookup and isinstance(operands[1], NumberColumn | ArrayColumn):
        return on.pick(first.children, operands[1])
    return on.apply(function, operands, keywords, array_shapes.KERNELS.get(function))


def _by_the_cpus_kernel(
    function: Any, operands: Sequence[Column], keywords: tuple[str, ...]
) -> Column:
    try:
        result = vectorised(function, operands, keywords)
    except Mutation:
        raise Fallback from None
    if result is None:
        raise Fallback
    return result
