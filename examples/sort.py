"""Sort lines, however many there are. Prints them, or saves them to a new folder.

python examples/sort.py [PATH [OUTPUT]]
"""

import sys

from minispark import SparkContext

SAMPLE = ["pear", "apple", "quince", "fig", "banana", "apple", "cherry"]

with SparkContext(appName="sort") as sc:
    lines = sc.textFile(sys.argv[1]) if sys.argv[1:] else sc.parallelize(SAMPLE)
    ordered = lines.sortBy(lambda line: line)
    if sys.argv[2:]:
        ordered.saveAsTextFile(sys.argv[2])
    else:
        for line in ordered.toLocalIterator():
            print(line)
