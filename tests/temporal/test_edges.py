"""Chains whose lags, ranges or recursions are out of the ordinary."""

from itertools import product

import numpy as np
import pytest
from temporal.references import posterior_with

from hydedsl import InferenceError, parse

WALK = "time t\nx[first] ~ Normal(0, 1)\nx[t] ~ Normal(x[t - 1], 1)\ny[t] ~ Normal(x[t], 0.1)\n"


def test_a_tracker_remembers_a_node_without_time_in_a_model_without_lags():
    tracker = parse("time t\nbent ~ Bernoulli(0.5)\ny[t] ~ Bernoulli(if bent then 0.9 else 0.5)").tracker()
    answers = [tracker.update({"y": 1}) for _ in range(3)]
    assert answers[-1]["bent"][0] == pytest.approx(0.125 / (0.125 + 0.729))


def test_a_tracker_with_a_flat_start_has_no_evidence():
    tracker = parse(WALK.replace("Normal(0, 1)", "Flat()")).tracker()
    assert [tracker.update({"y": y}).log_evidence for y in (1, 2)] == [None, None]


@pytest.mark.parametrize(
    ("lines", "column", "expected"),
    [
        ("c[t] = 0.5 * c[t - 1] + 0.4\nx[t] ~ Bernoulli(c[t])", 1, 0.8),
        ("c[t] = 0.9 * c[t - 1] + 1\nx[first] ~ Normal(0, 1)\nx[t] ~ Normal(0.5 * x[t - 1] + c[t], 1)", "mean", 20),
        (
            "b[first] = 0\nb[t] = 1\nc[t] = b[t - 1]\nx[first] = 0\nx[t] ~ Normal(0.5 * x[t - 1] + c[t - 1], 1)",
            "mean",
            2,
        ),
    ],
)
def test_a_steady_state_waits_for_recursions_and_delays(lines, column, expected):
    assert parse(f"time t\nc[first] = 0\n{lines}").stationary(targets="x")["x"][column] == pytest.approx(expected)


def test_a_recursion_that_never_rests_has_no_steady_state():
    with pytest.raises(InferenceError, match="come to rest"):
        parse("time t\nc[first] = 0\nc[t] = 1 - c[t - 1]\nx[t] ~ Bernoulli(c[t] / 2)").stationary()


def test_a_forecast_leaves_the_lines_of_the_past_where_they_are():
    model = parse(WALK + "y[first .. last - 1] ~ Normal(x[t], 10)")
    assert model.forecast({"y": [1, 2, 3]}, 2)["x"].loc[4, "mean"] == pytest.approx(3, abs=0.02)


def test_a_forecast_of_a_model_with_a_line_at_a_label():
    answer = parse(WALK + "x[2003] ~ Normal(5, 1)").forecast({"t": [2001, 2002, 2003], "y": [1, 2, None]}, 1)
    assert list(answer["x"].loc[2004, ["mean", "sd"]]) == pytest.approx([5, 2**0.5])


@pytest.mark.parametrize("seed", range(3))
def test_the_best_path_under_a_posterior_is_that_of_greatest_mean_probability(seed):
    model = parse("""
        time t
        stay ~ Beta(1, 1)
        gap ~ Normal(0, 1)
        z[first] ~ Bernoulli(0.5)
        z[t] ~ Bernoulli(if z[t - 1] then stay else 1 - stay)
        y[t] ~ Normal(gap * z[t], 1)
    """)
    rng, paths = np.random.default_rng(seed), np.array(list(product([0, 1], repeat=12)))
    y, stay, gap = rng.normal(0.7, 1.5, 12), rng.uniform(0.5, 0.8, 6), rng.uniform(0.5, 2, 6)
    moves = np.where(np.diff(paths)[..., None] == 0, stay, 1 - stay).prod(axis=1)
    weights = moves * np.exp(-((y[:, None] - paths[..., None] * gap) ** 2).sum(axis=1) / 2)
    fit = posterior_with(model, {"y": y}, stay=stay, gap=gap, z=np.zeros((6, 12)))
    found = model.most_probable({"y": y}, posterior=fit)["z"]
    assert found.equals(model.most_probable(targets="z", posterior=fit)["z"])
    assert found.to_dict() == dict(enumerate(paths[(weights / weights.sum(axis=0)).mean(axis=1).argmax()], 1))
