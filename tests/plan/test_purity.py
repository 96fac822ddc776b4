"""Which functions are proved pure. A wrong yes changes answers; a wrong no only costs speed."""

import csv
import enum
import functools
import hashlib
import heapq
import itertools
import json
import math
import operator
import os
import random
import re
import time
from collections import Counter, defaultdict, namedtuple
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import urlparse

import numpy as np
import pytest

from minispark import Row, TaskContext
from minispark.plan.purity import effects_of

STOP = {"a", "the"}
NAMES = {"a": ["first"], "b": ["second"]}
PATTERN = re.compile(r"\w+")
RNG = random.Random(1)
NUMBERS = itertools.count()
IDS = defaultdict(int)
WEIGHTS = np.zeros(3)
Point = namedtuple("Point", "x y")
last = None


@dataclass(frozen=True, order=True)
class Word:
    text: str
    tags: list = field(default_factory=list)


class Colour(enum.Enum):
    RED = 1


class Parser:
    def __init__(self, separator):
        self.separator = separator

    def parse(self, line):
        return line.split(self.separator)


class Numberer(Parser):
    def parse(self, line):
        self.count = getattr(self, "count", 0) + 1
        return self.count


class Registry:
    seen = []  # noqa: RUF012

    def __init__(self, name):
        self.seen.append(name)


def kept_words(line):
    kept, lengths, total = [], {}, 0
    for word in line.split():
        if word not in STOP:
            kept.append(word)
            lengths[word] = len(word)
            total += len(word)
    return kept, lengths, total


def parsed(line):
    try:
        return int(line)
    except ValueError:
        return None


def with_import(line):
    import json

    return json.loads(line)


def factorial(n):
    return n * factorial(n - 1) if n else 1


def carried(line):
    global last
    previous, last = last, line
    return previous


def counter():
    count = 0

    def number(line):
        nonlocal count
        count += 1
        return count

    return number


def through_default(line, seen=[]):  # noqa: B006
    seen.append(line)
    return len(seen)


def through_alias(line):
    names = NAMES["a"] if line else []
    names += [line]
    return len(names)


def through_item(line):
    NAMES[line] = line
    return len(NAMES)


def through_own_attribute(line):
    through_own_attribute.calls += 1


def through_local_import(line):
    from random import random

    return random()


def drawn_by_wrapper(function):
    return functools.wraps(function)(lambda row: function(row) + random.random())


PURE = [
    str.split, int, json.loads, operator.add, operator.itemgetter(0), operator.attrgetter("x"),
    PATTERN.findall, STOP.__contains__, NAMES.get, ",".join, Parser(",").parse, Point._make,
    functools.partial(max, 1), functools.cache(factorial), kept_words, parsed, with_import,
    lambda line: [w for w in PATTERN.findall(line.lower()) if w not in STOP],
    lambda x: math.sqrt(x) + float(Decimal("1.5")),
    lambda line: datetime.strptime(line, "%Y").replace(tzinfo=UTC).year,
    lambda line: next(csv.reader([line])),
    lambda line: os.path.basename(urlparse(line).path),
    lambda line: Counter(line).most_common(1),
    lambda line: np.linalg.norm(np.array(line.split(), float)),
    lambda line: (Word(line), Point(1, 2), Colour.RED, Row(a=line)),
    lambda pair: pair[0].add(pair[1]) or pair[0],
]  # fmt: skip
IMPURE = [
    print, open, id, random.random, RNG.choice, datetime.now, STOP.add, Numberer(",").parse,
    Registry, carried, counter(), through_default, through_alias, through_item,
    through_own_attribute, through_local_import, drawn_by_wrapper(abs),
    functools.partial(heapq.heappush, []), operator.methodcaller("now"),
    lambda x: x in STOP or STOP.add(x),
    lambda x: set.add(STOP, x),
    lambda x: NAMES["a"].pop(),
    lambda x: operator.setitem(NAMES, x, 1),
    lambda x: [random.random() for _ in x],
    lambda x: next(NUMBERS),
    lambda x: IDS[x] + len(IDS),
    lambda x: np.add(WEIGHTS, x, WEIGHTS).sum(),
    lambda x: np.random.rand(),
    lambda x: time.time(),
    lambda x: datetime.now(),
    lambda x: os.environ[x],
    lambda x: os.path.exists(x),
    lambda x: TaskContext.get().partitionId(),
    lambda x: getattr(STOP, x)(x),
    lambda x: globals().update(last=x),
    lambda x, table=((RNG.random,),): table[0][0](),
]  # fmt: skip


