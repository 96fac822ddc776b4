"""Count words over a folder that grows, and pay only for what is new.

    minispark submit --reuse STORE examples/word_histogram.py FOLDER

With no folder, it grows one of its own for three days, with a store of its own.
"""

import sys
import tempfile
from operator import add
from pathlib import Path

from minispark import SparkContext

DAYS = ["to be or not to be\n" * 1000, "that is the question\n" * 10, "to sleep\n" * 5]


def report(folder, **settings):
    with SparkContext(appName="word histogram", **settings) as sc:
        words = sc.textFile(folder).flatMap(lambda line: line.split())
        counts = words.map(lambda word: (word, 1)).reduceByKey(add)
        histogram = counts.sortBy(lambda pair: (-pair[1], pair[0])).take(5)
        print(*(f"{word}:{count}" for word, count in histogram), end="  ")
        print(f"({sc.metrics()['input_bytes']} bytes parsed)")


if len(sys.argv) > 1:
    report(sys.argv[1])
else:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as store:
        for day, text in enumerate(DAYS):
            Path(folder, f"day-{day}.txt").write_text(text)
            report(folder, reuse=store)
