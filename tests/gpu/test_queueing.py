"""The model, against reference values and against the chain solved directly."""

import itertools
import json
import math
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from minispark.errors import SettingError
from minispark.gpu.queueing import best_servers, mmnm, priority_mmnm, stationary_distribution

REFERENCE = json.loads(Path(__file__).with_name("queueing.json").read_text())
FIELDS = {
    "blocking": "p_block", "mean_wait": "Wq", "mean_response": "W", "queue_length": "Lq",
    "in_system": "L", "utilisation": "utilisation", "throughput": "throughput", "empty": "p0",
    "log_blocking": "ln_p_block", "log_empty": "ln_p0",
}  # fmt: skip


def close(expected):
    return pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("case", REFERENCE["mmnm"], ids=lambda case: case["name"])
def test_the_measures_match_the_reference(case):
    given = [case[name] for name in ("servers", "capacity", "arrival_rate", "service_rate")]
    measures = mmnm(*given)
    assert vars(measures) | {"waiting": 0} == close(
        {ours: case[theirs] for ours, theirs in FIELDS.items()} | {"waiting": 0}
    )
    shares = stationary_distribution(*given)
    assert len(shares) == case["capacity"] + 1
    assert [shares[0], shares[-1], sum(shares)] == close([case["p0"], case["p_block"], 1])
    assert sum(k * share for k, share in enumerate(shares)) == close(case["L"])
    assert measures.waiting == close(sum(shares[case["servers"] : -1]) / sum(shares[:-1]))


@pytest.mark.parametrize("case", REFERENCE["priority"], ids=lambda case: case["name"])
def test_the_priority_model_matches_the_reference(case):
    given = [case[name] for name in ("servers", "capacity", "arrival_rates", "service_rate")]
    measures = priority_mmnm(*given)
    assert measures.blocking == close(case["p_block_by_class"][0])
    assert list(measures.mean_waits) == close(case["Wq_by_class"])
    assert list(measures.queue_lengths) == close(case["Lq_by_class"])
    assert measures.mean_wait == close(case["Wq_fcfs"])


def waits_from_the_whole_chain(servers, capacity, rates):
    """Service rate 1. A state is the number in service, then each class's number waiting."""
    room, nobody = capacity - servers, (0,) * len(rates)
    lines = [q for q in itertools.product(range(room + 1), repeat=len(rates)) if sum(q) <= room]
    states = [(busy, *nobody) for busy in range(servers)] + [(servers, *q) for q in lines]
    flows = np.zeros((len(states), len(states)))

    def add(state, place, step, rate):
        target = (*state[:place], state[place] + step, *state[place + 1 :])
        flows[states.index(target), states.index(state)] += rate
        flows[states.index(state), states.index(state)] -= rate

    for state in states:
        for place, rate in enumerate(rates, 1):
            if sum(state) < capacity:
                add(state, place if state[0] == servers else 0, 1, rate)
        if state[0]:
            add(state, next((i for i in range(1, len(state)) if state[i]), 0), -1, state[0])
    flows[0] = 1
    shares = np.linalg.solve(flows, np.eye(len(states))[0])
    admitted = shares[np.sum(states, axis=1) < capacity].sum()
    return list((shares @ np.array(states))[1:] / (np.array(rates) * admitted))


def test_the_priority_model_agrees_with_the_whole_chain():
    rng = random.Random(1)
    for _ in range(40):
        servers = rng.randint(1, 4)
        capacity = servers + rng.randint(1, 4)
        rates = [servers * rng.choice([0.003, 0.2, 0.5, 1.5]) for _ in range(rng.randint(1, 4))]
        waits = priority_mmnm(servers, capacity, rates, 1).mean_waits
        assert list(waits) == pytest.approx(waits_from_the_whole_chain(servers, capacity, rates))


def test_a_class_with_no_arrivals_has_the_wait_that_a_rare_one_would():
    for rank in range(3):
        none, rare = (np.insert([1.0, 2.0], rank, rate) for rate in (0, 1e-13))
        assert priority_mmnm(3, 9, none, 1).mean_waits == close(
            priority_mmnm(3, 9, rare, 1).mean_waits
        )


def test_a_long_overloaded_room_neither_overflows_nor_loses_the_mean():
    rates = [5.0, 0.99, 0.01]  # The last is too small to be found from the mean.
    measures = priority_mmnm(2, 700, rates, 1)
    assert np.average(measures.mean_waits, weights=rates) == close(measures.mean_wait)


