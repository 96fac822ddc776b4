"""Hold the advised configuration of five jobs against a grid of others, and its memory to the peak.

    python benchmarks/advice.py [--scale 0.4] [--rounds 5] [--jobs sort,join] [--verbose]

A time is that of a whole `minispark submit --tag`. The grid is run once, in a shuffled order, and
its faster half again. The two best and the advised one are then timed afresh, in turns: picking
favours whichever was lucky, so none of the earlier times count. The ratio is the median, over the
turns, of the advised one's time to a rival's in the same turn, for the rival that it is worst for.

A peak is the most private memory of any executor: its anonymous pages, resident or swapped, sampled
every 5 ms as in memory.py. It is taken in a run of its own, with the advised tag. It needs Linux.
"""

import argparse
import contextlib
import itertools
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from operator import truediv
from pathlib import Path
from statistics import median

import data
import numpy as np
from engines import environment
from memory import private_bytes

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
MINISPARK = [sys.executable, "-m", "minispark"]
JOBS = ["wordcount", "kmeans", "logistic_regression", "sort", "join"]
ALLOWED = 1.15
RIVALS = 2
MIB = 1 << 20


def orders(rng, scale):
    return (",".join(line.split(",")[1::4]) for line in data.requests(rng, scale))


def written(folder, maker, scale):
    path = folder / f"{maker.__name__}.txt"
    if not path.exists():
        with path.open("w", encoding="utf-8") as out:
            out.writelines(f"{line}\n" for line in maker(np.random.default_rng(0), scale))
    return path


def minispark(*arguments):
    done = subprocess.run(
        [*MINISPARK, *map(str, arguments)], env=environment(), capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"minispark {' '.join(map(str, arguments))} failed:\n{done.stderr}")
    return done.stdout


def prepare(job, folder, scale):
    """The script with its arguments, and the advised tag."""
    if job == "sort":
        script = [EXAMPLES / "sort.py", written(folder, data.records, scale), folder / "output"]
    elif job == "join":
        inputs = (written(folder, maker, 2 * scale) for maker in (orders, data.users))
        script = [EXAMPLES / "join.py", *inputs]
    else:
        if job == "wordcount":
            params = [f"path={written(folder, data.text, scale)}"]
        else:
            shape = ["k=8", "dim=11"] if job == "kmeans" else ["dim=10"]
            params = [f"path={written(folder, data.points, 3 * scale)}", "rounds=10", *shape]
        source = EXAMPLES / "costream" / f"{job}.cos"
        minispark(
            "costream", "build", source, "-o", folder / job, *(f"--param={p}" for p in params)
        )
        return [folder / job / "app.py"], json.loads((folder / job / "tag.json").read_text())
    return script, json.loads(minispark("advise", "--json", *script))


