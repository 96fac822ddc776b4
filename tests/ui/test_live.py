"""The live page's server."""

import http.client
import json
import os
import re
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from pages import data_in, start

import minispark
from minispark.ui import auth


def get(url, path="/", **headers):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


def servers():
    return sum(thread.name == "minispark-ui" for thread in threading.enumerate())


@pytest.fixture(scope="module")
def live():
    with start(name="Live") as sc:
        yield sc


def test_it_starts_when_asked_for_shows_earlier_jobs_and_stops_with_the_context():
    before = servers()
    with start("local[1]", "Late") as sc:
        assert sc.range(10).count() == 10
        assert servers() == before
        url = sc.uiWebUrl
        assert url == sc.uiWebUrl and urlsplit(url).hostname == "127.0.0.1"
        server = sc._monitoring._server
        assert server.socket.getsockname()[0] == "127.0.0.1"
        data = data_in(get(url).text)
        assert (data["name"], data["state"]) == ("Late", "idle")
        assert [job["source"] for job in data["jobs"]] == ["assert sc.range(10).count() == 10"]
    assert (sc.uiWebUrl, servers(), server.socket.fileno()) == (None, before, -1)


def test_a_running_job_shows_and_then_its_cancelling(live):
    with ThreadPoolExecutor() as pool:
        job = pool.submit(live.range(2, numSlices=2).foreach, lambda n: time.sleep(100))
        try:
            deadline = time.monotonic() + 60
            while (data := json.loads(get(live.uiWebUrl, "/data").text))["outcomes"].get(
                "running"
            ) != 2:
                assert time.monotonic() < deadline
                time.sleep(0.01)
        finally:
            live.cancelAllJobs()
        assert isinstance(job.exception(), minispark.JobCancelled)
    assert data["state"] == data["jobs"][-1]["stages"][0]["state"] == "running"
    assert data_in(get(live.uiWebUrl).text)["jobs"][-1]["outcome"] == "cancelled"


def test_data_is_sent_again_only_when_it_has_changed(live):
    deadline = time.monotonic() + 60
    while True:  # Another test's executors may still be being replaced.
        known = {"If-None-Match": get(live.uiWebUrl, "/data").headers["ETag"]}
        if get(live.uiWebUrl, "/data", **known).status == 304:
            break
        assert time.monotonic() < deadline
        time.sleep(0.05)
    live.range(1).count()
    assert get(live.uiWebUrl, "/data", **known).status == 200


def test_only_its_own_names_and_paths_are_answered(live):
    for host in ("localhost:4040", "127.0.0.1", "[::1]:80"):
        assert get(live.uiWebUrl, Host=host).status == 200
    for host in ("other.invalid", "localhost.invalid", "127.0.0.1.invalid:80", ""):
        refusal = get(live.uiWebUrl, "/data", Host=host)
        assert refusal.status == 403 and "Live" not in refusal.text
    assert get(live.uiWebUrl, "/page.js").status == 404


def test_only_its_own_user_is_answered(live, monkeypatch):
    url = live.uiWebUrl
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+", url) and get(url).status == 200
    monkeypatch.setattr(live._monitoring._server.user_check, "_users", {os.geteuid() + 1})
    for path in ("/", "/data"):
        refusal = get(url, path)
        assert refusal.status == 403 and "Live" not in refusal.text


def test_a_secret_keeps_others_out_where_the_system_names_no_user(monkeypatch, capsys):
    monkeypatch.setattr(auth, "_TABLES", ("/no/such/table",))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with start("local[1]", "Private", {"spark.ui.port": port}) as sc:
        url = sc.uiWebUrl
        secret = urlsplit(url).path
        assert len(secret) > 20 and url in capsys.readouterr().err
        assert data_in(get(url, secret).text)["name"] == "Private"
        assert json.loads(get(url, secret + "data").text)["name"] == "Private"
        refusals = [get(url, path) for path in ("/", "/data", f"/{'x' * 22}/data")]
        for refusal in (*refusals, get(url, Host="other.invalid")):
            assert refusal.status == 403
            assert "Private" not in refusal.text and secret.strip("/") not in refusal.text


def test_a_silent_visitor_holds_up_nobody(live):
    with socket.create_connection(("127.0.0.1", urlsplit(live.uiWebUrl).port)):
        assert get(live.uiWebUrl).status == 200


def test_it_can_be_turned_off():
    with start("local[1]", "<i>", conf={"spark.ui.enabled": "false"}) as sc:
        assert sc.uiWebUrl is None
        assert "href" not in sc._repr_html_() and "<i>" not in sc._repr_html_()


def test_a_named_port_is_served_unasked_and_a_taken_one_is_passed_over(capsys):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    conf = {"spark.ui.port": port}
    with start("local[1]", "One", conf) as first, start("local[1]", "Two", conf) as second:
        assert urlsplit(first.uiWebUrl).port == port != urlsplit(second.uiWebUrl).port
        assert f"port {port} cannot be used" in capsys.readouterr().err
        assert data_in(get(first.uiWebUrl).text)["name"] == "One"
        assert data_in(get(second.uiWebUrl).text)["name"] == "Two"


def test_advice_on_a_running_program_claims_only_what_is_known():
    with ThreadPoolExecutor() as pool, start() as sc:
        with pytest.raises(minispark.JobFailed):
            sc.range(1).map(lambda n: 1 / n).count()
        [(_, remedy), *_] = json.loads(get(sc.uiWebUrl, "/data").text)["hints"]
        assert remedy.startswith("Mend that first")
        pool.submit(sc.range(4, numSlices=4).foreach, lambda n: time.sleep(100 * (n == 3)))
        try:
            deadline = time.monotonic() + 60
            hints = []
            while not (slow := [remedy for finding, remedy in hints if "running for" in finding]):
                assert time.monotonic() < deadline
                time.sleep(0.05)
                hints = json.loads(get(sc.uiWebUrl, "/data").text)["hints"]
        finally:
            sc.cancelAllJobs()
    assert hints[0][1].startswith("The program went on")
    assert "held up by one of them" in slow[0] and "partitions" not in slow[0]
