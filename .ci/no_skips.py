"""A pytest plug-in that fails skipped tests: the Makefile installs all that they could lack."""

import pytest


def refuse_skip(report):
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = f"a skipped test counts as a failure: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return refuse_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return refuse_skip((yield))
