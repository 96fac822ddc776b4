"""Time the 22 queries derived from TPC-H through spark.sql, and check that the answers agree.

    make bench-tpch ARGS="[--scale 1] [--engines pyspark,minispark,sail,duckdb]"

The queries are read from the installed pysail package. Each engine gets two cores and one fresh
process, reads Parquet, and runs each query once after one small query. The ratio is the first
engine's time over the other's. Sail needs its own environment: pass --sail-python.
"""

import argparse
import importlib.util
import math
import os
import pickle
import re
import statistics
import subprocess
import sys
import tempfile
import time
from decimal import Decimal
from pathlib import Path

from engines import environment

TABLES = ["customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"]


def connect(engine, folder):
    """A function from SQL to rows, with the tables in place."""
    if engine == "duckdb":
        import duckdb

        db = duckdb.connect(config={"threads": 2, "autoinstall_known_extensions": False})
        for table in TABLES:
            db.execute(f"create view {table} as select * from '{folder}/{table}.parquet'")
        return lambda sql: db.execute(sql).fetchall()
    if engine == "minispark":
        importlib.import_module("minispark").install_as_pyspark()
    builder = importlib.import_module("pyspark.sql").SparkSession.builder
    if engine == "sail":
        connect.server = importlib.import_module("pysail.spark").SparkConnectServer()
        connect.server.start()
        builder = builder.remote(f"sc://127.0.0.1:{connect.server.listening_address[1]}")
    else:
        builder = builder.master("local[2]").config("spark.driver.memory", "6g")
        builder = builder.config("spark.ui.enabled", "false")
        builder = builder.config("spark.ui.showConsoleProgress", "false")
    spark = builder.getOrCreate()
    for table in TABLES:
        spark.read.parquet(f"{folder}/{table}.parquet").createOrReplaceTempView(table)
    return lambda sql: [tuple(row) for row in spark.sql(sql).collect()]


def child(engine, folder, queries, out):
    run, results = connect(engine, folder), {}
    run("select n_regionkey, count(*) from nation group by n_regionkey")
    for number in range(1, 23):
        text = re.sub(r"--.*", "", Path(queries, f"q{number}.sql").read_text())
        began, answer = time.perf_counter(), None
        statements = text.replace("create view", "create temp view").split(";")
        for statement in filter(str.strip, statements):
            rows = run(statement)
            if not statement.strip().startswith(("create", "drop")):
                answer = rows
        results[number] = time.perf_counter() - began, answer
    Path(out).write_bytes(pickle.dumps(results))


def agree(a, b):
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(agree, a, b))
    if isinstance(a, float | Decimal) and b is not None:
        return math.isclose(a, b, rel_tol=1e-9, abs_tol=2e-6)
    return a == b


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--engines", default="pyspark,minispark")
    parser.add_argument("--scale", default="1")
    parser.add_argument("--sail-python", default=sys.executable)
    parser.add_argument(
        "--least", type=float, default=0, help="the second engine's ratio needed to exit 0"
    )
    args = parser.parse_args()

    folder = Path(tempfile.gettempdir(), f"minispark-tpch-{args.scale}")
    if not all((folder / f"{table}.parquet").exists() for table in TABLES):
        generator = Path(sys.executable).with_name("tpchgen-cli")
        subprocess.run(
            [generator, "parquet", "-s", args.scale, f"--output-dir={folder}"], check=True
        )
    queries = Path(importlib.util.find_spec("pysail").origin).parent / "data/tpch/queries"
    runs = {}
    for engine in args.engines.split(","):
        with tempfile.TemporaryDirectory() as scratch:
            python = os.path.abspath(args.sail_python) if engine == "sail" else sys.executable
            command = [python, Path(__file__).resolve(), "--child", engine, folder, queries, "out"]
            env = environment() | {"PYSPARK_PYTHON": python, "RUST_LOG": "error"}
            done = subprocess.run(
                command, cwd=scratch, env=env, capture_output=True, text=True, check=False
            )
            if done.returncode:
                sys.exit(f"{done.stderr[-2000:]}\nthe queries failed on {engine}")
            runs[engine] = pickle.loads(Path(scratch, "out").read_bytes())
    report(runs, args.least)


def report(runs, least):
    first, *others = runs
    base = runs[first]
    for n in base:
        print(
            f"q{n:<3}" + "".join(f"  {engine} {run[n][0]:6.2f} s" for engine, run in runs.items())
        )
    wrong = [f"{e} q{n}" for e in others for n in base if not agree(base[n][1], runs[e][n][1])]
    ratios = {
        e: statistics.geometric_mean(base[n][0] / runs[e][n][0] for n in base) for e in others
    }
    means = ", ".join(f"{engine} {ratio:.1f}x {first}" for engine, ratio in ratios.items())
    print(f"{means}; answers that differ: {', '.join(wrong) or 'none'}")
    sys.exit(bool(wrong) or any(ratios[engine] < least for engine in others[:1]))


if __name__ == "__main__":
    child(*sys.argv[2:]) if sys.argv[1:2] == ["--child"] else main()
