"""Print the commonest words.

    python examples/wordcount.py [PATH ...]

With no path, it reads the source of Python's own standard library.
"""

import os
import sys
import sysconfig
import time
from operator import add

from minispark import SparkContext

# The library's test suites hold files that are badly encoded on purpose.
NOT_THE_LIBRARY = {"site-packages", "dist-packages", "test", "tests"}


def standard_library():
    for folder, subfolders, names in os.walk(sysconfig.get_path("stdlib")):
        subfolders[:] = sorted(set(subfolders) - NOT_THE_LIBRARY)
        yield from (os.path.join(folder, name) for name in sorted(names) if name.endswith(".py"))


began = time.perf_counter()
with SparkContext(appName="wordcount") as sc:
    counts = (
        sc.textFile(sys.argv[1:] or list(standard_library()))
        .flatMap(lambda line: line.split())
        .map(lambda word: (word, 1))
        .reduceByKey(add)
    )
    for word, count in counts.takeOrdered(20, key=lambda pair: (-pair[1], pair[0])):
        print(f"{count:>9} {word}")
    metrics = sc.metrics()

rows = metrics["rows_compiled"] + metrics["rows_interpreted"]
print(
    f"\n{metrics['input_bytes'] / 1e6:.1f} MB in {time.perf_counter() - began:.2f} s, "
    f"start-up included; {metrics['rows_compiled'] / max(rows, 1):.1%} of rows compiled"
)
