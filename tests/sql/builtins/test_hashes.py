"""Digests, and the two hashes that must agree with Spark's bit for bit."""

import awkward_values as tables
from frame_oracle import Oracle

oracle = Oracle(__file__)

oracle.expressions(
    "texts", *tables.TEXTS,
    "md5(s)", "sha1(s)", "sha2(s, 256)", "sha2(s, 224)", "sha2(s, 1)", "crc32(s)", "hash(s)",
    "xxhash64(s)", "hash(s, 1, NULL)", "xxhash64(repeat(s, 9))",
    "hash(array(s, NULL, 'z'), struct(s, 2))",
)  # fmt: skip
oracle.expressions(
    "bytes", *tables.BYTES,
    "md5(x)", "sha2(x, 512)", "crc32(x)", "hash(x)", "xxhash64(x)",
)  # fmt: skip
oracle.expressions(
    "doubles", *tables.DOUBLES,
    "hash(d)", "xxhash64(d)", "hash(CAST(d AS FLOAT))",
)  # fmt: skip
oracle.expressions(
    "extremes", *tables.EXTREMES,
    "hash(d)",
)  # fmt: skip
oracle.expressions(
    "wholes", *tables.WHOLES,
    "hash(y, i, l)", "xxhash64(y, i, l)", "xxhash64(CAST(i AS TIMESTAMP))",
    "hash(i > 0, DATE '1969-12-31')",
)  # fmt: skip
oracle.expressions(
    "decimals", *tables.DECIMALS,
    "hash(m)", "hash(w)", "xxhash64(m, w)",
)  # fmt: skip
oracle.expressions(
    "nested", *tables.NESTED,
    "hash(a, r)", "xxhash64(r)", "hash(m)",
)  # fmt: skip

test_as_spark_does = oracle.test()
