"""Jobs on hosts that share no scratch space. One cluster serves all, so the cut link comes last."""

import re
import shutil
import sys

import host_programs
import pytest
from host_programs import FIRST_PORT
from hosts import ADDRESSES, RAY_ADDRESS, SCRATCH, Hosts, output_of
from mishaps import wait_until

pytestmark = pytest.mark.full

WORKER = r"host w[12] \(10\.77\.0\.[23]\)"


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    hosts = Hosts(tmp_path_factory.mktemp("hosts"))
    try:
        hosts.start()
        shutil.copy(host_programs.__file__, hosts.folder / "head/job/program.py")
        yield hosts
    finally:
        hosts.stop()


def drive(hosts, *arguments):
    return hosts.popen("head", sys.executable, "program.py", *arguments)


def reach(hosts, driver, name):
    wait_until(lambda: (hosts.shared / name).exists() or driver.poll() is not None)


@pytest.mark.parametrize("transport", ["tcp", "udp"])
def test_rdds_and_dataframes(transport, hosts):
    output_of(drive(hosts, "rdds_and_dataframes", transport))
    for worker in ("w1", "w2"):
        assert hosts.run(worker, "find", SCRATCH, "-name", "*.blocks") == ""


def test_a_large_broadcast_has_one_copy_on_each_host_until_unpersist(hosts):
    assert "freed" in output_of(drive(hosts, "large_broadcast"))


def test_a_path_that_only_the_driver_has(hosts):
    _, text, opened, saved = output_of(drive(hosts, "paths_of_the_driver")).split("error: ")
    for error in (text, opened):
        assert re.match(rf"/tmp/job/own.txt is on the driver's machine, but not on {WORKER}", error)
        assert re.search(rf"tried 4 times, on {WORKER} and {WORKER}", error)
    assert re.search(rf"(?s)cannot save to /tmp/job/saved: .* share .* on {WORKER}", saved)


def test_a_driver_pool(hosts):
    command = "head", sys.executable, "-m", "minispark"
    hosts.run(*command, "cluster", "create", "apart", "--address", RAY_ADDRESS)
    printed = hosts.run(*command, "submit", "--cluster", "apart", "program.py", "in_the_pool")
    assert "the driver ran on pool" in printed


def test_a_retry_gets_a_new_executor_on_another_host(hosts):
    output_of(drive(hosts, "first_host_is_sick"))


def test_a_full_disk_on_one_host(hosts):
    driver = drive(hosts, "full_disk")
    reach(hosts, driver, "ready")
    hosts.run("w1", "sh", "-c", f"! cat /dev/zero >{SCRATCH}/filler")
    try:
        (hosts.shared / "filled").touch()
        printed = output_of(driver)
    finally:
        hosts.run("w1", "rm", f"{SCRATCH}/filler")
    assert re.search(r"host w1 \(10.77.0.2\) gets no tasks for 60 s.*No space left", printed)


@pytest.fixture
def firewall(hosts):
    hosts.firewall("on")
    yield
    hosts.firewall("off")


@pytest.mark.parametrize("transport", ["tcp", "udp"])
def test_a_job_moves_to_one_side_of_a_firewall(transport, hosts, firewall):
    printed = output_of(drive(hosts, "firewall", transport))
    port = rf"\b{FIRST_PORT}\b"
    assert re.search(rf"{WORKER} cannot fetch blocks from {WORKER}: .*{port}", printed), printed
    assert printed.count("gets no tasks") == 1


def test_a_cut_link(hosts):
    driver = drive(hosts, "cut_link")
    for worker in ("w1", "w2"):
        reach(hosts, driver, f"reducing-{worker}")
    hosts.cut_link("w2")
    (hosts.shared / "cut").touch()
    printed = output_of(driver)
    w2 = f"host w2 ({ADDRESSES['w2']})"
    assert f"{w2} has not answered for 5 s" in printed
    assert f"s for blocks from {w2}, whose block server is at {ADDRESSES['w2']}:7100" in printed
    # The fetch was ended when Ray declared the host dead. It did not fail by its own time-out.
    assert "cannot fetch" not in printed
