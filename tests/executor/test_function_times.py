"""The CPU time in each function, as the page gets it."""

import random
import re
import signal
import time

from pages import shown, start


def test_advice_names_the_costly_function_and_its_true_reason_on_a_small_input(tmp_path):
    table = {}

    def cheap(n):
        return random.random()

    def costly(n):
        table[n] = until = time.thread_time() + 0.25
        while time.thread_time() < until:
            sum(range(1000))

    with start("local[1]", event_log=tmp_path / "log") as sc:
        sc.range(4, numSlices=1).map(cheap).map(costly).count()
    data = shown(tmp_path / "log")
    [(finding, remedy)] = [hint for hint in data["hints"] if "Python" in hint[0]]
    assert re.match(r"map costly at \S+ took .* as it calls time.thread_time ", finding)
    assert remedy.startswith("Read the value")
    times = dict(data["jobs"][0]["stages"][0]["pythonSeconds"])
    assert max(times, key=times.get).startswith("map costly")
    assert "too small" not in str(data["outlines"])


def test_a_tasks_own_handler_of_the_signal_is_left_alone():
    def own(*_):
        raise TimeoutError

    def handler(_):
        before = signal.getsignal(signal.SIGVTALRM)
        signal.signal(signal.SIGVTALRM, own)
        return before.__name__, signal.getitimer(signal.ITIMER_VIRTUAL)

    with start("local[1]") as sc:
        [_, later] = sc.range(2, numSlices=2).map(handler).collect()
    assert later == ("own", (0, 0))
