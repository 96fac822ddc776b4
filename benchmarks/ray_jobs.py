"""Whole jobs on a Ray cluster of this machine, beside `local-cluster` with equal hosts and cores.

    python benchmarks/ray_jobs.py [--scale 1] [--repeat 3] [--hosts 2]

The time is the job's, on a context whose executors have all started and shuffled once. The two
take turns, and both are up throughout. The cluster listens on loopback only.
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


def start(master, hosts):
    conf = minispark.SparkConf().set("spark.executor.instances", hosts)
    conf.set("spark.ui.showConsoleProgress", "false")
    began = time.perf_counter()
    sc = minispark.Context(master, conf=conf, executor_memory=f"{MEMORY_MB}m")
    sc.range(hosts, numSlices=hosts).barrier().mapPartitions(list).count()
    print(f"start-up   {master} {time.perf_counter() - began:.2f} s", flush=True)
    sc.range(200_000).map(lambda x: (str(x % 10), 1)).reduceByKey(add).count()
    return sc


def measure(job, sc, folder):
    """The job's seconds, and its answer."""
    moved = sc.metrics()["transport_bytes"]
    with tempfile.TemporaryDirectory() as scratch:
        began = time.perf_counter()
        answer = job(sc, folder, scratch)
        seconds = time.perf_counter() - began
    if sc.defaultParallelism > 1 and sc.metrics()["transport_bytes"] == moved:
        raise SystemExit(f"{sc.master}: no block went between hosts")
    return seconds, answer


def compare(job, contexts, args):
    with tempfile.TemporaryDirectory() as folder:
        maker = JOBS[job]
        with Path(folder, f"{maker.__name__}.txt").open("w", encoding="utf-8") as out:
            out.writelines(f"{line}\n" for line in maker(np.random.default_rng(0), args.scale))
        rounds = [[measure(job, sc, folder) for sc in contexts] for _ in range(args.repeat)]
    if not all(agree(local[1], ray[1]) for local, ray in rounds):
        raise SystemExit(f"{job.__name__}: the answers differ")
    local, ray = (statistics.median(r[at][0] for r in rounds) for at in (0, 1))
    ratio = statistics.median(b[0] / a[0] for a, b in rounds)
    print(
        f"{job.__name__:<10} local-cluster {local:6.2f} s  ray {ray:6.2f} s  "
        f"{ratio:.2f} of local-cluster's time",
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
            simulated = f"local-cluster[{args.hosts},1,{MEMORY_MB}]"
            with start(simulated, args.hosts) as local, start("ray", args.hosts) as on_ray:
                for job in JOBS:
                    compare(job, (local, on_ray), args)
        finally:
            cluster.stop()


if __name__ == "__main__":
    main()
