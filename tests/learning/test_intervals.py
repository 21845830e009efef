"""Every engine's intervals, against the quantiles of a closed form over the posterior's draws."""

import pickle

import numpy as np
import pytest
from scipy import stats

import hydedsl

CHAIN = hydedsl.parse("""time t
p ~ Beta(150, 100)
w[first] ~ Bernoulli(p)
w[t] ~ Bernoulli(if w[t - 1] then p else p / 2)
y[t] ~ Bernoulli(if w[t] then 0.7 else 0.4)""")
CURVED = hydedsl.parse("""dim i = {1..2}
p ~ Beta(150, 100)
x[i] ~ LogNormal(5 * p, 1)
z[i] ~ LogNormal(log(x[i]), 1)
high[i] = x[i] > 20
count = high[1] + high[2]""")
SEEN = {"y": [1, 0]}
thorough = pytest.mark.thorough


@pytest.fixture(scope="module")
def fit():
    return CHAIN.sample({"w": [1], "y": [1]}, seed=1)


def assert_bounds(found, chances, tolerance=0.016):
    """The spread is about 0.03, which is also the noise of a few hundred particles."""
    assert found.to_numpy().ravel() == pytest.approx(
        np.quantile(chances, [0.025, 0.975], axis=-1).T.ravel(), abs=tolerance
    )


def chances_of(fit):
    p = fit.posterior["p"].to_numpy().ravel()
    first = np.array([0.4 * (1 - p), 0.7 * p])
    joint = first[:, None] * np.array([[0.6 * (1 - p / 2), 0.3 * p / 2], [0.6 * (1 - p), 0.3 * p]])
    smoothed = np.array([joint[1].sum(0), joint[:, 1].sum(0)]) / joint.sum((0, 1))
    ahead = p / 2 * (1 + smoothed[1])
    return {
        "filter": np.array([first[1] / first.sum(0), smoothed[1]]),
        "smooth": smoothed,
        "forecast": np.array([ahead, p / 2 * (1 + ahead)]),
    }


@pytest.mark.parametrize(
    ("call", "method"),
    [
        *((call, method) for call in ("filter", "smooth", "forecast") for method in ("auto", "particles")),
        pytest.param("smooth", "weighting", marks=thorough),
        pytest.param("smooth", "mcmc", marks=thorough),
        pytest.param("forecast", "mcmc", marks=thorough),
    ],
)
def test_over_time(fit, call, method):
    steps = [2] * (call == "forecast")
    answer = getattr(CHAIN, call)(SEEN, *steps, targets="w", posterior=fit, method=method, seed=1)
    assert_bounds(answer.interval["w"][1], chances_of(fit)[call])
    assert answer.interval["w"].index.equals(answer["w"].index)
    assert pickle.loads(pickle.dumps(answer)).interval["w"].equals(answer.interval["w"])


def test_a_forecast_that_is_not_exact_within_each_draw(fit):
    model = hydedsl.parse(f"{CHAIN}\nx[t] ~ LogNormal(5 * p, 1)\nhigh[t] = x[t] > 20")
    chances = stats.norm.sf(np.log(20), 5 * fit.posterior["p"].to_numpy().ravel())
    answer = model.forecast(SEEN, 1, targets=["high", "x"], posterior=fit, seed=1)
    assert list(answer.interval) == ["high"]
    assert_bounds(answer.interval["high"].iloc[:, 2:], chances, 0.03)


@pytest.mark.parametrize("method", ["auto", "particles"])
def test_a_tracker(fit, method):
    tracker = CHAIN.tracker(posterior=fit, method=method, seed=1)
    for y, chances in zip(SEEN["y"], chances_of(fit)["filter"], strict=True):
        assert_bounds(tracker.update({"y": y}).interval["w"].iloc[1], chances, 0.025)


@thorough
def test_a_steady_state_that_is_drawn(fit):
    model = hydedsl.parse(f"{CHAIN}\nx[t] ~ LogNormal(w[t], 1)\nhigh[t] = x[t] > 2")
    p = fit.posterior["p"].to_numpy().ravel()
    answer, on = model.stationary(targets=["w", "high"], posterior=fit, seed=1), p / (2 - p)
    assert_bounds(answer.interval["w"].iloc[1], on)
    assert_bounds(
        answer.interval["high"].iloc[1], on * stats.norm.sf(np.log(2), 1) + (1 - on) * stats.norm.sf(np.log(2))
    )


@pytest.mark.parametrize("method", ["weighting", pytest.param("mcmc", marks=thorough)])
def test_sampled_nodes_with_dimensions_or_without_labels(fit, method):
    seen = np.log([[15], [30]])
    chances = stats.norm.sf(np.log(20), (5 * fit.posterior["p"].to_numpy().ravel() + seen) / 2, np.sqrt(0.5))
    answer = CURVED.query(["high", "count", "x"], {"z": [15, 30]}, posterior=fit, method=method, seed=1)
    assert_bounds(answer.interval["high"].iloc[:, 2:], chances)
    assert_bounds(answer.interval["count"].loc[2], chances.prod(axis=0))
    with pytest.raises(hydedsl.HydeError, match="only a finite target"):
        answer.interval["x"]


@pytest.mark.parametrize("call", ["filter", "smooth", "forecast"])
def test_an_answer_stands_if_the_further_run_misses_the_evidence(fit, call, monkeypatch):
    steps = [1] * (call == "forecast")
    model = hydedsl.parse(f"{CHAIN}\nx[t] ~ LogNormal(w[t], 1)\nhigh = p > 0.6\nfar[t] = x[t] > 2")
    answer = getattr(model, call)(SEEN, *steps, targets=["high", "far"], posterior=fit, method="particles", seed=1)

    def unlucky(*_):
        raise hydedsl.DataError("no particle agrees")

    monkeypatch.setattr("hydedsl.inference.temporal.sweep.Sweep.steps", unlucky)
    assert "high" in repr(answer)
    assert "high" in answer._repr_html_()
    assert "interval" not in pickle.loads(pickle.dumps(answer)).to_dict()


@thorough
def test_evidence_that_only_some_draws_allow_is_not_refused(fit):
    model = hydedsl.parse(
        "p ~ Beta(150, 100)\nx ~ LogNormal(0, 1)\nhigh = x > 1\nz ~ Uniform(0, p + 0.001 * x / (1 + x))"
    )
    with pytest.warns(hydedsl.ConvergenceWarning, match="impossible in some draws"):
        answer = model.query("high", {"z": 0.6}, posterior=fit, seed=1)
    assert answer["high"].tolist() == pytest.approx([0.5, 0.5], abs=0.03)
