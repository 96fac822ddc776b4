"""Makes `import pyspark` mean minispark."""

import sys

import minispark


def install_as_pyspark() -> None:
    sys.modules["pyspark"] = minispark
