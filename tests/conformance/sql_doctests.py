"""Run the DataFrame examples in the docstrings of the installed pyspark package.

    python tests/conformance/sql_doctests.py [--engine E] [--only REGEX]

A docstring has passed, is refused (OutOfScope, the honest answer for what is not built), or is
wrong. Rows of a shown table may come in any order. It reads pyspark's files and copies nothing.
"""

import argparse
import ast
import doctest
import importlib
import importlib.util
import os
import re
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

MODULES = {
    "dataframe": "dataframe.py", "column": "column.py", "group": "group.py", "window": "window.py",
    "readwriter": "readwriter.py", "functions": "functions/builtin.py",
}  # fmt: skip
# Examples that print Spark's plans, or depend on its partitions, random numbers or source tree.
LEFT_OUT = re.compile(
    r"\.explain\(|readStream|spark_partition_id|getNumPartitions|\brandn?\(|\.sample(By)?\(|randomSplit"
    r"|python/test_support"
)


class AnyRowOrder(doctest.OutputChecker):
    def check_output(self, want, got, flags):
        def rows(text):
            return sorted(" ".join(line.split()) for line in text.splitlines() if line.strip())

        return super().check_output(want, got, flags) or (
            want.startswith("+-") and rows(want) == rows(got)
        )


def docstrings(parent, prefix):
    for node in parent.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield f"{prefix}.{node.name}", ast.get_docstring(node) or ""
            if isinstance(node, ast.ClassDef):
                yield from docstrings(node, f"{prefix}.{node.name}")


def session(engine):
    if engine == "minispark":
        importlib.import_module("minispark").install_as_pyspark()
    builder = importlib.import_module("pyspark.sql").SparkSession.builder
    builder = builder.master("local[2]").config("spark.ui.enabled", "false")
    builder = builder.config("spark.ui.showConsoleProgress", "false")
    spark = builder.config("spark.sql.shuffle.partitions", "2").getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    return spark


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--engine", default="minispark", choices=["minispark", "pyspark"])
    parser.add_argument("--only", type=re.compile, default=re.compile(""))
    parser.add_argument("--least", type=int, default=0, help="passes needed to exit 0")
    parser.add_argument("--allow", type=int, default=0, help="wrong ones that still exit 0")
    args = parser.parse_args()

    folder = Path(importlib.util.find_spec("pyspark").origin).parent / "sql"
    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ["MINISPARK_BAD_INPUT"] = "permissive"  # The answers are PySpark's.
    scratch = tempfile.TemporaryDirectory()
    os.chdir(scratch.name)
    warnings.simplefilter("ignore")
    spark = session(args.engine)
    names = {"spark": spark, "__name__": "__main__", "os": os, "tempfile": tempfile}
    for module in ("pyspark.sql", "pyspark.sql.types", "pyspark.sql.functions"):
        public = importlib.import_module(module)
        names |= {
            name: getattr(public, name)
            for name in getattr(public, "__all__", dir(public))
            if hasattr(public, name)
        }
    # Some examples use these without importing them.
    level = importlib.import_module("pyspark").StorageLevel
    names |= {"sys": sys, "Any": Any, "StorageLevel": level, "slice": slice, "__file__": __file__}
    totals = Counter()
    for group, file in MODULES.items():
        counts = Counter()
        for name, text in docstrings(ast.parse((folder / file).read_text()), group):
            if ">>>" not in text or LEFT_OUT.search(text) or not args.only.search(name):
                continue
            test = doctest.DocTestParser().get_doctest(text, dict(names), name, file, 0)
            runner = doctest.DocTestRunner(
                AnyRowOrder(), optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            )
            failures = []
            if not runner.run(test, out=failures.append).attempted:
                continue
            verdict = (
                "passed" if not failures else "refused" if "OutOfScope" in failures[0] else "wrong"
            )
            counts[verdict] += 1
            if verdict == "wrong":
                print(
                    f"WRONG {name}\n{failures[0][-700:]}".encode(
                        "ascii", "backslashreplace"
                    ).decode(),
                    flush=True,
                )
        print(f"{group}: {dict(counts)}", flush=True)
        totals += counts
    print("sql doctests:", ", ".join(f"{totals[v]} {v}" for v in ("passed", "refused", "wrong")))
    spark.stop()
    sys.exit(totals["passed"] < max(args.least, 1) or totals["wrong"] > args.allow)


if __name__ == "__main__":
    main()
