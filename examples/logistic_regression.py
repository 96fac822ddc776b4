"""Fit a linear classifier by gradient descent, and print its weights and its accuracy.

    python examples/logistic_regression.py [PATH]

Each line is a label, 1 or -1, and then the features, with spaces between them.
"""

import sys
from operator import add

import numpy as np

from minispark import SparkContext

SAMPLE = [
    f"{1 if 2 * x > y else -1} {x} {y}"
    for x in range(-4, 5)
    for y in range(-4, 5)
    if abs(2 * x - y) > 1
]
ROUNDS = 30
STEP = 0.5

with SparkContext(appName="logistic regression") as sc:
    lines = sc.textFile(sys.argv[1]) if sys.argv[1:] else sc.parallelize(SAMPLE)
    rows = lines.filter(len).map(lambda line: np.array([float(x) for x in line.split()])).cache()
    count, w = rows.count(), np.zeros(len(rows.first()) - 1)
    for _ in range(ROUNDS):
        slopes = rows.map(lambda r: (1 / (1 + np.exp(-r[0] * w.dot(r[1:]))) - 1) * r[0] * r[1:])
        w = w - STEP * slopes.reduce(add) / count
    right = rows.filter(lambda r: r[0] * w.dot(r[1:]) > 0).count()

print("weights", *(f"{x:.4f}" for x in w))
print(f"accuracy {right / count:.1%}")
