"""Sort, group and join far more data than fits, and report the executors' peak memory.

    make bench-memory ARGS="[--megabytes 1500] [--memory 256m] [--limit 512]"

The RDD jobs run in both lanes. The "frames" jobs use DataFrames, and with --kill an executor is
killed while each runs. Private memory is an executor's anonymous pages, resident or swapped,
sampled every 5 ms. Pages of files are left out, since the system can drop them. It needs /proc.
"""

import argparse
import os
import signal
import sys
import tempfile
import threading
import time
import zlib
from collections import Counter
from pathlib import Path

import numpy as np

import minispark
from minispark.sql import Window
from minispark.sql import functions as F

RECORD_BYTES = 100
GROUPS = "abcdefghijkl"
# The first group has half of the rows, the second a quarter, and so on.
SHARES = 0.5 ** np.minimum(np.arange(1, len(GROUPS) + 1), len(GROUPS) - 1)
ROWS_AT_ONCE = 100_000


def write_input(path, rows):
    """Lines of a random key, a group and a serial number. Gives each group's size and checksum."""
    rng, sizes, checksums = np.random.default_rng(0), Counter(), Counter()
    with path.open("wb") as out:
        for first in range(0, rows, ROWS_AT_ONCE):
            count = min(ROWS_AT_ONCE, rows - first)
            keys = rng.integers(97, 123, (count, 10), dtype=np.uint8).view("S10").ravel().tolist()
            groups = rng.choice(list(GROUPS), count, p=SHARES).tolist()
            for serial, (key, group) in enumerate(zip(keys, groups, strict=True), first):
                line = b"%s %s %086d" % (key, group.encode(), serial)
                out.write(line + b"\n")
                sizes[group] += 1
                checksums[group] += zlib.crc32(line)
    return {group: (sizes[group], checksums[group]) for group in sizes}


def sort(sc, path, output):
    pairs = sc.textFile(path).map(lambda line: (line[:10], line[11:]))
    pairs.sortByKey().map(lambda pair: pair[0] + " " + pair[1]).saveAsTextFile(output)
    return output


def is_sorted_input(output, expected):
    previous, rows, checksum = b"", 0, 0
    for part in sorted(Path(output).glob("part-*")):
        with part.open("rb") as lines:
            for line in lines:
                if line[:10] < previous:
                    return False
                previous, rows, checksum = line[:10], rows + 1, checksum + zlib.crc32(line[:-1])
    return (rows, checksum) == tuple(map(sum, zip(*expected.values(), strict=True)))


def group(sc, path, output):
    def summary(lines):
        return len(lines), sum(zlib.crc32(line.encode()) for line in lines)

    groups = sc.textFile(path).map(lambda line: (line[11], line)).groupByKey()
    return groups.mapValues(summary).collectAsMap()


def is_grouped_input(summaries, expected):
    return summaries == expected


def records(sc, path):
    lines = minispark.SparkSession(sc).read.text(str(path))
    return lines.selectExpr(
        "left(value, 10) key", "substr(value, 12, 1) g", "substr(value, 14) serial"
    )


def summarised(frame, line="concat_ws(' ', key, g, serial)"):
    totals = frame.groupBy("g").agg(F.count("*"), F.sum(F.crc32(F.expr(line))))
    return {group: (rows, checksum) for group, rows, checksum in totals.collect()}


def sort_frame(sc, path, output):
    records(sc, path).orderBy("key").selectExpr("concat_ws(' ', key, g, serial)").write.text(output)
    return output


def group_frame(sc, path, output):
    """Every row is a group of its own."""
    return summarised(
        records(sc, path).groupBy("serial").agg(F.max("key").alias("key"), F.min("g").alias("g"))
    )


def join_frame(sc, path, output):
    rows = records(sc, path)
    return summarised(rows.select("serial", "key").join(rows.select("serial", "g"), "serial"))


def window_frame(sc, path, output):
    """Half of the rows are in one window."""
    place = F.row_number().over(Window.partitionBy("g").orderBy("serial"))
    return summarised(records(sc, path).withColumn("place", place).where("place > 0"))


RDD_JOBS = [(sort, is_sorted_input), (group, is_grouped_input)]
FRAME_JOBS = [(sort_frame, is_sorted_input)]
FRAME_JOBS += [(job, is_grouped_input) for job in (group_frame, join_frame, window_frame)]


class PeakMemory(threading.Thread):
    """Watches the executors that the context has now."""

    def __init__(self, sc, kills):
        super().__init__(daemon=True)
        every_executor = sc.range(sc.defaultParallelism).barrier()
        self._pids = every_executor.mapPartitions(lambda _: [os.getpid()]).collect()
        if kills:
            threading.Timer(3, os.kill, [self._pids.pop(), signal.SIGKILL]).start()
        self._ended = threading.Event()
        self._peak = None
        self.start()

    def run(self):
        peak = max(map(private_bytes, self._pids))
        while not self._ended.wait(0.005):
            peak = max(peak, *map(private_bytes, self._pids))
        self._peak = peak

    def finish(self):
        self._ended.set()
        self.join()
        if self._peak is None:
            sys.exit("an executor could not be watched to the end; it may have been killed")
        return self._peak


def private_bytes(pid):
    fields = dict(row.split(":", 1) for row in Path(f"/proc/{pid}/status").read_text().splitlines())
    return 1024 * sum(int(fields[name].split()[0]) for name in ("RssAnon", "VmSwap"))


def measure(job, is_right, lane, path, expected, args):
    """Print a line about one job in one lane, and say whether it passed."""
    switch = "off" if lane == "python" else "on"
    with tempfile.TemporaryDirectory() as scratch:
        with minispark.Context("local[2]", executor_memory=args.memory, compile=switch) as sc:
            watcher, began = PeakMemory(sc, args.kill), time.perf_counter()
            answer = job(sc, path, f"{scratch}/output")
            seconds, peak = time.perf_counter() - began, watcher.finish() / 1e6
            metrics = sc.metrics()
        checks = {
            "WRONG ANSWER": is_right(answer, expected),
            "OVER THE LIMIT": peak <= args.limit,
            "NOT IN THAT LANE": lane == "frames"
            or (metrics["rows_compiled"] > 0) == (lane == "compiled"),
            "NO TASK WAS LOST": metrics["tasks_failed"] > 0 or not args.kill,
        }
    verdict = ", ".join(fault for fault, passed in checks.items() if not passed) or "ok"
    print(
        f"{job.__name__:<12} {lane:<9} {seconds:7.1f} s  peak {peak:4.0f} MB  "
        f"spilled {metrics['spilled_bytes'] / 1e6:5.0f} MB  {verdict}",
        flush=True,
    )
    return all(checks.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=1500, help="the input's size")
    parser.add_argument("--memory", default="256m", help="each executor's budget")
    parser.add_argument("--limit", type=float, default=512, help="the most MB that passes")
    parser.add_argument("--lanes", default="compiled,python,frames")
    parser.add_argument("--kill", action="store_true", help="kill an executor 3 s into each job")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "records.txt")
        expected = write_input(path, int(args.megabytes * 1e6) // RECORD_BYTES)
        passed = [
            measure(job, is_right, lane, path, expected, args)
            for lane in args.lanes.split(",")
            for job, is_right in (FRAME_JOBS if lane == "frames" else RDD_JOBS)
        ]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
