"""Recognises work on which a GPU gives the same bits as the CPU. `device=auto` sends no other."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from ..compiler import primitives
from ..compiler.passes import reducers
from ..compiler.primitives import Method

INEXACT = "a GPU could give other last digits, which only device='gpu' allows"

# A library function's result that is this close to a whole number may be on the other side of it on
# the CPU. Above the limit, too many results are that close by chance.
LAST_DIGITS, LARGEST_WHOLE = 1e-15, 2.0**20

_IN_NUMPY = """abs add argmax argmin array asarray ceil clip divide floor isfinite isnan max maximum
    min minimum multiply negative sign sqrt square subtract all any append argsort around
    concatenate hstack insert isinf median ones_like outer round sort where zeros_like"""
_IN_MATH = "ceil copysign fabs floor isfinite isinf isnan prod sqrt trunc"
_IN_OPERATOR = """add and_ contains eq floordiv ge getitem gt invert le lshift lt mod mul ne neg
    not_ or_ pos rshift sub truediv xor"""
_METHODS = "all any argmax argmin argsort astype flatten max min round"
# IEEE 754 fixes the result of each of these, and Python the order of its own sums. Powers,
# logarithms and the like depend on the maths library, and NumPy's sums, means and dot products on
# the order of adding.
_EXACT = frozenset(
    {
        *(getattr(np, name) for name in _IN_NUMPY.split()),
        *(getattr(math, name) for name in _IN_MATH.split()),
        *(getattr(operator, name) for name in _IN_OPERATOR.split()),
        *map(Method, _METHODS.split()),
        *(abs, all, any, bool, divmod, float, int, max, min, range, round, sorted, sum),
        *(primitives.check_total_order, primitives.position_of_best, primitives.sort_by),
    }
)


def is_exact_function(function: Any) -> bool:
    return primitives.out_of_place(function) in _EXACT


def is_exact_rule(rule: reducers.Rule | None) -> bool:
    """No sum is exact: even a batch of ints may be added to a total that is a float by then."""
    if isinstance(rule, reducers.Fields):
        return all(map(is_exact_rule, rule.rules))
    if isinstance(rule, reducers.Elementwise):
        return is_exact_rule(rule.reducer.rule)
    return not isinstance(rule, reducers.Add)
