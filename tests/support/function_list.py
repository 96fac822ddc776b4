"""Writes docs/reference/functions.md from the table of built-in functions."""

import textwrap
from pathlib import Path

from minispark.sql import functions
from minispark.sql.builtins import registry

PAGE = Path(__file__).parents[2] / "docs/reference/functions.md"
# A module of `builtins`, or else its package, gives the heading.
HEADINGS = {
    "aggregates": "Aggregates",
    "statistics": "Aggregates",
    "windows": "Over a window",
    "predicates": "Conditions and nulls",
    "arithmetic": "Numbers",
    "maths": "Numbers",
    "rounding": "Numbers",
    "text": "Strings and bytes",
    "times": "Dates, timestamps and intervals",
    "containers": "Arrays, maps and structs",
    "items": "Arrays, maps and structs",
    "generators": "Generators",
    "documents": "JSON and CSV",
    "hashes": "Hashes",
}
OTHERS = "Others"
HEAD = """\
# Functions

These work in SQL and in `pyspark.sql.functions`, with Spark's values, types and column names, apart
from the [known differences](dataframes.md#differences). Those marked † work only in SQL, `expr` and
`selectExpr`. Any other function of Spark's raises `OutOfScope`; a
[UDF](../guide/dataframes.md#call-your-own-functions) can take its place.

`python tests/support/function_list.py` writes this page from the table of functions.
"""


def page():
    groups = {heading: [] for heading in (*HEADINGS.values(), OTHERS)}
    for name in filter(str.isidentifier, registry.names()):
        family = registry.find(name).build.__module__.split(".")[3]
        groups[HEADINGS.get(family, OTHERS)].append(
            f"`{name}`" + "†" * (name not in functions.__all__)
        )
    groups["Also in `pyspark.sql.functions`"] = [
        f"`{name}`" for name in sorted(functions.__all__) if registry.find(name) is None
    ]
    return HEAD + "".join(
        f"\n## {heading}\n\n{textwrap.fill(', '.join(names), 100)}\n"
        for heading, names in groups.items()
    )


if __name__ == "__main__":
    PAGE.write_text(page())
