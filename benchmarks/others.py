"""Time the jobs on minispark, Dask Bag and DuckDB in one run, and check that the answers agree.

    make bench-others ARGS="[JOB ...] [--scale 1]"

The method is that of run.py. Dask and DuckDB run rewritten jobs, where they have one.
"""

import argparse
import importlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import data
import jobs
import run

REWRITES = {"dask": "dask_jobs", "duckdb": "duckdb_jobs"}


def child(module, name, folder):
    rewrites = importlib.import_module(module)
    engine = rewrites.start(folder)
    with tempfile.TemporaryDirectory() as scratch:
        began = time.perf_counter()
        answer = getattr(rewrites, name)(engine, folder, scratch)
        print(json.dumps({"job": time.perf_counter() - began, "answer": answer}))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="JOB")
    parser.add_argument("--scale", type=float, default=1)
    args = parser.parse_args()

    folder = Path(tempfile.gettempdir(), f"minispark-bench-{args.scale:g}")
    data.make(folder, args.scale)
    for name in args.names or [job.__name__ for job in jobs.JOBS]:
        ours = run.measure("minispark", "jobs", name, folder)
        line = f"{name:<12}  minispark {ours['job']:6.2f} s"
        for engine, module in REWRITES.items():
            if hasattr(importlib.import_module(module), name):
                command = [sys.executable, __file__, "--child", module, name, str(folder)]
                theirs = json.loads(subprocess.check_output(command).splitlines()[-1])
                if not run.agree(ours["answer"], theirs["answer"]):
                    sys.exit(f"{name}: the answer of {engine} differs")
                line += f"  {engine} {theirs['job']:6.2f} s"
        print(line, flush=True)


if __name__ == "__main__":
    child(*sys.argv[2:]) if sys.argv[1:2] == ["--child"] else main()
