from types import SimpleNamespace

import pages
import pytest


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    """The logs of real runs."""
    folder = tmp_path_factory.mktemp("runs")
    pages.reused(folder)
    return SimpleNamespace(
        **{name: folder / name for name in ("first", "appended", "same", "heavy", "failed")},
        heavy_metrics=pages.shuffle_heavy(folder / "heavy"),
        error=pages.failed(folder / "failed"),
    )
