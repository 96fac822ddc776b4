"""The page in Chromium."""

import itertools
import re
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pages import MARKUP, Log, start, written

from minispark.driverpool.queue.admission import DriverSize
from minispark.driverpool.queue.records import QueueSettings, RecordStore
from minispark.driverpool.queue.server import QueueServer
from minispark.driverpool.queue.service import QueueService
from minispark.util.format import size

pytestmark = pytest.mark.full

OFFLINE = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
    # Even so it would look up its makers' hosts.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]  # fmt: skip
HELD_JOB = """
import os, sys, time, minispark
def held(n):
    while not os.path.exists({go!r}):
        time.sleep(0.02)
    return n
sc = minispark.Context("local[1]")
print(sc.uiWebUrl, flush=True)
rows = sc.range(1, numSlices=1).map(held)
"""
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
    # A live page's requests fail once its program has gone.
    assert [trouble for trouble in troubles if "net::ERR_" not in str(trouble)] == []


@pytest.fixture
def script(visit, tmp_path):
    """Runs a script whose job ends once the page has shown it running. Returns the page."""
    processes = []

    def script(then):
        source = HELD_JOB.format(go=str(tmp_path / "go")) + then
        process = subprocess.Popen(
            [sys.executable, "-c", source], stdout=subprocess.PIPE, text=True
        )
        processes.append(process)
        tab = visit(process.stdout.readline().strip())
        tab.wait_for_selector("#running progress")
        (tmp_path / "go").touch()
        process.communicate(timeout=60)
        return tab

    yield script
    for process in processes:
        process.kill()
        process.wait()


def wait_for(path):
    while not path.exists():
        time.sleep(0.02)


def texts(tab, selector):
    return tab.locator(selector).all_inner_texts()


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
    assert re.search(r"came from the store, and took \d", tab.inner_text("#reuse"))
    assert tab.locator(".job .pill").all_inner_texts() == ["reused"] * 3
    assert "No task had to run" in tab.inner_text("#timeline")


def test_a_failed_job_whose_names_and_records_are_markup_on_a_phone(runs, visit):
    tab = visit(written(runs.failed).as_uri(), viewport={"width": 380, "height": 700})
    assert tab.text_content("h1") == MARKUP and tab.title().endswith("minispark")
    assert tab.text_content("#failures pre") == runs.error
    assert "# <b>a comment</b>" in tab.inner_text(".graph")
    assert MARKUP in tab.text_content(".job summary")
    assert tab.locator(".job .label").evaluate("(e) => e.scrollWidth <= e.clientWidth")
    description = tab.locator(".job .label span").bounding_box()
    assert description["width"] > 200 and description["x"] + description["width"] <= 380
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
    with ThreadPoolExecutor() as pool, start(name="Live") as sc:
        sc.range(10).count()
        tab = visit(sc.uiWebUrl)
        tab.locator(".job summary").click()
        paths = sc.parallelize([tmp_path, tmp_path, tmp_path / "go", tmp_path], 4)
        job = pool.submit(paths.foreach, wait_for)
        tab.wait_for_selector(".stage .pill.running")
        tab.wait_for_selector("#running:has-text('3 of 4 tasks, 1 running')")
        assert tab.locator("#running progress").evaluate("(bar) => bar.position") == 0.75
        tab.wait_for_selector("#running:has-text('Partition 2 has been running for')")
        assert "partition 2 has been running" in tab.inner_text("#advice")
        (tmp_path / "go").touch()
        job.result()
        tab.wait_for_selector("#state .idle")
        assert [card.get_attribute("open") for card in tab.locator(".job").all()] == [None, ""]
    tab.wait_for_selector("#state .succeeded")
    assert tab.locator(".job").count() == 2 and tab.locator("#running").is_hidden()


@pytest.mark.parametrize(
    ("then", "state", "job", "error"),
    [
        ("rows.count()", "succeeded", "succeeded", None),
        ("rows.map(lambda n: 1 / n).count()", "failed", "failed", "ZeroDivisionError"),
        (
            "rows.count(); sc.stop(); sys.exit('too few rows')",
            "failed",
            "succeeded",
            "too few rows",
        ),
        ("rows.count(); os.kill(os.getpid(), 9)", "unreachable", "last seen running", None),
    ],
)
def test_the_live_page_shows_how_a_script_ended(script, then, state, job, error):
    tab = script(then)
    tab.wait_for_selector(f"#state .{state}")
    # A poll may come between the job's end and the kill.
    assert texts(tab, ".job summary .pill") in ([job], ["succeeded"] * (state == "unreachable"))
    assert [error in text for text in texts(tab, "#failures pre")] == [True] * bool(error)
    assert tab.locator(".pill.running").count() == 0


