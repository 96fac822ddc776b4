"""Time the jobs on PySpark and minispark in one run, and check that the answers agree.

    make bench ARGS="[JOB ...] [--scale 1] [--repeat 1]"

Both engines get two cores and a fresh process for each job. "job" is the time to the answer,
compiling included, on a context that has run one other job; "whole" is the process.
Reuse is never on. The engine "uncompiled" is minispark with compile=off.
"""

import argparse
import importlib
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import data
import pipeline_data
from engines import environment, start


def child(engine, module, name, folder):
    if module == "frames" and engine != "pyspark":
        importlib.import_module("minispark").install_as_pyspark()
    job = getattr(importlib.import_module(module), name)
    sc = start(engine)
    warm_up = sc.textFile(f"{folder}/edges.txt", 2).map(lambda line: (line[:1], 1))
    warm_up.reduceByKey(lambda a, b: a + b).count()
    with tempfile.TemporaryDirectory() as scratch:
        began = time.perf_counter()
        answer = job(sc, folder, scratch)
        seconds = time.perf_counter() - began
    sc.stop()
    print(json.dumps({"job": seconds, "answer": answer}))


def measure(engine, module, name, folder):
    command = [sys.executable, __file__, "--child", engine, module, name, str(folder)]
    began = time.perf_counter()
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{done.stderr[-2000:]}\n{name} failed on {engine}")
    return json.loads(done.stdout.splitlines()[-1]) | {"whole": time.perf_counter() - began}


def agree(a, b):
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(agree, a, b))
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-12)
    return type(a) is type(b) and a == b


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="JOB")
    parser.add_argument("--module", default="jobs", help="where the jobs are defined")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--repeat", type=int, default=1, help="medians of this many runs")
    parser.add_argument("--engines", default="pyspark,minispark")
    parser.add_argument("--json", type=Path, help="also write the ratios here")
    args = parser.parse_args()

    folder = Path(tempfile.gettempdir(), f"minispark-bench-{args.scale:g}")
    data.make(folder, args.scale)
    if args.module == "real" and not (folder / "pipelines/model.npy").exists():
        pipeline_data.make_data(folder / "pipelines", args.scale / 2)
    engines, ratios = args.engines.split(","), {}
    for name in args.names or [job.__name__ for job in importlib.import_module(args.module).JOBS]:
        rounds = [
            [measure(engine, args.module, name, folder) for engine in engines]
            for _ in range(args.repeat)
        ]
        if not all(agree(rounds[0][0]["answer"], run["answer"]) for r in rounds for run in r):
            sys.exit(f"{name}: the answers differ")
        line = f"{name:<12}"
        for index, engine in enumerate(engines):
            job, whole = (statistics.median(r[index][k] for r in rounds) for k in ("job", "whole"))
            line += f"  {engine} job {job:6.2f} s, whole {whole:6.2f} s"
        if len(engines) == 2:
            ratios[name] = statistics.median(r[0]["job"] / r[1]["job"] for r in rounds)
            line += f"  job ratio {ratios[name]:.1f}x"
        print(line, flush=True)
    if ratios:
        print(f"geometric mean {statistics.geometric_mean(ratios.values()):.1f}x")
    if args.json:
        args.json.write_text(json.dumps(ratios))


if __name__ == "__main__":
    child(*sys.argv[2:]) if sys.argv[1:2] == ["--child"] else main()
