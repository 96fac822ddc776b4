"""How time grows with the data at one memory budget, and with the number of partitions and jobs.

    make bench-scaling ARGS="[CASE ...] [--scale 1] [--memory 256m] [--tasks 10000] [--repeat 1]
                             [--partitions 20000] [--rows 10] [--jobs 5000] [--compile on]"

At scale 1 it takes about 5 GB of the temporary folder while it runs.
"""

import argparse
import multiprocessing
import os
import resource
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from operator import add
from pathlib import Path

import data
import jobs
import numpy as np

import minispark

GROWTH = 10


def write_input(folder, maker, scale):
    path = Path(folder, f"{maker.__name__}.txt")
    with path.open("w", encoding="utf-8") as out:
        out.writelines(f"{line}\n" for line in maker(np.random.default_rng(0), scale))
        out.flush()
        os.fsync(out.fileno())  # Or the kernel would be writing it out during the first run.
    return path.stat().st_size


def seconds(job, folder, memory):
    """On a context that has loaded its libraries, lest that flatter the ratio."""
    with minispark.Context("local[2]", executor_memory=memory) as sc:
        sc.range(1_000_000).map(lambda x: (str(x % 10), 1)).reduceByKey(add).count()
        with tempfile.TemporaryDirectory() as scratch:
            began = time.perf_counter()
            job(sc, folder, scratch)
            return time.perf_counter() - began


def report_growth(job, maker, args):
    line, sizes, medians = f"{job.__name__:<10}", [], []
    for scale in (args.scale, GROWTH * args.scale):
        with tempfile.TemporaryDirectory() as folder:
            sizes.append(write_input(folder, maker, scale))
            times = [seconds(job, folder, args.memory) for _ in range(args.repeat)]
        medians.append(statistics.median(times))
        line += f"  {sizes[-1] / 1e6:6.0f} MB in {medians[-1]:6.2f} s"
    slower, larger = medians[1] / medians[0], sizes[1] / sizes[0]
    print(f"{line}  {slower:.1f}x the time for {larger:.1f}x the data", flush=True)


def report_task_cost(tasks):
    with minispark.Context("local[2]") as sc:
        began, cpu_before = time.perf_counter(), time.process_time()
        total = sc.parallelize(range(tasks), tasks).sum()
        wall, cpu = time.perf_counter() - began, time.process_time() - cpu_before
        if (total, sc.metrics()["tasks_run"]) != (sum(range(tasks)), tasks):
            raise SystemExit("the job of many tasks gave a wrong answer, or ran other tasks")
    print(f"{tasks} tasks in {wall:.2f} s  {1000 * cpu / tasks:.3f} ms of driver CPU for each")


def shuffle(sc, partitions, args):
    rows = args.rows * partitions
    pairs = sc.range(rows, numSlices=partitions).map(lambda n: (n * 7919 % (rows // 2), 1))
    return pairs.reduceByKey(add, partitions).values().sum() == rows


def frame_shuffle(sc, partitions, args):
    rows = args.rows * partitions
    frame = minispark.SparkSession(sc).range(0, rows, 1, partitions).repartition(partitions, "id")
    return frame.rdd.map(lambda row: row.id).sum() == sum(range(rows))


def many_jobs(sc, count, args):
    pairs = (sc.parallelize([(n, 1), (n, 2)], 2) for n in range(count))
    return all(rdd.reduceByKey(add, 2).collect() == [(n, 3)] for n, rdd in enumerate(pairs))


def cost_of(job, size, args):
    """The seconds, and the MiB by which the driver's peak grows. It needs a process of its own."""
    with minispark.Context("local[2]", compile=args.compile) as sc:
        job(sc, 20, args)  # Loading the libraries would flatter the ratio.
        began, peak = time.perf_counter(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        if not job(sc, size, args):
            raise SystemExit(f"{job.__name__} gave a wrong answer")
        grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak
        return time.perf_counter() - began, grown / 1024


def report_count_growth(job, count, what, args):
    line, medians = f"{job.__name__:<13}", []
    for size in (count // GROWTH, count):
        spawn = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
            costs = [pool.submit(cost_of, job, size, args).result() for _ in range(args.repeat)]
        seconds, megabytes = map(statistics.median, zip(*costs, strict=True))
        medians.append(seconds)
        line += f"  {size:6} {what} in {seconds:6.2f} s and {megabytes:5.1f} MiB of the driver's"
    print(f"{line}  {medians[1] / medians[0]:.1f}x the time", flush=True)


CASES = {
    "tasks": lambda args: report_task_cost(args.tasks),
    "shuffle": lambda args: report_count_growth(shuffle, args.partitions, "partitions", args),
    "frames": lambda args: report_count_growth(frame_shuffle, args.partitions, "partitions", args),
    "jobs": lambda args: report_count_growth(many_jobs, args.jobs, "jobs", args),
    "wordcount": lambda args: report_growth(jobs.wordcount, data.text, args),
    "sort": lambda args: report_growth(jobs.sort, data.records, args),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--scale", type=float, default=1, help="of the smaller inputs")
    parser.add_argument("--memory", default="256m", help="each executor's budget")
    parser.add_argument("--tasks", type=int, default=10_000)
    parser.add_argument("--repeat", type=int, default=1, help="medians of this many runs")
    parser.add_argument("--partitions", type=int, default=20_000, help="of the larger shuffle")
    parser.add_argument("--rows", type=int, default=10, help="in each of a shuffle's partitions")
    parser.add_argument("--jobs", type=int, default=5_000, help="in the longer run")
    parser.add_argument("--compile", default="on", help="of the shuffles and the jobs")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"there is no case {min(unknown)}")
    for case in args.cases:
        CASES[case](args)


if __name__ == "__main__":
    main()