def test_updates_keep_the_focus_the_selection_and_a_press(visit):
    def another_job():
        sc.range(1).count()
        return f"#spending:has-text('{next(counts)} jobs took')"

    with start("local[1]") as sc:
        counts = itertools.count(1)
        for _ in range(25):
            another_job()
        tab = visit(sc.uiWebUrl)
        tab.get_by_text("Job 20").locator("..").focus()
        tab.wait_for_selector(another_job())
        assert tab.evaluate("document.activeElement.innerText").startswith("Job 20")
        tab.get_by_text("Show more").press("Enter")
        assert tab.locator(".job").count() == 26
        assert tab.evaluate("document.activeElement.innerText") == "Show fewer"
        tab.get_by_text("Job 19").select_text()
        tab.wait_for_selector(another_job())
        assert tab.evaluate("getSelection().toString()") == "Job 19"
        tab.get_by_text("in order").hover()
        tab.mouse.down()
        with tab.expect_response(lambda response: response.status == 200):
            updated = another_job()
        tab.mouse.up()
        tab.wait_for_selector(updated)
        assert texts(tab, "[aria-pressed=true]") == ["in order"]


def test_the_live_page_outlasts_polls_that_fail(visit):
    with start("local[1]") as sc:
        tab = visit(sc.uiWebUrl)
        tab.route("**/data", lambda route: route.abort())
        tab.wait_for_selector("#state .unreachable")
        assert "keeps trying" in tab.inner_text("#notices")
        tab.unroute("**/data")
        sc.range(1).count()
        tab.wait_for_selector(".job")
        assert (tab.inner_text("#state"), tab.inner_text("#notices")) == ("live · idle", "")


def test_each_order_does_what_it_says(visit, tmp_path):
    log = Log()
    seconds = {job: 0.019 if job % 12 == 0 else 1 + job * 37 % 301 for job in range(1, 301)}
    for job in seconds:
        log.job(([seconds[job]], {}))
        if job % 12 == 0:
            log.events[-1].update(outcome="failed", error="ValueError")
    tab = visit(written(log.write(tmp_path)).as_uri())
    for order, jobs in {
        "longest first": sorted(seconds, key=seconds.get, reverse=True),
        "in order": range(1, 301),
        "latest first": range(300, 0, -1),
        "failed first": range(300, 0, -12),
    }.items():
        tab.get_by_text(order).click()
        assert texts(tab, ".job summary > :first-child") == [f"Job {job}" for job in jobs[:20]]


def test_a_tasks_details_need_no_mouse(visit, tmp_path):
    url = written(Log().job(([1, 5, 2], {"rows_written": 7})).write(tmp_path)).as_uri()
    tab = visit(url)
    tab.locator("canvas").focus()
    for key, told in {"ArrowLeft": "0\ndone, 1.0 s", "ArrowRight": "2", "ArrowDown": "1"}.items():
        tab.keyboard.press(key)
        assert f"partition {told}" in tab.inner_text("#tip")
    assert "5.0 s, 7 rows, on executor 1" in tab.inner_text("#tip")
    assert cells(tab, "Slowest task") == ["5.0 s, partition 1"]
    phone = visit(url, viewport={"width": 380, "height": 700}, has_touch=True)
    phone.locator("canvas").tap(position={"x": 250, "y": 39})
    assert "partition 1" in phone.inner_text("#tip") and phone.locator("#tip").is_visible()
    assert phone.evaluate("document.documentElement.scrollWidth") == 380


def test_a_real_run_on_two_hosts_and_through_the_gpu_queue(visit, tmp_path):
    with start("local-cluster[2,1,512]", event_log=tmp_path / "log") as sc:
        # A barrier stage has a task on each host, so the shuffle must cross between them.
        spread = sc.range(1000, numSlices=2).barrier().mapPartitions(list).repartition(2)
        assert spread.mapBatches(lambda batch: batch * 2).sum() == 999_000
        crossed = sc.metrics()["transport_bytes"]
    tab = visit(written(tmp_path / "log").as_uri())
    assert f"Between hosts\n{size(crossed)}" in tab.inner_text("#totals") and crossed > 0
    hosts = set()
    for _ in range(2):
        tab.locator("canvas").press("ArrowDown")
        hosts.add(re.search(r"on host (\d) · executor \d", tab.inner_text("#tip"))[1])
    assert hosts == {"0", "1"}
    assert "the queue stood before the CPU" in tab.inner_text("#gpu")
    [served] = cells(tab, "Served")
    assert float(served.split()[0]) > 0


def test_the_page_that_a_clusters_head_serves_follows_its_job(visit, tmp_path):
    service = QueueService(RecordStore(tmp_path), QueueSettings(secret="s", shape=DriverSize(1, 9)))
    whole = Log(name="Pooled").job(([1, 1], {})).write(tmp_path).read_bytes()
    cut = whole.index(b'{"event": "end"')
    with service.changed:
        service.submit("job", "job.py", [], "pool", 1, 1, b"")
        service.add_events("job", 0, whole[:cut])
    with QueueServer("127.0.0.1", 0, service) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        tab = visit(f"http://127.0.0.1:{server.server_port}{service.job('job').page}")
        assert (tab.inner_text("h1"), tab.inner_text("#state")) == ("Pooled", "live · running")
        with service.changed:
            service.add_events("job", cut, whole[cut:])
            service.report("job", 0, b"", 0)
        tab.wait_for_selector("#state .succeeded")
        server.shutdown()
