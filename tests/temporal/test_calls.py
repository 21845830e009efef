"""`filter`, `smooth` and `stationary`, and which engine answers."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from temporal.references import LEVEL, SENSOR, VOLATILITY, moments, on_grid, posterior_with, sensor

import hydedsl
from hydedsl import DataError, InferenceError

seeded = settings(max_examples=10, deadline=None, derandomize=True, database=None)
UNKNOWN = LEVEL.replace("0.8", "memory") + "memory ~ Uniform(-1, 1)"


@seeded
@given(st.lists(st.sampled_from([0, 1, None]), min_size=1, max_size=6))
def test_a_filter_sees_the_past_and_a_smoother_all(readings):
    model, (filtered, smoothed, logs) = hydedsl.parse(SENSOR), sensor(readings)
    for answer, expected in ((model.filter({"y": readings}), filtered), (model.smooth({"y": readings}), smoothed)):
        assert answer.exact
        assert answer["z"].to_numpy() == pytest.approx(expected)
        assert answer.log_evidence == pytest.approx(logs[-1])


def test_a_mixture_of_kalman_filters_is_filtered_exactly_step_by_step():
    model = hydedsl.parse(LEVEL.replace("0.8", "(if slow then 0.9 else 0.1)") + "slow ~ Bernoulli(0.5)")
    answer = model.filter({"y": (readings := [2, 3, None, 1])})
    runs = [on_grid(readings, memory=memory) for memory in (0.1, 0.9)]
    weights = np.exp([run[2] for run in runs])
    weights /= weights.sum(axis=0)
    assert answer.exact
    assert answer["x"]["mean"].to_numpy() == pytest.approx((weights * [run[0][:, 0] for run in runs]).sum(axis=0), 1e-4)
    assert answer["slow"].to_numpy() == pytest.approx(weights[:, -1], 1e-4)


def test_long_queries_and_paths_agree_with_the_plain_passes():
    readings, model = [int(step % 20 < 10) for step in range(200)], hydedsl.parse(SENSOR)
    assert model.query("z", {"y": readings})["z"].to_numpy() == pytest.approx(sensor(readings)[1])
    assert list(model.most_probable({"y": readings})["z"]) == readings
    assert hydedsl.parse(LEVEL).query("x", {"y": readings}).method == "kalman"


def test_states_stay_exact_beside_blanks_that_must_be_sampled():
    model = hydedsl.parse(SENSOR.replace("y[t] ~ Bernoulli(if z[t] then 0.8 else 0.2)", "y[t] ~ Exponential(1 + z[t])"))
    answer = model.filter({"y": [np.log(2), None]}, seed=1)
    assert answer["z"][1].tolist() == pytest.approx([0.5, 0.6])
    assert (answer.exact, answer.error["z"].to_numpy().any()) == (False, False)
    assert pickle.loads(pickle.dumps(answer))["y"].loc[2, "mean"] == pytest.approx(0.7, abs=0.03)


def test_a_filter_leaves_out_or_refuses_what_looks_ahead():
    model = hydedsl.parse(LEVEL + "centred[t] = x[t] - mean(x)\ntotal = sum(x)")
    answer = model.filter({"y": [1, 2]})
    assert list(answer) == ["x", "y", "total"]
    assert answer["total"]["mean"] == pytest.approx(on_grid([1, 2])[1][:, 0].sum(), 1e-4)
    with pytest.raises(InferenceError, match="`centred` depends on later ones"):
        model.filter({"y": [1, 2]}, targets="centred")
    with pytest.raises(InferenceError, match="`y` depends on later ones"):
        hydedsl.parse(LEVEL.replace("Normal(x[t], 1)", "Normal(x[last], 1)")).filter({"y": [1, 2]})


def test_with_a_posterior_a_filter_reuses_only_the_parameters():
    model, data = hydedsl.parse(UNKNOWN), {"t": [5, 6, 7], "y": [1, 2, 0]}
    fit = posterior_with(model, data, memory=[0.2, 0.9], x=np.full((2, 3), 99))
    expected = np.mean([on_grid(data["y"], memory=memory)[0][:, 0] for memory in (0.2, 0.9)], axis=0)
    for labels in ([5, 6, 7], [8, 9, 10]):
        answer = model.filter(data | {"t": labels}, posterior=fit)
        assert answer["x"]["mean"].to_numpy() == pytest.approx(expected, 1e-4)
    assert model.smooth(data, posterior=fit)["x"]["mean"].tolist() == [99] * 3


def test_states_that_a_posterior_lacks_are_smoothed_again():
    model, data = hydedsl.parse(UNKNOWN), {"y": [1, 2, 0]}
    answer = model.smooth(data, posterior=posterior_with(model, data, memory=[0.5, 0.5]))
    assert moments(answer["x"]) == pytest.approx(on_grid(data["y"], memory=0.5)[1], 1e-4)


def test_an_absent_step_needs_no_input_that_only_its_reading_would():
    model = hydedsl.parse(LEVEL.replace("Normal(x[t], 1)", "Normal(x[t] + u[t], 1)") + "input u[t]")
    rows = pd.DataFrame({"t": [1, 2, 4], "u": [1, 1, 1], "y": [2, 3, 1]})
    for call, expected in zip((model.filter, model.smooth), on_grid([1, 2, None, 0]), strict=False):
        assert moments(call(rows)["x"]) == pytest.approx(expected, 1e-4)


def test_small_exact_questions_load_neither_pymc_nor_numba():
    calls = "m.filter(d), m.smooth(d), m.forecast(d, 1), m.stationary(), m.tracker().update({'y': 1})"
    script = f"""import sys, hydedsl
