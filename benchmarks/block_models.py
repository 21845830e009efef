"""Models that are made of blocks, and data for them."""

from functools import partial
from itertools import accumulate
from math import exp

import numpy as np
from scipy.signal import lfilter

FACTORS = """
    dim i
    dim d
    dim k = {sources}
    relevance[k] ~ Gamma(0.001, 0.001)
    A[d, k] ~ Normal(0, tau=relevance[k])
    s[i, k] ~ Normal(0, 1)
    precision[d] ~ Gamma(0.001, 0.001)
    x[i, d] ~ Normal(sum(A[d, k] * s[i, k] for k), tau=precision[d])
"""
VARIANCES = """
    dim i
    dim d
    u[i] ~ Normal(0, 1)
    base[d] ~ Normal(0, 3)
    gain[d] ~ Normal(1, 0.5)
    v[i, d] ~ Normal(base[d] + gain[d] * u[i], 0.5)
    x[i, d] ~ Normal(0, log_tau=v[i, d])
"""
_MIXTURE = """
    dim i
    dim k = 3
    w[:k] ~ Dirichlet(1)
    mu[k] ~ Normal(0, 10)
    precision[k] ~ Gamma(1, 1)
    z[i] in k ~ Categorical(w)
    x[i] ~ Normal(mu[z[i]], tau=precision[z[i]])
"""
_RECTIFIED = """
    dim i
    dim d
    dim k = 2
    A[d, k] ~ HalfNormal(2)
    s[i, k] ~ HalfNormal(1)
    v ~ Normal(0, 5)
    x[i, d] ~ Normal(sum(A[d, k] * s[i, k] for k), log_tau=v)
"""
_CHAIN = """
    time t
    v[first] ~ Normal(0, 3)
    v[t] ~ Normal(0.99 * v[t - 1], 0.1)
    x[t] ~ Normal(0, log_tau=v[t])
"""
_REGIMES = """
    time t
    dim k = {states}
    dim j = k
    moves[k, :j] ~ Dirichlet(1)
    mu[k] ~ Normal(0, 10)
    z[first] in k ~ Categorical(moves[1, :])
    z[t] in k ~ Categorical(moves[z[t - 1], :])
    x[t] ~ Normal(mu[z[t]], 1)
"""
_STATES = """
    time t
    dim d
    dim k = 4
    dim j = k
    F[k, j] ~ Normal(0, 1)
    A[d, k] ~ Normal(0, 1)
    s[first, k] ~ Normal(0, 1)
    s[t, k] ~ Normal(sum(F[k, j] * s[t - 1, j] for j), 1)
    x[t, d] ~ Normal(sum(A[d, k] * s[t, k] for k), 0.5)
"""
_KICKS = """
    time t
    memory ~ Normal(0, 1)
    kick ~ Normal(0, 2)
    s[first] ~ Normal(0, 1)
    s[t] ~ Normal(memory * s[t - 1] + kick * exp(-s[t - 1]^2), 0.4)
    x[t] ~ Normal(s[t], 0.2)
"""
_CURVE = """
    dim i
    dim d
    dim k = 4
    s[i] ~ Normal(0, 1)
    h[i, k] ~ Normal(s[i] - (k - 2.5), 0.1)
    A[d, k] ~ Normal(0, 1)
    x[i, d] ~ Normal(sum(A[d, k] * exp(-h[i, k]^2) for k), 0.1)
    x[i, 1] ~ Normal(s[i], 0.1)
"""
_LEVEL = """
    time t
    level ~ Normal(0, 10)
    s[first] ~ Normal(0, 1)
    s[t] ~ Normal(0.95 * s[t - 1], 0.3)
    x[t] ~ Normal(level + s[t], 0.5)
"""
_SWITCHES = """
    time t
    dim d
    dim k = 2
    dim j = k
    dim regime = 3
    dim next = regime
    moves[regime, :next] ~ Dirichlet(1)
    z[first] in regime ~ Categorical(moves[1, :])
    z[t] in regime ~ Categorical(moves[z[t - 1], :])
    F[regime, k, j] ~ Normal(0, 1)
    A[d, k] ~ Normal(0, 1)
    s[first, k] ~ Normal(0, 1)
    s[t, k] ~ Normal(sum(F[z[t], k, j] * s[t - 1, j] for j), 1)
    x[t, d] ~ Normal(sum(A[d, k] * s[t, k] for k), 0.5)
"""
_RATINGS = """
    dim i
    dim user
    dim item
    dim k = 10
    input of[i] in user
    input by[i] in item
    taste[user, k] ~ Normal(0, 1)
    trait[item, k] ~ Normal(0, 1)
    appeal[item] ~ Normal(0, 1)
    precision ~ Gamma(1, 1)
    x[i] ~ Normal(appeal[by[i]] + sum(taste[of[i], k] * trait[by[i], k] for k), tau=precision)
"""
_ROWS_A_USER, _ROWS_AN_ITEM = 50, 200


