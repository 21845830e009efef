"""Forecasts after a long series, which draw its last steps alone, against filters written out in full."""

import numpy as np
import pytest
from scipy import stats
from variational.test_cutting import in_small_parts
from variational.test_fits import fit

from hydedsl.inference.mcmc.outputs import Outputs
from hydedsl.inference.variational.tails import Tail

STEPS, AHEAD = 20, 3
Y = np.append(np.random.default_rng(0).normal(1, 1, STEPS), [np.nan] * AHEAD)
WALK = "time t\ns[first] ~ Normal(0, 1)\ns[t] ~ Normal(0.5 * s[t - 1], 1)\ny[t] ~ Normal(s[t], 1)\n"


@pytest.fixture
def only_the_tail(monkeypatch):
    in_small_parts(monkeypatch)
    monkeypatch.delattr(Outputs, "parts")


@pytest.mark.usefixtures("only_the_tail")
def test_a_chain_with_two_lags_an_input_and_a_trend():
    source = """time t\ninput u[t]\ns[first .. first + 1] ~ Normal(0, 1)
    s[t] ~ Normal(1.2 * s[t - 1] - 0.7 * s[t - 2] + u[t] + t / 10, 0.2)
    y[t] ~ Normal(s[t], 1)
    rise = s[last] - s[last - 4]"""
    steps, u = np.arange(len(Y)), np.sin(np.arange(len(Y)))
    tree, later = fit(source, {"y": Y, "u": u}), steps >= 2
    root = np.linalg.inv(np.eye(len(Y)) - later[:, None] * (1.2 * np.eye(len(Y), k=-1) - 0.7 * np.eye(len(Y), k=-2)))
    means, prior = root @ (later * (u + (steps + 1) / 10)), root * np.where(later, 0.04, 1) @ root.T
    gain = np.linalg.solve(prior[:STEPS, :STEPS] + np.eye(STEPS), prior[:STEPS]).T
    means, covariances = means + gain @ (Y - means)[:STEPS], prior - gain @ prior[:STEPS]
    rise = 1.0 * (steps == len(Y) - 1) - (steps == len(Y) - 5)
    assert tree["mean"]["s"].values == pytest.approx(means, abs=0.03)
    assert tree["sd"]["s"].values ** 2 == pytest.approx(covariances.diagonal(), rel=0.08)
    assert tree["sd"]["y"].values[STEPS:] ** 2 == pytest.approx(1 + covariances.diagonal()[STEPS:], rel=0.08)
    assert [tree[group]["rise"].item() for group in ("mean", "sd")] == pytest.approx(
        [rise @ means, (rise @ covariances @ rise) ** 0.5], abs=0.03
    )


@pytest.mark.usefixtures("only_the_tail")
def test_a_chain_of_labels():
    source = """time t\ndim k = 2\nA[:k, :k] = [[0.9, 0.1], [0.3, 0.7]]\nmu[k] = k - 1
    z[first] in k ~ [0.5, 0.5]\nz[t] ~ Categorical(A[z[t - 1], :])\ny[t] ~ Normal(mu[z[t]], 1)"""
    tree, moves, chances = fit(source, {"y": Y}), np.array([[0.9, 0.1], [0.3, 0.7]]), np.full(2, 0.5)
    for step, y in enumerate(Y):
        chances = (chances @ moves if step else chances) * np.nan_to_num(stats.norm.pdf(y, [0, 1]), nan=1)
        chances /= chances.sum()
        if step >= STEPS:
            assert tree["mean"]["z"].values[step] == pytest.approx(chances, abs=0.03)
            assert tree["mean"]["y"].values[step] == pytest.approx(chances[1], abs=0.07)


@pytest.mark.usefixtures("only_the_tail")
def test_steps_that_read_nothing_earlier():
    source = "time t\ndim d\nm ~ Normal(0, 1)\nu[t] ~ Normal(m, 1)\ny[t, d] ~ Normal(u[t], 1)"
    tree = fit(source, {"y": np.stack([Y, Y], axis=1)})
    assert tree["mean"]["y"].values[STEPS:] == pytest.approx(tree["mean"]["m"].item(), abs=0.1)
    assert tree["sd"]["y"].values[STEPS:] ** 2 == pytest.approx(2 + tree["sd"]["m"].item() ** 2, rel=0.1)


def test_a_forecast_that_reads_the_first_step_draws_them_all(monkeypatch):
    in_small_parts(monkeypatch)
    means = fit(f"{WALK}rise = s[last] - s[first]", {"y": Y})["mean"]
    assert means["rise"].item() == pytest.approx(means["s"].values[-1] - means["s"].values[0], abs=0.08)


@pytest.mark.parametrize("line", ["total = sum(y)", "total = sum(t * s[last]^2 for t)", "total[:t] = cumsum(y)"])
def test_a_sum_over_all_the_steps_is_drawn_a_few_at_a_time(line, monkeypatch):
    y, sizes, draws = np.append(np.ones(12_000), [np.nan] * AHEAD), [], Tail.draws
    monkeypatch.setattr(Tail, "draws", lambda tail, total, size, rng: sizes.append(size) or draws(tail, 2, size, rng))
    fit(WALK + line, {"y": y})
    assert max(sizes) * len(y) <= 2**21


def test_a_node_that_needs_all_the_steps_leaves_the_forecast_its_tail(monkeypatch):
    in_small_parts(monkeypatch)
    asked, parts = [], Outputs.parts
    monkeypatch.setattr(Outputs, "parts", lambda outputs, *rest: asked.extend(outputs.kept) or parts(outputs, *rest))
    tree = fit(f"{WALK}rate[t] = exp(s[t] / 4)", {"y": Y})
    assert asked == ["rate"]
    expected = np.exp(tree["mean"]["s"] / 4 + tree["sd"]["s"] ** 2 / 32)
    assert tree["mean"]["rate"].values == pytest.approx(expected.values, rel=0.03)
