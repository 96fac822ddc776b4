"""Changes that leave the answer as it was, and so must cost no task."""

import os

import pytest
from projects import WORDS, Project

HELPER = """
def clean(word):
    return word.upper()

def unused():
    return "old"
"""
SCRIPT = """
from dataclasses import dataclass
import helper

STOP = {"w1", "w2", "x3", "never", "ever"}

@dataclass(frozen=True, order=True)
class Word:
    text: str

def spare():
    return "old"

def job(sc):
    words = sc.textFile("in").flatMap(str.split).filter(lambda w: w not in STOP)
    counts = words.map(lambda w: (Word(helper.clean(w)), 1)).reduceByKey(add)
    found = counts.filter(lambda pair: pair[1] > 0).collectAsMap()
    assert Word("W0") in found
    return sorted((word.text, count) for word, count in found.items())
"""


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project")
    project.write("helper.py", HELPER)
    project.script(SCRIPT)
    project.env["PYTHONHASHSEED"] = "random"
    project.prime()
    return project


def runs_no_task(project, **keywords):
    warm, _ = project.rerun(**keywords)
    assert warm.tasks == 0, warm.report


def test_comments_blank_lines_and_unused_functions(project):
    for name in ("job.py", "helper.py"):
        project.edit(name, "\ndef ", "\n\n# A comment.\ndef ")
    runs_no_task(project)
    for name in ("job.py", "helper.py"):
        project.edit(name, '"old"', '"new"')
    runs_no_task(project)


def test_the_script_and_the_data_are_touched_and_moved(project):
    for name in ("job.py", "helper.py", "in/a.txt"):
        os.utime(project.folder / name)
    runs_no_task(project)
    project.folder = project.folder.rename(project.folder.with_name("elsewhere"))
    (project.folder / "job.py").rename(project.folder / "renamed.py")
    (project.folder / "in/a.txt").rename(project.folder / "in/b.log")
    runs_no_task(project, script="renamed.py")


def test_a_captured_set_in_another_order(project):
    project.edit("job.py", '"w1", "w2", "x3", "never", "ever"', '"ever", "x3", "w2", "never", "w1"')
    runs_no_task(project)


def test_only_the_last_stage_is_edited(project):
    project.edit("job.py", "pair[1] > 0", "pair[1] > 50")
    warm, _ = project.rerun()
    assert (warm.tasks, warm.parsed) == (2, 0)
    assert "the code of <lambda> at job.py:18 has changed" in warm.report


def test_the_core_count_changes(project):
    runs_no_task(project, master="local[1]")
    project.append("in/a.txt", WORDS[:90])
    warm, _ = project.rerun(master="local[3]")
    assert (warm.tasks, warm.parsed) == (1 + 3, 90)


SETTINGS = """
import re
from datetime import timedelta

WORD = re.compile(r"\\w+", re.I)
BASE = 5
LEAST = {}

def pairs(line):
    return [(word, 1) for word in WORD.findall(line)]

def wanted(pair):
    return str(pair[1]) >= str(LEAST)
"""


@pytest.mark.parametrize("value", ["40", "{'least': timedelta(hours=BASE * 40)}"])
def test_a_constant_that_only_a_later_stage_uses(tmp_path, value):
    project = Project(tmp_path / "project")
    project.write("lib.py", SETTINGS.format(value))
    project.script("""
        import lib
        def job(sc):
            counts = sc.textFile("in").flatMap(lambda line: lib.pairs(line)).reduceByKey(add)
            return sorted(counts.filter(lib.wanted).collect())
    """)
    project.runs({})
    project.edit("lib.py", "40", "20")
    warm, _ = project.rerun()
    assert (warm.tasks, warm.parsed) == (2, 0)


@pytest.mark.parametrize("is_handed_over", [False, True])
def test_a_constant_counts_for_an_unknown_package_only_if_the_stage_reaches_it(
    tmp_path, is_handed_over
):
    project = Project(tmp_path / "project")
    body = "def weight(module):\n    return module.WEIGHT\n"
    project.write("site-packages/unknown/__init__.py", body)
    project.write("lib.py", "WEIGHT = 2\ndef one():\n    return 1\n")
    value = "lib.one() * unknown.weight(lib)" if is_handed_over else "lib.one()"
    project.script(f"""
        import sys
        sys.path.append("site-packages")
        import lib, unknown
        def job(sc):
            sc.range(8, numSlices=8).foreach(lambda _: unknown.weight)
            return sc.textFile("in").map(lambda line: {value}).sum()
    """)
    project.runs({})
    project.edit("lib.py", "2", "3")
    warm, cold = project.rerun()
    assert warm.parsed == (cold.parsed if is_handed_over else 0)
