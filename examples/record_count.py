"""Count the records of a log that is appended to, and read only the new ones.

    minispark submit --reuse STORE examples/record_count.py PATH

With no path, it appends to a log of its own three times, with a store of its own.
"""

import sys
import tempfile

from minispark import SparkContext


def report(path, **settings):
    with SparkContext(appName="record count", **settings) as sc:
        records = sc.textFile(path).filter(lambda line: line.strip()).count()
        print(f"{records} records  ({sc.metrics()['input_bytes']} bytes parsed)")


if len(sys.argv) > 1:
    report(sys.argv[1])
else:
    with tempfile.NamedTemporaryFile("a") as log, tempfile.TemporaryDirectory() as store:
        for records in (10_000, 100, 0):
            print("GET /home\n" * records, end="", file=log, flush=True)
            report(log.name, reuse=store)
