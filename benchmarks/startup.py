"""Time scripts that do next to nothing, on both engines.

    make bench-startup ARGS="[rdd] [frame] [queries] [--repeat 5]"

rdd      a whole script that starts a context and sums ten numbers
frame    a whole script that makes a three-row DataFrame and shows a groupBy of it
queries  200 such queries, each on a new DataFrame, in a session that has run one
"""

import argparse
import statistics
import subprocess
import sys
import time

from engines import environment

RDD = """
import sys
from engines import start

sc = start(sys.argv[1])
assert sc.parallelize(range(10)).sum() == 45
sc.stop()
"""
FRAMES = """
import sys
import time
from engines import start

if sys.argv[1] != "pyspark":
    import minispark

    minispark.install_as_pyspark()
from pyspark.sql import SparkSession

def show(n):
    rows = [("a", n), ("b", 2), ("a", 3)]
    spark.createDataFrame(rows, ["key", "n"]).groupBy("key").sum("n").show()

spark = SparkSession(start(sys.argv[1]))
show(0)
began = time.perf_counter()
for n in range(1, int(sys.argv[2]) + 1):
    show(n)
print(time.perf_counter() - began)
spark.stop()
"""
MEASURES = ("rdd", "frame", "queries")


def seconds(engine, measure, queries):
    more = queries if measure == "queries" else 0
    command = [sys.executable, "-c", RDD if measure == "rdd" else FRAMES, engine, str(more)]
    began = time.perf_counter()
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, check=False)
    whole = time.perf_counter() - began
    rows = [] if measure == "rdd" else [f"|  a|{n + 3:6}|" for n in range(more + 1)]
    if done.returncode or not all(row in done.stdout for row in rows):
        sys.exit(f"{done.stdout[-2000:]}{done.stderr[-2000:]}\n{measure} failed on {engine}")
    return float(done.stdout.split()[-1]) if measure == "queries" else whole


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help="all three unless given")
    parser.add_argument("--repeat", type=int, default=5, help="medians of this many runs")
    parser.add_argument("--queries", type=int, default=200)
    parser.add_argument("--engines", default="pyspark,minispark")
    args = parser.parse_args()
    if not set(args.measures) <= set(MEASURES):
        parser.error(f"the measures are {', '.join(MEASURES)}")

    engines = args.engines.split(",")
    for measure in args.measures or MEASURES:
        rounds = [[seconds(e, measure, args.queries) for e in engines] for _ in range(args.repeat)]
        line = f"{measure:<8}"
        for engine, times in zip(engines, zip(*rounds, strict=True), strict=True):
            line += f"  {engine} {statistics.median(times):6.3f} s"
        if len(engines) == 2:
            line += f"  ratio {statistics.median(first / second for first, second in rounds):.1f}x"
        print(line, flush=True)


if __name__ == "__main__":
    main()
