import os
import shutil
import sys
import tomllib

import pytest

# No __main__ guard, and a module of its own that is named like one of minispark's.
WORDCOUNT = """
from operator import add

import gpu
import minispark

print("started")
sc = minispark.Context("local-cluster[2,1,512]")
words = sc.textFile("words.txt").flatMap(lambda line: line.split()).map(lambda word: (word, 1))
print(sorted(words.reduceByKey(add).map(gpu.describe).collect()))
print(sc.metrics()["rows_compiled"] > 0, sc.metrics()["transport_bytes"] > 0)
print(minispark.__file__)
"""
SMALL_JOB = """
import sys
import minispark

with minispark.Context("local[2]") as sc:
    pairs = sc.textFile(sys.argv[1]).map(lambda word: (word, 1))
    print(sorted(pairs.reduceByKey(lambda a, b: a + b).collect()))
print(sorted({"numpy", "pyarrow", "numba", "pandas"} & set(sys.modules)))
"""


def test_a_small_job_loads_no_heavy_library_in_the_driver(run, tmp_path):
    (tmp_path / "words.txt").write_text("a\nb\na\n")
    printed = run(sys.executable, "-c", SMALL_JOB, tmp_path / "words.txt")
    assert printed.splitlines() == ["[('a', 2), ('b', 1)]", "[]"]


def test_the_package_list_matches_the_folders(pytestconfig):
    root = pytestconfig.rootpath
    folders = [
        os.path.relpath(folder, root).replace(os.sep, ".")
        for folder, _, names in os.walk(root / "minispark", followlinks=True)
        if any(name.endswith(".py") for name in names)
    ]
    project = tomllib.loads((root / "pyproject.toml").read_text())
    assert sorted(project["tool"]["setuptools"]["packages"]) == sorted(folders)


@pytest.fixture
def source(run, pytestconfig, tmp_path):
    """A copy of the working tree, without what building and testing have left in it."""
    left_out = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist")
    return shutil.copytree(pytestconfig.rootpath, tmp_path / "source", True, left_out)


def as_wheel(run, source):
    # Given no options, `build` makes the sdist and then the wheel from that.
    run(sys.executable, "-m", "build", cwd=source)
    [wheel] = source.glob("dist/*.whl")
    return shutil.move(wheel, source.parent)


def as_git_url(run, source):
    git = "git", "-c", "user.name=Test", "-c", "user.email=test@example.com"
    for command in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Everything"]:
        run(*git, *command, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.full
@pytest.mark.timeout(900)
@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_word_count_runs_where_it_is_installed(package, run, source, pytestconfig, tmp_path):
    venv, work = tmp_path / "venv", tmp_path / "work"
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    pins = pytestconfig.rootpath / "constraints.txt"
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/pip", "install", "--no-compile", "-c", pins, package(run, source), env=env)
    shutil.rmtree(source)
    work.mkdir()
    (work / "count.py").write_text(WORDCOUNT)
    (work / "gpu.py").write_text("def describe(pair):\n    return '%s: %d' % pair\n")
    (work / "words.txt").write_text("to be or not to be\n" * 100_000)

    for command in ["python"], ["minispark", "submit"]:
        printed = run(venv / "bin" / command[0], *command[1:], "count.py", cwd=work, env=env)
        *lines, location = printed.splitlines()
        counts = "['be: 200000', 'not: 100000', 'or: 100000', 'to: 200000']"
        assert lines == ["started", counts, "True True"]
        assert location.startswith(str(venv))