d = {{'y': [1, 0]}}
for m in map(hydedsl.parse, {[SENSOR, LEVEL]!r}): list(map(dict, [{calls}]))
print({{'pymc', 'numba'}} & set(sys.modules))"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_steady_states():
    assert hydedsl.parse(SENSOR).stationary()["z"][1] == pytest.approx(0.75)
    driven = hydedsl.parse(LEVEL.replace("x[t - 1]", "x[t - 1] + u[t]") + "input u[t]")
    assert moments(driven.stationary({"u": 1})["x"]) == pytest.approx([5, 1 / 0.6])
    with pytest.raises(DataError, match="depends on the input `u`"):
        driven.stationary()
    model = hydedsl.parse(UNKNOWN)
    fit = posterior_with(model, {"y": [1, 2]}, memory=[0, 0.8])
    assert model.stationary(posterior=fit)["x"]["sd"] == pytest.approx(np.sqrt((1 + 1 / 0.36) / 2))


def test_what_follows_from_a_steady_chain_is_drawn():
    answer = hydedsl.parse(VOLATILITY).stationary(seed=1)
    assert moments(answer["x"]) == pytest.approx([0, 1 / 0.6])
    assert answer["y"]["sd"] == pytest.approx(np.exp(1 / 0.36 / 4), rel=0.06)
    slow = "time t\nq ~ Beta(1, 1)\nz[first] = 0\nz[t] ~ Bernoulli(q + 0.95 * z[t - 1])\ny[t] ~ Normal(4 * z[t], 1)"
    model = hydedsl.parse(slow)
    answer = model.stationary(posterior=posterior_with(model, {"y": [1, 2]}, q=[0.01, 0.04]), seed=1)
    assert answer["z"][1] == pytest.approx(0.5)
    assert moments(answer["y"]) == pytest.approx([2, 5**0.5], abs=0.05)


@pytest.mark.parametrize(
    ("source", "call", "words"),
    [
        ("a ~ Normal(0, 1)", lambda model: model.filter(), "no nodes over a time"),
        (LEVEL, lambda model: model.filter({"y": [1]}, method="mcmc"), "no method `mcmc` for filtering"),
        (VOLATILITY, lambda model: model.filter({"y": [1]}, method="exact"), "out of reach"),
        (
            LEVEL.replace("0.8 * x[t - 1]", "sin(x[t - 1])"),
            lambda model: model.stationary(),
            "steady state is out of reach",
        ),
        (SENSOR.replace("0.3", "0.3 / t"), lambda model: model.stationary(), "changes with `t`"),
        (SENSOR.replace("0.8 else 0.2", "1 else 1"), lambda model: model.filter({"y": [1, 0]}), "impossible"),
    ],
)
def test_mistakes(source, call, words):
    with pytest.raises(hydedsl.HydeError, match=words):
        call(hydedsl.parse(source))
