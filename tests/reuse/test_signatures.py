"""Rows have the same signature only if no function could tell them apart."""

import math
import random
from collections import namedtuple
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pytest

from minispark import Row
from minispark.columnar.column import ConstantColumn
from minispark.columnar.convert import from_rows
from minispark.columnar.guards import Fallback
from minispark.executor.incremental.signatures import signatures_of

Point, Size = namedtuple("Point", "x y"), namedtuple("Size", "x y")
ATOMS = [
    *(None, 0, 1, -1, 2**70, 0.0, -0.0, 1.0, True, False, Decimal("1"), Decimal("1.0")),
    *(
        "",
        "\0",
        "a",
        "a\0",
        "é",
        "a" * 8,
        "a" * 9,
        "a" * 128,
        "a" * 129,
        "a" * 128 + "b",
        b"",
        b"a",
    ),
    *(date(1970, 1, 1), datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC), timedelta(0)),
    *(np.int64(1), np.float64(1)),
]


def random_row(rng, depth):
    if not depth or rng.random() < 0.3:
        return rng.choice(ATOMS)
    x, y = items = [random_row(rng, depth - 1) for _ in range(2)]
    shapes = [(x, y), (x,), (), items, [x], [], Point(x, y), Size(x, y), {"x": x, "y": y}]
    return rng.choice([*shapes, {"y": y, "x": x}])


def signatures(rows):
    return list(
        zip(*signatures_of(rows, None if isinstance(rows, list) else rows, 0).tolist(), strict=True)
    )


@pytest.mark.parametrize("seed", range(5))
def test_rows_that_differ_have_different_signatures(seed):
    rng, seen = random.Random(seed), {}
    for _ in range(400):
        rows = [random_row(rng, 2) for _ in range(rng.randint(1, 6))]
        try:
            found = signatures(from_rows(rows, copied=[]))
        except Fallback:
            continue
        for signature, row in zip(found, rows, strict=True):
            assert seen.setdefault(signature, repr(row)) == repr(row)
    assert len(seen) > 400


def test_a_signature_does_not_depend_on_the_other_rows():
    rows = [(atom, [atom, "b"], Row(a=atom)) for atom in ATOMS[:10] + ATOMS[12:23]]
    alone = [signatures(from_rows([row, (0, [], Row(a=0))]))[0] for row in rows]
    assert signatures(from_rows(rows)) == alone
    assert len(set(alone)) == len(rows)


def test_an_object_that_may_hide_its_state_has_no_signature():
    with pytest.raises(Fallback):
        signatures([{"generator": random.Random(0)}])


@pytest.mark.parametrize("rows", [[{"twice": [math.nan] * 2}], ConstantColumn((math.nan,) * 2, 1)])
def test_objects_with_a_nan_match_nothing(rows):
    assert signatures(rows) != signatures(rows)


def test_a_nan_does_not_affect_the_other_rows():
    rows = [{"a": 1.5}, {"a": math.nan}, {"a": 2.5}]
    assert [a == b for a, b in zip(signatures(rows), signatures(rows), strict=True)] == [1, 0, 1]
