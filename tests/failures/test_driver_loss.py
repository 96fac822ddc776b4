import ast
import os
import signal
import threading
import time

import pytest
from mishaps import FOR_EVER, PATIENCE_SECONDS, is_running, processes_of, wait_until

from minispark import JobFailed, MinisparkError

ENDLESS_SAVE = """
    import os, signal, time
    import minispark
    from mishaps import FOR_EVER, on_every_executor, processes_of

    signal.signal(signal.SIGINT, signal.default_int_handler)
    sc = minispark.Context("local-cluster[2,1,512]")
    print(processes_of(sc))

    def endless(row):
        open(f"busy-{os.getpid()}", "w").close()
        time.sleep(FOR_EVER)

    try:
        sc.range(100).repartition(4).map(endless).saveAsTextFile("saves/out")
    except KeyboardInterrupt:
        print(len(on_every_executor(sc, os.getpid)), sc.range(10).sum())
"""


@pytest.fixture
def saving(launch, tmp_path):
    """A driver in the middle of a save, its fork server, and that one's children."""
    driver = launch(ENDLESS_SAVE)
    server, children = ast.literal_eval(driver.stdout.readline())
    wait_until(lambda: len(list(tmp_path.glob("busy-*"))) == 2)
    assert len(children) == 4
    assert os.listdir(tmp_path / "saves")
    return driver, server, children


def test_ctrl_c_cancels_the_job_and_leaves_the_context_usable(saving, tmp_path, local_dir):
    driver, server, children = saving
    os.killpg(driver.pid, signal.SIGINT)
    assert driver.communicate(timeout=PATIENCE_SECONDS)[0] == "2 45\n"
    assert driver.returncode == 0
    assert not (tmp_path / "saves").exists()
    assert not os.listdir(local_dir)
    assert not any(map(is_running, [server, *children]))


def test_a_killed_driver_leaves_no_process_and_no_file(saving, tmp_path, local_dir):
    driver, server, children = saving
    driver.kill()
    wait_until(lambda: not any(map(is_running, [server, *children])))
    assert not os.listdir(local_dir)
    assert not os.listdir(tmp_path / "saves")


def test_the_next_context_removes_what_a_killed_fork_server_left(saving, start, local_dir):
    driver, server, children = saving
    [orphan] = local_dir.iterdir()
    os.kill(driver.pid, signal.SIGSTOP)  # Or it would clean up by itself.
    os.kill(server, signal.SIGKILL)
    driver.kill()
    wait_until(lambda: not any(map(is_running, children)))
    living = start().range(10).cache()
    assert living.sum() == 45
    folders = set(local_dir.iterdir())
    assert orphan in folders
    for folder in folders:
        os.utime(folder, (0, 0))

    start()
    wait_until(lambda: not orphan.exists())
    assert living.sum() == 45
    assert living.context.metrics()["tasks_failed"] == 0


@pytest.mark.parametrize("how", ["was stopped", "starts executors has ended"])
def test_a_running_job_fails_when_its_context_ends(how, start, diary, local_dir):
    sc = start()
    server, children = processes_of(sc)

    def end():
        wait_until(lambda: diary.read("runs"))
        sc.stop() if how == "was stopped" else os.kill(server, signal.SIGKILL)

    threading.Thread(target=end).start()
    with pytest.raises(JobFailed, match=how):
        diary.watch(sc.range(2), "runs").foreach(lambda _: time.sleep(FOR_EVER))
    with pytest.raises(MinisparkError, match=how):
        sc.range(2).count()
    wait_until(lambda: not any(map(is_running, children)))
    assert not os.listdir(local_dir)


def test_a_fork_of_the_driver_is_refused_and_does_no_harm(launch):
    driver = launch("""
        import os, sys
        import minispark

        numbers = minispark.Context("local[2]").range(10).cache()
        if not os.fork():
            try:
                numbers.sum()
            except minispark.MinisparkError as error:
                print(error)
            sys.exit()
        os.wait()
        print(numbers.sum())
    """)
    refusal, total = driver.communicate(timeout=PATIENCE_SECONDS)[0].splitlines()
    assert "this is a fork" in refusal
    assert total == "45"


def test_the_scripts_own_socket_and_signal_settings_do_no_harm(launch):
    driver = launch("""
        import os, signal, socket, threading
        import minispark
        from mishaps import on_every_executor

        socket.setdefaulttimeout(0.001)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        sc = minispark.Context("local[1]")
        # The executor dies while the driver is still sending it a task.
        [pid] = on_every_executor(sc, os.getpid)
        os.kill(pid, signal.SIGSTOP)
        threading.Timer(0.5, os.kill, (pid, signal.SIGKILL)).start()
        print(sc.parallelize([bytes(5_000_000)]).count())
    """)
    assert driver.communicate(timeout=PATIENCE_SECONDS)[0] == "1\n"
