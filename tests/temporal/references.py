"""Filters and smoothers written out plainly, and the models that they solve."""

import numpy as np
from scipy import stats

LEVEL = "time t\nx[first] ~ Normal(0, 3)\nx[t] ~ Normal(0.8 * x[t - 1], 1)\ny[t] ~ Normal(x[t], 1)\n"
SENSOR = """
    time t
    z[first] ~ Bernoulli(0.5)
    z[t] ~ Bernoulli(if z[t - 1] then 0.9 else 0.3)
    y[t] ~ Bernoulli(if z[t] then 0.8 else 0.2)
"""
VOLATILITY = "time t\nx[first] ~ Normal(0, 3)\nx[t] ~ Normal(0.8 * x[t - 1], 1)\ny[t] ~ Normal(0, exp(x[t] / 2))\n"
GRID = np.linspace(-15, 15, 601)


def forward_backward(start, moves, likelihoods):
    """The filtered and the smoothed chances by step and state, and the log evidence up to each step."""
    filtered, totals = [], []
    for likelihood in likelihoods:
        joint = (filtered[-1] @ moves if filtered else start) * likelihood
        totals.append(joint.sum())
        filtered.append(joint / totals[-1])
    smoothed, later = [], np.ones(len(start))
    for chances, likelihood, total in zip(filtered[::-1], likelihoods[::-1], totals[::-1], strict=True):
        smoothed.append(chances * later)
        later = moves @ (likelihood * later) / total
    return np.array(filtered), np.array(smoothed[::-1]), np.log(totals).cumsum()


def sensor(readings):
    likelihoods = [np.ones(2) if y is None else np.array([0.2, 0.8] if y else [0.8, 0.2]) for y in readings]
    return forward_backward(np.full(2, 0.5), np.array([[0.7, 0.3], [0.1, 0.9]]), likelihoods)


def level_density(y):
    return stats.norm.pdf(y, GRID, 1)


def volatility_density(y):
    return stats.norm.pdf(y, 0, np.exp(GRID / 2))


def on_grid(readings, density=level_density, memory=0.8):
    """Filtered and smoothed means and sds of `x` by step, and the log evidence up to each."""
    width = GRID[1] - GRID[0]
    moves = stats.norm.pdf(GRID, memory * GRID[:, None], 1) * width
    likelihoods = [np.ones(len(GRID)) if y is None else density(y) for y in readings]
    *tables, logs = forward_backward(stats.norm.pdf(GRID, 0, 3) * width, moves, likelihoods)
    return *(np.column_stack([p @ GRID, np.sqrt(p @ GRID**2 - (p @ GRID) ** 2)]) for p in tables), logs


def moments(table):
    return table[["mean", "sd"]].to_numpy()


def posterior_with(model, data, **draws):
    """A result of `sample` whose draws are these, each with a first axis over them."""
    from hydedsl.data import bind
    from hydedsl.plan import make_plan
    from hydedsl.results.tree import posterior_tree

    plan = make_plan(model.network, bind(model.network, data))
    return posterior_tree(plan, {name: np.array(each, float)[None] for name, each in draws.items()}, {}, {})
