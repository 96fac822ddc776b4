"""Join orders with customers, and print what each country spent.

    python examples/join.py [ORDERS CUSTOMERS]

An order is `customer,cents`, and a customer is `customer,country`.
"""

import sys
from operator import add

from minispark import SparkContext

ORDERS = ["ada,1200", "bo,300", "ada,800", "chen,450", "dara,50", "nobody,999"]
CUSTOMERS = ["ada,GB", "bo,SE", "chen,CN", "dara,GB", "eve,FR"]

if len(sys.argv) not in (1, 3):
    sys.exit(__doc__)


def pairs(lines):
    rows = lines.filter(lambda line: line != "").map(lambda line: line.split(","))
    return rows.map(lambda fields: (fields[0], fields[1]))


with SparkContext(appName="join") as sc:
    if sys.argv[1:]:
        orders, customers = sc.textFile(sys.argv[1]), sc.textFile(sys.argv[2])
    else:
        orders, customers = sc.parallelize(ORDERS), sc.parallelize(CUSTOMERS)
    spent = pairs(customers).join(pairs(orders).mapValues(int)).values().reduceByKey(add)
    for country, cents in sorted(spent.collect()):
        print(country, cents)
