"""The particle filter against filters on a grid, and against the exact engines."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from temporal.references import LEVEL, SENSOR, VOLATILITY, moments, on_grid, posterior_with, sensor, volatility_density

import hydedsl
from hydedsl import ConvergenceWarning, DataError, InferenceError

READINGS = [0.5, -1.2, None, 2.5, 0.1, -0.3]


def test_a_nonlinear_filter_is_the_grids():
    answer = hydedsl.parse(VOLATILITY).filter({"y": READINGS}, seed=1)
    filtered, _, logs = on_grid(READINGS, volatility_density)
    assert (answer.method, answer.exact, "20,000 particles" in answer.note) == ("particles", False, True)
    assert moments(answer["x"]) == pytest.approx(filtered, abs=0.06)
    assert answer.log_evidence == pytest.approx(logs[-1], abs=0.05)
    assert list(answer["y"].loc[2, ["mean", "sd"]]) == pytest.approx([-1.2, 0])
    assert answer.draws["x"].mean(["chain", "draw"]).values == pytest.approx(answer["x"]["mean"].to_numpy())


def test_the_error_is_the_scatter_between_runs():
    model, truth = hydedsl.parse(LEVEL), on_grid(READINGS)[0][:, 0]
    answers = [model.filter({"y": READINGS}, targets="x", method="particles", seed=seed) for seed in range(5)]
    scores = [(answer["x"]["mean"] - truth) / answer.error["x"]["mean"] for answer in answers]
    assert 0.6 < np.std(scores) < 1.5


def test_particles_smooth_along_their_ancestors():
    answer = hydedsl.parse(VOLATILITY).query("x", {"y": READINGS}, method="particles", seed=1)
    assert moments(answer["x"]) == pytest.approx(on_grid(READINGS, volatility_density)[1], abs=0.1)


def test_a_query_without_time_takes_particles_too():
    model = hydedsl.parse("a ~ Bernoulli(0.3)\nb ~ Bernoulli(0.1 + 0.6 * a)")
    answer = model.query("a", soft={"b": {1: 2, 0: 0}}, method="particles", seed=1)
    assert (answer["a"][1], answer.log_evidence) == pytest.approx((0.21 / 0.28, np.log(0.56)), abs=0.04)


@pytest.mark.parametrize("call", ["filter", "smooth"])
def test_each_series_of_a_ragged_panel_is_weighed_alone(call):
    source = SENSOR.replace("time t", "time t per p\ndim p").replace("[t", "[p, t").replace("[first", "[p, first")
    series = {f"p{n:02}": [(n * step) % 3 == 0 for step in range(2 + n % 3)] for n in range(12)}
    rows = [(p, len(ys) + step, y) for p, ys in series.items() for step, y in enumerate(ys)]
    answer = getattr(hydedsl.parse(source), call)(pd.DataFrame(rows, columns=[*"pty"]), method="particles", seed=1)
    expected = [sensor(ys) for ys in series.values()]
    assert answer["z"].to_numpy() == pytest.approx(np.vstack([each[call == "smooth"] for each in expected]), abs=0.02)
    assert answer.log_evidence == pytest.approx(sum(each[2][-1] for each in expected), abs=0.1)


def test_vectors_lags_and_a_latent_drift_agree_with_the_exact_filter():
    model = hydedsl.parse("""
        time t
        dim d = 2
        input u[t]
        drift ~ Normal(0, 0.5)
        x[first .. first + 1, :d] ~ Normal(0, 1)
        x[t, :d] ~ MvNormal(0.5 * x[t - 1, :] - 0.3 * x[t - 2, :] + drift + u[t - 1], [[1, 0.3], [0.3, 1]])
        y[t, :d] ~ MvNormal(x[t, :], [[1, -0.4], [-0.4, 1]])
        moved[t] = x[t, 1] - x[first, 1]
    """)
    data = {"u": [1, 0, -1, 0.5], "y": [[0.3, -0.2], [None, 1], [0.5, 1.5], [-1, None]]}
    exact, sampled = (model.filter(data, method=method, seed=1) for method in ("exact", "particles"))
    for name in exact:
        assert moments(sampled[name]) == pytest.approx(moments(exact[name]), abs=0.05)
    assert sampled.log_evidence == pytest.approx(exact.log_evidence, abs=0.05)


def test_counts_and_censored_readings_are_weighed():
    model = hydedsl.parse(LEVEL.replace("Normal(x[t], 1)", "Censored(Poisson(exp(x[t])), upper=4)"))
    rates, counts = np.exp(np.linspace(-15, 15, 601)), [1, 4, 0]
    filtered, _, logs = on_grid(counts, lambda y: stats.poisson.sf(3, rates) if y == 4 else stats.poisson.pmf(y, rates))
    answer = model.filter({"y": counts}, seed=1)
    assert moments(answer["x"]) == pytest.approx(filtered, abs=0.06)
    assert answer.log_evidence == pytest.approx(logs[-1], abs=0.08)


def test_new_data_does_not_reweight_a_posteriors_draws():
    model, data = hydedsl.parse(VOLATILITY.replace("0.8", "memory") + "memory ~ Uniform(-1, 1)"), {"y": [5, 6, 7]}
    fit = posterior_with(model, data, memory=[-0.9, 0.9], x=np.full((2, 3), 99))
    answer = model.filter(data, posterior=fit, seed=1)
    each = [on_grid(data["y"], volatility_density, memory)[0][:, 0] for memory in (-0.9, 0.9)]
    assert answer["memory"]["mean"] == pytest.approx(0, abs=1e-9)
    assert answer["x"]["mean"].to_numpy() == pytest.approx(np.mean(each, axis=0), abs=0.25)


def test_collapsed_weights_are_a_warning_that_names_the_step():
    with pytest.warns(ConvergenceWarning, match="collapsed at `t` 2"):
        hydedsl.parse(LEVEL).filter({"y": [0, 14]}, targets="x", method="particles", seed=1)


def test_a_parameter_that_has_lost_its_variety_is_a_warning():
    model = hydedsl.parse("time t\nmu ~ Normal(0, 100)\ninput sd[t]\ny[t] ~ Laplace(mu, sd[t])")
    with pytest.warns(ConvergenceWarning, match="nodes without time.*posterior="):
        model.filter({"sd": [10, 1, 0.1, 0.01], "y": [0] * 4}, targets="mu", seed=1)


@pytest.mark.parametrize(
    ("source", "error", "words"),
    [
        (VOLATILITY.replace("Normal(0, 3)", "Flat()"), InferenceError, "particle filter cannot draw `x`"),
        (LEVEL.replace("Normal(x[t], 1)", "Uniform(x[t] - 1, x[t] + 1)"), DataError, r"no particle agrees with y\[2\]"),
    ],
)
def test_what_particles_cannot_do_is_an_error(source, error, words):
    with pytest.raises(error, match=words):
        hydedsl.parse(source).filter({"y": [0, 50]}, seed=1)