@pytest.mark.parametrize("function", PURE)
def test_proved(function):
    assert effects_of(function).impurity is None


@pytest.mark.parametrize("function", IMPURE)
def test_not_proved(function):
    assert effects_of(function).impurity


def run_of(body):
    scope = {"hashlib": hashlib, "Counter": Counter, "same": lambda *values: values[-1]}
    exec("def function(row, other):\n " + body.replace("; ", "\n "), scope)
    return scope["function"]


@pytest.mark.parametrize(
    "body",
    [
        "new = dict(row); new['a'] = 1",
        "new = dict(row, b=len(other)); new.update(other)",
        "new = row.copy(); new['a'] = 1",
        "new = {**row}; new['a'] = 1",
        "row = dict(row); row['a'] = 1",
        "first, _ = row; first = dict(first); first['a'] = 1",
        "if not other: return None; row = sorted(row[0], key=len); row.pop()",
        "digest = hashlib.md5(); digest.update(row)",
        "for item in row:;  counts = Counter(item);  counts.subtract(other)",
    ],
)
def test_a_function_may_change_its_own_copy(body):
    assert effects_of(run_of(body)).mutates is None


@pytest.mark.parametrize(
    "body",
    [
        "new = dict(row); new['a'].append(1)",
        "new = dict(row); new['a']['b'] = 1",
        "new = dict(row)['a']; new.append(1)",
        "new = dict(row).get('a'); new.append(1)",
        "new = dict.get(row, 'a'); new.append(1)",
        "new = same(dict, row); new.append(1)",
        "new = other(dict); new.append(1)",
        "new = other(dict, row); new.append(1)",
        "new = same(dict, other(row)); new.append(1)",
        "new = same(dict(), row); new.append(1)",
        "new = same(row.copy, row); new.append(1)",
        "new = (dict, same)[1](row); new.append(1)",
        "new = (same if other else dict)(row); new.append(1)",
        "new = (same or dict)(row); new.append(1)",
        "new = (same or row.copy)(row); new.append(1)",
        "new = row if other else dict(row); new['a'] = 1",
        "new = dict(row) if other else row; new['a'] = 1",
        "new = row or dict(); new['a'] = 1",
        "row['a'] = 1; row = dict(row)",
        "if other: row = dict(row); row['a'] = 1",
        "for _ in other: row = dict(row); row['a'] = 1",
        "try: row = dict(row); except TypeError: pass; row.append(1)",
        "row = dict(row); row = other; row['a'] = 1",
        "row = dict(row); for item in other:;  row['a'] = 1;  row = item",
        "dict = same; new = dict(row); new['a'] = 1",
    ],
)
def test_what_may_be_no_copy_is_not_the_functions_own(body):
    assert effects_of(run_of(body)).mutates


def test_one_function_may_change_what_another_hands_it():
    hands_on, changes = effects_of(lambda x: (x, STOP)), effects_of(lambda r: r[1].add(r[0]))
    assert hands_on.impurity is changes.impurity is None
    assert "holds a set" in (hands_on | changes).impurity


def test_broadcasts_and_accumulators(sc):
    table, generator, rows = sc.broadcast(NAMES), sc.broadcast([RNG]), sc.accumulator(0)

    def counted(row):
        nonlocal rows
        rows += 1
        return table.value.get(row)

    assert effects_of(counted).impurity is None
    assert effects_of(lambda row: table.value.pop(row)).impurity
    assert effects_of(lambda row: generator.value[0].random()).impurity


def test_a_container_that_holds_itself():
    endless = []
    endless += [endless, endless]
    assert effects_of(lambda row: len(endless)).impurity
