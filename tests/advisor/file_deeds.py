"""Does seeded things to the files under each folder named, and prints all that it sees."""

import os
import random
import shutil
import sys
from pathlib import Path

if sys.argv.pop(1) == "shadowed":
    from minispark.advisor import shadow

    shadow.install()

NAMES = ["a", "b", "d", "d/a", "d/e", "d/e/a", "n", "n/a", "n/e", "l", "l/a", "l/../a"]


def write(path, mode, text):
    with open(path, mode) as file:
        file.write(text)


def rename(path, other):
    path, other = (f"{os.path.realpath(Path(p).parent)}/{Path(p).name}" for p in (path, other))
    if not f"{other}/".startswith(f"{path}/") and not f"{path}/".startswith(f"{other}/"):
        os.replace(path, other)


def within(folder, deed):
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        deed(descriptor)
    finally:
        os.close(descriptor)


def write_from(folder, text):
    home = os.getcwd()
    os.chdir(folder)
    try:
        write("a", "a", text)
    finally:
        os.chdir(home)


def view(path):
    if os.path.islink(path):
        return "to", os.path.basename(os.readlink(path))
    if os.path.isdir(path):
        assert sorted(os.listdir(path)) == sorted(entry.name for entry in os.scandir(path))
        return {name: view(f"{path}/{name}") for name in sorted(os.listdir(path))}
    return Path(path).read_text()


DEEDS = [
    *(lambda p, q, mode=mode: write(p, mode, q) for mode in ("w", "a", "x", "r+")),
    lambda p, q: os.close(os.open(p, os.O_WRONLY | os.O_TRUNC | os.O_CREAT)),
    lambda p, q: Path(p).touch(),
    lambda p, q: os.remove(p),
    lambda p, q: os.rmdir(p),
    lambda p, q: shutil.rmtree(p),
    lambda p, q: os.mkdir(p),
    lambda p, q: os.makedirs(p, exist_ok=True),
    lambda p, q: shutil.copy2(p, q),
    lambda p, q: os.symlink(os.path.abspath(q), p),
    lambda p, q: os.chmod(p, 0o700),
    lambda p, q: within(p, lambda folder: os.unlink("a", dir_fd=folder)),
    write_from,
    rename,
    rename,
    rename,
]

for seed, folder in enumerate(sys.argv[1:]):
    rng = random.Random(seed)
    os.chdir(folder)
    for _ in range(15):
        number, path, other = rng.randrange(len(DEEDS)), rng.choice(NAMES), rng.choice(NAMES)
        try:
            DEEDS[number](path, other)
            outcome = "done"
        except OSError:
            outcome = "refused"
        print(seed, number, path, other, outcome, view("."))
