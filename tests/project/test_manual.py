"""Runs the manual's samples as a reader would, and checks that its references are complete."""

import os
import re
import shlex
import shutil
import sys
import tomllib
from pathlib import Path

import click
import function_list
import pytest

from minispark.cli import main
from minispark.settings import NAMES
from minispark.sql.optimizer import rules

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*/*.md"))]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)
# Each of their many samples starts a process that loads large libraries.
SLOW = tuple(f"docs/guide/{page}.md" for page in ("dataframes", "sizing", "sql", "tables"))
# test_packaging.py installs for real, and `make test` would run this very test.
STAND_INS = f"""
make() {{ command make --dry-run --directory {shlex.quote(str(ROOT))} "$@" >/dev/null; }}
pip() {{ test "$1" = install; }}
"""


def name_of(page):
    return str(page.relative_to(ROOT))


def samples(page):
    return [
        (language, re.sub(f"(?m)^{indent}", "", code))
        for indent, language, code in FENCE.findall(page.read_text())
        if language in ("python", "sh")
    ]


def with_samples():
    for page in filter(samples, PAGES):
        needs_more = re.search(r"cluster create|\.create\(|spark-submit ", str(samples(page)))
        is_full = needs_more or name_of(page) in SLOW
        yield pytest.param(page, id=name_of(page), marks=[pytest.mark.full] if is_full else [])


@pytest.mark.timeout(900)
@pytest.mark.parametrize("page", list(with_samples()))
def test_the_samples_run_in_order(page, run, tmp_path):
    # Whoever installed a wheel has no clone, so only the internals may count on its files.
    if page.parent.name == "internals":
        shutil.copy(ROOT / "README.md", tmp_path)
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": path, "HOME": str(tmp_path)}}
    for number, (language, code) in enumerate(samples(page)):
        if language == "sh":
            run("sh", "-ec", STAND_INS + code, **options)
            continue
        sample = tmp_path / f"sample_{number}.py"
        sample.write_text(code)
        runner = ["-m", "pytest"] if "def test_" in code else []
        run(sys.executable, *runner, sample, **options)


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_and_extras_exist(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    for named in re.findall(r"pip install \S*\[([\w,]+)\]", page.read_text()):
        assert set(named.split(",")) <= set(extras)


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/internals/*.md")), ids=name_of)
def test_the_files_that_the_internals_name_exist(page):
    folders = ("minispark", "driverpool", "gpu", "transport", "tests", "benchmarks")
    files = [f"/{path.relative_to(ROOT)}" for f in folders for path in (ROOT / f).rglob("*.py")]
    named = re.findall(r"`([\w/]*/\w+\.py)`", prose(page))
    assert [name for name in named if not any(f.endswith(f"/{name}") for f in files)] == []


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"({name_of(page)})" not in prose(PAGES[0])] == []


def commands(group=main, words=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*words, name))
        else:
            yield " ".join((*words, name)), command


def test_the_reference_has_every_command_flag_and_setting():
    reference = (ROOT / "docs/reference/commands.md").read_text()
    for name, command in commands():
        rows = "".join(re.findall(rf"(?m)^\| `{name}[ `].*", reference))
        flags = [p.opts for p in command.params if isinstance(p, click.Option) and not p.hidden]
        assert rows, name
        assert [f for f in flags if not set(f) & set(re.findall(r"-[\w-]+", rows))] == [], name
    settings = (ROOT / "docs/reference/settings.md").read_text()
    assert [name for name in NAMES if f"| `{name}` |" not in settings] == []


def test_the_reference_has_every_function_and_rule():
    advice = "run python tests/support/function_list.py"
    assert function_list.PAGE.read_text() == function_list.page(), advice
    reference = (ROOT / "docs/reference/dataframes.md").read_text()
    assert [name for name in rules.NAMES if f"| `{name}` |" not in reference] == []
