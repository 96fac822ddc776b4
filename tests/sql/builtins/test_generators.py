"""The functions that make several rows of one."""

import awkward_values as tables
from frame_oracle import Oracle

oracle = Oracle(__file__)

oracle.expressions(
    "nested", *tables.NESTED,
    "explode(a)", "explode_outer(a)", "posexplode(a)", "posexplode_outer(a)", "explode(m)",
    "explode_outer(m)", "posexplode_outer(m)", "inline(r)", "inline_outer(r)", "explode(r)",
    "stack(2, n, 'a', 5)", "explode(n)",
)  # fmt: skip

test_as_spark_does = oracle.test()
