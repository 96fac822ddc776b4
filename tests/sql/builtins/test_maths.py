"""Rounding, powers, logarithms, trigonometry and bits."""

import awkward_values as tables
from frame_oracle import Oracle

oracle = Oracle(__file__)

oracle.expressions(
    "rounded_doubles", *tables.DOUBLES,
    "round(d)", "bround(d)", "rint(d)", "ceil(d)", "ceiling(d)", "floor(d)", "round(d, 2)",
    "bround(d, 2)", "round(d, -2)", "bround(d, -2)", "round(d, 20)", "round(d, NULL)",
    "round(CAST(d AS FLOAT), 2)", "ceil(d, 1)", "floor(d, -1)",
)  # fmt: skip
oracle.in_both_modes(
    "rounded_extremes", *tables.EXTREMES,
    "round(d, 1)", "bround(d)", "ceil(d)", "floor(d)", "rint(d)",
)  # fmt: skip
oracle.in_both_modes(
    "rounded_wholes", *tables.WHOLES,
    "round(i, -1)", "bround(l, -1)", "round(y, -1)", "round(i, 2)", "ceil(i)", "floor(l, -2)",
    "conv(l, 10, 36)", "conv(i, 10, -2)", "conv(l, 16, 10)", "conv(i, 2, 10)", "conv(i, 1, 10)",
)  # fmt: skip
oracle.in_both_modes(
    "rounded_decimals", *tables.DECIMALS,
    "round(m)", "round(m, 2)", "bround(m, 2)", "round(m, -1)", "round(m, 5)", "round(w, 9)",
    "round(w)", "bround(w)", "ceil(m)", "floor(w)", "ceil(m, 1)", "floor(m, -4)",
)  # fmt: skip
oracle.expressions(
    "doubles", *tables.DOUBLES,
    "sqrt(d)", "cbrt(d)", "exp(d)", "expm1(d)", "ln(d)", "log(d)", "log2(d)", "log10(d)",
    "log1p(d)", "sin(d)", "cos(d)", "tan(d)", "cot(d)", "sec(d)", "csc(d)", "asin(d)", "acos(d)",
    "atan(d)", "sinh(d)", "cosh(d)", "tanh(d)", "asinh(d)", "acosh(d)", "atanh(d)", "degrees(d)",
    "radians(d)", "sign(d)", "signum(d)", "width_bucket(d, 0, 2.5, 5)",
    "width_bucket(d, 2, -1, 4)", "e() + pi()",
)  # fmt: skip
oracle.expressions(
    "extremes", *tables.EXTREMES,
    "sqrt(d)", "ln(d)", "asinh(d)", "acosh(d)", "width_bucket(d, 0, 1, 2)",
)  # fmt: skip
oracle.expressions(
    "wholes", *tables.WHOLES,
    "factorial(i)", "bin(i)", "shiftleft(i, 30)", "shiftleft(l, y)", "shiftright(i, y)",
    "shiftrightunsigned(i, 1)", "shiftrightunsigned(l, y)", "bit_count(i)", "bit_get(l, 63)",
    "getbit(i, y)", "chr(l)", "sign(l)",
)  # fmt: skip
oracle.expressions(
    "decimals", *tables.DECIMALS,
    "sqrt(m)",
)  # fmt: skip
oracle.expressions(
    "reals", *tables.REALS,
    "pow(a, b)", "power(a, 2)", "atan2(a, b)", "hypot(a, b)", "log(a, b)",
)  # fmt: skip

test_as_spark_does = oracle.test()
