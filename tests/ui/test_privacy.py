"""Logs and pages hold records and source lines, so other users must not read them."""

import os
import stat

import pytest
from click.testing import CliRunner

import minispark
from minispark.cli.report import report


@pytest.fixture
def events(tmp_path):
    usual = os.umask(0)
    with minispark.Context("local[1]", event_log=tmp_path / "events") as sc:
        sc.range(3).count()
    yield tmp_path / "events"
    os.umask(usual)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_log_and_its_new_folder_are_private(events):
    assert [mode(path) for path in (events, *events.iterdir())] == [0o700, 0o600]


@pytest.mark.parametrize("existed", [False, True])
def test_a_page_is_private(events, tmp_path, existed):
    page = tmp_path / "page.html"
    if existed:
        assert CliRunner().invoke(report, [str(events), "-o", str(page)]).exit_code == 0
        page.write_bytes(page.read_bytes() + b"old" * 1_000_000)
        page.chmod(0o644)
    assert CliRunner().invoke(report, [str(events), "-o", str(page)]).exit_code == 0
    assert mode(page) == 0o600
    assert page.read_text().rstrip().endswith("</html>")
