# ruff: noqa: E501
"""Stages that a GPU must take, and the comparison with the Python lane."""

import copy
import functools
import heapq
import itertools
import math
import random
import warnings
from collections import namedtuple
from operator import add, and_, mul, or_, xor
from typing import Any, NamedTuple

import numpy as np
from programs import ODD_FLOATS, ODD_INTS, same

from minispark.columnar.convert import from_rows
from minispark.columnar.guards import Fallback
from minispark.compiler.jit.codegen import Unsupported
from minispark.compiler.planner import select
from minispark.executor.interpreter import fuse
from minispark.gpu import pipeline
from minispark.gpu.backend import moved
from minispark.gpu.operators.aggregate import partial_aggregate_for
from minispark.gpu.placement import section_of
from minispark.plan import actions
from minispark.plan.operators import Aggregate
from minispark.plan.steps import Combiner, Kind, Step
from minispark.serialization import pack

Labelled = namedtuple("Labelled", "label features")
_rng = random.Random(0)
PAIRS = [(_rng.randint(-40, 900), _rng.uniform(-3, 3)) for _ in range(60)]
POINTS = list(np.random.default_rng(0).normal(size=(60, 3)))
CENTRES = np.array([[0.0, 1.0, 2.0], [1.0, -1.0, 0.5], [-1.0, 0.0, 0.0]])
LISTED_CENTRES = list(CENTRES)
W, TABLE = np.array([0.5, -2.0]), [0.5, -1.25, 3.0]


class Case(NamedTuple):
    rows: list
    steps: list
    """Functions to map with, or (kind, function)."""
    end: Any = None
    """A combining function, "sum" or "count"."""
    is_keyed: bool = False


def collatz(row):
    n, steps = abs(row[0]) + 1, 0
    while n != 1 and steps < 20:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps, n


def series(row):
    total = 0
    for weight in TABLE:
        total += weight * math.log(row[1] + 4) + TABLE[row[0] % 3] ** 2
    return total


def closest(point):
    best, least = 0, float("inf")
    for index in range(len(LISTED_CENTRES)):
        distance = np.sum((point - LISTED_CENTRES[index]) ** 2)
        if distance < least:
            best, least = index, distance
    return best, (point, 1)


def first_within(point):
    for index, centre in enumerate(CENTRES):
        if np.linalg.norm(point - centre) < 1.5:
            return index
    return -1


def library(row):
    x = row[1] / 4
    inverses = math.acos(x), math.asin(x), math.atan(x), math.atan2(x, 2), math.hypot(x, 1)
    logs = (
        math.log(x + 2),
        math.log10(x + 2),
        math.log2(x + 2),
        math.exp(x),
        math.sqrt(math.fabs(x)),
    )
    return (
        inverses,
        logs,
        math.sin(x),
        math.cos(x),
        math.tan(x),
        math.sinh(x),
        math.cosh(x),
        math.tanh(x),
    )


class Vector:
    def __init__(self, x, y):
        self.x, self.y = x, y

    def norm(self):
        return math.sqrt(self.x * self.x + self.y * self.y)

    @property
    def half(self):
        return self.x / 2


def own_objects(row):
    vector, items, named = Vector(*row), [row[1], 0.0, 1.0], {"a": row[0], "b": row[1]}
    if row[0] % 2:
        vector.y, items[1] = -row[1] * 3, row[1] * 2
    items.append(items[1] + 1)
    items.reverse()
    named["a"] += 1
    first, *rest = items
    return vector.norm() + vector.half, first - rest[row[0] % 3], named["a"] * named["b"]


def spread(row):
    yield row[1]
    yield from (0.25, row[1] * -2)


def item_by_item(a, b):
    return tuple(x + y for x, y in zip(a, b))  # noqa: B905


def no_kernel(*arguments):
    """Takes the place of `FusedKernel`, so that the array operators get plain numbers too."""
    raise Unsupported


def both(a, b):
    return a[0] + b[0], a[1] + b[1]


