"""Arithmetic, comparisons and choices, with the coercions that they make."""

import awkward_values as tables
from frame_oracle import Oracle

oracle = Oracle(__file__)

oracle.in_both_modes(
    "operands", *tables.OPERANDS,
    "a + b", "a - b", "a * b", "a / b", "a % b", "a div b", "mod(a, b)", "pmod(a, b)",
    "try_add(a, b)", "try_subtract(a, b)", "try_divide(a, b)", "try_mod(a, b)", "a <=> b",
    "a != b", "equal_null(a, b)", "a > 0 AND b > 0", "a > 0 OR b > 0", "NOT a > b",
    "b <> 0 AND a / b > 1", "a NOT IN (b, 7)", "array(a) < array(b)",
    "struct(a, 1) = struct(b, 1)", "array(a) IN (array(b))", "greatest(array(a), array(b))",
)  # fmt: skip
oracle.in_both_modes(
    "wholes", *tables.WHOLES,
    "-i", "abs(y)", "abs(l)", "positive(i)", "~y", "y & i", "i | l", "y ^ y", "y + y", "y * 2",
    "l + 1", "l * i", "l - 1", "l div -1", "l % -1", "l / 2", "try_add(l, l)",
    "try_multiply(y, y)", "i + 1.5", "i + '1'", "i + CAST(1 AS FLOAT)", "i * NULL", "i = '5'",
    "i IN (5, NULL)", "i IN ('5', 0)", "i = true", "i + true", "i BETWEEN 0 AND l",
    "coalesce(y, l, 0)", "coalesce(i, 'x')", "greatest(y, i, 3)", "least(l, NULL, 2.5)",
    "nullif(i, 5)", "nvl(y, 1.5)", "nvl2(i, y, l)", "nullifzero(y)", "zeroifnull(y)",
    "if(i > 0, y, 'no')", "CASE i WHEN 5 THEN 'five' WHEN 0 THEN 'zero' END", "typeof(y + 1)",
    "assert_true(i > 0)", "if(i = 5, raise_error('five'), 1)",
)  # fmt: skip
oracle.in_both_modes(
    "decimals", *tables.DECIMALS,
    "m + m", "m * m", "m / 7", "1 / m", "m % 0.7", "m div 0.3", "pmod(m, 2)", "w + m", "w * w",
    "w / m", "w * 2", "w - 1", "abs(m)", "try_divide(w, m)", "try_multiply(w, w)",
    "m + 1e0", "m = w", "m > 1", "m = '25'", "coalesce(m, w)", "coalesce(m, 1)",
)  # fmt: skip
oracle.in_both_modes(
    "numerals", *tables.NUMERALS,
    "s + 1", "s * 1.5", "s > 1", "s = 1.9", "s / s", "-s", "round(s)",
    "substring('abcdefgh', s)",
)  # fmt: skip
oracle.in_both_modes(
    "times", *tables.TIMES,
    "s > DATE '2020-01-04'",
)  # fmt: skip
oracle.in_both_modes(
    "reals", *tables.REALS,
    "a + b", "a / b", "a % b", "pmod(a, b)", "try_divide(a, b)", "a = b", "a < b", "a <=> b",
    "a IN (b, 1)", "greatest(a, b)", "least(a, b)", "nanvl(a, b)", "nullif(a, b)",
    "array(a) = array(b)",
)  # fmt: skip
oracle.expressions(
    "doubles", *tables.DOUBLES,
    "abs(d)", "negative(d)", "isnan(d)",
)  # fmt: skip
oracle.expressions(
    "nested", *tables.NESTED,
    "m = m", "concat(a, a)", "reverse(r)",
)  # fmt: skip

test_as_spark_does = oracle.test()
