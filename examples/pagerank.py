"""Print the highest-ranked pages of a link graph.

    python examples/pagerank.py [PATH]

Each line is `source target`.
"""

import sys
from operator import add

from minispark import SparkContext

SAMPLE = ["a b", "a c", "b c", "c a", "d c"]
DAMPING = 0.85
ROUNDS = 20

with SparkContext(appName="PageRank") as sc:
    lines = sc.textFile(sys.argv[1]) if sys.argv[1:] else sc.parallelize(SAMPLE)
    edges = lines.map(str.split).filter(len).map(lambda f: (f[0], f[1])).distinct().cache()
    links = edges.groupByKey().cache()
    # A page that nothing links to gets no share, and must still keep its rank.
    no_shares = edges.flatMap(lambda edge: edge).distinct().map(lambda page: (page, 0.0)).cache()
    ranks = no_shares.mapValues(lambda _: 1.0)
    for _ in range(ROUNDS):
        shares = links.join(ranks).flatMap(
            lambda row: [(target, row[1][1] / len(row[1][0])) for target in row[1][0]]
        )
        totals = shares.union(no_shares).reduceByKey(add)
        ranks = totals.mapValues(lambda total: 1 - DAMPING + DAMPING * total)
    for page, rank in ranks.takeOrdered(10, key=lambda pair: (-pair[1], pair[0])):
        print(f"{page} {rank:.4f}")
