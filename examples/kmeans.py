"""Find K centres among points, with Lloyd's algorithm.

    python examples/kmeans.py [PATH [K]]

Each line is a point's coordinates, with spaces between them.
"""

import sys

import numpy as np

from minispark import SparkContext

SAMPLE = [
    f"{x + dx} {y + dy}"
    for x, y in [(0, 0), (10, 0), (5, 8)]
    for dx in (-1, 0, 1)
    for dy in (-1, 0, 1)
]
K = int(sys.argv[2]) if sys.argv[2:] else 3
MAX_ROUNDS = 50


def distances(point, centres):
    return ((centres - point) ** 2).sum(axis=1)


with SparkContext(appName="k-means") as sc:
    lines = sc.textFile(sys.argv[1]) if sys.argv[1:] else sc.parallelize(SAMPLE)
    points = lines.filter(len).map(lambda line: np.array([float(x) for x in line.split()])).cache()

    # Each centre starts as far as it can from the others, so that two seldom share a cluster.
    centres = np.array([points.first()])
    while len(centres) < K:
        centres = np.vstack([centres, points.max(key=lambda p: distances(p, centres).min())])

    for _ in range(MAX_ROUNDS):
        members = points.map(lambda p: (int(np.argmin(distances(p, centres))), (p, 1)))
        sums = members.reduceByKey(lambda a, b: (a[0] + b[0], a[1] + b[1]))
        before = centres.copy()
        for index, (total, count) in sums.collect():
            centres[index] = total / count
        if np.allclose(centres, before):
            break

for centre in sorted(centres.tolist()):
    print(*(f"{x:.3f}" for x in centre))
