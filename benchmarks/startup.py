"""Time a whole script that starts a context and sums ten numbers, on both engines.

make bench-startup ARGS="[--repeat 5]"
"""

import argparse
import statistics
import subprocess
import sys
import time

from engines import environment

SCRIPT = """
import sys
from engines import start

sc = start(sys.argv[1])
print(sc.parallelize(range(10)).sum())
sc.stop()
"""


def seconds(engine):
    command = [sys.executable, "-c", SCRIPT, engine]
    began = time.perf_counter()
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, check=False)
    if done.returncode or done.stdout.split()[-1:] != ["45"]:
        sys.exit(f"{done.stdout}{done.stderr[-2000:]}\nthe script failed on {engine}")
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeat", type=int, default=5, help="medians of this many runs")
    parser.add_argument("--engines", default="pyspark,minispark")
    args = parser.parse_args()

    engines = args.engines.split(",")
    rounds = [[seconds(engine) for engine in engines] for _ in range(args.repeat)]
    for index, engine in enumerate(engines):
        print(f"{engine:<10} {statistics.median(times[index] for times in rounds):6.3f} s")
    if len(engines) == 2:
        print(f"ratio {statistics.median(first / second for first, second in rounds):.1f}x")


if __name__ == "__main__":
    main()
