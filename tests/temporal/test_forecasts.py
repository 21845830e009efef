"""Forecasts against closed forms and grids: their values, their paths, their labels and their scenarios."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from temporal.references import (
    GRID,
    LEVEL,
    SENSOR,
    VOLATILITY,
    level_density,
    moments,
    on_grid,
    posterior_with,
    sensor,
    volatility_density,
)

import hydedsl
from hydedsl import DataError, InferenceError

DRIVEN = "time t\ninput u[t]\ny[first] ~ Normal(0, 1)\ny[t] ~ Normal(0.5 * y[t - 1] + u[t], 1)\n"
PAST = {"u": [0, 0], "y": [1, 4]}


def test_an_exact_forecast_has_paths_too():
    answer, expected = hydedsl.parse(LEVEL).forecast({"y": [1, 2]}, 2, seed=1), on_grid([1, 2, None, None])[0][2:]
    assert answer.exact
    assert moments(answer["x"]) == pytest.approx(expected, 1e-4)
    paths = answer.draws["x"].sel(t=[3, 4]).values[0]
    assert paths.shape == (20_000, 2)
    assert paths.mean(axis=0) == pytest.approx(expected[:, 0], abs=0.04)
    assert np.cov(paths.T)[0, 1] == pytest.approx(0.8 * expected[0, 1] ** 2, abs=0.06)


def test_a_nonlinear_forecast_is_the_grids():
    answer = hydedsl.parse(VOLATILITY).forecast({"y": [1, -3]}, 2, seed=1)
    assert moments(answer["x"]) == pytest.approx(on_grid([1, -3, None, None], volatility_density)[0][2:], abs=0.06)


def test_garch_and_arma_go_on_from_their_recursions():
    garch = "time t\nv[first] = 1\nv[t] = 0.2 + 0.3 * y[t - 1]^2 + 0.5 * v[t - 1]\ny[t] ~ Normal(0, var=v[t])"
    answer = hydedsl.parse(garch).forecast({"y": [1, 2]}, 2, seed=1)
    assert answer["v"]["mean"].tolist() == pytest.approx([1.9, 0.2 + 0.8 * 1.9], abs=0.03)
    assert answer["y"]["sd"].tolist() == pytest.approx(np.sqrt([1.9, 1.72]), abs=0.03)
    arma = "time t\nm[first] = 0\nm[t] = 0.5 * y[t - 1] + 0.4 * (y[t - 1] - m[t - 1])\ny[t] ~ Normal(m[t], 1)"
    found = hydedsl.parse(arma).forecast({"y": [1, 2]}, 2)["y"]
    assert moments(found) == pytest.approx(np.array([[1.44, 1], [0.72, np.sqrt(1.81)]]))


@pytest.mark.parametrize(
    "inputs", [{"u": [1, 1]}, {"u": 1}, pd.DataFrame({"u": [1, 1]}), pd.DataFrame({"t": [4, 2, 3], "u": [1, 0, 1]})]
)
def test_scenarios_come_in_any_form(inputs):
    assert hydedsl.parse(DRIVEN).forecast(PAST, 2, inputs=inputs)["y"]["mean"].tolist() == pytest.approx([3, 2.5])


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        (None, r"u\[3\] is missing"),
        ({"u": [1, None]}, r"u\[4\] is missing"),
        ({"u": [1]}, "1 values along `t`"),
        ({"u": 1, "y": 2}, "`y` is not an input"),
        ({"t": [2, 3, 4], "u": [1, 1, 1]}, r"u\[2\] another value"),
    ],
)
def test_wrong_scenarios(inputs, words):
    with pytest.raises(DataError, match=words):
        hydedsl.parse(DRIVEN).forecast(PAST, 2, inputs=inputs)


def test_an_input_that_nothing_needs_may_be_missing():
    assert hydedsl.parse(DRIVEN.replace("+ u[t]", "+ u[t - 1]")).forecast(PAST, 1)["y"].loc[3, "mean"] == 2


def test_the_datas_mean_and_last_step_stay_as_they_were():
    model = hydedsl.parse("time t\ninput u[t]\ny[t] ~ Normal(u[t] - mean(u) + 10 * u[last], 1)")
    assert model.forecast({"u": [1, 3], "y": [0, 0]}, 1, inputs={"u": 8})["y"].loc[3, "mean"] == pytest.approx(36)


def test_too_many_steps_are_refused_at_once():
    with pytest.raises(InferenceError, match="at most 10,000,000 steps"):
        hydedsl.parse(LEVEL).forecast({"y": [1]}, 10**9)


def dates(*texts):
    return list(pd.to_datetime(texts))


@pytest.mark.parametrize(
    ("time", "past", "future"),
    [
        ("time t", [1990, 1992, 1993], [1994, 1995]),
        ("time t = {0..2}", [0, 1], [3, 4]),
        ("time t by row", [1990, 2000, 2010], [2020, 2030]),
        ("time t", dates("2023-11-30", "2023-12-31"), dates("2024-01-31", "2024-02-29")),
        ("time t", dates("2024-01-01", "2024-04-01"), dates("2024-07-01", "2024-10-01")),
        ("time t", dates("2024-01-01", "2024-01-08"), dates("2024-01-15", "2024-01-22")),
        (
            "time t by row",
            dates("2024-01-05", "2024-01-10", "2024-01-11", "2024-01-12"),
            dates("2024-01-15", "2024-01-16"),
        ),
    ],
)
def test_the_labels_go_on(time, past, future):
    model = hydedsl.parse(LEVEL.replace("time t", time))
    assert list(model.forecast(pd.DataFrame({"t": past, "y": 1.0}), 2)["y"].index) == future


def test_inputs_name_the_steps_of_a_time_by_row_and_text_cannot_go_on():
    model = hydedsl.parse(DRIVEN.replace("time t", "time t by row"))
    assert list(model.forecast(PAST | {"t": [1, 5]}, 2, inputs={"t": [6, 20], "u": [0, 0]})["y"].index) == [6, 20]
    with pytest.raises(InferenceError, match="which steps of `t` follow `b`"):
        hydedsl.parse(LEVEL.replace("time t", "time t = {a, b}")).forecast({"y": [1, 2]}, 1)


@pytest.mark.parametrize("method", ["auto", "particles"])
def test_each_series_goes_on_from_its_own_last_step(method):
    source = SENSOR.replace("time t", "time t per p\ndim p").replace("[t", "[p, t").replace("[first", "[p, first")
    rows = pd.DataFrame({"p": [*"aabbb"], "t": [1, 2, 2, 3, 4], "y": [1, 1, 0, 1, 0]})
    answer = hydedsl.parse(source).forecast(rows, 2, method=method, seed=1)
    expected = np.vstack([sensor([*ys, None, None])[0][-2:] for ys in ([1, 1], [0, 1, 0])])
    assert list(answer["z"].index) == [("a", 3), ("a", 4), ("b", 5), ("b", 6)]
    assert answer["z"].to_numpy() == pytest.approx(expected, abs=0.02 if method == "particles" else 1e-9)
    means = answer.draws["z"].mean(["chain", "draw"]).to_series().dropna()
    assert means.to_numpy() == pytest.approx(expected[:, 1], abs=0.02)


def test_plain_inputs_count_from_each_series_end():
    source = DRIVEN.replace("time t", "time t per p\ndim p = 2").replace("t]", "t, p]").replace("- 1]", "- 1, p]")
    rows = pd.DataFrame({"p": [1, 2, 2], "t": [1, 1, 2], "u": 0, "y": [2, 0, 4]})
    found = hydedsl.parse(source).forecast(rows, 2, inputs={"u": [[1, 10], [2, 20]]})["y"]["mean"]
    assert found.to_dict() == pytest.approx({(2, 1): 2, (3, 1): 3, (3, 2): 12, (4, 2): 26})


def test_a_posterior_gives_each_path_its_own_parameters_and_last_state():
    model, data = hydedsl.parse(LEVEL.replace("0.8", "memory") + "memory ~ Uniform(-1, 1)"), {"y": [1, 2]}
    fit = posterior_with(model, data, memory=[-0.5, 0.5], x=[[0, -10], [0, 10]])
    answer = model.forecast(data, 2, posterior=fit, seed=1)
    assert moments(answer["x"]) == pytest.approx(np.array([[5, 1], [0, np.sqrt(7.5)]]), abs=0.04)
    assert float((answer.draws["x"].sel(t=4) * answer.draws["memory"]).mean()) == pytest.approx(1.25, abs=0.02)


@pytest.mark.parametrize("method", ["auto", "particles"])
def test_with_a_posterior_new_data_tells_about_the_states(method):
    model = hydedsl.parse(LEVEL.replace("0.8", "memory") + "memory ~ Uniform(-1, 1)")
    fit = posterior_with(model, {"y": [0, 0]}, memory=np.full(2000, 0.5), x=np.full((2000, 2), 99))
    answer = model.forecast({"y": [1, 3]}, 1, posterior=fit, method=method, seed=1)
    assert moments(answer["x"]) == pytest.approx(on_grid([1, 3, None], memory=0.5)[0][2:], abs=0.04)


@pytest.mark.parametrize("law", ["upper=2", "right=lost[t]"])
def test_censored_readings_with_an_absent_step(law):
    model = hydedsl.parse(LEVEL.replace("Normal(x[t], 1)", f"Censored(Normal(x[t], 1), {law})") + "input lost[t]")
    rows = pd.DataFrame({"t": [1, 2, 4], "y": [1, 0, 2], "lost": [0, 0, 1]})
    answer = model.forecast(rows, 1, seed=1)
    mean, sd = on_grid([1, 0, None, 2, None], lambda y: stats.norm.sf(2, GRID) if y == 2 else level_density(y))[0][-1]
    assert moments(answer["x"])[0] == pytest.approx([mean, sd], abs=0.05)
    assert (answer.draws["y"].max() == 2) if law == "upper=2" else abs(answer["y"].loc[5, "mean"] - mean) < 0.05
    with pytest.raises(DataError, match=r"y\[2\] is blank"):
        model.forecast(rows.assign(y=[1, None, 2]), 1)


def test_mcmc_gives_the_past_of_a_model_with_an_unknown_parameter():
    model = hydedsl.parse("time t\nd ~ Normal(0, 1)\ny[first] ~ Normal(0, 1)\ny[t] ~ Normal(y[t - 1] + d, 1)")
    answer = model.forecast({"y": [0, 1, 4, 6]}, 2, method="mcmc", seed=1)
    assert answer.method == "mcmc"
    assert moments(answer["y"]) == pytest.approx(np.array([[7.5, 1.25**0.5], [9, 3**0.5]]), abs=0.08)
