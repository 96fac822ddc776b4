"""Whole jobs on a Ray cluster of this machine, beside `local-cluster` with equal hosts and cores.

    python benchmarks/ray_jobs.py [--scale 1] [--repeat 3] [--hosts 2]

The time is the job's, on a new context whose executors have all started and shuffled once. The
two take turns, and the cluster is up throughout. It listens on loopback only.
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
from run import agree

import minispark
from minispark.driverpool.errors import ClusterError, require_ray

JOBS = {jobs.wordcount: data.text, jobs.sort: data.records}
MEMORY_MB = 2048


def measure(job, master, hosts, folder):
    """The seconds of start-up and of the job, and its answer."""
    conf = minispark.SparkConf().set("spark.executor.instances", hosts)
    conf.set("spark.ui.showConsoleProgress", "false")
    began = time.perf_counter()
    with minispark.Context(master, conf=conf, executor_memory=f"{MEMORY_MB}m") as sc:
        sc.range(hosts, numSlices=hosts).barrier().mapPartitions(list).count()
        start_up = time.perf_counter() - began
        sc.range(200_000).map(lambda x: (str(x % 10), 1)).reduceByKey(add).count()
        with tempfile.TemporaryDirectory() as scratch:
            began = time.perf_counter()
            answer = job(sc, folder, scratch)
            seconds = time.perf_counter() - began
        if hosts > 1 and not sc.metrics()["transport_bytes"]:
            raise SystemExit(f"{master}: no block went between hosts")
    return start_up, seconds, answer


def compare(job, args):
    masters = f"local-cluster[{args.hosts},1,{MEMORY_MB}]", "ray"
    with tempfile.TemporaryDirectory() as folder:
        maker = JOBS[job]
        with Path(folder, f"{maker.__name__}.txt").open("w", encoding="utf-8") as out:
            out.writelines(f"{line}\n" for line in maker(np.random.default_rng(0), args.scale))
        rounds = [
            [measure(job, master, args.hosts, folder) for master in masters]
            for _ in range(args.repeat)
        ]
    if not all(agree(local[2], ray[2]) for local, ray in rounds):
        raise SystemExit(f"{job.__name__}: the answers differ")
    local, ray = (statistics.median(r[at][1] for r in rounds) for at in (0, 1))
    ratio = statistics.median(b[1] / a[1] for a, b in rounds)
    start_up = statistics.median(r[1][0] for r in rounds)
    print(
        f"{job.__name__:<10} local-cluster {local:6.2f} s  ray {ray:6.2f} s  "
        f"{ratio:.2f} of local-cluster's time  after {start_up:.1f} s of start-up on Ray",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--repeat", type=int, default=3, help="medians of this many runs")
    parser.add_argument("--hosts", type=int, default=2, help="each has one core")
    args = parser.parse_args()
    try:
        require_ray()
    except ClusterError as error:
        raise SystemExit(str(error)) from None
    from minispark.driverpool.local.cluster import LocalCluster

    with tempfile.TemporaryDirectory() as folder:
        cluster = LocalCluster(folder)
        cluster.start(workers=args.hosts, worker_memory_mb=MEMORY_MB, owner=os.getpid())
        try:
            os.environ |= cluster.client_environment()
            for job in JOBS:
                compare(job, args)
        finally:
            cluster.stop()


if __name__ == "__main__":
    main()
