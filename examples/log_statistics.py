"""For the busiest pages of a request log: hits, server errors, and the mean and largest size.

    python examples/log_statistics.py [PATH]

Each line is `time,user,method,path,status,bytes`.
"""

import sys

from minispark import SparkContext

SAMPLE = [
    "1700000000,u1,GET,/home,200,1200",
    "1700000001,u2,GET,/search,200,5000",
    "1700000002,u1,POST,/cart,500,90",
    "1700000003,u3,GET,/home,304,0",
    "1700000004,u2,GET,/search,503,100",
    "1700000005,u3,GET,/home,200,1500",
]

with SparkContext(appName="log statistics") as sc:
    lines = sc.textFile(sys.argv[1]) if sys.argv[1:] else sc.parallelize(SAMPLE)
    pages = (
        lines.filter(lambda line: line != "")
        .map(lambda line: line.split(","))
        .map(lambda f: (f[3], (1, 1 if int(f[4]) >= 500 else 0, int(f[5]), int(f[5]))))
        .reduceByKey(lambda a, b: (a[0] + b[0], a[1] + b[1], a[2] + b[2], max(a[3], b[3])))
    )
    print(f"{'page':<20} {'hits':>9} {'errors':>9} {'mean':>9} {'largest':>9}")
    busiest = pages.takeOrdered(10, key=lambda page: (-page[1][0], page[0]))
    for page, (hits, errors, total, largest) in busiest:
        print(f"{page:<20} {hits:>9} {errors:>9} {total / hits:>9.1f} {largest:>9}")
