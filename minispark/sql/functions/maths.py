"""Functions of numbers and of their bits, and hashes."""

from __future__ import annotations

from ..column import Column
from ..errors import PySparkValueError
from ._calls import ColumnOrName, binary, call, columns, nullary, of_operands, unary

abs, negative, positive, sign, signum = map(
    unary, ("abs", "negative", "positive", "sign", "signum")
)
negate = negative
sqrt, cbrt, exp, expm1, factorial = map(unary, ("sqrt", "cbrt", "exp", "expm1", "factorial"))
ln, log10, log2, log1p, rint = map(unary, ("ln", "log10", "log2", "log1p", "rint"))
sin, cos, tan, cot, sec, csc = map(unary, ("sin", "cos", "tan", "cot", "sec", "csc"))
asin, acos, atan, sinh, cosh, tanh = map(unary, ("asin", "acos", "atan", "sinh", "cosh", "tanh"))
asinh, acosh, atanh, degrees, radians = map(
    unary, ("asinh", "acosh", "atanh", "degrees", "radians")
)
toDegrees, toRadians = degrees, radians
atan2, hypot, power = map(binary, ("atan2", "hypot", "power"))
pow = power
e, pi = map(nullary, ("e", "pi"))
try_add, try_subtract, try_multiply = map(of_operands, ("try_add", "try_subtract", "try_multiply"))
try_divide, try_mod = map(of_operands, ("try_divide", "try_mod"))


def log(arg1: ColumnOrName | float, arg2: ColumnOrName | None = None) -> Column:
    """Take the natural logarithm of `arg1`, or the logarithm of `arg2` to the base `arg1`."""
    return call("ln", arg1) if arg2 is None else call("log", arg1, arg2)


def pmod(dividend: ColumnOrName | float, divisor: ColumnOrName | float) -> Column:
    """Take the remainder, which is not negative if the divisor is positive."""
    return call("pmod", dividend, divisor)


def round(col: ColumnOrName, scale: Column | int | None = None) -> Column:
    """Round to `scale` decimal places. A half goes away from zero."""
    return call("round", col, scale)


def bround(col: ColumnOrName, scale: Column | int | None = None) -> Column:
    """Round to `scale` decimal places. A half goes to the even digit."""
    return call("bround", col, scale)


def ceil(col: ColumnOrName, scale: Column | int | None = None) -> Column:
    return call("ceil", col, scale)


def ceiling(col: ColumnOrName, scale: Column | int | None = None) -> Column:
    return call("ceiling", col, scale)


def floor(col: ColumnOrName, scale: Column | int | None = None) -> Column:
    return call("floor", col, scale)


def width_bucket(
    v: ColumnOrName, min: ColumnOrName, max: ColumnOrName, numBucket: ColumnOrName | int
) -> Column:
    """Find the value's bucket, from 1, in a histogram whose buckets are equally wide."""
    return call("width_bucket", v, min, max, numBucket)


bin, bit_count = map(unary, ("bin", "bit_count"))


def conv(col: ColumnOrName, fromBase: int, toBase: int) -> Column:
    """Write a string of digits in another base."""
    return call("conv", col, fromBase, toBase)


def bitwise_not(col: ColumnOrName) -> Column:
    return columns("~", col)


def bit_get(col: ColumnOrName, pos: ColumnOrName) -> Column:
    """Take one bit. The lowest is number 0."""
    return call("bit_get", col, pos)


def getbit(col: ColumnOrName, pos: ColumnOrName) -> Column:
    return call("getbit", col, pos)


def shiftleft(col: ColumnOrName, numBits: int) -> Column:
    return call("shiftleft", col, numBits)


def shiftright(col: ColumnOrName, numBits: int) -> Column:
    return call("shiftright", col, numBits)


def shiftrightunsigned(col: ColumnOrName, numBits: int) -> Column:
    return call("shiftrightunsigned", col, numBits)


bitwiseNOT, shiftLeft, shiftRight = bitwise_not, shiftleft, shiftright
shiftRightUnsigned = shiftrightunsigned

md5, sha, sha1, crc32 = map(unary, ("md5", "sha", "sha1", "crc32"))


def sha2(col: ColumnOrName, numBits: int) -> Column:
    """Hash with SHA-224, SHA-256, SHA-384 or SHA-512. 0 bits means 256."""
    if numBits not in (0, 224, 256, 384, 512):
        raise PySparkValueError("numBits should be 0, 224, 256, 384 or 512.", "VALUE_NOT_ALLOWED")
    return call("sha2", col, numBits)


def hash(*cols: ColumnOrName) -> Column:
    """Hash the columns to the int that Spark gives, with Murmur3."""
    return columns("hash", *cols)


def xxhash64(*cols: ColumnOrName) -> Column:
    """Hash the columns to the long that Spark gives."""
    return columns("xxhash64", *cols)
