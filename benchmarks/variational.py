"""Message passing beside BayesPy and PyMC's ADVI, and how its time and memory grow with the rows."""

import argparse
import tempfile
import time
import tracemalloc
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np

import hydedsl
from benchmarks.block_models import FACTORS, GROWING, VARIANCES, factor_data, holed, variance_data
from benchmarks.markdown import figure, ratio, section
from benchmarks.processes import call_in_new_process
from benchmarks.timing import least_seconds
from hydedsl.inference.variational import climbing
from hydedsl.inference.variational.climbing import Climber

_CLOSE_NATS, _CLOSE_NATS_A_CELL, _WINDOW = 1.0, 0.002, 200
_MOST_GROWTH, _MOST_MEMORY, _TIMED_SWEEPS = 12, 5, 5
_SLOW_SWEEP = 1.5
_TRACED_SWEEPS = 12  # Enough for every kind of step.


type Data = np.ndarray | dict[str, np.ndarray]


def _named(data: Data) -> dict[str, np.ndarray]:
    return data if isinstance(data, dict) else {"x": data}


def _fit(source: str, data: Data):
    return hydedsl.parse(source).sample(_named(data), method="vb", keep=[], seed=1)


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
    whole, lines = factor_data(rng, 10_000, 50), []
    gappy, noisy = holed(rng, whole), variance_data(rng, 2000, 10)
    jobs = [
        ("Factors, 10,000 by 50, 5 sources", 5, whole),
        ("The same, with room for 10 sources", 10, whole),
        ("The same, 5 sources, a fifth blank", 5, gappy),
        ("Variances, 2,000 by 10", 0, noisy),
    ]
    for job, sources, x in jobs:
        source = FACTORS.format(sources=sources) if sources else VARIANCES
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


def _sweep_seconds(source: str, x: Data) -> float:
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


def quiet_seconds(source: str, x: Data) -> float:
    """The least of three such medians, unless one takes long."""
    first = _sweep_seconds(source, x)
    return min(first, *(_sweep_seconds(source, x) for _ in range(2))) if first < _SLOW_SWEEP else first


def measure_one(job: str, rows: int, seed: int) -> tuple[float, int]:
    """Seconds a sweep; and the peak of the bytes that a fit allocates, from its text to its result."""
    source, make, _ = GROWING[job]
    seconds = quiet_seconds(source, x := make(np.random.default_rng(seed), rows))
    # What is loaded at the end of a first fit is not counted either.
    _fit(source, {name: column[:100] for name, column in _named(x).items()})
    tracemalloc.start()
    with patch.object(climbing, "_SETTLED", (*climbing._SETTLED, (_TRACED_SWEEPS - 1, np.inf, 0))):
        _fit(source, x)
    return seconds, tracemalloc.get_traced_memory()[1]


def growth(seed: int, most_rows: int) -> str:
    lines = []
    for job, (_, make, latent) in GROWING.items():
        row = _named(make(np.random.default_rng(seed), 1))
        before, numbers = None, latent + sum(each.size for each in row.values())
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