KERNEL_CASES = {
    "integers": Case(PAIRS, [lambda r: (r[0] * 3 - 1, r[0] // -7, r[0] % -7, r[0] ** 3, -r[0] << 2 ^ r[0] >> 1, abs(r[0]) & 5 | 8, r[0] / 3)]),
    "floats": Case(PAIRS, [lambda r: (r[1] // 0.3, r[1] % -0.3, r[1] ** 3, abs(r[1]) ** 0.5, int(r[1]), round(r[1]), math.floor(r[1]), math.ceil(r[1]), min(r[1], 0.0), not r[1] > 0)]),
    "library": Case(PAIRS, [library]),
    "fused": Case(PAIRS, [(Kind.FILTER, lambda r: r[0] % 3), (Kind.MAP_VALUES, lambda x: x * x + 1), (Kind.KEY_BY, lambda r: r[1] > 2)]),
    "loops": Case(PAIRS, [lambda r: (collatz(r), series(r))]),
    "ints among floats": Case(PAIRS, [lambda r: (r[1] if r[1] > 0 else r[0]) ** 2, (Kind.FILTER, lambda x: x > 1)]),
    "sum": Case(PAIRS, [(Kind.FILTER, lambda r: r[1] > 0), series], "sum"),
    "count": Case(PAIRS, [(Kind.FILTER, lambda r: r[0] % 2 == 0)], "count"),
    "reduce": Case(PAIRS, [lambda r: (r[0], r[0], r[1], r[1])], lambda a, b: (min(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), max(a[3], b[3]))),
    "keyed reduce": Case(PAIRS, [lambda r: (r[0] % 7 - 3, (r[1], 1))], both, is_keyed=True),
    "item by item": Case(PAIRS, [lambda r: (r[0] % 7, (r[1], 1, r[0]))], item_by_item, is_keyed=True),
    "keys that atomics cannot take": Case(PAIRS, [lambda r: ((r[0] % 2, r[1] // 2), r[0])], max, is_keyed=True),
}  # fmt: skip
VECTOR_CASES = {
    "k-means": Case(POINTS, [lambda p: (int(np.argmin(((CENTRES - p) ** 2).sum(axis=1))), (p, 1))], both, is_keyed=True),
    "k-means by a loop": Case(POINTS, [closest], both, is_keyed=True),
    "k-means by a list": Case(POINTS, [lambda p: (np.argmin([np.linalg.norm(p - c) for c in CENTRES]), p)], add, is_keyed=True),
    "gradient": Case(POINTS, [lambda r: (1 / (1 + np.exp(-r[0] * W.dot(r[1:]))) - 1) * r[0] * r[1:]], add),
    "named fields": Case([Labelled(float(p[0] > 0), p[1:]) for p in POINTS], [lambda r: (1 / (1 + math.exp(-(W @ r.features))) - r.label) * r.features], add),
    "accuracy": Case(POINTS, [(Kind.FILTER, lambda r: r[0] * W.dot(r[1:]) > 0)], "count"),
    "cost": Case(POINTS, [lambda p: ((CENTRES - p) ** 2).sum(axis=1).min()], "sum"),
    "early return": Case(POINTS, [(Kind.KEY_BY, first_within)]),
    "products": Case(POINTS, [lambda p: (CENTRES @ p, p @ CENTRES, np.dot(CENTRES * p, CENTRES), np.clip(p, -1, 1).mean())]),
    "indexes": Case(POINTS, [lambda p: (CENTRES[p.argmax()] - p, p[np.argmin(p)], TABLE[int(p[0] > 0)], p[::-1], len(p))]),
    "arrays from numbers": Case(PAIRS, [lambda r: np.array([r[0], r[1], 1]), (Kind.FILTER, lambda v: v[1] > 0)]),
    "farthest of each key": Case(POINTS, [lambda p: (int(p[0] > 0), (round(p[1]), p))], lambda a, b: a if a[0] >= b[0] else b, is_keyed=True),
    "last nearest": Case(POINTS, [lambda p: (round(p[1]), p)], lambda a, b: a if a[0] < b[0] else b),
    "own objects": Case(PAIRS, [own_objects]),
    "instances between steps": Case(PAIRS, [lambda r: Vector(*r), (Kind.FILTER, lambda v: v.y > 0), lambda v: v.norm()]),
    "generators": Case(PAIRS, [lambda r: (max(spread(r)), sum(spread(r)), sum(map(mul, spread(r), TABLE)), any(r[1] > t for t in TABLE), all(spread(r)))]),
    "iterators": Case(PAIRS, [lambda r: (functools.reduce(mul, spread(r)), min(itertools.islice(spread(r), 2)), tuple(b - a for a, b in itertools.pairwise(spread(r))), max(a * b for a, b in itertools.combinations(spread(r), 2)))]),
    "orders": Case(PAIRS, [lambda r: (tuple(sorted(spread(r))), heapq.nlargest(2, spread(r), key=abs)[1], min(TABLE, key=lambda t: abs(t - r[1])), max(spread(r), key=abs), max(r[1], 0.0, -r[1]))]),
    "more numbers": Case(PAIRS, [lambda r: (round(r[1], 2), divmod(r[0], -7), math.prod(r), math.trunc(r[1]), +r[0], r[0] % 5 in (1, 3), copy.copy(r) + (r[0],) * 2)]),
    "statistics of arrays": Case(POINTS, [lambda p: (p.std(), np.var(p), p.prod(), p.cumsum())]),
    "joined arrays": Case(POINTS, [lambda p: (np.concatenate([p, W]), np.hstack((1, p)), np.append(p, p[0]), np.insert(p, -1, 1), np.outer(p, W).T, np.outer(W, p).flatten(), np.ones_like(p))]),
    "ordered arrays": Case(POINTS, [lambda p: (np.sort(p), p.argsort(), np.median(p), np.median(p[1:]), np.where(p > 0, p, 0), (p > 0).all(), np.any(p > 1))]),
    "converted arrays": Case(POINTS, [lambda p: (np.round(p, 2), (p * 9).astype(int), p.copy(), tuple(p), sum(p), p.tolist()[1], round(p[0], 1))]),
    "arrays item by item": Case(POINTS, [lambda p: (int(p[0] > 0), (p, 1))], item_by_item, is_keyed=True),
    "bits": Case(PAIRS, [lambda r: (r[0] % 7, r[0] - 400)], xor, is_keyed=True),
    "first and last": Case(POINTS, [lambda p: (p[0] > 0, (p, p))], lambda a, b: (a[0], b[1]), is_keyed=True),
}  # fmt: skip


def steps_of(case):
    pairs = (step if isinstance(step, tuple) else (Kind.MAP, step) for step in case.steps)
    return [Step(kind, function, "here") for kind, function in pairs]


def reader_of(case):
    if not callable(case.end):
        return {"sum": actions.Sum(), "count": actions.Count(), None: None}[case.end]
    combiner = Combiner(case.end, case.end)
    return Aggregate(pack(combiner)) if case.is_keyed else actions.Fold(combiner)


def finished(case, rows):
    """What the stage's reader makes of the rows."""
    if case.is_keyed:
        totals = {}
        for key, value in rows:
            totals[key] = case.end(totals[key], value) if key in totals else value
        return list(totals.items())
    if callable(case.end):
        return functools.reduce(case.end, rows) if rows else None
    return {"sum": sum, "count": len, None: list}[case.end](rows)


def on_device(backend, case):
    """The rows that come back. Raises Fallback."""
    steps, aggregate = select(steps_of(case)), partial_aggregate_for(reader_of(case))
    with backend.in_use():
        return pipeline.compute(
            steps, aggregate, backend, moved(from_rows(case.rows), backend.upload)
        ).rows()


def tolerance(case):
    """Zero for all that `device=auto` would send. `device=gpu` allows other last digits."""
    work = select(steps_of(case)), reader_of(case)
    return 0 if section_of(*work, only_exact=True) == section_of(*work) else 1e-12


def check(backend, case):
    section = section_of(select(steps_of(case)), reader_of(case))
    assert (section.start, section.stop) == (0, len(case.steps))
    rows, expected = on_device(backend, case), finished(case, list(fuse(steps_of(case))(case.rows)))
    got = finished(case, rows)
    assert same(got, expected, tolerance(case)), f"{got}\nis not\n{expected}"
    if case.end not in (None, "count"):
        assert len(rows) == (len(expected) if case.is_keyed else 1), "the CPU was left to fold"


def stays_on_device(backend, case, label=""):
    """The device may fall back, but whatever it gives must be Python's answer."""
    with warnings.catch_warnings(action="ignore"):
        try:
            rows = on_device(backend, case)
        except Fallback:
            return False
        try:
            expected = finished(case, list(fuse(steps_of(case))(case.rows)))
        except Exception as error:
            expected = error
        try:
            got = finished(case, rows)
        except TypeError as error:  # The device has left the fold, and its error, to the CPU.
            return type(expected) is TypeError and str(error) == str(expected)
    assert same(got, expected, tolerance(case)), (
        f"{label}\non {case.rows}\ngave {got}\nnot {expected!r}"
    )
    return True


_SCALARS = {
    "i": ["({i} + {i})", "({i} - {i})", "({i} * {i})", "({i} // {i})", "({i} % {i})", "(-{i})", "abs({i})", "({i} ** 2)", "({i} ** j)", "({i} & {i})", "int({f})", "round({f})", "math.floor({f})", "min({i}, {i})", "({i} if {b} else {i})", "({b} + {b})", "({i} or {i})"],
    "f": ["({f} + {f})", "({f} * {i})", "({i} / {i})", "({f} / {f})", "({f} ** 2)", "({f} ** 0.5)", "float({i})", "(-{f})", "abs({f})", "math.sqrt({f})", "math.log({f})", "max({f}, {f})", "({f} if {b} else {f})", "TABLE[{i}]"],
    "b": ["({i} < {i})", "({i} == {f})", "({f} >= {f})", "(not {i})", "({b} and {b})", "({b} | {b})", "bool({f})"],
}  # fmt: skip
KERNEL_GRAMMAR = _SCALARS | {"f": [*_SCALARS["f"], "({f} % {f})", "({f} // {f})", "({f} if {b} else {i})", "({f} ** j)"]}  # fmt: skip
VECTOR_GRAMMAR = {
    "i": [*_SCALARS["i"], "np.argmin({v})", "int({v}.argmax())", "({v} > 0).sum()", "len({v})", "(~{b})"],
    "f": [*_SCALARS["f"], "{v}[1]", "{v}[{i}]", "{v}.max()", "np.sqrt({f})", "float({v}[0])", "np.maximum({f}, {i})", "np.floor({i})"],
    "b": [*_SCALARS["b"], "np.isnan({f})", "math.isinf({f})", "(({i}, {f}) < ({i}, {f}))"],
    "v": ["np.array([{f}, {i}, 1.5])", "({v} + {v})", "({v} * {f})", "({v} / {i})", "({v} ** 2)", "(CENTRES - {v})[1]", "np.abs({v})", "np.clip({v}, 0, {f})", "({v} if {b} else {v})", "CENTRES[{i}]", "np.array([{i}, j, 2])", "({v} * {b})", "({v} + ({f}, 1, 2))", "np.sign({v})"],
}  # fmt: skip
WIDER_GRAMMAR = {
    "i": [*VECTOR_GRAMMAR["i"], "sum([{i}, {b}, {i}])", "math.prod(({i}, {i}))", "divmod({i}, {i})[j]", "sorted([{i}, {i}, {i}])[1]", "min([{i}, {i}, {i}], key=abs)", "{v}.argsort()[0]", "math.trunc({f})", "[*({i}, {i}), 7][{i}]", "{v}.astype(int)[1]"],
    "f": [*VECTOR_GRAMMAR["f"], "sum([{f}, {f}, {f}])", "sum(({i}, {f}, {f}, {i}))", "sum({v})", "sum(x * {f} for x in TABLE)", "max({f}, {f}, {f})", "sorted(({f}, {f}, {f}), reverse=True)[j]", "max([{f}, {f}], key=abs)", "round({f}, 1)", "np.median({v})", "{v}.tolist()[j]", "Vector({f}, {i}).half", "list(reversed({v}))[0]"],
    "b": [*VECTOR_GRAMMAR["b"], "any([{f}, {i}])", "all(x > {f} for x in {v})", "({f} in [{f}, 0.5, {i}])", "({i} in (1, 2))", "{v}.all()", "np.any({v} > {f})"],
    "v": [*VECTOR_GRAMMAR["v"], "np.sort({v})", "np.round({v}, 1)", "np.where({v} > {f}, {v}, {i})", "np.append({v}, {i})[1:]", "np.insert({v}, -1, 2.5)[1:]", "np.hstack(({f}, {v}))[:3]", "np.outer({v}, {v}).T[1]", "np.zeros_like({v})"],
}  # fmt: skip
_LEAVES = {"i": ["i", "j", "2", "-3"], "f": ["f", "g", "0.5"], "b": ["(i > j)", "(j % 2 == 0)"], "v": ["np.array([f, g, 2.0])"]}  # fmt: skip


def _expression(rng, grammar, kind, depth):
    if not depth or rng.random() < 0.2:
        return rng.choice(_LEAVES[kind])
    first, *rest = rng.choice(grammar[kind]).split("{")
    return first + "".join(
        _expression(rng, grammar, part[0], depth - 1) + part[2:] for part in rest
    )


def random_case(rng, grammar):
    """Its source, and a map of a few rows, which may be hard ones."""
    source = f"def function(row):\n i, j, f, g = row\n return {_expression(rng, grammar, rng.choice([*grammar]), 3)}"
    scope = {"math": math, "np": np, "CENTRES": CENTRES, "TABLE": TABLE, "Vector": Vector}
    exec(source, scope)
    oddness, ints = rng.choice([0, 0, 0.2]), [n for n in ODD_INTS if -(2**63) <= n < 2**63]

    def value(usual, odd):
        return rng.choice(odd) if rng.random() < oddness else usual

    rows = [
        (value(rng.randint(-50, 99), ints), rng.randint(-1, 4), value(rng.uniform(-2, 90), ODD_FLOATS), value(rng.randint(-2, 8) / 4, ODD_FLOATS))
        for _ in range(rng.choice([1, 3]))
    ]  # fmt: skip
    return source, Case(rows, [scope["function"]])


def random_totals(rng):
    """Keys and values of every form, with ties, signed zeros and sums that overflow."""
    numbers = [
        lambda: rng.randint(-2, 2), lambda: rng.randint(-2, 2) / 2, lambda: rng.random() < 0.5,
        lambda: rng.choice([0.0, -0.0]), lambda: rng.choice([1, 2**62, -(2**63), 1 - 2**63]),
        lambda: rng.choice([1.0, math.inf, 1e308]), lambda: np.float64(rng.randint(0, 3)),
    ]  # fmt: skip
    key, first, second = rng.choices(numbers, [4, 3, 1, 1, 1, 1, 1], k=3)
    simple = [add, min, max, lambda a, b: a, lambda a, b: b, lambda a, b: b if b <= a else a]
    simple += [or_, and_, xor]
    paired = [
        both,
        min,
        max,
        lambda a, b: a if a[1] > b[1] else b,
        lambda a, b: (max(a[0], b[0]), a[1] + b[1]),
        item_by_item,
        lambda a, b: tuple(map(max, a, b)),
    ]
    function = rng.choice(simple + paired)
    value = first if function in simple and rng.random() < 0.8 else lambda: (first(), second())
    if function in paired[:1] + paired[3:] or rng.random() < 0.2 * (function in paired):
        value = lambda: (first(), second())  # noqa: E731
    is_keyed = rng.random() < 0.7
    rows = [(key(), value()) if is_keyed else value() for _ in range(rng.choice([1, 2, 12]))]
    return Case(rows, [], function, is_keyed)
