"""Linear-Gaussian chains with unknown parameters: the density, its slopes, and the states that are drawn back."""

import numpy as np
import pandas as pd
import pytest
from hybrid.brute import Passed
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_gradient_is_the_slope, assert_moments, on_grid
from temporal.dense import Dense, Generated, log_normal

import hydedsl
from hydedsl.data import bind
from hydedsl.plan import make_plan
from hydedsl.plan.state_space import state_spaces

PRIORS = "p ~ Uniform(0, 2)\ns ~ Uniform(0, 2)"


def check(source, data, values, expected):
    model = Passed(source, data, conjugacy=False)
    assert model.passes.filtered
    assert {piece.node.name for piece in model.passes.sampled} <= set(values)
    assert model.log_density(values) == pytest.approx(expected, rel=1e-9)
    assert_gradient_is_the_slope(model.target, model.point(values))
    return model


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10**6), st.sampled_from([4, 9, 70]))
def test_generated_chains(seed, steps):
    chain = Generated(seed, steps)
    check(chain.source(PRIORS), chain.data, {"p": 0.7, "s": 0.9}, chain.dense(0.7, 0.9).given()[2] - np.log(4))


@pytest.mark.parametrize("lags", [1, 2])
def test_a_long_chain_whose_gains_settle(lags):
    y, steps = np.random.default_rng(0).normal(size=450), np.arange(450)
    y[380] = np.nan
    source = f"""
        time t
        {PRIORS}
        x[first .. first + {lags - 1}] ~ Normal(0, s / sqrt(1 - p^2))
        x[t] ~ Normal(p * x[t - {lags}], s)
        y[t] ~ Normal(s * x[t] + p, p)
    """
    apart, seen = abs(steps - steps[:, None]), ~np.isnan(y)
    spread = 0.9**4 / (1 - 0.7**2) * 0.7 ** (apart / lags) * (apart % lags == 0) + 0.49 * np.eye(450)
    expected = log_normal(y[seen] - 0.7, spread[seen][:, seen])
    check(source, {"y": y}, {"p": 0.7, "s": 0.9}, expected - np.log(4))


@pytest.mark.parametrize("readings", [1, 2])
def test_one_state_whose_numbers_vary_by_step_and_series(readings):
    source = f"""
        time t
        dim g = 2
        dim sensor = {readings}
        input u[t]
        {PRIORS}
        x[g, first] ~ Normal(p, 100 * s)
        x[g, t] ~ Normal(p * u[t] * x[g, t - 1] + s * g, s * u[t])
        y[t, g, sensor] ~ Normal(s * u[t] * x[g, t] + p * u[t], p * g)
    """
    rng, joint = np.random.default_rng(0), Dense()
    u, y = rng.uniform(0.5, 1.5, 12), np.where(rng.random((12, 2, readings)) < 0.3, np.nan, rng.normal(size=(12, 2, 1)))
    for g in (1, 2):
        x = joint.constant(0.7) + joint.noise(90)
        for t in range(12):
            x = 0.7 * u[t] * x + joint.constant(0.9 * g) + joint.noise(0.9 * u[t]) if t else x
            for sensor, value in enumerate(y[t, g - 1]):
                joint.add(
                    ("y", t, g, sensor), 0.9 * u[t] * x + joint.constant(0.7 * u[t]) + joint.noise(0.7 * g), value
                )
    check(source, {"u": u, "y": y}, {"p": 0.7, "s": 0.9}, joint.given()[2] - np.log(4))


def test_a_panel_of_vector_autoregressions_with_blanks():
    source = """
        time t
        dim g = 2
        dim d = 2
        A[g, :d, :d] ~ Uniform(-0.5, 0.5)
        r ~ Uniform(0, 1)
        y[g, first, :d] ~ Normal(0, 3)
        y[g, t, :d] ~ MvNormal(A[g, :, :] @ y[g, t - 1, :], [[1, r], [r, 2]])
    """
    rng, joint = np.random.default_rng(0), Dense()
    motions, y = rng.uniform(-0.4, 0.4, (2, 2, 2)), rng.normal(size=(2, 8, 2))
    y[0, 2], y[0, 4, 0], y[1, 5, 1], y[1, 0, 0] = np.nan, np.nan, np.nan, np.nan
    cells = np.zeros(0)
    for g, t in np.ndindex(2, 8):
        noise = np.array([joint.noise(), joint.noise()])
        cells = motions[g] @ cells + np.linalg.cholesky([[1, 0.6], [0.6, 2]]) @ noise if t else 3 * noise
        for d in range(2):
            joint.add(("y", t, g, d), cells[d], y[g, t, d])
    values = {"A": motions, "r": 0.6}
    draws = check(source, {"y": y}, values, joint.given()[2]).drawn_back(values, ["y"], 4000)["y"]
    for g, t, d in np.argwhere(np.isnan(y)):
        assert_moments(draws[:, g, t, d], *joint.moments()["y", t, g, d])


