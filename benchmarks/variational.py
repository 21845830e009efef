"""Message passing beside BayesPy and PyMC's ADVI, and how its time and memory grow with the rows."""

import argparse
import tempfile
import time
import tracemalloc
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.signal import lfilter

import hydedsl
from benchmarks.markdown import figure, ratio, section
from benchmarks.processes import call_in_new_process
from benchmarks.timing import least_seconds
from hydedsl.inference.variational.climbing import Climber

_FACTORS = """
    dim i
    dim d
    dim k = {sources}
    relevance[k] ~ Gamma(0.001, 0.001)
    A[d, k] ~ Normal(0, tau=relevance[k])
    s[i, k] ~ Normal(0, 1)
    precision[d] ~ Gamma(0.001, 0.001)
    x[i, d] ~ Normal(sum(A[d, k] * s[i, k] for k), tau=precision[d])
"""
_VARIANCES = """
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
    dim k = 2
    dim j = k
    moves[k, :j] ~ Dirichlet(1)
    mu[k] ~ Normal(0, 10)
    z[first] in k ~ [0.5, 0.5]
    z[t] in k ~ Categorical(moves[z[t - 1], :])
    x[t] ~ Normal(mu[z[t]], 1)
"""
_LEVEL = """
    time t
    level ~ Normal(0, 10)
    s[first] ~ Normal(0, 1)
    s[t] ~ Normal(0.95 * s[t - 1], 0.3)
    x[t] ~ Normal(level + s[t], 0.5)
"""
_CLOSE_NATS, _CLOSE_NATS_A_CELL, _WINDOW = 1.0, 0.002, 200
_MOST_GROWTH, _MOST_MEMORY, _TIMED_SWEEPS = 12, 5, 5


def _factor_data(rng: np.random.Generator, rows: int, columns: int, sources: int = 5) -> np.ndarray:
    signal = rng.normal(size=(rows, sources)) @ rng.normal(size=(sources, columns))
    return rng.normal(signal, rng.uniform(0.3, 1, columns))


