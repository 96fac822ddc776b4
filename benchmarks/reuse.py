"""Jobs whose input grows, with reuse and without.

    make bench-reuse ARGS="[CASE ...] [--megabytes 1000] [--appends 100] [--repeat 3] [--loaded]"

    weblogs   the pipeline of pipelines.py, with 20 days of logs stored and one added
    enrich    20 days of JSON events joined with their users, enriched and saved, with one added
    frames    a DataFrame's groupBy over 20 daily CSV files, with one added
    files     a word histogram of five files, after 1% is appended to the middle one
    growing   a word histogram of one file, with IDE and with MER, through many appends of 1%

Each run is a new process. The time is the job's, from its first read to the answer, with the end of
the context; `whole` adds the start of Python and of the context.
`--loaded` leaves out the loading of libraries, which a notebook's context has behind it.
`--megabytes` scales every input. At the default, a case takes up to 2 GB of the temporary folder.
"""

import argparse
import hashlib
import importlib
import itertools
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from datetime import datetime
from operator import add
from pathlib import Path
from typing import NamedTuple

LOADED = "BENCH_REUSE_LOADED"
MODULES_OF_RDDS = "executor.side_effects", "compiler.vector.apply", "compiler.vector.hash_aggregate"
MODULES_OF_FRAMES = "sql.functions", "sql.dataframe", "sql.sources.reader", "sql.runtime.engine"


class Run(NamedTuple):
    seconds: float
    tasks: int
    parsed: int
    answer: object
    whole: float


def histogram(sc, path):
    words = sc.textFile(path).flatMap(lambda line: line.split())
    counts = words.map(lambda word: (word, 1)).reduceByKey(add)
    return counts.sortBy(lambda pair: (-pair[1], pair[0])).take(1000)


def orders_by_product(sc, path):
    from minispark import SparkSession
    from minispark.sql import functions as F

    schema = "day date, shop int, product string, customer string, quantity int, price double"
    orders = SparkSession(sc).read.csv(path, schema, header=True)
    totals = orders.groupBy("product", "shop").agg(
        F.count("*"), F.sum(orders.quantity * orders.price), F.avg("quantity"), F.max("day")
    )
    return [list(map(str, row)) for row in totals.orderBy("product", "shop").collect()]


def enriched_events(sc, path):
    def by_user(name):
        return sc.textFile(f"{path}/{name}").map(json.loads).keyBy(lambda row: row["user"])

    def enrich(row):
        user, (event, profile) = row
        week = datetime.strptime(event["time"], "%Y-%m-%d %H:%M:%S").isocalendar().week
        alias = hashlib.sha256(user.encode()).hexdigest()[:16]
        return json.dumps([alias, week, profile["country"], event["amount"]])

    with tempfile.TemporaryDirectory(dir=path) as folder:
        by_user("days").join(by_user("users.json")).map(enrich).saveAsTextFile(f"{folder}/out")
        parts = sorted(Path(folder, "out").glob("part-*"))
        return [zlib.crc32(part.read_bytes()) for part in parts]


def job_named(name):
    if name == "weblogs":
        import pipelines

        return lambda sc, path: pipelines.weblogs(sc, path, None)
    return {"frames": orders_by_product, "enrich": enriched_events, "histogram": histogram}[name]


def load_libraries(sc, name):
    def load(rows):
        for module in MODULES_OF_FRAMES if name == "frames" else MODULES_OF_RDDS:
            importlib.import_module(f"minispark.{module}")
        return rows

    # The tasks of a barrier stage run at the same time, so each executor gets one.
    sc.parallelize(load([0, 1]), 2).barrier().mapPartitions(load).count()


def child(name, path, settings):
    import minispark

    job = job_named(name)
    with minispark.Context("local[2]", **settings) as sc:
        if os.environ.get(LOADED):
            load_libraries(sc, name)
        began = time.perf_counter()
        answer = job(sc, path)
        metrics = sc.metrics()
    return time.perf_counter() - began, metrics["tasks_run"], metrics["input_bytes"], answer


def run(path, job="histogram", **settings):
    began = time.perf_counter()
    command = [sys.executable, __file__, "--child", json.dumps([job, str(path), settings])]
    output = subprocess.run(command, capture_output=True, check=True).stdout
    return Run(*json.loads(output), time.perf_counter() - began)


def median(runs):
    runs = list(runs)
    times = {
        name: statistics.median(getattr(r, name) for r in runs) for name in ("seconds", "whole")
    }
    return runs[-1]._replace(**times)


def show(name, measured, cold):
    if measured.answer != cold.answer:
        raise SystemExit(f"{name}: the answer differs from that of the run without reuse")
    print(
        f"{name:<22}{measured.seconds:7.2f} s  whole {measured.whole:6.2f} s  "
        f"{cold.seconds / measured.seconds:7.2f}x  {measured.tasks:4} tasks  "
        f"{measured.parsed / 1e6:7.1f} MB parsed",
        flush=True,
    )


def append(path, lines, megabytes):
    size = 0
    with path.open("ab") as out:
        while size < megabytes * 1e6:
            size += out.write("".join(f"{line}\n" for line in itertools.islice(lines, 50)).encode())
        out.flush()
        os.fsync(out.fileno())  # Writing back would disturb the next run.