def grid():
    """Executors, memory in MiB, and partitions."""
    cores = len(os.sched_getaffinity(0))
    yield from itertools.product([cores], [32, 256, 2048], [cores, 4 * cores])
    yield cores, 2048, 16 * cores
    for executors in sorted({1, max(1, cores // 2), 2 * cores} - {cores}):
        yield executors, 2048, executors


def configuration_of(tag):
    return tag["executors"], tag["executor_memory_mb"], tag["partitions"]


def submission(script, tag, configuration, folder):
    shutil.rmtree(folder / "output", ignore_errors=True)
    names = "executors", "executor_memory_mb", "partitions"
    (folder / "tried.json").write_text(
        json.dumps(tag | dict(zip(names, configuration, strict=True)))
    )
    return ["submit", "--tag", folder / "tried.json", *script]


def children(pid):
    with contextlib.suppress(OSError):
        tasks = Path(f"/proc/{pid}/task").iterdir()
        return [int(child) for task in tasks for child in (task / "children").read_text().split()]
    return []


def peaks(arguments):
    """In MiB, of the largest executor and of the driver. Executors are its grandchildren."""
    command = [*MINISPARK, *map(str, arguments)]
    most = {}
    with subprocess.Popen(command, env=environment(), stdout=subprocess.DEVNULL) as driver:
        while driver.poll() is None:
            executors = (pid for server in children(driver.pid) for pid in children(server))
            for pid in (driver.pid, *executors):
                with contextlib.suppress(OSError, KeyError):  # It has just ended.
                    most[pid] = max(most.get(pid, 0), private_bytes(pid) / MIB)
            time.sleep(0.005)
    own = most.pop(driver.pid)
    if driver.returncode or not most:
        sys.exit(f"{' '.join(command)} failed, or had no executor to watch")
    return max(most.values()), own


def race(advised, timed, rounds):
    """The grid's first times, and the fresh ones of the advised configuration and its rivals."""
    others = [configuration for configuration in grid() if configuration != advised]
    random.Random(0).shuffle(others)
    first = {configuration: timed(configuration) for configuration in others}
    half = sorted(others, key=first.get)[: len(others) // 2]
    both = {c: first[c] + timed(c) for c in others if c in half}
    finalists = [advised, *sorted(both, key=both.get)[:RIVALS]]
    times = {configuration: [] for configuration in finalists}
    for turn in range(rounds):
        start = turn % len(finalists)
        for configuration in finalists[start:] + finalists[:start]:
            times[configuration].append(timed(configuration))
    return first, times


def judge(job, folder, args):
    """Print a line about one job, and say whether it passed."""
    script, tag = prepare(job, folder, args.scale)
    advised, memory = configuration_of(tag), tag["executor_memory_mb"]

    def timed(configuration):
        arguments = submission(script, tag, configuration, folder)
        began = time.perf_counter()
        minispark(*arguments)
        return time.perf_counter() - began

    peak, driver_peak = peaks(submission(script, tag, advised, folder))
    first, times = race(advised, timed, args.rounds)
    medians = {configuration: median(seconds) for configuration, seconds in times.items()}
    ratios = {c: median(map(truediv, times[advised], seconds)) for c, seconds in times.items()}
    best = max(ratios, key=ratios.get)
    ratio = ratios[best]
    checks = {
        "TOO SLOW": ratio <= ALLOWED,
        "TOO LITTLE MEMORY": peak < memory and driver_peak < tag["driver_memory_mb"],
        "TOO MUCH MEMORY": memory < 2 * peak and tag["driver_memory_mb"] < 2 * driver_peak,
    }
    verdict = ", ".join(fault for fault, passed in checks.items() if not passed) or "ok"
    print(
        f"{job:<20}{shown(advised):<14}{medians[advised]:5.2f}  {shown(best):<14}"
        f"{medians[best]:5.2f}{ratio:7.2f}{max(first.values()):9.2f}"
        f"{peak:6.0f}{memory / peak:7.2f}{driver_peak:8.0f}"
        f"{tag['driver_memory_mb'] / driver_peak:7.2f}  {verdict}",
        flush=True,
    )
    for configuration in sorted(first) if args.verbose else ():
        print(f"{'':<20}{shown(configuration):<14}{first[configuration]:5.2f}")
    for configuration, seconds in times.items() if args.verbose else ():
        print(f"{'  in turns':<20}{shown(configuration):<14}", *(f"{s:.2f}" for s in seconds))
    return all(checks.values())


def shown(configuration):
    return "{}, {}m, {}".format(*configuration)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--scale", type=float, default=0.4, help="of the inputs in data.py")
    parser.add_argument("--rounds", type=int, default=5, help="timings of each finalist")
    parser.add_argument("--jobs", default=",".join(JOBS))
    parser.add_argument("--verbose", action="store_true", help="show the whole grid")
    args = parser.parse_args()
    if unknown := set(args.jobs.split(",")) - set(JOBS):
        parser.error(f"there is no job {unknown.pop()}; they are {', '.join(JOBS)}")
    print("A configuration is executors, memory, partitions. Times are in seconds, peaks in MiB.")
    print(
        f"{'job':<20}{'advised':<21}{'fastest':<19}{'ratio':>7}{'slowest':>9}"
        f"{'peak':>6}{'tag/it':>7}{'driver':>8}{'tag/it':>7}"
    )
    with tempfile.TemporaryDirectory() as folder:
        passed = [judge(job, Path(folder), args) for job in args.jobs.split(",")]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
