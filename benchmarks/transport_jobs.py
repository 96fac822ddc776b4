"""Whole jobs on two hosts of this machine, over another transport beside tcp.

    python benchmarks/transport_jobs.py udp|rdma [--scale 1] [--repeat 3] [--again 0]

The time is the job's, on a new context that has shuffled once. `--again N` also compares the
medians of N further runs on each context, which vary less.
"""

import argparse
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

JOBS = {jobs.wordcount: data.text, jobs.sort: data.records, jobs.pagerank: data.edges}


def timed(job, sc, folder):
    with tempfile.TemporaryDirectory() as scratch:
        began = time.perf_counter()
        answer = job(sc, folder, scratch)
        return time.perf_counter() - began, answer


def measure(job, transport, folder, again):
    with minispark.Context("local-cluster[2,1,2048]", transport=transport) as sc:
        sc.range(200_000).map(lambda x: (str(x % 10), 1)).reduceByKey(add).count()
        first = *timed(job, sc, folder), sc.metrics()["transport_bytes"]
        return *first, [timed(job, sc, folder)[0] for _ in range(again)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transport")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--repeat", type=int, default=3, help="medians of this many runs")
    parser.add_argument("--again", type=int, default=0, help="further runs on each context")
    args = parser.parse_args()
    for job, maker in JOBS.items():
        with tempfile.TemporaryDirectory() as folder:
            with Path(folder, f"{maker.__name__}.txt").open("w", encoding="utf-8") as out:
                out.writelines(f"{line}\n" for line in maker(np.random.default_rng(0), args.scale))
            rounds = [
                [measure(job, name, folder, args.again) for name in ("tcp", args.transport)]
                for _ in range(args.repeat)
            ]
        if not all(agree(tcp[1], other[1]) for tcp, other in rounds):
            raise SystemExit(f"{job.__name__}: the answers differ")
        tcp, other = (statistics.median(r[at][0] for r in rounds) for at in (0, 1))
        ratio = statistics.median(b[0] / a[0] for a, b in rounds)
        print(
            f"{job.__name__:<10} tcp {tcp:6.2f} s  {args.transport} {other:6.2f} s  "
            f"{ratio:.2f} of tcp's time  {rounds[0][1][2] / 1e6:.1f} MB fetched",
            flush=True,
        )
        if args.again:
            tcp, other = (statistics.median(t for r in rounds for t in r[at][3]) for at in (0, 1))
            line = f"tcp {tcp:6.2f} s  {args.transport} {other:6.2f} s  {other / tcp:.2f}"
            print(f"{'  again':<10} {line} of tcp's time", flush=True)


if __name__ == "__main__":
    main()
