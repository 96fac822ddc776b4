"""Submit a burst of jobs to a driver pool of several sizes, and time how long they wait.

python benchmarks/pool_burst.py [--sizes 1,2,4] [--jobs 8] [--seconds 4]

Each node fits one driver, and each driver sleeps, as one does while its executors work. A job's
wait runs from its submission to its driver's start. "Ideal" is the mean wait if starting and ending
a driver took no time.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from minispark.driverpool import Cluster


def burst(cluster, script, count, seconds):
    ids = [cluster.submit(script, [seconds], memory_mb=512).id for _ in range(count)]
    jobs = [cluster.wait(job) for job in ids]
    for job in jobs:
        if job.state != "DONE":
            sys.exit(f"{cluster.logs(job.id)}\n{job.id} is {job.state}")
    return jobs


def measure(cluster, script, args):
    print(f"{args.jobs} jobs of {args.seconds:g} s; times in seconds")
    print(f"{'nodes':>5} {'resize':>7} {'mean wait':>10} {'ideal':>6} {'longest':>8} {'burst':>6}")
    for size in map(int, args.sizes.split(",")):
        began = time.perf_counter()
        cluster.resize(size)
        resizing = time.perf_counter() - began
        jobs = burst(cluster, script, args.jobs, args.seconds)
        waits = [job.started - job.submitted for job in jobs]
        ideal = statistics.mean(index // size * args.seconds for index in range(args.jobs))
        whole = max(job.ended for job in jobs) - jobs[0].submitted
        print(
            f"{size:5} {resizing:7.1f} {statistics.mean(waits):10.1f} {ideal:6.1f} "
            f"{max(waits):8.1f} {whole:6.1f}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", default="1,2,4", help="the pool's nodes")
    parser.add_argument("--jobs", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=4, help="how long each driver runs")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        os.environ["MINISPARK_CLUSTERS_DIR"] = folder
        script = Path(folder, "sleep.py")
        script.write_text("import sys, time\ntime.sleep(float(sys.argv[1]))\n")
        cluster = Cluster.create("burst", workers=0, driver_pool_size=0, driver_pool_vcores=1)
        try:
            measure(cluster, script, args)
        finally:
            cluster.delete()


if __name__ == "__main__":
    main()