def before_and_after(name, path, job, grow, args):
    """Time a first run, let the input grow, and time the next run."""
    store, saved = args.folder / "store", args.folder / "saved"

    def side_by_side(title, start):
        rounds = []
        for _ in range(args.repeat):
            shutil.rmtree(store, ignore_errors=True)
            if start:
                shutil.copytree(start, store)
            os.sync()  # Writing back would disturb the next run.
            rounds.append((run(path, job), run(path, job, reuse=str(store))))
        cold, warm = map(median, zip(*rounds, strict=True))
        show("no reuse", cold, cold)
        show(f"{name}, {title}", warm, cold)

    side_by_side("first run", None)
    store.rename(saved)
    grow()
    side_by_side("next run", saved)


def weblogs(args):
    import pipeline_data

    logs, scale = args.folder / "pipelines", args.megabytes / 1000

    def write_day(day):
        for host in range(2):
            pipeline_data.write_log(logs, day, host, scale)

    for day in range(20):
        write_day(day)
    pipeline_data.write_users(logs, random.Random(42), scale)
    before_and_after("weblogs", args.folder, "weblogs", lambda: write_day(20), args)


def enrich(args):
    folder, rng = args.folder, random.Random(0)
    (folder / "days").mkdir(exist_ok=True)
    users = [f"u{number}" for number in range(int(50 * args.megabytes))]

    def write(name, rows):
        (folder / name).write_text("".join(f"{json.dumps(row)}\n" for row in rows))

    def write_day(day):
        def event():
            moment = datetime(2026, 1, day + 1, *map(rng.randrange, (24, 60, 60)))
            amount = round(rng.uniform(1, 500), 2)
            return {"user": rng.choice(users), "time": str(moment), "amount": amount}

        write(f"days/{day:02}.json", (event() for _ in range(int(60 * args.megabytes))))

    write("users.json", ({"user": user, "country": rng.choice("ABCDEFG")} for user in users))
    for day in range(20):
        write_day(day)
    before_and_after("enrich", folder, "enrich", lambda: write_day(20), args)


def frames(args):
    folder, rng = args.folder / "orders", random.Random(0)
    folder.mkdir()

    def write_day(day):
        def line():
            return (
                f"2026-01-{day + 1:02},{rng.randrange(10)},product-{rng.randrange(300)},"
                f"customer-{rng.randrange(10**6)},{rng.randint(1, 9)},{rng.uniform(1, 500):.2f}"
            )

        path = folder / f"2026-01-{day + 1:02}.csv"
        path.write_text("day,shop,product,customer,quantity,price\n")
        lines = [line() for _ in range(100_000)]
        append(path, itertools.cycle(lines), args.megabytes / 20)

    for day in range(20):
        write_day(day)
    before_and_after("frames", folder, "frames", lambda: write_day(20), args)


def files(args):
    folder, lines, megabytes = args.folder / "in", text_lines(), args.megabytes / 5
    folder.mkdir()
    for number in range(5):
        append(folder / f"{number}.txt", lines, megabytes)

    def grow():
        append(folder / "2.txt", lines, megabytes / 100)

    before_and_after("files", folder, "histogram", grow, args)


def text_lines():
    import data
    import numpy as np

    return iter(data.text(np.random.default_rng(0), 1e6))


def growing(args):
    folder = args.folder
    path, lines = folder / "text.txt", text_lines()
    modes = {mode: {"reuse": str(folder / mode), "reuse_mode": mode} for mode in ("ide", "mer")}

    def from_empty(mode):
        shutil.rmtree(folder / mode, ignore_errors=True)
        return run(path, **modes[mode])

    def from_saved(mode):
        shutil.rmtree(folder / mode)
        shutil.copytree(folder / f"saved-{mode}", folder / mode)
        return run(path, **modes[mode])

    def side_by_side(name, with_reuse, chosen=tuple(modes)):
        rounds = [(run(path), *map(with_reuse, chosen)) for _ in range(args.repeat)]
        cold, *warm = map(median, zip(*rounds, strict=True))
        show("no reuse", cold, cold)
        for mode, measured in zip(chosen, warm, strict=True):
            show(f"{mode}, {name}", measured, cold)
        return cold

    def grow():
        for mode in modes:
            shutil.rmtree(folder / f"saved-{mode}", ignore_errors=True)
            shutil.copytree(folder / mode, folder / f"saved-{mode}")
        append(path, lines, args.megabytes / 100)

    append(path, lines, args.megabytes)
    cold = side_by_side("first run", from_empty)
    for mode, settings in modes.items():
        show(f"{mode}, unchanged", median(run(path, **settings) for _ in range(args.repeat)), cold)
    grow()
    side_by_side("append 1", from_saved)
    for _ in range(args.appends - 2):
        append(path, lines, args.megabytes / 100)
        run(path, **modes["mer"])
    grow()
    side_by_side(f"append {args.appends}", from_saved, ["mer"])


CASES = {"weblogs": weblogs, "enrich": enrich, "frames": frames, "files": files, "growing": growing}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--megabytes", type=float, default=1000)
    parser.add_argument("--appends", type=int, default=100)
    parser.add_argument("--repeat", type=int, default=3, help="medians of this many runs")
    parser.add_argument("--loaded", action="store_true", help="load the libraries before timing")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        print(json.dumps(child(*json.loads(args.child))))
        return
    if unknown := set(args.cases) - CASES.keys():
        parser.error(f"there is no case called {min(unknown)}")
    os.environ[LOADED] = "1" * args.loaded
    for case in args.cases or CASES:
        with tempfile.TemporaryDirectory() as folder:
            args.folder = Path(folder)
            CASES[case](args)


if __name__ == "__main__":
    main()
