"""The page in Chromium."""

import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pages import MARKUP, Log, start, written

pytestmark = pytest.mark.full

OFFLINE = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
    # Even so it would look up its makers' hosts.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]  # fmt: skip
PAINTED = """(colour) => {
    const canvas = document.querySelector("canvas");
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const wanted = getComputedStyle(canvas).getPropertyValue(colour).trim();
    const [r, g, b] = [1, 3, 5].map((at) => parseInt(wanted.slice(at, at + 2), 16));
    let count = 0;
    for (let at = 0; at < data.length; at += 4) {
        count += data[at] === r && data[at + 1] === g && data[at + 2] === b;
    }
    return count;
}"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "these tests need chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def visit(browser):
    """Opens a page, which must raise no error and ask for nothing beyond itself."""
    tabs, troubles = [], []

    def visit(url, **options):
        tab = browser.new_page(**options)
        tabs.append(tab)
        tab.on("pageerror", lambda error: troubles.append(error))
        tab.on("console", lambda said: said.type != "error" or troubles.append(said.text))
        tab.on("request", lambda asked: asked.url.startswith(url) or troubles.append(asked.url))
        tab.goto(url)
        return tab

    yield visit
    for tab in tabs:
        tab.close()
    # The live page learns that its context has stopped by failing to reach it.
    assert [trouble for trouble in troubles if "ERR_CONNECTION" not in str(trouble)] == []


def cells(tab, column):
    """The text under a heading of the first table that has it."""
    table = tab.locator("table", has=tab.get_by_role("columnheader", name=column)).first
    at = table.locator("th").all_inner_texts().index(column)
    return table.locator(f"td:nth-child({at + 1})").all_inner_texts()


def test_a_shuffle_heavy_job(runs, visit):
    tab = visit(written(runs.heavy).as_uri())
    assert tab.inner_text("h1") == "Heavy"
    assert re.search(r"1 job took .* went to the \w+ stage at pages.py", tab.inner_text("#summary"))
    assert "sizes = pairs.groupByKey(3).map(stamp)" in tab.inner_text(".graph")
    tab.wait_for_selector(".edges path[d^=M]")
    assert cells(tab, "Rows out") == ["120,000", "\N{EN DASH}"]
    assert cells(tab, "Shuffle")[0].endswith("MiB")
    assert any(spill.endswith("iB") for spill in cells(tab, "Spill"))
    assert float(cells(tab, "Skew")[1][:-1]) > 1
    assert {"compiled", "Python"} == set(cells(tab, "Lane"))
    assert any("sleep" in reason for reason in cells(tab, "Reason"))
    assert tab.evaluate(PAINTED, "--stage-0") > 1000 < tab.evaluate(PAINTED, "--stage-1")


def test_reused_jobs_in_the_dark(runs, visit):
    tab = visit(written(runs.appended).as_uri(), color_scheme="dark")
    assert cells(tab, "Why the rest was computed")[1].endswith("d is new")
    assert tab.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(17, 21, 27)"
    tab = visit(written(runs.same).as_uri(), color_scheme="dark")
    assert re.search(r"came from the store, which saved \d", tab.inner_text("#reuse"))
    assert tab.locator(".job .pill").all_inner_texts() == ["reused"] * 3
    assert "No task had to run" in tab.inner_text("#timeline")


def test_a_failed_job_whose_names_and_records_are_markup_on_a_phone(runs, visit):
    tab = visit(written(runs.failed).as_uri(), viewport={"width": 380, "height": 700})
    assert tab.text_content("h1") == MARKUP and tab.title().endswith("minispark")
    assert tab.text_content("#failures pre") == runs.error
    assert "# <b>a comment</b>" in tab.inner_text(".graph")
    assert MARKUP in tab.text_content(".job summary")
    assert (tab.locator("img").count(), tab.locator("script").count()) == (0, 2)
    assert tab.evaluate(PAINTED, "--failed") > 0
    assert tab.evaluate("document.documentElement.scrollWidth") == 380


def test_the_gpu_queue(visit, tmp_path):
    metrics = {"gpu_batches": 3, "gpu_wait_us": 250_000, "gpu_service_us": 10**6}
    log = Log().job(([2, 2], metrics | {"gpu_turned_away": 1}))
    log.add("lanes", stage=0, functions={"map f": ["gpu", "it has much arithmetic"]})
    tab = visit(written(log.write(tmp_path)).as_uri())
    figures = [cells(tab, name) for name in ("Batches", "Waited", "Served", "Turned away", "Lane")]
    assert figures == [["6"], ["500 ms"], ["2.0 s"], ["2"], ["GPU"]]


def test_twenty_thousand_tasks_make_a_small_document_that_can_be_explored(visit, tmp_path):
    log = Log(executors=16).job(([0.1] * 10_000, {}), *[([0.1] * 10, {})] * 200)
    for _ in range(1000):
        log.job(([0.01] * 4, {}), ([0.01] * 4, {}))
    tab = visit(written(log.write(tmp_path)).as_uri())
    assert "20,000" in tab.inner_text("#totals")
    assert tab.locator("*").count() < 5000
    canvas = tab.locator("canvas")
    canvas.scroll_into_view_if_needed()
    box = canvas.bounding_box()
    tab.mouse.move(box["x"] + 200, box["y"] + 10)
    assert re.search(r"Stage 0 at job.py:0, partition \d+", tab.inner_text("#tip"))
    assert "host 0 · executor 0" in tab.inner_text("#tip")
    assert tab.evaluate(PAINTED, "--stage-other") > 0
    tab.mouse.down()
    tab.mouse.move(box["x"] + 220, box["y"] + 10)
    tab.mouse.up()
    assert tab.evaluate(PAINTED, "--stage-other") == 0
    tab.get_by_text("Show the whole run").click()
    assert tab.evaluate(PAINTED, "--stage-other") > 0
    tab.get_by_text("Show more (981 left)").click()
    assert tab.locator(".job").count() == 100
    tab.get_by_text("latest first").click()
    tab.locator(".job:not([open]) summary").first.click()
    tab.wait_for_selector(".job[open]:has-text('Job 1001') .graph")


def test_the_live_page_follows_the_context(visit, tmp_path):
    def wait_for(path):
        while not path.exists():
            time.sleep(0.02)

    with ThreadPoolExecutor() as pool, start(name="Live") as sc:
        sc.range(10).count()
        tab = visit(sc.uiWebUrl)
        tab.locator(".job summary").click()
        job = pool.submit(sc.parallelize([tmp_path / "go"], 1).foreach, wait_for)
        tab.wait_for_selector(".stage .pill.running")
        (tmp_path / "go").touch()
        job.result()
        tab.wait_for_selector("#state .idle")
        assert [card.get_attribute("open") for card in tab.locator(".job").all()] == [None, ""]
    tab.wait_for_selector("#state .stopped")
    assert tab.locator(".job").count() == 2
