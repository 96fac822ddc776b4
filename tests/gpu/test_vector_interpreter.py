"""The array operators against the Python lane, through the CuPy layer, on a strict stand-in."""

import math
import os
import random
import sys

import numpy as np
import pretend_cupy
import pytest
from gpu_cases import (
    POINTS,
    VECTOR_CASES,
    VECTOR_GRAMMAR,
    WIDER_GRAMMAR,
    Case,
    check,
    no_kernel,
    random_case,
    random_totals,
    stays_on_device,
)
from programs import Visit

from minispark.gpu import backend as backends
from minispark.gpu import pipeline

SEEDS = range(int(os.environ.get("FUZZ_SEEDS", 3)))


@pytest.fixture
def backend(monkeypatch):
    monkeypatch.setattr(pipeline, "FusedKernel", no_kernel)
    for name, module in pretend_cupy.MODULES.items():
        monkeypatch.setitem(sys.modules, name, module)
    return backends.CupyBackend(0)


@pytest.mark.parametrize("name", VECTOR_CASES)
def test_cases(backend, name):
    check(backend, VECTOR_CASES[name])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("grammar", [VECTOR_GRAMMAR, WIDER_GRAMMAR], ids=["basic", "wider"])
def test_random_functions(backend, seed, grammar):
    rng = random.Random(seed)
    least = 100 if grammar is VECTOR_GRAMMAR else 80
    cases = (random_case(rng, grammar) for _ in range(200))
    assert sum(stays_on_device(backend, case, source) for source, case in cases) > least


@pytest.mark.parametrize("seed", SEEDS)
def test_random_totals(backend, seed):
    rng = random.Random(seed)
    assert all(stays_on_device(backend, random_totals(rng)) for _ in range(150))


def in_place(point):
    point += 1
    return point


@pytest.mark.parametrize(
    "function",
    [
        in_place,
        lambda p: math.sqrt(p[0]),
        lambda p: 1 // int(p[0]),
        lambda p: p[int(p[0] * 9)],
        lambda p: p[0] if p[0] > 0 else 0.0,
        lambda p: [p[0], p[1]],
        lambda p: (p[0], p[1]) * int(p[0] > 0),
        lambda p: (p * 0 + 1).argsort(),
        lambda p: sorted([p[0], math.nan, p[1]])[0],
        lambda p: round(float(p[0]) * 0 + 2.675, 2),
        lambda p: tuple(x for x in p if x > 0),
        lambda p: p if p > 0 else -p,
        lambda p: POINTS[0],
        lambda p: math.log(abs(p[0]), 2),
        lambda p: math.hypot(p[0], p[1], p[2]),
        lambda p: np.array([p[0] * 1e300], dtype=int),
        lambda p: int(np.log2(p[0] * 0 + 8)),
        lambda p: int((p[0] * 0 + 27) ** (1 / 3)),
        lambda p: (p * 0).max(),
        lambda p: np.minimum(p * 0, 0.0),
        lambda p: Visit(p[0], p[1])[0],
    ],
)
def test_what_python_would_do_otherwise_is_left_to_it(backend, function):
    assert not stays_on_device(backend, Case(POINTS, [function]))


def test_dataclasses_and_lists_are_taken_apart_on_the_device(backend):
    case = Case(POINTS, [lambda p: Visit(p[0], p).b * np.array([p[0], p[1], p[2]][1:]).max()])
    assert stays_on_device(backend, case)


def test_powers_and_logarithms_stay_on_the_device(backend):
    def function(p):
        return p**3, abs(p) ** 0.5, abs(p) ** 1.7, np.log2(abs(p)), round(p[0] * 9) ** 3, p**0.0

    check(backend, Case(POINTS, [function]))


def test_a_fallback_counts_only_for_the_rows_that_reach_it(backend):
    check(backend, Case(POINTS, [lambda p: math.sqrt(p[0]) if p[0] > 0 else -1.0]))


@pytest.mark.parametrize(
    "array", [np.arange(600_000.0).reshape(-1, 3).T, np.zeros((0, 2)), np.array([True, False])]
)
def test_transfers(backend, array):
    with backend.in_use():
        back = backend.download(backend.upload(array))
    assert (type(back), back.dtype) == (np.ndarray, array.dtype)
    assert np.array_equal(back, array)
