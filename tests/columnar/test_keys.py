"""The vector forms of hashing, grouping and ordering, against Python's own."""

import pickle
import random
from decimal import Decimal
from enum import StrEnum
from fractions import Fraction

import numpy as np
import pytest
from programs import ODD_FLOATS, ODD_INTS, Point, Visit, random_text, same

from minispark.columnar.column import RecordColumn
from minispark.columnar.convert import from_rows, to_column
from minispark.columnar.dictionary import DictionaryEncoder
from minispark.columnar.equality import group
from minispark.columnar.guards import Fallback
from minispark.columnar.hash import key_hashes, partitions_of
from minispark.columnar.sort import ranks, stable_order
from minispark.executor.shuffling.writer import SpillPartitioner
from minispark.plan.partitioning import Partitioner
from minispark.shuffle.keyhash import portable_hash


def key_maker(rng, depth=2):
    makers = [
        lambda: rng.randint(-3, 40),
        lambda: rng.choice([*ODD_INTS, rng.getrandbits(63), -rng.getrandbits(62)]),
        lambda: rng.choice([*ODD_FLOATS, -1.0, 3.0, rng.random()]),
        lambda: rng.randint(-9, 9) / 2,
        lambda: random_text(rng, 0.1),
        lambda: random_text(rng, 0) * rng.choice([1, 1, 3, 40]),
        lambda: rng.choice(["", "\x00", "a", "a\x00", "abcdefgh", "abcdefgh\x00", "abcdefghi"]),
        lambda: rng.choice([b"", b"\0", b"a", b"\xff\xfe", rng.randbytes(9), b"\x80" * 256]),
        lambda: rng.random() < 0.5,
        lambda: np.int64(rng.randint(-2, 5)),
    ]
    if not depth or rng.random() < 0.6:
        return rng.choice(makers)
    first, second = key_maker(rng, depth - 1), key_maker(rng, depth - 1)
    return rng.choice(
        [
            lambda: (first(), second()),
            lambda: Point(first(), second()),
            lambda: rng.choice([first, first, second, lambda: None])(),
        ]
    )


def random_keys(seed):
    rng = random.Random(seed)
    for _ in range(60):
        make = key_maker(rng)
        yield [make() for _ in range(rng.choice([1, 20, 400]))]


@pytest.mark.parametrize("seed", range(5))
def test_the_vector_hash_is_the_scalar_hash(seed):
    for keys in random_keys(seed):
        column = from_rows(keys)
        assert key_hashes(column).tolist() == list(map(portable_hash, keys))
        for partitioner, level in [
            (Partitioner(7), None),
            (Partitioner(5, bucketed=True), None),
            (SpillPartitioner(level=2), 2),
        ]:
            places = partitions_of(column, partitioner.numPartitions, partitioner.bucketed, level)
            assert places.tolist() == list(map(partitioner, keys))


class Colour(StrEnum):
    RED = "red"


@pytest.mark.parametrize(
    "equals",
    [
        [1, 1.0, True, Decimal(1), Fraction(1), np.int8(1), np.float32(1), 1 + 0j],
        [0, -0.0, False],
        ["red", Colour.RED, np.str_("red")],
        [(1, None), Point(1.0, None)],
        [Visit(1, "a"), Visit(True, "a")],
        [frozenset([0, 8, "x"]), frozenset(["x", 8.0, 0])],
    ],
)
def test_equal_keys_hash_alike(equals):
    assert len(set(map(portable_hash, equals))) == 1


def test_multiples_of_a_round_number_spread_evenly():
    partitioner = Partitioner(4, bucketed=True)
    sizes = np.bincount([partitioner(key) for key in range(0, 1024_000, 1024)])
    assert sizes.min() > 200