def factor_data(rng: np.random.Generator, rows: int, columns: int, sources: int = 5) -> np.ndarray:
    signal = rng.normal(size=(rows, sources)) @ rng.normal(size=(sources, columns))
    return rng.normal(signal, rng.uniform(0.3, 1, columns))


def variance_data(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    v = rng.normal(rng.normal(size=columns) + rng.normal(size=(rows, 1)) * rng.uniform(0.5, 1.5, columns), 0.5)
    return rng.normal(0, np.exp(-v / 2))


def _mixture_data(rng: np.random.Generator, rows: int) -> np.ndarray:
    return rng.normal(5.0 * rng.integers(3, size=rows))


def _rectified_data(rng: np.random.Generator, rows: int) -> np.ndarray:
    spectra = 2 * np.exp(-((np.arange(6) - np.array([[1], [4]])) ** 2) / 2)
    return rng.normal(abs(rng.normal(size=(rows, 2))) @ spectra, 0.5)


def _chain_data(rng: np.random.Generator, rows: int) -> np.ndarray:
    return rng.normal(0, np.exp(-lfilter([0.1], [1, -0.99], rng.normal(size=rows)) / 2))


def holed(rng: np.random.Generator, whole: np.ndarray) -> np.ndarray:
    return np.where(rng.random(whole.shape) < 0.2, np.nan, whole)


def _regime_data(rng: np.random.Generator, rows: int, states: int = 2) -> np.ndarray:
    return rng.normal(3.0 * (np.cumsum(rng.random(rows) < 0.05) % states))


def _state_data(rng: np.random.Generator, rows: int, width: int) -> np.ndarray:
    sources = lfilter([0.3], [1, -0.95], rng.normal(size=(rows, width)), axis=0)
    return rng.normal(sources @ rng.normal(size=(width, 2 * width)), 0.5)


def _rating_data(rng: np.random.Generator, rows: int) -> dict[str, np.ndarray]:
    of, by = (rng.integers(1 + rows // each, size=rows) for each in (_ROWS_A_USER, _ROWS_AN_ITEM))
    tastes, traits = (rng.normal(size=(1 + codes.max(), 5))[codes] for codes in (of, by))
    return {"of": of, "by": by, "x": rng.normal((tastes * traits).sum(axis=1), 0.5)}


def _kick_data(rng: np.random.Generator, rows: int) -> np.ndarray:
    states = accumulate(rng.normal(0, 0.4, rows), lambda last, noise: 0.6 * last + 2 * exp(-(last**2)) + noise)
    return rng.normal(list(states), 0.2)


def _curve_data(rng: np.random.Generator, rows: int) -> np.ndarray:
    s = rng.normal(size=rows)
    return rng.normal(np.stack([s, np.sin(2 * s), np.cos(s)], axis=1), 0.1)


def _level_data(rng: np.random.Generator, rows: int) -> np.ndarray:
    return rng.normal(4 + lfilter([0.3], [1, -0.95], rng.normal(size=rows)), 0.5)


# With the latent values in a row. A label has one for each of its states, as its means and sds have.
# Data without a name is `x`.
GROWING = {
    "Factors": (FACTORS.format(sources=5), partial(factor_data, columns=20), 5),
    "Factors, a fifth blank": (FACTORS.format(sources=5), lambda rng, n: holed(rng, factor_data(rng, n, 20)), 5),
    "Ten factors, a fifth blank": (
        FACTORS.format(sources=10),
        lambda rng, n: holed(rng, factor_data(rng, n, 20, 10)),
        10,
    ),
    "Variances": (VARIANCES, partial(variance_data, columns=10), 11),
    "Mixture": (_MIXTURE, _mixture_data, 3),
    "Rectified factors": (_RECTIFIED, _rectified_data, 2),
    "One chain of variances": (_CHAIN, _chain_data, 1),
    "A chain of labels": (_REGIMES.format(states=2), _regime_data, 2),
    "A chain of six labels": (_REGIMES.format(states=6), partial(_regime_data, states=6), 6),
    "A chain of four sources, a fifth blank": (_STATES, lambda rng, n: holed(rng, _state_data(rng, n, 4)), 4),
    "A nonlinear chain": (_KICKS, _kick_data, 1),
    "Nonlinear factors": (_CURVE, _curve_data, 5),
    "A chain plus an intercept": (_LEVEL, _level_data, 1),
    "A switching chain": (_SWITCHES, partial(_state_data, width=2), 5),
    "Sparse ratings": (_RATINGS, _rating_data, 10 / _ROWS_A_USER + 11 / _ROWS_AN_ITEM),
}
