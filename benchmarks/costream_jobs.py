"""Time the applications built from COStream beside the hand-written examples.

    python benchmarks/costream_jobs.py [--scale 0.5] [--repeat 3]

A time is that of a whole process, and the median of runs taken in turns. Both must give the same
answer. The hand-written k-means stops when its centres settle, and COStream's `iterate` has a
fixed count, so NumPy first finds how many rounds that is.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import data
import numpy as np
from engines import environment

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
ALLOWED = 2
K = 8
MAX_ROUNDS = 50


def python(*arguments):
    """The seconds that it takes, and the words of each line that it prints."""
    began = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=environment(), capture_output=True, encoding="utf-8")
    seconds = time.perf_counter() - began
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return seconds, [line.split() for line in done.stdout.splitlines()]


def written(path, lines):
    with path.open("w", encoding="utf-8") as out:
        out.writelines(f"{line}\n" for line in lines)
    return path


def built(name, folder, **parameters):
    given = (f"--param={key}={value}" for key, value in parameters.items())
    source = EXAMPLES / "costream" / f"{name}.cos"
    python("-m", "minispark", "costream", "build", source, "-o", folder / name, *given)
    return [folder / name / "app.py"]


def wordcount(folder, scale):
    path = written(folder / "text.txt", data.text(np.random.default_rng(0), scale))

    def agree(by_hand, generated):
        commonest = sorted(generated, key=lambda row: (-int(row[1]), row[0]))[:20]
        return by_hand[:20] == [row[::-1] for row in commonest]

    return [EXAMPLES / "wordcount.py", path], built("wordcount", folder, path=path), agree


def rounds_to_settle(points):
    def distances(centres):
        return np.array([((points - centre) ** 2).sum(axis=1) for centre in centres])

    centres = points[:1]
    while len(centres) < K:
        centres = np.vstack([centres, points[distances(centres).min(axis=0).argmax()]])
    for rounds in range(1, MAX_ROUNDS + 1):
        before, nearest = centres, distances(centres).argmin(axis=0)
        centres = np.array([points[nearest == index].mean(axis=0) for index in range(K)])
        if np.allclose(centres, before):
            return rounds
    return MAX_ROUNDS


def kmeans(folder, scale):
    path = written(folder / "points.txt", data.points(np.random.default_rng(0), scale))
    points = np.loadtxt(path)
    shape = {"k": K, "dim": points.shape[1], "rounds": rounds_to_settle(points)}

    def agree(by_hand, generated):
        gaps = np.array(by_hand, float)[:, None] - np.array(generated, float)
        return np.abs(gaps).max(axis=2).min(axis=1).max() < 0.01

    return [EXAMPLES / "kmeans.py", path, K], built("kmeans", folder, path=path, **shape), agree


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--scale", type=float, default=0.5, help="of the inputs in data.py")
    parser.add_argument("--repeat", type=int, default=3)
    args = parser.parse_args()
    print(f"{'job':<12}{'input MB':>9}{'by hand':>10}{'generated':>11}{'ratio':>7}")
    ratios = []
    for job in (wordcount, kmeans):
        with tempfile.TemporaryDirectory() as folder:
            by_hand, generated, agree = job(Path(folder), args.scale)
            runs = [(python(*by_hand), python(*generated)) for _ in range(args.repeat)]
            megabytes = by_hand[1].stat().st_size / 1e6
        if not all(agree(first[1], second[1]) for first, second in runs):
            sys.exit(f"{job.__name__}: the answers differ")
        theirs, ours = (median(run[side][0] for run in runs) for side in (0, 1))
        ratios.append(ours / theirs)
        print(
            f"{job.__name__:<12}{megabytes:9.0f}{theirs:8.2f} s{ours:9.2f} s{ratios[-1]:7.2f}"
            f"  {'ok' if ratios[-1] <= ALLOWED else 'TOO SLOW'}",
            flush=True,
        )
    sys.exit(max(ratios) > ALLOWED)


if __name__ == "__main__":
    main()
