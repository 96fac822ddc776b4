"""Random jobs, through random appends, removals, rewrites and edits, beside runs without reuse."""

import gzip
import os
import random
from operator import add

import pytest

import minispark
from minispark.settings import COMPILE_FROM_KEY

SEEDS = int(os.environ.get("FUZZ_SEEDS", "3"))
# Each step takes (text, number) pairs and gives such pairs. An edit changes a step or its `c`.
NARROW = [
    "r.mapValues(lambda n: n * {c} % 101)",
    "r.filter(lambda p: p[1] % 5 != {c})",
    "r.flatMap(lambda p: [p] * (p[1] % {c}))",
    "r.map(lambda p: (p[0][: 1 + {c}], p[1]))",
    "r.map(lambda p: seen.add({c}) or p).cache()",
    "r.map(lambda p: seen.add({c}) or p)",
    "r.cache()",
    "r.mapPartitions(lambda rows: ((k, n + i % {c}) for i, (k, n) in enumerate(rows)))",
    "r.union(side)",
]
WIDE = [
    "r.reduceByKey(add)",
    "r.reduceByKey(lambda a, b: (a * {c} + b) % 1009, {c})",
    "r.groupByKey().mapValues(lambda ns: sum(i * n for i, n in enumerate(ns, {c})))",
    "r.groupByKey({c}).flatMapValues(lambda ns: [n for n in ns if n % 3][: {c}])",
    "r.groupByKey().map(lambda g: (g[0][::-1], list(g[1])[-1] + {c}))",
    "r.groupByKey().mapValues(lambda ns: set(ns) if len(ns) > 9 else [{c}]).mapValues(len)",
    "r.groupByKey().mapValues(lambda ns: seen.add(1) or len(ns))",
    "r.groupByKey().flatMapValues(sorted).leftOuterJoin(side).mapValues(lambda v: v[1] or v[0])",
    "r.cogroup(side).mapValues(lambda v: len(v[0]) * {c} - sum(v[1]))",
    "side.cogroup(r).flatMapValues(lambda v: [*v[0], *v[1]][-{c} :])",
    "r.join(side).mapValues(sum)",
    "r.join(side).map(lambda p: (str(p[1][1] % 4), p[1][0] / {c}.1))"
    ".reduceByKey(add, 2).mapValues(hash)",
    "r.leftOuterJoin(side.reduceByKey(max, 2), 2).map(lambda p: (str(p[1][1]), p[1][0]))"
    ".aggregateByKey({c}, lambda a, b: (a * 3 + b) % 1009, add)",
    "r.fullOuterJoin(side).flatMap(lambda p: [(p[0], n) for n in p[1] if n and abs(n) % 4 != {c}])",
    "side.join(r, {c}).filter(lambda p: sum(p[1]) % 3).map(lambda p: (p[0].upper(), max(p[1])))",
    "r.groupByKey().mapValues(list).flatMap(lambda g: [(g[0], n) for n in sorted(g[1])[:: {c}]])",
    "r.join(side).flatMapValues(lambda v: range(min(v) % 3)).keyBy(lambda p: str(p)[{c}:5])"
    ".mapValues(lambda p: len(repr(p)))",
    "r.distinct()",
    "r.sortByKey()",
]
ACTIONS = [
    "r.collect()",
    "r.glom().collect()",
    "r.count()",
    "r.take({c})",
    "r.values().map(lambda n: n / 7).sum()",
    "list(r.countByKey().items())",
]


def random_step(rng, kinds):
    return [kinds, rng.choice(kinds), rng.randint(1, 3)]


def random_job(rng):
    kinds = [NARROW] * rng.randint(1, 2) + [WIDE] + rng.choices([NARROW, WIDE], k=rng.randrange(3))
    return [random_step(rng, each) for each in (*kinds, ACTIONS, ACTIONS)]


def answers(sc, job, folder):
    def read(name):
        return sc.textFile(str(folder / name)).map(str.split).map(lambda f: (f[0], int(f[1])))

    scope = {"add": add, "seen": sc.accumulator(0), "r": read("in"), "side": read("side")}
    found = []
    for kinds, text, constant in job:
        value = eval(text.format(c=constant), scope)
        if kinds is ACTIONS:
            found += value, scope["seen"].value
        else:
            scope["r"] = value
    return repr(found)


def lines(rng):
    keys = rng.sample(range(40), rng.randint(1, 15))
    count = rng.choice([1, 20, 60, 700])
    return "".join(f"k{rng.choice(keys)} {rng.randrange(100)}\n" for _ in range(count)).encode()


def write(path, data):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)


def change(rng, job, folder):
    files = sorted((folder / rng.choice(["in"] * 5 + ["side"])).iterdir())
    file = rng.choice(files)
    data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    match rng.choice(["new", "new", "append", "remove", "rewrite", "rename", "constant", "step"]):
        case "remove" if len(files) > 1:
            file.unlink()
        case "append":
            write(file, data + lines(rng))
        case "rewrite":
            write(file, data.replace(b"1\n", b"2\n", 1))
        case "rename":
            file.rename(file.with_stem(str(rng.randrange(10**6))))
        case "constant":
            rng.choice(job)[2] = rng.randint(1, 3)
        case "step":
            step = rng.choice(job)
            step[:] = random_step(rng, step[0])
        case _:
            write(file.with_name(f"{rng.randrange(10**6)}.{rng.choice(['gz', 'txt'])}"), lines(rng))


@pytest.fixture(scope="module")
def contexts(tmp_path_factory):
    conf = minispark.SparkConf().set(COMPILE_FROM_KEY, 0)
    store = tmp_path_factory.mktemp("histories") / "store"
    with (
        minispark.Context("local[2]", conf=conf) as cold,
        minispark.Context("local[2]", conf=conf, reuse=store) as warm,
    ):
        yield cold, warm


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_history(contexts, tmp_path, seed):
    cold, warm = contexts
    rng, reused = random.Random(seed), warm.metrics()["tasks_reused"]
    for name in ("in/1.gz", "in/5.txt", "in/7.gz", "side/1.txt"):
        write(tmp_path / name, lines(rng))
    jobs = [random_job(rng) for _ in range(2)]
    for _ in range(5):
        for job in jobs:
            assert answers(warm, job, tmp_path) == answers(cold, job, tmp_path), [
                s[1:] for s in job
            ]
        change(rng, rng.choice(jobs), tmp_path)
    assert warm.metrics()["tasks_reused"] > reused
