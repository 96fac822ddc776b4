"""How time grows with the data at one memory budget, and what each task costs the driver.

    make bench-scaling ARGS="[--scale 1] [--memory 256m] [--tasks 10000] [--repeat 1]"

At scale 1 it takes about 5 GB of the temporary folder while it runs.
"""

import argparse
import os
import statistics
import tempfile
import time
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="of the smaller inputs")
    parser.add_argument("--memory", default="256m", help="each executor's budget")
    parser.add_argument("--tasks", type=int, default=10_000)
    parser.add_argument("--repeat", type=int, default=1, help="medians of this many runs")
    args = parser.parse_args()

    report_task_cost(args.tasks)
    report_growth(jobs.wordcount, data.text, args)
    report_growth(jobs.sort, data.records, args)


if __name__ == "__main__":
    main()