def _variance_data(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    v = rng.normal(rng.normal(size=columns) + rng.normal(size=(rows, 1)) * rng.uniform(0.5, 1.5, columns), 0.5)
    return rng.normal(0, np.exp(-v / 2))


def _mixture_data(rng: np.random.Generator, rows: int) -> np.ndarray:
    return rng.normal(5.0 * rng.integers(3, size=rows))


def _rectified_data(rng: np.random.Generator, rows: int) -> np.ndarray:
    spectra = 2 * np.exp(-((np.arange(6) - np.array([[1], [4]])) ** 2) / 2)
    return rng.normal(abs(rng.normal(size=(rows, 2))) @ spectra, 0.5)


def _chain_data(rng: np.random.Generator, rows: int) -> np.ndarray:
    return rng.normal(0, np.exp(-lfilter([0.1], [1, -0.99], rng.normal(size=rows)) / 2))


def _holed(rng: np.random.Generator, whole: np.ndarray) -> np.ndarray:
    return np.where(rng.random(whole.shape) < 0.2, np.nan, whole)


def _regime_data(rng: np.random.Generator, rows: int) -> np.ndarray:
    return rng.normal(3.0 * (np.cumsum(rng.random(rows) < 0.05) % 2))


def _level_data(rng: np.random.Generator, rows: int) -> np.ndarray:
    return rng.normal(4 + lfilter([0.3], [1, -0.95], rng.normal(size=rows)), 0.5)


# With the latent values in a row. A label has one for each of its states, as its means and sds have.
_GROWING = {
    "Factors": (_FACTORS.format(sources=5), partial(_factor_data, columns=20), 5),
    "Factors, a fifth blank": (_FACTORS.format(sources=5), lambda rng, n: _holed(rng, _factor_data(rng, n, 20)), 5),
    "Variances": (_VARIANCES, partial(_variance_data, columns=10), 11),
    "Mixture": (_MIXTURE, _mixture_data, 3),
    "Rectified factors": (_RECTIFIED, _rectified_data, 2),
    "One chain of variances": (_CHAIN, _chain_data, 1),
    "A chain of labels": (_REGIMES, _regime_data, 2),
    "A chain plus an intercept": (_LEVEL, _level_data, 1),
}


def _fit(source: str, x: np.ndarray):
    return hydedsl.parse(source).sample({"x": x}, method="vb", keep=[], seed=1)


def _bayespy(x: np.ndarray, sources: int, goal: float, budget: float) -> tuple[float, float]:
    """As its manual has it, with rotations. Gives the seconds and the bound at which it stopped."""
    from bayespy.inference import VB
    from bayespy.inference.vmp.transformations import RotateGaussianARD, RotationOptimizer
    from bayespy.nodes import Gamma, GaussianARD, SumMultiply

    np.random.seed(1)
    began, (rows, columns) = time.perf_counter(), x.shape
    s = GaussianARD(0, 1, plates=(rows, 1), shape=(sources,))
    relevance = Gamma(0.001, 0.001, plates=(sources,))
    A = GaussianARD(0, relevance, plates=(1, columns), shape=(sources,))
    precision = Gamma(0.001, 0.001, plates=(1, columns))
    seen = GaussianARD(SumMultiply("k,k->", s, A), precision)
    seen.observe(np.nan_to_num(x), mask=~np.isnan(x) if np.isnan(x).any() else True)
    A.initialize_from_random()
    fit = VB(seen, s, A, relevance, precision)
    fit.set_callback(RotationOptimizer(RotateGaussianARD(s), RotateGaussianARD(A, relevance), sources).rotate)
    bound = -np.inf
    while bound < goal and time.perf_counter() - began < budget:
        fit.update(repeat=1, verbose=False)
        bound = fit.L[fit.iter - 1]
    return time.perf_counter() - began, bound


def _advi(x: np.ndarray, goal: float, budget: float) -> tuple[float, float]:
    """With Adam, whose step shrinks when the bound stalls. Compiling is not timed."""
    import pymc as pm
    import pytensor

    with pm.Model():
        u = pm.Normal("u", 0, 1, shape=(len(x), 1))
        base, gain = pm.Normal("base", 0, 3, shape=x.shape[1]), pm.Normal("gain", 1, 0.5, shape=x.shape[1])
        v = pm.Normal("v", base + gain * u, 0.5, shape=x.shape)
        pm.Normal("x", 0, tau=pm.math.exp(v), observed=x)
        rate = pytensor.shared(0.05)
        step = pm.ADVI(random_seed=1).objective.step_function(score=True, obj_optimizer=pm.adam(learning_rate=rate))
    step()
    began, bound = time.perf_counter(), -np.inf
    while bound < goal and time.perf_counter() - began < budget:
        before, bound = bound, -np.mean([step() for _ in range(_WINDOW)])
        if bound - before < _CLOSE_NATS_A_CELL * x.size:
            rate.set_value(max(rate.get_value() / 2, 1e-4))
    return time.perf_counter() - began, bound


def peers(rng: np.random.Generator, budget: float) -> str:
    whole, lines = _factor_data(rng, 10_000, 50), []
    holed, noisy = _holed(rng, whole), _variance_data(rng, 2000, 10)
    jobs = [
        ("Factors, 10,000 by 50, 5 sources", 5, whole),
        ("The same, with room for 10 sources", 10, whole),
        ("The same, 5 sources, a fifth blank", 5, holed),
        ("Variances, 2,000 by 10", 0, noisy),
    ]
    for job, sources, x in jobs:
        source = _FACTORS.format(sources=sources) if sources else _VARIANCES
        bound, ours = _fit(source, x).attrs["elbo"], least_seconds(lambda s=source, x=x: _fit(s, x), 3)
        goal = bound - (_CLOSE_NATS if sources else _CLOSE_NATS_A_CELL * x.size)
        theirs, reached = _bayespy(x, sources, goal, budget) if sources else _advi(x, goal, budget)
        faster = ratio(theirs / ours, 3 if sources else 10, bool(reached < goal))
        lines.append(
            [
                job,
                figure(ours),
                "BayesPy" if sources else "ADVI",
                figure(theirs),
                faster,
                f"{bound:,.1f}",
                f"{reached:,.1f}",
            ]
        )
    return section(
        "To the same bound, seconds", ["Job", "hydedsl", "Peer", "Its time", "Faster", "ELBO", "Its ELBO"], lines
    )


class _Enough(Exception):
    pass


def _sweep_seconds(source: str, x: np.ndarray) -> float:
    """The median of the first few. A whole fit has more starts on less data, which would hide any growth."""
    seconds, sweep = [], Climber.sweep

    def timed(*arguments) -> None:
        began = time.perf_counter()
        sweep(*arguments)
        seconds.append(time.perf_counter() - began)
        if len(seconds) == _TIMED_SWEEPS:
            raise _Enough

    with patch.object(Climber, "sweep", timed), suppress(_Enough):
        _fit(source, x)
    return float(np.median(seconds))


def measure_one(job: str, rows: int, seed: int) -> tuple[float, int]:
    """Seconds a sweep; and the peak of the bytes that a whole fit allocates."""
    source, make, _ = _GROWING[job]
    seconds = _sweep_seconds(source, x := make(np.random.default_rng(seed), rows))
    _fit(source, x[:100])  # What is loaded at the end of a first fit is not counted either.
    tracemalloc.start()
    _fit(source, x)
    return seconds, tracemalloc.get_traced_memory()[1]


def growth(seed: int, most_rows: int) -> str:
    lines = []
    for job, (_, make, latent) in _GROWING.items():
        before, numbers = None, make(np.random.default_rng(seed), 1).size + latent
        for rows in (each for each in (10_000, 100_000, 1_000_000) if each <= most_rows):
            with tempfile.TemporaryDirectory() as folder:
                done = call_in_new_process(f"{__spec__.name}:measure_one", (job, rows, seed), Path(folder), {}, None)
            seconds, peak = done.value
            grown = f"{seconds / before:.1f}× (at most {_MOST_GROWTH}×)" if before else ""
            share = peak / (8 * rows * numbers)
            memory = f"{share:.1f}× " + (
                f"(at most {_MOST_MEMORY}×)" if share <= _MOST_MEMORY else f"(**over {_MOST_MEMORY}×**)"
            )
            lines.append([job, f"{rows:,}", figure(1000 * seconds), grown, figure(peak / 1e6), memory])
            before = seconds
    header = ["Model", "Rows", "ms a sweep", "Growth", "Peak MB", "Over data and latent values"]
    return section("With more rows", header, lines)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.variational", description=__doc__)
    parser.add_argument("--measures", nargs="+", choices=("peers", "growth"), default=("peers", "growth"))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--budget", type=float, default=60, help="seconds for each of a peer's fits")
    parser.add_argument("--most-rows", type=int, default=1_000_000)
    options = parser.parse_args()
    if "peers" in options.measures:
        print(peers(np.random.default_rng(options.seed), options.budget), end="", flush=True)
    if "growth" in options.measures:
        print(growth(options.seed, options.most_rows), end="")


if __name__ == "__main__":
    main()