@pytest.mark.parametrize("seed", range(5))
def test_groups_are_those_of_a_dict(seed):
    compared = 0
    for keys in random_keys(seed):
        try:
            codes, firsts = group(from_rows(keys))
        except Fallback:
            continue
        numbers = {}
        assert codes.tolist() == [numbers.setdefault(key, len(numbers)) for key in keys]
        assert [keys[first] for first in firsts] == list(numbers)
        compared += 1
    assert compared > 25


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("ascending", [True, False])
def test_order_is_that_of_sorted(seed, ascending):
    compared = 0
    for keys in random_keys(seed):
        try:
            order = stable_order(ranks(from_rows(keys)), ascending)
        except Fallback:
            continue
        assert order.tolist() == sorted(
            range(len(keys)), key=keys.__getitem__, reverse=not ascending
        )
        compared += 1
    assert compared > 20


def test_encoded_strings_keep_their_numbers_from_batch_to_batch():
    rng, encoder, known = random.Random(0), DictionaryEncoder(), {}
    for size in (1, 500, 40_000, 40_000):
        texts = [
            random_text(rng, 0.1).replace("\ud800", "") * rng.choice([1, 1, 1, 9])
            for _ in range(size)
        ]
        seen = encoder.numbers(from_rows(texts), adding=False)
        assert [known.get(text, 0) for text in texts] == list(seen)
        numbers = encoder.numbers(from_rows(texts))
        assert [known.setdefault(text, len(known) + 1) for text in texts] == list(numbers)
        assert encoder.strings(numbers).rows() == texts


@pytest.mark.parametrize("distinct", [100, 90_000, 10**9])
def test_many_wide_keys_are_grouped_as_in_a_dict(distinct):
    rng = random.Random(distinct)
    numbers = [rng.randrange(distinct) for _ in range(200_000)]
    keys = [(n * 2**31 - 2**60, n % 3 * 2**40, n * 999) for n in numbers]
    numbering = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    assert group(from_rows(keys))[0].tolist() == list(map(numbering.get, keys))


@pytest.mark.parametrize("later", ["ab", "new {}"])
def test_strings_that_repeat_at_first_come_back_as_they_were(later):
    texts = ["", "é", "a\0b", "x" * 40] * 300 + [later.format(n) for n in range(9000)]
    assert from_rows(texts).rows() == texts


@pytest.mark.parametrize("bound", [2**7, 2**15, 2**31])
def test_integers_at_the_bounds_of_a_narrow_type_are_stored_whole(bound):
    for edge in (bound - 1, bound, -bound, -bound - 1):
        rows = [(edge, [1] * (n % 200)) for n in range(2000)]
        stored = pickle.loads(pickle.dumps(from_rows(rows)))
        assert stored.rows() == rows
        assert stored.fields[0].data.dtype == np.int64


class Name(str):
    pass


@pytest.mark.parametrize(
    "odd", [{"b": 2, "a": 1}, {"a": 1}, {"a": 1, "b": 2, "c": 3}, {Name("a"): 1, "b": 2}, {}]
)
def test_only_dicts_with_the_same_keys_become_records(odd):
    rows = [(n, {"a": n, "b": [n]}) for n in range(5)]
    assert isinstance(to_column(rows).fields[1], RecordColumn)
    assert to_column([*rows, rows[0]]) is None
    rows.insert(2, (9, odd))
    assert same(to_column(rows).rows(), rows)


@pytest.mark.parametrize("count", [300, 6000])
def test_strings_with_long_prefixes_are_ranked_and_compared(count):
    rng = random.Random(count)
    for longest in (1, 2, 3, 6):
        parts = ["abcdefgh", "abcdefgh", "abcdefg", "\0", "é", "\0" * 8]
        texts = ["".join(rng.choices(parts, k=rng.randint(0, longest))) for _ in range(count)]
        column = from_rows(texts)
        assert stable_order(ranks(column)).tolist() == sorted(range(count), key=texts.__getitem__)
        signs = np.sign(column.compared(from_rows(texts[::-1]))).tolist()
        assert signs == [(a > b) - (a < b) for a, b in zip(texts, texts[::-1], strict=True)]