def test_a_ragged_lognormal_panel():
    source = f"""
        dim who
        time t per who
        {PRIORS}
        x[who, first] = 2
        x[who, t] ~ LogNormal(p * log(x[who, t - 1]), s)
        y[who, t] ~ LogNormal(log(x[who, t]), p)
    """
    rows = pd.DataFrame({"who": list("aaabbbb"), "t": [3, 4, 5, 1, 2, 3, 4], "y": [1, 2, 4, 3, np.nan, 0.5, 1.5]})
    joint = Dense()
    for who, t, y in rows.itertuples(index=False):
        before = joint.cells.get(("x", t - 1, who))
        x = joint.add(("x", t, who), joint.constant(np.log(2)) if before is None else 0.7 * before + joint.noise(0.9))
        joint.add(("y", t, who), x + joint.noise(0.7), np.log(y))
    values = {"p": 0.7, "s": 0.9}
    model = check(source, rows, values, joint.given()[2] - np.log(rows["y"]).sum() - np.log(4))
    draws = np.log(model.drawn_back(values, ["x"], 4000)["x"][:, [0, 1], [3, 1]])
    assert_moments(draws[:, 0], *joint.moments()["x", 4, "a"])
    assert_moments(draws[:, 1], *joint.moments()["x", 2, "b"])


def test_the_posterior_of_a_scale_and_of_the_states():
    y = [0.3, 1.9, None, 2.2, 4.1, 3.0, None]
    source = """
        time t
        s ~ Uniform(0, 3)
        x[first] ~ Normal(0, 2)
        x[t] ~ Normal(x[t - 1], s)
        y[t] ~ Normal(x[t], 0.7)
        size[t] = exp(x[t])
    """

    def joint(s):
        found = Dense(20)
        for t, value in enumerate(y):
            x = found.add(("x", t), found.cells["x", t - 1] + found.noise(s) if t else found.noise(2))
            found.add(("y", t), x + found.noise(0.7), np.nan if value is None else value)
        return found

    model, grid = hydedsl.parse(source), np.linspace(0.01, 2.99, 150)
    assert "x" in model.explain({"y": y}).sections["Filtered out, and drawn back afterwards"]
    draws, logs = model.sample({"y": y}, seed=1).posterior, np.array([joint(s).given()[2] for s in grid])
    assert_moments(draws["s"].values, *on_grid(grid, logs))
    weights = np.exp(logs) / np.exp(logs).sum()
    for t in (2, 6):
        means, sds = np.array([joint(s).moments()["x", t] for s in grid]).T
        assert_moments(
            draws["x"].values[..., t], weights @ means, (weights @ (sds**2 + means**2) - (weights @ means) ** 2) ** 0.5
        )
    assert draws["size"].values == pytest.approx(np.exp(draws["x"].values))


@pytest.mark.parametrize(
    ("lines", "filtered"),
    [
        ("y[t] ~ Normal(0, exp(h[t]))", []),
        ("y[t] ~ Normal(x[t], exp(h[t]))", ["x"]),
        ("y[t] ~ Normal(x[t] * h[t], 1)", []),
        ("y[t] ~ Normal(x[t] + h[t], 1)", ["h", "x"]),
        ("m[t] = x[t] + h[t]\ny[t] ~ Poisson(exp(m[t]))", []),
        ("z[t] ~ Bernoulli(0.5)\ny[t] ~ Normal(x[t] + z[t], 1)", []),
        ("m ~ Normal(x[last], 1)\ny[t] ~ Normal(m + h[t], 1)", ["h"]),
        ("e[t] ~ Normal(0, 1)\ny[t] ~ Normal(e[t], 1)", []),
    ],
)
def test_which_nodes_are_filtered(lines, filtered):
    walks = "".join(f"{n}[first] ~ Normal(0, 1)\n{n}[t] ~ Normal({n}[t - 1], 1)\n" for n in "hx")
    network = hydedsl.parse(f"time t\n{walks}{lines}").network
    chains = state_spaces(make_plan(network, bind(network, {"y": [1, 2, 0]})))
    assert [name for chain in chains for name in chain.names] == filtered
