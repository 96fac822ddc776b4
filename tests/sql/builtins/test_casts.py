"""Casts between the types, in ANSI mode and with it off."""

import awkward_values as tables
from frame_oracle import Oracle

oracle = Oracle(__file__)

oracle.in_both_modes(
    "numerals", *tables.NUMERALS,
    "CAST(s AS TINYINT)", "CAST(s AS INT)", "CAST(s AS BIGINT)", "CAST(s AS DOUBLE)",
    "CAST(s AS FLOAT)", "CAST(s AS DECIMAL(5,2))", "CAST(s AS BOOLEAN)",
    "TRY_CAST(s AS TINYINT)", "TRY_CAST(s AS INT)", "TRY_CAST(s AS BIGINT)",
    "TRY_CAST(s AS DOUBLE)", "TRY_CAST(s AS FLOAT)", "TRY_CAST(s AS DECIMAL(5,2))",
    "TRY_CAST(s AS BOOLEAN)",
)  # fmt: skip
oracle.in_both_modes(
    "times", *tables.TIMES,
    "CAST(CAST(s AS DATE) AS STRING)", "CAST(CAST(s AS TIMESTAMP) AS STRING)",
    "CAST(CAST(s AS TIMESTAMP_NTZ) AS STRING)", "CAST(TRY_CAST(s AS DATE) AS STRING)",
    "CAST(TRY_CAST(s AS TIMESTAMP) AS STRING)", "CAST(TRY_CAST(s AS TIMESTAMP_NTZ) AS STRING)",
    "CAST(TRY_CAST(s AS TIMESTAMP) AS BIGINT)", "CAST(TRY_CAST(s AS TIMESTAMP) AS DOUBLE)",
    "CAST(TRY_CAST(s AS TIMESTAMP) AS DATE)", "CAST(TRY_CAST(s AS DATE) AS INT)",
    "TRY_CAST(s AS DATE) < TRY_CAST(s AS TIMESTAMP)",
)  # fmt: skip
oracle.in_both_modes(
    "doubles", *tables.DOUBLES,
    "CAST(d AS INT)", "CAST(d AS TINYINT)", "CAST(d AS DECIMAL(5,2))", "TRY_CAST(d AS SMALLINT)",
    "CAST(CAST(d AS FLOAT) AS DECIMAL(20,10))",
)  # fmt: skip
oracle.in_both_modes(
    "extremes", *tables.EXTREMES,
    "CAST(d AS INT)", "CAST(d AS BIGINT)", "CAST(d AS SMALLINT)", "CAST(d AS FLOAT)",
    "CAST(d AS STRING)", "CAST(d AS DECIMAL(38,0))", "TRY_CAST(d AS BIGINT)",
)  # fmt: skip
oracle.in_both_modes(
    "wholes", *tables.WHOLES,
    "CAST(l AS INT)", "CAST(i AS TINYINT)", "CAST(l AS DOUBLE)", "CAST(l AS FLOAT)",
    "CAST(l AS DECIMAL(5,1))", "CAST(i AS BOOLEAN)", "CAST(i AS BINARY)", "CAST(i AS DATE)",
    "CAST(CAST(i AS TIMESTAMP) AS STRING)", "CAST(CAST(y AS INTERVAL DAY) AS STRING)",
)  # fmt: skip
oracle.in_both_modes(
    "decimals", *tables.DECIMALS,
    "CAST(m AS INT)", "CAST(w AS BIGINT)", "CAST(m AS TINYINT)", "CAST(w AS DOUBLE)",
    "CAST(m AS FLOAT)", "CAST(w AS STRING)", "CAST(m AS DECIMAL(4,1))",
    "CAST(w AS DECIMAL(5,5))", "CAST(m AS BOOLEAN)", "CAST(CAST(m AS TIMESTAMP) AS STRING)",
)  # fmt: skip
oracle.in_both_modes(
    "operands", *tables.OPERANDS,
    "CAST(struct(a, array(b)) AS STRING)",
)  # fmt: skip
oracle.in_both_modes(
    "nested", *tables.NESTED,
    "CAST(a AS STRING)", "CAST(m AS STRING)", "CAST(r AS STRING)", "CAST(a AS ARRAY<STRING>)",
    "CAST(m AS MAP<STRING, DOUBLE>)",
)  # fmt: skip

test_as_spark_does = oracle.test()
