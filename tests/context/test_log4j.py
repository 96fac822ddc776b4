import logging
import subprocess
import sys

import pytest

from minispark import OutOfScope


@pytest.fixture(params=["org.apache.log4j", "org.apache.logging.log4j"])
def log4j(request, sc):
    yield eval(f"sc._jvm.{request.param}")
    for name in "log4j", "log4j.job":
        logging.getLogger(name).setLevel(logging.NOTSET)


def test_messages_reach_logging_at_their_level(log4j, caplog):
    logger = log4j.LogManager.getLogger("job")
    logger.info("hidden")
    logger.setLevel(log4j.Level.INFO)
    logger.info("100% of {}", 5)
    logger.warn("{} stays")
    assert caplog.record_tuples == [
        ("log4j.job", logging.INFO, "100% of 5"),
        ("log4j.job", logging.WARNING, "{} stays"),
    ]
    assert logger.getLevel() == log4j.Level.INFO
    assert not logger.isDebugEnabled()


def test_quietening_spark_leaves_the_programs_own_log(log4j, caplog):
    log4j.LogManager.getRootLogger().setLevel(log4j.Level.OFF)
    log4j.Logger.getLogger("job").error("hidden")
    logging.getLogger("job").warning("shown")
    assert caplog.messages == ["shown"]


def test_with_no_logging_set_up_lines_go_to_standard_error():
    script = (
        "import minispark; sc = minispark.Context('local'); sc.setLogLevel('info');"
        "sc._gateway.jvm.org.apache.log4j.LogManager.getLogger('job').info('begun')"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stderr.split(" ", 2)[2] == "INFO job: begun\n"


@pytest.mark.parametrize(
    "path",
    [
        "_jvm.org.apache.hadoop",
        "_gateway.shutdown",
        "_jvm.org.apache.log4j.FileAppender",
        "_jvm.org.apache.log4j.LogManager.resetConfiguration",
        "_jvm.org.apache.log4j.LogManager.getRootLogger().addAppender",
    ],
)
def test_the_rest_is_refused(sc, path):
    with pytest.raises(OutOfScope, match=f"{path.rpartition('.')[2]} is out of scope.*no JVM"):
        eval(f"sc.{path}")
