"""Runs the examples in the docstrings of the PySpark in FOLDER: minispark submit THIS FOLDER."""

import ast
import doctest
import os
import re
import sys
import tempfile
from pathlib import Path

from pyspark import RDD, SparkContext, StorageLevel
from pyspark.sql import SparkSession

FILES = ["core/rdd.py", "core/context.py", "core/broadcast.py", "accumulators.py"]
# These name Java things or PySpark's internals, need another set-up, or depend on hash order or
# on which rows a seed picks.
LEFT_OUT = re.compile(
    r"[hH]adoop|[sS]equenceFile|\.(persist|Accumulator|getSystemProperty|toDebugString|uiWebUrl"
    r"|SparkContext|BoundedFloat|portable_hash|intersection|sample)$|RDDBarrier"
)


def docstrings(parent, prefix):
    for node in parent.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield f"{prefix}.{node.name}", ast.get_docstring(node) or ""
            yield from docstrings(node, f"{prefix}.{node.name}")


def main(folder):
    sc = SparkContext("local[4]")
    sc.setCheckpointDir("checkpoints")
    names = {"sc": sc, "spark": SparkSession.builder.getOrCreate(), "__name__": "__main__"}
    names |= {thing.__name__: thing for thing in (RDD, StorageLevel, os, tempfile)}
    names["SparkContext"] = SparkContext
    runner, failed = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS), []
    for file in FILES:
        for name, text in docstrings(ast.parse((folder / file).read_text()), Path(file).stem):
            if ">>>" in text and not LEFT_OUT.search(name):
                test = doctest.DocTestParser().get_doctest(text, dict(names), name, file, 0)
                failed.append(runner.run(test).failed > 0)
    print(f"{failed.count(False)} passed, {failed.count(True)} failed")


main(Path(sys.argv[1]))
