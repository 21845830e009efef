"""Discrete chains that leave the sampler: their density against sums over every path, its slopes, and the draws."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hybrid.brute import Passed
from hypothesis import given, settings
from scipy import stats
from scipy.special import expit, logsumexp
from support import assert_gradient_is_the_slope
from temporal.paths import chains

normal = stats.norm.logpdf


def check(source, data, values, expected, names):
    model = Passed(source, data, conjugacy=False)
    assert model.passes.filtered == names
    assert model.target.density.obstacle is None
    assert model.log_density(values) == pytest.approx(expected, rel=1e-10)
    assert_gradient_is_the_slope(model.target, model.point(values))
    return model


def draws(model, values, name, count=4000):
    return model.drawn_back(values, [name], count)[name]


@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(chains())
def test_generated_chains(chain):
    source, values = chain.source("theta ~ Normal(0, 1)"), {"theta": 0.4}
    model = check(source, chain.data, values, normal(0.4) + chain.log_evidence(), chain.names)
    found = (draws(model, values, "a")[..., None] == np.arange(chain.labels)).mean(axis=0)
    assert found == pytest.approx(chain.chances("a"), abs=0.03)


def test_slopes_survive_a_long_run_against_a_state():
    source = "time t\nmu ~ Flat()\nz[first] ~ Bernoulli(0.5)\nz[t] ~ Bernoulli(z[t - 1])\ny[t] ~ Normal(mu * z[t], 1)"
    y = np.r_[np.full(100, -20.0), np.full(100, 21.0), 1.5]
    logs = np.log(0.5) + normal(y[:, None], [0, 1]).sum(axis=0)
    model = check(source, {"y": y}, {"mu": 1}, logsumexp(logs), ["z"])
    assert model.target.density(model.point({"mu": 1}))[0] == pytest.approx(expit(1) * (y - 1).sum())


def test_a_switching_level_with_latent_children_and_parents():
    source = """
        time t
        pull[t] ~ Normal(0, 1)
        z[first] ~ Bernoulli(0.3)
        z[t] ~ Bernoulli(invlogit(pull[t] + z[t - 1]))
        x[first] ~ Normal(z[first], 1)
        x[t] ~ Normal(x[t - 1], 1 + z[t])
        y[t] ~ StudentT(4, x[t], 1)
    """
    pull, x, y = np.random.default_rng(0).normal(size=(3, 4))
    logs = [
        stats.bernoulli.logpmf(z, [0.3, *expit(pull[1:] + z[:-1])]).sum()
        + normal(x, [z[0], *x[:-1]], [1, *(1 + z[1:])]).sum()
        for z in map(np.array, product([0, 1], repeat=4))
    ]
    expected = logsumexp(logs) + normal(pull[1:]).sum() + stats.t.logpdf(y, 4, x).sum()
    check(source, {"y": y}, {"pull": pull, "x": x}, expected, ["z"])


def test_birds_with_the_same_history_are_counted_once():
    source = """
        dim bird
        time year per bird
        survival[year] ~ Uniform(0, 1)
        detection ~ Uniform(0, 1)
        alive[bird, first] = 1
        alive[bird, year] ~ Bernoulli(survival[year] * alive[bird, year - 1])
        seen[bird, first] ~ Bernoulli(1)
        seen[bird, year] ~ Bernoulli(detection * alive[bird, year])
    """
    rng, survival = np.random.default_rng(0), np.array([0.5, 0.6, 0.7, 0.8])
    histories = [[1, *rng.integers(0, 2, rng.integers(1, 4)).tolist()] for _ in range(80)]
    rows = [(bird, 5 - len(seen) + at, each) for bird, seen in enumerate(histories) for at, each in enumerate(seen)]
    expected, last_alive = 0, []
    for seen in map(np.array, histories):
        lives = np.tri(len(seen))
        chances = stats.bernoulli.pmf(lives[:, 1:], survival[5 - len(seen) :] * lives[:, :-1]).prod(axis=1)
        chances *= stats.bernoulli.pmf(seen[1:], 0.4 * lives[:, 1:]).prod(axis=1)
        expected += np.log(chances.sum())
        last_alive.append(chances[-1] / chances.sum())
    values = {"survival": survival, "detection": 0.4}
    model = check(source, pd.DataFrame(rows, columns=["bird", "year", "seen"]), values, expected, ["alive"])
    assert len(model.passes.chains[0].kinds.first) == len(set(map(tuple, histories)))
    assert draws(model, values, "alive", 2000)[..., -1].mean(axis=0) == pytest.approx(last_alive, abs=0.04)


def test_chains_coupled_along_a_dimension_and_a_counter():
    source = """
        dim j = 2
        time t
        p ~ Uniform(0, 1)
        z[first, j] ~ Bernoulli(p / j)
        z[t, j] ~ Bernoulli(p * (1 + sum(z[t - 1, :]) + j * z[t - 1, 1]) / 5)
        run[first] = z[first, 2]
        run[t] = z[t, 2] * min(run[t - 1] + 1, 2)
        y[t, j] ~ Poisson(1 + z[t, j] + run[t])
    """
    y, logs, j = np.array([[0, 2], [3, 1], [2, 5]]), [], np.array([1, 2])
    for z in np.reshape(list(product([0, 1], repeat=6)), (-1, 3, 2)):
        run = [z[0, 1]]
        for step in (1, 2):
            run.append(z[step, 1] * min(run[-1] + 1, 2))
        chances = [0.7 / j, *(0.7 * (1 + row.sum() + j * row[0]) / 5 for row in z[:-1])]
        logs.append(stats.bernoulli.logpmf(z, chances).sum() + stats.poisson.logpmf(y, 1 + z + np.c_[run]).sum())
    check(source, {"y": y}, {"p": 0.7}, logsumexp(logs), ["z", "run"])


def test_a_class_that_all_series_share_is_left_to_the_general_sum():
    source = """
        dim s = 30
        time t
        kind ~ Bernoulli(0.5)
        p ~ Uniform(0, 1)
        z[s, first] ~ Bernoulli(p)
        z[s, t] ~ Bernoulli(0.2 + 0.3 * kind + 0.3 * z[s, t - 1])
        y[s, t] ~ Normal(z[s, t], 1)
    """
    passes = Passed(source, {"y": np.ones((30, 3))}).passes
    assert (passes.filtered, passes.summed) == ([], ["kind", "z"])
