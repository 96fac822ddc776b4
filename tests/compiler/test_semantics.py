"""Jobs that a compiler could get silently wrong, and constructs that it must read."""

import operator
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pytest
from programs import Point, same

ZEROS = [0, 0]
TABLE = {0: [0], 1: [1]}
TALLIES = {0: defaultdict(int), 1: defaultdict(int)}
VECTOR = np.zeros(3)
POSITIONS = np.array([0, 1])


def extended(a, b):
    a.extend(b[:1])
    return a


def increased(a, b):
    a += 1
    return a


def marked(row):
    items = row[1]
    if row[0] % 10 == 0:
        items += ["tenth"]
    return True


def median(x):
    values = np.array([x, 900, 5])
    values.partition(1)
    return int(values[1])


def clipped(x):
    values = np.array([x, 5])
    np.clip(values, 0, 3, values)
    return values.tolist()


def visited(x):
    seen = []
    any(seen.append(i) or i >= x % 3 for i in range(5))
    return len(seen)


def grown(x):
    items = [x]
    items += (1, 2) if x % 9 else np.array([1])
    return items


def counting(x):
    while x:
        yield x
        x += 1


@dataclass(eq=False)
class Node:
    name: int


def keyed(numbers, value):
    return numbers.map(lambda x: (x % 5, value(x)))


JOBS = {
    "copy of a captured list": lambda r: keyed(r, lambda x: ZEROS[:]).reduceByKey(extended),
    "copy of a list in a table": lambda r: keyed(r, lambda x: TABLE[0][:]).reduceByKey(extended),
    "copy of part of an array": lambda r: keyed(r, lambda x: VECTOR[POSITIONS]).reduceByKey(
        increased
    ),
    "new NaNs as keys": lambda r: r.map(lambda x: (float("nan"), 1)).reduceByKey(operator.add),
    "a filter that changes its row": lambda r: r.map(lambda x: (x, [x])).filter(marked),
    "an array sorted in place": lambda r: r.map(median),
    "an array written by position": lambda r: r.map(clipped),
    "a generator that is left early": lambda r: r.map(visited),
    "an array added to a list": lambda r: r.map(grown),
    "a defaultdict in a table": lambda r: r.map(lambda x: TALLIES[x % 2][x] + len(TALLIES[0])),
    "objects equal by identity": lambda r: (
        r.map(Node).flatMap(lambda n: [n, n]).mapPartitions(lambda nodes: [len(set(nodes))])
    ),
}


@pytest.mark.parametrize("name", JOBS)
def test_the_lanes_agree(compiled, interpreted, name):
    got, expected = (JOBS[name](sc.range(500, numSlices=1)) for sc in (compiled, interpreted))
    assert same(got.collect(), expected.collect())


def test_take_stops_an_endless_generator(compiled):
    assert compiled.parallelize([0] * 99 + [1], 1).flatMap(counting).take(3) == [1, 2, 3]


def test_a_side_effect_that_only_a_handler_leads_to_keeps_its_turn(compiled):
    failures = []

    def is_number(text):
        try:
            int(text)
            return True
        except ValueError:
            return False

    def note(text):
        if not is_number(text):
            failures.append(text)
        return text

    def note_unless(is_fine, text):
        return is_fine or failures.append(text)

    def flag(text):
        is_fine = True
        try:
            int(text)
        except ValueError:
            is_fine = False
        return note_unless(is_fine, text)

    texts = compiled.parallelize(["1"] * 99 + ["x"], 1)
    for function in (note, flag):
        assert texts.map(function).map(lambda _: len(failures)).collect() == [0] * 99 + [1]
        assert b"Python lane" in texts.map(function).toDebugString()


def test_a_dataclass_with_its_own_init_is_made_by_it(compiled):
    script = {"__name__": "__main__", "dataclass": dataclass}
    exec("@dataclass\nclass Twice:\n n: int\n def __init__(self, n): self.n = 2 * n", script)
    assert compiled.range(100).map(script["Twice"]).map(lambda t: t.n).sum() == 9900


def both_ends(line):
    first, *middle, last = line.split()
    yield from middle
    if middle:
        yield from (word.upper() for word in (first, last))


def test_yield_from_and_star_unpacking_are_compiled(compiled):
    lines = [" ".join("abcde"[: 2 + i % 4]) for i in range(400)]
    before = compiled.metrics()["rows_compiled"]
    words = compiled.parallelize(lines, 1).flatMap(both_ends).collect()
    assert words == [word for line in lines for word in both_ends(line)]
    assert compiled.metrics()["rows_compiled"] - before == 400


def area(width, height=1):
    return width * height


def test_calls_with_a_star_are_compiled(compiled):
    def measure(line):
        point = Point(*map(int, line.split()))
        return area(*point), area(point.a, *point[1:]), Point._make(line.split())

    lines = [f"{i} {i % 7}" for i in range(400)]
    before = compiled.metrics()["rows_compiled"]
    assert same(compiled.parallelize(lines, 1).map(measure).collect(), list(map(measure, lines)))
    assert compiled.metrics()["rows_compiled"] - before == 400
    sides = compiled.parallelize([[2, 3]] * 99 + [[5]], 1)
    assert sides.map(lambda given: area(*given)).collect() == [6] * 99 + [5]


def test_a_step_that_is_quicker_in_python_goes_back_to_it(compiled):
    # Python stops at the first item, where columns work out all 200.
    is_small = lambda x: any(i + x >= 0 for i in range(200))  # noqa: E731
    before = compiled.metrics()["rows_interpreted"]
    assert compiled.range(100_000, numSlices=1).filter(is_small).count() == 100_000
    assert compiled.metrics()["rows_interpreted"] - before > 50_000


def test_a_captured_object_of_a_cython_class(compiled):
    import numpy

    generator = numpy.random.default_rng(0)
    drawn = compiled.range(100, numSlices=1).map(lambda _: generator.random()).collect()
    assert drawn == generator.random(100).tolist()
