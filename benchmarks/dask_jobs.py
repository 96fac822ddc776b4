"""The jobs of jobs.py for Dask Bag, on a pool of two processes. Each takes `dask.bag`."""

import json
import math
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from operator import add, itemgetter

import dask
import dask.bag
import numpy as np

key_of, value_of = itemgetter(0), itemgetter(1)


def start(data):
    pool = ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))
    dask.config.set(scheduler="processes", pool=pool, num_workers=2)
    lines(dask.bag, data, "edges").map(lambda line: line[:1]).frequencies().compute()
    return dask.bag


def lines(bag, data, name):
    """Dask leaves the line's ending on."""
    return bag.read_text(f"{data}/{name}.txt", blocksize="8MiB")


def sum_by_key(pairs):
    return pairs.foldby(key_of, lambda total, pair: total + pair[1], 0, add, 0)


def wordcount(bag, data, scratch):
    counts = lines(bag, data, "text").map(str.split).flatten().frequencies().compute()
    return sorted(counts, key=lambda pair: (-pair[1], pair[0]))[:20]


def grep(bag, data, scratch):
    return lines(bag, data, "text").filter(lambda line: "the" in line).count().compute()


def logs(bag, data, scratch):
    traffic = (
        lines(bag, data, "requests")
        .map(lambda line: line.split(","))
        .filter(lambda f: f[2] == "GET" and int(f[4]) < 400)
        .foldby(
            itemgetter(3),
            lambda total, f: (total[0] + int(f[5]), total[1] + 1),
            (0, 0),
            lambda a, b: (a[0] + b[0], a[1] + b[1]),
            (0, 0),
        )
    )
    return traffic.topk(20, key=lambda pair: (pair[1][0], pair[0])).compute()


def join(bag, data, scratch):
    users = lines(bag, data, "users").map(lambda line: tuple(line.strip().split(",")))
    sizes = lines(bag, data, "requests").map(lambda line: line.split(","))
    joined = sizes.join(users.repartition(npartitions=1), value_of, key_of)
    return sorted(sum_by_key(joined.map(lambda row: (row[0][1], int(row[1][5])))).compute())


def logreg(bag, data, scratch):
    rows = lines(bag, data, "points").map(lambda line: np.array([float(x) for x in line.split()]))
    rows = rows.persist()
    count, w = rows.count().compute(), np.zeros(10)
    for _ in range(10):
        slopes = rows.map(
            lambda r, w: (1 / (1 + math.exp(-r[0] * w.dot(r[1:]))) - 1) * r[0] * r[1:], w
        )
        w = w - 0.1 * slopes.fold(add).compute() / count
    return w.tolist()


def events(bag, data, scratch):
    def note(seen, event):
        seen = seen or (set(), 0)
        seen[0].add(event["user"]["id"])
        return seen[0], seen[1] + event["cents"]

    spent = (
        lines(bag, data, "events")
        .map(json.loads)
        .filter(lambda event: "sale" in event["tags"])
        .foldby(itemgetter("item"), note, None, lambda a, b: (a[0] | b[0], a[1] + b[1]))
        .map(lambda pair: (pair[0], (len(pair[1][0]), pair[1][1])))
    )
    return spent.topk(20, key=lambda pair: (pair[1], pair[0])).compute()


def smalljobs(bag, data, scratch):
    numbers = bag.from_sequence(range(100), npartitions=4)
    return [
        sum_by_key(numbers.map(lambda x, m: (x % m, x), modulus)).count().compute()
        for modulus in range(1, 31)
    ]
