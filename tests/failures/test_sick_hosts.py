"""One of `local-cluster`'s hosts fails. tests/multihost has the same on separate hosts."""

import errno
import os
import socket

import pytest
from mishaps import on_every_executor

from minispark import JobFailed

CLUSTER = "local-cluster[2,1,512]"


@pytest.mark.parametrize("excludes", [True, False])
def test_a_job_ends_on_the_healthy_host(excludes, start, capsys):
    conf = {"spark.excludeOnFailure.enabled": excludes, "spark.excludeOnFailure.timeout": "1h"}
    sc = start(CLUSTER, conf)
    sick = min(on_every_executor(sc, os.getpid))

    def work(row):
        if os.getpid() == sick:
            raise OSError("no such mount")
        return row

    failures = []
    for _ in range(6):
        assert sc.range(10, numSlices=10).map(work).sum() == 45
        failures.append(sc.metrics()["tasks_failed"])
    assert (failures[-1] == failures[-2]) == excludes
    said = "gets no tasks for 3600 s, because tasks that fail there succeed elsewhere: OSError: no"
    assert capsys.readouterr().err.count(said) == excludes


def test_an_error_names_its_hosts(start):
    with pytest.raises(JobFailed, match=r"tried 4 times, on host [01] and host [01]\n"):
        start(CLUSTER).range(1, numSlices=1).map(lambda n: 1 / n).count()


def test_a_job_that_needs_two_hosts_that_cannot_connect_names_the_port(start):
    def refuse_connections(rows):
        def connect(*_):
            raise OSError(errno.EHOSTUNREACH, "No route to host")

        socket.socket.connect = connect
        return rows

    on_both = start(CLUSTER).range(2, numSlices=2).barrier().mapPartitions(refuse_connections)
    cause = r"^host [01] cannot fetch blocks from host [01]: 127.0.0.1 .* port \d+: No route"
    with pytest.raises(JobFailed, match=cause) as caught:
        on_both.coalesce(1).count()
    assert "disk" not in str(caught.value)