def test_a_room_without_end_gives_the_textbook_formulas():
    assert mmnm(1, 10**15, 0.5, 1).mean_wait == close(1.0)
    assert mmnm(2, 10**15, 6, 1).blocking == close(2 / 3)
    assert mmnm(1, 10**12, 1, 1).in_system == close(10**12 / 2)
    assert priority_mmnm(1, 10**9, [0.3, 0.5], 1).mean_waits == close((0.8 / 0.7, 0.8 / 0.14))


def test_with_no_arrivals_or_no_room_nobody_waits():
    assert (mmnm(2, 5, 0, 4).mean_response, mmnm(2, 5, 0, 4).blocking) == (0.25, 0)
    assert stationary_distribution(1, 2, 0, 1) == [1, 0, 0]
    assert priority_mmnm(2, 5, [0, 0], 1).mean_waits == (0, 0)
    assert priority_mmnm(2, 2, np.array([1, 2]), 1).mean_waits == (0, 0)


def test_extreme_rates_give_numbers():
    for arrival, service in itertools.product([1e-200, 1.0, 1e200], repeat=2):
        measures = mmnm(3, 9, arrival, service)
        assert all(math.isfinite(value) for value in vars(measures).values())
        assert 0 <= measures.blocking <= 1


def test_the_best_n_is_where_the_bandwidth_is_saturated():
    assert [best_servers(64, rate, 1, saturation=8) for rate in (0.1, 6, 7.5, 20)] == [8] * 4
    assert best_servers(4, 1, 1, saturation=8) == 4
    assert best_servers(4, 0.1, 1, saturation=0.5) == 1


def test_the_best_n_is_the_best_of_all():
    rng = random.Random(2)
    for _ in range(100):
        capacity, saturation = rng.randint(1, 20), rng.uniform(0.5, 12)
        rate, limit = saturation * rng.uniform(0.3, 1.5), rng.choice([0, 0.01, 0.2, 1])
        costs = {}
        for n in range(1, capacity + 1):
            measures = mmnm(n, capacity, rate, min(1, saturation / n))
            costs[n] = max(measures.blocking, limit), measures.mean_response
        chosen = best_servers(capacity, rate, 1, saturation, limit)
        assert costs[chosen] == close(min(costs.values()))


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (mmnm, (0, 5, 1, 1), "servers=0"),
        (mmnm, (1.5, 5, 1, 1), "servers=1.5"),
        (mmnm, (True, 5, 1, 1), "servers=True"),
        (mmnm, ("2", 5, 1, 1), "servers='2'"),
        (mmnm, (10**400, 5, 1, 1), "servers=1000"),
        (mmnm, (4, 3, 1, 1), "capacity=3 is less than servers=4"),
        (mmnm, (1, math.inf, 1, 1), "capacity=inf"),
        (mmnm, (1, 5, -1, 1), "arrival_rate=-1"),
        (mmnm, (1, 5, math.nan, 1), "arrival_rate=nan"),
        (mmnm, (1, 5, 1, 0), "service_rate=0"),
        (mmnm, (1, 5, 1, None), "service_rate=None"),
        (stationary_distribution, (1, 10**12, 1, 1), "capacity="),
        (priority_mmnm, (1, 5, [], 1), "empty"),
        (priority_mmnm, (1, 5, 2.0, 1), "use a list"),
        (priority_mmnm, (1, 5, np.array(2.0), 1), "use a list"),
        (priority_mmnm, (1, 5, [2, -1], 1), r"arrival_rates\[1\]=-1"),
        (priority_mmnm, (1, 10**9, [2, 1], 1), "smaller capacity"),
        (best_servers, (8, 1, 1, 0), "saturation=0"),
        (best_servers, (8, 1, 1, 2, 5), "max_blocking=5"),
    ],
)
def test_a_bad_parameter_is_named(function, arguments, message):
    with pytest.raises(SettingError, match=message):
        function(*arguments)


def test_the_model_and_the_queue_import_nothing_heavy():
    code = (
        "import sys, minispark.gpu.queueing, minispark.gpu.queue;"
        "print({'cupy', 'numba', 'numpy', 'matplotlib', 'msgspec'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
